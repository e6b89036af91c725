//! A Fourier transform whose numbers are vectors, so that each lane has a signal of its own.

use num_complex::Complex;
use num_traits::NumCast;
use smallvec::SmallVec;

use crate::dot::vector::Vector;
use crate::simd::{LINE_BYTES, prefetch_for_later};

/// With an even radix last, the middle bin of a real signal is exactly real.
const RADICES: [usize; 6] = [7, 5, 3, 8, 4, 2];

/// One complex number of each signal.
///
/// # Safety
/// Every method is called as a [`Vector`]'s are.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Point<V> {
    pub re: V,
    pub im: V,
}

impl<V: Vector> Point<V> {
    #[inline(always)]
    pub unsafe fn add(self, other: Self) -> Self {
        // SAFETY: passed on from the caller.
        unsafe { Self { re: self.re.add(other.re), im: self.im.add(other.im) } }
    }

    #[inline(always)]
    pub unsafe fn sub(self, other: Self) -> Self {
        // SAFETY: passed on from the caller.
        unsafe { Self { re: self.re.sub(other.re), im: self.im.sub(other.im) } }
    }

    #[inline(always)]
    pub unsafe fn times(self, by: Complex<V::Number>) -> Self {
        // SAFETY: passed on from the caller.
        unsafe {
            let (re, im) = (V::splat(by.re), V::splat(by.im));
            Self {
                re: self.re.mul_sub(re, self.im.mul(im)),
                im: self.re.mul_add(im, self.im.mul(re)),
            }
        }
    }

    #[inline(always)]
    unsafe fn mul_add(self, by: V::Number, plus: Self) -> Self {
        // SAFETY: passed on from the caller.
        unsafe {
            let by = V::splat(by);
            Self { re: self.re.mul_add(by, plus.re), im: self.im.mul_add(by, plus.im) }
        }
    }

    /// `self - i * other` and `self + i * other`.
    #[inline(always)]
    unsafe fn across(self, other: Self) -> [Self; 2] {
        // SAFETY: passed on from the caller.
        unsafe {
            [
                Self { re: self.re.add(other.im), im: self.im.sub(other.re) },
                Self { re: self.re.sub(other.im), im: self.im.add(other.re) },
            ]
        }
    }
}

/// The radix of each pass, if they multiply to `points`.
pub fn radices(mut points: usize) -> Option<SmallVec<[usize; 12]>> {
    let mut radices = SmallVec::new();
    for radix in RADICES {
        // Two passes of four are quicker than one of eight and one of two.
        while points.is_multiple_of(radix) && !(radix == 8 && points.trailing_zeros() == 4) {
            radices.push(radix);
            points /= radix;
        }
    }
    (points == 1 && !radices.is_empty()).then_some(radices)
}

/// Memory that is fetched little by little, while the butterflies keep the processor busy.
struct Coming {
    next: *const u8,
    lines_per_butterfly: usize,
}

#[inline(always)]
fn fetch(coming: &mut [Coming; 2]) {
    for Coming { next, lines_per_butterfly } in coming {
        for _ in 0..*lines_per_butterfly {
            prefetch_for_later(*next);
            *next = next.wrapping_add(LINE_BYTES);
        }
    }
}

/// Decimation in time.
pub struct Butterflies<'a, T> {
    radices: &'a [usize],
    /// The roots of unity, clockwise, of a multiple of the number of points.
    roots: &'a [Complex<T>],
    /// The first of the signal's points that each butterfly of the first pass takes.
    starts: Vec<usize>,
}

impl<'a, T: num_traits::Float> Butterflies<'a, T> {
    pub fn new(radices: &'a [usize], roots: &'a [Complex<T>]) -> Self {
        let starts = radices[1..].iter().fold(vec![0], |starts, &radix| {
            (0..radix).flat_map(|i| starts.iter().map(move |start| start * radix + i)).collect()
        });
        Self { radices, roots, starts }
    }

    /// Meanwhile fetches the bytes that are `coming`, which need not be valid.
    ///
    /// # Safety
    /// The processor has the level of `V`, and both slices have the number of points.
    pub unsafe fn run<V: Vector<Number = T>>(
        &self,
        signal: &[Point<V>],
        bins: &mut [Point<V>],
        coming: [*const [u8]; 2],
    ) {
        let mut span = 1;
        let count: usize = self.radices.iter().map(|radix| bins.len() / radix).sum();
        let mut coming = coming.map(|bytes| Coming {
            next: bytes.cast(),
            lines_per_butterfly: bytes.len().div_ceil(count * LINE_BYTES),
        });
        for &radix in self.radices {
            let pass = match radix {
                2 => Self::pass::<V, 2>,
                3 => Self::pass::<V, 3>,
                4 => Self::pass::<V, 4>,
                5 => Self::pass::<V, 5>,
                7 => Self::pass::<V, 7>,
                _ => Self::pass::<V, 8>,
            };
            // SAFETY: passed on from the caller.
            unsafe { pass(self, signal, bins, span, &mut coming) };
            span *= radix;
        }
    }

    /// Joins spectra of `span` bins, `R` at a time. Those of one bin are the signal's points.
    ///
    /// # Safety
    /// As for [`Butterflies::run`], where `span` is the product of the earlier radices.
    unsafe fn pass<V: Vector<Number = T>, const R: usize>(
        &self,
        signal: &[Point<V>],
        bins: &mut [Point<V>],
        span: usize,
        coming: &mut [Coming; 2],
    ) {
        let own_roots: [_; R] = std::array::from_fn(|i| self.roots[i * self.roots.len() / R]);
        let (roots, turn) = (self.roots, self.roots.len() / (span * R));
        // SAFETY: starts are below the number of butterflies, and no turn is a whole one.
        unsafe {
            V::enable(
                #[inline(always)]
                move |_| {
                    let mut points = [Point { re: V::zero(), im: V::zero() }; R];
                    if span == 1 {
                        for (bins, start) in bins.as_chunks_mut().0.iter_mut().zip(&self.starts) {
                            for (i, point) in points.iter_mut().enumerate() {
                                *point = *signal.get_unchecked(start + i * self.starts.len());
                            }
                            fetch(coming);
                            *bins = transform(points, &own_roots);
                        }
                        return;
                    }
                    for block in bins.chunks_exact_mut(span * R) {
                        for k in 0..span {
                            let first = block.as_mut_ptr().add(k);
                            fetch(coming);
                            points[0] = *first;
                            for (i, point) in points.iter_mut().enumerate().skip(1) {
                                *point = (*first.add(i * span))
                                    .times(*roots.get_unchecked(i * k * turn));
                            }
                            for (i, bin) in transform(points, &own_roots).into_iter().enumerate() {
                                *first.add(i * span) = bin;
                            }
                        }
                    }
                },
            );
        }
    }
}

/// # Safety
/// As for a [`Vector`]'s methods.
#[inline(always)]
unsafe fn transform<V: Vector, const R: usize>(
    x: [Point<V>; R],
    roots: &[Complex<V::Number>; R],
) -> [Point<V>; R] {
    let mut bins = x;
    // SAFETY: passed on from the caller.
    unsafe {
        match x[..] {
            [a, b] => bins.copy_from_slice(&[a.add(b), a.sub(b)]),
            [a, b, c, d] => bins.copy_from_slice(&of_four([a, b, c, d])),
            [a, b, c, d, e, f, g, h] => {
                let (even, odd) = (of_four([a, c, e, g]), of_four([b, d, f, h]));
                let half = roots[1].re;
                // Times `1 - i` and `1 + i`, which are an eighth of a turn but for their length.
                let [first, third] = [odd[1].across(odd[1])[0], odd[3].across(odd[3])[1]];
                [bins[0], bins[4]] = [even[0].add(odd[0]), even[0].sub(odd[0])];
                [bins[1], bins[5]] = [first.mul_add(half, even[1]), first.mul_add(-half, even[1])];
                [bins[2], bins[6]] = even[2].across(odd[2]);
                [bins[3], bins[7]] = [third.mul_add(-half, even[3]), third.mul_add(half, even[3])];
            }
            _ => bins = of_odd(x, roots),
        }
    }
    bins
}

/// # Safety
/// As for a [`Vector`]'s methods.
#[inline(always)]
unsafe fn of_four<V: Vector>([a, b, c, d]: [Point<V>; 4]) -> [Point<V>; 4] {
    // SAFETY: passed on from the caller.
    unsafe {
        let (even, odd, [first, third]) = (a.add(c), b.add(d), a.sub(c).across(b.sub(d)));
        [even.add(odd), first, even.sub(odd), third]
    }
}

/// Points that mirror each other meet the same cosine, and opposite sines. The cosines add up to
/// minus a half, and putting that in their place leaves nothing of a constant signal in other bins.
///
/// # Safety
/// As for a [`Vector`]'s methods.
#[inline(always)]
unsafe fn of_odd<V: Vector, const R: usize>(
    x: [Point<V>; R],
    roots: &[Complex<V::Number>; R],
) -> [Point<V>; R] {
    let (mut bins, mut sums, mut differences) = (x, x, x);
    // SAFETY: passed on from the caller.
    unsafe {
        for i in 1..R.div_ceil(2) {
            (sums[i], differences[i]) = (x[i].add(x[R - i]), x[i].sub(x[R - i]));
            bins[0] = bins[0].add(sums[i]);
        }
        let shared = sums[1].mul_add(NumCast::from(-0.5).expect("a float"), x[0]);
        for k in 1..R.div_ceil(2) {
            let (mut even, mut odd) = (shared, Point { re: V::zero(), im: V::zero() });
            for i in 1..R.div_ceil(2) {
                if i > 1 {
                    even = sums[i].sub(sums[1]).mul_add(roots[i * k % R].re, even);
                }
                odd = differences[i].mul_add(roots[i * k % R].im, odd);
            }
            [bins[R - k], bins[k]] = even.across(odd);
        }
    }
    bins
}

//! The largest or smallest of a run of numbers.

use std::ops::Range;

use bytemuck::Pod;
use pulp::Simd;

use crate::element::Real;
use crate::simd::prefetch_beyond;

/// The shortest run, which fills the widest vector.
pub const SHORTEST: usize = 16;
const VECTORS: usize = 4;
const SEARCHED: usize = 128;

pub trait Extreme: Real {
    /// NaN if any is. `meanwhile` sees the parts of the run in turn, and can fetch what follows.
    ///
    /// # Panics
    /// If the run has fewer than [`SHORTEST`] numbers.
    #[inline(always)]
    fn extreme<S: Simd, const LARGEST: bool>(
        _: S,
        run: &[Self],
        meanwhile: impl Fn(&[Self]),
    ) -> Self {
        in_lanes::<_, LARGEST>(run, meanwhile)
    }

    /// The extreme, and a short part of the run that has its first place, or else its `last`. `None`
    /// if there may be a NaN, or the type has no quick way. The run is under 2^24 long.
    #[inline(always)]
    fn narrowed_down<S: Simd, const LARGEST: bool>(
        _: S,
        _run: &[Self],
        _last: bool,
    ) -> Option<(Self, Range<usize>)> {
        None
    }

    /// The extreme's first place, or else its `last`, in a run that is too short to be narrowed down.
    /// `None` as for that.
    #[inline(always)]
    fn place<S: Simd, const LARGEST: bool>(_: S, _run: &[Self], _last: bool) -> Option<usize> {
        None
    }

    /// The first in the run that equals this `extreme` of it, which matters for the sign of a zero.
    #[inline(always)]
    fn first(extreme: Self, _run: &[Self]) -> Self {
        extreme
    }
}

#[inline(always)]
pub fn better<T: Real, const LARGEST: bool>(a: T, b: T) -> T {
    if LARGEST { a.larger(b) } else { a.smaller(b) }
}

#[inline(always)]
fn in_lanes<T: Real, const LARGEST: bool>(run: &[T], meanwhile: impl Fn(&[T])) -> T {
    let mut lanes: [T; SHORTEST] = *run.last_chunk().expect("a long run");
    for part in run.as_chunks::<SHORTEST>().0 {
        meanwhile(part);
        // Without this the compiler would gather each lane from several parts at once.
        std::hint::black_box(());
        (0..SHORTEST).for_each(|i| lanes[i] = better::<_, LARGEST>(lanes[i], part[i]));
    }
    lanes.into_iter().fold(lanes[0], better::<_, LARGEST>)
}

#[inline(always)]
fn first_that<T: Real>(run: &[T], test: impl Fn(T) -> bool) -> Option<T> {
    for part in run.chunks(SEARCHED) {
        // No early exit, so that the loop vectorises.
        if part.iter().fold(0, |any, &x| any | -i32::from(test(x))) != 0 {
            return part.iter().copied().find(|&x| test(x));
        }
    }
    None
}

/// The vector at the start of `from`.
#[inline(always)]
fn load<T: Pod, V: Pod>(from: &[T]) -> V {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&from[..size_of::<V>() / size_of::<T>()]))
}

macro_rules! counting {
    ($step:literal) => {{
        let (mut counts, mut i) = ([0.0; SHORTEST], 1);
        while i < SHORTEST {
            counts[i] = counts[i - 1] + $step;
            i += 1;
        }
        counts
    }};
}

macro_rules! floats {
    ($($type:ty, $vector:ident, [$max:ident, $min:ident, $add:ident], [$all_max:ident, $all_min:ident, $sum:ident], [$splat:ident, $equal:ident, $select:ident];)+) => {$(
        impl Extreme for $type {
            /// Heeding NaN at each step would take three times as long. A sum shows if there may be one.
            #[inline(always)]
            fn extreme<S: Simd, const LARGEST: bool>(simd: S, run: &[Self], meanwhile: impl Fn(&[Self])) -> Self {
                let lanes = size_of::<S::$vector>() / size_of::<Self>();
                assert!(run.len() >= SHORTEST.max(lanes));
                let keep = std::convert::identity(#[inline(always)] |a, b| {
                    if LARGEST { simd.$max(a, b) } else { simd.$min(a, b) }
                });
                // The last vectors come first, and overlap the others.
                let mut best: [S::$vector; VECTORS] = [load(run); VECTORS];
                for (i, best) in best.iter_mut().enumerate() {
                    *best = load(&run[run.len().saturating_sub((i + 1) * lanes)..]);
                }
                let mut sums = best;
                for part in run.chunks_exact(VECTORS * lanes) {
                    meanwhile(part);
                    for i in 0..VECTORS {
                        let vector = load(&part[i * lanes..]);
                        (best[i], sums[i]) = (keep(best[i], vector), simd.$add(sums[i], vector));
                    }
                }
                let sum = simd.$add(simd.$add(sums[0], sums[1]), simd.$add(sums[2], sums[3]));
                if simd.$sum(sum).is_nan() && let Some(nan) = first_that(run, Self::is_nan) {
                    return nan;
                }
                let best = keep(keep(best[0], best[1]), keep(best[2], best[3]));
                if LARGEST { simd.$all_max(best) } else { simd.$all_min(best) }
            }

            /// Each lane notes the start of the part that its best came from.
            #[inline(always)]
            fn narrowed_down<S: Simd, const LARGEST: bool>(simd: S, run: &[Self], last: bool) -> Option<(Self, Range<usize>)> {
                let lanes = size_of::<S::$vector>() / size_of::<Self>();
                let length = SHORTEST.max(VECTORS * lanes);
                let last_start = run.len().checked_sub(length)?;
                let keep = std::convert::identity(#[inline(always)] |a, b| {
                    if LARGEST { simd.$max(a, b) } else { simd.$min(a, b) }
                });
                let [mut best, mut starts, mut sums] = [load(run), simd.$splat(0.0), simd.$splat(0.0)];
                for start in (0..run.len()).step_by(length).map(|start| start.min(last_start)) {
                    let part = &run[start..start + length];
                    prefetch_beyond(part);
                    let [mut own, mut sum]: [S::$vector; 2] = [load(part); 2];
                    for from in (lanes..length).step_by(lanes) {
                        let vector = load(&part[from..]);
                        (own, sum) = (keep(own, vector), simd.$add(sum, vector));
                    }
                    let (better, here) = (keep(best, own), simd.$splat(start as u32 as Self));
                    starts = if last {
                        simd.$select(simd.$equal(better, own), here, starts)
                    } else {
                        simd.$select(simd.$equal(better, best), starts, here)
                    };
                    (best, sums) = (better, simd.$add(sums, sum));
                }
                let extreme = if LARGEST { simd.$all_max(best) } else { simd.$all_min(best) };
                let nowhere = simd.$splat(if last { 0.0 } else { Self::INFINITY });
                let starts = simd.$select(simd.$equal(best, simd.$splat(extreme)), starts, nowhere);
                let start = if last { simd.$all_max(starts) } else { simd.$all_min(starts) } as u32 as usize;
                (!simd.$sum(sums).is_nan()).then(|| (extreme, start..start + length))
            }

            /// Places count towards the end that wins ties, so that the highest is wanted.
            #[inline(always)]
            fn place<S: Simd, const LARGEST: bool>(simd: S, run: &[Self], last: bool) -> Option<usize> {
                static COUNTS: [[$type; SHORTEST]; 2] = [counting!(-1.0), counting!(1.0)];
                let lanes = size_of::<S::$vector>() / size_of::<Self>();
                let (whole, end) = (run.chunks_exact(lanes), &run[run.len() - lanes..]);
                let [mut best, mut sums]: [S::$vector; 2] = [load(end); 2];
                for part in whole.clone() {
                    let vector = load(part);
                    best = if LARGEST { simd.$max(best, vector) } else { simd.$min(best, vector) };
                    sums = simd.$add(sums, vector);
                }
                prefetch_beyond(run);
                let extreme = simd.$splat(if LARGEST { simd.$all_max(best) } else { simd.$all_min(best) });
                let (sign, mut here): (Self, S::$vector) = (if last { 1.0 } else { -1.0 }, load(&COUNTS[usize::from(last)]));
                let nowhere = simd.$splat(Self::NEG_INFINITY);
                let at_end = simd.$add(here, simd.$splat(sign * (run.len() - lanes) as u32 as Self));
                let mut places = simd.$select(simd.$equal(load(end), extreme), at_end, nowhere);
                for part in whole {
                    places = simd.$max(places, simd.$select(simd.$equal(load(part), extreme), here, nowhere));
                    here = simd.$add(here, simd.$splat(sign * lanes as Self));
                }
                let place = simd.$all_max(simd.$select(simd.$equal(sums, sums), places, simd.$splat(Self::INFINITY)));
                (place < Self::INFINITY).then_some(place.abs() as u32 as usize)
            }

            #[inline(always)]
            fn first(extreme: Self, run: &[Self]) -> Self {
                if extreme == 0.0 { first_that(run, |x| x == 0.0).expect("a zero") } else { extreme }
            }
        }
    )+};
}

floats! {
    f32, f32s, [max_f32s, min_f32s, add_f32s], [reduce_max_f32s, reduce_min_f32s, reduce_sum_f32s],
        [splat_f32s, equal_f32s, select_f32s];
    f64, f64s, [max_f64s, min_f64s, add_f64s], [reduce_max_f64s, reduce_min_f64s, reduce_sum_f64s],
        [splat_f64s, equal_f64s, select_f64s];
}

macro_rules! narrow_integers {
    ($($type:ty),+) => {$(
        impl Extreme for $type {
            #[inline(always)]
            fn extreme<S: Simd, const LARGEST: bool>(_: S, run: &[Self], meanwhile: impl Fn(&[Self])) -> Self {
                meanwhile(run);
                run.iter().fold(run[0], |best, &x| if LARGEST { best.max(x) } else { best.min(x) })
            }
        }
    )+};
}

narrow_integers!(u8, i8, u16, i16);

impl Extreme for i32 {}
impl Extreme for u32 {}
impl Extreme for i64 {}
impl Extreme for u64 {}

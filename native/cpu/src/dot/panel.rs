//! The innermost loop of a product: a few rows of A by panels of B that are a few vectors wide.

use super::vector::{Element, Vector};
use crate::simd::prefetch;

pub const MOST_ROWS: usize = 6;

/// Rows of results. The stride counts elements.
#[derive(Clone, Copy)]
pub struct Sums {
    pub start: *mut f32,
    pub stride: usize,
}

impl Sums {
    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> Self {
        Self { start: self.start.wrapping_add(row * self.stride + col), ..self }
    }
}

pub struct Panels<'a> {
    pub a: [*const f32; MOST_ROWS],
    /// Where each step of the sum is in a row of A. A table, so that windows need no copy.
    pub depth: &'a [isize],
    pub b: *const u8,
    /// Elements of B from one step to the next, from one panel to the next, and to what to prefetch.
    pub b_step: isize,
    pub b_panel: isize,
    pub b_ahead: isize,
    pub count: usize,
    /// What to add the products to.
    pub from: Option<Sums>,
    pub to: Sums,
}

/// # Safety
/// The processor has the kernel's level, and all that [`Panels`] describes is valid.
pub type Kernel = unsafe fn(&Panels);

/// The kernel for panels of the full width.
pub fn widest<V: Vector, E: Element>(rows: usize) -> Kernel {
    if const { V::WIDEST == 2 } { of_rows::<V, E, 2>(rows) } else { of_rows::<V, E, 4>(rows) }
}

pub fn of_width<V: Vector>(rows: usize, vectors: usize) -> Kernel {
    match vectors {
        1 => of_rows::<V, f32, 1>(rows),
        2 => of_rows::<V, f32, 2>(rows),
        3 if const { V::WIDEST > 2 } => of_rows::<V, f32, 3>(rows),
        _ => widest::<V, f32>(rows),
    }
}

fn of_rows<V: Vector, E: Element, const WIDTH: usize>(rows: usize) -> Kernel {
    match rows {
        1 => multiply::<V, E, 1, WIDTH>,
        2 => multiply::<V, E, 2, WIDTH>,
        3 => multiply::<V, E, 3, WIDTH>,
        4 => multiply::<V, E, 4, WIDTH>,
        5 => multiply::<V, E, 5, WIDTH>,
        _ => multiply::<V, E, 6, WIDTH>,
    }
}

/// # Safety
/// As for a [`Kernel`].
#[expect(clippy::needless_range_loop, reason = "the indices address several arrays")]
unsafe fn multiply<V: Vector, E: Element, const ROWS: usize, const WIDTH: usize>(panels: &Panels) {
    let &Panels { a, depth, b, b_step, b_panel, b_ahead, count, from, to } = panels;
    // SAFETY: passed on from the caller.
    unsafe {
        V::enable(
            #[inline(always)]
            move |_| {
                for panel in 0..count {
                    let col = panel * WIDTH * V::LANES;
                    for row in 0..ROWS {
                        (0..WIDTH * V::LANES)
                            .step_by(16)
                            .for_each(|i| prefetch(from.unwrap_or(to).at(row, col + i).start));
                    }
                    let mut sums = [[V::splat(0.0); WIDTH]; ROWS];
                    let mut b = b.cast::<E>().offset(panel as isize * b_panel);
                    for &offset in depth {
                        accumulate(&mut sums, &a, offset, b, b_ahead);
                        b = b.wrapping_offset(b_step);
                    }
                    for row in 0..ROWS {
                        for i in 0..WIDTH {
                            let (mut sum, col) = (sums[row][i], col + i * V::LANES);
                            if let Some(from) = from {
                                sum = sum.add(f32::load(from.at(row, col).start));
                            }
                            sum.store(to.at(row, col).start);
                        }
                    }
                }
            },
        );
    }
}

/// One step of the sums.
///
/// # Safety
/// As for a [`Kernel`].
#[inline(always)]
unsafe fn accumulate<V: Vector, E: Element, const ROWS: usize, const WIDTH: usize>(
    sums: &mut [[V; WIDTH]; ROWS],
    a: &[*const f32; MOST_ROWS],
    offset: isize,
    b: *const E,
    b_ahead: isize,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        let mut right = [V::splat(0.0); WIDTH];
        for (i, right) in right.iter_mut().enumerate() {
            *right = E::load(b.add(i * V::LANES));
            if (i * V::LANES * size_of::<E>()).is_multiple_of(64) {
                prefetch(b.add(i * V::LANES).wrapping_offset(b_ahead));
            }
        }
        for (sums, row) in sums.iter_mut().zip(a) {
            let left = V::splat(*row.offset(offset));
            for (sum, right) in sums.iter_mut().zip(right) {
                *sum = left.mul_add(right, *sum);
            }
        }
    }
}

/// The table of steps for a row whose elements are `stride` apart.
pub const fn multiples<const N: usize>(stride: usize) -> [isize; N] {
    let (mut multiples, mut i) = ([0; N], 0);
    while i < N {
        multiples[i] = (i * stride) as isize;
        i += 1;
    }
    multiples
}

//! The innermost loop of a product: a few rows of A by panels of B that are a few vectors wide.

use super::vector::{Element, Vector};
use crate::simd::{LINE_BYTES, prefetch, prefetch_for_later, prefetch_run};

pub const MOST_ROWS: usize = 6;
/// Steps that adjoin in A are taken this many at a time. The fewer instructions count most where
/// two threads share a core.
const RUN: usize = 4;
/// How many rows of B the [`streaming`] kernel reads side by side.
pub const STREAMS: usize = 8;

/// Rows of results. The stride counts elements.
#[derive(Clone, Copy)]
pub struct Sums<T> {
    pub start: *mut T,
    pub stride: usize,
}

impl<T> Sums<T> {
    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> Self {
        Self { start: self.start.wrapping_add(row * self.stride + col), ..self }
    }
}

#[derive(Clone, Copy)]
pub struct Panels<'a, T> {
    pub a: *const T,
    /// Where each row is in A, for whole strips of the kernel's rows.
    pub rows: &'a [isize],
    /// Where each step of the sum is in a row of A. A table, so that windows need no copy.
    pub depth: &'a [isize],
    pub b: *const u8,
    /// Elements of B from one step to the next, from one panel to the next, and to what to prefetch.
    pub b_step: isize,
    pub b_panel: isize,
    pub b_ahead: isize,
    pub count: usize,
    /// How many lanes of each panel's last vector are results.
    pub last_lanes: usize,
    /// What to add the products to.
    pub from: Option<Sums<T>>,
    pub to: Sums<T>,
}

/// # Safety
/// The processor has the kernel's level, and all that [`Panels`] describes is valid.
pub type Kernel<T> = unsafe fn(&Panels<T>);

/// The kernel for panels of the full width that come from memory.
pub fn widest<V: Vector, E: Element<Number = V::Number>>(rows: usize) -> Kernel<V::Number> {
    from_memory::<V, E, 1>(rows)
}

/// The same for steps in sets of [`STREAMS`]. Each of a set has load instructions of its own, since the processor
/// fetches ahead by the stride that it sees each instruction take.
pub fn streaming<V: Vector, E: Element<Number = V::Number>>(rows: usize) -> Kernel<V::Number> {
    from_memory::<V, E, STREAMS>(rows)
}

fn from_memory<V: Vector, E: Element<Number = V::Number>, const STEPS: usize>(
    rows: usize,
) -> Kernel<V::Number> {
    if const { V::WIDEST == 2 } {
        of_rows::<V, E, 2, STEPS, true>(rows)
    } else {
        of_rows::<V, E, 4, STEPS, true>(rows)
    }
}

/// The kernel for panels that were packed at the full width, of which so many vectors are used.
/// `in_runs` is what [`is_in_runs`] says of the steps.
pub fn for_packed<V: Vector>(rows: usize, vectors: usize, in_runs: bool) -> Kernel<V::Number> {
    if const { size_of::<V>() >= 32 } && in_runs {
        return of_width::<V, RUN>(rows, vectors);
    }
    of_width::<V, 1>(rows, vectors)
}

fn of_width<V: Vector, const STEPS: usize>(rows: usize, vectors: usize) -> Kernel<V::Number> {
    match vectors {
        1 => of_rows::<V, V::Number, 1, STEPS, false>(rows),
        3 if const { V::WIDEST > 2 } => of_rows::<V, V::Number, 3, STEPS, false>(rows),
        4 if const { V::WIDEST > 2 } => of_rows::<V, V::Number, 4, STEPS, false>(rows),
        _ => of_rows::<V, V::Number, 2, STEPS, false>(rows),
    }
}

pub fn is_in_runs(steps: &[isize]) -> bool {
    let (runs, rest) = steps.as_chunks::<RUN>();
    rest.is_empty() && runs.iter().all(|run| (1..RUN).all(|i| run[i] == run[0] + i as isize))
}

fn of_rows<
    V: Vector,
    E: Element<Number = V::Number>,
    const WIDTH: usize,
    const STEPS: usize,
    const FAR: bool,
>(
    rows: usize,
) -> Kernel<V::Number> {
    match rows {
        1 => multiply::<V, E, 1, WIDTH, STEPS, FAR>,
        2 => multiply::<V, E, 2, WIDTH, STEPS, FAR>,
        3 => multiply::<V, E, 3, WIDTH, STEPS, FAR>,
        4 => multiply::<V, E, 4, WIDTH, STEPS, FAR>,
        5 => multiply::<V, E, 5, WIDTH, STEPS, FAR>,
        _ => multiply::<V, E, 6, WIDTH, STEPS, FAR>,
    }
}

/// # Safety
/// As for a [`Kernel`].
unsafe fn multiply<
    V: Vector,
    E: Element<Number = V::Number>,
    const ROWS: usize,
    const WIDTH: usize,
    const STEPS: usize,
    const FAR: bool,
>(
    panels: &Panels<V::Number>,
) {
    let &Panels { a, rows, depth, b, b_step, b_panel, b_ahead, count, last_lanes, from, to } =
        panels;
    // SAFETY: passed on from the caller.
    unsafe {
        V::enable(
            #[inline(always)]
            move |_| {
                // Runs of the widest vectors are quicker if B is left to the processor to fetch.
                let packed_step = (V::LANES * V::WIDEST) as isize;
                let (b_step, b_ahead) = if FAR || STEPS == 1 {
                    (b_step, b_ahead)
                } else {
                    (packed_step, 8 * packed_step)
                };
                let ahead = (STEPS == 1 || size_of::<V>() < LINE_BYTES).then_some(b_ahead);
                for (strip, rows) in rows.as_chunks::<ROWS>().0.iter().enumerate() {
                    let a = std::array::from_fn(|row| a.wrapping_offset(rows[row]));
                    for panel in 0..count {
                        let corner =
                            |sums: Sums<_>| sums.at(strip * ROWS, panel * WIDTH * V::LANES);
                        let (from, to) = (from.map(corner), corner(to));
                        for row in 0..ROWS {
                            prefetch_run(from.unwrap_or(to).at(row, 0).start, WIDTH * V::LANES);
                        }
                        let mut sums = [[V::zero(); WIDTH]; ROWS];
                        let mut b = b.cast::<E>().offset(panel as isize * b_panel);
                        for run in depth.as_chunks::<STEPS>().0 {
                            for (i, &step) in (0..).zip(run) {
                                accumulate::<V, E, ROWS, WIDTH, FAR>(
                                    &mut sums,
                                    &a,
                                    if FAR { step } else { run[0] + i },
                                    b,
                                    ahead,
                                );
                                b = b.wrapping_offset(b_step);
                            }
                        }
                        store(sums, last_lanes, from, to);
                    }
                }
            },
        );
    }
}

/// One panel of a B that is not packed, and has a table of steps as A does.
pub struct Windows<'a, T> {
    pub a: *const T,
    pub b: *const T,
    /// As in [`Panels`].
    pub rows: &'a [isize],
    pub steps: [&'a [isize]; 2],
    /// Whether the products are added to what is there.
    pub adds: bool,
    pub to: Sums<T>,
}

/// The kernel for strips of so many rows, and so many vectors.
pub fn for_windows<V: Vector>(rows: usize, vectors: usize) -> unsafe fn(&Windows<V::Number>) {
    macro_rules! of_width {
        ($width:literal) => {
            [
                multiply_windows::<V, 1, $width>,
                multiply_windows::<V, 2, $width>,
                multiply_windows::<V, 3, $width>,
                multiply_windows::<V, 4, $width>,
                multiply_windows::<V, 5, $width>,
                multiply_windows::<V, 6, $width>,
            ][rows - 1]
        };
    }
    match vectors {
        1 => of_width!(1),
        3 if const { V::WIDEST > 2 } => of_width!(3),
        4 if const { V::WIDEST > 2 } => of_width!(4),
        _ => of_width!(2),
    }
}

/// # Safety
/// The processor has the level of `V`, and all that [`Windows`] describes is valid.
unsafe fn multiply_windows<V: Vector, const ROWS: usize, const WIDTH: usize>(
    &Windows { a, b, rows, steps: [in_a, in_b], adds, to }: &Windows<V::Number>,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        V::enable(
            #[inline(always)]
            move |_| {
                for (strip, rows) in rows.as_chunks::<ROWS>().0.iter().enumerate() {
                    let a = std::array::from_fn(|row| a.wrapping_offset(rows[row]));
                    let mut sums = [[V::zero(); WIDTH]; ROWS];
                    for (&in_a, &in_b) in in_a.iter().zip(in_b) {
                        let b = b.offset(in_b);
                        accumulate::<V, _, ROWS, WIDTH, false>(&mut sums, &a, in_a, b, None);
                    }
                    let to = to.at(strip * ROWS, 0);
                    store(sums, V::LANES, adds.then_some(to), to);
                }
            },
        );
    }
}

/// # Safety
/// As for a [`Kernel`].
#[inline(always)]
unsafe fn store<V: Vector, const ROWS: usize, const WIDTH: usize>(
    mut sums: [[V; WIDTH]; ROWS],
    last_lanes: usize,
    from: Option<Sums<V::Number>>,
    to: Sums<V::Number>,
) {
    let lanes = |i: usize| if i + 1 < WIDTH { V::LANES } else { last_lanes };
    // SAFETY: passed on from the caller.
    unsafe {
        if let Some(from) = from {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (i, sum) in sums.iter_mut().enumerate() {
                    *sum = sum.add(V::load_first(from.at(row, i * V::LANES).start, lanes(i)));
                }
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            for (i, sum) in sums.iter().enumerate() {
                sum.store_first(to.at(row, i * V::LANES).start, lanes(i));
            }
        }
    }
}

/// One step of the sums.
///
/// # Safety
/// As for a [`Kernel`].
#[inline(always)]
unsafe fn accumulate<
    V: Vector,
    E: Element<Number = V::Number>,
    const ROWS: usize,
    const WIDTH: usize,
    const FAR: bool,
>(
    sums: &mut [[V; WIDTH]; ROWS],
    a: &[*const V::Number; ROWS],
    offset: isize,
    b: *const E,
    b_ahead: Option<isize>,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        let mut right = [V::zero(); WIDTH];
        for (i, right) in right.iter_mut().enumerate() {
            *right = E::load(b.add(i * V::LANES));
            if let Some(b_ahead) = b_ahead
                && (i * V::LANES * size_of::<E>()).is_multiple_of(LINE_BYTES)
            {
                let line = b.add(i * V::LANES).wrapping_offset(b_ahead);
                if FAR { prefetch_for_later(line) } else { prefetch(line) }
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

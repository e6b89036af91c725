//! Gaussian elimination by blocks of columns, right-hand sides included.
//!
//! A block is updated by each one to its left, and is then factored. Threads take whichever block
//! can go on, leftmost first, so one factors while the others update. The order of each block's own
//! steps is fixed, and so are the results.

use std::sync::OnceLock;

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};
use smallvec::SmallVec;

use crate::lu::Factors;
use crate::matmul::subtract_product;
use crate::simd::prefetch_all;
use crate::triangular::{self, Triangle};
use crate::{Failure, agenda, pivoting, scalar::Scalar, scratch};

const WIDTH: usize = 64;
/// Right-hand sides of few rows come in wider blocks, of about this many entries.
const SIDE_ENTRIES: usize = 1 << 14;
/// The processor does not guess where the next rows of a few columns are.
const ROWS_AHEAD: usize = 8;

/// `a x = b`, row-major, with `n` equations.
pub struct System<'a, T> {
    pub a: &'a [T],
    pub b: &'a [T],
    pub n: usize,
    /// What each equation is multiplied by first.
    pub scales: Option<&'a [f64]>,
}

/// The matrix's blocks in their final values. No block has had the swaps of later ones.
pub struct Eliminated<'a, T> {
    n: usize,
    blocks: Vec<OnceLock<Factored<'a, T>>>,
}

struct Factored<'a, T> {
    values: &'a [T],
    /// See [`pivoting::factor`]. They count from the block's own diagonal.
    pivots: Vec<usize>,
}

/// Columns that are not done yet.
struct Block<'m, 's, T> {
    /// Its first column, in the matrix or in the right-hand sides.
    first: usize,
    values: Values<'m, 's, T>,
    /// How many blocks have updated it. With none, it is not loaded either.
    updates: usize,
}

enum Job<'a, T, F> {
    Aside(F),
    /// Right-hand sides, and where their solution goes.
    Finish(&'a mut [T], MatMut<'a, T>),
}

/// Row-major.
enum Values<'m, 's, T> {
    Matrix(&'m mut [T]),
    Sides(&'s mut [T]),
}

impl<T: Scalar> System<'_, T> {
    /// `matrix` and `sides` are room for as many entries as `a` and `b` have. What is left in
    /// `sides` is for [`Eliminated::substitute`].
    pub fn eliminate<'m>(
        &self,
        matrix: &'m mut [T],
        sides: &mut [T],
        threads: usize,
    ) -> Result<Eliminated<'m, T>, Failure> {
        let n = self.n;
        let blocks = scratch::collected((0..n.div_ceil(WIDTH)).map(|_| OnceLock::new()))?;
        let done = Eliminated { n, blocks };
        let own = cut(matrix, n, WIDTH).map(|(first, values)| (first, Values::Matrix(values)));
        let sides =
            cut(sides, n, side_width(n)).map(|(first, values)| (first, Values::Sides(values)));
        agenda::work_through(
            own.chain(sides).map(|(first, values)| Block { first, values, updates: 0 }),
            scratch::parallelism(threads, n, 1, self.a.len() + self.b.len()).degree(),
            |block| done.block(block.updates).is_some() || block.is_next_to_factor(),
            |block| self.advance(block, &done),
        )?;
        Ok(done)
    }

    /// Takes all the steps that can be taken, and returns the block if more remain.
    fn advance<'m, 's>(
        &self,
        mut block: Block<'m, 's, T>,
        done: &Eliminated<'m, T>,
    ) -> Result<Option<Block<'m, 's, T>>, Failure> {
        let (source, values) = match &mut block.values {
            Values::Matrix(values) => (self.a, &mut **values),
            Values::Sides(values) => (self.b, &mut **values),
        };
        let (n, first, width) = (self.n, block.first, values.len() / self.n);
        if block.updates == 0 {
            self.load(source, first, values);
        }
        while let Some((factored, pivots)) = done.block(block.updates) {
            update(
                triangular::row_major_mut(values, n, width),
                block.updates * WIDTH,
                factored,
                pivots,
            );
            block.updates += 1;
        }
        let is_next = block.is_next_to_factor();
        match block.values {
            Values::Matrix(values) if is_next => {
                let pivots = pivoting::factor(&mut values[first * width..], width)?;
                done.blocks[block.updates].get_or_init(|| Factored { values, pivots });
                Ok(None)
            }
            _ => Ok((block.updates < done.blocks.len()).then_some(block)),
        }
    }

    /// Copies and scales columns of `source`, from the `first` on.
    fn load(&self, source: &[T], first: usize, to: &mut [T]) {
        let (stride, width) = (source.len() / self.n, to.len() / self.n);
        crate::simd::vectorized(
            #[inline(always)]
            || {
                for (i, to) in to.chunks_exact_mut(width).enumerate() {
                    let from = &source[i * stride + first..][..width];
                    prefetch_all(from.as_ptr().wrapping_add(ROWS_AHEAD * stride), width);
                    let scale = self.scales.map_or(1.0, |scales| scales[i]);
                    for (to, from) in to.iter_mut().zip(from) {
                        *to = from.times(scale);
                    }
                }
            },
        );
    }
}

impl<T> Block<'_, '_, T> {
    fn is_next_to_factor(&self) -> bool {
        matches!(self.values, Values::Matrix(_)) && self.updates * WIDTH == self.first
    }
}

/// Repeats on `values` what eliminated the block whose diagonal starts in row `first`.
fn update<T: Scalar>(values: MatMut<T>, first: usize, factored: MatRef<T>, pivots: &[usize]) {
    let mut values = values.get_mut(first.., ..);
    crate::simd::vectorized(
        #[inline(always)]
        || {
            for (row, &pivot) in pivots.iter().enumerate().filter(|&(row, &pivot)| row != pivot) {
                let (upper, lower) = values.rb_mut().two_rows_mut(row, pivot);
                triangular::entries_of(upper).swap_with_slice(triangular::entries_of(lower));
            }
        },
    );
    let (diagonal, below) = factored.get(first.., ..).split_at_row(pivots.len());
    let (mut top, rest) = values.split_at_row_mut(pivots.len());
    triangular::by_halves(diagonal, Triangle::UnitLower, top.rb_mut());
    subtract_product(rest, below, top.rb());
}

fn side_width(n: usize) -> usize {
    SIDE_ENTRIES.div_ceil(n.max(1)).next_multiple_of(WIDTH)
}

/// Blocks of `n` rows, with the first column of each.
fn cut<T>(room: &mut [T], n: usize, width: usize) -> impl Iterator<Item = (usize, &mut [T])> {
    (0..).step_by(width).zip(room.chunks_mut(n.max(1) * width))
}

impl<T: Scalar> Eliminated<'_, T> {
    /// The values and pivots of a block that is done.
    fn block(&self, index: usize) -> Option<(MatRef<'_, T>, &[usize])> {
        let Factored { values, pivots } = self.blocks.get(index)?.get()?;
        Some((MatRef::from_row_major_slice(values, self.n, pivots.len()), pivots))
    }

    /// With the first column of each, last to first.
    fn backwards(&self) -> impl Iterator<Item = (usize, MatRef<'_, T>, &[usize])> {
        (0..self.blocks.len()).rev().map(|i| {
            let (values, pivots) = self.block(i).expect("every block is done");
            (i * WIDTH, values, pivots)
        })
    }

    /// Finishes the solution from the `sides`, and runs `aside` meanwhile.
    pub fn substitute(
        &self,
        sides: &mut [T],
        x: &mut [T],
        threads: usize,
        aside: impl FnOnce() -> Result<(), Failure> + Send,
    ) -> Result<(), Failure> {
        let (n, columns) = (self.n, x.len() / self.n.max(1));
        let threads = scratch::parallelism(threads, n, n, columns).degree();
        let mut rest = Some(triangular::row_major_mut(x, n, columns));
        let blocks = cut(sides, n, side_width(n)).map_while(|(_, values)| {
            let (x, others) = rest.take()?.split_at_col_mut(values.len() / n);
            rest = Some(others);
            Some(Job::Finish(values, x))
        });
        agenda::work_through(
            [Job::Aside(aside)].into_iter().chain(blocks),
            threads,
            |_| true,
            |job| {
                match job {
                    Job::Aside(aside) => aside()?,
                    Job::Finish(values, x) => self.finish(values, x),
                }
                Ok(None)
            },
        )
    }

    fn finish(&self, values: &mut [T], x: MatMut<T>) {
        let (width, stride) = (x.ncols(), x.row_stride());
        for (first, factored, pivots) in self.backwards() {
            let rows = first + pivots.len();
            let (above, mut own) =
                triangular::row_major_mut(&mut values[..rows * width], rows, width)
                    .split_at_row_mut(first);
            triangular::by_halves(
                factored.subrows(first, pivots.len()),
                Triangle::Upper,
                own.rb_mut(),
            );
            subtract_product(above, factored.subrows(0, first), own.rb());
        }
        for (to, from) in
            x.row_iter_mut().map(triangular::entries_of).zip(values.chunks_exact(width))
        {
            prefetch_all(to.as_ptr().wrapping_offset(ROWS_AHEAD as isize * stride), width);
            to.copy_from_slice(from);
        }
    }

    /// `packed` is room for as many entries as the matrix has.
    pub fn factors<'p>(&self, packed: &'p mut [T]) -> Factors<'p, T> {
        let (n, mut odd_permutation) = (self.n, false);
        // Where each row ends up, once the blocks seen so far have swapped.
        let mut places: SmallVec<_> = (0..n).collect();
        for (first, values, pivots) in self.backwards() {
            for (row, &place) in values.row_iter().zip(&places) {
                let row = row.try_as_row_major().expect("rows are contiguous").as_slice();
                packed[place * n + first..][..row.len()].copy_from_slice(row);
            }
            for (row, &pivot) in pivots.iter().enumerate().rev() {
                places.swap(first + row, first + pivot);
                odd_permutation ^= row != pivot;
            }
        }
        Factors { n, packed, places, odd_permutation }
    }
}

//! Sums of the products of long runs of floats, in one pass.

use std::slice;

use tenrec_core::expr::{Expr, Fold};
use tenrec_core::layout::Dims;
use tenrec_core::{Array, DType, Result, Spec};

use crate::element::by_float;
use crate::math::Float;
use crate::reduce;
use crate::simd::vectorized;
use crate::walk::{Walk, points, summed_and_kept};
use crate::workers::{Shared, Workers};

/// How many running sums a run has.
const WIDE: usize = 32;
/// Runs are summed in pieces for threads to share, and those in blocks, which keeps them accurate.
const PIECE: usize = 4 * BLOCK;
const BLOCK: usize = 4096;
/// For shorter runs, joining the running sums would be most of the work.
const SHORTEST: usize = 256;
const NANOS_PER_BYTE: f64 = 0.04;

/// The position of the output in the strides of every dim here.
const OUT: usize = 2;

pub struct InnerProducts<'a> {
    arrays: [&'a Array; 3],
    kept: Dims,
    length: usize,
}

impl<'a> InnerProducts<'a> {
    /// For the sum of `expr` over `shape` into `out`, which is row-major.
    pub fn find(expr: &Expr, shape: &[usize], args: &'a [Array], out: &'a Array) -> Option<Self> {
        let [a, b] = args else { return None };
        let (arrays, dtype) = ([a, b, out], out.dtype());
        if !(expr.is_product()
            && matches!(dtype, DType::F32 | DType::F64)
            && [a.dtype(), b.dtype()] == [dtype; 2])
        {
            return None;
        }
        let [summed, kept] = summed_and_kept(shape, arrays);
        let [run] = &summed[..] else { return None };
        (run.size >= SHORTEST && run.strides[..OUT] == [1, 1]).then_some(Self {
            arrays,
            kept,
            length: run.size,
        })
    }

    /// # Safety
    /// Nothing else uses the output.
    pub unsafe fn run(&self, workers: &Workers) -> Result<()> {
        let (out, dtype) = (self.arrays[OUT], self.arrays[OUT].dtype());
        let shape = [points(&self.kept), self.length.div_ceil(PIECE)];
        let add = by_float!(dtype, T => Self::add::<T> as unsafe fn(&Self, &Workers, &Array) -> Result<()>);
        // SAFETY: passed on from the caller, and the pieces' sums are new.
        unsafe {
            if shape[1] == 1 {
                return add(self, workers, out);
            }
            let sums = workers.cx.allocate(&Spec::new(dtype, &shape)?)?;
            add(self, workers, &sums)?;
            let column = out.strided(&[shape[0], 1], &[1, 0]);
            reduce::join(workers, Fold::Sum, &sums, &column)
        }
    }

    /// # Safety
    /// All arrays hold `T`. `sums` has an element for each piece of each run, and nothing else uses it.
    unsafe fn add<T: Float>(&self, workers: &Workers, sums: &Array) -> Result<()> {
        let (pieces, to) = (self.length.div_ceil(PIECE), Shared::new(sums.address().cast::<T>()));
        let nanos =
            (points(&self.kept) * size_of::<T>()) as f64 * self.length as f64 * NANOS_PER_BYTE;
        workers.ranges(sums.size(), nanos, |tasks| {
            let mut walk = Walk::new(&self.kept, self.arrays.len(), tasks.start / pieces);
            for task in tasks {
                let start = task % pieces * PIECE;
                // SAFETY: the piece lies inside both runs, and its sum is this task's alone.
                unsafe {
                    let [a, b] = [0, 1].map(|i| {
                        let run = self.arrays[i].address().cast::<T>().offset(walk.offsets[i]);
                        slice::from_raw_parts(run.add(start), PIECE.min(self.length - start))
                    });
                    *to.get().add(task) = a
                        .chunks(BLOCK)
                        .zip(b.chunks(BLOCK))
                        .fold(-T::ZERO, |sum, (a, b)| sum + inner_product(a, b));
                }
                if start + PIECE >= self.length {
                    walk.advance();
                }
            }
            Ok(())
        })
    }
}

fn inner_product<T: Float>(a: &[T], b: &[T]) -> T {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<WIDE>(), b.as_chunks::<WIDE>());
    vectorized(
        #[inline(always)]
        |_| {
            // As in a plain sum, negative zeros alone give a negative zero.
            let mut sums = [-T::ZERO; WIDE];
            for (a, b) in a.iter().zip(b) {
                for i in 0..WIDE {
                    sums[i] = sums[i] + a[i] * b[i];
                }
            }
            // Seeing the last steps would make the compiler keep the running sums in pairs, not vectors.
            let mut sums = std::hint::black_box(sums);
            for ((sum, &a), &b) in sums.iter_mut().zip(a_rest).zip(b_rest) {
                *sum = *sum + a * b;
            }
            for half in [16, 8, 4, 2, 1] {
                for i in 0..half {
                    sums[i] = sums[i] + sums[half + i];
                }
            }
            sums[0]
        },
    )
}

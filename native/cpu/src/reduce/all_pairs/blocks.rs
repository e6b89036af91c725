//! The innermost loop over all pairs, for each kind of term.

use std::marker::PhantomData;

use pulp::Simd;
use tenrec_core::DType;
use tenrec_core::expr::{Binary, Expr, Form, TermId, Unary};

use crate::element::{Lane, by_float};
use crate::math::Vectored;
use crate::simd::{Level, with_instructions};
use crate::tile::Tile;

/// Of a block, which is two vectors wide.
pub const ROWS: usize = 4;

pub type Kernel = unsafe fn(&Task);

/// One section of the sums of some rows and columns.
pub struct Task {
    /// `[row, term]`.
    pub left: Tile,
    /// `[term, column]`, in dense rows of whole blocks.
    pub right: Tile,
    pub out: Tile,
    /// Rows, terms and columns.
    pub sizes: [usize; 3],
    pub adds: bool,
}

/// Each of these terms stays the same if the operands change places.
pub fn kernel(expr: &Expr, dtype: DType) -> Option<Kernel> {
    let form = |term: TermId| expr.terms[term].form;
    let is_of_both = |term, op| {
        matches!(form(term), Form::Binary(own, a, b)
            if own == op && matches!([form(a), form(b)], [Form::Input(i), Form::Input(j)] if i != j))
    };
    let last = expr.outputs[0];
    let is_square = matches!(form(last), Form::Binary(Binary::Multiply, a, b) if a == b && is_of_both(a, Binary::Subtract));
    let is_gap =
        matches!(form(last), Form::Unary(Unary::Abs, a) if is_of_both(a, Binary::Subtract));
    let is_product = is_of_both(last, Binary::Multiply);
    Some(match dtype {
        DType::F32 | DType::F64 if is_square => by_float!(dtype, T => add::<Gap<T, true>>),
        DType::F32 | DType::F64 if is_gap => by_float!(dtype, T => add::<Gap<T, false>>),
        DType::S32 | DType::U32 if is_product => add::<Product<u32>>,
        DType::S64 | DType::U64 if is_product => add::<Product<u64>>,
        _ => return None,
    })
}

/// The vectors are spelled out, since the compiler keeps an array of sums in registers only by luck.
trait Term {
    type Number: Lane + bytemuck::Pod;
    type Vector<S: Simd>: bytemuck::Pod;

    fn add_to<S: Simd>(
        sum: Self::Vector<S>,
        simd: S,
        level: Level,
        a: Self::Number,
        b: Self::Vector<S>,
    ) -> Self::Vector<S>;
}

struct Gap<T, const SQUARED: bool>(PhantomData<T>);
struct Product<T>(PhantomData<T>);

impl<T: Vectored + bytemuck::Pod, const SQUARED: bool> Term for Gap<T, SQUARED> {
    type Number = T;
    type Vector<S: Simd> = T::Vector<S>;

    #[inline(always)]
    fn add_to<S: Simd>(
        sum: T::Vector<S>,
        simd: S,
        level: Level,
        a: T,
        b: T::Vector<S>,
    ) -> T::Vector<S> {
        let gap = <T as Vectored>::sub(simd, a.splat(simd), b);
        if SQUARED {
            T::product_plus(simd, level, [gap, gap, sum])
        } else {
            <T as Vectored>::add(simd, sum, T::magnitudes(simd, gap))
        }
    }
}

impl Term for Product<u32> {
    type Number = u32;
    type Vector<S: Simd> = S::u32s;

    #[inline(always)]
    fn add_to<S: Simd>(sum: S::u32s, simd: S, _: Level, a: u32, b: S::u32s) -> S::u32s {
        simd.add_u32s(sum, simd.mul_u32s(simd.splat_u32s(a), b))
    }
}

impl Term for Product<u64> {
    type Number = u64;
    type Vector<S: Simd> = S::u64s;

    #[inline(always)]
    fn add_to<S: Simd>(sum: S::u64s, simd: S, _: Level, a: u64, b: S::u64s) -> S::u64s {
        simd.add_u64s(sum, simd.mul_u64s(simd.splat_u64s(a), b))
    }
}

/// # Safety
/// The task's tiles hold valid numbers of the term's, and nothing else uses its results.
unsafe fn add<T: Term>(task: &Task) {
    // SAFETY: passed on from the caller.
    unsafe { with_instructions!(|simd, level, _VECTORS| add_blocks::<T, _>(simd, level, task)) }
}

/// # Safety
/// As for [`add`], and the code is compiled for the instructions.
#[inline(always)]
unsafe fn add_blocks<T: Term, S: Simd>(simd: S, level: Level, task: &Task) {
    let &Task { left, right, out, sizes: [rows, terms, cols], adds } = task;
    let width = size_of::<[T::Vector<S>; 2]>() / size_of::<T::Number>();
    for first in (0..rows).step_by(ROWS) {
        // Rows past the last repeat it. Their results are dropped, as are those of spare columns.
        let lines: [*mut T::Number; ROWS] =
            std::array::from_fn(|i| left.at((first + i).min(rows - 1), 0));
        for col in (0..cols).step_by(width) {
            let mut sums: [[T::Vector<S>; 2]; ROWS] = bytemuck::Zeroable::zeroed();
            // SAFETY: passed on from the caller.
            unsafe {
                for term in 0..terms {
                    let others: [T::Vector<S>; 2] =
                        right.at::<T::Number>(term, col).cast::<[_; 2]>().read_unaligned();
                    for (sums, line) in sums.iter_mut().zip(lines) {
                        let own = *line.offset(term as isize * left.col_stride);
                        for (sum, other) in sums.iter_mut().zip(others) {
                            *sum = T::add_to(*sum, simd, level, own, other);
                        }
                    }
                }
                if out.col_stride == 1 && col + width <= cols && !adds {
                    for (row, sums) in sums.into_iter().enumerate() {
                        out.at::<T::Number>((first + row).min(rows - 1), col)
                            .cast::<[_; 2]>()
                            .write_unaligned(sums);
                    }
                    continue;
                }
                for (row, sums) in (first..rows).zip(sums) {
                    for (col, &sum) in (col..cols).zip(bytemuck::cast_slice(&sums)) {
                        let to = out.at::<T::Number>(row, col);
                        *to = if adds { (*to).plus(sum) } else { sum };
                    }
                }
            }
        }
    }
}

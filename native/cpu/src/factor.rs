//! Decompositions and solvers for batches of matrices.

use std::ops::Range;
use std::slice;

use num_complex::{Complex32, Complex64};
use smallvec::SmallVec;

use tenrec_core::op::Factor;
use tenrec_core::{Array, DType, Error, ErrorKind, Result};
use tenrec_dense::{
    Dense, Failure, PARALLEL_WORK, room_for_determinant, room_for_qr, room_to_solve,
};

use crate::element::by_type;
use crate::scratch::{Allowance, Scratch};
use crate::workers::Workers;

const NANOS_PER_MATRIX: f64 = 200.0;
const NANOS_PER_ELEMENT: f64 = 5.0;
const NANOS_PER_PRODUCT: f64 = 0.03;
/// Matrices that take longer than this get all the threads, one matrix after another.
const LONG_NANOS: f64 = 50e6;

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(workers: &Workers, factor: Factor, args: &[Array], outs: &[Array]) -> Result<()> {
    let args =
        args.iter().map(|arg| workers.cx.dense(arg)).collect::<Result<SmallVec<[Array; 2]>>>()?;
    let one = by_type!(outs[0].dtype(), T => one_matrix::<T>, {
        DType::F32 => f32, DType::F64 => f64, DType::C64 => Complex32, DType::C128 => Complex64
    });
    let (count, nanos) = (args[0].shape()[0], nanos_per_matrix(factor, &args, outs));
    let failed = |failure| error_for(failure).in_op(name(factor));
    let some = |mut indices: Range<usize>, threads| {
        let mut room = Scratch::new(room_bytes(factor, &args, outs))?;
        // SAFETY: each matrix of the outputs is written by one call.
        indices
            .try_for_each(|index| unsafe { one(factor, &args, outs, index, &mut room, threads) })
            .map_err(failed)
    };
    let in_turn = count == 1 || nanos > LONG_NANOS;
    let at_once = if in_turn { 1 } else { workers.threads_for(nanos * count as f64).min(count) };
    let _allowance = Allowance::new(at_once * working_bytes(factor, &args, outs))?;
    if in_turn {
        // Handing work to the pool takes time, and is of no use unless the routine shares it.
        let shared_nanos =
            if products(&args, outs) < PARALLEL_WORK as f64 { 0.0 } else { nanos / 20.0 };
        return (0..count).try_for_each(|index| {
            workers.cx.check_wanted()?;
            workers.install(shared_nanos, |threads| some(index..index + 1, threads))?
        });
    }
    workers.ranges(count, nanos * count as f64, |indices| some(indices, 1))
}

pub fn error_for(failure: Failure) -> Error {
    let kind = match failure {
        Failure::Singular | Failure::NotPositiveDefinite => ErrorKind::Argument,
        Failure::NoConvergence => ErrorKind::Arithmetic,
        Failure::OutOfMemory => ErrorKind::OutOfMemory,
    };
    Error::new(kind, failure.to_string())
}

fn name(factor: Factor) -> &'static str {
    match factor {
        Factor::Cholesky => "cholesky",
        Factor::Solve => "solve",
        Factor::TriangularSolve { .. } => "triangular_solve",
        Factor::Qr => "qr",
        Factor::Lu => "lu",
        Factor::Eigh => "eigh",
        Factor::Svd { .. } => "svd",
        Factor::Determinant => "determinant",
    }
}

fn nanos_per_matrix(factor: Factor, args: &[Array], outs: &[Array]) -> f64 {
    let passes = if matches!(factor, Factor::Eigh | Factor::Svd { .. }) { 20.0 } else { 1.0 };
    let pass = elements(args, outs) * NANOS_PER_ELEMENT + products(args, outs) * NANOS_PER_PRODUCT;
    NANOS_PER_MATRIX + passes * pass
}

/// Of the largest matrix.
fn elements(args: &[Array], outs: &[Array]) -> f64 {
    args.iter().chain(outs).map(matrix_size).max().unwrap_or(0) as f64
}

/// About how many multiplications a pass over one matrix has.
fn products(args: &[Array], outs: &[Array]) -> f64 {
    elements(args, outs) * args[0].shape()[1].min(args[0].shape()[2]) as f64
}

/// The working memory that a routine takes from its caller.
fn room_bytes(factor: Factor, args: &[Array], outs: &[Array]) -> usize {
    match (factor, outs[0].shape()) {
        (Factor::Solve, &[_, n, columns]) => room_to_solve(n, columns) * outs[0].dtype().width(),
        (Factor::Qr, &[_, m, inner]) => {
            room_for_qr([m, args[0].shape()[2], inner]) * wide_bytes(outs)
        }
        (Factor::Determinant, _) => room_for_determinant(args[0].shape()[1]) * wide_bytes(outs),
        _ => 0,
    }
}

/// An estimate of what the routines allocate for themselves.
fn working_bytes(factor: Factor, args: &[Array], outs: &[Array]) -> usize {
    let all: usize = args.iter().chain(outs).map(matrix_size).sum();
    let entries = match factor {
        Factor::Cholesky if outs[0].dtype() == DType::C64 => all,
        Factor::Eigh | Factor::Svd { .. } => 2 * all,
        Factor::Solve => matrix_size(&args[0]),
        _ => 0,
    };
    entries * wide_bytes(outs)
}

fn wide_bytes(outs: &[Array]) -> usize {
    if outs[0].dtype().is_complex() { size_of::<Complex64>() } else { size_of::<f64>() }
}

fn matrix_size(batch: &Array) -> usize {
    batch.shape()[1..].iter().product()
}

/// # Safety
/// The arrays are row-major batches of `T`, and nothing else uses matrix `index` of the outputs.
/// `room` has [`room_bytes`].
unsafe fn one_matrix<T: Dense>(
    factor: Factor,
    args: &[Array],
    outs: &[Array],
    index: usize,
    room: &mut Scratch,
    threads: usize,
) -> std::result::Result<(), Failure> {
    let start =
        |batch: &Array| batch.address().cast::<T>().wrapping_add(index * matrix_size(batch));
    // SAFETY: the matrix lies inside its batch.
    let arg = |i: usize| unsafe { slice::from_raw_parts(start(&args[i]), matrix_size(&args[i])) };
    // SAFETY: as above, and each output is asked for once.
    let out =
        |i: usize| unsafe { slice::from_raw_parts_mut(start(&outs[i]), matrix_size(&outs[i])) };
    let (a, m, n) = (arg(0), args[0].shape()[1], args[0].shape()[2]);
    let columns = outs[0].shape().last().copied().unwrap_or(1);
    match factor {
        Factor::Cholesky => T::cholesky(a, n, out(0), threads),
        Factor::Solve => {
            // SAFETY: passed on from the caller, and any bits are a `T`.
            let room =
                unsafe { slice::from_raw_parts_mut(room.address(), room_to_solve(n, columns)) };
            T::solve(a, arg(1), n, columns, out(0), room, threads)
        }
        Factor::TriangularSolve { lower } => {
            T::triangular_solve(a, arg(1), n, columns, lower, out(0), threads)
        }
        Factor::Qr => {
            let sizes = [m, n, columns];
            // SAFETY: as for a solution's.
            let room = unsafe { slice::from_raw_parts_mut(room.address(), room_for_qr(sizes)) };
            T::qr(a, sizes, out(0), out(1), room, threads)
        }
        Factor::Lu => T::lu(a, n, out(0), out(1), out(2), threads),
        Factor::Eigh => T::eigh(a, n, out(0), out(1), threads),
        Factor::Svd { full } => T::svd(a, m, n, full, out(0), out(1), out(2), threads),
        Factor::Determinant => {
            // SAFETY: as for a solution's.
            let room =
                unsafe { slice::from_raw_parts_mut(room.address(), room_for_determinant(n)) };
            T::determinant(a, n, room, threads).map(|value| out(0)[0] = value)
        }
    }
}

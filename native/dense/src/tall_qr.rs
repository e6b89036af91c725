//! QR of a tall, real matrix from the Cholesky factor of its Gram matrix: two products that threads
//! share by bands of rows.
//!
//! That squares the condition number. Single precision can spare as much of double, up to a limit.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use crate::cholesky::definite_factor;
use crate::triangular::triangular_solve;
use crate::{Failure, agenda, entries, scalar::Scalar, scratch, simd};

const LEAST_ENTRIES: usize = 1 << 12;
const LEAST_ROWS_PER_COLUMN: usize = 3;
/// Rows that are widened together.
const BAND: usize = 256;
/// The Gram matrix is summed in this many parts at most, on any number of threads.
const PARTS: usize = 8;
/// Of the Gram matrix, scaled to a diagonal of ones. Q then errs by under a tenth of a rounding.
const MOST_CONDITION: f64 = (1 << 22) as f64;
/// Nx makes R's diagonal positive, unless a reflection finds its column nearly on the diagonal. None
/// does if no unit vector in the span of Q has more of its square than this in the first rows.
const MOST_IN_FIRST_ROWS: f64 = 0.98;

pub fn suits<T: Scalar>([m, n, inner]: [usize; 3]) -> bool {
    T::IS_NARROW_REAL && inner == n && m >= LEAST_ROWS_PER_COLUMN * n && m * n >= LEAST_ENTRIES
}

/// R and its inverse, both by rows.
pub struct Triangle {
    pub r: Vec<f64>,
    pub inverse: Vec<f64>,
}

/// Returns false, with anything in `q`, if the matrix needs reflections after all.
pub fn factor<T: Scalar>(
    a: &[T],
    n: usize,
    q: &mut [T],
    r: &mut [T],
    threads: usize,
) -> Result<bool, Failure> {
    let Some(triangle) = triangle(a, n, threads)? else { return Ok(false) };
    multiply(a, &triangle.inverse, n, q, threads)?;
    convert(r, &triangle.r);

    let mut slack = gram(&q[..n * n], n, 1)?;
    slack.iter_mut().for_each(|entry| *entry = -*entry);
    slack.iter_mut().step_by(n + 1).for_each(|entry| *entry += MOST_IN_FIRST_ROWS);
    Ok(definite_factor(&slack, n, 1)?.is_some())
}

/// `None` if the columns are too near to being dependent.
pub fn triangle<T: Scalar>(a: &[T], n: usize, threads: usize) -> Result<Option<Triangle>, Failure> {
    let gram = gram(a, n, threads)?;
    let Some(mut r) = definite_factor(&gram, n, 1)? else { return Ok(None) };
    let (mut identity, mut inverse) = (scratch::zeros(n * n)?, scratch::zeros(n * n)?);
    identity.iter_mut().step_by(n + 1).for_each(|entry| *entry = 1.0);
    triangular_solve(&r, &identity, n, n, true, &mut inverse, 1)?;
    let weighed = |(at, entry): (usize, &f64)| entry * entry * gram[at % n * (n + 1)];
    let condition: f64 = inverse.iter().enumerate().map(weighed).sum();
    entries::transpose_square(&mut r, n);
    entries::transpose_square(&mut inverse, n);
    Ok((0.0..MOST_CONDITION).contains(&condition).then_some(Triangle { r, inverse }))
}

/// `q = a square`, in double precision.
pub fn multiply<T: Scalar>(
    a: &[T],
    square: &[f64],
    n: usize,
    q: &mut [T],
    threads: usize,
) -> Result<(), Failure> {
    let parts = a.chunks(part_length(a, n)).zip(q.chunks_mut(part_length(a, n)));
    agenda::work_through(
        parts,
        threads,
        |_| true,
        |(a, q)| {
            let (mut wide, mut product) = (scratch::zeros(BAND * n)?, scratch::zeros(BAND * n)?);
            for (a, q) in a.chunks(BAND * n).zip(q.chunks_mut(BAND * n)) {
                let to =
                    MatMut::from_column_major_slice_mut(&mut product[..a.len()], n, a.len() / n);
                matmul(
                    to,
                    Accum::Replace,
                    MatRef::from_column_major_slice(square, n, n),
                    turned(a, n, &mut wide),
                    1.0,
                    Par::Seq,
                );
                convert(q, &product);
            }
            Ok(None)
        },
    )
}

fn part_length<T>(a: &[T], n: usize) -> usize {
    a.len().div_ceil(PARTS).next_multiple_of(BAND * n)
}

fn gram<T: Scalar>(a: &[T], n: usize, threads: usize) -> Result<Vec<f64>, Failure> {
    let parts = a.chunks(part_length(a, n));
    let mut sums = scratch::zeros(parts.len() * n * n)?;
    agenda::work_through(
        parts.zip(sums.chunks_mut(n * n)),
        threads,
        |_| true,
        |(a, sum)| {
            let mut wide = scratch::zeros(a.len().min(BAND * n))?;
            for band in a.chunks(BAND * n) {
                let band = turned(band, n, &mut wide);
                matmul(
                    MatMut::from_column_major_slice_mut(sum, n, n),
                    Accum::Add,
                    band,
                    band.transpose(),
                    1.0,
                    Par::Seq,
                );
            }
            Ok(None)
        },
    )?;
    scratch::collected((0..n * n).map(|at| sums[at..].iter().step_by(n * n).sum()))
}

/// The transpose of some rows, widened into `room`.
fn turned<'r, T: Scalar>(rows: &[T], n: usize, room: &'r mut [f64]) -> MatRef<'r, f64> {
    convert(room, rows);
    MatRef::from_column_major_slice(&room[..rows.len()], n, rows.len() / n)
}

fn convert<T: Scalar, U: Scalar>(to: &mut [U], from: &[T]) {
    simd::vectorized(
        #[inline(always)]
        // Adding zero clears negative zeros.
        || to.iter_mut().zip(from).for_each(|(to, from)| *to = from.cast::<U>() + U::zero()),
    );
}

//! The linear algebra entry points, and the precision that each type computes in.

use num_complex::{Complex32, Complex64};

use crate::{Failure, cholesky, determinant, eigh, lu, qr, solve, svd, triangular};

/// Linear algebra on one dense row-major matrix at a time.
///
/// Slices have exactly the length of their matrix, and outputs are wholly overwritten. With
/// `threads` above 1, work is shared on the current rayon pool. A matrix that holds a NaN or an
/// infinity gives NaN throughout, rather than a failure.
#[expect(clippy::too_many_arguments, reason = "the signatures follow BLAS and LAPACK")]
pub trait Dense: Copy + Send + Sync + 'static {
    /// The same kind of number in double precision.
    type Wide: Copy + Default;

    /// `a = l lᴴ`. The upper triangle is only checked, loosely, to mirror the lower.
    fn cholesky(a: &[Self], n: usize, l: &mut [Self], threads: usize) -> Result<(), Failure>;

    /// `a x = b`. The matrix is singular if, in double precision, a pivot is no larger than a few
    /// times its own rounding error. That does not depend on the scale of its rows or columns.
    ///
    /// `room` has [`crate::room_to_solve`] entries of any value. The caller can recycle it, whereas
    /// fresh pages would take a tenth of the time.
    fn solve(
        a: &[Self],
        b: &[Self],
        n: usize,
        columns: usize,
        x: &mut [Self],
        room: &mut [Self],
        threads: usize,
    ) -> Result<(), Failure>;

    /// `a x = b`, reading one triangle of `a`. Only a zero on the diagonal makes it singular.
    fn triangular_solve(
        a: &[Self],
        b: &[Self],
        n: usize,
        columns: usize,
        lower: bool,
        x: &mut [Self],
        threads: usize,
    ) -> Result<(), Failure>;

    /// `a = q r`, for `sizes` of `[m, n, inner]`. `q` is `m × inner`, and `inner` is `min(m, n)` or `m`.
    ///
    /// Signs and phases are those of Nx's own QR.
    /// `room` has [`crate::room_for_qr`] entries, of any value.
    fn qr(
        a: &[Self],
        sizes: [usize; 3],
        q: &mut [Self],
        r: &mut [Self],
        room: &mut [Self::Wide],
        threads: usize,
    ) -> Result<(), Failure>;

    /// `a = p l u`, singular or not. Each pivot is the first entry of largest magnitude.
    fn lu(
        a: &[Self],
        n: usize,
        p: &mut [Self],
        l: &mut [Self],
        u: &mut [Self],
        threads: usize,
    ) -> Result<(), Failure>;

    /// Eigenvalues by decreasing magnitude, the positive first in a tie, and eigenvectors as columns.
    /// The upper triangle is only checked, loosely, to mirror the lower.
    ///
    /// The largest component of each vector is real and positive. The vectors of a repeated value
    /// are each as near a coordinate axis as the ones before them allow.
    fn eigh(
        a: &[Self],
        n: usize,
        values: &mut [Self],
        vectors: &mut [Self],
        threads: usize,
    ) -> Result<(), Failure>;

    /// `a = u diag(s) vt` with `s` decreasing; `u` and `vt` are square if `full`.
    ///
    /// The right vectors, or the left ones of a wide matrix, follow the rules of [`Dense::eigh`].
    fn svd(
        a: &[Self],
        m: usize,
        n: usize,
        full: bool,
        u: &mut [Self],
        s: &mut [Self],
        vt: &mut [Self],
        threads: usize,
    ) -> Result<(), Failure>;

    /// Zero for the matrices that [`Dense::solve`] calls singular; an integer for integer entries.
    /// `room` has [`crate::room_for_determinant`] entries, of any value.
    fn determinant(
        a: &[Self],
        n: usize,
        room: &mut [Self::Wide],
        threads: usize,
    ) -> Result<Self, Failure>;
}

macro_rules! impl_dense {
    ($type:ty, $wide:ty, $cholesky:path) => {
        impl Dense for $type {
            type Wide = $wide;

            fn cholesky(
                a: &[Self],
                n: usize,
                l: &mut [Self],
                threads: usize,
            ) -> Result<(), Failure> {
                $cholesky(a, n, l, threads)
            }

            fn solve(
                a: &[Self],
                b: &[Self],
                n: usize,
                columns: usize,
                x: &mut [Self],
                room: &mut [Self],
                threads: usize,
            ) -> Result<(), Failure> {
                solve::solve_or_widen::<Self, $wide>(a, b, n, columns, x, room, threads)
            }

            fn triangular_solve(
                a: &[Self],
                b: &[Self],
                n: usize,
                columns: usize,
                lower: bool,
                x: &mut [Self],
                threads: usize,
            ) -> Result<(), Failure> {
                triangular::triangular_solve(a, b, n, columns, lower, x, threads)
            }

            fn qr(
                a: &[Self],
                sizes: [usize; 3],
                q: &mut [Self],
                r: &mut [Self],
                room: &mut [Self::Wide],
                threads: usize,
            ) -> Result<(), Failure> {
                qr::qr::<Self, $wide>(a, sizes, q, r, room, threads)
            }

            fn lu(
                a: &[Self],
                n: usize,
                p: &mut [Self],
                l: &mut [Self],
                u: &mut [Self],
                threads: usize,
            ) -> Result<(), Failure> {
                lu::lu(a, n, [p, l, u], threads)
            }

            fn eigh(
                a: &[Self],
                n: usize,
                values: &mut [Self],
                vectors: &mut [Self],
                threads: usize,
            ) -> Result<(), Failure> {
                eigh::eigh::<Self, $wide>(a, n, values, vectors, threads)
            }

            fn svd(
                a: &[Self],
                m: usize,
                n: usize,
                full: bool,
                u: &mut [Self],
                s: &mut [Self],
                vt: &mut [Self],
                threads: usize,
            ) -> Result<(), Failure> {
                svd::svd::<Self, $wide>(a, [m, n], full, [u, s, vt], threads)
            }

            fn determinant(
                a: &[Self],
                n: usize,
                room: &mut [Self::Wide],
                threads: usize,
            ) -> Result<Self, Failure> {
                determinant::determinant::<Self, $wide>(a, n, room, threads)
            }
        }
    };
}

// Each further type that faer's decompositions are compiled for lengthens the build.
impl_dense!(f32, f64, cholesky::cholesky);
impl_dense!(f64, f64, cholesky::cholesky);
impl_dense!(Complex32, Complex64, cholesky::widened::<Complex32, Complex64>);
impl_dense!(Complex64, Complex64, cholesky::cholesky);

//! Complex products, decompositions and FFTs.
//!
//! No entry point is generic, so faer and rustfft are instantiated here once, and not again each
//! time a crate that uses them changes.

mod agenda;
mod basis;
mod bisection;
mod cholesky;
mod dense;
mod determinant;
mod eigh;
mod elimination;
mod entries;
mod failure;
mod fourier;
mod householder;
mod lu;
mod matmul;
mod pivoting;
mod plans;
mod qr;
mod reflections;
mod scalar;
mod scaling;
mod scratch;
mod simd;
mod singularity;
mod small;
mod solve;
mod squared;
mod svd;
mod tall_qr;
mod triangular;

pub use dense::Dense;
pub use determinant::room_for_determinant;
pub use failure::Failure;
pub use fourier::{Fourier, Room};
pub use matmul::{ComplexProduct, Strided};
pub use qr::room_for_qr;
pub use scratch::PARALLEL_WORK;
pub use solve::room_to_solve;

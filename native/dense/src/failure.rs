/// Why a routine gave no result. Its outputs then hold arbitrary values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("can't solve for singular matrix")]
    Singular,
    #[error("matrix must be positive definite")]
    NotPositiveDefinite,
    #[error("the decomposition did not converge")]
    NoConvergence,
    #[error("out of memory")]
    OutOfMemory,
}

//! Working memory whose allocation can fail, and the threads that work may use.

use faer::Par;
use faer::dyn_stack::{MemBuffer, StackReq};
use num_traits::Zero;

use crate::Failure;

/// Below this many multiplications, waking another thread costs more than it saves.
pub const PARALLEL_WORK: usize = 1 << 20;

pub fn reserved<T>(capacity: usize) -> Result<Vec<T>, Failure> {
    let mut values = Vec::new();
    values.try_reserve_exact(capacity).map_err(|_| Failure::OutOfMemory)?;
    Ok(values)
}

pub fn collected<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>, Failure> {
    let mut values = reserved(items.len())?;
    values.extend(items);
    Ok(values)
}

pub fn zeros<T: Zero + Clone>(length: usize) -> Result<Vec<T>, Failure> {
    collected(std::iter::repeat_n(T::zero(), length))
}

pub fn for_faer(request: StackReq) -> Result<MemBuffer, Failure> {
    MemBuffer::try_new(request).map_err(|_| Failure::OutOfMemory)
}

/// The parallelism for work that grows like an `m × k × n` product.
pub fn parallelism(threads: usize, m: usize, k: usize, n: usize) -> Par {
    if threads > 1 && m.saturating_mul(k).saturating_mul(n) >= PARALLEL_WORK {
        Par::rayon(threads)
    } else {
        Par::Seq
    }
}

/// Does two jobs, side by side if there are threads for that.
pub fn both<A: Send, B: Send>(
    threads: usize,
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    if threads > 1 { rayon::join(a, b) } else { (a(), b()) }
}

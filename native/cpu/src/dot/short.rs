//! A product that takes no longer than choosing its method would, with that choice made.

use std::mem::ManuallyDrop;

use tenrec_core::{Array, Bound, DType, Routine};

use super::product::{Operand, Product};
use super::{Method, in_rounds, is_better_gathered_first, is_better_turned, narrow, orient};
use crate::workers::{Shared, WORTH_SHARING};
use crate::{Cpu, stencil};

struct Short {
    /// Its addresses are never used; each run has its own.
    product: Product,
    is_swapped: bool,
    method: Method,
}

/// For a product with no epilogue. It gives the same bits as [`super::run`].
pub fn routine([batch, contracted]: [usize; 2], args: &[Array]) -> Option<Routine> {
    let [a, b] = args else { return None };
    let mut product = Product::new(a, b, batch, contracted);
    let is_direct = matches!(a.dtype(), DType::F32 | DType::F64)
        && product.count() == 1
        && contracted <= 1
        && product.nanos(product.k) < WORTH_SHARING
        && !(stencil::overlaps(b)
            || is_better_gathered_first(&product, b)
            || is_better_turned(&product));
    let is_swapped = is_direct.then(|| orient(&mut product))?;
    let method = Method::of(&product);
    let fits = match method {
        Method::Narrow => narrow::sections(&product) == 1,
        _ => matches!(method, Method::FewRows | Method::Blocked),
    };
    fits.then(|| Box::new(Short { product, is_swapped, method }) as Routine)
}

impl Bound for Short {
    unsafe fn run(&self, addresses: &[*mut u8]) -> bool {
        let &[a, b, out] = addresses else { return false };
        let ([a, b], out) = (if self.is_swapped { [b, a] } else { [a, b] }, &Shared::new(out));
        // SAFETY: the copy is only read, is never dropped, and does not outlive the original.
        let mut product = ManuallyDrop::new(unsafe { std::ptr::read(&self.product) });
        product.a = Operand::new(a, product.a.dtype);
        product.b = Operand::new(b, product.b.dtype);
        // SAFETY: passed on from the caller, and the method is the product's.
        let outcome = Cpu::alone(|workers| unsafe {
            match self.method {
                Method::Narrow => narrow::add_sections(workers, &product, 0.0, out),
                method => in_rounds(workers, &product, method == Method::FewRows, None, out),
            }
        });
        outcome.is_ok()
    }
}

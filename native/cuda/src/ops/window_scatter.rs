//! The gradient of max and min pooling.

use tenrec_core::{Array, Result};

use crate::Call;
use crate::launch::{Launch, Params};
use crate::source::{Setting, Source, Template};

pub fn run(
    call: &Call,
    largest: bool,
    window: &[usize],
    steps: &[usize],
    low: &[isize],
    args: &[Array],
    out: &Array,
) -> Result<()> {
    let (x, values) = (call.resident(&args[0])?, call.resident(&args[1])?);
    let (windows, mut params) = (values.layout.size(), Params::default());
    params.word(x.address()).word(values.address()).word(out.address() as u64).count(windows);
    for axis in (0..window.len()).rev() {
        params.counts(&[x.shape()[axis], values.shape()[axis], window[axis], steps[axis]]);
        params.strides(&[
            low[axis],
            x.layout.strides[axis],
            values.layout.strides[axis],
            out.layout().strides[axis],
        ]);
    }
    if window.is_empty() {
        params.counts(&[1; 4]).strides(&[0; 4]);
    }
    let source = Source::new(Template::WindowScatter)
        .with("TYPE", Setting::Type(x.dtype))
        .number("LARGEST", largest)
        .number("RANK", window.len().max(1));
    call.queue(Launch::per_thread(source, windows, params))
}

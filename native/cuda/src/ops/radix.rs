//! Stable sorts of long rows, a byte of their keys at a time. `radix.cu` describes a pass.

use tenrec_core::expr::Fold;
use tenrec_core::{DType, Result};

use super::scan;
use crate::Call;
use crate::launch::{Launch, Params};
use crate::operand::Operand;
use crate::source::{Setting, Source, Template};

const DIGITS: usize = 256;
/// What each thread holds of a tile's values.
const THREAD_BYTES: usize = 64;

/// Rows between two passes.
struct Rows {
    values: Operand,
    /// Where each value came from, unless that is not wanted or is where it is.
    positions: Option<Operand>,
}

/// `out` has the first values of each sorted row of `x`, or their `positions`.
pub fn run(
    call: &Call,
    descending: bool,
    positions: bool,
    x: &Operand,
    out: &Operand,
) -> Result<()> {
    let &[rows, length] = x.shape() else { unreachable!("a sort is of rank 2") };
    let (passes, items) = (x.dtype.width(), THREAD_BYTES / x.dtype.width());
    let tiles = length.div_ceil(items * Template::Radix.threads());
    let per_digit = || call.scratch(DType::U32, &[rows, tiles, DIGITS]);
    let (counts, running_counts) = (per_digit()?, per_digit()?);
    let source =
        Source::new(Template::Radix).with("TYPE", Setting::Type(x.dtype)).number("ITEMS", items);

    let pass = |byte: usize, from: &Rows, to: [Option<&Operand>; 3], keep: usize| {
        let launch = |moving: bool, counts: &Operand| {
            let mut params = Params::default();
            let read = [Some(&from.values), from.positions.as_ref(), Some(counts)];
            for operand in read.into_iter().chain(to) {
                params.word(operand.map_or(0, Operand::address));
            }
            params.counts(&[length, keep, tiles]).strides(&from.values.layout.strides);
            params.halves(descending.into(), 8 * byte as u32);
            let source =
                source.clone().number("MOVING", moving).number("POSITIONS", moving && positions);
            call.queue(Launch { source, grid: [rows * tiles, 1], params })
        };
        launch(false, &counts)?;
        scan::run(call, Fold::Sum, &counts, &running_counts)?;
        launch(true, &running_counts)
    };

    let mut sorted = Rows { values: x.clone(), positions: None };
    for byte in 0..passes - 1 {
        let moved = Rows {
            values: call.scratch(x.dtype, x.shape())?,
            positions: positions.then(|| call.scratch(DType::U32, x.shape())).transpose()?,
        };
        pass(byte, &sorted, [Some(&moved.values), moved.positions.as_ref(), None], length)?;
        sorted = moved;
    }
    let to = if positions { [None, None, Some(out)] } else { [Some(out), None, None] };
    pass(passes - 1, &sorted, to, out.shape()[1])
}

//! Stable sorts and top-k, of rows of any length.

use tenrec_core::{Array, Result};

use super::radix;
use crate::Call;
use crate::launch::{Launch, Params};
use crate::operand::{Operand, bits_of_width};
use crate::source::{Setting, Source, Template};

/// Entries that a block sorts in shared memory: 32 KiB of the widest.
const TILE: usize = 2048;
/// Merging fewer elements than this takes less time than the launches of a radix sort.
const FEWEST_BY_RADIX: usize = 1 << 18;

/// Each row as `count` sorted runs of `span` elements, of which the first `held` are stored.
#[derive(Default)]
struct Runs {
    /// Absent when one run is left, which is the result.
    entries: Option<Operand>,
    span: usize,
    held: usize,
    count: usize,
}

pub fn run(
    call: &Call,
    descending: bool,
    positions: bool,
    keep: usize,
    x: &Array,
    out: &Array,
) -> Result<()> {
    let x = call.resident(x)?;
    let (rows, length) = (x.shape()[0], x.shape()[1]);
    if keep > TILE && rows * length >= FEWEST_BY_RADIX {
        return radix::run(call, descending, positions, &x, &out.into());
    }
    let runs = |span: usize| -> Result<Runs> {
        let (held, count) = (span.min(keep), length.div_ceil(span));
        let entry = bits_of_width(2 * x.dtype.width());
        let entries = (count > 1).then(|| call.scratch(entry, &[rows, count, held])).transpose()?;
        Ok(Runs { entries, span, held, count })
    };
    let step = |from: &Runs, to: &Runs, blocks: usize| {
        let mut params = Params::default();
        params
            .word(x.address())
            .word(out.address() as u64)
            .counts(x.shape())
            .strides(&x.layout.strides);
        params.halves(descending.into(), positions.into());
        for Runs { entries, span, held, count } in [from, to] {
            params
                .word(entries.as_ref().map_or(0, Operand::address))
                .counts(&[*span, *held, *count]);
        }
        let source =
            Source::new(Template::Sort).with("TYPE", Setting::Type(x.dtype)).number("TILE", TILE);
        call.queue(Launch {
            source: source.number("MERGING", from.count > 0),
            grid: [blocks, 1],
            params,
        })
    };

    let mut sorted = runs(length.next_power_of_two().min(TILE))?;
    step(&Runs::default(), &sorted, (rows * sorted.count).div_ceil(TILE / sorted.span))?;
    while sorted.count > 1 {
        let merged = runs(2 * sorted.span)?;
        step(
            &sorted,
            &merged,
            (rows * sorted.count * sorted.held).div_ceil(Template::Sort.threads()),
        )?;
        sorted = merged;
    }
    Ok(())
}

//! Where the rows of B are dense: a few of them at a time are added to all the results.

use std::ops::Range;
use std::slice;

use smallvec::SmallVec;
use tenrec_core::Result;

use super::{Pair, interleaved};
use crate::dot::panel::{self, MOST_ROWS, Panels, STREAMS, Sums};
use crate::dot::product::{B, Product, parts, step};
use crate::dot::vector::{Element, Number, Vector, by_element};
use crate::scratch::Scratch;
use crate::simd::{Maker, maker};
use crate::workers::{Shared, Workers};

/// Results that one task keeps adding to; they should stay in the second-level cache. With more
/// rows, a quarter as many stay in the first.
const OPEN_SUMS: usize = 1 << 15;
/// With no more rows than this, the speed of memory is all that counts.
const STREAMING_ROWS: usize = 4;
/// Panels from the reading of a row of B to its prefetching.
const AHEAD: usize = 4;
/// Memory is read fastest in long runs, so threads share a narrow B by these sections of its rows.
const SECTIONS: usize = 4;

/// # Safety
/// As for [`super::run`].
pub unsafe fn run(
    workers: &Workers,
    product: &Product,
    depth: Range<usize>,
    out: &Shared<u8>,
) -> Result<()> {
    // SAFETY: passed on from the caller.
    by_element!(product.b.dtype, E, V => unsafe { run_as::<V, E>(workers, product, depth, out) })
}

/// # Safety
/// As for [`run`], and the processor has the level of `V`.
unsafe fn run_as<V: Vector, E: Element<Number = V::Number>>(
    workers: &Workers,
    product: &Product,
    depth: Range<usize>,
    out: &Shared<u8>,
) -> Result<()> {
    let (&Product { m, n, .. }, width) = (product, V::LANES * V::WIDEST);
    let (panels, nanos) = (n / width, product.nanos(depth.len()));
    // Only a matrix that is read alone can have columns after its whole panels.
    let heads = if n.is_multiple_of(width) { interleaved(product, n) } else { 1 };
    let (sets, results) = (product.count() / heads, product.count() * m * n);
    // Joining the sections has to take little time beside reading B.
    let is_deep = depth.len() >= 64 * SECTIONS * m.div_ceil(2);
    let narrow = sets == 1 && results <= OPEN_SUMS / 4 && is_deep;
    let sections = if narrow { SECTIONS } else { 1 };
    let shares = workers.threads_for(nanos).div_ceil(sets * sections);
    let open_sums = if m <= STREAMING_ROWS { OPEN_SUMS } else { OPEN_SUMS / 4 };
    // A piece is some of the heads, or some panels of the only one.
    let units = if heads > 1 { heads } else { panels };
    let pieces = (heads * m * n).div_ceil(open_sums).next_multiple_of(shares).min(units);
    let mut later_sections = Scratch::new((sections - 1) * results * size_of::<V::Number>())?;
    let (first_section, partials) = (
        Shared::new(out.get().cast::<V::Number>()),
        Shared::new(later_sections.address::<V::Number>()),
    );
    let sums_of = |section: usize| {
        let start = match section {
            0 => first_section.get(),
            _ => partials.get().wrapping_add((section - 1) * results),
        };
        Sums { start, stride: n }
    };
    workers.ranges(sets * sections * pieces, nanos, |tasks| {
        // Sums that are added to again and again stay apart from other threads', and their rows
        // from each other's cache sets.
        let most = units.div_ceil(pieces);
        let (rows, stride) = if heads > 1 { (most * m, n) } else { (m, (most + 1) * width) };
        let mut room = Scratch::new(rows * stride * size_of::<V::Number>())?;
        let (open, mut pairs) =
            (Sums { start: room.address(), stride }, SmallVec::<[Pair; 1]>::new());
        for task in tasks {
            let (set, section, piece) =
                (task / pieces / sections, task / pieces % sections, task % pieces);
            let edge = |section: usize| depth.start + depth.len() * section / sections;
            let steps = edge(section)..edge(section + 1);
            let [from, to] = [piece, piece + 1].map(|piece| units * piece / pieces);
            let (own, cols) =
                if heads > 1 { (from..to, 0..n) } else { (0..1, from * width..to * width) };
            pairs.clear();
            for head in own.clone() {
                pairs.push(Pair::new(product, set * heads + head, &steps)?);
            }
            let adds = section == 0 && depth.start > 0;
            let sums = sums_of(section).at((set * heads + own.start) * m, 0);
            let row = heads * n;
            // SAFETY: tasks cover different results, and the room fits a piece.
            unsafe {
                add::<V, E>(product, &pairs, [steps.len(), row], cols.clone(), open);
                deliver(sums.at(0, cols.start), open, [own.len() * m, cols.len()], adds);
                if piece + 1 == pieces && cols.end < n {
                    // The last panel reaches back over the one before.
                    add::<V, E>(product, &pairs, [steps.len(), row], n - width..n, open);
                    let rest = n - cols.end;
                    deliver(sums.at(0, cols.end), open.at(0, width - rest), [m, rest], adds);
                }
            }
        }
        Ok(())
    })?;
    for section in 1..sections {
        // SAFETY: the tasks have ended, and have written every section.
        unsafe { deliver(sums_of(0), sums_of(section), [1, results], true) };
    }
    Ok(())
}

/// Copies sums, or adds them.
///
/// # Safety
/// Both have `rows` of `cols` valid numbers, which nothing else uses.
unsafe fn deliver<T: Number>(to: Sums<T>, from: Sums<T>, [rows, cols]: [usize; 2], adds: bool) {
    for row in 0..rows {
        // SAFETY: passed on from the caller.
        let [to, from] = [to, from]
            .map(|sums| unsafe { slice::from_raw_parts_mut(sums.at(row, 0).start, cols) });
        if adds {
            to.iter_mut().zip(from).for_each(|(sum, part)| *sum += *part);
        } else {
            to.copy_from_slice(from);
        }
    }
}

/// `row` is how many elements of B adjoin, across all heads.
///
/// # Safety
/// The processor has the level of `V`, and `cols` are whole panels of B. Nothing else uses their
/// sums, which start at `out`.
unsafe fn add<V: Vector, E: Element<Number = V::Number>>(
    product: &Product,
    pairs: &[Pair],
    [depth, row]: [usize; 2],
    cols: Range<usize>,
    out: Sums<V::Number>,
) {
    let (width, b_step) = (V::LANES * V::WIDEST, step(&product.depth, B));
    let together = match (product.m, row) {
        (_, ..=128) => 64,
        // Intel's processors follow more runs of memory at once.
        (..=STREAMING_ROWS, _) if maker() == Maker::Intel => 2 * STREAMS,
        (..=STREAMING_ROWS, _) => STREAMS,
        _ => 16,
    };
    // Memory delivers several long runs faster than one, so the rows of a round may be far apart.
    let (rounds, is_spread) = (depth / together, product.m <= STREAMING_ROWS && row > 128);
    let (apart, next, ahead) = if is_spread {
        (rounds, 1, (AHEAD * width) as isize)
    } else {
        (1, together, together as isize * b_step)
    };
    let (spread, close): ([isize; 64], &[isize; 64]) =
        (panel::multiples(apart), &const { panel::multiples(1) });
    let whole = (0..rounds).map(|round| (round * next, &spread[..together], apart));
    let rest =
        (rounds * together < depth).then(|| (rounds * together, &close[..depth % together], 1));
    for (first, steps, apart) in whole.chain(rest) {
        let streams = is_spread && steps.len().is_multiple_of(STREAMS);
        let kernel_for = if streams { panel::streaming::<V, E> } else { panel::widest::<V, E> };
        for (head, pair) in pairs.iter().enumerate() {
            for strip in parts(0..product.m, MOST_ROWS, 1) {
                let (sums, kernel) =
                    (out.at(head * product.m + strip.start, 0), kernel_for(strip.len()));
                let panels = Panels {
                    a: pair.a.cast::<V::Number>().wrapping_add(first),
                    rows: &pair.rows[strip],
                    depth: steps,
                    b: pair.b.at(first as isize * b_step + cols.start as isize).start(),
                    b_step: b_step * apart as isize,
                    b_panel: width as isize,
                    b_ahead: ahead,
                    count: cols.len() / width,
                    last_lanes: V::LANES,
                    from: (first > 0).then_some(sums),
                    to: sums,
                };
                // SAFETY: passed on from the caller.
                unsafe { kernel(&panels) };
            }
        }
    }
}

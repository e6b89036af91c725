//! Strips of a few rows of A, times a packed block of B.

use std::ops::Range;

use super::panel::{self, MOST_ROWS, Panels, Sums};
use super::vector::Vector;

/// Cuts `rows` into groups of at most `together` strips of one height, and gives that with each.
pub fn groups(rows: usize, together: usize) -> impl Iterator<Item = (Range<usize>, usize)> {
    let mut first = 0;
    std::iter::from_fn(move || {
        // Strips differ in height by one at most, and the taller come first.
        let left = Some(rows - first).filter(|&left| left > 0)?;
        let strips = left.div_ceil(MOST_ROWS);
        let height = left.div_ceil(strips);
        let count = height * together.min(left - strips * (height - 1));
        first += count;
        Some((first - count..first, height))
    })
}

/// A block that was packed for the widest panels.
#[derive(Clone, Copy)]
pub struct Packed<'a> {
    pub start: *const u8,
    pub cols: usize,
    /// Where each of the block's steps is in a row of A.
    pub steps: &'a [isize],
    /// See [`panel::is_in_runs`].
    pub in_runs: bool,
}

impl Packed<'_> {
    /// Writes the products of whole strips of `height`, plus what is at `from`.
    ///
    /// # Safety
    /// The processor has the level of `V`, and the rows, the block and the sums are valid.
    pub unsafe fn multiply<V: Vector>(
        self,
        a: *const V::Number,
        rows: &[isize],
        height: usize,
        from: Option<Sums<V::Number>>,
        to: Sums<V::Number>,
    ) {
        let (Self { start, cols, steps, in_runs }, width) = (self, V::LANES * V::WIDEST);
        let whole = Panels {
            a,
            rows,
            depth: steps,
            b: start,
            b_step: width as isize,
            b_panel: (width * steps.len()) as isize,
            b_ahead: 8 * width as isize,
            count: cols / width,
            last_lanes: V::LANES,
            from,
            to,
        };
        let (first, rest) = (whole.count * width, cols % width);
        // SAFETY: passed on from the caller; the last panel is padded to whole vectors.
        unsafe {
            if whole.count > 0 {
                panel::for_packed::<V>(height, V::WIDEST, in_runs)(&whole);
            }
            if rest > 0 {
                panel::for_packed::<V>(height, rest.div_ceil(V::LANES), in_runs)(&Panels {
                    b: start.add(first * steps.len() * size_of::<V::Number>()),
                    count: 1,
                    last_lanes: (rest - 1) % V::LANES + 1,
                    from: from.map(|sums| sums.at(0, first)),
                    to: to.at(0, first),
                    ..whole
                });
            }
        }
    }
}

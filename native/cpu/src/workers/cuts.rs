//! Cuts numbered items into ranges, for threads that each start on an equal share of those.

use std::ops::Range;

/// Pieces take about this long, unless a share would then have many. Each is slow to get going.
const PIECE_NANOS: f64 = 100_000.0;
const MANY_PIECES: usize = 4;
/// This bounds the time to cancel.
const LONGEST_NANOS: f64 = 1_000_000.0;
/// A share's last piece is halved again and again down to this, so that all threads end together.
const SHORTEST_NANOS: f64 = 10_000.0;

pub struct Cuts {
    items: usize,
    pieces: usize,
    /// In each share.
    own_pieces: usize,
    halvings: usize,
}

impl Cuts {
    /// For at least one item. All of them take about `nanos`.
    pub fn new(items: usize, nanos: f64, threads: usize) -> Self {
        let most = (MANY_PIECES * threads).max((nanos / LONGEST_NANOS) as usize).min(items);
        let pieces = ((nanos / PIECE_NANOS) as usize).clamp(1, most).next_multiple_of(threads);
        if pieces >= items {
            return Self { items, pieces: items, own_pieces: 1, halvings: 0 };
        }
        let parts = ((nanos / pieces as f64 / SHORTEST_NANOS) as usize).clamp(1, items / pieces);
        let halvings = if threads > 1 { parts.ilog2() as usize } else { 0 };
        Self { items, pieces, own_pieces: pieces / threads, halvings }
    }

    pub fn count(&self) -> usize {
        self.pieces / self.own_pieces * (self.own_pieces + self.halvings)
    }

    /// It is never empty.
    pub fn range(&self, index: usize) -> Range<usize> {
        self.edge(index)..self.edge(index + 1)
    }

    fn edge(&self, index: usize) -> usize {
        let steps = self.own_pieces + self.halvings;
        let (share, step) = (index / steps, index % steps);
        let piece = step.min(self.own_pieces - 1);
        let [first, end] = [piece, piece + 1].map(|piece| {
            let pieces = share * self.own_pieces + piece;
            (self.items as u128 * pieces as u128 / self.pieces as u128) as usize
        });
        end - ((end - first) >> (step - piece))
    }
}

#[cfg(test)]
mod tests {
    use super::Cuts;

    #[test]
    fn ranges_follow_each_other_and_none_is_empty() {
        for (items, threads) in
            (1..300).flat_map(|items| [1, 2, 3, 16].map(|threads| (items, threads)))
        {
            for nanos in [0.0, 9e3, 5e4, 1.9e5, 1e6, 3e7, 1e30] {
                let cuts = Cuts::new(items, nanos, threads);
                let end = (0..cuts.count()).map(|i| cuts.range(i)).fold(0, |start, range| {
                    assert!(range.start == start && !range.is_empty(), "{items} {threads} {nanos}");
                    range.end
                });
                assert_eq!(end, items);
            }
        }
    }
}

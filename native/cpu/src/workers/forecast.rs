//! Generating tokens reads the same weights in the same order each time, with short work for one
//! thread in between. Helpers spend that time fetching the weights that came next the last time.

use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::simd::{LINE_BYTES, prefetch_for_later};

/// More than the matrices of a large model.
const MOST_KNOWN: usize = 4096;
/// About what a core's own cache holds.
const MOST_FETCHED_BYTES: usize = 1 << 20;
/// A helper looks for work after each so many.
const PIECE_BYTES: usize = 1024;

/// Memory that is only ever prefetched, so it may have been freed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub start: usize,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Forecast(Mutex<History>);

#[derive(Default)]
struct History {
    last: usize,
    /// By the start of the span that each followed.
    followers: FxHashMap<usize, Span>,
}

impl Forecast {
    /// Notes that `span` is read now, and returns what is likely to follow. That may be empty.
    pub fn after(&self, span: Span) -> Span {
        let Ok(mut history) = self.0.try_lock() else { return Span::default() };
        if history.followers.len() >= MOST_KNOWN {
            history.followers.clear();
        }
        let last = std::mem::replace(&mut history.last, span.start);
        history.followers.insert(last, span);
        let next = history.followers.get(&span.start).copied();
        next.filter(|&next| next != span).unwrap_or_default()
    }
}

impl Span {
    /// Fetches the start of one of so many equal shares, for as long as the thread `is_idle`.
    pub fn fetch_share(self, share: usize, shares: usize, is_idle: impl Fn() -> bool) {
        let (start, bytes) = (self.start + self.bytes / shares * share, self.bytes / shares);
        let pieces = (start..start + bytes.min(MOST_FETCHED_BYTES)).step_by(PIECE_BYTES);
        for piece in pieces.take_while(|_| is_idle()) {
            for line in (piece..piece + PIECE_BYTES).step_by(LINE_BYTES) {
                prefetch_for_later(std::ptr::without_provenance::<u8>(line));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(number: usize) -> Span {
        Span { start: number << 20, bytes: 100 }
    }

    #[test]
    fn the_second_round_is_foreseen_and_a_repeat_is_not_fetched() {
        let forecast = Forecast::default();
        let guesses = [1, 2, 3, 1, 2, 3, 3, 3].map(|i| forecast.after(span(i)).start >> 20);
        assert_eq!(guesses, [0, 0, 0, 2, 3, 1, 0, 0]);
    }

    #[test]
    fn the_history_is_bounded() {
        let forecast = Forecast::default();
        (1..3 * MOST_KNOWN).for_each(|i| _ = forecast.after(span(i)));
        assert!(forecast.0.lock().unwrap().followers.len() <= MOST_KNOWN);
    }
}

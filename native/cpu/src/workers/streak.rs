//! Work too short to wake a helper for is worth it after all when much of it comes in a row, since
//! the helper then stays awake for the rest.

use std::cell::Cell;
use std::time::Instant;

use super::pool::LINGER;

const LONG_NANOS: f64 = 200_000.0;

thread_local! {
    /// When this thread last had such work, and how much it has had without a pause.
    static STREAK: Cell<Option<(Instant, f64)>> = const { Cell::new(None) };
}

pub fn is_long_with(nanos: f64, now: Instant) -> bool {
    let earlier = STREAK.get().filter(|&(last, _)| now - last < LINGER / 2);
    let total = nanos + earlier.map_or(0.0, |(_, total)| total);
    STREAK.set(Some((now, total)));
    total >= LONG_NANOS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_adds_up_until_there_is_a_pause() {
        let (start, third) = (Instant::now(), LONG_NANOS / 2.9);
        let after = |micros| start + std::time::Duration::from_micros(micros);
        let answers = [0, 20, 40, 60, 5000, 5020].map(|micros| is_long_with(third, after(micros)));
        assert_eq!(answers, [false, false, true, true, false, false]);
    }
}

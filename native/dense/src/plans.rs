//! A bounded cache of FFT plans. rustfft's own planner keeps every plan for ever.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use crate::{Failure, scratch};

const MOST_PLANS: usize = 32;
/// A plan's memory grows with its length, so the sum of the lengths is bounded too.
const MOST_POINTS: usize = 1 << 22;
/// Bluestein's algorithm pads up to fourfold, and holds a few tables of that size.
const PLAN_ELEMENTS_PER_POINT: usize = 12;

type Plan<T> = Arc<dyn Fft<T>>;

/// The least recently used plan comes first.
pub struct Plans<T>(Mutex<Vec<Plan<T>>>);

impl<T: FftNum> Plans<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get(&self, length: usize, inverse: bool) -> Result<Plan<T>, Failure> {
        let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let matches = |plan: &Plan<T>| plan.len() == length && plan.fft_direction() == direction;
        {
            let mut plans = self.lock();
            if let Some(index) = plans.iter().rposition(matches) {
                let plan = plans[index].clone();
                plans[index..].rotate_left(1);
                return Ok(plan);
            }
        }
        // rustfft aborts when it cannot allocate, so ask for that much memory first.
        let probe = scratch::reserved::<Complex<T>>(length.saturating_mul(PLAN_ELEMENTS_PER_POINT));
        drop(std::hint::black_box(probe?));
        // Planning is slow, so other threads are not locked out meanwhile.
        let plan = FftPlanner::new().plan_fft(length, direction);

        let mut plans = self.lock();
        if length <= MOST_POINTS && !plans.iter().any(matches) {
            plans.push(plan.clone());
            while plans.len() > MOST_PLANS || points(&plans) > MOST_POINTS {
                plans.remove(0);
            }
        }
        Ok(plan)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Plan<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn points<T: FftNum>(plans: &[Plan<T>]) -> usize {
    plans.iter().map(|plan| plan.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_only_recently_used_plans() {
        let plans = Plans::<f32>::new();
        let busy = plans.get(2, false).unwrap();
        for length in 3..100 {
            plans.get(length, false).unwrap();
            assert!(Arc::ptr_eq(&busy, &plans.get(2, false).unwrap()));
        }
        assert_eq!(plans.lock().len(), MOST_PLANS);
    }

    #[test]
    fn an_impossible_length_is_out_of_memory() {
        assert_eq!(Plans::<f32>::new().get(1 << 55, false).err(), Some(Failure::OutOfMemory));
    }
}

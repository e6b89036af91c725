//! A bounded cache of FFT plans. rustfft's own planner keeps every plan for ever.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use crate::{Failure, scratch};

const MOST_PLANS: usize = 32;
/// A plan's memory grows with its length, so the sum of the lengths is bounded too.
const MOST_POINTS: usize = 1 << 22;
/// Bluestein's algorithm pads up to fourfold, and holds a few tables of that size.
const PLAN_ELEMENTS_PER_POINT: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Complex(FftDirection),
    FromReal,
    ToReal,
    Roots,
}

#[derive(Clone)]
pub enum Plan<T> {
    Complex(Arc<dyn Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
    Roots(Arc<[Complex<T>]>),
}

struct Entry<T> {
    kind: Kind,
    length: usize,
    plan: Plan<T>,
}

/// The least recently used plan comes first.
pub struct Plans<T>(Mutex<Vec<Entry<T>>>);

impl<T: FftNum> Plans<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get(&self, kind: Kind, length: usize) -> Result<Plan<T>, Failure> {
        let matches = |entry: &Entry<T>| (entry.kind, entry.length) == (kind, length);
        {
            let mut plans = self.lock();
            if let Some(index) = plans.iter().rposition(matches) {
                let plan = plans[index].plan.clone();
                plans[index..].rotate_left(1);
                return Ok(plan);
            }
        }
        // rustfft aborts when it cannot allocate, so ask for that much memory first.
        let probe = scratch::reserved::<Complex<T>>(length.saturating_mul(PLAN_ELEMENTS_PER_POINT));
        drop(std::hint::black_box(probe?));
        // Planning is slow, so other threads are not locked out meanwhile.
        let plan = match kind {
            Kind::Complex(direction) => {
                Plan::Complex(FftPlanner::new().plan_fft(length, direction))
            }
            Kind::FromReal => Plan::FromReal(RealFftPlanner::new().plan_fft_forward(length)),
            Kind::ToReal => Plan::ToReal(RealFftPlanner::new().plan_fft_inverse(length)),
            Kind::Roots => Plan::Roots((0..length).map(|k| root(k, length)).collect()),
        };

        let mut plans = self.lock();
        if length <= MOST_POINTS && !plans.iter().any(matches) {
            plans.push(Entry { kind, length, plan: plan.clone() });
            while plans.len() > MOST_PLANS || points(&plans) > MOST_POINTS {
                plans.remove(0);
            }
        }
        Ok(plan)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Entry<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whole quarters of a turn are exact.
fn root<T: FftNum>(k: usize, length: usize) -> Complex<T> {
    let (quarters, rest) = (4 * k / length, 4 * k % length);
    let (sin, cos) = (std::f64::consts::FRAC_PI_2 * rest as f64 / length as f64).sin_cos();
    let parts = [[cos, -sin], [-sin, -cos], [-cos, sin], [sin, cos]][quarters];
    let [re, im] = parts.map(|part| T::from_f64(part).expect("a float"));
    Complex::new(re, im)
}

fn points<T>(plans: &[Entry<T>]) -> usize {
    plans.iter().map(|entry| entry.length).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_only_recently_used_plans() {
        let plans = Plans::<f32>::new();
        let get = |length| match plans.get(Kind::FromReal, length) {
            Ok(Plan::FromReal(plan)) => plan,
            _ => panic!("no plan"),
        };
        let busy = get(2);
        for length in 3..100 {
            get(length);
            assert!(Arc::ptr_eq(&busy, &get(2)));
        }
        assert_eq!(plans.lock().len(), MOST_PLANS);
    }

    #[test]
    fn an_impossible_length_is_out_of_memory() {
        assert_eq!(
            Plans::<f32>::new().get(Kind::ToReal, 1 << 55).err(),
            Some(Failure::OutOfMemory)
        );
    }
}

//! Fourier transforms of any length.

use num_complex::Complex;
use rustfft::FftNum;

use crate::{Failure, plans::Plans, scratch};

pub trait Fourier: Copy + Send + Sync + 'static {
    /// Transforms each row of `length` elements. The inverse is scaled by `1 / length`.
    fn fft(
        rows: &[Self],
        results: &mut [Self],
        length: usize,
        inverse: bool,
    ) -> Result<(), Failure>;
}

macro_rules! impl_fourier {
    ($real:ty) => {
        impl Fourier for Complex<$real> {
            fn fft(
                rows: &[Self],
                results: &mut [Self],
                length: usize,
                inverse: bool,
            ) -> Result<(), Failure> {
                static PLANS: Plans<$real> = Plans::new();
                transform(&PLANS, rows, results, length, inverse)?;
                if inverse {
                    results.iter_mut().for_each(|value| *value /= length as $real);
                }
                Ok(())
            }
        }
    };
}

impl_fourier!(f32);
impl_fourier!(f64);

fn transform<T: FftNum>(
    plans: &Plans<T>,
    rows: &[Complex<T>],
    results: &mut [Complex<T>],
    length: usize,
    inverse: bool,
) -> Result<(), Failure> {
    if rows.is_empty() || length <= 1 {
        results.copy_from_slice(rows);
        return Ok(());
    }
    let plan = plans.get(length, inverse)?;
    let zeros = std::iter::repeat_n(T::zero().into(), plan.get_immutable_scratch_len());
    plan.process_immutable_with_scratch(rows, results, &mut scratch::collected(zeros)?);
    Ok(())
}

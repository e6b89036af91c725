//! Transforms against the definition.

use num_complex::{Complex32, Complex64};
use tenrec_dense::{Failure, Fourier, Room};

use crate::matrix::{Element, Matrix, Random};

/// Lends memory that is full of NaN.
struct Soiled(Vec<u128>);

impl Room for Soiled {
    fn bytes(&mut self, count: usize) -> Result<&mut [u8], Failure> {
        self.0 = vec![u128::MAX; count.div_ceil(16)];
        Ok(&mut pulp::bytemuck::cast_slice_mut(&mut self.0)[..count])
    }
}

fn check<T: Element + Fourier>() {
    for n in (0..40).chain([97, 128, 360, 509]) {
        let signal = Random(3).matrix::<T>(3, n);
        let angle = |i, j| -std::f64::consts::TAU * (i * j % n) as f64 / n as f64;
        let [mut spectrum, mut back] = [(); 2].map(|()| Matrix::<T>::new(3, n, |_, _| f64::NAN));
        T::fft(&signal.data, &mut spectrum.data, n, false, &mut Soiled(vec![])).unwrap();
        spectrum.assert_near(&signal.dot(&Matrix::new(n, n, |i, j| Complex64::cis(angle(i, j)))));
        T::fft(&spectrum.data, &mut back.data, n, true, &mut Soiled(vec![])).unwrap();
        back.assert_near(&signal);
    }
}

#[test]
fn matches_the_definition_and_inverts() {
    check::<Complex32>();
    check::<Complex64>();
}

#[test]
fn real_transforms_match_complex_ones_and_invert() {
    for n in (2..40).chain([97, 360]) {
        let signal: Vec<_> = (0..3 * n).map(|i| (i * i % 17) as f64).collect();
        let widened: Vec<_> = signal.iter().map(Complex64::from).collect();
        let (kept, room) = (n / 2 + 1, &mut Soiled(vec![]));
        let [mut all, mut half] = [n, kept].map(|bins| vec![Complex64::ZERO; 3 * bins]);
        Complex64::fft(&widened, &mut all, n, false, room).unwrap();
        Complex64::from_real(&signal, &mut half, n, kept, room).unwrap();
        let firsts = all.chunks(n).flat_map(|row| &row[..kept]);
        assert!(firsts.zip(&half).all(|(a, b)| (a - b).norm() < 1e-10), "length {n}");
        let mut back = vec![0.0; 3 * n];
        Complex64::to_real(&half, &mut back, n, room).unwrap();
        assert!(signal.iter().zip(&back).all(|(a, b)| (a - b).abs() < 1e-10), "length {n}");
    }
}

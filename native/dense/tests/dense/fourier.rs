//! Transforms against the definition.

use num_complex::{Complex32, Complex64};
use tenrec_dense::Fourier;

use crate::matrix::{Element, Matrix, Random};

fn check<T: Element + Fourier>() {
    for n in (0..40).chain([97, 128, 360, 509]) {
        let signal = Random(3).matrix::<T>(3, n);
        let angle = |i, j| -std::f64::consts::TAU * (i * j % n) as f64 / n as f64;
        let [mut spectrum, mut back] = [(); 2].map(|()| Matrix::<T>::new(3, n, |_, _| f64::NAN));
        T::fft(&signal.data, &mut spectrum.data, n, false).unwrap();
        spectrum.assert_near(&signal.dot(&Matrix::new(n, n, |i, j| Complex64::cis(angle(i, j)))));
        T::fft(&spectrum.data, &mut back.data, n, true).unwrap();
        back.assert_near(&signal);
    }
}

#[test]
fn matches_the_definition_and_inverts() {
    check::<Complex32>();
    check::<Complex64>();
}

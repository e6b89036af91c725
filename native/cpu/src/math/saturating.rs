//! `erf` and `tanh` in f32, each as `a / (a + b)` with polynomials `a` and `b` of `|x|`. With
//! AVX-512, `erf` comes from a table instead.
//!
//! `b` dies away as the result nears 1, and rounding errors with it. The usual quotient of an odd
//! and an even polynomial is a little shorter, but errs by over 5 ULP there.

use super::{Singles, erf_table};

/// Minimax fits up to `limit`, from where the result is 1.
struct Fit<const A: usize, const B: usize> {
    limit: f32,
    /// Of `(a - x) / x²`.
    a: [f64; A],
    b: [f64; B],
}

const ERF: Fit<8, 6> = Fit {
    limit: 3.95,
    a: [
        0.000_680_719_9,
        -0.000_933_743_7,
        0.005_002_478_6,
        0.002_776_499_8,
        0.016_383_752,
        0.045_234_088,
        0.151_810_75,
        -0.209_111_6,
    ],
    b: [-0.001_303_287_6, 0.023_708_038, -0.173_513_13, 0.639_074_86, -1.185_322, 0.886_226_95],
};

const TANH: Fit<6, 6> = Fit {
    limit: 9.1,
    a: [0.000_441_583_8, 0.002_330_439_6, 0.015_034_572, 0.063_296_07, 0.216_135, 0.402_525_75],
    b: [-3.116_223e-5, 0.001_191_187_8, -0.018_515_782, 0.146_913_99, -0.597_472_37, 1.0],
};

impl<const A: usize, const B: usize> Fit<A, B> {
    #[inline(always)]
    fn at<X: Singles>(self, x: X) -> X {
        const { assert!(B <= A) };
        let size = x.abs().at_most(x.constant(self.limit));
        let (mut a, mut b) = (x.constant(self.a[0] as f32), x.constant(self.b[0] as f32));
        for term in 1..A {
            a = a.horner(size, self.a[term]);
            if term < B {
                b = b.horner(size, self.b[term]);
            }
        }
        let a = (size * size).mul_add(a, size);
        (a / (a + b)).with_sign_of(x)
    }
}

#[inline(always)]
pub fn single_erf<X: Singles>(x: X) -> X {
    if x.looks_up_quickly() { erf_table::erf(x) } else { ERF.at(x) }
}

#[inline(always)]
pub fn single_tanh<X: Singles>(x: X) -> X {
    TANH.at(x)
}

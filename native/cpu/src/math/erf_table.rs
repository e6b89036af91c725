//! `erf` in f32 from sixteen short polynomials. One AVX-512 instruction picks each lane's
//! coefficient, which is much quicker there than the division that a single formula needs.

use std::f32::consts::FRAC_2_SQRT_PI;

use super::{Float, Singles};

/// Piece `i` is a polynomial of the distance from `i * SPACING`, and serves what is nearest that.
const SPACING: f32 = 33.0 / 128.0;
/// From here on the result is 1.
const LIMIT: f32 = 3.99;

/// Minimax fits of the relative error, from the highest degree down.
#[rustfmt::skip]
static COEFFICIENTS: [[f32; 16]; 6] = [
    [1.3761657e-1, 7.8894705e-2, 3.6959054e-3, -5.6068733e-2, -6.7541875e-2, -4.2093445e-2, -9.8372875e-3, 9.01232e-3,
     1.2923377e-2, 9.376747e-3, 4.901843e-3, 2.0160717e-3, 6.7695e-4, 1.8922189e-4, 4.456677e-5, 8.914858e-6],
    [-6.6093304e-3, 1.2914638e-1, 1.8233846e-1, 1.4368838e-1, 5.863038e-2, -1.4372913e-2, -4.7056984e-2, -4.5767013e-2,
     -3.0373674e-2, -1.5630068e-2, -6.5364917e-3, -2.273571e-3, -6.666024e-4, -1.6616278e-4, -3.5419765e-5, -6.4837905e-6],
    [-3.755834e-1, -3.0517197e-1, -1.350263e-1, 4.0608656e-2, 1.4633967e-1, 1.6587998e-1, 1.3010353e-1, 7.986212e-2,
     4.0124282e-2, 1.6863596e-2, 6.0028336e-3, 1.8239383e-3, 4.755475e-4, 1.0678967e-4, 2.0711304e-5, 3.4764441e-6],
    [-1.4221513e-5, -2.7219838e-1, -4.4598264e-1, -4.7982228e-1, -4.0175188e-1, -2.7610466e-1, -1.5948743e-1, -7.84168e-2,
     -3.306738e-2, -1.2017437e-2, -3.7764842e-3, -1.0286203e-3, -2.4326079e-4, -5.0016504e-5, -8.950032e-6, -1.3949483e-6],
    [FRAC_2_SQRT_PI, 1.0558171, 8.649472e-1, 6.2037987e-1, 3.895768e-1, 2.1418826e-1, 1.0310163e-1, 4.3451287e-2,
     1.6032713e-2, 5.179391e-3, 1.4649327e-3, 3.6276394e-4, 7.864989e-5, 1.4929314e-5, 2.48113e-6, 3.6101684e-7],
    [0.0, 2.8459144e-1, 5.3412306e-1, 7.2595984e-1, 8.552718e-1, 9.316981e-1, 9.713021e-1, 9.892959e-1,
     9.964638e-1, 9.989671e-1, 9.997337e-1, 9.9993944e-1, 9.9998784e-1, 9.9999785e-1, 9.9999964e-1, 1.0],
];

#[inline(always)]
pub fn erf<X: Singles>(x: X) -> X {
    let (size, rounder) = (x.abs().at_most(x.constant(LIMIT)), x.constant(f32::rounder()));
    let piece = size.mul_add(x.constant(1.0 / SPACING), rounder);
    let distance = (piece - rounder).mul_add(x.constant(-SPACING), size);
    let mut sum = piece.looked_up(&COEFFICIENTS[0]);
    for coefficients in &COEFFICIENTS[1..] {
        sum = sum.mul_add(distance, piece.looked_up(coefficients));
    }
    sum.with_sign_of(x)
}

//! The reflections that make a panel of columns triangular.
//!
//! They are Nx's own, and not faer's. The gradient that Nx makes computes QR again in its own way,
//! and is wrong unless both agree on each column's sign.

use faer::dyn_stack::MemStack;
use faer::linalg::householder::{
    apply_block_householder_on_the_left_in_place_with_conj as reflect,
    apply_block_householder_transpose_on_the_left_in_place_with_conj as reflect_back,
};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, ColMut, Conj, MatMut, MatRef, Par, unzip, zip};

use crate::scalar::Scalar;
use crate::triangular::subtract_multiple;

/// With no more rows than this, setting up products would be most of the work.
pub const FEW_ROWS: usize = 24;
/// Nx does not reflect a real column whose part below the diagonal is shorter than this.
const NX_NEGLIGIBLE: f64 = 1e-5;
/// From this share of the column on, that is simply wrong of Nx, and signs no longer follow it.
const MOST_NEGLIGIBLE: f64 = 1e-2;
/// How many roundings of its column a part may be, times the root of the rows, and still be noise.
const NOISE_ROUNDINGS: f64 = 4.0;

/// Reflections `I - V T⁻¹ Vᴴ`, where V has an implied diagonal of ones.
#[derive(Clone, Copy)]
pub struct Panel<'a, T> {
    pub vectors: MatRef<'a, T>,
    pub coefficients: MatRef<'a, T>,
}

/// What Nx sees of a matrix that was widened and scaled.
#[derive(Clone, Copy)]
pub struct Original {
    pub epsilon: f64,
    /// What restores its entries.
    pub scale: f64,
    pub is_square: bool,
}

impl<T: Scalar> Panel<'_, T> {
    pub fn apply(self, rows: MatMut<T>, stack: &mut MemStack) {
        reflect(self.vectors, self.coefficients, Conj::No, rows, Par::Seq, stack);
    }

    pub fn undo(self, rows: MatMut<T>, stack: &mut MemStack) {
        reflect_back(self.vectors, self.coefficients, Conj::Yes, rows, Par::Seq, stack);
    }
}

/// Turns whole `columns`, whose diagonal starts at row `first`, into R and a panel's vectors. Their
/// rows of R and columns of Q are yet to be multiplied by `signs`.
pub fn factor<T: Scalar>(
    mut columns: MatMut<T>,
    first: usize,
    mut coefficients: MatMut<T>,
    signs: &mut [T],
    original: Original,
    stack: &mut MemStack,
) {
    let half = signs.len() / 2;
    if half == 0 {
        return (coefficients[(0, 0)], signs[0]) = one_column(columns.col_mut(0), first, original);
    }
    let (mut left, mut right) = columns.rb_mut().split_at_col_mut(half);
    let (mut upper, mut corner, _, lower) = coefficients.split_at_mut(half, half);
    let (left_signs, right_signs) = signs.split_at_mut(half);
    factor(left.rb_mut(), first, upper.rb_mut(), left_signs, original, stack);
    Panel { vectors: left.rb().get(first.., ..), coefficients: upper.rb() }
        .undo(right.rb_mut().get_mut(first.., ..), stack);
    factor(right.rb_mut(), first + half, lower, right_signs, original, stack);

    let [(left_top, left_rest), (right_top, right_rest)] = [left.rb(), right.rb()]
        .map(|vectors| vectors.get(first + half.., ..).split_at_row(right_signs.len()));
    let (whole, unit) = (BlockStructure::Rectangular, BlockStructure::UnitTriangularLower);
    triangular::matmul(
        corner.rb_mut(),
        whole,
        Accum::Replace,
        left_top.adjoint(),
        whole,
        right_top,
        unit,
        T::one(),
        Par::Seq,
    );
    matmul(corner, Accum::Add, left_rest.adjoint(), right_rest, T::one(), Par::Seq);
}

/// As [`crate::reflections::factor`], one reflection at a time, for at most [`FEW_ROWS`].
pub fn factor_small<T: Scalar>(
    [packed, basis]: [&mut [T]; 2],
    m: usize,
    signs: &mut [T],
    original: Original,
) {
    let reflect = |vector: &[T], weight: T, k: usize, columns: &mut [T]| {
        for column in columns.chunks_exact_mut(m) {
            let (head, tail) = column[k..].split_first_mut().expect("a diagonal entry");
            let along = vector[k + 1..m]
                .iter()
                .zip(&*tail)
                .fold(*head, |sum, (v, &x)| sum + v.conjugated() * x);
            *head -= along * weight;
            subtract_multiple(tail, along * weight, &vector[k + 1..m]);
        }
    };
    let mut weights = [T::zero(); FEW_ROWS];
    for (k, sign) in signs.iter_mut().enumerate() {
        let (column, later) = packed[k * m..].split_at_mut(m);
        let coefficient;
        (coefficient, *sign) = one_column(ColMut::from_slice_mut(column), k, original);
        weights[k] = T::from_real(coefficient.to_complex().re.recip());
        reflect(column, weights[k], k, later);
    }
    for k in (0..signs.len()).rev() {
        reflect(&packed[k * m..], weights[k], k, &mut basis[k * m..]);
    }
}

/// Returns the reflection's coefficient, which is infinite if there is none, and its sign.
fn one_column<T: Scalar>(column: ColMut<T>, row: usize, original: Original) -> (T, T) {
    let rows = column.nrows();
    let (mut upper, mut tail) = column.split_at_row_mut(row + 1);
    let [above, below] =
        [upper.rb(), tail.rb()].map(|part| T::from_real_impl(&part.norm_l2()).magnitude());
    let (head, one) = (upper[row], T::one());
    if below
        <= (NOISE_ROUNDINGS * (rows as f64).sqrt() * T::EPSILON * above)
            .max(T::SMALLEST_NORMAL / T::EPSILON)
    {
        tail.fill(T::zero());
        // Nx reflects every complex column, but for a square's last.
        let stays = T::IS_REAL || original.is_square && row + 1 == rows;
        return (T::from_real(f64::INFINITY), if stays { one } else { -one });
    }
    let length = head.magnitude().hypot(below);
    let negligible = (NX_NEGLIGIBLE / original.scale / length)
        .clamp((original.epsilon / 2.0).sqrt(), MOST_NEGLIGIBLE);
    let is_negligible = below < negligible * length;
    // A complex column goes to the side away from its head, and a real one to the positive side.
    let goes_away = !T::IS_REAL || is_negligible || head.to_complex().re <= 0.0;
    let (image, lead) = if goes_away {
        let image =
            if T::IS_REAL && head.is_zero() { one } else { -head.inverse_phase().conjugated() }
                .times(length);
        (image, head - image)
    } else {
        (T::from_real(length), T::from_real(-below * (below / (head.magnitude() + length))))
    };
    upper[row] = image;
    let factor = one.over(lead);
    zip!(tail).for_each(|unzip!(entry)| *entry *= factor);
    // Where Nx does not reflect, a change of sign makes this reflection a slight turn.
    let sign = if T::IS_REAL && is_negligible { -one } else { one };
    (T::from_real((1.0 + (below / lead.magnitude()).powi(2)) / 2.0), sign)
}

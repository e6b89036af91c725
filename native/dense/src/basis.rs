//! Settles what eigenvectors and singular vectors leave open: their signs, and which basis spans
//! a repeated value. The result then depends on the matrix rather than on the algorithm.

use std::ops::Range;

use crate::{scalar::Scalar, simd};

/// Values that differ by less than this fraction are one repeated value.
pub const REPEAT_TOLERANCE: f64 = 64.0 * f64::EPSILON;
/// Squared components of unit vectors that differ by less than this are tied.
const TIE_TOLERANCE: f64 = 1e-10;
/// So are those that differ by less than so many times their vector's error, as a fraction.
const TIED_ERRORS: f64 = 8.0;
/// With more, roundings have as good as chosen the vector.
const MOST_ERROR: f64 = 1e-3;
/// Aligning takes cubic time at scalar speed, so larger spaces keep the basis they came with.
const LARGEST_ALIGNED_SPACE: usize = 32;

/// Orthonormal vectors, stored one after another.
pub struct Basis<T> {
    pub entries: Vec<T>,
    pub length: usize,
}

/// Makes the first `values.len()` vectors of `lead` canonical, and changes `partner` alike so
/// that the decomposition still holds. Equal values are adjacent.
pub fn make_canonical<T: Scalar>(
    values: &[f64],
    lead: &mut Basis<T>,
    mut partner: Option<&mut Basis<T>>,
) {
    let mut start = 0;
    while let Some(&value) = values.get(start) {
        let repeats = |other: &&f64| (*other - value).abs() <= REPEAT_TOLERANCE * value.abs();
        let end = start + 1 + values[start + 1..].iter().take_while(repeats).count();
        if end - start <= LARGEST_ALIGNED_SPACE {
            for first in start..end - 1 {
                align(first..end, lead, partner.as_deref_mut());
            }
        }
        start = end;
    }
    for k in 0..values.len() {
        let phase = lead.make_largest_positive(k, error(values, k));
        if let Some(partner) = partner.as_deref_mut() {
            partner.multiply(k, phase);
        }
    }
}

/// About how far roundings turn a vector, which grows as another value comes near its own. Zero for
/// one that they leave open.
fn error(values: &[f64], k: usize) -> f64 {
    let gaps = values[..k].iter().chain(&values[k + 1..]).map(|other| (other - values[k]).abs());
    let error = f64::EPSILON * values[0].abs() / gaps.fold(f64::MAX, f64::min);
    if error < MOST_ERROR { error } else { 0.0 }
}

/// Rotates `vectors` so that the first is as near a coordinate axis as their span allows.
fn align<T: Scalar>(
    vectors: Range<usize>,
    lead: &mut Basis<T>,
    mut partner: Option<&mut Basis<T>>,
) {
    let axis = lead.nearest_axis(vectors.clone());
    let first = vectors.start;
    for other in vectors.skip(1) {
        let (kept, cleared) = (lead.at(first, axis), lead.at(other, axis));
        let norm = kept.magnitude().hypot(cleared.magnitude());
        if norm < f64::MIN_POSITIVE || cleared.is_zero() {
            continue;
        }
        let rotation = [kept, cleared].map(|value| value.over(T::from_real(norm)));
        lead.rotate(first, other, rotation);
        if let Some(partner) = partner.as_deref_mut() {
            partner.rotate(first, other, rotation);
        }
    }
}

impl<T: Scalar> Basis<T> {
    pub fn at(&self, vector: usize, axis: usize) -> T {
        self.entries[vector * self.length + axis]
    }

    /// Returns the factor that it applied. The first of tied components counts as the largest.
    pub fn make_largest_positive(&mut self, vector: usize, error: f64) -> T {
        let weights = self.entries[vector * self.length..][..self.length].iter();
        let mut weights = weights.map(|entry| entry.to_complex().norm_sqr());
        // Weights order as their bits do, and integer reductions vectorise.
        let largest = simd::vectorized(
            #[inline(always)]
            || weights.clone().map(f64::to_bits).fold(0, u64::max),
        );
        let largest = f64::from_bits(largest);
        let least = largest - TIE_TOLERANCE.max(TIED_ERRORS * error * largest);
        let axis = weights.position(|weight| weight >= least).unwrap_or(0);
        let phase = self.at(vector, axis).inverse_phase();
        self.multiply(vector, phase);
        phase
    }

    /// Axes inside the span go in order, so that the identity is its own basis. Other ties go to
    /// the last axis, which agrees with the example in Nx's documentation.
    fn nearest_axis(&self, vectors: Range<usize>) -> usize {
        let inside = |&axis: &usize| self.weight(vectors.clone(), axis) >= 1.0 - TIE_TOLERANCE;
        let first_inside = (0..self.length).find(inside);
        first_inside.unwrap_or_else(|| {
            let weight = |axis| self.weight(vectors.clone(), axis);
            let largest = (0..self.length).map(weight).fold(0.0, f64::max);
            (0..self.length).rfind(|&axis| weight(axis) >= largest - TIE_TOLERANCE).unwrap_or(0)
        })
    }

    /// The squared length of the axis's projection onto the span of `vectors`.
    fn weight(&self, vectors: Range<usize>, axis: usize) -> f64 {
        vectors.map(|vector| self.at(vector, axis).to_complex().norm_sqr()).sum()
    }

    fn multiply(&mut self, vector: usize, factor: T) {
        for value in &mut self.entries[vector * self.length..][..self.length] {
            // Adding zero clears the negative zeros that a change of sign leaves.
            *value = *value * factor + T::zero();
        }
    }

    fn rotate(&mut self, first: usize, second: usize, [cosine, sine]: [T; 2]) {
        for axis in 0..self.length {
            let (x, y) = (self.at(first, axis), self.at(second, axis));
            self.entries[first * self.length + axis] =
                x * cosine.conjugated() + y * sine.conjugated();
            self.entries[second * self.length + axis] = y * cosine - x * sine;
        }
    }
}

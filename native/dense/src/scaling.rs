//! Scaling by powers of two, which rounds nothing and keeps intermediate values in range.

use smallvec::SmallVec;

use crate::small::{self, unrolled};
use crate::{Failure, agenda, entries, scalar::Scalar, scratch};

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const BIAS: i64 = 1023;
/// The largest exponent whose power of two has a normal reciprocal.
pub const EXPONENT_LIMIT: i64 = 1022;

pub fn exponent(value: f64) -> i64 {
    let biased = (value.abs().to_bits() >> FRACTION_BITS) as i64;
    (biased - BIAS).clamp(-EXPONENT_LIMIT, EXPONENT_LIMIT)
}

pub fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + BIAS) as u64) << FRACTION_BITS)
}

/// The power of two that brings `magnitude` near 1.
pub fn unit_scale(magnitude: f64) -> f64 {
    power_of_two(-exponent(magnitude))
}

/// Of finite values. Magnitudes order as their bits do, and integer reductions vectorise.
fn largest_part<T: Scalar>(values: &[T]) -> f64 {
    f64::from_bits(crate::simd::vectorized(
        #[inline(always)]
        || values.iter().map(|value| value.largest_part().to_bits()).fold(0, u64::max),
    ))
}

/// A power of two for each row of an `n × n` matrix, so that the units of an equation cannot
/// mislead the choice of pivots. `None` unless all entries are finite.
#[inline(always)]
pub fn row_scales<T: Scalar>(
    a: &[T],
    n: usize,
    threads: usize,
) -> Result<Option<SmallVec<[f64; small::INLINE]>>, Failure> {
    const ROWS: usize = 64;
    let mut scales = SmallVec::<[f64; small::INLINE]>::from_elem(0.0, n);
    if n <= small::LARGEST {
        unrolled!(n => (0..n).for_each(|i| scales[i] = row_scale(&a[i * n..][..n])));
        return Ok(scales.iter().all(|scale| scale.is_finite()).then_some(scales));
    }
    let bands = a.chunks(ROWS * n.max(1)).zip(scales.chunks_mut(ROWS));
    let threads = scratch::parallelism(threads, n, n, n).degree();
    agenda::work_through(
        bands,
        threads,
        |_| true,
        |(band, scales)| {
            crate::simd::vectorized(
                #[inline(always)]
                || {
                    for (row, scale) in band.chunks_exact(n).zip(scales) {
                        *scale = row_scale(row);
                    }
                },
            );
            Ok(None)
        },
    )?;
    Ok(entries::all_finite(&scales).then_some(scales))
}

/// Like `unit_scale` of the largest entry, but never so small that another entry underflows.
/// NaN unless all are finite.
#[inline(always)]
fn row_scale<T: Scalar>(row: &[T]) -> f64 {
    // Magnitudes order as their bits do, and integer reductions vectorise.
    let (mut largest, mut below_smallest, mut faults) = (0, u64::MAX, 0);
    for value in row {
        let bits = value.largest_part().to_bits();
        largest = largest.max(bits);
        below_smallest = below_smallest.min(bits.wrapping_sub(1));
        faults |= u64::from(!value.finite());
    }
    if faults != 0 {
        return f64::NAN;
    }
    let smallest = f64::from_bits(below_smallest.wrapping_add(1));
    let headroom = (exponent(smallest) - exponent(T::SMALLEST_NORMAL)).max(0);
    power_of_two(-exponent(f64::from_bits(largest)).min(headroom))
}

/// A column-major copy of `a` whose largest entry is near 1, and the factor that restores it.
pub fn normalised_columns<T: Scalar, Wide: Scalar>(
    a: &[T],
    m: usize,
    n: usize,
) -> Result<(Vec<Wide>, f64), Failure> {
    let mut columns = scratch::zeros::<Wide>(m * n)?;
    let scale = normalise_columns(a, [m, n], &mut columns);
    Ok((columns, scale))
}

/// The same, into `columns`.
pub fn normalise_columns<T: Scalar, Wide: Scalar>(
    a: &[T],
    [m, n]: [usize; 2],
    columns: &mut [Wide],
) -> f64 {
    // A band of rows at a time, which stays in the cache while each column takes its part.
    const BAND: usize = 32;
    let scale = unit_scale(largest_part(a));
    for (first, rows) in (0..).step_by(BAND).zip(a.chunks(BAND * n.max(1))) {
        for (j, column) in columns.chunks_exact_mut(m).enumerate() {
            for (entry, row) in column[first..].iter_mut().zip(rows.chunks_exact(n)) {
                *entry = row[j].cast::<Wide>().times(scale);
            }
        }
    }
    scale.recip()
}

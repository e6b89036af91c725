//! Arrays as plain lists of numbers, for references to compute on.

use tenrec_core::expr::Fold;
use tenrec_core::{Array, DType, Scalar, Spec};

use crate::numbers::{binary, cast, complex, decode};

#[derive(Clone, Debug)]
pub struct Tensor {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub values: Vec<Scalar>,
}

/// Visits each index of `shape` in row-major order.
pub fn each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut index = vec![0; shape.len()];
    for _ in 0..shape.iter().product() {
        visit(&index);
        for (i, &size) in index.iter_mut().zip(shape).rev() {
            *i = if *i + 1 == size { 0 } else { *i + 1 };
            if *i > 0 {
                break;
            }
        }
    }
}

/// A copy of `list` with `value` at `axis`.
pub fn with(list: &[usize], axis: usize, value: usize) -> smallvec::SmallVec<[usize; 8]> {
    let mut list = smallvec::SmallVec::from_slice(list);
    list[axis] = value;
    list
}

/// The bytes of each element, found by following the array's strides.
pub fn elements(array: &Array) -> Vec<u8> {
    let (width, mut bytes) = (array.dtype().width(), Vec::with_capacity(array.bytes()));
    each_index(array.shape(), |index| {
        let steps =
            index.iter().zip(&array.layout().strides).map(|(&i, stride)| i as isize * stride);
        let start = array.layout().offset.strict_add_signed(steps.sum()) * width;
        assert!(start + width <= array.buffer().bytes());
        // SAFETY: the element is inside the buffer.
        bytes.extend(unsafe {
            std::slice::from_raw_parts(array.buffer().address().add(start), width)
        });
    });
    bytes
}

impl Tensor {
    pub fn of(array: &Array) -> Self {
        let dtype = array.dtype();
        let values =
            elements(array).chunks(dtype.width()).map(|bytes| decode(bytes, dtype)).collect();
        Self { dtype, shape: array.shape().to_vec(), values }
    }

    /// Each element is cast to `dtype`.
    pub fn from_fn(
        dtype: DType,
        shape: &[usize],
        mut element: impl FnMut(&[usize]) -> Scalar,
    ) -> Self {
        let mut values = Vec::new();
        each_index(shape, |index| values.push(cast(element(index), dtype)));
        Self { dtype, shape: shape.to_vec(), values }
    }

    pub fn to_array(&self) -> Array {
        let width = self.dtype.width();
        let fill = |bytes: &mut [u8]| {
            let slots = bytes.chunks_mut(width).zip(&self.values);
            slots
                .for_each(|(slot, value)| slot.copy_from_slice(&value.encode(self.dtype)[..width]));
            Ok(())
        };
        Array::filled_by(&Spec::new(self.dtype, &self.shape).unwrap(), fill).unwrap()
    }

    /// Where `index` of a shape that this one broadcasts to is in `values`.
    pub fn place(&self, index: &[usize]) -> usize {
        let own = &index[index.len() - self.shape.len()..];
        own.iter()
            .zip(&self.shape)
            .fold(0, |place, (&i, &size)| place * size + if size == 1 { 0 } else { i })
    }

    pub fn at(&self, index: &[usize]) -> Scalar {
        self.values[self.place(index)]
    }

    pub fn cast(&self, dtype: DType) -> Self {
        Self::from_fn(dtype, &self.shape, |index| self.at(index))
    }

    /// Folds over `axes`, which stay as ones, and casts the results once.
    pub fn fold(&self, fold: Fold, axes: &[usize], dtype: DType) -> Self {
        let shape: Vec<_> = (0..self.shape.len())
            .map(|axis| if axes.contains(&axis) { 1 } else { self.shape[axis] })
            .collect();
        let mut result =
            Self::from_fn(dtype, &shape, |_| Scalar::Integer((fold == Fold::Product).into()));
        let mut totals = vec![None; result.values.len()];
        each_index(&self.shape, |index| {
            let (total, value) = (&mut totals[result.place(index)], self.at(index));
            *total = Some(total.map_or(value, |total| binary(fold.step(), total, value)));
        });
        result
            .values
            .iter_mut()
            .zip(totals)
            .for_each(|(slot, total)| *slot = cast(total.unwrap_or(*slot), dtype));
        result
    }

    /// Replaces each line along `axis` by one of `length` elements.
    pub fn map_lines(
        &self,
        axis: usize,
        length: usize,
        dtype: DType,
        function: impl Fn(Vec<Scalar>) -> Vec<Scalar>,
    ) -> Self {
        let mut result =
            Self::from_fn(dtype, &with(&self.shape, axis, length), |_| Scalar::Integer(0));
        each_index(&with(&self.shape, axis, 1), |index| {
            let line = (0..self.shape[axis]).map(|i| self.at(&with(index, axis, i)));
            for (i, value) in function(line.collect()).into_iter().take(length).enumerate() {
                let place = result.place(&with(index, axis, i));
                result.values[place] = cast(value, dtype);
            }
        });
        result
    }

    /// The same numbers, down to the sign of zero.
    #[track_caller]
    pub fn assert_identical(&self, expected: &Self) {
        self.assert_parts(expected, |ours, theirs| ours.to_bits() == theirs.to_bits());
    }

    #[track_caller]
    pub fn assert_equal(&self, expected: &Self) {
        self.assert_parts(expected, |ours, theirs| ours == theirs);
    }

    #[track_caller]
    pub fn assert_within(&self, expected: &Self, error: f64) {
        self.assert_parts(expected, |ours, theirs| {
            ours == theirs || (ours - theirs).abs() <= error
        });
    }

    /// Integers must be equal, NaNs must be in the same places, and other parts must `agree`.
    #[track_caller]
    pub fn assert_parts(&self, expected: &Self, agree: impl Fn(f64, f64) -> bool) {
        assert_eq!((self.dtype, &self.shape), (expected.dtype, &expected.shape));
        let agree = |a: f64, b: f64| {
            if a.is_nan() || b.is_nan() { a.is_nan() == b.is_nan() } else { agree(a, b) }
        };
        for (i, (&ours, &theirs)) in self.values.iter().zip(&expected.values).enumerate() {
            let (a, b) = (complex(ours), complex(theirs));
            let right = if self.dtype.is_integer() {
                ours == theirs
            } else {
                agree(a.re, b.re) && agree(a.im, b.im)
            };
            assert!(
                right,
                "element {i} of {}{:?} is {ours:?}, not {theirs:?}",
                self.dtype, self.shape
            );
        }
    }
}

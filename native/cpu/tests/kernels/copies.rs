//! Copies between layouts, and the calls that are made of them.

use tenrec_core::Context;
use tenrec_core::Scalar::Integer;
use tenrec_core::build::Padding;

use crate::cases::{Values, check};
use crate::engine::{DEVICES, run};
use crate::tensor::{Tensor, elements, with};

#[test]
fn a_dense_copy_has_the_same_bytes() {
    check(800, |case| {
        let (dtype, shape) = (case.dtype(|_| true), case.maybe_empty_shape(0));
        let x = case.array(dtype, &shape, Values::Wild);
        let copies = DEVICES.each_ref().map(|cpu| Context::new(cpu).copy(&x).unwrap());
        let expected = elements(&x);
        assert!(copies.iter().all(|copy| copy.host_bytes() == Some(&expected)));
    });
}

#[test]
fn concatenation_joins_along_any_axis() {
    check(200, |case| {
        let (dtype, shape) = (case.dtype(|_| true), case.shape(1));
        let axis = case.rng.usize(..shape.len());
        let cut = case.rng.usize(..=shape[axis]);
        let [x, y] = [cut, shape[axis] - cut]
            .map(|size| case.array(dtype, &with(&shape, axis, size), Values::Wild));
        let (first, second) = (Tensor::of(&x), Tensor::of(&y));
        let element = |i: &[usize]| {
            if i[axis] < cut { first.at(i) } else { second.at(&with(i, axis, i[axis] - cut)) }
        };
        run([&x, &y], |b, parts| b.concatenate(&parts, axis as isize, dtype))
            .assert_identical(&Tensor::from_fn(dtype, &shape, element));
    });
}

/// `None` stands for padding.
pub fn unpadded(position: usize, padding: Padding, size: usize) -> Option<usize> {
    let (offset, step) =
        (usize::try_from(position as isize - padding.low).ok()?, padding.interior as usize + 1);
    Some(offset / step).filter(|&i| offset % step == 0 && i < size)
}

pub fn padded_size(size: usize, padding: Padding) -> usize {
    (padding.low + padding.high + (size as isize - 1) * (padding.interior + 1) + 1) as usize
}

#[test]
fn padding_adds_crops_and_spreads() {
    check(200, |case| {
        case.budget /= 4;
        let (dtype, mut shape) = (case.dtype(|_| true), case.shape(1));
        shape.truncate(3);
        let mut edge = |size: usize| case.rng.isize(-(size as isize / 3)..3);
        let padding: Vec<_> = shape
            .iter()
            .map(|&n| Padding { low: edge(n), high: edge(n), interior: edge(0) / 2 })
            .collect();
        let (x, fill) =
            (case.array(dtype, &shape, Values::Wild), case.array(dtype, &[], Values::Wild));
        let (values, filler, padding) = (Tensor::of(&x), Tensor::of(&fill), case.note(padding));
        let padded: Vec<_> = shape
            .iter()
            .zip(&padding)
            .map(|(&size, &padding)| padded_size(size, padding))
            .collect();
        let expected = Tensor::from_fn(dtype, &padded, |index| {
            let origin: Option<Vec<_>> =
                (0..shape.len()).map(|i| unpadded(index[i], padding[i], shape[i])).collect();
            origin.map_or(filler.values[0], |origin| values.at(&origin))
        });
        run([&x, &fill], |b, [x, fill]| b.pad(x, fill, &padding, dtype))
            .assert_identical(&expected);
    });
}

#[test]
fn iota_counts_in_every_type() {
    check(100, |case| {
        let (dtype, shape) = (case.dtype(|_| true), case.maybe_empty_shape(1));
        let (axis, mut counter) = (case.rng.bool().then(|| case.rng.usize(..shape.len())), 0..);
        let count = |index: &[usize]| {
            Integer(axis.map_or(counter.next().unwrap(), |axis| index[axis]) as i128)
        };
        let expected = Tensor::from_fn(dtype, &shape, count);
        run([], |b, []| b.iota(dtype, &shape, axis.map(|axis| axis as isize)))
            .assert_identical(&expected);
    });
}

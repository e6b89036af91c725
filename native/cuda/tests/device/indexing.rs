//! Gathers, scatters, and slices whose starts are on the device.

use tenrec_core::build::IndexRules;
use tenrec_core::{DType::*, Scalar};

use crate::arrays::{below, integers, random, scalar, tabulate};
use crate::harness::{agree, both_fail};

const NX: IndexRules = IndexRules { name: "take", from_end: false };
const NUMPY: IndexRules = IndexRules { name: "take", from_end: true };

#[test]
fn takes_rows_of_any_width_and_alignment() {
    for columns in [1, 3, 6, 12, 40, 64] {
        agree(0.0, &[random(U8, &[50, columns], 1), below(50, S32, &[700], 2)], |b, x| {
            let reversed = b.reverse(x[0], &[0])?;
            Ok(vec![b.take(x[0], x[1], 0, NX)?, b.take(reversed, x[1], 0, NX)?])
        });
    }
}

#[test]
fn gathers_along_axes_and_by_coordinates() {
    let inputs = [
        random(F32, &[6, 200, 4], 1),
        random(S64, &[6, 70, 4], 2),
        below(4, U64, &[30, 2], 3),
        scalar(S64, -2.0),
    ];
    agree(0.0, &inputs, |b, x| {
        Ok(vec![
            b.take_along_axis(x[0], x[1], 1, NUMPY)?,
            b.gather(x[0], x[2], &[0, 2], NX)?,
            b.take(x[0], x[3], 2, NUMPY)?,
        ])
    });
}

#[test]
fn the_last_put_wins() {
    for (bound, count) in [(3, 2000), (40, 40), (40, 1)] {
        let inputs = [
            random(F32, &[40, 8], 1),
            below(bound, S32, &[count, 1], 2),
            random(F32, &[count, 8], 3),
        ];
        agree(0.0, &inputs, |b, x| {
            Ok(vec![b.scatter([x[0], x[1], x[2]], &[0], false, NX, F32)?])
        });
    }
    for axis in [0, 1] {
        let inputs = [
            random(F32, &[30, 30], 1),
            below(30, S32, &[30, 30], 2),
            random(F32, &[30, 30], 3),
            scalar(F32, 7.0),
        ];
        agree(0.0, &inputs, |b, x| {
            [2, 3]
                .map(|i| b.scatter_along_axis([x[0], x[1], x[i]], axis, false, NX, F32))
                .into_iter()
                .collect()
        });
    }
    let inputs = [random(F32, &[5, 3, 4], 1), below(4, S32, &[90, 2], 2), random(F32, &[90, 3], 3)];
    agree(0.0, &inputs, |b, x| Ok(vec![b.scatter([x[0], x[1], x[2]], &[2, 0], false, NX, F32)?]));

    // The indices are broadcast along the axis that they address.
    let inputs = [random(F32, &[4, 9], 1), below(4, S32, &[1, 9], 2), random(F32, &[6, 9], 3)];
    agree(0.0, &inputs, |b, x| {
        let repeated = b.broadcast(x[1], &[6, 9])?;
        Ok(vec![b.scatter_along_axis([x[0], repeated, x[2]], 0, false, NX, F32)?])
    });
}

#[test]
fn every_duplicate_is_added() {
    for dtype in [S8, U16, S32, U64, F32, F64, C64] {
        let inputs =
            [random(dtype, &[5, 3], 1), below(5, S32, &[400, 3], 2), random(dtype, &[400, 3], 3)];
        agree(1e-4, &inputs, |b, x| {
            Ok(vec![b.scatter_along_axis([x[0], x[1], x[2]], 0, true, NX, dtype)?])
        });
    }
    let subnormal =
        |shape: &[usize]| tabulate(F32, shape, |i| Scalar::Real((i % 2) as f64 * 1e-42));
    agree(0.0, &[subnormal(&[5, 3]), below(5, S32, &[40, 3], 2), subnormal(&[40, 3])], |b, x| {
        Ok(vec![b.scatter_along_axis([x[0], x[1], x[2]], 0, true, NX, F32)?])
    });
}

#[test]
fn the_first_bad_index_raises_and_touches_nothing() {
    let source = random(F32, &[4, 4], 1);
    let cases = [
        (S32, 4, NX),
        (S32, -1, NX),
        (S32, -5, NUMPY),
        (S64, i64::MIN.into(), NUMPY),
        (U64, u64::MAX.into(), NUMPY),
    ];
    for (dtype, bad, rules) in cases {
        let indices = tabulate(dtype, &[3000], |i| {
            Scalar::Integer([1, bad, 99][usize::from(i >= 1500) + usize::from(i > 1500)])
        });
        let message = format!("index {bad} is out of bounds for axis 0 with size 4");
        both_fail(&message, &[source.clone(), indices], |b, x| {
            Ok(vec![b.take(x[0], x[1], 0, rules)?])
        });
    }
    let inputs = [source, integers(S32, &[2, 2], &[0, 1, 2, 1 << 30]), random(F32, &[2], 2)];
    for add in [false, true] {
        both_fail("index 1073741824 is out of bounds for axis 1 with size 4", &inputs, |b, x| {
            Ok(vec![b.scatter([x[0], x[1], x[2]], &[0, 1], add, NX, F32)?])
        });
    }
    both_fail(
        "index 0 is out of bounds for axis 0 with size 0",
        &[random(F32, &[0, 4], 1), below(1, S32, &[2], 1)],
        |b, x| Ok(vec![b.take(x[0], x[1], 0, NX)?]),
    );
}

#[test]
fn starts_on_the_device_are_clamped() {
    for (dtype, start) in
        [(S32, 2), (S8, -3), (U8, 200), (U16, 1), (S64, i64::MIN.into()), (U64, u64::MAX.into())]
    {
        let inputs = [
            random(F32, &[9, 16], 1),
            random(F32, &[2, 8], 2),
            integers(dtype, &[1], &[start]),
            scalar(S32, 4.0),
        ];
        agree(0.0, &inputs, |b, x| {
            let (start, flipped) = (b.reshape(x[2], &[])?, b.reverse(x[0], &[0])?);
            Ok(vec![
                b.clamped_slice(flipped, &[start, x[3]], &[5, 8], &[2, 1])?,
                b.clamped_slice(x[0], &[start, start], &[3, 8], &[1, 1])?,
                b.clamped_update(x[0], x[1], &[start, x[3]], F32)?,
                b.clamped_update(x[0], x[1], &[start, start], F32)?,
            ])
        });
    }
}

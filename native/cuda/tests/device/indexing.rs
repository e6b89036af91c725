//! Gathers, scatters, and slices whose starts are on the device.

use tenrec_core::build::IndexRules;
use tenrec_core::{Array, DType::*, ErrorKind, Scalar};
use tenrec_cuda::Options;

use crate::arrays::{below, integers, noise, random, scalar, tabulate};
use crate::harness::{agree, alone, both_fail, call, execute, graph, is_real, options, program};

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
fn columns_with_indices_of_their_own_are_right_in_every_strip() {
    let rows = if is_real() { 70_000 } else { 120 };
    for columns in [64, 75] {
        let (listed, few) = ([2, 40, columns], below(7, S32, &[2, 40, columns], 4));
        let target = random(S32, &[2, rows, columns], 1);
        agree(
            0.0,
            &[target, below(rows, S32, &listed, 2), random(S32, &listed, 3), few],
            |b, x| {
                let reversed = b.reverse(x[0], &[2])?;
                Ok(vec![
                    b.take_along_axis(x[0], x[1], 1, NX)?,
                    b.take_along_axis(reversed, x[1], 1, NX)?,
                    b.scatter_along_axis([x[0], x[1], x[2]], 1, true, NX, S32)?,
                    b.scatter_along_axis([x[0], x[3], x[2]], 1, false, NX, S32)?,
                ])
            },
        );
    }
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

#[test]
fn the_last_put_of_a_line_wins() {
    for (dtype, columns, puts) in [(F32, 5, 64), (U8, 300, 700), (F64, 8192, 100), (F32, 8193, 100)]
    {
        let indices = tabulate(S64, &[2, 3, puts], |i| {
            Scalar::Integer(i128::from(noise(1, i)) % (2 * columns as i128) - columns as i128)
        });
        let inputs = [random(dtype, &[2, 3, columns], 1), indices, random(dtype, &[puts], 3)];
        agree(0.0, &inputs, |b, x| {
            let reversed = b.reverse(x[1], &[0, 2])?;
            [x[1], reversed]
                .map(|indices| b.scatter_along_axis([x[0], indices, x[2]], 2, false, NUMPY, dtype))
                .into_iter()
                .collect()
        });
    }
    let inputs = [random(F32, &[2, 4], 1), below(5, S32, &[2, 64], 2), scalar(F32, 1.0)];
    both_fail("index 4 is out of bounds for axis 1 with size 4", &inputs, |b, x| {
        Ok(vec![b.scatter_along_axis([x[0], x[1], x[2]], 1, false, NX, F32)?])
    });
}

#[test]
fn indices_that_passed_need_no_wait_until_they_or_their_bounds_change() {
    let host_indices = integers(S32, &[4], &[0, -1, 2, 7]);
    let take = |size: usize, count: isize, rules| {
        program(graph(&[random(F32, &[size], 1), host_indices.clone()], |b, x| {
            let indices = b.slice(x[1], &[0], &[count], &[1])?;
            Ok(vec![b.take(x[0], indices, 0, rules)?])
        }))
    };
    let spoil = program(graph(std::slice::from_ref(&host_indices), |b, x| {
        let nine = b.full(Scalar::Integer(9), S32, &[1])?;
        Ok(vec![b.slice_update(x[0], nine, &[0])?])
    }));
    alone(|stream| {
        let put = |array: Array| call(stream, options(), |cx| cx.adopt(array)).0.unwrap();
        let error = |indices: &Array, (size, count, rules), may_wait| {
            let args = vec![put(random(F32, &[size], 1)), indices.clone()];
            let options = Options { may_wait, ..options() };
            let outcome = call(stream, options, |cx| execute(cx, &take(size, count, rules), args));
            outcome.0.err().map(|error| error.kind)
        };
        let (indices, good) = (put(host_indices.clone()), (3, 3, NUMPY));
        assert_eq!(error(&indices, good, false), Some(ErrorKind::Cancelled));
        assert_eq!(error(&indices, good, true), None);
        assert_eq!(error(&indices, good, false), None);
        for bad in [(2, 3, NUMPY), (3, 4, NUMPY), (3, 3, NX), (3, 3, NX)] {
            assert_eq!(error(&indices, bad, true), Some(ErrorKind::Argument));
        }
        assert_eq!(error(&indices, good, true), None);

        let address = indices.address();
        let spoiled = call(stream, options(), |cx| execute(cx, &spoil, vec![indices])).0.unwrap();
        assert_eq!(spoiled[0].address(), address);
        assert_eq!(error(&spoiled[0], good, true), Some(ErrorKind::Argument));
    });
}

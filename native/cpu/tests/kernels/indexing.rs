//! Slices, gathers, scatters and `where`.

use tenrec_core::Scalar::Integer;
use tenrec_core::build::IndexRules;
use tenrec_core::expr::Binary;
use tenrec_core::{Array, DType, ErrorKind, Kind};

use crate::cases::{Case, Values, check, signed};
use crate::engine::{run, try_run, view};
use crate::numbers::{binary, cast, integer, integer_range, is_true};
use crate::tensor::{Tensor, each_index, with};

pub const FROM_END: IndexRules = IndexRules { name: "test", from_end: true };
const FROM_START: IndexRules = IndexRules { name: "test", from_end: false };

fn indices(case: &mut Case, shape: &[usize], size: usize) -> Array {
    let dtype = if case.rng.bool() {
        case.pick(&[DType::S32, DType::S64])
    } else {
        case.dtype(DType::is_integer)
    };
    let (lowest, highest) = integer_range(dtype);
    let size = if case.one_in(5) { size.min(3) } else { size } as i128;
    let low = if case.one_in(3) { lowest.max(-size) } else { 0 };
    case.array(dtype, shape, Values::Whole(low as i64, highest.min(size - 1) as i64))
}

fn resolved(indices: &Tensor, index: &[usize], size: usize) -> usize {
    integer(indices.at(index)).rem_euclid(size as i128) as usize
}

/// An array, an axis of it that is not empty, and how many positions to list along that.
fn source(case: &mut Case, values: Values) -> (Array, usize, usize) {
    let (dtype, mut shape) = (case.dtype(|_| true), case.maybe_empty_shape(1));
    let axis = case.rng.usize(..shape.len());
    shape[axis] = shape[axis].max(1);
    let count = if case.one_in(30) { 0 } else { case.rng.usize(1..=2 * shape[axis]) };
    (case.array(dtype, &shape, values), case.note(axis), count)
}

/// Applies updates in order. Sums are kept in the lane, and narrowed once.
fn scattered(
    x: &Array,
    updates: &Array,
    shape: &[usize],
    add: bool,
    target: impl Fn(&[usize]) -> Vec<usize>,
) -> Tensor {
    let (lane, updates) = (x.dtype().lane(), Tensor::of(updates));
    let mut result = Tensor::of(x);
    each_index(shape, |index| {
        let (place, update) = (result.place(&target(index)), updates.at(index));
        result.values[place] = if add {
            cast(binary(Binary::Add, result.values[place], update), lane)
        } else {
            update
        };
    });
    result.cast(x.dtype())
}

#[test]
fn slice_follows_numpy_and_copies_nothing() {
    check(300, |case| {
        let (dtype, shape) = (case.dtype(|_| true), case.maybe_empty_shape(0));
        let x = case.array(dtype, &shape, Values::Wild);
        let (mut starts, mut stops, mut steps, mut kept) = (vec![], vec![], vec![], vec![]);
        for size in signed(&shape) {
            let step = case.pick(&[1, 1, 2, 5, -1, -2, isize::MAX]);
            let mut bounds = [0, 1].map(|_| case.rng.isize(-size - 2..size + 2));
            let counted = |bound: isize| if bound < 0 { bound + size } else { bound };
            bounds.sort_by_key(|&bound| counted(bound) * step.signum());
            let [start, stop] = case.note(bounds).map(counted);
            let all: Vec<_> = match step {
                1.. => (0..size).filter(|&i| start <= i && i < stop).collect(),
                _ => (0..size).rev().filter(|&i| stop < i && i <= start).collect(),
            };
            kept.push(all.into_iter().step_by(step.unsigned_abs()).collect::<Vec<_>>());
            starts.push(bounds[0]);
            stops.push(bounds[1]);
            steps.push(step);
        }
        let (sliced, x_values) =
            (view(&x, |b, x| b.slice(x, &starts, &stops, &steps)), Tensor::of(&x));
        let origin = |index: &[usize]| {
            index.iter().zip(&kept).map(|(&i, kept)| kept[i] as usize).collect::<Vec<_>>()
        };
        let shape: Vec<_> = kept.iter().map(Vec::len).collect();
        Tensor::of(&sliced)
            .assert_identical(&Tensor::from_fn(dtype, &shape, |index| x_values.at(&origin(index))));
        assert!(sliced.shares_buffer(&x));
    });
}

#[test]
fn slice_update_replaces_a_block_and_leaves_its_input() {
    check(300, |case| {
        let (dtype, shape) = (case.dtype(|_| true), case.maybe_empty_shape(0));
        let block: Vec<_> = shape
            .iter()
            .map(|&size| if case.rng.bool() { size } else { case.rng.usize(..=size) })
            .collect();
        let corner: Vec<_> =
            shape.iter().zip(&block).map(|(size, part)| case.rng.usize(..=size - part)).collect();
        let from_end = |(&start, &size): (&usize, &usize)| {
            start as isize - if start % 2 == 1 && start < size { size as isize } else { 0 }
        };
        let starts: Vec<_> = case.note(corner.iter().zip(&shape).map(from_end).collect());
        let (x, update) =
            (case.array(dtype, &shape, Values::Wild), case.array(dtype, &block, Values::Wild));
        let (before, new) = (Tensor::of(&x), Tensor::of(&update));
        let mut expected = before.clone();
        each_index(&block, |index| {
            let target: Vec<_> = index.iter().zip(&corner).map(|(i, start)| i + start).collect();
            expected.values[before.place(&target)] = new.at(index);
        });
        run([&x, &update], |b, [x, update]| b.slice_update(x, update, &starts))
            .assert_identical(&expected);
        Tensor::of(&x).assert_identical(&before);
    });
}

#[test]
fn take_reads_the_listed_positions() {
    check(500, |case| {
        let (x, axis, count) = source(case, Values::Wild);
        let listed = [vec![count], vec![count], vec![count.div_ceil(3), 3], vec![]]
            [case.rng.usize(..4)]
        .clone();
        let indices = indices(case, &listed, x.shape()[axis]);
        let (values, positions, end) = (Tensor::of(&x), Tensor::of(&indices), axis + listed.len());
        let shape = [&x.shape()[..axis], &listed, &x.shape()[axis + 1..]].concat();
        let expected = Tensor::from_fn(x.dtype(), &shape, |index| {
            let position = resolved(&positions, &index[axis..end], x.shape()[axis]);
            values.at(&[&index[..axis], &[position], &index[end..]].concat())
        });
        run([&x, &indices], |b, [x, indices]| b.take(x, indices, axis as isize, FROM_END))
            .assert_identical(&expected);
    });
}

/// Indices along `axis` that may be broadcast beside it, and the shape that they stand for.
fn along_axis(case: &mut Case, x: &Array, axis: usize, count: usize) -> (Array, Vec<usize>) {
    let (shape, is_whole) = (with(x.shape(), axis, count).to_vec(), case.rng.bool());
    let own: Vec<_> =
        shape.iter().map(|&size| if is_whole || case.rng.bool() { size } else { 1 }).collect();
    (indices(case, &with(&own, axis, count), x.shape()[axis]), shape)
}

#[test]
fn take_along_axis_reads_one_position_for_each_index() {
    check(500, |case| {
        let (x, axis, count) = source(case, Values::Wild);
        let (indices, shape) = along_axis(case, &x, axis, count);
        let (values, positions) = (Tensor::of(&x), Tensor::of(&indices));
        let element = |index: &[usize]| {
            values.at(&with(index, axis, resolved(&positions, index, x.shape()[axis])))
        };
        let from_end = axis as isize - shape.len() as isize;
        let taken = run([&x, &indices], |b, [x, indices]| {
            b.take_along_axis(x, indices, from_end, FROM_END)
        });
        taken.assert_identical(&Tensor::from_fn(x.dtype(), &shape, element));
    });
}

fn scatter_along_axis(
    case: &mut Case,
    x: &Array,
    axis: usize,
    indices: &Array,
    shape: &[usize],
    add: bool,
) {
    let own = case.part_of(shape);
    let updates = case.array(x.dtype(), &own, if add { Values::Fractions } else { Values::Wild });
    let (before, positions) = (Tensor::of(x), Tensor::of(indices));
    let target =
        |index: &[usize]| with(index, axis, resolved(&positions, index, x.shape()[axis])).to_vec();
    let result = run([x, indices, &updates], |b, args| {
        b.scatter_along_axis(args, axis as isize, add, FROM_END, x.dtype())
    });
    result.assert_identical(&scattered(x, &updates, shape, add, target));
    Tensor::of(x).assert_identical(&before);
}

#[test]
fn put_along_axis_keeps_the_last_duplicate() {
    check(500, |case| {
        let (x, axis, count) = source(case, Values::Wild);
        let (indices, shape) = along_axis(case, &x, axis, count);
        scatter_along_axis(case, &x, axis, &indices, &shape, false);
    });
}

#[test]
fn scatter_add_axis_adds_in_order() {
    check(500, |case| {
        let (x, axis, count) = source(case, Values::Fractions);
        let (indices, shape) = along_axis(case, &x, axis, count);
        scatter_along_axis(case, &x, axis, &indices, &shape, true);
    });
}

#[test]
fn scatters_into_targets_larger_than_the_caches_keep_their_order() {
    check(12, |case| {
        let columns = case.pick(&[1, 3, 40, 300]);
        let (rows, listed) =
            (160_000 / columns, [200_000 / columns, if case.rng.bool() { columns } else { 1 }]);
        let x = case.array(DType::F64, &[rows, columns], Values::Fractions);
        let (indices, add) = (indices(case, &listed, rows), case.rng.bool());
        scatter_along_axis(case, &x, 0, &indices, &[listed[0], columns], add);
    });
}

#[test]
fn each_column_of_a_large_matrix_is_indexed_on_its_own() {
    check(16, |case| {
        let (dtype, cols) =
            (case.pick(&[DType::F32, DType::S64]), case.pick(&[2, 7, 16, 301, 301]));
        let shape = [case.rng.usize(270_000..600_000) / cols, cols];
        let x = case.array(dtype, &shape, Values::Fractions);
        let mut indices = indices(case, &shape, shape[0]);
        if case.rng.bool() {
            indices = Tensor::of(&indices).to_array();
        }
        let (values, positions, add) = (Tensor::of(&x), Tensor::of(&indices), case.rng.bool());
        let element = |i: &[usize]| values.at(&[resolved(&positions, i, shape[0]), i[1]]);
        run([&x, &indices], |b, [x, indices]| b.take_along_axis(x, indices, 0, FROM_END))
            .assert_identical(&Tensor::from_fn(dtype, &shape, element));
        scatter_along_axis(case, &x, 0, &indices, &shape, add);
    });
}

#[test]
fn many_rows_that_share_a_few_indices_are_gathered_and_scattered() {
    check(150, |case| {
        let (dtype, [rows, cols, count]) = (
            case.pick(&[DType::U8, DType::F32, DType::S64]),
            [1200, 40, 40].map(|most| case.size(most)),
        );
        let (x, indices) = (
            case.array(dtype, &[rows, cols], Values::Whole(0, 9)),
            indices(case, &[1, count], cols),
        );
        let (values, positions) = (Tensor::of(&x), Tensor::of(&indices));
        let target = |index: &[usize]| vec![index[0], resolved(&positions, &[0, index[1]], cols)];
        run([&x, &indices], |b, [x, indices]| b.take_along_axis(x, indices, 1, FROM_END))
            .assert_identical(&Tensor::from_fn(dtype, &[rows, count], |index| {
                values.at(&target(index))
            }));
        let add = case.rng.bool();
        scatter_along_axis(case, &x, 1, &indices, &[rows, count], add);
    });
}

#[test]
fn coordinates_gather_and_scatter_along_several_axes() {
    check(300, |case| {
        let (dtype, shape) = (case.dtype(|_| true), case.shape(1));
        let mut axes = case.permutation(shape.len());
        let mut whole = axes.split_off(case.rng.usize(1..=shape.len()));
        whole.sort_unstable();
        let count = case.rng.usize(1..=axes.iter().map(|&axis| shape[axis]).product());
        let index_type = case.pick(&[DType::S32, DType::S64, DType::U32, DType::U64]);
        let coordinate = |index: &[usize]| Integer(case.rng.usize(..shape[axes[index[1]]]) as i128);
        let coordinates = Tensor::from_fn(index_type, &[count, axes.len()], coordinate);
        let listed: Vec<_> =
            std::iter::once(count).chain(whole.iter().map(|&axis| shape[axis])).collect();
        let target = |index: &[usize]| {
            let mut target = vec![0; shape.len()];
            (0..axes.len())
                .for_each(|i| target[axes[i]] = integer(coordinates.at(&[index[0], i])) as usize);
            whole.iter().zip(&index[1..]).for_each(|(&axis, &i)| target[axis] = i);
            target
        };
        let [x, updates] =
            [&shape, &listed].map(|shape| case.array(dtype, shape, Values::Fractions));
        let (indices, values, axes) =
            (coordinates.to_array(), Tensor::of(&x), case.note(signed(&axes)));
        let gathered =
            run([&x, &indices], |b, [x, indices]| b.gather(x, indices, &axes, FROM_START));
        gathered
            .assert_identical(&Tensor::from_fn(dtype, &listed, |index| values.at(&target(index))));
        let add = case.pick(&[false, true]);
        let result =
            run([&x, &indices, &updates], |b, args| b.scatter(args, &axes, add, FROM_START, dtype));
        result.assert_identical(&scattered(&x, &updates, &listed, add, target));
    });
}

#[test]
fn the_first_bad_index_is_named() {
    check(200, |case| {
        let (shape, rules) = (case.shape(1), case.pick(&[FROM_END, FROM_START]));
        let (axis, dtype) = (
            case.rng.usize(..shape.len()),
            case.pick(&[DType::S32, DType::S64, DType::U32, DType::U64]),
        );
        let (size, (lowest, highest)) = (shape[axis] as i128, integer_range(dtype));
        let below = if rules.from_end { -size - 1 } else { -1 };
        let bad = if dtype.kind() == Kind::Signed {
            [size, highest, lowest, below]
        } else {
            [size, highest, highest / 2 + 1, highest]
        };
        let (bad, x) = (case.pick(&bad), case.array(DType::F32, &shape, Values::Wild));
        let mut indices = Tensor::from_fn(dtype, &shape, |_| Integer(case.rng.i128(0..size)));
        *indices.values.last_mut().unwrap() = Integer(size + 1);
        let place = case.rng.usize(..indices.values.len());
        indices.values[place] = Integer(bad);
        let (indices, add, dim) = (indices.to_array(), case.rng.bool(), axis as isize);
        for outcome in [
            try_run([&x, &indices], |b, [x, indices]| b.take_along_axis(x, indices, dim, rules)),
            try_run([&x, &indices, &x], |b, args| {
                b.scatter_along_axis(args, dim, add, rules, DType::F32)
            }),
        ] {
            let error = outcome.unwrap_err();
            assert_eq!((error.kind, error.op), (ErrorKind::Argument, Some("test")));
            assert_eq!(
                error.message,
                format!("index {bad} is out of bounds for axis {axis} with size {size}")
            );
        }
    });
}

#[test]
fn nothing_can_be_taken_from_an_empty_axis() {
    let [x, indices] = [&[0, 3][..], &[2]]
        .map(|shape| Tensor::from_fn(DType::S32, shape, |_| Integer(0)).to_array());
    let error =
        try_run([&x, &indices], |b, [x, indices]| b.take(x, indices, 0, FROM_END)).unwrap_err();
    assert_eq!(error.message, "index 0 is out of bounds for axis 0 with size 0");
}

#[test]
fn where_selects_by_any_condition() {
    check(500, |case| {
        let (dtype, shape) = (case.dtype(|_| true), case.maybe_empty_shape(0));
        let (mask_type, other_type) = if case.one_in(3) {
            (case.dtype(|_| true), case.dtype(|_| true))
        } else {
            (DType::U8, dtype)
        };
        let mut shapes = [shape.clone(), case.part_of(&shape), case.part_of(&shape)];
        case.rng.shuffle(&mut shapes);
        let mut mask = |case: &mut Case| {
            if case.rng.bool() { Integer(0) } else { case.value(mask_type, Values::Wild) }
        };
        let condition = case.array_of(mask_type, &shapes[0], &mut mask);
        let (x, y) = (
            case.array(dtype, &shapes[1], Values::Wild),
            case.array(other_type, &shapes[2], Values::Wild),
        );
        let [mask, yes, no] = [&condition, &x, &y].map(Tensor::of);
        let expected =
            Tensor::from_fn(
                dtype,
                &shape,
                |i| if is_true(mask.at(i)) { yes.at(i) } else { no.at(i) },
            );
        run([&condition, &x, &y], |b, [condition, x, y]| b.select(condition, x, y, dtype))
            .assert_identical(&expected);
    });
}

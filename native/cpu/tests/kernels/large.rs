//! Arrays so large that results are written past the caches, or in the operands' own order.

use tenrec_core::DType::{self, F32, S32, U32};
use tenrec_core::exec::run_once;
use tenrec_core::expr::{Binary, Expr, Form};
use tenrec_core::{Array, Builder, Context, Kernel, Result, Spec, Value};

use crate::engine::{DEVICES, graph, view};
use crate::indexing::FROM_END;

/// Rows of an odd length start anywhere in a cache line.
const SHAPE: [usize; 2] = [5300, 1021];

fn array(shape: &[usize], element: impl Fn(usize) -> usize) -> Array {
    array_of(U32, shape, element)
}

fn array_of(dtype: DType, shape: &[usize], element: impl Fn(usize) -> usize) -> Array {
    let bits = |x: usize| if dtype == F32 { (x as f32).to_bits() } else { x as u32 };
    let fill = |bytes: &mut [u8]| {
        for (i, slot) in bytes.chunks_mut(4).enumerate() {
            slot.copy_from_slice(&bits(element(i)).to_ne_bytes());
        }
        Ok(())
    };
    Array::filled_by(&Spec::new(dtype, shape).unwrap(), fill).unwrap()
}

#[track_caller]
fn assert_gives<const N: usize>(
    args: [&Array; N],
    call: impl FnOnce(&mut Builder, [Value; N]) -> Result<Value>,
    element: impl Fn(usize) -> usize,
) -> Array {
    let cx = Context::new(&DEVICES[1]);
    let result = run_once(&cx, &graph(args, call).unwrap()).unwrap().remove(0);
    assert!(
        cx.dense(&result).unwrap().host_bytes()
            == array_of(result.dtype(), result.shape(), element).host_bytes()
    );
    result
}

fn scatter_error(args: [&Array; 3], add: bool) -> String {
    let scatter = graph(args, |b, args| b.scatter_along_axis(args, 1, add, FROM_END, U32));
    run_once(&Context::new(&DEVICES[1]), &scatter.unwrap()).unwrap_err().message
}

#[test]
fn streamed_results_are_whole() {
    let ([rows, cols], x) = (SHAPE, array(&SHAPE, |i| i));
    let row = array(&[cols], |i| 7 * i);
    assert_gives([&x, &row], |b, [x, y]| b.binary(Binary::Add, x, y, U32), |i| i + 7 * (i % cols));

    let (picks, update) = (array(&[rows], |i| 31 * i % rows), array(&[1, 1], |_| 5));
    let taken = |i| 31 * (i / cols) % rows * cols + i % cols;
    assert_gives([&x, &picks], |b, [x, picks]| b.take(x, picks, 0, FROM_END), taken);
    let updated = |i| if i == cols + 2 { 5 } else { i };
    assert_gives([&x, &update], |b, [x, update]| b.slice_update(x, update, &[1, 2]), updated);
}

#[test]
fn streamed_sums_are_whole_whatever_the_rows_and_their_order() {
    for (dtype, [rows, cols]) in
        [F32, U32].into_iter().flat_map(|dtype| [(dtype, SHAPE), (dtype, [4099, 1040])])
    {
        let add = |b: &mut Builder, [x, y]: [Value; 2]| b.binary(Binary::Add, x, y, dtype);
        let (x, row) = (array_of(dtype, &[rows, cols], |i| i), array_of(dtype, &[cols], |i| 7 * i));
        let turned = view(&array_of(dtype, &[cols, rows], |i| i), |b, x| b.transpose(x, &[1, 0]));
        assert_gives([&x, &x], add, |i| 2 * i);
        assert_gives([&x, &row], add, |i| i + 7 * (i % cols));
        assert_gives([&x, &turned], add, |i| i + i % cols * rows + i / cols);
    }
}

#[test]
fn a_streamed_output_may_feed_another() {
    let (shape, mut expr) = ([4099, 1040], Expr::default());
    let (x, input) = (array_of(F32, &shape, |i| i), expr.push(Form::Input(0), F32));
    let twice = expr.push(Form::Binary(Binary::Add, input, input), F32);
    let thrice = expr.push(Form::Binary(Binary::Add, twice, input), F32);
    expr.outputs.extend([twice, thrice, thrice]);
    let (cx, kernel) = (Context::new(&DEVICES[1]), Kernel::Map { expr, shape: shape[..].into() });
    let outs = [0; 3].map(|_| cx.allocate(&x.spec()).unwrap());
    // SAFETY: the arrays are as the kernel describes them, and the outputs are new.
    unsafe { cx.device.launch(&cx, &kernel, &[x], &outs) }.unwrap();
    for (out, factor) in outs.iter().zip([2, 3, 3]) {
        assert!(out.host_bytes() == array_of(F32, &shape, |i| factor * i).host_bytes());
    }
}

#[test]
fn each_row_of_a_copy_gets_its_own_updates() {
    for [rows, cols] in [SHAPE, [301, 500], [3, 60_000]] {
        let x = array(&[rows, cols], |i| i);
        // Each row names one column twice.
        let (picks, updates) = (array(&[rows, 2], |i| i / 2 * 3 % cols), array(&[rows, 2], |i| i));
        for add in [false, true] {
            let expected = |i: usize| match i / cols {
                row if i % cols != row * 3 % cols => i,
                row if add => i + 4 * row + 1,
                row => 2 * row + 1,
            };
            let scatter = |b: &mut Builder, args| b.scatter_along_axis(args, 1, add, FROM_END, U32);
            assert_gives([&x, &picks, &updates], scatter, expected);
        }
        let bad = array(&[rows, 2], |i| if i < rows { 0 } else { cols + i - rows });
        assert_eq!(
            scatter_error([&x, &bad, &updates], false),
            format!("index {cols} is out of bounds for axis 1 with size {cols}")
        );
    }
}

#[test]
fn long_runs_are_copied_whole() {
    let (x, update) = (array(&[700_001], |i| i), array(&[1], |_| 5));
    let updated = |i| if i == 2 { 5 } else { i };
    assert_gives([&x, &update], |b, [x, update]| b.slice_update(x, update, &[2]), updated);
}

#[test]
fn operands_that_are_transposed_alike_give_such_a_result() {
    let x = view(&array(&[20, 30, 40], |i| i), |b, x| b.transpose(x, &[2, 0, 1]));
    let own = |i| i % 600 * 40 + i / 600;
    let add = |b: &mut Builder, [x, y]: [Value; 2]| b.binary(Binary::Add, x, y, U32);
    let (row, dense) = (array(&[30], |i| i), array(x.shape(), |i| i));
    assert_eq!(assert_gives([&x, &x], add, |i| 2 * own(i)).layout(), x.layout());
    assert_eq!(assert_gives([&row, &x], add, |i| own(i) + i % 30).layout(), x.layout());
    assert_eq!(assert_gives([&x, &dense], add, |i| own(i) + i).layout(), dense.layout());
}

#[test]
fn streamed_choices_and_lookups_are_whole() {
    for shape @ [_, cols] in [SHAPE, [4099, 1040]] {
        let (x, y) = (array(&shape, |i| i), array(&shape, |i| 3 * i));
        let mask = view(&array(&shape, |i| i % 7 / 4), |b, x| b.cast(x, DType::U8));
        let chosen = |i: usize| if i % 7 >= 4 { i } else { 3 * i };
        assert_gives([&mask, &x, &y], |b, [mask, x, y]| b.select(mask, x, y, U32), chosen);

        let picks = array_of(S32, &shape, |i| i * 13 % cols);
        let taken = |i: usize| i / cols * cols + i * 13 % cols;
        assert_gives([&x, &picks], |b, [x, picks]| b.take_along_axis(x, picks, 1, FROM_END), taken);
    }
}

#[test]
fn tall_columns_are_indexed_strip_by_strip() {
    for [count, height, cols] in [[1, 3001, 101], [2, 9000, 33], [1, 270, 1031], [1, 500, 540]] {
        let (x, rows) = (array(&[count, height, cols], |i| i), 2 * height);
        // Rows `r` and `r + height` name the same element, the second from the end.
        let place = |row: usize, col: usize| (row + 7 * col) % height;
        let index =
            |i: usize| place(i / cols, i % cols).wrapping_sub(i / cols % rows / height * height);
        let (picks, updates) =
            (array_of(S32, &[count, rows, cols], index), array(&[count, rows, cols], |i| i));
        let taken =
            |i: usize| (i / cols / rows * height + place(i / cols, i % cols)) * cols + i % cols;
        assert_gives([&x, &picks], |b, [x, picks]| b.take_along_axis(x, picks, 1, FROM_END), taken);
        for add in [false, true] {
            let expected = |i: usize| {
                let row = (i / cols + height - 7 * (i % cols) % height) % height;
                let first = (i / cols / height * rows + row) * cols + i % cols;
                first + height * cols + if add { i + first } else { 0 }
            };
            let scatter = |b: &mut Builder, args| b.scatter_along_axis(args, 1, add, FROM_END, U32);
            assert_gives([&x, &picks, &updates], scatter, expected);
        }
        let bad = array_of(S32, picks.shape(), |i| if i < 5000 { 0 } else { height + i - 5000 });
        assert_eq!(
            scatter_error([&x, &bad, &updates], true),
            format!("index {height} is out of bounds for axis 1 with size {height}")
        );
    }
}

#[test]
fn short_rows_of_a_huge_target_keep_their_last_puts_and_all_their_sums() {
    let (height, cols, rows) = (3_000_000, 3, 50_000);
    // Rows `r` and `r + rows` name the same element.
    let picks = array(&[2 * rows, cols], |i| i / cols % rows * 60 + i % cols);
    let (x, updates) = (array(&[height, cols], |i| i), array(picks.shape(), |i| i));
    for add in [false, true] {
        let expected = |i: usize| {
            let first = i / cols / 60 * cols + i % cols;
            let last = first + rows * cols;
            match (i / cols % 60 == i % cols, add) {
                (false, _) => i,
                (true, false) => last,
                (true, true) => i + first + last,
            }
        };
        let scatter = |b: &mut Builder, args| b.scatter_along_axis(args, 0, add, FROM_END, U32);
        assert_gives([&x, &picks, &updates], scatter, expected);
    }
}

#[test]
fn a_step_covers_each_tile_of_batches_that_have_many() {
    for [count, rows, cols] in [[3, 1001, 70], [3, 2, 50_001], [1, 5000, 9]] {
        let x = array_of(F32, &[count, rows, cols], |i| i);
        let column = array_of(F32, &[count, rows, 1], |i| i);
        let row = array_of(F32, &[count, 1, cols], |i| i % cols);
        let last = |i: usize| i / cols + i % cols;
        assert_gives(
            [&x, &row],
            |b, [x, y]| b.binary(Binary::Subtract, x, y, F32),
            |i| i - i % cols,
        );
        assert_gives([&column, &row], |b, [x, y]| b.binary(Binary::Add, x, y, F32), last);
        let (ends, row) =
            (array_of(F32, &[rows, 1], |i| cols * (i + 1)), array_of(F32, &[cols], |i| i));
        let difference = |i: usize| cols * (i / cols + 1) - i % cols;
        assert_gives([&ends, &row], |b, [x, y]| b.binary(Binary::Subtract, x, y, F32), difference);
    }
}

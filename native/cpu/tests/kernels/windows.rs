//! Pooling and its gradient.

use tenrec_core::DType;
use tenrec_core::build::{Padding, Window};
use tenrec_core::expr::{Binary, Fold};

use crate::cases::{Case, Values, check};
use crate::copies::{padded_size, unpadded};
use crate::engine::run;
use crate::numbers::{binary, cast, rank};
use crate::reductions::foldable;
use crate::tensor::{Tensor, each_index};

/// A shape, a window that fits it, and the shape of the window's positions.
fn window(case: &mut Case, most_dilation: usize) -> (Vec<usize>, Window, Vec<usize>) {
    let is_large = case.budget == 3000 && case.one_in(4);
    case.budget /= if is_large { 1 } else { 4 };
    let mut shape = case.shape(1);
    shape.truncate(4);
    let mut window = Window {
        shape: [][..].into(),
        steps: [][..].into(),
        dilations: [][..].into(),
        padding: vec![],
    };
    let mut positions = Vec::new();
    for &size in &shape {
        let slides = case.rng.usize(..shape.len()) < 2;
        let mut edge = || {
            if slides && case.rng.bool() { case.rng.isize(-isize::from(size > 2)..3) } else { 0 }
        };
        let padding = Padding { low: edge(), high: edge(), interior: 0 };
        let (padded, dilation) = (padded_size(size, padding), case.size(most_dilation));
        let most = padded.div_ceil(dilation);
        let (length, step) = if slides {
            (
                if is_large {
                    most - case.rng.usize(..most.min(4))
                } else {
                    case.rng.usize(1..=most.min(3))
                },
                case.size(4),
            )
        } else {
            (1, 1)
        };
        positions.push((padded - (length - 1) * dilation).div_ceil(step));
        window.shape.push(length);
        window.steps.push(step);
        window.dilations.push(dilation);
        window.padding.push(padding);
    }
    (shape, case.note(window), positions)
}

/// The places in `x` under the window at `position`, in order, without the padding.
fn places(x: &Tensor, window: &Window, position: &[usize]) -> Vec<usize> {
    let mut places = Vec::new();
    each_index(&window.shape, |tap| {
        let origin = |i: usize| {
            unpadded(
                position[i] * window.steps[i] + tap[i] * window.dilations[i],
                window.padding[i],
                x.shape[i],
            )
        };
        places.extend((0..tap.len()).try_fold(0, |place, i| Some(place * x.shape[i] + origin(i)?)));
    });
    places
}

#[test]
fn windows_fold_what_is_under_them() {
    check(400, |case| {
        let (fold, (shape, window, positions)) = (case.pick(Fold::ALL), window(case, 2));
        let x = foldable(case, fold, &shape);
        let (values, dtype) = (Tensor::of(&x), x.dtype());
        let identity = [0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY][fold as usize];
        let expected = Tensor::from_fn(dtype, &positions, |position| {
            let under =
                places(&values, &window, position).into_iter().map(|place| values.values[place]);
            under.fold(cast(tenrec_core::Scalar::Real(identity), dtype), |total, value| {
                binary(fold.step(), total, value)
            })
        });
        run([&x], |b, [x]| b.window_fold(fold, x, &window, dtype)).assert_equal(&expected);
    });
}

#[test]
fn adjoining_windows_of_several_rows_are_summed() {
    check(40, |case| {
        let (dtype, [high, wide]) = (
            case.pick(&[DType::F32, DType::BF16, DType::S16]),
            [case.rng.usize(3..8), case.rng.usize(3..33)],
        );
        let (shape, down) =
            ([5, case.rng.usize(40..60), case.rng.usize(70..100)], case.rng.usize(1..=high));
        let window = Window {
            shape: [1, high, wide][..].into(),
            steps: [1, down, wide][..].into(),
            dilations: [1; 3][..].into(),
            padding: vec![Padding { low: 0, high: 0, interior: 0 }; 3],
        };
        let x = Tensor::of(&case.array(dtype, &shape, Values::Whole(-8, 8)));
        let expected = Tensor::from_fn(
            dtype,
            &[5, (shape[1] - high) / down + 1, shape[2] / wide],
            |position| {
                let under = places(&x, &window, position).into_iter().map(|place| x.values[place]);
                under.reduce(|total, value| binary(Binary::Add, total, value)).unwrap()
            },
        );
        run([&x.to_array()], |b, [x]| b.window_fold(Fold::Sum, x, &window, dtype))
            .assert_equal(&expected);
    });
}

#[test]
fn window_scatter_adds_in_order_at_the_last_extreme() {
    check(400, |case| {
        let (dtype, (shape, window, positions)) =
            (case.dtype(|dtype| !dtype.is_complex()), window(case, 1));
        let (largest, values) =
            (case.pick(&[false, true]), case.pick(&[Values::Wild, Values::Whole(0, 1)]));
        let x = case.array(dtype, &shape, values);
        let [source, initial] =
            [&positions[..], &[]].map(|shape| case.array(dtype, shape, Values::Fractions));
        let [values, terms, start] = [&x, &source, &initial].map(Tensor::of);
        let mut expected = Tensor::from_fn(dtype.lane(), &shape, |_| start.values[0]);
        each_index(&positions, |position| {
            let (places, at) =
                (places(&values, &window, position), |place: &usize| values.values[*place]);
            let extreme = places
                .iter()
                .max_by(|a, b| if largest { rank(at(a), at(b)) } else { rank(at(b), at(a)) });
            if let Some(&place) = places.iter().rfind(|place| at(place).real().is_nan()).or(extreme)
            {
                expected.values[place] = cast(
                    binary(Binary::Add, expected.values[place], terms.at(position)),
                    dtype.lane(),
                );
            }
        });
        run([&x, &source, &initial], |b, args| b.window_scatter(args, largest, &window, dtype))
            .assert_identical(&expected.cast(dtype));
    });
}

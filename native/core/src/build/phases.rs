//! Convolution of a dilated input, without the products of the zeros between its elements.
//!
//! With a dilation of `d`, each result meets elements at every `d`-th tap only. Which taps those are
//! is its phase. The taps of a phase act as one more filter on the input as it is, and the phases'
//! results are then interleaved.

use std::ops::Range;

use super::{Builder, Conv, Padding, Window, inverse, join, pick};
use crate::{Axes, DType, Result, Scalar, Shape, Spec, Value};

/// With shorter sums along the axis, interleaving costs more than the zeros do.
const FEWEST_STEPS: usize = 16;
/// With fewer results for each filter, so does copying the kernel.
const FEWEST_RESULTS: f64 = 256.0;

/// One spatial axis of a convolution.
pub(super) struct Phases {
    axis: usize,
    count: usize,
    inputs: usize,
    results: usize,
    /// The first element that the first results read; negative in the padding.
    first: isize,
    /// How many results each phase has, and how many of the interleaved ones precede those wanted.
    places: usize,
    skipped: usize,
}

impl Phases {
    /// The first axis that gains. The shapes have their batch or filters first, and then channels.
    pub(super) fn find(conv: &Conv, input: &[usize], weights: &[usize]) -> Option<Self> {
        // How many results an axis has with steps of one.
        let span = |axis: usize| {
            let Padding { low, high, interior } = conv.padding[axis];
            let spread = (input[2 + axis] as i128 - 1) * (interior as i128 + 1);
            spread + low as i128 + high as i128 + 2 - weights[2 + axis] as i128
        };
        let mut axes = 0..input.len() - 2;
        let all_results =
            axes.clone().map(|axis| span(axis) as f64).product::<f64>() * input[0] as f64;
        if all_results < FEWEST_RESULTS || input.contains(&0) || weights.contains(&0) {
            return None;
        }
        axes.find_map(|axis| {
            let (Padding { low, interior, .. }, inputs, taps) =
                (conv.padding[axis], input[2 + axis], weights[2 + axis]);
            let (count, low, results) = (interior as i128 + 1, low as i128, span(axis));
            let suits = [conv.steps[axis], conv.kernel_dilations[axis]] == [1, 1]
                && (2..=results).contains(&count)
                && results.max(low.abs()) <= Spec::MAX_ELEMENTS as i128 / 4
                && weights[1] * taps >= FEWEST_STEPS;
            let skipped = suits.then(|| (count - 1 - low).rem_euclid(count) as usize)?;
            let (first, count, results) =
                ((count - 1 - low).div_euclid(count) as isize, count as usize, results as usize);
            let places = (skipped + results).div_ceil(count);
            (places < results).then_some(Self {
                axis,
                count,
                inputs,
                results,
                first,
                places,
                skipped,
            })
        })
    }
}

impl Builder {
    /// As [`Builder::conv`], for a checked call whose kernel has its filters first, and then channels.
    pub(super) fn conv_in_phases(
        &mut self,
        x: Value,
        kernel: Value,
        conv: &Conv,
        phases: &Phases,
        out_axes: &[usize],
        out: DType,
    ) -> Result<Value> {
        let &Phases { axis, count, inputs, results, first, places, skipped } = phases;
        let (rank, taps) = (out_axes.len(), self.spec(kernel).shape[2 + axis]);
        let groups = conv.feature_groups * conv.batch_groups;
        let (channel_axis, place_axis) = (out_axes[1], out_axes[2 + axis]);
        // A part has its channels split into groups and filters, and its phases right after its places.
        let phase_axis = place_axis + 1 + usize::from(place_axis > channel_axis);
        let filters = self.spec(kernel).shape[0] / groups;

        // A phase is named by its first tap, which falls as the place rises. The later phases may
        // have one tap more. They are done apart, since a tap of zero would spread an infinity.
        let mut parts = Vec::new();
        for (starts, length) in
            [(taps % count..count, taps / count), (0..taps % count, taps / count + 1)]
        {
            if starts.is_empty() || length == 0 {
                continue;
            }
            let mut plain = conv.clone();
            let high = first + (places + length - 1) as isize - inputs as isize;
            plain.padding[axis] = Padding { low: -first, high, interior: 0 };
            // The filters lie in memory as the product likes to read them.
            let order: Axes = match channel_axis == rank - 1 {
                true => (2..rank).chain([1, 0]).collect(),
                false => (0..rank).collect(),
            };
            plain.permutations[1] = inverse(&order).iter().map(|&i| i as isize).collect();
            let kernel = self.taps_of(kernel, phases, starts.clone(), length, groups, &order)?;
            let part = self.conv(x, kernel, &plain, out)?;

            let part = self.split_axis(part, channel_axis, &[groups, starts.len(), filters])?;
            let mut axes: Axes = (0..rank + 2).filter(|&i| i != channel_axis + 1).collect();
            axes.insert(phase_axis, channel_axis + 1);
            parts.push(self.permute(part, &axes));
        }
        let mut shape = self.shape(parts[0]);
        if taps < count {
            shape[phase_axis] = count - taps;
            parts.insert(0, self.full(Scalar::Integer(0), out, &shape)?);
        }
        let all = self.concatenate(&parts, phase_axis as isize, out)?;
        shape.remove(phase_axis);
        shape.remove(channel_axis);
        (shape[channel_axis], shape[place_axis]) = (groups * filters, places * count);
        let all = self.reshape(all, &shape)?;
        Ok(self.narrow(all, place_axis, skipped, results))
    }

    /// The kernel whose filters, in each group, are those of each phase in `starts`, last to first.
    /// Its axes are then put in `order`.
    fn taps_of(
        &mut self,
        kernel: Value,
        &Phases { axis, count, .. }: &Phases,
        starts: Range<usize>,
        length: usize,
        groups: usize,
        order: &[usize],
    ) -> Result<Value> {
        let (mut shape, axis) = (self.shape(kernel), 2 + axis);
        let ones = Shape::from_elem(1, shape.len());
        let mut window = Window {
            shape: ones.clone(),
            steps: ones.clone(),
            dilations: ones,
            padding: vec![Padding::default(); shape.len()],
        };
        (window.shape[axis], window.dilations[axis]) = (length, count);
        let kernel = self.narrow(kernel, axis, starts.start, starts.len() + (length - 1) * count);
        let zero = self.integer(0, self.dtype(kernel))?;
        let kernel = self.windows(kernel, zero, &window, self.dtype(kernel))?;
        let kernel = self.reshape(
            kernel,
            &join(&[&shape[..axis], &[starts.len()], &shape[axis + 1..], &[length]]),
        )?;
        let kernel = self.reverse(kernel, &[axis as isize])?;
        let kernel = self.split_axis(kernel, 0, &[groups, shape[0] / groups])?;
        let moved = |&i: &usize| match i {
            0 => Axes::from_slice(&[0, axis + 1, 1]),
            _ if i == axis => Axes::from_slice(&[shape.len() + 1]),
            _ => Axes::from_slice(&[i + 1]),
        };
        let kernel = self.permute(kernel, &order.iter().flat_map(moved).collect::<Axes>());
        (shape[0], shape[axis]) = (shape[0] * starts.len(), length);
        self.reshape(kernel, &pick(&shape, order))
    }

    fn split_axis(&mut self, x: Value, axis: usize, sizes: &[usize]) -> Result<Value> {
        let shape = self.shape(x);
        self.reshape(x, &join(&[&shape[..axis], sizes, &shape[axis + 1..]]))
    }
}

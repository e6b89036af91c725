//! Convolution, as a product with a view of the input's windows.

use super::phases::Phases;
use super::{Builder, Padding, Window, check_rank, inverse, join, pick, split_axes};
use crate::layout::Tuple;
use crate::{Axes, DType, Result, Shape, Value, ensure};

/// A convolution in Nx's terms. Input dilation is interior padding.
#[derive(Clone, Debug)]
pub struct Conv {
    pub steps: Axes,
    pub padding: Vec<Padding>,
    pub kernel_dilations: Axes,
    pub feature_groups: usize,
    pub batch_groups: usize,
    /// The axes of the input, kernel and output: batch or filter, channel, then spatial.
    pub permutations: [Vec<isize>; 3],
}

/// Up to so many filters in a group leave most of a vector idle.
const FEW_FILTERS: usize = 8;
const SHORTEST_LINE: usize = 12;

impl Conv {
    /// Whether vectors are better laid along lines of pixels than across the filters. Padding copies
    /// the input in any case, and can put its channels first as it does. The shapes are in the order
    /// of the permutations.
    fn is_better_in_planes(&self, input: &[usize], weights: &[usize]) -> bool {
        // With one filter in each group, the groups fill the vectors.
        let few = self.feature_groups.min(2)..=FEW_FILTERS;
        let line = input[input.len() - 1];
        few.contains(&(weights[0] / self.feature_groups))
            && self.batch_groups == 1
            && self.steps.iter().all(|&step| step == 1)
            && self
                .padding
                .iter()
                .any(|padding| padding.low.max(padding.high).max(padding.interior) > 0)
            && weights[2..].iter().any(|&taps| taps > 1)
            && line >= SHORTEST_LINE.max(weights[weights.len() - 1] + 1)
    }
}

impl Builder {
    pub fn conv(&mut self, x: Value, kernel: Value, conv: &Conv, out: DType) -> Result<Value> {
        let rank = self.rank(x);
        ensure!(
            rank >= 3,
            "the input needs a batch, a channel and a spatial axis, got {}",
            self.spec(x)
        );
        check_rank("kernel axes", self.rank(kernel), rank)?;
        let [x_axes, kernel_axes, out_axes] = conv.permutations.each_ref().map(|axes| {
            check_rank("permuted axes", axes.len(), rank)?;
            Ok(split_axes(axes, rank)?.0)
        });
        let (x_axes, kernel_axes, out_axes): (Axes, Axes, Axes) =
            (x_axes?, kernel_axes?, out_axes?);
        let kernel = self.factor_of(kernel, out.lane())?;
        let kernel = self.permute(kernel, &kernel_axes);
        let (input, weights) = (pick(&self.spec(x).shape, &x_axes), self.shape(kernel));
        let (filters, channels, field) = (weights[0], weights[1], &weights[2..]);
        let (by_feature, by_batch) = (conv.feature_groups, conv.batch_groups);
        let groups = by_feature.max(by_batch);
        ensure!(
            by_feature.min(by_batch) == 1
                && channels.checked_mul(by_feature) == Some(input[1])
                && input[0].is_multiple_of(by_batch)
                && filters.is_multiple_of(groups),
            "input {} and kernel {} do not fit {by_feature} feature and {by_batch} batch groups",
            Tuple(&input),
            Tuple(&weights)
        );

        for count in [conv.steps.len(), conv.padding.len(), conv.kernel_dilations.len()] {
            check_rank("spatial settings", count, rank - 2)?;
        }
        if let Some(phases) = Phases::find(conv, &input, &weights) {
            return self.conv_in_phases(x, kernel, conv, &phases, &out_axes, out);
        }

        let in_planes = conv.is_better_in_planes(&input, &weights);
        let (x, x_axes) =
            if in_planes { (self.permute(x, &x_axes), (0..rank).collect()) } else { (x, x_axes) };
        let patches = self.patches(x, &x_axes, field, conv, out)?;
        let places = Shape::from_slice(&self.spec(patches).shape[2..rank]);
        let (images, filters) = (input[0] / by_batch, filters / groups);
        let patches = self.reshape(
            patches,
            &join(&[&[by_batch, images, by_feature, channels], &places, field]),
        )?;
        let spatial = rank - 2;
        let run = |from: usize, count: usize| (from..from + count).collect::<Axes>();
        let (place_axes, field_axes) = (run(4, spatial), run(4 + spatial, spatial));

        // Each product writes its result in the order that the output asks for, unless it is made in
        // planes, or an image has too few places for a product of its own, as in the gradient of a kernel.
        let [place_count, taps] = [&places[..], field].map(|sizes| sizes.iter().product::<usize>());
        let channels_last =
            out_axes[1] == rank - 1 && !in_planes || place_count <= taps && images.min(filters) > 1;
        let result = if channels_last && groups > 1 && filters == 1 {
            // Each result is then a product of its own, and the groups can be the innermost axis.
            let order = join(&[&[1], &place_axes, &[0, 2], &field_axes, &[3]]);
            let patches = self.permute(patches, &order);
            let kernel =
                self.reshape(kernel, &join(&[&[by_batch, by_feature, channels], field]))?;
            let kernel = self.permute(kernel, &join(&[&[0, 1], &run(3, spatial), &[2]]));
            let kernel = self.broadcast(kernel, &self.shape(patches))?;
            let product = self.product(patches, kernel, spatial + 3, spatial + 1, out)?;
            let product = self.reshape(product, &join(&[&[images], &places, &[groups]]))?;
            self.permute(product, &join(&[&[0, rank - 1], &run(1, spatial)]))
        } else if channels_last {
            let mut rows: Axes = [0].into_iter().chain(2..rank).collect();
            rows.sort_by_key(|&axis| out_axes[axis]);
            let row_axes: Axes =
                rows.iter().map(|&axis| if axis == 0 { 1 } else { axis + 2 }).collect();
            let patches = self.permute(patches, &join(&[&[0, 2], &row_axes, &field_axes, &[3]]));
            let kernel =
                self.reshape(kernel, &join(&[&[by_batch, by_feature, filters, channels], field]))?;
            let kernel = self.permute(kernel, &join(&[&[0, 1], &place_axes, &[3, 2]]));
            let product = self.product(patches, kernel, 2, spatial + 1, out)?;
            let product = self.permute(product, &join(&[&run(2, spatial + 1), &[0, 1, rank + 1]]));
            let shape = join(&[&self.spec(product).shape[..rank - 1], &[groups * filters]]);
            let product = self.reshape(product, &shape)?;
            self.permute(product, &inverse(&join(&[&rows, &[1]])))
        } else {
            let patches = self.permute(patches, &join(&[&[1, 0, 2, 3], &field_axes, &place_axes]));
            let grouped = join(&[&[by_batch, by_feature, filters, channels], field]);
            let kernel = self.reshape(kernel, &grouped)?;
            let kernel = self.broadcast(kernel, &join(&[&[images], &grouped]))?;
            let product = self.product(kernel, patches, 3, spatial + 1, out)?;
            self.reshape(product, &join(&[&[images, groups * filters], &places]))?
        };
        Ok(self.permute(result, &inverse(&out_axes)))
    }

    /// A view of `x` as `[batch, channel, place.., field..]`. Padding keeps the axis order of `x`.
    fn patches(
        &mut self,
        x: Value,
        axes: &[usize],
        field: &[usize],
        conv: &Conv,
        out: DType,
    ) -> Result<Value> {
        let (rank, own_order) = (axes.len(), inverse(axes));
        let spread = |spatial: &[usize]| pick(&join(&[&[1, 1], spatial]), &own_order);
        let padding = own_order
            .iter()
            .map(|&i| i.checked_sub(2).map_or_else(Padding::default, |i| conv.padding[i]));
        let window = Window {
            shape: spread(field),
            steps: spread(&conv.steps),
            dilations: spread(&conv.kernel_dilations),
            padding: padding.collect(),
        };
        let x = self.factor_of(x, out.lane())?;
        let zero = self.integer(0, self.dtype(x))?;
        let windows = self.windows(x, zero, &window, self.dtype(x))?;
        let order: Axes = axes.iter().copied().chain(axes.iter().map(|axis| axis + rank)).collect();
        let windows = self.permute(windows, &order);
        self.reshape(windows, &join(&[&self.spec(windows).shape[..rank], field]))
    }
}

//! Every gather and scatter, as the one pair of kernels that an [`Indexing`] describes.

use std::iter::repeat_n;

use smallvec::smallvec;

use super::{Builder, axis_of, broadcast_shapes, check_broadcast, join, pick, split_axes};
use crate::graph::Values;
use crate::layout::Tuple;
use crate::op::Indexing;
use crate::{DType, Kernel, Kind, Result, Shape, Value, ensure};

/// What the API that was called says about indices.
#[derive(Clone, Copy, Debug)]
pub struct IndexRules {
    pub name: &'static str,
    /// Whether negative indices count from the end, or are out of range.
    pub from_end: bool,
}

impl Builder {
    pub fn take(
        &mut self,
        x: Value,
        indices: Value,
        axis: isize,
        rules: IndexRules,
    ) -> Result<Value> {
        let (source, listed) = (self.shape(x), self.shape(indices));
        let axis = axis_of(axis, source.len())?;
        let (before, after) = (&source[..axis], &source[axis + 1..]);
        let indices = self.index_argument(indices, &listed, after.len())?;
        let walks = (0..axis)
            .map(Some)
            .chain(repeat_n(None, listed.len()))
            .chain((axis + 1..source.len()).map(Some));
        let indexing = rules.indexing(join(&[before, &listed, after]), &[axis], walks);
        self.gather_kernel(indexing, x, &[indices])
    }

    pub fn take_along_axis(
        &mut self,
        x: Value,
        indices: Value,
        axis: isize,
        rules: IndexRules,
    ) -> Result<Value> {
        let indexing = self.along_axis(x, indices, axis, rules)?;
        let indices = self.index_argument(indices, &self.shape(indices), 0)?;
        self.gather_kernel(indexing, x, &[indices])
    }

    /// Puts, or adds, `values` at the elements that `take_along_axis` would read.
    pub fn scatter_along_axis(
        &mut self,
        [x, indices, values]: [Value; 3],
        axis: isize,
        add: bool,
        rules: IndexRules,
        out: DType,
    ) -> Result<Value> {
        let indexing = self.along_axis(x, indices, axis, rules)?;
        let indices = self.index_argument(indices, &self.shape(indices), 0)?;
        self.scatter_kernel(indexing, [x, values], &[indices], add, out)
    }

    /// The last axis of `indices` holds coordinates along `axes`; the other axes come whole.
    pub fn gather(
        &mut self,
        x: Value,
        indices: Value,
        axes: &[isize],
        rules: IndexRules,
    ) -> Result<Value> {
        let (indexing, coordinates) = self.by_coordinates(x, indices, axes, rules)?;
        self.gather_kernel(indexing, x, &coordinates)
    }

    /// Puts, or adds, `updates` at the elements that `gather` would read.
    pub fn scatter(
        &mut self,
        [x, indices, updates]: [Value; 3],
        axes: &[isize],
        add: bool,
        rules: IndexRules,
        out: DType,
    ) -> Result<Value> {
        let (indexing, coordinates) = self.by_coordinates(x, indices, axes, rules)?;
        let is_whole = indexing.axes.iter().copied().eq(0..self.rank(x))
            && self.shape(updates) == indexing.shape;
        if is_whole && let Some((axis, along)) = self.spelled_out_along_axis(x, indices) {
            let updates = self.reshape(updates, &self.shape(along))?;
            return self.scatter_along_axis([x, along, updates], axis as isize, add, rules, out);
        }
        self.scatter_kernel(indexing, [x, updates], &coordinates, add, out)
    }

    fn along_axis(
        &self,
        x: Value,
        indices: Value,
        axis: isize,
        rules: IndexRules,
    ) -> Result<Indexing> {
        let (mut source, listed) = (self.shape(x), &self.spec(indices).shape);
        let axis = axis_of(axis, source.len())?;
        ensure!(
            listed.len() == source.len(),
            "indices of shape {} must have the rank of the array, of shape {}",
            Tuple(listed),
            Tuple(&source)
        );
        source[axis] = 1;
        let shape = broadcast_shapes([&source[..], listed]).map_err(|_| {
            let source = Tuple(&self.spec(x).shape);
            crate::invalid!(
                "indices of shape {} do not match shape {source} beside axis {axis}",
                Tuple(listed)
            )
        })?;
        Ok(rules.indexing(shape, &[axis], (0..source.len()).map(|i| (source[i] != 1).then_some(i))))
    }

    fn by_coordinates(
        &mut self,
        x: Value,
        indices: Value,
        axes: &[isize],
        rules: IndexRules,
    ) -> Result<(Indexing, Values)> {
        let (source, mut listed) = (self.shape(x), self.shape(indices));
        let (axes, whole) = split_axes(axes, source.len())?;
        ensure!(
            !axes.is_empty() && listed.pop() == Some(axes.len()),
            "indices of shape {} do not end in one coordinate for each of the axes {:?}",
            Tuple(&self.spec(indices).shape),
            &axes[..]
        );
        let coordinates = (0..axes.len()).map(|i| {
            let coordinate = self.narrow(indices, listed.len(), i, 1);
            self.index_argument(coordinate, &listed, whole.len())
        });
        let coordinates = coordinates.collect::<Result<_>>()?;
        let walks = repeat_n(None, listed.len()).chain(whole.iter().copied().map(Some));
        Ok((rules.indexing(join(&[&listed, &pick(&source, &whole)]), &axes, walks), coordinates))
    }

    /// Indices in a type that kernels read, of `shape` followed by `trailing` ones.
    fn index_argument(
        &mut self,
        indices: Value,
        shape: &[usize],
        trailing: usize,
    ) -> Result<Value> {
        let dtype = self.dtype(indices);
        ensure!(dtype.is_integer(), "indices must be integers, got type {dtype}");
        let indices =
            self.cast(indices, if dtype == DType::U32 { DType::S64 } else { dtype.lane() })?;
        self.reshape(
            indices,
            &shape.iter().copied().chain(repeat_n(1, trailing)).collect::<Shape>(),
        )
    }

    fn gather_kernel(&mut self, indexing: Indexing, x: Value, indices: &[Value]) -> Result<Value> {
        let (mut args, shape): (Values, _) = (smallvec![x], indexing.shape.clone());
        args.extend_from_slice(indices);
        self.kernel(Kernel::Gather(indexing), &args, self.dtype(x), &shape)
    }

    fn scatter_kernel(
        &mut self,
        indexing: Indexing,
        [x, updates]: [Value; 2],
        indices: &[Value],
        add: bool,
        out: DType,
    ) -> Result<Value> {
        check_broadcast(&self.spec(updates).shape, &indexing.shape)?;
        if crate::Spec::new(out, &indexing.shape)?.size() == 0 {
            return self.cast(x, out);
        }
        let empty = indexing.axes.iter().find(|&&axis| self.spec(x).shape[axis] == 0);
        ensure!(
            empty.is_none(),
            "every index is out of bounds for axis {} with size 0",
            empty.unwrap_or(&0)
        );
        let sums_in_lane = add && (out.kind() == Kind::Float || out.bits() < 8);
        let dtype = if sums_in_lane { out.lane() } else { out };
        let mut args: Values = smallvec![self.cast(x, dtype)?, self.cast(updates, dtype)?];
        args.extend_from_slice(indices);
        let result =
            self.kernel(Kernel::Scatter { indexing, add }, &args, dtype, &self.shape(x))?;
        self.cast(result, out)
    }
}

impl IndexRules {
    fn indexing(
        self,
        shape: Shape,
        axes: &[usize],
        walks: impl Iterator<Item = Option<usize>>,
    ) -> Indexing {
        let Self { name, from_end } = self;
        Indexing { name, shape, axes: axes.into(), walks: walks.collect(), from_end }
    }
}

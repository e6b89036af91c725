//! Layouts of layouts. An outer layout addresses the row-major positions of an inner one's
//! elements, which lets one layout stand for a whole chain of views.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::layout::Strides;
use crate::{Layout, Shape};

/// The size and stride of each axis, outermost first.
type Runs = SmallVec<[(usize, isize); 6]>;

/// A range of indices along each axis.
pub(crate) type Region = SmallVec<[Range<usize>; 5]>;

impl Layout {
    /// What `outer`, which is not empty, shows of this layout, if strides can express that.
    pub(crate) fn through(&self, outer: &Self) -> Option<Self> {
        if self.is_row_major() {
            return Some(Self { offset: self.offset + outer.offset, ..outer.clone() });
        }
        let (offset, strides, _) = outer.trace(&self.runs())?;
        Some(Self {
            offset: self.offset.wrapping_add_signed(offset),
            shape: outer.shape.clone(),
            strides,
        })
    }

    /// The part of an array of `shape` that this outer layout reads, provided that it never steps
    /// from the end of an axis to its start. If so, it can be applied to any inner layout.
    pub(crate) fn region_in(&self, shape: &[usize]) -> Option<Region> {
        Some(self.trace(&shape.iter().map(|&size| (size, 0)).collect::<Runs>())?.2)
    }

    /// The same elements of an array of `shape`, once that is cut down to a `region` holding them.
    pub(crate) fn within(&self, shape: &[usize], region: &Region) -> Self {
        let cut = Self::dense(&region.iter().map(Range::len).collect::<Shape>());
        let runs: Runs = shape.iter().copied().zip(cut.strides.iter().copied()).collect();
        let (offset, strides, _) = self.trace(&runs).expect("a layout that has a region");
        let skipped: usize =
            region.iter().zip(&cut.strides).map(|(range, &step)| range.start * step as usize).sum();
        Self { offset: offset as usize - skipped, shape: self.shape.clone(), strides }
    }

    /// The axes, with neighbours joined where they are walked as one.
    fn runs(&self) -> Runs {
        let mut runs = Runs::new();
        for (size, stride) in self.axes().filter(|&(size, _)| size != 1) {
            match runs.last_mut() {
                Some(outer) if outer.1 == stride * size as isize => {
                    *outer = (outer.0 * size, stride)
                }
                _ => runs.push((size, stride)),
            }
        }
        runs
    }

    pub(crate) fn run_sizes(&self) -> Shape {
        self.runs().into_iter().map(|(size, _)| size).collect()
    }

    /// For each axis of this outer layout, the sizes that it splits into, as far as it can, so
    /// that none crosses an axis of the `inner` shape.
    pub(crate) fn pieces(&self, inner: &[usize]) -> Vec<Shape> {
        let split = |(mut size, stride): (usize, isize)| {
            let (mut pieces, mut stride, mut boundary) =
                (Shape::new(), stride.unsigned_abs(), 1usize);
            for length in inner.iter().rev() {
                boundary *= length;
                let piece = if boundary.is_multiple_of(stride) { boundary / stride } else { 1 };
                if 1 < piece && piece < size && size.is_multiple_of(piece) {
                    pieces.insert(0, piece);
                    (size, stride) = (size / piece, boundary);
                }
            }
            pieces.insert(0, size);
            pieces
        };
        self.axes().map(split).collect()
    }

    /// Splits the offset and each stride into steps along `runs`. Gives the offset and strides
    /// that those steps make, and the indices that they reach, unless one would have to carry.
    fn trace(&self, runs: &[(usize, isize)]) -> Option<(isize, Strides, Region)> {
        let (mut offset, mut strides): (_, Strides) = (0, smallvec![0; self.shape.len()]);
        let mut left: Strides =
            self.axes().map(|(size, stride)| if size > 1 { stride } else { 0 }).collect();
        let (mut position, mut region) = (self.offset as isize, Region::new());
        let mut unit = runs.iter().map(|&(size, _)| size as isize).product::<isize>();
        for &(size, stride) in runs {
            unit /= size as isize;
            let start = take_multiples(&mut position, unit);
            let (mut low, mut high) = (start, start);
            offset += start * stride;
            for ((left, own), &count) in left.iter_mut().zip(&mut strides).zip(&self.shape) {
                let step = take_multiples(left, unit);
                *own += step * stride;
                *(if step < 0 { &mut low } else { &mut high }) += step * (count as isize - 1);
            }
            if low < 0 || high >= size as isize {
                return None;
            }
            region.push(low as usize..high as usize + 1);
        }
        Some((offset, strides, region))
    }

    /// Whether the layout reaches each of the first `size` positions, and no other.
    pub(crate) fn covers(&self, size: usize) -> bool {
        let moving = self.axes().filter(|&(count, stride)| count > 1 && stride != 0);
        let mut axes: SmallVec<[_; 6]> =
            moving.map(|(count, stride)| (stride.unsigned_abs(), count)).collect();
        axes.sort_unstable();
        axes.into_iter()
            .try_fold(1, |reach, (stride, count)| (stride == reach).then_some(reach * count))
            == Some(size)
    }
}

fn take_multiples(amount: &mut isize, unit: isize) -> isize {
    let multiples = if amount.abs() < unit { 0 } else { *amount / unit };
    *amount -= multiples * unit;
    multiples
}

//! Where an array's elements sit in its buffer.

use std::cmp::Reverse;
use std::fmt;

use smallvec::{SmallVec, smallvec};

use crate::op::{Span, View};

pub type Shape = SmallVec<[usize; 5]>;
pub type Axes = SmallVec<[usize; 5]>;
pub type Strides = SmallVec<[isize; 5]>;

/// Offset and strides count elements.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub offset: usize,
    pub shape: Shape,
    pub strides: Strides,
}

/// `SmallVec` clones element by element, which is several times slower.
impl Clone for Layout {
    #[inline(always)]
    fn clone(&self) -> Self {
        if self.shape.spilled() || self.strides.spilled() {
            return Self {
                offset: self.offset,
                shape: copied(&self.shape),
                strides: copied(&self.strides),
            };
        }
        // SAFETY: it is only numbers, since nothing has spilled to the heap.
        unsafe { std::ptr::read(self) }
    }
}

#[inline]
fn copied<T: Copy + Default>(items: &[T]) -> SmallVec<[T; 5]> {
    if items.len() > 5 {
        return SmallVec::from_slice(items);
    }
    let inline = std::array::from_fn(|i| items.get(i).copied().unwrap_or_default());
    SmallVec::from_buf_and_len(inline, items.len())
}

/// Prints a shape as an Elixir tuple.
pub struct Tuple<'a>(pub &'a [usize]);

impl fmt::Display for Tuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self.0.iter().map(usize::to_string).collect();
        write!(f, "{{{}}}", sizes.join(", "))
    }
}

pub fn inverse(permutation: &[usize]) -> Axes {
    let mut inverse: Axes = smallvec![0; permutation.len()];
    for (i, &axis) in permutation.iter().enumerate() {
        inverse[axis] = i;
    }
    inverse
}

impl Layout {
    /// Row-major from the start of the buffer.
    #[inline(always)]
    pub fn dense(shape: &[usize]) -> Self {
        let mut strides: Strides = match shape.len() {
            rank @ ..=5 => SmallVec::from_buf_and_len([0; 5], rank),
            rank => smallvec![0; rank],
        };
        let mut step = 1;
        for (stride, &size) in strides.iter_mut().zip(shape).rev() {
            *stride = step;
            step *= size.max(1) as isize;
        }
        Self { offset: 0, shape: copied(shape), strides }
    }

    /// The axes, from the longest stride to the shortest.
    pub fn memory_order(&self) -> Axes {
        let mut axes: Axes = (0..self.shape.len()).collect();
        axes.sort_by_key(|&axis| Reverse(self.strides[axis].unsigned_abs()));
        axes
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    pub fn is_row_major(&self) -> bool {
        is_packed(self.axes().rev()) || self.size() == 0
    }

    pub fn is_column_major(&self) -> bool {
        is_packed(self.axes()) || self.size() == 0
    }

    pub fn is_broadcast(&self) -> bool {
        self.axes().any(|(size, stride)| size > 1 && stride == 0)
    }

    /// The layout with each broadcast axis cut to one element.
    pub fn without_broadcast(&self) -> Self {
        let shape = self.axes().map(|(size, stride)| if stride == 0 { size.min(1) } else { size });
        Self { shape: shape.collect(), ..self.clone() }
    }

    /// The stride along `axis` of a `rank`-axis space that this layout is broadcast to.
    #[inline]
    pub fn stride_in(&self, rank: usize, axis: usize) -> isize {
        match (axis + self.shape.len()).checked_sub(rank) {
            Some(own) if self.shape[own] != 1 => self.strides[own],
            _ => 0,
        }
    }

    /// The layout that shows a checked `view` with the given result shape, if one exists.
    pub(crate) fn viewed(&self, view: &View, shape: &[usize]) -> Option<Self> {
        if shape.contains(&0) {
            return Some(Self::dense(shape));
        }
        let mut offset = self.offset;
        let strides = match view {
            View::Strided { offset, strides } => {
                return self.through(&Self {
                    offset: *offset,
                    shape: shape.into(),
                    strides: strides.clone(),
                });
            }
            View::Reshape | View::Bitcast => self.reshaped_strides(shape)?,
            View::Transpose(axes) => axes.iter().map(|&axis| self.strides[axis]).collect(),
            View::Broadcast => (0..shape.len()).map(|i| self.stride_in(shape.len(), i)).collect(),
            View::Slice(spans) => (spans.iter().zip(&self.strides))
                .map(|(&Span { start, step }, &stride)| {
                    offset = offset.wrapping_add_signed(start as isize * stride);
                    step * stride
                })
                .collect(),
            View::Windows { steps, dilations } => (steps.iter().zip(&self.strides))
                .chain(dilations.iter().zip(&self.strides))
                .map(|(&step, &stride)| step as isize * stride)
                .collect(),
        };
        Some(Self { offset, shape: Shape::from_slice(shape), strides })
    }

    fn reshaped_strides(&self, shape: &[usize]) -> Option<Strides> {
        let mut strides: Strides = smallvec![0; shape.len()];
        let mut old = self.axes().rev().filter(|&(size, _)| size != 1);
        // `left` elements, `step` apart, remain of the run of old axes being divided up.
        let (mut left, mut step) = (1, 1);
        for (stride, &size) in strides.iter_mut().zip(shape).rev() {
            while left % size != 0 {
                let (more, more_step) = old.next()?;
                if left == 1 {
                    step = more_step;
                } else if more_step != step * left as isize {
                    return None;
                }
                left *= more;
            }
            *stride = step;
            (left, step) = (left / size, step * size as isize);
        }
        Some(strides)
    }

    /// The same bytes as elements of another width, rescaling the last axis, if they line up.
    pub(crate) fn rescaled(&self, from: usize, to: usize, shape: &[usize]) -> Option<Self> {
        let last = shape.len() - 1;
        let rescale = |n: isize| {
            let bytes = n * from as isize;
            (bytes % to as isize == 0).then_some(bytes / to as isize)
        };
        if self.shape[last] > 1 && self.strides[last] != 1 {
            return None;
        }
        let outer = self.strides[..last].iter().map(|&stride| rescale(stride));
        Some(Self {
            offset: rescale(self.offset as isize)? as usize,
            shape: Shape::from_slice(shape),
            strides: outer.chain([Some(1)]).collect::<Option<_>>()?,
        })
    }
}

fn is_packed(innermost_first: impl Iterator<Item = (usize, isize)>) -> bool {
    let mut expected = 1;
    innermost_first.filter(|&(size, _)| size != 1).all(|(size, stride)| {
        let packed = stride == expected;
        expected *= size as isize;
        packed
    })
}

/// One axis of an iteration space, with each operand's stride along it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dim {
    pub size: usize,
    pub strides: SmallVec<[isize; 4]>,
}

pub type Dims = SmallVec<[Dim; 4]>;

impl Dim {
    /// `axis` of the space `shape`, which every operand is broadcast to.
    pub fn of<'a>(
        shape: &[usize],
        axis: usize,
        operands: impl IntoIterator<Item = &'a Layout>,
    ) -> Self {
        let strides = operands.into_iter().map(|layout| layout.stride_in(shape.len(), axis));
        Self { size: shape[axis], strides: strides.collect() }
    }

    pub fn unit(operands: usize) -> Self {
        Self { size: 1, strides: smallvec![0; operands] }
    }
}

/// Drops axes of one element and joins neighbours that every operand walks as one.
pub fn merge(dims: impl IntoIterator<Item = Dim>) -> Dims {
    let mut merged = Dims::new();
    for dim in dims.into_iter().filter(|dim| dim.size != 1) {
        let continues = |outer: &Dim| {
            outer.strides.iter().zip(&dim.strides).all(|(&o, &i)| o == i * dim.size as isize)
        };
        match merged.last_mut() {
            Some(outer) if continues(outer) => *outer = Dim { size: outer.size * dim.size, ..dim },
            _ => merged.push(dim),
        }
    }
    merged
}

//! Takes the weights to the method's basis, in the order that the innermost loop reads them in.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tenrec_core::{Array, DType, Result, Spec};

use super::{POINTS, load, range, store, transforms};
use crate::dot::pack::{Block, GROUP, pack};
use crate::dot::product::Operand;
use crate::dot::vector::{Vector, by_vector, widths};
use crate::scratch::Scratch;
use crate::workers::{Shared, Workers};

/// Channels whose weights are packed together.
const CHANNELS: usize = 16;
const NANOS_PER_FILTER_AND_CHANNEL: f64 = 4.0;

/// `[panel, point, channel, filter in the panel]`, if the weights suit.
pub fn transformed(workers: &Workers, weights: &Array) -> Result<Option<Array>> {
    let (channels, filters) = (weights.shape()[2], weights.shape()[3]);
    let width = widths(DType::F32)[1];
    let (panels, groups) = (filters.div_ceil(width), channels.div_ceil(CHANNELS));
    let stride = point_stride(channels);
    let result =
        workers.cx.allocate(&Spec::new(DType::F32, &[panels, POINTS, stride / width, width])?)?;
    let (to, suit) = (Shared::new(result.address().cast::<f32>()), AtomicBool::new(true));
    let nanos = (channels * filters) as f64 * NANOS_PER_FILTER_AND_CHANNEL;
    workers.ranges(panels * groups, nanos, |tasks| {
        let mut transformer = Transformer::new(weights)?;
        for task in tasks {
            let (panel, first) = (task / groups, task % groups * CHANNELS);
            let to = to.get().wrapping_add(panel * POINTS * stride);
            // SAFETY: this part of the result is this task's alone.
            if !unsafe { transformer.run(panel, first..channels.min(first + CHANNELS), to) } {
                suit.store(false, Relaxed);
            }
        }
        Ok(())
    })?;
    Ok(suit.into_inner().then_some(result))
}

/// The floats of one point of a panel. A spare channel keeps the points from competing for the
/// same cache sets.
pub fn point_stride(channels: usize) -> usize {
    (channels + 1) * widths(DType::F32)[1]
}

pub struct Transformer<'a> {
    /// `[y, x, channel, filter]`.
    weights: &'a Array,
    packed: Scratch,
    depth: [isize; 9 * CHANNELS],
    across: Vec<isize>,
}

impl<'a> Transformer<'a> {
    pub fn new(weights: &'a Array) -> Result<Self> {
        let (strides, width) = (&weights.layout().strides, widths(DType::F32)[1]);
        let depth = std::array::from_fn(|k| {
            (0..3).map(|axis| [k / 3 % 3, k % 3, k / 9][axis] as isize * strides[axis]).sum()
        });
        let packed = Scratch::new(9 * CHANNELS * width * size_of::<f32>())?;
        Ok(Self { weights, packed, depth, across: vec![0; width] })
    }

    /// Writes some channels of `[point, channel, filter in the panel]`, and returns whether these weights suit.
    ///
    /// # Safety
    /// The weights have the panel and the channels, and `to` has room for a whole panel.
    pub unsafe fn run(&mut self, panel: usize, channels: Range<usize>, to: *mut f32) -> bool {
        let (strides, filters) = (&self.weights.layout().strides, self.weights.shape()[3]);
        let (width, packed, mut suit) = (self.across.len(), self.packed.address::<f32>(), true);
        let stride = point_stride(self.weights.shape()[2]);
        // Filters past the last repeat it, since zeros would not suit.
        for (filter, offset) in (panel * width..).zip(&mut self.across) {
            *offset = filter.min(filters - 1) as isize * strides[3];
        }
        for first in channels.clone().step_by(CHANNELS) {
            let count = CHANNELS.min(channels.end - first);
            let block = Block {
                from: Operand::of(self.weights).at(first as isize * strides[2]),
                depth: &self.depth[..9 * count],
                across: &self.across,
                period: 1,
            };
            // SAFETY: passed on from the caller, and the scratch fits a block.
            unsafe {
                pack(packed.cast(), width, width.max(GROUP), block);
                let taps = std::slice::from_raw_parts(packed, 9 * count * width);
                by_vector!(V of f32 => V::enable(#[inline(always)] |_| {
                    suit &= range::weights_suit(taps);
                    transform::<V>(taps, to.add(first * width), stride);
                }));
            }
        }
        suit
    }
}

/// # Safety
/// The processor has the level of `V`, and each point of `to` has room for a ninth of `taps`.
#[inline(always)]
unsafe fn transform<V: Vector<Number = f32>>(taps: &[f32], to: *mut f32, point_stride: usize) {
    let width = V::LANES * V::WIDEST;
    for (channel, taps) in taps.chunks_exact(9 * width).enumerate() {
        for col in (0..width).step_by(V::LANES) {
            // SAFETY: passed on from the caller.
            unsafe {
                let square = load(|y, x| taps.as_ptr().add((3 * y + x) * width + col));
                let to = to.add(channel * width + col);
                store::<V, 4>(transforms::of_weights(square), |y, x| {
                    to.add((4 * y + x) * point_stride)
                });
            }
        }
    }
}

//! Takes a few tiles at a time from pixels to results, within the second-level cache.

use std::ops::Range;

use tenrec_core::{Array, Result};

use super::find::MOST_CHANNELS;
use super::{POINTS, load, store, transforms};
use crate::dot::panel::{self, MOST_ROWS, Panels, Sums};
use crate::dot::product::parts;
use crate::dot::vector::{Vector, by_vector};
use crate::scratch::Scratch;
use crate::simd::prefetch;
use crate::workers::Workers;

/// Tiles and filters in one task. Both are multiples of any kernel's.
const TILES: usize = 30;
const FILTERS: usize = 64;
/// Floats between rows that would otherwise compete for the same cache sets.
const GAP: usize = 16;
/// Floats from one tile's products to the next's.
const PRODUCTS: usize = POINTS * FILTERS + GAP;

pub struct Tiles<'a> {
    images: &'a Array,
    weights: &'a Array,
    out: &'a Array,
    /// The result's.
    shape: [usize; 4],
    channels: usize,
}

impl<'a> Tiles<'a> {
    pub fn new(images: &'a Array, weights: &'a Array, out: &'a Array, shape: [usize; 4]) -> Self {
        Self { images, weights, out, shape, channels: images.shape()[3] }
    }

    /// # Safety
    /// As for [`super::run`], with the channels of the images adjoining.
    pub unsafe fn run(&self, workers: &Workers) -> Result<()> {
        let [images, height, width, filters] = self.shape;
        let count = images * height.div_ceil(2) * width.div_ceil(2);
        let (strips, blocks) = (count.div_ceil(MOST_ROWS), filters.div_ceil(FILTERS));
        let groups = count.div_ceil(TILES);
        let nanos = (count * POINTS * self.channels * filters) as f64 / 40.0;
        workers.ranges(groups * blocks, nanos, |tasks| {
            let floats = TILES * (self.pixels_stride() + PRODUCTS);
            let mut scratch = Scratch::new(floats * size_of::<f32>())?;
            let products = scratch.address::<f32>();
            let pixels = products.wrapping_add(TILES * PRODUCTS);
            for task in tasks.clone() {
                let (group, block) = (task / blocks, task % blocks);
                let edge = |group: usize| count.min(strips * group / groups * MOST_ROWS);
                let tiles = edge(group)..edge(group + 1);
                let cols = block * FILTERS..filters.min((block + 1) * FILTERS);
                // SAFETY: tasks cover different results, and the scratch fits a whole group.
                by_vector!(V => unsafe { V::enable(#[inline(always)] |_| {
                    if block == 0 || task == tasks.start {
                        self.read::<V>(tiles.clone(), pixels);
                    }
                    self.multiply::<V>(tiles.len(), cols.clone(), pixels, products);
                    self.write::<V>(tiles, cols, products);
                }) });
            }
            Ok(())
        })
    }

    fn point_stride(&self) -> usize {
        self.channels.next_multiple_of(GAP) + GAP
    }

    fn pixels_stride(&self) -> usize {
        POINTS * self.point_stride() + GAP
    }

    /// The image, y and x of a tile's first result.
    #[inline(always)]
    fn corner(&self, tile: usize) -> [usize; 3] {
        let [down, across] = [1, 2].map(|axis| self.shape[axis].div_ceil(2));
        [tile / across / down, tile / across % down * 2, tile % across * 2]
    }

    /// # Safety
    /// The processor has the level of `V`, and `to` has room for the tiles.
    #[inline(always)]
    unsafe fn read<V: Vector>(&self, tiles: Range<usize>, to: *mut f32) {
        let (strides, point_stride) = (&self.images.layout().strides, self.point_stride());
        for (i, tile) in tiles.enumerate() {
            let [image, y, x] = self.corner(tile);
            // A tile that overhangs reads its last line twice, for results that are dropped.
            let lines = |axis: usize, first: usize| {
                [0, 1, 2, 3].map(|i| (first + i).min(self.shape[axis] + 1) as isize * strides[axis])
            };
            let (rows, cols, ahead) = (lines(1, y), lines(2, x), 4 * strides[2]);
            // SAFETY: these pixels are the image's, and the last vector ends with the channels.
            unsafe {
                let from = self.images.address().cast::<f32>().offset(image as isize * strides[0]);
                for channel in (0..self.channels).step_by(V::LANES) {
                    let channel = channel.min(self.channels - V::LANES);
                    let at = |y: usize, x: usize| from.add(channel).offset(rows[y] + cols[x]);
                    for (y, x) in [(2, 2), (2, 3), (3, 2), (3, 3)] {
                        prefetch(at(y, x).wrapping_offset(ahead));
                    }
                    let points = transforms::of_pixels::<V>(load(|y, x| at(y, x)));
                    let to = to.add(i * self.pixels_stride() + channel);
                    store(points, |y, x| to.add((4 * y + x) * point_stride));
                }
            }
        }
    }

    /// # Safety
    /// The processor has the level of `V`, and both pointers are valid for `count` tiles.
    #[inline(always)]
    unsafe fn multiply<V: Vector>(
        &self,
        count: usize,
        cols: Range<usize>,
        pixels: *mut f32,
        products: *mut f32,
    ) {
        let steps: &[isize; MOST_CHANNELS] = &const { panel::multiples(1) };
        let (width, strides) = (V::LANES * V::WIDEST, &self.weights.layout().strides);
        let in_runs = panel::is_in_runs(&steps[..self.channels]);
        for point in 0..POINTS {
            let first = (cols.start / width) as isize * strides[0] + point as isize * strides[1];
            for strip in parts(0..count, MOST_ROWS, 1) {
                let row =
                    |i| (strip.start + i) * self.pixels_stride() + point * self.point_stride();
                let panels = Panels {
                    a: std::array::from_fn(|i| pixels.wrapping_add(row(i)).cast_const()),
                    depth: &steps[..self.channels],
                    b: self.weights.address().cast::<f32>().wrapping_offset(first).cast(),
                    b_step: width as isize,
                    b_panel: strides[0],
                    b_ahead: if strip.end == count { strides[1] } else { 8 * width as isize },
                    count: cols.len().div_ceil(width),
                    from: None,
                    to: Sums { start: products, stride: PRODUCTS }.at(strip.start, point * FILTERS),
                };
                // Only the kernel of single steps heeds `b_ahead`, which the last strip needs.
                let kernel =
                    panel::for_packed::<V>(strip.len(), V::WIDEST, in_runs && strip.end < count);
                // SAFETY: passed on from the caller; the weights are padded to whole panels.
                unsafe { kernel(&panels) };
            }
        }
    }

    /// # Safety
    /// As for [`Self::multiply`], and nothing else uses these results.
    #[inline(always)]
    unsafe fn write<V: Vector>(
        &self,
        tiles: Range<usize>,
        cols: Range<usize>,
        products: *const f32,
    ) {
        let [_, height, width, filters] = self.shape;
        // SAFETY: results past the image's edge go to `spare`, and those past the last filter are cut.
        unsafe {
            let mut spare = [0.0; FILTERS];
            let spare = spare.as_mut_ptr();
            for (i, tile) in tiles.enumerate() {
                let [image, y, x] = self.corner(tile);
                let place = |down: usize, across: usize| {
                    let position = ((image * height + y + down) * width + x + across) * filters;
                    let to = self.out.address().cast::<f32>().wrapping_add(position + cols.start);
                    if y + down < height && x + across < width { to } else { spare }
                };
                let places = [[place(0, 0), place(0, 1)], [place(1, 0), place(1, 1)]];
                for col in (0..cols.len()).step_by(V::LANES) {
                    let from = products.add(i * PRODUCTS + col);
                    let results =
                        transforms::of_products::<V>(load(|y, x| from.add((4 * y + x) * FILTERS)));
                    for (&to, result) in places.as_flattened().iter().zip(results.as_flattened()) {
                        prefetch(to.wrapping_add(4 * filters + col));
                        if col + V::LANES <= cols.len() {
                            result.store(to.add(col));
                        } else {
                            to.add(col).copy_from_nonoverlapping(
                                (&raw const *result).cast(),
                                cols.len() - col,
                            );
                        }
                    }
                }
            }
        }
    }
}

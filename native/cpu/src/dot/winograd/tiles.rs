//! Takes a few tiles at a time from pixels to results, within the second-level cache.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tenrec_core::{Array, Result};

use super::find::MOST_CHANNELS;
use super::weights::{Transformer, point_stride};
use super::{POINTS, load, store, transforms};
use crate::dot::epilogue::{Epilogue, Finisher};
use crate::dot::panel::{self, MOST_ROWS, Panels, Sums};
use crate::dot::product::parts;
use crate::dot::vector::{Vector, by_vector};
use crate::scratch::Scratch;
use crate::simd::prefetch;
use crate::tile::{self, Extent, Tile};
use crate::workers::Workers;

/// Filters and tiles in one task. Both are multiples of any kernel's.
const FILTERS: usize = 64;
const TILES: usize = 30;
/// The same where weights are transformed as they are needed.
const SHARING_TILES: usize = 66;
/// Floats between rows that would otherwise compete for the same cache sets.
const GAP: usize = 16;
/// Floats from one tile's products to the next's.
const PRODUCTS: usize = POINTS * FILTERS + GAP;

pub struct Tiles<'a> {
    images: &'a Array,
    /// Its matrices are the lines of the result, as `[x, filter]`.
    epilogue: &'a Epilogue<'a>,
    /// The result's.
    shape: [usize; 4],
    channels: usize,
}

/// Tiles that lie side by side.
#[derive(Clone, Copy)]
struct Row {
    /// How many of the group's tiles come before it.
    place: usize,
    count: usize,
    /// The image, y and x of its first result.
    corner: [usize; 3],
}

/// Tiles that are multiplied together.
#[derive(Clone, Copy)]
struct Group {
    count: usize,
    pixels: *mut f32,
    products: *mut f32,
}

/// Transformed weights, with the floats from one panel and from one point to the next.
#[derive(Clone, Copy)]
struct Weights {
    start: *mut f32,
    panel: isize,
    point: isize,
}

impl<'a> Tiles<'a> {
    pub fn new(images: &'a Array, epilogue: &'a Epilogue<'a>, shape: [usize; 4]) -> Self {
        Self { images, epilogue, shape, channels: images.shape()[3] }
    }

    /// With `weights` that are transformed.
    ///
    /// # Safety
    /// As for [`super::run`].
    pub unsafe fn run(&self, workers: &Workers, weights: &Array) -> Result<()> {
        let strides = &weights.layout().strides;
        workers.ranges(self.tasks(TILES), self.nanos(), |tasks| {
            // SAFETY: tasks cover different results, and the weights have all their panels.
            by_vector!(V of f32 => unsafe {
                self.work::<V>(TILES, tasks, |group, cols| {
                    let panel = (cols.start / (V::LANES * V::WIDEST)) as isize;
                    let start = weights.address().cast::<f32>().offset(panel * strides[0]);
                    let weights = Weights { start, panel: strides[0], point: strides[1] };
                    self.multiply::<V>(group, 0..cols.len(), weights);
                    true
                })
            })
        })
    }

    /// Transforms the weights a panel at a time, for use while they are in the cache, and returns
    /// whether they suit.
    ///
    /// # Safety
    /// As for [`super::run`].
    pub unsafe fn run_by_filters(&self, workers: &Workers, weights: &Array) -> Result<bool> {
        let (count, suit) = (self.tasks(SHARING_TILES), AtomicBool::new(true));
        // Each share transforms the pixels again.
        let shares = count.min(workers.threads_for(self.nanos()));
        let stride = point_stride(self.channels);
        workers.each(shares, self.nanos(), |share| {
            let mut transformer = Transformer::new(weights)?;
            let mut room = Scratch::new(POINTS * stride * size_of::<f32>())?;
            let own = Weights { start: room.address(), panel: 0, point: stride as isize };
            let tasks = count * share / shares..count * (share + 1) / shares;
            // SAFETY: tasks cover different results, and the room fits a panel.
            by_vector!(V of f32 => unsafe {
                let width = V::LANES * V::WIDEST;
                self.work::<V>(SHARING_TILES, tasks, |group, cols| {
                    for col in (0..cols.len()).step_by(width) {
                        let panel = (cols.start + col) / width;
                        if !(suit.load(Relaxed) && transformer.run(panel, 0..self.channels, own.start)) {
                            suit.store(false, Relaxed);
                            return false;
                        }
                        self.multiply::<V>(group, col..cols.len().min(col + width), own);
                    }
                    true
                })
            })
        })?;
        Ok(suit.into_inner())
    }

    fn count(&self) -> usize {
        self.shape[0] * self.shape[1].div_ceil(2) * self.shape[2].div_ceil(2)
    }

    /// Each has at most so many tiles, and a block of filters.
    fn tasks(&self, tiles: usize) -> usize {
        self.count().div_ceil(tiles) * self.shape[3].div_ceil(FILTERS)
    }

    fn nanos(&self) -> f64 {
        (self.count() * POINTS * self.channels * self.shape[3]) as f64 / 40.0
    }

    /// `multiply` makes a group's products for some filters, or else returns false, which ends the work.
    ///
    /// # Safety
    /// The processor has the level of `V`, and nothing else uses the results of these tasks.
    unsafe fn work<V: Vector<Number = f32>>(
        &self,
        most_tiles: usize,
        tasks: Range<usize>,
        mut multiply: impl FnMut(Group, Range<usize>) -> bool,
    ) -> Result<()> {
        let (count, filters) = (self.count(), self.shape[3]);
        let (strips, blocks) = (count.div_ceil(MOST_ROWS), filters.div_ceil(FILTERS));
        let groups = count.div_ceil(most_tiles);
        let edge = |group: usize| count.min(strips * group / groups * MOST_ROWS);
        let (most_tiles, longest) =
            (most_tiles.min(count), most_tiles.min(self.shape[2].div_ceil(2)));
        let lines = 4 * (2 * longest + 2) * self.channels.max(FILTERS);
        let floats = most_tiles * (self.pixels_stride() + PRODUCTS) + lines;
        let mut scratch = Scratch::new(floats * size_of::<f32>())?;
        let products = scratch.address::<f32>();
        let pixels = products.wrapping_add(most_tiles * PRODUCTS);
        let lines = pixels.wrapping_add(most_tiles * self.pixels_stride());
        // SAFETY: there is a first line.
        let mut finisher = unsafe { self.epilogue.start(0, [2 * longest, FILTERS]) }?;
        for task in tasks.clone() {
            let (group, block) = (task / blocks, task % blocks);
            let tiles = edge(group)..edge(group + 1);
            let cols = block * FILTERS..filters.min((block + 1) * FILTERS);
            // SAFETY: passed on from the caller, and the scratch fits a whole group.
            unsafe {
                if block == 0 || task == tasks.start {
                    self.rows(tiles.clone()).for_each(|row| self.read::<V>(row, lines, pixels));
                }
                if !multiply(Group { count: tiles.len(), pixels, products }, cols.clone()) {
                    break;
                }
                self.rows(tiles).try_for_each(|row| {
                    self.write::<V>(row, &cols, products, lines, &mut finisher)
                })?;
            }
        }
        Ok(())
    }

    fn point_stride(&self) -> usize {
        self.channels.next_multiple_of(GAP) + GAP
    }

    fn pixels_stride(&self) -> usize {
        POINTS * self.point_stride() + GAP
    }

    fn rows(&self, tiles: Range<usize>) -> impl Iterator<Item = Row> {
        let [down, across] = [1, 2].map(|axis| self.shape[axis].div_ceil(2));
        let mut tile = tiles.start;
        std::iter::from_fn(move || {
            let corner = [tile / across / down, tile / across % down * 2, tile % across * 2];
            let row = Row {
                place: tile - tiles.start,
                count: (across - tile % across).min(tiles.end - tile),
                corner,
            };
            tile += row.count;
            (row.count > 0).then_some(row)
        })
    }

    /// The four lines of pixels that a row reads, as `[x, channel]`, and their extent. Where tiles
    /// overhang the last line, it is repeated for results that are dropped.
    fn pixel_lines(&self, Row { count, corner: [image, y, x], .. }: Row) -> ([Tile; 4], Extent) {
        let strides = &self.images.layout().strides;
        let line = |down: usize| {
            let index = [image, (y + down).min(self.shape[1] + 1), x];
            let offset: isize =
                index.iter().zip(strides).map(|(&i, stride)| i as isize * stride).sum();
            let start = self.images.address().cast::<f32>().wrapping_offset(offset).cast();
            Tile { start, row_stride: strides[2], col_stride: strides[3] }
        };
        (std::array::from_fn(line), [(2 * count).min(self.shape[2] - x) + 2, self.channels])
    }

    /// # Safety
    /// The processor has the level of `V`, `room` holds a row's lines, and `to` its group's tiles.
    unsafe fn read<V: Vector<Number = f32>>(&self, row: Row, room: *mut f32, to: *mut f32) {
        let (mut lines, extent @ [length, channels]) = self.pixel_lines(row);
        let (point_stride, pixels_stride) = (self.point_stride(), self.pixels_stride());
        // SAFETY: these pixels are the image's, and the last vector ends with the channels.
        unsafe {
            for (y, line) in lines.iter_mut().enumerate().filter(|(_, line)| line.col_stride != 1) {
                let copy = Tile::dense(room.add(y * length * channels).cast(), channels);
                tile::copy(size_of::<f32>(), copy, std::mem::replace(line, copy), extent);
            }
            V::enable(
                #[inline(always)]
                move |_| {
                    for i in 0..row.count {
                        let across = [0, 1, 2, 3]
                            .map(|x| (2 * i + x).min(length - 1) as isize * lines[0].row_stride);
                        for channel in (0..channels).step_by(V::LANES) {
                            let channel = channel.min(channels - V::LANES);
                            let at = |y: usize, x: usize| {
                                lines[y]
                                    .start
                                    .cast::<f32>()
                                    .cast_const()
                                    .add(channel)
                                    .offset(across[x])
                            };
                            for (y, x) in [(2, 2), (2, 3), (3, 2), (3, 3)] {
                                prefetch(at(y, x).wrapping_offset(4 * lines[0].row_stride));
                            }
                            let to = to.add((row.place + i) * pixels_stride + channel);
                            store(transforms::of_pixels::<V>(load(at)), |y, x| {
                                to.add((4 * y + x) * point_stride)
                            });
                        }
                    }
                },
            );
        }
    }

    /// Makes some columns of the products.
    ///
    /// # Safety
    /// The processor has the level of `V`, the group is valid, and the weights are for these.
    unsafe fn multiply<V: Vector<Number = f32>>(
        &self,
        Group { count, pixels, products }: Group,
        cols: Range<usize>,
        weights: Weights,
    ) {
        let steps: &[isize; MOST_CHANNELS] = &const { panel::multiples(1) };
        let (width, steps) = (V::LANES * V::WIDEST, &steps[..self.channels]);
        let (in_runs, vectors) =
            (panel::is_in_runs(steps), cols.len().div_ceil(V::LANES).min(V::WIDEST));
        for point in 0..POINTS {
            for strip in parts(0..count, MOST_ROWS, 1) {
                let row =
                    |i| (strip.start + i) * self.pixels_stride() + point * self.point_stride();
                let rows: [_; MOST_ROWS] = std::array::from_fn(|i| row(i) as isize);
                let to = Sums { start: products, stride: PRODUCTS }
                    .at(strip.start, point * FILTERS + cols.start);
                let panels = Panels {
                    a: pixels,
                    rows: &rows[..strip.len()],
                    depth: steps,
                    b: weights.start.wrapping_offset(point as isize * weights.point).cast(),
                    b_step: width as isize,
                    b_panel: weights.panel,
                    b_ahead: if strip.end == count { weights.point } else { 8 * width as isize },
                    count: cols.len().div_ceil(width),
                    last_lanes: V::LANES,
                    from: None,
                    to,
                };
                // Only the kernel of single steps heeds `b_ahead`, which the last strip needs.
                let kernel =
                    panel::for_packed::<V>(strip.len(), vectors, in_runs && strip.end < count);
                // SAFETY: passed on from the caller; the weights are padded to whole panels.
                unsafe { kernel(&panels) };
            }
        }
    }

    /// # Safety
    /// As for [`Self::read`], and nothing else uses these results.
    unsafe fn write<V: Vector<Number = f32>>(
        &self,
        row: Row,
        cols: &Range<usize>,
        products: *const f32,
        room: *mut f32,
        finisher: &mut Finisher,
    ) -> Result<()> {
        let sums = Sums { start: room, stride: cols.len().next_multiple_of(V::LANES) };
        let ([image, y, x], [_, height, width, _]) = (row.corner, self.shape);
        // SAFETY: the room holds whole tiles and vectors, of which only true results go further.
        unsafe {
            V::enable(
                #[inline(always)]
                move |_| {
                    for i in 0..row.count {
                        for col in (0..sums.stride).step_by(V::LANES) {
                            let from = products.add((row.place + i) * PRODUCTS + col);
                            let results = transforms::of_products::<V>(load(|y, x| {
                                from.add((4 * y + x) * FILTERS)
                            }));
                            store(results, |y, x| sums.at(2 * (y * row.count + i) + x, col).start);
                        }
                    }
                },
            );
            (0..2.min(height - y)).try_for_each(|down| {
                finisher.turn_to(image * height + y + down);
                let extent = [(2 * row.count).min(width - x), cols.len()];
                finisher.run(sums.at(2 * down * row.count, 0), [x, cols.start], extent)
            })
        }
    }
}

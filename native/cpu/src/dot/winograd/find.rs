//! Recognises a product with 3x3 windows that move one step at a time.

use tenrec_core::{Array, DType};

/// Below these, the transforms cost as much as they save.
const FEWEST_CHANNELS: usize = 32;
const FEWEST_FILTERS: usize = 16;
const FEWEST_PAIRS: usize = 32 * 32;
const FEWEST_TILES: usize = 36;
/// With so many pairs of a channel and a filter, the transformed weights outgrow the core's caches.
const MANY_PAIRS: usize = 128 * 128;
/// Up to this many tiles, such weights are better transformed as they are needed.
const FEW_TILES: usize = 128;
/// Each task reads all the transformed weights, so they must stay near.
pub const MOST_CHANNELS: usize = 512;

pub struct Convolution {
    /// `[image, y, x, channel]`, with the border that the windows reach.
    pub images: Array,
    /// `[y, x, channel, filter]`.
    pub weights: Array,
    /// The product's axes for the image (if it has one), y, x and filter.
    pub axes: [Option<usize>; 4],
    pub has_few_tiles: bool,
}

/// An axis of the product, and its strides in the windows and in the weights.
#[derive(Clone, Copy)]
struct Axis {
    position: Option<usize>,
    size: usize,
    strides: [isize; 2],
}

impl Convolution {
    pub fn find(args: &[Array], batch: usize, contracted: usize) -> Option<Self> {
        let sides = if contracted >= 3 { 0..2 } else { 0..0 };
        sides.into_iter().find_map(|side| Self::with_windows_in(side, args, batch, contracted))
    }

    fn with_windows_in(
        side: usize,
        args: &[Array],
        batch: usize,
        contracted: usize,
    ) -> Option<Self> {
        let (a, b) = (args[0].layout(), args[1].layout());
        let free = a.shape.len() - contracted;
        let axis = |position, size, mut strides: [isize; 2]| {
            strides.rotate_left(side);
            Axis { position, size, strides }
        };
        let kept = (0..free)
            .map(|i| (a.shape[i], [a.strides[i], if i < batch { b.strides[i] } else { 0 }]))
            .chain((batch + contracted..b.shape.len()).map(|i| (b.shape[i], [0, b.strides[i]])))
            .enumerate()
            .map(|(i, (size, strides))| axis(Some(i), size, strides));
        let summed = (0..contracted)
            .map(|i| axis(None, a.shape[free + i], [a.strides[free + i], b.strides[batch + i]]));
        let (places, filters): (Vec<_>, Vec<_>) =
            kept.filter(|axis| axis.size > 1).partition(|axis| axis.strides[1] == 0);
        let summed: Vec<_> = summed.filter(|axis| axis.size > 1).collect();

        let (&[filter], [images @ .., y, x], 3) = (&filters[..], &places[..], summed.len()) else {
            return None;
        };
        let single = Axis { position: None, size: 1, strides: [0, 0] };
        let image = images.first().unwrap_or(&single);
        let tap = |place: &Axis| {
            summed.iter().find(|tap| tap.size == 3 && tap.strides[0] == place.strides[0])
        };
        let (down, across) = (tap(y)?, tap(x)?);
        let channel = summed.iter().find(|axis| axis.size != 3)?;
        let (windows, weights) = (&args[side], &args[1 - side]);
        let tiles = image.size * y.size.div_ceil(2) * x.size.div_ceil(2);
        let has_few_tiles = tiles <= FEW_TILES && channel.size * filter.size >= MANY_PAIRS;
        let suits = windows.dtype() == DType::F32
            && images.len() <= 1
            && filter.strides[0] == 0
            && y.strides[0] != x.strides[0]
            && y.size.min(x.size) >= 4
            && tiles >= FEWEST_TILES
            && (FEWEST_CHANNELS..=MOST_CHANNELS).contains(&channel.size)
            && (FEWEST_FILTERS..=MOST_CHANNELS).contains(&filter.size)
            && channel.size * filter.size >= FEWEST_PAIRS;
        // SAFETY: a place and its tap have one stride, so both views name the operands' own elements.
        suits.then(|| unsafe {
            Self {
                images: windows.strided(
                    &[image.size, y.size + 2, x.size + 2, channel.size],
                    &[image, y, x, channel].map(|axis| axis.strides[0]),
                ),
                weights: weights.strided(
                    &[3, 3, channel.size, filter.size],
                    &[down, across, channel, &filter].map(|axis| axis.strides[1]),
                ),
                axes: [image, y, x, &filter].map(|axis| axis.position),
                has_few_tiles,
            }
        })
    }

    /// `[image, y, x, filter]`.
    pub fn result_shape(&self) -> [usize; 4] {
        let images = self.images.shape();
        [images[0], images[1] - 2, images[2] - 2, self.weights.shape()[3]]
    }
}

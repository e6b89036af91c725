//! A gather of one block, kept to be run again on other arrays of the same layouts.

use tenrec_core::op::Indexing;
use tenrec_core::{Array, Bound, Routine};

use super::actions::Take;
use super::indices::Coordinate;
use super::moves::{Block, Mover};
use super::space::Space;
use crate::element::by_width;
use crate::tile::Tile;

pub struct Single {
    block: Block,
    coordinate: Coordinate,
    mover: Mover,
}

// SAFETY: the block's addresses are never used; each run has its own.
unsafe impl Send for Single {}
// SAFETY: as above.
unsafe impl Sync for Single {}

impl Single {
    pub fn find(indexing: &Indexing, args: &[Array], out: &Array) -> Option<Routine> {
        let [source, indices] = args else { return None };
        let space = Space::new(indexing, source, out, std::slice::from_ref(indices));
        Some(Box::new(Self {
            block: space.only_block()?,
            coordinate: space.coordinates()[0],
            mover: by_width!(out.dtype().width(), T => Mover::of::<Take<T, false>>()),
        }))
    }
}

/// It fails, having done nothing, unless the indices can be used as they are.
impl Bound for Single {
    unsafe fn run(&self, addresses: &[*mut u8]) -> bool {
        let &[indexed, start, listed] = addresses else { return false };
        let indices = Tile { start, ..self.block.indices };
        let block = Block { indexed, listed, indices, ..self.block };
        // SAFETY: passed on from the caller.
        unsafe { self.mover.try_plain(&block, &self.coordinate) }
    }
}

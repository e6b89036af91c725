//! A gather of one block, kept to be run again on other arrays of the same layouts.

use tenrec_core::Array;
use tenrec_core::op::Indexing;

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
    pub fn find(indexing: &Indexing, args: &[Array], out: &Array) -> Option<Self> {
        let [source, indices] = args else { return None };
        let space = Space::new(indexing, source, out, std::slice::from_ref(indices));
        Some(Self {
            block: space.only_block()?,
            coordinate: space.coordinates()[0],
            mover: by_width!(out.dtype().width(), T => Mover::of::<Take<T, false>>()),
        })
    }

    /// Returns false, having done nothing, unless the indices can be used as they are.
    ///
    /// # Safety
    /// As for [`super::gather`], with arrays like those that it was found for.
    pub unsafe fn run(&self, args: &[Array], out: &Array) -> bool {
        let indices = Tile { start: args[1].address(), ..self.block.indices };
        let block =
            Block { indexed: args[0].address(), listed: out.address(), indices, ..self.block };
        // SAFETY: passed on from the caller.
        unsafe { self.mover.try_plain(&block, &self.coordinate) }
    }
}

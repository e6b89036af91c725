//! A plan that is one primitive on the arrays themselves, with all but their addresses worked out.

use smallvec::SmallVec;
use tenrec_core::Bound;

use super::loops::{Call, Primitive};
use super::plan::{Action, Place, Plan};
use crate::tile::{Extent, Tile};

pub struct Lone {
    run: Primitive,
    call: Call,
    /// The array of each of the call's tiles.
    arrays: [usize; 4],
}

// SAFETY: the tiles point nowhere.
unsafe impl Send for Lone {}
// SAFETY: as above.
unsafe impl Sync for Lone {}

impl Lone {
    /// `tile` gives an array's strides, by its place among the arguments and outputs.
    pub fn find(plan: &Plan, tile: impl Fn(usize) -> Tile, extent: Extent) -> Option<Self> {
        let [step] = &plan.steps[..] else { return None };
        let Action::Run(_, run) = step.action else { return None };
        let array = |place| if let Place::Array(i) = place { Some(usize::from(i)) } else { None };
        let places: SmallVec<[_; 4]> =
            plan.values.iter().map(|value| array(value.place)).collect::<Option<_>>()?;
        let tiles: SmallVec<[_; 4]> = places.iter().map(|&i| tile(i)).collect();
        let arrays = step.call_values().map(|value| places[usize::from(value)]);
        Some(Self { run, call: step.call(&tiles, extent), arrays })
    }
}

impl Bound for Lone {
    unsafe fn run(&self, addresses: &[*mut u8]) -> bool {
        let mut call = Call { ..self.call };
        for (tile, &array) in call.tiles.iter_mut().zip(&self.arrays) {
            tile.start = addresses[array];
        }
        // SAFETY: the plan was made for such arrays, which are one tile.
        unsafe { (self.run)(&call) };
        true
    }
}

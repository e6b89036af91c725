//! Remembers recent eager calls on the CPU, so that one like them is not checked and planned again.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tenrec_core::exec::Recipe;

use crate::signature::Signature;
use crate::trials::Timing;

/// Each call can have one of these places, and takes it from whichever had it.
const PLACES: usize = 1024;

static MEMORY: [Mutex<Place>; PLACES] =
    [const { Mutex::new(Place { seen: 0, refused: 0, known: None }) }; _];

struct Place {
    /// The hash of the last call that was not known.
    seen: u64,
    /// That of the last call that has no recipe.
    refused: u64,
    known: Option<Arc<Known>>,
}

pub struct Known {
    words: Box<[u64]>,
    pub recipe: Recipe,
    /// That of the call's own graph, which knew which views copy.
    pub cost: f64,
    pub timing: Timing,
}

fn place(hash: u64) -> MutexGuard<'static, Place> {
    MEMORY[hash as usize % PLACES].lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn find(signature: &Signature) -> Option<Arc<Known>> {
    let place = place(signature.hash());
    place.known.as_ref().filter(|known| *known.words == *signature.words()).cloned()
}

/// Notes a call that has succeeded. Only if it is the second of its kind is a recipe made, since
/// many calls never come again.
pub fn note(signature: &Signature, cost: f64, recipe: impl FnOnce() -> Option<Recipe>) {
    let hash = signature.hash();
    let is_second = {
        let mut place = place(hash);
        place.refused != hash && std::mem::replace(&mut place.seen, hash) == hash
    };
    if !is_second {
        return;
    }
    let Some(recipe) = recipe() else { return place(hash).refused = hash };
    let known = Known { words: signature.words().into(), recipe, cost, timing: Timing::new() };
    let _forgotten = place(hash).known.replace(Arc::new(known));
}

//! Remembers recent eager calls, so that one like them is not checked and planned again.

use std::hash::BuildHasher;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use rustc_hash::FxBuildHasher;
use rustler::Term;
use tenrec_core::exec::{Brief, Recipe};
use tenrec_core::{Array, Context, DeviceId};

use crate::caller::{Caller, INLINE_BUDGET};
use crate::devices;
use crate::signature::{Numbers, Signature};
use crate::trials::Timing;
use crate::wire::Reader;

/// Each call can have one of these places, and takes it from whichever had it.
const PLACES: usize = 1024;

static MEMORY: [RwLock<Place>; PLACES] =
    [const { RwLock::new(Place { seen: 0, refused: 0, known: None }) }; _];

struct Place {
    /// The hash of the last call that was not known.
    seen: u64,
    /// That of the last call that has no recipe.
    refused: u64,
    known: Option<Arc<Known>>,
}

pub struct Known {
    words: Box<[u64]>,
    pub numbers: Numbers,
    pub recipe: Recipe,
    pub brief: Option<Brief>,
    /// On the CPU, that of the call's own graph, which knew which views copy.
    pub cost: f64,
    pub timing: Timing,
}

fn place(hash: u64) -> RwLockWriteGuard<'static, Place> {
    MEMORY[hash as usize % PLACES].write().unwrap_or_else(PoisonError::into_inner)
}

/// A call that is known. No other can take its place until this is dropped, which must be soon.
pub struct Found(RwLockReadGuard<'static, Place>);

impl Found {
    #[inline(always)]
    pub fn known(&self) -> &Arc<Known> {
        self.0.known.as_ref().expect("a known call")
    }
}

#[inline(always)]
pub fn find(signature: &Signature) -> Option<Found> {
    find_with(signature, Numbers::Open).or_else(|| find_with(signature, Numbers::Fixed))
}

#[inline(always)]
fn find_with(signature: &Signature, numbers: Numbers) -> Option<Found> {
    let words = signature.words(numbers)?;
    let place = MEMORY[FxBuildHasher.hash_one(words) as usize % PLACES].try_read().ok()?;
    (*place.known.as_ref()?.words == *words).then(|| Found(place))
}

/// A call that has succeeded.
pub struct Call<'c, 'a> {
    pub caller: &'c Caller<'a>,
    pub term: Term<'a>,
    pub signature: &'c Signature<'a>,
    /// The arrays that the signature was read from.
    pub operands: &'c [Array],
    pub cost: f64,
}

impl Call<'_, '_> {
    pub fn note(&self) {
        if !self.note_with(Numbers::Open) {
            self.note_with(Numbers::Fixed);
        }
    }

    /// Only the second of its kind gets a recipe, since many calls never come again. Returns false
    /// once it is clear that there can be none.
    fn note_with(&self, numbers: Numbers) -> bool {
        let Some(words) = self.signature.words(numbers) else { return false };
        let hash = FxBuildHasher.hash_one(words);
        {
            let mut place = place(hash);
            if place.refused == hash || std::mem::replace(&mut place.seen, hash) != hash {
                return place.refused != hash;
            }
        }
        let Some(known) = self.learn(words, numbers) else {
            place(hash).refused = hash;
            return false;
        };
        let _forgotten = place(hash).known.replace(Arc::new(known));
        true
    }

    fn learn(&self, words: &[u64], numbers: Numbers) -> Option<Known> {
        let &Self { caller, term, signature, operands, cost } = self;
        let mut reader = Reader::with_parameters(caller, numbers);
        let outputs = reader.values(term).ok()?;
        if numbers == Numbers::Open && signature.has_numbers() && reader.builder.missed_a_number() {
            return None;
        }
        let recipe = Recipe::new(reader.eager_graph(&outputs, signature.device).ok()?)?;
        let args: Vec<_> =
            operands.iter().filter(|array| numbers.leave_open(array)).cloned().collect();
        let is_short = signature.device == DeviceId::Cpu && cost < INLINE_BUDGET;
        let brief = |cx: &Context| Ok(is_short.then(|| recipe.brief(cx, &args)).flatten());
        let brief = caller.on(devices::get(DeviceId::Cpu).ok()?, brief).ok()?;
        let timing = Timing::new(recipe.graph());
        Some(Known { words: words.into(), numbers, recipe, brief, cost, timing })
    }
}

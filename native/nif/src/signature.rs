//! All that an eager call's graph and its cost depend on, as a few words.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use rustler::{Binary, Term, TermType};
use smallvec::SmallVec;
use tenrec_core::DeviceId;
use tenrec_core::exec::Arrays;

use crate::caller::Caller;
use crate::handle::Handle;
use crate::terms::elements;

/// Longer calls have no signature. This also bounds the time and the depth of reading one.
const MOST_WORDS: usize = 96;
const KIND_BITS: u32 = 3;

/// The lowest bits of a word say what it starts, so that different calls never spell the same.
enum Kind {
    Atom,
    Integer,
    Float,
    Bytes,
    Tuple,
    List,
    End,
    Array,
}

pub struct Signature {
    words: SmallVec<[u64; MOST_WORDS]>,
    /// The operands that have several values, in the order that `wire` reads them. The others are
    /// in the words, since the builder looks at them.
    pub operands: Arrays,
}

impl Signature {
    #[inline(always)]
    pub fn new() -> Self {
        Self { words: SmallVec::new(), operands: Arrays::new() }
    }

    pub fn words(&self) -> &[u64] {
        &self.words
    }

    pub fn hash(&self) -> u64 {
        FxBuildHasher.hash_one(self.words())
    }

    /// `None` unless the term is short, and all its handles are live arrays of the CPU.
    #[inline(always)]
    pub fn read<'a>(&mut self, caller: &Caller<'a>, term: Term<'a>) -> Option<()> {
        match term.get_type() {
            TermType::Atom => {
                // SAFETY: a term is a transparent word. An atom's stays the same for good.
                let word: usize = unsafe { std::mem::transmute(term.as_c_arg()) };
                self.start(Kind::Atom, word as i64)
            }
            TermType::Integer => self.start(Kind::Integer, term.decode().ok()?),
            TermType::Float => {
                self.start(Kind::Float, 0)?;
                self.push(term.decode::<f64>().ok()?.to_bits())
            }
            TermType::Tuple => self.tuple(caller, term),
            TermType::List => self.list(caller, term),
            TermType::Binary => self.bytes(&term.decode::<Binary>().ok()?),
            TermType::Ref => self.array(caller, term.try_get_resource()?),
            _ => None,
        }
    }

    fn tuple<'a>(&mut self, caller: &Caller<'a>, term: Term<'a>) -> Option<()> {
        let elements = elements(term);
        self.start(Kind::Tuple, elements.len() as i64)?;
        for element in elements {
            self.read(caller, element)?;
        }
        Some(())
    }

    fn list<'a>(&mut self, caller: &Caller<'a>, mut rest: Term<'a>) -> Option<()> {
        self.start(Kind::List, 0)?;
        while let Ok((first, others)) = rest.list_get_cell() {
            self.read(caller, first)?;
            rest = others;
        }
        rest.is_empty_list().then(|| self.start(Kind::End, 0))?
    }

    #[inline(never)]
    fn array<'a>(&mut self, caller: &Caller<'a>, handle: &'a Handle) -> Option<()> {
        let held = caller.lock(handle);
        let array = held.array.as_ref().filter(|_| handle.device == DeviceId::Cpu)?;
        let (layout, rank) = (array.layout(), array.shape().len() as i64);
        self.start(Kind::Array, rank << 8 | array.dtype() as i64)?;
        for (size, stride) in layout.axes() {
            self.push(size as u64)?;
            self.push(stride as u64)?;
        }
        match array.uniform_bytes() {
            Some(element) => self.bytes(element)?,
            None => self.operands.push(array.clone()),
        }
        Some(())
    }

    /// No more than one element has.
    fn bytes(&mut self, bytes: &[u8]) -> Option<()> {
        let mut padded = [0; 16];
        padded.get_mut(..bytes.len())?.copy_from_slice(bytes);
        self.start(Kind::Bytes, bytes.len() as i64)?;
        padded.as_chunks().0.iter().try_for_each(|&word| self.push(u64::from_ne_bytes(word)))
    }

    fn start(&mut self, kind: Kind, value: i64) -> Option<()> {
        self.push(value.checked_mul(1 << KIND_BITS)? as u64 | kind as u64)
    }

    #[inline(always)]
    fn push(&mut self, word: u64) -> Option<()> {
        (self.words.len() < MOST_WORDS).then(|| self.words.push(word))
    }
}

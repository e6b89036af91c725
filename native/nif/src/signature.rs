//! All that an eager call's graph and its cost depend on, as a few words.

use std::mem::transmute;
use std::sync::RwLockReadGuard;

use arrayvec::ArrayVec;
use rustler::sys::{
    ErlNifTerm, ErlNifTermType, enif_get_int64, enif_get_list_cell, enif_get_tuple,
    enif_is_empty_list, enif_term_type,
};
use rustler::{Binary, Term};
use tenrec_core::{Array, DeviceId};

use crate::caller::Caller;
use crate::handle::{Handle, Held};
use crate::resource;
use crate::terms::elements;

/// Longer calls have no signature. This also bounds the time and the depth of reading one.
const MOST_WORDS: usize = 96;
const KIND_BITS: u32 = 4;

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
    /// The GPU of the array that follows.
    Place,
    /// The GPU that the work goes to.
    Target,
}

/// Tells the devices apart within a word.
#[inline(always)]
fn device_number(device: DeviceId) -> i64 {
    match device {
        DeviceId::Cpu => 0,
        DeviceId::Cuda(ordinal) => ordinal as i64 + 1,
    }
}

/// What a remembered call makes of its numbers: the operands that have one value everywhere.
#[derive(Clone, Copy, PartialEq)]
pub enum Numbers {
    /// They are operands like any other.
    Open,
    /// The builder looks at them, so each value has its own graph.
    Fixed,
}

impl Numbers {
    #[inline(always)]
    pub fn leave_open(self, operand: &Array) -> bool {
        self == Self::Open || operand.uniform_bytes().is_none()
    }
}

pub struct Signature<'a> {
    /// The call, and then the values of its numbers.
    words: ArrayVec<u64, MOST_WORDS>,
    call_words: usize,
    /// Where the work goes.
    pub device: DeviceId,
    /// In the order that `wire` reads them. Nobody can take or move these arrays meanwhile.
    operands: ArrayVec<RwLockReadGuard<'a, Held>, MOST_WORDS>,
}

impl<'a> Signature<'a> {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            words: ArrayVec::new(),
            call_words: 0,
            device: DeviceId::Cpu,
            operands: ArrayVec::new(),
        }
    }

    /// `None` if the call has no numbers to fix.
    #[inline(always)]
    pub fn words(&self, numbers: Numbers) -> Option<&[u64]> {
        match numbers {
            Numbers::Open => Some(&self.words[..self.call_words]),
            Numbers::Fixed => self.has_numbers().then_some(&self.words),
        }
    }

    pub fn has_numbers(&self) -> bool {
        self.words.len() > self.call_words
    }

    pub fn operands(&self) -> impl Iterator<Item = &Array> {
        self.operands.iter().flat_map(|held| &held.array)
    }

    /// Lets go of the handles. That must come before any long work, or any other look at them.
    #[inline(always)]
    pub fn release(&mut self) {
        while self.operands.pop().is_some() {}
    }

    /// `None` unless the term is a short call, and all its handles are live. The `device` overrides theirs.
    #[inline(always)]
    pub fn read(
        &mut self,
        caller: &Caller<'a>,
        call: Term<'a>,
        device: Option<DeviceId>,
    ) -> Option<()> {
        // SAFETY: a term of this lifetime is the caller's.
        unsafe { self.call(caller, call.as_c_arg()) }?;
        self.device = device.unwrap_or(self.device);
        self.end()
    }

    /// The same for a call of one or two handles, whose only attribute is a type.
    #[inline(always)]
    pub fn spell(
        &mut self,
        caller: &Caller<'a>,
        op: Term<'a>,
        (family, bits): (Term<'a>, Term<'a>),
        first: Term<'a>,
        second: Option<Term<'a>>,
    ) -> Option<()> {
        self.atom(op.as_c_arg())?;
        self.start(Kind::List, 0)?;
        self.start(Kind::Tuple, 2)?;
        self.atom(family.as_c_arg())?;
        self.start(Kind::Integer, bits.decode().ok()?)?;
        self.start(Kind::End, 0)?;
        self.array(caller, Handle::of(first)?)?;
        if let Some(second) = second {
            self.array(caller, Handle::of(second)?)?;
        }
        self.start(Kind::End, 0)?;
        self.end()
    }

    #[inline(always)]
    fn end(&mut self) -> Option<()> {
        if self.device != DeviceId::Cpu {
            self.start(Kind::Target, device_number(self.device))?;
        }
        self.call_words = self.words.len();
        for array in self.operands.iter().flat_map(|held| &held.array) {
            if let Some(element) = array.uniform_bytes() {
                self.words.try_extend_from_slice(&padded(element)?).ok()?;
            }
        }
        Some(())
    }

    /// # Safety
    /// As for [`Signature::term`].
    unsafe fn call(&mut self, caller: &Caller<'a>, term: ErlNifTerm) -> Option<()> {
        let (env, mut arity, mut parts) = (caller.env.as_c_arg(), 0, std::ptr::null());
        // SAFETY: passed on from the caller. The tuple has three parts, all of its environment.
        unsafe {
            if enif_get_tuple(env, term, &mut arity, &mut parts) == 0 || arity != 3 {
                return None;
            }
            let [op, attributes, mut rest] = *parts.cast::<[ErlNifTerm; 3]>();
            self.atom(op)?;
            self.list(caller, attributes)?;
            let mut operand = rest;
            while enif_get_list_cell(env, rest, &mut operand, &mut rest) != 0 {
                match resource::unwrap(caller.env, operand) {
                    Some(handle) => self.array(caller, handle)?,
                    None => self.call(caller, operand)?,
                }
            }
            (enif_is_empty_list(env, rest) != 0).then(|| self.start(Kind::End, 0))?
        }
    }

    /// An atom's word stays the same for good. An op that is no atom needs no check here: it has
    /// another word, and its call fails and so is never remembered.
    #[inline(always)]
    fn atom(&mut self, term: ErlNifTerm) -> Option<()> {
        // SAFETY: a term is a transparent word.
        self.start(Kind::Atom, unsafe { transmute::<ErlNifTerm, usize>(term) } as i64)
    }

    /// A bare term is passed in a register. Copying rustler's would take a tenth of a small call.
    ///
    /// # Safety
    /// The term is of the caller's environment.
    #[inline(always)]
    unsafe fn term(&mut self, caller: &Caller<'a>, term: ErlNifTerm) -> Option<()> {
        use ErlNifTermType::*;
        let env = caller.env.as_c_arg();
        // SAFETY: passed on from the caller.
        unsafe {
            match enif_term_type(env, term) {
                ERL_NIF_TERM_TYPE_ATOM => self.atom(term),
                ERL_NIF_TERM_TYPE_INTEGER => {
                    let mut value = 0;
                    (enif_get_int64(env, term, &mut value) != 0)
                        .then(|| self.start(Kind::Integer, value))?
                }
                ERL_NIF_TERM_TYPE_TUPLE => self.tuple(caller, term),
                ERL_NIF_TERM_TYPE_LIST => self.list(caller, term),
                _ => self.other(Term::new(caller.env, term)),
            }
        }
    }

    /// # Safety
    /// As for [`Signature::term`].
    unsafe fn tuple(&mut self, caller: &Caller<'a>, term: ErlNifTerm) -> Option<()> {
        // SAFETY: passed on from the caller, and the elements are of the tuple's environment.
        unsafe {
            let elements = elements(Term::new(caller.env, term));
            self.start(Kind::Tuple, elements.len() as i64)?;
            for element in elements {
                self.term(caller, element.as_c_arg())?;
            }
        }
        Some(())
    }

    /// # Safety
    /// As for [`Signature::term`].
    unsafe fn list(&mut self, caller: &Caller<'a>, mut rest: ErlNifTerm) -> Option<()> {
        let (env, mut first) = (caller.env.as_c_arg(), rest);
        self.start(Kind::List, 0)?;
        // SAFETY: passed on from the caller, and the cells are of the list's environment.
        unsafe {
            while enif_get_list_cell(env, rest, &mut first, &mut rest) != 0 {
                self.term(caller, first)?;
            }
            (enif_is_empty_list(env, rest) != 0).then(|| self.start(Kind::End, 0))?
        }
    }

    #[inline(never)]
    fn other(&mut self, term: Term) -> Option<()> {
        if let Ok(bytes) = term.decode::<Binary>() {
            self.start(Kind::Bytes, bytes.len() as i64)?;
            return padded(&bytes)?.into_iter().try_for_each(|word| self.push(word));
        }
        self.start(Kind::Float, 0)?;
        self.push(term.decode::<f64>().ok()?.to_bits())
    }

    #[inline(always)]
    fn array(&mut self, caller: &Caller<'a>, handle: &'a Handle) -> Option<()> {
        let held = caller.borrow(handle).try_read()?;
        let array = held.array.as_ref()?;
        let (layout, rank) = (array.layout(), array.shape().len() as i64);
        if handle.device != DeviceId::Cpu {
            self.device = handle.device;
            let is_resident = array.device() == handle.device;
            self.start(Kind::Place, device_number(handle.device) << 1 | i64::from(is_resident))?;
        }
        self.start(Kind::Array, rank << 8 | array.dtype() as i64)?;
        for (size, stride) in layout.axes() {
            self.push(size as u64)?;
            self.push(stride as u64)?;
        }
        self.operands.push(held);
        Some(())
    }

    #[inline(always)]
    fn start(&mut self, kind: Kind, value: i64) -> Option<()> {
        self.push(value.checked_mul(1 << KIND_BITS)? as u64 | kind as u64)
    }

    #[inline(always)]
    fn push(&mut self, word: u64) -> Option<()> {
        self.words.try_push(word).ok()
    }
}

/// No more bytes than one element has.
fn padded(bytes: &[u8]) -> Option<[u64; 2]> {
    let mut padded = [0; 16];
    padded.get_mut(..bytes.len())?.copy_from_slice(bytes);
    let both = u128::from_ne_bytes(padded);
    Some([both as u64, (both >> 64) as u64])
}

//! Types, shapes, devices and other plain values, to and from terms.

use std::sync::OnceLock;

use rustler::sys::enif_get_tuple;
use rustler::types::tuple::{get_tuple, make_tuple};
use rustler::{Atom, Binary, Encoder, Env, ListIterator, Term};
use tenrec_core::build::Padding;
use tenrec_core::{DType, DeviceId, Error, Result, Scalar, Shape, Spec, invalid};

pub mod atoms {
    rustler::atoms! {
        ok, nil, error, heavy, cpu, cuda, nan, infinity, neg_infinity, already_deallocated,
        argument, arithmetic, out_of_memory, device, cancelled, panic, done, callback, paused,
        hosted, aside, alarm, tuple,
    }
}

static FAMILIES: OnceLock<Vec<(Atom, DType)>> = OnceLock::new();

pub fn load(env: Env) {
    let named = |&dtype: &DType| (atom(env, dtype.family()), dtype);
    FAMILIES.get_or_init(|| DType::ALL.iter().map(named).collect());
}

pub fn atom(env: Env, name: &str) -> Atom {
    Atom::from_str(env, name).expect("a short name")
}

/// Names only the kind of a compound term, which may be of any size.
#[cold]
pub fn expected(what: &str, term: Term) -> Error {
    let given = if term.is_atom() {
        format!(":{term:?}")
    } else if term.is_float() || term.decode::<i128>().is_ok() {
        format!("{term:?}")
    } else {
        format!("a term of type {:?}", term.get_type()).to_lowercase()
    };
    invalid!("expected {what}, got {given}")
}

/// Like rustler's decoder, with an error that says what was wrong.
pub trait FromTerm<'a>: Sized {
    fn from_term(term: Term<'a>) -> Result<Self>;
}

pub fn read<'a, T: FromTerm<'a>>(term: Term<'a>) -> Result<T> {
    T::from_term(term)
}

macro_rules! decoded {
    ($($type:ty: $what:literal,)+) => {$(
        impl<'a> FromTerm<'a> for $type {
            fn from_term(term: Term<'a>) -> Result<Self> {
                term.decode().map_err(|_| expected($what, term))
            }
        }
    )+};
}

decoded! {
    bool: "a boolean",
    isize: "a 64-bit integer",
    usize: "a non-negative 64-bit integer",
    Binary<'a>: "a binary",
}

/// The elements of a tuple; none for any other term.
pub fn elements(term: Term<'_>) -> impl ExactSizeIterator<Item = Term<'_>> {
    let (env, mut arity, mut first) = (term.get_env(), 0, std::ptr::null());
    // SAFETY: the term is of its own environment, and the call only writes the two variables.
    unsafe { enif_get_tuple(env.as_c_arg(), term.as_c_arg(), &mut arity, &mut first) };
    // SAFETY: the tuple has that many elements, which live as long as it does.
    (0..arity as usize).map(move |i| unsafe { Term::new(env, *first.add(i)) })
}

/// How many elements a list or a tuple has; zero for any other term.
pub fn length(term: Term) -> usize {
    term.list_length().unwrap_or_else(|_| elements(term).len())
}

/// The elements of a proper list.
pub fn list(term: Term<'_>) -> Result<ListIterator<'_>> {
    let elements = term.list_length().and_then(|_| term.into_list_iterator());
    elements.map_err(|_| expected("a list", term))
}

impl<'a, T: FromTerm<'a>> FromTerm<'a> for Vec<T> {
    fn from_term(term: Term<'a>) -> Result<Self> {
        list(term)?.map(read).collect()
    }
}

impl<'a, T: FromTerm<'a>> FromTerm<'a> for Option<T> {
    fn from_term(term: Term<'a>) -> Result<Self> {
        if term.as_c_arg() == atoms::nil().as_c_arg() { Ok(None) } else { read(term).map(Some) }
    }
}

/// A tuple or a list of sizes.
impl FromTerm<'_> for Shape {
    fn from_term(term: Term) -> Result<Self> {
        match get_tuple(term) {
            Ok(sizes) => sizes.into_iter().map(read).collect(),
            Err(_) => list(term).map_err(|_| expected("a shape", term))?.map(read).collect(),
        }
    }
}

impl FromTerm<'_> for DType {
    fn from_term(term: Term) -> Result<Self> {
        let (family, bits): (Atom, usize) = term.decode().map_err(|_| expected("a type", term))?;
        let mut known = FAMILIES.get().into_iter().flatten();
        let found = known.find(|(name, dtype)| *name == family && dtype.bits() == bits);
        found
            .map(|&(_, dtype)| dtype)
            .ok_or_else(|| invalid!("unknown type {{:{family:?}, {bits}}}"))
    }
}

/// `{type, shape}`.
impl FromTerm<'_> for Spec {
    fn from_term(term: Term) -> Result<Self> {
        let (dtype, shape) = term.decode().map_err(|_| expected("a type and a shape", term))?;
        Spec::new(read(dtype)?, &read::<Shape>(shape)?)
    }
}

/// `{low, high}` or `{low, high, interior}`.
impl FromTerm<'_> for Padding {
    fn from_term(term: Term) -> Result<Self> {
        let sizes = term.decode().or_else(|_| term.decode().map(|(low, high)| (low, high, 0)));
        let (low, high, interior) = sizes.map_err(|_| expected("{low, high, interior}", term))?;
        Ok(Self { low, high, interior })
    }
}

/// A number, one of Nx's non-finite atoms, or `{re, im}`.
impl FromTerm<'_> for Scalar {
    fn from_term(term: Term) -> Result<Self> {
        match term.decode() {
            Ok((re, im)) => Ok(Self::Complex(real(re)?.real(), real(im)?.real())),
            Err(_) => real(term),
        }
    }
}

fn real(term: Term) -> Result<Scalar> {
    let special = [
        (atoms::nan(), f64::NAN),
        (atoms::infinity(), f64::INFINITY),
        (atoms::neg_infinity(), f64::NEG_INFINITY),
    ];
    let number = term.decode().map(Scalar::Integer).or_else(|_| term.decode().map(Scalar::Real));
    let named = || special.iter().find(|(name, _)| *name == term).map(|&(_, x)| Scalar::Real(x));
    number.ok().or_else(named).ok_or_else(|| expected("a number", term))
}

impl FromTerm<'_> for DeviceId {
    fn from_term(term: Term) -> Result<Self> {
        match term.decode::<(Atom, usize)>() {
            Ok((kind, ordinal)) if kind == atoms::cuda() => Ok(Self::Cuda(ordinal)),
            _ if atoms::cpu() == term => Ok(Self::Cpu),
            _ => Err(expected("a device", term)),
        }
    }
}

pub fn device_term(env: Env, device: DeviceId) -> Term {
    match device {
        DeviceId::Cpu => atoms::cpu().encode(env),
        DeviceId::Cuda(ordinal) => (atoms::cuda(), ordinal).encode(env),
    }
}

pub fn dtype_term(env: Env, dtype: DType) -> Term {
    (atom(env, dtype.family()), dtype.bits()).encode(env)
}

pub fn tuple_term<'a>(env: Env<'a>, items: &[impl Encoder]) -> Term<'a> {
    make_tuple(env, &items.iter().map(|item| item.encode(env)).collect::<Vec<_>>())
}

/// A map with atom keys.
pub fn map_term<'a>(env: Env<'a>, fields: &[(&str, Term<'a>)]) -> Term<'a> {
    let pairs: Vec<_> = fields.iter().map(|&(key, value)| (atom(env, key), value)).collect();
    Term::map_from_pairs(env, &pairs).expect("distinct keys")
}

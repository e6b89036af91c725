//! Arrays as kernels see them.

use std::sync::Arc;

use tenrec_core::layout::{Dim, Dims, merge};
use tenrec_core::{Array, Buffer, DType, Layout};

#[derive(Clone)]
pub enum Place {
    /// The bytes of a host value that is the same everywhere. It travels as a parameter.
    Scalar([u8; 16]),
    /// The address of the element at index zero. The buffer must outlive the launches that use it.
    Memory { address: u64, _buffer: Arc<Buffer> },
}

/// Unlike an array, it can be cut and retyped freely. Its layout's offset is unused.
#[derive(Clone)]
pub struct Operand {
    pub place: Place,
    pub dtype: DType,
    pub layout: Layout,
}

impl From<&Array> for Operand {
    /// For an array on the device, or a uniform one on the host.
    fn from(array: &Array) -> Self {
        let place = match array.uniform_bytes() {
            Some(bytes) => {
                Place::Scalar(std::array::from_fn(|i| bytes.get(i).copied().unwrap_or(0)))
            }
            None => {
                Place::Memory { address: array.address() as u64, _buffer: array.buffer().clone() }
            }
        };
        Self { place, dtype: array.dtype(), layout: array.layout().clone() }
    }
}

impl Operand {
    pub fn is_scalar(&self) -> bool {
        matches!(self.place, Place::Scalar(_))
    }

    pub fn address(&self) -> u64 {
        match self.place {
            Place::Memory { address, .. } => address,
            Place::Scalar(_) => unreachable!("this kernel's operands are made resident first"),
        }
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub fn bytes(&self) -> usize {
        self.layout.size() * self.dtype.width()
    }

    /// The same elements as plain bits, so that all types of one width share kernels.
    pub fn into_bits(self) -> Self {
        Self { dtype: bits_of_width(self.dtype.width()), ..self }
    }

    /// `length` elements from `start` along `axis`.
    pub fn narrow(&self, axis: usize, start: usize, length: usize) -> Self {
        let mut part = self.clone();
        part.layout.shape[axis] = length;
        if let Place::Memory { address, .. } = &mut part.place {
            let bytes = start as isize * self.layout.strides[axis] * self.dtype.width() as isize;
            *address = address.wrapping_add_signed(bytes as i64);
        }
        part
    }
}

/// A type that loads and stores any bits of this width unchanged.
pub fn bits_of_width(width: usize) -> DType {
    match width {
        1 => DType::U8,
        2 => DType::U16,
        4 => DType::U32,
        8 => DType::U64,
        _ => DType::C128,
    }
}

/// Some axes of `shape`, merged where all the operands allow. There is always at least one.
pub fn dims_of(
    shape: &[usize],
    axes: impl IntoIterator<Item = usize>,
    operands: &[Operand],
) -> Dims {
    let layouts = || operands.iter().map(|operand| &operand.layout);
    merge_some(axes.into_iter().map(|axis| Dim::of(shape, axis, layouts())), operands.len())
}

pub fn merge_some(dims: impl IntoIterator<Item = Dim>, operands: usize) -> Dims {
    let mut merged = merge(dims);
    if merged.is_empty() {
        merged.push(Dim::unit(operands));
    }
    merged
}

//! Arrays to and from Nx's binary format, where sub-byte elements are packed high bits first.

use crate::{Array, DType, Kind, Result, Spec, ensure};

/// The length of the packed form, with the last byte padded.
pub fn packed_len(spec: &Spec) -> usize {
    (spec.size() * spec.dtype.bits()).div_ceil(8)
}

/// Copies packed bytes into a new host array.
pub fn unpack(packed: &[u8], spec: &Spec) -> Result<Array> {
    let (expected, bits) = (packed_len(spec), spec.dtype.bits());
    ensure!(packed.len() == expected, "{spec} takes {expected} bytes, got {}", packed.len());
    Array::filled_by(spec, |elements| {
        if bits >= 8 {
            elements.copy_from_slice(packed);
            return Ok(());
        }
        for (i, element) in elements.iter_mut().enumerate() {
            let high = packed[i * bits / 8] << (i * bits % 8);
            *element = match spec.dtype.kind() {
                Kind::Signed => (high as i8 >> (8 - bits)) as u8,
                _ => high >> (8 - bits),
            };
        }
        Ok(())
    })
}

/// Packs a row-major host array of a sub-byte type into an array of bytes.
pub fn pack(array: &Array) -> Result<Array> {
    let elements = array.host_bytes().expect("a row-major host array");
    let bits = array.dtype().bits();
    Array::filled_by(&Spec::new(DType::U8, &[packed_len(&array.spec())])?, |packed| {
        for (byte, group) in packed.iter_mut().zip(elements.chunks(8 / bits)) {
            *byte = group.iter().enumerate().map(|(i, x)| x << (8 - bits) >> (i * bits)).sum();
        }
        Ok(())
    })
}

//! Large matrix products: operands that cuBLAS cannot read as they lie, such as the windows of a
//! convolution, are packed first.

use std::ops::Range;

use tenrec_core::expr::{Expr, Form};
use tenrec_core::{Array, DType, Result};

use super::thin_dot::ThinDot;
use super::{Operands, map, operands};
use crate::Call;
use crate::blas::{Matrices, Product};
use crate::operand::{Operand, dims_of};

/// Batch axes that do not merge are looped over if that takes at most this many calls.
const MAX_CALLS: usize = 8;
/// Fewer multiplications than this take less time than the call, and are better packed for one.
const SMALL_CALL: usize = 1 << 27;
/// Packed copies above this share of the memory limit are made piece by piece.
const PACKED_SHARE: usize = 64;
const FIRST_WITH_BF16: i32 = 80;

/// `[batch.., m.., k..]` by `[batch.., k.., n..]`.
#[derive(Clone, Copy)]
struct Multiplier<'a> {
    call: &'a Call<'a>,
    batch: usize,
    contracted: usize,
    /// What cuBLAS reads both operands as.
    dtype: DType,
}

pub fn run(
    call: &Call,
    batch: usize,
    contracted: usize,
    epilogue: Option<&Expr>,
    args: &[Array],
    out: &Array,
) -> Result<()> {
    let rest = operands(args[2..].iter().chain([out]));
    let (a, b, out) = (Operand::from(&args[0]), Operand::from(&args[1]), Operand::from(out));
    if let Some(thin) = ThinDot::plan(call, [&a, &b], (batch, contracted), &rest) {
        return thin.run(call, epilogue);
    }
    let lane = a.dtype.lane();
    let too_old =
        a.dtype == DType::BF16 && call.stream.gpu.description.capability < FIRST_WITH_BF16;
    let dtype = if a.dtype == b.dtype && !too_old { a.dtype } else { lane };
    let multiplier = Multiplier { call, batch, contracted, dtype };
    // cuBLAS can itself round its f32 sums to the operands' type.
    let Some(epilogue) = epilogue.filter(|expr| !(is_cast(expr) && out.dtype == multiplier.dtype))
    else {
        return multiplier.multiply(&a, &b, &out);
    };
    let product = if out.dtype == lane { out.clone() } else { call.scratch(lane, out.shape())? };
    multiplier.multiply(&a, &b, &product)?;
    let operands: Operands = [product].into_iter().chain(rest).collect();
    map::run(call, epilogue, out.shape(), &operands)
}

fn is_cast(expr: &Expr) -> bool {
    matches!(expr.terms[..], [input, cast] if input.form == Form::Input(0) && cast.form == Form::Cast(0))
}

impl Multiplier<'_> {
    fn multiply(self, a: &Operand, b: &Operand, out: &Operand) -> Result<()> {
        let (a_split, b_split) = (a.shape().len() - self.contracted, self.batch + self.contracted);
        let [a_packed, b_packed] =
            [(a, a_split), (b, b_split)].map(|(x, split)| match self.matrices(x, split) {
                Some(_) => 0,
                None => self.distinct(x).bytes(),
            });
        let axis = out.shape()[..a_split].iter().position(|&size| size > 1);
        let budget = self.call.stream.gpu.ledger().stats(0).limit / PACKED_SHARE;
        if let Some(axis) =
            axis.filter(|&axis| self.divisible(axis, [a, b], [a_packed, b_packed]) > budget)
        {
            let size = out.shape()[axis];
            return [0..size / 2, size / 2..size].into_iter().try_for_each(|half| {
                let cut = |x: &Operand| x.narrow(axis, half.start, half.len());
                self.multiply(
                    &cut(a),
                    &if axis < self.batch { cut(b) } else { b.clone() },
                    &cut(out),
                )
            });
        }
        let readable = |x: &Operand, packed: usize| {
            if packed == 0 { Ok(x.clone()) } else { self.pack(x, &self.distinct(x)) }
        };
        let (mut a, mut b) = (readable(a, a_packed)?, readable(b, b_packed)?);
        let products = out.layout.size().saturating_mul(a.shape()[a_split..].iter().product());
        let pays = |calls: Calls| calls.offsets.len() <= 2.max(products / SMALL_CALL);
        if !self.calls([&a, &b, out]).is_some_and(pays) {
            (a, b) = (self.pack(&a, &a)?, self.pack(&b, &b)?);
        }

        let calls = self.calls([&a, &b, out]).expect("row-major batches merge");
        let matrices = [(&a, a_split), (&b, b_split)]
            .map(|(x, split)| self.matrices(x, split).expect("a packed operand"));
        let count = |x: &Operand, axes: Range<usize>| x.shape()[axes].iter().product::<usize>();
        let sizes = [
            count(&a, self.batch..a_split),
            count(&b, b_split..b.shape().len()),
            count(&b, self.batch..b_split),
        ];
        let c = Matrices {
            address: out.address(),
            dtype: out.dtype,
            by_columns: false,
            pitch: sizes[1],
            batch_stride: 0,
        };
        calls.offsets.iter().try_for_each(|offsets| {
            let [a, b, c] = [(0, matrices[0]), (1, matrices[1]), (2, c)].map(|(i, x)| Matrices {
                address: x.address + (offsets[i] * x.dtype.width()) as u64,
                batch_stride: calls.strides[i],
                ..x
            });
            self.call.multiply(&Product { a, b, c, sizes, count: calls.count })
        })
    }

    /// The packed bytes that cutting `axis` of the result would divide.
    fn divisible(self, axis: usize, operands: [&Operand; 2], packed: [usize; 2]) -> usize {
        let cut = if axis < self.batch { 2 } else { 1 };
        (0..cut).filter(|&i| operands[i].layout.strides[axis] != 0).map(|i| packed[i]).sum()
    }

    /// How cuBLAS can read `x`, whose column axes start at `split`, if it can.
    fn matrices(self, x: &Operand, split: usize) -> Option<Matrices> {
        if x.is_scalar() || x.dtype != self.dtype {
            return None;
        }
        let [rows, columns] =
            [self.batch..split, split..x.shape().len()].map(|axes| {
                match &dims_of(x.shape(), axes, std::slice::from_ref(x))[..] {
                    [only] => Some((only.size, only.strides[0])),
                    _ => None,
                }
            });
        let pitch = |(lines, pitch): (usize, isize), (length, step): (usize, isize)| {
            let pitch = if lines == 1 { length as isize } else { pitch };
            ((length == 1 || step == 1) && pitch >= length as isize).then_some(pitch as usize)
        };
        let by_rows = pitch(rows?, columns?);
        let pitch = by_rows.or(pitch(columns?, rows?))?;
        Some(Matrices {
            address: x.address(),
            dtype: x.dtype,
            by_columns: by_rows.is_none(),
            pitch,
            batch_stride: 0,
        })
    }

    /// `x` without the matrices that broadcasting repeats.
    fn distinct(self, x: &Operand) -> Operand {
        (0..self.batch)
            .filter(|&axis| x.layout.strides[axis] == 0)
            .fold(x.clone(), |x, axis| x.narrow(axis, 0, 1))
    }

    /// A row-major copy of `part`, broadcast to the shape of `whole`.
    fn pack(self, whole: &Operand, part: &Operand) -> Result<Operand> {
        let mut packed = self.call.scratch(self.dtype, part.shape())?;
        map::convert(self.call, &packed, part)?;
        for axis in (0..self.batch).filter(|&axis| part.shape()[axis] != whole.shape()[axis]) {
            (packed.layout.shape[axis], packed.layout.strides[axis]) = (whole.shape()[axis], 0);
        }
        Ok(packed)
    }

    /// The batch as a few strided batches, if it can be.
    fn calls(self, operands: [&Operand; 3]) -> Option<Calls> {
        let batches = operands.map(|x| {
            let mut batch = x.clone();
            batch.layout.shape.truncate(self.batch);
            batch
        });
        let mut dims = dims_of(batches[2].shape(), 0..self.batch, &batches);
        dims.sort_by_key(|dim| dim.size);
        let forward = dims.iter().all(|dim| dim.strides.iter().all(|&stride| stride >= 0));
        let longest = dims.pop().filter(|_| forward)?;
        if crate::space::size(&dims) > MAX_CALLS {
            return None;
        }
        let offsets = dims.iter().fold(vec![[0; 3]], |offsets, dim| {
            let moved = |from: [usize; 3], steps: usize| {
                [0, 1, 2].map(|i| from[i] + steps * dim.strides[i] as usize)
            };
            offsets
                .into_iter()
                .flat_map(|from| (0..dim.size).map(move |steps| moved(from, steps)))
                .collect()
        });
        Some(Calls {
            offsets,
            count: longest.size,
            strides: [0, 1, 2].map(|i| longest.strides[i] as usize),
        })
    }
}

/// Strided batches of `count` products. Offsets and strides are those of `a`, `b` and the result.
struct Calls {
    offsets: Vec<[usize; 3]>,
    count: usize,
    strides: [usize; 3],
}

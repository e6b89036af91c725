//! Seeded random shapes, types, values and layouts.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use tenrec_core::Scalar::{self, Complex, Integer, Real};
use tenrec_core::{Array, DType, Kind, Spec};

use crate::engine::view;
use crate::numbers::{cast, integer_range};

/// Sizes next to vector widths and block lengths.
const EDGES: [usize; 12] = [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192];

pub struct Case {
    pub rng: Rng,
    /// Roughly the most elements that an array should have.
    pub budget: usize,
    log: Vec<String>,
}

/// What an array is filled with.
#[derive(Clone, Copy, Debug)]
pub enum Values {
    /// Any magnitude, with extremes, ties, infinities and NaNs.
    Wild,
    /// Whole numbers in this range, so that float sums are exact in any order.
    Whole(i64, i64),
    /// From -1 to 1 with all their bits; for integers, `Wild`.
    Fractions,
}

/// One case in twenty is large enough for threads.
pub fn check(count: u64, property: impl Fn(&mut Case)) {
    for seed in 0..count {
        let budget = match seed % 20 {
            9 => 200_000,
            19 => 20_000,
            _ => [12, 60, 400, 3000, 400][seed as usize % 5],
        };
        let mut case = Case { rng: Rng::with_seed(seed), budget, log: Vec::new() };
        if catch_unwind(AssertUnwindSafe(|| property(&mut case))).is_err() {
            panic!("seed {seed} failed with\n{}", case.log.join("\n"));
        }
    }
}

impl Case {
    /// Shows `what` if the case fails.
    pub fn note<T: std::fmt::Debug>(&mut self, what: T) -> T {
        self.log.push(format!("  {what:?}"));
        what
    }

    pub fn one_in(&mut self, n: usize) -> bool {
        self.rng.usize(..n) == 0
    }

    pub fn pick<T: Copy + std::fmt::Debug>(&mut self, choices: &[T]) -> T {
        let choice = choices[self.rng.usize(..choices.len())];
        self.note(choice)
    }

    pub fn dtype(&mut self, allowed: impl Fn(DType) -> bool) -> DType {
        // The commonest types have the most paths of their own.
        let dtypes = DType::ALL.iter().chain(&[DType::F32; 6]).chain(&[DType::F64, DType::S32]);
        self.pick(&dtypes.copied().filter(|&dtype| allowed(dtype)).collect::<Vec<_>>())
    }

    /// From 1 to `most`, with each order of magnitude as likely.
    pub fn size(&mut self, most: usize) -> usize {
        let size = (most.max(1) as f64 + 1.0).powf(self.rng.f64()) as usize;
        let edge = EDGES.into_iter().rfind(|&edge| edge <= size).filter(|_| self.rng.bool());
        edge.map_or(size, |edge| edge - 1 + self.rng.usize(..3)).clamp(1, most.max(1))
    }

    /// `rank` sizes that use most of `budget`.
    pub fn sizes(&mut self, rank: usize, mut budget: usize) -> Vec<usize> {
        let mut sizes = Vec::new();
        for axis in 1..=rank {
            let size = if axis == rank {
                self.rng.usize(budget / 2..=budget).max(1)
            } else {
                self.size(budget)
            };
            sizes.push(size);
            budget /= size;
        }
        self.rng.shuffle(&mut sizes);
        sizes
    }

    pub fn shape(&mut self, least_rank: usize) -> Vec<usize> {
        let rank = [0, 1, 1, 2, 2, 2, 2, 3, 3, 4, 7][self.rng.usize(..11)];
        self.sizes(rank.max(least_rank), self.budget)
    }

    pub fn maybe_empty_shape(&mut self, least_rank: usize) -> Vec<usize> {
        let mut shape = self.shape(least_rank);
        if !shape.is_empty() && self.one_in(25) {
            let axis = self.rng.usize(..shape.len());
            shape[axis] = 0;
        }
        shape
    }

    /// A shape that broadcasts to `shape`: often itself.
    pub fn part_of(&mut self, shape: &[usize]) -> Vec<usize> {
        if self.rng.bool() {
            return shape.to_vec();
        }
        let skipped = if self.one_in(3) { self.rng.usize(..=shape.len()) } else { 0 };
        shape[skipped..].iter().map(|&size| if self.one_in(3) { 1 } else { size }).collect()
    }

    pub fn permutation(&mut self, length: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..length).collect();
        self.rng.shuffle(&mut order);
        order
    }

    pub fn value(&mut self, dtype: DType, values: Values) -> Scalar {
        if dtype.is_complex() {
            return Complex(
                self.value(dtype.component(), values).real(),
                self.value(dtype.component(), values).real(),
            );
        }
        let (rng, inf) = (&mut self.rng, f64::INFINITY);
        let value = match (values, rng.u8(..16)) {
            (Values::Whole(low, high), _) if dtype.kind() == Kind::Unsigned => {
                Integer(rng.i64(low.max(0)..=high).into())
            }
            (Values::Whole(low, high), _) => Integer(rng.i64(low..=high).into()),
            (Values::Fractions, _) if !dtype.is_integer() => Real(2.0 * rng.f64() - 1.0),
            (_, 0..3) => Integer(rng.i128(-3..=3)),
            (_, 3) if dtype.is_integer() => Integer(integer_range(dtype).1 + rng.i128(-1..=2)),
            (_, 3) => Real([0.0, -0.0, inf, -inf, f64::NAN, -f64::NAN, 0.5, -2.5][rng.usize(..8)]),
            // Next to a tie of some narrower type.
            (_, 4..7) => {
                Integer(((rng.i128(-4096..4096) * 2 + 1) << rng.u32(..52)) + rng.i128(-1..=1))
            }
            _ if dtype.is_integer() => Integer((rng.i64(..) >> rng.u32(..64)).into()),
            (_, 7) => Real(f64::from_bits(rng.u64(..))),
            (_, 8..10) => Real(f32::from_bits(rng.u32(..)).into()),
            _ => Real(libm::ldexp(rng.f64() - 0.5, rng.i32(-16..18))),
        };
        cast(value, dtype)
    }

    pub fn array(&mut self, dtype: DType, shape: &[usize], values: Values) -> Array {
        self.array_of(dtype, shape, &mut |case| case.value(dtype, values))
    }

    /// Row-major, or a view that is offset, transposed, stepped, reversed or broadcast.
    pub fn array_of(
        &mut self,
        dtype: DType,
        shape: &[usize],
        element: &mut dyn FnMut(&mut Self) -> Scalar,
    ) -> Array {
        let (rank, is_plain) = (shape.len(), self.one_in(3));
        let order =
            if !is_plain && self.rng.bool() { self.permutation(rank) } else { (0..rank).collect() };
        let (mut stored, mut starts, mut stops, mut steps) = (vec![], vec![], vec![], vec![]);
        for &axis in &order {
            let changes = !is_plain && self.one_in(rank.max(2));
            let size =
                if changes && self.one_in(5) { shape[axis].min(1) } else { shape[axis] } as isize;
            let (step, margin) = if changes {
                ([1, 1, -1, -1, 2, -3][self.rng.usize(..6)], self.rng.isize(0..2))
            } else {
                (1, 0)
            };
            let (span, total) = (size * isize::abs(step), size * isize::abs(step) + margin);
            stored.push(total as usize);
            starts.push(if step > 0 { margin } else { span - 1 });
            stops.push(if step > 0 || size == 0 {
                starts[starts.len() - 1] + span
            } else {
                -total - 1
            });
            steps.push(step);
        }
        let (size, offset) =
            (stored.iter().product::<usize>(), if is_plain { 0 } else { self.rng.usize(..4) });
        let flat = Array::filled_by(&Spec::new(dtype, &[offset + size]).unwrap(), |bytes| {
            bytes.chunks_mut(dtype.width()).for_each(|slot| {
                slot.copy_from_slice(&element(self).encode(dtype)[..dtype.width()])
            });
            Ok(())
        });
        let back: Vec<_> = (0..rank)
            .map(|axis| order.iter().position(|&own| own == axis).unwrap() as isize)
            .collect();
        let array = view(&flat.unwrap(), |b, x| {
            let x = b.slice(x, &[offset as isize], &[isize::MAX], &[1])?;
            let x = b.reshape(x, &stored)?;
            let x = b.slice(x, &starts, &stops, &steps)?;
            let x = b.transpose(x, &back)?;
            b.broadcast(x, shape)
        });
        self.note((dtype, array.layout()));
        array
    }
}

pub fn signed(list: &[usize]) -> Vec<isize> {
    list.iter().map(|&n| n as isize).collect()
}

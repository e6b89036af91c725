//! Seeded random graphs. Their floats stay small multiples of a quarter, so every sum is exact
//! in any order, and the passes must keep every result to the bit.

use tenrec_core::build::{Aggregate, IndexRules, Padding, Window};
use tenrec_core::expr::{Binary, Compare, Fold, Unary};
use tenrec_core::op::Control;
use tenrec_core::{DType, Result, Scalar, Shape, Value};

use crate::support::{Case, Sketch, eagerly, numbers};

const MAX_SIZE: usize = 3000;
const DTYPES: [DType; 7] =
    [DType::F32, DType::F32, DType::F32, DType::S32, DType::BF16, DType::U8, DType::F64];
const RULES: IndexRules = IndexRules { name: "take", from_end: false };

pub struct Generator {
    sketch: Sketch,
    state: u64,
    /// The values in scope, and the deferred blocks.
    pool: Vec<Value>,
    deferred: Vec<Value>,
}

impl Generator {
    pub fn case(seed: u64) -> Case {
        let mut this =
            Self { sketch: Sketch::default(), state: seed, pool: Vec::new(), deferred: Vec::new() };
        // Parameters must be made outside all scopes.
        for _ in 0..3 {
            let shape: Shape =
                (0..this.below(4) + 1).map(|_| this.pick(&[1, 2, 3, 4, 4, 6, 8, 12])).collect();
            let (dtype, seed) = (this.pick(&DTYPES), this.below(100));
            let mut array = numbers(dtype, &shape, seed);
            if this.below(2) == 0 {
                let order = this.permutation(shape.len());
                array = eagerly(&array, |builder, x| builder.transpose(x, &order));
            }
            this.pool.push(this.sketch.given(array));
        }
        let count = this.below(40) + 2;
        this.grow(count, 0);
        let outputs: Vec<_> = (0..this.below(3)).map(|_| this.value()).collect();
        this.sketch.finish(&[&outputs, &this.pool[this.pool.len() - 1..]].concat())
    }

    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((self.state ^ self.state >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn permutation(&mut self, rank: usize) -> Vec<isize> {
        let mut order: Vec<_> = (0..rank as isize).collect();
        (1..rank).for_each(|i| order.swap(i, self.below(i + 1)));
        order
    }

    /// Mostly a recent value, so that chains form.
    fn value(&mut self) -> Value {
        let reach = self.pick(&[1, 1, 2, 4, usize::MAX]).min(self.pool.len());
        let back = self.below(reach);
        self.pool[self.pool.len() - 1 - back]
    }

    /// A value that can be broadcast to `shape`.
    fn fitting(&mut self, shape: &[usize]) -> Value {
        for _ in 0..6 {
            let x = self.value();
            if self.sketch.broadcast(x, shape).is_ok() {
                return x;
            }
        }
        let own: Shape = shape.iter().map(|&size| self.pick(&[size, size, 1])).collect();
        let seed = self.below(3);
        self.sketch.constant(numbers(DType::S32, &own, seed))
    }

    fn like(&mut self, shape: &[usize], dtype: DType) -> Result<Value> {
        let x = self.fitting(shape);
        let x = self.sketch.cast(x, dtype)?;
        self.sketch.broadcast(x, shape)
    }

    /// An s32 scalar from 0 to 3.
    fn scalar(&mut self) -> Result<Value> {
        if self.below(3) == 0 {
            let number = self.below(4);
            return Ok(self.sketch.int(number as i128));
        }
        let x = self.value();
        let axes: Vec<_> = (0..self.sketch.shape(x).len() as isize).collect();
        let x = self.sketch.cast(x, DType::S32)?;
        let sum = self.sketch.reduce(Aggregate::Fold(Fold::Sum), x, &axes, false, DType::S32)?;
        Ok(self.sketch.with(Binary::BitwiseAnd, sum, 3.0))
    }

    /// Brings a result back among the numbers whose sums and products are exact.
    fn tame(&mut self, x: Value) -> Value {
        let x = self.sketch.un(Unary::Floor, x);
        let x = self.sketch.with(Binary::Min, x, 9.0);
        self.sketch.with(Binary::Max, x, -9.0)
    }

    /// Calls that the builder refuses are skipped.
    fn grow(&mut self, count: usize, depth: usize) {
        for _ in 0..count {
            let x = self.value();
            let result = match self.below(if depth < 3 { 22 } else { 20 }) {
                0..8 => self.elementwise(x),
                8..14 => self.view(x),
                14..17 => self.contraction(x),
                17..20 => self.rearrangement(x),
                _ => Ok(self.control(x, depth + 1).expect("valid control flow")),
            };
            self.pool
                .extend(result.ok().filter(|&result| self.sketch.spec(result).size() <= MAX_SIZE));
        }
    }

    fn elementwise(&mut self, x: Value) -> Result<Value> {
        let (shape, dtype) = (self.sketch.shape(x), self.sketch.dtype(x));
        let y = if self.below(3) == 0 { self.value() } else { self.fitting(&shape) };
        let (op, unary) = (
            self.pick(&[Binary::Add, Binary::Subtract, Binary::Max]),
            self.pick(&[Unary::Negate, Unary::Abs]),
        );
        let (other, out) =
            (self.pick(&DTYPES), if dtype.is_integer() { self.sketch.dtype(y) } else { dtype });
        match self.below(8) {
            0 => self.sketch.unary(unary, x, dtype),
            1 => self.sketch.cast(x, other),
            2 => self.sketch.binary(Binary::Multiply, x, y, out).map(|product| self.tame(product)),
            3 => {
                let y = if self.below(2) == 0 { y } else { self.sketch.real(0.0) };
                self.pool.push(self.sketch.binary(Binary::Max, x, y, out)?);
                let mask = self.sketch.compare(Compare::Greater, x, y)?;
                self.sketch.select(mask, x, y, out)
            }
            4 => {
                let fold = self.pick(&[Fold::Sum, Fold::Max]);
                let folded = self.sketch.reduce(Aggregate::Fold(fold), x, &[-1], true, dtype)?;
                self.pool.push(folded);
                self.sketch.binary(op, x, folded, dtype).map(|result| self.tame(result))
            }
            _ => self.sketch.binary(op, x, y, out),
        }
    }

    fn view(&mut self, x: Value) -> Result<Value> {
        let mut shape = self.sketch.shape(x);
        let (rank, axis) = (shape.len(), self.below(shape.len() + 1));
        match self.below(7) {
            0 | 1 => {
                let order = self.permutation(rank);
                self.sketch.transpose(x, &order)
            }
            2 | 3 => {
                let (mut left, mut shape) = (shape.iter().product::<usize>(), Shape::new());
                for _ in 0..self.below(4) {
                    let size = self.pick(&[1, 2, 3, 4, 6]);
                    shape.push(if left.is_multiple_of(size) { size } else { 1 });
                    left /= shape[shape.len() - 1];
                }
                shape.insert(axis.min(shape.len()), left);
                self.sketch.reshape(x, &shape)
            }
            4 => {
                shape.insert(axis, 1);
                let x = self.sketch.reshape(x, &shape)?;
                shape[axis] = self.below(4) + 1;
                self.sketch.broadcast(x, &shape)
            }
            _ => {
                let mut bounds = [Vec::new(), Vec::new(), Vec::new()];
                for &size in &shape {
                    let (size, at) = (size as isize, self.below(size.max(1)) as isize);
                    let choices = [
                        [0, size, 1],
                        [0, size, 1],
                        [at, size, 1],
                        [0, at + 1, 2],
                        [at, -size - 1, -1],
                        [at, at + 1, 1],
                    ];
                    let chosen = if self.below(100) == 0 { [0, 0, 1] } else { self.pick(&choices) };
                    bounds.iter_mut().zip(chosen).for_each(|(list, bound)| list.push(bound));
                }
                self.sketch.slice(x, &bounds[0], &bounds[1], &bounds[2])
            }
        }
    }

    fn contraction(&mut self, x: Value) -> Result<Value> {
        let x = self.tame(x);
        let (shape, dtype) = (self.sketch.shape(x), self.sketch.dtype(x));
        let (fold, mut axes) =
            (self.pick(&[Fold::Sum, Fold::Max, Fold::Min]), self.permutation(shape.len()));
        match self.below(5) {
            0 | 1 if !shape.is_empty() => {
                let (x, shape) = self.view(x).map(|x| (x, self.sketch.shape(x)))?;
                let axis = self.below(shape.len());
                let batch = self.below(axis + 1);
                let columns = self.pick(&[1, 4, 9]);
                let dtype = self.pick(&DTYPES[2..5]);
                let y = self.like(&[&shape[..batch], &[shape[axis], columns]].concat(), dtype)?;
                let y = self.tame(y);
                let (x, y, batch) = ((x, axis as isize), (y, batch as isize), batch as isize);
                Ok(if self.below(2) == 0 {
                    self.sketch.contract(batch, x, y)
                } else {
                    self.sketch.contract(batch, y, x)
                })
            }
            2 if shape.len() < 4 => {
                let mut sizes =
                    || shape.iter().map(|&size| self.below(size.clamp(1, 2)) + 1).collect();
                let padding = vec![Padding::default(); shape.len()];
                let window = Window {
                    shape: sizes(),
                    steps: sizes(),
                    dilations: Shape::from_elem(1, shape.len()),
                    padding,
                };
                self.sketch.window_fold(fold, x, &window, dtype)
            }
            _ => {
                axes.truncate(self.below(3));
                let keep = self.below(2) == 0;
                self.sketch.reduce(Aggregate::Fold(fold), x, &axes, keep, dtype)
            }
        }
    }

    fn rearrangement(&mut self, x: Value) -> Result<Value> {
        let (shape, dtype) = (self.sketch.shape(x), self.sketch.dtype(x));
        let block: Shape =
            shape.iter().map(|&size| (self.below(size.max(1)) + 1).min(size)).collect();
        let starts = shape.iter().map(|_| self.scalar()).collect::<Result<Vec<_>>>()?;
        match self.below(6) {
            0 => self.sketch.clamped_slice(x, &starts, &block, &vec![1; shape.len()]),
            1 => {
                let y = self.like(&shape, dtype)?;
                let axis = self.below(shape.len().max(1));
                self.sketch.concatenate(&[x, y], axis as isize, dtype)
            }
            2 if shape.first().is_some_and(|&size| size > 3) => {
                self.sketch.take(x, starts[0], 0, RULES)
            }
            3 => self.sketch.iota(dtype, &shape, Some(-1)),
            4 => {
                let target = self.sketch.concatenate(&[x, x, x], 0, dtype)?;
                self.sketch.clamped_update(target, x, &starts, dtype)
            }
            _ => {
                let update = self.like(&block, dtype)?;
                self.sketch.clamped_update(x, update, &starts, dtype)
            }
        }
    }

    /// Grows a scope, and returns results like `models`.
    fn scope(&mut self, given: &[Value], models: &[Value], depth: usize) -> Result<Vec<Value>> {
        let (values, deferred) = (self.pool.len(), self.deferred.len());
        self.pool.extend(given);
        let count = self.below(8);
        self.grow(count, depth);
        let results = models.iter().map(|&model| match self.below(4) {
            0 => Ok(model),
            _ => self
                .like(&self.sketch.shape(model), self.sketch.dtype(model))
                .map(|result| self.tame(result)),
        });
        let results = results.collect();
        self.pool.truncate(values);
        self.deferred.truncate(deferred);
        results
    }

    fn control(&mut self, x: Value, depth: usize) -> Result<Value> {
        let models = [x, self.value()];
        let scalar =
            self.scalar().or_else(|_| self.sketch.full(Scalar::Integer(1), DType::S32, &[]))?;
        let specs = models.map(|model| self.sketch.spec(model).clone()).to_vec();
        let results = match self.below(9) {
            0..4 => {
                let state = self.sketch.begin_loop(scalar, &models);
                let next = self.scope(&state, &state[1..], depth)?;
                self.sketch.end_loop(state[0], &next)
            }
            4 | 5 => {
                self.sketch.mark(Control::If, &[scalar]);
                let results = self.scope(&[], &models, depth)?;
                self.sketch.mark(Control::Else, &results);
                let results = self.scope(&[], &models, depth)?;
                self.sketch.mark(Control::EndIf, &results)
            }
            6 => self.sketch.control(Control::Callback(0), &models, specs)?.to_vec(),
            _ if self.deferred.is_empty() => {
                let kept = self.sketch.control(Control::Defer, &[], specs)?;
                let results = self.scope(&[], &models, depth)?;
                self.sketch.mark(Control::EndDefer, &results);
                self.deferred.push(kept[0]);
                return Ok(x);
            }
            _ => self.sketch.mark(Control::Force, &self.deferred[..1]),
        };
        self.pool.push(results[1]);
        Ok(results[0])
    }
}

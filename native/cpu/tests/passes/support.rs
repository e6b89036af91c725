//! Short ways to write graphs, and to run them with and without the passes.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, LazyLock};

use tenrec_core::build::{Aggregate, DotAxes};
use tenrec_core::exec::{Counters, Machine, Program, Step};
use tenrec_core::expr::{Binary, Compare, Fold, Unary};
use tenrec_core::op::Control;
use tenrec_core::{Array, Builder, Context, DType, Graph, Result, Scalar, Spec, Value, passes};
use tenrec_cpu::Cpu;

static CPU: LazyLock<Cpu> = LazyLock::new(|| Cpu::new(2).unwrap());

pub fn context() -> Context<'static> {
    Context::new(&*CPU)
}

/// An array of small numbers that depend on `seed`: whole ones, or else multiples of a quarter.
pub fn numbers(dtype: DType, shape: &[usize], seed: usize) -> Array {
    let fill = |bytes: &mut [u8]| {
        for (i, element) in bytes.chunks_mut(dtype.width()).enumerate() {
            let n = ((i + seed * 977).wrapping_mul(0x9E37_79B9) >> 13) as i128 % 17 - 8;
            let number =
                if dtype.is_integer() { Scalar::Integer(n) } else { Scalar::Real(n as f64 / 4.0) };
            element.copy_from_slice(&number.encode(dtype)[..dtype.width()]);
        }
        Ok(())
    };
    Array::filled_by(&Spec::new(dtype, shape).unwrap(), fill).unwrap()
}

pub fn eagerly(array: &Array, call: impl FnOnce(&mut Builder, Value) -> Result<Value>) -> Array {
    let mut builder = Builder::new();
    let x = builder.constant(array.clone());
    let result = call(&mut builder, x).unwrap();
    tenrec_core::exec::run_once(&context(), &builder.finish(&[result]).unwrap()).unwrap().remove(0)
}

fn elements(array: &Array) -> Vec<f64> {
    let dense = context().dense(&eagerly(array, |builder, x| builder.cast(x, DType::F64))).unwrap();
    dense
        .host_bytes()
        .unwrap()
        .chunks(8)
        .map(|bytes| f64::from_le_bytes(bytes.try_into().unwrap()))
        .collect()
}

/// A builder that makes up an argument for each parameter.
#[derive(Default)]
pub struct Sketch {
    builder: Builder,
    pub args: Vec<Array>,
}

impl Deref for Sketch {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Sketch {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}

impl Sketch {
    pub fn given(&mut self, array: Array) -> Value {
        self.args.push(array.clone());
        self.parameter(array.spec())
    }

    pub fn typed(&mut self, dtype: DType, shape: &[usize]) -> Value {
        self.given(numbers(dtype, shape, self.args.len()))
    }

    pub fn input(&mut self, shape: &[usize]) -> Value {
        self.typed(DType::F32, shape)
    }

    pub fn real(&mut self, number: f64) -> Value {
        self.full(Scalar::Real(number), DType::F32, &[]).unwrap()
    }

    pub fn int(&mut self, number: i128) -> Value {
        self.full(Scalar::Integer(number), DType::S32, &[]).unwrap()
    }

    /// An s32 that the passes cannot know.
    pub fn unknown(&mut self, number: i128) -> Value {
        self.given(Array::scalar(Scalar::Integer(number), DType::S32).unwrap())
    }

    pub fn un(&mut self, op: Unary, x: Value) -> Value {
        let dtype = self.dtype(x);
        self.unary(op, x, dtype).unwrap()
    }

    pub fn bin(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let dtype = self.dtype(a);
        self.binary(op, a, b, dtype).unwrap()
    }

    pub fn with(&mut self, op: Binary, a: Value, number: f64) -> Value {
        let dtype = self.dtype(a);
        let b = self.full(Scalar::Real(number), dtype, &[]).unwrap();
        self.bin(op, a, b)
    }

    pub fn along(&mut self, fold: Fold, x: Value, axis: isize) -> Value {
        let dtype = self.dtype(x);
        self.reduce(Aggregate::Fold(fold), x, &[axis], true, dtype).unwrap()
    }

    /// Contracts one axis of each, after `batch` leading ones.
    pub fn contract(
        &mut self,
        batch: isize,
        (a, a_axis): (Value, isize),
        (b, b_axis): (Value, isize),
    ) -> Value {
        let axes = |axis| DotAxes { contracted: vec![axis], batch: (0..batch).collect() };
        self.dot(a, &axes(a_axis), b, &axes(b_axis), DType::F32).unwrap()
    }

    pub fn dense(&mut self, x: Value, columns: usize) -> Value {
        let weights = self.input(&[*self.shape(x).last().unwrap(), columns]);
        self.contract(0, (x, -1), (weights, 0))
    }

    pub fn mark(&mut self, marker: Control, args: &[Value]) -> Vec<Value> {
        self.control(marker, args, Vec::new()).unwrap().to_vec()
    }

    /// A loop from 0 to `turns`. `body` gets the counter and the state.
    pub fn repeat(
        &mut self,
        turns: Value,
        state: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let state = self.begin_loop(turns, state);
        let next = body(self, state[0], &state[1..]);
        self.end_loop(state[0], &next)
    }

    /// Returns the counter, then the state.
    pub fn begin_loop(&mut self, turns: Value, state: &[Value]) -> Vec<Value> {
        let zero = self.int(0);
        let state = self.mark(Control::Loop, &[&[zero], state].concat());
        let more = self.compare(Compare::Less, state[0], turns).unwrap();
        self.mark(Control::Test, &[more]);
        state
    }

    pub fn end_loop(&mut self, counter: Value, next: &[Value]) -> Vec<Value> {
        let counter = self.with(Binary::Add, counter, 1.0);
        self.mark(Control::EndLoop, &[&[counter], next].concat()).split_off(1)
    }

    pub fn branch(
        &mut self,
        condition: Value,
        first: impl FnOnce(&mut Self) -> Value,
        second: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        self.mark(Control::If, &[condition]);
        let result = first(self);
        self.mark(Control::Else, &[result]);
        let result = second(self);
        self.mark(Control::EndIf, &[result])[0]
    }

    pub fn finish(self, outputs: &[Value]) -> Case {
        let graph = self.builder.finish(outputs).unwrap();
        let optimized =
            Arc::new(Program::new(passes::optimize(graph.clone(), &context()).unwrap().cpu));
        Case { graph, optimized, args: self.args }
    }

    /// Checks that the passes keep the results, and returns the work that is left.
    pub fn check(self, outputs: &[Value]) -> Counters {
        self.finish(outputs).check(1e-5)
    }
}

pub struct Case {
    graph: Graph,
    pub optimized: Arc<Program>,
    args: Vec<Array>,
}

impl Case {
    /// The arguments of each callback, which it gets back, and then the results.
    fn run(&self, program: Arc<Program>) -> Result<(Vec<Array>, Counters)> {
        let (mut machine, mut seen) = (Machine::start(program, self.args.clone())?, Vec::new());
        loop {
            match machine.run(&context())? {
                Step::Done(results) => {
                    return Ok(([seen, results.to_vec()].concat(), machine.counters()));
                }
                Step::Callback { args, .. } => {
                    seen.extend(args.iter().cloned());
                    machine.resume(args.to_vec())?;
                }
                Step::Yield => {}
            }
        }
    }

    pub fn results(&self) -> Vec<Vec<f64>> {
        self.run(self.optimized.clone()).unwrap().0.iter().map(elements).collect()
    }

    fn plain(&self) -> Arc<Program> {
        Arc::new(Program::new(self.graph.clone()))
    }

    /// `tolerance` is relative to the largest element of each result.
    pub fn check(&self, tolerance: f64) -> Counters {
        let before: Vec<_> = self.args.iter().map(elements).collect();
        let texts = || format!("{}\n{}", self.plain().explain(), self.optimized.explain());
        let (expected, _) = self.run(self.plain()).unwrap();
        let (actual, counters) =
            self.run(self.optimized.clone()).unwrap_or_else(|error| panic!("{error}\n{}", texts()));
        assert_eq!(expected.len(), actual.len(), "{}", texts());
        for (i, (expected, actual)) in expected.iter().zip(&actual).enumerate() {
            assert_eq!(expected.spec(), actual.spec(), "{}", texts());
            let (expected, actual) = (elements(expected), elements(actual));
            let margin = tolerance
                * expected.iter().filter(|x| x.is_finite()).fold(1.0, |most, x| x.abs().max(most));
            let agree = |(a, b): (&f64, &f64)| {
                a == b || (a - b).abs() <= margin || a.is_nan() && b.is_nan()
            };
            assert!(
                expected.iter().zip(&actual).all(agree),
                "result {i}: {expected:?} became {actual:?}\n{}",
                texts()
            );
        }
        assert!(self.args.iter().map(elements).eq(before), "an argument changed\n{}", texts());
        counters
    }

    /// Checks that the passes keep the error, and returns its message.
    pub fn error(&self) -> String {
        let [expected, actual] =
            [self.plain(), self.optimized.clone()].map(|program| self.run(program).unwrap_err());
        assert_eq!(
            (expected.kind, expected.op, &expected.message),
            (actual.kind, actual.op, &actual.message)
        );
        actual.message
    }

    /// The size of the largest array that a kernel or a copy writes.
    pub fn largest_write(&self) -> usize {
        use tenrec_core::Op::{Concat, Copy, Kernel, Pad};
        let graph = self.optimized.graph();
        let writers = graph
            .nodes()
            .iter()
            .filter(|node| matches!(node.op, Kernel(_) | Copy | Concat { .. } | Pad { .. }));
        writers.flat_map(|node| &node.outs).map(|&out| graph.spec(out).size()).max().unwrap_or(0)
    }
}

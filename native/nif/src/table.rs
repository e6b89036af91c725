//! The one table from op names to the builder. Eager calls and graphs both go through it.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use rustler::sys::ErlNifTerm;
use rustler::{Atom, Binary as Bytes, Env, Term};
use smallvec::smallvec;
use tenrec_core::build::{
    Aggregate, Conv, DotAxes, IndexRules, Logical, Padding, Window, broadcast_shapes,
};
use tenrec_core::expr::{Binary, Compare, Fold, Unary};
use tenrec_core::op::{Control, Factor};
use tenrec_core::{Builder, DType, Result, Scalar, Shape, Spec, Value, bytes, ensure, invalid};

use crate::caller::Caller;
use crate::memory;
use crate::terms::{FromTerm, atom, length, read};
use crate::wire::{NANOS_PER_AXIS, Values};

pub struct Call<'c, 'a> {
    pub name: &'static str,
    pub caller: &'c Caller<'a>,
    /// Those not read yet.
    pub attributes: Term<'a>,
    pub operands: &'c [Value],
}

impl<'a> Call<'_, 'a> {
    fn attribute<T: FromTerm<'a>>(&mut self) -> Result<T> {
        let (first, rest) =
            self.attributes.list_get_cell().map_err(|_| invalid!("too few attributes"))?;
        self.attributes = rest;
        self.caller.spend(length(first) as f64 * NANOS_PER_AXIS)?;
        read(first)
    }

    fn window(&mut self) -> Result<Window> {
        let (shape, steps) = (self.attribute()?, self.attribute()?);
        Ok(Window { shape, steps, dilations: self.attribute()?, padding: self.attribute()? })
    }

    fn index_rules(&mut self) -> Result<IndexRules> {
        Ok(IndexRules { name: self.name, from_end: self.attribute()? })
    }
}

type Rule = Box<dyn Fn(&mut Builder, &mut Call) -> Result<Values> + Send + Sync>;
type Axes = Vec<isize>;

#[derive(Default)]
struct Rules(Vec<(&'static str, Rule)>);

static TABLE: OnceLock<FxHashMap<ErlNifTerm, (&'static str, Rule)>> = OnceLock::new();

pub fn load(env: Env) {
    TABLE.get_or_init(|| {
        let mut rules = Rules::default();
        for add in [sources, elementwise, views, indexing, reductions, products, control] {
            add(&mut rules);
        }
        rules.0.into_iter().map(|rule| (atom(env, rule.0).as_c_arg(), rule)).collect()
    });
}

pub fn find(op: Atom) -> Option<(&'static str, &'static Rule)> {
    TABLE.get()?.get(&op.as_c_arg()).map(|(name, rule)| (*name, rule))
}

trait Results {
    fn into_values(self) -> Values;
}

impl Results for Value {
    fn into_values(self) -> Values {
        smallvec![self]
    }
}

impl Results for Values {
    fn into_values(self) -> Values {
        self
    }
}

/// Each rule reads `name, (attributes), [operands] => what to build`. The body may read more
/// attributes from the call.
macro_rules! rules {
    ($rules:ident, $builder:ident, $call:ident; $(
        $name:expr, ($($attribute:ident: $type:ty),*), $operands:pat => $body:expr;
    )+) => {$(
        $rules.0.push(($name, Box::new(move |$builder: &mut Builder, $call: &mut Call| {
            $(let $attribute: $type = $call.attribute()?;)*
            #[allow(irrefutable_let_patterns)]
            let $operands = *$call.operands else {
                return Err(invalid!("cannot take {} operands", $call.operands.len()));
            };
            let results: Result<_> = $body;
            Ok(results?.into_values())
        })));
    )+};
}

fn sources(rules: &mut Rules) {
    rules! { rules, b, call;
        "parameter", (spec: Spec), [] => Ok(b.parameter(spec));
        "full", (value: Scalar, dtype: DType, shape: Shape), [] => b.full(value, dtype, &shape);
        "from_binary", (packed: Bytes, dtype: DType, shape: Shape), [] => {
            let nanos_per_byte = if dtype.bits() < 8 { 8.0 } else { 0.4 };
            call.caller.spend(packed.len() as f64 * nanos_per_byte)?;
            memory::make_room_to_copy(&packed);
            Ok(b.constant(bytes::unpack(&packed, &Spec::new(dtype, &shape)?)?))
        };
        "iota", (dtype: DType, shape: Shape, axis: Option<isize>), [] => b.iota(dtype, &shape, axis);
        "random_bits", (shape: Shape), [key] => b.random_bits(key, &shape);
    }
}

fn elementwise(rules: &mut Rules) {
    for &op in Unary::ALL {
        rules! { rules, b, call; op.name(), (out: DType), [x] => b.unary(op, x, out); }
    }
    for &op in Binary::ALL {
        rules! { rules, b, call; op.name(), (out: DType), [x, y] => b.binary(op, x, y, out); }
    }
    for &op in Compare::ALL {
        rules! { rules, b, call; op.name(), (), [x, y] => b.compare(op, x, y); }
    }
    for name in ["select", "where"] {
        rules! { rules, b, call; name, (out: DType), [test, x, y] => b.select(test, x, y, out); }
    }
    rules! { rules, b, call;
        "logical_and", (), [x, y] => b.logical(Logical::And, x, y);
        "logical_or", (), [x, y] => b.logical(Logical::Or, x, y);
        "logical_xor", (), [x, y] => b.logical(Logical::Xor, x, y);
        "as_type", (out: DType), [x] => b.cast(x, out);
        "clip", (out: DType), [x, low, high] => b.clip(x, low, high, out);
    }
}

fn views(rules: &mut Rules) {
    rules! { rules, b, call;
        "reshape", (shape: Shape), [x] => b.reshape(x, &shape);
        "transpose", (axes: Axes), [x] => b.transpose(x, &axes);
        "reverse", (axes: Axes), [x] => b.reverse(x, &axes);
        "bitcast", (out: DType), [x] => b.bitcast(x, out);
        "broadcast", (shape: Shape, axes: Option<Axes>), [x] => match axes {
            Some(axes) => b.broadcast_along(x, &shape, &axes),
            None => b.broadcast(x, &shape),
        };
        "broadcast_shapes", (), [first, ..] => {
            let shape = broadcast_shapes(call.operands.iter().map(|&x| &b.spec(x).shape[..]))?;
            b.broadcast(first, &shape)
        };
        "slice", (starts: Axes, stops: Axes, steps: Axes), [x] => b.slice(x, &starts, &stops, &steps);
        "windows", (out: DType), [x, fill] => b.windows(x, fill, &call.window()?, out);
        "concatenate", (axis: isize, out: DType), [..] => b.concatenate(call.operands, axis, out);
        "stack", (axis: isize, out: DType), [..] => b.stack(call.operands, axis, out);
        "pad", (padding: Vec<Padding>, out: DType), [x, fill] => b.pad(x, fill, &padding, out);
    }
}

fn indexing(rules: &mut Rules) {
    rules! { rules, b, call;
        "dynamic_slice", (spans: Shape, steps: Shape), [x, ref starts @ ..] => {
            b.clamped_slice(x, starts, &spans, &steps)
        };
        "put_slice", (out: DType), [x, update, ref starts @ ..] => b.clamped_update(x, update, starts, out);
        "slice_update", (starts: Axes), [x, update] => b.slice_update(x, update, &starts);
        "take", (axis: isize), [x, at] => b.take(x, at, axis, call.index_rules()?);
        "take_along_axis", (axis: isize), [x, at] => b.take_along_axis(x, at, axis, call.index_rules()?);
        "gather", (axes: Axes), [x, at] => b.gather(x, at, &axes, call.index_rules()?);
    }
    for (along_axis, by_coordinates, add) in
        [("put_along_axis", "indexed_put", false), ("scatter_add_axis", "indexed_add", true)]
    {
        rules! { rules, b, call;
            along_axis, (axis: isize, out: DType), [x, at, values] => {
                b.scatter_along_axis([x, at, values], axis, add, call.index_rules()?, out)
            };
            by_coordinates, (axes: Axes, out: DType), [x, at, values] => {
                b.scatter([x, at, values], &axes, add, call.index_rules()?, out)
            };
        }
    }
}

fn reductions(rules: &mut Rules) {
    let folds = [
        (Fold::Sum, "sum", "cumulative_sum", "window_sum"),
        (Fold::Product, "product", "cumulative_product", "window_product"),
        (Fold::Min, "reduce_min", "cumulative_min", "window_min"),
        (Fold::Max, "reduce_max", "cumulative_max", "window_max"),
    ];
    for (fold, _, scan, window) in folds {
        rules! { rules, b, call;
            scan, (axis: isize, reverse: bool), [x] => b.scan(fold, x, axis, reverse);
            window, (out: DType), [x] => b.window_fold(fold, x, &call.window()?, out);
        }
    }
    let aggregates = folds.map(|(fold, name, ..)| (name, Aggregate::Fold(fold)));
    for (name, how) in
        aggregates.into_iter().chain([("all", Aggregate::All), ("any", Aggregate::Any)])
    {
        rules! { rules, b, call;
            name, (axes: Option<Axes>, keep_axes: bool, out: DType), [x] => {
                let axes = axes.unwrap_or_else(|| (0..b.spec(x).shape.len() as isize).collect());
                b.reduce(how, x, &axes, keep_axes, out)
            };
        }
    }
    for (position, scatter, largest) in
        [("argmax", "window_scatter_max", true), ("argmin", "window_scatter_min", false)]
    {
        rules! { rules, b, call;
            position, (axis: isize, last_tie: bool, out: DType), [x] => {
                b.arg_extreme(x, axis, largest, last_tie, out)
            };
            scatter, (out: DType), [x, values, initial] => {
                b.window_scatter([x, values, initial], largest, &call.window()?, out)
            };
        }
    }
    rules! { rules, b, call;
        "sort", (axis: isize, descending: bool), [x] => b.sort(x, axis, descending);
        "argsort", (axis: isize, descending: bool, out: DType), [x] => b.argsort(x, axis, descending, None, out);
        "top_k", (k: usize, out: DType), [x] => {
            let at = b.argsort(x, -1, true, Some(k), DType::S64)?;
            let values = b.take_along_axis(x, at, -1, IndexRules { name: call.name, from_end: false })?;
            Ok(Values::from_slice(&[values, b.cast(at, out)?]))
        };
    }
}

fn products(rules: &mut Rules) {
    rules! { rules, b, call;
        "dot", (out: DType), [x, y] => {
            let mut axes = || Result::Ok(DotAxes { contracted: call.attribute()?, batch: call.attribute()? });
            b.dot(x, &axes()?, y, &axes()?, out)
        };
        "conv", (out: DType, steps: Shape, padding: Vec<Padding>, kernel_dilations: Shape), [x, kernel] => {
            let (feature_groups, batch_groups) = (call.attribute()?, call.attribute()?);
            let permutations = [call.attribute()?, call.attribute()?, call.attribute()?];
            let conv = Conv { steps, padding, kernel_dilations, feature_groups, batch_groups, permutations };
            b.conv(x, kernel, &conv, out)
        };
        "fft", (axis: isize, length: usize, out: DType), [x] => b.fft(x, axis, length, false, out);
        "ifft", (axis: isize, length: usize, out: DType), [x] => b.fft(x, axis, length, true, out);
        "rfft", (axis: isize, length: usize, out: DType), [x] => b.real_fft(x, axis, length, out);
        "irfft", (axis: isize, length: usize, out: DType), [x] => b.inverse_real_fft(x, axis, length, out);
        "solve", (out: DType), [a, y] => b.solve(a, y, None, out);
        "triangular_solve", (out: DType, lower: bool, left: bool, transpose: bool, conjugate: bool), [a, y] => {
            b.triangular_solve([a, y], [lower, left, transpose, conjugate], out)
        };
    }
    type GivenComplete = fn(bool) -> Factor;
    let factors: [(_, GivenComplete); 6] = [
        ("cholesky", |_| Factor::Cholesky),
        ("qr", |_| Factor::Qr),
        ("lu", |_| Factor::Lu),
        ("eigh", |_| Factor::Eigh),
        ("svd", |full| Factor::Svd { full }),
        ("determinant", |_| Factor::Determinant),
    ];
    for (name, factor) in factors {
        rules! { rules, b, call;
            name, (complete: bool, working: DType, outs: Vec<DType>), [a] => {
                let parts = b.factorize(factor(complete), a, complete, working)?;
                ensure!(outs.len() == parts.len(), "expected {} result types", parts.len());
                parts.into_iter().zip(outs).map(|(part, out)| b.cast(part, out)).collect::<Result<Values>>()
            };
        }
    }
}

fn control(rules: &mut Rules) {
    let markers = [
        ("if", Control::If),
        ("else", Control::Else),
        ("end_if", Control::EndIf),
        ("loop", Control::Loop),
        ("test", Control::Test),
        ("end_loop", Control::EndLoop),
        ("end_defer", Control::EndDefer),
        ("force", Control::Force),
    ];
    for (name, marker) in markers {
        rules! { rules, b, call; name, (), [..] => b.control(marker, call.operands, Vec::new()); }
    }
    rules! { rules, b, call;
        "defer", (specs: Vec<Spec>), [] => b.control(Control::Defer, &[], specs);
        "callback", (id: usize, specs: Vec<Spec>), [..] => b.control(Control::Callback(id), call.operands, specs);
    }
    rules! { rules, _b, call;
        "tuple", (), [..] => Ok(Values::from_slice(call.operands));
        "elem", (i: usize), [..] => call.operands.get(i).copied().ok_or_else(|| invalid!("there is no element {i}"));
    }
}

//! Joins two products and the map between them, as in attention, into one kernel for the CPU. What
//! passes between them is then a band of rows at a time, which stays in the cache.

use rustc_hash::FxHashMap;

use super::plan::{Operand, Plan, Step};
use crate::{DType, Kernel, Layout, Op, Value};

/// Fewer rows have kernels of their own.
const FEWEST_ROWS: usize = 17;
/// One thread packs both right operands whole, which enough rows must repay. They are then read for
/// each band, so they must stay near.
const PACKED_BYTES_PER_ROW: usize = 2 << 10;
const MOST_PACKED_BYTES: usize = 2 << 20;

pub struct Pair {
    /// Of the first product, the map and the second product.
    positions: [usize; 3],
    joined: Step,
}

pub fn find(plan: &Plan) -> Vec<Pair> {
    let reads = plan.read_counts();
    // The steps since the last marker whose one result has one reader.
    let (mut sources, mut found) = (FxHashMap::<Value, usize>::default(), Vec::new());
    for (i, step) in plan.steps.iter().enumerate() {
        if step.control().is_some() && !sources.is_empty() {
            sources = FxHashMap::default();
        }
        if let Some(pair) = ending_at(plan, i, &sources) {
            found.push(pair);
        } else if let [out] = step.outs[..]
            && reads[out] == 1
        {
            sources.insert(out, i);
        }
    }
    found
}

pub fn join(plan: &mut Plan, found: Vec<Pair>) {
    let mut absorbed = vec![false; plan.steps.len()];
    for Pair { positions: [first, map, second], joined } in found {
        (absorbed[first], absorbed[map], plan.steps[second]) = (true, true, joined);
    }
    plan.retain(|i| !absorbed[i]);
}

fn ending_at(plan: &Plan, last: usize, sources: &FxHashMap<Value, usize>) -> Option<Pair> {
    let source = |arg: &Operand| sources.get(&arg.value).copied().filter(|_| plan.is_in_order(arg));
    let [middle, c] = matrices(plan, &plan.steps[last])?;
    let position = source(&middle)?;
    let map = &plan.steps[position];
    let Op::Kernel(Kernel::Map { expr, shape }) = &map.op else { return None };
    if shape.last() != middle.shape().last() || plan.specs[middle.value].shape != *shape {
        return None;
    }
    map.args.iter().enumerate().find_map(|(input, arg)| {
        let first = source(arg)?;
        let [a, b] = matrices(plan, &plan.steps[first])?;
        let is_alike = plan.specs[arg.value].shape[..] == *middle.shape()
            && plan.specs[arg.value].dtype == plan.specs[middle.value].dtype;
        if !(is_alike && pays(plan, &a, &c)) {
            return None;
        }
        let mut args = vec![a, b, c.clone()];
        args.extend(plan.other_inputs(map, input, middle.shape())?);
        let op = Op::Kernel(Kernel::DotPair { between: expr.with_input_first(input) });
        let joined = Step { op, args, outs: plan.steps[last].outs.clone() };
        Some(Pair { positions: [first, position, last], joined })
    })
}

/// A plain product's operands, as matrices with the same leading axes.
fn matrices(plan: &Plan, step: &Step) -> Option<[Operand; 2]> {
    let Op::Kernel(Kernel::Dot { batch, contracted: 1, epilogue: None }) = step.op else {
        return None;
    };
    let (a, b) = (&step.args[0], &step.args[1]);
    let outer = a.shape().len().checked_sub(2).filter(|&outer| outer >= batch)?;
    let is_real = matches!(plan.specs[a.value].dtype, DType::F32 | DType::F64);
    if !is_real || b.shape().len() != batch + 2 {
        return None;
    }
    let mut repeated = Layout::dense(b.shape());
    repeated.shape.insert_from_slice(batch, &a.shape()[batch..outer]);
    repeated.strides.insert_many(batch, (batch..outer).map(|_| 0));
    Some([a.clone(), plan.compose(b, &repeated)?])
}

fn pays(plan: &Plan, a: &Operand, c: &Operand) -> bool {
    let (&[.., m, k], &[.., n, p]) = (a.shape(), c.shape()) else { unreachable!("matrices") };
    let column_bytes = (k + p.next_multiple_of(64)) * plan.specs[a.value].dtype.width();
    let most_packed = m.saturating_mul(PACKED_BYTES_PER_ROW).min(MOST_PACKED_BYTES);
    m >= FEWEST_ROWS
        && k.max(p) <= Kernel::DOT_PAIR_SIDE
        && (1..=most_packed / column_bytes).contains(&n)
}

//! Computes only the part of a map, reduction or product that is read. The cut spreads to
//! whatever feeds it, so a prompt's last layer and output head run for the last token alone.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::plan::{Operand, Plan, Step};
use crate::compose::Region;
use crate::{Kernel, Op, Shape, Value};

/// The parts that are read so far of each value that could be cut, and is not read whole.
struct Reads(Vec<Read>);

#[derive(Clone)]
enum Read {
    Nothing,
    Part(Box<Region>),
    Whole,
}

pub fn run(plan: &mut Plan) {
    let mut reads = Reads(vec![Read::Whole; plan.specs.len()]);
    plan.steps
        .iter()
        .filter(|step| can_be_cut(step))
        .for_each(|step| reads.0[step.outs[0]] = Read::Nothing);
    plan.outputs.iter().for_each(|output| reads.note(plan, output));

    let mut cuts: FxHashMap<Value, Region> = FxHashMap::default();
    for i in (0..plan.steps.len()).rev() {
        if let Some(&out) = plan.steps[i].outs.first()
            && let Read::Part(region) = &reads.0[out]
        {
            cut(&mut plan.steps[i], region);
            cuts.insert(out, (**region).clone());
        }
        plan.steps[i].args.iter().for_each(|arg| reads.note(plan, arg));
    }

    for operand in plan.steps.iter_mut().flat_map(|step| &mut step.args).chain(&mut plan.outputs) {
        if let Some(region) = cuts.get(&operand.value) {
            *operand = Operand::new(
                operand.value,
                operand.layout.within(&plan.specs[operand.value].shape, region),
            );
        }
    }
    for (value, region) in cuts {
        plan.specs[value].shape = region.iter().map(Range::len).collect();
    }
}

/// A step that can fail must look at every element, to raise as it does eagerly.
fn can_be_cut(step: &Step) -> bool {
    let suits = step.plain_map().is_some()
        || matches!(
            step.op,
            Op::Kernel(Kernel::Reduce { .. } | Kernel::Dot { epilogue: None, .. })
        );
    suits && !step.can_fail()
}

impl Reads {
    fn note(&mut self, plan: &Plan, operand: &Operand) {
        let (read, shape) = (&mut self.0[operand.value], &plan.specs[operand.value].shape);
        if matches!(read, Read::Whole) {
            return;
        }
        let Some(mut region) = (!plan.is_in_order(operand)).then(|| plan.region(operand)).flatten()
        else {
            return *read = Read::Whole;
        };
        if let Read::Part(before) = read {
            for (range, before) in region.iter_mut().zip(before.iter()) {
                *range = range.start.min(before.start)..range.end.max(before.end);
            }
        }
        let is_whole = region.iter().map(Range::len).collect::<Shape>() == *shape;
        *read = if is_whole { Read::Whole } else { Read::Part(Box::new(region)) };
    }
}

/// Makes the step compute only a region of the leading axes of its result.
pub fn cut(Step { op, args, .. }: &mut Step, region: &Region) {
    for (axis, range) in region.iter().enumerate() {
        match op {
            Op::Kernel(Kernel::Reduce { axes, .. }) if axes.contains(&axis) => {}
            Op::Kernel(Kernel::Map { shape, .. } | Kernel::Reduce { shape, .. }) => {
                shape[axis] = range.len();
                args.iter_mut().for_each(|arg| arg.cut(axis, range));
            }
            &mut Op::Kernel(Kernel::Dot { batch, contracted, .. }) => {
                let outer = args[0].shape().len() - contracted;
                if axis < outer {
                    args[0].cut(axis, range);
                } else {
                    args[1].cut(axis - outer + batch + contracted, range);
                }
                if axis < batch {
                    args[1].cut(axis, range);
                }
                args[2..].iter_mut().for_each(|arg| arg.cut(axis, range));
            }
            Op::Kernel(Kernel::DotPair { .. }) => {
                let is_rows = axis + 2 == args[0].shape().len();
                for (_, arg) in
                    args.iter_mut().enumerate().filter(|(i, _)| !(is_rows && matches!(i, 1 | 2)))
                {
                    arg.cut(axis, range);
                }
            }
            _ => unreachable!("only these steps are cut"),
        }
    }
}

//! Rewrites a small concatenation of two halves that feeds a map as a choice between them, which
//! fuses with both sides. A rotary embedding is then one kernel, not two kernels and two copies.

use super::plan::{Operand, Plan};
use crate::expr::{Expr, Form};
use crate::{Array, DType, Kernel, Op, Shape, Spec, Value};

/// Above this many elements, copying is cheaper than choosing.
const SMALL: usize = 8192;

pub fn run(plan: &mut Plan) {
    let (reads, mut feeds_map, mut chooser) =
        (plan.read_counts(), vec![false; plan.specs.len()], None);
    for i in (0..plan.steps.len()).rev() {
        let step = &plan.steps[i];
        if step.plain_map().is_some() {
            step.args.iter().for_each(|arg| feeds_map[arg.value] = plan.is_in_order(arg));
        }
        let (&Op::Concat { axis }, [first, second], &[out]) =
            (&step.op, &step.args[..], &step.outs[..])
        else {
            continue;
        };
        if !(feeds_map[out]
            && reads[out] == 1
            && first.shape() == second.shape()
            && plan.specs[out].size() <= SMALL)
        {
            continue;
        }
        let mut args = vec![first.clone(), second.clone()];
        for Operand { layout, .. } in &mut args {
            layout.shape.insert(axis, 2);
            layout.strides.insert(axis, 0);
        }
        chooser = chooser.or_else(|| one_then_zero(plan));
        let (Some(value), mut layout) = (chooser, args[0].layout.clone()) else { return };
        layout.offset = 0;
        layout
            .strides
            .iter_mut()
            .enumerate()
            .for_each(|(own, stride)| *stride = (own == axis).into());
        let (shape, expr) = (layout.shape.clone(), choice(plan.specs[out].dtype));
        args.push(Operand { value, layout });
        plan.specs[out].shape = shape.clone();
        (plan.steps[i].op, plan.steps[i].args) = (Op::Kernel(Kernel::Map { expr, shape }), args);
    }
}

fn one_then_zero(plan: &mut Plan) -> Option<Value> {
    let spec = Spec { dtype: DType::S32, shape: Shape::from_slice(&[2]) };
    let fill = |bytes: &mut [u8]| {
        bytes.copy_from_slice(bytemuck::bytes_of(&[1i32, 0]));
        Ok(())
    };
    let array = Array::filled_by(&spec, fill).ok()?;
    let value = plan.new_value(spec, true);
    plan.constants.insert(value, array);
    Some(value)
}

fn choice(dtype: DType) -> Expr {
    let mut expr = Expr::default();
    let [first, second, chooser] = [(0, dtype), (1, dtype), (2, DType::S32)]
        .map(|(i, dtype)| expr.push(Form::Input(i), dtype));
    let chosen = expr.push(Form::Select(chooser, first, second), dtype);
    expr.outputs.push(chosen);
    expr
}

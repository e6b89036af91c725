//! Makes a map the epilogue of the product that it alone reads: a bias, an activation, a batch
//! norm or a residual is then applied to each tile while that is still in the cache.

use super::plan::{Plan, Step};
use crate::{Kernel, Op};

pub fn run(plan: &mut Plan) {
    let reads = plan.read_counts();
    // The position of the product that each value is, if that has no other reader.
    let mut products = vec![None; plan.specs.len()];
    let (mut absorbed, mut last_marker) = (vec![false; plan.steps.len()], None);
    for i in 0..plan.steps.len() {
        let step = &plan.steps[i];
        match step.op {
            Op::Control(_) => last_marker = Some(i),
            Op::Kernel(Kernel::Dot { epilogue: None, .. }) if reads[step.outs[0]] == 1 => {
                products[step.outs[0]] = Some(i)
            }
            _ if step.plain_map().is_some() => {
                let in_order =
                    step.args.iter().enumerate().filter(|(_, arg)| plan.is_in_order(arg));
                let latest =
                    in_order.filter_map(|(input, arg)| Some((products[arg.value]?, input))).max();
                if let Some((product, input)) =
                    latest.filter(|&(product, _)| Some(product) > last_marker)
                    && let Some(fused) = fuse(plan, &plan.steps[product], step, input)
                {
                    plan.specs[fused.outs[0]].shape =
                        plan.specs[plan.steps[product].outs[0]].shape.clone();
                    (plan.steps[i], absorbed[product]) = (fused, true);
                }
            }
            _ => {}
        }
    }
    plan.retain(|i| !absorbed[i]);
}

/// The product with `map`, whose argument at `input` it is, as its epilogue.
fn fuse(plan: &Plan, product: &Step, map: &Step, input: usize) -> Option<Step> {
    let Op::Kernel(Kernel::Dot { batch, contracted, .. }) = product.op else { return None };
    let mut args = product.args.clone();
    args.extend(plan.other_inputs(map, input, &plan.specs[product.outs[0]].shape)?);
    let expr = map.plain_map()?.with_input_first(input);
    Some(Step {
        op: Op::Kernel(Kernel::Dot { batch, contracted, epilogue: Some(expr) }),
        args,
        outs: map.outs.clone(),
    })
}

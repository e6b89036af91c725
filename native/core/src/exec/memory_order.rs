//! Elementwise work on arrays that are all transposed alike runs as they lie in memory, and its
//! results are transposed likewise. A program's passes choose its layouts, so this is for eager ops.

use super::Arrays;
use super::apply::is_foreign;
use crate::layout::inverse;
use crate::{Array, Context, Graph, Kernel, Node, Op, Result, Shape, Spec};

/// Smaller arrays are quickly transposed.
const LARGE: usize = 1 << 10;

/// Returns whether the node is such work, and then gives its `results`.
pub fn run(
    cx: &Context,
    graph: &Graph,
    node: &Node,
    args: &[Array],
    results: &mut Arrays,
) -> Result<bool> {
    let Op::Kernel(Kernel::Map { expr, shape }) = &node.op else { return Ok(false) };
    let is_whole = |array: &&Array| array.shape() == &shape[..] && !array.layout().is_broadcast();
    let Some(first) = args
        .iter()
        .filter(|array| array.size() >= LARGE)
        .find(is_whole)
        .filter(|first| !first.layout().is_row_major())
    else {
        return Ok(false);
    };
    let specs = || node.outs.iter().map(|&out| &graph.specs[out]);
    let suits = !expr.has_rows()
        && specs().all(|spec| spec.shape == *shape)
        && args.iter().all(|arg| !is_foreign(cx, arg));
    let axes = first.layout().memory_order();
    let is_dense = |array: &Array| array.transposed(axes.clone()).layout().is_row_major();
    if !(suits && args.iter().filter(is_whole).all(is_dense)) {
        return Ok(false);
    }

    let turned: Shape = axes.iter().map(|&axis| shape[axis]).collect();
    let turn = |arg: &Array| Ok(arg.broadcast_to(shape)?.transposed(axes.clone()));
    let args = args.iter().map(turn).collect::<Result<Arrays>>()?;
    let allocate = |spec: &Spec| cx.allocate(&Spec { dtype: spec.dtype, shape: turned.clone() });
    let outs = specs().map(allocate).collect::<Result<Arrays>>()?;
    let kernel = Kernel::Map { expr: expr.clone(), shape: turned };
    // SAFETY: this is the builder's kernel with its axes in another order, and the outputs are new.
    unsafe { cx.device.launch(cx, &kernel, &args, &outs) }?;
    results.extend(outs.iter().map(|out| out.transposed(inverse(&axes))));
    Ok(true)
}

//! Elementwise expressions, and copies, which are the simplest of them.

use tenrec_core::expr::{Expr, Form};
use tenrec_core::layout::{Dim, Dims};
use tenrec_core::{Array, Kind, Result, Shift};

use super::grouping::{Grouping, items};
use crate::launch::Launch;
use crate::operand::{Operand, dims_of};
use crate::source::{Source, Template};
use crate::{Call, space};

/// Groups along a row of a tile: 64 bytes, which is two whole sectors of the cache.
const TILE_GROUPS: usize = 4;

/// The operands are the inputs, then the outputs.
pub fn run(call: &Call, expr: &Expr, shape: &[usize], operands: &[Operand]) -> Result<()> {
    evaluate(call, expr, shape, operands, None)
}

pub fn copy(call: &Call, to: &Array, from: &Array, shift: Option<&Shift>) -> Result<()> {
    let operands = [from, to].map(|array| Operand::from(array).into_bits());
    evaluate(call, &conversion(&operands), to.shape(), &operands, shift)
}

/// Copies between operands, casting if their types differ.
pub fn convert(call: &Call, to: &Operand, from: &Operand) -> Result<()> {
    let operands =
        [from, to].map(|x| if from.dtype == to.dtype { x.clone().into_bits() } else { x.clone() });
    run(call, &conversion(&operands), to.shape(), &operands)
}

fn conversion([from, to]: &[Operand; 2]) -> Expr {
    let mut expr = Expr::default();
    let input = expr.push(Form::Input(0), from.dtype);
    let output = expr.cast(input, to.dtype);
    expr.outputs.push(output);
    expr
}

fn evaluate(
    call: &Call,
    expr: &Expr,
    shape: &[usize],
    operands: &[Operand],
    shift: Option<&Shift>,
) -> Result<()> {
    let mut dims = dims_of(shape, 0..shape.len(), operands);
    let inner = dims.pop().expect("an axis");
    let (starts, shifted) =
        shift.map_or((&[][..], 0), |shift| (&shift.starts[..], usize::from(shift.moves_target)));
    // To alignment and to the range of offsets, a start is one more axis.
    let moves: Dims = (starts.iter())
        .map(|start| Dim {
            size: start.last + 1,
            strides: (0..2).map(|i| if i == shifted { start.stride } else { 0 }).collect(),
        })
        .collect();
    let grouping =
        Grouping { expr, operands, inputs: operands.len() - expr.outputs.len(), axis: &inner };
    let expression = grouping.widest(&[&dims, &moves]);
    let group = expression.group;
    let items = items(&expression, if group > 1 { 2 } else { 4 });
    dims.push(space::in_groups(&inner, group));
    let tiled = inner.size.is_multiple_of(TILE_GROUPS * group) && tile(&mut dims, &inner);

    let mut params = grouping.params();
    params.count(if tiled { TILE_GROUPS * group } else { inner.size }).space(&dims);
    for start in starts {
        let dtype = start.value.dtype();
        params
            .word(start.value.address() as u64)
            .halves(dtype.width() as u32, (dtype.kind() == Kind::Signed).into());
        params.count(start.last).strides(&[start.stride]);
    }
    let source = Source::of(Template::Map, expression)
        .number("WIDE", space::is_wide(&[&dims, &moves]))
        .number("RANK", dims.len())
        .number("ITEMS", items)
        .number("SHIFTS", starts.len())
        .number("SHIFTED", shifted);
    call.queue_watched(
        Launch::per_thread(source, space::size(&dims).div_ceil(items), params),
        grouping.explanation(),
    )
}

/// If an operand is transposed, reorders the space so that each warp covers a tile. Then that
/// operand's columns, and the others' rows, are both read in whole sectors.
fn tile(dims: &mut Dims, inner: &Dim) -> bool {
    let is_column = |dim: &Dim| {
        dim.strides
            .iter()
            .zip(&inner.strides)
            .any(|(down, along)| down.abs() == 1 && along.abs() >= 8)
    };
    let last = dims.len() - 1;
    let Some(column) =
        dims[..last].iter().position(|dim| dim.size.is_multiple_of(8) && is_column(dim))
    else {
        return false;
    };
    let height = 1 << dims[column].size.trailing_zeros().min(5);
    for (axis, size) in [(column, height), (last, TILE_GROUPS)] {
        dims.push(Dim { size, strides: dims[axis].strides.clone() });
        dims[axis] = space::in_groups(&dims[axis], size);
    }
    true
}

//! Expressions that fold along rows, such as softmax.

use tenrec_core::Result;
use tenrec_core::expr::Expr;

use super::grouping::Grouping;
use crate::Call;
use crate::launch::Launch;
use crate::operand::{Operand, dims_of};
use crate::source::{Source, Template};
use crate::space::{self, Team};

/// Blocks are this large only for long rows, since small ones overlap their loads and folds better.
const LARGEST_TEAM: usize = 512;
/// A row of at most a warp's worth of groups gives each thread one.
const SHORT_ROW: usize = 32;

/// The operands are the inputs, then the outputs.
pub fn run(call: &Call, expr: &Expr, shape: &[usize], operands: &[Operand]) -> Result<()> {
    let last = shape.len() - 1;
    let (rows, row) = (dims_of(shape, 0..last, operands), dims_of(shape, [last], operands));
    let grouping =
        Grouping { expr, operands, inputs: operands.len() - expr.outputs.len(), axis: &row[0] };
    let expression = grouping.widest(&[&rows]);
    let groups = space::in_groups(&row[0], expression.group);
    let items = super::grouping::items(&expression, if groups.size <= SHORT_ROW { 1 } else { 4 });
    let team = Team::along(groups.size.div_ceil(items), LARGEST_TEAM);

    let is_shared =
        |&i: &usize| rows.iter().all(|dim| dim.strides[i] == 0) && row[0].strides[i] != 0;
    let late: usize = (0..grouping.inputs.min(31)).filter(is_shared).map(|i| 1 << i).sum();

    let mut params = grouping.params();
    params.count(shape[last]).team(team).strides(&groups.strides).space(&rows);
    let mut source = Source::of(Template::Rows, expression)
        .number("WIDE", space::is_wide(&[&rows, &row]))
        .number("RANK", rows.len())
        .number("ITEMS", items)
        .number("LATE", late)
        .number("RESIDENT", groups.size <= items * team.size);
    source.threads = source.threads.max(team.size);
    let grid = [team.blocks(space::size(&rows), source.threads), 1];
    call.queue_watched(Launch { source, grid, params }, grouping.explanation())
}

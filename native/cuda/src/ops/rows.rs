//! Expressions that fold along rows, such as softmax.

use tenrec_core::Result;
use tenrec_core::expr::Expr;

use super::grouping::{Grouping, most_items};
use crate::Call;
use crate::launch::Launch;
use crate::operand::{Operand, dims_of};
use crate::source::{Source, Template};
use crate::space::{self, Team};

/// Blocks are this large only for long rows, since small ones overlap their loads and folds better.
const LARGEST_TEAM: usize = 512;
const WARP: usize = 32;
/// What a thread holds of a row, or up to twice that if the row then need not be read again.
const HELD_BYTES: usize = 64;
/// What a team reads at once, if the row is that long.
const LINE_BYTES: usize = 128;

/// The operands are the inputs, then the outputs.
pub fn run(call: &Call, expr: &Expr, shape: &[usize], operands: &[Operand]) -> Result<()> {
    let last = shape.len() - 1;
    let (rows, row) = (dims_of(shape, 0..last, operands), dims_of(shape, [last], operands));
    let grouping =
        Grouping { expr, operands, inputs: operands.len() - expr.outputs.len(), axis: &row[0] };
    let expression = grouping.widest(&[&rows]);
    let groups = space::in_groups(&row[0], expression.group);

    let is_shared =
        |&i: &usize| rows.iter().all(|dim| dim.strides[i] == 0) && row[0].strides[i] != 0;
    let late: usize = (0..grouping.inputs.min(31)).filter(is_shared).map(|i| 1 << i).sum();
    let held = (0..grouping.inputs).filter(|i| !is_shared(i) && row[0].strides[*i] != 0);
    let item_bytes = expression.group * held.map(|i| operands[i].dtype.width()).sum::<usize>();
    let fills_gpu = space::size(&rows) * WARP >= call.capacity();
    let (team, items) = share(groups.size, item_bytes.max(4), most_items(&expression), fills_gpu);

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

/// The team for a row of so many `groups`, and how many of them a member takes at once.
fn share(groups: usize, item_bytes: usize, most_items: usize, fills_gpu: bool) -> (Team, usize) {
    let fitting = |bytes: usize| 1 << (bytes / item_bytes).clamp(1, most_items).ilog2();
    let (usual, most) = (fitting(HELD_BYTES), fitting(2 * HELD_BYTES));
    let fewest = if fills_gpu { LINE_BYTES.div_ceil(item_bytes) } else { WARP };
    let team = Team::along(groups.div_ceil(usual).max(fewest.min(groups)), LARGEST_TEAM);
    let needed = groups.div_ceil(team.size);
    // Each count is another kernel, so only two to an octave are used.
    let rounded = needed.next_multiple_of((needed.next_power_of_two() / 4).max(1));
    (team, if rounded <= most { rounded } else { usual })
}

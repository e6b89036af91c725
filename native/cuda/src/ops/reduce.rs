//! Reductions, which include pooling and integer products. The order of each fold depends only on
//! the layouts and the model of GPU, so results are the same on every run.

use std::cmp::Reverse;

use tenrec_core::expr::{Expr, Fold};
use tenrec_core::layout::Dim;
use tenrec_core::{Array, Axes, DType, Result, Scalar};

use super::grouping::{Grouping, items};
use super::operands;
use crate::Call;
use crate::launch::{Launch, MAX_GRID_ROWS, Params};
use crate::operand::{Operand, dims_of};
use crate::source::{Folding, Setting, Source, Template};
use crate::space::{self, Team};

const THREADS: usize = Template::Reduce.threads();
/// A thread folds at least this many groups before the work is split into parts, and at most that
/// many one after another, which bounds the rounding error of a float sum.
const SHORTEST_RUN: usize = 16;
const LONGEST_RUN: usize = 512;
const WARP: usize = 32;

pub fn values(
    call: &Call,
    expr: &Expr,
    shape: &[usize],
    fold: Fold,
    axes: &[usize],
    args: &[Array],
    out: &Array,
) -> Result<()> {
    let mut inputs = operands(args);
    if inputs.is_empty() {
        // C++ has no empty arrays.
        inputs.push((&Array::scalar(Scalar::Integer(0), DType::U8)?).into());
    }
    run(call, expr, shape, Folding::Values(fold, out.dtype()), axes, &inputs, out)
}

pub fn extreme(call: &Call, largest: bool, last_tie: bool, x: &Array, out: &Array) -> Result<()> {
    run(
        call,
        &Expr::identity(x.dtype()),
        x.shape(),
        Folding::Extreme { lane: x.dtype().lane(), largest, last_tie },
        &[1],
        &[x.into()],
        out,
    )
}

fn run(
    call: &Call,
    expr: &Expr,
    shape: &[usize],
    folding: Folding,
    axes: &[usize],
    inputs: &[Operand],
    out: &Array,
) -> Result<()> {
    let mut order = Axes::from_slice(axes);
    order.sort_by_key(|&axis| {
        Reverse(inputs.iter().map(|x| x.layout.stride_in(shape.len(), axis).abs()).max())
    });
    let mut folded = dims_of(shape, order, inputs);
    let mut kept = dims_of(shape, (0..shape.len()).filter(|axis| !axes.contains(axis)), inputs);
    let wide = space::is_wide(&[&kept, &folded]);
    let across = lies_across(&kept[kept.len() - 1], &folded[folded.len() - 1]);

    let inner = if across { kept.pop() } else { folded.pop() }.expect("an axis");
    let grouping = Grouping { expr, operands: inputs, inputs: inputs.len(), axis: &inner };
    let mut expression = grouping.widest(&[&kept, &folded]);
    if across && !inner.size.is_multiple_of(expression.group) {
        expression = grouping.single();
    }
    if across { &mut kept } else { &mut folded }.push(space::in_groups(&inner, expression.group));

    let (teams, groups, items) = (space::size(&kept), space::size(&folded), items(&expression, 4));
    let shares = groups.div_ceil(if teams >= call.capacity() { LONGEST_RUN } else { items });
    let team = if across {
        Team::across(shares, teams, THREADS)
    } else {
        // Joining the members' states is dear, so a team is no larger than it takes to fill the GPU.
        let filling = (2 * call.capacity()).div_ceil(teams).max(WARP);
        Team::along(groups.div_ceil(items).min(filling.max(groups / LONGEST_RUN)), THREADS)
    };
    let run = groups.div_ceil(team.size);
    let filling = call.capacity().div_ceil(teams * team.size).min(run / SHORTEST_RUN);
    let rounds = matches!(folding, Folding::Values(Fold::Sum, lane) if !lane.is_integer());
    let parts =
        filling.max(if rounds { run.div_ceil(LONGEST_RUN) } else { 1 }).clamp(1, MAX_GRID_ROWS);
    let part_size = run.div_ceil(parts) * team.size;
    let parts = groups.div_ceil(part_size);

    // An extreme's state is a value and a position, in 16 bytes.
    let state = if let Folding::Values(_, lane) = folding { lane } else { DType::C128 };
    let states = (parts > 1).then(|| call.scratch(state, &[parts, out.size()])).transpose()?;
    let mut params = grouping.params();
    params.word(states.as_ref().map_or(out.address() as u64, Operand::address));
    params.counts(&[inner.size, part_size]).team(team).space(&kept).space(&folded);
    let source = Source::of(Template::Reduce, expression)
        .with("FOLD", Setting::Fold(folding))
        .number("WIDE", wide)
        .number("KEPT_RANK", kept.len())
        .number("FOLDED_RANK", folded.len())
        .number("ACROSS", across)
        .number("ITEMS", items);
    call.queue_watched(
        Launch { source, grid: [team.blocks(teams, THREADS), parts], params },
        grouping.explanation(),
    )?;
    states.map_or(Ok(()), |states| join_parts(call, folding, &states, out))
}

/// Whether neighbouring threads read closer elements by taking neighbouring results than by
/// sharing one.
fn lies_across(kept: &Dim, folded: &Dim) -> bool {
    let spread =
        |dim: &Dim| dim.strides.iter().map(|stride| stride.unsigned_abs().min(8)).sum::<usize>();
    kept.size > 1 && (folded.size == 1 || spread(kept) <= spread(folded))
}

fn join_parts(call: &Call, folding: Folding, states: &Operand, out: &Array) -> Result<()> {
    let (parts, results, threads) = (states.shape()[0], out.size(), Template::JoinParts.threads());
    let (team, mut params) = (Team::across(parts.div_ceil(2), results, threads), Params::default());
    params.word(states.address()).word(out.address() as u64).counts(&[parts, results]).team(team);
    let source = Source::new(Template::JoinParts).with("FOLD", Setting::Fold(folding));
    call.queue(Launch { source, grid: [team.blocks(results, threads), 1], params })
}

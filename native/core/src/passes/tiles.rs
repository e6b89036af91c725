//! Runs a chain of kernels piece by piece when what passes between them is large and their result
//! is small. Distances between all pairs of points are thus never held whole, and each piece of them
//! is still in the cache when the next kernel reads it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::plan::{Plan, Step};
use super::slices::cut;
use crate::compose::Region;
use crate::graph::Values;
use crate::op::View;
use crate::{Kernel, Op, Shape, Value};

/// The size of a piece of the largest result, unless that would make too many. A GPU needs large
/// kernels to be busy, so its pieces only bound the memory.
pub const CPU_PIECE_BYTES: usize = 4 << 20;
pub const GPU_PIECE_BYTES: usize = 128 << 20;
const MAX_PIECES: usize = 256;
/// A result is large from this many pieces on, and this many times the chain's last.
const LARGE: usize = 4;
/// The most steps that the pass adds.
const BUDGET: usize = 50_000;

/// Steps that each feed only the next.
pub struct Chain {
    positions: Vec<usize>,
    piece_bytes: usize,
    /// The leading axes that all of them can be cut along.
    outer: Shape,
}

pub fn find(plan: &Plan, piece_bytes: usize) -> Vec<Chain> {
    let reads = plan.read_counts();
    // The chains that may go on, by their last result, and those worth cutting, by their last step.
    let (mut open, mut found) = (FxHashMap::<Value, Chain>::default(), Vec::new());
    for (i, step) in plan.steps.iter().enumerate() {
        if step.control().is_some() && !open.is_empty() {
            open = FxHashMap::default();
        }
        let Some(mut outer) = outer_axes(plan, step) else { continue };
        let mut positions = Vec::new();
        if let Some((arg, before)) = step
            .args
            .iter()
            .enumerate()
            .find_map(|(arg, operand)| Some((arg, open.remove(&operand.value)?)))
        {
            let is_right_factor = matches!(
                (&step.op, arg),
                (Op::Kernel(Kernel::Dot { .. }), 1) | (Op::Kernel(Kernel::DotPair { .. }), 1 | 2)
            );
            let is_cut_alike = plan.is_in_order(&step.args[arg]) && !is_right_factor;
            let shared =
                outer.iter().zip(&before.outer).take_while(|(ours, theirs)| ours == theirs).count();
            if is_cut_alike && outer[..shared].iter().any(|&size| size > 1) {
                outer.truncate(shared);
                positions = before.positions;
            }
        }
        let result = &plan.specs[step.outs[0]];
        let is_large = result.bytes() >= LARGE * piece_bytes;
        if !is_large && positions.is_empty() {
            continue;
        }
        let shrinks = positions.last().is_some_and(|&last| {
            LARGE * result.bytes() <= plan.specs[plan.steps[last].outs[0]].bytes()
        });
        positions.push(i);
        if shrinks {
            found.push(Chain { positions, piece_bytes, outer });
        } else if is_large && reads[step.outs[0]] == 1 {
            open.insert(step.outs[0], Chain { positions, piece_bytes, outer });
        }
    }
    found
}

pub fn split(plan: &mut Plan, found: Vec<Chain>) {
    if found.is_empty() {
        return;
    }

    let count = plan.steps.len();
    let mut replacements: Vec<Range<usize>> = (0..count).map(|i| i..i + 1).collect();
    for chain in found {
        let (start, pieces) = (plan.steps.len(), chain.pieces(plan));
        if start - count + pieces.len() * chain.positions.len() <= BUDGET
            && chain.gains(plan, &pieces)
        {
            chain.write(plan, &pieces);
            chain.positions.iter().for_each(|&i| replacements[i] = 0..0);
            replacements[chain.last()] = start..plan.steps.len();
        }
    }
    plan.reorder(replacements.into_iter().flatten());
}

/// The sizes of the leading axes of the step's result that it can be cut along.
fn outer_axes(plan: &Plan, step: &Step) -> Option<Shape> {
    let (Op::Kernel(kernel), &[out]) = (&step.op, &step.outs[..]) else { return None };
    let count = match kernel {
        Kernel::Map { shape, .. } => shape.len().checked_sub(1)?,
        Kernel::Reduce { axes, .. } => *axes.first()?,
        Kernel::Dot { contracted, .. } => step.args[0].shape().len() - contracted,
        Kernel::DotPair { .. } => step.args[0].shape().len() - 1,
        _ => return None,
    };
    Some(Shape::from_slice(&plan.specs[out].shape[..count]))
}

impl Chain {
    fn last(&self) -> usize {
        self.positions[self.positions.len() - 1]
    }

    fn results<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = Value> + 'a {
        self.positions.iter().map(|&i| plan.steps[i].outs[0])
    }

    fn largest(&self, plan: &Plan) -> usize {
        self.results(plan).map(|result| plan.specs[result].bytes()).fold(0, usize::max)
    }

    /// Regions of the outer axes that follow each other in memory.
    fn pieces(&self, plan: &Plan) -> Vec<Region> {
        let (wanted, mut pieces) =
            (self.largest(plan).div_ceil(self.piece_bytes).min(MAX_PIECES), vec![Region::new()]);
        for &size in &self.outer {
            let length = size.div_ceil(wanted.div_ceil(pieces.len()));
            let ranges = (0..size).step_by(length).map(|start| start..size.min(start + length));
            pieces = pieces
                .iter()
                .flat_map(|piece| {
                    ranges.clone().map(|range| piece.iter().cloned().chain([range]).collect())
                })
                .collect();
            if length > 1 {
                break;
            }
        }
        pieces
    }

    /// What the pieces share, such as weights, is read once for each. That must not undo the gain.
    fn gains(&self, plan: &Plan, pieces: &[Region]) -> bool {
        let read =
            |step: &Step| step.args.iter().map(|arg| plan.bytes_read(arg) as f64).sum::<f64>();
        let extra = self.positions.iter().map(|&i| {
            let mut piece = plan.steps[i].clone();
            cut(&mut piece, &pieces[0]);
            pieces.len() as f64 * read(&piece) - read(&plan.steps[i])
        });
        extra.sum::<f64>() <= self.largest(plan) as f64
    }

    /// Appends the steps for each piece, and one that joins their results.
    fn write(&self, plan: &mut Plan, pieces: &[Region]) {
        let (results, mut parts) = (self.results(plan).collect::<Vec<_>>(), Vec::new());
        for region in pieces {
            let mut previous = None;
            for (&i, &result) in self.positions.iter().zip(&results) {
                let (mut step, mut spec) = (plan.steps[i].clone(), plan.specs[result].clone());
                cut(&mut step, region);
                if let Some((whole, part)) = previous {
                    let arg = step.args.iter_mut().find(|arg| arg.value == whole).expect("a link");
                    (arg.value, arg.layout.offset) = (part, 0);
                }
                spec.shape.iter_mut().zip(region).for_each(|(size, range)| *size = range.len());
                step.outs[0] = plan.new_value(spec, true);
                previous = Some((result, step.outs[0]));
                plan.steps.push(step);
            }
            let part = plan.whole(plan.steps[plan.steps.len() - 1].outs[0]);
            parts.extend(part.viewed(&View::Reshape, &[part.layout.size()]));
        }
        let result = results[results.len() - 1];
        plan.specs[result].shape = Shape::from_slice(&[plan.specs[result].size()]);
        plan.steps.push(Step {
            op: Op::Concat { axis: 0 },
            args: parts,
            outs: Values::from_slice(&[result]),
        });
    }
}

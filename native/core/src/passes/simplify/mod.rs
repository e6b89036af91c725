//! Turns a graph into a plan in one sweep, applying every rewrite that only looks at a node and
//! at where its arguments come from.

mod common;
mod constants;
mod maps;
mod products;
mod views;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::evaluate::Evaluator;
use super::plan::{Operand, Plan, Step};
use super::terms::Terms;
use crate::op::Control;
use crate::{Array, Context, Graph, Kernel, Node, Op, Result, Value};

type Operands = SmallVec<[Operand; 1]>;

struct Simplifier<'a> {
    plan: Plan,
    /// What each value of the graph has become; `None` for itself.
    replacements: Vec<Option<Operand>>,
    /// The position of the step that defines each value, unless that is a marker.
    sources: FxHashMap<Value, usize>,
    seen: common::Seen,
    /// The one value that stands for each constant, and what the folded steps gave.
    interned: FxHashMap<Array, Value>,
    folded: FxHashMap<Value, Operand>,
    evaluator: Evaluator<'a>,
    terms: Terms,
}

pub fn run(graph: Graph, host: &Context) -> Result<Plan> {
    let (partners, ends, uses) = (graph.partners(), graph.ends(), graph.use_counts());
    let Graph { specs, params, nodes, outputs } = graph;
    let results: FxHashMap<_, _> = (nodes.iter().zip(&partners))
        .filter(|(node, _)| node.control() == Some(Control::EndIf))
        .map(|(node, &start)| (start, node.outs.clone()))
        .collect();
    let (dense, steps) = (vec![false; specs.len()], Vec::with_capacity(nodes.len()));
    let mut this = Simplifier {
        replacements: vec![None; specs.len()],
        plan: Plan { specs, dense, params, steps, ..Plan::default() },
        sources: FxHashMap::default(),
        seen: common::Seen::default(),
        interned: FxHashMap::default(),
        folded: FxHashMap::default(),
        evaluator: Evaluator::new(host),
        terms: Terms::default(),
    };

    // A branch on a constant loses its markers, and the arm that is not taken.
    let (mut decided, mut skip_to) = (vec![false; nodes.len()], 0);
    for (i, Node { op, args, outs }) in nodes.into_iter().enumerate() {
        if i < skip_to {
            continue;
        }
        let single_use = args.first().is_some_and(|&arg| uses[arg] == 1);
        let args: Vec<_> = args.iter().map(|&arg| this.operand(arg)).collect();
        let start = partners[i];
        if op == Op::Control(Control::If)
            && let Some(condition) = this.scalar(&args[0])
        {
            decided[i] = true;
            skip_to = if condition.real() == 0.0 { partners[i] + 1 } else { i };
        } else if matches!(op, Op::Control(Control::Else | Control::EndIf)) && decided[start] {
            this.replace(&results[&start], args);
            skip_to = ends[start] + 1;
        } else {
            this.node(Step { op, args, outs }, single_use)?;
        }
    }
    this.plan.outputs = outputs.iter().map(|&output| this.operand(output)).collect();
    Ok(this.plan)
}

impl Simplifier<'_> {
    fn operand(&self, value: Value) -> Operand {
        self.replacements[value].clone().unwrap_or_else(|| self.plan.whole(value))
    }

    fn replace(&mut self, values: &[Value], operands: impl IntoIterator<Item = Operand>) {
        values
            .iter()
            .zip(operands)
            .for_each(|(&value, operand)| self.replacements[value] = Some(operand));
    }

    fn source(&self, operand: &Operand) -> Option<&Step> {
        Some(&self.plan.steps[*self.sources.get(&operand.value)?])
    }

    /// `single_use` tells that nothing else in the graph reads the first argument.
    fn node(&mut self, mut step: Step, single_use: bool) -> Result<()> {
        let outs = step.outs.clone();
        if let Op::Kernel(Kernel::Map { shape, .. } | Kernel::Reduce { shape, .. }) = &step.op {
            step.args = step.args.into_iter().map(|arg| arg.broadcast(shape)).collect();
        }
        let one = |operand| Operands::from_buf([operand]);
        let results = match &step.op {
            &Op::Control(marker) => {
                self.seen.pass(marker);
                self.plan.steps.push(step);
                return Ok(());
            }
            Op::Constant(array) => one(self.constant(array.clone())),
            _ if outs.iter().all(|&out| self.plan.specs[out].size() == 0) => self.empty(&outs)?,
            Op::View(_) => {
                one(self.swapped_product(&step, single_use).unwrap_or_else(|| self.view(step)))
            }
            Op::Slice { .. } => one(self.slice(step)),
            Op::Update => one(self.update(step)),
            Op::Kernel(Kernel::Map { .. } | Kernel::Reduce { .. }) if outs.len() == 1 => {
                one(self.map(step))
            }
            Op::Kernel(Kernel::Dot { epilogue: None, .. }) => one(self.product(step)),
            _ => self.add(step),
        };
        self.replace(&outs, results);
        Ok(())
    }

    /// Appends a step, unless an equal one is in sight, and returns its results.
    fn add(&mut self, step: Step) -> Operands {
        let position = self.seen.find(&step, &self.plan).unwrap_or_else(|hash| {
            let position = self.plan.steps.len();
            self.seen.note(hash, position);
            for &out in &step.outs {
                self.plan.dense[out] = !step.is_view();
                self.sources.insert(out, position);
            }
            self.fold(&step);
            self.plan.steps.push(step);
            position
        });
        let outs = self.plan.steps[position].outs.iter();
        outs.map(|out| self.folded.get(out).cloned().unwrap_or_else(|| self.plan.whole(*out)))
            .collect()
    }

    fn add_one(&mut self, step: Step) -> Operand {
        self.add(step).swap_remove(0)
    }
}

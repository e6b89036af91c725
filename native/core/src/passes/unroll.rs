//! Writes out short elementwise loops whose number of turns is known, so that their turns fuse.
//! `Nx.Random` draws its bits with two such loops, one inside the other.

use rustc_hash::{FxHashMap, FxHashSet};

use super::evaluate::Evaluator;
use crate::graph::Values;
use crate::op::Control;
use crate::{Array, Context, Graph, Kernel, Node, Op, Value};

const MAX_TURNS: usize = 8;
/// The most nodes that one loop may become, and that all loops together may.
const MAX_NODES: usize = 2048;
const BUDGET: usize = 200_000;

/// The nodes of a loop with no other marker in it.
struct Loop<'a> {
    start: &'a Node,
    test: &'a [Node],
    condition: Value,
    body: &'a [Node],
    next: &'a [Value],
}

pub fn run(graph: &mut Graph, host: &Context) {
    if !graph.nodes.iter().any(|node| node.control() == Some(Control::Loop)) {
        return;
    }
    let (mut evaluator, mut budget) = (Evaluator::new(host), BUDGET);
    let (mut scalars, mut results) = (FxHashMap::default(), FxHashMap::default());
    let (nodes, mut starts) = (std::mem::take(&mut graph.nodes), Vec::new());
    graph.nodes.reserve(nodes.len());
    for mut node in nodes {
        rename(&mut node.args, &results);
        match &node.op {
            Op::Constant(array) if array.size() == 1 => {
                _ = scalars.insert(node.outs[0], array.clone())
            }
            Op::Control(Control::Loop) => starts.push(graph.nodes.len()),
            Op::Control(Control::EndLoop) => {
                let start = starts.pop().expect("a balanced graph");
                let size = graph.nodes.len() - start;
                let turns = Loop::parse(&graph.nodes[start..], &node.args)
                    .and_then(|it| it.turns(graph, &scalars, &mut evaluator));
                if let Some(turns) = turns.filter(|turns| turns * size <= MAX_NODES.min(budget)) {
                    budget -= turns * size;
                    let nodes = graph.nodes.split_off(start);
                    let state =
                        Loop::parse(&nodes, &node.args).expect("the same loop").write(turns, graph);
                    results.extend(node.outs.iter().copied().zip(state));
                    continue;
                }
            }
            _ => {}
        }
        graph.nodes.push(node);
    }
    rename(&mut graph.outputs, &results);
}

fn rename(values: &mut [Value], names: &FxHashMap<Value, Value>) {
    values.iter_mut().for_each(|value| *value = names.get(value).copied().unwrap_or(*value));
}

impl<'a> Loop<'a> {
    fn parse(nodes: &'a [Node], next: &'a [Value]) -> Option<Self> {
        let fuses = |node: &Node| {
            matches!(
                node.op,
                Op::Constant(_) | Op::View(_) | Op::Slice { .. } | Op::Kernel(Kernel::Map { .. })
            )
        };
        let (start, rest) = nodes.split_first().filter(|_| nodes.len() <= MAX_NODES)?;
        let (test, rest) = rest.split_at(rest.iter().position(|node| !fuses(node))?);
        let (marker, body) = rest.split_first()?;
        (marker.control() == Some(Control::Test) && body.iter().all(fuses)).then(|| Self {
            start,
            test,
            condition: marker.args[0],
            body,
            next,
        })
    }

    /// The values that the condition depends on, in this turn or through earlier ones.
    fn deciding(&self) -> FxHashSet<Value> {
        let nodes = self.test.iter().chain(self.body);
        let mut sources: FxHashMap<Value, &[Value]> =
            nodes.flat_map(|node| node.outs.iter().map(|&out| (out, &node.args[..]))).collect();
        sources.extend(self.start.outs.iter().copied().zip(self.next.chunks(1)));
        let (mut found, mut pending) = (FxHashSet::default(), vec![self.condition]);
        while let Some(value) = pending.pop() {
            if found.insert(value) {
                pending.extend(sources.get(&value).copied().unwrap_or_default());
            }
        }
        found
    }

    /// Counts the turns by running the scalars that decide them.
    fn turns(
        &self,
        graph: &Graph,
        scalars: &FxHashMap<Value, Array>,
        evaluator: &mut Evaluator,
    ) -> Option<usize> {
        let deciding = self.deciding();
        let mut known: FxHashMap<Value, Array> = FxHashMap::default();
        let get = |known: &FxHashMap<Value, Array>, value| {
            known.get(&value).or(scalars.get(&value)).cloned()
        };
        let mut run = |known: &mut FxHashMap<Value, Array>, nodes: &[Node]| {
            for node in
                nodes.iter().filter(|node| node.outs.iter().any(|out| deciding.contains(out)))
            {
                let args = node.args.iter().map(|&arg| get(known, arg)).collect::<Option<_>>()?;
                let results = evaluator.run(
                    &node.op,
                    args,
                    node.outs.iter().map(|&out| graph.specs[out].clone()),
                )?;
                known.extend(node.outs.iter().copied().zip(results));
            }
            Some(())
        };
        for turn in 0..=MAX_TURNS {
            let given = if turn == 0 { &self.start.args } else { self.next };
            let state =
                self.start.outs.iter().zip(given).filter(|(state, _)| deciding.contains(state));
            let state: Option<Vec<_>> =
                state.map(|(&state, &value)| Some((state, get(&known, value)?))).collect();
            known.extend(state?);
            run(&mut known, self.test)?;
            if get(&known, self.condition)?.uniform_bytes()? == [0] {
                return Some(turn);
            }
            run(&mut known, self.body)?;
        }
        None
    }

    /// Appends the turns to the graph, and returns the final state.
    fn write(&self, turns: usize, graph: &mut Graph) -> Values {
        let (mut state, mut names) = (self.start.args.clone(), FxHashMap::default());
        for _ in 0..turns {
            names.extend(self.start.outs.iter().copied().zip(state));
            for mut node in self.test.iter().chain(self.body).cloned() {
                rename(&mut node.args, &names);
                for out in &mut node.outs {
                    let fresh = graph.new_value(graph.specs[*out].clone());
                    names.insert(std::mem::replace(out, fresh), fresh);
                }
                graph.nodes.push(node);
            }
            state = Values::from_slice(self.next);
            rename(&mut state, &names);
        }
        state
    }
}

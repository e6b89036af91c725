//! When each value of a graph can be given away or dropped.

use smallvec::SmallVec;

use crate::graph::Values;
use crate::op::Control;
use crate::{Graph, Value};

#[derive(Clone, Default)]
pub(super) struct Lifetimes {
    /// For each argument, whether nothing can read it afterwards.
    pub moves: SmallVec<[bool; 8]>,
    /// What to drop once the node, or the construct that it ends, is over.
    pub drops: Values,
}

/// A branch, loop or deferred block that the scan is inside of. All fields are node indices.
#[derive(Clone, Copy)]
struct Open {
    start: usize,
    end: usize,
    /// The `Else` of a branch, while the scan is before it.
    otherwise: Option<usize>,
    /// The start of the innermost loop, and deferred block, at or around this construct.
    in_loop: Option<usize>,
    in_deferred: Option<usize>,
}

struct Life {
    /// The node from which on the value exists; `None` for a parameter.
    born: Option<usize>,
    /// The nodes that read it, in order, of which `seen` have been scanned.
    uses: SmallVec<[usize; 2]>,
    seen: usize,
    /// The node that ends the construct which it was born in.
    scope_end: usize,
    dies: usize,
    /// A deferred block reads it, at a time that the order of nodes does not tell.
    pinned: bool,
}

/// `partners` pairs each `If` with its `Else`, and each `Test` with its `Loop`.
pub(super) fn analyse(graph: &Graph, ends: &[usize], partners: &[usize]) -> Vec<Lifetimes> {
    let never = graph.nodes.len();
    let new_life = |_| Life {
        born: None,
        uses: SmallVec::new(),
        seen: 0,
        scope_end: never,
        dies: 0,
        pinned: false,
    };
    let mut lives: Vec<Life> = graph.specs.iter().map(new_life).collect();
    // A failed test hands the state on, so it reads all of it.
    let reads = |i: usize| {
        let is_test = graph.nodes[i].control() == Some(Control::Test);
        let state: &[Value] = if is_test { &graph.nodes[partners[i]].outs } else { &[] };
        graph.nodes[i].args.iter().chain(state).copied()
    };
    (0..never).for_each(|i| reads(i).for_each(|value| lives[value].uses.push(i)));
    for &output in &graph.outputs {
        lives[output].uses.push(never);
        lives[output].dies = never;
    }

    let (mut lifetimes, mut open) = (vec![Lifetimes::default(); never], Vec::<Open>::new());
    for (i, node) in graph.nodes.iter().enumerate() {
        let moves = reads(i).map(|value| lives[value].read_at(i, &open));
        lifetimes[i].moves = moves.collect();
        let around = open.last().copied();
        let mut born = i;
        match node.control() {
            Some(marker @ (Control::If | Control::Loop | Control::Defer)) => {
                let mine = |kind| (marker == kind).then_some(i);
                open.push(Open {
                    start: i,
                    end: ends[i],
                    otherwise: mine(Control::If).map(|i| partners[i]),
                    in_loop: mine(Control::Loop).or(around.and_then(|open| open.in_loop)),
                    in_deferred: mine(Control::Defer).or(around.and_then(|open| open.in_deferred)),
                });
                born = mine(Control::Defer).map_or(i, |i| ends[i]);
            }
            Some(Control::Else) => open.last_mut().expect("an open branch").otherwise = None,
            Some(Control::EndIf | Control::EndLoop | Control::EndDefer) => drop(open.pop()),
            _ => {}
        }
        let scope = if born == i { open.last().copied() } else { around };
        for &out in &node.outs {
            let life = &mut lives[out];
            (life.born, life.dies) = (Some(born), life.dies.max(born));
            life.scope_end = scope.map_or(never, |open| open.end);
        }
    }

    for (value, life) in lives.iter().enumerate() {
        // Leaving a loop at its test skips the body, and the drops in it.
        let in_loop = graph
            .nodes
            .get(life.scope_end)
            .is_some_and(|end| end.control() == Some(Control::EndLoop));
        let at_exit = (in_loop && life.dies != life.scope_end).then_some(life.scope_end);
        for node in at_exit.into_iter().chain([life.dies]).filter(|&node| node < never) {
            lifetimes[node].drops.push(value);
        }
    }
    for (node, lifetimes) in graph.nodes.iter().zip(&mut lifetimes) {
        lifetimes.moves.truncate(node.args.len());
        lifetimes
            .moves
            .iter_mut()
            .zip(&node.args)
            .for_each(|(moves, &arg)| *moves &= !lives[arg].pinned);
    }
    lifetimes
}

impl Life {
    /// Notes a read by node `i`, and says whether it is the last on every path through it.
    fn read_at(&mut self, i: usize, open: &[Open]) -> bool {
        self.seen += 1;
        let entered = open.get(open.partition_point(|open| Some(open.start) <= self.born));
        let crosses = |start: Option<usize>| start > self.born;
        let (in_loop, in_deferred) =
            open.last().map_or((None, None), |open| (open.in_loop, open.in_deferred));
        self.pinned |= crosses(in_deferred);
        let until = if self.pinned { self.scope_end } else { entered.map_or(i, |open| open.end) };
        self.dies = self.dies.max(until);

        let later = &self.uses[self.seen..];
        let only_in_the_other_branch = |(&next, &last): (&usize, &usize)| {
            let around = open[..open.partition_point(|open| open.end >= last)].last();
            around.and_then(|open| open.otherwise).is_some_and(|otherwise| next > otherwise)
        };
        !crosses(in_loop) && later.first().zip(later.last()).is_none_or(only_in_the_other_branch)
    }
}

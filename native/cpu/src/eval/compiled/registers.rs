//! Gives each node its registers, and writes the body of a loop.

use std::num::NonZero;

use smallvec::SmallVec;

use super::formulas::{Id, Node};
use super::source::Usage;
use super::sums::Sum;
use super::x86::{Assembler, Location};
use crate::simd::LINE_BYTES;

/// A body takes up to so many vectors through each node before the next, so that the processor need
/// not wait for one result to start another.
pub const MOST_VECTORS: usize = 6;

/// What one turn of a loop does.
#[derive(Clone, Copy)]
pub struct Turn {
    pub vectors: usize,
    /// The elements in each of those.
    pub lanes: usize,
    pub streams: bool,
    /// Whether it reaches back over columns that are done.
    pub overlaps: bool,
}

pub struct Body<'a> {
    nodes: &'a [Node],
    usages: &'a [Usage],
    /// `None` if nothing that is stored needs the node.
    last_readers: Vec<Option<Id>>,
    /// Whether a node is the same in every column, and so takes one register.
    are_shared: Vec<bool>,
    /// The code's, which has all those of the nodes.
    constants: &'a [u64],
}

impl<'a> Body<'a> {
    pub fn new(nodes: &'a [Node], usages: &'a [Usage], constants: &'a [u64]) -> Self {
        let mut last_readers = vec![None; nodes.len()];
        for (id, node) in nodes.iter().enumerate().rev() {
            if node.is_effect() {
                last_readers[id] = Some(id);
            }
            if last_readers[id].is_some() {
                node.args().iter().for_each(|&arg| _ = last_readers[arg].get_or_insert(id));
            }
        }
        let mut are_shared = Vec::new();
        for node in nodes {
            are_shared.push(match *node {
                Node::Load { operand, .. } => usages[operand] == Usage::Single,
                Node::Store { .. } | Node::Accumulate { .. } => false,
                _ => node.args().iter().all(|&arg| are_shared[arg]),
            });
        }
        Self { nodes, usages, last_readers, are_shared, constants }
    }

    /// Goes on with `code`. `None` if the `free` registers are too few.
    pub fn write(&self, mut code: Assembler, mut free: u32, turn: Turn) -> Option<Assembler> {
        let mut registers = vec![[0; MOST_VECTORS]; self.nodes.len()];
        let mut fetched = vec![false; self.usages.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            if self.last_readers[id].is_none() {
                continue;
            }
            if let Node::Load { operand, width } | Node::Store { operand, width, .. } = *node {
                if self.usages[operand] == Usage::Far
                    && !std::mem::replace(&mut fetched[operand], true)
                {
                    code.aim_ahead_of(operand);
                    for offset in (0..turn.vectors * turn.lanes * width).step_by(LINE_BYTES) {
                        code.prefetch(Location::Column { width, offset });
                    }
                }
                code.aim_at(operand);
            }
            let count = if self.are_shared[id] { 1 } else { turn.vectors };
            for vector in 0..count {
                let args: SmallVec<[u8; 3]> =
                    node.args().iter().map(|&arg| registers[arg][vector]).collect();
                let mut freed = 0;
                for (&arg, &register) in node.args().iter().zip(&args) {
                    if self.last_readers[arg] == Some(id)
                        && (!self.are_shared[arg] || vector + 1 == count)
                    {
                        freed |= 1 << register;
                    }
                }
                if let Node::Accumulate { sum, width, .. } = *node {
                    Sum::new(sum, width).add(&mut code, args[0], free, turn, vector)?;
                }
                free |= freed;
                if !node.is_effect() {
                    // Some instructions need a move unless they write over an operand.
                    let own = NonZero::new(freed).or(NonZero::new(free))?.trailing_zeros();
                    registers[id][vector..].fill(own as u8);
                    free &= !(1 << own);
                }
                self.write_node(&mut code, node, registers[id][vector], &args, turn, vector);
            }
        }
        Some(code)
    }

    fn write_node(
        &self,
        code: &mut Assembler,
        node: &Node,
        to: u8,
        args: &[u8],
        turn: Turn,
        vector: usize,
    ) {
        let column = |width| Location::Column { width, offset: vector * turn.lanes * width };
        match *node {
            Node::Load { operand, width } if self.usages[operand] == Usage::Single => {
                code.load(to, Location::Row, width)
            }
            Node::Load { width, .. } => code.load(to, column(width), turn.lanes * width),
            Node::Constant(bits) => {
                let index = self.constants.iter().position(|&known| known == bits);
                code.load(
                    to,
                    Location::Constant(index.expect("a listed constant")),
                    size_of::<u64>(),
                )
            }
            Node::Table(table) => {
                code.aim_at_static(table, 0);
                code.load(to, Location::Row, size_of_val(table))
            }
            Node::Compute(instruction, width, _) => code.compute(instruction, width, to, args),
            Node::Accumulate { .. } => {}
            Node::Total(sum) => code.copy(to, Sum::total(sum)),
            Node::Store { operand, width, .. } if self.usages[operand] == Usage::Single => {
                code.store(Location::Row, args[0], width, false)
            }
            Node::Store { operand, width, .. } => {
                let streamed = turn.streams && self.usages[operand] == Usage::Streamed;
                code.store(column(width), args[0], turn.lanes * width, streamed)
            }
        }
    }
}

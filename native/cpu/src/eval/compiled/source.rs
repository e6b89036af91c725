//! All that a loop's code depends on. It holds no number of the user's, and no shape.

use smallvec::SmallVec;

use super::instructions::Set;
use crate::eval::operation::Operation;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Source {
    pub set: Set,
    /// For each column.
    pub lines: Lines,
    /// For each row, after its columns. These see no other lines, but for their sums.
    pub closing: Lines,
    pub operands: SmallVec<[Usage; 16]>,
}

pub type Lines = SmallVec<[Line; 16]>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Line {
    pub operation: Operation,
    /// Spare entries repeat another.
    pub args: [Arg; 3],
    /// The operand that its result is written to.
    pub stored: Option<u16>,
    /// The sum along the row that its result is added to.
    pub summed: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Arg {
    Operand(u16),
    /// The result of an earlier line.
    Line(u16),
    Sum(u8),
}

/// How an operand's memory is used.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Usage {
    /// It has one element in each row.
    Single,
    Near,
    /// It is fetched ahead.
    Far,
    /// It is written past the caches.
    Streamed,
}

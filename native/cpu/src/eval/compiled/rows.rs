//! Lays out a function: the loops along one row, and what comes before and after them.

use super::registers::{Body, MOST_VECTORS, Turn};
use super::source::{Line, Source};
use super::sums::Sum;
use super::x86::Assembler;
use crate::eval::operation::Operation;

/// In a turn. Only the long formulas of functions need more to keep the processor busy.
const USUAL_VECTORS: usize = 4;

pub struct Rows<'a> {
    pub source: &'a Source,
    pub along: Body<'a>,
    pub closing: Body<'a>,
    pub sums: Vec<Sum>,
    pub lanes: usize,
}

impl Rows<'_> {
    /// `None` if registers are too few.
    pub fn function(&self, streams: bool) -> Option<Vec<u8>> {
        let &Self { source, lanes, .. } = self;
        let free =
            self.sums.iter().fold(source.set.registers(), |free, sum| free & !sum.registers());
        let body = |turn| self.along.write(Assembler::new(source.set), free, turn);
        let one = Turn { vectors: 1, lanes, streams: false, overlaps: false };
        let single = Turn { lanes: 1, ..one };
        let written = |vectors| Some((vectors, body(Turn { vectors, streams, ..one })?));
        let is_slow = |line: &Line| matches!(line.operation, Operation::Function(_));
        let most = if source.lines.iter().any(is_slow) { MOST_VECTORS } else { USUAL_VECTORS };
        let (vectors, widest) = (1..=most).rev().find_map(written)?;

        // Each loop leaves what is too few for it to the next.
        let [mut row, mut rest, mut last] = [source.set; 3].map(Assembler::new);
        self.sums.iter().for_each(|sum| sum.start(&mut row));
        row.repeat(widest, vectors * lanes);
        if vectors > USUAL_VECTORS {
            rest.repeat(written(USUAL_VECTORS)?.1, USUAL_VECTORS * lanes);
        }
        rest.repeat(written(1)?.1, lanes);
        // A last vector that reaches back over earlier columns is quicker than single elements.
        last.reach_back(lanes);
        last.repeat(body(Turn { overlaps: true, ..one })?, lanes);
        if self.sums.is_empty() {
            last.repeat(body(single)?, 1);
        }
        rest.unless_done(last);
        row.unless_done(rest);
        self.sums.iter().for_each(|sum| sum.finish(&mut row));
        let mut row = self.closing.write(row.with_short_vectors(), free, single)?;
        row.for_each_row(source.operands.len());
        Some(row.bytes)
    }
}

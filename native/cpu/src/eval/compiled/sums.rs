//! Sums along a row, in the order of [`crate::eval::row_sums`]: vectors go to two registers in turn.

use std::num::NonZero;

use super::instructions::Instruction::{AddFloats, Blend, Swap};
use super::registers::Turn;
use super::x86::{Assembler, Location};

static NEGATIVE_ZEROS: ([f32; 2], f64) = ([-0.0; 2], -0.0);
/// A vector that starts in the first half is a mask of its last bytes.
static MASKS: [[u8; 64]; 2] = [[0; 64], [u8::MAX; 64]];

#[derive(Clone, Copy)]
pub struct Sum {
    /// Between turns, the first takes the next vector.
    registers: [u8; 2],
    width: usize,
}

impl Sum {
    pub fn new(number: u8, width: usize) -> Self {
        Self { registers: [0, 1].map(|i| Self::total(number) + i), width }
    }

    /// The register that [`Sum::finish`] leaves the result in.
    pub fn total(number: u8) -> u8 {
        2 * number
    }

    /// A bit for each.
    pub fn registers(self) -> u32 {
        0b11 << self.registers[0]
    }

    pub fn start(self, code: &mut Assembler) {
        match self.width {
            4 => code.aim_at_static(&NEGATIVE_ZEROS.0, 0),
            _ => code.aim_at_static(&NEGATIVE_ZEROS.1, 0),
        }
        self.registers.into_iter().for_each(|to| code.load(to, Location::Row, size_of::<f64>()));
    }

    /// Adds one of a turn's vectors. `None` if the `free` registers are too few.
    pub fn add(
        self,
        code: &mut Assembler,
        terms: u8,
        free: u32,
        turn: Turn,
        vector: usize,
    ) -> Option<()> {
        let Self { registers: [next, other], width } = self;
        if vector < turn.vectors / 2 * 2 {
            let own = self.registers[vector % 2];
            code.compute(AddFloats, width, own, &[own, terms]);
            return Some(());
        }
        let lowest = |free| NonZero::<u32>::new(free).map(|free| free.trailing_zeros() as u8);
        let added = lowest(free)?;
        code.compute(AddFloats, width, added, &[next, terms]);
        if turn.overlaps {
            let (is_new, bytes) = (lowest(free & !(1 << added))?, turn.lanes * width);
            code.aim_at_static(&MASKS, MASKS[0].len() - bytes);
            code.aim_past_new_columns(width);
            code.load(is_new, Location::Row, bytes);
            code.compute(Blend, width, added, &[next, added, is_new]);
        }
        code.copy(next, other);
        code.copy(other, added);
        Some(())
    }

    /// Leaves the result in each lane of the first 32 bytes.
    pub fn finish(self, code: &mut Assembler) {
        let Self { registers: [total, spare], width } = self;
        code.compute(AddFloats, width, total, &[total, spare]);
        let halves = Some(32).filter(|&half| half < code.vector_bytes());
        for bytes in halves.into_iter().chain([4, 8, 16]).filter(|&bytes| bytes >= width) {
            code.compute(Swap(bytes), width, spare, &[total]);
            code.compute(AddFloats, width, total, &[total, spare]);
        }
    }
}

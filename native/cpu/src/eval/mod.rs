//! Evaluates an expression a tile at a time: one vector loop per term, between registers that stay
//! in the first-level cache.

mod binary;
mod cast;
pub mod fold;
mod loops;
mod lower;
mod plan;
mod unary;

pub use loops::{Call, Primitive};
pub use plan::{Access, Plan};
use plan::{Action, Place, Reach, Step};
use tenrec_core::Result;
use tenrec_core::expr::Unary;

use crate::scratch::Scratch;
use crate::tile::{self, Extent, Tile};

/// Room for one element of any type.
const CELL_BYTES: usize = 16;

/// One thread's registers for a plan.
pub struct Evaluator<'a> {
    plan: &'a Plan,
    _scratch: Scratch,
    registers: *mut u8,
    register_bytes: usize,
    cells: *mut u8,
}

impl<'a> Evaluator<'a> {
    /// Computes what is the same for all tiles, none of which may exceed `largest`.
    ///
    /// # Safety
    /// As for [`Evaluator::run`], with the arrays' first tiles.
    pub unsafe fn new(plan: &'a Plan, arrays: &[Tile], largest: Extent) -> Result<Self> {
        let register_bytes = (largest[0] * largest[1] * plan.width).next_multiple_of(64);
        let all_registers = plan.registers * register_bytes;
        let mut scratch = Scratch::new(all_registers + plan.cells * CELL_BYTES)?;
        let registers = scratch.address::<u8>();
        let cells = registers.wrapping_add(all_registers);
        let evaluator = Self { plan, _scratch: scratch, registers, register_bytes, cells };
        // SAFETY: passed on from the caller.
        unsafe { evaluator.perform(&plan.steps[..plan.once], arrays, largest) }?;
        Ok(evaluator)
    }

    /// # Safety
    /// `arrays` are laid out as the plan was told, with `extent` valid elements each. Nothing else
    /// uses those of the outputs.
    pub unsafe fn run(&self, arrays: &[Tile], extent: Extent) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.perform(&self.plan.steps[self.plan.once..], arrays, extent) }
    }

    /// Where the last run of a [`Plan::keeping`] left its result, in dense rows.
    pub fn result(&self, arrays: &[Tile], extent: Extent) -> Tile {
        self.locate(self.plan.result, arrays, extent[1])
    }

    #[inline(always)]
    fn locate(&self, value: u16, arrays: &[Tile], cols: usize) -> Tile {
        let value = self.plan.values[usize::from(value)];
        let start = match value.place {
            Place::Array(i) => return arrays[usize::from(i)],
            Place::Register(i) => self.registers.wrapping_add(usize::from(i) * self.register_bytes),
            Place::Cell(i) => self.cells.wrapping_add(usize::from(i) * CELL_BYTES),
            Place::Open => unreachable!("every value was placed"),
        };
        let (by_row, by_col) = (value.reach.has(Reach::ROWS), value.reach.has(Reach::COLS));
        let row_stride = if by_col { cols as isize } else { 1 } * isize::from(by_row);
        Tile { start, row_stride, col_stride: isize::from(by_col) }
    }

    /// # Safety
    /// As for [`Evaluator::run`].
    unsafe fn perform(&self, steps: &[Step], arrays: &[Tile], [rows, cols]: Extent) -> Result<()> {
        for step in steps {
            let at = |value| self.locate(value, arrays, cols);
            let side = |reach, size| if step.reach.has(reach) { size } else { 1 };
            let mut call = Call {
                tiles: [at(step.out), at(step.args[0]), at(step.args[1]), at(step.args[2])],
                extent: [side(Reach::ROWS, rows), side(Reach::COLS, cols)],
            };
            if !matches!(step.action, Action::Fold(_)) {
                call.straighten(step.reach.has(Reach::COLS));
            }
            let [out, a, ..] = call.tiles;
            // SAFETY: the plan gives each action operands of the types and layouts that it needs,
            // and an output that overlaps none of them.
            unsafe {
                match step.action {
                    Action::Run(primitive) | Action::Fold(primitive) => primitive(&call),
                    Action::Copy(width) => tile::copy(width.into(), out, a, call.extent),
                    Action::Literal(bits) => *out.start.cast() = [bits, 0],
                    Action::Guard(find, op) => {
                        if let Some(bad) = find(&call) {
                            return Err(op.map_or_else(Unary::zero_divisor, |op| op.fault(bad)));
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

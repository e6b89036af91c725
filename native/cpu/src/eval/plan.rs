//! The steps that evaluate one tile, and where their values are kept.

use std::ops::BitOr;

use smallvec::SmallVec;
use tenrec_core::expr::{Binary, Expr};
use tenrec_core::{Array, DType};

use super::chain::{Chain, OPERANDS};
use super::compiled::{self, Loop};
use super::fold::Summand;
use super::loops::{Primitive, Search};
use super::lower::Lowering;
use super::operation::Operation;
use crate::grid::{FAR_BYTES, Space};
use crate::simd::LINE_BYTES;
use crate::tile::Tile;

/// The bytes of all registers together, about those of the first-level cache, and the most elements
/// in a tile. Smaller tiles would leave room for the arrays, but each takes time to set up.
const REGISTER_BYTES: usize = 32 << 10;
const TILE_ELEMENTS: usize = 4096;
/// Tiles are this much larger if each also has steps that take one number for each row.
const WITH_ROW_STEPS: usize = 2;
/// Far arrays are then fetched into the first-level cache, and stay there from step to step.
const FAR_ROWS_ELEMENTS: usize = 2048;
/// Rows up to this long are evaluated as one long row where that is possible.
const SHORT_ROW: usize = 64;

/// How an array is laid out in each tile.
#[derive(Clone, Copy, Default)]
pub struct Access {
    pub row_stride: isize,
    pub col_stride: isize,
    /// Whether every tile sees the same elements.
    pub fixed: bool,
    /// Whether it is an output that is written past the caches.
    pub streamed: bool,
    /// Whether it is fetched ahead, being too large for the core's own caches.
    pub far: bool,
    /// How long its rows are, if that is known and they are not very long.
    pub row_length: Option<u16>,
    /// Whether those are shorter than the widest vector, and do not adjoin.
    pub ragged: bool,
}

impl Access {
    pub fn all(space: &Space, arrays: &[&Array]) -> SmallVec<[Self; 6]> {
        let access = |i: usize| {
            let (row_stride, col_stride) = (space.rows.strides[i], space.cols.strides[i]);
            let fixed = row_stride == 0
                && (col_stride == 0 || space.cols.size <= SHORT_ROW && space.rows.size > 1)
                && space.outer.iter().all(|dim| dim.strides[i] == 0);
            Self {
                row_stride,
                col_stride,
                fixed,
                streamed: false,
                far: arrays[i].bytes() >= FAR_BYTES && !arrays[i].layout().is_broadcast(),
                ragged: col_stride == 1
                    && space.rows.size > 1
                    && row_stride != space.cols.size as isize
                    && space.cols.size < LINE_BYTES / arrays[i].dtype().lane().width(),
                row_length: space.cols.size.try_into().ok(),
            }
        };
        (0..arrays.len()).map(access).collect()
    }

    pub(super) fn have_rows_under(arrays: &[Self], length: usize) -> bool {
        arrays.iter().any(|access| access.row_length.is_some_and(|cols| usize::from(cols) < length))
    }

    pub(super) fn reach(self) -> Reach {
        let varies = [self.row_stride != 0, self.col_stride != 0, !self.fixed].map(u8::from);
        Reach(varies[0] | varies[1] << 1 | varies[2] << 2)
    }

    /// Whether a loop can run along the array itself.
    pub(super) fn is_dense(self) -> bool {
        self.col_stride == 1 || self.col_stride == 0 && matches!(self.row_stride, 0 | 1)
    }
}

/// What a value varies with. It is computed, and stored, only along that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Reach(u8);

impl Reach {
    pub const NONE: Self = Self(0);
    pub const ROWS: Self = Self(1);
    pub const COLS: Self = Self(2);
    pub const TILES: Self = Self(4);

    pub fn has(self, part: Self) -> bool {
        self.0 & part.0 == part.0
    }

    pub fn without(self, part: Self) -> Self {
        Self(self.0 & !part.0)
    }

    /// How a register with rows of `cols` holds a value of this reach.
    pub fn tile(self, start: *mut u8, cols: usize) -> Tile {
        let (by_row, by_col) = (self.has(Self::ROWS), self.has(Self::COLS));
        let row_stride = if by_col { cols as isize } else { 1 } * isize::from(by_row);
        Tile { start, row_stride, col_stride: isize::from(by_col) }
    }

    /// The side that a step's loops run along.
    pub fn inner(self) -> Self {
        if self.has(Self::COLS) { Self::COLS } else { Self(self.0 & Self::ROWS.0) }
    }
}

impl BitOr for Reach {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Open,
    Array(u16),
    Register(u16),
    /// Holds one element for each row.
    Column(u16),
    /// Holds one element.
    Cell(u16),
}

#[derive(Clone, Copy)]
pub(super) struct Value {
    pub place: Place,
    pub reach: Reach,
    /// The last step that reads it, or that writes it if none does.
    pub last_step: u16,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Run(Operation, Primitive),
    Chain(Chain),
    /// One of the plan's, which has its own lists of values.
    Loop(u16),
    /// Folds each row. A sum of floats also says of what, and in which lane.
    Fold(Primitive, Option<(Summand, DType)>),
    Copy(u8),
    Stream(u8),
    Literal(u64),
    /// Raises the op's fault, or else that of a division, for what the search finds.
    Guard(Search, Option<Binary>),
}

impl Action {
    pub fn run(operation: Operation) -> Self {
        Self::Run(operation, operation.primitive())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub action: Action,
    pub reach: Reach,
    pub out: u16,
    /// Spare entries repeat another.
    pub args: [u16; OPERANDS],
}

impl Step {
    pub fn is_long(&self) -> bool {
        self.reach.has(Reach::TILES | Reach::COLS)
    }
}

#[derive(Default)]
pub struct Plan {
    pub(super) values: SmallVec<[Value; 16]>,
    pub(super) steps: SmallVec<[Step; 8]>,
    pub(super) loops: Vec<Loop>,
    /// This many steps run before the first tile, and the others for each.
    pub(super) once: usize,
    /// How many of those others run along the columns.
    pub(super) long_steps: usize,
    /// How many of these are chains, which fetch memory as they go.
    pub(super) carriers: usize,
    /// Of the elements that they fetch: the last chain's own.
    pub(super) carried_width: usize,
    /// Whether it is one step and the streaming of its result, which would otherwise take turns at memory.
    pub(super) fetches_in_stream: bool,
    /// Whether it has several steps for each tile, all of which can be part of a series.
    pub(super) suits_series: bool,
    pub(super) has_folds: bool,
    pub(super) has_far_arrays: bool,
    pub(super) result: u16,
    pub(super) registers: usize,
    pub(super) columns: usize,
    pub(super) cells: usize,
    /// Of the widest element in a register.
    pub(super) width: usize,
}

impl Plan {
    /// Writes the outputs of `expr` to the last of the arrays. `elements` is the size of all the work.
    pub fn storing(expr: &Expr, arrays: &[Access], elements: usize) -> Self {
        let mut plan = Self::default();
        Lowering::new(&mut plan, expr, arrays, expr.outputs.len()).store_outputs();
        plan.finish(arrays, elements);
        plan
    }

    /// Leaves the one output of `expr` for [`super::Evaluator::result`], in `dtype`: its own or its lane.
    pub fn keeping(expr: &Expr, dtype: DType, arrays: &[Access], elements: usize) -> Self {
        let mut plan = Self::default();
        plan.result = Lowering::new(&mut plan, expr, arrays, 0).whole(expr.outputs[0], dtype);
        plan.values[usize::from(plan.result)].last_step = u16::MAX;
        plan.finish(arrays, elements);
        plan
    }

    /// Whether there is nothing to compute.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub(super) fn has_loop_reading(&self, array: usize) -> bool {
        self.loops.iter().flat_map(Loop::reads).any(|value| self.is_array(value, array))
    }

    pub(super) fn has_loop_writing(&self, array: usize) -> bool {
        self.loops.iter().flat_map(Loop::writes).any(|value| self.is_array(value, array))
    }

    fn is_array(&self, value: u16, array: usize) -> bool {
        self.values[usize::from(value)].place == Place::Array(array as u16)
    }

    /// How large tiles should be.
    pub fn tile_elements(&self) -> usize {
        if self.registers + self.columns == 0 {
            return 16384;
        }
        let fitting = REGISTER_BYTES / (self.registers.max(1) * self.width);
        let elements = (1 << fitting.max(1).ilog2()).clamp(256, TILE_ELEMENTS);
        match self.has_folds {
            true if self.suits_series && self.has_far_arrays => elements.min(FAR_ROWS_ELEMENTS),
            true => WITH_ROW_STEPS * elements,
            false => elements,
        }
    }

    fn finish(&mut self, arrays: &[Access], elements: usize) {
        self.has_folds = self.steps.iter().any(|step| matches!(step.action, Action::Fold(..)));
        self.has_far_arrays = arrays.iter().any(|access| access.far);
        if compiled::join(self, arrays, elements) {
            self.trace_values();
        }
        self.place_values();
        self.count_steps();
    }

    /// The values that a step reads, and those that it writes.
    fn operands(&self, step: &Step) -> [SmallVec<[u16; 16]>; 2] {
        match step.action {
            Action::Loop(i) => {
                let own = &self.loops[usize::from(i)];
                [own.reads().collect(), own.writes().collect()]
            }
            _ => [step.args[..].into(), [step.out][..].into()],
        }
    }

    /// Drops the copies that nothing reads any more, and finds each value's last step again.
    fn trace_values(&mut self) {
        let mut are_needed: SmallVec<[bool; 64]> = (self.values.iter())
            .map(|value| value.place != Place::Open || value.last_step == u16::MAX)
            .collect();
        for step in &self.steps {
            self.operands(step)[0].iter().for_each(|&id| are_needed[usize::from(id)] = true);
        }
        self.steps.retain(|step| {
            !matches!(step.action, Action::Copy(_)) || are_needed[usize::from(step.out)]
        });
        for (index, step) in (0..).zip(&self.steps) {
            for id in self.operands(step).into_iter().flatten() {
                let last = &mut self.values[usize::from(id)].last_step;
                *last = if *last == u16::MAX { u16::MAX } else { index };
            }
        }
    }

    fn place_values(&mut self) {
        let (mut free_registers, mut free_columns) =
            <(SmallVec<[u16; 16]>, SmallVec<[u16; 16]>)>::default();
        for (index, step) in self.steps.iter().enumerate() {
            let [reads, writes] = self.operands(step);
            for &id in &writes {
                let out = &mut self.values[usize::from(id)];
                // What is computed once must outlive every tile, so it shares no place.
                let is_shared = out.reach.has(Reach::TILES);
                let take = |free: &mut SmallVec<[u16; 16]>, count: &mut usize| {
                    is_shared.then(|| free.pop()).flatten().unwrap_or_else(|| {
                        *count += 1;
                        *count as u16 - 1
                    })
                };
                out.place = match (out.place, out.reach.inner()) {
                    (Place::Open, Reach::COLS) => {
                        Place::Register(take(&mut free_registers, &mut self.registers))
                    }
                    (Place::Open, Reach::ROWS) => {
                        Place::Column(take(&mut free_columns, &mut self.columns))
                    }
                    (Place::Open, _) => Place::Cell(take(&mut SmallVec::new(), &mut self.cells)),
                    (place, _) => place,
                };
            }
            for &id in reads.iter().chain(&writes) {
                let value = &mut self.values[usize::from(id)];
                if usize::from(value.last_step) == index && value.reach.has(Reach::TILES) {
                    value.last_step = u16::MAX;
                    match value.place {
                        Place::Register(i) => free_registers.push(i),
                        Place::Column(i) => free_columns.push(i),
                        _ => {}
                    }
                }
            }
        }
    }

    fn count_steps(&mut self) {
        self.once = self.steps.iter().filter(|step| !step.reach.has(Reach::TILES)).count();
        let long = self.steps.iter().filter(|step| step.is_long());
        self.long_steps = long.clone().count();
        self.fetches_in_stream = self.long_steps == 2
            && long.clone().any(|step| matches!(step.action, Action::Stream(_)));
        for step in long {
            if let Action::Chain(chain) = step.action {
                (self.carriers, self.carried_width) = (self.carriers + 1, chain.lane.width());
            }
        }
        let mut repeated = self.steps.iter().filter(|step| step.reach.has(Reach::TILES));
        self.suits_series = self.long_steps > 1 && repeated.all(Step::suits_series);
        if self.once > 0 {
            self.steps.sort_by_key(|step| step.reach.has(Reach::TILES));
        }
    }
}

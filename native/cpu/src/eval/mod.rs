//! Evaluates an expression a tile at a time: one vector loop per term, between registers that stay
//! in the first-level cache.

pub mod accumulate;
mod ahead;
mod binary;
mod cast;
mod chain;
mod compiled;
mod division;
pub mod fold;
mod lone;
mod loops;
mod lower;
mod operation;
mod plan;
mod row_sums;
mod select;
mod series;
mod unary;

use ahead::Ahead;
use chain::Work;
pub use lone::Lone;
pub use loops::{Call, Primitive};
pub use plan::{Access, Plan};
use plan::{Action, Place, Reach, Step};
use smallvec::SmallVec;
use tenrec_core::expr::Unary;
use tenrec_core::{Array, Result};

use crate::grid::Grid;
use crate::scratch::Scratch;
use crate::streaming;
use crate::tile::{self, Extent, Tile};

/// Room for one element of any type.
const CELL_BYTES: usize = 16;

type Values = SmallVec<[Tile; 16]>;

/// One thread's registers for a plan.
pub struct Evaluator<'a> {
    plan: &'a Plan,
    _scratch: Scratch,
    /// Where each of the plan's values is.
    tiles: Values,
    /// The values that are arrays, and which.
    arrays: SmallVec<[(u16, u16); 8]>,
    /// The length of the registers' rows.
    cols: usize,
    ahead: Ahead,
}

impl<'a> Evaluator<'a> {
    /// Computes what is the same for all tiles, none of which may exceed `largest`.
    ///
    /// # Safety
    /// As for [`Evaluator::run`], with the arrays' first tiles.
    #[inline(always)]
    pub unsafe fn new(plan: &'a Plan, arrays: &[Tile], largest: Extent) -> Result<Self> {
        let mut tiles = Values::new();
        let _scratch = plan.place(&mut tiles, |i| arrays[i], largest)?;
        let mut this = Self {
            plan,
            _scratch,
            tiles,
            arrays: SmallVec::new(),
            cols: largest[1],
            ahead: Ahead::default(),
        };
        for (id, value) in (0..).zip(&plan.values) {
            if let Place::Array(i) = value.place {
                this.arrays.push((id, i));
            }
        }
        // SAFETY: passed on from the caller.
        unsafe { plan.perform(&plan.steps[..plan.once], &this.tiles, &mut this.ahead, largest) }?;
        Ok(this)
    }

    /// # Safety
    /// `arrays` are laid out as the plan was told, with `extent` valid elements each. Nothing else
    /// uses those of the outputs.
    pub unsafe fn run(&mut self, arrays: &[Tile], extent: Extent) -> Result<()> {
        self.aim(arrays, extent[1]);
        self.ahead.aim(arrays);
        // SAFETY: passed on from the caller.
        unsafe {
            self.plan.perform(
                &self.plan.steps[self.plan.once..],
                &self.tiles,
                &mut self.ahead,
                extent,
            )
        }
    }

    #[inline(always)]
    fn aim(&mut self, arrays: &[Tile], cols: usize) {
        if self.cols != cols {
            self.cols = cols;
            for (tile, value) in self.tiles.iter_mut().zip(&self.plan.values) {
                *tile = value.reach.tile(tile.start, cols);
            }
        }
        for &(value, array) in &self.arrays {
            self.tiles[usize::from(value)] = arrays[usize::from(array)];
        }
    }

    /// Prefetches those of the arrays that are too large to be near at hand.
    pub fn look_ahead(&mut self, grid: &Grid, arrays: &[&Array], accesses: &[Access]) {
        for (i, array) in arrays.iter().enumerate() {
            if accesses[i].far && !accesses[i].streamed {
                self.ahead.follow(self.plan, grid, i, array.dtype().width());
            }
        }
    }

    /// Whether tiles may be of any size, as nothing has to stay in the cache or be fetched between steps.
    pub fn takes_any_tile(&self) -> bool {
        self.plan.takes_any_tile() && !self.ahead.fetches_between_steps()
    }

    /// Where the last run of a [`Plan::keeping`] left its result, in dense rows.
    pub fn result(&self) -> Tile {
        self.tiles[usize::from(self.plan.result)]
    }
}

impl Plan {
    /// Whether nothing has to stay in the cache from one step to the next.
    pub fn takes_any_tile(&self) -> bool {
        self.registers + self.columns == 0 && self.long_steps <= 1
    }

    /// Evaluates arrays that are one tile.
    ///
    /// # Safety
    /// As for [`Evaluator::run`].
    #[inline(always)]
    pub unsafe fn run_once(&self, array: impl Fn(usize) -> Tile, extent: Extent) -> Result<()> {
        let mut tiles = Values::new();
        let _scratch = self.place(&mut tiles, array, extent)?;
        // SAFETY: passed on from the caller.
        unsafe { self.perform(&self.steps, &tiles, &mut Ahead::default(), extent) }
    }

    /// Lists where each value is, for tiles up to `largest`, and returns the memory of the registers.
    #[inline(always)]
    fn place(
        &self,
        tiles: &mut Values,
        array: impl Fn(usize) -> Tile,
        largest: Extent,
    ) -> Result<Scratch> {
        let register_bytes = (largest[0] * largest[1] * self.width).next_multiple_of(64);
        let column_bytes = (largest[0] * self.width).next_multiple_of(64);
        let first_column = self.registers * register_bytes;
        let first_cell = first_column + self.columns * column_bytes;
        let mut scratch = Scratch::new(first_cell + self.cells * CELL_BYTES)?;
        let registers = scratch.address::<u8>();
        for value in &self.values {
            let own = |offset| value.reach.tile(registers.wrapping_add(offset), largest[1]);
            tiles.push(match value.place {
                Place::Array(i) => array(i.into()),
                Place::Register(i) => own(usize::from(i) * register_bytes),
                Place::Column(i) => own(first_column + usize::from(i) * column_bytes),
                Place::Cell(i) => own(first_cell + usize::from(i) * CELL_BYTES),
                Place::Open => own(0),
            });
        }
        Ok(scratch)
    }

    /// # Safety
    /// As for [`Evaluator::run`], and `tiles` say where the values are.
    unsafe fn perform(
        &self,
        steps: &[Step],
        tiles: &[Tile],
        ahead: &mut Ahead,
        [rows, cols]: Extent,
    ) -> Result<()> {
        let share = (ahead.fetches_between_steps() && !self.fetches_in_stream)
            .then(|| (rows * cols).div_ceil(self.long_steps));
        let mut carrier = 0;
        for step in steps {
            let mut extent = step.extent([rows, cols]);
            if let Some(share) = share
                && step.is_long()
            {
                ahead.fetch(share);
            }
            if let Action::Loop(index) = step.action {
                // SAFETY: as for the other actions, below.
                unsafe {
                    self.loops[usize::from(index)].run(tiles, extent, |value| {
                        ahead.lead(self.values[usize::from(value)].place)
                    })
                };
                continue;
            }
            let at = |value: u16| tiles[usize::from(value)];
            if let Action::Chain(chain) = &step.action {
                let mut tiles: [Tile; 1 + chain::OPERANDS] =
                    std::array::from_fn(|i| at(if i == 0 { step.out } else { step.args[i - 1] }));
                if extent[0] > 1 {
                    straighten(&mut tiles, &mut extent, step.reach.has(Reach::COLS));
                }
                let [out, operands @ ..] = tiles;
                let mut work = Work { out, operands, extent, fetches: [out; _], fetch_count: 0 };
                if step.is_long() {
                    ahead.load(&mut work, carrier, self.carriers);
                    carrier += 1;
                }
                // SAFETY: as for the other actions, below.
                unsafe { chain.run(&work) };
                continue;
            }
            let call = Call { fetches: self.has_far_arrays, ..step.call(tiles, [rows, cols]) };
            // SAFETY: the plan gives each action operands of the types and layouts that it needs,
            // and an output that overlaps none of them.
            unsafe {
                match step.action {
                    Action::Chain(_) | Action::Loop(_) => {
                        unreachable!("these have more operands than a call")
                    }
                    Action::Run(_, run) | Action::Fold(run, _) => run(&call),
                    Action::Copy(width) => {
                        let next =
                            [0, ahead.next_tile(self.values[usize::from(step.args[0])].place)];
                        tile::copy_before(
                            width.into(),
                            call.tiles[0],
                            call.tiles[1],
                            call.extent,
                            next,
                        )
                    }
                    Action::Stream(width) if self.fetches_in_stream => ahead.fetch_while_streaming(
                        width.into(),
                        call.tiles[0],
                        call.tiles[1],
                        call.extent,
                    ),
                    Action::Stream(width) => {
                        streaming::copy(width.into(), call.tiles[0], call.tiles[1], call.extent, 0)
                    }
                    Action::Literal(bits) => *call.tiles[0].start.cast() = [bits, 0],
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

impl Step {
    /// The part of a tile's that it works on.
    #[inline(always)]
    fn extent(&self, [rows, cols]: Extent) -> Extent {
        let side = |reach, size| if self.reach.has(reach) { size } else { 1 };
        [side(Reach::ROWS, rows), side(Reach::COLS, cols)]
    }

    #[inline(always)]
    fn call_values(&self) -> [u16; 4] {
        [self.out, self.args[0], self.args[1], self.args[2]]
    }

    #[inline(always)]
    fn call(&self, tiles: &[Tile], extent: Extent) -> Call {
        let tiles = self.call_values().map(|value| tiles[usize::from(value)]);
        let mut call = Call { tiles, extent: self.extent(extent), fetches: false };
        if call.extent[0] > 1 && !matches!(self.action, Action::Fold(..)) {
            straighten(&mut call.tiles, &mut call.extent, self.reach.has(Reach::COLS));
        }
        call
    }
}

/// Makes rows as long as possible: a column becomes a row, and rows that adjoin become one.
#[inline(always)]
fn straighten(tiles: &mut [Tile], extent: &mut Extent, has_columns: bool) {
    let [rows, cols] = *extent;
    if !has_columns {
        tiles.iter_mut().for_each(|tile| tile.col_stride = tile.row_stride);
    } else if tiles.iter().any(|tile| tile.row_stride != tile.col_stride * cols as isize) {
        return;
    }
    *extent = [1, rows * cols];
}

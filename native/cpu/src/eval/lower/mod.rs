//! Turns an expression's terms into steps.

mod narrow;
mod pending;
mod rotation;

use pending::Pending;
use smallvec::SmallVec;
use tenrec_core::DType;
use tenrec_core::expr::{Binary, Compare, Expr, Fold, Form, Term, TermId, Unary};

use super::chain::Chain;
use super::fold::Summand;
use super::operation::Operation;
use super::plan::{Access, Action, Place, Plan, Reach, Step, Value};
use super::{binary, cast, fold};
use crate::tile::SHORT_ROW;

/// From this length on, even a lone division by one number is quicker in a chain.
const DIVIDED_ROW: usize = 256;
/// A chain is slow to start on each row, and does not fetch for those shorter than this.
const FETCHED_ROW: usize = 32;
/// Rows of floats that are a multiple of this apart all start on a cache line.
const ALIGNED_ROW: isize = 16;

/// The forms that a term is at hand in; each is made when it is first needed.
#[derive(Clone, Copy, Default)]
struct Forms {
    in_lane: Option<u16>,
    stored: Option<u16>,
    /// How often the term is read, up to a limit.
    reads: u8,
    /// Whether a row's sum reads it.
    is_summed: bool,
    is_in_rotation: bool,
    /// How many of its reads are by squares that may be left to a row's sum.
    squared_reads: u8,
    /// If it is left to that sum, the two sides of the difference that it is the square of.
    squared_distances: Option<[u16; 2]>,
    pending: Option<Pending>,
}

pub struct Lowering<'a> {
    plan: &'a mut Plan,
    expr: &'a Expr,
    arrays: &'a [Access],
    /// The last of those.
    outputs: &'a [Access],
    forms: SmallVec<[Forms; 16]>,
}

impl<'a> Lowering<'a> {
    pub fn new(plan: &'a mut Plan, expr: &'a Expr, arrays: &'a [Access], outputs: usize) -> Self {
        // A term takes at most eight steps and values, which are numbered in 16 bits.
        assert!(expr.terms.len() + expr.outputs.len() < 8000);
        plan.width = expr.terms.iter().map(|term| term.dtype.lane().width()).max().unwrap_or(4);
        let forms = SmallVec::from_elem(Forms::default(), expr.terms.len());
        let mut lowering =
            Self { plan, expr, arrays, outputs: &arrays[arrays.len() - outputs..], forms };
        // A lone op has nothing to join.
        if expr.terms.iter().filter(|term| !matches!(term.form, Form::Input(_))).count() > 1 {
            lowering.count_reads();
            lowering.find_rotations();
        }
        (0..expr.terms.len()).for_each(|term| lowering.lower(term));
        lowering
    }

    fn lower(&mut self, term: TermId) {
        let Forms { stored, is_in_rotation, .. } = self.forms[term];
        if stored.is_some() || is_in_rotation || self.lower_narrowly(term).is_some() {
            return;
        }
        if let Some(value) = self.lower_rotation(term) {
            return self.forms[term].in_lane = Some(value);
        }
        let dtype = self.expr.dtype(term);
        let lane_of = |term| self.expr.dtype(term).lane();
        let value = match self.expr.terms[term].form {
            Form::Input(_) => return,
            Form::Literal(n) => self.literal(n, dtype.lane()),
            Form::Cast(a) if cast::keeps_bits(lane_of(a), dtype) => self.in_lane(a),
            Form::Cast(a) => {
                let convert = Operation::Convert(lane_of(a), dtype);
                self.forms[term].stored = Some(self.apply(convert, a));
                return;
            }
            Form::Unary(Unary::CheckDivisor, a) => {
                let lane = lane_of(a);
                let a = self.in_lane(a);
                self.emit(Action::Guard(binary::find_zero(lane), None), self.reach(a), a, [a; 3]);
                a
            }
            Form::Unary(op, a) if Chain::has_function(op) && lane_of(a) == DType::F32 => {
                let pending = self.chain_through(op, a);
                return self.put_off(term, pending);
            }
            Form::Unary(op, a) => self.apply(Operation::Unary(op, lane_of(a)), a),
            Form::Binary(op, a, b) => {
                if let Some(sides) = self.distances(a).filter(|_| self.is_summed_square(term)) {
                    return self.forms[term].squared_distances = Some(sides);
                }
                let chains = Chain::has_step(op, dtype);
                if chains && let Some(pending) = self.after_pending(op, a, b) {
                    return self.put_off(term, pending);
                }
                let [left, right] = [a, b].map(|term| self.in_lane(term));
                let (op, right) = self.as_sum_if_outer(op, lane_of(a), left, right);
                let (a, b) = self.operands(op, lane_of(a), left, right);
                if chains
                    && (self.forms[term].reads > 0 || self.is_far_output(term))
                    && let Some(pending) = self.then(self.start(dtype, a), op, b)
                {
                    return self.put_off(term, pending);
                }
                self.pair(Operation::Binary(op, dtype.lane()), dtype.lane(), a, b)
            }
            Form::Compare(op, a, b) => {
                let [left, right] = [a, b].map(|term| self.in_lane(term));
                self.compare(op, lane_of(a), left, right)
            }
            Form::Select(condition, a, b) => {
                let is_stored = self.is_stored(condition);
                let (mask, mask_width) = if is_stored && self.expr.dtype(condition) == DType::U8 {
                    (self.stored(condition), 1)
                } else {
                    (self.in_lane(condition), 4)
                };
                let (a, b, width) = (self.in_lane(a), self.in_lane(b), dtype.lane().width());
                let reach = self.reach(mask) | self.reach(a) | self.reach(b);
                let args = [(mask, mask_width), (a, width), (b, width)];
                let args = args.map(|(value, width)| self.spread(value, reach, width));
                let widths = [mask_width, width].map(|width| width as u8);
                self.compute(
                    Action::run(Operation::Select { widths, streamed: false }),
                    reach,
                    args,
                )
            }
            Form::Row(op, a) => self.fold(op, a),
        };
        self.forms[term].in_lane = Some(value);
    }

    fn fold(&mut self, op: Fold, a: TermId) -> u16 {
        let lane = self.expr.dtype(a).lane();
        let squares = self.sum_of_squares(a).filter(|_| op == Fold::Sum);
        let (summand, [a, b]) =
            squares.unwrap_or_else(|| (Summand::Plain, [self.whole(a, lane); 2]));
        let action = match (op, lane) {
            (Fold::Sum, DType::F32 | DType::F64) => {
                Action::Fold(fold::sum(summand, lane), Some((summand, lane)))
            }
            _ => Action::Fold(fold::across(op, lane), None),
        };
        let out = self.value(Place::Open, self.reach(a).without(Reach::COLS));
        self.emit(action, self.reach(a), out, [a, b]);
        out
    }

    fn literal(&mut self, n: i64, lane: DType) -> u16 {
        let bits = match lane.component() {
            DType::F32 => (n as f32).to_bits().into(),
            DType::F64 => (n as f64).to_bits(),
            _ => n as u64,
        };
        let out = self.value(Place::Open, Reach::NONE);
        self.emit(Action::Literal(bits), Reach::NONE, out, [out; 3]);
        out
    }

    fn apply(&mut self, operation: Operation, a: TermId) -> u16 {
        let a = self.in_lane(a);
        self.compute(Action::run(operation), self.reach(a), [a; 3])
    }

    /// A column less a row is the column plus the negated row, which needs no repeating of the column.
    fn as_sum_if_outer(&mut self, op: Binary, lane: DType, a: u16, b: u16) -> (Binary, u16) {
        let (of_a, of_b) = (self.reach(a), self.reach(b));
        let is_row = of_b.has(Reach::COLS) && !of_b.has(Reach::ROWS | Reach::TILES);
        if op != Binary::Subtract || of_a.inner() != Reach::ROWS || !is_row || lane.is_complex() {
            return (op, b);
        }
        // Unlike negating, this keeps the sign of a NaN.
        let minus_one = self.literal(-1, lane);
        (Binary::Add, self.pair(Operation::Binary(Binary::Multiply, lane), lane, b, minus_one))
    }

    /// Checks the operands, and orders them as a loop wants them if that makes no difference.
    fn operands(&mut self, op: Binary, lane: DType, a: u16, b: u16) -> (u16, u16) {
        if let Some(find) = binary::guard(op, lane) {
            self.emit(Action::Guard(find, Some(op)), self.reach(b), b, [b; 3]);
        }
        let (a, b) =
            if commutes(op) && self.is_better_on_the_right(a, b) { (b, a) } else { (a, b) };
        // A number for each narrow row is repeated along it, so that one loop runs on across rows.
        let repeats = self.reach(b).has(Reach::ROWS) && self.has_rows_under(SHORT_ROW);
        (a, if repeats { self.spread(b, self.reach(a) | self.reach(b), lane.width()) } else { b })
    }

    /// Even one step is then better as a chain, which can fetch and stream.
    fn is_far_output(&self, term: TermId) -> bool {
        self.expr.outputs.contains(&term) && self.has_far_output()
    }

    fn has_far_output(&self) -> bool {
        let has_long_rows = !self.has_rows_under(FETCHED_ROW);
        self.outputs.iter().any(|out| out.streamed || out.far && has_long_rows)
    }

    /// Whether an array's ragged rows pass through a register, in which they adjoin. Only a lone
    /// step that is no chain is quick enough without, on rows that fill a short vector.
    fn joins_rows(&self, access: Access) -> bool {
        let mut steps = self.expr.terms.iter().filter(|term| !matches!(term.form, Form::Input(_)));
        let is_chain = |term: &Term| match term.form {
            Form::Unary(op, _) => Chain::has_function(op),
            Form::Binary(op, ..) => Chain::has_step(op, term.dtype) && self.has_far_output(),
            _ => false,
        };
        access.ragged
            && steps.next().is_some_and(|step| {
                is_chain(step) || self.has_rows_under(4) || steps.next().is_some()
            })
    }

    fn has_rows_under(&self, length: usize) -> bool {
        Access::have_rows_under(self.arrays, length)
    }

    fn compare(&mut self, op: Compare, lane: DType, a: u16, b: u16) -> u16 {
        use Compare::*;
        if !self.is_better_on_the_right(a, b) {
            return self.pair(Operation::Compare(op, lane), lane, a, b);
        }
        let mirrored = match op {
            Less => Greater,
            LessEqual => GreaterEqual,
            Greater => Less,
            GreaterEqual => LessEqual,
            Equal | NotEqual => op,
        };
        self.pair(Operation::Compare(mirrored, lane), lane, b, a)
    }

    /// Only a loop's right operand may be a single number.
    fn is_better_on_the_right(&self, a: u16, b: u16) -> bool {
        !self.reach(a).has((self.reach(a) | self.reach(b)).inner())
    }

    fn pair(&mut self, operation: Operation, lane: DType, a: u16, b: u16) -> u16 {
        let reach = self.reach(a) | self.reach(b);
        let a = self.spread(a, reach, lane.width());
        self.compute(Action::run(operation), reach, [a, b, b])
    }

    /// The value, repeated if need be so that the loops of a step with `reach` can run along it.
    fn spread(&mut self, value: u16, reach: Reach, width: usize) -> u16 {
        if self.reach(value).has(reach.inner()) {
            return value;
        }
        let reach = self.reach(value) | reach.without(Reach::TILES);
        self.compute(Action::Copy(width as u8), reach, [value; 3])
    }

    /// The term in its own type or its lane, with every column present.
    pub fn whole(&mut self, term: TermId, dtype: DType) -> u16 {
        let value = if dtype == dtype.lane() { self.in_lane(term) } else { self.stored(term) };
        self.spread(value, Reach::COLS, dtype.width())
    }

    fn in_lane(&mut self, term: TermId) -> u16 {
        if let Some(value) = self.forms[term].in_lane {
            return value;
        }
        if let Some(pending) = self.forms[term].pending.take() {
            let lane = pending.chain.lane;
            let is_plain = |&(op, _, b): &(Binary, u16, u16)| {
                let by_one_number =
                    (op, lane) == (Binary::Divide, DType::F32) && !self.reach(b).has(Reach::COLS);
                (!by_one_number || self.has_rows_under(DIVIDED_ROW)) && !self.is_far_output(term)
            };
            let value = match pending.only_step().filter(is_plain) {
                Some((op, a, b)) => self.pair(Operation::Binary(op, lane), lane, a, b),
                None => self.compute(Action::Chain(pending.chain), pending.reach, pending.operands),
            };
            return *self.forms[term].in_lane.insert(value);
        }
        let (dtype, mut value) = (self.expr.dtype(term), self.stored(term));
        if dtype != dtype.lane() {
            value =
                self.compute(Action::run(Operation::Widen(dtype)), self.reach(value), [value; 3]);
        }
        *self.forms[term].in_lane.insert(value)
    }

    /// Whether it is at hand in its own type.
    fn is_stored(&self, term: TermId) -> bool {
        matches!(self.expr.terms[term].form, Form::Input(_)) || self.forms[term].stored.is_some()
    }

    fn stored(&mut self, term: TermId) -> u16 {
        let dtype = self.expr.dtype(term);
        let value = match (self.forms[term], self.expr.terms[term].form) {
            (Forms { stored: Some(value), .. }, _) => value,
            (_, Form::Input(array)) => self.load(array, dtype.width()),
            _ if dtype == dtype.lane() => self.in_lane(term),
            _ => self.apply(Operation::Convert(dtype.lane(), dtype), term),
        };
        *self.forms[term].stored.insert(value)
    }

    fn load(&mut self, array: usize, width: usize) -> u16 {
        let access = self.arrays[array];
        let value = self.value(Place::Array(array as u16), access.reach());
        // Loops run on across short rows once those adjoin. One that all tiles share is repeated once.
        let repeated = access.fixed && access.col_stride != 0 || self.joins_rows(access);
        // The compiler's check for overlap fails on rows that go backwards, which leaves a loop without vectors.
        let goes_backwards = access.row_stride < 0 && self.expr.terms.len() > 1;
        if access.is_dense() && !repeated && !goes_backwards {
            return value;
        }
        let reach = if repeated { access.reach() | Reach::ROWS } else { access.reach() };
        self.compute(Action::Copy(width as u8), reach, [value; 3])
    }

    pub fn store_outputs(&mut self) {
        let first = self.arrays.len() - self.outputs.len();
        // What is streamed must not be read again, so all that reads an output comes first.
        for &term in &self.expr.outputs {
            self.stored(term);
        }
        self.expr.outputs.iter().zip(first..).for_each(|(&term, array)| self.store(term, array));
    }

    fn store(&mut self, term: TermId, array: usize) {
        let (value, access) = (self.stored(term), self.arrays[array]);
        let is_plain = access.is_dense() && !self.joins_rows(access);
        let (place, own) = (Place::Array(array as u16), &mut self.plan.values[usize::from(value)]);
        let is_direct = own.place == Place::Open && own.reach == access.reach() && is_plain;
        if access.streamed
            && is_direct
            && self.expr.outputs.iter().filter(|&&output| output == term).count() == 1
            && let Some(step) = self.plan.steps.get_mut(usize::from(own.last_step))
            && step.out == value
            && let Some(streamed) = match step.action {
                Action::Chain(mut chain) if access.row_stride % ALIGNED_ROW == 0 => {
                    chain.streamed = true;
                    Some(Action::Chain(chain))
                }
                Action::Run(Operation::Select { widths, .. }, _) => {
                    Some(Action::run(Operation::Select { widths, streamed: true }))
                }
                _ => None,
            }
        {
            (step.action, own.place) = (streamed, place);
        } else if access.streamed && own.reach.has(Reach::COLS) {
            let (out, width) = (self.value(place, access.reach()), self.expr.dtype(term).width());
            self.emit(Action::Stream(width as u8), access.reach(), out, [value; 3]);
        } else if is_direct {
            own.place = place;
        } else {
            let (out, width) = (self.value(place, access.reach()), self.expr.dtype(term).width());
            self.emit(Action::Copy(width as u8), access.reach() | Reach::TILES, out, [value; 3]);
        }
    }

    fn reach(&self, value: u16) -> Reach {
        self.plan.values[usize::from(value)].reach
    }

    fn value(&mut self, place: Place, reach: Reach) -> u16 {
        self.plan.values.push(Value { place, reach, last_step: 0 });
        self.plan.values.len() as u16 - 1
    }

    fn compute<const N: usize>(&mut self, action: Action, reach: Reach, args: [u16; N]) -> u16 {
        let out = self.value(Place::Open, reach);
        self.emit(action, reach, out, args);
        out
    }

    fn emit<const N: usize>(&mut self, action: Action, reach: Reach, out: u16, args: [u16; N]) {
        for value in args.into_iter().chain([out]) {
            self.plan.values[usize::from(value)].last_step = self.plan.steps.len() as u16;
        }
        let args = std::array::from_fn(|i| args[i.min(N - 1)]);
        self.plan.steps.push(Step { action, reach, out, args });
    }
}

fn commutes(op: Binary) -> bool {
    use Binary::*;
    matches!(op, Add | Multiply | BitwiseAnd | BitwiseOr | BitwiseXor)
}

//! Gathers a plan's steps into loops.

use smallvec::SmallVec;
use tenrec_core::DType;

use super::instructions::Set;
use super::source::{Arg, Line, Source, Usage};
use super::{Loop, code, formulas};
use crate::eval::chain::Chain;
use crate::eval::operation::Operation;
use crate::eval::plan::{Access, Action, Place, Plan, Reach, Step};
use crate::simd::{Level, level};

/// Less work than this does not repay the search for its code.
const LEAST_ELEMENTS: usize = 1024;
/// More steps take too long to compile on a normal scheduler, which they leave at so many elements.
const MANY_STEPS: usize = 128;
const LEAST_FOR_MANY_STEPS: usize = 1 << 14;
/// Such a row fills any vector.
const ROW_WORTH_A_TURN: usize = code::MOST_LANES;
const LONG_ROW: usize = 256;

struct Joiner<'a> {
    plan: &'a mut Plan,
    arrays: &'a [Access],
    has_short_rows: bool,
    /// The fewest lines that are worth a loop.
    fewest: usize,
    /// Values that only repeat another, with that other.
    spreads: SmallVec<[[u16; 2]; 8]>,
}

/// Replaces runs of the steps that vary the most, for work on so many `elements`. Any other step
/// moves ahead of a run, unless it reads from it. Returns whether the plan has changed.
pub fn join(plan: &mut Plan, arrays: &[Access], elements: usize) -> bool {
    let least = if plan.steps.len() > MANY_STEPS { LEAST_FOR_MANY_STEPS } else { LEAST_ELEMENTS };
    if level() < Level::Avx2 || elements < least {
        return false;
    }
    let whole = plan.steps.iter().fold(Reach::COLS | Reach::TILES, |all, step| all | step.reach);
    let is_member = |step: &Step| step.reach == whole && has_formula(step);
    let has_short_rows = Access::have_rows_under(arrays, ROW_WORTH_A_TURN);
    // A loop starts a row sooner than a step does.
    let repays_one =
        whole.has(Reach::ROWS) && !has_short_rows && Access::have_rows_under(arrays, LONG_ROW);
    let fewest = if repays_one { 1 } else { 2 };
    if plan.steps.iter().filter(|step| is_member(step)).map(lines).sum::<usize>() < fewest {
        return false;
    }
    let steps = std::mem::take(&mut plan.steps);
    let mut joiner = Joiner { plan, arrays, has_short_rows, fewest, spreads: SmallVec::new() };
    let mut run = SmallVec::<[(u16, Step); 16]>::new();
    for (index, step) in (0..).zip(steps) {
        if is_member(&step) {
            run.push((index, step));
            continue;
        }
        if run.iter().any(|(_, member)| step.args.contains(&member.out)) {
            joiner.add_run(&std::mem::take(&mut run));
        }
        joiner.add_step(step);
    }
    joiner.add_run(&run);
    !plan.loops.is_empty()
}

fn has_formula(step: &Step) -> bool {
    match step.action {
        Action::Run(operation, _) => formulas::has(operation),
        Action::Chain(chain) => !chain.is_slow(),
        Action::Stream(width) => moving(width).is_some(),
        _ => false,
    }
}

fn lines(step: &Step) -> usize {
    match step.action {
        Action::Chain(chain) => chain.steps().count(),
        _ => 1,
    }
}

fn moving(width: u8) -> Option<Operation> {
    use DType::*;
    let dtype = [U8, U16, U32, U64].into_iter().find(|dtype| dtype.width() == width.into())?;
    Some(Operation::Convert(dtype, dtype))
}

fn is_streamed(step: &Step) -> bool {
    matches!(
        step.action,
        Action::Stream(_)
            | Action::Chain(Chain { streamed: true, .. })
            | Action::Run(Operation::Select { streamed: true, .. }, _)
    )
}

impl Joiner<'_> {
    fn add_step(&mut self, step: Step) {
        if matches!(step.action, Action::Copy(_)) && self.can_read_source_of(&step) {
            self.spreads.push([step.out, step.args[0]]);
        }
        self.plan.steps.push(step);
    }

    /// Short rows are repeated, or repeated along, so that a loop can run on across them.
    fn can_read_source_of(&self, copy: &Step) -> bool {
        let from = self.plan.values[usize::from(copy.args[0])];
        match (from.reach.inner(), from.place) {
            (Reach::NONE, _) => true,
            (Reach::ROWS, _) => !self.has_short_rows,
            (_, Place::Array(i)) => !self.has_short_rows && self.arrays[usize::from(i)].is_dense(),
            _ => false,
        }
    }

    /// Each step comes with its place in the plan as it was.
    fn add_run(&mut self, run: &[(u16, Step)]) {
        let Some(&(last, step)) = run.last() else { return };
        if run.iter().map(|(_, step)| lines(step)).sum::<usize>() >= self.fewest
            && let Some(own) = self.compile(run, last)
        {
            self.plan
                .steps
                .push(Step { action: Action::Loop(self.plan.loops.len() as u16), ..step });
            self.plan.loops.push(own);
        } else if run.len() == 1 {
            self.plan.steps.push(step);
        } else {
            run.chunks(run.len().div_ceil(2)).for_each(|half| self.add_run(half));
        }
    }

    fn compile(&self, run: &[(u16, Step)], last: u16) -> Option<Loop> {
        let is_wide = level() == Level::Avx512 && !self.has_short_rows;
        let source =
            Source { set: if is_wide { Set::Avx512 } else { Set::Avx2 }, ..Source::default() };
        let (values, results) = Default::default();
        let mut writer = Writer { joiner: self, source, values, results };
        run.iter().for_each(|(_, step)| writer.add(step, last));
        Some(Loop { code: code::of(writer.source)?, values: writer.values })
    }
}

/// Writes the source of one run.
struct Writer<'a> {
    joiner: &'a Joiner<'a>,
    source: Source,
    /// For each of its operands.
    values: SmallVec<[u16; 16]>,
    results: SmallVec<[(u16, Arg); 16]>,
}

impl Writer<'_> {
    /// A result is stored if it is an output, or is read after step `last`.
    fn add(&mut self, step: &Step, last: u16) {
        let first = self.arg(step.args[0]);
        let result = match step.action {
            Action::Chain(chain) => chain.steps().fold(first, |left, (op, operand)| {
                let right = self.arg(step.args[operand]);
                self.line(Operation::Binary(op, chain.lane), [left, right, right])
            }),
            Action::Run(operation, _) => {
                let args = [first, self.arg(step.args[1]), self.arg(step.args[2])];
                self.line(operation, args)
            }
            Action::Stream(width) => self.line(moving(width).expect("a member"), [first; 3]),
            _ => unreachable!("the step has no formula"),
        };
        self.results.push((step.out, result));
        let out = self.joiner.plan.values[usize::from(step.out)];
        if out.place != Place::Open || out.last_step > last {
            let operand = self.operand(step.out, is_streamed(step));
            self.source.lines.last_mut().expect("the step's line").stored = Some(operand);
        }
    }

    fn line(&mut self, operation: Operation, args: [Arg; 3]) -> Arg {
        self.source.lines.push(Line { operation, args, stored: None });
        Arg::Line(self.source.lines.len() as u16 - 1)
    }

    fn arg(&mut self, value: u16) -> Arg {
        if let Some(&(_, result)) = self.results.iter().rfind(|&&(made, _)| made == value) {
            return result;
        }
        let spread = self.joiner.spreads.iter().find(|&&[spread, _]| spread == value);
        Arg::Operand(self.operand(spread.map_or(value, |&[_, from]| from), false))
    }

    fn operand(&mut self, value: u16, is_streamed: bool) -> u16 {
        if let Some(known) = self.values.iter().position(|&known| known == value) {
            return known as u16;
        }
        let own = self.joiner.plan.values[usize::from(value)];
        self.source.operands.push(match own.place {
            _ if is_streamed => Usage::Streamed,
            _ if !own.reach.has(Reach::COLS) => Usage::Single,
            Place::Array(i) if self.joiner.arrays[usize::from(i)].far => Usage::Far,
            _ => Usage::Near,
        });
        self.values.push(value);
        self.values.len() as u16 - 1
    }
}

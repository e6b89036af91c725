//! Gathers a plan's steps into loops.

use smallvec::SmallVec;
use tenrec_core::expr::Binary;

use super::instructions::Set;
use super::{code, formulas, writer};
use crate::eval::plan::{Access, Action, Place, Plan, Reach, Step};
use crate::eval::row_sums;
use crate::simd::{Level, Maker, level, maker};

/// Less work than this does not repay the search for its code.
const LEAST_ELEMENTS: usize = 1024;
/// More steps take too long to compile on a normal scheduler, which they leave at so many elements.
const MANY_STEPS: usize = 128;
const LEAST_FOR_MANY_STEPS: usize = 1 << 14;
/// Such a row fills any vector.
const ROW_WORTH_A_TURN: usize = code::MOST_LANES;
const LONG_ROW: usize = 256;

/// Shorter rows are summed, and their sums worked on, faster side by side.
const SUMMED_ROW: usize = 128;

type Pairs = SmallVec<[[u16; 2]; 8]>;

pub struct Joiner<'a> {
    pub plan: &'a mut Plan,
    arrays: &'a [Access],
    has_short_rows: bool,
    /// The fewest lines that are worth a loop.
    fewest: usize,
    /// Values that only repeat another, with that other.
    spreads: Pairs,
    /// See [`fetchers`].
    fetchers: Pairs,
}

/// Replaces runs of the steps that vary the most, for work on so many `elements`. Any other step
/// moves ahead of a run, unless it reads from it. Returns whether the plan has changed.
pub fn join(plan: &mut Plan, arrays: &[Access], elements: usize) -> bool {
    let least = if plan.steps.len() > MANY_STEPS { LEAST_FOR_MANY_STEPS } else { LEAST_ELEMENTS };
    if level() < Level::Avx2 || elements < least {
        return false;
    }
    let whole = plan.steps.iter().fold(Reach::COLS | Reach::TILES, |all, step| all | step.reach);
    let row_length = arrays.iter().find_map(|access| access.row_length);
    let has_short_rows = Access::have_rows_under(arrays, ROW_WORTH_A_TURN);
    let is_member =
        |step: &Step| step.reach == whole && has_formula(step, row_length, has_short_rows);
    // A loop starts a row sooner than a step does.
    let repays_one =
        whole.has(Reach::ROWS) && !has_short_rows && Access::have_rows_under(arrays, LONG_ROW);
    let fewest = if repays_one || plan.has_folds && !has_short_rows { 1 } else { 2 };
    if plan.steps.iter().filter(|step| is_member(step)).map(lines).sum::<usize>() < fewest {
        return false;
    }
    let steps = std::mem::take(&mut plan.steps);
    let fetchers = fetchers(&steps, is_member);
    let mut joiner =
        Joiner { plan, arrays, has_short_rows, fewest, spreads: SmallVec::new(), fetchers };
    let mut run = SmallVec::<[(u16, Step); 16]>::new();
    for (index, step) in (0..).zip(steps) {
        let reads = |with_columns: bool| {
            let has_columns = |value| joiner.plan.values[usize::from(value)].reach.has(Reach::COLS);
            let mut outs = run.iter().map(|(_, member)| member.out);
            outs.any(|out| has_columns(out) == with_columns && step.args.contains(&out))
        };
        let (reads_columns, reads_rows) = (reads(true), reads(false));
        let closes = reads_rows
            && step.reach == whole.without(Reach::COLS)
            && matches!(step.action, Action::Run(operation, _) if formulas::has(operation));
        if !closes && (reads_rows || reads_columns && !is_member(&step)) {
            joiner.add_run(&std::mem::take(&mut run));
        }
        if closes || is_member(&step) {
            run.push((index, step));
        } else {
            joiner.add_step(step);
        }
    }
    joiner.add_run(&run);
    !plan.loops.is_empty()
}

/// Each value that a loop reads up to its last sum, with the last step to do so.
fn fetchers(steps: &[Step], is_member: impl Fn(&Step) -> bool) -> Pairs {
    let members = steps.iter().enumerate().rev().filter(|(_, step)| is_member(step));
    let mut fetchers = Pairs::new();
    for (index, step) in members.skip_while(|(_, step)| !matches!(step.action, Action::Fold(..))) {
        for value in step.args {
            if partner(&fetchers, value).is_none() {
                fetchers.push([value, index as u16]);
            }
        }
    }
    fetchers
}

fn partner(pairs: &Pairs, first: u16) -> Option<u16> {
    pairs.iter().find(|pair| pair[0] == first).map(|pair| pair[1])
}

fn has_formula(step: &Step, row_length: Option<u16>, has_short_rows: bool) -> bool {
    match step.action {
        Action::Run(operation, _) => formulas::has(operation),
        // Short rows get narrower vectors, with which a function may round otherwise.
        Action::Chain(chain) => !(chain.may_overflow || chain.is_slow() && has_short_rows),
        Action::Stream(width) => writer::moving(width.into()).is_some(),
        Action::Fold(_, Some((_, lane))) => row_length
            .map(usize::from)
            .is_some_and(|cols| cols >= SUMMED_ROW && row_sums::takes(cols, lane.width())),
        _ => false,
    }
}

/// What a step weighs in favour of a loop.
fn lines(step: &Step) -> usize {
    let Action::Chain(chain) = step.action else { return 1 };
    // Chains have ways round the divider, which pay where that is slow or is needed twice.
    match level() {
        Level::Avx2 if chain.is_slow() => 1,
        Level::Avx512 if chain.only_step() == Some(Binary::Divide) && maker() != Maker::Amd => 0,
        _ => chain.operations().count(),
    }
}

impl Joiner<'_> {
    /// The value that this one only repeats, or else itself.
    pub fn unspread(&self, value: u16) -> u16 {
        partner(&self.spreads, value).unwrap_or(value)
    }

    /// Whether the loop of the steps from `first` to `last` fetches a value ahead. Memory is
    /// quickest if rows are fetched during the last of their sums, and not while results are written.
    pub fn fetches(&self, value: u16, [first, last]: [u16; 2]) -> bool {
        let Place::Array(i) = self.plan.values[usize::from(value)].place else { return false };
        self.arrays[usize::from(i)].far
            && partner(&self.fetchers, value).is_none_or(|step| (first..=last).contains(&step))
    }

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
        let Some(&(_, first)) = run.first() else { return };
        let is_wide = level() == Level::Avx512 && !self.has_short_rows;
        if run.iter().map(|(_, step)| lines(step)).sum::<usize>() >= self.fewest
            && let Some(own) =
                writer::compile(self, if is_wide { Set::Avx512 } else { Set::Avx2 }, run)
        {
            let action = Action::Loop(self.plan.loops.len() as u16);
            self.plan.steps.push(Step { action, reach: first.reach | Reach::COLS, ..first });
            self.plan.loops.push(own);
        } else if run.len() == 1 {
            self.plan.steps.push(first);
        } else {
            run.chunks(run.len().div_ceil(2)).for_each(|half| self.add_run(half));
        }
    }
}

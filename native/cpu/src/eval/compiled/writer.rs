//! Writes the source of one run of steps.

use smallvec::SmallVec;
use tenrec_core::DType;
use tenrec_core::expr::Binary;

use super::instructions::Set;
use super::join::Joiner;
use super::source::{Arg, Line, Source, Usage};
use super::{Loop, code};
use crate::eval::chain::Chain;
use crate::eval::fold::Summand;
use crate::eval::operation::Operation;
use crate::eval::plan::{Action, Place, Reach, Step};

/// Each takes two registers.
const MOST_SUMS: u8 = 4;

struct Writer<'a> {
    joiner: &'a Joiner<'a>,
    /// The places in the plan, as it was, of the run's steps.
    steps: [u16; 2],
    source: Source,
    /// For each of its operands.
    values: SmallVec<[u16; 16]>,
    results: SmallVec<[(u16, Arg); 16]>,
    sums: u8,
}

/// Each step comes with its place in the plan as it was.
pub fn compile(joiner: &Joiner, set: Set, run: &[(u16, Step)]) -> Option<Loop> {
    let steps = [run.first()?.0, run.last()?.0];
    let (source, values, results) =
        (Source { set, ..Source::default() }, SmallVec::new(), SmallVec::new());
    let mut writer = Writer { joiner, steps, source, values, results, sums: 0 };
    run.iter().try_for_each(|(_, step)| writer.add(step))?;
    let Writer { source, values, sums, .. } = writer;
    // Rows that are streamed are done in two parts.
    let splits_sums = sums > 0 && source.operands.contains(&Usage::Streamed);
    if source.lines.is_empty() || splits_sums {
        return None;
    }
    Some(Loop { code: code::of(source)?, values })
}

pub fn moving(width: usize) -> Option<Operation> {
    use DType::*;
    let dtype = [U8, U16, U32, U64].into_iter().find(|dtype| dtype.width() == width)?;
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

impl Writer<'_> {
    /// A result is stored if it is an output, or is read after the run.
    fn add(&mut self, step: &Step) -> Option<()> {
        let first = self.arg(step.args[0]);
        let (operation, args) = match step.action {
            Action::Chain(chain) => {
                let (mut operations, mut left) = (chain.operations().peekable(), first);
                loop {
                    let (operation, place) = operations.next()?;
                    let right = place.map_or(left, |place| self.arg(step.args[place]));
                    if operations.peek().is_none() {
                        break (operation, [left, right, right]);
                    }
                    left = self.line(operation, [left, right, right], None);
                }
            }
            Action::Run(operation, _) => {
                (operation, [first, self.arg(step.args[1]), self.arg(step.args[2])])
            }
            Action::Stream(width) => (moving(width.into())?, [first; 3]),
            Action::Fold(_, Some((summand, lane))) => {
                let second = self.arg(step.args[1]);
                (moving(lane.width())?, [self.sum(summand, lane, [first, second])?; 3])
            }
            _ => unreachable!("the step has no formula"),
        };
        let out = self.joiner.plan.values[usize::from(step.out)];
        let stored = (out.place != Place::Open || out.last_step > self.steps[1])
            .then(|| self.operand(step.out, is_streamed(step)));
        let Source { lines, closing, .. } = &mut self.source;
        let lines = if out.reach.has(Reach::COLS) { lines } else { closing };
        lines.push(Line { operation, args, stored, summed: None });
        self.results.push((step.out, Arg::Line(lines.len() as u16 - 1)));
        Some(())
    }

    fn sum(&mut self, summand: Summand, lane: DType, [mut x, centre]: [Arg; 2]) -> Option<Arg> {
        if summand == Summand::SquaredDistance {
            x = self.line(Operation::Binary(Binary::Subtract, lane), [x, centre, centre], None);
        }
        let term = match summand {
            Summand::Plain => moving(lane.width())?,
            _ => Operation::Binary(Binary::Multiply, lane),
        };
        let sum = Some(self.sums).filter(|&sum| sum < MOST_SUMS)?;
        self.line(term, [x; 3], Some(sum));
        self.sums += 1;
        Some(Arg::Sum(sum))
    }

    fn line(&mut self, operation: Operation, args: [Arg; 3], summed: Option<u8>) -> Arg {
        self.source.lines.push(Line { operation, args, stored: None, summed });
        Arg::Line(self.source.lines.len() as u16 - 1)
    }

    fn arg(&mut self, value: u16) -> Arg {
        if let Some(&(_, result)) = self.results.iter().rfind(|&&(made, _)| made == value) {
            return result;
        }
        Arg::Operand(self.operand(self.joiner.unspread(value), false))
    }

    fn operand(&mut self, value: u16, is_streamed: bool) -> u16 {
        if let Some(known) = self.values.iter().position(|&known| known == value) {
            return known as u16;
        }
        let own = self.joiner.plan.values[usize::from(value)];
        self.source.operands.push(match own.place {
            _ if !own.reach.has(Reach::COLS) => Usage::Single,
            _ if is_streamed => Usage::Streamed,
            _ if self.joiner.fetches(value, self.steps) => Usage::Far,
            _ => Usage::Near,
        });
        self.values.push(value);
        self.values.len() as u16 - 1
    }
}

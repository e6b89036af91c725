//! One run of a program. It can stop between any two nodes and go on later, on any thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::apply::Runner;
use super::{Arrays, Counters, Program};
use crate::op::Control;
use crate::{Array, Context, Op, Result, Spec, Value, ensure};

/// How long a run keeps a thread that others may be waiting for.
const SLICE: Duration = Duration::from_millis(20);

/// Why [`Machine::run`] returned.
#[derive(Debug)]
pub enum Step {
    Done(Arrays),
    /// The caller must answer with [`Machine::resume`].
    Callback {
        id: usize,
        args: Arrays,
    },
    /// The time slice is over; run again.
    Yield,
}

#[derive(PartialEq)]
enum State {
    Ready,
    InCallback,
    Over,
}

pub struct Machine {
    program: Arc<Program>,
    slots: Vec<Option<Array>>,
    next: usize,
    /// The `Force` nodes whose deferred blocks are running.
    forcing: Vec<usize>,
    state: State,
    counters: Counters,
}

impl Machine {
    /// An argument that nothing else refers to may be overwritten.
    pub fn start(program: Arc<Program>, args: Vec<Array>) -> Result<Self> {
        check_specs("argument", program.parameters(), &args)?;
        let slots = vec![None; program.graph.specs.len()];
        let (forcing, counters) = (Vec::new(), Counters::default());
        let mut machine = Self {
            program: program.clone(),
            slots,
            next: 0,
            forcing,
            state: State::Ready,
            counters,
        };
        machine.assign(&program.graph.params, args);
        Ok(machine)
    }

    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Gives the pending callback its results.
    pub fn resume(&mut self, results: Vec<Array>) -> Result<()> {
        ensure!(self.state == State::InCallback, "the program is not waiting for a callback");
        let program = self.program.clone();
        let outs = &program.graph.nodes[self.next].outs;
        check_specs(
            "callback result",
            outs.iter().map(|&out| &program.graph.specs[out]),
            &results,
        )?;
        self.assign(outs, results);
        self.finish(self.next);
        self.state = State::Ready;
        Ok(())
    }

    /// After an error, or [`Step::Done`], the machine holds no arrays and cannot run again.
    pub fn run(&mut self, cx: &Context) -> Result<Step> {
        ensure!(self.state == State::Ready, "the program has ended or is waiting for a callback");
        self.state = State::Over;
        let step = self.advance(cx);
        match step {
            Ok(Step::Yield) => self.state = State::Ready,
            Ok(Step::Callback { .. }) => self.state = State::InCallback,
            _ => self.slots.clear(),
        }
        step
    }

    fn advance(&mut self, cx: &Context) -> Result<Step> {
        let (program, deadline) = (self.program.clone(), Instant::now() + SLICE);
        let (graph, mut args) = (&program.graph, Vec::new());
        while let Some(node) = graph.nodes.get(self.next) {
            if let Op::Control(marker) = node.op {
                if let Some(pause) = self.control(cx, &program, marker)? {
                    return Ok(pause);
                }
            } else if let Op::Constant(array) = &node.op {
                self.slots[node.outs[0]] = Some(program.constant(cx, self.next, array)?);
                self.finish(self.next);
            } else {
                args.extend(self.arguments(&program));
                Runner { cx, graph, counters: &mut self.counters }.apply(
                    node,
                    &mut args,
                    &mut self.slots,
                )?;
                args.clear();
                self.finish(self.next);
            }
            if !matches!(node.op, Op::Constant(_)) && Instant::now() >= deadline {
                cx.check_wanted()?;
                return Ok(Step::Yield);
            }
        }
        let outputs =
            graph.outputs.iter().map(|&output| self.slots[output].clone().expect("an output"));
        Ok(Step::Done(outputs.collect()))
    }

    fn control(
        &mut self,
        cx: &Context,
        program: &Program,
        marker: Control,
    ) -> Result<Option<Step>> {
        let (nodes, here) = (&program.graph.nodes, self.next);
        let (node, partner) = (&nodes[here], program.partners[here]);
        if marker == Control::Force && self.slots[node.args[0]].is_none() {
            self.forcing.push(here);
            self.next = partner + 1;
            return Ok(None);
        }
        let args: Arrays = self.arguments(program).collect();
        match marker {
            Control::If => {
                self.finish(here);
                if !is_true(cx, &args[0])? {
                    self.next = partner + 1;
                }
            }
            Control::Else | Control::EndIf => {
                let end = program.ends[partner];
                self.finish(here);
                self.assign(&nodes[end].outs, args);
                self.finish(end);
            }
            Control::Test if !is_true(cx, &args[0])? => {
                let end = program.ends[partner];
                for (&state, &result) in nodes[partner].outs.iter().zip(&nodes[end].outs) {
                    self.slots[result] = self.slots[state].take();
                }
                self.finish(end);
            }
            Control::Loop | Control::Test | Control::Force => {
                self.assign(&node.outs, args);
                self.finish(here);
            }
            Control::EndLoop => {
                self.assign(&nodes[partner].outs, args);
                self.next = partner + 1;
            }
            Control::Defer => {
                node.outs.iter().for_each(|&kept| self.slots[kept] = None);
                self.next = program.ends[here] + 1;
            }
            Control::EndDefer => {
                self.finish(here);
                self.assign(&nodes[partner].outs, args);
                self.next = self.forcing.pop().expect("a Force ran this block");
            }
            Control::Callback(id) => return Ok(Some(Step::Callback { id, args })),
        }
        Ok(None)
    }

    /// The next node's arguments, moved out of their slots where this is their last use.
    fn arguments<'a>(&'a mut self, program: &'a Program) -> impl Iterator<Item = Array> + 'a {
        let (node, lifetimes) = (&program.graph.nodes[self.next], &program.lifetimes[self.next]);
        node.args.iter().zip(&lifetimes.moves).map(|(&arg, &moves)| {
            let slot = &mut self.slots[arg];
            (if moves { slot.take() } else { slot.clone() }).expect("a live value")
        })
    }

    fn assign(&mut self, values: &[Value], arrays: impl IntoIterator<Item = Array>) {
        values.iter().zip(arrays).for_each(|(&value, array)| self.slots[value] = Some(array));
    }

    /// Drops what dies with `node`, and goes on after it.
    fn finish(&mut self, node: usize) {
        self.program.lifetimes[node].drops.iter().for_each(|&value| self.slots[value] = None);
        self.next = node + 1;
    }
}

fn is_true(cx: &Context, condition: &Array) -> Result<bool> {
    Ok(cx.to_host(condition.clone())?.uniform_bytes().expect("a scalar") != [0])
}

fn check_specs<'a>(
    what: &str,
    specs: impl ExactSizeIterator<Item = &'a Spec>,
    arrays: &[Array],
) -> Result<()> {
    ensure!(specs.len() == arrays.len(), "expected {} {what}s, got {}", specs.len(), arrays.len());
    for (i, (spec, array)) in specs.zip(arrays).enumerate() {
        let fits = spec.dtype == array.dtype() && spec.shape[..] == *array.shape();
        ensure!(fits, "expected {what} {i} to be {spec}, got {}", array.spec());
    }
    Ok(())
}

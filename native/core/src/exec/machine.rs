//! One run of a program. It can stop between any two nodes and go on later, on any thread.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::apply::{Runner, is_foreign};
use super::spares::Spares;
use super::{Arrays, Counters, Program, check_specs};
use crate::op::Control;
use crate::{Array, Context, Kernel, Op, Result, Value, ensure};

/// How long a run keeps a thread that others may be waiting for.
const SLICE: Duration = Duration::from_millis(20);
/// The same, on a thread that must not block.
const SHORT_SLICE: Duration = Duration::from_nanos(3 * crate::cost::LOOP as u64);
/// The clock is read after each stretch of work that is estimated to take this many nanoseconds.
const CLOCKED_EVERY: f64 = 20_000.0;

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
    spares: Spares,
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
            spares: Spares::default(),
            next: 0,
            forcing,
            state: State::Ready,
            counters,
        };
        machine.assign(&program.graph.params, args);
        Ok(machine)
    }

    pub fn program(&self) -> &Program {
        &self.program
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
            _ => (self.slots, self.spares) = Default::default(),
        }
        step
    }

    fn advance(&mut self, cx: &Context) -> Result<Step> {
        let slice = if cx.may_block { SLICE } else { SHORT_SLICE };
        let program = self.program.clone();
        let deadline = (program.cost() >= CLOCKED_EVERY).then(|| Instant::now() + slice);
        let (graph, mut unclocked) = (&program.graph, 0.0);
        let (mut args, mut lent, mut outs) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(node) = graph.nodes.get(self.next) {
            unclocked += program.costs[self.next];
            match &node.op {
                &Op::Control(marker) => {
                    if let Some(pause) = self.control(cx, &program, marker, &mut args)? {
                        return Ok(pause);
                    }
                }
                Op::Constant(array) => {
                    self.slots[node.outs[0]] = Some(program.constant(cx, self.next, array)?);
                    self.finish(self.next);
                }
                Op::Kernel(kernel) if !node.op.overwrites_first_argument() => {
                    self.launch(cx, &program, kernel, &mut lent, &mut outs)?;
                }
                _ => {
                    self.fetch(&program, &mut args);
                    Runner { cx, graph, counters: &mut self.counters, memo: None }.apply(
                        node,
                        &mut args,
                        &mut self.slots,
                    )?;
                    args.clear();
                    self.finish(self.next);
                }
            }
            if unclocked >= CLOCKED_EVERY {
                unclocked = 0.0;
                if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    cx.check_wanted()?;
                    return Ok(Step::Yield);
                }
            }
        }
        let outputs =
            graph.outputs.iter().map(|&output| self.slots[output].clone().expect("an output"));
        Ok(Step::Done(outputs.collect()))
    }

    /// Runs a kernel that only reads its arguments, so they can stay in their slots. One that is
    /// brought to the device stays there, and a loop does not upload it again.
    fn launch(
        &mut self,
        cx: &Context,
        program: &Program,
        kernel: &Kernel,
        lent: &mut Vec<ManuallyDrop<Array>>,
        outs: &mut Vec<Array>,
    ) -> Result<()> {
        let node = &program.graph.nodes[self.next];
        for &out in &node.outs {
            let spare =
                program.classes[out].and_then(|class| self.spares.take(class, cx.device.id()));
            outs.push(spare.map_or_else(|| cx.allocate(&program.graph.specs[out]), Ok)?);
        }
        if outs.iter().any(|out| out.size() > 0) {
            lent.clear();
            for &arg in &node.args {
                let array = self.slots[arg].as_mut().expect("a live value");
                if is_foreign(cx, array) {
                    *array = cx.adopt(array.clone())?;
                }
                // SAFETY: the duplicate is never dropped, and is read only during the launch. Its
                // slot does not change until then, as the array in it is now local.
                lent.push(ManuallyDrop::new(unsafe { std::ptr::read(array) }));
            }
            self.counters.kernels += 1;
            // SAFETY: `ManuallyDrop` is transparent. The builder checked the node, and nothing
            // else refers to the outputs.
            unsafe {
                let args = std::slice::from_raw_parts(lent.as_ptr().cast(), lent.len());
                cx.device.relaunch(cx, kernel, args, outs, &program.memos[self.next])?;
            }
        }
        self.assign(&node.outs, outs.drain(..));
        let moved =
            node.args.iter().zip(&program.lifetimes[self.next].moves).filter(|(_, moves)| **moves);
        for (&arg, _) in moved {
            if let (Some(array), Some(class)) = (self.slots[arg].take(), program.classes[arg]) {
                self.spares.keep(class, array);
            }
        }
        self.finish(self.next);
        Ok(())
    }

    fn control(
        &mut self,
        cx: &Context,
        program: &Program,
        marker: Control,
        args: &mut Vec<Array>,
    ) -> Result<Option<Step>> {
        let (nodes, here) = (&program.graph.nodes, self.next);
        let (node, partner) = (&nodes[here], program.partners[here]);
        if marker == Control::Force && self.slots[node.args[0]].is_none() {
            self.forcing.push(here);
            self.next = partner + 1;
            return Ok(None);
        }
        self.fetch(program, args);
        let holds = matches!(marker, Control::If | Control::Test)
            && self.decide(cx, program.classes[node.args[0]], args.remove(0))?;
        let args = args.drain(..);
        match marker {
            Control::If => {
                self.finish(here);
                if !holds {
                    self.next = partner + 1;
                }
            }
            Control::Else | Control::EndIf => {
                let end = program.ends[partner];
                self.finish(here);
                self.assign(&nodes[end].outs, args);
                self.finish(end);
            }
            Control::Test if !holds => {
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
            Control::Callback(id) => return Ok(Some(Step::Callback { id, args: args.collect() })),
        }
        Ok(None)
    }

    fn decide(&mut self, cx: &Context, class: Option<usize>, condition: Array) -> Result<bool> {
        let condition = cx.to_host(condition)?;
        let holds = condition.uniform_bytes().expect("a scalar") != [0];
        self.spares.keep(class.expect("a scalar"), condition);
        Ok(holds)
    }

    /// Gets the next node's arguments, moved out of their slots where this is their last use.
    fn fetch(&mut self, program: &Program, args: &mut Vec<Array>) {
        let (node, lifetimes) = (&program.graph.nodes[self.next], &program.lifetimes[self.next]);
        for (&arg, &moves) in node.args.iter().zip(&lifetimes.moves) {
            let slot = &mut self.slots[arg];
            args.push((if moves { slot.take() } else { slot.clone() }).expect("a live value"));
        }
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

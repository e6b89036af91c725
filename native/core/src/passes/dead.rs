//! Removes steps, loop state and branch results that no output or callback depends on.

use super::plan::{Plan, Step};
use crate::op::Control;

/// The positions of the markers of a branch, loop or deferred block.
#[derive(Clone, Copy)]
struct Construct {
    start: usize,
    /// The `Else` or `Test`, or else `start`.
    middle: usize,
    end: usize,
    calls_back: bool,
}

/// Where a value is defined: the position of the step, and of the value among its outputs.
type Source = (usize, usize);

struct Marker<'a> {
    steps: &'a [Step],
    constructs: Vec<Construct>,
    /// For each step the construct around it, and for a marker the one that it is part of.
    around: Vec<Option<usize>>,
    own: Vec<Option<usize>>,
    sources: Vec<Option<Source>>,
    live_steps: Vec<bool>,
    live_values: Vec<bool>,
    /// Steps found to be live whose needs are not yet marked, and likewise values.
    pending_steps: Vec<usize>,
    pending_values: Vec<usize>,
}

pub fn run(plan: &mut Plan) {
    let mut marker = Marker::new(plan);
    marker.mark();
    let Marker { constructs, own, live_steps, live_values, .. } = marker;
    for (i, construct) in
        own.iter().enumerate().filter_map(|(i, own)| Some((i, constructs[(*own)?])))
    {
        let deciding = match plan.steps[i].control() {
            Some(Control::EndIf) => i,
            Some(Control::EndLoop) => construct.start,
            _ => continue,
        };
        let kept: Vec<_> = plan.steps[deciding].outs.iter().map(|&out| live_values[out]).collect();
        let first = if deciding == i { construct.middle } else { construct.start };
        for position in [first, i] {
            let step = &mut plan.steps[position];
            let (mut args, mut outs) = (kept.iter(), kept.iter());
            step.args.retain(|_| args.next() == Some(&true));
            step.outs.retain(|_| outs.next() == Some(&true));
        }
    }
    plan.retain(|i| live_steps[i]);
}

impl<'a> Marker<'a> {
    fn new(plan: &'a Plan) -> Self {
        let count = plan.steps.len();
        let mut this = Self {
            steps: &plan.steps,
            constructs: Vec::new(),
            around: vec![None; count],
            own: vec![None; count],
            sources: vec![None; plan.specs.len()],
            live_steps: vec![false; count],
            live_values: vec![false; plan.specs.len()],
            pending_steps: Vec::new(),
            pending_values: plan.outputs.iter().map(|output| output.value).collect(),
        };
        let mut open = Vec::new();
        for (i, step) in plan.steps.iter().enumerate() {
            step.outs
                .iter()
                .enumerate()
                .for_each(|(slot, &out)| this.sources[out] = Some((i, slot)));
            this.around[i] = open.last().copied();
            if let Some(marker) = step.control() {
                this.note(i, marker, &mut open);
            }
        }
        this
    }

    fn note(&mut self, i: usize, marker: Control, open: &mut Vec<usize>) {
        let mut calls_back = false;
        match marker {
            Control::If | Control::Loop | Control::Defer => {
                self.own[i] = Some(self.constructs.len());
                open.push(self.constructs.len());
                self.constructs.push(Construct { start: i, middle: i, end: i, calls_back });
            }
            Control::Else | Control::Test => {
                self.own[i] = open.last().copied();
                self.constructs[open[open.len() - 1]].middle = i;
            }
            Control::EndIf | Control::EndLoop | Control::EndDefer => {
                self.own[i] = open.pop();
                let construct = &mut self.constructs[self.own[i].expect("a balanced graph")];
                construct.end = i;
                // A deferred block's callbacks happen where it is forced.
                calls_back = construct.calls_back && marker != Control::EndDefer;
            }
            Control::Force => {
                let (defer, _) =
                    self.sources[self.steps[i].args[0].value].expect("a deferred block");
                calls_back = self.own[defer].is_some_and(|own| self.constructs[own].calls_back);
            }
            Control::Callback(_) => calls_back = true,
        }
        if calls_back {
            self.pending_steps.push(i);
            open.last().inspect(|&&around| self.constructs[around].calls_back = true);
        }
    }

    fn mark(&mut self) {
        loop {
            if let Some(value) = self.pending_values.pop() {
                if !std::mem::replace(&mut self.live_values[value], true)
                    && let Some(source) = self.sources[value]
                {
                    self.need_value(source);
                }
            } else if let Some(i) = self.pending_steps.pop() {
                if !std::mem::replace(&mut self.live_steps[i], true) {
                    self.need_step(i);
                }
            } else {
                return;
            }
        }
    }

    fn need_value(&mut self, (i, slot): Source) {
        self.pending_steps.push(i);
        let Some(Construct { start, middle, end, .. }) =
            self.own[i].map(|own| self.constructs[own])
        else {
            return;
        };
        let arg = |position: usize| self.steps[position].args[slot].value;
        match self.steps[i].control() {
            Some(Control::EndIf) => self.pending_values.extend([arg(middle), arg(end)]),
            Some(Control::Loop) => self.pending_values.extend([arg(start), arg(end)]),
            Some(Control::EndLoop) => self.pending_values.push(self.steps[start].outs[slot]),
            _ => {}
        }
    }

    fn need_step(&mut self, i: usize) {
        self.pending_steps.extend(self.around[i].map(|around| self.constructs[around].start));
        if let Some(Construct { start, middle, end, .. }) =
            self.own[i].map(|own| self.constructs[own])
        {
            self.pending_steps.extend([start, middle, end]);
        }
        let step = &self.steps[i];
        if !matches!(
            step.control(),
            Some(Control::Else | Control::EndIf | Control::Loop | Control::EndLoop)
        ) {
            self.pending_values.extend(step.args.iter().map(|arg| arg.value));
        }
    }
}

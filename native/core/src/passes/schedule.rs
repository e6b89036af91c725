//! Orders the steps between each two markers. They keep their order, except that a step that
//! frees memory runs as soon as it can, and an update waits for the other readers of its target,
//! so that it can write in place.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::plan::{Plan, Step};
use crate::Value;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Frees,
    Ordinary,
    WouldCopy,
}

struct Scheduler<'a> {
    plan: &'a Plan,
    /// For each value, the value whose buffer it reads, and the step that defines it.
    owners: Vec<Value>,
    sources: Vec<Option<usize>>,
    /// For each buffer's owner, the reads still to come: in all, and before the next marker.
    reads: Vec<usize>,
    near_reads: Vec<usize>,
    /// For each step, those that read it before the next marker, and how many it still waits for.
    followers: Vec<SmallVec<[usize; 2]>>,
    waits: Vec<usize>,
    ready: BinaryHeap<Reverse<(Urgency, usize)>>,
    /// For a buffer's owner, the last update that had to wait for its readers.
    held_back: FxHashMap<Value, usize>,
    done: Vec<bool>,
    order: Vec<usize>,
}

pub fn run(plan: &mut Plan) {
    let (values, steps) = (plan.specs.len(), plan.steps.len());
    let mut this = Scheduler {
        plan,
        owners: (0..values).collect(),
        sources: vec![None; values],
        reads: vec![0; values],
        near_reads: vec![0; values],
        followers: vec![SmallVec::new(); steps],
        waits: vec![0; steps],
        ready: BinaryHeap::new(),
        held_back: FxHashMap::default(),
        done: vec![false; steps],
        order: Vec::with_capacity(steps),
    };
    for (i, step) in plan.steps.iter().enumerate() {
        step.outs.iter().for_each(|&out| this.sources[out] = Some(i));
        if step.is_view() {
            this.owners[step.outs[0]] = this.owners[step.args[0].value];
        }
    }
    for operand in plan.steps.iter().flat_map(|step| &step.args).chain(&plan.outputs) {
        this.reads[this.owners[operand.value]] += 1;
    }
    for stretch in plan.steps.chunk_by(|a, b| a.control().or(b.control()).is_none()) {
        this.schedule(this.order.len()..this.order.len() + stretch.len());
    }
    let order = this.order;
    if !order.is_sorted() {
        plan.reorder(order);
    }
}

impl Scheduler<'_> {
    fn schedule(&mut self, stretch: Range<usize>) {
        let steps = &self.plan.steps;
        for i in stretch.clone() {
            for arg in &steps[i].args {
                self.near_reads[self.owners[arg.value]] += 1;
                if let Some(source) =
                    self.sources[arg.value].filter(|source| stretch.contains(source))
                {
                    self.followers[source].push(i);
                    self.waits[i] += 1;
                }
            }
        }
        stretch.for_each(|i| self.offer(i));
        while let Some(Reverse((_, i))) = self.ready.pop() {
            if std::mem::replace(&mut self.done[i], true) {
                continue;
            }
            self.order.push(i);
            for arg in &steps[i].args {
                let owner = self.owners[arg.value];
                self.reads[owner] -= 1;
                self.near_reads[owner] -= 1;
                if self.near_reads[owner] == 1
                    && let Some(update) = self.held_back.remove(&owner)
                {
                    self.ready.push(Reverse((Urgency::Ordinary, update)));
                }
            }
            for follower in std::mem::take(&mut self.followers[i]) {
                self.waits[follower] -= 1;
                self.offer(follower);
            }
        }
    }

    fn offer(&mut self, i: usize) {
        if self.waits[i] > 0 {
            return;
        }
        let step = &self.plan.steps[i];
        let target = step.op.overwrites_first_argument().then(|| self.owners[step.args[0].value]);
        let urgency = match target.filter(|&target| self.near_reads[target] > 1) {
            Some(target) => {
                self.held_back.insert(target, i);
                Urgency::WouldCopy
            }
            None if self.frees_memory(step) => Urgency::Frees,
            None => Urgency::Ordinary,
        };
        self.ready.push(Reverse((urgency, i)));
    }

    fn frees_memory(&self, step: &Step) -> bool {
        let bytes = |value: Value| self.plan.specs[value].bytes() as u128;
        let owners = step.args.iter().map(|arg| self.owners[arg.value]);
        let freed: u128 = owners
            .filter(|&owner| self.reads[owner] == 1 && self.sources[owner].is_some())
            .map(bytes)
            .sum();
        freed >= step.outs.iter().copied().map(bytes).sum()
    }
}

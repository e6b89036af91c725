//! Joins maps and reductions into larger kernels.
//!
//! Steps are visited last to first. Each starts a [`Group`] or sinks into one that comes later.
//! A step only sinks to a group that comes before all its other readers, so no cycle can arise,
//! and never past a marker, so nothing changes its path or its order with a callback.

mod group;
mod traits;

use smallvec::SmallVec;

use self::group::{Group, Member};
use self::traits::Traits;
use super::plan::Plan;
use super::terms::Terms;
use crate::Value;

/// The most kernels that may each compute the same step.
const MAX_REPEATS: usize = 4;
/// Unrelated maps of at most this many elements share a kernel, to save launching two.
const SMALL: usize = 1024;

#[derive(Clone)]
struct Readers {
    /// In the order that they first read it.
    groups: SmallVec<[usize; 2]>,
    /// The position of the first reader that is not in a group.
    first_other: usize,
}

struct Fuser<'a> {
    plan: &'a Plan,
    traits: Vec<Traits>,
    /// From the last to the first.
    groups: Vec<Group>,
    /// The groups from this one on have no marker between them and the step at hand.
    reachable: usize,
    readers: Vec<Readers>,
}

pub fn run(plan: &mut Plan) {
    let unread = Readers { groups: SmallVec::new(), first_other: usize::MAX };
    let readers = vec![unread; plan.specs.len()];
    let mut fuser =
        Fuser { plan, traits: traits::of_values(plan), groups: Vec::new(), reachable: 0, readers };
    plan.outputs
        .iter()
        .for_each(|output| fuser.readers[output.value].first_other = plan.steps.len());
    let mut sunk = vec![false; plan.steps.len()];
    for (i, step) in plan.steps.iter().enumerate().rev() {
        if !group::is_fusable(step) {
            step.args.iter().for_each(|arg| fuser.readers[arg.value].first_other = i);
            if step.control().is_some() {
                fuser.reachable = fuser.groups.len();
            }
        } else if fuser
            .inline(i)
            .or_else(|| fuser.export(i))
            .or_else(|| fuser.join_sibling(i))
            .is_some()
        {
            sunk[i] = true;
        } else {
            let (group, root) = Group::new(plan, i);
            fuser.groups.push(group);
            fuser.join(fuser.groups.len() - 1, root);
        }
    }

    let (groups, mut terms) = (fuser.groups, Terms::default());
    // A step that is computed more than once is never the last of its group, so it stays intact.
    for group in groups.iter().filter(|group| group.is_fused()) {
        plan.steps[group.position] = group.kernel(plan, &mut terms);
    }
    plan.retain(|i| !sunk[i]);
}

impl Fuser<'_> {
    fn result(&self, i: usize) -> Value {
        self.plan.steps[i].outs[0]
    }

    /// The position of the first step that reads the value, once groups are kernels.
    fn first_read(&self, value: Value) -> usize {
        let Readers { groups, first_other } = &self.readers[value];
        groups.iter().map(|&group| self.groups[group].position).fold(*first_other, usize::min)
    }

    fn admit(&self, group: usize, i: usize) -> Option<Member> {
        self.groups[group]
            .admit(self.plan, i, &self.traits[self.result(i)])
            .filter(|_| group >= self.reachable)
    }

    fn join(&mut self, group: usize, member: Member) {
        let readers = &mut self.readers;
        self.groups[group].join(self.plan, member, |value| readers[value].groups.push(group));
    }

    /// Computes the step in each kernel that reads it, so that its result is never stored.
    fn inline(&mut self, i: usize) -> Option<()> {
        let value = self.result(i);
        let Readers { groups, first_other } = &self.readers[value];
        let limit = if self.traits[value].is_worth_repeating { MAX_REPEATS } else { 1 };
        (*first_other == usize::MAX && groups.len() <= limit).then_some(())?;
        let members: Option<SmallVec<[_; 1]>> =
            groups.iter().map(|&group| Some((group, self.admit(group, i)?))).collect();
        members?.into_iter().for_each(|(group, member)| self.join(group, member));
        Some(())
    }

    /// Makes the step one more output of the first kernel that reads it.
    fn export(&mut self, i: usize) -> Option<()> {
        let readers = &self.readers[self.result(i)];
        let group = *readers
            .groups
            .iter()
            .max()
            .filter(|&&first| self.groups[first].position < readers.first_other)?;
        let member = self.groups[group].exported(self.plan, self.admit(group, i)?)?;
        self.join(group, member);
        Some(())
    }

    /// Makes a map one more output of the next kernel of its shape, which does not read it.
    /// What follows a product is left alone, to become its epilogue.
    fn join_sibling(&mut self, i: usize) -> Option<()> {
        let group = self.groups.len().checked_sub(1).filter(|&group| group >= self.reachable)?;
        let position = self.groups[group].position;
        let (value, sibling) = (self.result(i), self.result(position));
        let first_read = self.first_read(value);
        let related =
            self.plan.specs[value].size() <= SMALL || first_read == self.first_read(sibling);
        let follows_product =
            self.traits[value].follows_product || self.traits[sibling].follows_product;
        (position < first_read && related && !follows_product).then_some(())?;
        let member = self.groups[group].admit_sibling(self.plan, i)?;
        self.join(group, member);
        Some(())
    }
}

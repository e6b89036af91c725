//! The steps that will be one kernel, all restated over that kernel's shape.

use smallvec::SmallVec;

use super::traits::Traits;
use crate::cost::DISPATCH;
use crate::expr::{Expr, Form, TermId};
use crate::graph::Values;
use crate::passes::plan::{Operand, Plan, Step};
use crate::passes::terms::Terms;
use crate::{Kernel, Layout, Op, Shape, Value};

const MAX_TERMS: usize = 256;
/// Inputs and outputs together.
const MAX_ARRAYS: usize = 24;
/// A row is read once for each fold, so it must stay in the cache.
const MAX_ROW: usize = 32768;
/// The cost, in nanoseconds, of a scalar that a kernel may compute again at every position.
const CHEAP_SCALAR: f64 = 1.2;

pub struct Member {
    position: usize,
    /// How the kernel's shape maps to the step's result.
    result: Operand,
    args: Vec<Operand>,
    is_output: bool,
}

pub struct Group {
    /// The position of the last step, where the kernel will be.
    pub position: usize,
    shape: Shape,
    /// From the last to the first.
    members: Vec<Member>,
    inputs: Vec<Operand>,
    /// The number of terms that are not inputs, at most.
    terms: usize,
    outputs: usize,
    rows: usize,
    /// The last step is a reduction that is not along rows, so it must be the only output.
    is_reduction: bool,
}

pub fn is_fusable(step: &Step) -> bool {
    step.plain_map().is_some() || matches!(step.op, Op::Kernel(Kernel::Reduce { .. }))
}

fn parts(step: &Step) -> (&Expr, &Shape) {
    match &step.op {
        Op::Kernel(Kernel::Map { expr, shape } | Kernel::Reduce { expr, shape, .. }) => {
            (expr, shape)
        }
        _ => unreachable!("only maps and reductions are fused"),
    }
}

/// The length of the rows, if the step folds rows that lie in order in memory.
pub fn row_length(step: &Step) -> Option<usize> {
    let Op::Kernel(Kernel::Reduce { shape, axes, .. }) = &step.op else { return None };
    let last = shape.len().checked_sub(1)?;
    let along_rows =
        axes.contains(&last) && axes.iter().all(|&axis| axis == last || shape[axis] == 1);
    let in_order = step.args.iter().all(|arg| arg.layout.strides[last].abs() <= 1);
    (along_rows && in_order && (2..=MAX_ROW).contains(&shape[last])).then_some(shape[last])
}

fn is_row_constant(layout: &Layout) -> bool {
    layout.axes().last().is_some_and(|(size, stride)| size > 1 && stride == 0)
}

/// Broadcasts a layout along a new last axis, which takes the place of a last axis of one.
fn widen(layout: &mut Layout, length: usize) {
    if layout.shape.last() == Some(&1) {
        layout.shape.pop();
        layout.strides.pop();
    }
    layout.shape.push(length);
    layout.strides.push(0);
}

impl Group {
    /// A group for the step at `position`, and that step, which must join it first.
    pub fn new(plan: &Plan, position: usize) -> (Self, Member) {
        let step = &plan.steps[position];
        let shape = parts(step).1.clone();
        let result = plan.whole(step.outs[0]).broadcast(&shape);
        let is_reduction = step.plain_map().is_none() && row_length(step).is_none();
        let group = Self {
            position,
            shape,
            members: Vec::new(),
            inputs: Vec::new(),
            terms: 0,
            outputs: 0,
            rows: 0,
            is_reduction,
        };
        (group, Member { position, result, args: step.args.clone(), is_output: true })
    }

    pub fn is_fused(&self) -> bool {
        self.members.len() > 1
    }

    /// The step as a member, if the group reads it in one way only and can compute it that way.
    pub fn admit(&self, plan: &Plan, position: usize, traits: &Traits) -> Option<Member> {
        let step = &plan.steps[position];
        let mut reads = self.inputs.iter().filter(|input| input.value == step.outs[0]);
        let mut result = reads.next().filter(|_| reads.next().is_none())?.clone();
        let size = plan.specs[result.value].size();
        if step.can_fail() && !result.layout.covers(size) {
            return None;
        }
        let distinct = result.distinct().min(size);
        let once_a_row = |layout: &Layout| {
            !self.is_reduction
                && is_row_constant(layout)
                && layout.size() == distinct * layout.shape[layout.shape.len() - 1]
        };

        let space = if let Some(expr) = step.plain_map() {
            let waste = (result.layout.size() - distinct) as f64 * expr.cost();
            let is_cheap = waste <= DISPATCH || size == 1 && expr.cost() <= CHEAP_SCALAR;
            (is_cheap || traits.follows_rows && once_a_row(&result.layout))
                .then(|| result.layout.clone())?
        } else {
            let length = row_length(step)?;
            if self.rows == 0 && !result.layout.is_broadcast() {
                (!traits.folds_pairs).then_some(())?;
                widen(&mut result.layout, length);
            }
            (once_a_row(&result.layout) && result.shape().last() == Some(&length)).then_some(())?;
            let mut space = result.layout.clone();
            space.offset *= length;
            space.strides.iter_mut().for_each(|stride| *stride *= length as isize);
            *space.strides.last_mut()? = 1;
            space
        };
        let over = |space: &Layout| {
            step.args.iter().map(|arg| plan.compose(arg, space)).collect::<Option<_>>()
        };
        let args = over(&space).or_else(|| {
            // The group joins axes that the step's arguments keep apart, so it splits them again.
            (self.rows == 0 && step.plain_map().is_some()).then_some(())?;
            result = result.split(&space.pieces(parts(step).1));
            over(&result.layout)
        })?;
        self.with_room(plan, Member { position, result, args, is_output: false })
    }

    /// A map of the group's shape, which the group does not read, as one more output.
    pub fn admit_sibling(&self, plan: &Plan, position: usize) -> Option<Member> {
        let step = &plan.steps[position];
        (step.plain_map().is_some() && *parts(step).1 == self.shape && !self.is_reduction)
            .then_some(())?;
        self.with_room(plan, Self::new(plan, position).1)
    }

    /// The member as an output, if the kernel computes all of it in order.
    pub fn exported(&self, plan: &Plan, member: Member) -> Option<Member> {
        let mut written = member.result.clone();
        if is_row_constant(&written.layout)
            && (self.rows > 0 || row_length(&plan.steps[member.position]).is_some())
        {
            written.cut(written.shape().len() - 1, &(0..1));
        }
        (plan.is_in_order(&written) && !self.is_reduction).then_some(())?;
        self.with_room(plan, Member { is_output: true, ..member })
    }

    fn with_room(&self, plan: &Plan, member: Member) -> Option<Member> {
        let kept = self.inputs.iter().filter(|input| input.value != member.result.value).count();
        let inputs = kept + member.args.iter().filter(|arg| !self.inputs.contains(arg)).count();
        let terms = self.terms + own_terms(&plan.steps[member.position]);
        (inputs + self.outputs + usize::from(member.is_output) <= MAX_ARRAYS
            && inputs + terms <= MAX_TERMS)
            .then_some(member)
    }

    /// Calls `on_new_input` with each value that the group did not read before.
    pub fn join(&mut self, plan: &Plan, member: Member, mut on_new_input: impl FnMut(Value)) {
        self.inputs.retain(|input| input.value != member.result.value);
        if member.result.layout.shape != self.shape {
            let is_split = member.result.layout.size() == self.shape.iter().product();
            self.shape = member.result.layout.shape.clone();
            let members = self
                .members
                .iter_mut()
                .flat_map(|member| member.args.iter_mut().chain([&mut member.result]));
            members.chain(&mut self.inputs).for_each(|operand| match is_split {
                true => *operand = operand.split(std::slice::from_ref(&self.shape)),
                false => widen(&mut operand.layout, self.shape[self.shape.len() - 1]),
            });
        }
        for arg in &member.args {
            if self.inputs.iter().all(|input| input.value != arg.value) {
                on_new_input(arg.value);
            }
            if !self.inputs.contains(arg) {
                self.inputs.push(arg.clone());
            }
        }
        let step = &plan.steps[member.position];
        self.terms += own_terms(step);
        self.outputs += usize::from(member.is_output);
        self.rows += usize::from(step.plain_map().is_none());
        self.members.push(member);
    }

    /// The kernel that does the work of all members. Its outputs take its shape.
    pub fn kernel(&self, plan: &mut Plan, terms: &mut Terms) -> Step {
        let reduction = match &plan.steps[self.position].op {
            Op::Kernel(Kernel::Reduce { fold, axes, .. })
                if self.rows == 1 && self.outputs == 1 =>
            {
                Some((*fold, axes.clone()))
            }
            _ => None,
        };
        let mut computed: SmallVec<[(Value, TermId); 16]> = SmallVec::new();
        let (mut outputs, mut outs) = (SmallVec::<[TermId; 2]>::new(), Values::new());
        for member in self.members.iter().rev() {
            let (step, value) = (&plan.steps[member.position], member.result.value);
            let mut result = terms.splice(parts(step).0, |terms, term| {
                let Form::Input(i) = term.form else { return None };
                let known = computed.iter().rfind(|(value, _)| *value == member.args[i].value);
                Some(known.map_or_else(|| terms.input(&member.args[i], term.dtype), |&(_, id)| id))
            })[0];
            if let (Op::Kernel(Kernel::Reduce { fold, .. }), None) = (&step.op, &reduction) {
                result = terms.add(Form::Row(*fold, result), plan.specs[value].dtype);
            }
            computed.push((value, result));
            if member.is_output {
                outputs.push(result);
                outs.push(value);
                plan.specs[value].shape = member.result.layout.without_broadcast().shape;
            }
        }
        let ((expr, args), shape) = (terms.finish(&outputs), self.shape.clone());
        let kernel = match reduction {
            Some((fold, axes)) => Kernel::Reduce { expr, shape, fold, axes },
            None => Kernel::Map { expr, shape },
        };
        Step { op: Op::Kernel(kernel), args, outs }
    }
}

fn own_terms(step: &Step) -> usize {
    parts(step).0.terms.len() - step.args.len() + usize::from(step.plain_map().is_none())
}

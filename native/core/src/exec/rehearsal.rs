//! Makes a [`Brief`] by running a recipe on a device that only takes notes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::brief::{Brief, MOST_ARRAYS, Outcome, Place, Step};
use super::{Arrays, Recipe};
use crate::{
    Array, Buffer, Context, Device, DeviceId, Graph, Kernel, Layout, Node, Op, Result, Routine,
    Value, ensure, invalid,
};

/// Keeps a brief's work short, however little each step does.
const MOST_STEPS: usize = 16;

struct Rehearsal<'a> {
    host: &'a dyn Device,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    steps: Vec<Step>,
    buffers: Vec<usize>,
    numbers: Vec<Array>,
    bases: usize,
}

/// Each base gets a buffer of its own over the real one, so that operands that share memory are told
/// apart. This is that buffer's owner.
struct Base {
    index: usize,
    start: usize,
    _memory: Arc<Buffer>,
}

/// See [`Recipe::brief`].
pub(super) fn brief(cx: &Context, recipe: &Recipe, args: &[Array]) -> Option<Brief> {
    let graph = recipe.graph();
    let on_host = args.iter().map(Array::device).all(|device| device == DeviceId::Cpu);
    let is_predictable = graph.nodes.iter().all(|node| follows_layouts(graph, recipe, node));
    if !(on_host && cx.device.id() == DeviceId::Cpu && is_predictable) {
        return None;
    }
    let rehearsal = Rehearsal { host: cx.device, notes: Mutex::default() };
    // Held until the end, so that nothing takes an operand for its own to write to.
    let operands: Arrays =
        args.iter().map(|arg| rehearsal.stand_in(arg).ok()).collect::<Option<_>>()?;
    let mut results = Arrays::new();
    recipe.run(&Context { device: &rehearsal, ..*cx }, &mut operands.clone(), &mut results).ok()?;

    let [result] = &results[..] else { return None };
    let base = result.buffer().owner::<Base>().filter(|_| result.size() > 0)?.index;
    let start = operands.get(base).map_or(0, |operand| operand.layout().offset);
    let layout =
        Layout { offset: result.layout().offset.wrapping_sub(start), ..result.layout().clone() };
    let Notes { steps, buffers, numbers, .. } = std::mem::take(&mut *rehearsal.notes());
    let result = Outcome { base, dtype: result.dtype(), layout };
    Some(Brief { steps, buffers, _numbers: numbers, result })
}

/// Whether the node's work depends neither on the values of its arrays nor on where they start.
fn follows_layouts(graph: &Graph, recipe: &Recipe, node: &Node) -> bool {
    let are_numbers = |starts: &[Value]| starts.iter().all(|&start| recipe.has_number(start));
    let width = |value: Value| graph.specs[value].dtype.width();
    match node.op {
        Op::Slice { .. } => are_numbers(&node.args[1..]),
        Op::Update => are_numbers(&node.args[2..]),
        // With another width, copying would depend on alignment, and offsets would count other elements.
        Op::View(_) => width(node.args[0]) == width(node.outs[0]),
        _ => true,
    }
}

impl Rehearsal<'_> {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stand_in(&self, operand: &Array) -> Result<Array> {
        let buffer = self.add_base(operand.buffer().clone(), operand.address())?;
        // SAFETY: this is the operand's own memory and layout.
        Ok(unsafe { Array::over(Arc::new(buffer), operand.dtype(), operand.layout().clone()) })
    }

    fn add_base(&self, memory: Arc<Buffer>, start: *mut u8) -> Result<Buffer> {
        let mut notes = self.notes();
        ensure!(notes.bases < MOST_ARRAYS, "too many arrays");
        let (address, bytes) = (memory.address() as usize, memory.bytes());
        let base = Base { index: notes.bases, start: start as usize, _memory: memory };
        notes.bases += 1;
        // SAFETY: the owner keeps that memory of the host.
        Ok(unsafe { Buffer::on_device(DeviceId::Cpu, address, bytes, Box::new(base)) })
    }

    fn add_step(&self, routine: Option<Routine>, args: &[Array], outs: &[Array]) -> Result<()> {
        let mut notes = self.notes();
        let fits = args.len() + outs.len() <= MOST_ARRAYS && notes.steps.len() < MOST_STEPS;
        let routine = routine.filter(|_| fits).ok_or_else(|| invalid!("too much work"))?;
        let place = |array: &Array| {
            let base = array.buffer().owner::<Base>();
            if base.is_none() {
                notes.numbers.push(array.clone());
            }
            let offset = (array.address() as usize).wrapping_sub(base.map_or(0, |base| base.start));
            Place { base: base.map(|base| base.index), offset: offset as isize }
        };
        let places = args.iter().chain(outs).map(place).collect();
        notes.steps.push(Step { routine, places });
        Ok(())
    }
}

impl Device for Rehearsal<'_> {
    fn id(&self) -> DeviceId {
        DeviceId::Cpu
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let memory = Arc::new(Buffer::host(bytes)?);
        self.notes().buffers.push(bytes);
        self.add_base(memory.clone(), memory.address())
    }

    fn upload(&self, _: &Context, array: &Array) -> Result<Array> {
        Ok(array.clone())
    }

    fn download(&self, _: &Context, array: &Array) -> Result<Array> {
        Ok(array.clone())
    }

    unsafe fn copy(&self, _: &Context, to: &Array, from: &Array) -> Result<()> {
        // SAFETY: passed on from the caller.
        let routine = unsafe { self.host.copy_routine(to, from) };
        self.add_step(routine, std::slice::from_ref(from), std::slice::from_ref(to))
    }

    unsafe fn launch(
        &self,
        _: &Context,
        kernel: &Kernel,
        args: &[Array],
        outs: &[Array],
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        self.add_step(unsafe { self.host.routine(kernel, args, outs) }, args, outs)
    }
}

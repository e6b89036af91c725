//! One node's work, as views, copies and kernel launches on a device.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Arrays, Counters};
use crate::op::{Span, Spans, View};
use crate::{
    Array, Context, Graph, Kernel, Memo, Node, Op, Result, Scalar, Shape, Shift, Spec, Start,
};

const SHORT_ROW_BYTES: usize = 256;

pub(super) struct Runner<'a> {
    pub cx: &'a Context<'a>,
    pub graph: &'a Graph,
    pub counters: &'a mut Counters,
    /// The node's, if it will be run again.
    pub memo: Option<&'a Memo>,
}

impl Runner<'_> {
    /// Runs a node other than a control marker, and puts its results in their slots.
    pub fn apply(
        &mut self,
        node: &Node,
        args: &mut [Array],
        slots: &mut [Option<Array>],
    ) -> Result<()> {
        let spec = &self.graph.specs[node.outs[0]];
        let result = match &node.op {
            Op::Constant(array) => array.clone(),
            Op::View(view) => match args[0].viewed(view, spec) {
                Some(array) => array,
                None => {
                    self.copy(&args[0])?.viewed(view, spec).expect("a dense array has any view")
                }
            },
            Op::Slice { steps, spans } => self.slice(&args[0], &args[1..], spans, steps, spec)?,
            Op::Update => {
                if !self.make_writable(args, slots)? {
                    args[0] = self.copy(&args[0])?;
                }
                self.update(&args[0], &args[1], &args[2..])?;
                args[0].clone()
            }
            Op::Copy => self.copy(&args[0])?,
            Op::Concat { axis } => self.concat(args, *axis, spec)?,
            Op::Pad { spans } => self.pad(&args[0], &args[1], spans, spec)?,
            Op::Kernel(kernel) if node.op.overwrites_first_argument() => {
                if self.make_writable(args, slots)? {
                    let (target, rest) = args.split_at_mut(1);
                    self.launch(kernel, rest, target)?;
                    args[0].clone()
                } else {
                    self.launch_on_copy(kernel, args)?
                }
            }
            Op::Kernel(kernel) => {
                let mut outs = Arrays::new();
                for &out in &node.outs {
                    outs.push(self.cx.allocate(&self.graph.specs[out])?);
                }
                self.launch(kernel, args, &outs)?;
                node.outs.iter().zip(outs).for_each(|(&out, array)| slots[out] = Some(array));
                return Ok(());
            }
            Op::Control(_) => unreachable!("markers are the machine's"),
        };
        slots[node.outs[0]] = Some(result);
        Ok(())
    }

    fn launch(&mut self, kernel: &Kernel, args: &mut [Array], outs: &[Array]) -> Result<()> {
        if outs.iter().all(|out| out.size() == 0) {
            return Ok(());
        }
        self.adopt(args)?;
        self.counters.kernels += 1;
        // SAFETY: the builder checked the node; the outputs are new or were made writable.
        unsafe {
            match self.memo {
                Some(memo) => self.cx.device.relaunch(self.cx, kernel, args, outs, memo),
                None => self.cx.device.launch(self.cx, kernel, args, outs),
            }
        }
    }

    /// For a kernel that overwrites its first argument.
    fn launch_on_copy(&mut self, kernel: &Kernel, args: &mut [Array]) -> Result<Array> {
        let out = self.cx.allocate(&args[0].spec())?;
        if out.size() > 0 {
            self.adopt(args)?;
            self.counters.kernels += 1;
            self.counters.bytes_copied += out.bytes();
            // SAFETY: the builder checked the node, and the output is new.
            unsafe { self.cx.device.launch_on_copy(self.cx, kernel, &args[1..], &args[0], &out) }?;
        }
        Ok(out)
    }

    fn adopt(&self, args: &mut [Array]) -> Result<()> {
        for arg in args.iter_mut().filter(|arg| is_foreign(self.cx, arg)) {
            *arg = self.cx.adopt(arg.clone())?;
        }
        Ok(())
    }

    fn copy(&mut self, array: &Array) -> Result<Array> {
        let copy = self.cx.allocate(&array.spec())?;
        self.write(&copy, array)?;
        Ok(copy)
    }

    /// `to` must be part of an array that is new or was made writable.
    fn write(&mut self, to: &Array, from: &Array) -> Result<()> {
        let adopted = is_foreign(self.cx, from).then(|| self.cx.adopt(from.clone())).transpose()?;
        self.counters.bytes_copied += to.bytes();
        // SAFETY: every caller passes a region of an array that nothing else can see.
        unsafe { self.cx.write(to, adopted.as_ref().unwrap_or(from)) }
    }

    /// Tries to leave the first argument as the only array over its buffer, without copying it.
    fn make_writable(&mut self, args: &mut [Array], slots: &mut [Option<Array>]) -> Result<bool> {
        let (target, rest) = args.split_first_mut().expect("a target");
        let local = target.device() == self.cx.device.id() && target.layout().is_row_major();
        // Searching the slots must cost much less than the copy that it may spare.
        if local && !target.is_writable() && target.bytes() > 16 * slots.len() {
            let others = rest.iter_mut().chain(slots.iter_mut().flatten());
            let views: Vec<_> = others.filter(|other| other.shares_buffer(target)).collect();
            let all_found = views.len() + 1 == Arc::strong_count(target.buffer());
            if all_found && views.iter().map(|view| view.bytes()).sum::<usize>() < target.bytes() {
                for view in views {
                    *view = self.copy(view)?;
                }
            }
        }
        Ok(local && target.is_writable())
    }

    fn slice(
        &mut self,
        source: &Array,
        starts: &[Array],
        spans: &[usize],
        steps: &[usize],
        spec: &Spec,
    ) -> Result<Array> {
        let unknown = starts.iter().any(|start| start.uniform_bytes().is_none());
        let source = if unknown { &self.cx.adopt(source.clone())? } else { source };
        let (known, starts) = self.split_starts(source, starts, spans)?;
        let first =
            region(source, clamped_spans(source.shape(), &known, spans, steps), &spec.shape);
        if starts.is_empty() {
            return Ok(first);
        }
        let result = self.cx.allocate(spec)?;
        self.write_shifted(&result, &first, &Shift { starts, moves_target: false })?;
        Ok(result)
    }

    /// `target` must have been made writable.
    fn update(&mut self, target: &Array, update: &Array, starts: &[Array]) -> Result<()> {
        let block = update.shape();
        let (known, starts) = self.split_starts(target, starts, block)?;
        let spans = clamped_spans(target.shape(), &known, block, &Shape::from_elem(1, block.len()));
        let first = region(target, spans, block);
        if starts.is_empty() {
            return self.write(&first, update);
        }
        self.write_shifted(&first, update, &Shift { starts, moves_target: true })
    }

    /// The starts of a `block` in `array`: those that the host knows, with zero for the others,
    /// and those in the device's memory that can move it.
    fn split_starts(
        &self,
        array: &Array,
        starts: &[Array],
        block: &[usize],
    ) -> Result<(SmallVec<[Scalar; 4]>, Vec<Start>)> {
        let (mut known, mut unknown) = (SmallVec::new(), Vec::new());
        for (axis, start) in starts.iter().enumerate() {
            let (last, stride) = (array.shape()[axis] - block[axis], array.layout().strides[axis]);
            let value = start.uniform_value();
            if value.is_none() && last > 0 && !block.contains(&0) {
                unknown.push(Start { value: self.cx.adopt(start.clone())?, last, stride });
            }
            known.push(value.unwrap_or(Scalar::Integer(0)));
        }
        Ok((known, unknown))
    }

    /// As for [`Self::write`].
    fn write_shifted(&mut self, to: &Array, from: &Array, shift: &Shift) -> Result<()> {
        let from = if is_foreign(self.cx, from) { &self.cx.adopt(from.clone())? } else { from };
        self.counters.bytes_copied += to.bytes();
        // SAFETY: clamped starts keep the block inside its array, and nothing else sees the target.
        unsafe { self.cx.device.copy_shifted(self.cx, to, from, shift) }
    }

    fn concat(&mut self, parts: &[Array], axis: usize, spec: &Spec) -> Result<Array> {
        let (result, mut spans) = (self.cx.allocate(spec)?, Span::whole(spec.shape.len()));
        for part in parts {
            self.write(&region(&result, spans.clone(), part.shape()), part)?;
            spans[axis].start += part.shape()[axis];
        }
        Ok(result)
    }

    fn pad(&mut self, source: &Array, fill: &Array, landing: &Spans, spec: &Spec) -> Result<Array> {
        let result = self.cx.allocate(spec)?;
        // Borders at the ends of short rows take longer to fill by themselves than everything does.
        let ends = source.shape().last().zip(spec.shape.last());
        let has_short_rows = ends
            .is_some_and(|(&old, &new)| old < new && new * spec.dtype.width() <= SHORT_ROW_BYTES);
        if has_short_rows || source.size() == 0 || landing.iter().any(|span| span.step != 1) {
            self.write(&result, fill)?;
        } else {
            let (mut spans, mut shape) = (Span::whole(landing.len()), spec.shape.clone());
            for (axis, (span, &size)) in landing.iter().zip(source.shape()).enumerate() {
                for border in [0..span.start, span.start + size..spec.shape[axis]] {
                    (spans[axis].start, shape[axis]) = (border.start, border.len());
                    self.write(&region(&result, spans.clone(), &shape), fill)?;
                }
                (spans[axis].start, shape[axis]) = (span.start, size);
            }
        }
        self.write(&region(&result, landing.clone(), source.shape()), source)?;
        Ok(result)
    }
}

/// Whether the array must be brought to the device before a kernel can read it.
pub(super) fn is_foreign(cx: &Context, array: &Array) -> bool {
    array.device() != cx.device.id() && array.uniform_bytes().is_none()
}

fn region(array: &Array, spans: Spans, shape: &[usize]) -> Array {
    let spec = Spec { dtype: array.dtype(), shape: Shape::from_slice(shape) };
    array.viewed(&View::Slice(spans), &spec).expect("a slice is always a view")
}

/// Where a block of `lengths` lies in `shape` once its starts are clamped so that it fits.
pub(crate) fn clamped_spans(
    shape: &[usize],
    starts: &[Scalar],
    lengths: &[usize],
    steps: &[usize],
) -> Spans {
    let span = |axis: usize| {
        let Scalar::Integer(start) = starts[axis] else { unreachable!("starts are integers") };
        let last = (shape[axis] - lengths[axis]) as i128;
        Span { start: start.clamp(0, last) as usize, step: steps[axis] as isize }
    };
    (0..shape.len()).map(span).collect()
}

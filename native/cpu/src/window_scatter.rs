//! Adds one value for each window at the window's last extreme: the gradient of pooling.

use std::ops::Range;
use std::slice;

use smallvec::SmallVec;
use tenrec_core::layout::{Dim, Dims};
use tenrec_core::{Array, Result, Scalar};

use crate::arg_extreme::Contest;
use crate::element::{Real, by_real_lane};
use crate::simd::vectorized;
use crate::walk::{Walk, points};
use crate::workers::{Shared, Workers};

/// How many windows that follow each other along the last axis are searched together.
const STRIP: usize = 256;
const NANOS_PER_TAP: f64 = 0.4;
const NANOS_PER_STRIP_TAP: f64 = 10.0;
/// Longer work that cannot be cut up stays on the calling thread, which can notice a cancellation.
const TASK_NANOS: f64 = 50e6;
const TAPS_BETWEEN_CHECKS: usize = 1 << 14;
/// The mark of a window that has only met padding.
const NOWHERE: isize = isize::MIN;

#[derive(Clone, Copy, PartialEq)]
struct Axis {
    size: isize,
    positions: usize,
    window: isize,
    step: isize,
    low: isize,
}

const UNIT: Axis = Axis { size: 1, positions: 1, window: 1, step: 1, low: 0 };

impl Axis {
    fn start(&self, position: usize) -> isize {
        position as isize * self.step - self.low
    }
}

struct Job {
    outer: SmallVec<[Axis; 4]>,
    last: Axis,
    /// Windows in a strip, and strips along the last axis.
    lanes: usize,
    strips: usize,
    x: Shared<u8>,
    values: Shared<u8>,
    out: Shared<u8>,
    /// The bytes of a value that every other beats or equals.
    loser: [u8; 16],
}

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(
    workers: &Workers,
    largest: bool,
    (window, steps, low): (&[usize], &[usize], &[isize]),
    args: &[Array],
    out: &Array,
) -> Result<()> {
    let (x, values) = (workers.cx.dense(&args[0])?, workers.cx.dense(&args[1])?);
    let axis = |i: usize| Axis {
        size: x.shape()[i] as isize,
        positions: values.shape()[i],
        window: window[i] as isize,
        step: steps[i] as isize,
        low: low[i],
    };
    let mut outer: SmallVec<[Axis; 4]> =
        (0..window.len()).map(axis).filter(|&axis| axis != UNIT).collect();
    let last = outer.pop().unwrap_or(UNIT);
    let lanes = if last.step > last.size { 1 } else { STRIP.min(last.positions) };
    let strips = last.positions.div_ceil(lanes);
    let taps: f64 =
        outer.iter().chain([&last]).map(|axis| axis.window.min(axis.size) as f64).product();

    // Along leading axes where windows do not overlap, threads never meet in the output.
    let apart = outer.iter().take_while(|axis| axis.window <= axis.step || axis.positions == 1);
    let groups: usize = apart.map(|axis| axis.positions).product();
    let group = values.size() / last.positions * strips / groups;
    let nanos = group as f64 * (taps + 2.0) * (NANOS_PER_STRIP_TAP + lanes as f64 * NANOS_PER_TAP);

    let loser =
        Scalar::Real(if largest { f64::NEG_INFINITY } else { f64::INFINITY }).encode(x.dtype());
    let visit = by_real_lane!(x.dtype(), T => if largest { Job::visit::<T, true> } else { Job::visit::<T, false> });
    let [x, values, out] = [&x, &values, out].map(|array| Shared::new(array.address()));
    let job = Job { outer, last, lanes, strips, x, values, out, loser };
    // SAFETY: the arrays are row-major and alive, and each group is visited by one task.
    unsafe {
        if nanos > TASK_NANOS {
            return visit(&job, 0..groups * group, &|| workers.cx.check_wanted());
        }
        workers.ranges(groups, nanos * groups as f64, |mine| {
            visit(&job, mine.start * group..mine.end * group, &|| Ok(()))
        })
    }
}

impl Job {
    /// # Safety
    /// The arrays are of `T`, and nothing else uses the part of the output under these strips.
    unsafe fn visit<T: Real, const LARGEST: bool>(
        &self,
        strips: Range<usize>,
        proceed: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let (last, contest) = (self.last, Contest::<LARGEST> { last_tie: true });
        let loser: T = bytemuck::pod_read_unaligned(&self.loser[..size_of::<T>()]);
        let (mut best, mut marks, mut gathered) =
            ([loser; STRIP], [NOWHERE; STRIP], [loser; STRIP]);
        let mut until_check = (0..TAPS_BETWEEN_CHECKS).cycle();
        for strip in strips {
            let (line, first) = (strip / self.strips, strip % self.strips * self.lanes);
            let lanes = self.lanes.min(last.positions - first);
            let (start, (corner, rows)) = (last.start(first), self.rows_under(line));
            let taps = (-last.start(first + lanes - 1)).max(0)..last.window.min(last.size - start);
            best[..lanes].fill(loser);
            marks[..lanes].fill(NOWHERE);
            let mut walk = Walk::new(&rows, 1, 0);
            for _ in 0..points(&rows) {
                for tap in taps.clone() {
                    if until_check.next() == Some(0) {
                        proceed()?;
                    }
                    let (inside, mark) = (
                        self.lanes_inside(start + tap, lanes),
                        corner + walk.offsets[0] + start + tap,
                    );
                    let at = |lane: usize| {
                        self.x.get().cast::<T>().wrapping_offset(mark + lane as isize * last.step)
                    };
                    // SAFETY: these lanes are inside `x` at this tap.
                    let entrants = unsafe {
                        if last.step == 1 {
                            slice::from_raw_parts(at(inside.start), inside.len())
                        } else {
                            inside.clone().for_each(|lane| gathered[lane] = *at(lane));
                            &gathered[inside.clone()]
                        }
                    };
                    let (best, marks) = (&mut best[inside.clone()], &mut marks[inside]);
                    vectorized(
                        #[inline(always)]
                        |_| contest.challenge(entrants, mark, best, marks),
                    );
                }
                walk.advance();
            }
            for (lane, &mark) in
                marks[..lanes].iter().enumerate().filter(|&(_, &mark)| mark != NOWHERE)
            {
                // SAFETY: a mark names an element of `x`, whose shape the output has.
                unsafe {
                    let sum = self.out.get().cast::<T>().offset(mark + lane as isize * last.step);
                    *sum = (*sum).plus(
                        *self.values.get().cast::<T>().add(line * last.positions + first + lane),
                    );
                }
            }
            if until_check.next() == Some(0) {
                proceed()?;
            }
        }
        Ok(())
    }

    /// The offset of the first row of `x` under a line of windows, and the way to the others.
    fn rows_under(&self, mut line: usize) -> (isize, Dims) {
        let (mut corner, mut stride, mut rows) = (0, self.last.size, Dims::new());
        for axis in self.outer.iter().rev() {
            let start = axis.start(line % axis.positions);
            let [first, end] = [start, start + axis.window].map(|edge| edge.clamp(0, axis.size));
            if end - first != 1 {
                rows.insert(0, Dim { size: (end - first) as usize, strides: [stride][..].into() });
            }
            (corner, stride, line) =
                (corner + first * stride, stride * axis.size, line / axis.positions);
        }
        (corner, rows)
    }

    /// The lanes that are not over padding when the first is at `column`.
    #[inline]
    fn lanes_inside(&self, column: isize, lanes: usize) -> Range<usize> {
        let Axis { size, step, .. } = self.last;
        if column >= 0 && column + (lanes as isize - 1) * step < size {
            return 0..lanes;
        }
        let before =
            |edge: isize| ((edge - column).max(0) as usize).div_ceil(step as usize).min(lanes);
        before(0)..before(size)
    }
}

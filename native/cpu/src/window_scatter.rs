//! Adds one value for each window at the window's last extreme: the gradient of pooling.

use std::ops::Range;

use smallvec::SmallVec;
use tenrec_core::layout::{Dim, Dims};
use tenrec_core::{Array, Result};

use crate::contest::Contest;
use crate::element::{Real, by_real_lane};
use crate::walk::{Walk, points};
use crate::workers::{Shared, Workers};

/// How many windows that follow each other along the last axis are searched together.
const STRIP: usize = 256;
const MOST_LISTED_TAPS: usize = 1024;
const NANOS_PER_TAP: f64 = 0.4;
const NANOS_PER_STRIP: f64 = 30.0;
/// Longer work that cannot be cut up stays on the calling thread, which can notice a cancellation.
const TASK_NANOS: f64 = 50e6;
const TAPS_BETWEEN_CHECKS: usize = 1 << 18;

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

    /// The elements under the window at `position`.
    fn covered(&self, position: usize) -> Range<isize> {
        let start = self.start(position);
        start.clamp(0, self.size)..(start + self.window).clamp(0, self.size)
    }

    /// How many windows start before `element`.
    fn starting_before(&self, element: isize) -> usize {
        ((element + self.low).max(0) as usize).div_ceil(self.step as usize).min(self.positions)
    }
}

struct Job {
    outer: SmallVec<[Axis; 4]>,
    last: Axis,
    /// The positions along the last axis where a window has no padding.
    whole: Range<usize>,
    /// The positions along the outer axes, then the strips along the last, with offsets in `values`.
    strips: Dims,
    x: Shared<u8>,
    values: Shared<u8>,
    out: Shared<u8>,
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
    let whole = last.starting_before(0)..last.starting_before(last.size - last.window + 1);
    let mut strips = Dims::new();
    let mut stride = values.size();
    for axis in &outer {
        stride /= axis.positions;
        strips.push(Dim { size: axis.positions, strides: [stride as isize][..].into() });
    }
    strips.push(Dim { size: last.positions.div_ceil(STRIP), strides: [STRIP as isize][..].into() });
    let taps: f64 =
        outer.iter().chain([&last]).map(|axis| axis.window.min(axis.size) as f64).product();

    // Along leading axes where windows do not overlap, threads never meet in the output.
    let apart = outer.iter().take_while(|axis| axis.window <= axis.step || axis.positions == 1);
    let groups: usize = apart.map(|axis| axis.positions).product();
    let group = points(&strips) / groups;
    let nanos = group as f64
        * (NANOS_PER_STRIP + STRIP.min(last.positions) as f64 * (taps + 2.0) * NANOS_PER_TAP);

    let visit = by_real_lane!(x.dtype(), T => if largest { Job::visit::<T, true> } else { Job::visit::<T, false> });
    let [x, values, out] = [&x, &values, out].map(|array| Shared::new(array.address()));
    let job = Job { outer, last, whole, strips, x, values, out };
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
        let (x, values, out) =
            (self.x.get().cast::<T>(), self.values.get().cast::<T>(), self.out.get().cast::<T>());
        let mut walk = Walk::new(&self.strips, 1, strips.start);
        let (mut footprint, mut winners, mut unchecked) = (Footprint::default(), [0; STRIP], 0);
        let mut count = |taps: usize| {
            unchecked += taps;
            if unchecked < TAPS_BETWEEN_CHECKS {
                return Ok(());
            }
            unchecked = 0;
            proceed()
        };
        for _ in strips {
            let (corner, first) =
                (footprint.move_to(self, &walk.index), walk.index[self.outer.len()] * STRIP);
            let (mut position, end) = (first, last.positions.min(first + STRIP));
            count(STRIP * (footprint.taps.len() + 1))?;
            // SAFETY: every offset is of an element under a window, in `x` and so in the output.
            unsafe {
                let add = |position: usize, offset: isize| {
                    let value = *values.offset(walk.offsets[0]).add(position - first);
                    *out.offset(offset) = (*out.offset(offset)).plus(value);
                };
                while position < end {
                    let start = corner + last.start(position);
                    if self.whole.contains(&position) && !footprint.taps.is_empty() {
                        let winners = &mut winners[..end.min(self.whole.end) - position];
                        contest.in_windows(x.offset(start), last.step, &footprint.taps, winners);
                        for (lane, &tap) in winners.iter().enumerate() {
                            add(
                                position + lane,
                                start + lane as isize * last.step + footprint.taps[tap as usize],
                            );
                        }
                        position += winners.len();
                        continue;
                    }
                    let (mut rows, mut winner) = (Walk::new(&footprint.rows, 1, 0), None);
                    for _ in 0..points(&footprint.rows) {
                        for column in last.covered(position) {
                            let offset = corner + rows.offsets[0] + column;
                            if winner.is_none_or(|best| {
                                contest.beats(*x.offset(offset), *x.offset(best))
                            }) {
                                winner = Some(offset);
                            }
                            count(1)?;
                        }
                        rows.advance();
                    }
                    if let Some(offset) = winner {
                        add(position, offset);
                    }
                    position += 1;
                }
            }
            walk.advance();
        }
        Ok(())
    }
}

/// What is under a window along all axes but the last, from its first element that is not padding.
#[derive(Default)]
struct Footprint {
    rows: Dims,
    /// The offsets under a window that is whole along the last axis; none if there are too many.
    taps: SmallVec<[isize; 32]>,
}

impl Footprint {
    /// Returns the offset of the first row.
    fn move_to(&mut self, job: &Job, position: &[usize]) -> isize {
        let (mut corner, mut stride, mut is_new) = (0, job.last.size, self.rows.is_empty());
        if is_new {
            self.rows.resize(job.outer.len().max(1), Dim::unit(1));
        }
        for ((axis, &position), dim) in job.outer.iter().zip(position).zip(&mut self.rows).rev() {
            let covered = axis.covered(position);
            is_new |= std::mem::replace(&mut dim.size, covered.len()) != covered.len();
            dim.strides[0] = stride;
            (corner, stride) = (corner + covered.start * stride, stride * axis.size);
        }
        if is_new {
            self.taps.clear();
            if points(&self.rows).saturating_mul(job.last.window as usize) <= MOST_LISTED_TAPS {
                let mut rows = Walk::new(&self.rows, 1, 0);
                for _ in 0..points(&self.rows) {
                    self.taps.extend((0..job.last.window).map(|column| rows.offsets[0] + column));
                    rows.advance();
                }
            }
        }
        corner
    }
}

//! Gathers and scatters. `indexing.cu` describes their steps.

use std::ops::RangeInclusive;
use std::sync::Arc;

use tenrec_core::layout::{Dim, Dims};
use tenrec_core::op::Indexing;
use tenrec_core::{Array, Buffer, DType, Result, Shape};

use super::Operands;
use crate::checked::Bound;
use crate::faults::Explanation;
use crate::launch::{Launch, Params};
use crate::memory::{WIDEST_ACCESS, with_checks};
use crate::operand::{Operand, bits_of_width, merge_some};
use crate::source::{Setting, Source, Template};
use crate::{Call, space};

/// The places of the strides in each axis.
const LISTED: usize = 0;
const INDEXED: usize = 1;
const CLAIMS: usize = 2;
const ORDER: usize = 3;
const FIRST_LIST: usize = 4;

const ITEMS: usize = 4;
/// How many puts are worth a block, and how many claims it has room for.
const LINE_PUTS: RangeInclusive<usize> = 64..=16_384;
const LINE_CLAIMS: usize = 8192;
/// What a strip of the indexed array may take of the cache, and the least bytes in each of its rows.
const CACHE_SHARE: usize = 6;
const NARROWEST_STRIP: usize = 64;

struct Job<'a> {
    call: &'a Call<'a>,
    indexing: &'a Indexing,
    /// The result of a gather, or the updates of a scatter.
    listed: Operand,
    indexed: Operand,
    lists: Operands,
    /// One for each axis of the indexing's shape.
    dims: Dims,
    /// The axis that each list addresses.
    addressed: Dims,
    claims: Option<(Operand, Operand)>,
}

pub fn gather(call: &Call, indexing: &Indexing, args: &[Array], out: &Array) -> Result<()> {
    let mut job = Job::checked(call, indexing, out.into(), call.resident(&args[0])?, &args[1..])?;
    let (dims, dtype) = job.widened();
    job.take_step("GATHER", &dims, dtype)
}

pub fn scatter(
    call: &Call,
    indexing: &Indexing,
    add: bool,
    args: &[Array],
    out: &Array,
) -> Result<()> {
    let mut job = Job::checked(call, indexing, call.resident(&args[0])?, out.into(), &args[1..])?;
    if add {
        let dtype =
            if out.dtype().is_integer() { bits_of_width(out.dtype().width()) } else { out.dtype() };
        return job.take_step("ADD", &job.merged(|_| true), dtype);
    }
    if let Some(launch) = job.put_by_lines() {
        return call.queue(launch);
    }
    job.prepare_claims()?;
    if job.claims.is_some() {
        job.take_step("CLAIM", &job.merged(|dim| dim.strides[ORDER] != 0), DType::U8)?;
    }
    let (dims, dtype) = job.widened();
    let steps = if job.claims.is_some() { &["PUT", "PUT_AGAIN"][..] } else { &["PUT_ALONE"] };
    steps.iter().try_for_each(|step| job.take_step(step, &dims, dtype))
}

impl<'a> Job<'a> {
    /// Queues the check of the indices first, so that the call need not wait for the work itself.
    fn checked(
        call: &'a Call<'a>,
        indexing: &'a Indexing,
        listed: Operand,
        indexed: Operand,
        arrays: &[Array],
    ) -> Result<Self> {
        let lists = arrays.iter().map(|list| call.resident(list)).collect::<Result<Operands>>()?;
        let (shape, strides) = (&indexing.shape, &indexed.layout.strides);
        let dim = |axis: usize| {
            let along = |operand: &Operand| operand.layout.stride_in(shape.len(), axis);
            let walked = indexing.walks[axis].map_or(0, |walked| strides[walked]);
            Dim {
                size: shape[axis],
                strides: [along(&listed), walked, 0, 0]
                    .into_iter()
                    .chain(lists.iter().map(along))
                    .collect(),
            }
        };
        let addressed = indexing.axes.iter().map(|&axis| {
            let mut dim =
                Dim { size: indexed.shape()[axis], ..Dim::unit(FIRST_LIST + lists.len()) };
            dim.strides[INDEXED] = strides[axis];
            dim
        });
        let (dims, addressed) = ((0..shape.len()).map(dim).collect(), addressed.collect());
        let job = Self { call, indexing, listed, indexed, lists, dims, addressed, claims: None };
        job.check(arrays).map(|()| job)
    }

    /// Checks the indices, unless they have all passed before.
    fn check(&self, arrays: &[Array]) -> Result<()> {
        let bounds = || {
            arrays.iter().zip(&self.addressed).map(|(array, axis)| {
                (array.buffer(), Bound::new(array, axis.size, self.indexing.from_end))
            })
        };
        let has_passed = |(buffer, bound): (&Arc<Buffer>, Bound)| {
            with_checks(buffer, |checks| checks.passed().any(|passed| *passed == bound))
                == Some(true)
        };
        if bounds().all(has_passed) {
            return Ok(());
        }
        let varying = self.dims.iter().filter(|dim| indices_vary(dim)).cloned().map(|mut dim| {
            dim.strides[..FIRST_LIST].fill(0);
            dim
        });
        let dims = merge_some(varying, FIRST_LIST + self.lists.len());
        self.call
            .queue_watched(self.launch("CHECK", &dims, DType::U8), Some(self.explanation()))?;
        for (buffer, bound) in bounds() {
            with_checks(buffer, |checks| checks.add(bound, self.call.verdict()));
        }
        Ok(())
    }

    fn explanation(&self) -> Explanation {
        let (indexing, shape) = (self.indexing.clone(), Shape::from_slice(self.indexed.shape()));
        let unsigned = self.lists[0].dtype == DType::U64;
        Box::new(move |list, bits| {
            indexing.out_of_range(
                list,
                if unsigned { bits.into() } else { (bits as i64).into() },
                &shape,
            )
        })
    }

    fn merged(&self, keep: impl Fn(&Dim) -> bool) -> Dims {
        merge_some(self.dims.iter().filter(|dim| keep(dim)).cloned(), FIRST_LIST + self.lists.len())
    }

    /// Where only the puts along the last axis can meet, and their claims fit in shared memory, a
    /// block takes each line of them.
    fn put_by_lines(&self) -> Option<Launch> {
        let ((puts, outer), [addressed]) = (self.dims.split_last()?, &self.addressed[..]) else {
            return None;
        };
        let (last, walks) = self.indexing.walks.split_last()?;
        let suits = last.is_none()
            && outer.iter().zip(walks).all(|(dim, walk)| walk.is_some() || dim.size == 1)
            && LINE_PUTS.contains(&puts.size)
            && addressed.size <= LINE_CLAIMS;
        suits.then(|| {
            let mut dims = merge_some(outer.iter().cloned(), FIRST_LIST + 1);
            let lines = space::size(&dims);
            dims.push(puts.clone());
            let launch = self.launch("PUT_LINES", &dims, bits_of_width(self.indexed.dtype.width()));
            let claims = addressed.size.next_power_of_two().max(LINE_CLAIMS / 2);
            Launch {
                grid: [lines, 1],
                source: launch.source.number("LINE_CLAIMS", claims),
                ..launch
            }
        })
    }

    /// Numbers the puts that could meet, and makes room for a claim wherever they could. Along an
    /// axis that only walks the target, all puts win or lose together.
    fn prepare_claims(&mut self) -> Result<()> {
        let (mut puts, mut claims) = (1, 1);
        for (dim, walk) in self.dims.iter_mut().zip(&self.indexing.walks).rev() {
            if walk.is_none() || indices_vary(dim) {
                (dim.strides[ORDER], puts) = (puts as isize, puts * dim.size);
            }
            if walk.is_some() && indices_vary(dim) {
                (dim.strides[CLAIMS], claims) = (claims as isize, claims * dim.size);
            }
        }
        // Puts at different places of a walked axis never meet.
        if puts == claims {
            return Ok(());
        }
        let spacing = claims;
        for dim in self.addressed.iter_mut().rev() {
            (dim.strides[CLAIMS], claims) = (claims as isize, claims * dim.size);
        }
        // Keep the target's own order of axes when the addressed one is innermost.
        if self.indexing.axes.last() == Some(&(self.indexed.shape().len() - 1)) {
            let addressed = claims / spacing;
            self.addressed.iter_mut().for_each(|dim| dim.strides[CLAIMS] /= spacing as isize);
            self.dims.iter_mut().for_each(|dim| dim.strides[CLAIMS] *= addressed as isize);
        }
        let claim = if self.is_wide() { DType::U64 } else { DType::U32 };
        self.claims =
            Some((self.call.scratch(claim, &[claims])?, self.call.scratch(DType::U32, &[])?));
        Ok(())
    }

    /// The space and type that move the same bytes in elements as wide as alignment allows.
    fn widened(&mut self) -> (Dims, DType) {
        let (mut dims, width) = (self.merged(|_| true), self.indexed.dtype.width());
        let (inner, outer) = dims.split_last_mut().expect("an axis");
        let contiguous =
            inner.strides[..2] == [1, 1] && inner.strides[2..].iter().all(|&stride| stride == 0);
        let strides = outer.iter().chain(&self.addressed).flat_map(|dim| &dim.strides[..2]);
        let lengths =
            [self.listed.address() as usize, self.indexed.address() as usize, inner.size * width];
        let bits = strides
            .map(|stride| stride.unsigned_abs() * width)
            .chain(lengths)
            .fold(WIDEST_ACCESS, |a, b| a | b);
        let factor = if contiguous { (1 << bits.trailing_zeros()) / width } else { 1 };
        inner.size /= factor;
        for dim in outer.iter_mut().chain(&mut self.addressed) {
            dim.strides[LISTED] /= factor as isize;
            dim.strides[INDEXED] /= factor as isize;
        }
        (dims, bits_of_width(width * factor))
    }

    /// The same for every step that uses claims, because it sets their type.
    fn is_wide(&self) -> bool {
        match &self.claims {
            Some((claims, _)) => claims.dtype == DType::U64,
            None => space::is_wide(&[&self.dims, &self.addressed]),
        }
    }

    /// Where each column has indices of its own, every access would miss the cache. So a strip of
    /// columns that fits there is finished before the next is begun.
    fn take_step(&self, step: &'static str, dims: &[Dim], dtype: DType) -> Result<()> {
        let (columns, outer) = dims.split_last().expect("an axis");
        let width = self.indexed.dtype.width();
        let fitting = self.call.stream.gpu.description.cache
            / CACHE_SHARE
            / (space::size(&self.addressed) * width).max(1);
        let strip = (1 << fitting.max(1).ilog2()).max(NARROWEST_STRIP / width);
        let (apart, revisiting): (Dims, Dims) =
            outer.iter().cloned().partition(|dim| dim.strides[INDEXED] != 0);
        let suits = columns.strides[INDEXED].abs() == 1 && indices_vary(columns);
        if !suits || revisiting.is_empty() || columns.size < 2 * strip {
            return self.call.queue(self.launch(step, dims, dtype));
        }
        let whole = columns.size / strip * strip;
        let some = |size| Dim { size, ..columns.clone() };
        let strips =
            [&apart[..], &[space::in_groups(&some(whole), strip)], &revisiting, &[some(strip)]]
                .concat();
        self.call.queue(self.launch(step, &strips, dtype))?;
        if whole < columns.size {
            let rest = [outer, &[some(columns.size - whole)]].concat();
            let origin = space::in_groups(columns, whole).strides;
            self.call.queue(self.launch_from(&origin, step, &rest, dtype))?;
        }
        Ok(())
    }

    fn launch(&self, step: &'static str, dims: &[Dim], dtype: DType) -> Launch {
        self.launch_from(&Dim::unit(FIRST_LIST + self.lists.len()).strides, step, dims, dtype)
    }

    /// `origin` has the offsets of the first position.
    fn launch_from(
        &self,
        origin: &[isize],
        step: &'static str,
        dims: &[Dim],
        dtype: DType,
    ) -> Launch {
        let mut params = Params::with_fault_slot();
        let (claims, contested) = self
            .claims
            .as_ref()
            .map_or((0, 0), |(claims, flag)| (claims.address(), flag.address()));
        params
            .word(self.listed.address())
            .word(self.indexed.address())
            .word(claims)
            .word(contested);
        params.word(self.indexing.from_end.into()).strides(origin);
        for (list, axis) in self.lists.iter().zip(&self.addressed) {
            params.word(list.address()).count(axis.size).strides(&axis.strides[INDEXED..=CLAIMS]);
        }
        params.space(dims);
        let source = Source::new(Template::Indexing)
            .with("STEP", Setting::Name(step))
            .with("TYPE", Setting::Type(dtype))
            .with("POSITION", Setting::Type(self.lists[0].dtype))
            .number("LISTS", self.lists.len())
            .number("WIDE", self.is_wide())
            .number("RANK", dims.len())
            .number("ITEMS", ITEMS);
        Launch::per_thread(source, space::size(dims).div_ceil(ITEMS), params)
    }
}

fn indices_vary(dim: &Dim) -> bool {
    dim.strides[FIRST_LIST..].iter().any(|&stride| stride != 0)
}

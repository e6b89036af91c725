//! Steps of float arithmetic, and in f32 at most one slow function among them, in one loop. Each step
//! feeds only the next, and rounds as it would alone.
//!
//! Every place in the chain has its own code and so its own branches, which the processor always
//! predicts. That makes the loop about as quick as one compiled for the expression.

use std::convert::identity;
use std::ops::Range;

use pulp::Simd;
use tenrec_core::DType;
use tenrec_core::expr::{Binary, Unary};

use super::operation::Operation;
use crate::element::Real;
use crate::math::{self, Divisor, Lanes, Vectored};
use crate::simd::{LINE_BYTES, Level, level, prefetch_run, vectorized, with_instructions};
use crate::tile::{Extent, Tile};

/// The most steps before the function, and after it or without one.
const BEFORE: usize = 2;
const AFTER: usize = 5;
/// The first value, and one for each step.
pub const OPERANDS: usize = 1 + BEFORE + AFTER;
/// How many runs of memory one loop can fetch meanwhile.
pub const FETCHES: usize = 3;

#[derive(Clone, Copy)]
pub struct Chain {
    /// F32 or F64.
    pub lane: DType,
    function: Option<Unary>,
    /// Whether the function is an `exp` whose argument may be positive.
    pub may_overflow: bool,
    before: [Option<Binary>; BEFORE],
    after: [Option<Binary>; AFTER],
    /// Whether its results are written past the caches, where they are aligned for that.
    pub streamed: bool,
}

/// What one loop works on. Unused operands and fetches are ignored.
pub struct Work {
    pub out: Tile,
    pub operands: [Tile; OPERANDS],
    pub extent: Extent,
    /// These have dense rows, and need not be valid.
    pub fetches: [Tile; FETCHES],
    pub fetch_count: usize,
}

#[derive(Clone, Copy)]
enum Link {
    End,
    AddOne,
    AddEach,
    SubtractOne,
    SubtractEach,
    MultiplyOne,
    MultiplyEach,
    DivideOne,
    DivideEach,
    MaxOne,
    MaxEach,
    MinOne,
    MinEach,
}

struct Links {
    steps: [Link; BEFORE + AFTER],
    /// Takes the place of the last step before the function.
    divisor: Option<Divisor>,
    streamed: bool,
}

impl Link {
    fn new(op: Option<Binary>, operand: Tile) -> Self {
        use Link::*;
        let [one, each] = match op {
            None => [End; 2],
            Some(Binary::Add) => [AddOne, AddEach],
            Some(Binary::Subtract) => [SubtractOne, SubtractEach],
            Some(Binary::Multiply) => [MultiplyOne, MultiplyEach],
            Some(Binary::Divide) => [DivideOne, DivideEach],
            Some(Binary::Max) => [MaxOne, MaxEach],
            Some(_) => [MinOne, MinEach],
        };
        if operand.col_stride == 0 { one } else { each }
    }
}

impl Chain {
    pub fn new(lane: DType) -> Self {
        Self {
            lane,
            function: None,
            may_overflow: false,
            before: [None; _],
            after: [None; _],
            streamed: false,
        }
    }

    pub fn has_step(op: Binary, dtype: DType) -> bool {
        use Binary::*;
        matches!(
            (op, dtype),
            (Add | Subtract | Multiply | Divide | Max | Min, DType::F32 | DType::F64)
        )
    }

    pub fn has_function(op: Unary) -> bool {
        matches!(op, Unary::Erf | Unary::Exp | Unary::Sigmoid | Unary::Tanh)
    }

    pub fn is_slow(&self) -> bool {
        self.function.is_some()
    }

    /// Its step, if that is all of it.
    pub fn only_step(&self) -> Option<Binary> {
        self.after[0].filter(|_| self.after[1].is_none() && !self.is_slow())
    }

    /// All that it does in turn, with the place of each one's second operand.
    pub fn operations(&self) -> impl Iterator<Item = (Operation, Option<usize>)> {
        let step = |(op, place)| (Operation::Binary(op, self.lane), Some(place));
        let before = self.before.into_iter().flatten().zip(1..).map(step);
        let after = self.after.into_iter().flatten().zip(Self::operand(0)..).map(step);
        before.chain(self.function.map(|op| (Operation::Function(op), None))).chain(after)
    }

    /// The place of the operand of this step of `after`.
    pub const fn operand(step: usize) -> usize {
        1 + BEFORE + step
    }

    /// The chain with one more step, and its operands with `right`, if there is room.
    pub fn then<T>(mut self, op: Binary, operands: &mut [T; OPERANDS], right: T) -> Option<Self> {
        let step = self.after.iter().position(Option::is_none)?;
        (self.after[step], operands[Self::operand(step)]) = (Some(op), right);
        Some(self)
    }

    /// The same for a function, which the steps so far then come before.
    pub fn through<T>(self, function: Unary, operands: &mut [T; OPERANDS]) -> Option<Self> {
        (!self.is_slow() && self.after[BEFORE].is_none()).then(|| {
            operands[1..].rotate_left(BEFORE);
            let before = std::array::from_fn(|step| self.after[step]);
            Self { function: Some(function), before, ..Self::new(self.lane) }
        })
    }

    /// # Safety
    /// The tiles hold `extent` valid numbers in dense rows, but those after the first operand may have
    /// a column stride of zero. The output overlaps no operand. If the chain is streamed,
    /// [`crate::streaming::finish`] must follow.
    pub unsafe fn run(&self, work: &Work) {
        let ops = self.before.iter().chain(&self.after);
        let mut links =
            Links { steps: [Link::End; BEFORE + AFTER], divisor: None, streamed: self.streamed };
        for ((link, &op), &operand) in links.steps.iter_mut().zip(ops).zip(&work.operands[1..]) {
            *link = Link::new(op, operand);
        }
        if let Some(step) = self.before.iter().rposition(Option::is_some)
            && let (Link::DivideOne, by @ Tile { row_stride: 0, .. }) = (links.steps[step], work.operands[1 + step])
            // SAFETY: a chain with a function is of f32, and this operand is one number.
            && let Some(divisor) = Divisor::new(level(), unsafe { *by.start.cast() })
        {
            (links.steps[step], links.divisor) = (Link::End, Some(divisor));
        }
        // SAFETY: passed on from the caller.
        unsafe {
            match self.function {
                None if self.lane == DType::F64 => run::<Doubles>(&links, work),
                None => run::<Singles>(&links, work),
                Some(Unary::Erf) => run::<Erf>(&links, work),
                Some(Unary::Exp) => run::<Exp>(&links, work),
                Some(Unary::Sigmoid) => run::<Sigmoid>(&links, work),
                Some(_) => run::<Tanh>(&links, work),
            }
        }
    }
}

/// A chain's type and function.
trait Kind {
    type Number: Vectored;
    const HAS_FUNCTION: bool = false;

    /// Of `x`, divided first if there is a divisor.
    #[inline(always)]
    fn function<S: Simd, const N: usize>(
        x: Lanes<S, N, Self::Number>,
        _: Option<&Divisor>,
    ) -> Lanes<S, N, Self::Number> {
        x
    }

    #[inline(always)]
    fn divided<S: Simd, const N: usize>(
        x: Lanes<S, N, Self::Number>,
        by: Self::Number,
    ) -> Lanes<S, N, Self::Number> {
        x / x.all(by)
    }
}

struct Doubles;
struct Singles;

impl Kind for Doubles {
    type Number = f64;
}

impl Kind for Singles {
    type Number = f32;

    #[inline(always)]
    fn divided<S: Simd, const N: usize>(x: Lanes<S, N>, by: f32) -> Lanes<S, N> {
        if N == 1 { x / x.all(by) } else { x.divided_by(by) }
    }
}

macro_rules! functions {
    ($($name:ident $function:path),+) => {$(
        struct $name;

        impl Kind for $name {
            type Number = f32;
            const HAS_FUNCTION: bool = true;

            #[inline(always)]
            fn function<S: Simd, const N: usize>(x: Lanes<S, N>, divisor: Option<&Divisor>) -> Lanes<S, N> {
                let x = if let Some(divisor) = divisor { divisor.divide(x) } else { x };
                let of_half = identity(#[inline(always)] |x| $function(x));
                if N == 8 { x.by_halves(of_half, of_half) } else { $function(x) }
            }
        }
    )+};
}

functions!(
    Erf math::single_erf,
    Exp math::single_exp,
    Sigmoid math::single_sigmoid,
    Tanh math::single_tanh
);

/// # Safety
/// As for [`Chain::run`].
unsafe fn run<K: Kind>(links: &Links, work: &Work) {
    let (cols, lanes) =
        (work.extent[1], level().lanes() * size_of::<f32>() / size_of::<K::Number>());
    let block = lanes * level().vectors();
    // A block takes about as long as a third of its vectors do singly.
    let split = if cols < block || cols % block <= block / 3 { cols / block * block } else { cols };
    // SAFETY: passed on from the caller, and a row has room for each kind of block that is used.
    unsafe {
        if split > 0 {
            with_instructions!(|simd, level, VECTORS| blocks::<_, K, VECTORS>(
                simd,
                level,
                links,
                work,
                0..split
            ));
        }
        if cols < lanes {
            vectorized(
                #[inline(always)]
                |level| blocks::<_, K, 1>(pulp::Scalar, level, links, work, 0..cols),
            );
        } else if split < cols {
            with_instructions!(|simd, level, _VECTORS| blocks::<_, K, 1>(
                simd,
                level,
                links,
                work,
                split..cols
            ));
        }
    }
}

/// Does some columns of each row. The last block reaches back over earlier ones, if need be.
///
/// # Safety
/// As for [`Chain::run`], and the columns up to the last of these hold `N` vectors.
#[inline(always)]
unsafe fn blocks<S: Simd, K: Kind, const N: usize>(
    simd: S,
    level: Level,
    links: &Links,
    work: &Work,
    columns: Range<usize>,
) {
    let (rows, block) = (work.extent[0], Lanes::<S, N, K::Number>::COUNT);
    for row in 0..rows {
        let start =
            |tile: Tile| tile.moved([row, 0], size_of::<K::Number>()).start.cast::<K::Number>();
        let (out, operands) = (start(work.out), work.operands.map(start));
        let fetches = work.fetches.map(start);
        let mut next = columns.start;
        while next < columns.end {
            let col = next.min(columns.end - block);
            next += block;
            for (stream, fetch) in fetches.iter().enumerate() {
                if N == 1 || stream >= work.fetch_count {
                    break;
                }
                prefetch_run(fetch.wrapping_add(col), block);
            }
            // SAFETY: the block lies inside the row, of each operand that has columns.
            let each = identity(
                #[inline(always)]
                |operand: usize| unsafe {
                    Lanes::<S, N, K::Number>::load(simd, level, operands[operand].add(col))
                },
            );
            let mut x = each(0);
            macro_rules! follow {
                ($($link:literal)+) => {'links: {$(
                    // SAFETY: a step's operand has at least one element in each row.
                    let number = identity(#[inline(always)] || unsafe { *operands[1 + $link] });
                    let one = identity(#[inline(always)] || x.all(number()));
                    x = match links.steps[$link] {
                        Link::End => break 'links,
                        Link::AddOne => x + one(),
                        Link::AddEach => x + each(1 + $link),
                        Link::SubtractOne => x - one(),
                        Link::SubtractEach => x - each(1 + $link),
                        Link::MultiplyOne => x * one(),
                        Link::MultiplyEach => x * each(1 + $link),
                        Link::DivideOne => K::divided(x, number()),
                        Link::DivideEach => x / each(1 + $link),
                        Link::MaxOne if number().is_nan() => one(),
                        Link::MaxOne => x.at_least(one()),
                        Link::MaxEach => x.larger(each(1 + $link)),
                        Link::MinOne if number().is_nan() => one(),
                        Link::MinOne => x.at_most(one()),
                        Link::MinEach => x.smaller(each(1 + $link)),
                    };
                )+}};
            }
            if K::HAS_FUNCTION {
                follow!(0 1);
                x = K::function(x, links.divisor.as_ref());
            }
            follow!(2 3 4 5 6);
            // SAFETY: as for the operands, and no vector is longer than a line.
            unsafe {
                let to = out.add(col);
                if N > 1 && links.streamed && to.addr() % LINE_BYTES == 0 {
                    x.stream(to)
                } else {
                    x.store(to)
                }
            }
        }
    }
}

//! Matrix products that are small or have one row. Their time is that of a launch or of reading one
//! operand, so one kernel that also applies the epilogue is quicker than cuBLAS and a second kernel.

use tenrec_core::expr::Expr;
use tenrec_core::layout::{Dim, Dims};
use tenrec_core::{Kind, Layout, Result};

use super::Operands;
use super::grouping::Grouping;
use crate::Call;
use crate::launch::{Launch, MAX_GRID_ROWS};
use crate::memory::WIDEST_ACCESS;
use crate::operand::{Operand, Place, merge_some};
use crate::source::{Setting, Source, Template};
use crate::space::{self, Team};

const THREADS: usize = Template::Dot.threads();
/// cuBLAS is quicker from this many multiplications on.
const MAX_PRODUCTS: usize = 1 << 23;
/// The most steps that a thread takes one after another, which also bounds the rounding error.
const LONGEST_RUN: usize = 128;
/// What a thread's sums may take of shared memory.
const SUM_BYTES: usize = 128;
const MAX_HEIGHT: usize = 8;
const SECTOR_BYTES: usize = 32;

/// How a product is divided among threads. `dot.cu` has the terms.
pub struct ThinDot {
    /// The sum, the epilogue's other inputs, and the output.
    operands: Operands,
    large: Operand,
    small: Operand,
    /// These have the strides of `operands`, then of the large and the small factor.
    kept: Dims,
    rows: Dim,
    /// These have only the factors' strides.
    folded: Dims,
    across: bool,
    width: usize,
    height: usize,
    team: Team,
}

impl ThinDot {
    /// `None` if the product is one for cuBLAS. `rest` is the epilogue's other inputs and the output.
    pub fn plan(
        call: &Call,
        [a, b]: [&Operand; 2],
        (batch, contracted): (usize, usize),
        rest: &[Operand],
    ) -> Option<Self> {
        let (shape, split) = (rest.last()?.shape(), a.shape().len() - contracted);
        let count = |sizes: &[usize]| sizes.iter().product::<usize>();
        let [m, n] = [&shape[batch..split], &shape[split..]].map(count);
        let products = count(shape).saturating_mul(count(&a.shape()[split..]));
        let is_thin = products <= MAX_PRODUCTS || m.min(n) <= 1;
        if !is_thin || a.is_scalar() || b.is_scalar() || a.dtype.kind() == Kind::Complex {
            return None;
        }

        let order = if m > n { [0, 1] } else { [1, 0] };
        let stride = |x: &Operand, axis: usize| x.layout.stride_in(x.shape().len(), axis);
        let sum = Operand {
            place: Place::Scalar([0; 16]),
            dtype: a.dtype.lane(),
            layout: Layout::dense(&[]),
        };
        let operands: Operands = [sum].into_iter().chain(rest.iter().cloned()).collect();
        let kept = (0..shape.len()).map(|axis| {
            let of_factors = match axis {
                _ if axis < batch => [stride(a, axis), stride(b, axis)],
                _ if axis < split => [stride(a, axis), 0],
                _ => [0, stride(b, axis - split + batch + contracted)],
            };
            let mut dim = Dim::of(shape, axis, operands.iter().map(|operand| &operand.layout));
            dim.strides.extend(order.map(|factor| of_factors[factor]));
            dim
        });
        let folded = (0..contracted).map(|axis| {
            let of_factors = [stride(a, split + axis), stride(b, batch + axis)];
            Dim { size: a.shape()[split + axis], strides: order.map(|i| of_factors[i])[..].into() }
        });
        let (kept, folded) = (merge_some(kept, operands.len() + 2), merge_some(folded, 2));
        let [large, small] = order.map(|factor| [a, b][factor].clone());
        Self::divide(call, operands, [large, small], kept, folded)
    }

    fn divide(
        call: &Call,
        operands: Operands,
        [large, small]: [Operand; 2],
        mut kept: Dims,
        mut folded: Dims,
    ) -> Option<Self> {
        let (of_large, unit) = (operands.len(), Dim::unit(operands.len() + 2));
        let shared = (0..kept.len()).filter(|&i| kept[i].strides[of_large] == 0);
        let rows = shared.max_by_key(|&i| kept[i].size).map_or(unit.clone(), |i| kept.remove(i));
        // Neighbouring threads read neighbouring elements of the large factor.
        kept.sort_by_key(|dim| {
            std::cmp::Reverse(dim.strides[of_large].unsigned_abs().wrapping_sub(1))
        });
        folded.sort_by_key(|dim| std::cmp::Reverse(dim.strides[0].unsigned_abs().wrapping_sub(1)));
        if kept.is_empty() {
            kept.push(unit);
        }
        let steps = [kept.last()?.strides[of_large], folded.last()?.strides[0]];
        let across = steps[0] != 0 && steps[0].abs() < steps[1].abs();

        let (inner, step) =
            if across { (kept.last()?, steps[0]) } else { (folded.last()?, steps[1]) };
        let strides = (kept.iter().rev().skip(across.into()).map(|dim| dim.strides[of_large]))
            .chain(folded.iter().rev().skip((!across).into()).map(|dim| dim.strides[0]));
        let fits = alignment(&large, strides.chain([inner.size as isize]));
        // Results that a thread takes together share their elements of the small factor.
        let is_wide = step == 1 && !(across && inner.strides[of_large + 1] != 0);
        let width = if is_wide { fits.min(WIDEST_ACCESS / large.dtype.width()) } else { 1 };
        let results = if across { width } else { 1 };
        let height = (rows.size.next_power_of_two().min(MAX_HEIGHT))
            .min(SUM_BYTES / (results * operands[0].dtype.width()));

        let (teams, steps) = (space::size(&kept) / results, space::size(&folded) * results / width);
        let filling = call.capacity().div_ceil(2 * teams * rows.size.div_ceil(height));
        let members = filling.min(steps.div_ceil(2)).max(steps.div_ceil(LONGEST_RUN / 2));
        let team = if across {
            let side_by_side = SECTOR_BYTES / (width * large.dtype.width());
            Team::spread(members.min(THREADS / side_by_side), THREADS)
        } else {
            Team::along(members.max(steps.div_ceil(4).min(32)), THREADS)
        };
        let fits = steps <= LONGEST_RUN * team.size && rows.size <= MAX_GRID_ROWS * height;
        fits.then_some(Self {
            operands,
            large,
            small,
            kept,
            rows,
            folded,
            across,
            width,
            height,
            team,
        })
    }

    pub fn run(mut self, call: &Call, epilogue: Option<&Expr>) -> Result<()> {
        let wide = self.is_wide();
        let small_packed = self.is_small_packed();
        let results = self.kept.last().expect("an axis").clone();
        let small_step = self.folded.last().expect("an axis").strides[1];
        let inner = if self.across { &mut self.kept } else { &mut self.folded }
            .last_mut()
            .expect("an axis");
        *inner = space::in_groups(inner, self.width);

        let Self { operands, large, small, kept, rows, folded, across, width, height, team } = self;
        let plain = epilogue.is_none().then(|| Expr::identity(operands[0].dtype));
        let expr = epilogue.or(plain.as_ref()).expect("one of them");
        let grouping =
            Grouping { expr, operands: &operands, inputs: operands.len() - 1, axis: &results };
        let mut params = grouping.params();
        params.word(large.address()).word(small.address()).strides(&[small_step]);
        params.count(rows.size).strides(&rows.strides).team(team).space(&kept).space(&folded);
        let source = Source::of(Template::Dot, grouping.single())
            .with("SUM", Setting::Type(operands[0].dtype))
            .with("LARGE", Setting::Type(large.dtype))
            .with("SMALL", Setting::Type(small.dtype))
            .number("SMALL_PACKED", small_packed)
            .number("WIDE", wide)
            .number("KEPT_RANK", kept.len())
            .number("FOLDED_RANK", folded.len())
            .number("ACROSS", across)
            .number("WIDTH", width)
            .number("HEIGHT", height)
            .number("ITEMS", if across { (8 / height).max(4) } else { (4 / height).max(1) });
        let grid = [team.blocks(space::size(&kept), THREADS), rows.size.div_ceil(height)];
        call.queue_watched(Launch { source, grid, params }, grouping.explanation())
    }

    fn is_wide(&self) -> bool {
        let of_factors =
            |dim: &Dim| Dim { size: dim.size, strides: dim.strides[self.operands.len()..].into() };
        let results: Dims = self.kept.iter().chain([&self.rows]).cloned().collect();
        let factors: Dims = results.iter().map(of_factors).collect();
        space::is_wide(&[&results]) || space::is_wide(&[&factors, &self.folded])
    }

    /// Whether the small factor's elements, too, can be loaded `width` at a time.
    fn is_small_packed(&self) -> bool {
        let (inner, outer) = self.folded.split_last().expect("an axis");
        let others = self.kept.iter().chain([&self.rows]).chain(outer);
        let strides = others.map(|dim| dim.strides[dim.strides.len() - 1]);
        !self.across && inner.strides[1] == 1 && alignment(&self.small, strides) >= self.width
    }
}

/// The largest power of two that divides the position of `x` in memory and all the `counts`.
fn alignment(x: &Operand, counts: impl Iterator<Item = isize>) -> usize {
    let bits =
        counts.fold(x.address() as usize / x.dtype.width(), |bits, count| bits | count as usize);
    1 << bits.trailing_zeros()
}

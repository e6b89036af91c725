//! Folds that are quicker by another method, or in two stages.

use smallvec::SmallVec;
use tenrec_core::expr::{Expr, Fold};
use tenrec_core::layout::Strides;
use tenrec_core::{Array, Axes, Layout, Result, Shape, Spec};

use super::all_pairs::AllPairs;
use super::inner_products::InnerProducts;
use super::short_rows::ShortRows;
use super::{Prepared, narrow};
use crate::groups::Groups;
use crate::stencil::{self, Stencil};
use crate::workers::Workers;

const LEAST_ELEMENTS: usize = 1 << 13;
/// So many adjoining elements are worth a loop of their own.
const LONG_RUN: usize = 32;
/// The sums of windows' columns take no more than this, or a seventh of what the windows lie in.
const MOST_SUMS_BYTES: usize = 4 << 20;

pub enum Shortcut<'a> {
    Stencil(Stencil<'a>),
    /// A stencil for each position along these axes.
    Stencils(Axes),
    InnerProducts(InnerProducts<'a>),
    AllPairs(AllPairs<'a>),
    ShortRows(ShortRows),
    /// Each place in a group is summed by itself first.
    Groups(Groups<'a>),
    /// Likewise each column of windows that adjoin along this axis.
    Columns(usize),
    Narrow(Fold),
}

impl<'a> Shortcut<'a> {
    pub fn find(
        expr: &Expr,
        shape: &'a [usize],
        fold: Fold,
        args: &'a [Array],
        out: &'a Array,
    ) -> Option<Self> {
        if fold != Fold::Sum {
            let suits = fold != Fold::Product
                && narrow::keeps_order(expr)
                && args[0].size() >= LEAST_ELEMENTS;
            return suits.then_some(Self::Narrow(fold));
        }
        let stencil = Stencil::find(expr, shape, args, out).map(Self::Stencil);
        let groups = || Groups::find(shape, args.iter().chain([out]));
        let is_large = shape.iter().product::<usize>() >= LEAST_ELEMENTS;
        let short_rows = || is_large.then(|| ShortRows::find(expr, shape, args, out)).flatten();
        stencil
            .or_else(|| stencil::far_axes(expr, shape, args, out).map(Self::Stencils))
            .or_else(|| InnerProducts::find(expr, shape, args, out).map(Self::InnerProducts))
            .or_else(|| AllPairs::find(expr, shape, args, out).map(Self::AllPairs))
            .or_else(|| groups().map(Self::Groups))
            .or_else(|| short_rows().map(Self::ShortRows))
            .or_else(|| window_columns(shape, args, out).map(Self::Columns))
    }

    /// # Safety
    /// As for [`super::run`], with the arguments that it was found for.
    pub unsafe fn run(
        &self,
        workers: &Workers,
        expr: &Expr,
        shape: &[usize],
        args: &[Array],
        out: &Array,
    ) -> Result<()> {
        let allocate = |shape: &[usize]| workers.cx.allocate(&Spec::new(out.dtype(), shape)?);
        // SAFETY: passed on from the caller. The first stage's sums are new, and the views show the
        // arguments' own elements.
        unsafe {
            let sums = match self {
                Self::Stencil(stencil) => return stencil.run(workers),
                Self::InnerProducts(products) => return products.run(workers),
                Self::AllPairs(pairs) => return pairs.run(workers),
                Self::ShortRows(rows) => return rows.run(workers),
                &Self::Narrow(fold) => return narrow::run(workers, expr, shape, fold, args, out),
                Self::Stencils(far) => {
                    let own = |axis: usize| if far.contains(&axis) { 1 } else { shape[axis] };
                    let sizes = || far.iter().map(|&axis| shape[axis]);
                    let space: Shape = sizes().chain((0..shape.len()).map(own)).collect();
                    let view = |arg: &Array| {
                        let axes = far.iter().copied().chain(0..shape.len());
                        let strides = axes.map(|axis| arg.layout().stride_in(shape.len(), axis));
                        arg.strided(&space, &strides.collect::<Strides>())
                    };
                    let args: SmallVec<[Array; 2]> = args.iter().map(view).collect();
                    let sums =
                        allocate(&sizes().chain(out.shape().iter().copied()).collect::<Shape>())?;
                    super::run(workers, expr, &space, Fold::Sum, &args, &sums)?;
                    sums
                }
                &Self::Columns(axis) => {
                    // With that axis last, whole rows of windows are added at once.
                    let windows = [moved_last(&args[0], axis)];
                    let sums = allocate(&[out.shape(), &[shape[axis]]].concat())?;
                    super::run(workers, expr, windows[0].shape(), Fold::Sum, &windows, &sums)?;
                    return super::join(workers, Fold::Sum, &sums, &moved_last(out, axis));
                }
                Self::Groups(groups) => {
                    let args = groups.repeat(workers, args)?;
                    let add = |to: &Array| {
                        Prepared::new(expr, shape, Fold::Sum, &args, to).run(workers, &args, to)
                    };
                    if !groups.parts(out) {
                        return add(out);
                    }
                    let sums = allocate(&groups.repeated_shape(out))?;
                    add(&sums)?;
                    sums
                }
            };
            super::join(workers, Fold::Sum, &sums, out)
        }
    }
}

/// The short, dense axis of windows that have several rows and lie side by side, as a pool's do with
/// channels first.
fn window_columns(shape: &[usize], args: &[Array], out: &Array) -> Option<usize> {
    let [windows] = args else { return None };
    if windows.shape() != shape
        || out.shape().len() != shape.len()
        || windows.size() < LEAST_ELEMENTS
    {
        return None;
    }
    let (strides, is_summed) = (&windows.layout().strides, |axis: usize| out.shape()[axis] == 1);
    let axes = (0..shape.len()).filter(|&axis| shape[axis] > 1);
    let axis = axes.clone().find(|&axis| is_summed(axis) && strides[axis] == 1)?;
    let along =
        axes.clone().find(|&other| !is_summed(other) && strides[other] == shape[axis] as isize)?;
    let (rows, sums_bytes) = (windows.size() / out.size() / shape[axis], out.bytes() * shape[axis]);
    let suits = (3..LONG_RUN).contains(&shape[axis])
        && shape[along] * shape[axis] >= LONG_RUN
        && rows >= 3
        && sums_bytes <= MOST_SUMS_BYTES.max(stencil::span(windows) * out.dtype().width() / 7);
    suits.then_some(axis)
}

/// The array with one more axis, which takes the place of `axis`.
fn moved_last(array: &Array, axis: usize) -> Array {
    let Layout { mut shape, mut strides, .. } = array.layout().clone();
    shape.push(shape[axis]);
    strides.push(strides[axis]);
    shape[axis] = 1;
    // SAFETY: these are the array's own elements.
    unsafe { array.strided(&shape, &strides) }
}

//! Setting up a small kernel takes longer than running it, so one that is run again does that once.

use smallvec::SmallVec;
use tenrec_core::layout::Strides;
use tenrec_core::{Array, Kernel, Memo, Result, Routine};

use crate::workers::Workers;
use crate::{arg_extreme, dot, indexing, map, reduce};

/// All that follows from a kernel and the specs and strides of its arrays.
pub enum Setup {
    Routine(Routine),
    Map(map::Prepared),
    Reduce(reduce::Prepared),
}

impl Setup {
    pub fn new(kernel: &Kernel, args: &[Array], outs: &[Array]) -> Option<Self> {
        match kernel {
            Kernel::Map { expr, shape } => map::set_up(expr, shape, args, outs),
            Kernel::Reduce { expr, shape, fold, .. } => {
                reduce::set_up(expr, shape, *fold, args, &outs[0])
            }
            Kernel::Gather(how) => indexing::Single::find(how, args, &outs[0]).map(Self::Routine),
            &Kernel::ArgExtreme { largest, last_tie } => {
                arg_extreme::routine(largest, last_tie, &args[0]).map(Self::Routine)
            }
            &Kernel::Dot { batch, contracted, epilogue: None } => {
                dot::short::routine([batch, contracted], args).map(Self::Routine)
            }
            _ => None,
        }
    }

    /// What `set_up` gave in the first run, unless the arguments now have other strides.
    #[inline(always)]
    pub fn kept<'a>(
        memo: &'a Memo,
        args: &[Array],
        set_up: impl FnOnce() -> Option<Self>,
    ) -> Option<&'a Self> {
        let strides = || args.iter().map(|arg| &arg.layout().strides);
        let kept =
            memo.get_or_init(|| Box::new((set_up(), strides().cloned().collect::<Vec<_>>())));
        let (setup, first) = kept.downcast_ref::<(Option<Self>, Vec<Strides>)>()?;
        setup.as_ref().filter(|_| strides().zip(first).all(|(now, first)| now.iter().eq(first)))
    }

    /// `None` if the kernel has to be launched after all.
    ///
    /// # Safety
    /// As for [`tenrec_core::Device::launch`], with arrays like those that it was set up for.
    pub unsafe fn run(
        &self,
        workers: &Workers,
        args: &[Array],
        outs: &[Array],
    ) -> Option<Result<()>> {
        // SAFETY: passed on from the caller.
        unsafe {
            match self {
                Self::Routine(routine) => {
                    let mut addresses = SmallVec::<[_; 8]>::new();
                    args.iter().chain(outs).for_each(|array| addresses.push(array.address()));
                    routine.run(&addresses).then_some(Ok(()))
                }
                Self::Map(map) => Some(map.run(workers, args, outs)),
                Self::Reduce(fold) => Some(fold.run(workers, args, &outs[0])),
            }
        }
    }
}

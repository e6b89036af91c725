//! The process that called a NIF: how long it may be kept, whether it lives, and what it is told.

use std::cell::{Cell, OnceCell, RefCell};
use std::hash::BuildHasher;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use rustc_hash::FxBuildHasher;
use rustler::schedule::consume_timeslice;
use rustler::{Atom, Encoder, Env, Term};
use tenrec_core::{Array, Context, Error, ErrorKind, Graph, Result};

use crate::alarm::Busy;
use crate::devices::{Hosted, Queue, Stream};
use crate::handle::{Handle, Slot};
use crate::seats::{Role, Seat, long_work_is_running};
use crate::terms::{atom, atoms};
use crate::trials::{self, Timing};

/// Nanoseconds of estimated work that may run on a normal scheduler.
pub const INLINE_BUDGET: f64 = 200_000.0;
/// Work up to this long does not wait behind longer work.
const BRIEF_BUDGET: f64 = 10_000_000.0;
/// A hundredth of a process's time slice.
const PERCENT: f64 = 10_000.0;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Inline,
    Aside,
    Dirty,
}

pub struct Caller<'a> {
    pub env: Env<'a>,
    place: Place,
    spent: Cell<f64>,
    budget: Cell<f64>,
    /// When a trial is given up.
    deadline: Cell<Option<Instant>>,
    seat: Cell<Option<Seat>>,
    stream: Cell<Option<Role>>,
    pid: OnceCell<usize>,
    /// Operands that came from other processes.
    borrowed: RefCell<Vec<&'a Handle>>,
    hosted: RefCell<Hosted>,
}

/// Defines a NIF for each kind of scheduler. The first two may answer `:aside` or `:heavy`,
/// having done nothing, to ask for the second or the third.
macro_rules! scheduled {
    ($inline:ident, $aside:ident, $dirty:ident: $work:ident($($arg:ident),+)) => {
        #[rustler::nif]
        fn $inline<'a>(env: rustler::Env<'a>, $($arg: Term<'a>),+) -> Term<'a> {
            $crate::caller::inline(env, |caller| $work(caller, $($arg),+))
        }

        #[rustler::nif(schedule = "DirtyIo")]
        fn $aside<'a>(env: rustler::Env<'a>, $($arg: Term<'a>),+) -> Term<'a> {
            $crate::caller::aside(env, |caller| $work(caller, $($arg),+))
        }

        #[rustler::nif(schedule = "DirtyCpu")]
        fn $dirty<'a>(env: rustler::Env<'a>, $($arg: Term<'a>),+) -> Term<'a> {
            $crate::caller::dirty(env, |caller| $work(caller, $($arg),+))
        }
    };
}
pub(crate) use scheduled;

/// Runs `work` on a normal scheduler, if it turns out to belong there.
pub fn inline<'a>(env: Env<'a>, work: impl FnOnce(&Caller<'a>) -> Result<Term<'a>>) -> Term<'a> {
    let caller = Caller::new(env, Place::Inline, INLINE_BUDGET);
    let answer = caller.answer(work);
    if let Some(deadline) = caller.deadline.get() {
        trials::end(Instant::now() >= deadline);
    }
    if (PERCENT..=caller.budget.get()).contains(&caller.spent.get()) {
        consume_timeslice(env, (caller.spent.get() / PERCENT).min(100.0) as i32);
    }
    answer
}

/// Runs `work` on a dirty IO scheduler, if there is a seat for it.
pub fn aside<'a>(env: Env<'a>, work: impl FnOnce(&Caller<'a>) -> Result<Term<'a>>) -> Term<'a> {
    let _busy = Busy::begin();
    Caller::new(env, Place::Aside, 0.0).answer(work)
}

/// Runs `work` on a dirty scheduler, however long it is.
pub fn dirty<'a>(env: Env<'a>, work: impl FnOnce(&Caller<'a>) -> Result<Term<'a>>) -> Term<'a> {
    let _busy = Busy::begin();
    Caller::new(env, Place::Dirty, BRIEF_BUDGET).answer(work)
}

impl<'a> Caller<'a> {
    fn new(env: Env<'a>, place: Place, budget: f64) -> Self {
        let (spent, deadline, seat, stream, pid, borrowed, hosted) = Default::default();
        Self {
            env,
            place,
            spent,
            budget: budget.into(),
            deadline,
            seat,
            stream,
            pid,
            borrowed,
            hosted,
        }
    }

    /// Announces work of about `nanos`. Too much for this scheduler cancels the call, so this
    /// must come before anything that cannot be done twice.
    pub fn spend(&self, nanos: f64) -> Result<()> {
        self.spent.set(self.spent.get() + nanos);
        if self.spent.get() <= self.budget.get() { Ok(()) } else { self.raise_budget() }
    }

    /// Offers a graph for a trial. It must run on the CPU, and be safe to run twice.
    pub fn try_inline(&self, graph: &Graph, nanos: f64) {
        if self.place == Place::Inline
            && nanos >= trials::SHORTEST
            && let Some(budget) = trials::budget(graph, self.spent.get() + nanos)
        {
            self.begin_trial(budget);
        }
    }

    /// Whether work of about `nanos` could get a trial by its timing.
    pub fn may_try(&self, nanos: f64, timing: &Timing) -> bool {
        timing.applies_to(nanos) && self.stream.get().is_none()
    }

    /// Offers work of about `nanos` for a trial, by how long it has just taken, and returns whether
    /// that was short enough.
    pub fn try_inline_again(&self, nanos: f64, timing: &Timing) -> bool {
        let is_promising = self.may_try(nanos, timing) && timing.is_promising();
        if is_promising && self.place == Place::Inline {
            self.begin_trial(nanos + INLINE_BUDGET);
        }
        is_promising
    }

    fn begin_trial(&self, budget: f64) {
        if let (None, Some(deadline)) = (self.stream.get(), trials::deadline()) {
            self.budget.set(budget);
            self.deadline.set(Some(deadline));
        }
    }

    fn raise_budget(&self) -> Result<()> {
        let unlimited = |role| Some((Seat::take(role)?, f64::INFINITY));
        let brief = || Some((self.is_brief().then(|| Seat::take(Role::Brief))??, BRIEF_BUDGET));
        let granted = match self.place {
            Place::Inline => None,
            Place::Aside => self.stream.get().and_then(unlimited).or_else(brief),
            Place::Dirty => unlimited(Role::Long),
        };
        let (seat, budget) = granted.ok_or_else(Error::cancelled)?;
        self.seat.set(Some(seat));
        self.budget.set(budget);
        Ok(())
    }

    fn is_brief(&self) -> bool {
        self.spent.get() <= BRIEF_BUDGET
    }

    /// Where work that was refused here should go.
    fn elsewhere(&self) -> Atom {
        let passes = || self.stream.get().is_some() || self.is_brief() && long_work_is_running();
        if self.place == Place::Inline && passes() { atoms::aside() } else { atoms::heavy() }
    }

    /// Says which stream the work is for. This must come before it is announced.
    pub fn work_for(&self, stream: Option<&Stream>) {
        self.stream.set(stream.map(|stream| Role::Stream(stream.address())));
    }

    /// A number for the process. A pid's bits cannot be read, but they can be hashed.
    pub fn pid(&self) -> usize {
        let term = || self.env.pid().encode(self.env).as_c_arg();
        *self.pid.get_or_init(|| FxBuildHasher.hash_one(term()) as usize)
    }

    /// The array of an operand.
    pub fn open(&self, handle: &'a Handle) -> Result<Array> {
        self.borrow(handle).read().live_array()
    }

    #[inline(always)]
    pub fn borrow(&self, handle: &'a Handle) -> &'a Slot {
        if handle.is_new_to(self.pid()) {
            self.borrowed.borrow_mut().push(handle);
        }
        handle.slot()
    }

    /// The bytes of the operands that this process got from others, and has not yet been told of.
    pub fn borrowed_bytes(&self) -> usize {
        let mut borrowed = self.borrowed.borrow_mut();
        std::iter::from_fn(|| borrowed.pop()).map(|handle| handle.lend(self.pid())).sum()
    }

    /// Announces work that may wait, as anything on a GPU may.
    pub fn block(&self) -> Result<()> {
        self.spend(f64::INFINITY)
    }

    pub fn on<R>(&self, queue: Queue, work: impl FnOnce(&Context) -> Result<R>) -> Result<R> {
        // SAFETY: the closure is neither Send nor Sync, so it runs on the thread that owns `env`.
        let alive =
            || unsafe { rustler::sys::enif_is_current_process_alive(self.env.as_c_arg()) != 0 };
        let (deadline, is_dirty) = (self.deadline.get(), self.place != Place::Inline);
        let wanted =
            || deadline.map_or_else(|| !is_dirty || alive(), |deadline| Instant::now() < deadline);
        let may_block = is_dirty || deadline.is_some() && matches!(queue, Queue::Cpu(_));
        queue.visit(may_block, &mut self.hosted.borrow_mut(), |device| {
            work(&Context { device, wanted: &wanted, may_block })
        })
    }

    /// Failures become `{:error, kind, op | nil, message}`. If a GPU left some kernels to the CPU,
    /// success becomes `{:hosted, [{op, bytes}], answer}`.
    fn answer(&self, work: impl FnOnce(&Self) -> Result<Term<'a>>) -> Term<'a> {
        let (kind, op, message) = match catch_unwind(AssertUnwindSafe(|| work(self))) {
            Ok(Ok(term)) if self.hosted.borrow().is_empty() => return term,
            Ok(Ok(term)) => {
                let named =
                    self.hosted.take().into_iter().map(|(op, bytes)| (atom(self.env, op), bytes));
                return (atoms::hosted(), named.collect::<Vec<_>>(), term).encode(self.env);
            }
            Ok(Err(Error { kind, op, message })) => {
                let kind = match kind {
                    ErrorKind::Cancelled if self.place != Place::Dirty => {
                        return self.elsewhere().encode(self.env);
                    }
                    ErrorKind::Cancelled => atoms::cancelled(),
                    ErrorKind::Argument => atoms::argument(),
                    ErrorKind::Arithmetic => atoms::arithmetic(),
                    ErrorKind::OutOfMemory => atoms::out_of_memory(),
                    ErrorKind::Device => atoms::device(),
                };
                (kind, op, message)
            }
            Err(payload) => {
                let text = payload.downcast_ref::<String>().map(String::as_str);
                let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
                (atoms::panic(), None, text.unwrap_or("no message").to_owned())
            }
        };
        (atoms::error(), kind, op, message).encode(self.env)
    }
}

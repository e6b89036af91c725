//! The process that called a NIF: how long it may be kept, whether it lives, and what it is told.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustler::schedule::consume_timeslice;
use rustler::{Encoder, Env, Term};
use tenrec_core::{Context, Error, ErrorKind, Result};

use crate::devices::{Hosted, Queue};
use crate::terms::{atom, atoms};

/// Nanoseconds of estimated work that may run on a normal scheduler.
const INLINE_BUDGET: f64 = 200_000.0;
/// A hundredth of a process's time slice.
const PERCENT: f64 = 10_000.0;

pub struct Caller<'a> {
    pub env: Env<'a>,
    dirty: bool,
    spent: Cell<f64>,
    hosted: RefCell<Hosted>,
}

/// Runs `work` on a normal scheduler. Answers `:heavy` if it turns out not to belong there.
pub fn inline<'a>(env: Env<'a>, work: impl FnOnce(&Caller<'a>) -> Result<Term<'a>>) -> Term<'a> {
    let caller = Caller { env, dirty: false, spent: Cell::new(0.0), hosted: RefCell::default() };
    let answer = caller.answer(work);
    if (PERCENT..=INLINE_BUDGET).contains(&caller.spent.get()) {
        consume_timeslice(env, (caller.spent.get() / PERCENT) as i32);
    }
    answer
}

/// Runs `work` on a dirty scheduler.
pub fn dirty<'a>(env: Env<'a>, work: impl FnOnce(&Caller<'a>) -> Result<Term<'a>>) -> Term<'a> {
    Caller { env, dirty: true, spent: Cell::new(0.0), hosted: RefCell::default() }.answer(work)
}

impl<'a> Caller<'a> {
    /// Announces work of about `nanos`. On a normal scheduler, too much of it cancels the call,
    /// so this must come before anything that cannot be done twice.
    pub fn spend(&self, nanos: f64) -> Result<()> {
        self.spent.set(self.spent.get() + nanos);
        if self.dirty || self.spent.get() <= INLINE_BUDGET {
            Ok(())
        } else {
            Err(Error::cancelled())
        }
    }

    /// Announces work that may wait, as anything on a GPU may.
    pub fn block(&self) -> Result<()> {
        self.spend(f64::INFINITY)
    }

    pub fn on<R>(&self, queue: Queue, work: impl FnOnce(&Context) -> Result<R>) -> Result<R> {
        // SAFETY: the closure is neither Send nor Sync, so it runs on the thread that owns `env`.
        let alive =
            || unsafe { rustler::sys::enif_is_current_process_alive(self.env.as_c_arg()) != 0 };
        queue.visit(self.dirty, &mut self.hosted.borrow_mut(), |device| {
            work(&Context { device, wanted: &|| !self.dirty || alive(), may_block: self.dirty })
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
                    ErrorKind::Cancelled if !self.dirty => return atoms::heavy().encode(self.env),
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

//! Jobs that wait for each other, shared among threads that stay awake until all are done.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError};

use crate::Failure;

struct Agenda<J> {
    /// In the order of their ranks.
    waiting: VecDeque<(usize, J)>,
    /// The first failure or panic, which stops all threads.
    outcome: std::thread::Result<Result<(), Failure>>,
}

/// Gives the first job that `is_ready` to `advance`, which returns it if it has to wait again.
/// A job may only wait for earlier ones.
pub fn work_through<J: Send>(
    mut jobs: impl Iterator<Item = J>,
    threads: usize,
    is_ready: impl Fn(&J) -> bool + Sync,
    advance: impl Fn(J) -> Result<Option<J>, Failure> + Sync,
) -> Result<(), Failure> {
    if threads == 1 {
        return jobs.try_for_each(|job| advance(job).map(|rest| assert!(rest.is_none())));
    }
    let waiting: VecDeque<_> = jobs.enumerate().collect();
    let helpers = threads.min(waiting.len()).saturating_sub(1);
    let shared = Mutex::new(Agenda { waiting, outcome: Ok(Ok(())) });
    let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
    let work = || {
        loop {
            let mut agenda = lock();
            if agenda.waiting.is_empty() || !matches!(agenda.outcome, Ok(Ok(()))) {
                return;
            }
            let ready = agenda.waiting.iter().position(|(_, job)| is_ready(job));
            let next = ready.and_then(|i| agenda.waiting.remove(i));
            drop(agenda);
            let Some((rank, job)) = next else {
                std::thread::yield_now();
                continue;
            };
            match catch_unwind(AssertUnwindSafe(|| advance(job))) {
                Ok(Ok(None)) => {}
                Ok(Ok(Some(job))) => {
                    let waiting = &mut lock().waiting;
                    waiting
                        .insert(waiting.partition_point(|&(other, _)| other < rank), (rank, job));
                }
                failed => lock().outcome = failed.map(|result| result.map(drop)),
            }
        }
    };
    rayon::scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(|_| work()));
        work();
    });
    let Agenda { outcome, .. } = shared.into_inner().unwrap_or_else(PoisonError::into_inner);
    outcome.unwrap_or_else(|payload| resume_unwind(payload))
}

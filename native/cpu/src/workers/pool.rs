//! A rayon pool whose threads help the calling thread, which does not wait for them to wake.

use std::hint::spin_loop;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tenrec_core::{Context, Error, ErrorKind, Result, ensure};

use super::cores::CallersCore;
use super::forecast::{Forecast, Span};
use super::job::{Job, Task};

pub const MAX_THREADS: usize = 1024;
/// A helper looks for more work this long before it sleeps. A program's kernels follow each
/// other more closely than that, and waking a thread takes longer than many of them run.
pub(super) const LINGER: Duration = Duration::from_micros(200);

/// After this long, a waiting thread lets others, such as the BEAM's schedulers, have its core.
const SPIN: Duration = Duration::from_micros(5);

pub struct Pool {
    threads: usize,
    /// Started on first use.
    rayon: OnceCell<ThreadPool>,
    board: Arc<Board>,
    pub(super) forecast: Forecast,
}

#[derive(Default)]
struct Board {
    notices: Mutex<Vec<Notice>>,
    /// The free seats of all notices, readable without the lock.
    vacancies: AtomicUsize,
    /// Helpers that are working, lingering or about to wake.
    awake: AtomicUsize,
    callers_core: CallersCore,
}

/// A job that wants helpers. Seat 0 is its caller's.
struct Notice {
    job: usize,
    /// The kernel that the job is part of.
    kernel: usize,
    next_seat: usize,
    free_seats: usize,
    coming: Span,
}

impl Pool {
    pub fn new(threads: usize) -> Result<Self> {
        ensure!(
            (1..=MAX_THREADS).contains(&threads),
            "threads must be from 1 to {MAX_THREADS}, got {threads}"
        );
        Ok(Self {
            threads,
            rayon: OnceCell::new(),
            board: Arc::default(),
            forecast: Forecast::default(),
        })
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub(super) fn is_awake(&self) -> bool {
        self.board.awake.load(Relaxed) > 0
    }

    fn rayon(&self) -> Result<&ThreadPool> {
        let builder = || {
            ThreadPoolBuilder::new()
                .num_threads(self.threads)
                .thread_name(|i| format!("tenrec-{i}"))
        };
        let pool = self.rayon.get_or_try_init(|| builder().build());
        pool.map_err(|cause| {
            Error::new(ErrorKind::Device, format!("cannot start worker threads: {cause}"))
        })
    }

    pub(super) fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> Result<R> {
        Ok(self.rayon()?.install(work))
    }

    pub(super) fn run(
        &self,
        cx: &Context,
        count: usize,
        threads: usize,
        task: Task,
        coming: Span,
    ) -> Result<()> {
        if threads <= 1 {
            return (0..count).try_for_each(|i| cx.check_wanted().and_then(|()| task(i)));
        }
        let (rayon, board) = (self.rayon()?, &self.board);
        let job = Job::new(task, count, threads);
        let kernel = std::ptr::from_ref(cx) as usize;
        board.callers_core.claim();
        board.post(&job, kernel, threads - 1, coming);
        self.wake(rayon, threads - 1);
        job.work(0, || cx.check_wanted());
        board.close(&job, || board.take_a_seat(|notice| notice.kernel == kernel));
        job.outcome()
    }

    /// Sees to it that so many helpers are awake.
    fn wake(&self, rayon: &ThreadPool, helpers: usize) {
        while self.board.enlist(helpers) {
            let (board, most) = (self.board.clone(), self.threads - 1);
            rayon.spawn(move || board.help(most));
        }
    }

    /// Runs a job from within a task of `kernel`, with the help of such threads as are idle.
    pub(super) fn offer(
        &self,
        kernel: usize,
        job: Job,
        helpers: usize,
        own: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        self.board.post(&job, kernel, helpers, Span::default());
        if let Some(rayon) = self.rayon.get() {
            self.wake(rayon, helpers);
        }
        job.work_with(0, || Ok(()), own);
        self.board.close(&job, || None);
        job.outcome()
    }
}

impl Board {
    fn notices(&self) -> MutexGuard<'_, Vec<Notice>> {
        self.notices.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// [`Board::close`] must follow before the job moves.
    fn post(&self, job: &Job, kernel: usize, free_seats: usize, coming: Span) {
        let mut notices = self.notices();
        notices.push(Notice {
            job: std::ptr::from_ref(job) as usize,
            kernel,
            next_seat: 1,
            free_seats,
            coming,
        });
        self.vacancies.fetch_add(free_seats, SeqCst);
    }

    /// Takes the job's notice down, and waits for its helpers.
    fn close(&self, job: &Job, meanwhile: impl Fn() -> Option<()>) {
        let address = std::ptr::from_ref(job) as usize;
        for notice in self.notices().extract_if(.., |notice| notice.job == address) {
            self.vacancies.fetch_sub(notice.free_seats, Relaxed);
        }
        let since = Instant::now();
        while job.helpers.load(Acquire) > 0 {
            if meanwhile().is_none() {
                pause(since);
            }
        }
    }

    /// Counts one more helper as awake, unless `most` are.
    fn enlist(&self, most: usize) -> bool {
        self.awake.fetch_update(SeqCst, SeqCst, |awake| (awake < most).then_some(awake + 1)).is_ok()
    }

    /// `most` is how many helpers the pool has.
    fn help(&self, most: usize) {
        let mut last_move = None;
        loop {
            let mut idle_since = Instant::now();
            while idle_since.elapsed() < LINGER {
                self.callers_core.avoid(&mut last_move);
                if self.take_a_seat(|_| true).is_some() {
                    idle_since = Instant::now();
                }
                pause(idle_since);
            }
            // A job that was posted since the last look counts on this helper, and woke no other.
            self.awake.fetch_sub(1, SeqCst);
            if self.vacancies.load(SeqCst) == 0 || !self.enlist(most) {
                return;
            }
        }
    }

    fn take_a_seat(&self, suits: impl Fn(&Notice) -> bool) -> Option<()> {
        if self.vacancies.load(Relaxed) == 0 {
            return None;
        }
        let mut notices = self.notices.try_lock().ok()?;
        let notice = notices.iter_mut().find(|notice| notice.free_seats > 0 && suits(notice))?;
        // SAFETY: a job outlives its notice, and after that waits for `helpers` to fall to zero.
        let job = unsafe { &*(notice.job as *const Job) };
        job.helpers.fetch_add(1, Relaxed);
        let (seat, seats, coming) =
            (notice.next_seat, notice.next_seat + notice.free_seats, notice.coming);
        (notice.next_seat, notice.free_seats) = (seat + 1, notice.free_seats - 1);
        self.vacancies.fetch_sub(1, Relaxed);
        drop(notices);
        job.work(seat, || Ok(()));
        job.helpers.fetch_sub(1, Release);
        coming.fetch_share(seat, seats, || self.vacancies.load(Relaxed) == 0);
        Some(())
    }
}

fn pause(waiting_since: Instant) {
    if waiting_since.elapsed() < SPIN { spin_loop() } else { std::thread::yield_now() }
}

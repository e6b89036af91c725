//! Launches of a program that are held back, to go to the driver together.
//!
//! The batch belongs to the stream and not to a call. Anything else that is put on the stream, by
//! any thread, flushes it first, so the order of work is always that in which it was asked for.

use cudarc::driver::sys::CUstream;
use tenrec_core::{Error, Memo, Result};

use crate::command::Command;
use crate::replay::Replays;

/// A batch ends after this many nodes of a program, so that the GPU starts on it soon.
const STRETCH: usize = 64;
/// The same, for a loop that lies within one stretch or a node of many launches.
const MAX_LAUNCHES: usize = 128;

/// A node of a program, known by the address of its memo. Neighbours' memos are neighbours.
#[derive(Clone, Copy, Default)]
pub struct Site(pub usize);

impl Site {
    pub fn of(memo: &Memo) -> Self {
        Self(std::ptr::from_ref(memo).addr())
    }

    fn stretch(self) -> usize {
        self.0 / (STRETCH * size_of::<Memo>())
    }
}

#[derive(Default)]
pub struct Batch {
    start: Site,
    commands: Vec<Command>,
    pub replays: Replays,
    /// How many flushes have failed, and the last one's error. The thread that flushes may not be
    /// the one whose launches are lost.
    failures: Option<(usize, Error)>,
}

impl Batch {
    /// Whether a launch from `site` can join those that are held.
    pub fn continues_at(&self, site: Site) -> bool {
        (1..MAX_LAUNCHES).contains(&self.commands.len()) && self.start.stretch() == site.stretch()
    }

    pub fn hold(&mut self, site: Site, command: Command) {
        if self.commands.is_empty() {
            self.start = site;
        }
        self.commands.push(command);
    }

    pub fn flush(&mut self, stream: CUstream) -> Result<()> {
        if self.commands.is_empty() {
            return Ok(());
        }
        let outcome = self.replays.launch(self.start.0, &self.commands, stream);
        self.commands.clear();
        outcome.inspect_err(|error| self.failures = Some((self.failures() + 1, error.clone())))
    }

    pub fn failures(&self) -> usize {
        self.failures.as_ref().map_or(0, |(count, _)| *count)
    }

    /// Fails if a flush has, since there were `before` failures.
    pub fn check_since(&self, before: usize) -> Result<()> {
        match &self.failures {
            Some((count, error)) if *count > before => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

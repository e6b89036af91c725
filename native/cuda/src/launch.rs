//! A kernel's parameters, and its launch.

use smallvec::{SmallVec, smallvec};
use tenrec_core::{Device, Result, ensure};

use crate::Call;
use crate::command::Command;
use crate::faults::{Explanation, Slot};
use crate::source::Source;

/// What every supported GPU and driver can pass to a kernel.
const MAX_PARAMETER_BYTES: usize = 4096;
pub const MAX_GRID_ROWS: usize = 65535;

/// The words of a kernel's `Params` struct, in order.
#[derive(Clone, Default, PartialEq)]
pub struct Params(SmallVec<[u64; 48]>);

impl Params {
    /// For a struct that starts with a `FaultSlot`, which is null unless the launch is watched.
    pub fn with_fault_slot() -> Self {
        Self(SmallVec::from_slice(&[0, 0]))
    }

    pub fn words(&self) -> &[u64] {
        &self.0
    }

    pub fn word(&mut self, word: u64) -> &mut Self {
        self.0.push(word);
        self
    }

    pub fn count(&mut self, count: usize) -> &mut Self {
        self.word(count as u64)
    }

    pub fn counts(&mut self, counts: &[usize]) -> &mut Self {
        counts.iter().fold(self, |params, &count| params.count(count))
    }

    pub fn strides(&mut self, strides: &[isize]) -> &mut Self {
        strides.iter().fold(self, |params, &stride| params.word(stride as u64))
    }

    /// Two u32 fields.
    pub fn halves(&mut self, first: u32, second: u32) -> &mut Self {
        self.word(u64::from(second) << 32 | u64::from(first))
    }
}

pub struct Launch {
    pub source: Source,
    /// Blocks along x and y.
    pub grid: [usize; 2],
    pub params: Params,
}

impl Launch {
    /// With one thread, or a few more, for each of `jobs`.
    pub fn per_thread(source: Source, jobs: usize, params: Params) -> Self {
        Self { grid: [jobs.div_ceil(source.threads), 1], source, params }
    }
}

impl Call<'_> {
    /// Queues a kernel. Its parameters must describe memory that this call may use in that way,
    /// which holds for operands made from the arrays of [`Device::launch`] and from new ones.
    pub(crate) fn queue(&self, Launch { mut source, grid, mut params }: Launch) -> Result<()> {
        ensure!(grid[0] <= i32::MAX as usize, "the operation has too many elements for one GPU");
        let bytes = size_of_val(params.words());
        let _stored = if bytes > MAX_PARAMETER_BYTES {
            let buffer = self.allocate(bytes)?;
            // SAFETY: both hold `bytes` bytes, and the buffer is new.
            unsafe { self.send(buffer.address() as u64, params.0.as_ptr().cast(), bytes) }?;
            source.indirect = true;
            params.0 = smallvec![buffer.address() as u64];
            Some(buffer)
        } else {
            None
        };
        let kernels = &self.stream.gpu.kernels;
        let function = kernels
            .loaded(&source)
            .map_or_else(|| self.may_wait().and_then(|()| kernels.load(&source)), Ok)?;
        let (grid, threads) = (grid.map(|blocks| blocks as u32), source.threads as u32);
        let command = Command { function, grid, threads, params };
        self.stream.queue.submit(command, self.site(), || self.may_wait())
    }

    /// Queues a kernel whose parameters start with a fault slot. It can fail if there is an `explain`.
    pub(crate) fn queue_watched(
        &self,
        mut launch: Launch,
        explain: Option<Explanation>,
    ) -> Result<()> {
        let Some(explain) = explain else { return self.queue(launch) };
        self.watch(explain, |Slot { words, raised }| {
            launch.params.0[..2].copy_from_slice(&[words, raised]);
            self.queue(launch)
        })
    }
}

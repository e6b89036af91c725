//! Buffers, and the accounts and cache behind them.

mod block;
mod heap;
mod host;
mod ledger;
mod machine;

use std::any::Any;
use std::fmt;

pub use block::Block;
pub use host::{HOST, HostMemory};
pub use ledger::{Ledger, Stats};

use crate::{DeviceId, Result};

/// Memory on one device, aligned for any element type. It is released on drop.
pub struct Buffer {
    address: usize,
    bytes: usize,
    owner: Owner,
}

enum Owner {
    Host { _lease: host::Lease },
    Element { _bits: Vec<u128> },
    Device(DeviceId, Box<dyn Any + Send + Sync>),
}

impl Buffer {
    /// Host memory with arbitrary contents.
    #[inline]
    pub fn host(bytes: usize) -> Result<Self> {
        let lease = HOST.lease(bytes)?;
        Ok(Self { address: lease.address(), bytes, owner: Owner::Host { _lease: lease } })
    }

    /// A copy of one element, in host memory that no ledger counts.
    pub(crate) fn of_element(element: &[u8]) -> Self {
        let mut padded = [0; size_of::<u128>()];
        padded[..element.len()].copy_from_slice(element);
        let mut bits = vec![u128::from_ne_bytes(padded)];
        Self {
            address: bits.as_mut_ptr() as usize,
            bytes: element.len(),
            owner: Owner::Element { _bits: bits },
        }
    }

    /// Wraps another device's allocation.
    ///
    /// # Safety
    /// `bytes` bytes at `address` must stay valid on `device` until `owner` is dropped.
    pub unsafe fn on_device(
        device: DeviceId,
        address: usize,
        bytes: usize,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Self {
        Self { address, bytes, owner: Owner::Device(device, owner) }
    }

    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.address as *mut u8
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn device(&self) -> DeviceId {
        match self.owner {
            Owner::Host { .. } | Owner::Element { .. } => DeviceId::Cpu,
            Owner::Device(device, _) => device,
        }
    }

    /// The owner given to [`Buffer::on_device`].
    pub fn owner<T: Any>(&self) -> Option<&T> {
        match &self.owner {
            Owner::Host { .. } | Owner::Element { .. } => None,
            Owner::Device(_, owner) => owner.downcast_ref(),
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes on {})", self.bytes, self.device())
    }
}

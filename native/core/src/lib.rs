//! Tenrec's device-neutral engine.
//!
//! A [`Builder`] checks calls and lowers them to a [`Graph`] of [`Op`]s. A graph runs at once
//! ([`exec::run_once`]), or goes through the [`passes`] and becomes a [`exec::Program`]. Either
//! way its kernels run on a [`Device`].

mod array;
pub mod build;
pub mod bytes;
mod compose;
mod cost;
mod device;
mod dtype;
mod error;
pub mod exec;
pub mod expr;
mod graph;
pub mod layout;
pub mod memory;
pub mod narrow;
pub mod op;
pub mod passes;
mod scalar;

pub use array::{Array, Spec};
pub use build::Builder;
pub use device::{Bound, Context, Device, DeviceId, Memo, Routine, Shift, Start};
pub use dtype::{DType, Kind};
pub use error::{Error, ErrorKind, Result};
pub use graph::{Graph, Node, Value};
pub use layout::{Axes, Layout, Shape};
pub use memory::Buffer;
pub use op::{Kernel, Op};
pub use scalar::Scalar;

//! Tenrec's CUDA device. It loads the driver, NVRTC and cuBLAS at run time, so building it needs
//! no toolkit.
//!
//! A [`Gpu`] has [`Stream`]s, and each visit to a stream is a [`Call`], which is the engine's
//! [`Device`](tenrec_core::Device).

mod batch;
mod blas;
mod call;
mod checked;
mod command;
mod compiler;
mod disk_cache;
mod driver;
mod faults;
mod gpu;
mod launch;
mod libraries;
mod memory;
mod operand;
mod ops;
mod replay;
mod source;
mod space;
mod spares;
mod stream;

pub use call::{Call, Options, Report, will_wait};
pub use gpu::{Description, Gpu, describe, opened};
pub use libraries::survey;
pub use stream::Stream;

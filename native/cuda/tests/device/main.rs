//! The CUDA device against the CPU device. By default its kernels and launches run on the stand-in
//! in `native/cuda/standin`; with `TENREC_TEST_DEVICE=cuda` they run on a GPU.
#![cfg(target_os = "linux")]

mod along_axis;
mod arrays;
mod elementwise;
mod harness;
mod indexing;
mod products;
mod programs;
mod reductions;
mod runtime;
mod standin;

//! Calling NVIDIA's C libraries: their statuses as errors, and the stack that they need.

use std::cell::RefCell;
use std::ffi::CStr;
use std::ptr;

use corosensei::stack::DefaultStack;
use cudarc::driver::sys::{self, CUresult};
use tenrec_core::{Error, ErrorKind, Result};

const STACK_BYTES: usize = 32 << 20;

/// Calls a function of the driver, inside the caller's `unsafe` block, and checks its status.
macro_rules! cu {
    ($function:ident($($arg:expr),* $(,)?)) => {
        $crate::driver::check(stringify!($function), cudarc::driver::sys::$function($($arg),*))
    };
}

pub(crate) use cu;

pub fn check(function: &str, status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = ptr::null();
    // SAFETY: the driver sets the pointer to a static string, or leaves it null.
    let reason = unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    let exhausted = status == CUresult::CUDA_ERROR_OUT_OF_MEMORY;
    let kind = if exhausted { ErrorKind::OutOfMemory } else { ErrorKind::Device };
    let (reason, code) = (reason.to_string_lossy(), status as u32);
    Err(Error::new(kind, format!("the CUDA driver failed in {function}: {reason} (error {code})")))
}

pub fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Device, message)
}

/// A handle of one of the libraries, all of which any thread may use.
#[derive(Clone, Copy, PartialEq)]
pub struct Handle<T>(pub T);

// SAFETY: the driver and cuBLAS tie no handle to a thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: the driver locks its own objects, and a cuBLAS handle is kept in a mutex.
unsafe impl<T> Sync for Handle<T> {}

/// Runs `work` on this thread with a large stack. The BEAM's dirty schedulers have about 320 KiB,
/// and compiling, loading code and choosing a matrix kernel may all need more.
pub fn with_large_stack<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static SPARE: RefCell<Option<DefaultStack>> = const { RefCell::new(None) });
    let mut stack =
        SPARE.take().map_or_else(|| DefaultStack::new(STACK_BYTES), Ok).map_err(|error| {
            Error::new(ErrorKind::OutOfMemory, format!("cannot allocate a stack: {error}"))
        })?;
    let result = corosensei::on_stack(&mut stack, work);
    SPARE.set(Some(stack));
    result
}

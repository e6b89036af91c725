//! From a kernel's source to a function loaded on a GPU, once for each.

use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::CUfunction;
use cudarc::nvrtc::sys::{self as nvrtc, nvrtcProgram, nvrtcResult};
use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;
use tenrec_core::Result;

use crate::driver::{Handle, cu, failure, with_large_stack};
use crate::gpu::lock;
use crate::source::Source;
use crate::{disk_cache, libraries};

/// The compute capability from which `await_earlier_kernels` in `prelude.cuh` does anything.
const FIRST_WITH_OVERLAP: i32 = 90;

#[derive(Clone, Copy, PartialEq)]
pub struct Function {
    pub handle: Handle<CUfunction>,
    /// Whether it may start before the kernel ahead of it has ended, as it waits for that itself.
    pub overlaps: bool,
}

/// One GPU's kernels. They stay loaded.
pub struct Kernels {
    capability: i32,
    overlap: bool,
    functions: Mutex<FxHashMap<Source, Arc<OnceCell<Function>>>>,
}

impl Kernels {
    pub fn new(capability: i32) -> Result<Self> {
        // Graphs of earlier drivers have no edge for kernels that overlap.
        let overlap = capability >= FIRST_WITH_OVERLAP && libraries::driver_has(12, 3)?;
        Ok(Self { capability, overlap, functions: Mutex::default() })
    }

    pub fn count(&self) -> usize {
        lock(&self.functions).len()
    }

    pub fn loaded(&self, source: &Source) -> Option<Function> {
        lock(&self.functions).get(source)?.get().copied()
    }

    /// Threads that want the same kernel wait for one of them; others compile at the same time.
    pub fn load(&self, source: &Source) -> Result<Function> {
        let cell = lock(&self.functions).entry(source.clone()).or_default().clone();
        cell.get_or_try_init(|| with_large_stack(|| self.build(source))).copied()
    }

    fn build(&self, source: &Source) -> Result<Function> {
        let (text, name) = (source.to_string(), c_string(source.name()));
        // Fusing a multiply with an add would give compiled code other bits than eager code.
        let options =
            [&format!("--gpu-architecture=sm_{}", self.capability), "--std=c++17", "--fmad=false"];
        let key = format!("NVRTC {} {options:?}\n{text}", libraries::load()?);
        let cubin = disk_cache::fetch(disk_cache::directory().as_deref(), &key, || {
            compile(&name, &text, &options)
        })?;
        let (mut module, mut function) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the image is a whole cubin, as its checksum or the compiler says.
        unsafe {
            cu!(cuModuleLoadData(&mut module, cubin.as_ptr().cast()))?;
            cu!(cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
        }
        Ok(Function { handle: Handle(function), overlaps: self.overlap })
    }
}

/// Checks that NVRTC can compile for a GPU.
pub fn check_target(capability: i32, gpu: &str) -> Result<()> {
    let (version, mut count) = (libraries::load()?, 0);
    // SAFETY: NVRTC is loaded, and the list has the length that it asks for.
    let targets = unsafe {
        check(nvrtc::nvrtcGetNumSupportedArchs(&mut count))?;
        let mut targets = vec![0; count as usize];
        check(nvrtc::nvrtcGetSupportedArchs(targets.as_mut_ptr()))?;
        targets
    };
    if targets.contains(&capability) {
        return Ok(());
    }
    let age =
        if targets.iter().all(|&target| target > capability) { "an older" } else { "a newer" };
    Err(failure(format!(
        "NVRTC {version} cannot compile for {gpu} (sm_{capability}); install {age} one"
    )))
}

struct Program(nvrtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program was created, and is not used again.
        unsafe { nvrtc::nvrtcDestroyProgram(&mut self.0) };
    }
}

fn compile(name: &CStr, text: &str, options: &[&str]) -> Result<Vec<u8>> {
    let options: Vec<_> = options.iter().map(|&option| c_string(option)).collect();
    let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let (text, mut raw, mut size) = (c_string(text), ptr::null_mut(), 0);
    // SAFETY: the strings outlive the calls, and each buffer has the size that NVRTC asks for.
    unsafe {
        check(nvrtc::nvrtcCreateProgram(
            &mut raw,
            text.as_ptr(),
            name.as_ptr(),
            0,
            ptr::null(),
            ptr::null(),
        ))?;
        let program = Program(raw);
        if let Err(error) =
            check(nvrtc::nvrtcCompileProgram(program.0, pointers.len() as i32, pointers.as_ptr()))
        {
            check(nvrtc::nvrtcGetProgramLogSize(program.0, &mut size))?;
            let mut log = vec![0u8; size + 1];
            check(nvrtc::nvrtcGetProgramLog(program.0, log.as_mut_ptr().cast()))?;
            return Err(failure(format!(
                "{error}\n{}",
                String::from_utf8_lossy(&log).trim_end_matches('\0')
            )));
        }
        check(nvrtc::nvrtcGetCUBINSize(program.0, &mut size))?;
        let mut cubin = vec![0u8; size];
        check(nvrtc::nvrtcGetCUBIN(program.0, cubin.as_mut_ptr().cast()))?;
        Ok(cubin)
    }
}

fn check(status: nvrtcResult) -> Result<()> {
    if status == nvrtcResult::NVRTC_SUCCESS {
        return Ok(());
    }
    // SAFETY: NVRTC gives a static string for any status.
    let reason = unsafe { CStr::from_ptr(nvrtc::nvrtcGetErrorString(status)) };
    Err(failure(format!("NVRTC failed: {}", reason.to_string_lossy())))
}

fn c_string(text: impl Into<Vec<u8>>) -> CString {
    CString::new(text).expect("sources and options hold no zero byte")
}

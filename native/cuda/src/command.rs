//! A launch in the driver's terms, to be made at once or as a node of a graph.

use std::ffi::c_void;
use std::ptr;

use cudarc::driver::sys::{
    CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT,
    CUDA_KERNEL_NODE_PARAMS, CUlaunchAttribute, CUlaunchAttributeID, CUlaunchAttributeValue,
    CUlaunchConfig, CUstream,
};
use tenrec_core::Result;

use crate::compiler::Function;
use crate::driver::cu;
use crate::launch::Params;

#[derive(Clone, PartialEq)]
pub struct Command {
    pub function: Function,
    pub grid: [u32; 2],
    pub threads: u32,
    pub params: Params,
}

impl Command {
    /// The description points into `self` and the stack, so it is good only during `call`.
    pub fn describe<T>(&self, call: impl FnOnce(&CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        let marker = |number: u32| ptr::without_provenance_mut::<c_void>(number as usize);
        let mut bytes = size_of_val(self.params.words());
        let mut extra = [
            marker(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT),
            self.params.words().as_ptr().cast_mut().cast(),
            marker(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT),
            (&raw mut bytes).cast(),
            ptr::null_mut(),
        ];
        call(&CUDA_KERNEL_NODE_PARAMS {
            func: self.function.handle.0,
            gridDimX: self.grid[0],
            gridDimY: self.grid[1],
            gridDimZ: 1,
            blockDimX: self.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            kernelParams: ptr::null_mut(),
            extra: extra.as_mut_ptr(),
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        })
    }

    pub fn launch(&self, stream: CUstream) -> Result<()> {
        let mut overlap = CUlaunchAttribute {
            id: CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; _],
            value: CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
        };
        let config = CUlaunchConfig {
            gridDimX: self.grid[0],
            gridDimY: self.grid[1],
            gridDimZ: 1,
            blockDimX: self.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: stream,
            attrs: &raw mut overlap,
            numAttrs: self.function.overlaps.into(),
        };
        // SAFETY: the driver copies the parameters before it returns. See `Call::queue` for the
        // memory that they name.
        self.describe(|node| unsafe {
            cu!(cuLaunchKernelEx(&config, node.func, node.kernelParams, node.extra))
        })
    }
}

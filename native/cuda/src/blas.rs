//! Batches of matrix products by cuBLAS.

use std::ffi::c_void;
use std::ptr;

use cudarc::cublas::sys::{
    self as cublas, cublasComputeType_t::*, cublasGemmAlgo_t, cublasHandle_t, cublasMath_t,
    cublasOperation_t::*, cublasStatus_t, cudaDataType, cudaDataType_t::*,
};
use rustc_hash::FxHashSet;
use tenrec_core::{DType, Error, ErrorKind, Result};

use crate::Call;
use crate::driver::{Handle, with_large_stack};
use crate::gpu::lock;
use crate::stream::Queue;

/// Beyond this many kinds of product, they are all forgotten.
const MAX_KNOWN: usize = 1024;
/// cuBLAS chooses a kernel by the alignment of addresses, up to this many bytes.
const WIDEST_ALIGNMENT: u64 = 256;

/// A handle that queues on one stream. Like the stream, it is never destroyed.
pub struct Blas {
    handle: Handle<cublasHandle_t>,
    /// The kinds of product made so far. cuBLAS loads its kernels as it first needs them.
    known: FxHashSet<(Product, bool)>,
}

/// A batch of matrices whose rows, or if `by_columns` whose columns, are contiguous.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Matrices {
    pub address: u64,
    pub dtype: DType,
    pub by_columns: bool,
    /// Elements from one row, or column, to the next.
    pub pitch: usize,
    pub batch_stride: usize,
}

/// `c[m, n] = a[m, k] b[k, n]`, `count` times. `c` is by rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Product {
    pub a: Matrices,
    pub b: Matrices,
    pub c: Matrices,
    pub sizes: [usize; 3],
    pub count: usize,
}

impl Product {
    /// All that the choice of a kernel depends on: each address is the lowest that is aligned alike.
    fn kind(mut self) -> Self {
        for x in [&mut self.a, &mut self.b, &mut self.c] {
            x.address = 1 << (x.address | WIDEST_ALIGNMENT).trailing_zeros();
        }
        self
    }
}

impl Blas {
    fn new(queue: &Queue) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // Otherwise partial sums of half-precision results may be rounded to that type.
        let mode = cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the pointer is to a live handle, and the stream is never destroyed.
        unsafe {
            check(cublas::cublasCreate_v2(&mut handle))?;
            check(cublas::cublasSetStream_v2(handle, queue.unflushed().cast()))?;
            check(cublas::cublasSetMathMode(handle, mode))?;
        }
        Ok(Self { handle: Handle(handle), known: FxHashSet::default() })
    }

    /// cuBLAS is column-major, so it is asked for the transpose: `c' = b' a'`.
    fn multiply(
        &self,
        &Product { a, b, c, sizes: [m, n, k], count }: &Product,
        tf32: bool,
    ) -> Result<()> {
        let double = c.dtype.component() == DType::F64;
        let compute = match a.dtype {
            _ if double => CUBLAS_COMPUTE_64F,
            DType::F32 if tf32 => CUBLAS_COMPUTE_32F_FAST_TF32,
            _ => CUBLAS_COMPUTE_32F,
        };
        // A real factor is the first half of a complex one.
        #[repr(C, align(16))]
        struct Factor([u64; 2]);
        let one = Factor([if double { 1f64.to_bits() } else { 1f32.to_bits().into() }, 0]);
        let zero = Factor([0, 0]);
        let [one, zero] = [&one, &zero].map(|factor| ptr::from_ref(factor).cast::<c_void>());
        let [op_a, op_b] = [a, b].map(|x| if x.by_columns { CUBLAS_OP_T } else { CUBLAS_OP_N });
        let (handle, algorithm) = (self.handle.0, cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT);

        macro_rules! gemm {
            ($function:ident, $int:ty $(, [$a_stride:expr, $b_stride:expr, $c_stride:expr], $count:expr)?) => {
                cublas::$function(
                    handle, op_b, op_a, n as $int, m as $int, k as $int, one,
                    b.address as _, data_type(b.dtype), b.pitch as $int, $($b_stride as i64,)?
                    a.address as _, data_type(a.dtype), a.pitch as $int, $($a_stride as i64,)?
                    zero, c.address as _, data_type(c.dtype), c.pitch as $int, $($c_stride as i64, $count as $int,)?
                    compute, algorithm,
                )
            };
        }
        let large = [m, n, k, count, a.pitch, b.pitch, c.pitch]
            .iter()
            .any(|&size| size > i32::MAX as usize);
        // SAFETY: the product describes this call's operands, and the factors are read before returning.
        check(unsafe {
            match (large, count) {
                (false, 1) => gemm!(cublasGemmEx, i32),
                (false, _) => gemm!(
                    cublasGemmStridedBatchedEx,
                    i32,
                    [a.batch_stride, b.batch_stride, c.batch_stride],
                    count
                ),
                (true, _) => gemm!(
                    cublasGemmStridedBatchedEx_64,
                    i64,
                    [a.batch_stride, b.batch_stride, c.batch_stride],
                    count
                ),
            }
        })
    }
}

impl Call<'_> {
    pub(crate) fn multiply(&self, product: &Product) -> Result<()> {
        let (queue, tf32) = (self.stream.queue, self.options.tf32);
        let multiply = || {
            // Another thread may hold it while kernels are loaded.
            let mut held = match queue.blas.try_lock().ok() {
                Some(held) => held,
                None => self.may_wait().map(|()| lock(&queue.blas))?,
            };
            let kind = (product.kind(), tf32);
            if let Some(blas) = held.as_ref().filter(|blas| blas.known.contains(&kind)) {
                return blas.multiply(product, tf32);
            }
            self.may_wait()?;
            let blas = match &mut *held {
                Some(blas) => blas,
                none => none.insert(Blas::new(queue)?),
            };
            blas.multiply(product, tf32)?;
            if blas.known.len() == MAX_KNOWN {
                blas.known.clear();
            }
            blas.known.insert(kind);
            Ok(())
        };
        queue.submit_by(|| self.may_wait(), || with_large_stack(multiply))
    }
}

fn data_type(dtype: DType) -> cudaDataType {
    match dtype {
        DType::F16 => CUDA_R_16F,
        DType::BF16 => CUDA_R_16BF,
        DType::F32 => CUDA_R_32F,
        DType::F64 => CUDA_R_64F,
        DType::C64 => CUDA_C_32F,
        DType::C128 => CUDA_C_64F,
        other => unreachable!("the builder makes no matrix product of {other}"),
    }
}

fn check(status: cublasStatus_t) -> Result<()> {
    let kind = match status {
        cublasStatus_t::CUBLAS_STATUS_SUCCESS => return Ok(()),
        cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED => ErrorKind::OutOfMemory,
        _ => ErrorKind::Device,
    };
    Err(Error::new(kind, format!("cuBLAS failed: {status:?}")))
}

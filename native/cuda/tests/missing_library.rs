//! In a process of its own, because a process looks for the libraries only once.
#![cfg(target_os = "linux")]

#[path = "device/standin.rs"]
mod standin;

#[test]
fn a_missing_library_is_named() {
    if ["libcublas.so", "libcublas.so.12", "libcublas.so.13"].into_iter().any(standin::open) {
        return standin::say("SKIPPED: cuBLAS is installed, so it cannot be missed");
    }
    standin::load(&["libcuda.so", "libnvrtc.so"]);
    for error in [tenrec_cuda::describe().unwrap_err(), tenrec_cuda::Gpu::open(0).unwrap_err()] {
        assert_eq!(error.kind, tenrec_core::ErrorKind::Device);
        assert!(
            error.message.starts_with(
                "CUDA is not available: cuBLAS (libcublas.so.12 or .13) was not found"
            )
        );
    }
}

//! Finds the three libraries and checks their versions. cudarc panics on one that is missing, so
//! nothing else may call them until [`load`] has succeeded.

use std::fmt;
use std::sync::OnceLock;

use cudarc::cublas::sys::{self as cublas, libraryPropertyType};
use cudarc::driver::sys as driver;
use cudarc::nvrtc::sys as nvrtc;
use tenrec_core::Result;

use crate::driver::{cu, failure, with_large_stack};

const OLDEST_MAJOR: i32 = 12;
const REMEDY: &str = "install it and add its directory to LD_LIBRARY_PATH";

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Version {
    major: i32,
    minor: i32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// Starts the driver, once, and gives the version of NVRTC.
pub fn load() -> Result<Version> {
    static OUTCOME: OnceLock<Result<Version>> = OnceLock::new();
    let explain = |error| failure(format!("CUDA is not available: {error}"));
    OUTCOME.get_or_init(|| with_large_stack(probe).map_err(explain)).clone()
}

/// Each library's version, or what to do about it, whatever the state of the others.
pub fn survey() -> Result<[(&'static str, Result<Version>); 3]> {
    with_large_stack(|| {
        Ok([("driver", find_driver()), ("NVRTC", find_nvrtc()), ("cuBLAS", find_cublas())])
    })
}

/// Whether the driver is for CUDA `major.minor` or later.
pub fn driver_has(major: i32, minor: i32) -> Result<bool> {
    Ok(find_driver()? >= Version { major, minor })
}

fn probe() -> Result<Version> {
    let driver = find_driver()?;
    // SAFETY: the driver was found.
    unsafe { cu!(cuInit(0)) }?;
    let compiler = find_nvrtc()?;
    check_versions(driver, compiler, find_cublas()?).map(|()| compiler)
}

fn find_driver() -> Result<Version> {
    let mut encoded = 0;
    // SAFETY: the library is found before it is called, and gets a pointer to a live integer.
    unsafe {
        require(driver::is_culib_present(), "the NVIDIA driver (libcuda.so.1)", "install it")?;
        cu!(cuDriverGetVersion(&mut encoded))?;
    }
    Ok(Version { major: encoded / 1000, minor: encoded % 1000 / 10 })
}

fn find_nvrtc() -> Result<Version> {
    let mut version = Version::default();
    // SAFETY: as for the driver.
    unsafe {
        require(nvrtc::is_culib_present(), "NVRTC (libnvrtc.so.12 or .13)", REMEDY)?;
        nvrtc::nvrtcVersion(&mut version.major, &mut version.minor);
    }
    Ok(version)
}

fn find_cublas() -> Result<Version> {
    let mut version = Version::default();
    // SAFETY: as for the driver.
    unsafe {
        require(cublas::is_culib_present(), "cuBLAS (libcublas.so.12 or .13)", REMEDY)?;
        cublas::cublasGetProperty(libraryPropertyType::MAJOR_VERSION, &mut version.major);
        cublas::cublasGetProperty(libraryPropertyType::MINOR_VERSION, &mut version.minor);
    }
    Ok(version)
}

fn require(present: bool, library: &str, remedy: &str) -> Result<()> {
    if present { Ok(()) } else { Err(failure(format!("{library} was not found; {remedy}"))) }
}

fn check_versions(driver: Version, compiler: Version, blas: Version) -> Result<()> {
    for (name, version) in [("the NVIDIA driver", driver), ("NVRTC", compiler), ("cuBLAS", blas)] {
        if version.major < OLDEST_MAJOR {
            return Err(failure(format!(
                "{name} is for CUDA {version}, and 12.0 or later is needed"
            )));
        }
        if version.major > driver.major {
            return Err(failure(format!(
                "{name} is for CUDA {version}, but the NVIDIA driver is only for {driver}; update the \
                 driver, or leave only CUDA {}'s libraries on the library path",
                driver.major
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(versions: [(i32, i32); 3]) -> Option<String> {
        let [driver, compiler, blas] = versions.map(|(major, minor)| Version { major, minor });
        check_versions(driver, compiler, blas).err().map(|error| error.message)
    }

    #[test]
    fn names_the_library_whose_version_does_not_fit() {
        assert_eq!(refusal([(12, 0), (12, 9), (12, 4)]), None);
        assert_eq!(refusal([(13, 0), (12, 9), (13, 1)]), None);
        assert!(
            refusal([(11, 8), (11, 8), (11, 8)])
                .unwrap()
                .starts_with("the NVIDIA driver is for CUDA 11.8")
        );
        assert!(
            refusal([(12, 4), (13, 0), (12, 4)])
                .unwrap()
                .starts_with("NVRTC is for CUDA 13.0, but")
        );
        assert!(
            refusal([(12, 4), (12, 4), (11, 11)])
                .unwrap()
                .starts_with("cuBLAS is for CUDA 11.11, and")
        );
    }
}

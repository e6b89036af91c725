//! The environment variables that the CPU device reads.

use std::env;
use std::num::NonZero;

use tenrec_core::{Result, invalid};

use crate::simd::Level;
use crate::workers::MAX_THREADS;

/// `TENREC_NUM_THREADS`, or the number of processors that this process may use.
pub fn default_threads() -> Result<usize> {
    let Some(text) = setting("TENREC_NUM_THREADS") else {
        return Ok(std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS));
    };
    let threads = text.parse().ok().filter(|threads| (1..=MAX_THREADS).contains(threads));
    threads.ok_or_else(|| {
        invalid!("TENREC_NUM_THREADS must be an integer from 1 to {MAX_THREADS}, got {text:?}")
    })
}

/// The best level that the processor has, at most `TENREC_SIMD`.
pub fn simd_level() -> Result<Level> {
    let Some(text) = setting("TENREC_SIMD") else { return Ok(Level::best()) };
    let cap = Level::ALL.into_iter().find(|level| level.name() == text);
    let cap = cap.ok_or_else(|| {
        invalid!(
            "TENREC_SIMD must be one of {}, got {text:?}",
            Level::ALL.map(Level::name).join(", ")
        )
    })?;
    Ok(Level::ALL
        .into_iter()
        .rfind(|&level| level <= cap && level.is_available())
        .unwrap_or(Level::Portable))
}

fn setting(name: &str) -> Option<String> {
    Some(env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
}

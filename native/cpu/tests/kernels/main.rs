//! Every CPU kernel against a naive reference. One test binary, because each one links all of faer.

mod all_pairs;
mod along_axis;
mod cases;
mod chains;
mod compiled;
mod convolutions;
mod copies;
mod elementwise;
mod engine;
mod expressions;
mod fourier;
mod indexing;
mod large;
mod limits;
mod linalg;
mod maths;
mod numbers;
mod products;
mod random;
mod reductions;
mod tensor;
mod unpacked;
mod windows;
mod winograd;

use std::io::Write;
use std::process::Command;

use tenrec_cpu::{Level, simd_level};

/// A process has one level, so the lower ones each get a run of this binary.
#[test]
fn lower_simd_levels_pass_too() {
    let selected = simd_level().unwrap();
    for level in Level::ALL.into_iter().filter(|&level| level != selected) {
        if !level.is_available() || level > selected {
            // Unlike `eprintln!`, this is not captured.
            writeln!(std::io::stderr(), "not tested here: SIMD level {}", level.name()).unwrap();
            continue;
        }
        let mut suite = Command::new(std::env::current_exe().unwrap());
        let run = suite
            .args(["--skip", "lower_simd_levels"])
            .env("TENREC_SIMD", level.name())
            .output()
            .unwrap();
        assert!(
            run.status.success(),
            "at level {}:\n{}",
            level.name(),
            String::from_utf8_lossy(&run.stdout)
        );
    }
}

//! Puts the stand-in where the real libraries would be found.

use std::ffi::CString;
use std::io::Write;
use std::process::Command;

/// Unlike `eprintln!`, this shows when a test passes.
pub fn say(message: &str) {
    _ = writeln!(std::io::stderr(), "{message}");
}

pub fn open(library: &str) -> bool {
    // SAFETY: these are NVIDIA's libraries or the stand-in's.
    !unsafe { libc::dlopen(CString::new(library).unwrap().as_ptr(), libc::RTLD_NOW) }.is_null()
}

/// A library that is already loaded is the first that its name finds. Gives the directory.
pub fn load(libraries: &[&str]) -> String {
    let built =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/standin/build")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let directory = String::from_utf8(built.stdout).unwrap().trim().to_owned();
    assert!(libraries.iter().all(|library| open(&format!("{directory}/{library}"))));
    directory
}

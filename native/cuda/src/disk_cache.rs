//! Compiled kernels, kept on disk for each user. An entry is a checksum and then the cubin. The
//! cache only saves time, so any failure to use it is a miss.

use std::env;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sha2::{Digest, Sha256};
use tenrec_core::Result;

pub fn directory() -> Option<PathBuf> {
    let setting = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let users = || setting("XDG_CACHE_HOME").or_else(|| Some(setting("HOME")?.join(".cache")));
    Some(setting("TENREC_CACHE_DIR").or_else(|| Some(users()?.join("tenrec")))?.join("cuda"))
}

/// What is kept for `key`, or else what `build` makes, which is then kept.
pub fn fetch(
    directory: Option<&Path>,
    key: &str,
    build: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let Some(directory) = directory else { return build() };
    let name: String = Sha256::digest(key).iter().map(|byte| format!("{byte:02x}")).collect();
    let checksum = |cubin: &[u8]| Sha256::new_with_prefix(&name).chain_update(cubin).finalize();
    let entry = fs::read(directory.join(&name)).unwrap_or_default();
    if let Some((sum, cubin)) = entry.split_at_checked(Sha256::output_size())
        && *sum == *checksum(cubin)
    {
        return Ok(cubin.to_vec());
    }
    let cubin = build()?;
    let _ = write_atomically(directory, &name, &[&checksum(&cubin)[..], &cubin].concat());
    Ok(cubin)
}

fn write_atomically(directory: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    static WRITES: AtomicUsize = AtomicUsize::new(0);
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let draft =
        directory.join(format!("{name}.{}.{}", std::process::id(), WRITES.fetch_add(1, Relaxed)));
    fs::write(&draft, contents).and_then(|()| fs::rename(&draft, directory.join(name))).inspect_err(
        |_| {
            let _ = fs::remove_file(&draft);
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_entries_and_rebuilds_damaged_ones() {
        let directory = env::temp_dir().join(format!("tenrec-cubins-{}", std::process::id()));
        let get = |key, built: &str| fetch(Some(&directory), key, || Ok(built.into())).unwrap();
        assert_eq!(get("a", "first"), b"first");
        assert_eq!(get("a", "second"), b"first");

        let path = fs::read_dir(&directory).unwrap().next().unwrap().unwrap().path();
        let whole = fs::read(&path).unwrap();
        for damaged in
            [&[][..], &whole[..20], &whole[..whole.len() - 1], &[&whole[..], b"x"].concat()]
        {
            fs::write(&path, damaged).unwrap();
            assert_eq!(get("a", "rebuilt"), b"rebuilt");
            assert_eq!(get("a", "again"), b"rebuilt");
        }
        assert_eq!(get("b", "other"), b"other");
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);

        let unwritable = path.join("below a file");
        assert_eq!(fetch(Some(&unwritable), "a", || Ok(vec![1])).unwrap(), [1]);
        fs::remove_dir_all(&directory).unwrap();
    }
}

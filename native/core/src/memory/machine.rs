//! How much memory this process may have.

use std::fs::read_to_string;
use std::path::Path;
use std::sync::LazyLock;

/// The machine's memory, or less if a cgroup says so.
pub fn total() -> usize {
    // SAFETY: sysconf only reads system settings.
    let (pages, page) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let physical = (pages as usize).saturating_mul(page as usize);
    cgroup_limit(&groups, Path::new("/sys/fs/cgroup")).map_or(physical, |limit| limit.min(physical))
}

/// What the system can still give without killing, where it says.
pub fn available() -> Option<usize> {
    static TOTAL: LazyLock<usize> = LazyLock::new(total);
    left(*TOTAL, &read_to_string("/proc/meminfo").ok()?, &read_to_string("/proc/self/status").ok()?)
}

/// The machine's free memory says nothing of a cgroup, whose limit the VM's own heaps also use up.
fn left(total: usize, machine: &str, process: &str) -> Option<usize> {
    let bytes = |report: &str, name: &str| {
        let line = report.lines().find_map(|line| line.strip_prefix(name))?;
        Some(line.split_whitespace().next()?.parse::<usize>().ok()? << 10)
    };
    let free = bytes(machine, "MemAvailable:")? + bytes(machine, "SwapFree:")?;
    Some(free.min(total.saturating_sub(bytes(process, "RssAnon:")?)))
}

/// The tightest limit on the listed groups and their ancestors, for cgroups v1 and v2.
fn cgroup_limit(groups: &str, root: &Path) -> Option<usize> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let file = if controllers.is_empty() { "memory.max" } else { "memory.limit_in_bytes" };
        let read = |group| read_to_string(root.join(controllers).join(group).join(file)).ok();
        Path::new(group).ancestors().filter_map(|group| read(group)?.trim().parse().ok()).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn what_is_left_is_the_less_of_the_machine_s_and_the_cgroup_s() {
        let (machine, process) = ("MemAvailable:  90 kB\nSwapFree: 10 kB\n", "RssAnon:\t 30 kB\n");
        assert_eq!(super::left(1000 << 10, machine, process), Some(100 << 10));
        assert_eq!(super::left(50 << 10, machine, process), Some(20 << 10));
    }

    #[test]
    fn the_tightest_cgroup_ancestor_wins() {
        let root = std::env::temp_dir().join(format!("tenrec-cgroup-{}", std::process::id()));
        fs::create_dir_all(root.join("pod/app")).unwrap();
        fs::write(root.join("pod/memory.max"), "4096\n").unwrap();
        fs::write(root.join("pod/app/memory.max"), "max\n").unwrap();
        assert_eq!(super::cgroup_limit("0::/pod/app\n", &root), Some(4096));
        assert_eq!(super::cgroup_limit("0::/\n", &root), None);
        fs::remove_dir_all(root).unwrap();
    }
}

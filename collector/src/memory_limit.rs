//! How much memory the process's cgroup allows, as a batch system or a container sets it.

use std::fs;
use std::path::Path;

/// Version 1 writes "no limit" as a number near 2^63.
const UNLIMITED: u64 = 1 << 62;

/// In bytes.
pub fn of_this_process() -> Option<u64> {
    lowest(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// Of the cgroups in `memberships` and all their parents. In a container, only the root may exist.
fn lowest(memberships: &str, root: &Path) -> Option<u64> {
    let of_hierarchy = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => ("", "memory.max"),
            _ if controllers.split(',').any(|it| it == "memory") => {
                (controllers, "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let read = |group| fs::read_to_string(root.join(mount).join(group).join(file)).ok();
        Path::new(group).ancestors().filter_map(|it| read(it)?.trim().parse::<u64>().ok()).min()
    };
    memberships.lines().filter_map(of_hierarchy).min().filter(|limit| *limit < UNLIMITED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_any_parent_holds_in_both_versions() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/memory.max", "4096\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/job/memory.limit_in_bytes", "8192\n"),
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), limit).unwrap();
        }
        let limits = ["0::/job/step/task", "3:cpu:/job\n4:memory:/job\n0::/", "4:memory:/other"];
        assert_eq!(limits.map(|it| lowest(it, root.path())), [Some(4096), Some(8192), None]);
    }
}

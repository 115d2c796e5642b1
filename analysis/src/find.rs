//! Finding what a path means: a recording, or TAU's profiles.

use std::fs::DirEntry;
use std::io;
use std::path::{Path, PathBuf};

use rexec_record::stored::{INDEX_FILE, RANK_PREFIX};

pub const DATA_FOLDER: &str = "rexec.data";
pub const LATEST: &str = "latest";

/// In no order.
pub fn ranks_in(run: &Path) -> io::Result<impl Iterator<Item = u32> + use<>> {
    let rank = |entry: DirEntry| {
        let rank = entry.file_name().to_str()?.strip_prefix(RANK_PREFIX)?.parse().ok();
        rank.filter(|_| entry.file_type().is_ok_and(|kind| !kind.is_file()))
    };
    Ok(run.read_dir()?.flatten().filter_map(rank))
}

pub fn is_a_recording(run: &Path) -> bool {
    run.join(".job").is_file()
        || (run.join(INDEX_FILE).is_file() && crate::load_index(run).is_some())
        || ranks_in(run).is_ok_and(|mut ranks| ranks.next().is_some())
}

/// Takes a run's folder or name, a `rexec.data`, or the folder that holds one.
pub fn recording(given: Option<&Path>, base: &Path) -> Option<PathBuf> {
    let latest_in = |folder: &Path| folder.join(DATA_FOLDER).join(LATEST);
    let candidates = given.map_or(vec![latest_in(base)], |given| {
        vec![latest_in(given), given.join(LATEST), given.into(), base.join(DATA_FOLDER).join(given)]
    });
    candidates.iter().find(|run| is_a_recording(run))?.canonicalize().ok()
}

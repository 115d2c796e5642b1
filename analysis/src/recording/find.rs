//! Where runs are kept, and which one a path means.

use std::fs::DirEntry;
use std::io;
use std::path::{Path, PathBuf};

use rexec_record::stored::block::Kind;
use rexec_record::stored::{INDEX_FILE, RANK_PREFIX, schema};
use xxhash_rust::xxh3::xxh3_64;

use super::checkpoint::load;

/// The folder that holds the runs.
pub const DATA_FOLDER: &str = "rexec.data";
/// The link in it to the run that began last.
pub const LATEST: &str = "latest";

/// For a user who cannot write to another's `rexec.data`.
pub fn own_data_folder(base: &Path) -> PathBuf {
    base.join(format!("{DATA_FOLDER}.{}", rustix::process::geteuid().as_raw()))
}

/// Where a run that is launched in `base` goes.
pub fn data_folder(base: &Path) -> PathBuf {
    Some(own_data_folder(base)).filter(|own| own.is_dir()).unwrap_or_else(|| base.join(DATA_FOLDER))
}

/// What takes the place of a `base` that cannot be written to. Home folders are shared by hosts.
pub fn fallback_for(base: &Path) -> Option<PathBuf> {
    let given = std::env::var_os("XDG_STATE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    let state = given.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    let base = std::path::absolute(Path::new(".").join(base)).ok()?;
    let base = base.canonicalize().unwrap_or(base);
    let name: String =
        base.file_name().unwrap_or_default().to_string_lossy().chars().take(40).collect();
    let hash = xxh3_64(base.as_os_str().as_encoded_bytes()) as u32;
    Some(state.join("rexec").join(format!("{name}-{hash:08x}"))).filter(|it| it.is_absolute())
}

/// The folder that has the latest of the runs that were launched in `base`.
pub fn used_data_folder(base: &Path) -> PathBuf {
    let started =
        |data: &Path| data.join(LATEST).symlink_metadata().and_then(|it| it.modified()).ok();
    let (usual, fallback) = (data_folder(base), fallback_for(base).map(|it| it.join(DATA_FOLDER)));
    fallback.filter(|it| started(it) > started(&usual)).unwrap_or(usual)
}

/// The ranks that have a folder in `run`, in no order.
pub fn ranks_in(run: &Path) -> io::Result<impl Iterator<Item = u32> + use<>> {
    let rank = |entry: DirEntry| {
        let rank = entry.file_name().to_str()?.strip_prefix(RANK_PREFIX)?.parse().ok();
        rank.filter(|_| entry.file_type().is_ok_and(|kind| !kind.is_file()))
    };
    Ok(run.read_dir()?.flatten().filter_map(rank))
}

/// Where a rank's collector writes.
pub(super) fn rank_folder(run: &Path, rank: u32) -> PathBuf {
    run.join(format!("{RANK_PREFIX}{rank}"))
}

/// Whether rexec has made this folder for a run, even if no rank has written to it.
pub fn is_a_recording(run: &Path) -> bool {
    let index = run.join(INDEX_FILE);
    run.join(".job").is_file()
        || (index.is_file() && load::<schema::Index>(&index, Kind::Index).is_some())
        || ranks_in(run).is_ok_and(|mut ranks| ranks.next().is_some())
}

/// Finds a run's folder, from that folder or its name, a `rexec.data`, or the folder that holds one.
pub fn recording(given: Option<&Path>, base: &Path) -> Option<PathBuf> {
    let latest_in = |folder: &Path| used_data_folder(folder).join(LATEST);
    let candidates = given.map_or(vec![latest_in(base)], |given| {
        vec![latest_in(given), given.join(LATEST), given.into(), used_data_folder(base).join(given)]
    });
    candidates.iter().find(|run| is_a_recording(run))?.canonicalize().ok()
}

//! Fetching debug files from the servers in `DEBUGINFOD_URLS`, into elfutils' cache.
//!
//! elfutils' own client does it where that is installed, and otherwise curl.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::Progress;

const DOWNLOADS: usize = 8;
/// A server that sends nothing for so many seconds is given up.
const SILENCE: &str = "5";

fn servers() -> Vec<String> {
    let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
    urls.split_whitespace().filter(|it| it.contains("://")).map(Into::into).collect()
}

/// Whether the user has named a server.
pub fn is_wanted() -> bool {
    !servers().is_empty()
}

fn cache() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let old =
        || variable("HOME").map(|it| it.join(".debuginfod_client_cache")).filter(|it| it.is_dir());
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("DEBUGINFOD_CACHE_PATH").or_else(old).or(caches.map(|it| it.join("debuginfod_client")))
}

fn hex(build_id: &[u8]) -> String {
    build_id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The build's debug file, if that has been fetched. elfutils leaves an empty one for a miss.
pub fn cached(build_id: &[u8]) -> Option<PathBuf> {
    let path = cache().filter(|_| is_wanted())?.join(hex(build_id)).join("debuginfo");
    path.metadata().is_ok_and(|it| it.len() > 0).then_some(path)
}

/// Whether it has succeeded by the `deadline`. `None` if there is no such program.
fn run(command: &mut Command, deadline: Instant) -> Option<bool> {
    let quiet = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = quiet.spawn().ok()?;
    while Instant::now() < deadline {
        match child.try_wait() {
            Ok(None) => std::thread::sleep(Duration::from_millis(5)),
            ended => return Some(ended.is_ok_and(|it| it.is_some_and(|it| it.success()))),
        }
    }
    let _ = child.kill().and_then(|()| child.wait());
    Some(false)
}

fn download(id: &str, cache: &Path, deadline: Instant) {
    let mut client = Command::new("debuginfod-find");
    client.args(["debuginfo", id]).env("DEBUGINFOD_CACHE_PATH", cache);
    client.env("DEBUGINFOD_TIMEOUT", env::var_os("DEBUGINFOD_TIMEOUT").unwrap_or(SILENCE.into()));
    if run(&mut client, deadline).is_some() {
        return;
    }
    let folder = cache.join(id);
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let draft = folder.join(format!("debuginfo.{host}.{}", std::process::id()));
    for server in servers().iter().take_while(|_| Instant::now() < deadline) {
        let mut curl = Command::new("curl");
        curl.args([
            "--fail",
            "--location",
            "--globoff",
            "--create-dirs",
            "--connect-timeout",
            SILENCE,
        ]);
        curl.args(["--speed-time", SILENCE, "--output"]).arg(&draft).arg("--url");
        curl.arg(format!("{}/buildid/{id}/debuginfo", server.trim_end_matches('/')));
        if run(&mut curl, deadline) == Some(true)
            && std::fs::rename(&draft, folder.join("debuginfo")).is_ok()
        {
            return;
        }
    }
    let _ = std::fs::remove_file(draft);
    let _ = std::fs::remove_dir(folder);
}

/// Fetches as many as it can within `time`.
pub fn fetch(build_ids: &[&[u8]], time: Duration, progress: Progress) {
    let (Some(cache), deadline, next) = (cache(), Instant::now() + time, AtomicUsize::new(0))
    else {
        return;
    };
    let work = || {
        while let Some(id) = build_ids.get(next.fetch_add(1, Relaxed))
            && Instant::now() < deadline
        {
            download(&hex(id), &cache, deadline);
        }
    };
    std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let threads = Vec::from_iter((0..DOWNLOADS.min(build_ids.len())).filter_map(start));
        while !threads.iter().all(|it| it.is_finished()) {
            std::thread::sleep(Duration::from_millis(5));
            progress.beat();
        }
    });
}

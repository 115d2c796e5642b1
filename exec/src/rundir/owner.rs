//! Which run may write to an output folder.
//!
//! The folder's `.rexec-owner` names it. A run takes the folder unless the owner is alive. It
//! decides that once for all of its ranks, and only for the owner that it has looked at, so of two
//! that start together one keeps the folder.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rexec_record::live::handshake::TIMEOUT;
use xxhash_rust::xxh3::xxh3_64;

use super::watch::{BEAT, Watch};
use super::{Folders, Host, Life, RUNNING, Run, Sign, UNMERGED};

const OWNER: &str = ".rexec-owner";
const DECISION: &str = "decision";
/// A decision is this and the earlier owner's name, or else empty.
const TAKE: &[u8] = b"take from ";

/// A folder that several runs may want to write to.
#[derive(Clone, PartialEq)]
pub struct OutputFolder(pub PathBuf);

fn name_of<H>(run: &Run<H>) -> &[u8] {
    run.folder.as_os_str().as_bytes()
}

impl<H: Host> Run<H> {
    /// If its programs have ended on this host. It would otherwise take the folder from a later run.
    pub fn await_outputs(&self, progress: &dyn Fn()) {
        let start = self.host.now();
        let is_ending = |watch: Watch<H>| match watch.life() {
            // A mark is empty for a moment as its program ends, and for good if it is killed then.
            None => watch.has_empty_mark() && self.host.now() < start + BEAT,
            life => life == Some(Life::Ending) && self.host.now() < start + TIMEOUT,
        };
        // The last rank has no mark while it looks for others, and takes the flag once it has one again.
        let is_leaving = || {
            let contact = self.host.text(&self.folder.join(UNMERGED)).unwrap_or_default();
            self.host.probe(&String::from_utf8_lossy(&contact)) == Some(Sign::Ending)
                && self.host.now() < start + TIMEOUT
        };
        let is_at_work = || match self.watch_some() {
            watch if watch.life() == Some(Life::Over) => {
                is_leaving() || is_ending(self.watch_some())
            }
            watch => is_ending(watch),
        };
        while is_at_work() {
            self.host.sleep(TIMEOUT / 500);
            progress();
        }
    }
}

impl OutputFolder {
    /// Empty if it has none.
    fn owner_name(&self, host: &impl Host) -> Vec<u8> {
        host.text(&self.0.join(OWNER)).unwrap_or_default()
    }

    pub fn owner<H: Host>(&self, host: &H) -> Option<Run<H>> {
        let name = Some(self.owner_name(host)).filter(|name| name.starts_with(b"/"))?;
        Some(Run { folder: OsString::from_vec(name).into(), host: host.clone() })
    }

    pub fn give_to<H: Host>(&self, run: &Run<H>) -> io::Result<()> {
        run.host.replace(&self.0.join(OWNER), name_of(run))
    }

    /// Ends any run's claim, so that a late rank of it does not add to what is written now.
    pub fn disown(&self, host: &impl Host) {
        if !self.owner_name(host).is_empty() {
            let _ = host.replace(&self.0.join(OWNER), b"an export");
        }
    }

    /// Whether it is `run`'s, which it may become. The decision is kept in the folder `notes`.
    /// `rank` is `None` for a command, which must not take the folder from a later run.
    pub fn settle<H: Host>(
        &self,
        run: &Run<H>,
        notes: &Path,
        rank: Option<u32>,
        progress: &dyn Fn(),
    ) -> bool {
        let host = &run.host;
        if self.owner_name(host) == name_of(run) {
            return true;
        }
        let place = notes.join(format!(".output-{:016x}", xxh3_64(self.0.as_os_str().as_bytes())));
        let decided = || host.text(&place.join(DECISION));
        let decision = decided().unwrap_or_else(|| {
            let own = rank.map_or(TAKE.into(), |rank| self.decide(run, rank, &decided, progress));
            host.claim(&place, DECISION, &own).ok().flatten().unwrap_or(own)
        });
        if decision.strip_prefix(TAKE) == Some(&self.owner_name(host)) {
            let _ = self.give_to(run);
        }
        self.owner_name(host) == name_of(run)
    }

    fn decide<H: Host>(
        &self,
        run: &Run<H>,
        rank: u32,
        decided: &dyn Fn() -> Option<Vec<u8>>,
        progress: &dyn Fn(),
    ) -> Vec<u8> {
        let (host, start) = (&run.host, run.host.now());
        loop {
            let name = self.owner_name(host);
            let owner = Run { folder: OsString::from_vec(name.clone()).into(), host: host.clone() };
            if !name.starts_with(b"/") || name == name_of(run) {
                return [TAKE, &name].concat();
            }
            let mut watch = owner.watch_some();
            // A job of which a collector has been killed seldom goes on.
            let is_killed = watch.has(Sign::Dead) && watch.life().is_none();
            let life = if is_killed { Life::Over } else { watch.await_life(progress) };
            // As in a script that runs two programs on each rank.
            let has_left = || {
                host.has(&owner.rank_folder(rank))
                    && !host.has(&owner.folder.join(RUNNING).join(rank.to_string()))
            };
            match life {
                _ if self.owner_name(host) != name => {}
                Life::Over | Life::Silent => return [TAKE, &name].concat(),
                Life::Running if !has_left() => return Vec::new(),
                _ if host.now() > start + TIMEOUT => return Vec::new(),
                _ => host.sleep(TIMEOUT / 500),
            }
            progress();
            if let Some(theirs) = decided() {
                return theirs;
            }
        }
    }
}

//! How the ranks of a job share one folder, with no message between them.
//!
//! ```text
//! rexec.data/
//!   .jobs/ID/G/      the run's name, for the G-th use of the launcher's id
//!   latest           a link to the run that began last
//!   NAME/
//!     .job           whose folder this is
//!     .running/N     the mark of rank N's collector, or of a command, touched as a heartbeat
//!     .silent/N      a mark that was given up on, as its heartbeat had stopped
//!     .unmerged      a rank has left since the last merge began: its contact
//!     .merged        that merge has written the outputs
//!     .paused        the latest `rexec pause` or `rexec resume`
//!     .spawns/       the ranks that `MPI_Comm_spawn` has added
//!     rank.N/        the recording
//! ```
//!
//! | State | Marks | Flags | It goes on to | When |
//! |---|---|---|---|---|
//! | Running | Some beat | Any | Ending | Their programs end |
//! | Ending | Those that beat have no program | Any | Complete | The last to leave has taken `.unmerged`, and merged |
//! | Silent | None beats, and some are of other hosts | Any | Running | It was only suspended |
//! | | | | Ending | A rank leaves, or a command completes the run |
//! | Unfinished | None, or dead ones of this host | `.unmerged`, or no `.merged` | Ending | A command completes the run |
//! | Complete | None | Only `.merged` | Running | A late rank comes |
//!
//! The rules that keep this true on a cluster:
//!
//! - No clock is compared with another. A heartbeat is a change, watched on the reader's own
//!   monotonic clock. An age is between two times that the file system has stamped.
//! - Nothing is locked. Races are decided by `mkdir`, `unlink`, or a rename onto a folder that is
//!   not empty, and the loser goes on at once.
//! - A silent rank may be alive, so all that is done about one can be done again: it costs a merge.
//! - A name that seems to be missing is looked up again after its folder has been opened, which
//!   makes NFS ask its server.
//! - A rank does a fixed number of operations, however many ranks there are.

#[cfg(test)]
mod fake;
mod folder;
mod host;
mod join;
mod once;
mod order;
mod owner;
mod seat;
#[cfg(test)]
mod simulation;
mod spawns;
mod tidy;
mod watch;

use std::io;
use std::path::{Path, PathBuf};

use rexec_record::stored::RANK_PREFIX;

pub use self::folder::{DRAFT_PREFIX, Folders, numbered};
pub use self::host::{Host, Sign, System, address};
pub use self::join::agree;
pub use self::once::once;
pub use self::owner::OutputFolder;
pub use self::seat::Seat;
pub use self::tidy::{Certainty, forget_jobs};
pub use self::watch::{BEAT, Life, Watch};

const JOB: &str = ".job";
const RUNNING: &str = ".running";
const SILENT: &str = ".silent";
const UNMERGED: &str = ".unmerged";
const ORDER: &str = ".paused";
const MERGED: &str = ".merged";

/// What matters only the first time in a run.
#[derive(Clone, Copy)]
pub enum Event {
    Failure,
    /// A rank tells of its crash before the merge.
    CrashLine,
    /// The outputs are announced while ranks are missing.
    EarlyMerge,
}

#[derive(Clone)]
pub struct Run<H = System> {
    pub folder: PathBuf,
    host: H,
}

impl Run {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, host: System }
    }

    /// Returns the one that was. A file system without links has none.
    pub fn become_latest(&self) -> Option<Self> {
        let previous = self.data().join(rexec_analysis::recording::find::LATEST).read_link();
        self.mark_latest().ok()?;
        Some(Self::at(self.data().join(previous.ok()?)))
    }

    pub fn mark_latest(&self) -> io::Result<()> {
        let (data, name) = (self.data(), self.folder.file_name().unwrap_or_default());
        let link = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .make_in(data, |path| std::os::unix::fs::symlink(name, path))?;
        Ok(link.persist(data.join(rexec_analysis::recording::find::LATEST))?)
    }
}

impl<H: Host> Run<H> {
    /// The folder that holds the runs.
    pub fn data(&self) -> &Path {
        self.folder.parent().unwrap_or(Path::new("/"))
    }

    pub fn rank_folder(&self, rank: u32) -> PathBuf {
        self.folder.join(format!("{RANK_PREFIX}{rank}"))
    }

    /// Tells it from an earlier run of the same name. A copy may lack it.
    pub fn job(&self) -> Option<Vec<u8>> {
        self.host.text(&self.folder.join(JOB))
    }

    fn has(&self, name: &str) -> bool {
        self.host.has(&self.folder.join(name))
    }

    fn has_any(&self, folder: &str) -> bool {
        !self.host.names(&self.folder.join(folder), 1).is_empty()
    }

    /// A copy without its hidden files is taken to be complete.
    pub fn is_complete(&self) -> bool {
        !self.has(JOB) || (!self.has_any(RUNNING) && self.has(MERGED) && !self.has(UNMERGED))
    }

    fn event_folder(&self, event: Event) -> PathBuf {
        self.folder.join(match event {
            Event::Failure => ".first-failure",
            Event::CrashLine => ".crash-line",
            Event::EarlyMerge => ".early-merge",
        })
    }

    /// True for the first rank that does, and where that cannot be told.
    pub fn report(&self, event: Event, rank: u32) -> bool {
        let text = rank.to_string().into_bytes();
        self.first_with(event).is_none()
            && !self
                .host
                .claim(&self.event_folder(event), "rank", &text)
                .is_ok_and(|first| first != Some(text))
    }

    pub fn first_with(&self, event: Event) -> Option<u32> {
        str::from_utf8(&self.host.text(&self.event_folder(event).join("rank"))?).ok()?.parse().ok()
    }
}

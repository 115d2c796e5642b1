//! Numbering the ranks that `MPI_Comm_spawn` adds to a run.
//!
//! `.spawns/N/end` has the rank at which the N-th spawn ends. `.spawned/KEY` has what the root has
//! left for the new ranks and for the other parents.

use std::io;
use std::path::PathBuf;

use super::{Folders, Host, Run};

const SPAWNS: &str = ".spawns";
const SPAWNED: &str = ".spawned";
const END: &str = "end";

impl<H: Host> Run<H> {
    /// Returns the first of `count` new ranks, in a job that has begun with `ranks`.
    pub fn add_ranks(&self, count: u32, ranks: u32) -> io::Result<u32> {
        let (host, folder) = (&self.host, self.folder.join(SPAWNS));
        host.make_folder(&folder)?;
        let end_in =
            |text: &[u8]| str::from_utf8(text).ok()?.split(' ').next()?.parse::<u32>().ok();
        let known = super::join::generations(host, &folder).pop();
        let latest =
            known.and_then(|it| end_in(&host.text(&folder.join(it.to_string()).join(END))?));
        let (mut number, mut first) = (known.map_or(0, |it| it + 1), latest.unwrap_or(ranks));
        loop {
            let own = format!("{} {:x}", first.saturating_add(count), host.random()).into_bytes();
            match host.claim(&folder.join(number.to_string()), END, &own)?.unwrap_or_default() {
                theirs if theirs == own => return Ok(first),
                theirs => (number, first) = (number + 1, end_in(&theirs).unwrap_or(first)),
            }
        }
    }

    fn spawn_file(&self, key: u64) -> PathBuf {
        self.folder.join(SPAWNED).join(key.to_string())
    }

    pub fn describe_spawn(&self, key: u64, bytes: &[u8]) -> io::Result<()> {
        self.host.make_folder(&self.folder.join(SPAWNED))?;
        self.host.replace(&self.spawn_file(key), bytes)
    }

    pub fn spawn(&self, key: u64) -> Option<Vec<u8>> {
        self.host.text(&self.spawn_file(key))
    }
}

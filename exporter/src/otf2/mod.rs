//! An OTF2 archive, in the layout of that library's version 2.3, which all later ones read.
//!
//! Each shard writes its own ranks' events, with ids that are each process's own (`part`). The
//! `join` then numbers the definitions for the whole job, and gives each location a table that
//! translates its ids, as Score-P does.

mod communicators;
mod definitions;
mod join;
mod location;
mod mending;
mod mpi;
mod names;
mod part;
mod process;
mod schema;
mod wire;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use rexec_analysis::{Progress, durable, parallel};

pub use self::definitions::ANCHOR_FILE;
use self::definitions::{DEFINITIONS_FILE, is_own_anchor};
use self::join::LOCATIONS_FOLDER;
use self::process::Plan;
use crate::format::{Entries, Format, Info, Options, Output, Request, Timeline, Written};

/// What an archive consists of.
pub const ENTRIES: Entries =
    Entries { names: &[ANCHOR_FILE, DEFINITIONS_FILE, LOCATIONS_FOLDER], is_own_file };

fn is_own_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match name.split_once('.') {
        Some((id, "evt" | "def")) => name == DEFINITIONS_FILE || id.parse::<u64>().is_ok(),
        _ => name == ANCHOR_FILE && is_own_anchor(path),
    }
}

/// The format, which a job's end writes too.
pub struct Otf2;

impl Format for Otf2 {
    fn info(&self) -> Info {
        let output = Output::Folder { name: None, entries: ENTRIES };
        Info { name: "otf2", output, timeline: Timeline::Required }
    }

    fn is_sharded(&self, _: &Options) -> bool {
        true
    }

    fn write(&self, request: &Request, folder: &Path, _: &mut dyn Write) -> io::Result<Written> {
        let &Request { job, excerpt, shard, options: Options { extras, .. }, progress, .. } =
            request;
        let (parts, ranks) = (&folder.join(part::FOLDER), request.ranks.iter().copied().collect());
        let plan = Plan { parts, excerpt, start_ns: job.span_ns.start, ranks, extras };
        fs::create_dir(parts)?;
        let mut list = BufWriter::new(File::create(part::list_file(parts, shard.number))?);
        let write = |index: usize, progress: Progress| {
            let recording = &job.recordings[index];
            process::write(&plan, recording, progress).map(|it| (recording.rank(), it))
        };
        let mut written = Written::default();
        parallel::try_each("writing events", job.recordings.len(), progress, write, |result| {
            let (rank, (parts, has_gaps)) = result?;
            written.gaps.extend(has_gaps.then_some(rank));
            parts
                .iter()
                .try_for_each(|it| serde_json::to_writer(&mut list, it).map_err(io::Error::from))
        })?;
        durable::commit(list.into_inner()?).map(|()| written)
    }

    fn finish(&self, request: &Request, folder: &Path, written: &mut Written) -> io::Result<()> {
        written.count =
            join::join(&request.job.name, folder, request.shard.count, request.progress)?;
        Ok(())
    }

    fn summary(&self, _: &Request, path: &Path, written: &Written) -> String {
        let left_out = match written.count {
            0 => String::new(),
            count => format!(
                "; sends, receives and collectives that are left out, as it lacks their partners: {count}"
            ),
        };
        let anchor = path.join(ANCHOR_FILE);
        let anchor = anchor.strip_prefix(".").unwrap_or(&anchor).display();
        format!("trace: {anchor} (for Vampir, Scalasca or ViTE){left_out}")
    }
}

//! What the program did with each file.

use std::collections::BTreeMap;

use serde::Serialize;

use super::amounts::Amounts;
use crate::locations::{Location, Locations, Role, SiteId};
use crate::recording::{FileUsage, Movement, Path, Transfer};

/// More files whose names differ only in their numbers share a row.
const MAX_ALIKE: usize = 8;
const MAX_ROWS: usize = 1000;
/// The row of MPI's file calls, whose files have no names without `-io`.
const MPI_FILES: &str = "[MPI-IO]";

/// One file, or many whose names differ only in their numbers, on all ranks.
#[derive(Default, Serialize)]
pub struct FileUse {
    /// As it was opened. For many files, `*` stands for each number.
    pub name: String,
    /// How many files it stands for.
    pub file_count: u64,
    /// How many ranks have used it.
    pub rank_count: u32,
    /// The calls that have read it.
    pub reads: u64,
    /// What they have moved.
    pub read_bytes: u64,
    /// The calls that have written it.
    pub writes: u64,
    /// What they have moved.
    pub written_bytes: u64,
    /// Those that moved no data, such as `open`, `stat` and `fsync`.
    pub other_calls: u64,
    /// In all those calls.
    pub seconds: f64,
    /// The call site that has the most of that.
    pub site: String,
}

#[derive(Default)]
struct Totals {
    row: FileUse,
    ranks: Vec<u32>,
    sites: Amounts<SiteId>,
}

impl Totals {
    fn add(
        &mut self,
        movement: Movement,
        [calls, bytes]: [u64; 2],
        (rank, site): (u32, SiteId),
        seconds: f64,
    ) {
        let FileUse { reads, read_bytes, writes, written_bytes, other_calls, .. } = &mut self.row;
        let (all_calls, all_bytes) = match movement {
            Movement::Read => (reads, read_bytes),
            Movement::Written => (writes, written_bytes),
            Movement::Neither => (other_calls, &mut 0),
        };
        (*all_calls, *all_bytes) =
            (all_calls.saturating_add(calls), all_bytes.saturating_add(bytes));
        self.ranks.extend((self.ranks.last() != Some(&rank)).then_some(rank));
        self.sites.add(site, seconds);
    }
}

/// Whether the name is that of no stored file: a pipe, a socket, a terminal or one of the kernel's.
pub fn is_stream(name: &str) -> bool {
    ["pipe", "socket", "anon_inode", "unknown"].contains(&name)
        || ["/dev/pts/", "/dev/tty"].iter().any(|it| name.starts_with(it))
}

fn is_the_kernels(name: &str) -> bool {
    ["/sys/", "/proc/"].iter().any(|it| name.starts_with(it))
}

/// Each run of digits becomes a `*`.
fn pattern(name: &str) -> String {
    let mut letters =
        Vec::from_iter(name.chars().map(|it| if it.is_ascii_digit() { '*' } else { it }));
    letters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    String::from_iter(letters)
}

/// What a thread has done with files, each with the outermost call that did it. The files that MPI
/// and other runtimes use for themselves are left out.
pub fn usages<'a>(
    locations: &'a Locations,
    location: &'a Location,
) -> impl Iterator<Item = (&'a Path, &'a FileUsage)> {
    let paths = &location.thread.paths;
    let role = move |path: &Path| locations.sites[locations.site_of(location, path)].role;
    paths
        .iter()
        .filter_map(move |path| {
            let files = &path.usage.as_ref()?.files;
            let outer = std::iter::successors(Some(path), |it| paths.get(it.parent? as usize));
            let call = outer
                .filter(|it| role(it) != Role::Routine)
                .last()
                .filter(|it| role(it) == Role::Io)?;
            let is_wanted =
                move |it: &&FileUsage| !is_the_kernels(&location.recording.file_name(it.file));
            Some(files.iter().filter(is_wanted).map(move |usage| (call, usage)))
        })
        .flatten()
}

fn add_mpi_files(files: &mut BTreeMap<String, Totals>, location: &Location) {
    for call in location.calls.iter().filter(|call| call.role == Role::Io) {
        for traffic in &call.path.traffic {
            let movement = match traffic.transfer() {
                Transfer::FileRead => Movement::Read,
                Transfer::FileWrite => Movement::Written,
                _ => continue,
            };
            let (moved, who) =
                ([traffic.bytes.count, traffic.bytes.sum], (location.rank(), call.site));
            files.entry(MPI_FILES.into()).or_default().add(movement, moved, who, call.seconds);
        }
    }
}

/// Longest first.
pub fn of(locations: &Locations) -> Vec<FileUse> {
    let mut files = BTreeMap::<String, Totals>::new();
    for location in locations.programs() {
        let mut usages = usages(locations, location).peekable();
        if usages.peek().is_none() {
            add_mpi_files(&mut files, location);
        }
        for (call, usage) in usages {
            let totals = files.entry(location.recording.file_name(usage.file).into()).or_default();
            let who = (location.rank(), locations.site_of(location, call));
            totals.add(
                usage.movement(),
                [usage.ticks.count, usage.bytes.sum],
                who,
                location.seconds(usage.ticks.sum),
            );
        }
    }
    let mut alike = BTreeMap::<String, Vec<_>>::new();
    files.into_iter().for_each(|file| alike.entry(pattern(&file.0)).or_default().push(file));
    let mut rows = Vec::new();
    for (pattern, files) in alike {
        match files.len() {
            ..=MAX_ALIKE => {
                rows.extend(files.into_iter().map(|(name, it)| row(locations, name, vec![it])))
            }
            _ => rows.push(row(locations, pattern, files.into_iter().map(|(_, it)| it).collect())),
        }
    }
    rows.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    rows.truncate(MAX_ROWS);
    rows
}

fn row(locations: &Locations, name: String, files: Vec<Totals>) -> FileUse {
    let sum =
        |of: fn(&FileUse) -> u64| files.iter().map(|it| of(&it.row)).fold(0, u64::saturating_add);
    let sites = Amounts::from_iter(files.iter().flat_map(|it| it.sites.0.clone()));
    let mut ranks = Vec::from_iter(files.iter().flat_map(|it| &it.ranks));
    ranks.sort_unstable();
    ranks.dedup();
    FileUse {
        name,
        file_count: files.len() as u64,
        rank_count: ranks.len() as u32,
        reads: sum(|it| it.reads),
        read_bytes: sum(|it| it.read_bytes),
        writes: sum(|it| it.writes),
        written_bytes: sum(|it| it.written_bytes),
        other_calls: sum(|it| it.other_calls),
        seconds: sites.total(),
        site: sites
            .largest()
            .map(|(site, _)| locations.sites[*site].to_string())
            .unwrap_or_default(),
    }
}

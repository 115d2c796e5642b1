//! What one collector recorded.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use rexec_record::stored::block::{Block, Kind};
use rexec_record::stored::schema::{
    self, Category, Checkpoint, Code, ExitKind, Module, Origin, Retired, Stacks, Symbol, Traffic,
    Transfer,
};
use rexec_record::stored::{CHECKPOINT_FILES, RETIRED_FILE};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Timebase;
use crate::shortcut::Shortcut;
use crate::stacks::of_thread;

/// A program that only execs another, or a thread that only waits, takes less CPU time than this.
const PASSING_NS: u64 = 50_000_000;

pub struct RankRecording {
    pub folder: PathBuf,
    /// Its processes and threads have been moved to `processes`.
    pub checkpoint: Checkpoint,
    pub processes: Vec<Process>,
    pub timebase: Timebase,
    /// Empty until [`crate::symbols`] has filled it.
    pub symbols: FxHashMap<Code, Arc<Symbol>>,
    /// Damage that costs some of the part, but not all.
    pub problems: Vec<String>,
    /// The launched process is, or goes on as, a program that was not recorded.
    pub loses_sight_of_program: bool,
    /// Present if its totals are only of this time. See [`crate::Job::within`].
    pub(crate) bounds_ns: Option<Range<u64>>,
    pub(crate) shortcut: OnceLock<Box<Shortcut>>,
}

#[derive(Clone)]
pub struct Process {
    pub stored: schema::Process,
    pub rank: u32,
    /// Its number within the rank, which [`crate::Job`] gives it.
    pub number: u32,
    /// A thread's number is its place here: main, the program's own in the order of their
    /// creation, and then those of MPI and GPU libraries, of which the idle ones come last.
    pub threads: Vec<schema::Thread>,
    /// How many of those are worth a profile. None are, for a helper that has done next to nothing.
    pub profiled_threads: usize,
}

impl Process {
    pub fn fact(&self, key: &str) -> Option<&str> {
        self.stored.metadata.iter().find(|fact| fact.key == key).map(|fact| fact.value.as_str())
    }
}

impl RankRecording {
    /// `None` if the collector has written nothing.
    pub fn open(folder: &Path) -> Result<Option<Self>> {
        let Some(mut checkpoint) = latest_checkpoint(folder)? else { return Ok(None) };
        let mut problems = Vec::new();
        if let Err(error) = add_retired(folder, &mut checkpoint) {
            problems
                .push(format!("its stacks and the totals of some threads are missing: {error}"));
        }
        validate(&checkpoint)?;
        Ok(Some(Self { problems, ..Self::of(folder, checkpoint) }))
    }

    pub(crate) fn of(folder: &Path, mut checkpoint: Checkpoint) -> Self {
        crate::devices::find_runtime_threads(&mut checkpoint);
        take_back_cancelled_sends(&mut checkpoint);
        let Stacks { samples, allocations, .. } = &mut checkpoint.stacks;
        for totals in [samples, allocations] {
            totals.sort_by_key(|total| total.context.thread);
        }
        for process in &mut checkpoint.processes {
            // An older release has stored them.
            process
                .metadata
                .iter_mut()
                .filter(|it| it.key == "Command Line")
                .for_each(|it| *it = it.masked());
            process.heap.leaks.sort_by_key(|leak| (leak.context.thread, leak.context.path));
        }
        let images = checkpoint.processes.iter().filter(|it| it.pid == checkpoint.launch.pid);
        let last = images.max_by_key(|image| image.id);
        let loses_sight_of_program =
            checkpoint.last && last.is_none_or(|image| image.ending() == ExitKind::Replaced);
        let processes = gather_processes(&mut checkpoint);
        Self {
            folder: folder.into(),
            timebase: Timebase::new(&checkpoint.clock),
            symbols: FxHashMap::default(),
            checkpoint,
            processes,
            problems: Vec::new(),
            loses_sight_of_program,
            bounds_ns: None,
            shortcut: OnceLock::new(),
        }
    }

    /// Unlike `timebase`, this does not depend on which other parts are in the job.
    pub fn own_timebase(&self) -> Timebase {
        Timebase::new(&self.checkpoint.clock)
    }

    /// The time that its totals are of, if not all, in nanoseconds since the epoch.
    pub fn window_ns(&self) -> Option<Range<u64>> {
        let given = self.checkpoint.launch.window.map(|window| {
            let start = self
                .timebase
                .wall_ns(self.checkpoint.clock.first.tick)
                .saturating_add(window.delay_ns);
            start..start.saturating_add(window.duration_ns.unwrap_or(u64::MAX))
        });
        given
            .into_iter()
            .chain(self.bounds_ns.clone())
            .reduce(|a, b| a.start.max(b.start)..a.end.min(b.end))
    }

    /// The numbers of the timeline's operations that have failed or been cancelled, in order.
    pub(crate) fn withdrawn_operations(&self) -> Arc<[u64]> {
        self.checkpoint.withdrawn.iter().map(|it| it.operation).collect()
    }

    /// Of a range or a counter.
    pub fn name(&self, number: u32) -> &str {
        self.checkpoint.names.get(number as usize).map_or("[no name]", String::as_str)
    }

    pub fn rank(&self) -> u32 {
        self.checkpoint.launch.rank
    }

    pub fn threads(&self) -> impl Iterator<Item = &schema::Thread> {
        self.processes.iter().flat_map(|process| &process.threads)
    }

    pub fn module(&self, code: Code) -> Option<&Module> {
        self.checkpoint.modules.get(code.module? as usize)
    }

    pub fn file_name(&self, file: u32) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(
            self.checkpoint.files.get(file as usize).map_or(b"unknown", Vec::as_slice),
        )
    }
}

fn latest_checkpoint(folder: &Path) -> Result<Option<Checkpoint>> {
    let read = |name| match File::open(folder.join(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => Block::read(&mut BufReader::new(file?)),
    };
    // NFS remembers that a file was missing, until its folder is opened.
    let _ = folder.read_dir().map(|mut entries| entries.next());
    // One of the two may be torn, or be only padding so far.
    let block = match CHECKPOINT_FILES.map(read) {
        [Ok(Some(a)), Ok(Some(b))] => Some(if a.header.serial > b.header.serial { a } else { b }),
        [Ok(Some(block)), _] | [_, Ok(Some(block))] => Some(block),
        [a, b] => a.and(b).context("its checkpoint cannot be read")?,
    };
    block
        .map(|block| block.message(Kind::Checkpoint))
        .transpose()
        .context("its checkpoint cannot be read")
}

fn add_retired(folder: &Path, checkpoint: &mut Checkpoint) -> io::Result<()> {
    if checkpoint.retired_bytes == 0 {
        return Ok(());
    }
    // Frames are numbered through all blocks, so the latest mean nothing without the others.
    let latest = std::mem::take(&mut checkpoint.stacks);
    let mut file =
        BufReader::new(File::open(folder.join(RETIRED_FILE))?).take(checkpoint.retired_bytes);
    while file.limit() > 0 {
        let retired: Retired =
            Block::read(&mut file)?.ok_or(ErrorKind::UnexpectedEof)?.message(Kind::Retired)?;
        checkpoint.processes.extend(retired.processes);
        checkpoint.threads.extend(retired.threads);
        checkpoint.withdrawn.extend(retired.withdrawn);
        checkpoint.stacks.append(retired.stacks);
    }
    checkpoint.stacks.append(latest);
    Ok(())
}

/// A send is counted as it starts. Its size may stay as the least or the largest.
fn take_back_cancelled_sends(checkpoint: &mut Checkpoint) {
    checkpoint.withdrawn.sort_by_key(|it| it.operation);
    let mut threads = FxHashMap::from_iter(checkpoint.threads.iter_mut().map(|it| (it.id, it)));
    for send in &checkpoint.withdrawn {
        let path = threads
            .get_mut(&send.thread)
            .zip(send.path)
            .and_then(|(thread, path)| thread.paths.get_mut(path as usize));
        let Some(schema::Path { traffic, .. }) = path else { continue };
        for Traffic { bytes, .. } in
            traffic.iter_mut().filter(|it| (it.transfer(), it.peer) == (Transfer::Send, send.peer))
        {
            (bytes.count, bytes.sum) =
                (bytes.count.saturating_sub(1), bytes.sum.wrapping_sub(send.bytes));
            bytes.sum_of_squares = (bytes.sum_of_squares - (send.bytes as f64).powi(2)).max(0.0);
        }
        traffic.retain(|it| it.bytes.count > 0);
    }
}

/// Lets everything after this index without checking.
fn validate(checkpoint: &Checkpoint) -> Result<()> {
    for (index, path) in
        checkpoint.threads.iter().flat_map(|thread| thread.paths.iter().enumerate())
    {
        let has_parent = path.parent.is_none_or(|parent| (parent as usize) < index);
        ensure!(
            has_parent && (path.site as usize) < checkpoint.sites.len(),
            "its call tree is damaged"
        );
    }
    for (index, frame) in checkpoint.stacks.frames.iter().enumerate() {
        ensure!(
            frame.caller.is_none_or(|caller| (caller as usize) < index),
            "its stacks are damaged"
        );
    }
    Ok(())
}

fn gather_processes(checkpoint: &mut Checkpoint) -> Vec<Process> {
    let mut threads = FxHashMap::<u32, Vec<_>>::default();
    let (samples, sites) = (&checkpoint.stacks.samples, &checkpoint.sites);
    let cpu_ns = |thread: &schema::Thread| {
        of_thread(samples, thread.id, |it| it.context.thread)
            .iter()
            .map(|it| it.share.amount)
            .fold(0, u64::saturating_add)
    };
    let timebase = Timebase::new(&checkpoint.clock);
    let only_has = |thread: &schema::Thread, categories: &[Category]| {
        thread.counters.is_empty()
            && thread
                .paths
                .iter()
                .all(|it| categories.contains(&sites[it.site as usize].category()))
    };
    let classes = checkpoint.processes.iter().flat_map(|it| &it.mpi_library.classes);
    let with_classes = FxHashSet::from_iter(classes.map(|it| it.thread));
    let is_idle = |thread: &schema::Thread| {
        use Category::{Io, Pthread, Read, Routine, Write};
        let life_ns = timebase.duration_ns(thread.until.saturating_sub(thread.started));
        thread.origin() == Origin::Library
            && !with_classes.contains(&thread.id)
            && cpu_ns(thread) < PASSING_NS.max(life_ns / 100)
            && only_has(thread, &[Routine, Pthread, Io, Read, Write])
    };
    checkpoint
        .threads
        .sort_by_cached_key(|thread| (thread.origin(), is_idle(thread), thread.created, thread.id));
    for thread in std::mem::take(&mut checkpoint.threads) {
        threads.entry(thread.process).or_default().push(thread);
    }
    checkpoint.processes.sort_by_key(|process| process.id);
    let gather = |stored: schema::Process| {
        // A program that starts MPI alone, as each task of a plain `srun` may, is always rank 0.
        let rank =
            stored.world.filter(|world| world.size > 1).map_or(stored.rank, |world| world.rank);
        let threads = threads.remove(&stored.id).unwrap_or_default();
        let is_helper = stored.pid != checkpoint.launch.pid
            && checkpoint.launch.pid != 0
            && !stored.has_own_rank;
        let is_trivial = |main: &schema::Thread| {
            cpu_ns(main) < PASSING_NS
                && only_has(main, &[Category::Main])
                && stored.annotations.is_none()
        };
        let crashed = stored.crash.map(|it| it.context.thread);
        let profiled_threads = match &threads[..] {
            _ if crashed.is_some() => threads.len(),
            [main] if is_helper && stored.world.is_none() && is_trivial(main) => 0,
            _ => threads.iter().filter(|it| !is_idle(it)).count(),
        };
        Process { rank, number: 0, threads, profiled_threads, stored }
    };
    let is_worth_showing = |process: &Process| {
        // Such as `env` or `taskset`, on the way to the real program.
        let only_passed_through = process.stored.ending() == ExitKind::Replaced
            && process.threads.iter().map(cpu_ns).fold(0, u64::saturating_add) < PASSING_NS
            && process.threads.iter().map(|thread| thread.paths.len()).sum::<usize>() <= 1;
        !process.threads.is_empty() && !only_passed_through
    };
    std::mem::take(&mut checkpoint.processes)
        .into_iter()
        .map(gather)
        .filter(is_worth_showing)
        .collect()
}

//! One rank's profiles as the checkpoint that would have led to them. A tick is a nanosecond.
//!
//! Profiles have only the names of timers, so this is the one place that judges a function by its name.

use std::path::Path as FilePath;

use rexec_record::stored::schema::{
    Anchor, Category, Checkpoint, ClockInfo, Code, Context, Counter, ExitKind, Frame, Line, Origin,
    Path, Process, Site, StackTotal, Tally, Thread, World,
};
use rustc_hash::FxHashMap;

use super::{Profile, Row};
use crate::recording::RankRecording;
use crate::recording::ending::signal_name;

const ROOT: &str = ".TAU application";
const BARRIER: &str = "MPI Collective Sync";
/// In microseconds.
const ROUNDING: f64 = 1.0;

fn ns(microseconds: f64) -> u64 {
    (microseconds * 1e3).round() as u64
}

impl Row {
    fn chain(&self) -> Vec<&str> {
        self.name.split("=>").map(str::trim).collect()
    }

    /// The others show the same time again, in another way.
    fn is_a_timer(&self) -> bool {
        let marks = ["[SAMPLE]", "[CONTEXT]", "[UNWIND]", "[SUMMARY]", "[CALLSITE]"];
        !marks.iter().any(|mark| self.name.contains(mark)) && !self.group.contains("TAU_PARAM")
    }
}

impl Profile {
    pub(super) fn time(&self, key: &str) -> Option<u64> {
        Some(ns(self.metadata(key)?.trim().parse().ok()?)).filter(|it| *it > 0)
    }

    fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata
            .iter()
            .find(|metadata| metadata.key == key)
            .map(|metadata| metadata.value.as_str())
    }
}

/// Such as `solve [{grid.c} {40,1}-{50,1}]`.
fn line(name: &str) -> Line {
    let (function, place) = name.rsplit_once(" [{").unwrap_or((name, ""));
    let (file, rest) = place.split_once("} {").unwrap_or_default();
    let number =
        rest.split([',', '}']).next().and_then(|number| number.trim().parse().ok()).unwrap_or(0);
    let file = if number == 0 { "" } else { file };
    Line { function: function.trim().trim_end_matches(" C").into(), file: file.into(), number }
}

/// rexec's name for a wait that OPARI, OMPT or rexec itself has timed.
fn openmp_wait(timer: &str) -> Option<&'static str> {
    let name = timer.split('[').next().unwrap_or(timer).to_lowercase();
    let is_openmps = name.starts_with("openmp_")
        || name.starts_with("omp_")
        || timer.contains("[OpenMP")
        || name.contains("(barrier enter/exit)");
    let waits = [
        ("barrier", "omp_barrier"),
        ("taskwait", "omp_taskwait"),
        ("taskgroup", "omp_taskwait"),
        ("idle", "omp_idle"),
    ];
    let (_, wait) = waits.into_iter().find(|(word, _)| is_openmps && name.contains(word))?;
    Some(wait)
}

#[derive(Default)]
struct Builder {
    checkpoint: Checkpoint,
    sites: FxHashMap<String, u32>,
    names: FxHashMap<String, u32>,
    /// For a thread that tells no time.
    usual_start: u64,
}

impl Builder {
    fn code(&mut self, line: Line) -> Code {
        self.checkpoint.stacks.scripts.push(line);
        Code::of_script(self.checkpoint.stacks.scripts.len() as u32 - 1)
    }

    fn site(&mut self, name: &str, group: &str) -> u32 {
        if let Some(site) = self.sites.get(name) {
            return *site;
        }
        let has = |wanted: &str| group.split('|').any(|it| it.trim() == wanted);
        let plain = name.trim_end_matches("[THROTTLED]").trim();
        let call = plain.trim_end_matches(" C").trim_end_matches("()");
        let wait = openmp_wait(plain);
        let (category, function) = match call {
            "taupreload_main" | "int taupreload_main(int, char **, char **)" => {
                (Category::Main, "main")
            }
            Site::CALLEES => (Category::Main, call),
            _ if call.starts_with("[PTHREAD]") => (Category::Routine, "thread"),
            _ if call.starts_with("MPI_") => (Category::Mpi, call),
            _ if call.starts_with("pthread_") || call.starts_with("sem_") => {
                (Category::Pthread, call)
            }
            _ if wait.is_some() => (Category::OpenMpWait, wait.unwrap_or(plain)),
            _ if has("TAU_IO") => (Category::Io, call),
            _ if has("TAU_PYTHON") => (Category::Python, "python"),
            _ if plain.contains(" [{") => (Category::Function, "function"),
            _ => (Category::Range, plain),
        };
        let place = if category.is_call() { "[any site]" } else { plain };
        let mut code = self.code(line(place.trim_start_matches("[PTHREAD]")));
        // A call's code is read as a return address.
        code.offset += u64::from(category.is_call());
        let site = Site {
            function: function.into(),
            category: category.into(),
            code,
            callers: Vec::new(),
        };
        self.checkpoint.sites.push(site);
        *self.sites.entry(name.into()).or_insert(self.checkpoint.sites.len() as u32 - 1)
    }

    fn path(&mut self, parent: Option<u32>, name: &str, row: &Row, microseconds: f64) -> Path {
        let (site, calls) = (self.site(name, &row.group), row.calls as u64);
        Path { parent, site, calls, ticks: ns(microseconds), ..Path::default() }
    }

    /// `None` unless there are call paths, and all reach the root.
    fn tree(&mut self, timers: &[&Row]) -> Option<Vec<Path>> {
        let mut chains: Vec<_> =
            timers.iter().map(|row| (row.chain(), *row)).filter(|it| it.0.len() > 1).collect();
        chains.sort_by_key(|(chain, _)| chain.len());
        let (mut paths, mut places) = (Vec::new(), FxHashMap::from_iter([(&[ROOT][..], None)]));
        for (chain, row) in &chains {
            let (name, callers) = chain.split_last()?;
            paths.push(self.path(*places.get(callers)?, name, row, row.inclusive));
            places.insert(chain, Some(paths.len() as u32 - 1));
        }
        (!paths.is_empty()).then_some(paths)
    }

    /// TAU's own barrier is inside the collectives' times.
    fn flat(&mut self, timers: &[&Row]) -> Vec<Path> {
        let is_flat =
            |row: &&&Row| !row.name.contains("=>") && ![ROOT, BARRIER].contains(&row.name.trim());
        let (mpi, others): (Vec<&Row>, _) =
            timers.iter().filter(is_flat).partition(|row| row.name.starts_with("MPI_"));
        let mut paths: Vec<_> =
            mpi.iter().map(|row| self.path(None, row.name.trim(), row, row.inclusive)).collect();
        // Other calls that fit in the time that MPI's spend on callees are taken to be the library's.
        let callees = |row: &Row| row.inclusive - row.exclusive;
        let roomiest = (0..).zip(&mpi).max_by(|a, b| callees(a.1).total_cmp(&callees(b.1)));
        let barriers: f64 =
            timers.iter().filter(|row| row.name.trim() == BARRIER).map(|row| row.inclusive).sum();
        let mut room = mpi.iter().map(|row| callees(row) + ROUNDING).sum::<f64>() - barriers;
        for row in others {
            let mut path = self.path(None, row.name.trim(), row, row.inclusive);
            let category = self.checkpoint.sites[path.site as usize].category();
            let is_call = category.is_call();
            if category == Category::OpenMpWait {
                // One wait may be timed inside another, or run tasks.
                path.ticks = ns(row.exclusive);
            } else if is_call && row.inclusive <= room {
                (path.parent, room) = (roomiest.map(|(index, _)| index), room - row.inclusive);
            }
            paths.push(path);
            if !is_call && callees(row) > 0.0 {
                let parent = Some(paths.len() as u32 - 1);
                paths.push(self.path(parent, Site::CALLEES, row, callees(row)));
            }
        }
        paths
    }

    fn add_samples(&mut self, profile: &Profile, thread: &Thread) {
        let is_sample =
            |row: &&Row| row.chain().last().is_some_and(|name| name.starts_with("[SAMPLE]"));
        let (in_context, flat): (Vec<_>, _) =
            profile.rows.iter().filter(is_sample).partition(|row| row.name.contains("[CONTEXT]"));
        let paths: FxHashMap<_, _> =
            (0..).zip(&thread.paths).map(|(place, path)| (path.site, place)).collect();
        for row in if in_context.is_empty() { flat } else { in_context } {
            let chain = row.chain();
            let timer = chain.iter().find_map(|name| name.strip_prefix("[CONTEXT]"));
            let path = timer.and_then(|timer| paths.get(self.sites.get(timer.trim())?)).copied();
            let code = self.code(line(chain[chain.len() - 1].trim_start_matches("[SAMPLE]")));
            let stacks = &mut self.checkpoint.stacks;
            let context = Context { thread: thread.id, path, frame: stacks.frames.len() as u32 };
            stacks.frames.push(Frame { caller: None, code });
            let share = Tally { count: row.calls as u64, amount: ns(row.inclusive) };
            stacks.samples.push(StackTotal { context, share });
        }
    }

    fn counter(&mut self, (name, counter): &(String, Counter)) -> Counter {
        let names = &mut self.checkpoint.names;
        let name = *self.names.entry(name.trim().into()).or_insert_with_key(|name| {
            names.push(name.clone());
            names.len() as u32 - 1
        });
        Counter { name, ..*counter }
    }

    fn add_thread(&mut self, profile: &Profile, is_first: bool) {
        let timers: Vec<_> = profile.rows.iter().filter(|row| row.is_a_timer()).collect();
        let length = ns(timers.iter().map(|row| row.inclusive).fold(0.0, f64::max));
        let started = profile
            .time("Starting Timestamp")
            .or_else(|| Some(profile.time("Ending Timestamp")?.saturating_sub(length)));
        let started = started.unwrap_or(self.usual_start);
        let id = self.checkpoint.threads.len() as u32;
        let thread = Thread {
            id,
            process: profile.place[1],
            origin: if is_first { Origin::Main } else { Origin::Program }.into(),
            created: id.into(),
            started,
            until: started.saturating_add(length),
            paths: self.tree(&timers).unwrap_or_else(|| self.flat(&timers)),
            counters: profile.events.iter().map(|event| self.counter(event)).collect(),
            ..Thread::default()
        };
        self.add_samples(profile, &thread);
        self.checkpoint.threads.push(thread);
    }
}

/// TAU tells of a signal in the profile of the thread that got it.
fn ending_of(threads: &[Profile]) -> Process {
    let told = threads[0].metadata("rexec Ending").unwrap_or("exited");
    let has_died = ["crashed", "killed", "ended"].iter().any(|word| told.starts_with(word))
        || threads.iter().any(|it| it.metadata("SIGNAL").is_some());
    let ending = match told {
        _ if has_died => ExitKind::Vanished,
        "still running" => ExitKind::Running,
        _ => ExitKind::Exited,
    };
    let fatal_signal = (1..32).find(|it| told.ends_with(&signal_name(*it))).unwrap_or(0);
    let exit_status =
        told.strip_prefix("exited with status ").and_then(|it| it.parse().ok()).unwrap_or(0);
    Process { ending: ending.into(), fatal_signal, exit_status, ..Process::default() }
}

pub fn recording(folder: &FilePath, mut profiles: Vec<Profile>) -> Option<RankRecording> {
    profiles.retain(|profile| {
        !profile.rows.is_empty() && profile.metadata("rexec Missing Rank").is_none()
    });
    profiles.sort_by_key(|profile| profile.place);
    let usual_start = profiles.iter().find_map(|it| it.time("Starting Timestamp")).unwrap_or(0);
    let (mut builder, rank) =
        (Builder { usual_start, ..Builder::default() }, profiles.first()?.place[0]);
    for threads in profiles.chunk_by(|a, b| a.place[1] == b.place[1]) {
        (0..).zip(threads).for_each(|(index, profile)| builder.add_thread(profile, index == 0));
        let uses_mpi =
            threads.iter().flat_map(|it| &it.rows).any(|row| row.name.starts_with("MPI_"));
        let own = builder.checkpoint.threads.iter().rev().take(threads.len());
        let ended = own.map(|thread| thread.until).max().unwrap_or(0);
        builder.checkpoint.processes.push(Process {
            id: threads[0].place[1],
            rank,
            world: uses_mpi.then_some(World { rank, ..World::default() }),
            metadata: threads[0].metadata.clone(),
            ended,
            ..ending_of(threads)
        });
    }
    let mut checkpoint = builder.checkpoint;
    let anchor = |tick| Anchor { tick, monotonic_ns: tick, wall_ns: tick };
    // Ticks are counted from near their own time, where a float still has every one of them.
    let first = checkpoint.threads[0].started;
    let [first, last] = [first, first.saturating_add(1)].map(anchor);
    checkpoint.clock = ClockInfo { domain: rank.to_string(), first, last };
    checkpoint.last = checkpoint.processes[0].ending() != ExitKind::Running;
    checkpoint.launch.rank = rank;
    checkpoint.launch.host = profiles[0].metadata("Hostname").unwrap_or_default().into();
    Some(RankRecording::new(folder, checkpoint))
}

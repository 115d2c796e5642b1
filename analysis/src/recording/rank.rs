//! What one collector recorded.

use std::borrow::Cow;
use std::mem::take;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use rexec_record::stored::schema::{self, Checkpoint, Frame, Module, Overhead, Symbol};
use rustc_hash::FxHashMap;

use super::names::{Names, generated};
use super::pauses::{self, Switches};
use super::{
    Action, Category, ClockInfo, Code, Cpus, ExitKind, Group, Instrumented, Launch, Mode, Process,
    Thread, Timebase, checkpoint, process,
};

/// A function together with the place that calls it.
#[derive(Clone)]
pub struct Site {
    /// The function's C name, or a region's name.
    pub function: String,
    /// Which library it belongs to.
    pub category: Category,
    /// What it does, from the table of functions.
    pub action: Action,
    /// Whether it waits until that is done.
    pub mode: Mode,
    /// The return address or, for one of the program's own functions, its start.
    pub code: Code,
    /// The code that names the site: a return address may already be on the next line.
    pub(crate) instruction: Code,
    /// Of a kernel's launch, the calls that led to `instruction`, innermost first.
    pub(crate) callers: Vec<Code>,
}

impl Site {
    /// In a job that is made of TAU's flat profiles, the name for all that a timer calls.
    pub const CALLEES: &str = schema::Site::CALLEES;

    fn new(stored: schema::Site) -> Self {
        let ((action, mode), instruction) = (stored.meaning(), stored.instruction());
        let (category, code) = (stored.category(), stored.code);
        let call = |back: &Code| Code { offset: back.offset.saturating_sub(1), ..*back };
        let callers = stored.callers.iter().map(call).collect();
        Self { function: stored.function, category, action, mode, code, instruction, callers }
    }

    /// Whether it is a call into a library. An OpenMP worker's wait for a region is not.
    pub fn is_call(&self) -> bool {
        self.category.is_call() && self.action != Action::Idle
    }

    /// Whether it waits for requests that earlier calls have started, or tests them.
    pub fn completes_requests(&self) -> bool {
        matches!(self.action, Action::CompleteAll | Action::CompleteAny)
    }

    /// The function's name without the suffix of MPI's large-count forms.
    pub fn base_name(&self) -> &str {
        self.function.trim_end_matches("_c")
    }
}

/// All that one collector recorded: a launched process, and the processes that it started.
#[derive(Clone)]
pub struct RankRecording {
    /// Where its files are.
    pub folder: PathBuf,
    /// How it was launched.
    pub launch: Launch,
    /// The collector's clock, with its first and its latest reading.
    pub clock: ClockInfo,
    /// Turns that clock's ticks into the job's time.
    pub timebase: Timebase,
    /// The program has ended, and nothing more will be recorded.
    pub is_finished: bool,
    /// In the order of their starts.
    pub processes: Vec<Process>,
    /// Call paths and events name a site by its index here.
    pub sites: Vec<Site>,
    /// The members of communicators.
    pub groups: Vec<Group>,
    /// The frames of all stacks, callers first. A stack is named by its innermost frame's index.
    pub frames: Vec<Frame>,
    /// What is left of the checkpoint once the fields above have been moved out.
    pub(super) checkpoint: Checkpoint,
    /// Empty until [`super::symbols`] has filled it.
    pub(super) symbols: FxHashMap<Code, Arc<Symbol>>,
    /// So is this: by frame, a function between it and its caller that a tail call has hidden.
    pub(super) tail_callers: FxHashMap<u32, Code>,
    /// The same holds for these, which the whole job shares.
    pub(super) names: Arc<Names>,
    /// By [`Code::generated`].
    pub(super) generated: FxHashMap<u32, schema::Line>,
    /// Damage that has cost some of the recording, but not all.
    pub(super) problem: Option<String>,
    /// The launched process is a program that was not recorded, or has exec'd one.
    pub(super) misses_program: bool,
}

impl RankRecording {
    /// Reads a `rank.N` folder. `None` if its collector has written nothing.
    pub fn open(folder: &Path) -> Result<Option<Self>> {
        let Some(mut checkpoint) = checkpoint::latest(folder)? else { return Ok(None) };
        let problem = checkpoint::add_retired(folder, &mut checkpoint)
            .map_err(|it| format!("its stacks and the totals of some threads are missing: {it}"));
        checkpoint::validate(&checkpoint)?;
        Ok(Some(Self { problem: problem.err(), ..Self::new(folder, checkpoint) }))
    }

    pub(super) fn new(folder: &Path, mut checkpoint: Checkpoint) -> Self {
        checkpoint::subtract_cancelled_sends(&mut checkpoint);
        pauses::upgrade(&mut checkpoint);
        let between = Switches::of(&checkpoint.pauses, checkpoint.clock.first.tick).between;
        checkpoint
            .processes
            .iter_mut()
            .for_each(|it| it.pauses = pauses::union(&it.pauses, between));
        let images = checkpoint.processes.iter().filter(|it| it.pid == checkpoint.launch.pid);
        let last = images.max_by_key(|image| image.id).map(|image| image.ending());
        Self {
            folder: folder.into(),
            misses_program: checkpoint.last && last.is_none_or(|it| it == ExitKind::Replaced),
            processes: process::take_processes(&mut checkpoint),
            timebase: Timebase::new(&checkpoint.clock),
            launch: take(&mut checkpoint.launch),
            clock: take(&mut checkpoint.clock),
            is_finished: checkpoint.last,
            sites: take(&mut checkpoint.sites).into_iter().map(Site::new).collect(),
            groups: take(&mut checkpoint.groups),
            frames: take(&mut checkpoint.stacks.frames),
            generated: take(&mut checkpoint.stacks.generated)
                .into_iter()
                .map(|it| (it.number, generated::tidy(it.line)))
                .collect(),
            checkpoint,
            symbols: FxHashMap::default(),
            tail_callers: FxHashMap::default(),
            names: Arc::default(),
            problem: None,
        }
    }

    /// The rank that its collector was launched as.
    pub fn rank(&self) -> u32 {
        self.launch.rank
    }

    /// Whether its collector has paused it, by a timer or by a command.
    pub fn is_paused(&self) -> bool {
        !self.checkpoint.pauses.len().is_multiple_of(2)
    }

    /// All the times in which one of its threads was paused, in order.
    pub fn pauses_ns(&self, thread: &Thread) -> Vec<Range<u64>> {
        let wall_ns = |tick: Option<&u64>| tick.map_or(u64::MAX, |it| self.timebase.wall_ns(*it));
        let ticks = pauses::union(&thread.pauses, &self.checkpoint.pauses);
        ticks.chunks(2).map(|it| wall_ns(it.first())..wall_ns(it.get(1))).collect()
    }

    /// From its first recorded time to its last, if it began or ended in such a pause.
    pub(crate) fn recorded_ns(&self) -> Option<Range<u64>> {
        let Switches { start, end, between } =
            Switches::of(&self.checkpoint.pauses, self.clock.first.tick);
        let wall_ns = |tick: Option<u64>| tick.map_or(u64::MAX, |it| self.timebase.wall_ns(it));
        (between.len() < self.checkpoint.pauses.len()).then(|| wall_ns(start)..wall_ns(end))
    }

    /// Unlike `timebase`, this does not depend on which other ranks are in the job.
    pub fn own_timebase(&self) -> Timebase {
        Timebase::new(&self.clock)
    }

    /// The site of a call path or of an event.
    pub fn site(&self, number: u32) -> &Site {
        &self.sites[number as usize]
    }

    /// The threads of all its processes. An event names a thread by its index here.
    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.processes.iter().flat_map(|process| &process.threads)
    }

    /// The same, each with its process.
    pub fn threads_with_processes(&self) -> impl Iterator<Item = (&Process, &Thread)> {
        self.processes.iter().flat_map(|it| it.threads.iter().map(move |thread| (it, thread)))
    }

    /// The name of a region or a counter.
    pub fn name(&self, number: u32) -> &str {
        self.checkpoint.names.get(number as usize).map_or("[no name]", String::as_str)
    }

    /// The name under which a file was opened.
    pub fn file_name(&self, file: u32) -> Cow<'_, str> {
        let name = self.checkpoint.files.get(file as usize);
        String::from_utf8_lossy(name.map_or(b"unknown", Vec::as_slice))
    }

    /// What `--instrument` came to, if it was given.
    pub fn instrumented(&self) -> Option<&Instrumented> {
        self.checkpoint.instrumented.as_deref()
    }

    /// What the collector has measured of its own cost.
    pub(crate) fn overhead(&self) -> Option<Overhead> {
        self.checkpoint.overhead
    }

    /// Its host's CPUs. Absent for a very short run, and for an older recording.
    pub fn cpus(&self) -> Option<&Cpus> {
        self.checkpoint.cpus.as_deref()
    }

    /// Calls by threads that could get no ring. They are in no total.
    pub(crate) fn unrecorded_calls(&self) -> u64 {
        self.checkpoint.unrecorded_calls
    }

    /// Those of the executables and libraries that its stacks and calls are in.
    pub(crate) fn module_paths(&self) -> impl Iterator<Item = &[u8]> {
        self.checkpoint.modules.iter().map(|module| &module.path[..])
    }

    pub(super) fn module(&self, code: Code) -> Option<&Module> {
        self.checkpoint.modules.get(code.module? as usize)
    }

    /// Innermost first. Empty if there is no such frame.
    pub fn stack(&self, frame: u32) -> impl Iterator<Item = Code> {
        let caller = |frame: &u32| self.frames.get(*frame as usize)?.caller;
        std::iter::successors(Some(frame), caller).flat_map(|frame| self.code_of(frame))
    }

    /// What a frame adds to its caller's stack, innermost first: its own code, and any function
    /// that has reached it by a tail call.
    pub fn code_of(&self, frame: u32) -> impl DoubleEndedIterator<Item = Code> {
        let own = self.frames.get(frame as usize).map(|it| it.code);
        own.into_iter().chain(self.tail_callers.get(&frame).copied())
    }

    /// Drops the totals that a status does not need. Of the stacks, only each thread's last and a
    /// crash's stay, so that few addresses need names.
    pub(super) fn keep_live_state(mut self) -> Self {
        let (mut frames, mut processes) = (Vec::new(), take(&mut self.processes));
        for process in &mut processes {
            process.heap = Default::default();
            let mut kept = Vec::from_iter(process.crash.as_mut().map(|it| &mut it.context.frame));
            for thread in &mut process.threads {
                thread.paths.iter_mut().for_each(|it| (it.traffic, it.usage) = (Vec::new(), None));
                (thread.samples, thread.callers, thread.allocations, thread.leaks) =
                    Default::default();
                (thread.in_kernel, thread.blocked) = Default::default();
                kept.extend(thread.activity.last_sample.as_mut().map(|it| &mut it.frame));
            }
            for frame in kept {
                let mut caller = None;
                for code in Vec::from_iter(self.stack(*frame)).into_iter().rev() {
                    frames.push(Frame { caller, code });
                    caller = Some(frames.len() as u32 - 1);
                }
                *frame = caller.unwrap_or(u32::MAX);
            }
        }
        let scripts = take(&mut self.checkpoint.stacks.scripts);
        self.checkpoint.stacks = schema::Stacks { scripts, ..Default::default() };
        Self { processes, frames, ..self }
    }
}

//! A collector's processes and their threads.

use rexec_record::stored::schema::{self, Checkpoint, Crash, Gpu, Heap, Leak, World};
use rustc_hash::{FxHashMap, FxHashSet};

use super::pauses;
use super::{
    Activity, Annotations, BlockedTotal, Category, Context, Counter, Degradation, ExitKind,
    KeyValue, MessageCounts, MpiLibrary, OpenCall, Origin, Path, Platform, Scheduling, Sizes,
    Source, StackTotal, Tally, Timebase, Usage,
};
use super::{Handles, KernelCounts};
use crate::humanize::file_name;

/// A program that only execs another, or a thread that only waits, takes less CPU time than this.
const MIN_BUSY_NS: u64 = 50_000_000;

/// One program image: an `exec` ends a process here, and starts another with the same pid.
#[derive(Clone)]
pub struct Process {
    /// Its rank in `MPI_COMM_WORLD`, or else the one that its launcher gave it.
    pub rank: u32,
    /// Its number within the rank. [`Job`](super::Job) assigns it, and gives 0 to the main one.
    pub number: u32,
    /// The collector's number for it.
    pub(crate) id: u32,
    /// The system's id.
    pub pid: u32,
    /// Its rank comes from a launcher that ran under rexec.
    pub(crate) has_own_rank: bool,
    /// Present if it has started MPI.
    pub world: Option<World>,
    /// Never empty. First the main thread, then the program's others in the order of their
    /// creation, and then those of MPI and GPU libraries, of which the idle ones come last.
    pub threads: Vec<Thread>,
    /// How many of the first threads are worth a profile: none, for a helper that did very little.
    pub profiled_threads: usize,
    /// Such as its command line, under TAU's keys.
    pub metadata: Vec<KeyValue>,
    pub(crate) started: u64,
    /// The tick at which it ended, or 0 while it runs.
    pub ended: u64,
    /// How it ended. [`Self::ending`] puts that into words.
    pub exit_kind: ExitKind,
    pub(crate) exit_status: i32,
    pub(crate) fatal_signal: u32,
    /// The fault that began its end.
    pub crash: Option<Crash>,
    /// A signal or a debugger has stopped it.
    pub(crate) is_stopped: bool,
    /// The tick at which it was last found stopped.
    pub(crate) last_stopped: u64,
    /// What is known about its MPI.
    pub mpi_library: MpiLibrary,
    /// How many messages each channel has carried. Absent without MPI.
    pub message_counts: Option<Box<MessageCounts>>,
    /// The MPI handles that it holds. Absent without MPI, and in older recordings.
    pub handles: Option<Box<Handles>>,
    /// Its reads, writes and page faults.
    pub kernel_counts: Option<KernelCounts>,
    /// Its heap's peak, and what held it.
    pub heap: Heap,
    /// The readings of its resident set.
    pub resident_bytes: Sizes,
    /// The kernel's high-water mark of the resident set.
    pub peak_resident_bytes: u64,
    /// What its devices did. Empty if it used none.
    pub gpu: Gpu,
    /// What the program has said about itself.
    pub annotations: Annotations,
}

/// One thread, with its totals.
#[derive(Clone)]
pub struct Thread {
    /// Its index in [`Process::threads`].
    pub number: u32,
    /// The collector's number for it, as in a [`Context`].
    pub id: u32,
    /// The system's id.
    pub tid: u32,
    /// Who created it.
    pub origin: Origin,
    /// The tick at which `pthread_create` was called.
    pub(crate) created: u64,
    /// The tick at which it began to run.
    pub started: u64,
    /// The tick at which it ended or, if it has not, that of the checkpoint.
    pub until: u64,
    /// Its call tree, parents first.
    pub paths: Vec<Path>,
    /// The calls in progress at `until`, outermost first. Their sites may be out of range.
    pub open: Vec<OpenCall>,
    /// Its CPU samples, by stack and call path.
    pub samples: Vec<StackTotal>,
    /// The stacks of its calls.
    pub callers: Vec<super::CallerTotal>,
    /// The part of `samples` that fell in the kernel.
    pub in_kernel: Vec<StackTotal>,
    /// The time for which it was blocked, by stack and call path.
    pub blocked: Vec<BlockedTotal>,
    /// How often it has run a fixed loop, and the ticks that this took in all.
    pub calibration: Tally,
    /// Its recorded allocations, by stack and call path.
    pub(crate) allocations: Vec<StackTotal>,
    /// The blocks that it allocated and nobody freed, if every allocation was recorded.
    pub leaks: Vec<Leak>,
    /// The sizes of all its allocations.
    pub allocated: Sizes,
    /// How often it freed a block.
    pub frees: u64,
    /// What it used outside all calls.
    pub usage: Option<Box<Usage>>,
    /// The values that it gave to the program's counters.
    pub counters: Vec<Counter>,
    /// How many of its records were dropped. If any were, its totals fall short.
    pub lost_records: u64,
    /// How it was measured less well than planned.
    pub degradations: Vec<Degradation>,
    /// The ticks at which its recording was paused and resumed, in turn.
    pub(crate) pauses: Vec<u64>,
    pub(crate) scheduling: Option<Scheduling>,
    pub(crate) activity: Activity,
    pub(crate) untimed_calls: u64,
    pub(crate) ring_words: u64,
}

impl Process {
    /// The value of a key in its metadata.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.iter().find(|it| it.key == key).map(|it| it.value.as_str())
    }

    /// Whether it is the daemon that an MPI library starts for a program that has no launcher.
    pub fn is_mpi_daemon(&self) -> bool {
        let daemons = ["orted", "prte", "prted", "hydra_pmi_proxy", "mpiexec.hydra"];
        self.metadata("Executable").is_some_and(|path| daemons.contains(&file_name(path)))
    }

    /// Whether it is one of several ranks in an MPI job.
    pub(crate) fn has_peers(&self) -> bool {
        self.world.is_some_and(|world| world.size > 1)
    }

    /// For a communicator that it has not freed: the index of its members in
    /// [`RankRecording::groups`](super::RankRecording::groups).
    pub fn group_of(&self, communicator: u64) -> Option<u32> {
        let memberships = &self.message_counts.as_ref()?.memberships;
        memberships.iter().find(|it| it.communicator == communicator).map(|it| it.group)
    }

    /// The call paths of all its threads.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.threads.iter().flat_map(|thread| &thread.paths)
    }

    fn new(stored: schema::Process, threads: Vec<Thread>, profiled_threads: usize) -> Self {
        // An older release has stored the command line with its secrets.
        let masked = |it: KeyValue| if it.key == "Command Line" { it.masked() } else { it };
        Self {
            // A program that starts MPI alone, as each task of a plain `srun` may, is rank 0 there.
            rank: stored.world.filter(|it| it.size > 1).map_or(stored.rank, |it| it.rank),
            number: 0,
            id: stored.id,
            pid: stored.pid,
            has_own_rank: stored.has_own_rank,
            world: stored.world,
            threads,
            profiled_threads,
            started: stored.started,
            ended: stored.ended,
            exit_kind: stored.ending(),
            exit_status: stored.exit_status,
            fatal_signal: stored.fatal_signal,
            crash: stored.crash,
            is_stopped: stored.is_stopped,
            last_stopped: stored.last_stopped,
            metadata: stored.metadata.into_iter().map(masked).collect(),
            mpi_library: stored.mpi_library,
            message_counts: stored.message_counts,
            handles: stored.handles,
            kernel_counts: stored.kernel_counts,
            heap: stored.heap,
            resident_bytes: stored.resident_bytes,
            peak_resident_bytes: stored.peak_resident_bytes,
            gpu: *stored.gpu.unwrap_or_default(),
            annotations: *stored.annotations.unwrap_or_default(),
        }
    }
}

impl Thread {
    /// All its samples: their periods, and the nanoseconds that they stand for.
    pub fn sampled(&self) -> Tally {
        let mut all = Tally::default();
        self.samples.iter().for_each(|total| all.add(total.share));
        all
    }
}

/// The start of the file names of a platform's libraries that run threads of their own.
fn runtime_libraries(platform: Platform) -> &'static [&'static str] {
    match platform {
        Platform::Cuda => &["libcuda.so", "libcupti.so", "libnvidia-", "libnccl.so"],
        Platform::Hip => &[
            "libamdhip64.so",
            "libhsa-runtime64.so",
            "libroctracer64.so",
            "librocprofiler-sdk.so",
            "librccl.so",
        ],
        Platform::OpenCl => {
            &["libamdocl", "libpocl", "libigdrcl.so", "libintelocl.so", "libRusticlOpenCL.so"]
        }
        Platform::Ranges => &[],
    }
}

fn is_waiting(category: Category) -> bool {
    matches!(category.source(), None | Some(Source::Pthread | Source::Io))
}

/// Whether a GPU's runtime started the thread, outside any recorded call.
fn is_a_runtimes(thread: &schema::Thread, checkpoint: &Checkpoint) -> bool {
    let site = thread.paths.first().map(|path| &checkpoint.sites[path.site as usize]);
    let routine = site.filter(|site| site.category() == Category::Routine);
    let module = routine.and_then(|site| checkpoint.modules.get(site.code.module? as usize));
    let path = String::from_utf8_lossy(module.map_or(&[], |module| &module.path));
    let mut names = Platform::ALL.iter().flat_map(|platform| runtime_libraries(*platform));
    names.any(|start| file_name(&path).starts_with(start))
}

fn by_thread<T>(items: Vec<T>, context: fn(&T) -> Context) -> impl FnMut(u32) -> Vec<T> {
    let mut lists = FxHashMap::<u32, Vec<T>>::default();
    items.into_iter().for_each(|it| lists.entry(context(&it).thread).or_default().push(it));
    move |thread| lists.remove(&thread).unwrap_or_default()
}

/// By the ids of their processes.
fn take_threads(checkpoint: &mut Checkpoint) -> FxHashMap<u32, Vec<Thread>> {
    use std::mem::take;
    let mut callers = by_thread(take(&mut checkpoint.stacks.callers), |it| it.context);
    let mut samples = by_thread(take(&mut checkpoint.stacks.samples), |it| it.context);
    let mut in_kernel = by_thread(take(&mut checkpoint.stacks.in_kernel), |it| it.context);
    let mut blocked = by_thread(take(&mut checkpoint.stacks.blocked), |it| it.context);
    let mut allocations = by_thread(take(&mut checkpoint.stacks.allocations), |it| it.context);
    let all_leaks = checkpoint.processes.iter_mut().flat_map(|it| take(&mut it.heap.leaks));
    let mut all_leaks = Vec::from_iter(all_leaks);
    all_leaks.sort_by_key(|leak| leak.context.path);
    let mut leaks = by_thread(all_leaks, |it| it.context);
    let mut threads = FxHashMap::<u32, Vec<_>>::default();
    for stored in take(&mut checkpoint.threads) {
        let is_a_librarys = is_a_runtimes(&stored, checkpoint);
        threads.entry(stored.process).or_default().push(Thread {
            number: 0,
            id: stored.id,
            tid: stored.tid,
            origin: if is_a_librarys { Origin::Library } else { stored.origin() },
            created: stored.created,
            started: stored.started,
            until: stored.until,
            degradations: stored.degradations().collect(),
            paths: stored.paths,
            open: stored.open,
            samples: samples(stored.id),
            callers: callers(stored.id),
            in_kernel: in_kernel(stored.id),
            blocked: blocked(stored.id),
            calibration: stored.calibration.unwrap_or_default(),
            allocations: allocations(stored.id),
            leaks: leaks(stored.id),
            allocated: stored.allocated,
            frees: stored.frees,
            usage: stored.usage,
            counters: stored.counters,
            lost_records: stored.lost_records,
            pauses: stored.pauses,
            scheduling: stored.scheduling,
            activity: stored.activity,
            untimed_calls: stored.untimed_calls,
            ring_words: stored.ring_words,
        });
    }
    threads
}

/// Moves the processes and threads out of `checkpoint`, and leaves out those not worth showing.
pub(super) fn take_processes(checkpoint: &mut Checkpoint) -> Vec<Process> {
    let mut threads = take_threads(checkpoint);
    let mut all = std::mem::take(&mut checkpoint.processes);
    all.sort_by_key(|process| process.id);
    let (timebase, launched_pid) = (Timebase::new(&checkpoint.clock), checkpoint.launch.pid);
    let only_has = |thread: &Thread, is_allowed: fn(Category) -> bool| {
        let category = |path: &Path| checkpoint.sites[path.site as usize].category();
        thread.counters.is_empty() && thread.paths.iter().map(category).all(is_allowed)
    };
    let classes = all.iter().flat_map(|it| &it.mpi_library.classes);
    let with_classes = FxHashSet::from_iter(classes.map(|it| it.thread));
    let is_idle = |thread: &Thread| {
        let life_ns = timebase.duration_ns(thread.until.saturating_sub(thread.started));
        thread.origin == Origin::Library
            && !with_classes.contains(&thread.id)
            && thread.sampled().amount < MIN_BUSY_NS.max(life_ns / 100)
            && (only_has(thread, is_waiting)
                // NCCL starts one for each group of a communicator that does not block.
                || life_ns < 1_000_000_000 && only_has(thread, |it| is_waiting(it) || it.is_gpu()))
    };
    let build = |stored: schema::Process| {
        let mut threads = threads.remove(&stored.id)?;
        threads.iter_mut().for_each(|it| it.pauses = pauses::union(&it.pauses, &stored.pauses));
        threads.sort_by_cached_key(|it| (it.origin, is_idle(it), it.created, it.id));
        (0..).zip(&mut threads).for_each(|(number, thread)| thread.number = number);
        let cpu_ns = threads.iter().map(|it| it.sampled().amount).fold(0, u64::saturating_add);
        let paths: usize = threads.iter().map(|thread| thread.paths.len()).sum();
        // Such as `env` or `taskset`, on the way to the real program.
        if stored.ending() == ExitKind::Replaced && cpu_ns < MIN_BUSY_NS && paths <= 1 {
            return None;
        }
        let is_helper = ![stored.pid, 0].contains(&launched_pid) && !stored.has_own_rank;
        let is_plain = stored.world.is_none() && stored.annotations.is_none();
        let is_trivial = is_helper && is_plain && cpu_ns < MIN_BUSY_NS;
        let profiled_threads = match &threads[..] {
            _ if stored.crash.is_some() => threads.len(),
            [main] if is_trivial && only_has(main, |it| it == Category::Main) => 0,
            _ => threads.iter().filter(|it| !is_idle(it)).count(),
        };
        Some(Process::new(stored, threads, profiled_threads))
    };
    all.into_iter().filter_map(build).collect()
}

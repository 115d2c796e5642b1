//! What every format is given, and what it says about itself.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rexec_analysis::recording::stacks::Weight;
use rexec_analysis::recording::{Index, Ranks};
use rexec_analysis::trace::Excerpt;
use rexec_analysis::{Job, Progress};

/// A format with a file for each group of ranks has no more groups than this.
const MAX_GROUPS: usize = 1024;

/// One format of `rexec export`.
pub trait Format: Sync {
    /// Its name, and what kind of output it has.
    fn info(&self) -> Info;

    /// Whether several tasks can each write a [`Shard`]. Otherwise one task writes it all.
    fn is_sharded(&self, options: &Options) -> bool;

    /// Writes one shard, or the whole. An [`Output::File`] goes to `file`, and may keep temporary
    /// files in `folder`. Other outputs go into `folder`, which is empty, and leave `file` alone.
    fn write(&self, request: &Request, folder: &Path, file: &mut dyn Write) -> io::Result<Written>;

    /// Adds what there is only once, to a `folder` that has the files of all shards. The request's
    /// job may then have only the first rank. It is not called for an [`Output::File`].
    fn finish(&self, _request: &Request, _folder: &Path, _: &mut Written) -> io::Result<()> {
        Ok(())
    }

    /// The line that tells the user of the output at `path`. If shards were joined, `written` has
    /// only what [`Self::finish`] has found.
    fn summary(&self, request: &Request, path: &Path, written: &Written) -> String;
}

/// What a [`Format`] says about itself.
pub struct Info {
    /// As `--format` takes it.
    pub name: &'static str,
    /// What it writes.
    pub output: Output,
    /// What it reads.
    pub timeline: Timeline,
}

/// The kinds of output.
#[derive(Clone, Copy)]
pub enum Output {
    /// One file. The files of shards are joined end to end.
    File {
        /// Its name, unless the user gives one.
        name: &'static str,
        /// `-o -` prints it.
        is_text: bool,
    },
    /// A folder. The files of shards are put side by side, so their names must differ.
    Folder {
        /// Its name, unless the user gives one. Without any, it is the folder that traces go to.
        name: Option<&'static str>,
        /// What it puts there.
        entries: Entries,
    },
    /// As `Folder`, but they go where TAU's profiles go, and replace any profiles there.
    Profiles,
}

/// The files and folders directly inside an [`Output::Folder`], which replace earlier ones whole.
#[derive(Clone, Copy)]
pub struct Entries {
    /// The first goes before the others and comes after them, so it shows that all are there.
    pub names: &'static [&'static str],
    /// Whether the format has written this file.
    pub is_own_file: fn(&Path) -> bool,
}

impl Entries {
    /// One in `folder` that is or holds some other file, and so must not be replaced.
    pub fn in_the_way(self, folder: &Path) -> Option<PathBuf> {
        let is_own = |path: &Path| match path.read_dir() {
            Ok(files) => files.flatten().all(|file| (self.is_own_file)(&file.path())),
            Err(_) => (self.is_own_file)(path),
        };
        self.names.iter().map(|name| folder.join(name)).find(|path| path.exists() && !is_own(path))
    }
}

/// How a format uses the timeline.
#[derive(Clone, Copy, PartialEq)]
pub enum Timeline {
    /// It has only totals, so `--from` and `--to` do not apply.
    Unused,
    /// Without a timeline it has only its totals.
    Optional,
    /// It is a trace, and `--trace-slices` limits its size.
    Required,
}

/// The settings that formats read. Each takes those that concern it.
#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Which rows TAU's profiles have.
    pub view: View,
    /// All profiles go into one file.
    pub is_merged: bool,
    /// What stacks are weighed by.
    pub weight: Weight,
    /// Stacks name lines, and not only functions.
    pub with_lines: bool,
    /// What else an OTF2 archive has.
    pub extras: Extras,
}

/// What an OTF2 archive has only on request, since some readers cannot take it.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    /// The threads' samples.
    pub samples: bool,
    /// A location for each stream.
    pub gpu: bool,
}

/// How finely `[SAMPLE]` rows tell places apart.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Resolution {
    /// By source file.
    File,
    /// By function.
    Function,
    /// By source line.
    #[default]
    Line,
}

/// Which rows to write, as TAU's variables choose them.
#[derive(Clone, Copy, Default)]
pub struct View {
    /// Timers also get a row for each chain of callers.
    pub call_paths: bool,
    /// How many timers a path keeps; all of them if `None`.
    pub path_depth: Option<usize>,
    /// There are events for the sizes of messages.
    pub track_messages: bool,
    /// There is such an event for each peer.
    pub message_matrix: bool,
    /// Calls also get a row for each place that makes them.
    pub call_sites: bool,
    /// There are rows for samples.
    pub samples: bool,
    /// How finely those tell places apart.
    pub resolution: Resolution,
    /// How many callers a sample shows.
    pub unwind_depth: usize,
    /// Code without a symbol gets a row for each function, and not for each module.
    pub addresses: bool,
    /// There are events for allocations and leaks.
    pub heap: bool,
    /// There are events for the resident set.
    pub footprint: bool,
    /// The classes whose tracked objects get rows, as in `TAU_MEM_CLASSES`.
    pub memory_classes: &'static str,
    /// Those classes' events also get a row for each timer.
    pub memory_context: bool,
}

/// One task's part of an export that several tasks do side by side.
#[derive(Clone, Copy)]
pub struct Shard {
    /// From 0.
    pub number: u32,
    /// How many there are.
    pub count: u32,
}

impl Shard {
    /// The only shard of an export that one task does.
    pub const WHOLE: Self = Self { number: 0, count: 1 };

    /// `None` unless the number is below the count.
    pub fn new(number: u32, count: u32) -> Option<Self> {
        (number < count).then_some(Self { number, count })
    }

    /// The recordings that this shard reads, of those that have any of `ranks`.
    pub fn recordings(self, index: &Index, ranks: &Ranks) -> Vec<u32> {
        let (all, size) = (index.expected(ranks), group_size(index));
        let groups = Vec::from_iter(all.chunk_by(|a, b| a / size == b / size));
        let start_of = |number: u32| (groups.len() * number as usize).div_ceil(self.count as usize);
        groups[start_of(self.number)..start_of(self.number + 1)].concat()
    }
}

/// How many neighbouring ranks may share a file, as no shard splits them. It depends only on the
/// run, so that any number of shards gives the same files.
pub fn group_size(index: &Index) -> u32 {
    index.expected(&Ranks::all()).len().div_ceil(MAX_GROUPS).max(1) as u32
}

/// What to write.
pub struct Request<'a> {
    /// The ranks of this shard, with their code named.
    pub job: &'a Job,
    /// The ranks of all shards.
    pub ranks: Vec<u32>,
    /// See [`group_size`].
    pub group_size: u32,
    /// The time to show.
    pub excerpt: &'a Excerpt,
    /// Which part this is.
    pub shard: Shard,
    /// The user's settings.
    pub options: Options,
    /// To be told as the work advances.
    pub progress: Progress<'a>,
}

/// What writing has found out.
#[derive(Default)]
pub struct Written {
    /// The ranks whose timelines have gaps, in order.
    pub gaps: Vec<u32>,
    /// How many items there were, if the format's summary says that.
    pub count: usize,
}

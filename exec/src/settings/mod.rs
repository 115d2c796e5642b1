//! Every setting, declared once. A row gives its flag, its variable, its key in `rexec.toml` and
//! its line of help.

mod given;
mod omnitrace;
mod omnitrace_file;
mod origins;
pub mod path_keys;
pub mod spelling;
mod tau_conf;
pub mod tau_exec;
pub mod text_file;
pub mod toml_file;
pub mod values;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Id};
use rexec_collector::Schedule;
use rexec_exporter::format::Extras;
use rexec_exporter::tau::{Resolution, View};
use rexec_record::stored::schema::KeyValue;
use rustix::thread::CpuSet;

pub use given::{Given, Level, user_folder, variable};
use origins::Origins;
use path_keys::Template;

/// As in TAU.
const UNWIND_DEPTH: usize = 10;

pub struct Setting {
    pub flag: &'static str,
    pub short: Option<char>,
    /// `None` for a switch.
    pub value_name: Option<&'static str>,
    /// As TOML. Empty if there is none.
    pub default: &'static str,
    /// Split at spaces. A leading `!` means that they say the opposite.
    tau_variables: &'static str,
    /// `rexec export` takes it too.
    pub for_export: bool,
    pub help: &'static str,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum ProfileFormat {
    #[default]
    Files,
    Merged,
    None,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TraceFormat {
    Perfetto,
    Otf2,
}

macro_rules! settings {
    ($($field:ident: $type:ty = $parse:ident, $flag:literal $(-$short:literal)?
        $(<$value:ident $(= $default:literal)?>)? $(tau $tau:literal)? $(@$export:ident)?, $help:literal;)*) => {
        pub const SETTINGS: &[Setting] = &[$(Setting {
            flag: $flag,
            short: settings!(@option $($short)?),
            value_name: settings!(@option $(stringify!($value))?),
            default: stringify!($($($default)?)?),
            tau_variables: concat!($($tau)?),
            for_export: !stringify!($($export)?).is_empty(),
            help: $help,
        }),*];

        pub struct Settings {
            $(pub $field: Option<$type>,)*
            pub given: Vec<Given>,
            /// What was asked for, and is not done.
            pub warnings: Vec<String>,
        }

        impl Settings {
            /// `program` may have a `tau.conf` beside it. `options` are those that the command has.
            pub fn read(flags: &ArgMatches, options: &[Id], program: Option<&Path>) -> Result<Self> {
                Self::of(Origins::gather(flags, Vec::new(), program)?, options)
            }

            fn of(mut origins: Origins, options: &[Id]) -> Result<Self> {
                let [$($field),*] = SETTINGS else { unreachable!() };
                Ok(Self {
                    $($field: origins.read($field, options, values::$parse)?,)*
                    given: origins.used,
                    warnings: origins.warnings,
                })
            }

            /// The settings of an earlier launch. A value that makes no sense counts as absent.
            pub fn recall(facts: &[KeyValue]) -> Self {
                let value = |flag| Some(OsStr::new(&facts.iter().find(|it| it.key == flag)?.value));
                let given = |&Setting { flag, .. }| {
                    let origin = String::new();
                    Some(Given { flag, value: value(flag)?.into(), level: Level::Flag, origin })
                };
                Self {
                    $($field: value($flag).and_then(|it| values::$parse(it).ok()),)*
                    given: SETTINGS.iter().filter_map(given).collect(),
                    warnings: Vec::new(),
                }
            }
        }
    };
    (@option) => { None };
    (@option $value:expr) => { Some($value) };
}

settings! {
    config: PathBuf = file, "config" <FILE> @export,
        "Read settings from this file, and not from rexec.toml";
    output: Template = folder, "output" -'o' <DIR>,
        "Put the profiles, the trace and rexec.data in DIR";
    profile_dir: Template = folder, "profile-dir" <DIR> tau "PROFILEDIR",
        "Put only the profiles in DIR";
    trace_dir: Template = folder, "trace-dir" <DIR> tau "TRACEDIR",
        "Put only the trace in DIR";
    run_name: Template = name, "run-name" <NAME>,
        "Name the run's folder in rexec.data";
    quiet: bool = switch, "quiet" -'q' @export,
        "Print only warnings and errors";
    verbose: bool = switch, "verbose" -'v' tau "TAU_VERBOSE",
        "Say at the start what is recorded, and where each setting came from";
    metadata: Vec<KeyValue> = facts, "metadata" <FACTS> tau "TAU_METADATA",
        "Add NAME=VALUE:OTHER=VALUE to the profiles' metadata";
    preload: Vec<PathBuf> = paths, "preload" <PATHS>,
        "Preload these libraries too, split at colons";
    tags: Vec<String> = list, "tags" -'T' <LIST>,
        "Add sources, as with tau_exec; `serial` turns MPI off";
    disable: Vec<String> = list, "disable" <LIST>,
        "Leave these sources out";
    only: Vec<String> = list, "only" <LIST>,
        "Record only these sources";
    io: bool = switch, "io",
        "Record POSIX and stdio calls, with bytes and time for each file";
    memory: bool = switch, "memory" tau "TAU_TRACK_HEAP TAU_TRACK_MEMORY_LEAKS" @export,
        "Record every allocation, and add heap events and leaks to the profiles";
    instrument: String = verbatim, "instrument" <PATTERN>,
        "Count and time the functions that match, such as `solve*,!solve_small,*@libblas`";
    select: PathBuf = file, "select" <FILE> tau "TAU_SELECT_FILE",
        "Instrument the functions that one of TAU's select files chooses";
    dry_run: bool = switch, "dry-run",
        "Run nothing: list the chosen functions or, with none, what would be recorded";
    paused: bool = switch, "paused",
        "Record nothing until 'rexec resume'";
    delay: Duration = time, "delay" <T>,
        "Start to record after T seconds, or a time such as 250ms or 2m";
    duration: Duration = time_above_zero, "duration" <T>,
        "Record for only this long";
    python_depth: u32 = period, "python-depth" <N>,
        "Record Python's calls only N deep, and turn -T python on";
    python_modules: Vec<String> = list, "python-modules" <LIST>,
        "Record Python's calls only in these modules, or not in `!these`, and turn -T python on";
    native_stacks: bool = switch, "native-stacks",
        "Keep the interpreter's frames in stacks, and leave Python's out";
    cupti_path: PathBuf = path, "cupti-path" <PATH>,
        "Use this CUPTI library, or the one in this folder, for CUDA's device times";
    sample_rate: u32 = rate, "sample-rate" <HZ = 250>,
        "Take this many samples a second on each thread";
    sample_clock: String = text, "sample-clock" <CLOCK>,
        "Sample by cpu or wall time, by perf's clock, or by a counter";
    ebs_source: String = text, "ebs-source" <CLOCK> tau "TAU_EBS_SOURCE",
        "As --sample-clock, and turn --ebs on";
    ebs_period: u32 = period, "ebs-period" <N> tau "TAU_EBS_PERIOD",
        "Sample every N microseconds, or N events of a counter, and turn --ebs on";
    metrics: Vec<String> = metric_names, "metrics" <LIST> tau "TAU_METRICS",
        "Count these beside the time, each into a MULTI__ folder";
    no_trace: bool = switch, "no-trace" tau "!TAU_TRACE",
        "Keep totals only, and write no trace";
    no_profile: bool = switch, "no-profile" tau "!TAU_PROFILE",
        "Write no profiles";
    trace_format: TraceFormat = kind_of_trace, "trace-format" <FORMAT = "perfetto"> tau "TAU_TRACE_FORMAT",
        "Write the job's trace for `perfetto`, or as `otf2`";
    trace_limit: u64 = timeline_bytes, "trace-limit" <SIZE = "256M">,
        "Keep at most this much timeline for each rank";
    job_trace_limit: u64 = timeline_bytes, "job-trace-limit" <SIZE = "10G">,
        "Keep at most this much timeline for all ranks together";
    ring_size: u32 = ring_bytes, "ring-size" <SIZE>,
        "Give each thread this much shared memory, and not 512K for the first two and 256K for others";
    spool: Template = folder, "spool" <DIR>,
        "Keep each rank's timeline in this folder on its own node, until the rank ends";
    trace_ranks: u32 = period, "trace-ranks" <N = 256>,
        "Above N ranks, put only up to 16 telling ones in the job's trace";
    collector_cpus: CpuSet = cpus, "collector-cpus" <LIST>,
        "Run the collector on these CPUs, such as 0,4-7, and not on the rank's";
    trace_slices: u64 = slice_count, "trace-slices" <N> @export,
        "Put about N slices in the trace, from its start and its end, or `all`, as an export does; a job takes what it can afford";
    otf2_with: Extras = extras, "otf2-with" <LIST> @export,
        "Add `samples` or `gpu` streams to an OTF2 archive";
    profile_format: ProfileFormat = kind_of_profiles, "profile-format" <FORMAT = "profile"> tau "TAU_PROFILE_FORMAT" @export,
        "Write the profiles as a `profile` file for each thread, `merged` into tauprofile.xml, or `none`";
    callpath: bool = switch, "callpath" tau "TAU_CALLPATH" @export,
        "Add call paths to the profiles";
    callpath_depth: usize = count, "callpath-depth" <N> tau "TAU_CALLPATH_DEPTH" @export,
        "Keep only the last N timers of each path";
    track_message: bool = switch, "track-message" tau "TAU_TRACK_MESSAGE" @export,
        "Add the sizes of point-to-point messages to the profiles";
    comm_matrix: bool = switch, "comm-matrix" tau "TAU_COMM_MATRIX" @export,
        "Add those sizes for each peer as well";
    callsite: bool = switch, "callsite" tau "TAU_CALLSITE" @export,
        "Add a row for each place that makes a call";
    ebs: bool = switch, "ebs" tau "TAU_SAMPLING" @export,
        "Add the samples to the profiles";
    ebs_resolution: Resolution = resolution, "ebs-resolution" <LEVEL> tau "TAU_EBS_RESOLUTION" @export,
        "Tell samples apart by line, function or file, and turn --ebs on";
    ebs_unwind: bool = switch, "ebs-unwind" tau "TAU_EBS_UNWIND" @export,
        "Add the samples' callers as well, and turn --ebs on";
    ebs_unwind_depth: usize = count, "ebs-unwind-depth" <N = 10> tau "TAU_EBS_UNWIND_DEPTH" @export,
        "Keep only the innermost N callers, or all for 0";
    ebs_addresses: bool = switch, "ebs-addresses" tau "TAU_EBS_KEEP_UNRESOLVED_ADDR" @export,
        "Tell samples without a symbol apart by their functions' addresses";
    footprint: bool = switch, "footprint" tau "TAU_TRACK_MEMORY_FOOTPRINT" @export,
        "Add the resident set's size to the profiles";
    debug_dirs: Vec<PathBuf> = paths, "debug-dirs" <PATHS> @export,
        "Look for separate debug files in these folders too, split at colons";
    mem_classes: &'static str = lasting_text, "mem-classes" <LIST> tau "TAU_MEM_CLASSES" @export,
        "Add the tracked objects of these classes of MPI's, or of `all`, to the profiles";
    mem_context: bool = switch, "mem-context" tau "TAU_MEM_CONTEXT" @export,
        "Add MPI's objects for each call as well";
}

impl Settings {
    /// For a program that records itself. A bad value only gives a warning.
    pub fn of_embedded(embedded: Vec<Given>, program: &Path) -> Result<Self> {
        Self::of(Origins::gather(&ArgMatches::default(), embedded, Some(program))?, &[])
    }

    pub fn is_quiet(&self) -> bool {
        self.quiet == Some(true)
    }

    pub fn profile_format(&self) -> ProfileFormat {
        match self.no_profile {
            Some(true) if self.level("no-profile") >= self.level("profile-format") => {
                ProfileFormat::None
            }
            _ => self.profile_format.unwrap_or_default(),
        }
    }

    fn find(&self, flag: &str) -> Option<&Given> {
        self.given.iter().find(|given| given.flag == flag)
    }

    /// How strong the origin of its value is. Of settings that contradict each other, that decides.
    pub fn level(&self, flag: &str) -> Option<Level> {
        self.find(flag).map(|given| given.level)
    }

    /// Scripts that were written for TAU must run, so more is forgiven there.
    pub fn is_from_tau(&self, flag: &str) -> bool {
        matches!(self.level(flag), Some(Level::TauVariable | Level::TauFile))
    }

    /// The flag, the variable, or the file and the line, for a message about its value.
    pub fn origin(&self, flag: &str) -> String {
        self.find(flag).map_or_else(|| format!("--{flag}"), |given| given.origin.clone())
    }

    /// For the recording, and so for [`Self::recall`].
    pub fn facts(&self) -> Vec<KeyValue> {
        // Without their origins, one that was overruled would count again.
        let counts = |given: &&Given| match given.flag {
            "ebs" => self.ebs == Some(self.view().samples),
            "no-profile" => self.profile_format() == ProfileFormat::None,
            _ => true,
        };
        let facts = self.given.iter().filter(counts);
        let fact = |given: &Given| match (given.flag, &self.metadata) {
            ("metadata", Some(facts)) => {
                let pairs =
                    facts.iter().map(KeyValue::masked).map(|it| format!("{}={}", it.key, it.value));
                KeyValue::new(given.flag, Vec::from_iter(pairs).join(":"))
            }
            _ => KeyValue::new(given.flag, given.value.display()),
        };
        facts.map(fact).collect()
    }

    pub fn profile_folder(&self) -> Option<&Template> {
        self.unless_overridden("profile-dir", &self.profile_dir)
    }

    pub fn trace_folder(&self) -> Option<&Template> {
        self.unless_overridden("trace-dir", &self.trace_dir)
    }

    /// `-o` moves everything that a weaker origin has placed.
    fn unless_overridden<'a>(
        &'a self,
        flag: &str,
        folder: &'a Option<Template>,
    ) -> Option<&'a Template> {
        folder
            .as_ref()
            .filter(|_| self.level(flag) >= self.level("output"))
            .or(self.output.as_ref())
    }

    /// The folder that holds `rexec.data`, for a subcommand.
    pub fn base(&self) -> PathBuf {
        self.output.as_ref().map(Template::latest_base).unwrap_or_default()
    }

    /// In the strongest origin that has any.
    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().flatten().any(|given| given == tag)
    }

    /// The strongest origin that has `tag`.
    pub fn tag_level(&self, tag: &str) -> Option<Level> {
        let has_it = |given: &&Given| {
            given.flag == "tags" && values::words(&given.value).iter().any(|word| word == tag)
        };
        self.given.iter().filter(has_it).map(|given| given.level).max()
    }

    pub fn schedule(&self) -> Schedule {
        let is_paused = self.paused == Some(true) && self.level("paused") > self.level("delay");
        let delay = if is_paused { Duration::MAX } else { self.delay.unwrap_or_default() };
        Schedule { delay, duration: self.duration }
    }

    pub fn view(&self) -> View {
        let unwinds = self.ebs_unwind == Some(true);
        let tuners = ["ebs-source", "ebs-period", "ebs-resolution"].into_iter();
        let tuned = tuners.chain(unwinds.then_some("ebs-unwind")).map(|flag| self.level(flag));
        View {
            call_sites: self.callsite == Some(true),
            samples: self.ebs == Some(true) || tuned.max().flatten() > self.level("ebs"),
            resolution: self.ebs_resolution.unwrap_or_default(),
            unwind_depth: match self.ebs_unwind_depth.unwrap_or(UNWIND_DEPTH) {
                _ if !unwinds => 0,
                0 => usize::MAX,
                depth => depth,
            },
            addresses: self.ebs_addresses == Some(true),
            heap: self.memory == Some(true),
            footprint: self.footprint == Some(true),
            call_paths: self.callpath == Some(true),
            path_depth: self.callpath_depth,
            track_messages: self.track_message == Some(true),
            message_matrix: self.comm_matrix == Some(true),
            memory_classes: self.mem_classes.unwrap_or_default(),
            memory_context: self.mem_context == Some(true),
        }
    }
}

impl Setting {
    pub fn variable(&self) -> String {
        format!("REXEC_{}", self.flag.replace('-', "_").to_uppercase())
    }

    pub fn tau_variables(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.tau_variables.trim_start_matches('!').split_whitespace()
    }

    fn is_a_folder(&self) -> bool {
        self.value_name == Some("DIR")
    }

    fn is_opposite_of_taus(&self) -> bool {
        self.tau_variables.starts_with('!')
    }

    /// rexec's and TAU's, as a list for people.
    pub fn variables(&self) -> String {
        let off = if self.is_opposite_of_taus() { "=0" } else { "" };
        self.tau_variables().fold(self.variable(), |list, name| format!("{list}, {name}{off}"))
    }

    /// With the default, where there is one.
    pub fn meaning(&self) -> String {
        match self.default.trim_matches('"') {
            "" => self.help.into(),
            default => format!("{} ({default})", self.help),
        }
    }

    /// What goes between its values where it is given several. Otherwise the last one counts, so
    /// that a script's choice can be overridden.
    fn separator(&self) -> Option<&'static str> {
        match self.value_name? {
            "LIST" => Some(","),
            "PATTERN" => Some(";"),
            "PATHS" | "FACTS" => Some(":"),
            _ => None,
        }
    }

    pub fn argument(&self) -> Arg {
        let help = format!("{} [{}]", self.meaning(), self.variables());
        let argument = Arg::new(self.flag).long(self.flag).short(self.short).help(help);
        let argument =
            argument.action(ArgAction::Append).value_parser(clap::value_parser!(OsString));
        match self.value_name {
            Some(name) => argument.value_name(name),
            None => argument.num_args(0).default_missing_value("on"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_every_setting_as_declared() {
        let manual = include_str!("../../../docs/options.md");
        for setting in SETTINGS {
            let row =
                manual.lines().find(|line| line.contains(&format!("`{}`", setting.variable())));
            let row = row.unwrap_or_else(|| panic!("--{} has no row", setting.flag));
            let own = [format!("--{}", setting.flag), setting.meaning()];
            for expected in setting.tau_variables().map(String::from).chain(own) {
                assert!(row.contains(&expected), "{row} lacks {expected}");
            }
        }
    }
}

//! Every setting, declared once. A row gives its flag, its variable and its line of help.
//!
//! A flag beats `REXEC_*`, which beats TAU's variable.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches};
use rexec_exporter::tau::{Resolution, View};
use rexec_record::stored::schema::{Fact, Window};
use rustix::thread::CpuSet;

use crate::misuse;

/// As in TAU.
const UNWIND_DEPTH: usize = 10;

pub struct Setting {
    pub flag: &'static str,
    pub short: Option<char>,
    /// `None` for a switch.
    pub value_name: Option<&'static str>,
    /// A leading `!` means that it says the opposite. Of several, the first that is set counts.
    pub tau_variable: Option<&'static str>,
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

type Parsed<T> = Result<T, String>;

macro_rules! settings {
    ($($field:ident: $type:ty = $parse:ident, $flag:literal $(-$short:literal)? $(<$value:ident>)?
        $(tau $tau:literal)? $(@$export:ident)?, $help:literal;)*) => {
        pub const SETTINGS: &[Setting] = &[$(Setting {
            flag: $flag,
            short: settings!(@option $($short)?),
            value_name: settings!(@option $(stringify!($value))?),
            tau_variable: settings!(@option $($tau)?),
            for_export: !stringify!($($export)?).is_empty(),
            help: $help,
        }),*];

        pub struct Settings {
            $(pub $field: Option<$type>,)*
            /// As text, under the flags' names.
            pub given: Vec<Fact>,
        }

        impl Settings {
            pub fn read(flags: &ArgMatches) -> Result<Self> {
                let [$($field),*] = SETTINGS else { unreachable!() };
                let mut given = Vec::new();
                Ok(Self { $($field: $field.read(flags, $parse, &mut given)?,)* given })
            }

            /// The settings of an earlier launch. A value that makes no sense counts as absent.
            pub fn recall(given: &[Fact]) -> Self {
                let value = |flag| Some(OsStr::new(&given.iter().find(|it| it.key == flag)?.value));
                Self { $($field: value($flag).and_then(|it| $parse(it).ok()),)* given: given.into() }
            }
        }
    };
    (@option) => { None };
    (@option $value:expr) => { Some($value) };
}

settings! {
    output: PathBuf = path, "output" -'o' <DIR>,
        "Put the profiles, the trace and rexec.data in DIR";
    run_name: String = name, "run-name" <NAME>,
        "Name the run's folder in rexec.data";
    quiet: bool = switch, "quiet" -'q' @export,
        "Print only warnings and errors";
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
        "Only list the functions that would be instrumented or skipped";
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
    sample_rate: u32 = rate, "sample-rate" <HZ>,
        "Take this many samples a second on each thread (250)";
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
    trace_limit: u64 = timeline_bytes, "trace-limit" <SIZE>,
        "Keep at most this much timeline for each rank (256M)";
    job_trace_limit: u64 = timeline_bytes, "job-trace-limit" <SIZE>,
        "Keep at most this much timeline for all ranks together (10G)";
    ring_size: u32 = ring_bytes, "ring-size" <SIZE>,
        "Give each thread this much shared memory (1M)";
    spool: PathBuf = path, "spool" <DIR>,
        "Keep each rank's timeline in this folder on its own node, until the rank ends";
    trace_ranks: u32 = period, "trace-ranks" <N>,
        "Above N ranks (256), put only up to 16 telling ones in the job's trace";
    collector_cpus: CpuSet = cpus, "collector-cpus" <LIST>,
        "Run the collector on these CPUs, such as 0,4-7, and not on the rank's";
    trace_slices: u64 = slice_count, "trace-slices" <N> @export,
        "Put about N slices in the trace, from its start and its end, or `all` (5M; all in an export)";
    profile_format: ProfileFormat = kind_of_profiles, "profile-format" <FORMAT> tau "TAU_PROFILE_FORMAT" @export,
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
    ebs_unwind_depth: usize = count, "ebs-unwind-depth" <N> tau "TAU_EBS_UNWIND_DEPTH" @export,
        "Keep only the innermost N callers (10), or all for 0";
    footprint: bool = switch, "footprint" tau "TAU_TRACK_MEMORY_FOOTPRINT" @export,
        "Add the resident set's size to the profiles";
    debug_dirs: Vec<PathBuf> = paths, "debug-dirs" <PATH> @export,
        "Look for separate debug files in these folders too, split at colons";
    mem_classes: &'static str = lasting_text, "mem-classes" <LIST> tau "TAU_MEM_CLASSES" @export,
        "Add the tracked objects of these classes of MPI's, or of `all`, to the profiles";
    mem_context: bool = switch, "mem-context" tau "TAU_MEM_CONTEXT" @export,
        "Add MPI's objects for each call as well";
}

impl Settings {
    pub fn is_quiet(&self) -> bool {
        self.quiet == Some(true)
    }

    pub fn profile_format(&self) -> ProfileFormat {
        self.profile_format.unwrap_or_default()
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().flatten().any(|given| given == tag)
    }

    pub fn window(&self) -> Option<Window> {
        let ns = |time: Duration| time.as_nanos().try_into().unwrap_or(u64::MAX);
        let window =
            Window { delay_ns: self.delay.map_or(0, ns), duration_ns: self.duration.map(ns) };
        Some(window).filter(|window| *window != Window::default())
    }

    pub fn view(&self) -> View {
        let unwinds = self.ebs_unwind == Some(true);
        let tunes_samples =
            self.ebs_source.is_some() || self.ebs_period.is_some() || self.ebs_resolution.is_some();
        View {
            call_sites: self.callsite == Some(true),
            samples: self.ebs.unwrap_or(unwinds || tunes_samples),
            resolution: self.ebs_resolution.unwrap_or_default(),
            unwind_depth: match self.ebs_unwind_depth.unwrap_or(UNWIND_DEPTH) {
                _ if !unwinds => 0,
                0 => usize::MAX,
                depth => depth,
            },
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

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
}

impl Setting {
    pub fn variable(&self) -> String {
        format!("REXEC_{}", self.flag.replace('-', "_").to_uppercase())
    }

    pub fn argument(&self) -> Arg {
        let tau = match self.tau_variable.map(|name| (name, name.strip_prefix('!'))) {
            Some((_, Some(opposite))) => format!(", {opposite}=0"),
            Some((names, None)) => format!(", {}", names.replace(' ', ", ")),
            None => String::new(),
        };
        let help = format!("{} [{}{tau}]", self.help, self.variable());
        let argument = Arg::new(self.flag).long(self.flag).short(self.short).help(help);
        let argument =
            argument.action(ArgAction::Append).value_parser(clap::value_parser!(OsString));
        match self.value_name {
            Some(name) => argument.value_name(name),
            None => argument.num_args(0).default_missing_value("on"),
        }
    }

    fn read<T>(
        &self,
        flags: &ArgMatches,
        parse: fn(&OsStr) -> Parsed<T>,
        given: &mut Vec<Fact>,
    ) -> Result<Option<T>> {
        let from_flag = || {
            let values: Vec<_> =
                flags.try_get_many::<OsString>(self.flag).ok()??.map(OsString::as_os_str).collect();
            // Lists add up. Otherwise the last one counts, so that a script's choice can be overridden.
            let value = match self.value_name {
                Some("LIST") => values.join(OsStr::new(",")),
                Some("PATTERN") => values.join(OsStr::new(";")),
                _ => values.last()?.into(),
            };
            Some((format!("--{}", self.flag), value))
        };
        let from_rexec = || Some((self.variable(), variable(&self.variable())?));
        let from_tau = || {
            let mut names = self.tau_variable?.trim_start_matches('!').split(' ');
            let (name, value) = names.find_map(|name| Some((name, variable(name)?)))?;
            if self.value_name.is_some() {
                return Some((name.into(), value));
            }
            // To TAU, whatever is not true is false.
            let is_on = (switch(&value) == Ok(true)) != self.tau_variable?.starts_with('!');
            Some((name.into(), if is_on { "on" } else { "off" }.into()))
        };
        let Some((origin, value)) = from_flag().or_else(from_rexec).or_else(from_tau) else {
            return Ok(None);
        };
        given.push(Fact::new(self.flag, value.display()));
        parse(&value).map(Some).map_err(|expected| {
            misuse(format!("{origin} must be {expected}, not '{}'", value.display()))
        })
    }
}

fn word(value: &OsStr) -> String {
    value.to_string_lossy().trim().to_lowercase()
}

fn switch(value: &OsStr) -> Parsed<bool> {
    match word(value).as_str() {
        "1" | "yes" | "true" | "on" => Ok(true),
        "0" | "no" | "false" | "off" => Ok(false),
        _ => Err("on or off".into()),
    }
}

fn path(value: &OsStr) -> Parsed<PathBuf> {
    if value.is_empty() { Err("a folder".into()) } else { Ok(value.into()) }
}

fn file(value: &OsStr) -> Parsed<PathBuf> {
    path(value).or(Err("a file".into()))
}

fn verbatim(value: &OsStr) -> Parsed<String> {
    let text = value.to_string_lossy().into_owned();
    if text.trim_matches([' ', ',', ';']).is_empty() {
        Err("a function's name or a pattern".into())
    } else {
        Ok(text)
    }
}

/// Such as `90s` or `2d 12h`.
pub fn span(text: &str) -> Option<Duration> {
    let span: jiff::Span = text.trim().to_lowercase().parse().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

pub fn time(value: &OsStr) -> Parsed<Duration> {
    let seconds = word(value).parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds.or_else(|| span(&word(value))).ok_or("seconds, or a time such as 250ms or 2m".into())
}

fn time_above_zero(value: &OsStr) -> Parsed<Duration> {
    Some(time(value)?).filter(|time| !time.is_zero()).ok_or("longer than 0".into())
}

fn name(value: &OsStr) -> Parsed<String> {
    let is_plain = |name: &&str| {
        // Hatchet takes anything called `profile.*` for a profile.
        let is_reserved =
            *name == "latest" || name.starts_with('.') || name.starts_with("profile.");
        (1..=200).contains(&name.len())
            && !is_reserved
            && !name.contains(|character: char| character == '/' || character.is_control())
    };
    let name = value.to_str().map(str::trim).filter(is_plain);
    name.map(Into::into).ok_or("a plain file name other than 'latest', '.*' and 'profile.*'".into())
}

fn list(value: &OsStr) -> Parsed<Vec<String>> {
    Ok(word(value).replace(',', " ").split_whitespace().map(Into::into).collect())
}

/// Leaked, so that a [`View`] can hold it and stay `Copy`.
fn lasting_text(value: &OsStr) -> Parsed<&'static str> {
    Ok(value.to_string_lossy().into_owned().leak())
}

fn paths(value: &OsStr) -> Parsed<Vec<PathBuf>> {
    Ok(std::env::split_paths(value).filter(|path| !path.as_os_str().is_empty()).collect())
}

fn text(value: &OsStr) -> Parsed<String> {
    Ok(value.to_string_lossy().trim().replace("perf::", ""))
}

/// TAU also splits them at colons.
fn metric_names(value: &OsStr) -> Parsed<Vec<String>> {
    Ok(text(value)?.replace([',', ':'], " ").split_whitespace().map(Into::into).collect())
}

fn rate(value: &OsStr) -> Parsed<u32> {
    let rate = word(value).trim_end_matches("hz").trim().parse().ok();
    rate.filter(|rate| (1..=10_000).contains(rate)).ok_or("a rate from 1 to 10000".into())
}

fn period(value: &OsStr) -> Parsed<u32> {
    word(value).parse().ok().filter(|period| *period > 0).ok_or("a whole number above 0".into())
}

fn resolution(value: &OsStr) -> Parsed<Resolution> {
    match word(value).as_str() {
        "line" | "function_line" => Ok(Resolution::Line),
        "function" => Ok(Resolution::Function),
        "file" => Ok(Resolution::File),
        _ => Err("line, function or file".into()),
    }
}

fn kind_of_profiles(value: &OsStr) -> Parsed<ProfileFormat> {
    match word(value).as_str() {
        // TAU's snapshots have the same totals, and rexec has the trace for their times.
        "profile" | "snapshot" => Ok(ProfileFormat::Files),
        "merged" => Ok(ProfileFormat::Merged),
        "none" => Ok(ProfileFormat::None),
        _ => Err("profile, merged or none".into()),
    }
}

fn count(value: &OsStr) -> Parsed<usize> {
    word(value).parse().map_err(|_| "a whole number".into())
}

fn size(value: &OsStr) -> Option<u64> {
    parse_size::Config::new().with_binary().parse_size(word(value)).ok()
}

fn timeline_bytes(value: &OsStr) -> Parsed<u64> {
    size(value).filter(|bytes| *bytes >= 1 << 20).ok_or("a size of at least 1M".into())
}

fn slice_count(value: &OsStr) -> Parsed<u64> {
    let count =
        if word(value) == "all" { Ok(u64::MAX) } else { parse_size::parse_size(word(value)) };
    count.ok().filter(|count| *count >= 100).ok_or("a number of at least 100, or 'all'".into())
}

fn ring_bytes(value: &OsStr) -> Parsed<u32> {
    let bytes = size(value).filter(|bytes| (256..=1 << 30).contains(bytes));
    bytes.map(|bytes| bytes.next_power_of_two() as u32).ok_or("a size from 256 to 1G".into())
}

fn cpus(value: &OsStr) -> Parsed<CpuSet> {
    let exist = |cpus: &Vec<RangeInclusive<u32>>| {
        cpus.iter().all(|range| (*range.end() as usize) < CpuSet::MAX_CPU)
    };
    let cpus = ranges(&word(value)).filter(exist).ok_or("a list of CPUs such as 0,4-7")?;
    let mut set = CpuSet::new();
    cpus.into_iter().flatten().for_each(|cpu| set.set(cpu as usize));
    Ok(set)
}

/// Such as `0-3,17`.
pub fn ranges(text: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first <= last).then_some(first..=last)
    };
    text.split(',').map(range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_every_setting_as_declared() {
        let manual = include_str!("../../docs/options.md");
        for setting in SETTINGS {
            let row =
                manual.lines().find(|line| line.contains(&format!("`{}`", setting.variable())));
            let row = row.unwrap_or_else(|| panic!("--{} has no row", setting.flag));
            let tau = setting.tau_variable.unwrap_or_default().trim_start_matches('!');
            let flag = format!("--{}", setting.flag);
            for expected in tau.split(' ').chain([flag.as_str(), setting.help]) {
                assert!(row.contains(expected), "{row} lacks {expected}");
            }
        }
    }
}

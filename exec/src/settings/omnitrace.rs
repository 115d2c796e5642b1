//! What omnitrace's settings mean to rexec.

use super::given::{Assignment, Given};
use super::omnitrace_file::{self, Assignments, truth};
use super::tau_exec::is_among;
use super::{spelling, values};

/// A switch, the state in which it asks for something, and rexec's flag and value for that. Where
/// rows set one flag, the first counts, but those for a list add up.
const SWITCHES: [(&str, bool, &str, &str); 24] = [
    ("ENABLED", false, "tags", "disable"),
    ("TRACE", false, "no-trace", "on"),
    ("TRACE", true, "no-trace", "off"),
    ("USE_PERFETTO", false, "no-trace", "on"),
    ("USE_PERFETTO", true, "no-trace", "off"),
    ("PROFILE", false, "no-profile", "on"),
    ("PROFILE", true, "no-profile", "off"),
    ("USE_TIMEMORY", false, "no-profile", "on"),
    ("USE_TIMEMORY", true, "no-profile", "off"),
    ("FLAT_PROFILE", false, "callpath", "on"),
    ("FLAT_PROFILE", true, "callpath", "off"),
    ("USE_SAMPLING", true, "ebs", "on"),
    ("USE_SAMPLING", false, "disable", "sampling"),
    ("SAMPLING_CPUTIME", true, "sample-clock", "cpu"),
    ("SAMPLING_REALTIME", true, "sample-clock", "wall"),
    ("USE_PROCESS_SAMPLING", true, "footprint", "on"),
    ("USE_THREAD_SAMPLING", true, "footprint", "on"),
    ("USE_MPIP", false, "disable", "mpi"),
    ("USE_OMPT", false, "disable", "openmp"),
    ("USE_ROCM", false, "disable", "rocm"),
    ("USE_ROCTRACER", false, "disable", "rocm"),
    ("USE_KOKKOSP", true, "tags", "kokkos"),
    ("TRACE_THREAD_LOCKS", true, "tags", "pthread"),
    ("DEBUG", true, "verbose", "on"),
];
const LISTS: [&str; 2] = ["tags", "disable"];

/// Those that [`Translation`] reads by name.
const OTHERS: &str = "MODE VERBOSE OUTPUT_PATH OUTPUT_PREFIX TIME_OUTPUT SAMPLING_FREQ \
    SAMPLING_CPUTIME_FREQ SAMPLING_REALTIME_FREQ TRACE_DELAY TRACE_DURATION PAPI_EVENTS CONFIG_FILE";

/// Those that rexec fulfils as it is, that only tune omnitrace's buffers and tables, and that
/// sites' modules set.
const HARMLESS: &str = "USE_ROCTX USE_RCCLP USE_PID ROCTRACER_HIP_API ROCTRACER_HIP_ACTIVITY \
    TRACE_THREAD_RW_LOCKS TRACE_THREAD_BARRIERS TRACE_THREAD_JOIN SAMPLING_INCLUDE_INLINES \
    ENABLE_SIGNAL_HANDLER PERFETTO_COMBINE_TRACES PERFETTO_BUFFER_SIZE_KB PERFETTO_SHMEM_SIZE_HINT_KB \
    PERFETTO_FILL_POLICY THREAD_POOL_SIZE NUM_THREADS_HINT USE_TEMPORARY_FILES TMPDIR MONOCHROME \
    SUPPRESS_* STRICT_CONFIG MAX_WIDTH WIDTH PRECISION TIMING_* MEMORY_* ROOT DIR HOME PATH VERSION";

/// Other spellings of the keys in paths.
const KEYS: [(&str, &str); 5] =
    [("%nid%", "%rank%"), ("%p", "%pid%"), ("%j", "%job%"), ("%r", "%rank%"), ("%s", "%size%")];
/// These have a program's arguments too.
const COMMAND_KEYS: [&str; 3] = ["%argv%", "%argt%", "%arg0%"];
/// So many of the ignored are named.
const MAX_NAMED: usize = 12;

struct Translation<'a> {
    all: &'a Assignments,
    given: Vec<Given>,
    warnings: &'a mut Vec<String>,
}

/// `%p` is a key only where no longer one begins, or ends.
fn respell_keys(path: &str) -> String {
    let (mut rest, mut respelled) = (path, String::new());
    while let Some(place) = rest.find('%') {
        respelled += &rest[..place];
        rest = &rest[place..];
        let is_in_name = |it: char| it.is_ascii_alphanumeric() || "_{}".contains(it);
        let end = rest[1..].find(|it| !is_in_name(it)).map_or(rest.len(), |length| length + 1);
        let is_long = end > 3 && rest[end..].starts_with('%');
        let key;
        (key, rest) = rest.split_at(if is_long { end + 1 } else { end.min(2) });
        respelled += KEYS.iter().find(|(theirs, _)| *theirs == key).map_or(key, |(_, ours)| ours);
    }
    respelled + rest
}

impl<'a> Translation<'a> {
    fn get(&self, name: &str) -> Option<(&'a Assignment, String)> {
        self.all.get(name).map(|it| (it, it.value.to_string_lossy().trim().into()))
    }

    fn refuse(&mut self, Assignment { origin, value, .. }: &Assignment, what: &str) {
        let warning = format!("{origin} is ignored: it must be {what}, not '{}'", value.display());
        self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
    }

    fn switch(&mut self, name: &str) -> Option<(&'a Assignment, bool)> {
        let (from, value) = self.get(name)?;
        truth(&value).is_none().then(|| self.refuse(from, "on or off"));
        Some((from, truth(&value)?))
    }

    fn number(&mut self, name: &str) -> Option<(&'a Assignment, f64)> {
        let (from, value) = self.get(name)?;
        let number = value.parse().ok().filter(|it: &f64| it.abs() < 1e12);
        number.is_none().then(|| self.refuse(from, "a number"));
        Some((from, number?))
    }

    /// To omnitrace, any other stands for none.
    fn above_zero(&mut self, name: &str) -> Option<(&'a Assignment, f64)> {
        self.number(name).filter(|(_, number)| *number > 0.0)
    }

    fn set(&mut self, flag: &'static str, value: impl ToString, from: &Assignment) {
        let (value, level, origin) = (value.to_string(), from.level, from.origin.clone());
        match self.given.iter_mut().find(|given| given.flag == flag) {
            Some(list) if LISTS.contains(&flag) => {
                list.value.push(format!(",{value}"));
                (list.level, list.origin) =
                    (list.level.max(level), format!("{}, {origin}", list.origin));
            }
            Some(earlier) if earlier.level >= level => {}
            Some(earlier) => *earlier = Given { flag, value: value.into(), level, origin },
            None => self.given.push(Given { flag, value: value.into(), level, origin }),
        }
    }

    fn add_switches(&mut self) {
        for (name, state, flag, value) in SWITCHES {
            if let Some((from, _)) = self.switch(name).filter(|(_, is_on)| *is_on == state) {
                self.set(flag, value, from);
            }
        }
        if let Some((from, level)) = self.number("VERBOSE").filter(|(_, level)| *level != 0.0) {
            self.set(if level > 0.0 { "verbose" } else { "quiet" }, "on", from);
        }
        match self.get("MODE").map(|(from, mode)| (from, mode.to_lowercase())) {
            Some((from, mode)) if mode == "sampling" => self.set("ebs", "on", from),
            Some((from, mode)) if mode != "trace" => self.refuse(from, "trace or sampling"),
            _ => {}
        }
    }

    fn add_numbers(&mut self) {
        let is_by_wall =
            self.given.iter().any(|it| it.flag == "sample-clock" && it.value == "wall");
        let own = if is_by_wall { "SAMPLING_REALTIME_FREQ" } else { "SAMPLING_CPUTIME_FREQ" };
        if let Some((from, asked)) =
            self.above_zero(own).or_else(|| self.above_zero("SAMPLING_FREQ"))
        {
            let rate = asked.clamp(1.0, values::MAX_RATE.into());
            let remark = format!("{}={asked} is taken as {rate}", from.origin);
            self.warnings.extend((rate != asked).then_some(remark));
            self.set("sample-rate", rate.round(), from);
        }
        for (name, flag) in [("TRACE_DELAY", "delay"), ("TRACE_DURATION", "duration")] {
            if let Some((from, seconds)) = self.above_zero(name) {
                self.set(flag, seconds.max(1e-6), from);
            }
        }
        if let Some((from, events)) = self.get("PAPI_EVENTS") {
            self.set("metrics", events.replace(';', ","), from);
        }
    }

    /// A prefix keeps runs apart, and so becomes a folder: rexec's files have fixed names.
    fn add_output(&mut self) {
        let time = self.switch("TIME_OUTPUT").filter(|(_, is_on)| *is_on);
        let time = time.map(|(from, _)| (from, "%launch_time%".into()));
        let prefix = self.get("OUTPUT_PREFIX");
        let prefix = prefix.map(|(from, it)| (from, it.trim_matches(['-', '_', '/']).into()));
        let mut pieces = Vec::new();
        for (from, piece) in [self.get("OUTPUT_PATH"), time, prefix].into_iter().flatten() {
            let mut piece = respell_keys(&piece);
            for key in
                COMMAND_KEYS.into_iter().filter(|key| piece.contains(key)).collect::<Vec<_>>()
            {
                self.warnings.push(format!("{}: {key} is taken as %tag%", from.origin));
                piece = piece.replace(key, "%tag%");
            }
            match values::folder(piece.as_ref()) {
                Ok(_) => pieces.push((from, piece)),
                Err(_) if piece.is_empty() => {}
                Err(expected) => self.refuse(from, &expected.what),
            }
        }
        if let Some((from, _)) = pieces.iter().rev().max_by_key(|(from, _)| from.level) {
            let path = Vec::from_iter(pieces.iter().map(|(_, piece)| piece.as_str())).join("/");
            self.set("output", path, from);
        }
    }

    /// One line for all that ask for something that rexec does not do.
    fn name_the_rest(&mut self) {
        let known = || SWITCHES.iter().map(|row| row.0).chain(OTHERS.split_whitespace());
        let mut ignored = Vec::new();
        for (key, Assignment { name, value, origin, .. }) in self.all {
            if known().any(|it| it == key) || is_among(HARMLESS, key) {
                continue;
            }
            if let Some(meant) = spelling::nearest(key, known()) {
                let prefix = name.strip_suffix(key).unwrap_or_default();
                self.warnings.push(format!("{origin} is ignored; did you mean '{prefix}{meant}'?"));
            } else if truth(&value.to_string_lossy()) != Some(false) {
                ignored.push(name.as_str());
            }
        }
        let rest = ignored.len().saturating_sub(MAX_NAMED);
        let rest = if rest > 0 { format!(", and {rest} more") } else { String::new() };
        ignored.truncate(MAX_NAMED);
        if !ignored.is_empty() {
            let names = ignored.join(", ");
            self.warnings
                .push(format!("these settings of omnitrace's are not supported: {names}{rest}"));
        }
    }
}

/// Each value is one that its setting accepts.
pub fn read(warnings: &mut Vec<String>) -> Vec<Given> {
    let all = &omnitrace_file::read(warnings);
    let mut translation = Translation { all, given: Vec::new(), warnings };
    translation.add_switches();
    translation.add_numbers();
    translation.add_output();
    translation.name_the_rest();
    translation.given
}

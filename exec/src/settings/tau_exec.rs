//! `tau_exec`'s flags, and what to say about those of TAU's flags and variables that rexec lacks.

use std::ffi::{OsStr, OsString};

use anyhow::Result;

use crate::settings::spelling;
use crate::settings::{SETTINGS, Setting, values};
use crate::terminal::misuse;

pub const NAME: &str = "tau_exec";

/// TAU's spellings, and rexec's. What follows a `=` or a `:` is carried over.
const FLAGS: [(&str, &str); 23] = [
    ("-io", "--io"),
    ("-memory -memory_debug", "--memory"),
    ("-ebs", "--ebs"),
    ("-ebs_period=", "--ebs-period="),
    ("-ebs_source=", "--ebs-source="),
    ("-ebs_resolution=", "--ebs-resolution="),
    ("-ebs_unwind", "--ebs-unwind"),
    ("-loadlib=", "--preload="),
    ("-d -verbose -vv", "--verbose"),
    ("-s", "--dry-run"),
    ("-help", "--help"),
    ("-tau:", "--tags="),
    ("-disable_ld_preload", "--tags=disable"),
    ("-cupti", "--tags=cupti"),
    ("-cuda", "--tags=cuda"),
    ("-um", "--tags=cuda"),
    ("-uvm", "--tags=cuda"),
    ("-nccl", "--tags=nccl"),
    ("-rocm", "--tags=rocm"),
    ("-opencl", "--tags=opencl"),
    ("-ompt", "--tags=ompt"),
    ("-gomp", "--tags=gomp"),
    ("-disable-kokkos", "--disable=regions"),
];

/// A name that ends in `*` stands for all that begin so.
const MISSING_FLAGS: [(&str, &str); 9] = [
    ("-memory_debug", "it is taken as -memory, with no guard pages"),
    ("-cupti_pc -sass* -rocm_pc*", "rexec times kernels, but takes no samples inside them"),
    ("-env -csv", "rexec records a GPU's kernels, copies and allocations only"),
    ("-l0* -L0 -oneapi -level_zero -levelzero", "rexec has no source for Level Zero"),
    ("-openacc", "rexec records only the CUDA or HIP calls beneath OpenACC"),
    ("-power -numa -syscall -monitoring", "rexec does not measure that"),
    ("-shmem -armci -ugni -gni -chapel -gptl -ittnotify", "rexec has no source for that library"),
    ("-adios2* -sqlite3 -skel -sos", "rexec has no such output; see 'rexec export --help'"),
    (
        "-gdb -qsub -pin -apex -zerosum -ptts* -pthread-stopper -spark-python -tau-python-*",
        "rexec has nothing like it",
    ),
];

/// These choose a build of TAU.
const BUILD_FLAGS: &str = "-XrunTAU*";

/// Those that rexec fulfils as it is, that TAU's compilers read, and that sites' modules set.
const HARMLESS_VARIABLES: &str = "TAU_CONF TAU_THROTTLE TAU_THROTTLE_NUMCALLS TAU_THROTTLE_PERCALL \
    TAU_TRACK_SIGNALS TAU_SYNCHRONIZE_CLOCKS TAU_INTERRUPT_INTERVAL TAU_OMPT_* TAU_CUPTI_API \
    TAU_MAKEFILE TAU_OPTIONS TAU_VERSION TAU_VER TAU_ARCH TAU_LIB* TAU_INC* TAU_DIR TAU_ROOT TAU_HOME";

/// With the value that rexec behaves as, if there is one.
const MISSING_VARIABLES: [(&str, &str, &str); 6] = [
    ("TAU_CALLSITE_DEPTH", "1", "a call site is one place"),
    ("TAU_COMPENSATE", "", "times are given as they were measured"),
    ("TAU_RECYCLE_THREADS", "", "each thread has a profile of its own"),
    ("TAU_SET_NODE", "", "a profile's node is its rank"),
    ("TAU_TRACK_IO_PARAMS", "", "-io gives the bytes for each file"),
    ("TAU_TRACK_HEADROOM TAU_TRACK_LOAD TAU_TRACK_POWER", "", "rexec does not measure that"),
];

pub(super) fn is_among(names: &str, word: &str) -> bool {
    let fits = |name: &str| name.strip_suffix('*').map_or(name == word, |it| word.starts_with(it));
    names.split_whitespace().any(fits)
}

/// What to say after the name of a variable that is no setting's. An environment is not written
/// for rexec alone, as a file is, and so a name there that is nothing like TAU's own passes.
pub fn remark_on_variable(name: &str, value: &OsStr, is_in_a_file: bool) -> Option<String> {
    let is_off = values::switch(value).is_ok_and(|is_on| !is_on);
    let value = value.to_string_lossy();
    if let Some((_, usual, why)) = MISSING_VARIABLES.iter().find(|it| is_among(it.0, name)) {
        let is_met = is_off || value.trim().eq_ignore_ascii_case(usual);
        return (!is_met).then(|| format!("={value} is not supported: {why}"));
    }
    if is_among(HARMLESS_VARIABLES, name) || !(is_in_a_file || name.starts_with("TAU_")) {
        return None;
    }
    let known = || SETTINGS.iter().flat_map(Setting::tau_variables);
    let is_from_a_module = value.starts_with('/') || value.starts_with('-');
    if is_in_a_file || spelling::nearest(name, known()).is_some() {
        Some(format!(" is ignored: rexec does not know it{}", spelling::hint(name, known())))
    } else {
        (!is_off && !is_from_a_module).then(|| format!("={value} is not supported"))
    }
}

fn respelled(option: &str) -> Option<String> {
    FLAGS.iter().find_map(|(taus, ours)| match taus.ends_with(['=', ':']) {
        true => Some(format!("{ours}{}", option.strip_prefix(taus)?)),
        false => is_among(taus, option).then(|| ours.to_string()),
    })
}

/// TAU's flags are words behind one dash. Read as letters, `-ompt` would mean `-o mpt`. Those that
/// rexec lacks are taken out, and warnings about them are returned.
pub fn respell_flags(arguments: &mut Vec<OsString>, is_subcommand: bool) -> Result<Vec<String>> {
    let (mut place, mut warnings) = (0, Vec::new());
    while let Some(argument) = arguments.get(place) {
        let mut option = argument.to_string_lossy().into_owned();
        // What follows the program is its own.
        if option == "--" || !(is_subcommand || option.starts_with('-')) {
            break;
        }
        let missing = MISSING_FLAGS.iter().find(|(names, _)| is_among(names, &option));
        warnings.extend(missing.map(|(_, why)| format!("{option} is not supported: {why}")));
        let with_next = || Some(respelled(&format!("{option}="))?.trim_end_matches('=').into());
        let start = option.strip_prefix('-').and_then(|word| word.as_bytes().get(..2));
        if let Some(ours) = respelled(&option).or_else(with_next) {
            option = ours;
            arguments[place] = option.clone().into();
        } else if missing.is_some() || is_among(BUILD_FLAGS, &option) {
            arguments.remove(place);
            continue;
        } else if start.is_some_and(|start| start.iter().all(u8::is_ascii_alphanumeric))
            && !option.starts_with("-T")
        {
            return Err(unknown(&option));
        }
        let is_named = |setting: &&Setting| {
            option.strip_prefix("--") == Some(setting.flag)
                || setting.short.is_some_and(|short| option == format!("-{short}"))
        };
        let takes_a_value =
            SETTINGS.iter().find(is_named).is_some_and(|it| it.value_name.is_some());
        place += 1 + usize::from(takes_a_value);
    }
    Ok(warnings)
}

fn unknown(option: &str) -> anyhow::Error {
    let taus = FLAGS.iter().flat_map(|(names, _)| names.split(' ')).map(String::from);
    let known = taus.chain(SETTINGS.iter().map(|setting| format!("--{}", setting.flag)));
    let name = option.split_inclusive('=').next().unwrap_or(option);
    let hint = spelling::nearest(name, known).map(|meant| format!("; did you mean '{meant}'?"));
    misuse(format!("unknown option '{option}'{} (see 'rexec --help')", hint.unwrap_or_default()))
}

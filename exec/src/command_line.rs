//! Reading the arguments.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgMatches, Command, value_parser};

use rexec_analysis::stacks::Weight;

use crate::export::{Export, Format};
use crate::misuse;
use crate::settings::{SETTINGS, Setting, Settings};

/// Kept for subcommands, so that no script comes to rely on them running a program.
const RESERVED: [&str; 7] = ["report", "status", "diff", "finish", "ls", "clean", "avail"];

const WEIGHTS: [(&str, Weight); 4] = [
    ("samples", Weight::Samples),
    ("allocated", Weight::Allocated),
    ("peak", Weight::Peak),
    ("leaked", Weight::Leaked),
];

const TAU_FLAGS: [&str; 7] =
    ["-io", "-memory", "-ebs", "-ebs_period", "-ebs_source", "-ebs_resolution", "-ebs_unwind"];

pub enum Request {
    Launch { settings: Settings, command: Vec<OsString> },
    Export { settings: Settings, export: Export },
    Print(String),
}

fn launch_command() -> Command {
    let program = Arg::new("command").value_name("PROGRAM").num_args(1..).trailing_var_arg(true);
    Command::new("rexec")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Profile and trace a parallel program: mpirun -np 4 rexec -T mpi,pthread ./ring_c")
        .override_usage("rexec [OPTIONS] [--] PROGRAM [ARGS...]\n       rexec export [RUN] --format tau|perfetto|folded [-o PATH]")
        .args(SETTINGS.iter().map(Setting::argument))
        .arg(program.value_parser(value_parser!(OsString)).hide(true))
}

fn export_command() -> Command {
    let path = |id| Arg::new(id).value_parser(value_parser!(PathBuf));
    let formats = PossibleValuesParser::new(["tau", "perfetto", "folded"]);
    Command::new("rexec export")
        .about("Write a recording's profiles, trace or stacks")
        .args_override_self(true)
        .arg(path("RUN").help("A run's folder or name [default: rexec.data/latest]"))
        .arg(
            Arg::new("format")
                .long("format")
                .value_name("FORMAT")
                .required(true)
                .ignore_case(true)
                .value_parser(formats),
        )
        .arg(
            path("PATH")
                .short('o')
                .long("output")
                .help("The profiles' folder, or the file; - prints folded stacks"),
        )
        .arg(
            Arg::new("weight")
                .long("weight")
                .value_name("WEIGHT")
                .ignore_case(true)
                .value_parser(WEIGHTS.map(|(name, _)| name))
                .help("What folded stacks count [default: samples]"),
        )
        .args(SETTINGS.iter().filter(|setting| setting.for_export).map(Setting::argument))
}

pub fn parse(mut arguments: Vec<OsString>) -> Result<Request> {
    let first = arguments.first().and_then(|first| first.to_str()).unwrap_or_default();
    if RESERVED.contains(&first) {
        return Err(misuse(format!(
            "'{first}' is kept for a subcommand that this version lacks; to profile that program, write 'rexec -- {first}'"
        )));
    }
    let exporting = first == "export";
    let command = if exporting {
        arguments.remove(0);
        export_command()
    } else {
        launch_command()
    };
    respell_tau_flags(&mut arguments, exporting)?;
    let name = command.get_name().to_owned();
    let flags = match command.no_binary_name(true).try_get_matches_from(arguments) {
        Ok(flags) => flags,
        Err(error) if !error.use_stderr() => return Ok(Request::Print(error.to_string())),
        Err(error) => return Err(misuse(format!("{} (see '{name} --help')", in_one_line(&error)))),
    };
    let settings = Settings::read(&flags)?;
    if exporting {
        return Ok(Request::Export { settings, export: export_request(&flags) });
    }
    match flags.get_many("command") {
        Some(command) => Ok(Request::Launch { settings, command: command.cloned().collect() }),
        None => Err(misuse("no program to run (see 'rexec --help')")),
    }
}

fn export_request(flags: &ArgMatches) -> Export {
    let word = |id| flags.get_one::<String>(id).map(|word| word.to_lowercase()).unwrap_or_default();
    let weight = WEIGHTS.into_iter().find(|(name, _)| *name == word("weight"));
    let format = match word("format").as_str() {
        "tau" => Format::Tau,
        "perfetto" => Format::Perfetto,
        _ => Format::Folded(weight.map_or(Weight::Samples, |(_, weight)| weight)),
    };
    Export { run: flags.get_one("RUN").cloned(), format, output: flags.get_one("PATH").cloned() }
}

/// TAU's flags are words behind one dash. Read as letters, `-ompt` would mean `-o mpt`.
fn respell_tau_flags(arguments: &mut [OsString], exporting: bool) -> Result<()> {
    let mut arguments = arguments.iter_mut();
    while let Some(argument) = arguments.next() {
        let mut option = argument.to_string_lossy().into_owned();
        // What follows the program is its own.
        if option == "--" || !(exporting || option.starts_with('-')) {
            break;
        }
        let start = option.strip_prefix('-').and_then(|word| word.as_bytes().get(..2));
        if start.is_some_and(|start| start.iter().all(u8::is_ascii_alphanumeric))
            && !option.starts_with("-T")
        {
            let (name, value) = option.split_at(option.find('=').unwrap_or(option.len()));
            if !TAU_FLAGS.contains(&name) {
                return Err(misuse(format!("unknown option '{option}' (see 'rexec --help')")));
            }
            option = format!("-{}{value}", name.replace('_', "-"));
            *argument = option.clone().into();
        }
        let is_named = |setting: &&Setting| {
            option.strip_prefix("--") == Some(setting.flag)
                || setting.short.is_some_and(|short| option == format!("-{short}"))
        };
        if SETTINGS.iter().find(is_named).is_some_and(|setting| setting.value_name.is_some()) {
            arguments.next();
        }
    }
    Ok(())
}

fn in_one_line(error: &clap::Error) -> String {
    if let (ErrorKind::UnknownArgument, Some(argument)) =
        (error.kind(), error.get(ContextKind::InvalidArg))
        && argument.to_string().starts_with('-')
    {
        let hint =
            error.get(ContextKind::SuggestedArg).map(|other| format!("; did you mean '{other}'?"));
        return format!("unknown option '{argument}'{}", hint.unwrap_or_default());
    }
    let text = error.to_string();
    let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    cause.split_whitespace().collect::<Vec<_>>().join(" ")
}

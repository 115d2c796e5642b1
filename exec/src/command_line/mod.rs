//! Reading the arguments.

mod embed;
mod manual;
mod views;
mod whatif;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command, value_parser};

use rexec_analysis::recording::Ranks;
use rexec_analysis::recording::stacks::Weight;
use rexec_analysis::report::selection::Selection;
use rexec_exporter::FORMATS;
use rexec_exporter::format::{Shard, Timeline};

use crate::commands::annotate::Annotate;
use crate::commands::avail::Topic;
use crate::commands::clean::Which;
use crate::commands::embed::Embed;
use crate::commands::export::Export;
use crate::commands::report::Question;
use crate::commands::view::View;
use crate::commands::whatif::WhatIf;
use crate::launch::program;
use crate::settings::path_keys::Template;
use crate::settings::tau_exec;
use crate::settings::{SETTINGS, Setting, Settings, spelling, values};
use crate::terminal::misuse;

const USAGE: &str = "rexec [OPTIONS] [--] PROGRAM [ARGS...]
       rexec report [RUN...] [--json | --html FILE] [--ranks LIST] [--from T] [--to T] [--top N]
                    [--tree] [--callers FUNCTION] [--source] [--ncu FILE]
       rexec annotate [RUN] [FUNCTION | FILE]
       rexec view [RUN] [--port PORT] [--perfetto URL | DIR]
       rexec status [RUN] [--json] [--watch]
       rexec diff RUN RUN [--json] [--fail-above PCT]
       rexec whatif [RUN] [--faster PATTERN=PCT%]... [--balance] [--ideal-network] [--latency +T]
                    [--ranks LIST] [--json | --format coz]
       rexec export [RUN] --format {formats} [-o PATH] [--ranks LIST] [--from T] [--to T]
       rexec embed [OPTIONS] PROGRAM -o COPY
       rexec pause [RUN]
       rexec resume [RUN]
       rexec finish [RUN]
       rexec ls [DIR]
       rexec clean [RUN... | --older-than AGE | --all]
       rexec avail [PROGRAM | --toml | --man | --completions SHELL]
       rexec help [SUBCOMMAND]";

const OLD: Duration = Duration::from_secs(7 * 24 * 3600);

const WEIGHTS: [(&str, Weight); 4] = [
    ("samples", Weight::Samples),
    ("allocated", Weight::Allocated),
    ("peak", Weight::Peak),
    ("leaked", Weight::Leaked),
];

pub enum Request {
    /// By `MPI_Comm_spawn`, with arguments that are not for users.
    Spawned(Vec<OsString>),
    /// By a program that records itself.
    Embedded(Vec<OsString>),
    Launch {
        settings: Settings,
        command: Vec<OsString>,
    },
    Report {
        settings: Settings,
        question: Question,
    },
    Annotate {
        settings: Settings,
        annotate: Annotate,
    },
    View {
        settings: Settings,
        view: View,
    },
    Status {
        settings: Settings,
        run: Option<PathBuf>,
        is_json: bool,
        is_watching: bool,
    },
    Diff {
        settings: Settings,
        runs: [PathBuf; 2],
        is_json: bool,
        limit_percent: Option<f64>,
    },
    WhatIf {
        settings: Settings,
        whatif: WhatIf,
    },
    Export {
        settings: Settings,
        export: Export,
    },
    Embed {
        settings: Settings,
        embed: Embed,
    },
    Finish {
        settings: Settings,
        run: Option<PathBuf>,
    },
    SetPaused {
        settings: Settings,
        run: Option<PathBuf>,
        is_paused: bool,
    },
    List {
        base: PathBuf,
    },
    Clean {
        base: PathBuf,
        which: Which,
        is_dry_run: bool,
    },
    Avail {
        settings: Settings,
        topic: Topic,
    },
    Print(String),
}

fn launch_command() -> Command {
    let program = Arg::new("command").value_name("PROGRAM").num_args(1..).trailing_var_arg(true);
    Command::new("rexec")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Profile and trace a parallel program: mpirun -np 4 rexec -T mpi,pthread ./ring_c")
        .override_usage(USAGE.replace("{formats}", &format_names(|_| true).join("|")))
        .args(SETTINGS.iter().map(Setting::argument))
        .arg(program.value_parser(value_parser!(OsString)).hide(true))
}

fn path(id: &'static str) -> Arg {
    Arg::new(id).value_parser(value_parser!(PathBuf))
}

fn run_argument() -> Arg {
    path("RUN").help("A run's folder or name [default: rexec.data/latest]")
}

/// Takes what the launch's `-o` was given.
fn base_option() -> Arg {
    let folder = OsStringValueParser::new().try_map(|it| {
        values::folder(&it).map_err(|bad| format!("it must be {}{}", bad.what, bad.hint))
    });
    let option = Arg::new("base").value_parser(folder).short('o').long("output").value_name("DIR");
    option.help("The folder that holds rexec.data")
}

fn base(flags: &ArgMatches, settings: &Settings) -> PathBuf {
    flags.get_one("base").map_or_else(|| settings.base(), Template::latest_base)
}

fn switch(name: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue)
}

/// One that reads recordings and prints an answer.
fn question(name: &'static str, about: &'static str) -> Command {
    reader(name, about).arg(switch("json").help("Print JSON"))
}

/// One that reads recordings.
fn reader(name: &'static str, about: &'static str) -> Command {
    let shared =
        SETTINGS.iter().filter(|setting| ["config", "quiet", "debug-dirs"].contains(&setting.flag));
    Command::new(name)
        .about(about)
        .args_override_self(true)
        .arg(base_option())
        .args(shared.map(Setting::argument))
}

fn status_command() -> Command {
    question("rexec status", "Say what each rank is doing, or was when it died")
        .arg(run_argument())
        .arg(switch("watch").help("Refresh until the job is over"))
}

fn diff_command() -> Command {
    let limit = Arg::new("fail-above").long("fail-above").value_name("PCT").value_parser(percent);
    question("rexec diff", "Say what got slower or faster between two runs")
        .arg(path("BEFORE").required(true).help("A run's folder or name"))
        .arg(path("AFTER").required(true).help("The run to compare with it"))
        .arg(limit.help("Exit with status 3 if the second took more than PCT percent longer"))
}

fn format_names(is_wanted: fn(Timeline) -> bool) -> Vec<&'static str> {
    FORMATS
        .iter()
        .map(|it| it.info())
        .filter(|it| is_wanted(it.timeline))
        .map(|it| it.name)
        .collect()
}

fn export_command() -> Command {
    let option = |name, value| Arg::new(name).long(name).value_name(value);
    let formats = PossibleValuesParser::new(format_names(|_| true));
    Command::new("rexec export")
        .about("Write a recording's profiles, trace, tables or stacks")
        .args_override_self(true)
        .arg(run_argument())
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
                .help("The folder of the profiles, the archive or the tables, or the file; - prints folded stacks"),
        )
        .arg(
            Arg::new("weight")
                .long("weight")
                .value_name("WEIGHT")
                .ignore_case(true)
                .value_parser(WEIGHTS.map(|(name, _)| name))
                .help("What folded stacks count, and pprof shows first [default: samples]"),
        )
        .args(views::selection_options())
        .arg(
            option("share", "K/N")
                .value_parser(share)
                .help("Do only share K, from 0, of N [default: this task's, under mpirun or srun]"),
        )
        .args(SETTINGS.iter().filter(|setting| setting.for_export).map(Setting::argument))
}

/// One that does something to a run, and says so.
fn action_command(name: &'static str, about: &'static str) -> Command {
    let quiet = SETTINGS.iter().filter(|setting| setting.flag == "quiet");
    Command::new(name)
        .about(about)
        .arg(run_argument())
        .arg(base_option())
        .args(quiet.map(Setting::argument))
}

fn finish_command() -> Command {
    action_command("rexec finish", "Write the outputs of a job whose collectors were killed")
}

fn pause_command() -> Command {
    action_command("rexec pause", "Stop recording a job that runs")
}

fn resume_command() -> Command {
    action_command("rexec resume", "Start to record a job that is paused")
}

fn ls_command() -> Command {
    Command::new("rexec ls")
        .about("List the recordings, oldest first, with their sizes")
        .arg(path("DIR").help("The folder that holds rexec.data [default: .]"))
        .arg(base_option().conflicts_with("DIR").hide(true))
}

fn clean_command() -> Command {
    let older_than = Arg::new("older-than").long("older-than").value_name("AGE").value_parser(age);
    Command::new("rexec clean")
        .about("Remove recordings: those named, or else old ones other than the latest")
        .arg(path("RUN").num_args(1..).help("A run's folder or name"))
        .arg(older_than.help("What counts as old, such as 12h or 30d [default: 7d]"))
        .arg(switch("all").help("Remove all that are not running"))
        .group(ArgGroup::new("which").args(["RUN", "older-than", "all"]))
        .arg(switch("dry-run").short('n').help("Only say what would be removed"))
        .arg(base_option())
}

fn avail_command() -> Command {
    let shell = Arg::new("completions").long("completions").value_name("SHELL").ignore_case(true);
    let config = SETTINGS.iter().filter(|setting| setting.flag == "config");
    Command::new("rexec avail")
        .about("Say what works on this machine, and list the sources, counters and settings")
        .arg(path("PROGRAM").help("Say which MPI and GPU libraries this would load"))
        .arg(switch("toml").help("Print a rexec.toml with every setting, commented out"))
        .arg(switch("man").help("Print the man page"))
        .arg(
            shell
                .value_parser(value_parser!(clap_complete::Shell))
                .help("Print a shell's completions"),
        )
        .group(ArgGroup::new("topic").args(["PROGRAM", "toml", "man", "completions"]))
        .args(config.map(Setting::argument))
}

fn age(text: &str) -> Result<Duration, &'static str> {
    values::span(text).ok_or("it must be a time with its unit, such as 12h or 30d")
}

fn moment(text: &str) -> Result<Duration, String> {
    values::time(text.as_ref()).map_err(|expected| format!("it must be {}", expected.what))
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    let is_sane = |number: &f64| number.is_finite() && *number >= 0.0;
    number.filter(is_sane).ok_or("it must be a percentage, such as 5 or 2.5%")
}

fn ranks(text: &str) -> Result<Ranks, &'static str> {
    values::ranges(text).map(Ranks::new).ok_or("it must be a list such as 0-3,17")
}

fn share(text: &str) -> Result<Shard, &'static str> {
    let parse = |(number, count): (&str, &str)| {
        Shard::new(number.trim().parse().ok()?, count.trim().parse().ok()?)
    };
    text.split_once('/').and_then(parse).ok_or("it must be such as 0/4, 1/4, 2/4 or 3/4")
}

type Reader = fn(&ArgMatches, Settings) -> Result<Request>;

type Subcommand = (&'static str, fn() -> Command, Reader);

const SUBCOMMANDS: &[Subcommand] = &[
    ("report", views::report_command, views::report_request),
    ("annotate", views::annotate_command, views::annotate_request),
    ("view", views::view_command, views::view_request),
    ("status", status_command, status_request),
    ("diff", diff_command, diff_request),
    ("whatif", whatif::command, whatif::request),
    ("export", export_command, export_request),
    ("pause", pause_command, pause_request::<true>),
    ("resume", resume_command, pause_request::<false>),
    ("embed", embed::command, embed::request),
    ("finish", finish_command, finish_request),
    ("ls", ls_command, ls_request),
    ("clean", clean_command, clean_request),
    ("avail", avail_command, avail_request),
    ("help", help_command, help_request),
];
/// What people guess that a subcommand is called.
const SYNONYMS: [(&str, &str); 6] = [
    ("open", "view"),
    ("show", "report"),
    ("list", "ls"),
    ("compare", "diff"),
    ("source", "annotate"),
    ("version", "--version"),
];

/// With its subcommands, for the man page and for completions.
fn whole_command() -> Command {
    launch_command()
        .subcommands(SUBCOMMANDS.iter().map(|(name, command, _)| command().name(*name)))
        .disable_help_subcommand(true)
}

/// As `tau_exec` there are no subcommands.
pub fn parse(mut arguments: Vec<OsString>, is_tau_exec: bool) -> Result<Request> {
    let is_asked_for = |name| !is_tau_exec && arguments.first().is_some_and(|first| first == name);
    let subcommand = SUBCOMMANDS.iter().copied().find(|(name, ..)| is_asked_for(*name));
    let (_, command, read) = subcommand.unwrap_or(("", launch_command, launch_request));
    arguments.drain(..usize::from(subcommand.is_some()));
    let warnings = tau_exec::respell_flags(&mut arguments, subcommand.is_some())?;
    let command = command().no_binary_name(true);
    let name = command.get_name().to_owned();
    let options = Vec::from_iter(command.get_arguments().map(|it| it.get_id().clone()));
    // Options come before a program, but after a subcommand.
    let first_word = arguments.first().filter(|_| subcommand.is_none() && !is_tau_exec);
    if let Some((word, meant)) =
        first_word.and_then(|word| Some((word, meant_subcommand(word.to_str()?)?)))
        && program::find(word).is_err()
        && !Path::new(word).exists()
    {
        let hint = format!("; did you mean 'rexec {meant}'?");
        return Err(program::refusal(word, &std::io::ErrorKind::NotFound.into(), &hint));
    }
    let flags = match command.try_get_matches_from(arguments) {
        Ok(flags) => flags,
        Err(error) if !error.use_stderr() => return Ok(Request::Print(error.to_string())),
        Err(error) => return Err(misuse(format!("{} (see '{name} --help')", in_one_line(&error)))),
    };
    let program = flags.try_get_one::<OsString>("command").ok().flatten();
    let program = program.and_then(|it| program::find(it).ok());
    let mut settings = Settings::read(&flags, &options, program.as_deref())?;
    settings.warnings.extend(warnings);
    // TAU traces only on request.
    settings.no_trace = settings.no_trace.or(is_tau_exec.then_some(true));
    read(&flags, settings)
}

fn meant_subcommand(word: &str) -> Option<&'static str> {
    let (word, names) = (word.to_lowercase(), || SUBCOMMANDS.iter().map(|(name, ..)| *name));
    if !word.chars().all(char::is_alphanumeric) {
        return None;
    }
    let synonym = SYNONYMS.into_iter().find(|(guess, _)| *guess == word).map(|(_, name)| name);
    let begun = || names().find(|name| word.len() >= 3 && name.starts_with(&word));
    synonym.or_else(|| spelling::nearest(&word, names())).or_else(begun)
}

fn help_command() -> Command {
    Command::new("rexec help")
        .about("Print the help, or that of a subcommand")
        .arg(Arg::new("SUBCOMMAND").help("Such as report"))
}

fn help_request(flags: &ArgMatches, _: Settings) -> Result<Request> {
    let mut command = match flags.get_one::<String>("SUBCOMMAND") {
        None => launch_command(),
        Some(word) => SUBCOMMANDS
            .iter()
            .find(|(name, ..)| name == word)
            .map(|it| it.1())
            .ok_or_else(|| {
                let hint = meant_subcommand(word).map(|name| format!("; did you mean '{name}'?"));
                misuse(format!("there is no subcommand '{word}'{}", hint.unwrap_or_default()))
            })?,
    };
    Ok(Request::Print(command.render_help().to_string()))
}

fn launch_request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    match flags.get_many("command") {
        Some(command) => Ok(Request::Launch { settings, command: command.cloned().collect() }),
        None => Err(misuse("no program to run (see 'rexec --help')")),
    }
}

fn with_base(flags: &ArgMatches, settings: Settings) -> Settings {
    Settings { output: Some(Template::literal(&base(flags, &settings))), ..settings }
}

fn status_request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    let (settings, run) = (with_base(flags, settings), flags.get_one("RUN").cloned());
    let [is_json, is_watching] = ["json", "watch"].map(|id| flags.get_flag(id));
    Ok(Request::Status { settings, run, is_json, is_watching })
}

fn diff_request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    Ok(Request::Diff {
        settings: with_base(flags, settings),
        runs: ["BEFORE", "AFTER"].map(|id| flags.get_one(id).cloned().unwrap_or_default()),
        is_json: flags.get_flag("json"),
        limit_percent: flags.get_one("fail-above").copied(),
    })
}

fn export_request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    let word = |id| flags.get_one::<String>(id).map(|word| word.to_lowercase()).unwrap_or_default();
    let weight = WEIGHTS.into_iter().find(|(name, _)| *name == word("weight"));
    let Selection { ranks, from, to } = views::selection(flags)?;
    let format = FORMATS.iter().find(|it| it.info().name == word("format")).unwrap_or(&FORMATS[0]);
    if from.or(to).is_some() && weight.is_some_and(|(_, weight)| weight != Weight::Samples) {
        return Err(misuse(
            "--from and --to need --weight samples: the heap's totals have no times",
        ));
    }
    if from.or(to).is_some() && format.info().timeline == Timeline::Unused {
        let timed = format_names(|it| it != Timeline::Unused).join(" or ");
        return Err(misuse(format!("--from and --to need --format {timed}: totals have no times")));
    }
    let [run, output] = ["RUN", "PATH"].map(|id| flags.get_one(id).cloned());
    let export = Export {
        run,
        format: *format,
        weight: weight.map(|(_, weight)| weight).unwrap_or_default(),
        output,
        from,
        to,
        ranks,
        shard: flags.get_one("share").copied(),
    };
    let output = settings.output.as_ref().map(|_| Template::literal(&settings.base()));
    Ok(Request::Export { settings: Settings { output, ..settings }, export })
}

fn finish_request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    Ok(Request::Finish { settings: with_base(flags, settings), run: flags.get_one("RUN").cloned() })
}

fn pause_request<const IS_PAUSED: bool>(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    let (settings, run) = (with_base(flags, settings), flags.get_one("RUN").cloned());
    Ok(Request::SetPaused { settings, run, is_paused: IS_PAUSED })
}

fn ls_request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    Ok(Request::List {
        base: flags.get_one("DIR").cloned().unwrap_or_else(|| base(flags, &settings)),
    })
}

fn clean_request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    let which = match flags.get_many("RUN") {
        Some(runs) => Which::Named(runs.cloned().collect()),
        None if flags.get_flag("all") => Which::All,
        None => Which::OlderThan(flags.get_one("older-than").copied().unwrap_or(OLD)),
    };
    let base = base(flags, &settings);
    Ok(Request::Clean { base, which, is_dry_run: flags.get_flag("dry-run") })
}

fn avail_request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    let topic = match (flags.get_one("PROGRAM").cloned(), flags.get_one("completions").copied()) {
        (Some(program), _) => Topic::Program(program),
        (_, Some(shell)) => return Ok(Request::Print(manual::completions(shell))),
        _ if flags.get_flag("toml") => Topic::Toml,
        _ if flags.get_flag("man") => return Ok(Request::Print(manual::man_page()?)),
        _ => Topic::Everything,
    };
    Ok(Request::Avail { settings, topic })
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

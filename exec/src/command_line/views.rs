//! The subcommands that show a run to a person: `report`, `annotate` and `view`.

use std::time::Duration;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use clap::{Arg, ArgMatches, Command, value_parser};
use rexec_analysis::report::selection::Selection;

use super::{Request, moment, path, question, ranks, reader, run_argument, switch, with_base};
use crate::commands::annotate::Annotate;
use crate::commands::report::{Form, Question};
use crate::commands::view::View;
use crate::settings::Settings;
use crate::terminal::misuse;

fn option(name: &'static str, value: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value)
}

pub fn selection_options() -> [Arg; 3] {
    [
        option("ranks", "LIST").value_parser(ranks).help("Only these ranks, such as 0-3,17"),
        option("from", "T").value_parser(moment).help("Start T seconds into the job"),
        option("to", "T").value_parser(moment).help("End T seconds into the job"),
    ]
}

pub fn selection(flags: &ArgMatches) -> Result<Selection> {
    let [from, to] = ["from", "to"].map(|id| flags.get_one::<Duration>(id).copied());
    if to.is_some_and(|to| to <= from.unwrap_or_default()) {
        return Err(misuse("--to must be later than --from"));
    }
    Ok(Selection { ranks: flags.get_one("ranks").cloned(), from, to })
}

pub fn report_command() -> Command {
    let html = path("html").long("html").value_name("FILE").conflicts_with("json");
    let ncu = path("ncu").long("ncu").value_name("FILE");
    let top = option("top", "N").value_parser(RangedU64ValueParser::<usize>::new().range(1..));
    let runs = "A run's folder or name [default: rexec.data/latest]; several give a scaling table";
    question("rexec report", "Say where a run's time went, and why")
        .arg(path("RUN").num_args(1..).action(clap::ArgAction::Append).help(runs))
        .arg(html.help("Write one page that works offline"))
        .args(selection_options())
        .arg(top.help("Show N rows of each list"))
        .arg(switch("tree").help("Show the call tree, with inclusive and self time"))
        .arg(option("callers", "FUNCTION").help("Show who calls this function or MPI call"))
        .arg(switch("source").help("Add the source of the hot lines"))
        .arg(ncu.help("Add Nsight Compute's metrics, from a .ncu-rep or its CSV"))
}

pub fn report_request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    let form = match flags.get_one("html").cloned() {
        Some(file) => Form::Html(file),
        None if flags.get_flag("json") => Form::Json,
        None => Form::Text,
    };
    let question = Question {
        runs: flags.get_many("RUN").into_iter().flatten().cloned().collect(),
        form,
        selection: selection(flags)?,
        top: flags.get_one("top").copied(),
        with_tree: flags.get_flag("tree"),
        callers_of: flags.get_one("callers").cloned(),
        with_source: flags.get_flag("source"),
        ncu: flags.get_one("ncu").cloned(),
    };
    Ok(Request::Report { settings: with_base(flags, settings), question })
}

pub fn annotate_command() -> Command {
    let target = path("TARGET").value_name("FUNCTION | FILE");
    question("rexec annotate", "Show the source, with each line's time and waits")
        .arg(run_argument())
        .arg(target.help("Show all of this [default: the hot lines of the hottest files]"))
        .args(selection_options())
}

pub fn annotate_request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    let words = ["RUN", "TARGET"].into_iter().filter_map(|id| flags.get_one(id).cloned()).collect();
    let annotate =
        Annotate { words, selection: selection(flags)?, is_json: flags.get_flag("json") };
    Ok(Request::Annotate { settings: with_base(flags, settings), annotate })
}

pub fn view_command() -> Command {
    let port = option("port", "PORT").value_parser(value_parser!(u16));
    let perfetto =
        "Perfetto's UI: its address, or a folder with a copy [default: https://ui.perfetto.dev]";
    reader("rexec view", "Open the report in a browser, with a button for the trace")
        .arg(run_argument())
        .args(selection_options())
        .arg(port.help("Listen on this port of 127.0.0.1 [default: a free one]"))
        .arg(option("perfetto", "URL | DIR").help(perfetto))
}

pub fn view_request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    let view = View {
        run: flags.get_one("RUN").cloned(),
        selection: selection(flags)?,
        port: flags.get_one("port").copied().unwrap_or(0),
        perfetto: flags.get_one("perfetto").cloned(),
    };
    Ok(Request::View { settings: with_base(flags, settings), view })
}

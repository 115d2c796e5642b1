//! `rexec view`: the report in a browser, with a button that hands the trace to Perfetto.

mod browser;
mod server;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use rexec_analysis::humanize::name_ranks;
use rexec_analysis::recording::Ranks;
use rexec_analysis::report::code::Stacks;
use rexec_analysis::report::representative_ranks;
use rexec_analysis::report::selection::Selection;
use rexec_analysis::trace::Excerpt;
use rexec_analysis::{Job, Progress};
use rexec_exporter::format::{Options, Shard};
use rexec_exporter::html::{self, TraceButton};
use rexec_exporter::perfetto::{self, TRACE_FILE};

use self::server::{Response, Server};
use crate::commands::{progress, reading};
use crate::messages::summary::left_out_line;
use crate::results::trace_size::{MAX_RANKS, MAX_SLICES, SHOWN_RANKS};
use crate::settings::Settings;
use crate::terminal::shown;
use crate::terminal::{print, say, warn};

const PUBLIC_UI: &str = "https://ui.perfetto.dev/";
/// Where a local copy of Perfetto's UI is served.
const UI_PATH: &str = "perfetto/";
const HTML: &str = "text/html; charset=utf-8";
const BYTES: &str = "application/octet-stream";
const MEDIA_TYPES: [(&str, &str); 7] = [
    ("html", HTML),
    ("js", "text/javascript"),
    ("css", "text/css"),
    ("json", "application/json"),
    ("wasm", "application/wasm"),
    ("png", "image/png"),
    ("svg", "image/svg+xml"),
];

pub struct View {
    pub run: Option<PathBuf>,
    pub selection: Selection,
    pub port: u16,
    /// The address of Perfetto's UI, or a folder that has a copy of it.
    pub perfetto: Option<String>,
}

/// The address that the button opens, and the folder that is served there, if any.
fn find_ui(given: Option<&str>) -> Result<(&str, Option<PathBuf>)> {
    let given = given.unwrap_or(PUBLIC_UI);
    if given.starts_with("https://") || given.starts_with("http://") {
        return Ok((given, None));
    }
    let folder = Path::new(given);
    ensure!(
        folder.join("index.html").is_file(),
        "{} is no copy of Perfetto's UI: it has no index.html",
        shown(folder)
    );
    Ok((UI_PATH, Some(folder.canonicalize()?)))
}

/// Neither `..` nor a link leads out of `folder`.
fn ui_file(folder: &Path, name: &str) -> Option<Response<'static>> {
    let path = folder.join(if name.is_empty() { "index.html" } else { name }).canonicalize().ok();
    let path = path.filter(|path| path.starts_with(folder) && path.is_file())?;
    let known =
        MEDIA_TYPES.iter().find(|(ending, _)| path.extension().is_some_and(|it| it == *ending));
    Some(Response::of(known.map_or(BYTES, |it| it.1), std::fs::read(path).ok()?))
}

/// As large as Perfetto can open.
fn write_trace(job: &Job, options: Options) -> io::Result<Vec<u8>> {
    let (mut trace, progress) = (Vec::new(), Progress::NONE);
    let excerpt = Excerpt::of(job, job.bounds_ns.clone(), Some(MAX_SLICES), progress);
    let run = job.recordings.first().and_then(|it| it.folder.parent());
    run.and_then(|run| left_out_line(job, &excerpt, run)).into_iter().for_each(say);
    let folder = std::env::temp_dir();
    perfetto::write(job, &excerpt, Shard::WHOLE, options, &folder, &mut trace, progress)?;
    Ok(trace)
}

pub fn view(settings: &Settings, view: &View) -> Result<()> {
    let (ui, ui_folder) = find_ui(view.perfetto.as_deref())?;
    let server =
        Server::bind(view.port).with_context(|| format!("cannot listen on port {}", view.port))?;
    let (job, progress) =
        (reading::open_either(settings, view.run.as_deref())?, progress::of(settings));
    let (mut job, mut report) = view.selection.report(job, None, progress)?;
    report.code.source = Some(Stacks::of(&job).hot_source());
    let (button, mut page) =
        (job.is_traced().then_some(TraceButton { ui, file: TRACE_FILE }), Vec::new());
    html::write_with_button(&job, &report, button, &mut page, progress)?;
    if view.selection.ranks.is_none() && job.ranks().len() > MAX_RANKS as usize {
        let few = representative_ranks(&job, SHOWN_RANKS as usize);
        job.keep_ranks(&Ranks::new(few.into_iter().map(|rank| rank..=rank).collect()));
        let ranks = name_ranks(job.ranks()).unwrap_or_default();
        say(format_args!("to stay small, the trace has only {ranks}; choose others with --ranks"));
    }

    if !browser::is_local() {
        say(format_args!("on your own machine, run: {}", browser::tunnel(server.port)));
    }
    say("the report is at this address until you press Ctrl-C; whoever has it can read the report");
    print(&(server.url() + "\n"))?;
    let redirection = browser::open(&server.url());
    let redirection =
        redirection.inspect_err(|it| warn(format_args!("cannot start a browser: {it}")));
    let (redirection, trace) = (Mutex::new(redirection.ok().flatten()), OnceLock::new());
    let options = Options { view: settings.view(), ..Options::default() };
    server.serve(&|path| match path {
        "" => {
            // It has done its job, and Ctrl-C would leave it behind.
            drop(redirection.lock().map(|mut it| it.take()));
            Response::of(HTML, &page[..])
        }
        TRACE_FILE if job.is_traced() => match trace.get_or_init(|| write_trace(&job, options)) {
            Ok(trace) => Response::of(BYTES, &trace[..]),
            Err(error) => Response::failure(&format!("cannot write the trace: {error}")),
        },
        _ => (ui_folder.as_deref().zip(path.strip_prefix(UI_PATH)))
            .and_then(|(folder, name)| ui_file(folder, name))
            .unwrap_or_else(Response::not_found),
    })
}

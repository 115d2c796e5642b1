//! The few lines that tell what a job left, and what it lacks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::terminal::shown;
use rexec_analysis::humanize::{counted, name_ranks, percent};
use rexec_analysis::recording::Category;
use rexec_analysis::report::first_finding;
use rexec_analysis::trace::Excerpt;
use rexec_analysis::{Job, Process, Progress, RankRecording};

use super::{gpu, user_code};

/// As a shell takes it.
pub fn quoted(path: &Path) -> String {
    shlex::try_quote(&shown(path)).unwrap_or_default().into_owned()
}

pub fn headline(job: &Job) -> String {
    let counts = job.processes().flat_map(|(recording, process)| {
        let counts = process.paths().map(|path| (recording.site(path.site), path.calls));
        // The program's instrumented functions count, but a thread's routine does not.
        let is_function = |it: Category| it.is_named_by_code() && it.source().is_some();
        counts.filter(move |(site, _)| site.is_call() || is_function(site.category))
    });
    let (calls, seconds) =
        (counts.map(|(_, calls)| calls).fold(0, u64::saturating_add), job.seconds());
    let hosts = job.alignment.map(|it| format!(" on {} hosts ({})", it.hosts, it.verdict()));
    format!(
        "{}{}, {} and {seconds:.2} s",
        counted(job.ranks().len() as u64, "rank"),
        hosts.unwrap_or_default(),
        counted(calls, "call")
    )
}

pub fn other_ranks_line(shown: &Job, all: usize, run: &Path) -> Option<String> {
    let ranks = name_ranks(shown.recordings.iter().map(RankRecording::rank))?;
    Some(format!(
        "to stay small, the trace has {} of the {all} ranks ({ranks}); for others, run: rexec export {} --format perfetto --ranks LIST -o more.pftrace",
        shown.recordings.len(),
        quoted(run)
    ))
}

pub fn no_archive_line(run: &Path) -> String {
    format!(
        "a job of more than --trace-ranks gets no OTF2 archive at its end; for one, run on several tasks: rexec export {} --format otf2",
        quoted(run)
    )
}

pub fn no_profiles_line(run: &Path) -> String {
    format!(
        "so large a job gets no profiles unasked; for some, run: rexec export {} --format tau --ranks LIST",
        quoted(run)
    )
}

/// For the ranks whose collectors were killed before they had moved their timelines.
fn spool_line(job: &Job, run: &Path) -> Option<String> {
    let spooled = Vec::from_iter(job.recordings.iter().filter(|it| it.is_spooled()));
    let (ranks, launch) = (name_ranks(spooled.iter().map(|it| it.rank()))?, &spooled[0].launch);
    let spool = Path::new(OsStr::from_bytes(&launch.spool_folder));
    Some(format!(
        "the timelines of {ranks} are still on their hosts, as in {}:{}; to fetch them, run there: rexec finish {}",
        launch.host,
        spool.display(),
        quoted(run)
    ))
}

pub fn left_out_line(job: &Job, excerpt: &Excerpt, run: &Path) -> Option<String> {
    let middle = excerpt.left_out.as_ref()?;
    let [from, to] = [middle.start, middle.end].map(|ns| ns.saturating_sub(job.span_ns.start));
    let [from, to] = [from / 1000, to.div_ceil(1000)].map(|microseconds| microseconds as f64 / 1e6);
    let run = quoted(run);
    Some(format!(
        "to stay small, the trace leaves out {from} s to {to} s; for that part, or less of it, run: rexec export {run} --format perfetto --from {from} --to {to} -o part.pftrace"
    ))
}

pub fn finding_line(job: &Job, excerpt: &Excerpt, progress: Progress) -> Option<String> {
    let (finding, coverage) = first_finding(job, excerpt, progress)?;
    let extent = (coverage < 0.995).then(|| format!(", from {} of the run", percent(coverage)));
    Some(format!("top finding{}: {}", extent.unwrap_or_default(), finding.summary()))
}

pub fn next_line(job: &Job, run: &Path) -> String {
    let has_died = |(recording, process): (&RankRecording, &Process)| {
        !recording.is_finished || (recording.is_principal(process) && process.death().is_some())
    };
    match job.processes().any(has_died) {
        true => format!("for each rank's last call, run: rexec status {}", quoted(run)),
        false => format!("for where the time went, run: rexec report {}", quoted(run)),
    }
}

/// The arguments are those of [`Job::warnings`].
pub fn warnings(job: &Job, gaps: &[u32], disk_error: Option<&str>) -> Vec<String> {
    let mut lines = job.warnings(gaps, disk_error);
    lines.extend(
        job.recordings.first().and_then(|recording| spool_line(job, recording.folder.parent()?)),
    );
    lines.extend(gpu::warnings(job));
    lines.extend(user_code::warnings(job));
    lines
}

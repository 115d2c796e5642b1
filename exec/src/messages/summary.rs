//! The few lines that tell what a job left, and what it lacks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rexec_analysis::report::first_finding;
use rexec_analysis::words::{counted, name_ranks, percent};
use rexec_analysis::{Excerpt, Job, Process, RankRecording, degradations};
use rexec_record::stored::SEGMENT_PREFIX;
use rexec_record::stored::schema::Category;

/// Relative to the current folder, if it is inside.
pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    match path.strip_prefix(here).unwrap_or(path) {
        inside if inside.as_os_str().is_empty() => ".".into(),
        path => path.display().to_string(),
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write to {}", shown(path))
}

/// As a shell takes it.
pub fn quoted(path: &Path) -> String {
    shlex::try_quote(&shown(path)).unwrap_or_default().into_owned()
}

pub fn headline(job: &Job) -> String {
    let calls_in = |part: &RankRecording| -> u64 {
        let is_call = |site: u32| {
            let site = &part.checkpoint.sites[site as usize];
            let is_own = matches!(site.category(), Category::Function | Category::Python);
            is_own || (site.category().is_call() && !site.is_idling())
        };
        part.threads()
            .flat_map(|thread| &thread.paths)
            .filter(|path| is_call(path.site))
            .map(|path| path.calls)
            .fold(0, u64::saturating_add)
    };
    let (calls, span) = (job.parts.iter().map(calls_in).fold(0, u64::saturating_add), &job.span_ns);
    let seconds = span.end.saturating_sub(span.start) as f64 / 1e9;
    let hosts = job.alignment.map(|it| format!(" on {} hosts ({})", it.hosts, it.verdict()));
    format!(
        "{}{}, {} and {seconds:.2} s",
        counted(job.ranks().len() as u64, "rank"),
        hosts.unwrap_or_default(),
        counted(calls, "call")
    )
}

pub fn profiles_line(pattern: &Path) -> String {
    let readers =
        if pattern.ends_with("profile.*") { "pprof, ParaProf or Hatchet" } else { "ParaProf" };
    format!("profiles: {} (for {readers})", shown(pattern))
}

pub fn other_ranks_line(shown: &Job, all: usize, run: &Path) -> Option<String> {
    let ranks = name_ranks(shown.parts.iter().map(RankRecording::rank))?;
    Some(format!(
        "to stay small, the trace has {} of the {all} ranks ({ranks}); for others, run: rexec export {} --format perfetto --ranks LIST -o more.pftrace",
        shown.parts.len(),
        quoted(run)
    ))
}

pub fn no_profiles_line(run: &Path) -> String {
    format!(
        "so large a job gets no profiles unasked; for some, run: rexec export {} --format tau --ranks LIST",
        quoted(run)
    )
}

/// For the ranks whose collectors were killed before they had moved their timelines.
fn spool_line(job: &Job, run: &Path) -> Option<String> {
    let is_elsewhere = |part: &&RankRecording| {
        let spool = &part.checkpoint.launch.spool_folder;
        !spool.is_empty() && !part.folder.join(format!("{SEGMENT_PREFIX}0")).exists()
    };
    let parts = Vec::from_iter(job.parts.iter().filter(is_elsewhere));
    let (ranks, launch) =
        (name_ranks(parts.iter().map(|it| it.rank()))?, &parts[0].checkpoint.launch);
    let spool = Path::new(OsStr::from_bytes(&launch.spool_folder));
    Some(format!(
        "the timelines of {ranks} are still on their hosts, as in {}:{}; to fetch them, run there: rexec finish {}",
        launch.host,
        spool.display(),
        quoted(run)
    ))
}

pub fn trace_line(file: &Path) -> String {
    format!("trace: {} (open it at https://ui.perfetto.dev)", shown(file))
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

pub fn finding_line(job: &Job, excerpt: &Excerpt, progress: &dyn Fn()) -> Option<String> {
    let (finding, coverage) = first_finding(job, excerpt, progress)?;
    let extent = (coverage < 0.995).then(|| format!(", from {} of the run", percent(coverage)));
    Some(format!("top finding{}: {}", extent.unwrap_or_default(), finding.summary()))
}

pub fn next_line(job: &Job, run: &Path) -> String {
    let has_died = |(part, process): (&RankRecording, &Process)| {
        !part.checkpoint.last || (part.is_principal(process) && process.death().is_some())
    };
    match job.processes().any(has_died) {
        true => format!("for each rank's last call, run: rexec status {}", quoted(run)),
        false => format!("for where the time went, run: rexec report {}", quoted(run)),
    }
}

/// The arguments are those of [`degradations`].
pub fn warnings(job: &Job, gaps: &[u32], disk_error: Option<&str>) -> Vec<String> {
    let mut lines = degradations(job, gaps, disk_error);
    lines.extend(job.parts.first().and_then(|part| spool_line(job, part.folder.parent()?)));
    lines.extend(crate::messages::gpu::warnings(job));
    lines.extend(crate::messages::user_code::warnings(job));
    lines
}

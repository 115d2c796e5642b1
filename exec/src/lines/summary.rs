//! The few lines that tell what a job left, and what it lacks.

use std::ops::Range;
use std::path::Path;

use rexec_analysis::report::first_finding;
use rexec_analysis::words::{counted, name_rank_ranges, name_ranks, percent};
use rexec_analysis::{Alignment, Excerpt, Job, Part, Process};
use rexec_record::stored::schema::Category;

const MOST_PROBLEMS: usize = 4;

/// Relative to the current folder, if it is inside.
pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    match path.strip_prefix(here).unwrap_or(path) {
        inside if inside.as_os_str().is_empty() => ".".into(),
        path => path.display().to_string(),
    }
}

/// As a shell takes it.
pub fn quoted(path: &Path) -> String {
    shlex::try_quote(&shown(path)).unwrap_or_default().into_owned()
}

pub fn headline(job: &Job) -> String {
    let calls_in = |part: &Part| -> u64 {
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

pub fn other_ranks_line(shown: &Job, all: &Job, run: &Path) -> Option<String> {
    let ranks = name_ranks(shown.parts.iter().map(Part::rank))?;
    Some(format!(
        "to stay small, the trace has {} of the {} ranks ({ranks}); for others, run: rexec export {} --format perfetto --ranks LIST -o more.pftrace",
        shown.parts.len(),
        all.parts.len(),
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
    let has_died = |(part, process): (&Part, &Process)| {
        !part.checkpoint.last || (part.is_principal(process) && process.death().is_some())
    };
    match job.processes().any(has_died) {
        true => format!("for each rank's last call, run: rexec status {}", quoted(run)),
        false => format!("for where the time went, run: rexec report {}", quoted(run)),
    }
}

/// `gaps` are the ranks whose timelines have any. `disk_error` is one that may not be recorded.
pub fn warnings(job: &Job, gaps: &[u32], disk_error: Option<&str>) -> Vec<String> {
    let those = |test: &dyn Fn(&Part) -> bool| {
        name_ranks(job.parts.iter().filter(|part| test(part)).map(Part::rank))
    };
    let lost = |part: &Part| {
        part.threads()
            .map(|thread| thread.lost_records)
            .fold(part.checkpoint.unrecorded_calls, u64::saturating_add)
    };
    let mut disk_errors = job.parts.iter().map(|part| part.checkpoint.disk_error.as_str());
    let disk_error = disk_errors.find(|error| !error.is_empty()).or(disk_error);
    let has_gaps = |part: &Part| gaps.binary_search(&part.rank()).is_ok();
    let because = |usual: &str| disk_error.map_or(usual.into(), |error| format!(" ({error})"));
    let all_lost = job.parts.iter().map(lost).fold(0, u64::saturating_add);
    let unbalanced = |part: &Part| {
        let stops = part.processes.iter().map(|it| it.stored.mpi_library.unbalanced_stops);
        stops.fold(0, u64::saturating_add)
    };
    let all_unbalanced = job.parts.iter().map(unbalanced).fold(0, u64::saturating_add);
    let has_unknown_mpi =
        |part: &Part| part.processes.iter().any(|process| process.stored.mpi_library.is_unknown);
    // Those that cannot be read have their own lines.
    let missing: usize = job.missing_ranks.iter().map(Range::len).sum();
    let with_static_mpi = job.ranks_with_static_mpi();

    let mut problems = job.problems.iter().cloned().chain(job.parts.iter().flat_map(|part| {
        part.problems.iter().map(|problem| format!("rank {}: {problem}", part.rank()))
    }));
    let mut lines: Vec<_> = problems.by_ref().take(MOST_PROBLEMS).collect();
    let more = problems.count();
    lines.extend((more > 0).then(|| format!("{more} more ranks are damaged")));
    let findings = [
        name_rank_ranges(job.missing_ranks.clone()).filter(|_| missing > job.problems.len()).map(|ranks| format!("there is nothing from {ranks}; a rank that starts later will be added")),
        those(&|part| !part.checkpoint.last).map(|ranks| format!("the recording of {ranks} stops before the program's end{}", because(""))),
        those(&|part| lost(part) > 0).map(|ranks| format!("the counts of {ranks} fall short: {all_lost} records could not be kept")),
        those(&|part| part.loses_sight_of_program).map(|ranks| format!("the program of {ranks} is not recorded, or execs one that is not: is it static or setuid, or LD_PRELOAD cleared?")),
        those(&has_unknown_mpi).map(|ranks| format!("the MPI library of {ranks} has no ABI that rexec knows: its calls are timed and counted, but have no peers or sizes")),
        those(&|part| with_static_mpi.contains(&part.rank())).map(|ranks| format!("MPI is linked statically into the program of {ranks}, so its calls cannot be seen; link the shared library")),
        those(&|part| unbalanced(part) > 0).map(|ranks| {
            format!("{} of Tau_stop_class_allocation on {ranks} did not match the latest start", counted(all_unbalanced, "call"))
        }),
        job.alignment.and_then(|it| it.conflict_ns).map(|ns| {
            format!("the hosts' clocks did not run steadily: some messages seem to arrive up to {} before they were sent", Alignment::duration(ns))
        }),
        those(&|part| part.checkpoint.last && has_gaps(part)).map(|ranks| {
            let cause = because(" (from --trace-limit, a slow disk or damaged files)");
            format!("the trace has gaps on {ranks}{cause}; the profiles do not")
        }),
    ];
    lines.extend(findings.into_iter().flatten());
    lines.extend(crate::lines::gpu_lines::warnings(job));
    lines.extend(crate::lines::own_lines::warnings(job));
    lines
}

//! The top of each of a report's lists. `--json` and `--html` have the rest.

use bytesize::ByteSize;
use rexec_analysis::humanize::{counted, duration, percent};
use rexec_analysis::report::{CallSite, Hot, Report, Spread};

use super::{MAX_ROWS, Screen, gpu, shortened, user_code};

const MAX_FINDINGS: usize = 3;

/// The text of `rexec report`.
pub fn report(report: &Report) -> String {
    let mut screen = Screen::default();
    screen.paragraph("", &report.verdict);
    report.notes.iter().for_each(|note| screen.paragraph("", note));
    overview(&mut screen, report);
    report.overhead.iter().for_each(|it| screen.paragraph("Overhead    ", &it.sentence()));
    hot_code(&mut screen, "Hot functions", &report.functions);
    // Without debug information, lines only repeat the functions.
    let is_news = |line: &Hot| report.functions.iter().all(|function| function.name != line.name);
    if report.lines.iter().take(MAX_ROWS).any(is_news) {
        hot_code(&mut screen, "Hot lines", &report.lines);
    }
    user_code::timers(&mut screen, &report.timers);
    user_code::openmp(&mut screen, &report.openmp);
    calls(&mut screen, "MPI", &report.mpi);
    if let Some(gpu) = &report.gpu {
        calls(&mut screen, "GPU calls", &gpu.calls);
        gpu::devices(&mut screen, gpu, report.rank_count > 1);
    }
    findings(&mut screen, report);
    if let Some(path) = &report.critical_path {
        screen.heading(&format!("Critical path, {}", duration(path.seconds)));
        screen.paragraph("  in  ", &list(&path.functions));
        if report.rank_count > 1 {
            screen.paragraph("  on  ", &list(&path.ranks));
        }
    }
    screen.0
}

fn list(items: &[Hot]) -> String {
    let shown = items.iter().take(MAX_ROWS).filter(|hot| hot.share >= 0.005);
    let named = shown.map(|hot| format!("{} {}", shortened(&hot.name, 60), percent(hot.share)));
    named.collect::<Vec<_>>().join(", ")
}

fn overview(screen: &mut Screen, report: &Report) {
    let Report { time, efficiency, memory, .. } = report;
    let (ranks, hosts) = (report.rank_count.into(), report.host_count.into());
    let (job, seconds) =
        (counted(ranks, "rank") + " on " + &counted(hosts, "host"), duration(report.seconds));
    screen.heading(&format!("Job         {job}, {seconds}: {}", report.command));
    let parts = time.parts().into_iter().filter(|(_, seconds)| *seconds > 0.005 * time.total());
    let parts = parts.map(|(name, seconds)| format!("{name} {}", percent(seconds / time.total())));
    let threads = report.time_by_rank.iter().map(|rank| u64::from(rank.threads)).sum();
    let over = if threads == ranks { counted(ranks, "rank") } else { counted(threads, "thread") };
    let parts = parts.collect::<Vec<_>>().join(", ");
    screen.paragraph("All time    ", &format!("{} over {over}: {parts}", duration(time.total())));
    if let Some(efficiency) = efficiency {
        screen.row(&format!(
            "Efficiency  parallel {} = load balance {} × communication {}, across {}",
            percent(efficiency.parallel),
            percent(efficiency.load_balance),
            percent(efficiency.communication),
            efficiency.across
        ));
    }
    let peak = |(name, spread): (&str, Spread)| {
        let [max, mean] = [spread.max, spread.mean].map(|bytes| ByteSize(bytes as u64));
        match spread.rank_count {
            _ if spread.max == 0.0 => None,
            1 => Some(format!("{name} {max}")),
            _ => Some(format!("{name} {max} on rank {} (mean {mean})", spread.max_rank)),
        }
    };
    let peaks = [("resident", memory.resident), ("heap", memory.heap)].into_iter().filter_map(peak);
    let peaks: Vec<_> = peaks.collect();
    if !peaks.is_empty() {
        screen.paragraph("Peak memory ", &peaks.join(", "));
    }
}

fn hot_code(screen: &mut Screen, heading: &str, items: &[Hot]) {
    if !items.is_empty() {
        screen.heading(heading);
    }
    for hot in items.iter().take(MAX_ROWS).filter(|hot| hot.share >= 0.005) {
        let (seconds, share) = (duration(hot.seconds), percent(hot.share));
        screen.row(&format!("{seconds:>9} {share:>4}  {}", hot.name));
    }
}

fn calls(screen: &mut Screen, heading: &str, sites: &[CallSite]) {
    let is_shown = |site: &&CallSite| !site.is_startup;
    let mut sites = sites.iter().filter(is_shown).take(MAX_ROWS).peekable();
    if sites.peek().is_some() {
        let (least, most) = ("least (rank)", "most (rank)");
        screen.heading(&format!("{heading:9} {:>9} {least:>15} {most:>15}", "calls"));
    }
    for CallSite { call, site, calls, seconds, spread, .. } in sites {
        let least = format!("{} ({})", duration(spread.min), spread.min_rank);
        let most = format!("{} ({})", duration(spread.max), spread.max_rank);
        let (seconds, name) = (duration(*seconds), shortened(&format!("{call} at {site}"), 47));
        screen.row(&format!("{seconds:>9} {calls:>9} {least:>15} {most:>15}  {name}"));
    }
}

fn findings(screen: &mut Screen, report: &Report) {
    match report.findings.len() {
        0 => {}
        1..=MAX_FINDINGS => screen.heading("Findings"),
        all => {
            screen.heading(&format!("Findings ({MAX_FINDINGS} of {all}; --html has the others)"))
        }
    }
    for (number, finding) in (1..).zip(report.findings.iter().take(MAX_FINDINGS)) {
        let text = format!("{}. {}", finding.headline(), finding.explanation.join(" "));
        screen.paragraph(&format!("  {number}. "), &text);
    }
}

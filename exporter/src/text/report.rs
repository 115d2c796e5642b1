//! The top of each of a report's lists. `--json` and `--html` have the rest.

use bytesize::ByteSize;
use rexec_analysis::humanize::{counted, duration, percent};
use rexec_analysis::report::{CallSite, Hot, Report, Spread};

use super::{Layout, MAX_ROWS, Screen, code, gpu, patterns, shortened, source, user_code};

const MAX_FINDINGS: usize = 3;
/// Unless the user asks for more rows, one needs this share of its list's time.
const MIN_SHARE: f64 = 0.005;
/// Likewise for a call site, of all time.
const MIN_CALL_SHARE: f64 = 0.001;

/// The text of `rexec report`. A call tree or callers take the place of the usual lists.
pub fn report(report: &Report, layout: Layout) -> String {
    let mut screen = Screen::new(layout);
    screen.paragraph("", &report.verdict);
    report.notes.iter().for_each(|note| screen.paragraph("", note));
    overview(&mut screen, report);
    report.steps.iter().for_each(|it| patterns::steps(&mut screen, it));
    code::libraries(&mut screen, &report.code);
    report.overhead.iter().for_each(|it| screen.paragraph("Overhead    ", &it.sentence()));
    if !code::trees(&mut screen, &report.code) {
        lists(&mut screen, report);
    }
    match report.code.source.as_deref() {
        Some([]) => screen.heading("No source line has any time: build the program with -g."),
        Some(listings) => {
            screen.blank();
            screen.text += &source(listings, report.rank_count > 1, layout);
        }
        None => {}
    }
    screen.text
}

fn lists(screen: &mut Screen, report: &Report) {
    hot_code(screen, "Hot functions", &report.functions);
    code::inclusive(screen, &report.code);
    // Without debug information, lines only repeat the functions.
    let is_news = |line: &Hot| report.functions.iter().all(|function| function.name != line.name);
    if report.lines.iter().take(screen.rows(MAX_ROWS)).any(is_news) {
        hot_code(screen, "Hot lines", &report.lines);
    }
    user_code::timers(screen, &report.timers);
    user_code::openmp(screen, &report.openmp);
    calls(screen, "MPI", &report.mpi, report.time.total());
    if let Some(gpu) = &report.gpu {
        calls(screen, "GPU calls", &gpu.calls, report.time.total());
        gpu::devices(screen, gpu, report.rank_count > 1);
    }
    patterns::files(screen, &report.files);
    findings(screen, report);
    if let Some(path) = &report.critical_path {
        screen.heading(&format!("Critical path, {}", duration(path.seconds)));
        screen.paragraph("  in  ", &list(screen, &path.functions));
        if report.rank_count > 1 {
            screen.paragraph("  on  ", &list(screen, &path.ranks));
        }
    }
}

fn list(screen: &Screen, items: &[Hot]) -> String {
    let shown = items.iter().take(screen.rows(MAX_ROWS)).filter(|hot| hot.share >= MIN_SHARE);
    let room = screen.layout.width * 3 / 5;
    let named = shown.map(|hot| format!("{} {}", shortened(&hot.name, room), percent(hot.share)));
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
        let parts =
            efficiency.communication_parts().map(|it| format!(" ({it})")).unwrap_or_default();
        screen.paragraph(
            "Efficiency  ",
            &format!(
                "parallel {} = load balance {} × communication {}{parts}, across {}",
                percent(efficiency.parallel),
                percent(efficiency.load_balance),
                percent(efficiency.communication),
                efficiency.across
            ),
        );
    }
    for (label, text) in report.wall_time_lines() {
        screen.paragraph(&format!("{label:12}"), &text);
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
    // The overhead has its own line.
    let is_shown = |hot: &&Hot| {
        screen.layout.top.is_some() || (hot.share >= MIN_SHARE && hot.name != "[rexec]")
    };
    let shown = Vec::from_iter(items.iter().filter(is_shown).take(screen.rows(MAX_ROWS)));
    if !shown.is_empty() {
        screen.heading(heading);
    }
    for hot in shown {
        screen.named_row(
            &format!("{:>9} {:>4}", duration(hot.seconds), percent(hot.share)),
            &hot.name,
        );
    }
}

fn calls(screen: &mut Screen, heading: &str, sites: &[CallSite], all_time: f64) {
    let min_seconds = if screen.layout.top.is_some() { 0.0 } else { MIN_CALL_SHARE * all_time };
    let sites = CallSite::told_apart(sites)
        .into_iter()
        .filter(|site| !site.is_startup)
        .take(screen.rows(MAX_ROWS));
    for (place, site @ CallSite { call, calls, seconds, spread, .. }) in sites.enumerate() {
        if place == 0 {
            let (least, most) = ("least (rank)", "most (rank)");
            screen.heading(&format!("{heading:9} {:>9} {least:>14} {most:>14}", "calls"));
        } else if *seconds < min_seconds {
            break;
        }
        let least = format!("{} ({})", duration(spread.min), spread.min_rank);
        let most = format!("{} ({})", duration(spread.max), spread.max_rank);
        let calls = format!("{}{calls}", if site.is_estimated { "~" } else { "" });
        let figures = format!("{:>9} {calls:>9} {least:>14} {most:>14}", duration(*seconds));
        screen.named_row(&figures, &format!("{call} at {}", site.place()));
    }
}

fn findings(screen: &mut Screen, report: &Report) {
    let most = screen.rows(MAX_FINDINGS);
    match report.findings.len() {
        0 => {}
        all if all <= most => screen.heading("Findings"),
        all => screen.heading(&format!("Findings ({most} of {all}; --top {all} has the others)")),
    }
    for (number, finding) in (1..).zip(report.findings.iter().take(most)) {
        let text = format!("{}. {}", finding.headline(), finding.explanation.join(" "));
        screen.paragraph(&format!("  {number}. "), &text);
    }
}

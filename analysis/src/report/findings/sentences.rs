//! A finding in words.

use crate::report::{Finding, Kind};
use crate::words::{name_ranks, percent};

const MAX_LINKS: usize = 6;

pub fn title(kind: Kind) -> &'static str {
    match kind {
        Kind::LateSender => "Late sender",
        Kind::LateReceiver => "Late receiver",
        Kind::CollectiveWait => "Waiting at a collective",
        Kind::LockContention => "Lock contention",
        Kind::BarrierWait => "Waiting at a thread barrier",
        Kind::OpenmpImbalance => "OpenMP imbalance",
        Kind::TinyMessages => "Flood of tiny messages",
        Kind::CrowdedCores => "Crowding on cores",
        Kind::LoadImbalance => "Load imbalance",
        Kind::RexecStall => "Stalling by rexec",
    }
}

fn advice(kind: Kind) -> &'static str {
    match kind {
        Kind::LateSender => "Even out the work, send earlier, or do other work before receiving.",
        Kind::LateReceiver => "Even out the work, receive earlier, or use MPI_Isend.",
        Kind::CollectiveWait => "Even out the work before the collective.",
        Kind::LockContention => "Hold the lock for less time, or split it.",
        Kind::BarrierWait => "Even out the threads' work before the barrier.",
        Kind::OpenmpImbalance => {
            "Even out the threads' work, as with schedule(dynamic), or use fewer barriers."
        }
        Kind::TinyMessages => "Pack them into fewer, larger messages.",
        Kind::CrowdedCores => {
            "Run fewer threads, or give them more cores (mpirun --bind-to, srun --cpus-per-task)."
        }
        Kind::LoadImbalance => "Even out the work. From a timeline, 'rexec report' can say more.",
        Kind::RexecStall => "Give the collector a core with --collector-cpus, or use --no-trace.",
    }
}

fn ranks(ranks: &[u32]) -> String {
    name_ranks(ranks.iter().copied()).unwrap_or_else(|| "some ranks".into())
}

/// Such as "Rank 1 waits".
fn subject(who: &[u32], verb: &str) -> String {
    format!("R{} {verb}{}", &ranks(who)[1..], if who.len() == 1 { "s" } else { "" })
}

fn who_and_where(finding: &Finding) -> String {
    let place = match (&finding.call, &finding.site) {
        (Some(call), Some(site)) => format!(" in {call} at {site}"),
        _ => String::new(),
    };
    let (losers, culprits) = (&finding.ranks, &finding.caused_by);
    match finding.kind {
        Kind::LateSender | Kind::LateReceiver | Kind::CollectiveWait | Kind::LoadImbalance => {
            let cause = if losers == culprits && losers.len() > 1 {
                "each other".into()
            } else {
                ranks(culprits)
            };
            format!("{}{place} because of {cause}.", subject(losers, "wait"))
        }
        Kind::LockContention | Kind::BarrierWait | Kind::OpenmpImbalance => {
            format!("Threads of {} wait for each other{place}.", ranks(losers))
        }
        Kind::TinyMessages => format!("{} tiny messages{place}.", subject(culprits, "send")),
        Kind::CrowdedCores => format!("Threads of {} queue for a CPU.", ranks(losers)),
        Kind::RexecStall => format!("{} for ranks that rexec held up.", subject(losers, "wait")),
    }
}

fn chain(ranks: &[u32]) -> Option<String> {
    let mut links: Vec<_> = ranks.iter().map(u32::to_string).collect();
    if links.len() > MAX_LINKS {
        links.splice(MAX_LINKS / 2..links.len() - 2, ["…".into()]);
    }
    (links.len() > 2).then(|| format!("The delay passes along ranks {}.", links.join(" → ")))
}

fn meanwhile(finding: &Finding) -> Option<String> {
    let named = finding.meanwhile.iter().take(3).filter(|hot| hot.share >= 0.1);
    let named: Vec<_> = named.map(|hot| format!("{} ({})", hot.name, percent(hot.share))).collect();
    let list = Some(named.join(", ")).filter(|list| !list.is_empty())?;
    Some(match finding.kind {
        Kind::LockContention => format!("Meanwhile the holder is in {list}."),
        Kind::CrowdedCores => format!("They run {list}."),
        Kind::BarrierWait => format!("The last thread's extra time goes to {list}."),
        Kind::OpenmpImbalance => format!("The busiest thread's extra time goes to {list}."),
        _ if finding.caused_by.len() == 1 => {
            format!("The extra time of {} goes to {list}.", ranks(&finding.caused_by))
        }
        _ => format!("The late ranks' extra time goes to {list}."),
    })
}

pub fn explain(finding: &Finding, detail: Option<String>) -> Vec<String> {
    let is_between_two = matches!(finding.kind, Kind::LateSender | Kind::LateReceiver);
    let late_call =
        finding.culprit_site.as_ref().filter(|_| is_between_two || finding.chain.len() > 2);
    let sentences = [
        Some(who_and_where(finding)),
        detail,
        chain(&finding.chain),
        late_call.map(|site| format!("The late call is {site}.")),
        meanwhile(finding),
        Some(advice(finding.kind).into()),
    ];
    sentences.into_iter().flatten().collect()
}

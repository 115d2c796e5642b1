//! Which rank died first.

use super::groups::named;
use super::model::{Finding, Kind};
use super::rows::own_place;
use super::snapshot::{RankState, Snapshot};
use crate::humanize::duration;
use crate::recording::{Action, ExitKind};

/// A kill is timed by when its collector notices, so closer ones may be in any order.
const CLOSE_NS: u64 = 100_000_000;

struct Death {
    rank: u32,
    ns: u64,
    /// It crashed, aborted or exited, and was not killed.
    is_own_doing: bool,
    how: String,
}

fn death(snapshot: &Snapshot, member: &RankState) -> Option<Death> {
    let RankState { recording, process, .. } = *member;
    let at = |place: Option<String>| place.map(|it| format!(" at {it}")).unwrap_or_default();
    let abort = snapshot.threads_in(&member.threads).find(|(_, it)| it.action() == Action::Abort);
    let left_early = match process.world {
        Some(_) => !member.has_finalized() && (process.exit_status != 0 || has_init(member)),
        None => process.exit_status != 0,
    };
    let (tick, is_own_doing, how) = match (abort, process.crash, process.exit_kind) {
        (Some((_, live)), ..) => {
            let place = live.site.map(|site| recording.call_site(site).to_string());
            (live.since, true, format!("called MPI_Abort{}", at(place)))
        }
        (_, Some(crash), _) => {
            (process.ended, true, process.ending() + &at(own_place(recording, crash.context.frame)))
        }
        (.., ExitKind::Vanished) => (process.ended, false, process.ending()),
        (.., ExitKind::Exited) if left_early => {
            let early = if process.world.is_some() { " before MPI_Finalize" } else { "" };
            (process.ended, true, process.ending() + early)
        }
        _ => return None,
    };
    // An exit that is in progress has no time yet.
    let tick = if tick == 0 { recording.clock.last.tick } else { tick };
    Some(Death { rank: process.rank, ns: recording.timebase.wall_ns(tick), is_own_doing, how })
}

/// A program that only uses MPI sessions owes no `MPI_Finalize`.
fn has_init(member: &RankState) -> bool {
    member
        .recording
        .sites
        .iter()
        .any(|it| it.action == Action::Init && it.function != "MPI_Session_init")
}

pub fn first(snapshot: &Snapshot) -> Option<Finding> {
    let mut deaths: Vec<_> =
        snapshot.members.values().filter_map(|it| death(snapshot, it)).collect();
    deaths.sort_by_key(|death| death.ns);
    let start = deaths.first()?.ns;
    let close = &deaths[..deaths.partition_point(|death| death.ns - start < CLOSE_NS)];
    let first = close.iter().find(|death| death.is_own_doing).unwrap_or(&close[0]);
    let Death { rank, how, .. } = first;
    let message = match close {
        _ if snapshot.members.len() == 1 => format!("rank {rank} died: {how}"),
        [_, .., last] if !first.is_own_doing => {
            let mut ranks: Vec<_> = close.iter().map(|death| death.rank).collect();
            ranks.sort_unstable();
            let within = duration((last.ns - start) as f64 / 1e9);
            format!(
                "{} died within {within}; rank {rank} was found dead first: {how}",
                named(&ranks)
            )
        }
        _ => format!("rank {rank} died first: {how}"),
    };
    Some(Finding::new(Kind::FirstDeath, vec![*rank], message))
}

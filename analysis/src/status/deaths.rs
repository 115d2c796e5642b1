//! Which rank died first.

use rexec_record::stored::schema::ExitKind;

use super::groups::named;
use super::model::{Finding, Kind};
use super::rows::own_place;
use super::scene::{Member, Scene};
use crate::words::duration;

/// A kill is timed by when its collector notices, so closer ones may be in any order.
const CLOSE_NS: u64 = 100_000_000;

struct Death {
    rank: u32,
    ns: u64,
    /// It crashed, aborted or exited, and was not killed.
    is_own_doing: bool,
    how: String,
}

fn death(scene: &Scene, member: &Member) -> Option<Death> {
    let Member { part, process, .. } = *member;
    let stored = &process.stored;
    let at = |place: Option<String>| place.map(|it| format!(" at {it}")).unwrap_or_default();
    let abort = scene.actors_in(&member.actors).find(|(_, it)| it.function() == "MPI_Abort");
    let left_early = match stored.world {
        Some(_) => !member.has_finalized() && (stored.exit_status != 0 || has_init(member)),
        None => stored.exit_status != 0,
    };
    let (tick, is_own_doing, how) = match (abort, stored.crash, stored.ending()) {
        (Some((_, actor)), ..) => {
            let place = actor.site.map(|site| part.call_site(site).to_string());
            (actor.since, true, format!("called MPI_Abort{}", at(place)))
        }
        (_, Some(crash), _) => {
            (stored.ended, true, process.ending() + &at(own_place(part, crash.context.frame)))
        }
        (.., ExitKind::Vanished) => (stored.ended, false, process.ending()),
        (.., ExitKind::Exited) if left_early => {
            let early = if stored.world.is_some() { " before MPI_Finalize" } else { "" };
            (stored.ended, true, process.ending() + early)
        }
        _ => return None,
    };
    // An exit that is in progress has no time yet.
    let tick = if tick == 0 { part.checkpoint.clock.last.tick } else { tick };
    Some(Death { rank: process.rank, ns: part.timebase.wall_ns(tick), is_own_doing, how })
}

/// A program that only uses MPI sessions owes no `MPI_Finalize`.
fn has_init(member: &Member) -> bool {
    member.part.checkpoint.sites.iter().any(|site| site.function.starts_with("MPI_Init"))
}

pub fn first(scene: &Scene) -> Option<Finding> {
    let mut deaths: Vec<_> = scene.members.values().filter_map(|it| death(scene, it)).collect();
    deaths.sort_by_key(|death| death.ns);
    let start = deaths.first()?.ns;
    let close = &deaths[..deaths.partition_point(|death| death.ns - start < CLOSE_NS)];
    let first = close.iter().find(|death| death.is_own_doing).unwrap_or(&close[0]);
    let Death { rank, how, .. } = first;
    let message = match close {
        _ if scene.members.len() == 1 => format!("rank {rank} died: {how}"),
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

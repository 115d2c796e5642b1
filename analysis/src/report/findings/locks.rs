//! Waits for locks. Totals give their cost, and the timeline what the holders ran.

use std::collections::BTreeMap;

use super::{Candidate, Evidence, Kind, sentences};
use crate::dependencies::WaitKind;
use crate::humanize::counted;
use crate::locations::Role;
use crate::report::Cause;

const LOCK_CONTENTION: Kind = Kind {
    key: "lock_contention",
    title: "Lock contention",
    cause: Cause::Lock,
    who: sentences::threads_wait,
    meanwhile: Some("Meanwhile the holder is in"),
    advice: "Hold the lock for less time, or split it.",
    ..Kind::BASE
};

pub(super) fn find(&Evidence { locations, waits, .. }: &Evidence) -> Vec<Candidate> {
    let mut sites = BTreeMap::new();
    for (rank, call) in locations.counted_calls().filter(|(_, call)| call.role == Role::Lock) {
        let new = || (Candidate::new(LOCK_CONTENTION, Some(call.site)), 0_u64);
        let (found, count) = sites.entry(call.site).or_insert_with(new);
        found.losers.add(rank, call.seconds);
        found.culprits.add(rank, call.seconds);
        *count = count.saturating_add(call.path.calls);
    }
    for wait in waits.all.iter().filter(|wait| wait.kind == WaitKind::Lock) {
        if let Some((found, _)) = sites.get_mut(&wait.site) {
            found.query.add(wait.partner, wait.span.clone(), wait.weight.into());
        }
    }
    let finish = |(mut found, count): (Candidate, _)| {
        found.query.is_about_locks = true;
        found.details.push(format!("They find the lock taken {}.", counted(count, "time")));
        found
    };
    sites.into_values().map(finish).collect()
}

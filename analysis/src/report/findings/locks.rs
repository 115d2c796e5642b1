//! Waits for locks. Totals give their cost, and the timeline what the holders ran.

use std::collections::BTreeMap;

use super::Draft;
use crate::report::Kind;
use crate::report::cast::Cast;
use crate::report::sites::Role;
use crate::report::waits::{Reason, Waits};
use crate::words::counted;

pub fn find(cast: &Cast, waits: &Waits) -> impl Iterator<Item = Draft> {
    let mut sites = BTreeMap::new();
    for actor in cast.counted() {
        for call in actor.calls.iter().filter(|call| call.role == Role::Lock) {
            let new = || (Draft::new(Kind::LockContention, Some(call.site)), 0_u64);
            let (draft, count) = sites.entry(call.site).or_insert_with(new);
            draft.losers.add(actor.rank(), call.seconds);
            draft.culprits.add(actor.rank(), call.seconds);
            *count = count.saturating_add(call.path.calls);
        }
    }
    for wait in waits.all.iter().filter(|wait| wait.reason == Reason::Lock) {
        if let Some((draft, _)) = sites.get_mut(&wait.site) {
            draft.question.add(wait.partner, wait.span.clone(), wait.weight.into());
        }
    }
    sites.into_values().map(|(mut draft, count)| {
        draft.question.is_about_locks = true;
        draft.detail = Some(format!("They find the lock taken {}.", counted(count, "time")));
        draft
    })
}

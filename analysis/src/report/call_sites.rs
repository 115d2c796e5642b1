//! The rows of calls: one for each place, and within it one for each caller that matters.

use std::collections::BTreeMap;

use super::CallSite;
use super::amounts::Amounts;
use crate::locations::{CallerShare, Locations, NamedSite, Role, SiteId, Sites};

/// Of a site's time, for a caller to get a row of its own.
const MIN_SHARE: f64 = 0.05;

#[derive(Default)]
struct Row {
    sites: Vec<SiteId>,
    calls: u64,
    bytes: u64,
    seconds: Amounts<u32>,
    is_estimated: bool,
}

impl Row {
    fn add(&mut self, site: SiteId, rank: u32, share: &CallerShare, is_estimated: bool) {
        self.sites.extend(Some(site).filter(|it| !self.sites.contains(it)));
        self.calls = self.calls.saturating_add(share.calls);
        self.bytes = self.bytes.saturating_add(share.bytes);
        self.seconds.add(rank, share.seconds);
        self.is_estimated |= is_estimated;
    }

    fn finish(self, sites: &Sites, mut by_caller: Vec<CallSite>) -> CallSite {
        let first = &sites[self.sites[0]];
        let common = |frames: fn(&NamedSite) -> &Vec<String>| {
            let is_common = |&(index, frame): &(usize, &String)| {
                self.sites.iter().all(|it| frames(&sites[*it]).get(index) == Some(frame))
            };
            frames(first).iter().enumerate().take_while(is_common).map(|it| it.1.clone()).collect()
        };
        by_caller.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        CallSite {
            call: first.call.clone(),
            site: first.place.clone(),
            callers: common(|it| &it.callers),
            called_from: common(|it| &it.called_from),
            calls: self.calls,
            bytes: self.bytes,
            seconds: self.seconds.total(),
            spread: self.seconds.spread(),
            is_estimated: self.is_estimated,
            by_caller: if by_caller.len() > 1 { by_caller } else { Vec::new() },
            is_startup: first.role == Role::MpiInit,
        }
    }
}

/// Largest first.
pub fn call_sites(locations: &Locations, is_wanted: impl Fn(&NamedSite) -> bool) -> Vec<CallSite> {
    let (sites, mut shares) = (&locations.sites, Vec::new());
    for location in locations.counted() {
        let calls = locations.calls_by_caller(location).into_iter();
        let wanted = calls.filter(|(call, _)| is_wanted(&sites[call.site]));
        shares.extend(wanted.map(|(call, share)| (location.rank(), call.site, share)));
    }
    let seconds: Amounts<_> = shares.iter().map(|(.., it)| (it.site, it.seconds)).collect();
    let groups = sites.group(&seconds.0, 0.0, MIN_SHARE);
    let mut rows = BTreeMap::<_, (Row, BTreeMap<&[String], Row>)>::new();
    for (rank, widest, share) in &shares {
        let (own, group) = (&sites[share.site], groups[&share.site]);
        // A group may span several places, each of which keeps its row.
        let has_place = |it: &SiteId| sites[*it].place == own.place;
        let group = if has_place(&group) {
            group
        } else {
            sites.widening(share.site).filter(has_place).last().unwrap_or(share.site)
        };
        let (row, by_caller) = rows.entry((&own.call, &own.place)).or_default();
        row.add(group, *rank, share, share.is_estimated && !has_place(widest));
        by_caller.entry(&sites[group].called_from).or_default().add(
            group,
            *rank,
            share,
            share.is_estimated,
        );
    }
    let finish = |(row, by_caller): (Row, BTreeMap<_, Row>)| {
        row.finish(sites, by_caller.into_values().map(|it| it.finish(sites, Vec::new())).collect())
    };
    let mut rows = Vec::from_iter(rows.into_values().map(finish));
    rows.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    rows
}

impl CallSite {
    /// Such as `mp_sum (mp.f90:9), called from forces (scf.f90:25)`.
    pub fn place(&self) -> String {
        crate::locations::with_callers(&self.site, &self.called_from)
    }

    /// The rows for a table, in which those [by caller](Self::by_caller) replace their sum.
    pub fn told_apart(all: &[Self]) -> Vec<&Self> {
        let parts = all.iter().flat_map(|it| match &it.by_caller[..] {
            [] => std::slice::from_ref(it),
            parts => parts,
        });
        let mut rows = Vec::from_iter(parts);
        rows.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        rows
    }
}

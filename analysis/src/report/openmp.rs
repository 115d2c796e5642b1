//! How the threads of each parallel region shared its time.

use std::collections::BTreeMap;

use super::ParallelRegion;
use super::amounts::{Amounts, share};
use crate::locations::{Location, LocationId, Locations, Role, SiteId};
use crate::recording::Action;

/// One thread's part in all runs of a region.
pub struct Member<'a> {
    pub id: LocationId,
    pub location: &'a Location<'a>,
    /// Those in the region, in order.
    pub paths: Vec<u32>,
    /// At barriers.
    pub waiting: f64,
    /// For locks, by their sites.
    pub locked_out: Amounts<SiteId>,
    calls: u64,
    seconds: f64,
}

impl Member<'_> {
    pub fn working(&self) -> f64 {
        (self.seconds - self.waiting - self.locked_out.total()).max(0.0)
    }
}

/// By the region's site and the process's first thread. None is empty.
pub fn teams<'a>(locations: &'a Locations) -> BTreeMap<(SiteId, LocationId), Vec<Member<'a>>> {
    let mut teams = BTreeMap::<_, Vec<_>>::new();
    for (id, location) in (0..).zip(&locations.all).filter(|(_, it)| it.is_program) {
        let (mut members, mut regions) = (BTreeMap::new(), Vec::<Option<SiteId>>::new());
        for (index, path) in (0..).zip(&location.thread.paths) {
            let (own, outer) = (
                locations.site_of(location, path),
                path.parent.and_then(|it| regions[it as usize]),
            );
            let site = &locations.sites[own];
            let region = if site.action == Action::Parallel { Some(own) } else { outer };
            regions.push(region);
            let Some(region) = region else { continue };
            let seconds = location.seconds(path.ticks);
            let new = || Member {
                id,
                locked_out: Amounts::default(),
                location,
                paths: Vec::new(),
                waiting: 0.0,
                calls: 0,
                seconds: 0.0,
            };
            let member = members.entry(region).or_insert_with(new);
            member.paths.push(index);
            if outer != Some(region) {
                member.calls = member.calls.saturating_add(path.calls);
                member.seconds += seconds;
            } else if site.role == Role::Barrier && site.category.is_openmp() {
                member.waiting += seconds;
            } else if site.role == Role::Lock {
                member.locked_out.add(own, seconds);
            }
        }
        for (site, member) in members {
            teams.entry((site, location.main)).or_default().push(member);
        }
    }
    teams
}

/// How much of a team's time at barriers comes from its locks. Threads that take turns at a lock
/// arrive one after the other, so the first waits there for about as long as the last has before.
pub fn behind_locks(team: &[Member]) -> f64 {
    let locked_out: f64 = team.iter().map(|it| it.locked_out.total()).sum();
    team.iter().map(|it| it.waiting).sum::<f64>().min(1.5 * locked_out)
}

/// Longest first.
pub fn regions(locations: &Locations) -> Vec<ParallelRegion> {
    let mut regions = BTreeMap::<SiteId, ParallelRegion>::new();
    for ((site, _), team) in teams(locations) {
        let new = || ParallelRegion {
            site: locations.sites[site].place.clone(),
            least_work_seconds: f64::MAX,
            ..Default::default()
        };
        let region = regions.entry(site).or_insert_with(new);
        region.calls =
            region.calls.saturating_add(team.iter().map(|it| it.calls).max().unwrap_or(0));
        region.threads = region.threads.max(team.len() as u32);
        region.seconds += team.iter().map(|member| member.seconds).sum::<f64>();
        region.barrier_seconds += team.iter().map(|member| member.waiting).sum::<f64>();
        region.barrier_share = share(region.barrier_seconds, region.seconds);
        region.most_work_seconds =
            team.iter().map(Member::working).fold(region.most_work_seconds, f64::max);
        region.least_work_seconds =
            team.iter().map(Member::working).fold(region.least_work_seconds, f64::min);
    }
    let mut regions: Vec<_> = regions.into_values().collect();
    regions.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    regions
}

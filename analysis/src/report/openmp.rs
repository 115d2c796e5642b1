//! How the threads of each parallel region shared its time.

use std::collections::BTreeMap;

use super::ParallelRegion;
use super::cast::{Actor, ActorId, Cast, seconds_of, share};
use super::sites::{Role, SiteId};

/// One thread's part in all runs of a region.
pub struct Member<'a> {
    pub actor: &'a Actor<'a>,
    /// The thread's, within its process.
    pub number: u32,
    /// Those in the region, in order.
    pub paths: Vec<u32>,
    pub waiting: f64,
    calls: u64,
    seconds: f64,
}

impl Member<'_> {
    pub fn working(&self) -> f64 {
        (self.seconds - self.waiting).max(0.0)
    }
}

/// By the region's site and the process's first thread. None is empty.
pub fn communicators<'a>(cast: &'a Cast) -> BTreeMap<(SiteId, ActorId), Vec<Member<'a>>> {
    let mut communicators = BTreeMap::<_, Vec<_>>::new();
    for (id, actor) in (0..).zip(&cast.actors).filter(|(_, actor)| actor.is_program) {
        let (mut members, mut regions) = (BTreeMap::new(), Vec::<Option<SiteId>>::new());
        for (index, path) in (0..).zip(&actor.thread.paths) {
            let (own, outer) =
                (cast.site_of(actor, path), path.parent.and_then(|it| regions[it as usize]));
            let site = &cast.sites[own];
            let region = if site.is_parallel_region() { Some(own) } else { outer };
            regions.push(region);
            let Some(region) = region else { continue };
            let (number, seconds) = (id - actor.main, seconds_of(actor.part, path.ticks));
            let new = || Member {
                actor,
                number,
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
            }
        }
        members
            .into_iter()
            .for_each(|(site, it)| communicators.entry((site, actor.main)).or_default().push(it));
    }
    communicators
}

/// Longest first.
pub fn regions(cast: &Cast) -> Vec<ParallelRegion> {
    let mut regions = BTreeMap::<SiteId, ParallelRegion>::new();
    for ((site, _), team) in communicators(cast) {
        let new = || ParallelRegion {
            site: cast.sites[site].place.clone(),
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

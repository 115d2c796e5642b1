//! What costs the job time, with who and where.

mod crowding;
mod floods;
mod imbalance;
mod lateness;
mod locks;
mod openmp;
mod sentences;

use super::cast::{Cast, share};
use super::sites::SiteId;
use super::tally::Tally;
use super::waits::Waits;
use super::waits::activity::Question;
use super::{Finding, Hot, Kind};

/// Less than this, of all time or outright, is not worth anyone's effort.
const MIN_SHARE: f64 = 0.02;
const MIN_SECONDS: f64 = 0.02;
/// Of the largest loser's and the largest culprit's seconds.
const MIN_LOSS: f64 = 0.1;
const MIN_BLAME: f64 = 0.25;
const MAX_MEANWHILE: usize = 5;

/// A finding, before it is put into words.
pub struct Draft {
    kind: Kind,
    /// Seconds by rank.
    losers: Tally<u32>,
    /// By rank, in any unit.
    culprits: Tally<u32>,
    site: Option<SiteId>,
    /// For a finding that is in no call.
    place: Option<String>,
    culprit_site: Option<SiteId>,
    chain: Vec<u32>,
    /// A sentence that only this kind has.
    detail: Option<String>,
    /// Asks the timeline for `meanwhile`.
    pub question: Question,
    pub meanwhile: Tally<String>,
}

impl Draft {
    fn new(kind: Kind, site: Option<SiteId>) -> Self {
        let (losers, culprits, place, culprit_site, chain, detail, question, meanwhile) =
            Default::default();
        Self {
            kind,
            site,
            losers,
            culprits,
            place,
            culprit_site,
            chain,
            detail,
            question,
            meanwhile,
        }
    }

    /// `all_time` is that of all counted threads.
    pub fn finish(self, cast: &Cast, all_time: f64) -> Finding {
        let seconds = self.losers.total();
        let site = self.site.map(|site| &cast.sites[site]);
        let scaled = |hot: Hot| Hot { seconds: hot.share * seconds, ..hot };
        let mut finding = Finding {
            kind: self.kind,
            title: sentences::title(self.kind),
            seconds,
            share: share(seconds, all_time),
            ranks: self.losers.leaders(MIN_LOSS),
            caused_by: self.culprits.leaders(MIN_BLAME),
            call: site.map(|site| site.call.clone()),
            site: site.map(|site| site.place.clone()).or(self.place),
            culprit_site: self.culprit_site.map(|site| cast.sites[site].to_string()),
            meanwhile: self.meanwhile.hottest(MAX_MEANWHILE).into_iter().map(scaled).collect(),
            chain: self.chain,
            explanation: Vec::new(),
        };
        finding.explanation = sentences::explain(&finding, self.detail);
        finding
    }
}

/// Costliest first. Without `has_timeline`, totals must tell what they can of late ranks.
pub fn draft(cast: &Cast, waits: &Waits, has_timeline: bool, all_time: f64) -> Vec<Draft> {
    let least = MIN_SECONDS.max(MIN_SHARE * all_time);
    let floods = floods::Floods::find(cast, waits);
    let mut drafts = lateness::find(cast, waits, &floods, least);
    drafts.extend(floods.draft);
    drafts.extend(locks::find(cast, waits));
    drafts.extend(openmp::find(cast));
    drafts.extend(crowding::find(cast));
    drafts.extend((!has_timeline).then(|| imbalance::find(cast)));
    drafts.retain(|draft| draft.losers.total() >= least);
    drafts.sort_by(|a, b| b.losers.total().total_cmp(&a.losers.total()));
    drafts
}

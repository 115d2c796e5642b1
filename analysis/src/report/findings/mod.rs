//! What costs the job time, with who and where.
//!
//! Each module finds one family of problems, and has their [`Kind`]s with all their sentences.
//! [`DETECTORS`] lists the modules. A module gives each [`Candidate`] its `losers`, and may set its
//! `cause`, `frames`, `gain` and `advice`. Waits that have the same cause as another finding are
//! then [merged](merge) into it.

mod allocation;
mod blocking;
mod crowding;
mod delays;
mod floods;
mod gpus;
mod heap_growth;
mod imbalance;
mod io;
mod lateness;
mod locks;
mod merge;
mod misuse;
mod openmp;
mod page_faults;
mod replication;
mod sentences;
mod serial;
mod starvation;
mod steps;
mod stragglers;
mod teams;
mod topology;
mod transfers;
mod workers;

use super::WaitSite;
use super::amounts::{Amounts, share};
use super::placement::Placement;
use super::steps::Timing;
use super::waits::activity::Query;
use super::wall_time::Accounts;
use super::{Cause, Finding, Hot};
use crate::Progress;
use crate::dependencies::Waits;
use crate::locations::{LocationId, Locations, SiteId};
use crate::trace::Excerpt;

/// Findings of equal cost stay in this order.
const DETECTORS: &[fn(&Evidence) -> Vec<Candidate>] = &[
    lateness::find,
    floods::find,
    locks::find,
    openmp::find,
    crowding::find,
    gpus::find,
    starvation::find,
    topology::find,
    blocking::find,
    serial::find,
    replication::find,
    workers::find,
    transfers::find,
    imbalance::find,
    steps::find,
    io::find,
    allocation::find,
    page_faults::find,
    heap_growth::find,
    misuse::find,
];

/// A finding that costs less than this share of all time, or than these seconds, is dropped.
const MIN_SHARE: f64 = 0.02;
const MIN_SECONDS: f64 = 0.02;
/// A rank is named if it has this share of the largest loss, or of the largest blame.
const MIN_LOSS: f64 = 0.1;
const MIN_BLAME: f64 = 0.25;
/// Every program allocates and does I/O. That is a finding only from this share of the time of the
/// ranks that do it most, and from these seconds each.
const MIN_HABIT_SHARE: f64 = 0.1;
const MIN_HABIT_SECONDS: f64 = 0.08;
/// A hazard ranks as if the job would gain at least this share of its time.
const HAZARD_SHARE: f64 = 0.15;
/// Of the waits at a site, for those from one caller to be a finding of their own.
const MIN_OF_SITE: f64 = 0.2;
const MAX_MEANWHILE: usize = 5;

/// What a detector is given.
struct Evidence<'a> {
    locations: &'a Locations<'a>,
    waits: &'a Waits,
    accounts: &'a Accounts,
    placement: &'a Placement<'a>,
    /// That of the counted threads, and that of all the program's.
    all_time: f64,
    program_time: f64,
    /// For how long the longest counted thread was recorded.
    run_seconds: f64,
    has_timeline: bool,
    /// A cheaper finding will be dropped.
    min_seconds: f64,
    timeline: Timeline<'a>,
}

/// For the detectors that read the timeline themselves.
#[derive(Clone, Copy)]
pub struct Timeline<'a> {
    pub excerpt: &'a Excerpt,
    pub progress: Progress<'a>,
    pub timing: Option<&'a Timing>,
}

impl Evidence<'_> {
    /// Whether so many seconds by rank are more than any program spends in that way.
    fn is_a_habit(&self, seconds: &Amounts<u32>) -> bool {
        let leaders = seconds.leaders(0.5);
        let threads =
            self.locations.counted().filter(|it| leaders.binary_search(&it.rank()).is_ok());
        let (mut all, mut longest) = (0.0, 0.0_f64);
        for active in threads.map(|it| it.split.total() - it.split.mpi_startup) {
            (all, longest) = (all + active, longest.max(active));
        }
        // One thread may do it for all of its rank.
        let whole = all.min(longest * leaders.len() as f64);
        let theirs = leaders.iter().map(|rank| seconds.get(rank)).sum::<f64>();
        let least =
            (MIN_HABIT_SHARE * whole.max(all / 4.0)).max(MIN_HABIT_SECONDS * leaders.len() as f64);
        !leaders.is_empty() && theirs >= least
    }
}

impl Evidence<'_> {
    /// How much less the busiest thread would have to do, if each were spared so many seconds.
    fn gain_without(&self, spared: &Amounts<LocationId>) -> f64 {
        let (mut before, mut after) = (0.0_f64, 0.0_f64);
        for (id, location, account) in self.accounts.programs(self.locations) {
            if location.is_counted && !account.is_helper {
                let busy = location.split.compute + location.split.io + location.split.gpu;
                (before, after) = (before.max(busy), after.max(busy - spared.get(&id)));
            }
        }
        before - after
    }
}

/// A kind of finding.
#[derive(Clone, Copy)]
pub struct Kind {
    /// Its `kind` in the JSON.
    key: &'static str,
    title: &'static str,
    /// That of its findings, unless they set another.
    cause: Cause,
    /// Its first sentence: who loses the time, and where.
    who: fn(&Finding) -> String,
    /// The words before the list of what ran meanwhile, unless that is a late rank's extra time.
    meanwhile: Option<&'static str>,
    advice: &'static str,
    /// Its cost comes from the timeline, and not from the totals.
    pub needs_timeline: bool,
    /// If others wait for most of it, the finding has the kind and the cost of their wait.
    yields_to_waits: bool,
    /// It may cost nothing yet, and end a longer run. So it is kept whatever it costs.
    is_hazard: bool,
}

impl Kind {
    /// What a kind starts from.
    const BASE: Self = Self {
        key: "",
        title: "",
        cause: Cause::Unknown,
        who: sentences::ranks_wait,
        meanwhile: None,
        advice: "",
        needs_timeline: false,
        yields_to_waits: false,
        is_hazard: false,
    };
}

/// A finding, before it is ranked and put into words.
pub struct Candidate {
    pub kind: Kind,
    cause: Cause,
    /// The user's frames in which the cause lies, innermost first. Without any, the site is taken.
    frames: Vec<String>,
    /// The wall time that the job would gain. Without it, the mean thread's loss is taken.
    gain: Option<f64>,
    /// In place of the kind's.
    advice: Option<String>,
    /// It is a wait for the cause, and another finding may have the cause itself.
    is_symptom: bool,
    /// The sentence on the cause, which then comes first.
    lead: Option<String>,
    waits: Vec<WaitSite>,
    /// What its share is of, if it counts threads that all time leaves out.
    whole: Option<f64>,
    site: Option<SiteId>,
    /// For a finding that is in no call.
    place: Option<String>,
    /// Seconds by rank. Their sum is the finding's cost.
    losers: Amounts<u32>,
    /// By rank, in any unit.
    culprits: Amounts<u32>,
    culprit_site: Option<SiteId>,
    chain: Vec<u32>,
    /// The sentences that follow the first.
    details: Vec<String>,
    /// Asks the timeline for `meanwhile`.
    pub query: Query,
    pub meanwhile: Amounts<String>,
}

impl Candidate {
    fn new(kind: Kind, site: Option<SiteId>) -> Self {
        Self {
            kind,
            cause: kind.cause,
            frames: Vec::new(),
            gain: None,
            advice: None,
            is_symptom: false,
            lead: None,
            waits: Vec::new(),
            whole: None,
            site,
            place: None,
            losers: Amounts::default(),
            culprits: Amounts::default(),
            culprit_site: None,
            chain: Vec::new(),
            details: Vec::new(),
            query: Query::default(),
            meanwhile: Amounts::default(),
        }
    }

    fn gain(&self) -> f64 {
        self.gain.unwrap_or(0.0)
    }

    /// `all_time` is that of all counted threads.
    pub fn finish(self, locations: &Locations, all_time: f64) -> Finding {
        let (kind, seconds) = (self.kind, self.losers.total());
        // What comes from a site's totals is mostly about the caller that has most of those.
        let is_of_totals =
            |it: &SiteId| !kind.needs_timeline && locations.sites[*it].wider.is_none();
        let typical = self.site.filter(is_of_totals).map(|site| locations.sites.typical(site));
        let site = typical.or(self.site).map(|site| &locations.sites[site]);
        let scaled = |hot: Hot| Hot { seconds: hot.share * seconds, ..hot };
        let (gain_seconds, mut frames) = (self.gain(), self.frames);
        if frames.is_empty() && !self.is_symptom && !self.cause.is_outside_the_code() {
            frames.extend(site.map(|site| site.place.clone()).or(self.place.clone()));
        }
        let mut finding = Finding {
            kind: kind.key,
            title: kind.title,
            cause: self.cause,
            frames,
            gain_seconds,
            predicted_gain: None,
            seconds,
            share: share(seconds, self.whole.unwrap_or(all_time)),
            waits: self.waits,
            ranks: if kind.is_hazard { &self.culprits } else { &self.losers }.leaders(MIN_LOSS),
            caused_by: self.culprits.leaders(MIN_BLAME),
            call: site.map(|site| site.call.clone()),
            site: site.map(|site| site.place.clone()).or(self.place),
            callers: site.map(|site| site.callers.clone()).unwrap_or_default(),
            called_from: site.map(|site| site.called_from.clone()).unwrap_or_default(),
            culprit_site: self.culprit_site.map(|site| locations.sites[site].to_string()),
            meanwhile: self.meanwhile.hottest(MAX_MEANWHILE).into_iter().map(scaled).collect(),
            chain: self.chain,
            explanation: self.details,
        };
        finding.explanation.insert(0, (kind.who)(&finding));
        finding.explanation.splice(..0, self.lead);
        let meanwhile = sentences::meanwhile(&finding, kind.meanwhile);
        finding
            .explanation
            .extend(meanwhile.into_iter().chain([self.advice.unwrap_or(kind.advice.into())]));
        finding
    }
}

/// By their gains, largest first.
pub fn find(
    locations: &Locations,
    (waits, accounts): (&Waits, &Accounts),
    has_timeline: bool,
    all_time: f64,
    timeline: Timeline,
) -> Vec<Candidate> {
    let min_seconds = MIN_SECONDS.max(MIN_SHARE * all_time);
    let longest = locations.counted().map(|it| it.recorded()).fold(0.0, f64::max);
    let uncounted = accounts
        .programs(locations)
        .filter(|(_, it, account)| !it.is_counted && !account.is_helper);
    let program_time = all_time + uncounted.map(|(_, it, _)| it.recorded()).sum::<f64>();
    let placement = &Placement::of(locations, accounts);
    let evidence = Evidence {
        accounts,
        placement,
        all_time,
        program_time,
        run_seconds: longest,
        locations,
        waits,
        has_timeline,
        min_seconds,
        timeline,
    };
    let mut found = Vec::from_iter(DETECTORS.iter().flat_map(|find| find(&evidence)));
    let is_chosen = |rank: &u32, _: &mut f64| locations.job.is_chosen(*rank);
    found.iter_mut().for_each(|it| it.losers.0.retain(is_chosen));
    found.iter_mut().filter(|it| it.kind.is_hazard).for_each(|it| it.culprits.0.retain(is_chosen));
    found.retain(|it| if it.kind.is_hazard { &it.culprits } else { &it.losers }.total() > 0.0);
    let min_gain = MIN_SECONDS.max(MIN_SHARE * longest);
    found.retain(|it| {
        it.losers.total() >= min_seconds || it.gain() >= min_gain || it.kind.is_hazard
    });
    for it in &mut found {
        it.gain.get_or_insert(share(it.losers.total(), it.whole.unwrap_or(all_time)) * longest);
    }
    let mut found = merge::by_cause(found, locations);
    delays::drop_usual(&mut found, &evidence);
    let weight = |it: &Candidate| {
        it.gain().max(if it.kind.is_hazard { HAZARD_SHARE * longest } else { 0.0 })
    };
    found.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    found
}

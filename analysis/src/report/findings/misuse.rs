//! MPI's handles that pile up, and messages that nobody receives.
//!
//! They rest on the collectors' counts, which gaps in the timeline do not touch. What may yet have
//! been completed or received counts only on ranks that have reached `MPI_Finalize`.

use std::collections::{BTreeMap, BTreeSet};

use super::sentences::{place, ranks, subject};
use super::{Candidate, Evidence, Kind};
use crate::humanize::counted;
use crate::locations::{Location, LocationId, Locations, Role, SiteId};
use crate::recording::{ANY, Action, HandleCount, Mode, Path, Transfer};
use crate::report::Cause;
use crate::report::amounts::Amounts;
use crate::trace::{EventKind, Trace};

const MISUSE: Kind = Kind { cause: Cause::MpiMisuse, is_hazard: true, ..Kind::BASE };
const LEAKED_COMMUNICATORS: Kind = Kind {
    key: "leaked_communicators",
    title: "Communicators pile up",
    who: |it| format!("{} ever more{}.", subject(&it.ranks, "make"), place(it)),
    advice: "Free each after use, or make one and keep it: MPI runs out of them, some at 2,048.",
    ..MISUSE
};
const LEAKED_TYPES: Kind = Kind {
    key: "leaked_types",
    title: "Datatypes pile up",
    advice: "Call MPI_Type_free after use, or make the type once and keep it.",
    ..LEAKED_COMMUNICATORS
};
const LEAKED_REQUESTS: Kind = Kind {
    key: "leaked_requests",
    title: "Requests are never completed",
    who: |it| format!("{} them{}.", subject(&it.ranks, "start"), place(it)),
    advice: "Wait for each, or free it. Until then its buffer is not safe to use, and MPI keeps its memory.",
    ..MISUSE
};
const UNRECEIVED_MESSAGES: Kind = Kind {
    key: "unreceived_messages",
    title: "Messages are never received",
    who: |it| format!("{} them{}.", subject(&it.ranks, "send"), place(it)),
    advice: "Receive them, or do not send them. They slow MPI's matching, and a larger one would hang.",
    ..MISUSE
};

/// Programs keep a few handles to the end, and no harm comes of it.
const MIN_HANDLES: f64 = 30.0;
/// Without a timeline, nothing shows whether they were all made at the start.
const MIN_UNTIMED_HANDLES: f64 = 1000.0;
/// They pile up if the middle half of them were made over this share of the run. Where stalls bend
/// the time, that of the rank's calls will do.
const MIN_SPREAD: f64 = 0.2;
const MAX_TIMES: usize = 1 << 12;
/// So many sites are looked for in timelines, for each kind.
const MAX_SITES: usize = 4;

/// The threads of one MPI process.
struct Rank<'a> {
    locations: &'a Locations<'a>,
    main: LocationId,
    threads: &'a [Location<'a>],
}

/// Counts by site, and then by the rank's main thread.
type Counts = BTreeMap<SiteId, Amounts<LocationId>>;

/// Those of `sites` whose count is nearest to `wanted`, of those that have so many.
fn nearest(sites: Amounts<SiteId>, wanted: f64) -> Option<SiteId> {
    let distance = |count: f64| if count >= wanted { count - wanted } else { 1e15 - count };
    sites.0.into_iter().min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))).map(|it| it.0)
}

fn makes_a_type(function: &str) -> bool {
    let Some(name) = function.trim_end_matches("_c").strip_prefix("MPI_Type_") else {
        return false;
    };
    match name.strip_prefix("create_") {
        Some(name) => name != "keyval" && !name.starts_with("f90"),
        None => ["contiguous", "vector", "hvector", "indexed", "hindexed", "struct", "dup"]
            .contains(&name),
    }
}

impl<'a> Rank<'a> {
    fn all(locations: &'a Locations<'a>) -> impl Iterator<Item = Self> {
        let processes = locations.all.chunk_by(|a, b| a.main == b.main);
        let ranks =
            processes.map(move |threads| Self { locations, main: threads[0].main, threads });
        ranks.filter(|it| it.threads[0].process.world.is_some())
    }

    fn is_whole(&self) -> bool {
        self.threads
            .iter()
            .all(|it| it.thread.lost_records == 0 && it.recording.unrecorded_calls() == 0)
    }

    fn has_finalized(&self) -> bool {
        self.threads.iter().flat_map(|it| &it.calls).any(|call| call.role == Role::MpiFinalize)
    }

    /// Whether its call paths have all its calls.
    fn was_always_recorded(&self) -> bool {
        let first = &self.threads[0];
        first.pauses().next().is_none()
            && self.locations.job.recorded_interval(first.recording).is_none()
    }

    fn paths(&self) -> impl Iterator<Item = (SiteId, &'a Path, &'a Location<'a>)> {
        let locations = self.locations;
        self.threads.iter().flat_map(move |it| {
            it.thread.paths.iter().map(move |path| (locations.site_of(it, path), path, it))
        })
    }

    fn by_site(&self, counts: &[HandleCount]) -> Amounts<SiteId> {
        let threads = BTreeMap::from_iter(self.threads.iter().map(|it| (it.thread.id, it)));
        let site = |it: &HandleCount| {
            let thread = threads.get(&it.thread)?;
            Some((
                self.locations.site_of(thread, thread.thread.paths.get(it.path as usize)?),
                it.count as f64,
            ))
        };
        counts.iter().filter_map(site).collect()
    }

    fn communicators(&self) -> Amounts<SiteId> {
        self.threads[0]
            .process
            .handles
            .as_ref()
            .map(|it| self.by_site(&it.communicators))
            .unwrap_or_default()
    }

    fn requests(&self) -> Amounts<SiteId> {
        let handles = self.threads[0].process.handles.as_ref().filter(|_| self.has_finalized());
        let Some(handles) = handles else { return Amounts::default() };
        let (mut sites, shared) = (self.by_site(&handles.requests), handles.shared_requests as f64);
        let starts = self.paths().filter(|(_, path, it)| {
            let site = it.recording.site(path.site);
            site.mode == Mode::Starts && matches!(site.action, Action::Send | Action::Collective(_))
        });
        let mut starts: Amounts<_> =
            starts.map(|(site, path, _)| (site, path.calls as f64)).collect();
        // Sends that are complete at once share a handle, so nothing tells which were left. Those
        // of a function that completes none are the likeliest.
        let caller = |site: SiteId| &self.locations.sites[site].caller;
        let ends =
            self.paths().filter(|(_, path, it)| it.recording.site(path.site).completes_requests());
        let tidy = BTreeSet::from_iter(ends.map(|(site, ..)| caller(site)));
        if starts.0.iter().any(|(site, calls)| *calls >= shared && !tidy.contains(caller(*site))) {
            starts.0.retain(|site, _| !tidy.contains(caller(*site)));
        }
        sites.extend(nearest(starts, shared).map(|site| (site, shared)));
        sites
    }

    /// Types have no records, so the calls that make them are set against those that free them:
    /// first within each function, and then over the rest.
    fn types(&self) -> Amounts<SiteId> {
        let (mut made, mut kept) = (Amounts::default(), Amounts::<&str>::default());
        for (site, path, _) in self.paths().filter(|_| self.was_always_recorded()) {
            let (named, calls) = (&self.locations.sites[site], path.calls as f64);
            if makes_a_type(&named.call) {
                made.add(site, calls);
                kept.add(&named.caller, calls);
            } else if named.call == "MPI_Type_free" {
                kept.add(&named.caller, -calls);
            }
        }
        let left = kept.0.values().sum::<f64>();
        made.0.retain(|site, _| kept.get(&&*self.locations.sites[*site].caller) > 0.0);
        // If types are freed elsewhere, nothing tells which, but their number may.
        match left == made.total() {
            true => made,
            false => nearest(made.clone(), left)
                .map(|site| (site, left.min(made.get(&site))))
                .into_iter()
                .collect(),
        }
    }

    /// How many messages it has sent to each rank, or has received from all.
    fn messages(&self, transfer: Transfer) -> impl Iterator<Item = (i32, f64)> {
        let counts = self.threads[0].process.message_counts.iter().flat_map(|it| &it.counts);
        counts
            .filter(move |it| it.transfer() == transfer)
            .map(|it| (it.channel.peer, it.count as f64))
    }

    /// The most that it may have received. `None` if that is not known.
    fn received(&self) -> Option<f64> {
        let counts = self.threads[0].process.message_counts.as_ref()?;
        let posted = counts.pending.iter().filter(|it| it.transfer() == Transfer::Receive).count();
        // A wildcard that was freed, or whose status is not read, has no channel.
        let freed = self.threads[0].process.handles.as_ref()?.freed_wildcards as f64;
        let traffic = self.paths().flat_map(|(_, path, _)| &path.traffic);
        let unknown = traffic.filter(|it| it.transfer() == Transfer::Receive && it.peer == ANY);
        let unseen = freed + unknown.map(|it| it.bytes.count as f64).sum::<f64>();
        let seen = self.messages(Transfer::Receive).map(|(_, count)| count).sum::<f64>();
        let is_known = !counts.is_unreliable
            && self.is_whole()
            && self.has_finalized()
            && self.was_always_recorded();
        is_known.then_some(seen + posted as f64 + unseen)
    }
}

/// Whether a rank calls at the site all through its run. `None` without a timeline.
fn is_called_throughout(evidence: &Evidence, main: LocationId, site: SiteId) -> Option<bool> {
    let (locations, location) = (evidence.locations, &evidence.locations[main]);
    let recording =
        Some(location.recording).filter(|it| it.launch.traced && evidence.has_timeline)?;
    let sites = locations.sites.of_recording(location.recording_index);
    // Each with the number of calls before it.
    let (mut times, mut seen, mut stride, mut calls) = (Vec::new(), 0, 1, 0.0);
    for event in
        Trace::covering(recording, Some(evidence.timeline.excerpt), evidence.timeline.progress)
            .ok()?
    {
        let EventKind::Enter { site: number } = event.kind else { continue };
        calls += f64::from(u8::from(recording.site(number).mode != Mode::Polls));
        if sites[number as usize] == site {
            times.extend(
                (seen % stride == 0).then(|| (locations.job.seconds_at(event.time), calls)),
            );
            seen += 1;
            if times.len() == MAX_TIMES {
                (times, stride) = (times.into_iter().step_by(2).collect(), 2 * stride);
            }
        }
    }
    let without = |part: usize| {
        Some((times.get(times.len() / part)?, times.iter().nth_back(times.len() / part)?))
    };
    let ((start, end), (first, last)) = (without(4)?, without(20)?);
    let least = MIN_SPREAD * (location.recorded() - location.split.mpi_startup);
    let is_among_calls = end.1 - start.1 >= MIN_SPREAD * calls
        && last.0 - first.0 >= least / 2.0
        && last.1 >= (1.0 - MIN_SPREAD) * calls;
    Some(end.0 - start.0 >= least || is_among_calls)
}

fn piles(evidence: &Evidence, kind: Kind, count: fn(&Rank) -> Amounts<SiteId>) -> Vec<Candidate> {
    let (locations, mut counts) = (evidence.locations, Counts::new());
    for rank in Rank::all(locations).filter(Rank::is_whole) {
        for (site, count) in count(&rank).0.into_iter().filter(|(_, count)| *count >= MIN_HANDLES) {
            counts.entry(site).or_default().add(rank.main, count);
        }
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by(|a, b| b.1.total().total_cmp(&a.1.total()));
    let candidate = |(site, counts): (SiteId, Amounts<LocationId>)| {
        let (&main, most) = counts.largest()?;
        let is_a_pile = kind.key == LEAKED_REQUESTS.key
            || is_called_throughout(evidence, main, site).unwrap_or(most >= MIN_UNTIMED_HANDLES);
        let mut found = is_a_pile.then(|| Candidate::new(kind, Some(site)))?;
        found.culprits =
            counts.0.iter().map(|(id, count)| (locations[*id].rank(), *count)).collect();
        found
            .details
            .push(format!("At its end, rank {} has {most:.0} from there.", locations[main].rank()));
        // Windows and files are counted as communicators are.
        let object = [("MPI_Win_", "Windows pile up"), ("MPI_File_", "Open files pile up")];
        if let Some((_, title)) =
            object.iter().find(|(start, _)| locations.sites[site].call.starts_with(start))
        {
            found.kind.title =
                if kind.key == LEAKED_COMMUNICATORS.key { title } else { kind.title };
        }
        Some(found)
    };
    counts.into_iter().take(MAX_SITES).filter_map(candidate).collect()
}

fn unreceived(locations: &Locations) -> Option<Candidate> {
    // By receiver. A script may start several jobs, so that a rank has several processes.
    let (mut surplus, mut unknown) = (Amounts::<i32>::default(), BTreeSet::new());
    for rank in Rank::all(locations) {
        let own = rank.threads[0].process.world?.rank as i32;
        surplus.extend(rank.messages(Transfer::Send).filter(|_| rank.is_whole()));
        match rank.received() {
            Some(count) => surplus.add(own, -count),
            None => _ = unknown.insert(own),
        }
    }
    let present = BTreeSet::from_iter(
        Rank::all(locations).filter_map(|it| Some(it.threads[0].process.world?.rank as i32)),
    );
    surplus
        .0
        .retain(|rank, count| *count > 0.0 && present.contains(rank) && !unknown.contains(rank));
    let (&worst, most) = surplus.largest()?;

    let (mut sites, mut senders, mut from) =
        (Amounts::default(), Amounts::default(), Amounts::default());
    for rank in Rank::all(locations) {
        let own = rank.threads[0].rank();
        senders
            .extend(rank.messages(Transfer::Send).filter(|it| it.0 == worst).map(|it| (own, it.1)));
        if own as i32 == worst {
            from.extend(
                rank.messages(Transfer::Receive).map(|(peer, count)| (peer as u32, -count)),
            );
        }
    }
    senders.extend(from.0);
    for rank in Rank::all(locations).filter(|it| senders.get(&it.threads[0].rank()) > 0.0) {
        for (site, path, _) in rank.paths() {
            let sent = path
                .traffic
                .iter()
                .filter(|it| it.transfer() == Transfer::Send && it.peer == worst);
            sites.extend(sent.map(|it| (site, it.bytes.count as f64)));
        }
    }
    let mut found = Candidate::new(UNRECEIVED_MESSAGES, nearest(sites, most));
    let receivers = ranks(&Vec::from_iter(surplus.0.keys().map(|rank| *rank as u32)));
    let messages = counted(surplus.total() as u64, "message");
    found.details.push(format!("At MPI_Finalize, {receivers} had not received {messages}."));
    found.culprits = senders;
    Some(found)
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let mut found = piles(evidence, LEAKED_COMMUNICATORS, |rank| rank.communicators());
    found.extend(piles(evidence, LEAKED_TYPES, |rank| rank.types()));
    found.extend(piles(evidence, LEAKED_REQUESTS, |rank| rank.requests()));
    found.extend(unreceived(evidence.locations));
    found
}

//! Telling a site's calls apart by who made them.
//!
//! The stacks of one site form a tree that grows outwards from the call. Each fork of it, and each
//! end, is a *narrower* site of its own. Totals and events name the widest, and
//! [`Sites::with_callers`] gives the narrowest for a stack.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{CallTotal, Location, Locations, NamedSite, SiteId, Sites};
use crate::recording::names::Owner;
use crate::recording::{CallerTotal, StackTotal, Tally, Thread};
use crate::{Job, RankRecording};

const MAX_FRAMES: usize = 48;
/// How many frames that tell callers apart are named in a sentence.
const MAX_FORKS_NAMED: usize = 2;
/// Of a site's time, for one of its callers to stand for it.
const MIN_TYPICAL: f64 = 0.6;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Frame {
    text: String,
    file: String,
    is_users: bool,
}

#[derive(Default)]
struct Node {
    /// By the frame's number.
    callers: BTreeMap<usize, usize>,
    seconds: f64,
    site: SiteId,
}

#[derive(Default)]
struct Forest {
    frames: Vec<Frame>,
    numbers: FxHashMap<Frame, usize>,
    nodes: Vec<Node>,
    roots: BTreeMap<SiteId, usize>,
}

/// A thread's stacks of calls. A path that has none gets those of the samples inside its calls.
fn stacks_of(thread: &Thread, recording: &RankRecording) -> Vec<CallerTotal> {
    let mut has_stacks = vec![false; thread.paths.len()];
    let is_call = |path: Option<u32>| {
        let path = path.and_then(|path| thread.paths.get(path as usize));
        path.map(|it| recording.site(it.site))
            .is_some_and(|it| it.is_call() && !it.category.is_openmp())
    };
    let mut all =
        Vec::from_iter(thread.callers.iter().filter(|it| is_call(it.context.path)).copied());
    all.iter().flat_map(|it| it.context.path).for_each(|path| has_stacks[path as usize] = true);
    for sample in thread.samples.iter().filter(|it| is_call(it.context.path)) {
        let (context, path) = (sample.context, sample.context.path.unwrap_or(0) as usize);
        let site = recording.site(thread.paths[path].site);
        if !has_stacks[path] && recording.stack(context.frame).any(|it| it == site.instruction) {
            let ticks = recording.timebase.ticks(sample.share.amount);
            all.push(CallerTotal { context, stacks: 0, ticks, calls: ticks as f64, bytes: 0.0 });
        }
    }
    all
}

fn site_number(thread: &Thread, total: &CallerTotal) -> u32 {
    thread.paths[total.context.path.unwrap_or(0) as usize].site
}

impl Forest {
    fn new_node(&mut self) -> usize {
        self.nodes.push(Node::default());
        self.nodes.len() - 1
    }

    /// The nodes from the site's root to the stack's end.
    fn add(
        &mut self,
        recording: &RankRecording,
        number: u32,
        site: SiteId,
        frame: u32,
    ) -> Vec<usize> {
        let root = self.roots.get(&site).copied().unwrap_or_else(|| self.new_node());
        let mut path = vec![*self.roots.entry(site).or_insert(root)];
        for place in recording.frames_of_call(number, frame).into_iter().take(MAX_FRAMES) {
            let is_users = place.owner() == Owner::User && !place.file.is_empty();
            let frame = Frame { text: place.to_string(), file: place.file.into(), is_users };
            let frame = *self.numbers.entry(frame).or_insert_with_key(|frame| {
                self.frames.push(frame.clone());
                self.frames.len() - 1
            });
            let inner = path[path.len() - 1];
            let node =
                self.nodes[inner].callers.get(&frame).copied().unwrap_or_else(|| self.new_node());
            path.push(*self.nodes[inner].callers.entry(frame).or_insert(node));
        }
        path
    }

    /// Names the site `id` after `frames` and all that follow without a fork, and adds the narrower
    /// sites. Each frame comes with whether it is the first after a fork.
    fn name(
        &mut self,
        mut node: usize,
        id: SiteId,
        mut frames: Vec<(usize, bool)>,
        sites: &mut Sites,
    ) {
        sites.named[id.index()].seconds = self.nodes[node].seconds;
        self.nodes[node].site = id;
        while let [(&frame, &caller)] = Vec::from_iter(&self.nodes[node].callers)[..] {
            frames.push((frame, false));
            node = caller;
            self.nodes[node].site = id;
        }
        let site = &mut sites.named[id.index()];
        let mut callers = Vec::from_iter(self.nodes[node].callers.iter().map(|(a, b)| (*a, *b)));
        callers.sort_by(|a, b| self.nodes[b.1].seconds.total_cmp(&self.nodes[a.1].seconds));
        if let Some(((first, _), others)) = frames.split_first() {
            site.place.clone_from(&self.frames[*first].text);
            site.callers = others.iter().map(|(it, _)| self.frames[*it].text.clone()).collect();
            site.called_from = self.called_from(&frames);
        } else if let Some((first, _)) = callers.first() {
            site.place = format!("{} and elsewhere", self.frames[*first].text);
        }
        for (frame, caller) in callers {
            let narrower = NamedSite { wider: Some(id), narrower: Vec::new(), ..sites[id].clone() };
            let narrower = sites.add(narrower);
            sites.named[id.index()].narrower.push(narrower);
            self.name(caller, narrower, [&frames[..], &[(frame, true)]].concat(), sites);
        }
    }

    /// The first frames that tell these calls from the site's others, and the user's innermost.
    fn called_from(&self, frames: &[(usize, bool)]) -> Vec<String> {
        let all = Vec::from_iter(frames.iter().map(|(frame, _)| &self.frames[*frame]));
        let mut named = Vec::new();
        for index in (1..all.len()).filter(|index| frames[*index].1).take(MAX_FORKS_NAMED) {
            named.push(index);
            // A fork within the wrapper's own file may only be between its variants.
            if all[index].is_users && all[index].file != all[0].file {
                break;
            }
        }
        if !all[0].is_users && !named.iter().any(|index| all[*index].is_users) {
            named.extend(all.iter().position(|it| it.is_users));
            named.sort();
        }
        named.into_iter().map(|index| all[index].text.clone()).collect()
    }
}

impl Sites {
    pub(super) fn add_callers(&mut self, job: &Job) {
        let (mut forest, mut ends) = (Forest::default(), Vec::new());
        for (index, recording) in job.recordings.iter().enumerate() {
            let mut paths = FxHashMap::<(u32, u32), Vec<usize>>::default();
            for thread in recording.threads() {
                for total in stacks_of(thread, recording) {
                    let (number, frame) = (site_number(thread, &total), total.context.frame);
                    let site = self.of_recording(index)[number as usize];
                    let add = || forest.add(recording, number, site, frame);
                    for node in paths.entry((number, frame)).or_insert_with(add) {
                        forest.nodes[*node].seconds += recording.timebase.seconds(total.ticks);
                    }
                }
            }
            ends.push(Vec::from_iter(
                paths.into_iter().map(|(key, path)| (key, path[path.len() - 1])),
            ));
        }
        for (site, root) in std::mem::take(&mut forest.roots) {
            forest.name(root, site, Vec::new(), self);
        }
        let site_of = |(key, node): (_, usize)| (key, forest.nodes[node].site);
        self.by_stack = ends.into_iter().map(|it| it.into_iter().map(site_of).collect()).collect();
    }

    /// The narrowest site for a call at the `index`-th recording's site `number`, from `frame`.
    pub fn with_callers(&self, index: usize, number: u32, frame: u32) -> SiteId {
        let known = self.by_stack[index].get(&(number, frame)).copied();
        known.unwrap_or(self.of_recording(index)[number as usize])
    }

    /// The site itself, and each wider one up to that of the totals.
    pub fn widening(&self, site: SiteId) -> impl Iterator<Item = SiteId> {
        std::iter::successors(Some(site), |it| self[*it].wider)
    }

    /// The narrowest that has most of the site's time.
    pub fn typical(&self, site: SiteId) -> SiteId {
        let has_most = |it: &&SiteId| self[**it].seconds >= MIN_TYPICAL * self[site].seconds;
        let narrower = |it: &SiteId| self[*it].narrower.first().filter(has_most).copied();
        std::iter::successors(Some(site), narrower).last().unwrap_or(site)
    }

    /// Puts sites that have `amounts` into groups: each goes to the narrowest site that gathers at
    /// least `least`, and also that `share` of all that have the same widest site.
    pub fn group(
        &self,
        amounts: &BTreeMap<SiteId, f64>,
        least: f64,
        share: f64,
    ) -> BTreeMap<SiteId, SiteId> {
        let widest = |site| self.widening(site).last().unwrap_or(site);
        let (mut all, mut open) = (BTreeMap::<_, f64>::new(), BTreeMap::new());
        for (&site, &amount) in amounts {
            *all.entry(widest(site)).or_default() += amount;
            open.insert(site, (amount, vec![site]));
        }
        let mut groups = BTreeMap::new();
        // A narrower site has a higher number.
        while let Some((site, (amount, members))) = open.pop_last() {
            match self[site].wider.filter(|_| amount < least.max(share * all[&widest(site)])) {
                Some(wider) => {
                    let (total, others) = open.entry(wider).or_default();
                    *total += amount;
                    others.extend(members);
                }
                None => {
                    let has_all = |it: &SiteId| {
                        members
                            .iter()
                            .all(|member| self.widening(*member).any(|wider| wider == *it))
                    };
                    let common = self.widening(members[0]).find(has_all).unwrap_or(site);
                    groups.extend(members.iter().map(|member| (*member, common)))
                }
            }
        }
        groups
    }
}

/// The part of a call path's totals that is from one stack.
pub struct CallerShare {
    /// The narrowest.
    pub site: SiteId,
    /// The shares of a path add up to its totals.
    pub seconds: f64,
    /// See `seconds`.
    pub calls: u64,
    /// See `seconds`.
    pub bytes: u64,
    /// Not all of the path's calls had their stacks taken, and it has several.
    pub is_estimated: bool,
}

/// Divides `whole` in proportion to `weights`, with nothing left over.
fn apportion(whole: u64, weights: impl Iterator<Item = f64> + Clone) -> impl Iterator<Item = u64> {
    let (all, count) = (weights.clone().sum::<f64>(), weights.clone().count());
    let (mut so_far, mut given) = (0.0, 0);
    weights.enumerate().map(move |(index, weight)| {
        so_far += weight;
        let due =
            if index + 1 == count { whole } else { (whole as f64 * so_far / all).round() as u64 };
        let due = due.clamp(given, whole);
        due - std::mem::replace(&mut given, due)
    })
}

impl Location<'_> {
    /// The stacks that its calls were made from. Within a path, their amounts go by their time.
    pub fn stacks_of_calls(&self) -> Vec<StackTotal> {
        let taken = self.thread.callers.iter().map(|it| StackTotal {
            context: it.context,
            share: Tally { count: it.stacks, amount: it.ticks },
        });
        let paths = FxHashSet::from_iter(self.thread.callers.iter().map(|it| it.context.path));
        let samples = self.thread.samples.iter().filter(|it| !paths.contains(&it.context.path));
        taken.chain(samples.copied()).filter(|it| it.share.amount > 0).collect()
    }
}

impl<'a> Locations<'a> {
    /// Each of a location's [calls](Location::calls), divided among its callers.
    pub fn calls_by_caller<'l>(
        &self,
        location: &'l Location<'a>,
    ) -> Vec<(&'l CallTotal<'a>, CallerShare)> {
        let mut paths = FxHashMap::<Option<u32>, BTreeMap<SiteId, CallerTotal>>::default();
        for total in stacks_of(location.thread, location.recording) {
            let number = site_number(location.thread, &total);
            let site =
                self.sites.with_callers(location.recording_index, number, total.context.frame);
            paths.entry(total.context.path).or_default().entry(site).or_default().add(&total);
        }
        let mut all = Vec::new();
        for call in &location.calls {
            let mut stacks = paths.remove(&Some(call.path_index)).unwrap_or_default();
            if stacks.is_empty() {
                stacks.insert(call.site, CallerTotal::default());
            }
            let moved = call.path.traffic.iter().filter(|it| it.transfer().is_payload());
            let moved = moved.map(|it| it.bytes.sum).fold(0, u64::saturating_add);
            let has_bytes = stacks.values().any(|it| it.bytes > 0.0);
            let calls = apportion(call.path.calls, stacks.values().map(|it| it.calls));
            let bytes = apportion(
                moved,
                stacks.values().map(|it| if has_bytes { it.bytes } else { it.calls }),
            );
            let ticks = |it: &CallerTotal| it.ticks.max(1) as f64;
            let all_ticks: f64 = stacks.values().map(ticks).sum();
            let taken = stacks.values().map(|it| it.stacks).fold(0, u64::saturating_add);
            let is_estimated = stacks.len() > 1 && taken < call.path.calls;
            for ((&site, total), (calls, bytes)) in stacks.iter().zip(calls.zip(bytes)) {
                let seconds = call.seconds * ticks(total) / all_ticks;
                all.push((call, CallerShare { site, seconds, calls, bytes, is_estimated }));
            }
        }
        all
    }
}

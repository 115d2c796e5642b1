//! All ranks' stacks as one tree, with each rank's time in each.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::humanize::file_name;
use crate::locations::{CallTotal, Location, Locations, Role};
use crate::recording::Code;
use crate::recording::names::Owner;
use crate::recording::stacks::Place;
use crate::report::samples;
use crate::{Job, RankRecording};

/// An index into [`Stacks::nodes`].
type NodeId = usize;

/// Ends a stack in which a thread was blocked outside calls.
const BLOCKED: &str = "[blocked]";

/// A line of code or, at the end of a stack, a recorded call or [`BLOCKED`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Frame<'a> {
    Code(Place<'a>, Owner),
    Call { name: String, is_wait: bool },
}

impl Frame<'_> {
    pub fn function(&self) -> &str {
        match self {
            Self::Code(place, _) => &place.short,
            Self::Call { name, .. } => name,
        }
    }

    pub fn place(&self) -> Option<&Place<'_>> {
        if let Self::Code(place, _) = self { Some(place) } else { None }
    }

    pub fn owner(&self) -> Owner {
        if let Self::Code(_, owner) = self { *owner } else { Owner::Runtime }
    }
}

/// The samples and the blocked time outside calls, and the exact time of calls. Of a runtime's frames and those without
/// names, a stack keeps only its innermost.
pub struct Stacks<'a> {
    pub(super) job: &'a Job,
    pub(super) frames: Vec<Frame<'a>>,
    /// Each with its caller's node, and its index in `frames`.
    nodes: Vec<(Option<NodeId>, usize)>,
    /// By rank, and by the node that a stack ends in.
    pub(super) seconds: BTreeMap<u32, BTreeMap<NodeId, f64>>,
}

struct Builder<'a> {
    stacks: Stacks<'a>,
    /// Otherwise all time goes to rank 0, so that the memory does not grow with the ranks.
    is_by_rank: bool,
    /// By rank, by the node of the calling line without its callers, and by the call's frame.
    unsampled: BTreeMap<(u32, Option<NodeId>, usize), f64>,
    frame_ids: FxHashMap<Frame<'a>, usize>,
    node_ids: FxHashMap<(Option<NodeId>, usize), NodeId>,
    /// Only for the current recording, like the next: the frames that are kept of each code.
    kept: FxHashMap<Code, Vec<usize>>,
    nodes_of_frames: FxHashMap<u32, Option<NodeId>>,
}

fn is_kept(place: &Place) -> bool {
    place.has_symbol && place.owner() != Owner::Runtime
}

impl<'a> Builder<'a> {
    fn frame(&mut self, frame: Frame<'a>) -> usize {
        *self.frame_ids.entry(frame).or_insert_with_key(|frame| {
            self.stacks.frames.push(frame.clone());
            self.stacks.frames.len() - 1
        })
    }

    fn node(&mut self, caller: Option<NodeId>, frame: usize) -> NodeId {
        *self.node_ids.entry((caller, frame)).or_insert_with(|| {
            self.stacks.nodes.push((caller, frame));
            self.stacks.nodes.len() - 1
        })
    }

    fn rank(&self, location: &Location) -> u32 {
        if self.is_by_rank { location.rank() } else { 0 }
    }

    fn add(&mut self, rank: u32, node: NodeId, seconds: f64) {
        *self.stacks.seconds.entry(rank).or_default().entry(node).or_default() += seconds;
    }

    /// `caller` with the frames of `code` inside it.
    fn call(
        &mut self,
        recording: &'a RankRecording,
        caller: Option<NodeId>,
        code: Code,
    ) -> Option<NodeId> {
        let frames = self.kept.remove(&code).unwrap_or_else(|| {
            let places = recording.places(code).into_iter().filter(is_kept);
            places.map(|it| self.frame(Frame::Code(it.clone(), it.owner()))).collect()
        });
        let node = frames.iter().fold(caller, |caller, frame| Some(self.node(caller, *frame)));
        self.kept.insert(code, frames);
        node
    }

    /// `None` if no frame of the stack is kept.
    fn stack(&mut self, recording: &'a RankRecording, frame: u32) -> Option<NodeId> {
        let (mut unknown, mut next) = (Vec::new(), Some(frame));
        while let Some(frame) = next.filter(|it| !self.nodes_of_frames.contains_key(it)) {
            unknown.push(frame);
            next = recording.frames.get(frame as usize)?.caller;
        }
        let mut node = next.and_then(|frame| self.nodes_of_frames[&frame]);
        for frame in unknown.into_iter().rev() {
            node = recording.code_of(frame).rfold(node, |at, code| self.call(recording, at, code));
            self.nodes_of_frames.insert(frame, node);
        }
        node
    }

    fn add_samples(&mut self, location: &Location<'a>) {
        let recording = location.recording;
        for sample in location.own_samples() {
            let (frame, mut node) =
                (sample.context.frame, self.stack(recording, sample.context.frame));
            let function = recording.stack(frame).next().map(|code| recording.places(code));
            if !function.is_some_and(|places| is_kept(&places[0]))
                && let Some(leaf) = recording.leaf(frame).into_iter().next()
            {
                let leaf = self.frame(Frame::Code(leaf, Owner::Runtime));
                node = Some(self.node(node, leaf));
            }
            node.into_iter()
                .for_each(|node| self.add(self.rank(location), node, samples::seconds(sample)));
        }
    }

    fn add_blocked(&mut self, location: &Location<'a>) {
        for blocked in location.own_blocked() {
            let caller = self.stack(location.recording, blocked.context.frame);
            let leaf = self.frame(Frame::Call { name: BLOCKED.into(), is_wait: false });
            let node = self.node(caller, leaf);
            self.add(self.rank(location), node, blocked.share.amount as f64 / 1e9);
        }
    }

    /// A call's time is divided among the stacks in which it was sampled.
    fn add_calls(&mut self, locations: &Locations, location: &Location<'a>) {
        let (recording, mut sampled) = (location.recording, FxHashMap::<_, Vec<_>>::default());
        let taken = location.stacks_of_calls();
        for sample in &taken {
            sampled.entry(sample.context.path).or_default().push(sample);
        }
        for &CallTotal { site, role, seconds, path, path_index } in &location.calls {
            if role == Role::Idle || seconds <= 0.0 {
                continue;
            }
            let is_wait = role.is_mpi() && role != Role::MpiInit
                || matches!(role, Role::Lock | Role::Barrier | Role::Join | Role::Condition);
            let call =
                self.frame(Frame::Call { name: locations.sites[site].call.clone(), is_wait });
            let inside = sampled.get(&Some(path_index)).map_or(&[][..], Vec::as_slice);
            let all: f64 = inside.iter().map(|it| samples::seconds(it)).sum();
            let code = recording.site(path.site).instruction;
            for sample in inside {
                let caller =
                    self.stack(recording, frame_of_call(recording, sample.context.frame, code));
                let node = self.node(caller, call);
                self.add(self.rank(location), node, seconds * samples::seconds(sample) / all);
            }
            if inside.is_empty() {
                let line = self.call(recording, None, code);
                *self.unsampled.entry((self.rank(location), line, call)).or_default() += seconds;
            }
        }
    }

    /// A function that has only one chain of callers in all samples is taken to have no other.
    fn add_unsampled(&mut self) {
        let Stacks { frames, nodes, .. } = &self.stacks;
        let mut callers = FxHashMap::<String, BTreeSet<NodeId>>::default();
        for (caller, frame) in nodes.iter().filter_map(|(caller, frame)| Some(((*caller)?, *frame)))
        {
            callers.entry(frames[frame].function().into()).or_default().insert(caller);
        }
        for ((rank, line, call), seconds) in std::mem::take(&mut self.unsampled) {
            let mut frames =
                Vec::from_iter(line.into_iter().flat_map(|node| self.stacks.stack(node)));
            let known = frames
                .last()
                .and_then(|outermost| callers.get(self.stacks.frames[*outermost].function()));
            let caller = known.filter(|it| it.len() == 1).and_then(|it| it.first().copied());
            frames.insert(0, call);
            let node =
                frames.into_iter().rev().fold(caller, |caller, it| Some(self.node(caller, it)));
            node.into_iter().for_each(|node| self.add(rank, node, seconds));
        }
    }
}

/// The part of a sample's stack from the call at `code` outwards, or else all of it.
fn frame_of_call(recording: &RankRecording, frame: u32, code: Code) -> u32 {
    let stored = |frame: u32| recording.frames.get(frame as usize);
    let mut outwards = std::iter::successors(Some(frame), |it| stored(*it)?.caller);
    outwards.find(|it| stored(*it).is_some_and(|it| it.code == code)).unwrap_or(frame)
}

/// A name without its namespace, its class or its module, and without what tells it from others.
pub(super) fn unqualified(function: &str) -> &str {
    let name = function.split(['(', '[']).next().unwrap_or_default().trim_end();
    let name = name.strip_suffix('>').and_then(|it| it.split('<').next()).unwrap_or(name);
    name.split("._omp_fn").next().and_then(|it| it.rsplit([':', '.']).next()).unwrap_or_default()
}

/// The innermost line of the user's that a stack has.
pub fn users_line(recording: &RankRecording, frame: u32) -> Option<String> {
    recording.user_frames(frame).first().filter(|it| !it.file.is_empty()).map(Place::to_string)
}

/// The name of the executable or the library that has some code.
pub(super) fn library<'p>(place: &'p Place) -> &'p str {
    match file_name(&place.module) {
        "" if place.file.is_empty() => "[generated code]",
        "" => "[scripts]",
        name => name,
    }
}

impl<'a> Stacks<'a> {
    /// For a job whose code has its names.
    pub fn of(job: &'a Job) -> Self {
        Self::of_locations(&Locations::of(job), true)
    }

    pub(in crate::report) fn of_locations(locations: &Locations<'a>, is_by_rank: bool) -> Self {
        let (frames, nodes, seconds, frame_ids, node_ids, kept, nodes_of_frames) =
            Default::default();
        let stacks = Self { job: locations.job, frames, nodes, seconds };
        let mut builder = Builder {
            stacks,
            is_by_rank,
            unsampled: BTreeMap::new(),
            frame_ids,
            node_ids,
            kept,
            nodes_of_frames,
        };
        for ids in &locations.by_recording {
            builder.kept.clear();
            builder.nodes_of_frames.clear();
            for location in ids.clone().map(|id| &locations[id]).filter(|it| it.is_program) {
                builder.stacks.seconds.entry(builder.rank(location)).or_default();
                builder.add_samples(location);
                if location.is_counted {
                    builder.add_blocked(location);
                    builder.add_calls(locations, location);
                }
            }
        }
        builder.add_unsampled();
        builder.stacks
    }

    /// Indices into `frames`, innermost first.
    pub(super) fn stack(&self, node: NodeId) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |it| self.nodes[*it].0).map(|it| self.nodes[it].1)
    }

    pub(super) fn innermost(&self, node: NodeId) -> &Frame<'a> {
        &self.frames[self.nodes[node].1]
    }

    pub(super) fn of_all_ranks(&self) -> BTreeMap<NodeId, f64> {
        let mut all = BTreeMap::new();
        for (node, seconds) in self.seconds.values().flatten() {
            *all.entry(*node).or_default() += seconds;
        }
        all
    }

    pub(super) fn total(&self) -> f64 {
        self.seconds.values().flat_map(BTreeMap::values).sum()
    }

    /// Those of the functions and the calls that have any time.
    pub fn function_names(&self) -> BTreeSet<&str> {
        self.frames.iter().flat_map(|it| [it.function(), unqualified(it.function())]).collect()
    }

    /// The short names of the functions that `given` means. The closest way to match decides.
    pub(super) fn functions_named(&self, given: &str) -> BTreeSet<&str> {
        let (given, lower) = (given.trim(), given.trim().to_lowercase());
        let has_scope = |name: &str| {
            let name = name.split(['(', '[']).next().unwrap_or_default().trim_end();
            name.strip_suffix(given).is_some_and(|it| it.is_empty() || it.ends_with([':', '.']))
        };
        let tests: [&dyn Fn(&str) -> bool; 3] = [
            // A function includes its OpenMP regions.
            &|name| {
                name.strip_prefix(given)
                    .is_some_and(|it| it.is_empty() || it.starts_with("._omp_fn"))
            },
            &has_scope,
            &|name| {
                name.to_lowercase() == lower
                    || unqualified(name).trim_end_matches('_').to_lowercase() == lower
            },
        ];
        let matches = |test: &dyn Fn(&str) -> bool| {
            let passes = |it: &&Frame| {
                test(it.function())
                    || it.place().is_some_and(|it| it.function == given || it.symbol == given)
            };
            BTreeSet::from_iter(self.frames.iter().filter(passes).map(Frame::function))
        };
        tests
            .into_iter()
            .map(matches)
            .find(|it| !it.is_empty() && !given.is_empty())
            .unwrap_or_default()
    }
}

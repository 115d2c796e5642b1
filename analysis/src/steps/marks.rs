//! One thread's trace as *marks*: the calls and samples that show where in its code it is.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::tree::{CallKind, Label, Node, ROOT, Tree};
use crate::locations::{LocationId, Locations};
use crate::recording::{Action, Code, Collective, Mode, Site};
use crate::trace::{Event, EventKind, Excerpt, Trace};
use crate::{Progress, RankRecording};

#[derive(Clone, Copy, Default)]
pub struct Mark {
    /// Its stack, if that was taken.
    pub stack: Option<Node>,
    /// For a call: where it counts.
    pub call: Option<Call>,
    /// When the call ended, or the sample was taken.
    pub time: f64,
    /// The call's length, or what the sample stands for.
    pub seconds: f64,
    /// How many samples fell in it.
    pub samples: u32,
    /// For how long nothing was recorded, since the last mark.
    pub gap: f64,
    /// The sites of the two calls before it.
    pub after: [u32; 2],
}

#[derive(Clone, Copy)]
pub struct Call {
    /// The recording's number for its site.
    pub site: u32,
    /// Under its callers or, if it is *shared*, under the root.
    pub node: Node,
    /// Its site has several callers, or none is known. Nothing then says where the thread is.
    pub is_shared: bool,
}

impl Mark {
    /// Where the thread is, as far as that is known.
    pub fn place(&self) -> Option<Node> {
        self.stack.or(self.call.filter(|it| !it.is_shared).map(|it| it.node))
    }

    /// The node that counts it as a call.
    pub fn call_node(&self) -> Option<Node> {
        self.call.map(|it| if it.is_shared { it.node } else { self.stack.unwrap_or(it.node) })
    }
}

/// Only some calls have their stacks taken. The others are taken to have their site's usual one,
/// if this share of them has.
const MIN_USUAL: f64 = 0.9;
/// So many calls must have shown which of a site's stacks is usual, or follows two other calls.
const MIN_ALIKE: usize = 4;
/// If at most this share of a site's calls lack a stack, they are passed over.
const MAX_WITHOUT: f64 = 0.002;

/// Whether a loop's calls of it are as regular as the loop. Polls, locks and I/O are not.
pub fn marks_steps(site: &Site) -> bool {
    use Action::*;
    match site.action {
        Parallel => true,
        _ if matches!(site.mode, Mode::Local | Mode::Polls | Mode::Prepares) => false,
        Send | Receive | SendReceive | Start | CompleteAll | Collective(_) | OneSided | Epoch => {
            true
        }
        Barrier | Launch | Synchronize | Join => true,
        _ => false,
    }
}

fn call_kind(site: &Site) -> CallKind {
    use Collective::*;
    match site.action {
        Action::Collective(Allreduce) => CallKind::Reduction,
        Action::Collective(Barrier | Bcast | Reduce | Gather | Gatherv) => CallKind::Rooted,
        _ => CallKind::Other,
    }
}

/// Of a stack that is innermost first. `None` if some of it is missing.
fn labels(recording: &RankRecording, stack: Vec<Code>) -> Option<Vec<Label>> {
    let is_whole = stack.last().is_some_and(|it| *it != Code::UNKNOWN_CALLERS);
    let of_code = |code: Code| {
        recording.places(code).into_iter().map(move |place| {
            let offset = if place.line > 0 { 0 } else { code.offset };
            Label::Line { function: place.short.into_owned(), line: place.line, offset }
        })
    };
    is_whole.then(|| stack.into_iter().rev().flat_map(of_code).collect())
}

pub struct Marks<'a> {
    pub locations: &'a Locations<'a>,
    pub location: LocationId,
    pub excerpt: &'a Excerpt,
    /// A region whose ends are the only marks.
    pub region: Option<u32>,
    pub tree: Tree,
}

/// Where calls count.
pub struct Calls {
    /// `None` if each has its own stack.
    by_site: Vec<Option<Call>>,
    /// The calls before one often tell which of its callers has made it.
    by_order: FxHashMap<(u32, [u32; 2]), Node>,
}

impl Calls {
    pub fn place(&self, mark: Mark) -> Mark {
        let known = |call: Call, node| Some(Call { node, is_shared: false, ..call });
        let place = |call: Call| match self.by_site[call.site as usize] {
            None => known(call, mark.stack?),
            Some(usual) => match self.by_order.get(&(call.site, mark.after)) {
                Some(node) => known(call, *node),
                None => Some(usual),
            },
        };
        Mark { call: mark.call.and_then(place), ..mark }
    }
}

/// The one stack that all calls of a site have had after the same two calls, where that tells some
/// of the site's callers apart.
fn by_order(marks: &[Mark]) -> FxHashMap<(u32, [u32; 2]), Node> {
    let mut seen = FxHashMap::<_, (Option<Node>, usize)>::default();
    for (key, stack) in marks.iter().filter_map(|it| Some(((it.call?.site, it.after), it.stack?))) {
        let (only, count) = seen.entry(key).or_insert((Some(stack), 0));
        (*only, *count) = (only.filter(|it| *it == stack), *count + 1);
    }
    let sure = seen.into_iter().filter(|(_, (_, count))| *count >= MIN_ALIKE);
    sure.filter_map(|(key, (only, _))| Some((key, only?))).collect()
}

/// A marking call that has not ended.
struct Open {
    site: u32,
    /// Among all open calls and regions.
    depth: usize,
    frame: Option<u32>,
    samples: u32,
}

impl Marks<'_> {
    fn recording(&self) -> &RankRecording {
        self.locations[self.location].recording
    }

    fn call_label(&self, number: u32) -> Label {
        Label::Call(number, call_kind(self.recording().site(number)))
    }

    /// Of a sample or, with a `site`, of the call there that the stack is in.
    fn node(&mut self, frame: u32, site: Option<u32>) -> Option<Node> {
        let mut stack = Vec::from_iter(self.recording().stack(frame));
        if let Some(site) = site {
            let site = self.recording().site(site);
            let function = |code| self.recording().places(code).swap_remove(0).function;
            // A tail call leaves no frame at the site, and a region's site may be its body.
            let cut = stack.iter().rposition(|it| *it == site.instruction).or_else(|| {
                let own = function(site.instruction);
                stack.iter().rposition(|it| function(*it) == own)
            });
            stack.drain(..cut.or(site.category.is_openmp().then_some(0))?);
        }
        let labels = labels(self.recording(), stack)?;
        let call = site.map(|site| self.call_label(site));
        Some(self.tree.add(labels.into_iter().chain(call)))
    }

    /// Where each site's calls count, by the stacks that some of `marks` have. If they are not to
    /// be used, every call is right under the root.
    pub fn calls(&mut self, marks: &[Mark], uses_stacks: bool) -> Calls {
        let mut stacks =
            vec![FxHashMap::<Option<Node>, f64>::default(); self.recording().sites.len()];
        // A site's first calls all have their stacks, and the start-up makes them. They say
        // nothing of the later ones, which are only sampled.
        let mut is_sampled = vec![false; stacks.len()];
        let later = marks.iter().filter(|mark| {
            mark.call.is_some_and(|call| {
                is_sampled[call.site as usize] |= mark.stack.is_none();
                is_sampled[call.site as usize]
            })
        });
        for (call, stack) in later.filter_map(|it| Some((it.call?, it.stack))) {
            *stacks[call.site as usize].entry(stack).or_default() += 1.0;
        }
        let mut callers = vec![FxHashSet::default(); stacks.len()];
        for (call, stack) in marks.iter().filter_map(|it| Some((it.call?, it.stack?))) {
            callers[call.site as usize].insert(stack);
        }
        let call = |(site, mut counts): (u32, FxHashMap<Option<Node>, f64>)| {
            let (without, with) =
                (counts.remove(&None).unwrap_or(0.0), counts.values().sum::<f64>());
            // A stack or two do not rule out the site's other callers.
            let is_known =
                uses_stacks && (with >= MIN_ALIKE as f64 || callers[site as usize].len() == 1);
            let usual =
                counts.into_iter().find(|(_, count)| is_known && *count >= MIN_USUAL * with);
            match usual.and_then(|(node, _)| node) {
                Some(node) => Some(Call { site, node, is_shared: false }),
                None if uses_stacks && without <= MAX_WITHOUT * with => None,
                None => Some(Call {
                    site,
                    node: self.tree.add([self.call_label(site)]),
                    is_shared: uses_stacks,
                }),
            }
        };
        let by_order = if uses_stacks { by_order(marks) } else { FxHashMap::default() };
        Calls { by_site: (0..).zip(stacks).map(call).collect(), by_order }
    }

    /// What the excerpt leaves out, and the pauses, latest first.
    fn unrecorded(&self) -> Vec<Range<f64>> {
        let seconds = |ns| self.locations.job.seconds_at(ns);
        let left_out = self.excerpt.left_out.iter().map(|it| seconds(it.start)..seconds(it.end));
        let mut all = Vec::from_iter(self.locations[self.location].pauses().chain(left_out));
        all.sort_by(|a, b| b.start.total_cmp(&a.start));
        all
    }

    /// Streams them, for [`Calls::place`]. Reading again gives the same marks, with the same nodes.
    pub fn read(&mut self, progress: Progress, mut take: impl FnMut(Mark)) {
        let (locations, excerpt) = (self.locations, self.excerpt);
        let (job, location) = (locations.job, &locations[self.location]);
        let (recording, sampled) = (location.recording, location.thread.sampled());
        let Some(index) = recording.threads().position(|it| it.id == location.thread.id) else {
            return;
        };
        let Ok(trace) = Trace::covering(recording, Some(excerpt), progress) else { return };
        let period = sampled.amount as f64 / sampled.count.max(1) as f64 / 1e9;
        let is_marking = Vec::from_iter(recording.sites.iter().map(marks_steps));
        let (mut nodes, mut open) = (FxHashMap::default(), Vec::<Open>::new());
        let (mut unrecorded, mut resumes, mut gap) = (self.unrecorded(), 0.0_f64, 0.0);
        let call = |site| Some(Call { site, node: ROOT, is_shared: true });
        let (mut depth, mut after) = (0_usize, [u32::MAX; 2]);
        for Event { time, kind, .. } in trace.filter(|it| it.thread == index) {
            match kind {
                EventKind::Enter { .. } => depth += 1,
                EventKind::Leave { .. } => depth = depth.saturating_sub(1),
                _ => {}
            }
            let mut skip = |span: Range<f64>| {
                gap += (span.end - span.start.max(resumes)).max(0.0);
                resumes = resumes.max(span.end);
            };
            let (frame, call, seconds, samples) = match (kind, self.region) {
                (EventKind::Gap { until, .. }, _) => {
                    skip(job.seconds_at(time)..job.seconds_at(until));
                    continue;
                }
                (EventKind::Leave { site, entered, outcome: Some(_) }, Some(region))
                    if site == region =>
                {
                    (None, call(site), (time - entered) as f64 / 1e9, 0)
                }
                (_, Some(_)) => continue,
                (EventKind::Enter { site }, _) if is_marking[site as usize] => {
                    open.push(Open { site, depth, frame: None, samples: 0 });
                    continue;
                }
                (EventKind::Leave { site, entered, outcome }, _) if is_marking[site as usize] => {
                    let Some(it) = open.pop().filter(|_| outcome.is_some()) else { continue };
                    (it.frame, call(it.site), (time - entered) as f64 / 1e9, it.samples)
                }
                (EventKind::Callers { frame, .. }, _) => {
                    // It may be of a call that marks nothing.
                    let is_its = |it: &&mut Open| it.depth == depth;
                    open.last_mut()
                        .filter(is_its)
                        .into_iter()
                        .for_each(|it| it.frame = Some(frame));
                    continue;
                }
                (EventKind::Sample { frame, periods }, _) => match open.last_mut() {
                    Some(call) => {
                        (call.frame, call.samples) = (call.frame.or(Some(frame)), call.samples + 1);
                        continue;
                    }
                    None => (Some(frame), None, period * periods as f64, 1),
                },
                _ => continue,
            };
            let time = job.seconds_at(time);
            while let Some(span) = unrecorded.pop_if(|it| it.start <= time) {
                skip(span);
            }
            let site = call.map(|it| it.site);
            let stack = frame.and_then(|frame| {
                *nodes.entry((frame, site)).or_insert_with(|| self.node(frame, site))
            });
            if time >= resumes
                && location.life.contains(&time)
                && (stack.is_some() || call.is_some())
            {
                take(Mark {
                    stack,
                    call,
                    time,
                    seconds,
                    samples,
                    gap: std::mem::take(&mut gap),
                    after,
                });
                after = site.map_or(after, |site| [after[1], site]);
            }
        }
    }
}

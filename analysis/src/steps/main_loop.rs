//! Choosing, among all that recurs in a row of marks, what recurs once in each time step.
//!
//! The main loop is in the outermost function whose lines take turns for most of the run. What
//! recurs more often, in a function that it calls, is an inner solver. What recurs less often is
//! occasional, as output is. Where the order of the marks fits both readings, names decide.

use super::marks::Mark;
use super::tree::{CallKind, Label, Node, ROOT, Tree};

/// What happens less often is no loop.
pub const MIN_STEPS: usize = 5;
/// A node recurs if no one interval between its visits takes more of their span than this.
const MAX_INTERVAL: f64 = 0.75;
/// Up to this many rounds in a step may be the stages of one method, as of Runge and Kutta's.
const MAX_STAGES: usize = 4;
/// Of a loop's time.
const MIN_SOLVER_SHARE: f64 = 0.1;
/// A halo exchange has up to 26 neighbours, with a send and a receive for each.
const MAX_BURST: usize = 52;
/// Each costs a pass over the loop's cycles.
const MAX_CANDIDATES: usize = 400;

const OUTPUT_WORDS: &str =
    "output write dump print checkpoint save report diagnos monitor thermo restart plot snapshot";
const REBUILD_WORDS: &str = "neigh border regrid balance partition migrat";
const STEP_WORDS: &str = "step advance evolve";

/// What ends each step.
#[derive(Clone, Debug, PartialEq)]
pub struct Marker {
    /// The thread enters this once in each step, or `stride` times.
    pub node: Node,
    pub stride: usize,
    /// Only samples show that the thread has left it, so a short step may be missed.
    pub needs_samples: bool,
    /// The lines of the loop.
    pub body: Vec<Node>,
    /// Lines after the marker's that only some steps run, as for output. They are part of the step
    /// that the marker would otherwise end.
    pub tail: Vec<Node>,
    /// By this time, the thread has left the loop for good.
    pub until: f64,
}

#[derive(Clone, Default)]
struct Visits {
    /// The indices of the marks that enter the node, and of the calls that do so from another call.
    all: Vec<u32>,
    by_calls: Vec<u32>,
    /// Some call is known to have been made from it.
    has_calls: bool,
    /// For a shared call: from how many stacks it was seen.
    stacks: Option<usize>,
    seconds: f64,
    /// From the first visit to the last, without gaps. 0 unless it recurs.
    span: f64,
}

struct Finder<'a> {
    tree: &'a Tree,
    marks: &'a [Mark],
    /// By node.
    visits: Vec<Visits>,
}

/// How many of `inner` lie between each of `outer` and the next.
fn trips(outer: &[u32], inner: &[u32]) -> Vec<usize> {
    let before = Vec::from_iter(outer.iter().map(|it| inner.partition_point(|index| index < it)));
    before.windows(2).map(|two| two[1] - two[0]).collect()
}

fn holds_mostly<T>(items: &[T], share: f64, test: impl Fn(&T) -> bool) -> bool {
    items.iter().filter(|it| test(it)).count() as f64 >= share * items.len().max(1) as f64
}

/// The number above 1 of which nearly all `trips` are multiples, if that is the least of them.
fn period(trips: &[usize]) -> Option<usize> {
    let mut sorted = trips.to_vec();
    sorted.sort_unstable();
    let least = *sorted.get(sorted.len() / 10).filter(|least| **least > 1)?;
    holds_mostly(trips, 0.9, |it| it % least == 0).then_some(least)
}

impl<'a> Finder<'a> {
    fn new(tree: &'a Tree, marks: &'a [Mark]) -> Self {
        let mut visits = vec![Visits::default(); tree.len()];
        let (mut last, mut last_call, mut gaps) = (ROOT, ROOT, 0.0);
        let mut times = Vec::with_capacity(marks.len());
        for (index, mark) in (0..).zip(marks) {
            gaps += mark.gap;
            times.push(mark.time - gaps);
            if let Some(place) = mark.place() {
                visits[place].seconds += mark.seconds;
                visits[place].has_calls |= mark.call.is_some();
                tree.walk(last, place, |node| visits[node].all.push(index));
                last = place;
            }
            match mark.call.zip(mark.call_node()) {
                Some((call, node)) if call.is_shared => {
                    let is_new = mark.stack.is_some_and(|it| visits[it].all.len() == 2);
                    *visits[node].stacks.get_or_insert(0) += usize::from(is_new);
                    visits[node].by_calls.push(index);
                }
                Some((_, place)) => {
                    tree.walk(last_call, place, |node| visits[node].by_calls.push(index));
                    last_call = place;
                }
                None => {}
            }
        }
        for node in (1..tree.len()).rev() {
            visits[tree.parent(node)].seconds += visits[node].seconds;
            visits[tree.parent(node)].has_calls |= visits[node].has_calls;
            let (all, time) = (&visits[node].all, |index: u32| times[index as usize]);
            if all.len() >= MIN_STEPS {
                let longest =
                    all.windows(2).map(|it| time(it[1]) - time(it[0])).fold(0.0, f64::max);
                let span = time(all[all.len() - 1]) - time(all[0]);
                visits[node].span = if longest <= MAX_INTERVAL * span { span } else { 0.0 };
            }
        }
        Self { tree, marks, visits }
    }

    fn has_calls(&self, node: Node) -> bool {
        self.visits[node].has_calls
    }

    fn heaviest(&self, nodes: impl Iterator<Item = Node>) -> Option<Node> {
        nodes.max_by(|a, b| self.visits[*a].seconds.total_cmp(&self.visits[*b].seconds))
    }

    fn below(&self, tops: &[Node]) -> impl Iterator<Item = Node> + use<> {
        let is_within = self.tree.within(tops);
        (1..is_within.len()).filter(move |node| is_within[*node])
    }

    /// Whether the line, or the function that it calls, calls one whose name has one of `words`.
    fn is_named(&self, line: Node, words: &str, levels: usize) -> bool {
        let depths = self.tree.depth(line) + 1..=self.tree.depth(line) + levels;
        self.below(&[line]).filter(|it| depths.contains(&self.tree.depth(*it))).any(|node| {
            let Label::Line { function, .. } = self.tree.label(node) else { return false };
            let name = function.to_lowercase();
            words.split(' ').any(|word| name.contains(word))
        })
    }

    fn boundaries(&self, marker: &Marker) -> Vec<u32> {
        let Visits { all, by_calls, .. } = &self.visits[marker.node];
        let entries = if marker.needs_samples { all } else { by_calls };
        entries.iter().copied().step_by(marker.stride).collect()
    }

    /// Whether the thread is out of the node for two samples or more, between nearly all its visits.
    /// One without calls must also be in it for so long.
    fn is_resolved_by_samples(&self, node: Node) -> bool {
        let is_within = self.tree.within(&[node]);
        let is_resolved = |visit: &&[u32]| {
            let marks = &self.marks[visit[0] as usize..visit[1] as usize];
            let samples = |is_inside: bool| {
                let placed = marks
                    .iter()
                    .filter(|it| it.place().is_some_and(|it| is_within[it] == is_inside));
                placed.map(|it| it.samples).sum::<u32>()
            };
            samples(false) >= 2 && (samples(true) >= 2 || self.has_calls(node))
        };
        holds_mostly(&Vec::from_iter(self.visits[node].all.windows(2)), 0.8, is_resolved)
    }

    /// How often calls enter the node, from the first of `cycles` up to the last.
    fn entries_during(&self, cycles: &[u32], node: Node) -> usize {
        trips(&[cycles[0], cycles[cycles.len() - 1]], &self.visits[node].by_calls)[0]
    }

    /// How many of a shared call make a step, if each of its callers makes one.
    fn callers_in_a_step(&self, cycles: &[u32], node: Node) -> Option<usize> {
        let Visits { by_calls, stacks, .. } = &self.visits[node];
        let trips = trips(cycles, by_calls);
        (2..=(*stacks)?).rev().find(|count| holds_mostly(&trips, 0.9, |it| it % count == 0))
    }

    /// The rarest calls that come in every cycle. Of equals, a reduction ends the step on all ranks.
    fn rarest_in_each(&self, cycles: &[u32], body: &[Node]) -> Option<Node> {
        let count = |node: &Node| self.entries_during(cycles, *node);
        let shared = (1..self.visits.len()).filter(|it| self.visits[*it].stacks.is_some());
        let mut nodes = Vec::from_iter(
            self.below(body).chain(shared).filter(|it| count(it) + 1 >= cycles.len()),
        );
        nodes.sort_by_cached_key(|it| {
            let kind = self.tree.call_kind(*it);
            (count(it), kind.is_none(), kind, !self.visits[*it].by_calls[0])
        });
        nodes.into_iter().take(MAX_CANDIDATES).find(|node| {
            holds_mostly(&trips(cycles, &self.visits[*node].by_calls), 0.99, |count| *count > 0)
        })
    }

    /// How many of a marker's entries make a step, if they come in bursts, as for each neighbour.
    fn burst(&self, cycles: &[u32], entries: &[u32]) -> Option<usize> {
        let (trips, skipped) =
            (trips(cycles, entries), entries.partition_point(|it| *it < cycles[1]));
        let interval = |two: &[u32]| {
            let [last, next] = [two[0], two[1]].map(|it| self.marks[it as usize]);
            next.time - next.seconds - last.time
        };
        // Samples may also keep time with the loop, but then no interval of a burst stands out.
        let is_a_burst = |&length: &usize| {
            let ends_longest = |burst: &&[u32]| {
                let inside = burst[..length].windows(2).map(interval).fold(0.0, f64::max);
                interval(&burst[length - 1..]) > 2.0 * inside
            };
            let bursts = Vec::from_iter(entries[skipped..].windows(length + 1).step_by(length));
            holds_mostly(&bursts, 0.8, ends_longest)
        };
        let divides = |length: &usize| holds_mostly(&trips, 0.9, |it| it % length == 0);
        (2..=MAX_BURST).rev().filter(divides).find(is_a_burst)
    }

    /// Whether the `lines`, which run at `outer`, only interrupt the loop that ends at `inner`.
    fn is_occasional(&self, lines: &[Node], outer: &[u32], inner: &[u32]) -> bool {
        let calling = Vec::from_iter(lines.iter().copied().filter(|it| self.has_calls(*it)));
        let judged = match calling.is_empty() {
            true => self.heaviest(lines.iter().copied()).into_iter().collect(),
            false => calling,
        };
        let is_output = judged.iter().all(|it| self.is_named(*it, OUTPUT_WORDS, 2));
        if judged.iter().any(|it| self.is_named(*it, REBUILD_WORDS, 1)) {
            return true;
        }
        // A solver's rounds vary, and its last round is whole.
        let Some(period) = period(&trips(outer, inner)).filter(|it| *it > MAX_STAGES) else {
            return is_output && inner.len() > outer.len().pow(2);
        };
        let after = inner.len() - inner.partition_point(|it| Some(it) < outer.last());
        let mut kinds = self.below(lines).filter_map(|it| self.tree.call_kind(it)).peekable();
        let is_rooted = kinds.peek().is_some() && kinds.all(|it| it == CallKind::Rooted);
        is_output || is_rooted || !after.is_multiple_of(period)
    }

    /// The line that runs once in each step, if a solver's loop is written in the main loop's own
    /// function. `busiest` is then one of the solver's lines.
    fn around_inline_solver(&self, body: &[Node], busiest: Node) -> Option<Node> {
        let (rounds, count) = (&self.visits[busiest].all, |it: Node| self.visits[it].all.len());
        let (outer, solver): (Vec<Node>, Vec<Node>) =
            (body.iter().filter(|it| self.has_calls(**it)))
                .partition(|it| 3 * count(**it) <= rounds.len());
        self.below(&solver).find(|it| self.tree.call_kind(*it) == Some(CallKind::Reduction))?;
        let line = *outer.iter().max_by_key(|it| count(**it))?;
        let lines = Vec::from_iter(outer.into_iter().filter(|it| 4 * count(*it) > 3 * count(line)));
        let is_output = lines.iter().all(|it| self.is_named(*it, OUTPUT_WORDS, 2));
        let cycles = &self.visits[line].all;
        // With a fixed number of rounds, one reduction now and then is more likely a diagnostic.
        let only_reduces = period(&trips(cycles, rounds)).is_some()
            && self.below(&lines).all(|it| self.tree.call_kind(it) != Some(CallKind::Other));
        (!is_output && !only_reduces && !self.is_occasional(&lines, cycles, rounds)).then_some(line)
    }

    /// A line that runs once in each step, if one solves a system once in it and another a few
    /// times, as correctors follow a predictor.
    fn around_stages(&self, body: &[Node]) -> Option<Node> {
        let count = |it: Node| self.visits[it].all.len();
        let seconds: f64 = body.iter().map(|it| self.visits[*it].seconds).sum();
        let is_a_solver = |line: Node| {
            // Short reductions seldom have their stacks, so a name will do.
            let iterates = |it: Node| {
                self.tree.call_kind(it) == Some(CallKind::Reduction) && count(it) >= 2 * count(line)
            };
            self.visits[line].seconds >= MIN_SOLVER_SHARE * seconds
                && (self.below(&[line]).any(iterates) || self.is_named(line, "solve", 3))
                && !self.is_named(line, OUTPUT_WORDS, 1)
                && !self.is_named(line, REBUILD_WORDS, 1)
        };
        let solvers = || body.iter().copied().filter(|it| is_a_solver(*it)).map(count);
        let (once, most) = (solvers().min()?, solvers().max()?);
        // Samples alone might give it any count.
        let agrees = |it: &Node| {
            let counts = [count(*it), self.visits[*it].by_calls.len()];
            counts.iter().all(|count| 10 * count.abs_diff(once) <= once)
        };
        body.iter()
            .copied()
            .find(agrees)
            .filter(|_| (4 * once / 3..=MAX_STAGES * once).contains(&most))
    }

    /// See [`Marker::tail`]. There is none if the step's work comes after the marker.
    fn tail(&self, marker: &Marker) -> Vec<Node> {
        let (tree, function) = (self.tree, self.tree.parent(marker.body[0]));
        let mut outer = std::iter::successors(Some(marker.node), |it| {
            Some(tree.parent(*it)).filter(|it| *it != ROOT)
        });
        let Some(own) = outer.find(|it| tree.parent(*it) == function) else { return Vec::new() };
        let steps = self.boundaries(marker).len();
        let is_rare = |it: &Node| 4 * self.visits[*it].all.len() <= steps;
        let heaviest = self.heaviest(marker.body.iter().copied().filter(|it| !is_rare(it)));
        let is_late = heaviest.is_none_or(|it| tree.line(it) <= tree.line(own));
        let later = (1..tree.len())
            .filter(|it| tree.parent(*it) == function && tree.line(*it) > tree.line(own));
        later.filter(|it| is_late && is_rare(it)).collect()
    }

    /// The lines of the outermost loop below `top`.
    fn outermost_loop(&self, top: Node) -> Option<Vec<Node>> {
        let span = |node: &Node| self.visits[*node].span;
        let mut nodes =
            Vec::from_iter(self.below(&[top]).filter(|it| *it != top && span(it) > 0.0));
        let longest = nodes.iter().map(span).fold(0.0, f64::max);
        nodes.retain(|it| 2.0 * span(it) >= longest);
        let depth = nodes.iter().map(|it| self.tree.depth(*it)).min()?;
        nodes.retain(|it| self.tree.depth(*it) == depth);
        let function = self.tree.parent(self.heaviest(nodes.iter().copied())?);
        nodes.retain(|it| self.tree.parent(*it) == function);
        Some(nodes)
    }

    fn find(&self, top: Node) -> Option<Marker> {
        let body = self.outermost_loop(top)?;
        let marker = |node, needs_samples| Marker {
            node,
            stride: 1,
            needs_samples,
            body: body.clone(),
            tail: Vec::new(),
            until: f64::MAX,
        };
        let calling = || body.iter().copied().filter(|it| self.has_calls(*it));
        let Some(busiest) = calling().max_by_key(|it| self.visits[*it].all.len()) else {
            let resolved = body.iter().copied().filter(|it| self.is_resolved_by_samples(*it));
            return match self.heaviest(resolved) {
                Some(line) => Some(marker(line, true)),
                None => self.find(self.heaviest(body.iter().copied())?),
            };
        };
        if let Some(line) = self.around_stages(&body) {
            let cycles = &self.visits[line].all;
            let is_once = |it: &Node| self.entries_during(cycles, *it) <= cycles.len();
            let node = self.rarest_in_each(cycles, &body).filter(is_once);
            return Some(marker(node.unwrap_or(line), node.is_none()));
        }
        if let Some(line) = self.around_inline_solver(&body, busiest) {
            let node = self.rarest_in_each(&self.visits[line].all, &body);
            return Some(marker(node.unwrap_or(line), node.is_none()));
        }
        let (cycles, heaviest) = (&self.visits[busiest].all, self.heaviest(calling())?);
        let (rarest, inner) = (self.rarest_in_each(cycles, &body), self.find(heaviest));
        let outer = match rarest {
            Some(node) if 2 * self.entries_during(cycles, node) <= 3 * cycles.len() => {
                marker(node, false)
            }
            _ if self.is_resolved_by_samples(busiest) => marker(busiest, true),
            // The cycles are only some of the steps.
            _ => {
                let Some(node) = rarest else { return inner };
                let burst = self.burst(cycles, &self.visits[node].by_calls);
                let stride = burst.or_else(|| self.callers_in_a_step(cycles, node)).unwrap_or(1);
                return Some(Marker { stride, ..marker(node, false) });
            }
        };
        let others = Vec::from_iter(body.iter().copied().filter(|it| *it != heaviest));
        let is_the_step = |inner: &Marker| {
            let (visits, rounds) = (&self.visits[heaviest].all, self.boundaries(inner));
            let is_regular = period(&trips(visits, &rounds)).is_some_and(|it| it > MAX_STAGES);
            // Samples that fall outside it at random show that it is left in each step.
            rounds.len() > MAX_STAGES * visits.len()
                && 2 * visits.len() > cycles.len()
                && (self.is_occasional(&others, &visits[1..], &rounds)
                    || (is_regular && self.is_named(heaviest, STEP_WORDS, 1)))
        };
        Some(inner.filter(is_the_step).unwrap_or(outer))
    }
}

/// `None` if nothing recurs.
pub fn find(tree: &Tree, marks: &[Mark]) -> Option<Marker> {
    let finder = Finder::new(tree, marks);
    let marker = finder.find(ROOT)?;
    let is_in_body = tree.within(&marker.body);
    let last = marks.iter().rposition(|it| it.place().is_some_and(|it| is_in_body[it]))?;
    let left = marks[last + 1..].iter().find(|it| it.stack.is_some());
    Some(Marker {
        tail: finder.tail(&marker),
        until: left.map_or(f64::MAX, |it| it.time),
        ..marker
    })
}

#[cfg(test)]
mod tests;

//! Polls that found nothing, which go on the timeline as one call for each site.

use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::Event;

use super::CallStack;
use super::tree::Node;
use crate::shared::Shared;

const MAX_SITES: usize = 4;
/// Untimed polls count as part of a run if they have taken at most so many times what its others did.
const SLACK: u64 = 4;

#[derive(Clone, Copy, Default)]
struct Polls {
    node: Node,
    start: u64,
    end: u64,
    count: u64,
    ticks: u64,
}

#[derive(Default)]
pub struct PollRun {
    /// In the order of their first polls.
    sites: [Polls; MAX_SITES],
    used: usize,
    end: u64,
}

impl PollRun {
    fn place_of(&self, node: Node) -> Option<usize> {
        self.sites[..self.used].iter().position(|polls| polls.node.path == node.path)
    }

    /// How long so many more polls at the site would take, with the program's work between them.
    fn time_for(&self, node: Node, count: u64) -> u64 {
        let Some(place) = self.place_of(node).filter(|_| count > 0) else { return 0 };
        let Polls { start, end, count: so_far, .. } = self.sites[place];
        ((end - start) as f64 * count as f64 / so_far as f64) as u64
    }

    /// `untimed` polls have come before the one that began at `start`.
    fn takes(&self, node: Node, start: u64, untimed: u64, longest_gap: u64) -> bool {
        let allowed =
            self.time_for(node, untimed).saturating_mul(SLACK).saturating_add(longest_gap);
        (self.used < MAX_SITES || self.place_of(node).is_some())
            && start.saturating_sub(self.end) <= allowed
    }

    fn add(&mut self, node: Node, [start, end]: [u64; 2], count: u64, ticks: u64) {
        let place = self.place_of(node).unwrap_or(self.used);
        let polls = &mut self.sites[place];
        if place == self.used {
            (polls.node, polls.start, self.used) = (node, start, place + 1);
        }
        (polls.end, self.end) = (end, self.end.max(end));
        (polls.count, polls.ticks) = (polls.count + count, polls.ticks.saturating_add(ticks));
    }

    /// Sites that took turns share the run's time, in proportion to what their polls took.
    fn one_after_another(&mut self) -> &[Polls] {
        let sites = &mut self.sites[..self.used];
        if sites.windows(2).any(|two| two[0].end > two[1].start) {
            let (start, all) =
                (sites[0].start, sites.iter().map(|it| it.ticks).fold(0, u64::saturating_add));
            let after = |ticks: u64| {
                let share =
                    u128::from(self.end - start) * u128::from(ticks) / u128::from(all.max(1));
                start + share as u64
            };
            let mut ticks = 0u64;
            for polls in sites.iter_mut() {
                (polls.start, polls.end) = (after(ticks), after(ticks.saturating_add(polls.ticks)));
                ticks = ticks.saturating_add(polls.ticks);
            }
        }
        sites
    }
}

impl CallStack {
    /// The innermost call is a poll that has found nothing, and is not on the timeline.
    pub(super) fn fold_poll(&mut self, node: Node, start: u64, shared: &mut Shared) {
        self.top_is_held = false;
        let untimed = self.tree.paths[node.path as usize].untimed_count();
        let gap = shared.timeline.poll_gap_ticks();
        if !self.polls.as_ref().is_some_and(|run| run.takes(node, start, untimed, gap)) {
            self.release_run(start, shared);
        }
        let (count, ticks) = self.tree.paths[node.path as usize].take_untimed();
        let ticks = ticks.saturating_add(self.time - start);
        self.polls.get_or_insert_default().add(node, [start, self.time], count + 1, ticks);
    }

    /// Puts what has been held back on the timeline.
    #[inline(never)]
    pub fn release_polls(&mut self, shared: &mut Shared) {
        let held = self.frames.last().filter(|_| std::mem::take(&mut self.top_is_held));
        let held = held.map(|top| (top.since, top.node.site));
        self.release_run(held.map_or(self.time, |(since, _)| since), shared);
        if let Some((since, site)) = held {
            shared.timeline.push(self.stored.id, since, Event::Enter { site });
        }
        self.update_is_simple();
    }

    /// The untimed polls that are pending came straight after the run, and before `limit`.
    fn release_run(&mut self, limit: u64, shared: &mut Shared) {
        let Some(mut run) = self.polls.take() else { return };
        let (id, timeline, last_end) = (self.stored.id, &mut shared.timeline, run.end);
        for node in run.sites.map(|polls| polls.node).into_iter().take(run.used) {
            if let (count @ 1.., ticks) = self.tree.paths[node.path as usize].take_untimed() {
                let end =
                    last_end.saturating_add(run.time_for(node, count)).min(limit.max(last_end));
                run.add(node, [last_end, end], count, ticks);
            }
        }
        let length = run.end - run.sites[0].start;
        for &Polls { node, start, end, count, ticks } in run.one_after_another() {
            let events = [
                (start, Event::Enter { site: node.site }),
                (end, Event::Polls { count, ticks: ticks.min(end - start) }),
                (end, Event::Exit { outcome: Outcome::Empty }),
            ];
            events.into_iter().for_each(|(time, event)| timeline.push(id, time, event));
            if self.tree.paths[node.path as usize].is_outermost_call {
                timeline.long_calls.add(id, length, events.into_iter());
            }
        }
        // The call that ends a long run tells what that waited for.
        if length >= timeline.long_calls.min_ticks() {
            self.begin_burst(length);
            self.frames.last_mut().into_iter().for_each(|top| top.weight = top.weight.max(length));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slices(polls: &[(u32, u64, u64)]) -> Vec<(u32, u64, u64, u64)> {
        let mut run = PollRun::default();
        for &(site, start, end) in polls {
            run.add(Node { path: site, site, ..Node::default() }, [start, end], 1, end - start);
        }
        run.one_after_another()
            .iter()
            .map(|it| (it.node.site, it.start, it.end, it.count))
            .collect()
    }

    #[test]
    fn sites_keep_their_times_unless_they_take_turns() {
        assert_eq!(slices(&[(7, 0, 1), (7, 2, 3), (8, 9, 12)]), [(7, 0, 3, 2), (8, 9, 12, 1)]);
        let turns = [(7, 100, 101), (8, 102, 105), (7, 110, 111), (8, 113, 116)];
        assert_eq!(slices(&turns), [(7, 100, 104, 2), (8, 104, 116, 2)]);
    }
}

//! Polls that found nothing, which go on the timeline as one call for each site.

use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::Event;

use super::Thread;
use crate::timeline::Timeline;

const MOST_SITES: usize = 4;

#[derive(Clone, Copy, Default)]
struct Polls {
    site: u32,
    start: u64,
    end: u64,
    count: u64,
    ticks: u64,
}

#[derive(Default)]
pub struct PollRun {
    /// In the order of their first polls.
    sites: [Polls; MOST_SITES],
    used: usize,
    end: u64,
}

impl PollRun {
    /// False if the poll does not belong.
    #[inline(always)]
    fn add(&mut self, site: u32, start: u64, end: u64, longest_gap: u64) -> bool {
        let place = self.sites[..self.used].iter().position(|polls| polls.site == site);
        let place = place.unwrap_or(self.used);
        if place == MOST_SITES || (self.used > 0 && start - self.end > longest_gap) {
            return false;
        }
        let polls = &mut self.sites[place];
        if place == self.used {
            (polls.site, polls.start, self.used) = (site, start, place + 1);
        }
        (polls.end, self.end) = (end, end);
        (polls.count, polls.ticks) = (polls.count + 1, polls.ticks + (end - start));
        true
    }

    /// Sites that took turns share the run's time, in proportion to what their polls took.
    fn one_after_another(&mut self) -> &[Polls] {
        let sites = &mut self.sites[..self.used];
        if sites.windows(2).any(|two| two[0].end > two[1].start) {
            let (start, all) = (sites[0].start, sites.iter().map(|it| it.ticks).sum::<u64>());
            let after = |ticks: u64| {
                let share =
                    u128::from(self.end - start) * u128::from(ticks) / u128::from(all.max(1));
                start + share as u64
            };
            let mut ticks = 0;
            for polls in sites.iter_mut() {
                (polls.start, polls.end) = (after(ticks), after(ticks + polls.ticks));
                ticks += polls.ticks;
            }
        }
        sites
    }
}

impl Thread {
    #[inline(always)]
    pub(super) fn fold_poll(&mut self, site: u32, start: u64, timeline: &mut Timeline) {
        self.top_is_held = false;
        let gap = timeline.poll_gap_ticks();
        if !self.polls.as_mut().is_some_and(|run| run.add(site, start, self.time, gap)) {
            self.release_polls(timeline);
            self.polls.insert(PollRun::default()).add(site, start, self.time, gap);
        }
    }

    /// They came straight after one that was folded, and the last has just ended.
    pub(super) fn fold_more_polls(&mut self, site: u32, count: u64, ticks: u64) {
        let Some(run) = &mut self.polls else { return };
        if let Some(polls) = run.sites[..run.used].iter_mut().find(|polls| polls.site == site) {
            (polls.end, run.end) = (self.time, self.time);
            (polls.count, polls.ticks) = (polls.count + count, polls.ticks + ticks);
        }
    }

    /// Puts what has been held back on the timeline.
    #[inline(never)]
    pub fn release_polls(&mut self, timeline: &mut Timeline) {
        let id = self.id();
        if let Some(run) = &mut self.polls {
            for &Polls { site, start, end, count, ticks } in run.one_after_another() {
                timeline.push(id, start, Event::Enter { site });
                timeline.push(id, end, Event::Polls { count, ticks });
                timeline.push(id, end, Event::Exit { outcome: Outcome::Empty });
            }
            self.polls = None;
        }
        if std::mem::take(&mut self.top_is_held)
            && let Some(top) = self.stack.last()
        {
            timeline.push(id, top.since, Event::Enter { site: top.node.site });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slices(polls: &[(u32, u64, u64)]) -> Vec<(u32, u64, u64, u64)> {
        let mut run = PollRun::default();
        assert!(polls.iter().all(|&(site, start, end)| run.add(site, start, end, 10)));
        run.one_after_another().iter().map(|it| (it.site, it.start, it.end, it.count)).collect()
    }

    #[test]
    fn sites_keep_their_times_unless_they_take_turns() {
        assert_eq!(slices(&[(7, 0, 1), (7, 2, 3), (8, 9, 12)]), [(7, 0, 3, 2), (8, 9, 12, 1)]);
        let turns = [(7, 100, 101), (8, 102, 105), (7, 110, 111), (8, 113, 116)];
        assert_eq!(slices(&turns), [(7, 100, 104, 2), (8, 104, 116, 2)]);
    }
}

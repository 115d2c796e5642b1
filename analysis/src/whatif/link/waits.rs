//! The end of a wait, as instructions.
//!
//! A wait ends at the latest of its own start plus a cost, and each release plus a cost. For
//! whichever came last in the recording, that cost is the measured one. Slack hides the others, so
//! they are estimated from like waits, and are never more than the recording allows. An unchanged
//! replay is thus exact.

use super::Linker;
use super::releases::Release;
use crate::whatif::pools::{Activity, PoolId};
use crate::whatif::program::{Instruction, Operation};
use crate::whatif::protocol::{Handshake, Size};
use crate::whatif::steps::TrackId;

/// A call that ends sooner after its start has waited for nobody.
const MIN_WAIT_NS: u64 = 10_000;

/// How a wait depends on a release.
#[derive(Clone, Copy)]
pub enum Edge {
    /// Across the network so many times.
    Sure(u32),
    /// The same, and the release includes the start of the wait.
    Meeting(u32),
    /// Only if the wait seems to have ended by it.
    Perhaps(u32),
    Data(Size),
    /// Only for a message that is large enough, or if the wait seems to have ended by it.
    Handshake(Handshake, Size),
}

pub struct Need {
    pub release: Release,
    pub edge: Edge,
}

impl Need {
    pub fn is_sure(&self) -> bool {
        !matches!(self.edge, Edge::Perhaps(_) | Edge::Handshake(..))
    }
}

/// A low quantile of the costs so far, since noise only adds to them.
#[derive(Clone, Copy, Default)]
pub struct Estimate(Option<i64>);

impl Estimate {
    #[inline]
    fn note(&mut self, cost: i64) {
        let cost = cost.max(0);
        self.0 = Some(match self.0 {
            Some(known) if cost < known => known - (known - cost) / 4,
            Some(known) => cost.min(known + known / 32 + 1),
            None => cost,
        });
    }
}

impl Linker<'_> {
    /// Makes sure of the doubtful need that the wait seems to have ended by, if any. Returns when
    /// the last of the sure ones came.
    #[inline]
    fn settle_needs(&mut self, start: u64, end: u64) -> u64 {
        let sure = self.needs.iter().filter(|it| it.is_sure()).map(|it| it.release.time);
        let ready = sure.fold(start, u64::max);
        let doubtful = self.needs.iter_mut().filter(|it| !it.is_sure());
        let Some(Need { release, edge }) = doubtful.max_by_key(|it| it.release.time) else {
            return ready;
        };
        let waited = release.time.saturating_sub(ready);
        if waited < MIN_WAIT_NS.max(end.saturating_sub(release.time) / 4) {
            return ready;
        }
        *edge = match *edge {
            Edge::Perhaps(crossings) => Edge::Sure(crossings),
            Edge::Handshake(handshake, size) => {
                self.protocol.note_wait(handshake, size);
                Edge::Sure(1)
            }
            edge => edge,
        };
        release.time
    }

    /// Takes `track` from `start` to `end`, with the needs that have been gathered.
    #[inline]
    pub(super) fn end_wait(&mut self, track: TrackId, pool: PoolId, start: u64, end: u64) {
        let size = self.needs.iter().filter_map(|need| match need.edge {
            Edge::Data(size) | Edge::Handshake(_, size) => Some(size.class()),
            _ => None,
        });
        let (size, ready) = (size.max(), self.settle_needs(start, end));
        let since = |time: u64| end as i64 - time as i64;
        let (measured, is_late) = (since(ready), ready > start);
        let is_estimated = size.is_some() || self.activities[pool as usize] == Activity::Other;
        let [own, partners] = if is_estimated {
            let estimates = self.estimates.entry((self.classes[pool as usize], size)).or_default();
            estimates[usize::from(is_late)].note(measured);
            estimates.map(|it| it.0.unwrap_or(measured))
        } else {
            [measured; 2]
        };
        let base = Instruction { to: track, pool, ..Instruction::default() };
        if let [Need { release, edge: Edge::Meeting(crossings) }] = self.needs[..] {
            let (from, ns, extra) = (release.register, since(release.time), crossings.into());
            return self.program.push(Instruction {
                operation: Operation::Follow,
                from,
                ns,
                extra,
                ..base
            });
        }
        self.program.push(Instruction {
            ns: if is_late { own.min(since(start)) } else { measured },
            ..base
        });
        for need @ Need { release, edge } in &self.needs {
            let (operation, extra) = match *edge {
                Edge::Sure(crossings) | Edge::Meeting(crossings) => {
                    (Operation::Need, crossings.into())
                }
                Edge::Perhaps(_) => continue,
                Edge::Data(size) => (Operation::NeedData, size.0),
                Edge::Handshake(Handshake::Post, size) => (Operation::NeedPost, size.0),
                Edge::Handshake(Handshake::Receiver, size) => (Operation::NeedReceiver, size.0),
                Edge::Handshake(Handshake::Sender, size) => (Operation::NeedSender, size.0),
            };
            let is_last = need.is_sure() && release.time == ready;
            let ns = if is_last { measured } else { partners.min(since(release.time)) };
            self.program.push(Instruction { operation, from: release.register, ns, extra, ..base });
        }
    }
}

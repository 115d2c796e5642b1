//! Joining each wait to its releases, which turns the job's steps into a [`Program`].

mod releases;
mod waits;

use std::io;

use rustc_hash::FxHashMap;

use self::releases::{Entry, Release, Releases};
use self::waits::{Edge, Estimate, Need};
use super::pools::{Activity, Class, Pool, PoolId};
use super::program::{Instruction, Operation, Program, Register};
use super::protocol::{Handshake, Protocol, Size};
use super::steps::{Act, Step, TrackId};
use crate::dependencies::Key;
use crate::spans::Spans;

// The places among an entry's releases. Of a message:
const SENT: usize = 0;
const POSTED: usize = 1;
const SENDER_WAITS: usize = 2;
const RECEIVER_WAITS: usize = 3;
// Of a collective, a barrier or a mark:
const ALL: usize = 0;
const ROOT: usize = 1;
const MEMBERS_WAIT: usize = 2;

/// A thread or a stream.
#[derive(Clone, Default)]
pub struct Track {
    /// Of its latest step, as recorded.
    pub time: u64,
    pub host: u32,
    /// Its process's first thread.
    pub main: TrackId,
    /// What balance would multiply its work by: among its process's threads and, for a first
    /// thread, what it would multiply the whole process's by in the current phase.
    pub own_scale: f64,
    pub process_scale: f64,
    /// Its work in the phase that its open collective begins.
    pub load: Option<f64>,
    /// The key of the round of a barrier that it is in.
    pub round: Key,
}

pub struct Linker<'a> {
    /// By pool. The pools of thousands of ranks would not fit in a cache, and each step needs one.
    activities: Vec<Activity>,
    /// The same, with one number for each class.
    classes: Vec<u32>,
    /// In nanoseconds.
    gaps: &'a Spans,
    tracks: Vec<Track>,
    releases: Releases,
    /// By a barrier's key, how many rounds have ended.
    rounds: FxHashMap<Key, u64>,
    /// Those of the wait that is ending.
    needs: Vec<Need>,
    has_unknown_need: bool,
    /// By the class of a wait and of its messages: its cost when it comes last, and when a partner
    /// does.
    estimates: FxHashMap<(u32, Option<u8>), [Estimate; 2]>,
    protocol: Protocol,
    program: Program,
}

impl<'a> Linker<'a> {
    pub fn new(pools: &[Pool], gaps: &'a Spans, tracks: Vec<Track>) -> Self {
        let (rounds, needs, has_unknown_need, estimates, protocol, program) = Default::default();
        let releases = Releases::new(tracks.len());
        let mut numbers = FxHashMap::<Class, u32>::default();
        let number = |pool: &Pool| {
            let next = numbers.len() as u32;
            *numbers.entry(pool.class).or_insert(next)
        };
        Self {
            activities: pools.iter().map(|pool| pool.class.activity).collect(),
            classes: pools.iter().map(number).collect(),
            gaps,
            tracks,
            releases,
            rounds,
            needs,
            has_unknown_need,
            estimates,
            protocol,
            program,
        }
    }

    /// They must be in order.
    pub fn link(&mut self, steps: &[Step]) -> io::Result<()> {
        for step in steps {
            if step.act.is_need() {
                self.gather(step);
            }
            if let Some(pool) = step.pool {
                self.advance(step.track, pool, step.time);
            }
            if !step.act.is_need() {
                self.release(step);
            }
            self.program.flush_if_full()?;
        }
        Ok(())
    }

    /// Also returns how many registers the program uses.
    pub fn finish(mut self) -> io::Result<(Program, Register, Protocol)> {
        self.program.flush().map(|()| (self.program, self.releases.registers.count, self.protocol))
    }

    #[inline]
    fn advance(&mut self, to: TrackId, pool: PoolId, end: u64) {
        let activity = self.activities[pool as usize];
        if activity == Activity::Waiting {
            return;
        }
        let Track { time: start, main, own_scale, .. } = self.tracks[to as usize];
        let (end, base) = (end.max(start), Instruction { to, pool, ..Instruction::default() });
        self.tracks[to as usize].time = end;
        let in_gaps = self.gaps.within(start as f64..end as f64) as i64;
        let is_unfollowed =
            std::mem::take(&mut self.has_unknown_need) || activity == Activity::Unfollowed;
        let ends_in_gap = in_gaps > 0 && self.gaps.end_before(end as f64) >= end as f64;
        let has_sure_need = self.needs.iter().any(Need::is_sure);
        // Another rank's last calls may be missing in a gap, but a thread's end is always known.
        if !self.needs.is_empty()
            && !is_unfollowed
            && (!ends_in_gap || activity == Activity::Threads)
            && (in_gaps == 0 || has_sure_need)
        {
            self.end_wait(to, pool, start, end);
        } else {
            if in_gaps > 0 {
                self.program.push(Instruction {
                    operation: Operation::PassGap,
                    ns: in_gaps,
                    ..base
                });
            }
            let ns = (end - start) as i64 - in_gaps;
            if is_unfollowed {
                self.end_unfollowed(Instruction { ns, ..base }, end, in_gaps == 0);
            } else if ns > 0 {
                let scale = own_scale * self.tracks[main as usize].process_scale;
                let extra = if activity.is_work() { (ns as f64 * (scale - 1.0)) as i64 } else { 0 };
                self.program.push(Instruction { ns, extra, ..base });
            }
        }
        self.needs.clear();
        self.releases.registers.recycle();
    }

    /// The wait keeps the length that it had after the last partner that is known.
    fn end_unfollowed(&mut self, pass: Instruction, end: u64, follows_known: bool) {
        let known = self.needs.iter().filter(|it| it.is_sure());
        let mut ns = pass.ns;
        for Need { release, .. } in known.filter(|_| follows_known) {
            let (operation, from) = (Operation::Need, release.register);
            self.program.push(Instruction { operation, from, ns: 0, ..pass });
            ns = ns.min(end as i64 - release.time as i64);
        }
        self.program.push(Instruction { operation: Operation::PassUnfollowed, ns, ..pass });
    }

    /// Keeps the track's present instant, in place of an earlier one or merged with that.
    #[inline]
    fn keep(&mut self, key: Key, place: usize, track: TrackId, operation: Operation) -> &mut Entry {
        let time = self.tracks[track as usize].time;
        let (entry, registers) = self.releases.entry_and_registers(key, time);
        let (operation, to, time) = match entry.releases[place] {
            Some(it) if operation != Operation::Store => {
                (operation, it.register, it.time.max(time))
            }
            Some(it) => (operation, it.register, time),
            None => (Operation::Store, registers.allocate(), time),
        };
        entry.releases[place] = Some(Release { register: to, track, time });
        let count = if operation == Operation::MergeOrAverage { entry.arrived + 1 } else { 0 };
        let (from, extra) = (track, count.into());
        self.program.push(Instruction { operation, to, from, extra, ..Instruction::default() });
        entry
    }

    fn size(&self, entry: &Entry, [a, b]: [TrackId; 2]) -> Size {
        Size::new(entry.amount, self.tracks[a as usize].host != self.tracks[b as usize].host)
    }

    /// Keeps a handshake, unless the end of the message that might need it has done without.
    #[inline]
    fn shake(&mut self, &Step { key, track, time, .. }: &Step, place: usize, handshake: Handshake) {
        let entry = *self.releases.entry(key, time);
        let (end, other) = if handshake == Handshake::Sender { (1, POSTED) } else { (0, SENT) };
        if !entry.has_ended[end] || place == POSTED {
            self.keep(key, place, track, Operation::Store);
        }
        if let Some(other) =
            entry.releases[other].filter(|_| entry.has_ended[end] && entry.send == Act::Send)
        {
            self.protocol.note_free(handshake, self.size(&entry, [track, other.track]));
        }
    }

    #[inline]
    fn release(&mut self, step: &Step) {
        let &Step { key, track, act, amount, .. } = step;
        match act {
            Act::Begin => {
                self.tracks[track as usize].time = self.tracks[key as usize].time;
                let (operation, from) = (Operation::Store, key as Register);
                self.program.push(Instruction {
                    operation,
                    to: track,
                    from,
                    ..Instruction::default()
                });
            }
            Act::Send | Act::SynchronousSend | Act::BufferedSend => {
                let entry = self.keep(key, SENT, track, Operation::Store);
                (entry.amount, entry.send) = (amount, act);
            }
            Act::Post => self.shake(step, POSTED, Handshake::Post),
            Act::ReceiverWaits => self.shake(step, RECEIVER_WAITS, Handshake::Receiver),
            Act::SenderWaits => self.shake(step, SENDER_WAITS, Handshake::Sender),
            Act::Arrive | Act::RootArrives => {
                if act == Act::RootArrives {
                    self.keep(key, ROOT, track, Operation::Store);
                }
                let entry = self.keep(key, ALL, track, Operation::Merge);
                (entry.amount, entry.arrived) = (amount, entry.arrived + 1);
            }
            Act::MemberWaits => _ = self.keep(key, MEMBERS_WAIT, track, Operation::Merge),
            Act::Load => {
                if let Some(Entry { loads: (sum, count), .. }) = self.releases.get(key) {
                    (*sum, *count) = (*sum + amount as f64, *count + 1);
                    self.tracks[track as usize].load = Some(amount as f64);
                }
            }
            Act::ArriveAtBarrier => {
                let round = key.wrapping_add(*self.rounds.entry(key).or_default());
                self.keep(round, ALL, track, Operation::MergeOrAverage).arrived += 1;
                self.tracks[track as usize].round = round;
            }
            Act::Mark => _ = self.keep(key, ALL, track, Operation::Store),
            Act::AddMark => _ = self.keep(key, ALL, track, Operation::Merge),
            _ => {}
        }
    }

    #[inline]
    fn need(&mut self, release: Option<Release>, edge: Edge) {
        self.needs.extend(release.map(|release| Need { release, edge }));
    }

    #[inline]
    fn gather(&mut self, step: &Step) {
        let &Step { key, act, .. } = step;
        match act {
            Act::SendEnd | Act::ReceiveEnd => self.end_message(step),
            Act::LeaveAfterAll | Act::LeaveAfterRoot | Act::LeaveAlone => {
                self.leave_collective(step)
            }
            Act::LeaveBarrier => self.leave_barrier(step),
            Act::AfterTrack => {
                let (track, time) = (key as TrackId, self.tracks[key as usize].time);
                self.need(Some(Release { register: track, track, time }), Edge::Sure(0));
            }
            Act::AfterMark | Act::AfterOwnMark | Act::PerhapsAfterMark => {
                let mark = self.releases.get(key).and_then(|entry| entry.releases[ALL]);
                self.need(
                    mark,
                    if act == Act::PerhapsAfterMark { Edge::Perhaps(0) } else { Edge::Sure(0) },
                );
                if act == Act::AfterOwnMark {
                    self.releases.remove(key);
                }
            }
            _ => self.has_unknown_need = true,
        }
    }

    #[inline]
    fn end_message(&mut self, &Step { key, track, act, time, .. }: &Step) {
        let known = self.releases.entry(key, time);
        known.has_ended[usize::from(act == Act::ReceiveEnd)] = true;
        let entry @ Entry { releases, .. } = *known;
        if entry.has_ended == [true; 2] {
            self.releases.remove(key);
        }
        if act == Act::ReceiveEnd {
            let Some(sent) = releases[SENT] else { return self.has_unknown_need = true };
            let size = self.size(&entry, [track, sent.track]);
            self.need(Some(sent), Edge::Data(size));
            self.need(releases[SENDER_WAITS], Edge::Handshake(Handshake::Sender, size));
        } else if let Some(posted) = releases[POSTED].filter(|_| entry.send != Act::BufferedSend) {
            let size = self.size(&entry, [track, posted.track]);
            let is_sure = entry.send == Act::SynchronousSend;
            self.need(
                Some(posted),
                if is_sure { Edge::Sure(1) } else { Edge::Handshake(Handshake::Post, size) },
            );
            self.need(releases[RECEIVER_WAITS], Edge::Handshake(Handshake::Receiver, size));
        }
    }

    #[inline]
    fn leave_collective(&mut self, &Step { key, track, act, amount, .. }: &Step) {
        let Some(known) = self.releases.get(key) else { return self.has_unknown_need = true };
        known.left += 1;
        let Entry { releases, amount: size, arrived, left, loads: (load, members), .. } = *known;
        if u64::from(left) >= size {
            self.releases.remove(key);
        }
        // The rounds of a tree over all members.
        let crossings = size.max(1).next_power_of_two().ilog2();
        let edge = match act {
            Act::LeaveAfterAll if amount == 1 => Edge::Meeting(crossings),
            Act::LeaveAfterAll => Edge::Sure(crossings),
            _ => Edge::Perhaps(crossings),
        };
        self.need(releases[ALL], edge);
        self.need(releases[MEMBERS_WAIT], Edge::Perhaps(crossings));
        if act == Act::LeaveAfterRoot {
            self.need(releases[ROOT], Edge::Sure(crossings));
            self.has_unknown_need |= releases[ROOT].is_none();
        }
        self.has_unknown_need |= act == Act::LeaveAfterAll && u64::from(arrived) < size;
        let Track { load: own, main, .. } = &mut self.tracks[track as usize];
        if let (Some(own), main) = (own.take(), *main) {
            self.tracks[main as usize].process_scale =
                load / f64::from(members.max(1)) / own.max(1.0);
        }
    }

    /// The first thread to leave ends the round.
    fn leave_barrier(&mut self, &Step { key, track, .. }: &Step) {
        let (round, rounds) =
            (self.tracks[track as usize].round, self.rounds.entry(key).or_default());
        *rounds += u64::from(round == key.wrapping_add(*rounds));
        let Some(entry) = self.releases.get(round) else { return self.has_unknown_need = true };
        entry.left += 1;
        let (all, is_last) = (entry.releases[ALL], entry.left >= entry.arrived);
        self.need(all, Edge::Meeting(0));
        if is_last {
            self.releases.remove(round);
        }
    }
}

//! What the tracks of a job do, brought into one order of time by an external sort.
//!
//! A *track* is a thread or a device's stream. In recorded order, a release comes before every wait
//! that it can have ended. So the dependencies that are found there have no cycle.

use std::io;
use std::sync::{Mutex, PoisonError};

use prost::Enumeration;
use prost::bytes::{Buf, BufMut};
use prost::encoding::{decode_varint, encode_varint};

use super::pools::PoolId;
use super::spill::{Extent, Spill};
use crate::dependencies::Key;
use crate::{Progress, parallel};

/// Threads have their [`LocationId`](crate::locations::LocationId)s, and streams follow.
pub type TrackId = u32;

/// How many steps a rank sorts at once.
const MAX_RUN: usize = 1 << 16;
/// The merge reads about so many steps at once, and at least a chunk for each rank.
const MIN_WINDOW: usize = 1 << 18;
const MIN_CHUNK: usize = 64;
const MAX_CHUNK: usize = 4096;
/// One thread takes the merged steps, and more than these would only wait for it.
const MAX_MERGERS: usize = 6;

/// What a track does at an instant. Those from `SendEnd` on are *needs*: what the end of a wait
/// needed. The wait ends with the next step that has a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration)]
pub enum Act {
    /// Only time passes.
    Pass = 0,
    /// The track is started by the track `key`.
    Begin = 1,
    /// A send of `amount` bytes starts. The library chooses whether it waits for its receive.
    Send = 2,
    SynchronousSend = 3,
    BufferedSend = 4,
    /// The receive is posted.
    Post = 5,
    /// A later call begins to wait for the send, and so lets MPI work on it.
    SenderWaits = 6,
    ReceiverWaits = 7,
    /// It starts its part in a collective of `amount` members.
    Arrive = 8,
    RootArrives = 9,
    /// A later call begins to wait for the collective.
    MemberWaits = 10,
    /// It will work for `amount` nanoseconds between this collective of all ranks and the next.
    Load = 11,
    /// It comes to a barrier of threads.
    ArriveAtBarrier = 12,
    /// The key stands for this instant from now on.
    Mark = 13,
    /// The key stands for this instant as well as for its earlier ones.
    AddMark = 14,

    SendEnd = 15,
    ReceiveEnd = 16,
    /// A collective ends that needs all members. `amount` is 1 if the same call began it.
    LeaveAfterAll = 17,
    LeaveAfterRoot = 18,
    /// A collective ends that needs nobody, unless the library makes it.
    LeaveAlone = 19,
    LeaveBarrier = 20,
    /// It needs what the track `key` has done so far.
    AfterTrack = 21,
    AfterMark = 22,
    /// Nothing else needs that mark.
    AfterOwnMark = 23,
    /// It needed the mark only if it seems to have waited for it.
    PerhapsAfterMark = 24,
    /// It needs something that the recording does not tell.
    AfterUnknown = 25,
}

impl Act {
    #[inline]
    pub fn is_need(self) -> bool {
        self >= Self::SendEnd
    }
}

#[derive(Clone, Copy)]
pub struct Step {
    /// In nanoseconds since the job's start.
    pub time: u64,
    /// It is sorted as if it came so much later.
    delay: u32,
    pub track: TrackId,
    /// That of the stretch that ends here. Without one, the act counts as of the track's last step.
    pub pool: Option<PoolId>,
    pub act: Act,
    pub key: Key,
    pub amount: u64,
}

const HAS_KEY: u8 = 0x80;
const HAS_MORE: u8 = 0x40;

impl Step {
    #[inline]
    fn order(&self) -> u64 {
        self.time.saturating_add(self.delay.into())
    }

    #[inline]
    fn encode(&self, previous_order: u64, first_track: TrackId, out: &mut Vec<u8>) {
        let has_more = self.amount != 0 || self.delay != 0;
        let flags = if self.key != 0 { HAS_KEY } else { 0 } | if has_more { HAS_MORE } else { 0 };
        out.push(self.act as u8 | flags);
        encode_varint(self.order() - previous_order, out);
        encode_varint(self.track.wrapping_sub(first_track).into(), out);
        encode_varint(self.pool.map_or(0, |pool| u64::from(pool) + 1), out);
        if self.key != 0 {
            out.put_u64_le(self.key);
        }
        if has_more {
            encode_varint(self.amount, out);
            encode_varint(self.delay.into(), out);
        }
    }

    #[inline]
    fn decode(bytes: &mut &[u8], previous_order: u64, chunk: &Chunk) -> Option<Self> {
        let head = bytes.try_get_u8().ok()?;
        let number = |bytes: &mut &[u8]| decode_varint(bytes).ok();
        let (order, track, pool) =
            (previous_order + number(bytes)?, number(bytes)?, number(bytes)?);
        let key = if head & HAS_KEY != 0 { bytes.try_get_u64_le().ok()? } else { 0 };
        let (amount, delay) =
            if head & HAS_MORE != 0 { (number(bytes)?, number(bytes)?) } else { (0, 0) };
        Some(Self {
            time: order - delay,
            delay: delay as u32,
            track: chunk.first_track.wrapping_add(track as TrackId),
            pool: pool.checked_sub(1).map(|pool| chunk.first_pool + pool as PoolId),
            act: Act::try_from(i32::from(head & !(HAS_KEY | HAS_MORE))).ok()?,
            key,
            amount,
        })
    }
}

/// Some steps of one rank, in order.
pub struct Chunk {
    extent: Extent,
    first_order: u64,
    last_order: u64,
    count: u32,
    first_track: TrackId,
    /// Turns the rank's own numbers for its pools into the job's.
    pub first_pool: PoolId,
}

/// Takes one rank's steps in any order. Those of one instant stay as they were given.
pub struct Writer<'a> {
    spill: &'a Spill,
    run: Vec<Step>,
    chunk_steps: usize,
    /// How much later than a wait's end its release may seem, on another host's clock.
    clock_error_ns: u32,
    chunks: Vec<Chunk>,
}

impl<'a> Writer<'a> {
    pub fn new(spill: &'a Spill, ranks: usize, clock_error_ns: u32) -> Self {
        let chunk_steps = (MIN_WINDOW / ranks.max(1)).clamp(MIN_CHUNK, MAX_CHUNK);
        Self { spill, run: Vec::new(), chunk_steps, clock_error_ns, chunks: Vec::new() }
    }

    /// The latest step, if it is of this track and time.
    #[inline]
    fn latest(&mut self, track: TrackId, time: u64) -> Option<&mut Step> {
        self.run.last_mut().filter(|it| it.track == track && it.time == time)
    }

    #[inline]
    pub fn act(&mut self, track: TrackId, time: u64, act: Act, key: Key, amount: u64) {
        match self.latest(track, time) {
            Some(step) if step.act == Act::Pass && !act.is_need() => {
                (step.act, step.key, step.amount) = (act, key, amount)
            }
            _ => self.run.push(Step { time, delay: 0, track, pool: None, act, key, amount }),
        }
    }

    /// Ends a stretch.
    #[inline]
    pub fn pass(&mut self, track: TrackId, time: u64, pool: PoolId) {
        let pool = Some(pool);
        match self.latest(track, time) {
            Some(step) if step.act.is_need() && step.pool.is_none() => step.pool = pool,
            _ => {
                let act = Act::Pass;
                self.run.push(Step { time, delay: 0, track, pool, act, key: 0, amount: 0 })
            }
        }
    }

    /// It must not come between a wait's needs and its end.
    #[inline]
    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.run.len() >= MAX_RUN { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.run.sort_by_key(|step| step.time);
        let (mut order, mut bytes, mut ends) = (0, Vec::new(), Vec::new());
        for step in self.run.iter_mut().filter(|_| self.clock_error_ns > 0) {
            let error = if step.act.is_need() { self.clock_error_ns } else { 0 };
            order = step.time.saturating_add(error.into()).max(order);
            step.delay = (order - step.time) as u32;
        }
        for steps in self.run.chunks(self.chunk_steps) {
            let mut previous = steps[0].order();
            for step in steps {
                step.encode(
                    std::mem::replace(&mut previous, step.order()),
                    steps[0].track,
                    &mut bytes,
                );
            }
            ends.push(bytes.len());
        }
        let (extent, mut start) = (self.spill.append(&bytes)?, 0);
        for (steps, end) in self.run.chunks(self.chunk_steps).zip(ends) {
            self.chunks.push(Chunk {
                extent: extent.part(std::mem::replace(&mut start, end), end),
                first_order: steps[0].order(),
                last_order: steps[steps.len() - 1].order(),
                count: steps.len() as u32,
                first_track: steps[0].track,
                first_pool: 0,
            });
        }
        self.run.clear();
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Vec<Chunk>> {
        self.flush().map(|()| self.chunks)
    }
}

/// Gives `take` all steps in order, one window of time after the other.
pub fn merge(
    spill: &Spill,
    chunks: &[Chunk],
    ranks: usize,
    progress: Progress,
    mut take: impl FnMut(&[Step]) -> io::Result<()>,
) -> io::Result<()> {
    let mut by_start = Vec::from_iter(chunks.iter().map(|it| (it.first_order, it.count as usize)));
    by_start.sort_unstable();
    let (mut starts, mut steps) = (vec![0], 0);
    for (order, count) in by_start {
        if steps >= MIN_WINDOW.max(2 * MIN_CHUNK * ranks) && starts.last() < Some(&order) {
            starts.push(order);
            steps = 0;
        }
        steps += count;
    }
    let window_of = |order: u64| starts.partition_point(|start| *start <= order) - 1;
    let mut windows = vec![Vec::new(); starts.len()];
    for chunk in chunks {
        let reached = &mut windows[window_of(chunk.first_order)..=window_of(chunk.last_order)];
        reached.iter_mut().for_each(|window| window.push(chunk));
    }
    // A large window's memory would be mapped anew each time.
    let spare = Mutex::new(Vec::<Vec<Step>>::new());
    let spare = || spare.lock().unwrap_or_else(PoisonError::into_inner);
    let sort = |index: usize, progress: Progress| {
        let (start, end) = (starts[index], starts.get(index + 1));
        let (mut steps, mut buffer) = (spare().pop().unwrap_or_default(), Vec::new());
        for chunk in &windows[index] {
            spill.read(chunk.extent, &mut buffer)?;
            let (mut bytes, mut order) = (&buffer[..], chunk.first_order);
            while let Some(step) = Step::decode(&mut bytes, order, chunk) {
                order = step.order();
                if end.is_some_and(|end| order >= *end) {
                    break;
                }
                steps.extend((order >= start).then_some(step));
            }
        }
        progress.beat();
        steps.sort_by_key(Step::order);
        Ok(steps)
    };
    let (threads, stage) = (parallel::cores().min(MAX_MERGERS), ("linking waits", windows.len()));
    parallel::try_each_on(threads, stage, progress, sort, |steps: io::Result<Vec<Step>>| {
        let mut steps = steps?;
        take(&steps)?;
        steps.clear();
        spare().push(steps);
        Ok(())
    })
}

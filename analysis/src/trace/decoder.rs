//! Turning stored events into those of a trace.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::matching::{LateIds, Matcher};
use super::{CollectiveCall, Event, EventKind, GapOperation, Message};
use crate::RankRecording;
use crate::recording::timeline::{LongCall, RawEvent, SegmentHeader};
use crate::recording::{Channel, Outcome, Timebase, Transfer};

/// How many events a thread holds back at most. At the usual rate, that is half a minute of samples.
const MAX_HELD: usize = 1 << 14;

/// What one step of reading has produced.
#[derive(Clone, Default)]
pub struct Batch {
    pub events: Vec<Event>,
    /// The indices of the receives whose ids were not yet known when they completed.
    pub unmatched: Vec<usize>,
    /// The ids that have become known for such receives, of this batch or an earlier one.
    pub late_ids: LateIds,
}

impl Batch {
    pub fn clear(&mut self) {
        self.events.clear();
        self.unmatched.clear();
        self.late_ids.clear();
    }
}

#[derive(Clone, Default)]
struct ThreadState {
    index: usize,
    process: usize,
    /// When the thread ended.
    until: u64,
    /// Of its latest event.
    time: u64,
    /// The site and the start of each open call.
    open: Vec<(u32, u64)>,
    /// Samples, stalls and counters, in time order. They wait for the thread's next call, because
    /// a folded run of polls is stored only when it ends, after the samples that fell into it.
    held: VecDeque<Event>,
    /// Its next stored event is from a pause, and only keeps the messages' ids right.
    is_paused: bool,
}

impl ThreadState {
    #[inline(always)]
    fn emit(&mut self, time: u64, kind: EventKind, out: &mut Batch) {
        if !self.held.is_empty() {
            self.release(time.max(self.time), out);
        }
        self.time = self.time.max(time);
        out.events.push(Event { time: self.time, thread: self.index, kind });
    }

    #[inline(never)]
    fn hold(&mut self, time: u64, kind: EventKind, out: &mut Batch) {
        let place = self.held.partition_point(|it| it.time <= time);
        self.held.insert(place, Event { time, thread: self.index, kind });
        if self.held.len() > MAX_HELD {
            self.release(self.held[0].time, out);
        }
    }

    #[inline(never)]
    fn release(&mut self, until: u64, out: &mut Batch) {
        while let Some(event) = self.held.pop_front_if(|it| it.time <= until) {
            self.time = self.time.max(event.time);
            out.events.push(Event { time: self.time, ..event });
        }
    }

    #[inline(always)]
    fn enter(&mut self, time: u64, site: u32, out: &mut Batch) {
        self.emit(time, EventKind::Enter { site }, out);
        self.open.push((site, self.time));
    }

    #[inline(always)]
    fn leave(&mut self, time: u64, outcome: Option<Outcome>, out: &mut Batch) {
        if let Some((site, entered)) = self.open.pop() {
            self.emit(time, EventKind::Leave { site, entered, outcome }, out);
        }
    }
}

/// All that reading has to remember from one block to the next.
#[derive(Clone)]
pub struct Decoder {
    timebase: Timebase,
    site_count: usize,
    /// By the collector's numbers for the threads.
    indices: FxHashMap<u32, usize>,
    /// The last of those that was looked up.
    latest: (Option<u32>, usize),
    threads: Vec<ThreadState>,
    /// By process.
    matchers: Vec<Matcher>,
    cancelled: Arc<[u64]>,
    /// The first request since reading began or was resumed.
    first_request: u64,
    /// The number that the next request gets.
    pub next_request: u64,
    /// The latest time of any event.
    pub time: u64,
    /// The header to resume from, until the first event after it tells when that was.
    pub header: Option<SegmentHeader>,
    /// Blocks have been missing since `time`.
    pub is_in_gap: bool,
}

/// The kinds that need no state.
#[inline(always)]
fn plain(raw: RawEvent, timebase: Timebase) -> Option<EventKind> {
    use EventKind::*;
    Some(match raw {
        RawEvent::Probe { channel, bytes } => Probe { channel, bytes },
        RawEvent::Neighbour { peer, bytes } => Neighbour { peer, bytes },
        RawEvent::Access { channel, put, got } => Access { channel, put, got },
        RawEvent::FileData { read, written } => FileData { read, written },
        RawEvent::Fabric { provider, bytes } => Fabric { provider, bytes },
        RawEvent::Polls { count, ticks } => Folded { count, busy_ns: timebase.duration_ns(ticks) },
        RawEvent::Callers { frame, others } => {
            Callers { frame, others_ns: timebase.duration_ns(others) }
        }
        RawEvent::Object { address } => Object { address },
        RawEvent::Holder { tid } => Holder { tid },
        RawEvent::File { file } => File { file },
        RawEvent::Moved { bytes } => Moved { bytes },
        RawEvent::Launch { launch } => Launch { launch },
        RawEvent::Kernel { name } => Kernel { name },
        RawEvent::Blocked { frame, blocker, ns } => Blocked { frame, blocker, ns },
        RawEvent::Sample { frame, periods } => Sample { frame, periods },
        RawEvent::Stall { ticks } => Stall { ns: timebase.duration_ns(ticks) },
        RawEvent::Count { name, bits } => Counter { name, value: f64::from_bits(bits) },
        RawEvent::Gauge { gauge, value } => Gauge { gauge, value },
        RawEvent::Work { stream, work, detail, ns, launch } => {
            Work { stream, work, detail, ns, launch }
        }
        // No wildcard: a new stored kind must be given its place in the trace.
        RawEvent::Enter { .. } | RawEvent::Exit { .. } | RawEvent::Lost { .. } => return None,
        RawEvent::Send { .. } | RawEvent::Post { .. } | RawEvent::Receive { .. } => return None,
        RawEvent::Collective { .. } | RawEvent::Complete { .. } => return None,
        RawEvent::Unsend { .. } | RawEvent::Unpost { .. } | RawEvent::Paused {} => return None,
        RawEvent::Ordinal { .. } | RawEvent::LongCalls { .. } | RawEvent::Skipped { .. } => {
            return None;
        }
    })
}

impl Decoder {
    pub fn new(recording: &RankRecording) -> Self {
        let (timebase, mut threads, mut matchers) = (recording.timebase, Vec::new(), Vec::new());
        for (process, it) in recording.processes.iter().enumerate() {
            let scope = u64::from(recording.rank()) << 32 | u64::from(it.id);
            matchers.push(Matcher::new(it.world.unwrap_or_default().rank as i32, scope));
            for thread in &it.threads {
                let (index, until) = (threads.len(), timebase.wall_ns(thread.until));
                threads.push(ThreadState { index, process, until, ..ThreadState::default() });
            }
        }
        Self {
            timebase,
            site_count: recording.sites.len(),
            indices: recording.threads().map(|thread| thread.id).zip(0..).collect(),
            latest: (None, 0),
            threads,
            matchers,
            cancelled: recording.cancelled_requests(),
            first_request: 0,
            next_request: 0,
            time: timebase.wall_ns(recording.clock.first.tick),
            header: None,
            is_in_gap: false,
        }
    }

    /// Such an event is dropped, as if the call had started nothing. But a segment header's counts
    /// include a send that is cancelled later, so that cancellation stays.
    #[inline(always)]
    fn is_cancelled(&self, raw: RawEvent, request: u64) -> bool {
        let request = match raw {
            RawEvent::Send { .. } | RawEvent::Collective { .. } => request,
            RawEvent::Unsend { age, .. } => request.wrapping_sub(age).wrapping_sub(1),
            _ => return false,
        };
        request >= self.first_request && self.cancelled.binary_search(&request).is_ok()
    }

    /// It is inlined once for each kind of event, so that none of its matches is left at run time.
    #[inline(always)]
    pub fn apply(&mut self, id: u32, tick: u64, raw: RawEvent, out: &mut Batch) {
        use RawEvent::*;
        let (request, time) = (self.next_request, self.timebase.wall_ns(tick));
        if raw.starts_operation() {
            self.next_request = request.wrapping_add(1);
        } else if let Skipped { operations } = raw {
            self.next_request = request.wrapping_add(operations);
        }
        self.time = self.time.max(time);
        if self.latest.0 != Some(id) {
            let Some(&index) = self.indices.get(&id) else { return };
            self.latest = (Some(id), index);
        }
        let is_cancelled = !self.cancelled.is_empty() && self.is_cancelled(raw, request);
        let thread = &mut self.threads[self.latest.1];
        if raw.is_async() {
            return match plain(raw, self.timebase) {
                Some(kind @ (EventKind::Gauge { .. } | EventKind::Work { .. })) => {
                    out.events.push(Event { time, thread: thread.index, kind })
                }
                kind => kind.into_iter().for_each(|kind| thread.hold(time, kind, out)),
            };
        }
        let is_paused = std::mem::replace(&mut thread.is_paused, matches!(raw, Paused {}));
        let matcher = &mut self.matchers[thread.process];
        let earlier = |age: u64| request.wrapping_sub(age).wrapping_sub(1);
        let mut is_unmatched = false;
        let kind = match raw {
            _ if is_cancelled => return,
            Send { channel, bytes } => {
                EventKind::Send(Message { request, id: matcher.send(channel), channel, bytes })
            }
            Post { pattern } => {
                matcher.post(request, pattern);
                EventKind::Post { request, pattern }
            }
            Receive { age, channel, bytes } => {
                let id = matcher.receive(earlier(age), channel, &mut out.late_ids);
                is_unmatched = id.is_none();
                EventKind::Recv(Message { request: earlier(age), id: id.flatten(), channel, bytes })
            }
            Collective { channel, group, sent, received } => {
                let (Channel { communicator, peer: root, .. }, ordinal) =
                    (channel, matcher.collective(channel));
                let call =
                    CollectiveCall { request, communicator, ordinal, root, group, sent, received };
                EventKind::Collective(call)
            }
            Complete { age } => EventKind::Complete { request: earlier(age) },
            Unsend { age, channel } => {
                matcher.cancel_send(channel);
                EventKind::CancelSend { request: earlier(age) }
            }
            Unpost { age } => {
                matcher.end_receive(earlier(age), None, &mut out.late_ids);
                EventKind::CancelRecv { request: earlier(age) }
            }
            _ if is_paused => return,
            Enter { site } if (site as usize) < self.site_count => {
                return thread.enter(time, site, out);
            }
            Exit { outcome } => return thread.leave(time, Some(outcome), out),
            Lost { records } => {
                matcher.lose_count();
                EventKind::Lost { records }
            }
            _ => match plain(raw, self.timebase) {
                Some(kind) => kind,
                None => return,
            },
        };
        if !is_paused {
            thread.emit(time, kind, out);
            if is_unmatched {
                out.unmatched.push(out.events.len() - 1);
            }
        }
    }

    /// Hands out the events that the threads have held back.
    pub fn flush(&mut self, out: &mut Batch) {
        self.threads.iter_mut().for_each(|thread| thread.release(u64::MAX, out));
    }

    /// Ends every open call, at `time` or when its thread ended.
    pub fn leave_all(&mut self, time: u64, outcome: Option<Outcome>, out: &mut Batch) {
        self.matchers.iter_mut().for_each(|matcher| matcher.give_up(&mut out.late_ids));
        for thread in &mut self.threads {
            while !thread.open.is_empty() {
                thread.leave(time.min(thread.until), outcome, out);
            }
        }
        self.flush(out);
    }

    /// Reading goes on at `tick`: this ends any gap, and enters the calls that a header lists.
    pub fn resume(&mut self, recording: &RankRecording, tick: u64, out: &mut Batch) {
        let time = self.timebase.wall_ns(tick).max(self.time);
        if std::mem::take(&mut self.is_in_gap) {
            let (min_ticks, calls) = recording.long_calls().unzip();
            let min_call_ns = min_ticks.map(|ticks| self.timebase.duration_ns(ticks));
            for thread in &mut self.threads {
                thread.emit(self.time, EventKind::Gap { until: time, min_call_ns }, out);
            }
            calls.iter().flatten().for_each(|call| self.add_long_call(call, self.time..time, out));
        }
        let Some(header) = self.header.take() else { return };
        self.take_counts(recording, &header);
        for thread in &header.threads {
            let Some(&index) = self.indices.get(&thread.thread) else { continue };
            for call in thread.open.iter().filter(|call| (call.site as usize) < self.site_count) {
                self.threads[index].enter(time, call.site, out);
                self.time = time;
            }
        }
    }

    /// For a header that the reader comes to without a gap.
    pub fn pass_header(
        &mut self,
        recording: &RankRecording,
        header: SegmentHeader,
        out: &mut Batch,
    ) {
        if self.header.is_some() {
            self.header = Some(header);
        } else if header.follows_pause {
            self.matchers.iter_mut().for_each(|matcher| matcher.give_up(&mut out.late_ids));
            self.take_counts(recording, &header);
        }
    }

    fn take_counts(&mut self, recording: &RankRecording, header: &SegmentHeader) {
        (self.next_request, self.first_request) = (header.next_operation, header.next_operation);
        let described = FxHashMap::from_iter(header.processes.iter().map(|it| (it.process, it)));
        for (process, matcher) in recording.processes.iter().zip(&mut self.matchers) {
            if let Some(counts) = described.get(&process.id) {
                matcher.resume(counts, header.next_operation);
            }
        }
    }

    fn add_long_call(&mut self, call: &LongCall, gap: Range<u64>, out: &mut Batch) {
        let Some(thread) = self.indices.get(&call.thread).map(|it| &mut self.threads[*it]) else {
            return;
        };
        let [start, end] = [call.ticks.start, call.ticks.end].map(|it| self.timebase.wall_ns(it));
        let is_inside = start < gap.end && end > gap.start && thread.time <= end.min(gap.end);
        if !is_inside || start > end || call.site as usize >= self.site_count {
            return;
        }
        thread.enter(start, call.site, out);
        if end > gap.end {
            return thread.leave(gap.end, None, out);
        }
        let (matcher, request) = (&self.matchers[thread.process], GapOperation::NO_REQUEST);
        // These two are stored before the operation that they describe.
        let (mut next_ordinal, mut is_awaited) = (None, false);
        for &raw in &call.events {
            let ordinal = next_ordinal;
            let message = |transfer, channel, bytes| {
                let id = ordinal.and_then(|ordinal| matcher.id(transfer, channel, ordinal));
                Message { request, id, channel, bytes }
            };
            let operation = match raw {
                RawEvent::Send { channel, bytes } => {
                    GapOperation::Send(message(Transfer::Send, channel, bytes))
                }
                RawEvent::Receive { channel, bytes, .. } => {
                    GapOperation::Recv(message(Transfer::Receive, channel, bytes))
                }
                RawEvent::Collective { channel, group, sent, received } => {
                    let Channel { communicator, peer: root, .. } = channel;
                    let call = CollectiveCall {
                        request,
                        communicator,
                        ordinal,
                        root,
                        group,
                        sent,
                        received,
                    };
                    GapOperation::Collective(call)
                }
                _ => {
                    match (raw, plain(raw, self.timebase)) {
                        (RawEvent::Ordinal { ordinal }, _) => next_ordinal = Some(ordinal),
                        (RawEvent::Complete { .. }, _) => is_awaited = true,
                        (_, kind) => {
                            kind.into_iter().for_each(|kind| thread.emit(start, kind, out))
                        }
                    }
                    continue;
                }
            };
            thread.emit(start, EventKind::InGap { operation, is_awaited }, out);
            (next_ordinal, is_awaited) = (None, false);
        }
        thread.leave(end, Some(call.outcome), out);
    }
}

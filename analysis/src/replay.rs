//! A part's timeline as calls that nest, and messages that have names.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use rexec_record::stored::block::Block;
use rexec_record::stored::schema::{Channel, Outcome, SegmentHeader, Transfer};
use rexec_record::stored::timeline::{self, Event};
use rustc_hash::FxHashMap;

use crate::long_calls::{LongCall, LongCalls};
use crate::messages::{MessageId, Numbering};
use crate::segments::{self, Piece};
use crate::{RankRecording, shortcut};

/// Threads are given by their place in [`RankRecording::threads`], and times are ticks. Each thread's
/// `begin` and `end` calls are balanced and in time order.
pub trait Observer {
    /// `sends` are the messages that the call starts.
    fn begin(&mut self, thread: usize, time: u64, site: u32, sends: &[MessageId]);
    /// `details` are the events inside the call itself.
    fn end(&mut self, thread: usize, time: u64, site: u32, outcome: Outcome, details: &[Event]);
    /// May come after later calls, since a message's name can depend on them.
    fn arrival(&mut self, arrival: Arrival, id: Option<MessageId>);
    fn lost(&mut self, thread: usize, time: u64, records: u64);
    /// The timeline has nothing between these times, but perhaps some [long calls](Self::thinned).
    /// Open calls have ended at the first time, and begin again at the second.
    fn gap(&mut self, from: u64, to: u64);
    /// In place of [`Self::gap`], for one that still has the calls that took at least `min_ticks`,
    /// and those that may have ended such calls on other ranks. They have no named messages.
    fn thinned(&mut self, from: u64, to: u64, _min_ticks: u64) {
        self.gap(from, to);
    }
    /// Such a call starts or completes an operation. A receive's name is wrong if its channel's
    /// receives have completed out of order, so that it is good for estimates, but not for arrows.
    fn thinned_operation(&mut self, _thread: usize, _operation: Thinned) {}
    /// An event for which [`Event::is_async`] holds. It may be out of time order.
    fn aside(&mut self, _thread: usize, _time: u64, _event: Event) {}
    /// The call that is about to begin gives a device work.
    fn launch(&mut self, _thread: usize, _time: u64, _launch: u64) {}
    /// The thread's innermost call starts an operation, whose number is unique in the part.
    fn started(&mut self, _thread: usize, _number: u64, _operation: Started) {}
    /// The thread's innermost call finds a non-blocking send or collective complete, or withdraws
    /// an operation of any kind.
    fn settled(&mut self, _thread: usize, _number: u64, _is_complete: bool) {}
    fn block_done(&mut self);
}

/// Each has its name, if that is known.
#[derive(Clone, Copy)]
pub enum Started {
    Send { id: Option<MessageId>, time: u64, channel: Channel, bytes: u64 },
    Receive,
    Collective { channel: Channel, group: u32, ordinal: Option<u64> },
}

#[derive(Clone, Copy)]
pub enum Thinned {
    Started(Started),
    Received(Option<MessageId>),
}

#[derive(Clone, Copy)]
pub struct Arrival {
    pub thread: usize,
    /// The number of the receive.
    pub operation: u64,
    /// The start and end of the call that completed the receive.
    pub call_start: u64,
    pub time: u64,
    pub channel: Channel,
    pub bytes: u64,
}

#[derive(Clone)]
struct OpenCall {
    site: u32,
    since: u64,
    first_detail: usize,
}

#[derive(Clone, Default)]
struct ThreadState {
    process: usize,
    /// When the thread ended.
    until: u64,
    time: u64,
    open: Vec<OpenCall>,
    details: Vec<Event>,
    /// The innermost call has not been announced, as more of its sends may follow.
    held: bool,
    /// The next event follows an [`Event::Unseen`].
    unseen: bool,
    sends: Vec<MessageId>,
}

#[derive(Clone)]
pub(crate) struct Replay {
    site_count: usize,
    places: FxHashMap<u32, usize>,
    /// The thread of the last event, and its place.
    latest: (Option<u32>, usize),
    threads: Vec<ThreadState>,
    numberings: Vec<Numbering<Arrival>>,
    next_operation: u64,
    withdrawn: Arc<[u64]>,
    /// The first operation since the last gap.
    first_operation: u64,
    /// The latest time read.
    time: u64,
    /// What a gap ended in, until the first event after it tells when that was.
    resuming: Option<SegmentHeader>,
    in_gap: bool,
}

pub fn replay(part: &RankRecording, observer: &mut impl Observer) -> io::Result<()> {
    replay_around(part, std::slice::from_ref(&(0..u64::MAX)), observer)
}

/// Shows at least what happens within `windows`. Outside them, calls may be missing or cut.
pub(crate) fn replay_around(
    part: &RankRecording,
    windows: &[Range<u64>],
    observer: &mut impl Observer,
) -> io::Result<()> {
    let mut replay = Replay::new(part);
    segments::read(part, windows, |piece| {
        match piece {
            Piece::Gap => {
                replay.break_off(observer);
                replay.in_gap = true;
            }
            Piece::Skip(time) => {
                replay.resume(part, time, observer);
                replay.time = replay.time.max(time);
                replay.break_off(observer);
            }
            Piece::Resume(segment_header) => replay.resuming = Some(segment_header),
            Piece::Events(block) => {
                replay.resume(part, block.header.first_tick, observer);
                replay.play(block, observer)?;
            }
            Piece::Unwanted(stretch) => {
                replay.resume(part, stretch.first().first_tick, observer);
                shortcut::pass(part, windows, stretch, &mut replay, observer)?;
            }
        }
        Ok(())
    })?;
    let end = part.checkpoint.clock.last.tick;
    replay.resume(part, end, observer);
    replay.end_all(end, Outcome::Unfinished, observer);
    Ok(())
}

impl Replay {
    fn new(part: &RankRecording) -> Self {
        let (mut threads, mut numberings) = (Vec::new(), Vec::new());
        for (index, process) in part.processes.iter().enumerate() {
            let private = u64::from(part.rank()) << 32 | u64::from(process.stored.id);
            numberings.push(Numbering::new(
                process.stored.world.unwrap_or_default().rank as i32,
                private,
            ));
            threads.extend(process.threads.iter().map(|thread| ThreadState {
                process: index,
                until: thread.until,
                ..Default::default()
            }));
        }
        let places = part.threads().enumerate().map(|(place, thread)| (thread.id, place)).collect();
        let time = part.checkpoint.clock.first.tick;
        Self {
            site_count: part.checkpoint.sites.len(),
            places,
            latest: (None, 0),
            threads,
            numberings,
            next_operation: 0,
            withdrawn: part.withdrawn_operations(),
            first_operation: 0,
            time,
            resuming: None,
            in_gap: false,
        }
    }

    pub fn time(&self) -> u64 {
        self.time
    }

    pub fn play(&mut self, block: &Block, observer: &mut impl Observer) -> io::Result<()> {
        timeline::decode(
            block,
            #[inline(always)]
            |thread, time, event| self.apply(thread, time, event, observer),
        )?;
        observer.block_done();
        Ok(())
    }

    pub fn announce_all(&mut self, observer: &mut impl Observer) {
        self.threads.iter_mut().enumerate().for_each(|(place, it)| it.announce(place, observer));
    }

    fn break_off(&mut self, observer: &mut impl Observer) {
        self.end_all(self.time, Outcome::Cut, observer);
        self.resuming = None;
    }

    fn resume(&mut self, part: &RankRecording, time: u64, observer: &mut impl Observer) {
        let time = time.max(self.time);
        if std::mem::take(&mut self.in_gap) {
            let gap = self.time..time;
            match LongCalls::of(part) {
                None => observer.gap(gap.start, gap.end),
                Some(LongCalls { min_ticks, calls }) => {
                    observer.thinned(gap.start, gap.end, min_ticks);
                    let inside = calls
                        .iter()
                        .filter(|it| it.ticks.end > gap.start && it.ticks.start < gap.end);
                    inside.for_each(|call| self.show_long_call(call, &gap, observer));
                }
            }
        }
        let Some(segment_header) = self.resuming.take() else { return };
        (self.next_operation, self.first_operation) =
            (segment_header.next_operation, segment_header.next_operation);
        let described: FxHashMap<_, _> =
            segment_header.processes.iter().map(|known| (known.process, known)).collect();
        for (process, numbering) in part.processes.iter().zip(&mut self.numberings) {
            if let Some(known) = described.get(&process.stored.id) {
                numbering.resume(known, segment_header.next_operation);
            }
        }
        for thread in &segment_header.threads {
            for call in &thread.open {
                self.apply(thread.thread, time, Event::Enter { site: call.site }, observer);
            }
        }
    }

    fn show_long_call(&mut self, call: &LongCall, gap: &Range<u64>, observer: &mut impl Observer) {
        let Some(&place) = self.places.get(&call.thread) else { return };
        let thread = &mut self.threads[place];
        let shown = call.ticks.start.max(gap.start).max(thread.time)..call.ticks.end.min(gap.end);
        if shown.start > shown.end || call.site as usize >= self.site_count {
            return;
        }
        thread.time = shown.end;
        observer.begin(place, shown.start, call.site, &[]);
        if shown.end < call.ticks.end {
            return observer.end(place, shown.end, call.site, Outcome::Cut, &[]);
        }
        let numbering = &self.numberings[thread.process];
        for &(event, ordinal) in &call.operations {
            let id = |transfer, channel| numbering.id(transfer, channel, ordinal?);
            let operation = match event {
                Event::Send { channel, bytes } => {
                    let (id, time) = (id(Transfer::Send, channel), shown.start);
                    Thinned::Started(Started::Send { id, time, channel, bytes })
                }
                Event::Collective { channel, group, .. } => {
                    Thinned::Started(Started::Collective { channel, group, ordinal })
                }
                Event::Receive { channel, .. } => Thinned::Received(id(Transfer::Receive, channel)),
                _ => continue,
            };
            observer.thinned_operation(place, operation);
        }
        observer.end(place, shown.end, call.site, call.outcome, &call.details);
    }

    /// Ends every open call, at `time` or when its thread ended.
    fn end_all(&mut self, time: u64, outcome: Outcome, observer: &mut impl Observer) {
        for numbering in &mut self.numberings {
            numbering.give_up(|arrival, id| observer.arrival(arrival, id));
        }
        for (place, thread) in self.threads.iter_mut().enumerate() {
            thread.time = thread.time.max(time.min(thread.until));
            while !thread.open.is_empty() {
                thread.end(place, outcome, observer);
            }
        }
    }

    /// Such an event is passed over, as if the call had started nothing. But an opening's counts
    /// have a send that is cancelled later.
    #[inline(always)]
    fn is_withdrawn(&self, event: Event, operation: u64) -> bool {
        let number = match event {
            Event::Send { .. } | Event::Collective { .. } => operation,
            Event::Unsend { age, .. } => operation.wrapping_sub(age).wrapping_sub(1),
            _ => return false,
        };
        number >= self.first_operation && self.withdrawn.binary_search(&number).is_ok()
    }

    #[inline(always)]
    fn apply(&mut self, id: u32, time: u64, event: Event, observer: &mut impl Observer) {
        let operation = self.next_operation;
        if matches!(event, Event::Send { .. } | Event::Post { .. } | Event::Collective { .. }) {
            self.next_operation = operation.wrapping_add(1);
        }
        self.time = self.time.max(time);
        if self.latest.0 != Some(id) {
            let Some(&place) = self.places.get(&id) else { return };
            self.latest = (Some(id), place);
        }
        let place = self.latest.1;
        if event.is_async() {
            return observer.aside(place, time, event);
        }
        if !self.withdrawn.is_empty() && self.is_withdrawn(event, operation) {
            return self.threads[place].unseen = false;
        }
        let thread = &mut self.threads[place];
        let numbering = &mut self.numberings[thread.process];
        let aged = |age: u64| operation.wrapping_sub(age).wrapping_sub(1);
        if std::mem::replace(&mut thread.unseen, matches!(event, Event::Unseen {})) || thread.unseen
        {
            return numbering.pass_over(event, operation, |it, id| observer.arrival(it, id));
        }
        thread.time = thread.time.max(time);
        match event {
            Event::Collective { channel, group, .. } => {
                let ordinal = numbering.collective(channel);
                observer.started(place, operation, Started::Collective { channel, group, ordinal });
                thread.details.extend(ordinal.map(|ordinal| Event::Ordinal { ordinal }));
            }
            Event::Enter { site } if (site as usize) < self.site_count => {
                thread.announce(place, observer);
                thread.open.push(OpenCall {
                    site,
                    since: thread.time,
                    first_detail: thread.details.len(),
                });
                thread.held = true;
                return;
            }
            Event::Exit { outcome } => return thread.end(place, outcome, observer),
            Event::Lost { records } => {
                numbering.lose_count();
                thread.announce(place, observer);
                return observer.lost(place, thread.time, records);
            }
            Event::Send { channel, bytes } => {
                let id = numbering.send(channel);
                observer.started(
                    place,
                    operation,
                    Started::Send { id, time: thread.time, channel, bytes },
                );
                thread.sends.extend(id.filter(|_| thread.held))
            }
            Event::Launch { launch } if thread.held => observer.launch(place, thread.time, launch),
            Event::Complete { age } => observer.settled(place, aged(age), true),
            Event::Unsend { age, channel } => {
                observer.settled(place, aged(age), false);
                numbering.unsend(channel);
                thread.sends.clear();
            }
            Event::Post { pattern } => {
                observer.started(place, operation, Started::Receive);
                numbering.post(operation, pattern)
            }
            Event::Unpost { age } => {
                observer.settled(place, aged(age), false);
                thread.announce(place, observer);
                numbering.settle(aged(age), None, |arrival, id| observer.arrival(arrival, id));
            }
            Event::Receive { age, channel, bytes } => {
                thread.announce(place, observer);
                let call_start = thread.open.last().map_or(thread.time, |call| call.since);
                let (operation, time) = (aged(age), thread.time);
                let arrival =
                    Arrival { thread: place, operation, call_start, time, channel, bytes };
                numbering.settle(aged(age), Some((channel, arrival)), |arrival, id| {
                    observer.arrival(arrival, id)
                });
            }
            _ => {}
        }
        if !thread.open.is_empty() {
            thread.details.push(event);
        }
    }
}

impl ThreadState {
    #[inline]
    fn announce(&mut self, place: usize, observer: &mut impl Observer) {
        if std::mem::take(&mut self.held)
            && let Some(call) = self.open.last()
        {
            observer.begin(place, call.since, call.site, &self.sends);
            self.sends.clear();
        }
    }

    #[inline]
    fn end(&mut self, place: usize, outcome: Outcome, observer: &mut impl Observer) {
        self.announce(place, observer);
        if let Some(call) = self.open.pop() {
            observer.end(place, self.time, call.site, outcome, &self.details[call.first_detail..]);
            self.details.truncate(call.first_detail);
        }
    }
}

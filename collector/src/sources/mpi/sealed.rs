//! The operations of a sealed call, which is known to have worked.
//!
//! Nothing has to be held until its end, or to be taken back, so it needs no frame. Most of a job's
//! records come through here. The results are those of [`super::operations`], which gets whatever
//! is unusual; a property test compares the two.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::{Envelope, Grouped, Record, kinds};
use rexec_record::stored::schema::{Outcome, Transfer};
use rexec_record::stored::timeline::Event;

use super::operations::{Handler, Volume};
use super::requests::key;
use super::{Mpi, NO_BYTES, NO_PATH, Operation, channel_of_arrival};
use crate::calls::{CallStack, Leaf};
use crate::definitions::Definitions;
use crate::storage::Batch;

type Words<'a> = &'a [AtomicU64];

/// Takes the first record off `$words`, if it is of this kind.
macro_rules! take {
    ($words:ident, $kind:ident) => {
        match $words.first().filter(|header| header.load(Relaxed) as u8 == kinds::$kind) {
            Some(_) => Record::decode(kinds::$kind, $words).map(
                #[inline(always)]
                |(record, rest)| {
                    $words = rest;
                    record
                },
            ),
            None => None,
        }
    };
}

/// For a row of sealed calls of one thread.
pub struct SealedHandler<'a> {
    pub mpi: &'a mut Mpi,
    pub calls: &'a mut CallStack,
    pub definitions: &'a mut Definitions,
    pub batch: Batch<'a>,
}

/// What is left of a call, for [`Handler::finish_sealed`].
pub struct Unfinished<'w> {
    call: Leaf,
    /// Of its latest event.
    time: u64,
    words: Words<'w>,
}

impl SealedHandler<'_> {
    /// `words` are the records between the call's `Enter` and `Exit`.
    #[inline(always)]
    pub fn finish<'w>(&mut self, call: Leaf, mut words: Words<'w>) -> Result<(), Unfinished<'w>> {
        if let Some(Record::Send { comm, to, bytes }) = take!(words, Send) {
            let send = self.mpi.describe(Transfer::Send, comm, to, Some(bytes), self.definitions);
            let send = self.start(call, send, Volume::default());
            words = self.leave_pending(call, send, words);
        }
        if let Some(Record::Receive { comm, from }) = take!(words, Receive) {
            let receive = self.mpi.describe(Transfer::Receive, comm, from, None, self.definitions);
            let receive = self.start(call, receive, Volume::default());
            if let Some(Record::Arrived { from, bytes }) = take!(words, Arrived) {
                self.batch.step_to(call.end);
                self.arrive(call, receive, from, bytes);
                return self.exit(call, words);
            }
            words = self.leave_pending(call, receive, words);
        }
        if words.is_empty() {
            self.batch.step_to(call.end);
            return self.exit(call, words);
        }
        if let Some(Record::Collective { comm, root, sent, received, size }) =
            take!(words, Collective)
        {
            let collective = self.mpi.describe_collective(comm, root, size, self.definitions);
            let collective = self.start(call, collective, Volume { sent, received });
            words = self.leave_pending(call, collective, words);
        }
        words = self.start_all(call, words);
        // They matter only while a call is open.
        while take!(words, Await).is_some() {}
        if words.first().is_some_and(|header| header.load(Relaxed) as u8 != kinds::Completed) {
            return Err(Unfinished { call, time: call.start, words });
        }
        self.batch.step_to(call.end);
        words = self.complete_all(call, words);
        self.exit(call, words)
    }

    #[inline(always)]
    fn push(&mut self, call: Leaf, event: Event) {
        match event {
            _ if !call.is_paused => self.batch.push(event),
            Event::Exit { .. } | Event::Complete { .. } => {}
            _ => {
                self.batch.push(Event::Paused {});
                self.batch.push(event);
            }
        }
    }

    #[inline(always)]
    fn exit<'w>(&mut self, call: Leaf, words: Words<'w>) -> Result<(), Unfinished<'w>> {
        if !words.is_empty() {
            return Err(Unfinished { call, time: call.end, words });
        }
        self.push(call, Event::Exit { outcome: Outcome::Returned });
        Ok(())
    }

    #[inline(always)]
    fn start(&mut self, call: Leaf, mut operation: Operation, volume: Volume) -> Operation {
        (operation.thread, operation.path) = (self.calls.id(), call.path().unwrap_or(NO_PATH));
        let event = self.mpi.start(&mut operation, volume, self.batch.operations);
        self.push(call, event);
        if let Some((peer, bytes)) =
            operation.traffic().filter(|_| operation.transfer != Transfer::Receive)
        {
            self.calls.count_leaf_message(call, operation.transfer, peer, bytes);
        }
        operation
    }

    #[inline(always)]
    fn leave_pending<'w>(
        &mut self,
        call: Leaf,
        operation: Operation,
        mut words: Words<'w>,
    ) -> Words<'w> {
        if let Some(Record::Request { request }) = take!(words, Request) {
            self.mpi.requests.activate(request, operation, call.end);
        }
        words
    }

    #[inline(always)]
    fn start_all<'w>(&mut self, call: Leaf, mut words: Words<'w>) -> Words<'w> {
        let mut rest = words;
        while let Some(Record::Start { request }) = take!(rest, Start)
            && let Some(persistent) = self.mpi.persistent.get(key(request))
        {
            // With a constant for the transfer, only its own code is left.
            macro_rules! start {
                ($transfer:expr) => {{
                    let operation = Operation { transfer: $transfer, ..persistent.operation };
                    let operation = self.start(call, operation, Volume::default());
                    self.mpi.requests.activate(request, operation, call.start);
                }};
            }
            match persistent.operation.transfer {
                Transfer::Send => start!(Transfer::Send),
                Transfer::Receive => start!(Transfer::Receive),
                _ => break,
            }
            words = rest;
        }
        words
    }

    #[inline(always)]
    fn complete_all<'w>(&mut self, call: Leaf, mut words: Words<'w>) -> Words<'w> {
        let mut rest = words;
        while let Some(Record::Completed { request, from, bytes, .. }) = take!(rest, Completed) {
            match self.mpi.requests.find(request) {
                Some((place, found)) if found.since <= call.start && !found.cancelling => {
                    let operation = found.operation;
                    match operation.transfer {
                        Transfer::Receive if operation.bytes == NO_BYTES => {
                            self.arrive(call, operation, from, bytes)
                        }
                        Transfer::Send | Transfer::Collective => {
                            let age = self.batch.operations.age_of(operation.number);
                            self.push(call, Event::Complete { age });
                        }
                        _ => break,
                    }
                    self.mpi.requests.remove_at(place);
                }
                None if !self.mpi.requests.has_displaced() => self.mpi.requests.unlisted -= 1,
                _ => break,
            }
            words = rest;
        }
        words
    }

    #[inline(always)]
    fn arrive(&mut self, call: Leaf, receive: Operation, from: Envelope, bytes: u64) {
        let channel = channel_of_arrival(receive.channel, receive.group, from, self.definitions);
        self.mpi.counts.add(Transfer::Receive, channel);
        self.calls.count_leaf_message(call, Transfer::Receive, channel.peer, bytes);
        let age = self.batch.operations.age_of(receive.number);
        self.push(call, Event::Receive { age, channel, bytes });
    }
}

impl Handler<'_> {
    #[cold]
    #[inline(never)]
    pub fn finish_sealed(mut self, Unfinished { call, time, mut words }: Unfinished) {
        self.calls.push_leaf(call, time);
        while let Some(header) = words.first().map(|header| header.load(Relaxed))
            && let Some((record, rest)) =
                Record::decode(header as u8, words).filter(|it| it.0.is_operation())
            && let Grouped::Mpi(record) = record.grouped()
        {
            self.calls.advance_to(Record::time_in(header, call.start).min(call.end));
            self.apply(record);
            words = rest;
        }
        self.settle(Outcome::Returned);
        if !words.is_empty() {
            self.mpi.lossy = true;
            self.calls.lose(1, self.shared);
        }
        self.calls.pop_leaf(call, self.shared);
    }
}

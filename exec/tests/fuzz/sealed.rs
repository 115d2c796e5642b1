//! Sealing a call only makes it cheaper: the recording is the same.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use rexec_analysis::{Job, Progress};
use rexec_record::live::{Envelope, Record, SealedCall};
use rexec_record::sources::FunctionId;
use rexec_record::stored::block::{Block, Kind};
use rexec_record::stored::schema::{self, Origin, Outcome};
use rexec_record::stored::timeline::{self, ANY, Event};

use crate::each_seed;
use crate::program::record;

const CALLS: usize = 600;
const MAX_STEP: u64 = 300;

/// The records before the real function, and those after it. Handles are few, so that they are
/// given out again while they are in use, or completed when they are not.
fn any_call(dice: &mut Rng) -> (Vec<Record>, Vec<Record>) {
    use Record::*;
    let mut envelope = |low| Envelope { peer: dice.i32(low..3), tag: dice.i32(low..3) };
    let (to, from, source) = (envelope(0), envelope(ANY), envelope(0));
    let (comm, bytes) = (dice.u64(..3), dice.u64(..1 << 22) >> dice.u32(..22));
    let (request, count) = (dice.u64(..12), dice.u8(..5));
    let requests = Vec::from_iter((0..count).map(|_| dice.u64(..12)));
    let (send, receive) = (Send { comm, to, bytes }, Receive { comm, from });
    let collective = Collective { comm, root: from.peer, sent: bytes, received: 8, size: Some(8) };
    let (arrived, pending) = (Arrived { from: source, bytes }, Request { request });
    let completed = |&request| Completed { request, from: source, bytes, cancelled: count == 1 };
    let each = |record: &dyn Fn(u64) -> Record| requests.iter().map(|it| record(*it)).collect();
    match dice.u8(..16) {
        0 => (vec![send], vec![]),
        1 => (vec![receive], vec![arrived]),
        2 => (vec![send, receive], vec![arrived]),
        3 => (vec![send, receive], vec![pending]),
        4 => (vec![send], vec![pending]),
        5 | 6 => (vec![receive], vec![pending]),
        7 => (vec![collective], vec![]),
        8 => (vec![collective], vec![pending]),
        9 => (vec![], vec![PersistentSend { request, comm, to, bytes }]),
        10 => (vec![], vec![PersistentReceive { request, comm, from }]),
        11 => (each(&|request| Start { request }), vec![]),
        12 => (vec![Cancel { request }], vec![]),
        _ => (each(&|request| Await { request }), requests.iter().map(completed).collect()),
    }
}

/// The events with their times from the start, the totals, and the counts of messages.
type Recording = (Vec<(u64, Event)>, Vec<schema::Path>, Option<Box<schema::MessageCounts>>);

fn play(mut dice: Rng, run: &Path, seals: bool) -> Recording {
    let mut first = 0;
    record(run, false, |rings, now| {
        first = now();
        let (ring, mut time) = (&rings[0], first);
        let write = |time, records: &[Record]| {
            assert!(records.iter().all(|record| ring.try_push(&record.encode(time))))
        };
        write(time, &[Record::ThreadStart { tid: 1, origin: Origin::Main, created: time }]);
        write(time, &[Record::World { world: 0, comm_self: 1, rank: 0, size: 3 }]);
        write(time, &[Record::Enter { function: FunctionId::main, code: 1, frame: 100 }]);
        for _ in 0..CALLS {
            let ((before, after), start) = (any_call(&mut dice), ring.head());
            let (function, frame) = (FunctionId::MPI_Sendrecv, 50);
            time += dice.u64(..MAX_STEP);
            write(time, &[Record::Enter { function, code: dice.u64(..3), frame }]);
            write(time, &before);
            time += dice.u64(..MAX_STEP);
            write(time, &after);
            write(time, &[Record::Exit { outcome: Outcome::Returned, frame }]);
            if seals && before.iter().chain(&after).all(|record| record.is_operation()) {
                ring.amend(start, SealedCall::seal(function, ring.head() - start));
            }
        }
        write(time, &[Record::Exit { outcome: Outcome::Returned, frame: 100 }]);
        while now() <= time {}
    });

    let (file, mut events) = (fs::read(run.join("rank.0/timeline.0")).unwrap(), Vec::new());
    let mut blocks = &file[..];
    while let Some(block) = Block::read(&mut blocks).unwrap() {
        if block.header.kind == Kind::Events {
            timeline::decode(&block, |_, time, event| events.push((time - first, event))).unwrap();
        }
    }
    events.retain(|(_, event)| !event.is_async());
    let job = Job::open(run, Progress::NONE).unwrap();
    let (part, process) = job.processes().next().unwrap();
    (events, part.threads().next().unwrap().paths.clone(), process.message_counts.clone())
}

#[test]
fn sealed_calls_are_recorded_like_any_others() {
    each_seed(40, |dice, run| {
        let [plain, sealed] =
            [false, true].map(|seals| play(dice.clone(), &run.join(seals.to_string()), seals));
        assert!(plain.0.len() > 2 * CALLS && plain.2.is_some());
        plain.0.iter().zip(&sealed.0).for_each(|(plain, sealed)| assert_eq!(plain, sealed));
        assert_eq!(plain, sealed);
        true
    });
}

//! A real collector, with this process as a program that writes well-formed nonsense to its rings.

use std::path::Path;
use std::sync::atomic::AtomicU64;

use fastrand::Rng;
use rexec_collector::{Collector, Config};
use rexec_record::functions::{FUNCTIONS, FunctionId, Source};
use rexec_record::live::handshake::{self, Request};
use rexec_record::live::ring::{Bookmark, Consumer, HEADER_WORDS, Producer, Ring};
use rexec_record::live::{Hub, Mapping, Phase, Plan, Record, Trigger};
use rexec_record::stored::schema::{Launch, Origin, Outcome};

use crate::{awkward_number, each_seed, export_all};

fn any_record(dice: &mut Rng) -> Record {
    let memory: [AtomicU64; HEADER_WORDS + 16] = Default::default();
    let ring = Ring::new(&memory).unwrap();
    let mut words = [0; 8].map(|_| awkward_number(dice));
    words[0] = dice.u64(..96);
    assert!(Producer::new(ring).try_push(&words));
    Record::decode(&mut Consumer::new(ring, Bookmark::default()))
        .unwrap_or_else(|| any_record(dice))
}

fn any_call(dice: &mut Rng) -> Vec<Record> {
    let function = FunctionId(dice.u16(..FUNCTIONS.len() as u16));
    let (code, frame) = (awkward_number(dice), dice.u64(1..4));
    let mut call = vec![Record::Enter { function, code, frame }];
    call.extend((0..dice.u8(..5)).map(|_| any_record(dice)));
    call.push(Record::Exit { outcome: Outcome::try_from(dice.i32(0..3)).unwrap(), frame });
    call
}

fn play_program(address: &[u8], dice: &mut Rng) {
    let (grant, memory) = handshake::ask(address, Request::Attach).unwrap();
    let chunk = Mapping::open(memory.chunk, grant.chunk.bytes()).unwrap();
    let rings: Vec<_> = grant.chunk.lanes(&chunk).map(|lane| Producer::new(lane.main)).collect();
    let write =
        |lane: usize, record: Record| rings[lane].try_push(&record.encode(grant.clock.now()));
    write(0, Record::ThreadStart { tid: 1, origin: Origin::Main, created: 0 });
    write(0, Record::World { world: 0, comm_self: 1, rank: 0, size: 3 });
    // Few, so that they repeat: the collector has a short cut for that.
    let calls: Vec<_> = (0..dice.u8(1..60)).map(|_| any_call(dice)).collect();
    for _ in 0..300 {
        let lane = usize::from(dice.u8(..8) == 0);
        dice.choice(&calls).unwrap().iter().for_each(|record| _ = write(lane, *record));
        match dice.u16(..1000) {
            0 => _ = rings[lane].try_push(&[dice.u64(..), dice.u64(..)]),
            ..100 => _ = write(lane, any_record(dice)),
            _ => {}
        }
    }
    Mapping::open(memory.hub, size_of::<Hub>()).unwrap().hub().enter(Phase::Exiting);
}

fn collect(dice: &mut Rng, run: &Path) -> bool {
    let (pid, every_allocation, folder) = (std::process::id(), dice.bool(), run.join("rank.0"));
    std::fs::create_dir(&folder).unwrap();
    let plan = Plan {
        sources: Source::ALL.into_iter().collect(),
        trigger: Trigger::CpuTimer,
        period: 1000,
        every_allocation,
        python_frames: true,
        metrics: Default::default(),
    };
    let config = Config {
        folder,
        launched_pid: pid,
        plan,
        ring_bytes: 1 << 18,
        timeline_bytes: Some(1 << 20),
        rank_in: |_| None,
        patcher: None,
        window: None,
        spool: None,
    };
    let address = format!("rexec-fuzz-{pid}-{}", dice.u64(..));
    let listener = handshake::listen(address.as_bytes()).unwrap();
    let collector = Collector::start(config, listener).unwrap();
    play_program(address.as_bytes(), dice);
    let launch = Launch { pid, traced: true, every_allocation, ..Default::default() };
    collector.run(&launch).0.unwrap();
    export_all(run)
}

#[test]
fn nonsense_in_the_rings_does_no_harm() {
    assert_eq!(each_seed(150, collect), 1.0);
}

//! Well-formed nonsense in a real collector's rings.

use std::path::Path;
use std::sync::atomic::AtomicU64;

use fastrand::Rng;
use rexec_record::live::ring::{MAX_RECORD_WORDS, Producer};
use rexec_record::live::{Record, SealedCall, UntimedCall, kinds};
use rexec_record::sources::{FUNCTIONS, FunctionId};
use rexec_record::stored::schema::{Origin, Outcome};

use crate::program::record;
use crate::{awkward_number, each_seed, export_all};

fn any_record(dice: &mut Rng) -> Record {
    let words = [0; MAX_RECORD_WORDS].map(|_| AtomicU64::new(awkward_number(dice)));
    Record::decode(dice.u8(kinds::ALL), &words).unwrap().0
}

fn any_call(dice: &mut Rng) -> Vec<Record> {
    let function = FunctionId(dice.u16(..FUNCTIONS.len() as u16));
    let (code, frame) = (awkward_number(dice), dice.u64(1..4));
    let mut call = vec![Record::Enter { function, code, frame }];
    call.extend((0..dice.u8(..5)).map(|_| any_record(dice)));
    call.push(Record::Exit { outcome: Outcome::try_from(dice.i32(0..3)).unwrap(), frame });
    call
}

fn play(rings: &[Producer], now: &dyn Fn() -> u64, dice: &mut Rng) {
    let write = |slot: usize, record: Record| rings[slot].try_push(&record.encode(now()));
    write(0, Record::ThreadStart { tid: 1, origin: Origin::Main, created: 0 });
    write(0, Record::World { world: 0, comm_self: 1, rank: 0, size: 3 });
    write(0, Record::Enter { function: FunctionId::main, code: 1, frame: 100 });
    // Few, so that they repeat: a call from a known site takes another way.
    let calls: Vec<_> = (0..dice.u8(1..60)).map(|_| any_call(dice)).collect();
    for _ in 0..300 {
        let slot = usize::from(dice.u8(..8) == 0);
        let (ring, call) = (&rings[slot], dice.choice(&calls).unwrap());
        let start = ring.head();
        call.iter().for_each(|record| _ = write(slot, *record));
        if let (Record::Enter { function, .. }, true) = (call[0], dice.bool()) {
            let words = if dice.u8(..50) == 0 { dice.u64(..40) } else { ring.head() - start };
            ring.amend(start, SealedCall::seal(function, words));
        }
        match dice.u16(..1000) {
            0 => _ = ring.try_push(&[dice.u64(..), dice.u64(..)]),
            ..100 => _ = write(slot, any_record(dice)),
            ..200 => _ = ring.try_push(&[UntimedCall::new(dice.u8(..), awkward_number(dice)).0]),
            _ => {}
        }
    }
}

fn collect(dice: &mut Rng, run: &Path) -> bool {
    record(run, dice.bool(), |rings, now| play(rings, now, dice));
    export_all(run)
}

#[test]
fn nonsense_in_the_rings_does_no_harm() {
    assert_eq!(each_seed(80, collect), 1.0);
}

//! The records about the program's own code, and what it says about itself.

use rexec_record::live::{NameKey, Record};
use rexec_record::stored::schema::{Annotations, Counter, Fact, Imbalance, Line};
use rexec_record::stored::timeline::Event;

use crate::Shared;
use crate::addresses::Addresses;
use crate::mpi::Mpi;
use crate::thread::{Kind, Thread};

/// Each profile has them all on one line, and pprof's buffer for that is 64 KiB.
const MOST_METADATA_BYTES: usize = 32 << 10;
/// What XML puts around a fact.
const BYTES_AROUND_FACT: usize = 51;

/// A process's part.
#[derive(Default)]
pub struct OwnCode {
    pub stored: Option<Box<Annotations>>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

impl OwnCode {
    #[inline(never)]
    pub fn apply(
        &mut self,
        thread: &mut Thread,
        record: Record,
        addresses: &mut Addresses,
        mpi: &mut Mpi,
        shared: &mut Shared,
    ) {
        match record {
            Record::Landed { stack } => thread.land(stack, mpi, shared),
            Record::HookEnter { code, stack } => {
                // clang calls no hook as an exception passes.
                thread.land(stack, mpi, shared);
                thread.enter_hooked(code, stack, addresses, shared)
            }
            Record::HookExit { code } => thread.exit_hooked(code, mpi, shared),
            Record::RangePush { name, domain, is_hidden } => {
                thread.open_range(Kind::Range, domain, name, is_hidden, shared)
            }
            Record::RangePop { domain } => _ = thread.close_range(Kind::Range, domain, mpi, shared),
            Record::RegionBegin { name, is_hidden } => {
                thread.open_range(Kind::Region, name.0, name, is_hidden, shared)
            }
            Record::RegionEnd { name, is_forked } => {
                let imbalance = thread.close_range(Kind::Region, name.0, mpi, shared);
                let imbalance = imbalance.filter(|it| !(is_forked && *it == Imbalance::NeverBegun));
                let names = &mut shared.definitions.names;
                thread.ranges.imbalances.extend(imbalance.map(|it| (it, names.number(name))));
            }
            Record::Count { name, bits } => count(thread, name, bits, shared),
            Record::Fact { key_bytes } => {
                let both = thread.resources.take_text(false);
                let (key, value) = both.split_at(both.len().min(key_bytes as usize));
                self.set(Fact { key: text(key), value: text(value) });
            }
            Record::Script { key, line, name_bytes, file_bytes, is_aside } => {
                let all = thread.resources.take_text(is_aside);
                let (rest, file) = all.split_at(all.len().saturating_sub(file_bytes as usize));
                let name = &rest[rest.len().saturating_sub(name_bytes as usize)..];
                let line = Line { function: text(name), file: text(file), number: line };
                shared.definitions.scripts.define(key, line);
            }
            Record::ParallelBegin { team, is_master } => {
                thread.join_team(team, is_master, addresses, mpi, shared)
            }
            Record::WaitBegin { function, code } => {
                thread.begin_wait(function, code, addresses, shared)
            }
            Record::WaitEnd {} => thread.end_wait(&mut shared.timeline),
            Record::TaskBegin { code, is_resumed } => {
                thread.begin_task(code, is_resumed, addresses, shared)
            }
            Record::TaskEnd {} => thread.end_task(mpi, shared),
            _ => {}
        }
        self.take_imbalances(thread);
    }

    pub fn take_imbalances(&mut self, thread: &mut Thread) {
        for (imbalance, name) in thread.ranges.imbalances.drain(..) {
            let stored = self.stored.get_or_insert_default();
            if stored.imbalance_count == 0 {
                (stored.imbalance, stored.unbalanced_name) = (imbalance.into(), name);
            }
            stored.imbalance_count += 1;
        }
    }

    fn set(&mut self, fact: Fact) {
        let stored = self.stored.get_or_insert_default();
        stored.metadata.retain(|it| it.key != fact.key);
        // An escape takes up to six bytes.
        let escaped = |text: &str| {
            text.bytes()
                .map(|it| if it < b' ' || b"&<>\"#".contains(&it) { 6 } else { 1 })
                .sum::<usize>()
        };
        let bytes = |it: &Fact| BYTES_AROUND_FACT + escaped(&it.key) + escaped(&it.value);
        match stored.metadata.iter().chain([&fact]).map(bytes).sum() {
            0..=MOST_METADATA_BYTES => stored.metadata.push(fact),
            _ => stored.metadata_left_out += 1,
        }
    }
}

fn count(thread: &mut Thread, name: NameKey, bits: u64, shared: &mut Shared) {
    let name = shared.definitions.names.number(name);
    let (counter, counters) = (Counter::of(name, f64::from_bits(bits)), thread.counters());
    match counters.binary_search_by_key(&name, |it| it.name) {
        Ok(place) => counters[place].merge(&counter),
        Err(place) => counters.insert(place, counter),
    }
    shared.timeline.push(thread.id(), thread.time(), Event::Count { name, bits });
}

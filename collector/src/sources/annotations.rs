//! What a program says about itself: regions, counters and metadata.

use rexec_record::live::{AnnotationRecord, NameKey};
use rexec_record::stored::schema::{self, Counter, Imbalance, KeyValue};
use rexec_record::stored::timeline::Event;

use super::text::{Texts, lossy};
use crate::calls::{CallStack, Kind, Scope};
use crate::shared::Shared;

/// Each profile has them all on one line, and pprof's buffer for that is 64 KiB.
const MAX_METADATA_BYTES: usize = 32 << 10;
/// What XML puts around an entry.
const BYTES_AROUND_ENTRY: usize = 51;

/// A process's part.
#[derive(Default)]
pub struct Annotations {
    pub stored: Option<Box<schema::Annotations>>,
}

impl Annotations {
    pub fn apply(
        &mut self,
        calls: &mut CallStack,
        texts: &mut Texts,
        record: AnnotationRecord,
        scope: &mut Scope,
    ) {
        use AnnotationRecord::*;
        match record {
            RangePush { name, domain, is_hidden } => {
                calls.open_range(Kind::Range, domain, name, is_hidden, scope.shared)
            }
            RangePop { domain } => _ = calls.close_range(Kind::Range, domain, scope),
            RegionBegin { name, is_hidden } => {
                calls.open_range(Kind::Region, name.0, name, is_hidden, scope.shared)
            }
            RegionEnd { name, is_forked } => {
                let imbalance = calls.close_range(Kind::Region, name.0, scope);
                let imbalance = imbalance.filter(|it| !(is_forked && *it == Imbalance::NeverBegun));
                let names = &mut scope.shared.definitions.names;
                calls.ranges.imbalances.extend(imbalance.map(|it| (it, names.number(name))));
            }
            Count { name, bits } => count(calls, name, bits, scope.shared),
            Metadata { key_bytes } => self.add_metadata(&texts.take(false), key_bytes),
        }
        self.take_imbalances(calls);
    }

    pub fn take_imbalances(&mut self, calls: &mut CallStack) {
        for (imbalance, name) in calls.ranges.imbalances.drain(..) {
            let stored = self.stored.get_or_insert_default();
            if stored.imbalance_count == 0 {
                (stored.imbalance, stored.unbalanced_name) = (imbalance.into(), name);
            }
            stored.imbalance_count += 1;
        }
    }

    /// `both` is a key of so many bytes, and its value.
    fn add_metadata(&mut self, both: &[u8], key_bytes: u32) {
        let (key, value) = both.split_at(both.len().min(key_bytes as usize));
        let entry = KeyValue { key: lossy(key), value: lossy(value) }.masked();
        let stored = self.stored.get_or_insert_default();
        stored.metadata.retain(|it| it.key != entry.key);
        // An escape takes up to six bytes.
        let escaped = |text: &str| {
            text.bytes()
                .map(|it| if it < b' ' || b"&<>\"#".contains(&it) { 6 } else { 1 })
                .sum::<usize>()
        };
        let bytes = |it: &KeyValue| BYTES_AROUND_ENTRY + escaped(&it.key) + escaped(&it.value);
        match stored.metadata.iter().chain([&entry]).map(bytes).sum() {
            0..=MAX_METADATA_BYTES => stored.metadata.push(entry),
            _ => stored.metadata_left_out += 1,
        }
    }
}

fn count(calls: &mut CallStack, name: NameKey, bits: u64, shared: &mut Shared) {
    let name = shared.definitions.names.number(name);
    let (counter, counters) = (Counter::of(name, f64::from_bits(bits)), &mut calls.stored.counters);
    match counters.binary_search_by_key(&name, |it| it.name) {
        Ok(place) => counters[place].merge(&counter),
        Err(place) => counters.insert(place, counter),
    }
    shared.timeline.push(calls.id(), calls.time(), Event::Count { name, bits });
}

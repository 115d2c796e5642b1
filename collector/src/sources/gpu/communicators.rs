//! NCCL's and RCCL's communicators: an id that all members share, and their collectives so far.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use rexec_record::stored::schema::{NcclComm, NcclSeries, NcclSignature};
use rustc_hash::{FxBuildHasher, FxHashMap};

const MAX_COMMUNICATORS: usize = 4096;
/// Of one communicator, and of all in a checkpoint.
const MAX_SERIES: usize = 64;
const MAX_ALL_SERIES: usize = 2 * MAX_COMMUNICATORS;

#[derive(Default)]
pub struct Communicator {
    /// It lacks `recent`.
    pub stored: NcclComm,
    recent: VecDeque<NcclSeries>,
    /// How many it has given rise to: by all members together, and for each seed by only some.
    children: FxHashMap<Option<u64>, u64>,
}

impl Communicator {
    /// Returns its ordinal.
    pub fn count(&mut self, site: Option<u32>, signature: NcclSignature) -> u64 {
        self.stored.collectives += 1;
        let ordinal = self.stored.collectives;
        match self.recent.back_mut() {
            Some(series) if (series.site, series.signature) == (site, signature) => {
                series.last = ordinal
            }
            _ => {
                self.recent.push_back(NcclSeries { first: ordinal, last: ordinal, site, signature })
            }
        }
        if self.recent.len() > MAX_SERIES {
            self.recent.pop_front();
        }
        ordinal
    }

    pub fn uncount(&mut self) {
        self.stored.collectives = self.stored.collectives.saturating_sub(1);
        let last = self.stored.collectives;
        let shortened = self.recent.pop_back().map(|series| NcclSeries { last, ..series });
        self.recent.extend(shortened.filter(|series| series.first <= last));
    }
}

/// By handle.
#[derive(Default)]
pub struct Communicators(FxHashMap<u64, Communicator>);

impl Communicators {
    /// One that was not seen to be made has no id. `None` if there are too many.
    pub fn get(&mut self, handle: u64) -> Option<&mut Communicator> {
        let has_room = self.0.len() < MAX_COMMUNICATORS || self.0.contains_key(&handle);
        has_room.then(|| self.0.entry(handle).or_default())
    }

    pub fn make(&mut self, handle: u64, id: u64, device: Option<u32>) {
        if let Some(made) = self.get(handle) {
            let stored = NcclComm { id, device, ..NcclComm::default() };
            *made = Communicator { stored, ..Communicator::default() };
        }
    }

    pub fn derive(&mut self, parent: u64, handle: u64, seed: u64, is_by_all: bool) {
        let Some(Communicator { stored, children, .. }) = self.get(parent) else { return };
        let ordinal = children.entry((!is_by_all).then_some(seed)).or_default();
        *ordinal += 1;
        let id = FxBuildHasher.hash_one((stored.id, *ordinal, seed, is_by_all));
        let (id, device) = (if stored.id == 0 { 0 } else { id }, stored.device);
        // A rank that asks for no colour gets no communicator.
        if handle != 0 {
            self.make(handle, id, device);
        }
    }

    /// The program may have reused the variable in which the handle was awaited, so a handle that
    /// is known already keeps its meaning.
    pub fn rename(&mut self, provisional: u64, handle: u64) {
        if let Some(made) = self.0.remove(&provisional) {
            self.0.entry(handle).or_insert(made);
        }
    }

    pub fn end(&mut self, handle: u64) {
        self.0.remove(&handle);
    }

    pub fn snapshot(&self) -> Vec<NcclComm> {
        let kept = MAX_ALL_SERIES / self.0.len().max(1);
        let store = |it: &Communicator| {
            let recent = it.recent.iter().skip(it.recent.len().saturating_sub(kept));
            NcclComm { recent: recent.copied().collect(), ..it.stored.clone() }
        };
        self.0.values().filter(|it| it.stored.id != 0).map(store).collect()
    }
}

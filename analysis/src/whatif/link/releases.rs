//! The releases that waits may still need, each in a register.

use rustc_hash::FxHashMap;

use crate::dependencies::Key;
use crate::whatif::program::Register;
use crate::whatif::steps::{Act, TrackId};

/// More keys than these, and a few for each track, are of operations that never end.
const MAX_KEYS: usize = 1 << 18;
const KEYS_PER_TRACK: usize = 64;

#[derive(Clone, Copy)]
pub struct Release {
    pub register: Register,
    pub track: TrackId,
    /// As recorded. Of the latest, where several are merged.
    pub time: u64,
}

/// What is known under one key.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    /// Their meaning depends on what the key stands for.
    pub releases: [Option<Release>; 4],
    /// A message's bytes, or a collective's size.
    pub amount: u64,
    /// How a message was sent.
    pub send: Act,
    /// For a message, whether its send and its receive have ended.
    pub has_ended: [bool; 2],
    pub arrived: u32,
    pub left: u32,
    /// The sum of the members' loads in the next phase, and how many have given theirs.
    pub loads: (f64, u32),
    /// When it was last used.
    touched: u64,
}

#[derive(Default)]
pub struct Registers {
    pub count: Register,
    free: Vec<Register>,
    /// The wait that is being linked may still read these.
    retired: Vec<Register>,
}

impl Registers {
    #[inline]
    pub fn allocate(&mut self) -> Register {
        self.free.pop().unwrap_or_else(|| {
            self.count += 1;
            self.count - 1
        })
    }

    /// No instruction that is still to come reads the registers of removed keys.
    #[inline]
    pub fn recycle(&mut self) {
        self.free.append(&mut self.retired);
    }
}

pub struct Releases {
    entries: FxHashMap<Key, Entry>,
    max_keys: usize,
    pub registers: Registers,
}

impl Releases {
    pub fn new(tracks: usize) -> Self {
        Self {
            entries: FxHashMap::default(),
            max_keys: MAX_KEYS + KEYS_PER_TRACK * tracks,
            registers: Registers { count: tracks as Register, ..Registers::default() },
        }
    }

    #[inline]
    pub fn entry_and_registers(&mut self, key: Key, now: u64) -> (&mut Entry, &mut Registers) {
        if self.entries.len() > self.max_keys {
            self.forget_older_half();
        }
        let entry = self.entries.entry(key).or_default();
        entry.touched = now;
        (entry, &mut self.registers)
    }

    #[inline]
    pub fn entry(&mut self, key: Key, now: u64) -> &mut Entry {
        self.entry_and_registers(key, now).0
    }

    #[inline]
    pub fn get(&mut self, key: Key) -> Option<&mut Entry> {
        self.entries.get_mut(&key)
    }

    #[inline]
    pub fn remove(&mut self, key: Key) {
        if let Some(Entry { releases, .. }) = self.entries.remove(&key) {
            self.registers.retired.extend(releases.iter().flatten().map(|it| it.register));
        }
    }

    #[cold]
    fn forget_older_half(&mut self) {
        let mut keys = Vec::from_iter(self.entries.iter().map(|(key, it)| (it.touched, *key)));
        let (older, ..) = keys.select_nth_unstable(self.max_keys / 2);
        older.iter().for_each(|(_, key)| self.remove(*key));
    }
}

//! Knowing a call by its words.

use std::hash::Hasher;

use rexec_record::live::Record;
use rexec_record::live::ring::Consumer;
use rustc_hash::FxHasher;

use crate::mpi;
use crate::wide::Registers;

const MOST_WORDS: usize = 20;
/// Nearly all calls are shorter.
pub const USUAL_WORDS: usize = 16;

/// A call that has none inside it, as it stands in the ring.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub struct Shape {
    words: [u64; MOST_WORDS],
    /// The bits of each word that are the call's, and are not time.
    masks: [u64; MOST_WORDS],
    pub length: usize,
    /// Where the `Exit` starts.
    pub exit: usize,
    /// The path and the frame of the call around it.
    pub outer: (u32, u64),
    pub hash: u64,
}

impl Shape {
    pub fn read(mut ring: Consumer, outer: (u32, u64)) -> Option<(Self, Record)> {
        let straight = ring.straight();
        let (mut words, mut masks) = ([0; MOST_WORDS], [u64::MAX; MOST_WORDS]);
        let (mut length, enter) = (0, Record::decode(&mut { ring })?);
        let exit = loop {
            let (before, start) = (ring.available(), length);
            let record = Record::decode(&mut ring)?;
            *masks.get_mut(start)? = Record::KIND_MASK;
            length += before - ring.available();
            match (record, enter) {
                (Record::Exit { frame, .. }, Record::Enter { frame: entered, .. })
                    if frame == entered =>
                {
                    break start;
                }
                (Record::Object { .. } | Record::Holder { .. }, _) => {}
                _ if start == 0 || mpi::is_repeatable(record) => {}
                _ => return None,
            }
        };
        let mut hasher = FxHasher::with_seed(outer.0 as usize ^ outer.1 as usize);
        masks.get_mut(length..)?.fill(0);
        for (index, word) in straight.get(..length)?.iter().enumerate() {
            words[index] = word & masks[index];
            hasher.write_u64(words[index]);
        }
        Some((Self { words, masks, length, exit, outer, hash: hasher.finish() }, enter))
    }

    #[inline(always)]
    pub fn starts(&self, words: &[u64; MOST_WORDS], registers: Registers) -> bool {
        let all = [words, &self.masks, &self.words];
        let [Some(a), Some(b), Some(c)] =
            [all[0].first_chunk(), all[1].first_chunk(), all[2].first_chunk()]
        else {
            return false;
        };
        registers.match_masked::<USUAL_WORDS>([a, b, c])
            && (self.length <= USUAL_WORDS || registers.match_masked(all))
    }
}

//! The names of kernels and ranges, which a process tells once and then refers to by a key.

use rexec_record::live::NameKey;
use rustc_hash::FxHashMap;

/// Every checkpoint holds them all. Any further ones are counted under one name.
const MAX_KERNELS: usize = 16 << 10;
const MAX_RANGES: usize = 4 << 10;

#[derive(Default)]
pub struct Names {
    pub stored: Vec<String>,
    numbers: FxHashMap<NameKey, u32>,
    /// Of kernels and of ranges, apart so that a name for each iteration crowds out no kernel.
    counts: [usize; 2],
    others: Option<u32>,
}

impl Names {
    pub fn define(&mut self, key: NameKey, text: &[u8], is_range: bool) {
        let count = &mut self.counts[usize::from(is_range)];
        if *count < if is_range { MAX_RANGES } else { MAX_KERNELS } {
            self.numbers.entry(key).or_insert_with(|| {
                *count += 1;
                self.stored.push(String::from_utf8_lossy(text).into());
                self.stored.len() as u32 - 1
            });
        }
    }

    pub fn number(&mut self, key: NameKey) -> u32 {
        self.numbers.get(&key).copied().unwrap_or_else(|| {
            *self.others.get_or_insert_with(|| {
                self.stored.push("[other names]".into());
                self.stored.len() as u32 - 1
            })
        })
    }
}

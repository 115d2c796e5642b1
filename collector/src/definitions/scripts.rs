//! The lines of Python that stacks and calls refer to by a key.

use rexec_record::stored::schema::{Code, Line};
use rustc_hash::FxHashMap;

/// Further ones have no names.
const MAX_KEYS: usize = 1 << 19;

#[derive(Default)]
pub struct Scripts {
    by_key: FxHashMap<u64, u32>,
    numbers: FxHashMap<Line, u32>,
    /// Yet to be written.
    pub fresh: Vec<Line>,
}

impl Scripts {
    pub fn define(&mut self, key: u64, line: Line) {
        if self.by_key.len() < MAX_KEYS {
            let next = self.numbers.len() as u32;
            let number = *self.numbers.entry(line).or_insert_with_key(|line| {
                self.fresh.push(line.clone());
                next
            });
            self.by_key.insert(key, number);
        }
    }

    pub fn locate(&self, key: u64) -> Code {
        Code::of_script(self.by_key.get(&key).copied().unwrap_or(u32::MAX))
    }
}

//! Names, which come in pieces before the record that they belong to.

use rexec_record::live::TextRecord;
use rexec_record::stored::schema::Line;

use crate::definitions::Definitions;

const MAX_NAME_BYTES: usize = 4096;

/// A thread's own, and a sample's.
#[derive(Default)]
pub struct Texts([Vec<u8>; 2]);

pub fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

impl Texts {
    pub fn apply(&mut self, record: TextRecord, definitions: &mut Definitions) {
        match record {
            TextRecord::Text { is_async, a, b, c, d, e, f } => {
                self.add(is_async, [a, b, c, d, e, f])
            }
            TextRecord::Name { key, is_range } => {
                definitions.names.define(key, &self.take(false), is_range)
            }
            TextRecord::Script { key, line, name_bytes, file_bytes, is_async } => {
                let line = self.take_line(is_async, line, [name_bytes, file_bytes]);
                definitions.scripts.define(key, line);
            }
        }
    }

    fn add(&mut self, is_async: bool, words: [u64; 6]) {
        let text = &mut self.0[usize::from(is_async)];
        text.extend(words.into_iter().flat_map(u64::to_le_bytes).take_while(|byte| *byte != 0));
        match is_async {
            // A full ring leaves stray pieces, which come first.
            true => drop(text.drain(..text.len().saturating_sub(MAX_NAME_BYTES))),
            false => text.truncate(MAX_NAME_BYTES),
        }
    }

    pub fn take(&mut self, is_async: bool) -> Vec<u8> {
        std::mem::take(&mut self.0[usize::from(is_async)])
    }

    /// The text ends in a function's name and its file's, of these lengths.
    fn take_line(&mut self, is_async: bool, number: u32, [name, file]: [u32; 2]) -> Line {
        let all = self.take(is_async);
        let (rest, file) = all.split_at(all.len().saturating_sub(file as usize));
        let name = &rest[rest.len().saturating_sub(name as usize)..];
        Line { function: lossy(name), file: lossy(file), number }
    }
}

//! TAU's files for selective instrumentation.

use anyhow::{Result, bail, ensure};

use crate::names::bare;
use crate::selection::Selection;

const SECTIONS: [&str; 5] = [
    "INCLUDE_LIST",
    "EXCLUDE_LIST",
    "FILE_INCLUDE_LIST",
    "FILE_EXCLUDE_LIST",
    "INSTRUMENT_SECTION",
];

/// TAU's names have types, which are spelled as its own parser spells them, and so are dropped.
fn function_pattern(line: &str) -> String {
    let name = line.split(" [{").next().unwrap_or(line).trim();
    bare(name).replace('#', "*")
}

impl Selection {
    pub fn add_select_file(&mut self, text: &str) -> Result<()> {
        ensure!(!text.trim().is_empty(), "it is empty");
        let mut section = None;
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            let (word, item) = (line.to_uppercase(), line.trim_matches('"').trim());
            let marker =
                |start| SECTIONS.into_iter().find(|it| word.strip_prefix(start) == Some(*it));
            match (section, marker("BEGIN_"), marker("END_")) {
                _ if item.is_empty() || line.starts_with('#') => {}
                (None, Some(begun), _) => section = Some(begun),
                (None, ..) => bail!("line {number} is in no section such as BEGIN_INCLUDE_LIST"),
                (Some(open), _, Some(ended)) if open == ended => section = None,
                (Some(open), Some(_), _) | (Some(open), _, Some(_)) => {
                    bail!("line {number} comes before END_{open}")
                }
                (Some("INCLUDE_LIST"), ..) => {
                    self.add(item, &function_pattern(item), None, false)?
                }
                (Some("EXCLUDE_LIST"), ..) => {
                    self.add(item, &function_pattern(item), None, true)?
                }
                (Some("FILE_INCLUDE_LIST"), ..) => self.add_file(item, false)?,
                (Some("FILE_EXCLUDE_LIST"), ..) => self.add_file(item, true)?,
                // It is for TAU's source instrumenter.
                _ => {}
            }
        }
        section.map_or(Ok(()), |open| bail!("END_{open} is missing"))
    }
}

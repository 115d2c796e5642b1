//! A report, or a comparison of two runs, for one terminal screen.

mod diff;
mod gpu;
mod report;
mod user_code;

use rexec_analysis::humanize::printable;
use textwrap::{Options, WordSeparator, WordSplitter};

pub use self::diff::diff;
pub use self::report::report;

const WIDTH: usize = 100;
/// How many rows of a list are shown.
const MAX_ROWS: usize = 4;

#[derive(Default)]
struct Screen(String);

impl Screen {
    /// One that is too long is cut short.
    fn row(&mut self, text: &str) {
        self.0 += shortened(&printable(text), WIDTH).trim_end();
        self.0.push('\n');
    }

    /// Lines after the first are indented as far as `label` reaches.
    fn paragraph(&mut self, label: &str, text: &str) {
        let indent = " ".repeat(label.len());
        let options = Options::new(WIDTH).initial_indent(label).subsequent_indent(&indent);
        let options = options
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation);
        self.0 += &textwrap::fill(&printable(text), options);
        self.0.push('\n');
    }

    fn heading(&mut self, text: &str) {
        self.0.push('\n');
        self.row(text);
    }
}

/// Loses its middle, since the line number is at the end.
fn shortened(text: &str, most: usize) -> String {
    let letters: Vec<_> = text.chars().collect();
    if letters.len() <= most {
        return text.into();
    }
    let tail = most / 4;
    String::from_iter(
        [&letters[..most - tail - 1], &['…'], &letters[letters.len() - tail..]].concat(),
    )
}

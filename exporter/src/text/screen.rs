//! Lines and paragraphs that fit a terminal.

use rexec_analysis::humanize::printable;
use textwrap::core::display_width;
use textwrap::{Options, WordSeparator, WordSplitter};

/// How many rows of a list are shown, unless the user says otherwise.
pub const MAX_ROWS: usize = 4;
/// A name keeps so many columns, however narrow the terminal.
const MIN_NAME: usize = 20;
/// A name is cut to about so many lines.
const MAX_NAME_LINES: usize = 2;

/// How much room a text has.
#[derive(Clone, Copy)]
pub struct Layout {
    /// In columns.
    pub width: usize,
    /// How many rows each list shows. `None` is a few, so that a report fits one screen.
    pub top: Option<usize>,
    /// Lines of source code are cut to the width too. A pipe should get them whole.
    pub cuts_source: bool,
}

impl Default for Layout {
    fn default() -> Self {
        Self { width: 100, top: None, cuts_source: false }
    }
}

#[derive(Default)]
pub struct Screen {
    pub text: String,
    pub layout: Layout,
}

impl Screen {
    pub fn new(layout: Layout) -> Self {
        Self { text: String::new(), layout }
    }

    /// How many rows to show of a list that usually has `usual`.
    pub fn rows(&self, usual: usize) -> usize {
        self.layout.top.unwrap_or(usual)
    }

    /// One that is too long is cut short.
    pub fn row(&mut self, text: &str) {
        self.text += &shortened(printable(text).trim_end(), self.layout.width);
        self.text.push('\n');
    }

    /// A name gets the room that the figures leave, and further lines if it needs them. Where it
    /// has hardly any, it starts on the next line.
    pub fn named_row(&mut self, figures: &str, name: &str) {
        let mut label = format!("{figures}  ");
        if self.layout.width < display_width(&label) + MIN_NAME.min(display_width(name)) {
            self.row(figures);
            label = " ".repeat(11);
        }
        let room = self.layout.width.saturating_sub(display_width(&label));
        let words = Vec::from_iter(name.split(' ').map(|word| shortened(word, room)));
        self.paragraph(&label, &shortened(&words.join(" "), MAX_NAME_LINES * room));
    }

    /// Lines after the first are indented as far as `label` reaches.
    pub fn paragraph(&mut self, label: &str, text: &str) {
        let indent = " ".repeat(display_width(label));
        let options = Options::new(self.layout.width)
            .initial_indent(label)
            .subsequent_indent(&indent)
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation);
        self.text += &textwrap::fill(&printable(text), options);
        self.text.push('\n');
    }

    pub fn blank(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    pub fn heading(&mut self, text: &str) {
        self.blank();
        self.row(text);
    }
}

/// As many of `letters` as fit into so many columns.
pub fn fitting(letters: impl Iterator<Item = char>, columns: usize) -> Vec<char> {
    let mut used = 0;
    let fits = |letter: &char| {
        used += display_width(letter.encode_utf8(&mut [0; 4]));
        used <= columns
    };
    letters.take_while(fits).collect()
}

/// Loses its middle, since the file and the line are at the end.
pub fn shortened(text: &str, columns: usize) -> String {
    if display_width(text) <= columns {
        return text.into();
    }
    let place = text.rfind(" (").map(|start| display_width(&text[start..]));
    let tail = place.filter(|it| *it <= columns / 2).unwrap_or(columns / 4);
    let start = fitting(text.chars(), columns.saturating_sub(tail + 1));
    let end = fitting(text.chars().rev(), tail).into_iter().rev();
    start.into_iter().chain(['…']).chain(end).collect()
}

//! Groups of columns that several tables have.

use rexec_analysis::RankRecording;
use rexec_analysis::recording::Site;

use crate::rows::{Cell, cells};

/// The columns `name`, `category` and `site`.
pub struct Label {
    pub name: String,
    category: &'static str,
    site: Option<String>,
}

impl Label {
    /// By site.
    pub fn all(recording: &RankRecording) -> Vec<Self> {
        let label = |(number, site): (u32, &Site)| Self {
            name: recording.site_name(number),
            category: site.category.name(),
            site: site.category.is_call().then(|| recording.call_site(number).to_string()),
        };
        (0..).zip(&recording.sites).map(label).collect()
    }

    pub fn cells(&self) -> [Cell<'_>; 3] {
        cells![&*self.name, self.category, self.site.as_deref()]
    }
}

/// The columns `function`, `file`, `line` and `stack`.
#[derive(Default)]
pub struct Stack {
    function: String,
    file: Option<String>,
    line: Option<u32>,
    whole: String,
}

impl Stack {
    pub fn of(recording: &RankRecording, frame: u32) -> Self {
        let places = recording.stack_places(frame);
        let Some(leaf) = places.last() else { return Self::default() };
        let names: Vec<_> = places.iter().map(|place| place.function.replace(';', ",")).collect();
        let (file, line) = (!leaf.file.is_empty()).then(|| (leaf.file.into(), leaf.line)).unzip();
        Self { function: leaf.function.to_string(), file, line, whole: names.join(";") }
    }

    pub fn cells(&self) -> [Cell<'_>; 4] {
        cells![&*self.function, self.file.as_deref(), self.line, &*self.whole]
    }
}

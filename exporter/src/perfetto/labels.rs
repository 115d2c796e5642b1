//! The names and categories of slices, which each sequence interns at their first use.

use std::sync::LazyLock;

use indexmap::IndexSet;
use rexec_analysis::RankRecording;
use rexec_analysis::recording::devices::work_category;
use rexec_analysis::recording::{Category, Work};

use super::schema::{InternedData, InternedName, field};
use super::wire::Wire;

/// A category's interned id is its index here, plus one.
pub static CATEGORIES: LazyLock<IndexSet<&str>> = LazyLock::new(|| {
    let own = ["message", "rexec", work_category(Work::Kernel), work_category(Work::Fill)];
    Category::ALL.iter().map(|category| category.name()).chain(own).collect()
});

/// What a slice is called.
#[derive(Clone, Copy)]
pub enum Label {
    Message,
    Lost,
    GapStart,
    GapEnd,
    OmissionStart,
    OmissionEnd,
    Crash,
    Killed,
    Site(u32),
    /// With its name, or 0.
    Work(Work, u32),
}

impl Label {
    /// The interned id of its name, and of its call site's.
    pub fn iid(self) -> u64 {
        match self {
            Self::Message => 1,
            Self::Lost => 2,
            Self::GapStart => 3,
            Self::GapEnd => 4,
            Self::Crash => 5,
            Self::Killed => 6,
            Self::OmissionStart => 7,
            Self::OmissionEnd => 8,
            Self::Work(Work::Kernel, name) => 25 + 4 * u64::from(name),
            Self::Work(Work::Range, name) => 27 + 4 * u64::from(name),
            Self::Work(transfer, _) => 8 + transfer as u64,
            Self::Site(site) => 24 + 2 * u64::from(site),
        }
    }

    fn name(self, recording: &RankRecording) -> String {
        match self {
            Self::Message => "message".into(),
            Self::Lost => "records lost".into(),
            Self::GapStart => "timeline gap starts".into(),
            Self::GapEnd => "timeline gap ends".into(),
            Self::OmissionStart => "left out from here".into(),
            Self::OmissionEnd => "left out up to here".into(),
            Self::Crash => "crash".into(),
            Self::Killed => "killed".into(),
            Self::Site(site) => recording.site_name(site),
            Self::Work(work, name) => recording.work_name(work, name).into(),
        }
    }

    /// Adds its name and its call site to the packet that first uses it.
    #[cold]
    pub fn intern(self, recording: &RankRecording, packet: &mut Wire) {
        let named = |name| InternedName { iid: self.iid(), name };
        let place = match self {
            Self::Site(site) if recording.site(site).category.is_call() => {
                Some(recording.call_site(site))
            }
            _ => None,
        };
        let interned = InternedData {
            event_names: vec![named(self.name(recording))],
            debug_annotation_string_values: Vec::from_iter(place.map(|it| named(it.to_string()))),
            ..Default::default()
        };
        packet.message(field::packet::INTERNED_DATA, &interned);
    }

    /// The interned id of its category.
    pub fn category(self, recording: &RankRecording) -> u64 {
        let name = match self {
            Self::Site(site) => recording.site(site).category.name(),
            Self::Work(work, _) => work_category(work),
            Self::Message => "message",
            _ => "rexec",
        };
        CATEGORIES.get_index_of(name).map_or(0, |index| index as u64 + 1)
    }
}

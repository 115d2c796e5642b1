//! The texts, functions and locations that samples refer to.

use indexmap::IndexSet;
use rexec_analysis::RankRecording;
use rexec_analysis::recording::Code;
use rexec_analysis::recording::stacks::Place;
use rustc_hash::FxHashMap;

use super::schema::{Function, Label, Line, Location, Mapping, Profile, ValueType};

/// Functions and locations get their ids, which count from 1, only at the end.
pub struct Tables {
    texts: IndexSet<String>,
    /// The texts of their paths.
    modules: IndexSet<u64>,
    functions: IndexSet<Function>,
    locations: IndexSet<Location>,
    /// Only for the current recording.
    callers: FxHashMap<Code, u64>,
}

impl Tables {
    /// pprof takes the first module for the program.
    pub fn new(program: &str) -> Self {
        let (modules, functions, locations, callers) = Default::default();
        let texts = IndexSet::from([String::new()]);
        let mut new = Self { texts, modules, functions, locations, callers };
        new.module(program);
        new
    }

    pub fn next_recording(&mut self) {
        self.callers.clear();
    }

    fn text(&mut self, text: &str) -> u64 {
        self.texts.get_index_of(text).unwrap_or_else(|| self.texts.insert_full(text.into()).0)
            as u64
    }

    fn module(&mut self, path: &str) -> u64 {
        let path = self.text(path);
        self.modules.insert_full(path).0 as u64 + 1
    }

    pub fn value_type(&mut self, [name, unit]: [&str; 2]) -> ValueType {
        ValueType { r#type: self.text(name), unit: self.text(unit) }
    }

    pub fn label(&mut self, key: &str, text: &str) -> Label {
        Label { key: self.text(key), str: self.text(text), ..Label::default() }
    }

    /// Without a unit, pprof would drop a 0.
    pub fn number(&mut self, key: &str, number: u32) -> Label {
        Label { key: self.text(key), str: 0, num: number.into(), num_unit: self.text("count") }
    }

    /// `places` are a function, and those that are inlined in it.
    fn location(&mut self, places: &[Place]) -> u64 {
        let mapping_id = self.module(places.first().map_or("", |place| &place.module));
        let line = |place: &Place| {
            // pprof rewrites a name that equals its system's name, and `<module>` would vanish.
            let system_name = if place.symbol == place.short { "" } else { &place.symbol };
            let [name, system_name, filename] =
                [&place.short, system_name, place.file].map(|it| self.text(it));
            let function = Function { id: 0, name, system_name, filename };
            let function_id = self.functions.insert_full(function).0 as u64 + 1;
            Line { function_id, line: place.line.into() }
        };
        let line = places.iter().rev().map(line).collect();
        self.locations.insert_full(Location { id: 0, mapping_id, line }).0 as u64 + 1
    }

    /// The innermost function is named as in the report.
    pub fn stack(&mut self, recording: &RankRecording, frame: u32) -> Vec<u64> {
        let leaf = Some(recording.leaf(frame)).filter(|places| !places.is_empty());
        let mut ids = Vec::from_iter(leaf.map(|places| self.location(&places)));
        for code in recording.stack(frame).skip(1) {
            let known = self.callers.get(&code).copied();
            let id = known.unwrap_or_else(|| self.location(&recording.places(code)));
            self.callers.insert(code, id);
            ids.push(id);
        }
        ids
    }

    pub fn into_profile(self) -> Profile {
        // With all these, pprof does not look for the files to find names itself.
        let mapping = |(filename, id)| Mapping {
            id,
            filename,
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        };
        Profile {
            mapping: self.modules.into_iter().zip(1..).map(mapping).collect(),
            location: self
                .locations
                .into_iter()
                .zip(1..)
                .map(|(it, id)| Location { id, ..it })
                .collect(),
            function: self
                .functions
                .into_iter()
                .zip(1..)
                .map(|(it, id)| Function { id, ..it })
                .collect(),
            string_table: Vec::from_iter(self.texts),
            ..Profile::default()
        }
    }
}

//! What a library tells through TAU's class-allocation hooks, added up by thread and call site.

use std::collections::BTreeMap;

use rexec_record::live::ClassRecord;
use rexec_record::stored::schema::{ClassEvent, ClassTotal, MpiLibrary, ShortText, Sizes};
use rustc_hash::FxHashMap;

use crate::calls::CallStack;

/// Constructors never nest this deep, so only starts that were never stopped can add up to it.
const MAX_DEPTH: usize = 64;
const MAX_NAME: usize = 1024;

#[derive(Default)]
struct ThreadState {
    /// The name that is being spelt out.
    name: Vec<u8>,
    /// The objects under construction, outermost first, with their sizes so far.
    open: Vec<(String, u64)>,
}

/// Thread, site, event and classes, as in [`ClassTotal`].
type Key = (u32, Option<u32>, ClassEvent, Vec<String>);

#[derive(Default)]
pub struct Classes {
    threads: FxHashMap<u32, ThreadState>,
    totals: BTreeMap<Key, Sizes>,
    unbalanced_stops: u64,
}

impl Classes {
    pub fn apply(&mut self, calls: &CallStack, record: ClassRecord) {
        let state = self.threads.entry(calls.id()).or_default();
        if let ClassRecord::ClassName { text_0, text_1, text_2 } = record {
            let room = MAX_NAME.saturating_sub(state.name.len());
            state.name.extend(ShortText([text_0, text_1, text_2]).bytes().take(room));
            return;
        }
        let name = String::from_utf8_lossy(&std::mem::take(&mut state.name)).into_owned();
        let mut add = |event, classes, size| {
            let site = calls.open_sites().next_back();
            self.totals.entry((calls.id(), site, event, classes)).or_default().add(size, 1);
        };
        match record {
            ClassRecord::ClassStart { size, in_parent } => {
                for (_, total) in state.open.iter_mut().filter(|_| in_parent) {
                    *total = total.saturating_add(size);
                }
                if state.open.len() == MAX_DEPTH {
                    state.open.remove(0);
                }
                state.open.push((name, size));
            }
            ClassRecord::ClassStop { counts } => {
                let depth = state.open.iter().rposition(|(open, _)| *open == name);
                let is_innermost = depth.is_some_and(|depth| depth + 1 == state.open.len());
                self.unbalanced_stops += u64::from(!is_innermost);
                // Entries above it were left by an early return, and end here too.
                if let Some((_, size)) = depth.and_then(|depth| state.open.drain(depth..).next())
                    && counts
                {
                    let outer = state.open.iter().map(|(name, _)| name.clone());
                    add(ClassEvent::Built, [name].into_iter().chain(outer).collect(), size);
                }
            }
            ClassRecord::ClassTrack { size, freed } => {
                add(if freed { ClassEvent::Freed } else { ClassEvent::Tracked }, vec![name], size);
            }
            ClassRecord::ClassName { .. } => {}
        }
        if state.open.is_empty() {
            self.threads.remove(&calls.id());
        }
    }

    pub fn describe(&self, library: &mut MpiLibrary) {
        let stored = |((thread, site, event, classes), bytes): (&Key, &Sizes)| ClassTotal {
            thread: *thread,
            site: *site,
            event: (*event).into(),
            classes: classes.clone(),
            bytes: *bytes,
        };
        library.classes = self.totals.iter().map(stored).collect();
        library.unbalanced_stops = self.unbalanced_stops;
    }
}

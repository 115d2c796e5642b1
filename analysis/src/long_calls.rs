//! The calls that a collector has kept to stand in for the gaps in its timeline.

use std::fs::File;
use std::io::BufReader;
use std::ops::Range;

use rexec_record::stored::LONG_CALLS_FILE;
use rexec_record::stored::block::Block;
use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::{self, Event};

use crate::RankRecording;

#[derive(Default)]
pub struct LongCall {
    pub thread: u32,
    pub site: u32,
    pub ticks: Range<u64>,
    pub outcome: Outcome,
    /// As a replay gives them.
    pub details: Vec<Event>,
    /// Those that it starts or completes, with their ordinals.
    pub operations: Vec<(Event, Option<u64>)>,
}

pub struct LongCalls {
    /// None that took so long is missing.
    pub min_ticks: u64,
    /// In the order of their ends.
    pub calls: Vec<LongCall>,
}

impl LongCalls {
    /// `None` if the part has none, or they are damaged: the gaps are then empty.
    pub fn of(part: &RankRecording) -> Option<Self> {
        let mut file = BufReader::new(File::open(part.folder.join(LONG_CALLS_FILE)).ok()?);
        let mut all = Self { min_ticks: u64::MAX, calls: Vec::new() };
        let (mut ordinal, mut is_completion) = (None, false);
        let read = |thread, time, event| match (event, all.calls.last_mut()) {
            (Event::LongCalls { min_ticks }, _) => all.min_ticks = min_ticks,
            (Event::Enter { site }, _) => {
                all.calls.push(LongCall { thread, site, ticks: time..time, ..LongCall::default() })
            }
            (_, None) => {}
            (Event::Exit { outcome }, Some(call)) => {
                (call.ticks.end, call.outcome) = (time, outcome)
            }
            (Event::Ordinal { ordinal: next }, _) => ordinal = Some(next),
            (Event::Complete { .. }, _) => is_completion = true,
            (event, Some(call)) => {
                let ordinal = ordinal.take();
                call.operations.push((event, ordinal));
                if !std::mem::take(&mut is_completion) {
                    let shown = ordinal.filter(|_| matches!(event, Event::Collective { .. }));
                    call.details.extend(shown.map(|ordinal| Event::Ordinal { ordinal }));
                    call.details.push(event);
                }
            }
        };
        timeline::decode(&Block::read(&mut file).ok()??, read).ok()?;
        all.calls.sort_by_key(|call| call.ticks.end);
        Some(all)
    }
}

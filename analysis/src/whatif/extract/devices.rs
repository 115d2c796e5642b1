//! The steps of a device's streams, and of the calls that wait for them.

use std::ops::Range;

use super::{Call, Extractor, Space, key};
use crate::recording::{Action, Mode, Work};
use crate::trace::EventKind;
use crate::whatif::pools::Activity;
use crate::whatif::steps::Act;

/// The ends of the names of calls that wait for all streams.
const WAITS_FOR_ALL: [&str; 3] = ["DeviceSynchronize", "CtxSynchronize", "ThreadSynchronize"];

impl Extractor<'_> {
    /// It needs its launch, and the work before it on its stream.
    pub(super) fn work(
        &mut self,
        thread: usize,
        stream: u32,
        what: (Work, u64),
        span: Range<u64>,
        launch: u64,
    ) {
        let location = self.location(thread);
        let (main, streams) = (location.main, location.process.gpu.streams.len());
        let first = self.source.first_streams.get(&main).filter(|_| (stream as usize) < streams);
        let Some(track) = first.filter(|_| what.0 != Work::Range).map(|it| it + stream) else {
            return;
        };
        let [latest, all] = [Space::LatestWork, Space::AllWork].map(|it| key(it, main.into(), 0));
        let [before, own] = self.pooler.of_work(main, what);
        let launch = key(Space::Launch, main.into(), launch);
        self.steps.act(track, span.start, Act::AfterOwnMark, launch, 0);
        // Streams may wait for each other's events, or for room on the device.
        self.steps.act(track, span.start, Act::PerhapsAfterMark, latest, 0);
        self.steps.pass(track, span.start, before);
        self.steps.pass(track, span.end, own);
        self.pooler.visit(own, span.end - span.start, 0);
        self.steps.act(track, span.end, Act::Mark, latest, 0);
        self.steps.act(track, span.end, Act::AddMark, all, 0);
    }

    /// A wait for one stream or event does not say which, so it takes the work that ended last.
    pub(super) fn device_call(&mut self, call: Call, details: &[EventKind]) -> Activity {
        let site = &self.source.locations.sites[call.site];
        let (main, mut gives_work) = (self.location(call.thread).main.into(), false);
        for detail in details {
            if let EventKind::Launch { launch } = *detail {
                let key = key(Space::Launch, main, launch);
                self.steps.act(self.track(call.thread), call.start, Act::Mark, key, 0);
                gives_work = true;
            }
        }
        let is_wait = site.action == Action::Synchronize;
        let (need, space) = match call.mode {
            _ if WAITS_FOR_ALL.iter().any(|it| site.call.ends_with(it)) => {
                (Act::AfterMark, Space::AllWork)
            }
            Mode::Blocks if is_wait || gives_work => (Act::AfterMark, Space::LatestWork),
            // A launch waits when the queue is full, and a free until the device is idle.
            _ => (Act::PerhapsAfterMark, Space::LatestWork),
        };
        self.needs.push((need, key(space, main, 0), 0));
        if is_wait { Activity::Synchronize } else { Activity::Other }
    }
}

//! Calls that began during a pause. They are in no total.

use rexec_record::stored::timeline::Event;

use super::CallStack;
use crate::pauses;
use crate::shared::Shared;

impl CallStack {
    /// For an operation that is not shown, but that later ones need to get the right numbers.
    #[inline(never)]
    pub fn write_paused(&mut self, event: Event, shared: &mut Shared) {
        if shared.timeline.is_skipping {
            shared.timeline.skipped += u64::from(event.starts_operation());
        } else if !matches!(event, Event::Complete { .. }) {
            self.push_event(Event::Paused {}, shared);
            self.push_event(event, shared);
        }
    }

    /// A pause has ended at `time`. Nothing is known of a call that began in it, so the thread stays
    /// paused until that returns.
    pub fn note_resume(&mut self, time: u64) {
        if self.is_paused() {
            pauses::note(&mut self.stored.pauses, true, time);
        }
    }

    pub(super) fn exit_paused(&mut self, shared: &Shared) {
        self.frames.pop();
        self.paused_calls -= 1;
        if let Some(&last) = self.stored.pauses.last() {
            // A call that returns during a pause may not have read the clock.
            let end = if self.time > last { self.time } else { shared.paused_at };
            pauses::note(&mut self.stored.pauses, false, end);
        }
        self.update_is_simple();
    }
}

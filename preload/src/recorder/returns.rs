//! The end of a call, at which its stack may be taken.

use rexec_record::live::Record;

use super::events::sources;
use super::state::ThreadState;
use crate::sys::keeping_errno;

impl ThreadState {
    /// The time at which the call at `frame` returns. If its stack is due, that is recorded too.
    #[inline(always)]
    pub fn stamp_return(&self, frame: u64) -> u64 {
        let time = self.stamp();
        if self.callers.is_due(time) { self.record_callers(time, frame) } else { time }
    }

    /// Gives `time` back, so that the usual path need not keep it in a saved register.
    #[cold]
    #[inline(never)]
    fn record_callers(&self, time: u64, frame: u64) -> u64 {
        // A signal handler that has interrupted a write uses the other ring, and so has no order.
        if self.writer.get() == 0 {
            let (due, limit) = self.callers.begin(time, self.clock);
            let send = || sources().find_map(|source| source.send_callers(self, time, frame));
            if let Some(depth) = keeping_errno(send) {
                self.write_record(time, frame, Record::Callers { depth, due, limit });
            }
            let now = self.clock.now();
            self.callers.end(now, now.saturating_sub(time), self.clock);
        }
        time
    }
}

//! The ranges that a program names, which are on a thread's stack like calls.

use rexec_record::functions::FunctionId;
use rexec_record::live::NameKey;
use rexec_record::stored::schema::Outcome;

use super::{DEEPEST, Thread};
use crate::Shared;

/// In place of a stack address, a range has its domain and this bit, which no address has.
const RANGE: u64 = 1 << 63;
/// It has been popped, and ends with the last range of another domain that is inside it.
const POPPED: u64 = 1 << 62;
/// This much of the stack is kept for calls, lest ranges that are never popped crowd them out.
const ROOM_FOR_CALLS: usize = 64;

impl Thread {
    pub fn push_range(&mut self, name: NameKey, domain: u64, shared: &mut Shared) {
        if self.stack.len() >= DEEPEST - ROOM_FOR_CALLS {
            self.ranges_left_out += 1;
            return self.lose(1, &mut shared.timeline);
        }
        let (definitions, timeline) = (&mut shared.definitions, &mut shared.timeline);
        let name = definitions.names.number(name);
        let site = || Some(definitions.range_site(name));
        self.push(FunctionId::range, name.into(), domain | RANGE, site, timeline);
    }

    pub fn pop_range(&mut self, domain: u64, shared: &mut Shared) {
        if self.ranges_left_out > 0 {
            self.ranges_left_out -= 1;
        } else if let Some(frame) = self.stack.iter_mut().rfind(|it| it.address == domain | RANGE) {
            frame.address = POPPED;
        }
        while self.stack.last().is_some_and(|top| top.address == POPPED) {
            self.exit(Outcome::Returned, &mut shared.timeline);
        }
    }
}

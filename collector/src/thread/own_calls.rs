//! The short cut for the program's own functions, which nest deeply and have no details.

use rexec_record::functions::FunctionId;
use rexec_record::live::Record;
use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::Event;

use super::{DEEPEST, Frame, Kind, Thread, add_time};
use crate::call_tree::ROOT;
use crate::drain::Window;
use crate::timeline::Timeline;

#[inline(always)]
pub fn is_own(function: FunctionId) -> bool {
    function == FunctionId::function || function == FunctionId::python
}

impl Thread {
    /// Takes entries and exits up to `until` that need nothing else done. Returns their words.
    #[inline(never)]
    pub fn take_own_calls(
        &mut self,
        words: &[u64],
        window: Window,
        until: u64,
        timeline: &mut Timeline,
    ) -> usize {
        self.lesson = None;
        let mut rest = words;
        while let &[header, first, second, third, ..] = rest
            && !self.top_is_held
            && self.polls.is_none()
        {
            let time = window.time_in(header).max(self.time);
            let length = match header as u8 {
                _ if time > until => None,
                Record::ENTER_KIND => {
                    self.enter_own(time, FunctionId(first as u16), second, third, timeline)
                }
                Record::EXIT_KIND if first == Outcome::Returned as u64 => {
                    self.exit_own(time, second, timeline)
                }
                _ => None,
            };
            let Some(length) = length else { break };
            (self.time, rest) = (time, &rest[length..]);
        }
        words.len() - rest.len()
    }

    #[inline(always)]
    fn enter_own(
        &mut self,
        since: u64,
        function: FunctionId,
        code: u64,
        address: u64,
        timeline: &mut Timeline,
    ) -> Option<usize> {
        (is_own(function) && !self.top_is_abandoned(address) && self.stack.len() < DEEPEST)
            .then_some(())?;
        let node = self.tree.known(self.path().unwrap_or(ROOT), function, code)?;
        self.tree.paths[node.path as usize].calls += 1;
        timeline.push(self.stored.id, since, Event::Enter { site: node.site });
        let first_detail = self.details.len();
        self.stack.push(Frame {
            node,
            kind: Kind::Call,
            address,
            extra: 0,
            since,
            first_detail,
            object: None,
        });
        Some(4)
    }

    #[inline(always)]
    fn exit_own(&mut self, time: u64, address: u64, timeline: &mut Timeline) -> Option<usize> {
        let (top, outer) = self.stack.split_last()?;
        let ends_a_range = outer.last().is_some_and(|caller| caller.kind == Kind::Popped);
        let is_bare = top.kind == Kind::Call && top.first_detail == self.details.len();
        (top.address == address && top.node.is_own && is_bare && !ends_a_range).then_some(())?;
        timeline.push(self.stored.id, time, Event::Exit { outcome: Outcome::Returned });
        add_time(&mut self.tree.paths, top.node, outer, time - top.since);
        self.stack.pop();
        Some(3)
    }
}

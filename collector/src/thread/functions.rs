//! The program's own functions, which an exception or a `longjmp` can leave unseen.

use rexec_record::functions::FunctionId;
use rexec_record::stored::schema::Outcome;

use super::{Frame, Kind, STACK_REACH, Thread};
use crate::Shared;
use crate::addresses::Addresses;
use crate::mpi::Mpi;

impl Thread {
    pub fn enter_hooked(
        &mut self,
        code: u64,
        stack: u64,
        addresses: &mut Addresses,
        shared: &mut Shared,
    ) {
        if !self.enter_keyed(Kind::Hooked, code, FunctionId::function, code, addresses, shared) {
            self.lose(1, &mut shared.timeline);
        } else if let Some(top) = self.stack.last_mut() {
            top.extra = stack;
        }
    }

    pub fn exit_hooked(&mut self, code: u64, mpi: &mut Mpi, shared: &mut Shared) {
        if let Some(place) = self.find(Kind::Hooked, code) {
            self.end_at(place, Outcome::Returned, mpi, shared);
        }
    }

    pub fn land(&mut self, stack: u64, mpi: &mut Mpi, shared: &mut Shared) {
        let is_left = |frame: &Frame| {
            let address = if frame.kind == Kind::Hooked { frame.extra } else { frame.address };
            (1..STACK_REACH).contains(&stack.wrapping_sub(address))
        };
        let frames = self.stack.iter().enumerate().rev();
        let calls = frames.filter(|(_, frame)| matches!(frame.kind, Kind::Call | Kind::Hooked));
        if let Some((place, _)) = calls.take_while(|(_, frame)| is_left(frame)).last() {
            self.end_at(place, Outcome::Unwound, mpi, shared);
        }
    }
}

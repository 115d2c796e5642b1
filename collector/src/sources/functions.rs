//! The program's own functions, which an exception or a `longjmp` can leave unseen.

use rexec_record::live::FunctionRecord;
use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::Outcome;

use crate::calls::{CallStack, Frame, Kind, STACK_REACH, Scope};

pub fn apply(calls: &mut CallStack, record: FunctionRecord, scope: &mut Scope) {
    match record {
        FunctionRecord::Landed { stack } => land(calls, stack, scope),
        FunctionRecord::HookEnter { code, stack } => {
            // clang calls no hook as an exception passes.
            land(calls, stack, scope);
            if !calls.enter_keyed(Kind::Hooked, code, FunctionId::function, code, scope) {
                calls.lose(1, scope.shared);
            } else if let Some(top) = calls.top_mut() {
                top.extra = Some(stack);
            }
        }
        FunctionRecord::HookExit { code } => {
            if let Some(place) = calls.find(Kind::Hooked, code) {
                calls.end_at(place, Outcome::Returned, scope);
            }
        }
    }
}

/// Ends every call below the stack pointer `stack`.
fn land(calls: &mut CallStack, stack: u64, scope: &mut Scope) {
    let address = |frame: &Frame| match frame.kind {
        Kind::Call | Kind::LateCall => Some(frame.address),
        Kind::Hooked => frame.extra,
        _ => None,
    };
    let frames = calls.frames().iter().enumerate().rev();
    let addresses = frames.filter_map(|(place, frame)| Some((place, address(frame)?)));
    let left = addresses.take_while(|(_, it)| (1..STACK_REACH).contains(&stack.wrapping_sub(*it)));
    if let Some((place, _)) = left.last() {
        calls.end_at(place, Outcome::Unwound, scope);
    }
}

//! Functions that have left the stack by a tail call.
//!
//! Compilers end `void pause(void) { usleep(n); }` with a jump, so no return address shows it. But
//! its caller's instruction names it, and it has not returned yet.

use rustc_hash::FxHashMap;

use crate::RankRecording;
use crate::recording::Code;

/// By frame: the start of the function that its caller has called, if that is not its own.
pub fn find(recording: &RankRecording) -> FxHashMap<u32, Code> {
    let name = |code: &Code| Some(&recording.symbols.get(code)?.lines.first()?.function);
    let missing = |frame: u32| {
        let own = recording.frames[frame as usize];
        let call = recording.frames.get(own.caller? as usize)?.code;
        let callee = Code { offset: recording.symbols.get(&call)?.callee_offset?, ..call };
        // Scripts' frames and markers stand for others, and so do rexec's trampolines.
        let is_native = recording.module(own.code).is_some_and(|it| !it.is_rexec());
        // By name, since a function's cold part has a start of its own.
        (is_native && name(&own.code) != Some(name(&callee)?)).then_some((frame, callee))
    };
    (0..recording.frames.len() as u32).filter_map(missing).collect()
}

//! The hooks of `-finstrument-functions`, and `longjmp`, which ends calls without a return.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::Record;
use rexec_record::sources::Source;

use super::patched::is_chosen;
use super::{WORD, unless_recording, write};
use crate::hook::{Real, next};
use crate::lane::Lane;
use crate::{arch, crash, mpi, process, thread};

static WATCHES_JUMPS: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn watch_jumps() {
    if !WATCHES_JUMPS.load(Relaxed) {
        WATCHES_JUMPS.store(true, Relaxed);
    }
}

/// Whether any of the program's functions is timed.
pub fn is_timing() -> bool {
    WATCHES_JUMPS.load(Relaxed)
}

#[inline(always)]
fn tell(function: u64, frame: u64, record: impl FnOnce(&Lane) -> Option<Record>) {
    if process::is_on(Source::Functions) && is_chosen(function) {
        unless_recording(frame, || {
            let lane = thread::lane()?;
            record(lane).map(|record| write(lane, frame, record))
        });
    }
}

hook! {
    fn __cyg_profile_func_enter(code: u64, call_site: u64) -> u64,
    found by next, else 0,
    |caller, real| {
        watch_jumps();
        tell(code, caller.frame(), |lane| {
            let is_hidden = process::is_paused();
            lane.hidden_calls.push(is_hidden);
            (!is_hidden).then_some(Record::HookEnter { code, stack: caller.frame() + WORD })
        });
        real(code, call_site)
    }
}

hook! {
    fn __cyg_profile_func_exit(code: u64, call_site: u64) -> u64,
    found by next, else 0,
    |caller, real| {
        tell(code, caller.frame(), |lane| // A `longjmp` may have left flags behind, and a stray exit does no harm.
 (!(lane.hidden_calls.pop() && process::is_paused())).then_some(Record::HookExit { code }));
        real(code, call_site)
    }
}

macro_rules! jumps {
    ($($name:literal)*) => {$(
        const _: () = {
            static REAL: Real = Real::new(concat!($name, "\0"));
            look_up_early!(REAL.resolve(next));
            chooser_stub!($name, choose);

            extern "C" fn choose(buffer: &arch::JumpBuffer) -> usize {
                let stack = arch::stack_in(buffer);
                crash::note_jump(stack);
                if (mpi::note_jump(stack) || is_timing()) && let Some(lane) = thread::existing_lane() {
                    lane.write_now(Record::Landed { stack });
                }
                REAL.resolve(next)
            }
        };
    )*};
}

jumps!("longjmp" "_longjmp" "siglongjmp" "__longjmp_chk");

//! Timing functions by patching them.
//!
//! A patched function jumps to its thunk, which calls the entry stub in [`stubs`]. That sends it
//! on through one of the trampolines in [`returns`], so that it comes back to rexec. The assembly
//! writes the usual records itself, and leaves the rest to this file.

mod patching;
mod returns;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod stubs;

use rexec_record::live::Record;
use rexec_record::live::patch::{Patch, Purpose};
use rexec_record::sources::{FunctionId, Source};
use rexec_record::stored::schema::{Degradation, Outcome};

pub use self::patching::{forget_unloaded, is_chosen, patch_new_objects};
use self::returns::Return;
use super::{WORD, unless_recording, write};
use crate::interpose::patches;
use crate::recorder::{process, thread};
use crate::sys::Registers;
use crate::unwind::Overlay;

/// `back` is the place of the return address. The result is where to go on, if not as usual.
extern "C" fn enter_slowly(patch: &Patch, back: &u64) -> u64 {
    let slot = std::ptr::from_ref(back) as u64;
    let record = || {
        if patch.is_for(Purpose::Catch) {
            thread::existing()?.write_now(Record::Landed { stack: slot + WORD });
            return None;
        }
        let thread = thread::current().filter(|_| process::records(Source::Functions))?;
        let (function, code) = (FunctionId::function, patch.function);
        let enter = |frame| write(thread, frame, record!(Enter { function, code, frame }));
        let exit =
            |frame| write(thread, frame, record!(Exit { outcome: Outcome::Returned, frame }));
        if let Some(last) = Return::at(*back).filter(|it| it.ends_a_chain()) {
            // The function takes the place of the one that has jumped to it.
            exit(last.frame(slot));
            enter(last.frame(slot));
            return None;
        }
        let Some(trampoline) = Return::to(*back) else {
            thread.degrade(Degradation::NotTimed);
            enter(slot);
            exit(slot);
            return None;
        };
        enter(trampoline.frame(slot));
        Some(trampoline.address())
    };
    unless_recording(slot, record).unwrap_or(0)
}

extern "C" fn exit_slowly(frame: u64) {
    let exit = record!(Exit { outcome: Outcome::Returned, frame });
    unless_recording(frame, || thread::existing().map(|thread| write(thread, frame, exit)));
}

/// Puts the real return address back, for a function that looks at who calls it. Any functions that
/// have reached it by tail calls end here.
pub fn restore_return_address(back: &mut u64) {
    let slot = std::ptr::from_ref(back) as u64 + stubs::FRAME_ABOVE_RETURN_SLOT;
    while let Some(trampoline) = Return::at(*back) {
        exit_slowly(trampoline.frame(slot));
        *back = trampoline.original();
    }
}

pub struct Patched;

impl Overlay for Patched {
    fn original_return_address(address: u64) -> u64 {
        returns::original_return_address(address)
    }

    fn unpatch_registers(Registers(registers): &mut Registers) {
        let address = registers[Registers::INSTRUCTION];
        let in_trampoline = || returns::origin_of(address, stubs::TRAMPOLINE_PUSHES);
        if let Some((address, stack)) = patches::origin_of(address).or_else(in_trampoline) {
            registers[Registers::INSTRUCTION] = address;
            registers[Registers::STACK] = registers[Registers::STACK].wrapping_add_signed(stack);
        }
    }
}

//! Patching aarch64, where a jump replaces just the first instruction.
//!
//! Any call may go through a linker's veneer, so `x16`, `x17` and the flags are free at an entry.

pub mod body;
mod instruction;
pub mod thunk;

use std::ops::Range;

use self::instruction::Instruction;
use crate::image::Code;

/// Each with its address.
fn decode(code: &Code, range: Range<u64>) -> impl Iterator<Item = (u64, Instruction)> {
    let words = code.bytes_in(range.clone()).as_chunks().0.iter();
    range
        .step_by(4)
        .zip(words)
        .map(|(at, it)| (at, Instruction::decode(u32::from_le_bytes(*it), at)))
}

pub fn is_padding(code: &Code, range: Range<u64>) -> bool {
    decode(code, range).all(|(_, it)| matches!(it, Instruction::Nop | Instruction::LandingPad))
}

/// Whether it loads the address of the hook of `-finstrument-functions`.
fn loads_hook(instructions: impl Iterator<Item = (u64, Instruction)>, code: &Code) -> bool {
    let mut pages = [None; 32];
    instructions.into_iter().any(|(_, it)| match it {
        Instruction::Page { to, page } => {
            pages[to as usize] = Some(page);
            false
        }
        Instruction::Load { base, offset, .. } => pages[base as usize]
            .is_some_and(|page| code.hook_slots.contains(&page.wrapping_add_signed(offset))),
        _ => false,
    })
}

pub fn calls_hooks(code: &Code, function: Range<u64>) -> bool {
    // An entry of the PLT may begin with a landing pad.
    let is_hook = |stub: u64| loads_hook(decode(code, stub..stub.saturating_add(12)), code);
    let calls_hook = |(_, it)| matches!(it, Instruction::Call(Some(stub)) if is_hook(stub));
    !code.hook_slots.is_empty()
        && (decode(code, function.clone()).any(calls_hook)
            || loads_hook(decode(code, function), code))
}

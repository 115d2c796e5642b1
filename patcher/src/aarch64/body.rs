//! Whether a function can do with a return address that is not its caller's.

use gimli::{AArch64, CfaRule, RegisterRule, UnwindContext};

use super::decode;
use super::instruction::{Instruction, LINK, STACK};
use crate::image::{Code, Entry};
use crate::reasons::Reason;

/// Its return address is going to be rexec's, which is harmless only if it just returns there.
pub fn check(start: u64, entry: &Entry, code: &Code) -> Result<(), Reason> {
    let mut context = UnwindContext::new();
    let mut rows =
        entry.rows(&code.table, &code.bases, &mut context).or(Err(Reason::NoUnwindTable))?;
    // Once the address is saved, its register may be used for anything.
    let mut is_reused = false;
    while let Some(row) = rows.next_row().or(Err(Reason::NoUnwindTable))? {
        let link = row.register(AArch64::X30);
        let (base, top) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => (register.0.into(), offset),
            CfaRule::Expression(_) => (u32::MAX, 0),
        };
        let is_usual =
            (base, top) == (STACK, 0) && matches!(link, None | Some(RegisterRule::SameValue));
        if link == Some(RegisterRule::Undefined)
            || entry.is_signal_trampoline()
            || (row.contains(entry.initial_address()) && !is_usual)
        {
            return Err(Reason::NotCalled);
        }
        let slot = match link {
            Some(RegisterRule::Offset(offset)) => Some((base, top.wrapping_add(offset))),
            _ => None,
        };
        for (at, it) in decode(code, row.start_address()..row.end_address()) {
            match it {
                Instruction::Strip => return Err(Reason::ReadsReturnAddress),
                Instruction::Move { from: LINK, .. } if !is_reused => {
                    return Err(Reason::ReadsReturnAddress);
                }
                Instruction::Load { to, base, offset }
                    if to != LINK && slot == Some((base, offset)) =>
                {
                    return Err(Reason::ReadsReturnAddress);
                }
                Instruction::Return(register) if register != LINK => return Err(Reason::NotCalled),
                // Each turn of that loop would count as a call.
                Instruction::Jump(target) | Instruction::Branch { target, .. }
                    if target == start =>
                {
                    return Err(Reason::JumpedInto);
                }
                Instruction::Call(_) => is_reused = true,
                _ => is_reused |= slot.is_some() && may_write_link(code, at),
            }
        }
    }
    Ok(())
}

/// Most instructions have their result's register in their lowest bits, and pairs a second further up.
fn may_write_link(code: &Code, at: u64) -> bool {
    let word = code.bytes_from(at).first_chunk().map_or(0, |it| u32::from_le_bytes(*it));
    let is_load_of_pair = word & 0x3a40_0000 == 0x2840_0000;
    word & 31 == LINK || (is_load_of_pair && word >> 10 & 31 == LINK)
}

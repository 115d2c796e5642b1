//! aarch64's usual ways from a frame to its caller's.
//!
//! | Bits | Field |
//! |---|---|
//! | 0..2 | What the frame's top is above, or 0 for the outermost frame, or 3 if no table tells |
//! | 2 | The caller's frame pointer is saved right below the return address |
//! | 3 | The return address's place counts up from the base, and not down from the top |
//! | 4..14 | That place in words, or 0 if the address is still in its register |
//! | 14..31 | The base's offset, in units of 16 bytes |
//!
//! The top is DWARF's canonical frame address. gcc saves the return address near a frame's bottom,
//! and clang near its top.

use gimli::{CfaRule, EhFrame, Register, RegisterRule, Vendor};

use crate::sys::{Registers, probe, unsigned};
use crate::unwind::dwarf::{Bytes, Row};
use crate::unwind::rule::Rule;
use crate::unwind::stack::{Cursor, StackReader};

pub const VENDOR: Vendor = Vendor::AArch64;

const ABOVE_STACK: u32 = 1;
const ABOVE_FRAME: u32 = 2;
const NO_TABLE: u32 = 3;
const SAVES_FRAME: u32 = 1 << 2;
const FROM_BASE: u32 = 1 << 3;
/// A frame pointer that is further than this from the stack pointer is taken for something else.
const MAX_UNKNOWN_FRAME: u64 = 1 << 20;

/// Where a step has read its caller's registers.
#[derive(Clone, Copy, Default)]
pub struct SavedAt {
    /// 0 if the caller's is this frame's.
    pub frame_pointer: u64,
    return_address: u64,
}

impl SavedAt {
    pub fn return_address(self, _top: u64, memory: &mut StackReader) -> Option<u64> {
        memory.word(self.return_address).map(unsigned)
    }
}

impl Rule {
    /// For code that has no unwind table: a JIT's, the PLT and the vDSO.
    pub const NO_TABLE: Self = Self(NO_TABLE);

    fn return_place(self) -> u64 {
        u64::from(self.0 >> 4 & 0x3ff) * 8
    }

    pub fn needs_frame_pointer(self) -> bool {
        self.0 & 3 != ABOVE_STACK
    }

    /// Whether its [`SavedAt`] are all that the step depends on.
    #[inline(always)]
    pub fn is_plain(self, is_leaf: bool) -> bool {
        self != Self::NO_TABLE && (is_leaf || self.return_place() != 0)
    }

    #[inline(always)]
    pub fn apply(self, at: &mut Cursor) -> Option<SavedAt> {
        let (Registers(registers), memory) = (&mut *at.registers, &mut at.memory);
        let link = unsigned(std::mem::take(&mut registers[Registers::LINK]));
        if self == Self::NO_TABLE {
            return follow_frame_pointer(registers, link, memory);
        }
        let (stack, frame) = (registers[Registers::STACK], registers[Registers::FRAME]);
        let (offset, place) = (u64::from(self.0 >> 14) * 16, self.return_place());
        let return_above_base =
            if self.0 & FROM_BASE != 0 { place } else { offset.wrapping_sub(place) };
        let is_vague = std::mem::take(&mut registers[Registers::IS_STACK_VAGUE]) != 0;
        let base = match self.0 & 3 {
            ABOVE_FRAME => frame,
            // A function that saves the frame pointer nearly always points it there.
            _ if is_vague
                && self.0 & SAVES_FRAME != 0
                && frame.wrapping_sub(stack) < MAX_UNKNOWN_FRAME =>
            {
                (frame + 8).wrapping_sub(return_above_base)
            }
            _ => stack,
        };
        let top = base.wrapping_add(offset);
        registers[Registers::STACK] = top;
        if place == 0 {
            registers[Registers::INSTRUCTION] = link;
            return (link != 0 && top >= stack).then(SavedAt::default);
        }
        if top <= stack {
            return None;
        }
        let return_address = base.wrapping_add(return_above_base);
        let mut saved_at = SavedAt { frame_pointer: 0, return_address };
        registers[Registers::INSTRUCTION] = saved_at.return_address(top, memory)?;
        if self.0 & SAVES_FRAME != 0 {
            saved_at.frame_pointer = return_address - 8;
            registers[Registers::FRAME] = memory.word(saved_at.frame_pointer)?;
        }
        Some(saved_at)
    }
}

/// The frame pointer leads to a pair of the caller's frame pointer and the return address, which
/// may be anywhere in the frame. Code that was interrupted may not have made such a pair.
#[cold]
fn follow_frame_pointer(
    registers: &mut [u64],
    link: u64,
    memory: &mut StackReader,
) -> Option<SavedAt> {
    let (stack, frame) = (registers[Registers::STACK], registers[Registers::FRAME]);
    let saved =
        (frame >= stack).then(|| memory.word(frame.wrapping_add(8))).flatten().map(unsigned);
    // After a call of its own, the register points back into the same code.
    let is_live = link != 0 && Rule::cached(link - 1) != Some(Rule::NO_TABLE);
    if is_live && saved != Some(link) {
        registers[Registers::INSTRUCTION] = link;
    } else {
        registers[Registers::INSTRUCTION] = saved?;
        registers[Registers::FRAME] = memory.word(frame)?;
        registers[Registers::STACK] = frame + 16;
    }
    registers[Registers::IS_STACK_VAGUE] = 1;
    Some(SavedAt::default())
}

pub fn simplify(_: &EhFrame<Bytes>, row: &Row) -> Option<Rule> {
    let rule_for = |register: usize| row.register(Register(register as u16));
    let below = |register| match rule_for(register) {
        None | Some(RegisterRule::SameValue) => Some(0),
        Some(RegisterRule::Offset(offset @ ..0)) => offset.checked_neg(),
        _ => None,
    };
    if rule_for(Registers::LINK) == Some(RegisterRule::Undefined) {
        return Some(Rule::OUTERMOST);
    }
    let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
    let base = match usize::from(register.0) {
        _ if rule_for(Registers::STACK).is_some() => return None,
        Registers::STACK => ABOVE_STACK,
        Registers::FRAME => ABOVE_FRAME,
        _ => return None,
    };
    let link = below(Registers::LINK)?;
    let saves_frame = match below(Registers::FRAME)? {
        0 => 0,
        frame if link != 0 && frame - 8 == link => SAVES_FRAME,
        _ => return None,
    };
    let field = |bytes: i64, unit: i64, bits: u32| {
        u32::try_from(bytes / unit).ok().filter(|units| bytes % unit == 0 && units >> bits == 0)
    };
    let from_base = || field(offset.checked_sub(link)?, 8, 10).filter(|words| *words != 0);
    let place = match field(link, 8, 10) {
        Some(words) => words << 4,
        None => from_base()? << 4 | FROM_BASE,
    };
    Some(Rule(base | saves_frame | place | field(offset, 16, 17)? << 14))
}

/// Completes a step by an unusual rule, which has left the return address in its register.
pub fn finish_step(row: &Row, Registers(registers): &mut Registers) -> bool {
    // The table for glibc's lazy binding leaves out what the PLT has pushed.
    if let Some(RegisterRule::Offset(above @ 0..)) = row.register(Register(Registers::LINK as u16))
    {
        registers[Registers::STACK] = registers[Registers::STACK].wrapping_add(above as u64 + 8);
    }
    registers[Registers::INSTRUCTION] = unsigned(std::mem::take(&mut registers[Registers::LINK]));
    registers[Registers::IS_STACK_VAGUE] = 0;
    registers[Registers::INSTRUCTION] != 0
}

/// The interrupted registers, if this frame is the code that a signal's handler returns to.
/// That has no unwind table, or one that restores too little, so it is known by its instructions.
pub fn leave_signal_frame(at: &mut Cursor) -> Option<Registers> {
    /// `mov x8, SYS_rt_sigreturn` and `svc 0`.
    const RETURN: [u32; 2] = [0xd280_1168, 0xd400_0001];
    const SAVED: usize =
        size_of::<libc::siginfo_t>() + std::mem::offset_of!(libc::ucontext_t, uc_mcontext.regs);
    let address = at.registers.instruction();
    let start = match probe::read::<u32>(address)? {
        first if first == RETURN[0] => address,
        second if second == RETURN[1] => address.wrapping_sub(4),
        _ => return None,
    };
    if probe::read(start) != Some(RETURN) {
        return None;
    }
    // The stack pointer and the instruction pointer follow the others, as their numbers do.
    let places = (at.registers.stack().checked_add(SAVED as u64)?..u64::MAX).step_by(8);
    let mut interrupted = [0; _];
    for (register, place) in interrupted[..=Registers::INSTRUCTION].iter_mut().zip(places) {
        *register = at.memory.word(place)?;
    }
    Some(Registers(interrupted))
}

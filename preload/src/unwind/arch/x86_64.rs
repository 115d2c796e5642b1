//! x86-64's usual ways from a frame to its caller's.
//!
//! | Bits | Field |
//! |---|---|
//! | 0..2 | [`Base`], or 0 for the outermost frame |
//! | 2..7, 7..12 | How many words below the frame's top its two frame registers are saved, or 0 |
//! | 12..31 | The base's offset, in words |
//!
//! The top is DWARF's canonical frame address. The return address is right below it.

use gimli::{
    CfaRule, EhFrame, Expression, Operation, Register, RegisterRule, UnwindExpression, Vendor,
};

use crate::sys::Registers;
use crate::unwind::dwarf::{Bytes, ENCODING, Row};
use crate::unwind::rule::Rule;
use crate::unwind::stack::{Cursor, StackReader};

pub const VENDOR: Vendor = Vendor::Default;

#[derive(Clone, Copy)]
enum Base {
    AboveStack = 1,
    AboveFrame = 2,
    /// The top is saved below the frame pointer, which points to the caller's: gcc's way to
    /// realign a frame of varying size.
    SavedBelowFrame = 3,
}

/// Where a step has read its caller's registers.
#[derive(Clone, Copy, Default)]
pub struct SavedAt {
    /// 0 if the caller's is this frame's.
    pub frame_pointer: u64,
}

impl SavedAt {
    pub fn return_address(self, top: u64, memory: &mut StackReader) -> Option<u64> {
        memory.word(top - 8)
    }
}

/// For a frame that begins by saving the frame pointer, and points it there.
pub const FRAME_POINTER: Rule = Rule(Base::AboveFrame as u32 | 2 << 2 | 2 << 12);

impl Rule {
    /// For code that has no unwind table. It never applies, since a frame cannot be empty.
    pub const NO_TABLE: Self = Self(Base::AboveStack as u32);

    /// The offsets are in bytes. `None` if they do not fit.
    fn new(base: Base, offset: i64, saved: [i64; 2]) -> Option<Self> {
        let words = |bytes: i64, bits: u32| {
            u32::try_from(bytes / 8).ok().filter(|words| bytes % 8 == 0 && words >> bits == 0)
        };
        let [frame, second] = saved.map(|offset| words(offset, 5));
        Some(Self(base as u32 | frame? << 2 | second? << 7 | words(offset, 19)? << 12))
    }

    pub fn needs_frame_pointer(self) -> bool {
        self.0 & 3 != Base::AboveStack as u32
    }

    /// Whether its [`SavedAt`] are all that the step depends on.
    pub fn is_plain(self, _is_leaf: bool) -> bool {
        self.0 & 3 != Base::SavedBelowFrame as u32
    }

    #[inline(always)]
    pub fn apply(self, at: &mut Cursor) -> Option<SavedAt> {
        let (Registers(registers), memory) = (&mut *at.registers, &mut at.memory);
        let field = |shift: u32, bits: u32| u64::from(self.0 >> shift & ((1 << bits) - 1)) * 8;
        let (stack, frame) = (registers[Registers::STACK], registers[Registers::FRAME]);
        let top = match self.0 & 3 {
            1 => stack.wrapping_add(field(12, 19)),
            2 => frame.wrapping_add(field(12, 19)),
            _ => {
                registers[Registers::FRAME] = memory.word(frame)?;
                memory.word(frame.wrapping_sub(field(12, 19)))?
            }
        };
        if top <= stack {
            return None;
        }
        registers[Registers::INSTRUCTION] = memory.word(top.wrapping_sub(8))?;
        registers[Registers::STACK] = top;
        for (register, below) in
            [(Registers::FRAME, field(2, 5)), (Registers::SECOND_FRAME, field(7, 5))]
        {
            if below != 0 {
                registers[register] = memory.word(top.wrapping_sub(below))?;
            }
        }
        Some(SavedAt { frame_pointer: if field(2, 5) == 0 { 0 } else { top - field(2, 5) } })
    }
}

/// The `offset` of an expression that is `frame pointer + offset`, and whether that is then read.
fn from_frame_pointer(
    section: &EhFrame<Bytes>,
    expression: UnwindExpression<usize>,
) -> Option<(i64, bool)> {
    let Expression(mut bytes) = expression.get(section).ok()?;
    let Operation::RegisterOffset { register, offset, .. } =
        Operation::parse(&mut bytes, ENCODING).ok()?
    else {
        return None;
    };
    let is_read = bytes.slice() == [gimli::DW_OP_deref.0];
    (usize::from(register.0) == Registers::FRAME && (is_read || bytes.is_empty()))
        .then_some((offset, is_read))
}

pub fn simplify(section: &EhFrame<Bytes>, row: &Row) -> Option<Rule> {
    let rule_for = |register: usize| row.register(Register(register as u16));
    match rule_for(Registers::INSTRUCTION) {
        None | Some(RegisterRule::Undefined) => return Some(Rule::OUTERMOST),
        Some(RegisterRule::Offset(-8)) if rule_for(Registers::STACK).is_none() => {}
        _ => return None,
    }
    let below = |register| match rule_for(register) {
        None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => Some(0),
        Some(RegisterRule::Offset(offset @ ..0)) => offset.checked_neg(),
        _ => None,
    };
    match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            let base = match usize::from(register.0) {
                Registers::STACK => Base::AboveStack,
                Registers::FRAME => Base::AboveFrame,
                _ => return None,
            };
            Rule::new(base, offset, [below(Registers::FRAME)?, below(Registers::SECOND_FRAME)?])
        }
        // This drops the second frame register, which matters only right under lazy binding.
        CfaRule::Expression(top) => {
            let RegisterRule::Expression(saved) = rule_for(Registers::FRAME)? else { return None };
            match (from_frame_pointer(section, top)?, from_frame_pointer(section, saved)?) {
                ((offset, true), (0, false)) => {
                    Rule::new(Base::SavedBelowFrame, offset.checked_neg()?, [0, 0])
                }
                _ => None,
            }
        }
    }
}

/// Completes a step by an unusual rule. The return address has a rule of its own here.
pub fn finish_step(_: &Row, _: &mut Registers) -> bool {
    true
}

/// glibc's unwind table covers the code that a signal's handler returns to.
pub fn leave_signal_frame(_: &mut Cursor) -> Option<Registers> {
    None
}

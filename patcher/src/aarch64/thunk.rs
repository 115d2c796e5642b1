//! Moving a function's first instruction into its thunk, to make room for a jump.

use rexec_record::live::patch::{Patch, Purpose};

use super::instruction::Instruction;
use crate::image::Code;
use crate::reasons::{Reason, Verdict};
use crate::thunk::Thunk;

const SCRATCH: u32 = 16;
const ADR_X17_HERE: u32 = 0x1000_0011;
const LDR_LITERAL: u32 = 0x5800_0000;
const BR: u32 = 0xd61f_0000;
const B: u32 = 0x1400_0000;
const ADRP: u32 = 0x9000_0000;
const ADD: u32 = 0x9100_0000;

/// `value` as a signed field of so many bits.
fn field(value: i64, bits: u32) -> Option<u32> {
    matches!(value >> (bits - 1), 0 | -1).then_some(value as u32 & ((1 << bits) - 1))
}

/// A thunk, and the instruction of the function that its next ones stand for.
struct Writer(Thunk, u64);

impl Writer {
    fn word(&mut self, word: u32) -> Option<()> {
        self.0.append(&word.to_le_bytes(), self.1, 0)
    }

    fn jump(&mut self, target: u64) -> Option<()> {
        let words = target.wrapping_sub(self.0.patch.function) as i64 / 4;
        self.0.note_distance(0)?;
        self.word(B | field(words, 26)?)
    }

    fn resume(&mut self) -> Option<()> {
        self.1 = self.0.patch.resume;
        self.jump(self.1)
    }

    fn page(&mut self, to: u32, address: u64) -> Option<()> {
        let pages = field((address as i64 >> 12) - (self.0.patch.function as i64 >> 12), 21)?;
        self.0.note_distance(0)?;
        self.word(ADRP | (pages & 3) << 29 | (pages >> 2) << 5 | to)
    }

    fn address(&mut self, to: u32, address: u64) -> Option<()> {
        self.page(to, address)?;
        self.word(ADD | (address as u32 & 0xfff) << 10 | to << 5 | to)
    }

    fn fill(&mut self, first: u32) -> Option<()> {
        let words_to_stub = std::mem::offset_of!(Patch, stub) as u32 / 4 - 1;
        self.word(ADR_X17_HERE)?;
        self.word(LDR_LITERAL | words_to_stub << 5 | SCRATCH)?;
        self.word(BR | SCRATCH << 5)?;
        match Instruction::decode(first, self.1) {
            Instruction::Nop | Instruction::LandingPad => {}
            // A thunk has no unwind table, so a callee must not return into it.
            Instruction::Call(_) | Instruction::Address { to: 31, .. } => return None,
            Instruction::Jump(target) => return self.jump(target),
            Instruction::Branch { target, field } => {
                self.word(first & !field | 2 << 5)?;
                self.jump(self.0.patch.resume)?;
                return self.jump(target);
            }
            Instruction::Page { to, page } => self.page(to, page)?,
            Instruction::Address { to, address } => self.address(to, address)?,
            Instruction::Literal { load, address } => {
                self.address(SCRATCH, address)?;
                self.word(load | SCRATCH << 5)?;
            }
            _ => self.word(first)?,
        }
        self.resume()
    }
}

pub fn build(function: u64, purpose: Purpose, code: &Code) -> Result<(Patch, Verdict), Reason> {
    let first = *code.bytes_from(function).first_chunk::<4>().ok_or(Reason::TooShort)?;
    let mut patch = Patch { resume: function + 4, ..Patch::new(function, purpose) };
    patch.original[..first.len()].copy_from_slice(&first);
    let mut writer = Writer(Thunk::new(patch), function);
    writer.fill(u32::from_le_bytes(first)).ok_or(Reason::Unmovable)?;
    let mut start = super::decode(code, function..function + 8).map(|(_, it)| it);
    let is_padded = start.find(|it| *it != Instruction::LandingPad) == Some(Instruction::Nop);
    Ok((writer.0.patch, if is_padded { Verdict::Padded } else { Verdict::Patched }))
}

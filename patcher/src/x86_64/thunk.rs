//! Moving a function's first instructions into its thunk, to make room for a jump.

use iced_x86::{Code as Opcode, Encoder, FlowControl, Instruction, Mnemonic, Register};
use rexec_record::live::patch::{JUMP_BYTES, MOVED, Patch, Purpose};

use super::jumps::Jumps;
use super::{decode, does_nothing};
use crate::image::Code;
use crate::reasons::{Reason, Verdict};
use crate::thunk::Thunk;

impl Thunk {
    /// An instruction that uses a word of the patch.
    fn append_with_field(&mut self, opcode: [u8; 2], field: usize, original: u64) -> Option<()> {
        let distance = (field - self.length - 6) as u32;
        self.append(&[&opcode[..], &distance.to_le_bytes()].concat(), original, 0)
    }

    fn encode(&mut self, mut it: Instruction, original: u64, stack: i8) -> Option<()> {
        it.as_near_branch();
        let mut encoder = Encoder::new(64);
        encoder.encode(&it, self.length as u64).ok()?;
        let offsets = encoder.get_constant_offsets();
        let distance = match it.near_branch_target() {
            0 => it.is_ip_rel_memory_operand().then(|| (offsets.displacement_offset(), 4)),
            _ => Some((offsets.immediate_offset(), offsets.immediate_size())),
        };
        if let Some((offset, size)) = distance {
            (size == 4).then_some(())?;
            self.note_distance(offset)?;
        }
        self.append(&encoder.take_buffer(), original, stack)
    }

    fn jump(&mut self, target: u64, original: u64, stack: i8) -> Option<()> {
        self.encode(Instruction::with_branch(Opcode::Jmp_rel32_64, target).ok()?, original, stack)
    }

    /// A thunk has no unwind table, so a callee must return to the function itself.
    fn call(&mut self, mut it: Instruction) -> Option<()> {
        (it.next_ip() == self.patch.resume && it.memory_base() != Register::RSP).then_some(())?;
        self.append_with_field([0xff, 0x35], std::mem::offset_of!(Patch, resume), it.ip())?;
        it.set_code(match it.code() {
            Opcode::Call_rel32_64 => Opcode::Jmp_rel32_64,
            Opcode::Call_rm64 => Opcode::Jmp_rm64,
            _ => return None,
        });
        self.encode(it, it.ip(), 8)
    }

    fn fill(&mut self, moved: &[Instruction], code: &Code) -> Option<()> {
        let start = moved.first()?.ip();
        let stub = std::mem::offset_of!(Patch, stub);
        if self.patch.is_for(Purpose::Diverted) {
            self.append_with_field([0xff, 0x25], stub, start)?;
        } else {
            self.append_with_field([0xff, 0x15], stub, start)?;
            self.append(&[0xff, 0x64, 0x24, -24i8 as u8], start, -8)?;
        }
        self.length = MOVED;
        for it in moved.iter().filter(|it| !does_nothing(it)) {
            match it.flow_control() {
                FlowControl::Call | FlowControl::IndirectCall
                    if it.mnemonic() == Mnemonic::Call =>
                {
                    return self.call(*it);
                }
                FlowControl::Next | FlowControl::Return if !it.is_ip_rel_memory_operand() => {
                    self.append(&code.bytes_from(it.ip())[..it.len()], it.ip(), 0)?
                }
                FlowControl::Next
                | FlowControl::ConditionalBranch
                | FlowControl::UnconditionalBranch
                | FlowControl::IndirectBranch => self.encode(*it, it.ip(), 0)?,
                _ => return None,
            }
            if is_last(it) {
                return Some(());
            }
        }
        self.jump(self.patch.resume, self.patch.resume, 0)
    }
}

fn is_last(it: &Instruction) -> bool {
    use FlowControl::{IndirectBranch, Return, UnconditionalBranch};
    matches!(it.flow_control(), Return | UnconditionalBranch | IndirectBranch)
}

pub fn build(
    function: u64,
    end: u64,
    purpose: Purpose,
    code: &Code,
    jumps: &Jumps,
) -> Result<(Patch, Verdict), Reason> {
    let mut instructions = decode(code, function..u64::MAX).into_iter().peekable();
    // Indirect calls may be required to land on it.
    let start = instructions
        .next_if(|it| it.mnemonic() == Mnemonic::Endbr64)
        .map_or(function, |it| it.next_ip());
    let covered = start..start + JUMP_BYTES as u64;
    let moved: Vec<_> = instructions.take_while(|it| covered.contains(&it.ip())).collect();
    let resume = moved.last().map_or(start, Instruction::next_ip);

    // The jump may reach into the padding after the function's end.
    let is_padding = |it: &Instruction| matches!(it.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
    let mut unreached = moved.iter().skip_while(|it| !is_last(it) && it.next_ip() < end).skip(1);
    let next_entry = code.entries.partition_point(|it| it.initial_address() < end);
    let meets_next =
        code.entries.get(next_entry).is_some_and(|it| it.initial_address() < covered.end);
    if resume < covered.end || meets_next || !unreached.all(is_padding) {
        return Err(Reason::TooShort);
    }
    if (function + 1..covered.end).any(|address| jumps.leads_to(address)) {
        return Err(Reason::JumpedInto);
    }
    let mut patch =
        Patch { resume, start: (start - function) as u8, ..Patch::new(function, purpose) };
    patch.original.copy_from_slice(&code.bytes_from(start)[..JUMP_BYTES]);
    let mut thunk = Thunk::new(patch);
    thunk.fill(&moved, code).ok_or(Reason::Unmovable)?;
    Ok((
        thunk.patch,
        if moved.iter().all(does_nothing) { Verdict::Padded } else { Verdict::Patched },
    ))
}

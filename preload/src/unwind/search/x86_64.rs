//! Finding the caller of code that has no unwind table: hand-written assembly, and a JIT's.
//!
//! A frame pointer is followed if there seems to be one. Otherwise the stack is searched for the
//! return address. A stack is full of old ones, so a word counts only if it follows a call that
//! could have led to such code, and the unwind tables lead on from it.

use crate::sys::{MappedObject, Registers, probe};
use crate::unwind::arch::{FRAME_POINTER, SavedAt};
use crate::unwind::rule::Rule;
use crate::unwind::stack::Cursor;
use crate::unwind::tables::{self, Context, Found, Step, Workspace};

/// OpenBLAS's kernels keep buffers of tens of kilobytes on the stack.
const MAX_SEARCHED_BYTES: u64 = 96 << 10;
/// Of the words that could be addresses, in the code's own library and again elsewhere. Each costs
/// system calls.
const MAX_CANDIDATES: usize = 512;
/// A function saves its caller's frame pointer within so many words of the return address.
const MAX_SAVED_WORDS: u64 = 16;
const MAX_FRAME_BYTES: u64 = 1 << 20;
/// So many frames in a row are no accident.
const CONVINCING_FRAMES: usize = 12;
/// A function is taken to start within so many bytes, and its direct callers to be so near.
const MAX_FUNCTION_BYTES: u64 = 32 << 10;
const MAX_CALL_DISTANCE: u64 = 64 << 20;
/// A longer function is not searched for a jump at its end.
const MAX_WRAPPER_BYTES: u64 = 1024;

enum Call {
    To(u64),
    Indirect,
}

fn could_be_code(address: u64) -> bool {
    (1 << 16..1 << 47).contains(&address)
}

/// The call instruction that ends at `address`, if there is one.
fn call_before(address: u64) -> Option<Call> {
    call_in(probe::read(could_be_code(address).then(|| address - 8)?)?, address)
}

/// The same, given the `code` that ends at `address`.
fn call_in(code: [u8; 8], address: u64) -> Option<Call> {
    let relative = |bytes| address.wrapping_add_signed(i32::from_le_bytes(bytes).into());
    let length_of = |operand: u8| match (operand >> 6, operand & 7) {
        (3, _) => 2,
        (0, 5) => 6,
        (mode, base) => [2, 3, 6][usize::from(mode)] + usize::from(base == 4),
    };
    let is_indirect = |length: usize| {
        let (opcode, operand) = (code[8 - length], code[9 - length]);
        opcode == 0xff && operand & 0x38 == 0x10 && length_of(operand) == length
    };
    match code {
        [.., 0xe8, a, b, c, d] => Some(Call::To(relative([a, b, c, d]))),
        [.., 0xff, 0x15, a, b, c, d] => probe::read(relative([a, b, c, d])).map(Call::To),
        _ => (2..=7).any(is_indirect).then_some(Call::Indirect),
    }
}

/// Where the PLT's entry at `address` leads.
fn behind_stub(address: u64) -> Option<u64> {
    const ENDBR64: u32 = 0xfa1e_0ff3;
    let start = address + if probe::read::<u32>(address)? == ENDBR64 { 4 } else { 0 };
    let (length, offset) = match probe::read::<[u8; 8]>(start)? {
        [0xff, 0x25, a, b, c, d, ..] => (6, [a, b, c, d]),
        [0xf2, 0xff, 0x25, a, b, c, d, _] => (7, [a, b, c, d]),
        _ => return None,
    };
    probe::read((start + length).wrapping_add_signed(i32::from_le_bytes(offset).into()))
}

/// Whether a call to `target` can end up in code without a table, by up to so many `jumps`.
fn can_reach_tableless(target: u64, jumps: u32) -> bool {
    let target = behind_stub(target).unwrap_or(target);
    let Some(code) = tables::function_at(target) else { return probe::is_readable(target) };
    let is_such_a_jump = |(place, bytes): (u64, &[u8])| match *bytes {
        [0xe9, a, b, c, d, ..] => {
            let to = (place + 5).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
            !(target..target + code.len() as u64).contains(&to)
                && MappedObject::holding(to) == MappedObject::holding(target)
                && can_reach_tableless(to, jumps - 1)
        }
        [0xff, 0x25 | 0x60..=0x67 | 0xa0..=0xa7 | 0xe0..=0xe7, ..] => true,
        _ => false,
    };
    jumps > 0
        && code.len() as u64 <= MAX_WRAPPER_BYTES
        && (target..).zip((0..code.len()).map(|start| &code[start..])).any(is_such_a_jump)
}

/// Whether the unwind tables lead on from these registers.
fn leads_on(mut registers: Registers, from: &Cursor, context: &mut Context) -> bool {
    let at = &mut Cursor { registers: &mut registers, memory: from.memory.clone() };
    for frames in 0..CONVINCING_FRAMES {
        let address = at.registers.instruction().wrapping_sub(1);
        let step = Rule::cached(address).map(Step::Follow);
        match step.or_else(|| tables::work_out(address, at, context)) {
            Some(Step::Follow(Rule::OUTERMOST) | Step::Taken { out_of_signal: true }) => break,
            Some(Step::Follow(Rule::NO_TABLE)) => return frames >= 2,
            Some(Step::Follow(rule)) if rule.apply(at).is_some() => {}
            Some(Step::Taken { .. }) => {}
            _ => return false,
        }
        let back = at.registers.instruction();
        // An instrumented function returns to a stub, and a signal's handler to the C library's.
        if call_before(back).is_none() && !(could_be_code(back) && is_stub(back)) {
            return false;
        }
    }
    true
}

fn is_stub(address: u64) -> bool {
    const SIGRETURN: [u8; 8] = [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f];
    crate::sys::is_in_rexec(address as usize) || probe::read(address) == Some(SIGRETURN)
}

impl Found {
    fn callers_registers(self, at: &mut Cursor) -> Option<Registers> {
        let mut registers = *at.registers;
        registers.0[Registers::INSTRUCTION] =
            at.memory.word(self.slot).filter(|it| *it == self.return_address)?;
        registers.0[Registers::STACK] = self.slot + 8;
        if self.frame_slot != 0 {
            registers.0[Registers::FRAME] = at.memory.word(self.frame_slot)?;
        }
        Some(registers)
    }
}

/// The lowest return address below `end`. Whole chains of old frames may lie in a large one, so a
/// later direct call to this very code beats any other.
fn search(at: &mut Cursor, end: u64, context: &mut Context) -> Option<Found> {
    let (stack, mut candidates) = (at.registers.stack(), [0; 2]);
    let is_on_stack = |word: u64| word.wrapping_sub(stack) < MAX_FRAME_BYTES;
    let (address, mut possible) = (at.registers.instruction(), None);
    let is_near = |code: u64| code.abs_diff(address) < MAX_CALL_DISTANCE;
    let starts_this_code = |target: u64| {
        address.wrapping_sub(target) < MAX_FUNCTION_BYTES && tables::function_at(target).is_none()
    };
    let library = MappedObject::holding(address).and_then(|it| it.segment_holding(address));
    let library = library.unwrap_or_default();
    for (slot, return_address) in at.memory.clone().words(stack..end) {
        if !could_be_code(return_address)
            || is_on_stack(return_address)
            || (possible.is_some() && !is_near(return_address))
        {
            continue;
        }
        // Old pointers to the heap must not use up the tries that the library's own code needs.
        let tries = &mut candidates[usize::from(library.contains(&return_address))];
        *tries += 1;
        if *tries > MAX_CANDIDATES {
            continue;
        }
        let code = probe::copy(return_address - 8);
        let is_sure = match code.and_then(|code| call_in(code, return_address)) {
            Some(Call::To(target)) if starts_this_code(target) => true,
            _ if possible.is_some() => continue,
            Some(Call::Indirect) => false,
            Some(Call::To(target)) if can_reach_tableless(target, 1) => false,
            _ => continue,
        };
        // Of the saved words that point further up the stack, the frame pointer is the nearest.
        let mut saved = [(u64::MAX, 0); MAX_SAVED_WORDS as usize + 1];
        for (entry, below) in saved.iter_mut().zip(0..) {
            let place = if below == 0 { 0 } else { slot - 8 * below };
            let frame = Some(at.registers.0[Registers::FRAME]).filter(|_| below == 0);
            let frame = frame.or_else(|| at.memory.word(place).filter(|_| place >= stack));
            if let Some(frame) = frame.filter(|it| *it > slot && is_on_stack(*it)) {
                *entry = (frame, place);
            }
        }
        saved.sort_unstable();
        let places = saved.iter().filter(|(frame, _)| *frame != u64::MAX).map(|(_, place)| *place);
        for frame_slot in places.chain([0]) {
            let found = Found { stack, slot, return_address, frame_slot };
            if found.callers_registers(at).is_some_and(|it| leads_on(it, at, context)) {
                if is_sure {
                    return Some(found);
                }
                possible = Some(found);
                break;
            }
        }
    }
    possible
}

/// Steps out of the frame at `address`, for which no rule has worked.
#[cold]
#[inline(never)]
pub fn step_without_table(
    address: u64,
    is_interrupted: bool,
    at: &mut Cursor,
    workspace: &mut Workspace,
) -> Option<SavedAt> {
    let (stack, frame) = (at.registers.stack(), at.registers.0[Registers::FRAME]);
    let has_frame_pointer = frame.wrapping_sub(stack) < MAX_FRAME_BYTES
        && at.memory.word(frame + 8).is_some_and(could_be_code);
    // Assembly may have left its caller's frame pointer as it was, whereas JITs keep their own.
    let is_searched = match has_frame_pointer {
        true => is_interrupted,
        false => is_interrupted || call_before(address + 1).is_some(),
    };
    let known = Some(workspace.found).filter(|it| it.stack == stack && is_searched);
    let mut registers = known.and_then(|it| it.callers_registers(at));
    if registers.is_none() && is_searched {
        let found = workspace.run(|context| {
            let end = match at.memory.word(frame.wrapping_add(8)).filter(|_| has_frame_pointer) {
                Some(back) if call_before(back).is_none() && !probe::is_readable(back) => u64::MAX,
                Some(_) if MappedObject::holding(address).is_none() && starts_a_chain(at) => stack,
                Some(back) if call_before(back).is_some() => frame,
                _ => u64::MAX,
            };
            search(at, end.min(stack.saturating_add(MAX_SEARCHED_BYTES)), context)
        });
        workspace.found = found.unwrap_or_default();
        registers = found.and_then(|it| it.callers_registers(at));
    }
    match registers {
        Some(registers) => *at.registers = registers,
        None => _ = FRAME_POINTER.apply(at)?,
    }
    Some(SavedAt::default())
}

/// Whether the frame pointer leads to another, or to the return address of a call.
fn starts_a_chain(at: &mut Cursor) -> bool {
    let frame = at.registers.0[Registers::FRAME];
    let is_outer = |outer: u64| outer > frame && outer - frame < MAX_FRAME_BYTES;
    at.memory.word(frame).is_some_and(is_outer)
        || at.memory.word(frame + 8).and_then(call_before).is_some()
}

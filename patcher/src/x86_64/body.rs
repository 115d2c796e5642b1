//! Whether a function can do with a return address that is not its caller's.

use gimli::{CfaRule, RegisterRule, UnwindContext, X86_64};
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::decode;
use crate::image::{Code, Entry};
use crate::reasons::Reason;

/// Its return address is going to be rexec's, which is harmless only if it just returns there.
pub fn check(start: u64, entry: &Entry, code: &Code) -> Result<(), Reason> {
    let mut context = UnwindContext::new();
    let mut rows =
        entry.rows(&code.table, &code.bases, &mut context).or(Err(Reason::NoUnwindTable))?;
    let mut decoder = decode(code, entry.initial_address()..entry.end_address());
    while let Some(row) = rows.next_row().or(Err(Reason::NoUnwindTable))? {
        let slot = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => {
                (Register::RSP, offset - 8)
            }
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => {
                (Register::RBP, offset - 8)
            }
            _ => (Register::CS, 0),
        };
        let is_usual = slot == (Register::RSP, 0)
            && row.register(X86_64::RA) == Some(RegisterRule::Offset(-8));
        // `_start` says so only after its `endbr64`.
        let is_outermost = matches!(row.register(X86_64::RA), None | Some(RegisterRule::Undefined));
        if is_outermost
            || entry.is_signal_trampoline()
            || (row.contains(entry.initial_address()) && !is_usual)
        {
            return Err(Reason::NotCalled);
        }
        while decoder.can_decode() && decoder.ip() < row.end_address() {
            check_instruction(&decoder.decode(), start, slot)?;
        }
    }
    Ok(())
}

/// The return address is at a distance from a register.
fn check_instruction(
    it: &Instruction,
    start: u64,
    (base, distance): (Register, i64),
) -> Result<(), Reason> {
    let is_at_slot = it.memory_base() == base
        && it.memory_index() == Register::None
        && it.memory_displacement64() as i64 == distance;
    // `lock or [rsp], 0` is only a fence.
    let reads_slot =
        is_at_slot && matches!(it.mnemonic(), Mnemonic::Mov | Mnemonic::Movq | Mnemonic::Push);
    match it.flow_control() {
        _ if it.is_invalid() => Err(Reason::Undecodable),
        _ if reads_slot => Err(Reason::ReadsReturnAddress),
        FlowControl::Return if it.code() != iced_x86::Code::Retnq => Err(Reason::NotCalled),
        // Each turn of that loop would count as a call.
        FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch
            if it.op0_kind() == OpKind::NearBranch64 && it.near_branch_target() == start =>
        {
            Err(Reason::JumpedInto)
        }
        _ => Ok(()),
    }
}

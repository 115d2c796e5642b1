//! Reading an instruction's rule from `.eh_frame`.
#![allow(unsafe_code)]

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Evaluation, EvaluationResult, Expression,
    FrameDescriptionEntry, NativeEndian, Register, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Value,
};

use super::arch::{VENDOR, finish_step, leave_signal_frame, simplify};
use super::dwarf::{Bytes, ENCODING, Fixed, Row};
use super::rule::Rule;
use super::stack::Cursor;
use crate::sys::{MappedObject, Registers, on_stack, reserved, without_signals};

pub type Context = UnwindContext<usize, Fixed>;

/// Working space and a stack to use it on: the thread's own may have little left.
pub struct Workspace {
    stack: Vec<u128>,
    context: Vec<Context>,
    #[allow(dead_code, reason = "not every architecture searches")]
    pub found: Found,
}

impl Workspace {
    pub fn new() -> Option<Self> {
        let (stack, context) = (reserved((64 << 10) / size_of::<u128>())?, reserved(1)?);
        Some(Self { stack, context, found: Found::default() })
    }

    pub fn run<R>(&mut self, mut work: impl FnMut(&mut Context) -> Option<R>) -> Option<R> {
        let (Self { stack, context, .. }, mut result) = (self, None);
        without_signals(|| {
            on_stack(stack.spare_capacity_mut(), &mut || {
                context.resize_with(1, Context::default);
                result = work(&mut context[0]);
            })
        });
        result
    }
}

pub enum Step {
    Follow(Rule),
    /// The rule is an unusual one, and the registers are already the caller's.
    Taken {
        out_of_signal: bool,
    },
}

#[cold]
#[inline(never)]
pub fn step(address: u64, at: &mut Cursor, workspace: &mut Workspace) -> Option<Step> {
    workspace.run(|context| work_out(address, at, context))
}

pub fn work_out(address: u64, at: &mut Cursor, context: &mut Context) -> Option<Step> {
    if let Some(interrupted) = leave_signal_frame(at) {
        *at.registers = interrupted;
        return Some(Step::Taken { out_of_signal: true });
    }
    let object = MappedObject::holding(address);
    let Some((section, row, is_signal_frame)) =
        object.and_then(|object| find_row(object, address, context))
    else {
        // The only code without a table in the loader is its entry point.
        let is_entry = object.is_some_and(MappedObject::is_loader);
        let rule = if is_entry { Rule::OUTERMOST } else { Rule::NO_TABLE };
        return Some(Step::Follow(rule.cache(address)));
    };
    match simplify(&section, row).filter(|_| !is_signal_frame) {
        Some(rule) => Some(Step::Follow(rule.cache(address))),
        None => {
            *at.registers = apply(&section, row, at)?;
            Some(Step::Taken { out_of_signal: is_signal_frame })
        }
    }
}

type Entry = (EhFrame<Bytes>, BaseAddresses, FrameDescriptionEntry<Bytes>);

/// The code from `address` to the end of its function, if that has a table.
#[allow(dead_code, reason = "not every architecture searches")]
pub fn function_at(address: u64) -> Option<&'static [u8]> {
    let object = MappedObject::holding(address)?;
    let length = find_entry(object, address)?.2.end_address().checked_sub(address)?;
    // SAFETY: a call on the stack that is being walked leads here, so the object stays loaded.
    unsafe { object.bytes_from(address) }?.get(..length as usize)
}

fn find_row(
    object: MappedObject,
    address: u64,
    context: &mut Context,
) -> Option<(EhFrame<Bytes>, &Row, bool)> {
    let (section, bases, entry) = find_entry(object, address)?;
    let row = entry.unwind_info_for_address(&section, &bases, context, address).ok()?;
    Some((section, row, entry.is_signal_trampoline()))
}

fn find_entry(object: MappedObject, address: u64) -> Option<Entry> {
    // SAFETY: the object has code on the stack that is being walked, so it stays loaded.
    let bytes_from = |address| unsafe { object.bytes_from(address) };
    let index_start = object.table_index()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_start);
    let index = EhFrameHdr::new(bytes_from(index_start)?, NativeEndian);
    let index = index.parse(&bases, 8).ok()?;
    let start = index.eh_frame_ptr().direct().ok()?;
    let (mut section, bases) =
        (EhFrame::new(bytes_from(start)?, NativeEndian), bases.set_eh_frame(start));
    section.set_vendor(VENDOR);
    let entry = index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset);
    Some((section, bases, entry.ok()?))
}

/// The caller's registers, by a row that no [`Rule`] can express.
fn apply(section: &EhFrame<Bytes>, row: &Row, at: &mut Cursor) -> Option<Registers> {
    let (before, mut registers) = (*at.registers, *at.registers);
    let value_of = |register: Register| before.value_of(register.0.into());
    let run = |it: UnwindExpression<_>, top, at: &mut _| evaluate(it.get(section).ok()?, top, at);
    let top = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            value_of(register)?.wrapping_add_signed(offset)
        }
        CfaRule::Expression(expression) => run(expression, None, at)?,
    };
    registers.0[Registers::STACK] = top;
    for (register, rule) in row.registers() {
        let Some(slot) = registers.0.get_mut(usize::from(register.0)) else { continue };
        *slot = match *rule {
            RegisterRule::Offset(offset) => at.memory.word(top.wrapping_add_signed(offset))?,
            RegisterRule::ValOffset(offset) => top.wrapping_add_signed(offset),
            RegisterRule::Register(other) => value_of(other)?,
            RegisterRule::Expression(expression) => {
                let address = run(expression, Some(top), at)?;
                at.memory.word(address)?
            }
            RegisterRule::ValExpression(expression) => run(expression, Some(top), at)?,
            _ => continue,
        };
    }
    // A rule that leads nowhere new would be followed until the walk's limit.
    (finish_step(row, &mut registers) && registers.0 != before.0).then_some(registers)
}

fn evaluate(expression: Expression<Bytes>, first: Option<u64>, at: &mut Cursor) -> Option<u64> {
    let mut evaluation = Evaluation::<_, Fixed>::new_in(expression.0, ENCODING);
    evaluation.set_max_iterations(64);
    first.inspect(|value| evaluation.set_initial_value(*value));
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => return evaluation.value_result()?.to_u64(!0).ok(),
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(at.memory.word(address)?))
            }
            EvaluationResult::RequiresRegister { register, .. } => evaluation
                .resume_with_register(Value::Generic(at.registers.value_of(register.0.into())?)),
            _ => return None,
        };
    }
}

/// What the last search found. A loop in such code is sampled with the same stack again and again.
#[derive(Clone, Copy, Default)]
#[allow(dead_code, reason = "not every architecture searches")]
pub struct Found {
    pub stack: u64,
    pub slot: u64,
    pub return_address: u64,
    /// Where the caller's frame pointer is saved, or 0 if it is still in its register.
    pub frame_slot: u64,
}

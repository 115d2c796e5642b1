//! Reading an instruction's rule from `.eh_frame`.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, Evaluation,
    EvaluationResult, EvaluationStorage, Expression, Format, NativeEndian, Piece, Register,
    RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection,
    UnwindTableRow, Value,
};

use super::arch::{VENDOR, finish_step, leave_signal_frame, simplify};
use super::objects::Object;
use super::readable::Memory;
use super::rule::Rule;
use crate::arch::{Registers, on_stack};
use crate::sampling::without_signals;

pub type Bytes = EndianSlice<'static, NativeEndian>;
pub type Row = UnwindTableRow<usize, Fixed>;

pub const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };

/// Storage that needs no allocator.
pub struct Fixed;

impl UnwindContextStorage<usize> for Fixed {
    type Rules = [(Register, RegisterRule<usize>); 34];
    type Stack = [Row; 4];
}

impl EvaluationStorage<Bytes> for Fixed {
    type Stack = [Value; 8];
    type ExpressionStack = [(Bytes, Bytes); 0];
    type Result = [Piece<Bytes>; 1];
}

type Context = UnwindContext<usize, Fixed>;

/// Working space and a stack to use it on: the thread's own may have little left.
pub struct Scratch {
    stack: Vec<u128>,
    context: Vec<Context>,
}

impl Scratch {
    pub fn new() -> Option<Self> {
        let (mut stack, mut context) = (Vec::new(), Vec::new());
        stack.try_reserve_exact((64 << 10) / size_of::<u128>()).ok()?;
        context.try_reserve_exact(1).ok()?;
        Some(Self { stack, context })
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
pub fn step(
    address: u64,
    registers: &mut Registers,
    memory: &mut Memory,
    Scratch { stack, context }: &mut Scratch,
) -> Option<Step> {
    let mut step = None;
    without_signals(|| {
        on_stack(stack.spare_capacity_mut(), &mut || {
            context.resize_with(1, Context::default);
            step = work_out(address, registers, memory, &mut context[0]);
        })
    });
    step
}

fn work_out(
    address: u64,
    registers: &mut Registers,
    memory: &mut Memory,
    context: &mut Context,
) -> Option<Step> {
    if leave_signal_frame(registers, memory).is_some() {
        return Some(Step::Taken { out_of_signal: true });
    }
    let object = Object::holding(address);
    let Some((section, row, is_signal_frame)) =
        object.and_then(|object| find_row(object, address, context))
    else {
        // The only code without a table in the loader is its entry point.
        let is_entry = object.is_some_and(Object::is_loader);
        return Some(Step::Follow(
            if is_entry { Rule::OUTERMOST } else { Rule::FRAME_POINTER }.cache(address),
        ));
    };
    match simplify(&section, row).filter(|_| !is_signal_frame) {
        Some(rule) => Some(Step::Follow(rule.cache(address))),
        None => {
            apply(&section, row, registers, memory)?;
            Some(Step::Taken { out_of_signal: is_signal_frame })
        }
    }
}

fn find_row(
    object: Object,
    address: u64,
    context: &mut Context,
) -> Option<(EhFrame<Bytes>, &Row, bool)> {
    let index_start = object.table_index()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_start);
    let index = EhFrameHdr::new(object.bytes_from(index_start)?, NativeEndian);
    let index = index.parse(&bases, 8).ok()?;
    let start = index.eh_frame_ptr().direct().ok()?;
    let (mut section, bases) =
        (EhFrame::new(object.bytes_from(start)?, NativeEndian), bases.set_eh_frame(start));
    section.set_vendor(VENDOR);
    let entry = index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset);
    let entry = entry.as_ref().ok()?;
    let row = entry.unwind_info_for_address(&section, &bases, context, address).ok()?;
    Some((section, row, entry.is_signal_trampoline()))
}

fn apply(
    section: &EhFrame<Bytes>,
    row: &Row,
    registers: &mut Registers,
    memory: &mut Memory,
) -> Option<()> {
    let before = *registers;
    let value_of = |register: Register| before.value_of(register.0.into());
    let run = |expression: UnwindExpression<usize>, top, memory: &mut Memory| {
        evaluate(expression.get(section).ok()?, top, &before, memory)
    };
    let top = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            value_of(register)?.wrapping_add_signed(offset)
        }
        CfaRule::Expression(expression) => run(expression, None, memory)?,
    };
    registers.0[Registers::STACK] = top;
    for (register, rule) in row.registers() {
        let Some(slot) = registers.0.get_mut(usize::from(register.0)) else { continue };
        *slot = match *rule {
            RegisterRule::Offset(offset) => memory.word(top.wrapping_add_signed(offset))?,
            RegisterRule::ValOffset(offset) => top.wrapping_add_signed(offset),
            RegisterRule::Register(other) => value_of(other)?,
            RegisterRule::Expression(expression) => {
                let address = run(expression, Some(top), memory)?;
                memory.word(address)?
            }
            RegisterRule::ValExpression(expression) => run(expression, Some(top), memory)?,
            _ => continue,
        };
    }
    finish_step(row, registers)?;
    // A rule that leads nowhere new would be followed until the walk's limit.
    (registers.0 != before.0).then_some(())
}

fn evaluate(
    Expression(bytes): Expression<Bytes>,
    first_value: Option<u64>,
    registers: &Registers,
    memory: &mut Memory,
) -> Option<u64> {
    let mut evaluation = Evaluation::<_, Fixed>::new_in(bytes, ENCODING);
    evaluation.set_max_iterations(64);
    first_value.inspect(|value| evaluation.set_initial_value(*value));
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => return evaluation.value_result()?.to_u64(!0).ok(),
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(memory.word(address)?))
            }
            EvaluationResult::RequiresRegister { register, .. } => evaluation
                .resume_with_register(Value::Generic(registers.value_of(register.0.into())?)),
            _ => return None,
        };
    }
}

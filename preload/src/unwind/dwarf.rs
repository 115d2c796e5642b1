//! gimli's types, set up to need no allocator.

use gimli::{
    Encoding, EndianSlice, EvaluationStorage, Format, NativeEndian, Piece, Register, RegisterRule,
    UnwindContextStorage, UnwindTableRow, Value,
};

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

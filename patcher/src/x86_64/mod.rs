//! Patching x86-64, where a jump covers up to five instructions.

pub mod body;
pub mod jumps;
pub mod thunk;

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};

use crate::image::Code;

fn decode<'a>(code: &Code<'a>, range: Range<u64>) -> Decoder<'a> {
    Decoder::with_ip(64, code.bytes_in(range.clone()), range.start, DecoderOptions::NONE)
}

fn does_nothing(it: &Instruction) -> bool {
    matches!(it.mnemonic(), Mnemonic::Nop | Mnemonic::Endbr64)
}

pub fn is_padding(code: &Code, range: Range<u64>) -> bool {
    decode(code, range).into_iter().all(|it| does_nothing(&it))
}

//! Writing jumps into aarch64 code.
#![allow(unsafe_code)]

/// How far one goes.
pub const REACH: usize = (1 << 27) - 4;

pub type Jump = [u8; 4];

const B: u32 = 0x1400_0000;
const B_FIELD: u32 = 0x03ff_ffff;
const ADRP_FIELD: u32 = 0x60ff_ffe0;

/// `value` as a signed field of so many bits.
fn field(value: i64, bits: u32) -> Option<u32> {
    matches!(value >> (bits - 1), 0 | -1).then_some(value as u32 & ((1 << bits) - 1))
}

/// A `b` that is at `from`.
pub fn jump(from: u64, to: u64) -> Option<Jump> {
    Some((B | field(to.wrapping_sub(from) as i64 / 4, 26)?).to_le_bytes())
}

/// A `b` or an `adrp` that has been made for the address `function`, and is `at` bytes into `thunk`.
pub fn relocate(word: [u8; 4], thunk: u64, at: u64, function: u64, _bias: u64) -> Option<[u8; 4]> {
    let (word, place) = (u32::from_le_bytes(word), thunk + at);
    if word & !B_FIELD == B {
        return jump(place, function.wrapping_add_signed(((word << 6) as i32 >> 4).into()));
    }
    let pages = i64::from((word << 8) as i32 >> 13) << 2 | i64::from(word >> 29 & 3);
    let pages = field(pages + (function >> 12) as i64 - (place >> 12) as i64, 21)?;
    Some((word & !ADRP_FIELD | (pages & 3) << 29 | (pages >> 2) << 5).to_le_bytes())
}

/// Makes code that has just been written runnable, by updating the caches.
pub fn publish(code: &[u8]) {
    unsafe extern "C" {
        /// It is libgcc's.
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    let range = code.as_ptr_range();
    // SAFETY: the range is mapped, and its content stays as it is.
    unsafe { __clear_cache(range.start, range.end) }
}

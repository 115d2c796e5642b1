//! Writing jumps into x86-64 code.

/// How far one goes.
pub const REACH: usize = i32::MAX as usize;

pub type Jump = [u8; 5];

/// A `jmp` that is at `from`.
pub fn jump(from: u64, to: u64) -> Option<Jump> {
    let [a, b, c, d] = i32::try_from(to.wrapping_sub(from + 5) as i64).ok()?.to_le_bytes();
    Some([0xe9, a, b, c, d])
}

/// One of a patch's distances, for a thunk and a module that are now in their places.
pub fn relocate(
    field: [u8; 4],
    thunk: u64,
    _at: u64,
    _function: u64,
    bias: u64,
) -> Option<[u8; 4]> {
    let moved = i64::from(i32::from_le_bytes(field)) + bias.wrapping_sub(thunk) as i64;
    i32::try_from(moved).ok().map(i32::to_le_bytes)
}

/// Makes code that has just been written runnable. This CPU sees to that itself.
pub fn publish(_code: &[u8]) {}

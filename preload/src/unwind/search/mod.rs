//! Stepping out of code that has no unwind table.

#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "x86_64")]
pub use self::x86_64::step_without_table;

/// There, the rule for such code follows the frame pointer.
#[cfg(target_arch = "aarch64")]
pub fn step_without_table(
    _: u64,
    _: bool,
    _: &mut super::stack::Cursor,
    _: &mut super::tables::Workspace,
) -> Option<super::arch::SavedAt> {
    None
}

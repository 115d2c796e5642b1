//! Reading memory that may not be mapped, by first asking the kernel whether it is.
//!
//! A wrong address gives `None` and no fault. Only another thread that unmaps the page between the
//! probe and the read could still cause one, so [`read`] is for stacks, code and the loader's lists,
//! and [`copy`] for an address that could be anything.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use super::arch::system_call;

/// No page is smaller.
pub const PAGE: u64 = 4096;

/// Whether the page of `address` can be read.
pub fn is_readable(address: u64) -> bool {
    // The kernel copies the new mask in before it finds that the command is none.
    let mask = (address & !7).max(8);
    // SAFETY: with an invalid command the call changes nothing.
    let result = unsafe { system_call(libc::SYS_rt_sigprocmask, [usize::MAX, mask as _, 0, 8]) };
    result == -i64::from(libc::EINVAL)
}

/// # Safety
/// Any bytes make a valid value of the type.
pub unsafe trait AnyBytes: Copy {}

macro_rules! any_bytes {
    // SAFETY: each is an integer, or made only of integers.
    ($($type:ty),*) => { $(unsafe impl AnyBytes for $type {})* };
}

any_bytes!(u8, u16, u32, i32, u64, usize, [u8; 8], [u32; 2], [u64; 64], libc::Elf64_Ehdr);

/// A copy of the `T` at `address`, if it can be read.
pub fn read<T: AnyBytes>(address: u64) -> Option<T> {
    let last = address.checked_add(size_of::<T>() as u64 - 1)?;
    let is_there = is_readable(address) && (last / PAGE == address / PAGE || is_readable(last));
    // SAFETY: its pages have just been probed.
    is_there.then(|| unsafe { (address as *const T).read_unaligned() })
}

/// Like [`read`], but the kernel copies, so the page may be unmapped at any moment. That takes
/// several times as long. A seccomp filter may kill a process for the call, so under one it reads.
pub fn copy<T: AnyBytes>(address: u64) -> Option<T> {
    // SAFETY: it only asks.
    if unsafe { system_call(libc::SYS_prctl, [libc::PR_GET_SECCOMP as _]) } > 0 {
        return read(address);
    }
    let (mut value, iov_len) = (MaybeUninit::<T>::uninit(), size_of::<T>());
    let to = libc::iovec { iov_base: value.as_mut_ptr().cast(), iov_len };
    let from = libc::iovec { iov_base: address as _, iov_len };
    // The thread's id names the address space even after the main thread has exited.
    let thread = rustix::thread::gettid().as_raw_nonzero().get() as usize;
    let arguments = [thread, &raw const to as _, 1, &raw const from as _, 1, 0];
    // SAFETY: the kernel writes only to `value`.
    match unsafe { system_call(libc::SYS_process_vm_readv, arguments) } {
        // SAFETY: it is filled, and any bytes are valid.
        bytes if bytes == iov_len as i64 => Some(unsafe { value.assume_init() }),
        // Emulators, and kernels built without the call.
        error if error == -i64::from(libc::ENOSYS) => read(address),
        _ => None,
    }
}

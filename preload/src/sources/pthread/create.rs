//! Starting each new thread with a state, so that it is recorded from its first instruction.
//!
//! # Safety
//! Each `unsafe fn` here must be given the arguments that the program has passed to a hook.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use libc::{ENOSYS, pthread_t};
use rexec_record::sources::{FunctionId, Source};
use rexec_record::stored::schema::Origin;

use super::Opaque;
use crate::interpose::{is_bypassing, next};
use crate::recorder::{Span, ThreadState, events, thread};
use crate::sources::python;
use crate::sys::{Caller, TLS_IS_ABOVE_DESCRIPTOR, elf};

type Routine = unsafe extern "C-unwind" fn(Opaque) -> Opaque;

/// What the creating thread leaves in the new one's state.
#[derive(Clone, Copy)]
struct StartInfo {
    routine: Option<Routine>,
    argument: Opaque,
    origin: Origin,
    created: u64,
    stack_bytes: u64,
}

source_state!(Cell<StartInfo>, Pthread);

hook! {
    fn pthread_create(handle: *mut pthread_t, attributes: Opaque, routine: Routine, argument: Opaque) -> c_int,
    found by next, else ENOSYS,
    |caller, real| create(caller, attributes, routine, argument, |routine, argument| real(handle, attributes, routine, argument))
}

hook! {
    /// glibc starts such a thread without passing through `pthread_create`. The routine returns an
    /// `int`, in the register that a pointer would be in.
    fn thrd_create(handle: Opaque, routine: Routine, argument: Opaque) -> c_int,
    found by next, else ENOSYS,
    |caller, real| create(caller, std::ptr::null_mut(), routine, argument, |routine, argument| real(handle, routine, argument))
}

unsafe fn create(
    caller: Caller,
    attributes: Opaque,
    routine: Routine,
    argument: Opaque,
    real: impl FnOnce(Routine, Opaque) -> c_int,
) -> c_int {
    Span::around(Span::enter(Source::Pthread, FunctionId::pthread_create, caller), || {
        python::expect_thread(routine as usize as u64, argument as u64);
        // Whatever the sources, a thread needs its state from the start if it is to be sampled.
        let Some((creator, thread)) = thread::current().and_then(|it| Some((it, thread::claim()?)))
        else {
            return real(routine, argument);
        };
        let in_call = events::sources().any(|source| source.is_in_call(caller.frame()));
        let in_library = in_call || creator.origin.get() == Origin::Library || is_bypassing();
        let origin = if in_library { Origin::Library } else { Origin::Program };
        let (created, stack_bytes) = (thread.clock.now(), stack_bytes(attributes));
        let start = StartInfo { routine: Some(routine), argument, origin, created, stack_bytes };
        thread.slots.get::<Cell<StartInfo>>().set(start);
        let error = real(timed_routine, std::ptr::from_ref(thread).cast_mut().cast());
        if error != 0 {
            thread::release(thread, None);
        }
        error
    })
}

unsafe fn stack_bytes(attributes: Opaque) -> u64 {
    let mut bytes = 0;
    // SAFETY: the program passed attributes or null, and zeroed ones ask for the default size.
    unsafe {
        let defaults = std::mem::zeroed();
        let attributes = attributes.cast::<libc::pthread_attr_t>().as_ref().unwrap_or(&defaults);
        libc::pthread_attr_getstacksize(attributes, &mut bytes);
    }
    bytes as u64
}

/// The bytes of thread-local storage that lie between a thread's descriptor and its stack's end.
static ABOVE_DESCRIPTOR: AtomicU64 = AtomicU64::new(0);

pub fn measure_thread_locals() {
    if TLS_IS_ABOVE_DESCRIPTOR {
        let bytes = elf::with_objects(|all| all.iter().map(elf::Object::thread_local_bytes).sum());
        ABOVE_DESCRIPTOR.store(bytes.unwrap_or(0), Relaxed);
    }
}

unsafe extern "C-unwind" fn timed_routine(thread: Opaque) -> Opaque {
    // SAFETY: `pthread_create` passed a state, and states are never freed.
    let thread: &'static ThreadState = unsafe { &*thread.cast() };
    let start = thread.slots.get::<Cell<StartInfo>>().get();
    let Some(routine) = start.routine else { return std::ptr::null_mut() };
    // SAFETY: it only reads the thread's own pointer.
    let top = unsafe { libc::pthread_self() };
    // glibc keeps a thread's descriptor, of less than 8 KiB, at the top of its stack.
    let lowest = top.saturating_sub(start.stack_bytes) + 8192 + ABOVE_DESCRIPTOR.load(Relaxed);
    // SAFETY: as worked out above, that range is within this thread's stack.
    unsafe { thread::adopt_with_stack(thread, start.origin, start.created, lowest..top) };
    let span =
        Span::enter_always(FunctionId::thread, routine as usize as u64, &raw const start as u64);
    // SAFETY: this is the call that the program asked for.
    Span::around_routine(span, || unsafe { routine(start.argument) })
}

//! The process's start and end, and libraries that go before it does.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use rexec_record::functions::FunctionId;
use rexec_record::live::Record;

use crate::hook::{Caller, keeping_errno, next};
use crate::process::Process;
use crate::span::Span;
use crate::{sampling, standstill, thread, unwind};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn fcloseall() -> c_int;
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = construct;

extern "C" fn construct() {
    // SAFETY: the handlers live as long as the process.
    keeping_errno(|| unsafe {
        libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_forked_child));
        // Registered before the loader's own handler, so it runs after every library's destructors.
        on_exit(at_exit, std::ptr::null_mut());
    });
    keeping_errno(crate::exports::withdraw_missing);
    thread::lane();
}

/// Before Linux 4.19, each signal starts a fork over, so that a large one may never end.
extern "C" fn before_fork() {
    sampling::set_blocked(true);
}

extern "C" fn after_fork() {
    sampling::set_blocked(false);
}

extern "C" fn in_forked_child() {
    if let Some(parent) = Process::existing() {
        parent.mark.clear();
    }
    // The child attaches at its first sample, if no call comes sooner.
    thread::own_work(sampling::start);
    after_fork();
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    // The program's buffered output should not wait for rexec's. Despite its name, glibc's
    // `fcloseall` closes nothing: it is the flush that `exit` does next.
    // SAFETY: the streams stay usable.
    leave(status, || _ = unsafe { fcloseall() });
}

/// Lets the collector read the last records while it can still see what is loaded where.
fn leave(status: c_int, flush: impl FnOnce()) {
    let Some(attached) = Process::existing().and_then(Process::attached) else { return };
    if let Some(lane) = thread::existing_lane() {
        lane.metrics.read(|record| lane.write_now(record));
        lane.tell_heap_level();
        lane.write_now(Record::ProcessExit { status });
    }
    if attached.launched {
        flush();
    }
    // A shell does not wait for the collector, and a scheduler would kill it.
    keeping_errno(|| {
        standstill::during(|| {
            if attached.launched { attached.link.finish() } else { _ = attached.link.drain() }
        })
    });
}

/// AddressSanitizer otherwise refuses to start behind a preloaded library.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

// Shells end this way. A signal handler or a `vfork` child may too, so the loader is not asked
// for the real function: all it does is this system call.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    leave(status, || {});
    loop {
        // SAFETY: it ends the process, as the caller asked.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}

type Strings = *mut *mut c_char;
type Main = unsafe extern "C-unwind" fn(c_int, Strings, Strings) -> c_int;

static MAIN: OnceLock<Main> = OnceLock::new();

unsafe extern "C-unwind" fn timed_main(
    count: c_int,
    arguments: Strings,
    environment: Strings,
) -> c_int {
    let main = *MAIN.wait();
    let span = Span::enter_always(FunctionId::main, Caller::of_routine(main as usize, &main));
    // SAFETY: this is the call that glibc meant to make.
    Span::around(span, || unsafe { main(count, arguments, environment) })
}

hook! {
    fn __libc_start_main(main: Main, count: c_int, arguments: Strings, init: usize, fini: usize, loader_fini: usize, stack_end: usize) -> c_int,
    found by next, else 127,
    |_, real| {
        let main = if MAIN.set(main).is_ok() { timed_main } else { main };
        real(main, count, arguments, init, fini, loader_fini, stack_end)
    }
}

hook! {
    fn dlclose(library: *mut c_void) -> c_int,
    found by next, else -1,
    |_, real| {
        // Addresses in the library must be read while it is still there to name them.
        if let Some(attached) = Process::existing().and_then(Process::attached) {
            attached.link.drain();
        }
        let result = real(library);
        unwind::forget();
        if let Some(lane) = thread::existing_lane() {
            lane.write_now(Record::Unloaded {});
        }
        result
    }
}

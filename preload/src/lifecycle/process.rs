//! The process's start, its forks and its exit. [`start`] fixes the order of start-up.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::SPAWNED_FLAG;
use rexec_record::sources::FunctionId;
use rustix::thread::gettid;

use super::{SOURCES, interposer_named};
use crate::interpose::{exports, next, run_early_look_ups};
use crate::recorder::{Span, exit, own_work, process, reserved_signal, thread};
use crate::sys::{elf, keeping_errno};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn __cxa_at_quick_exit(handler: extern "C" fn(*mut c_void, c_int), module: usize) -> c_int;
    fn fcloseall() -> c_int;
}

/// The thread that is in `daemon`, whose parent exits by a way that no hook sees.
static IN_DAEMON: AtomicI32 = AtomicI32::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, Strings) = start;

/// This library's only constructor. glibc passes it the program's arguments.
unsafe extern "C" fn start(count: c_int, arguments: Strings) {
    // A spawned rexec may inherit its parent's variables, but has a collector of its own.
    // SAFETY: they are `count` C strings.
    let is_spawned = count > 1 && unsafe { CStr::from_ptr(*arguments.add(1)) } == SPAWNED_FLAG;
    keeping_errno(|| {
        run_early_look_ups();
        SOURCES.iter().for_each(|source| source.load());
        // Without its hooks in place, rexec could hide no sample from the program.
        if is_spawned || elf::is_loaded_late() {
            process::detach();
            return;
        }
        // SAFETY: the handlers live as long as the process.
        unsafe {
            libc::pthread_atfork(Some(before_fork), Some(in_forking_parent), Some(in_forked_child));
            // It precedes the loader's own handler, so it runs after every library's destructors.
            on_exit(at_exit, std::ptr::null_mut());
            __cxa_at_quick_exit(at_quick_exit, 0);
        }
        exports::hide_missing(|name| interposer_named(name).is_some());
        thread::current();
        exit::remember_stderr();
        SOURCES.iter().for_each(|source| source.init());
    });
}

/// Before Linux 4.19, each signal starts a fork over, so that a large one may never end.
extern "C" fn before_fork() {
    reserved_signal::set_blocked(true);
}

extern "C" fn in_forking_parent() {
    reserved_signal::set_blocked(false);
    if let id @ 1.. = IN_DAEMON.load(Relaxed)
        && id == gettid().as_raw_pid()
    {
        exit::finish(0);
    }
}

extern "C" fn in_forked_child() {
    process::forget_threads();
    own_work(|| SOURCES.iter().for_each(|source| source.forked()));
    reserved_signal::set_blocked(false);
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    if process::attached().is_some() {
        // The program's buffered output should not wait for rexec's, and may raise SIGPIPE. Despite
        // its name, glibc's `fcloseall` closes nothing: it is the flush that `exit` does next.
        // SAFETY: the streams stay usable.
        unsafe { fcloseall() };
        SOURCES.iter().for_each(|source| source.at_exit());
        exit::finish(status);
    }
}

extern "C" fn at_quick_exit(_: *mut c_void, status: c_int) {
    exit::finish(status);
}

hook! {
    fn daemon(keep_folder: c_int, keep_streams: c_int) -> c_int,
    found by next, else -1,
    |_, real| {
        IN_DAEMON.store(gettid().as_raw_pid(), Relaxed);
        let result = real(keep_folder, keep_streams);
        IN_DAEMON.store(0, Relaxed);
        result
    }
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
    exit::finish(status);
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

unsafe extern "C-unwind" fn timed_main(argc: c_int, argv: Strings, envp: Strings) -> c_int {
    let main = *MAIN.wait();
    let span = Span::enter_always(FunctionId::main, main as usize as u64, &raw const main as u64);
    // SAFETY: this is the call that glibc meant to make.
    Span::around_routine(span, || unsafe { main(argc, argv, envp) })
}

hook! {
    fn __libc_start_main(main: Main, count: c_int, arguments: Strings, init: usize, fini: usize, loader_fini: usize, stack_end: usize) -> c_int,
    found by next, else 127,
    |_, real| {
        let main = if MAIN.set(main).is_ok() { timed_main } else { main };
        real(main, count, arguments, init, fini, loader_fini, stack_end)
    }
}

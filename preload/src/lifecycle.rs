//! The process's start and end, and libraries that go before it does.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::{Record, SPAWNED_FLAG};
use rexec_record::sources::FunctionId;
use rustix::thread::gettid;

use crate::hook::{Caller, keeping_errno, next};
use crate::link::Failure;
use crate::process::Process;
use crate::sampling::signal::change_mask;
use crate::span::Span;
use crate::{
    crash, elf, functions, gate, gpu, last_stack, process, python, sampling, standstill, thread,
    unwind,
};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn __cxa_at_quick_exit(handler: extern "C" fn(*mut c_void, c_int), module: usize) -> c_int;
    fn fcloseall() -> c_int;
}

/// Which file stderr was at the start. The program may since have put one of its own there.
static FIRST_STDERR: OnceLock<Option<(u64, u64)>> = OnceLock::new();
/// The thread that is in `daemon`, whose parent exits by a way that no hook sees.
static IN_DAEMON: AtomicI32 = AtomicI32::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, Strings) = construct;

/// CUDA loads this library by itself where only `LD_PRELOAD` has been cleared. No hook is then in
/// place, and so no sample could be hidden from the program.
pub fn is_loaded_late() -> bool {
    let is_late = elf::with_objects(|objects| {
        let mut earlier = objects.iter().take_while(|object| !object.is_this_library());
        earlier.any(|object| object.defines(b"gnu_get_libc_version"))
    });
    is_late == Some(true)
}

/// glibc passes it the program's arguments.
unsafe extern "C" fn construct(count: c_int, arguments: Strings) {
    // A spawned rexec may inherit its parent's variables, but has a collector of its own.
    // SAFETY: they are `count` C strings.
    let is_spawned = count > 1 && unsafe { CStr::from_ptr(*arguments.add(1)) } == SPAWNED_FLAG;
    if is_spawned || is_loaded_late() {
        process::withdraw();
        return;
    }
    // SAFETY: the handlers live as long as the process.
    keeping_errno(|| unsafe {
        libc::pthread_atfork(Some(before_fork), Some(in_forking_parent), Some(in_forked_child));
        // Registered before the loader's own handler, so it runs after every library's destructors.
        on_exit(at_exit, std::ptr::null_mut());
        __cxa_at_quick_exit(at_quick_exit, 0);
    });
    keeping_errno(crate::exports::withdraw_missing);
    keeping_errno(crate::pthread::measure_thread_locals);
    thread::lane();
    FIRST_STDERR.get_or_init(stderr_file);
    keeping_errno(crash::cover_all);
    functions::patch_new_objects();
    keeping_errno(python::find);
}

fn stderr_file() -> Option<(u64, u64)> {
    rustix::fs::fstat(std::io::stderr()).ok().map(|file| (file.st_dev, file.st_ino))
}

/// Before Linux 4.19, each signal starts a fork over, so that a large one may never end.
extern "C" fn before_fork() {
    sampling::set_blocked(true);
}

extern "C" fn in_forking_parent() {
    sampling::set_blocked(false);
    if let thread @ 1.. = IN_DAEMON.load(Relaxed)
        && thread == gettid().as_raw_pid()
    {
        leave(0, || {});
    }
}

extern "C" fn in_forked_child() {
    if let Some(parent) = Process::existing() {
        parent.mark.clear();
    }
    // The child attaches at its first sample, if no call comes sooner.
    thread::own_work(sampling::start);
    sampling::set_blocked(false);
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    // The program's buffered output should not wait for rexec's. Despite its name, glibc's
    // `fcloseall` closes nothing: it is the flush that `exit` does next.
    leave(status, || {
        // SAFETY: the streams stay usable.
        unsafe { fcloseall() };
        gpu::check_for_driver();
    });
}

extern "C" fn at_quick_exit(_: *mut c_void, status: c_int) {
    leave(status, || {});
}

fn leave(status: c_int, flush: impl FnOnce()) {
    if Process::existing().and_then(Process::attached).is_none() {
        return;
    }
    // It comes first, as it may block or raise SIGPIPE.
    flush();
    let frame = &raw const status as u64;
    last_stack::run(|blocked| {
        // A handler that has left by `longjmp` can seem to be running still.
        if status != 0 {
            crash::record_if_in_handler(blocked, frame);
        }
        if let Some(lane) = thread::existing_lane() {
            lane.metrics.read(|record| lane.write_now(record));
            lane.tell_heap_level();
            lane.write_now(Record::ProcessExit { status });
        }
        keeping_errno(|| await_collector(blocked));
    });
}

/// For a process that is about to have its whole job killed.
pub fn before_abort(status: c_int) {
    let Some(attached) = Process::existing().and_then(Process::attached) else { return };
    if attached.launched {
        let blocked = change_mask(libc::SIG_BLOCK, &0);
        leave(status, || {});
        change_mask(libc::SIG_SETMASK, &blocked);
    } else {
        // The script that has started it may go on, so the recording must too.
        keeping_errno(|| attached.link.await_checkpoint());
    }
}

/// Lets the collector read the last records while it can still see what is loaded where.
/// It runs on the [`last_stack`].
pub fn await_collector(blocked: u64) {
    let Some(attached) = Process::existing().and_then(Process::attached) else { return };
    standstill::during(blocked, || match attached.launched {
        // A shell does not wait for the collector, and a scheduler would kill it.
        true => attached.link.finish().unwrap_or_else(warn),
        false => _ = attached.link.drain(),
    });
}

fn warn(failure: Failure) {
    let line: &[u8] = match failure {
        Failure::Gone => {
            b"rexec: warning: the collector died, so nothing later is recorded; \
              'rexec finish' writes the outputs from what it kept\n"
        }
        Failure::Stuck => {
            b"rexec: warning: the collector is stuck, perhaps on a slow disk; \
              the outputs are not complete until it ends\n"
        }
    };
    if FIRST_STDERR.get() == Some(&stderr_file()) {
        let _ = rustix::io::write(std::io::stderr(), line);
    }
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
        if let Some(lane) = thread::existing_lane() {
            lane.drain();
        } else if let Some(attached) = Process::existing().and_then(Process::attached) {
            attached.link.drain();
        }
        let result = real(library);
        unwind::forget();
        gate::lookup::forget();
        functions::forget_unloaded();
        if let Some(lane) = thread::existing_lane() {
            lane.write_now(Record::Unloaded {});
        }
        result
    }
}

//! Recording the calls of Python functions, as the interpreter's profiler.
//!
//! An audit hook shows when the program starts, and when a thread that Python did not create
//! arrives. Nearly everything here runs under the main interpreter's lock. Without a GIL, the
//! list of threads cannot be walked, so each is given its profiler as it is created.
//!
//! # Safety
//! The tracer's `unsafe` methods need that lock held, and frames or code objects that are running.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64};

use rexec_record::live::{PYTHON_VARIABLES, Record};
use rexec_record::sources::{FunctionId, Source};
use rexec_record::stored::schema::{Degradation, Outcome};

use super::Interpreter;
use super::objects::{MAX_TEXT_BYTES, Reader};
use crate::interpose::Library;
use crate::recorder::{Encoded, ThreadState, process, thread};
use crate::sys::{leak_one, read_variable, reserved};

/// A Python call's frame is this number less its depth, in place of a stack address.
const OUTERMOST_FRAME: u64 = 1 << 62;
/// In place of a key, for code that the filters leave out.
const LEFT_OUT: u64 = 1;
/// What runs the program, and is no part of it.
const MACHINERY: [&[u8]; 6] = [
    b"rexec",
    b"runpy",
    b"importlib._bootstrap",
    b"importlib._bootstrap_external",
    b"_frozen_importlib",
    b"_frozen_importlib_external",
];

type Object = u64;
type Profiler = unsafe extern "C" fn(Object, Object, c_int, Object) -> c_int;

imports! {
    struct Api {
        fn PySys_AddAuditHook(unsafe extern "C" fn(*const c_char) -> c_int, usize) -> c_int;
        fn Py_IsInitialized() -> c_int;
        fn PyEval_GetGlobals() -> Object;
        fn PyDict_GetItemString(Object, *const c_char) -> Object;
        fn PyInterpreterState_Main() -> Object;
        fn PyInterpreterState_ThreadHead(Object) -> Object;
        fn PyThreadState_Get() -> Object;
        fn PyThreadState_GetID(Object) -> u64;
        fn PyThreadState_GetInterpreter(Object) -> Object;
        fn PyThreadState_Next(Object) -> Object;
        fn _PyEval_SetProfile(Object, Profiler, Object) -> c_int;
        fn PyErr_Clear() -> ();
        fn PyFrame_GetBack(Object) -> Object;
        fn PyFrame_GetCode(Object) -> Object;
        fn Py_DecRef(Object) -> ();
    }
}

struct Tracer {
    interpreter: &'static Interpreter,
    api: Api,
    /// A code object keeps a word for each tool that asks.
    request_slot: unsafe extern "C" fn(usize) -> isize,
    get_word: unsafe extern "C" fn(Object, isize, &mut u64) -> c_int,
    set_word: unsafe extern "C" fn(Object, isize, u64) -> c_int,
    deepest: u64,
    /// Separated by commas. One that begins with `!` is left out.
    modules: &'static [u8],
}

static TRACER: OnceLock<Tracer> = OnceLock::new();
/// Negative until the program starts.
static SLOT: AtomicIsize = AtomicIsize::new(-1);
static NEWEST_THREAD: AtomicU64 = AtomicU64::new(0);
static EXPECTS_THREAD: AtomicBool = AtomicBool::new(false);
/// Setting a profiler calls the program's audit hooks. One may let go of the lock, and another
/// thread's state be freed meanwhile.
static HAS_OTHER_HOOKS: AtomicBool = AtomicBool::new(false);
/// Following the switches between greenlets takes a look at each call's caller.
static HAS_GREENLETS: AtomicBool = AtomicBool::new(false);
/// Without a GIL, only one thread at a time may set a code object's word.
static IS_SETTING_WORD: AtomicBool = AtomicBool::new(false);

thread_local_block!(fn is_adopting() -> Cell<bool>, "rexec_python_is_adopting");
// Without a GIL: the id of the thread's own state, once that has its profiler.
thread_local_block!(fn adopted() -> Cell<u64>, "rexec_python_adopted");

/// Each one's frame, and whether it is recorded.
type OpenCalls = Vec<(Object, bool)>;

/// A thread's Python calls that have not returned.
struct CallStack {
    /// It gets its memory at first use.
    open: Cell<Option<&'static mut OpenCalls>>,
    /// How many are recorded.
    recorded: Cell<u64>,
}

source_state!(CallStack, Python);

/// `None` if the thread has had no call yet.
#[inline(always)]
fn with_open<R>(thread: &ThreadState, work: impl FnOnce(&mut OpenCalls) -> Option<R>) -> Option<R> {
    let cell = &thread.slots.get::<CallStack>().open;
    let open = cell.take()?;
    let result = work(open);
    cell.set(Some(open));
    result
}

#[inline(always)]
fn recorded(thread: &ThreadState) -> &Cell<u64> {
    &thread.slots.get::<CallStack>().recorded
}

pub fn forget_calls(thread: &ThreadState) {
    with_open(thread, |open| Some(std::mem::take(open)));
    recorded(thread).take();
}

/// Makes room for more open calls, and adds one. False if memory is short.
#[cold]
#[inline(never)]
fn grow_and_push(thread: &ThreadState, call: (Object, bool)) -> bool {
    let cell = &thread.slots.get::<CallStack>().open;
    cell.set(cell.take().or_else(|| leak_one(Vec::new())));
    with_open(thread, |open| open.try_reserve(4096).ok().map(|()| open.push(call))).is_some()
}

/// Returns whether this Python can be traced.
pub fn install(interpreter: &'static Interpreter) -> bool {
    // SAFETY: a hook may be added at any time.
    let add_hook = |tracer: &Tracer| unsafe { (tracer.api.PySys_AddAuditHook)(audit, 0) } == 0;
    Tracer::new(interpreter).is_some_and(|tracer| add_hook(TRACER.get_or_init(|| tracer)))
}

/// A function that was renamed in Python 3.12.
unsafe fn either<F: Copy>(new: &CStr, old: &CStr) -> Option<F> {
    Library::GLOBAL.function(new).or_else(|| Library::GLOBAL.function(old))
}

unsafe extern "C" fn audit(event: *const c_char) -> c_int {
    let Some(tracer @ Tracer { api, .. }) = TRACER.get() else { return 0 };
    // SAFETY: the interpreter calls it with a name, and with its lock held.
    unsafe {
        let event = CStr::from_ptr(event).to_bytes();
        if event == b"cpython._PySys_ClearAuditHooks" {
            super::audit_hook_guard::guard(audit as *const () as usize);
        }
        if event == b"sys.addaudithook" {
            HAS_OTHER_HOOKS.store(true, Relaxed);
        }
        if (api.Py_IsInitialized)() == 0 {
            return 0;
        }
        let state = (api.PyThreadState_Get)();
        if (api.PyThreadState_GetInterpreter)(state) != (api.PyInterpreterState_Main)()
            || is_adopting().get()
        {
            return 0;
        }
        // An `exec` with no globals is how a program that embeds Python begins.
        let is_start = || {
            event.starts_with(b"cpython.run_")
                || (event == b"exec" && (api.PyEval_GetGlobals)() == 0)
        };
        if SLOT.load(Relaxed) < 0 && is_start() {
            SLOT.store((tracer.request_slot)(0), Relaxed);
        }
        if SLOT.load(Relaxed) >= 0 {
            let id = (api.PyThreadState_GetID)(state);
            if !tracer.interpreter.layout.has_gil {
                if adopted().replace(id) != id {
                    tracer.adopt(state);
                }
            } else if id > NEWEST_THREAD.load(Relaxed) {
                tracer.adopt_new_threads();
            }
            if event == b"sys.setprofile" {
                thread::current().inspect(|thread| give_up(thread));
            }
        }
    }
    0
}

/// For any new thread. Python makes the state of one of its own before it starts it.
pub fn expect_thread(routine: u64, argument: u64) {
    match TRACER.get().filter(|it| !it.interpreter.layout.has_gil) {
        Some(tracer) => _ = tracer.adopt_unstarted(routine, argument),
        None => EXPECTS_THREAD.store(true, Relaxed),
    }
}

/// For a library that is about to be opened.
pub fn note_library(path: &[u8]) {
    let name = path.rsplit(|it| *it == b'/').next().unwrap_or_default();
    if name.windows(8).any(|it| it == b"greenlet") {
        HAS_GREENLETS.store(true, Relaxed);
    }
}

/// A thread has only one profiler.
fn give_up(thread: &ThreadState) {
    forget_calls(thread);
    thread.write_now(Record::Exit { outcome: Outcome::Unwound, frame: OUTERMOST_FRAME });
    thread.degrade(Degradation::PythonTakenOver);
}

unsafe extern "C" fn profile(_: Object, frame: Object, event: c_int, result: Object) -> c_int {
    const CALL: c_int = 0;
    const RETURN: c_int = 3;
    let Some(tracer) = TRACER.get() else { return 0 };
    // The new thread is yet to get the lock.
    if EXPECTS_THREAD.load(Relaxed) {
        EXPECTS_THREAD.store(false, Relaxed);
        tracer.adopt_new_threads();
    }
    let may_switch = HAS_GREENLETS.load(Relaxed);
    if !may_switch && event != CALL && event != RETURN {
        return 0;
    }
    let Some(thread) = thread::current() else { return 0 };
    if may_switch {
        let running = if event == CALL { tracer.caller_of(frame) } else { frame };
        if with_open(thread, |open| Some(open.last()?.0)).unwrap_or(0) != running {
            tracer.switch_to(thread, running);
        }
    }
    match event {
        CALL => tracer.enter(thread, frame, true),
        RETURN => exit(thread, result != 0),
        _ => {}
    }
    0
}

#[inline(always)]
fn write<const N: usize>(thread: &ThreadState, record: Encoded<N>) {
    let here = 0;
    thread.write(thread.stamp(), &raw const here as u64, record);
}

#[inline(always)]
fn exit(thread: &ThreadState, has_result: bool) {
    if let Some((_, true)) = with_open(thread, Vec::pop) {
        recorded(thread).update(|depth| depth - 1);
        let outcome = if has_result { Outcome::Returned } else { Outcome::Unwound };
        write(thread, record!(Exit { outcome, frame: OUTERMOST_FRAME - recorded(thread).get() }));
    }
}

impl Tracer {
    fn new(interpreter: &'static Interpreter) -> Option<Self> {
        let [_, depth, modules] = PYTHON_VARIABLES.map(read_variable);
        let deepest = depth.and_then(|depth| str::from_utf8(depth).ok()?.parse().ok());
        let (deepest, modules) = (deepest.unwrap_or(u64::MAX), modules.unwrap_or_default());
        let api = Api::of(&Library::GLOBAL)?;
        // SAFETY: the signatures are those of `cpython/code.h`.
        unsafe {
            let request_slot =
                either(c"PyUnstable_Eval_RequestCodeExtraIndex", c"_PyEval_RequestCodeExtraIndex")?;
            let get_word = either(c"PyUnstable_Code_GetExtra", c"_PyCode_GetExtra")?;
            let set_word = either(c"PyUnstable_Code_SetExtra", c"_PyCode_SetExtra")?;
            Some(Self { interpreter, api, request_slot, get_word, set_word, deepest, modules })
        }
    }

    /// Without a GIL, for a state that cannot be freed meanwhile.
    #[cold]
    unsafe fn adopt(&self, state: Object) {
        is_adopting().set(true);
        if (self.api._PyEval_SetProfile)(state, profile, 0) != 0 {
            (self.api.PyErr_Clear)();
        }
        is_adopting().set(false);
    }

    /// Python gives a new thread a `pythread_callback`. Its second word leads to a `bootstate`,
    /// whose first is the thread's state.
    fn adopt_unstarted(&self, routine: u64, argument: u64) -> Option<()> {
        /// Where a `PyThreadState` has its interpreter.
        const INTERPRETER: u64 = 16;
        (self.interpreter.span.contains(&routine) && SLOT.load(Relaxed) >= 0).then_some(())?;
        let reader = Reader::new(self.interpreter);
        let state: Object = reader.field(reader.field(argument, 8)?, 0)?;
        // SAFETY: Python creates such a thread from a running one, and nothing frees the new state
        // before its thread has started.
        unsafe {
            let is_mains =
                reader.field(state, INTERPRETER) == Some((self.api.PyInterpreterState_Main)());
            is_mains.then(|| self.adopt(state))
        }
    }

    #[cold]
    unsafe fn adopt_new_threads(&self) {
        let (api, newest) = (&self.api, NEWEST_THREAD.load(Relaxed));
        is_adopting().set(true);
        // SAFETY: the lock keeps the states from being freed. The newest come first.
        unsafe {
            let (own, is_safe) = ((api.PyThreadState_Get)(), !HAS_OTHER_HOOKS.load(Relaxed));
            let mut state = (api.PyInterpreterState_ThreadHead)((api.PyInterpreterState_Main)());
            while state != 0 && (api.PyThreadState_GetID)(state) > newest {
                NEWEST_THREAD.fetch_max((api.PyThreadState_GetID)(state), Relaxed);
                if is_safe || state == own {
                    // A hook may forbid it.
                    let is_refused = (api._PyEval_SetProfile)(state, profile, 0) != 0;
                    is_refused.then(|| (api.PyErr_Clear)());
                } else if let Some(thread) = thread::current() {
                    thread.degrade(Degradation::PythonTakenOver);
                }
                state = (api.PyThreadState_Next)(state);
            }
        }
        is_adopting().set(false);
    }

    /// 0 if it has none.
    #[inline(always)]
    unsafe fn caller_of(&self, frame: Object) -> Object {
        // SAFETY: the frame is running, and so is its caller, which therefore stays alive.
        unsafe {
            let caller = (self.api.PyFrame_GetBack)(frame);
            (self.api.Py_DecRef)(caller);
            caller
        }
    }

    /// A greenlet has taken the thread over. The calls that it does not share end, and its own go
    /// on.
    #[cold]
    #[inline(never)]
    unsafe fn switch_to(&self, thread: &ThreadState, running: Object) {
        let (mut frames, mut frame) = (thread.scratch.take(), running);
        frames.clear();
        while frame != 0 {
            let Ok(()) = frames.try_reserve(512) else { return };
            frames.push(frame);
            frame = self.caller_of(frame);
        }
        frames.reverse();
        let is_shared = |(open, frame): &(&(Object, bool), &Object)| open.0 == **frame;
        let count = |open: &mut Vec<_>| {
            Some((open.len(), open.iter().zip(&frames).take_while(is_shared).count()))
        };
        let (open, shared) = with_open(thread, count).unwrap_or_default();
        (shared..open).for_each(|_| exit(thread, true));
        frames[shared..].iter().for_each(|frame| self.enter(thread, *frame, false));
        thread.scratch.set(frames);
    }

    #[inline(always)]
    unsafe fn enter(&self, thread: &ThreadState, frame: Object, is_new: bool) {
        let depth = recorded(thread).get();
        let is_wanted = depth < self.deepest && process::records(Source::Python);
        let code = if is_wanted { self.key_of(thread, frame, is_new) } else { LEFT_OUT };
        let call = (frame, code != LEFT_OUT);
        let pushed =
            with_open(thread, |open| (open.len() < open.capacity()).then(|| open.push(call)));
        if (pushed.is_some() || grow_and_push(thread, call)) && code != LEFT_OUT {
            recorded(thread).set(depth + 1);
            let (function, frame) = (FunctionId::python, OUTERMOST_FRAME - depth);
            write(thread, record!(Enter { function, code, frame }));
            if !is_new {
                write(thread, record!(Reentered {}));
            }
        }
    }

    #[inline(always)]
    unsafe fn key_of(&self, thread: &ThreadState, frame: Object, is_new: bool) -> u64 {
        let (slot, mut key) = (SLOT.load(Relaxed), 0);
        // SAFETY: the frame is running, and keeps its code alive.
        unsafe {
            let code = (self.api.PyFrame_GetCode)(frame);
            (self.api.Py_DecRef)(code);
            (self.get_word)(code, slot, &mut key);
            if key == 0 && is_new {
                key = self.define(thread, code).unwrap_or(LEFT_OUT);
                if !IS_SETTING_WORD.swap(true, Acquire) {
                    (self.set_word)(code, slot, key);
                    IS_SETTING_WORD.store(false, Release);
                }
            }
        }
        key.max(LEFT_OUT)
    }

    /// `None` if it is left out.
    #[cold]
    #[inline(never)]
    unsafe fn define(&self, thread: &ThreadState, code: Object) -> Option<u64> {
        let (reader, mut text) = (Reader::new(self.interpreter), reserved(MAX_TEXT_BYTES)?);
        // SAFETY: the globals are those of the frame that is starting, and the result is borrowed.
        let module = unsafe {
            let globals = Some((self.api.PyEval_GetGlobals)()).filter(|globals| *globals != 0)?;
            (self.api.PyDict_GetItemString)(globals, c"__name__".as_ptr())
        };
        reader.read_string(module, &mut text);
        let code = reader.code(code).filter(|_| self.takes(&text))?;
        let key = code.key(None, thread.clock.now());
        let records = reader.definition(code, None, key, false, &mut text)?;
        records.for_each(|record| thread.write_now(record));
        Some(key)
    }

    fn takes(&self, module: &[u8]) -> bool {
        let is_in = |package: &[u8]| {
            module.split_at_checked(package.len()).is_some_and(|(start, rest)| {
                start.eq_ignore_ascii_case(package) && matches!(rest, [] | [b'.', ..])
            })
        };
        let names = self.modules.split(|byte| *byte == b',').filter(|name| !name.is_empty());
        let mut wanted = names.clone().filter(|name| name[0] != b'!').peekable();
        let mut unwanted = names.filter_map(|name| name.strip_prefix(b"!")).chain(MACHINERY);
        (wanted.peek().is_none() || wanted.any(is_in)) && !unwanted.any(is_in)
    }
}

//! CPython: its frames in stacks, and its calls on the timeline. Nothing has to be installed in it.

mod audit_hook_guard;
mod layout;
mod lines;
mod objects;
mod stacks;
mod tracer;

use std::ops::Range;
use std::sync::OnceLock;

use rexec_record::live::PYTHON_VARIABLES;
use rexec_record::sources::Source;
use rexec_record::stored::schema::Degradation;

use self::layout::Layout;
use self::objects::Basics;
pub use self::stacks::Splicer;
pub use self::tracer::expect_thread;
use crate::interpose::{Library, find_loaded};
use crate::recorder::{Lifecycle, ThreadState, process, thread};
use crate::sys::{elf, read_variable};

pub struct Interpreter {
    basics: Basics,
    layout: Layout,
    span: Range<u64>,
    /// The function that runs bytecode.
    evaluator: Range<u64>,
    loader: Range<u64>,
    code_type: u64,
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

/// The process's, if its frames are wanted in stacks.
pub fn for_stacks() -> Option<&'static Interpreter> {
    INTERPRETER.get().filter(|_| process::config().is_some_and(|config| config.python_frames))
}

pub struct Python;

impl Lifecycle for Python {
    fn init(&self) {
        find();
    }

    fn thread_reset(&self, thread: &ThreadState) {
        tracer::forget_calls(thread);
    }

    fn before_dlopen(&self, path: &std::ffi::CStr) {
        tracer::note_library(path.to_bytes());
    }
}

/// Looks among the objects that the program starts with, which are never unloaded.
fn find() {
    let is_python = |object: &elf::Object| object.defines(b"Py_GetVersion");
    let Some(thread) = thread::current().filter(|_| find_loaded(is_python).is_some()) else {
        return;
    };
    let interpreter = describe().map(|it| INTERPRETER.get_or_init(|| it));
    let is_traced = process::is_on(Source::Python) && read_variable(PYTHON_VARIABLES[0]).is_some();
    if is_traced && !interpreter.is_some_and(tracer::install) {
        thread.degrade(Degradation::PythonUnknown);
    }
}

fn describe() -> Option<Interpreter> {
    let basics = Basics::find()?;
    let layout = Layout::of(basics.version())?;
    let wide = |range: Range<usize>| range.start as u64..range.end as u64;
    let evaluator_in = |it: &elf::Object| it.extent_of(b"_PyEval_EvalFrameDefault");
    let (span, evaluator) = elf::find_map(|it| Some((wide(it.span()), wide(evaluator_in(it)?))))?;
    let code_type = Some(Library::GLOBAL.look_up(c"PyCode_Type") as u64).filter(|it| *it != 0)?;
    let loader = elf::find_map(|it| it.defines(b"__tls_get_addr").then(|| wide(it.span())));
    Some(Interpreter {
        basics,
        layout,
        span,
        evaluator,
        loader: loader.unwrap_or_default(),
        code_type,
    })
}

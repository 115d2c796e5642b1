//! CPython: its frames in stacks, and its calls on the timeline. Nothing has to be installed in it.

mod farewell;
mod layout;
mod lines;
mod objects;
mod stacks;
mod tracer;

use std::ops::Range;
use std::sync::OnceLock;

use rexec_record::live::{PYTHON_VARIABLES, Record};
use rexec_record::sources::Source;
use rexec_record::stored::schema::Degradation;

use self::layout::Layout;
use self::objects::Basics;
pub use self::stacks::Splicer;
pub use self::tracer::{Calls, expect_thread, note_library};
use crate::gate::library::{Library, find_loaded};
use crate::{elf, process, thread};

pub struct Interpreter {
    basics: Basics,
    layout: Layout,
    span: Range<u64>,
    /// The function that runs bytecode.
    evaluator: Range<u64>,
    code_type: u64,
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

/// The process's, if its frames are wanted in stacks.
pub fn for_stacks() -> Option<&'static Interpreter> {
    INTERPRETER.get().filter(|_| process::plan().is_some_and(|plan| plan.python_frames))
}

/// Among the objects that the program starts with, which are never unloaded.
pub fn find() {
    let is_python = |object: &elf::Object| object.defines(b"Py_GetVersion");
    let Some(lane) = thread::lane().filter(|_| find_loaded(is_python).is_some()) else { return };
    let interpreter = describe().map(|it| INTERPRETER.get_or_init(|| it));
    let is_traced =
        process::is_on(Source::Python) && process::read_variable(PYTHON_VARIABLES[0]).is_some();
    if is_traced && interpreter.and_then(tracer::install).is_none() {
        lane.write_now(Record::Degraded { degradation: Degradation::PythonUnknown });
    }
}

fn describe() -> Option<Interpreter> {
    let basics = Basics::find()?;
    let layout = Layout::of(basics.version())?;
    let wide = |range: Range<usize>| range.start as u64..range.end as u64;
    let (span, evaluator) = elf::with_objects(|objects| {
        objects.iter().find_map(|it| {
            Some((wide(it.span()), wide(it.extent_of(b"_PyEval_EvalFrameDefault")?)))
        })
    })??;
    let code_type = Library::GLOBAL.address_of(c"PyCode_Type")? as u64;
    Some(Interpreter { basics, layout, span, evaluator, code_type })
}

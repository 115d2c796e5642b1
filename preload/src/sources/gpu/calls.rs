//! Recording the program's calls into GPU libraries, and not those that a library makes to itself.

use std::cell::Cell;

use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::{Category, Outcome, Work};

use crate::interpose::Invocation;
use crate::recorder::{Span, process, thread};
use crate::unwind::CallerFinder;

/// How many of the `categories` are of GPU calls, and have a number below `limit`.
const fn count_below(limit: usize, categories: &[Category]) -> usize {
    let [first, rest @ ..] = categories else { return 0 };
    let is_gpu = matches!(first.info().kind, rexec_record::sources::SliceKind::GpuCall);
    (is_gpu && (*first as usize) < limit) as usize + count_below(limit, rest)
}

/// For each category's number, its place among those of GPU calls.
static PLACES: [usize; 256] = {
    let (mut places, mut number) = ([0; _], 0);
    while number < places.len() {
        (places[number], number) = (count_below(number, Category::ALL), number + 1);
    }
    places
};

/// The calls that a thread is in.
pub struct OpenCalls {
    /// For each library, the frame of the outermost call, or 0.
    frames: [Cell<u64>; count_below(usize::MAX, Category::ALL)],
    /// CUPTI's domain and id for the outermost CUDA call, and its correlation. The domain is 0
    /// outside one.
    pub in_cupti: Cell<(u32, u32, u32)>,
    /// The tracer's number for the work of the current call, or 0.
    pub launch: Cell<u64>,
    /// What the current call of HIP's moves. It has no bytes if it is no copy or fill.
    pub transfer: Cell<(Work, u64)>,
    /// The return address of HIP's last `<<<...>>>`, until its stub has launched the kernel.
    pub configured_at: Cell<u64>,
    pub finder: CallerFinder,
}

// All the GPU sources share CUDA's slot.
source_state!(OpenCalls, Cuda);

impl OpenCalls {
    /// `library` is a category of GPU call.
    pub fn frame(&self, library: Category) -> &Cell<u64> {
        &self.frames[PLACES[library as usize]]
    }

    pub fn is_inside(&self, frame: u64) -> bool {
        self.frames.iter().any(|outer| frame < outer.get())
    }

    /// Forgets the calls below the stack pointer `stack`, and returns whether there were any.
    pub fn leave_below(&self, stack: u64) -> bool {
        if self.frames.iter().all(|frame| frame.get() == 0) {
            return false;
        }
        let left = self.frames.iter().filter(|frame| (1..stack).contains(&frame.get()));
        let has_left = left.map(Cell::take).fold(0, u64::max) != 0;
        if self.frame(Category::Cuda).get() == 0 {
            self.in_cupti.take();
        }
        has_left
    }
}

/// Marks the thread as outside a library again, even if an exception leaves the call.
struct Outermost<'a>(&'a Cell<u64>);

impl Drop for Outermost<'_> {
    fn drop(&mut self) {
        self.0.set(0);
    }
}

/// Records the call, if it is the program's own. `work` then passes it on, and returns its result
/// and whether it succeeded. It does so in a pause too, which hides only the call itself.
pub fn record_with(
    call: &mut Invocation,
    work: impl FnOnce(&mut Invocation, &Span) -> (usize, bool),
) -> usize {
    let (Some(function), Some(thread)) = (call.interposer.function, thread::current()) else {
        return call.pass();
    };
    let calls = thread.slots.get::<OpenCalls>();
    let outer = calls.frame(function.category().unwrap_or_default());
    let frame = call.caller.frame();
    if frame < outer.get() {
        return call.pass();
    }
    let line = (function == FunctionId::hipLaunchKernel).then(|| calls.configured_at.take());
    let code = line.filter(|code| *code != 0).unwrap_or(call.caller.code());
    let function = if process::is_paused() { FunctionId::PAUSED } else { function };
    let Some(span) = Span::enter_always(function, code, frame) else {
        return call.pass();
    };
    outer.set(frame);
    let outermost = Outermost(outer);
    let (result, has_succeeded) = work(call, &span);
    drop(outermost);
    span.end(if has_succeeded { Outcome::Returned } else { Outcome::Failed });
    span.exit();
    result
}

/// For a function that returns 0 for success. Only then is `afterwards` called.
pub fn record_then(call: &mut Invocation, afterwards: impl FnOnce(&Invocation)) -> usize {
    record_with(call, |call, _| {
        let result = pass_then(call, afterwards);
        (result, result as i32 == 0)
    })
}

/// The same without recording the call.
pub fn pass_then(call: &Invocation, afterwards: impl FnOnce(&Invocation)) -> usize {
    let result = call.pass();
    if result as i32 == 0 {
        afterwards(call);
    }
    result
}

/// Whether the thread is in a recorded call of that library's.
pub fn is_in(library: Category) -> bool {
    thread::existing().is_some_and(|it| it.slots.get::<OpenCalls>().frame(library).get() != 0)
}

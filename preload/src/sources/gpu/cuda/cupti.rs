//! Attaching to CUPTI when the driver starts, and making way for the program's own profiler.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::path::Path;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use rexec_record::sources::Source;
use rexec_record::stored::schema::{Cause, Platform};

use super::{CUPTI, Cupti, DRIVER, activity, callbacks, report_trouble, search};
use crate::interpose::{Invocation, Library, bypassing};
use crate::recorder::{process, thread};
use crate::sources::gpu::flusher::{Flusher, Reason};

const ALREADY_SUBSCRIBED: i32 = 39;
/// Hand over even the buffers that have unfinished work.
const FORCED: u32 = 1;

imports! {
    struct Driver {
        fn cuDriverGetVersion(&mut c_int) -> i32;
    }
}

static SUBSCRIBER: AtomicUsize = AtomicUsize::new(0);
static FLUSHER: Flusher = Flusher::new(flush);

/// The driver has not called yet.
const AWAITED: u8 = 0;
const ATTACHED: u8 = 1;
/// CUPTI is not in use, for a reason that has been recorded.
const ABSENT: u8 = 2;
/// The program had CUPTI before the driver called.
const TAKEN: u8 = 3;
static STATE: AtomicU8 = AtomicU8::new(AWAITED);

pub fn is_attached() -> bool {
    STATE.load(Acquire) == ATTACHED
}

/// For when the driver has done work without CUPTI.
pub fn explain_absence() {
    static IS_REPORTED: AtomicBool = AtomicBool::new(false);
    if STATE.load(Relaxed) != ABSENT && !IS_REPORTED.swap(true, Relaxed) {
        let cause =
            if STATE.load(Relaxed) == TAKEN { Cause::OtherTool } else { Cause::NotInjected };
        report_trouble(Platform::Cuda, cause, 0);
    }
}

/// The driver calls it as it starts, since `CUDA_INJECTION64_PATH` names this library.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    if thread::current().is_some()
        && process::is_on(Source::Cuda)
        && STATE.compare_exchange(AWAITED, ABSENT, AcqRel, Acquire).is_ok()
    {
        bypassing(attach)
            .unwrap_or_else(|(cause, code)| report_trouble(Platform::Cuda, cause, code));
    }
    1
}

fn driver_version() -> Option<c_int> {
    let driver = Driver::of(&Library::loaded(Path::new(DRIVER.to_str().ok()?))?)?;
    let mut version = 0;
    // SAFETY: it only writes the number, and needs no `cuInit`.
    (unsafe { (driver.cuDriverGetVersion)(&mut version) } == 0).then_some(version)
}

fn attach() -> Result<(), (Cause, i32)> {
    let version = driver_version().unwrap_or(c_int::MAX);
    let library = search::find(version / 1000).map_err(|cause| (cause, version))?;
    let cupti = Cupti::of(&library).ok_or((Cause::NoTracer, version))?;
    let (cupti, mut subscriber) = (CUPTI.get_or_init(|| cupti), 0);
    let check = |result| match result {
        0 => Ok(()),
        ALREADY_SUBSCRIBED => Err((Cause::OtherTool, result)),
        _ => Err((Cause::TracerRefused, result)),
    };
    // SAFETY: the callbacks are of CUPTI's types, and last as long as the process.
    unsafe {
        check((cupti.cuptiSubscribe)(&mut subscriber, callbacks::on_call, 0))?;
        let [kernels, others @ ..] = activity::KINDS;
        check((cupti.cuptiActivityRegisterCallbacks)(activity::lend_buffer, activity::read_buffer))
            .and_then(|()| check((cupti.cuptiActivityEnable)(kernels)))
            .inspect_err(|_| _ = (cupti.cuptiUnsubscribe)(subscriber))?;
        others.into_iter().for_each(|kind| _ = (cupti.cuptiActivityEnable)(kind));
    }
    callbacks::enable(cupti, subscriber);
    SUBSCRIBER.store(subscriber, Release);
    FLUSHER.start();
    STATE.store(ATTACHED, Release);
    Ok(())
}

fn flush(reason: Reason) {
    let Some(cupti) = CUPTI.get() else { return };
    // SAFETY: CUPTI allows these on any thread, outside its own callbacks.
    unsafe {
        if reason == Reason::HandOver {
            activity::KINDS.into_iter().for_each(|kind| _ = (cupti.cuptiActivityDisable)(kind));
        }
        (cupti.cuptiActivityFlushAll)(if reason == Reason::Routine { 0 } else { FORCED });
        if reason == Reason::HandOver {
            (cupti.cuptiUnsubscribe)(SUBSCRIBER.load(Acquire));
            STATE.store(ABSENT, Release);
            report_trouble(Platform::Cuda, Cause::HandedOver, 0);
        }
    }
}

/// CUPTI serves one user at a time, and the program comes first.
pub fn hand_over(call: &mut Invocation) -> usize {
    if STATE.compare_exchange(AWAITED, TAKEN, AcqRel, Acquire) == Err(ATTACHED) {
        FLUSHER.finish(Reason::HandOver);
    }
    call.pass()
}

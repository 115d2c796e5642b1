//! Attaching to CUPTI when the driver starts, and making way for the program's own profiler.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::path::Path;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use rexec_record::sources::Source;
use rexec_record::stored::schema::{Cause, Platform};

use super::{CUPTI, Cupti, DRIVER, activity, callbacks, report_trouble, search};
use crate::interpose::{Invocation, Library, bypassing, find_loaded, is_bypassing};
use crate::recorder::{process, thread};
use crate::sources::gpu::flusher::{Flusher, Reason};

const ALREADY_SUBSCRIBED: i32 = 39;
/// Hand over even the buffers that have unfinished work.
const FORCED: u32 = 1;
/// CUDA 12.6's. An earlier CUPTI that is finalised and started again can crash on graphs.
const RESTARTS_SAFELY: u32 = 24;

imports! {
    struct Driver {
        fn cuDriverGetVersion(&mut c_int) -> i32;
    }
}

static SUBSCRIBER: AtomicUsize = AtomicUsize::new(0);
/// Whether handing over is to finalise CUPTI, and has yet to.
static MUST_FINALISE: AtomicBool = AtomicBool::new(false);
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

/// The first failure is the one to tell of, unless it is only that of a file that is too new.
fn attach() -> Result<(), (Cause, i32)> {
    let version = driver_version().unwrap_or(c_int::MAX);
    let mut failure = (Cause::NoTracer, version);
    for candidate in search::candidates(version / 1000) {
        let load = |path| Cupti::of(&search::load(path)?);
        let result = match candidate.as_deref().map(load) {
            Ok(Some(cupti)) => subscribe(cupti),
            Ok(None) => continue,
            Err(cause) => Err((*cause, version)),
        };
        match result {
            Ok(()) | Err((Cause::OtherTool, _)) => return result,
            Err(other) if failure.0 != Cause::TracerRefused => failure = other,
            Err(_) => {}
        }
    }
    Err(failure)
}

fn subscribe(cupti: Cupti) -> Result<(), (Cause, i32)> {
    let mut subscriber = 0;
    let check = |result| match result {
        0 => Ok(()),
        ALREADY_SUBSCRIBED => Err((Cause::OtherTool, result)),
        _ => Err((Cause::TracerRefused, result)),
    };
    // SAFETY: the callbacks are of CUPTI's types, and last as long as the process.
    unsafe {
        check((cupti.cuptiSubscribe)(&mut subscriber, on_call, 0))?;
        let [kernels, others @ ..] = activity::KINDS;
        check((cupti.cuptiActivityRegisterCallbacks)(activity::lend_buffer, activity::read_buffer))
            .and_then(|()| check((cupti.cuptiActivityEnable)(kernels)))
            .inspect_err(|_| _ = (cupti.cuptiUnsubscribe)(subscriber))?;
        others.into_iter().for_each(|kind| _ = (cupti.cuptiActivityEnable)(kind));
    }
    callbacks::enable(CUPTI.get_or_init(|| cupti), subscriber);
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
            let kinds = activity::KINDS.into_iter().chain([activity::MIGRATION]);
            kinds.for_each(|kind| _ = (cupti.cuptiActivityDisable)(kind));
        }
        (cupti.cuptiActivityFlushAll)(if reason == Reason::Routine { 0 } else { FORCED });
        if reason == Reason::HandOver {
            detach(cupti);
            STATE.store(ABSENT, Release);
            report_trouble(Platform::Cuda, Cause::HandedOver, 0);
        }
    }
}

/// CUPTI wants to be finalised at the end of a call of the driver's, so this makes one.
fn detach(cupti: &Cupti) {
    if MUST_FINALISE.load(Relaxed) {
        callbacks::enable_for_version(cupti, SUBSCRIBER.load(Acquire));
        driver_version();
    }
    // SAFETY: the subscriber is rexec's.
    Some(SUBSCRIBER.swap(0, AcqRel))
        .filter(|it| *it != 0)
        .map(|it| unsafe { (cupti.cuptiUnsubscribe)(it) });
}

unsafe extern "C" fn on_call(_: usize, domain: u32, id: u32, data: *const callbacks::Data) {
    // SAFETY: only CUPTI calls this.
    unsafe {
        match callbacks::ends_version_call(domain, id, data) && is_bypassing() {
            true => finalise(),
            false => callbacks::on_call(domain, id, data),
        }
    }
}

fn finalise() {
    if let Some(cupti) = CUPTI.get().filter(|_| MUST_FINALISE.swap(false, Relaxed)) {
        // SAFETY: the subscriber is rexec's, and all buffers have been flushed.
        unsafe { [(cupti.cuptiUnsubscribe)(SUBSCRIBER.swap(0, AcqRel)), (cupti.cuptiFinalize)()] };
    }
}

/// CUPTI serves one user at a time, and the program comes first. Another copy can have the driver
/// only once this one is finalised, and only a fresh start lets the program choose CUPTI's clock.
pub fn hand_over(call: &mut Invocation) -> usize {
    if STATE.compare_exchange(AWAITED, TAKEN, AcqRel, Acquire) == Err(ATTACHED)
        && let Some(cupti) = CUPTI.get()
    {
        let (own, mut version) = (cupti.cuptiFinalize as usize, 0);
        let is_same_copy = find_loaded(|it| it.has_code_at(own) && it.has_code_at(call.real()));
        // SAFETY: it only writes the number.
        unsafe { (cupti.cuptiGetVersion)(&mut version) };
        MUST_FINALISE.store(is_same_copy.is_none() || version >= RESTARTS_SAFELY, Relaxed);
        FLUSHER.finish(Reason::HandOver);
    }
    call.pass()
}

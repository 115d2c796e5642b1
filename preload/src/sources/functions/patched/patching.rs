//! Asking for each object's patches and applying them, before any of its code has run.
#![allow(unsafe_code)]

use std::sync::{Mutex, OnceLock};

use rexec_record::live::NameKey;
use rexec_record::live::handshake::{Lists, Request};
use rexec_record::live::patch::{PATCH_VARIABLE, Purpose};
use rexec_record::stored::schema::Degradation;
use rustix::io::Errno;

use super::stubs;
use crate::interpose::patches::{self, Area};
use crate::recorder::{own_work, process, thread};
use crate::sys::{Object, elf, read_variable};

const INIT_HOOK: &[u8] = b"__gmon_start__";

/// The objects that have been dealt with. It is only locked under the loader's lock.
static SEEN: Mutex<Vec<(Identity, Option<&Area>)>> = Mutex::new(Vec::new());
static IS_WANTED: OnceLock<bool> = OnceLock::new();

type Identity = (usize, NameKey);

fn identity(object: &Object) -> Identity {
    (object.base, NameKey::of(object.c_path.to_bytes()))
}

/// For a function that is calling the compiler's hooks.
#[inline]
pub fn is_chosen(function: u64) -> bool {
    IS_WANTED.get() != Some(&true) || patches::has_patch(function, Purpose::Hooked)
}

/// Nearly every object calls this before its constructors, if it exists. It is meant for gprof.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    patch_new_objects();
}

pub fn patch_new_objects() {
    let is_wanted = || read_variable(PATCH_VARIABLE).is_some() && !elf::is_loaded_late();
    if !process::has_environment() || !*IS_WANTED.get_or_init(is_wanted) {
        return;
    }
    let Some(thread) = thread::current() else { return };
    let mut is_whole = true;
    let patch_all = |objects: &[Object]| {
        let Ok(mut seen) = SEEN.try_lock() else { return };
        let is_start = seen.is_empty();
        for object in objects {
            let identity = identity(object);
            if seen.iter().any(|(known, _)| *known == identity) || seen.try_reserve(128).is_err() {
                continue;
            }
            // An object that does not call [`INIT_HOOK`] may be running by now.
            let is_idle = is_start || object.weak_references().any(|it| it.name == INIT_HOOK);
            let area = (is_idle && thread.connection.is_responsive())
                .then(|| patch(object, thread.connection.address));
            is_whole &= area.is_none_or(|it| it.is_ok());
            seen.push((identity, area.and_then(Result::ok).flatten()));
        }
    };
    thread.stall(|| own_work(|| elf::with_objects(patch_all)));
    if !is_whole {
        thread.degrade(Degradation::NotPatched);
    }
}

pub fn forget_unloaded() {
    let forget = |objects: &[Object]| {
        let Ok(mut seen) = SEEN.try_lock() else { return };
        let is_loaded =
            |known: Identity| objects.iter().any(|it| it.base == known.0 && identity(it) == known);
        let unloaded = seen.extract_if(.., |(known, _)| !is_loaded(*known));
        unloaded.flat_map(|it| it.1).for_each(Area::vacate);
    };
    if IS_WANTED.get() == Some(&true) {
        elf::with_objects(forget);
    }
}

fn patch(object: &Object, collector: &[u8]) -> Result<Option<&'static Area>, Errno> {
    let Some(code) = object.code().next() else { return Ok(None) };
    let request =
        Request::Patches { code: code.start as u64, is_executable: object.c_path.is_empty() };
    let all = Lists::ask(collector, request)?.receive(|count| patches::map_near(object, count))?;
    if all.is_empty() {
        return Ok(None);
    }
    let stub = stubs::entry().ok_or(Errno::NOSYS)?;
    all.iter_mut().filter(|it| !it.is_for(Purpose::Hooked)).for_each(|it| it.stub = stub);
    let area = patches::install(object, all)?;
    crate::sources::functions::note_timing();
    // SAFETY: they are the object's, none of whose code has run yet.
    unsafe { area.write_jumps(object) }.map(|()| Some(area))
}

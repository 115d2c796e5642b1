//! The ranges and marks that a program names with NVTX or ROCTx.
//!
//! # Safety
//! Each `unsafe fn` here must be given a name, or a call with one, that the program has passed.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

/// A list of NVTX's numbers for its functions, each with the address of one that serves it.
macro_rules! callbacks {
    ($($id:literal ($($parameter:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {
        [$({
            unsafe extern "C" fn callback($($parameter: $type),*) $(-> $result)? $body
            ($id, callback as *const () as usize)
        }),*]
    };
}

mod payloads;

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::{NameKey, Record};
use rexec_record::sources::Source;
use rexec_record::stored::schema::Category;

use super::calls;
use crate::interpose::{Family, Invocation};
use crate::recorder::{name, process, thread};

/// NVTX's default domain is 0, and the others are the keys of their names.
const ROCTX_DOMAIN: u64 = 1;
/// What NVTX's push and pop return when no tool is there.
const NO_TRACKING: c_int = -2;
const MAX_WIDE_NAME: usize = 256;

/// Where a name is.
#[derive(Clone, Copy)]
enum Text<'a> {
    Slice(&'a [u8]),
    Bytes(*const c_char),
    Wide(*const u32),
    Registered(u64),
}

impl Text<'_> {
    unsafe fn key(self) -> Option<NameKey> {
        let thread = thread::current()?;
        Some(match self {
            Self::Slice(text) => name(thread, text, true),
            Self::Registered(key @ 1..) => NameKey(key),
            Self::Bytes(text) if !text.is_null() => {
                // SAFETY: the program passed a C string.
                name(thread, unsafe { CStr::from_ptr(text) }.to_bytes(), true)
            }
            Self::Wide(text) if !text.is_null() => {
                let (mut bytes, mut length) = ([0; 4 * MAX_WIDE_NAME], 0);
                // SAFETY: the program passed a wide string, which is read up to its end.
                let codes = (0..MAX_WIDE_NAME).map(|index| unsafe { text.add(index).read() });
                for letter in codes.take_while(|code| *code != 0).filter_map(char::from_u32) {
                    length += letter.encode_utf8(&mut bytes[length..]).len();
                }
                name(thread, &bytes[..length], true)
            }
            _ => name(thread, b"[no name]", true),
        })
    }
}

/// NCCL and RCCL open a range in each of their functions, which would count it twice. Where the call
/// is not recorded, as in a static NCCL, the range is all that shows it.
fn repeats_a_call(domain: u64) -> bool {
    calls::is_in(Category::Nccl) && (domain == ROCTX_DOMAIN || domain == NameKey::of(b"NCCL").0)
}

unsafe fn push(domain: u64, text: Text) -> c_int {
    if repeats_a_call(domain) {
        return NO_TRACKING;
    }
    let is_hidden = process::is_paused();
    text.key().inspect(|&name| thread::write(Record::RangePush { name, domain, is_hidden }));
    NO_TRACKING
}

fn pop(domain: u64) -> c_int {
    if !repeats_a_call(domain) {
        thread::write(Record::RangePop { domain });
    }
    NO_TRACKING
}

unsafe fn mark(domain: u64, text: Text) {
    push(domain, text);
    pop(domain);
}

unsafe fn start(text: Text) -> u64 {
    // ROCTx counts its own from 1.
    static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 62);
    let id = NEXT_ID.fetch_add(1, Relaxed);
    text.key().inspect(|&name| thread::write(Record::RangeStart { id, name }));
    id
}

fn end(id: u64) {
    thread::write(Record::RangeEnd { id });
}

unsafe fn register(text: Text) -> u64 {
    text.key().map_or(0, |key| key.0)
}

interposers! {
    Family { is_on: || process::wants(Source::Rocm), binder: None };
    _ 1 roctx_push: roctxRangePushA;
    _ 0 roctx_pop: roctxRangePop;
    _ 1 roctx_mark: roctxMarkA;
    _ 1 roctx_start: roctxRangeStartA;
    _ 1 roctx_stop: roctxRangeStop;
}

fn roctx_text(call: &Invocation) -> Text<'static> {
    Text::Bytes(call.words()[0] as *const c_char)
}

unsafe fn roctx_push(call: &mut Invocation) -> usize {
    push(ROCTX_DOMAIN, roctx_text(call));
    call.pass()
}

fn roctx_pop(call: &mut Invocation) -> usize {
    pop(ROCTX_DOMAIN);
    call.pass()
}

unsafe fn roctx_mark(call: &mut Invocation) -> usize {
    mark(ROCTX_DOMAIN, roctx_text(call));
    call.pass()
}

unsafe fn roctx_start(call: &mut Invocation) -> usize {
    let id = call.pass();
    roctx_text(call)
        .key()
        .inspect(|&name| thread::write(Record::RangeStart { id: id as u64, name }));
    id
}

fn roctx_stop(call: &mut Invocation) -> usize {
    end(call.words()[0] as u64);
    call.pass()
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    other: [u64; 4],
    message_type: i32,
    message: u64,
}

fn text_in(attributes: Option<&Attributes>) -> Text<'static> {
    match attributes.map(|it| (it.message_type, it.message)) {
        Some((1, text)) => Text::Bytes(text as _),
        Some((2, text)) => Text::Wide(text as _),
        Some((3, key)) => Text::Registered(key),
        _ => Text::Registered(0),
    }
}

fn serves_nvtx() -> bool {
    thread::current().is_some() && process::is_on(Source::Cuda)
}

/// `NvtxExportTableCallbacks`.
#[repr(C)]
struct ExportTable {
    bytes: usize,
    slots_of: extern "C" fn(c_int, &mut *const *mut usize, &mut u32) -> c_int,
}

/// Each copy of NVTX calls it at its first use, since `NVTX_INJECTION64_PATH` names this library.
/// Any result but 1 would make it unload the library.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    table_of: extern "C" fn(u32) -> Option<&'static ExportTable>,
) -> c_int {
    const CALLBACKS: u32 = 1;
    const CORE: c_int = 1;
    const DOMAINS: c_int = 5;
    type Event<'a> = Option<&'a Attributes>;
    let core = callbacks! {
        1 (event: Event) { mark(0, text_in(event)) }
        2 (text: *const c_char) { mark(0, Text::Bytes(text)) }
        3 (text: *const u32) { mark(0, Text::Wide(text)) }
        4 (event: Event) -> u64 { start(text_in(event)) }
        5 (text: *const c_char) -> u64 { start(Text::Bytes(text)) }
        6 (text: *const u32) -> u64 { start(Text::Wide(text)) }
        7 (id: u64) { end(id) }
        8 (event: Event) -> c_int { push(0, text_in(event)) }
        9 (text: *const c_char) -> c_int { push(0, Text::Bytes(text)) }
        10 (text: *const u32) -> c_int { push(0, Text::Wide(text)) }
        11 () -> c_int { pop(0) }
    };
    let domains = callbacks! {
        1 (domain: u64, event: Event) { mark(domain, text_in(event)) }
        2 (_domain: u64, event: Event) -> u64 { start(text_in(event)) }
        3 (_domain: u64, id: u64) { end(id) }
        4 (domain: u64, event: Event) -> c_int { push(domain, text_in(event)) }
        5 (domain: u64) -> c_int { pop(domain) }
        10 (_domain: u64, text: *const c_char) -> u64 { register(Text::Bytes(text)) }
        11 (_domain: u64, text: *const u32) -> u64 { register(Text::Wide(text)) }
        12 (text: *const c_char) -> u64 { register(Text::Bytes(text)) }
        13 (text: *const u32) -> u64 { register(Text::Wide(text)) }
    };
    let Some(table) = table_of(CALLBACKS).filter(|_| serves_nvtx()) else { return 1 };
    for (module, callbacks) in [(CORE, &core[..]), (DOMAINS, &domains)] {
        let (mut slots, mut count) = (std::ptr::null(), 0);
        if (table.slots_of)(module, &mut slots, &mut count) == 0 || slots.is_null() {
            continue;
        }
        for &(id, callback) in callbacks.iter().filter(|(id, _)| *id < count) {
            // SAFETY: the table has `count` entries, each null or the place of a function pointer.
            unsafe { slots.add(id as usize).read().as_mut().map(|slot| *slot = callback) };
        }
    }
    1
}

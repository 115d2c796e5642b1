//! NVTX's payload extension, whose functions open and close the same ranges as the core's.
//!
//! Of a payload only the range's name is read: the entry that its schema flags as the message, or
//! else the schema's own name.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, RwLock};

use super::{Text, end, mark, pop, push, register, serves_nvtx, start};

const PAYLOAD_MODULE: u16 = 2;
/// The layout of a schema's entries has changed under the version before this one.
const SETTLED_VERSION: u16 = 0x0104;
const MAX_SCHEMAS: usize = 4096;

/// Bits of `Attributes::fields`.
const HAS_NAME: u64 = 1 << 1;
const HAS_ENTRIES: u64 = 1 << 4 | 1 << 5;
const HAS_ALIGNMENT: u64 = 1 << 7;
const HAS_ID: u64 = 1 << 8;
/// Bits of `Entry::flags`.
const IS_POINTER: u64 = 1 << 1;
const IS_OFFSET: u64 = 0b11 << 2;
const ARRAY: u64 = 0b111 << 4;
const FIXED_ARRAY: u64 = 1 << 4;
const TERMINATED_ARRAY: u64 = 2 << 4;
const IS_MESSAGE: u64 = 1 << 10;
/// Values of `Entry::kind`.
const STRING: u64 = 75;
const UTF8_STRING: u64 = 76;
const REGISTERED_STRING: u64 = 80;

/// `nvtxExtModuleInfo_t`.
#[repr(C)]
struct Module {
    other: [u16; 2],
    id: u16,
    version: u16,
    segment_count: usize,
    segments: *const Segment,
    export: usize,
    /// Each basic type's size and alignment. The first entry begins with their number.
    types: *const [u16; 2],
}

/// `nvtxExtModuleSegment_t`.
#[repr(C)]
struct Segment {
    id: usize,
    slot_count: usize,
    slots: *mut usize,
}

/// The start of `nvtxPayloadSchemaAttr_t`.
#[repr(C)]
struct Attributes {
    fields: u64,
    name: *const c_char,
    other: [u64; 2],
    entries: *const Entry,
    entry_count: usize,
    static_bytes: usize,
    max_alignment: usize,
    id: u64,
}

/// `nvtxPayloadSchemaEntry_t`.
#[repr(C)]
struct Entry {
    flags: u64,
    kind: u64,
    texts: [usize; 2],
    length: usize,
    offset: usize,
    other: [usize; 2],
}

/// `nvtxPayloadData_t`.
#[repr(C)]
struct Payload {
    schema: u64,
    bytes: usize,
    data: *const u8,
}

/// Where a schema's payloads have their name.
#[derive(Clone, Copy)]
enum Name {
    /// The key of the schema's own.
    Fixed(u64),
    Registered {
        offset: usize,
    },
    Inline {
        offset: usize,
        max_bytes: usize,
    },
    Pointer {
        offset: usize,
        max_bytes: usize,
    },
}

/// By domain and id.
static NAMES: RwLock<BTreeMap<(u64, u64), Name>> = RwLock::new(BTreeMap::new());
/// A copy of the first module's [`Module::types`].
static TYPES: OnceLock<Vec<[u16; 2]>> = OnceLock::new();

impl Entry {
    /// Its size and its alignment, unless those depend on the payload or on another schema.
    fn layout(&self, types: &[[u16; 2]]) -> Option<[usize; 2]> {
        let [size, alignment] = match self.kind {
            _ if self.flags & IS_POINTER != 0 => return Some([8, 8]),
            _ if self.flags & IS_OFFSET != 0 => return None,
            STRING | UTF8_STRING if self.flags & ARRAY <= FIXED_ARRAY => {
                return Some([self.length, 1]);
            }
            REGISTERED_STRING => [8, 8],
            kind => types.get(kind as usize).filter(|[size, _]| *size > 0)?.map(usize::from),
        };
        match self.flags & ARRAY {
            0 => Some([size, alignment]),
            FIXED_ARRAY => Some([size.checked_mul(self.length)?, alignment]),
            _ => None,
        }
    }

    fn as_name(&self, offset: usize) -> Option<Name> {
        let max_bytes = match self.flags & ARRAY {
            0 | FIXED_ARRAY if self.length > 0 => self.length,
            0 | TERMINATED_ARRAY => usize::MAX,
            _ => return None,
        };
        match (self.kind, self.flags & (IS_POINTER | IS_OFFSET)) {
            (REGISTERED_STRING, 0) => Some(Name::Registered { offset }),
            (STRING | UTF8_STRING, 0) => Some(Name::Inline { offset, max_bytes }),
            (STRING | UTF8_STRING, IS_POINTER) => Some(Name::Pointer { offset, max_bytes }),
            _ => None,
        }
    }
}

/// An entry without an offset follows the one before, as in a C struct.
fn find_message(entries: &[Entry], types: &[[u16; 2]], max_alignment: usize) -> Option<Name> {
    let mut end = Some(0usize);
    for entry in entries {
        let layout = entry.layout(types);
        let alignment = layout.map_or(1, |[_, alignment]| alignment).clamp(1, max_alignment);
        let implied = || end?.checked_next_multiple_of(alignment);
        let offset = Some(entry.offset).filter(|offset| *offset > 0).or_else(implied);
        if entry.flags & IS_MESSAGE != 0 {
            return entry.as_name(offset?);
        }
        end = offset.zip(layout).and_then(|(offset, [size, _])| offset.checked_add(size));
    }
    None
}

/// Returns the schema's id.
unsafe fn define(domain: u64, schema: Option<&Attributes>, knows_entries: bool) -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 32);
    let Some(schema) = schema else { return 0 };
    let has = |fields| schema.fields & fields == fields;
    let id = if has(HAS_ID) { schema.id } else { NEXT_ID.fetch_add(1, Relaxed) };
    let message = (knows_entries && has(HAS_ENTRIES) && !schema.entries.is_null()).then(|| {
        // SAFETY: the program has passed as many entries.
        let entries = unsafe { std::slice::from_raw_parts(schema.entries, schema.entry_count) };
        let packing = Some(schema.max_alignment).filter(|it| has(HAS_ALIGNMENT) && *it > 0);
        find_message(entries, TYPES.get().map_or(&[], Vec::as_slice), packing.unwrap_or(usize::MAX))
    });
    let is_named = has(HAS_NAME) && !schema.name.is_null();
    let own = || is_named.then(|| Name::Fixed(register(Text::Bytes(schema.name))));
    // A forked child may find the lock taken for good.
    if let Some(name) = message.flatten().or_else(own)
        && let Some(mut names) = (0..1000).find_map(|_| NAMES.try_write().ok())
        && names.len() < MAX_SCHEMAS
    {
        names.insert((domain, id), name);
    }
    id
}

unsafe fn text_of(payload: &Payload, name: Name) -> Option<Text<'_>> {
    // SAFETY: the program has passed so many bytes. The largest size means that it ends with a 0.
    let data = unsafe {
        match payload.bytes {
            _ if payload.data.is_null() => &[],
            usize::MAX => CStr::from_ptr(payload.data.cast()).to_bytes(),
            bytes => std::slice::from_raw_parts(payload.data, bytes),
        }
    };
    let word = |offset| Some(u64::from_ne_bytes(*data.get(offset..)?.first_chunk()?));
    let (text, max_bytes) = match name {
        Name::Fixed(key) => return Some(Text::Registered(key)),
        Name::Registered { offset } => return word(offset).map(Text::Registered),
        Name::Inline { offset, max_bytes } => {
            let rest = data.get(offset..)?;
            (rest.as_ptr(), max_bytes.min(rest.len()))
        }
        Name::Pointer { offset, max_bytes } => {
            (word(offset).filter(|it| *it != 0)? as _, max_bytes)
        }
    };
    // SAFETY: the string has that many bytes, or ends sooner.
    let length = unsafe { libc::strnlen(text.cast(), max_bytes) };
    // SAFETY: they have just been read.
    Some(Text::Slice(unsafe { std::slice::from_raw_parts(text, length) }))
}

unsafe fn text_in<'a>(domain: u64, first: *const Payload, count: usize) -> Text<'a> {
    let name_of = |index| {
        // SAFETY: the program has passed `count` payloads.
        let payload = unsafe { &*first.add(index) };
        Some((payload, *NAMES.try_read().ok()?.get(&(domain, payload.schema))?))
    };
    let named = (0..if first.is_null() { 0 } else { count }).filter_map(name_of);
    let best = named.min_by_key(|(_, name)| matches!(name, Name::Fixed(_)));
    best.and_then(|(payload, name)| text_of(payload, name)).unwrap_or(Text::Registered(0))
}

/// Each copy of an extension calls it at its first use. A slot that is left alone does nothing.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(module: &Module) -> c_int {
    type Schema<'a> = Option<&'a Attributes>;
    type Payloads = *const Payload;
    let [settled, older] = callbacks! {
        0 (domain: u64, schema: Schema) -> u64 { define(domain, schema, true) }
        0 (domain: u64, schema: Schema) -> u64 { define(domain, schema, false) }
    };
    let events = callbacks! {
        2 (domain: u64, all: Payloads, count: usize) { mark(domain, text_in(domain, all, count)) }
        3 (domain: u64, all: Payloads, count: usize) -> c_int { push(domain, text_in(domain, all, count)) }
        4 (domain: u64) -> c_int { pop(domain) }
        5 (domain: u64, all: Payloads, count: usize) -> u64 { start(text_in(domain, all, count)) }
        6 (_domain: u64, id: u64) { end(id) }
    };
    if module.id != PAYLOAD_MODULE || module.segment_count == 0 || !serves_nvtx() {
        return 1;
    }
    // SAFETY: the module has that segment, with as many slots, and as many types as it says.
    unsafe {
        if let Some(&[count, _]) = module.types.as_ref() {
            TYPES.get_or_init(|| std::slice::from_raw_parts(module.types, count.into()).to_vec());
        }
        let Segment { slot_count, slots, .. } = *module.segments;
        let schemas = if module.version == SETTLED_VERSION { settled } else { older };
        let all = events.into_iter().chain([schemas]).filter(|(id, _)| *id < slot_count);
        all.for_each(|(id, callback)| slots.add(id).write(callback));
    }
    1
}

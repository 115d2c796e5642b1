//! Reading Python's objects. A signal may find any of them half made, so each page is probed.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::CStr;

use rexec_record::live::{NameKey, Record, SCRIPT_BIT};

use super::{Interpreter, lines};
use crate::interpose::Library;
use crate::sys::probe;
use probe::is_readable;

const PAGE: u64 = 4096;
const TYPE: u64 = 8;
const LENGTH: u64 = 16;
/// Where a `bytes` has its content, and a `str` its flags.
const BODY: u64 = 32;
/// Of a longer name or path, the last letters are kept.
const MAX_LETTERS: u64 = 250;
/// For a name and a path.
pub const MAX_TEXT_BYTES: usize = 8 * MAX_LETTERS as usize;

imports! {
    pub struct Basics {
        fn Py_GetVersion() -> *const std::ffi::c_char;
        fn PyGILState_GetThisThreadState() -> u64;
    }
}

impl Basics {
    pub fn find() -> Option<Self> {
        Self::of(&Library::GLOBAL)
    }

    pub fn version(&self) -> &'static str {
        // SAFETY: it may be called at any time, and returns a static string.
        unsafe { CStr::from_ptr((self.Py_GetVersion)()) }.to_str().unwrap_or_default()
    }
}

/// It lasts for one look at the interpreter.
pub struct Reader<'a> {
    pub interpreter: &'a Interpreter,
    readable_pages: [Cell<u64>; 16],
}

/// What tells a code object from any that has its address later.
#[derive(Clone, Copy)]
pub struct Code {
    address: u64,
    name: u64,
    pub file: u64,
    table: u64,
    first_line: u32,
}

impl<'a> Reader<'a> {
    pub fn new(interpreter: &'a Interpreter) -> Self {
        Self { interpreter, readable_pages: [const { Cell::new(u64::MAX) }; _] }
    }

    pub fn field<T: probe::AnyBytes>(&self, object: u64, offset: u64) -> Option<T> {
        let address = object.checked_add(offset).filter(|it| *it >= PAGE)?;
        let known = &self.readable_pages[(address / PAGE) as usize % self.readable_pages.len()];
        let is_aligned = address.is_multiple_of(size_of::<T>().next_power_of_two() as u64);
        if !is_aligned || (known.get() != address / PAGE && !is_readable(address)) {
            return None;
        }
        known.set(address / PAGE);
        // SAFETY: it lies within one page, which is readable.
        Some(unsafe { (address as *const T).read_volatile() })
    }

    /// A field whose `offset` is that in a build with the GIL.
    fn after_header<T: probe::AnyBytes>(&self, object: u64, offset: u64) -> Option<T> {
        self.field(object, self.interpreter.layout.header + offset)
    }

    pub fn innermost_frame(&self) -> Option<u64> {
        // SAFETY: it only reads a thread-local value, and gives null if there is no interpreter.
        let state = unsafe { (self.interpreter.basics.PyGILState_GetThisThreadState)() };
        let offsets = self.interpreter.layout.to_frame;
        offsets.iter().try_fold(state, |object, offset| self.field(object, *offset))
    }

    pub fn code(&self, address: u64) -> Option<Code> {
        let Interpreter { layout, code_type, .. } = self.interpreter;
        if self.after_header::<u64>(address, TYPE)? != *code_type {
            return None;
        }
        let word = |offset| self.field(address, offset);
        let (name, file, table) =
            (word(layout.name)?, word(layout.file)?, word(layout.line_table)?);
        let first_line = self.field(address, layout.first_line)?;
        Some(Code { address, name, file, table, first_line })
    }

    /// Adds a `str` to `text` as UTF-8, and returns how many bytes that took.
    pub fn read_string(&self, string: u64, text: &mut Vec<u8>) -> Option<u32> {
        const COMPACT: u32 = 8;
        const ASCII: u32 = 16;
        let length = self.after_header::<u64>(string, LENGTH)?;
        let flags = self.after_header::<u32>(string, BODY)? >> self.interpreter.layout.kind_bit;
        let letters = string + self.interpreter.layout.letters[usize::from(flags & ASCII == 0)];
        let before = text.len();
        for index in (length.saturating_sub(MAX_LETTERS)..length).filter(|_| flags & COMPACT != 0) {
            let letter = match flags & 7 {
                1 => self.field::<u8>(letters, index)?.into(),
                2 => self.field::<u16>(letters, index.checked_mul(2)?)?.into(),
                _ => self.field(letters, index.checked_mul(4)?)?,
            };
            let letter = char::from_u32(letter).filter(|it| *it != '\0').unwrap_or('\u{fffd}');
            text.extend(letter.encode_utf8(&mut [0; 4]).bytes());
        }
        Some((text.len() - before) as u32)
    }

    /// The records that tell what a key stands for. `text` has room for [`MAX_TEXT_BYTES`].
    pub fn definition<'t>(
        &self,
        code: Code,
        instruction: Option<u64>,
        key: u64,
        is_async: bool,
        text: &'t mut Vec<u8>,
    ) -> Option<impl Iterator<Item = Record> + 't> {
        let length = self.after_header::<u64>(code.table, LENGTH)?.min(1 << 20);
        let table = (0..length).map_while(|index| self.after_header(code.table, BODY + index));
        let step = instruction
            .and_then(|offset| lines::find(self.interpreter.layout.minor, table, offset));
        let line = (i64::from(code.first_line) + step.unwrap_or(0)) as u32;
        text.clear();
        let (name_bytes, file_bytes) =
            (self.read_string(code.name, text)?, self.read_string(code.file, text)?);
        let script = Record::Script { key, line, name_bytes, file_bytes, is_async };
        Some(Record::spell(text, is_async).chain([script]))
    }
}

impl Code {
    /// One collector serves several processes, so `salt` is to differ between those.
    pub fn key(self, instruction: Option<u64>, salt: u64) -> u64 {
        let Self { address, name, file, table, first_line } = self;
        let words =
            [address, name, file, table, first_line.into(), instruction.unwrap_or(u64::MAX), salt];
        NameKey::of(words.map(u64::to_le_bytes).as_flattened()).0 | SCRIPT_BIT
    }
}

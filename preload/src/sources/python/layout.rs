//! Where each version of CPython keeps what a stack needs, in bytes from a struct's start.
//!
//! | Offsets into | Header |
//! |---|---|
//! | `PyThreadState` | `cpython/pystate.h` |
//! | `PyFrameObject`, up to 3.10 | `cpython/frameobject.h` |
//! | `_PyInterpreterFrame` | `internal/pycore_frame.h`, later `pycore_interpframe_structs.h` |
//! | `PyCodeObject` | `cpython/code.h` |

#[derive(Clone, Copy)]
pub struct Layout {
    pub minor: u32,
    /// From the thread's state to its innermost frame, a pointer at a time.
    pub to_frame: &'static [u64],

    pub previous: u64,
    pub code: u64,
    /// An index up to 3.10, and then a pointer.
    pub instruction: u64,
    /// `is_entry` in 3.11, and then `owner`.
    pub marker: u64,

    pub name: u64,
    pub file: u64,
    pub first_line: u64,
    pub line_table: u64,
    pub bytecode: u64,

    /// Of the letters of an ASCII string, and of any other.
    pub letters: [u64; 2],
}

const V9: Layout = Layout {
    minor: 9,
    to_frame: &[24],
    previous: 24,
    code: 32,
    instruction: 104,
    marker: 0,
    name: 112,
    file: 104,
    first_line: 40,
    line_table: 120,
    bytecode: 0,
    letters: [48, 72],
};
const V11: Layout = Layout {
    to_frame: &[56, 8],
    previous: 48,
    instruction: 56,
    marker: 68,
    name: 128,
    file: 112,
    first_line: 72,
    line_table: 136,
    bytecode: 184,
    ..V9
};
const V12: Layout = Layout {
    to_frame: &[56, 0],
    previous: 8,
    code: 0,
    marker: 70,
    first_line: 68,
    bytecode: 192,
    letters: [40, 56],
    ..V11
};

impl Layout {
    /// By `sys.version`. Builds without the GIL lay everything out differently.
    pub fn of(version: &str) -> Option<Self> {
        let minor = version.strip_prefix("3.").filter(|_| !version.contains("free-threading"))?;
        let minor = minor.split('.').next()?.parse().ok()?;
        let layout = match minor {
            9 => V9,
            10 => Self { instruction: 96, ..V9 },
            11 => V11,
            12 => V12,
            13 => Self { to_frame: &[72], bytecode: 200, ..V12 },
            14 | 15 => Self { to_frame: &[72], marker: 74, bytecode: 208, ..V12 },
            _ => return None,
        };
        Some(Self { minor, ..layout })
    }
}

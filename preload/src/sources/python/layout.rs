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
    pub has_gil: bool,
    /// What every object's header has more than with the GIL.
    pub header: u64,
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
    /// The first of a string's bits for its kind, for being compact and for being ASCII.
    pub kind_bit: u32,
    /// Where each thread runs a copy of the bytecode: a frame's index, and its code's list of them.
    pub copies: Option<(u64, u64)>,
}

impl Layout {
    /// By `sys.version`.
    pub fn of(version: &str) -> Option<Self> {
        let minor = version.strip_prefix("3.")?;
        let minor = minor.split('.').next()?.parse().ok()?;
        // Each row has a column for each version from 3.9 to 3.14, whose layout 3.15 keeps.
        let column = (9..=15).position(|known| known == minor)?.min(5);
        let usual = Self {
            minor,
            has_gil: true,
            header: 0,
            kind_bit: 2,
            copies: None,
            to_frame: [&[24][..], &[24], &[56, 8], &[56, 0], &[72], &[72]][column],
            previous: [24, 24, 48, 8, 8, 8][column],
            code: [32, 32, 32, 0, 0, 0][column],
            instruction: [104, 96, 56, 56, 56, 56][column],
            marker: [0, 0, 68, 70, 70, 74][column],
            name: [112, 112, 128, 128, 128, 128][column],
            file: [104, 104, 112, 112, 112, 112][column],
            first_line: [40, 40, 72, 68, 68, 68][column],
            line_table: [120, 120, 136, 136, 136, 136][column],
            bytecode: [0, 0, 184, 192, 200, 208][column],
            letters: if minor < 12 { [48, 72] } else { [40, 56] },
        };
        if !version.contains("free-threading") {
            return Some(usual);
        }
        let without_gil = Self {
            has_gil: false,
            header: 16,
            name: 144,
            file: 128,
            first_line: 84,
            line_table: 152,
            bytecode: 216,
            letters: [56, 72],
            ..usual
        };
        match minor {
            13 => Some(without_gil),
            14 => Some(Self {
                marker: 78,
                bytecode: 232,
                kind_bit: 8,
                copies: Some((72, 224)),
                ..without_gil
            }),
            _ => None,
        }
    }
}

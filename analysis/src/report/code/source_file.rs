//! Reading a source file as lines that are safe to show.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};

const MAX_BYTES: u64 = 64 << 20;
const TAB_WIDTH: usize = 8;
/// Unicode's pictures of the control characters start here, in their order.
const CONTROL_PICTURES: u32 = 0x2400;

pub struct SourceFile {
    pub lines: Vec<String>,
    pub modified: SystemTime,
}

impl SourceFile {
    /// A recording may name any path, so a pipe or a device is neither waited for nor read.
    pub fn read(path: &Path) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
        }
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let (file, mut bytes) =
            (File::from(rustix::fs::open(path, flags, Mode::empty())?), Vec::new());
        if (&file).take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(ErrorKind::FileTooLarge.into());
        }
        Ok(Self { lines: lines(&bytes), modified: file.metadata()?.modified()? })
    }
}

/// As compilers and Python count them: a line ends with LF, CR LF or CR.
fn lines(bytes: &[u8]) -> Vec<String> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let ended = bytes.split_inclusive(|byte| *byte == b'\n');
    let bare = ended.map(|line| line.strip_suffix(b"\n").unwrap_or(line));
    let bare = bare.map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    bare.flat_map(|line| line.split(|byte| *byte == b'\r')).map(visible).collect()
}

/// What is not UTF-8 is taken for Latin-1.
fn visible(line: &[u8]) -> String {
    let latin1 = |_| String::from_iter(line.iter().copied().map(char::from));
    let (mut shown, mut column) = (String::new(), 0);
    for letter in str::from_utf8(line).map_or_else(latin1, String::from).trim_end().chars() {
        let (letter, count) = match letter {
            '\t' => (' ', TAB_WIDTH - column % TAB_WIDTH),
            '\0'..' ' => (char::from_u32(CONTROL_PICTURES + letter as u32).unwrap_or('?'), 1),
            // The further controls, and those that break a line or turn its direction.
            '\x7f'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                ('\u{fffd}', 1)
            }
            _ => (letter, 1),
        };
        shown.extend(std::iter::repeat_n(letter, count));
        column += count;
    }
    shown
}

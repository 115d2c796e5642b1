//! Putting Python's frames into a native stack, in place of the interpreter's.

use rexec_record::live::Record;
use rexec_record::stored::schema::Code;

use super::Interpreter;
use super::objects::{MAX_TEXT_BYTES, Reader};
use crate::sys::reserved;

const MAX_FRAMES: usize = 1024;
const SENT_KEYS: usize = 2048;
/// In place of a key: the frames before it are run by one call of the evaluator.
const BOUNDARY: u64 = 0;

/// A thread's working space.
pub struct Splicer {
    /// Innermost first.
    frames: Vec<u64>,
    native: Vec<u64>,
    sent: Vec<u64>,
    text: Vec<u8>,
    salt: u64,
    /// It works in signal handlers.
    is_async: bool,
}

impl Splicer {
    pub fn new(max_native_frames: usize, is_async: bool) -> Option<Self> {
        let mut sent = reserved(SENT_KEYS)?;
        sent.resize(SENT_KEYS, 0);
        let (frames, native) = (reserved(2 * MAX_FRAMES + 1)?, reserved(max_native_frames)?);
        let salt = rustix::process::getpid().as_raw_pid() as u64;
        Some(Self { frames, native, sent, text: reserved(MAX_TEXT_BYTES)?, salt, is_async })
    }

    /// `stack` goes outwards, and has room for [`MAX_FRAMES`] more and one.
    pub fn splice(
        &mut self,
        interpreter: &Interpreter,
        stack: &mut Vec<u64>,
        keeps_first: bool,
        write: &dyn Fn(Record) -> bool,
    ) {
        // The loader allocates while it changes the thread-local storage that Python's state is in.
        if !self.is_async && stack.first().is_some_and(|it| interpreter.loader.contains(it)) {
            return;
        }
        self.frames.clear();
        self.read_frames(&Reader::new(interpreter), write);
        if self.frames.iter().all(|frame| *frame == BOUNDARY) {
            return;
        }
        self.native.clear();
        self.native.append(stack);
        let is_evaluator = |address: &&u64| interpreter.evaluator.contains(address);
        let mut runs = self.frames.split(|frame| *frame == BOUNDARY).filter(|run| !run.is_empty());
        // A run is the frames of one call of the evaluator. Its cold parts go unrecognised, so some
        // runs have no native frame to replace.
        let mut spare =
            runs.clone().count().saturating_sub(self.native.iter().filter(is_evaluator).count());
        for (index, address) in self.native.iter().enumerate() {
            let is_interpreters = interpreter.span.contains(address);
            if !is_interpreters || (keeps_first && index == 0) {
                stack.push(*address);
            }
            if is_evaluator(&address) {
                stack.extend(runs.by_ref().take(1 + std::mem::take(&mut spare)).flatten());
            }
        }
        let outermost = stack.pop_if(|frame| *frame == Code::UNKNOWN_CALLERS.offset);
        stack.extend(runs.flatten().chain(&outermost));
    }

    fn read_frames(&mut self, reader: &Reader, write: &dyn Fn(Record) -> bool) {
        let (layout, mut next) = (&reader.interpreter.layout, reader.innermost_frame());
        for _ in 0..MAX_FRAMES {
            let Some(frame) = next else { return };
            let Some(marker) = reader.field::<u8>(frame, layout.marker) else { return };
            let is_shim = layout.minor >= 12 && marker >= 3;
            if !is_shim && let Some(key) = self.key_of(reader, frame, write) {
                self.frames.push(key);
            }
            if is_shim || layout.minor <= 10 || (layout.minor == 11 && marker != 0) {
                self.frames.push(BOUNDARY);
            }
            next = reader.field(frame, layout.previous).filter(|previous| *previous != 0);
        }
        self.frames.extend(next.map(|_| Code::FRAMES_LEFT_OUT.offset));
    }

    /// The key of the frame's line, whose definition is written unless that was done lately.
    fn key_of(
        &mut self,
        reader: &Reader,
        frame: u64,
        write: &dyn Fn(Record) -> bool,
    ) -> Option<u64> {
        let layout = &reader.interpreter.layout;
        // Its low bits may be a tag.
        let address = reader.field::<u64>(frame, layout.code)? & !7;
        let bytecode = match layout.copies {
            Some((index, list)) => {
                let index = u64::from(reader.field::<u32>(frame, index)?);
                reader.field(reader.field(address, list)?, 8 + 8 * index)?
            }
            None => address.checked_add(layout.bytecode)?,
        };
        let instruction = match layout.minor {
            9 => reader.field::<i32>(frame, layout.instruction)?.try_into().ok(),
            10 => (2 * i64::from(reader.field::<i32>(frame, layout.instruction)?)).try_into().ok(),
            _ => reader.field::<u64>(frame, layout.instruction)?.checked_sub(bytecode),
        };
        let code = reader.code(address)?;
        let key = code.key(instruction, self.salt);
        let sent = &mut self.sent[key as usize % SENT_KEYS];
        if *sent != key
            && !reader.definition(code, instruction, key, self.is_async, &mut self.text)?.all(write)
        {
            return None;
        }
        *sent = key;
        Some(key)
    }
}

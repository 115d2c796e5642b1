//! Putting Python's frames into a native stack, in place of the interpreter's.

use rexec_record::live::Record;
use rexec_record::stored::schema::Code;

use super::Interpreter;
use super::objects::{MAX_TEXT_BYTES, Reader};

const MAX_FRAMES: usize = 1024;
const TOLD_KEYS: usize = 2048;
/// In place of a key: the frames before it are run by one call of the evaluator.
const BOUNDARY: u64 = 0;

/// A thread's working space.
pub struct Splicer {
    /// Innermost first.
    frames: Vec<u64>,
    native: Vec<u64>,
    told: Vec<u64>,
    text: Vec<u8>,
    salt: u64,
}

fn reserved<T>(capacity: usize) -> Option<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(capacity).ok().map(|()| items)
}

impl Splicer {
    pub fn new(most_native_frames: usize) -> Option<Self> {
        let mut told = reserved(TOLD_KEYS)?;
        told.resize(TOLD_KEYS, 0);
        let (frames, native) = (reserved(2 * MAX_FRAMES + 1)?, reserved(most_native_frames)?);
        let salt = rustix::process::getpid().as_raw_pid() as u64;
        Some(Self { frames, native, told, text: reserved(MAX_TEXT_BYTES)?, salt })
    }

    /// `stack` goes outwards, and has room for [`MAX_FRAMES`] more and one.
    pub fn splice(
        &mut self,
        interpreter: &Interpreter,
        stack: &mut Vec<u64>,
        keeps_first: bool,
        write: impl FnMut(Record) -> bool,
    ) {
        self.frames.clear();
        self.read_frames(&Reader::new(interpreter), write);
        if self.frames.iter().all(|frame| *frame == BOUNDARY) {
            return;
        }
        self.native.clear();
        self.native.append(stack);
        let is_evaluator = |address: &&u64| interpreter.evaluator.contains(address);
        let mut runs = self.frames.split(|frame| *frame == BOUNDARY).filter(|run| !run.is_empty());
        // The evaluator's cold parts go unrecognised, so some runs have no call to stand for.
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

    fn read_frames(
        &mut self,
        reader: &Reader,
        mut write: impl FnMut(Record) -> bool,
    ) -> Option<()> {
        let layout = &reader.interpreter.layout;
        let mut frame = reader.innermost_frame()?;
        for _ in 0..MAX_FRAMES {
            let marker: u8 = reader.field(frame, layout.marker)?;
            let is_shim = layout.minor >= 12 && marker >= 3;
            if !is_shim {
                self.add(reader, frame, &mut write);
            }
            if is_shim || layout.minor <= 10 || (layout.minor == 11 && marker != 0) {
                self.frames.push(BOUNDARY);
            }
            frame = reader.field(frame, layout.previous).filter(|previous| *previous != 0)?;
        }
        self.frames.push(Code::FRAMES_LEFT_OUT.offset);
        Some(())
    }

    fn add(
        &mut self,
        reader: &Reader,
        frame: u64,
        write: impl FnMut(Record) -> bool,
    ) -> Option<()> {
        let layout = &reader.interpreter.layout;
        // Its low bits may be a tag.
        let address = reader.field::<u64>(frame, layout.code)? & !7;
        let instruction = match layout.minor {
            9 => reader.field::<i32>(frame, layout.instruction)?.try_into().ok(),
            10 => (2 * i64::from(reader.field::<i32>(frame, layout.instruction)?)).try_into().ok(),
            _ => reader
                .field::<u64>(frame, layout.instruction)?
                .checked_sub(address.checked_add(layout.bytecode)?),
        };
        let code = reader.code(address)?;
        let key = code.key(instruction, self.salt);
        let told = &mut self.told[key as usize % TOLD_KEYS];
        if *told != key {
            reader
                .definition(code, instruction, key, true, &mut self.text)?
                .all(write)
                .then_some(())?;
            *told = key;
        }
        self.frames.push(key);
        Some(())
    }
}

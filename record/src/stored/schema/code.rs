//! Places in the program, and their names.

use prost::Message;

pub use crate::sources::Category;
use crate::sources::{Action, Function, Mode};

/// An executable or a library.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Module {
    /// As the kernel lists it.
    #[prost(bytes = "vec", tag = 1)]
    pub path: Vec<u8>,
    /// For a file that has none, its size and time of change. Empty if it could not be read.
    #[prost(bytes = "vec", tag = 2)]
    pub build_id: Vec<u8>,
}

impl Module {
    /// It is the preloaded library.
    pub fn is_rexec(&self) -> bool {
        self.path.ends_with(b"/librexec.so")
    }
}

/// A place in code, wherever its module was loaded.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Code {
    /// Absent for code that no file backs; `offset` is then the address, or a number.
    #[prost(uint32, optional, tag = 1)]
    pub module: Option<u32>,
    /// From the start of the module's file.
    #[prost(uint64, tag = 2)]
    pub offset: u64,
}

impl Code {
    /// The outermost frame of a stack that could not be followed to its end.
    pub const UNKNOWN_CALLERS: Self = Self { module: None, offset: 1 };
    /// Stands for the middle of a very deep stack.
    pub const FRAMES_LEFT_OUT: Self = Self { module: None, offset: 2 };
    const FIRST_GENERATED: u64 = 1 << 61;
    const FIRST_SCRIPT: u64 = 1 << 62;

    /// The inverse of [`Self::generated`]. The byte before it has the same number, as a call does.
    pub fn of_generated(number: u32) -> Self {
        Self { module: None, offset: Self::FIRST_GENERATED + 2 * u64::from(number) + 1 }
    }

    /// Its [`super::GeneratedName::number`], if it is a place in a JIT's code.
    pub fn generated(self) -> Option<u32> {
        let place =
            self.offset.checked_sub(Self::FIRST_GENERATED).filter(|_| self.module.is_none());
        (place? / 2).try_into().ok()
    }

    /// The inverse of [`Self::script`].
    pub fn of_script(number: u32) -> Self {
        Self { module: None, offset: Self::FIRST_SCRIPT + u64::from(number) }
    }

    /// Its place in [`super::Stacks::scripts`], if it is a line of Python.
    pub fn script(self) -> Option<usize> {
        Some(self.offset.checked_sub(Self::FIRST_SCRIPT).filter(|_| self.module.is_none())? as usize)
    }
}

/// A function together with the place that calls it.
#[derive(Clone, PartialEq, Message)]
pub struct Site {
    /// The library function's name, or a range's.
    #[prost(string, tag = 1)]
    pub function: String,
    /// Which library or kind of code it is.
    #[prost(enumeration = "Category", tag = 2)]
    pub category: i32,
    /// The return address; for `Main` and those named by their code, the routine's own.
    #[prost(message, required, tag = 3)]
    pub code: Code,
    /// Of a kernel's launch, the next return addresses outwards, since `code` may be in a stub that
    /// the compiler has written.
    #[prost(message, repeated, tag = 60)]
    pub callers: Vec<Code>,
}

impl Site {
    /// In a job that is made of TAU's flat profiles, it stands for all that a timer calls.
    pub const CALLEES: &str = "[callees]";

    /// What its function does, and whether it waits. A function that this build does not know, as
    /// in one of TAU's profiles, may wait for anything.
    pub fn meaning(&self) -> (Action, Mode) {
        let known = Function::named(&self.function).filter(|it| it.category == self.category());
        let unknown = if self.category().is_call() { Mode::Blocks } else { Mode::Local };
        known.map_or((Action::Other, unknown), |it| (it.action, it.mode))
    }

    /// An OpenMP thread is between two regions.
    pub fn is_idling(&self) -> bool {
        self.category().is_openmp() && self.meaning().0 == Action::Idle
    }

    /// The code to name it by. A return address may already be on the next line.
    pub fn instruction(&self) -> Code {
        let is_return = self.category().is_call() || self.category().is_openmp();
        let offset = self.code.offset.saturating_sub(is_return.into());
        Code { offset, ..self.code }
    }
}

/// Names for code, stored so that a recording still reads right once the program is rebuilt.
#[derive(Clone, PartialEq, Message)]
pub struct Symbols {
    /// One for each build of a module.
    #[prost(message, repeated, tag = 1)]
    pub builds: Vec<BuildSymbols>,
}

/// The names in one build of a module.
#[derive(Clone, PartialEq, Message)]
pub struct BuildSymbols {
    /// As in [`Module`].
    #[prost(bytes = "vec", tag = 1)]
    pub build_id: Vec<u8>,
    /// One for each address that the recording mentions.
    #[prost(message, repeated, tag = 2)]
    pub symbols: Vec<Symbol>,
}

/// What is known of one address.
#[derive(Clone, PartialEq, Message)]
pub struct Symbol {
    /// As in [`Code`].
    #[prost(uint64, tag = 1)]
    pub offset: u64,
    /// Where its function starts, which even a stripped file's unwind tables tell.
    #[prost(uint64, tag = 2)]
    pub function_offset: u64,
    /// The function that it is in, and then each that is inlined there. Empty if nothing is known.
    #[prost(message, repeated, tag = 3)]
    pub lines: Vec<Line>,
    /// The name of a Fortran main program, whose symbol is the same in all.
    #[prost(string, tag = 30)]
    pub declared: String,
    /// If it is the last byte of a direct call, where the function that is called starts.
    #[prost(uint64, optional, tag = 31)]
    pub callee_offset: Option<u64>,
}

/// A line of source, in its function.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Line {
    /// Demangled.
    #[prost(string, tag = 1)]
    pub function: String,
    /// Empty, with number 0, where there is no debug information.
    #[prost(string, tag = 2)]
    pub file: String,
    /// From 1.
    #[prost(uint32, tag = 3)]
    pub number: u32,
}

impl super::Outcome {
    /// In traces and tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Returned | Self::Empty => "returned",
            Self::Failed => "failed",
            Self::Unwound => "unwound",
            Self::Unfinished => "unfinished",
        }
    }
}

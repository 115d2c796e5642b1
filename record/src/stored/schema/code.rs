//! Places in the program, and their names.

use prost::{Enumeration, Message};

/// An executable or a library.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Module {
    #[prost(bytes = "vec", tag = 1)]
    pub path: Vec<u8>,
    /// For a file that has none, its size and time of change. Empty if it could not be read.
    #[prost(bytes = "vec", tag = 2)]
    pub build_id: Vec<u8>,
}

impl Module {
    pub fn is_rexec(&self) -> bool {
        self.path.ends_with(b"/librexec.so")
    }
}

/// A place in code, wherever its module was loaded.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Code {
    /// Absent for code that no file backs; `offset` is then the address.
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
    const FIRST_SCRIPT: u64 = 1 << 62;

    pub fn of_script(number: u32) -> Self {
        Self { module: None, offset: Self::FIRST_SCRIPT + u64::from(number) }
    }

    /// Its place in [`super::Stacks::scripts`], if it is a line of Python.
    pub fn script(self) -> Option<usize> {
        Some(self.offset.checked_sub(Self::FIRST_SCRIPT).filter(|_| self.module.is_none())? as usize)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum Category {
    Main = 0,
    /// A thread's start routine.
    Routine = 1,
    Pthread = 2,
    Mpi = 3,
    /// I/O that moves no data.
    Io = 4,
    Read = 5,
    Write = 6,
    Fabric = 20,
    Cuda = 21,
    Hip = 22,
    OpenCl = 23,
    /// RCCL's functions have the same names.
    Nccl = 24,
    /// What the program has named, as with NVTX. It has no code.
    Range = 25,
    /// One of the program's, which has been instrumented.
    Function = 26,
    Python = 27,
    /// A parallel region or a task.
    OpenMpWork = 28,
    /// Within a region or, as `omp_idle`, between two.
    OpenMpWait = 29,
}

impl Category {
    /// In traces and tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Main | Self::Routine => "thread",
            Self::Pthread => "pthread",
            Self::Mpi => "mpi",
            Self::Io | Self::Read | Self::Write => "io",
            Self::Fabric => "fabric",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::OpenCl => "opencl",
            Self::Nccl => "nccl",
            Self::Range => "range",
            Self::Function => "function",
            Self::Python => "python",
            Self::OpenMpWork | Self::OpenMpWait => "openmp",
        }
    }

    /// The others are stretches of the program's own code.
    pub fn is_call(self) -> bool {
        !matches!(self, Self::Main | Self::Range | Self::OpenMpWork) && !self.is_named_by_code()
    }

    /// Its site's code is the function itself.
    pub fn is_named_by_code(self) -> bool {
        matches!(self, Self::Routine | Self::Function | Self::Python)
    }

    pub fn is_openmp(self) -> bool {
        matches!(self, Self::OpenMpWork | Self::OpenMpWait)
    }

    pub fn is_gpu(self) -> bool {
        matches!(self, Self::Cuda | Self::Hip | Self::OpenCl | Self::Nccl)
    }
}

/// A function together with the place that calls it.
#[derive(Clone, PartialEq, Message)]
pub struct Site {
    #[prost(string, tag = 1)]
    pub function: String,
    #[prost(enumeration = "Category", tag = 2)]
    pub category: i32,
    /// The return address; for `Main` and those named by their code, the routine's own.
    #[prost(message, required, tag = 3)]
    pub code: Code,
}

impl Site {
    /// In a job that is made of TAU's flat profiles, it stands for all that a timer calls.
    pub const CALLEES: &str = "[callees]";

    /// An OpenMP thread is between two regions.
    pub fn is_idling(&self) -> bool {
        self.category() == Category::OpenMpWait && self.function == "omp_idle"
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
    #[prost(message, repeated, tag = 1)]
    pub builds: Vec<BuildSymbols>,
}

#[derive(Clone, PartialEq, Message)]
pub struct BuildSymbols {
    /// As in [`Module`].
    #[prost(bytes = "vec", tag = 1)]
    pub build_id: Vec<u8>,
    #[prost(message, repeated, tag = 2)]
    pub symbols: Vec<Symbol>,
}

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
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Line {
    /// Demangled.
    #[prost(string, tag = 1)]
    pub function: String,
    /// Empty, with number 0, where there is no debug information.
    #[prost(string, tag = 2)]
    pub file: String,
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
            Self::Cut => "cut",
        }
    }
}

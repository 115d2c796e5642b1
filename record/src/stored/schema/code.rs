//! Places in the program, and their names.

use prost::{Enumeration, Message};

/// An executable or a library.
#[derive(Clone, PartialEq, Message)]
pub struct Module {
    #[prost(bytes = "vec", tag = 1)]
    pub path: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    pub build_id: Vec<u8>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum Category {
    Main = 0,
    /// A thread's start routine.
    Routine = 1,
    Pthread = 2,
    Mpi = 3,
    Fabric = 20,
}

/// A function together with the place that calls it.
#[derive(Clone, PartialEq, Message)]
pub struct Site {
    #[prost(string, tag = 1)]
    pub function: String,
    #[prost(enumeration = "Category", tag = 2)]
    pub category: i32,
    /// The return address; for `Main` and `Routine`, the routine's own.
    #[prost(message, required, tag = 3)]
    pub code: Code,
}

/// Names for code, stored so that a recording still reads right once the program is rebuilt.
#[derive(Clone, PartialEq, Message)]
pub struct Symbols {
    #[prost(message, repeated, tag = 1)]
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Symbol {
    #[prost(message, required, tag = 1)]
    pub code: Code,
    /// Demangled.
    #[prost(string, tag = 2)]
    pub function: String,
    /// Empty, with line 0, where there is no debug information.
    #[prost(string, tag = 3)]
    pub file: String,
    #[prost(uint32, tag = 4)]
    pub line: u32,
}

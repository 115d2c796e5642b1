//! What the collector tells a process of an MPI that is linked into its executable.
//!
//! The loader knows nothing of such an MPI, so this takes the place of `dlsym` and `dladdr`.
//! Addresses are those that the executable was linked at.

use bytemuck::{Pod, Zeroable};

use super::patch::Patch;

/// How the name of a function that starts MPI begins. Serial stand-ins and tools lack the P.
pub const MARK: &str = "PMPI_Init";

/// The whole answer. Each list is in the order of its addresses.
#[derive(Default)]
pub struct LinkedMpi {
    /// Those that the process may need, which include every patched function's.
    pub symbols: Vec<Symbol>,
    /// MPI's code. The rest is the program's.
    pub stretches: Vec<Stretch>,
    /// For each function that may have a hook.
    pub patches: Vec<Patch>,
}

/// A function or a variable.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Symbol {
    /// Its first byte.
    pub address: u64,
    /// The byte after its last.
    pub end: u64,
    /// Filled up with zeroes.
    name: [u8; 48],
}

impl Symbol {
    /// `None` if the name is longer than any that is needed.
    pub fn new(name: &[u8], address: u64, end: u64) -> Option<Self> {
        let mut symbol = Self { address, end, name: [0; _] };
        symbol.name.get_mut(..name.len())?.copy_from_slice(name);
        Some(symbol)
    }

    /// As the linker spells it.
    pub fn name(&self) -> &[u8] {
        self.name.split(|byte| *byte == 0).next().unwrap_or_default()
    }
}

/// What a piece of MPI's code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// It may run the program's callbacks.
    Core,
    /// MPI-IO, which is written on top of MPI, and calls only its own functions by their addresses.
    Io,
    /// Fortran's.
    Binding,
}

/// Neighbouring functions of one [`Part`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Stretch {
    /// Its first byte.
    pub start: u64,
    /// The byte after its last.
    pub end: u64,
    part: u64,
}

impl Stretch {
    /// From `start` up to `end`.
    pub fn new(start: u64, end: u64, part: Part) -> Self {
        Self { start, end, part: part as u64 }
    }

    /// What it is for.
    pub fn part(&self) -> Part {
        [Part::Io, Part::Binding]
            .into_iter()
            .find(|it| *it as u64 == self.part)
            .unwrap_or(Part::Core)
    }

    /// The one of `all` that holds `address`.
    pub fn holding(all: &[Self], address: u64) -> Option<&Self> {
        all.get(all.partition_point(|it| it.end <= address)).filter(|it| it.start <= address)
    }
}

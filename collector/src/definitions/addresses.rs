//! Turning one process's addresses into places in modules.

use rexec_record::live::SCRIPT_BIT;
use rexec_record::stored::schema::Code;
use rustc_hash::FxHashMap;

use super::{Definitions, Stacks};
use crate::procfs::{self, Region};

pub struct Addresses {
    pid: u32,
    regions: Vec<Region>,
    /// By the region's start.
    modules: FxHashMap<u64, u32>,
    /// By caller and address: the one look-up that a frame needs.
    frames: FxHashMap<(Option<u32>, u64), u32>,
    /// A library may have been unloaded since `regions` was read.
    outdated: bool,
    /// Reading again would show nothing new: this pass has done so, or the program is gone.
    pub settled: bool,
}

impl Addresses {
    pub fn new(pid: u32, regions: Vec<Region>) -> Self {
        let (modules, frames) = Default::default();
        Self { pid, regions, modules, frames, outdated: false, settled: false }
    }

    pub fn outdate(&mut self) {
        self.outdated = true;
        self.frames.clear();
    }

    #[inline(always)]
    pub fn frame(
        &mut self,
        caller: Option<u32>,
        address: u64,
        definitions: &mut Definitions,
        stacks: &mut Stacks,
    ) -> u32 {
        if let Some(frame) = self.frames.get(&(caller, address)) {
            return *frame;
        }
        let code = self.locate(address, definitions);
        let frame = stacks.frame(caller, code);
        self.frames.insert((caller, address), frame);
        frame
    }

    pub fn locate(&mut self, address: u64, definitions: &mut Definitions) -> Code {
        if address & SCRIPT_BIT != 0 {
            return definitions.scripts.locate(address);
        }
        let is_marker = address <= Code::FRAMES_LEFT_OUT.offset;
        if (self.outdated || self.region(address).is_none()) && !self.settled && !is_marker {
            self.read_again();
        }
        let region = self.region(address).map(|index| &self.regions[index]);
        let Some(region) = region.filter(|region| !region.path.is_empty()) else {
            return Code { module: None, offset: address };
        };
        let start = region.addresses.start;
        let module = *self.modules.entry(start).or_insert_with(|| definitions.module(region));
        Code { module: Some(module), offset: address - start + region.file_offset }
    }

    fn region(&self, address: u64) -> Option<usize> {
        let index = self.regions.partition_point(|region| region.addresses.end <= address);
        self.regions.get(index)?.addresses.contains(&address).then_some(index)
    }

    fn read_again(&mut self) {
        let regions = procfs::code_regions(self.pid);
        // A process that has just died shows none.
        if !regions.is_empty() {
            self.regions = regions;
            self.modules.clear();
        }
        (self.outdated, self.settled) = (false, true);
    }
}

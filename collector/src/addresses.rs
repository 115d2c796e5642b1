//! Turning one process's addresses into places in modules.

use rexec_record::stored::schema::Code;
use rustc_hash::FxHashMap;

use crate::definitions::Definitions;
use crate::procfs::{self, Region};

pub struct Addresses {
    pid: u32,
    regions: Vec<Region>,
    /// By the region's start.
    modules: FxHashMap<u64, u32>,
    /// A library may have been unloaded since `regions` was read.
    outdated: bool,
    /// Reading again would show nothing new: this pass has done so, or the program is gone.
    pub settled: bool,
}

impl Addresses {
    pub fn new(pid: u32, regions: Vec<Region>) -> Self {
        Self { pid, regions, modules: FxHashMap::default(), outdated: false, settled: false }
    }

    pub fn outdate(&mut self) {
        self.outdated = true;
    }

    pub fn locate(&mut self, address: u64, definitions: &mut Definitions) -> Code {
        if (self.outdated || self.region(address).is_none()) && !self.settled {
            self.read_again();
        }
        let Some(region) = self.region(address).map(|index| &self.regions[index]) else {
            return Code { module: None, offset: address };
        };
        let start = region.addresses.start;
        let module = *self.modules.entry(start).or_insert_with(|| definitions.module(&region.path));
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

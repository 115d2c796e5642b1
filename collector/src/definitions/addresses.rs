//! Turning one process's addresses into places in modules.

use std::fs::File;

use rexec_record::live::SCRIPT_BIT;
use rexec_record::stored::schema::Code;
use rustc_hash::FxHashMap;

use super::generated::Generated;
use super::{Definitions, Stacks};
use crate::procfs::{self, Identity, Region};

/// Of the libraries that may vanish. The oldest are let go.
const MAX_HELD: usize = 64;

pub struct Addresses {
    identity: Identity,
    regions: Vec<Region>,
    /// By the region's start. `None` for generated code.
    modules: FxHashMap<u64, Option<u32>>,
    /// Libraries that may be deleted before any address in them is seen.
    held: Vec<File>,
    generated: Generated,
    /// The tick from which the generated functions that were last read exist.
    generated_since: u64,
    /// By caller and address: the one look-up that a frame needs.
    frames: FxHashMap<(Option<u32>, u64), u32>,
    /// A library may have been unloaded since `regions` was read.
    outdated: bool,
    /// Reading again would show nothing new: this pass has done so, or the program is gone.
    pub settled: bool,
}

impl Addresses {
    pub fn new(identity: Identity, regions: Vec<Region>, held: Vec<File>) -> Self {
        Self {
            identity,
            regions,
            modules: FxHashMap::default(),
            held,
            generated: Generated::default(),
            generated_since: u64::MAX,
            frames: FxHashMap::default(),
            outdated: false,
            settled: false,
        }
    }

    pub fn outdate(&mut self) {
        self.outdated = true;
        self.frames.clear();
        // On NFS, an open file keeps its folder from being removed.
        if !self.held.is_empty() && !self.settled {
            self.read_again();
            self.held.retain(|file| self.regions.iter().any(|it| it.is_held_in(file)));
            self.settled = false;
        }
    }

    /// The process is about to load the library at `path`.
    pub fn hold(&mut self, path: &[u8]) {
        self.held.drain(..self.held.len().saturating_sub(MAX_HELD - 1));
        self.held.extend(procfs::open_as(self.identity.pid, path));
    }

    /// Before a pass that reads the records up to the tick `now`.
    pub fn read_generated(&mut self, now: u64, ticks_per_ns: f64) {
        let Identity { pid, .. } = self.identity;
        if self.generated.is_used()
            && let Some(age) =
                self.generated.read_files(pid, self.identity.started_ns(), &self.regions)
        {
            self.generated_since =
                now.saturating_sub((age.as_nanos() as f64 * ticks_per_ns) as u64);
        }
    }

    /// The next addresses are from the tick `time`.
    #[inline(always)]
    pub fn advance_to(&mut self, time: u64, definitions: &mut Definitions) {
        if time >= self.generated_since {
            self.apply_generated(definitions);
        }
    }

    #[cold]
    fn apply_generated(&mut self, definitions: &mut Definitions) {
        self.generated_since = u64::MAX;
        if self.generated.apply(&mut definitions.generated) {
            self.frames.clear();
        }
    }

    /// After a pass. An exiting process waits for its last one, so its memory is still there.
    pub fn name_generated(&mut self, definitions: &mut Definitions) {
        if self.generated.is_used() {
            let Identity { pid, .. } = self.identity;
            self.generated.read_files(pid, self.identity.started_ns(), &self.regions);
            self.generated.read_memory(pid, &self.regions);
            self.apply_generated(definitions);
        }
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
        let module = region.filter(|region| region.has_file()).and_then(|region| {
            let open = || {
                let mut held = self.held.iter().rev().chain(&definitions.module_files);
                let held = || held.find(|file| region.is_held_in(file))?.try_clone().ok();
                let file = region.open().or_else(held).or_else(|| region.open_mapping());
                // A JIT may keep its code in a file that is only in memory.
                let is_elf = file.as_ref().and_then(rexec_record::build_id::of).is_some();
                (is_elf || !region.path.starts_with(b"/memfd:"))
                    .then(|| definitions.module(region, file))
            };
            let start = region.addresses.start;
            let module = (*self.modules.entry(start).or_insert_with(open))?;
            Some(Code { module: Some(module), offset: address - start + region.file_offset })
        });
        match module {
            Some(code) => code,
            None if is_marker => Code { module: None, offset: address },
            None => self.generated.locate(address, &mut definitions.generated),
        }
    }

    fn region(&self, address: u64) -> Option<usize> {
        let index = self.regions.partition_point(|region| region.addresses.end <= address);
        self.regions.get(index)?.addresses.contains(&address).then_some(index)
    }

    fn read_again(&mut self) {
        let regions = procfs::code_regions(self.identity.pid);
        // A process that has just died shows none.
        if !regions.is_empty() {
            self.regions = regions;
            self.modules.clear();
        }
        (self.outdated, self.settled) = (false, true);
    }
}

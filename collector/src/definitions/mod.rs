//! The modules, sites, groups, files and names that totals and events refer to by number.

mod addresses;
mod generated;
mod names;
mod scripts;
mod stacks;

use std::fs::File;

use rexec_record::sources::{Function, FunctionId};
use rexec_record::stored::schema::{self, Category, Code, Module, RankRange, Site};
use rexec_record::stored::timeline::{ANY, UNKNOWN};
use rustc_hash::FxHashMap;
use rustix::process::{Resource, getrlimit};

pub use self::addresses::Addresses;
use self::generated::GeneratedNames;
use self::names::Names;
use self::scripts::Scripts;
pub use self::stacks::Stacks;
use crate::procfs::Region;

/// Any further files are counted as one.
const MAX_FILES: usize = 1 << 14;
const MAX_MODULES_HELD_OPEN: u64 = 256;

#[derive(Default)]
pub struct Definitions {
    pub modules: Vec<Module>,
    pub sites: Vec<Site>,
    pub groups: Vec<Group>,
    pub files: Vec<Vec<u8>>,
    pub names: Names,
    pub scripts: Scripts,
    generated: GeneratedNames,
    /// The return addresses that each key of a launch's site stands for.
    pub launch_sites: FxHashMap<u64, [u64; 6]>,
    /// Held open, so that symbols can be read even if the program is rebuilt while it runs.
    pub module_files: Vec<File>,
    file_ids: FxHashMap<Vec<u8>, u32>,
    module_ids: FxHashMap<Module, u32>,
    site_ids: FxHashMap<(FunctionId, Code), u32>,
    launch_site_ids: FxHashMap<(FunctionId, Vec<Code>), u32>,
    range_names: FxHashMap<u32, u32>,
    group_ids: FxHashMap<[Vec<RankRange>; 2], u32>,
}

pub struct Group {
    pub stored: schema::Group,
    /// The world ranks of those whom a member can address.
    peers: Vec<i32>,
}

impl Definitions {
    fn module(&mut self, region: &Region, file: Option<File>) -> u32 {
        let path = region.first_path();
        let build_id = file.as_ref().and_then(rexec_record::build_id::of).unwrap_or_default();
        let module = Module { path: path.into(), build_id };
        *self.module_ids.entry(module).or_insert_with_key(|module| {
            self.modules.push(module.clone());
            let spare = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4;
            let may_hold = self.modules.len() as u64 <= spare.min(MAX_MODULES_HELD_OPEN);
            self.module_files.extend(file.filter(|_| may_hold));
            self.modules.len() as u32 - 1
        })
    }

    pub fn file(&mut self, name: Vec<u8>) -> u32 {
        self.file_among(name, MAX_FILES)
    }

    /// For a path that was only looked up. A storm of those leaves room for the files with data.
    pub fn unopened_file(&mut self, name: Vec<u8>) -> u32 {
        self.file_among(name, MAX_FILES / 16)
    }

    fn file_among(&mut self, mut name: Vec<u8>, most: usize) -> u32 {
        if name.is_empty() {
            name = b"unknown".into();
        } else if self.files.len() >= most && !self.file_ids.contains_key(&name) {
            name = b"other files".into();
        }
        *self.file_ids.entry(name).or_insert_with_key(|name| {
            self.files.push(name.clone());
            self.files.len() as u32 - 1
        })
    }

    /// `None` if there is no such function.
    pub fn site(&mut self, function: FunctionId, code: Code) -> Option<u32> {
        let &Function { name, category, .. } = function.info()?;
        Some(*self.site_ids.entry((function, code)).or_insert_with(|| {
            self.sites.push(Site {
                function: name.into(),
                category: category.into(),
                code,
                callers: Vec::new(),
            });
            self.sites.len() as u32 - 1
        }))
    }

    /// `stack` is innermost first.
    pub fn launch_site(&mut self, function: FunctionId, stack: Vec<Code>) -> Option<u32> {
        let (&Function { name, category, .. }, &code) = (function.info()?, stack.first()?);
        Some(*self.launch_site_ids.entry((function, stack)).or_insert_with_key(|(_, stack)| {
            let callers = stack[1..].to_vec();
            self.sites.push(Site {
                function: name.into(),
                category: category.into(),
                code,
                callers,
            });
            self.sites.len() as u32 - 1
        }))
    }

    pub fn range_site(&mut self, name: u32) -> u32 {
        let key = (FunctionId::range, Code { module: None, offset: name.into() });
        *self.site_ids.entry(key).or_insert_with(|| {
            self.range_names.insert(self.sites.len() as u32, name);
            let (function, category) = (self.names.stored[name as usize].clone(), Category::Range);
            self.sites.push(Site { function, category: category.into(), ..Site::default() });
            self.sites.len() as u32 - 1
        })
    }

    pub fn range_name(&self, site: u32) -> u32 {
        self.range_names.get(&site).copied().unwrap_or(u32::MAX)
    }

    /// A call that an instrumented function makes by a jump has rexec's return address.
    pub fn site_of_call(
        &mut self,
        function: FunctionId,
        code: Code,
        outer: Option<u32>,
    ) -> Option<u32> {
        let is_rexecs = code.module.is_some_and(|it| self.modules[it as usize].is_rexec());
        let outer = outer.map(|site| &self.sites[site as usize]);
        let jumper = outer.filter(|site| is_rexecs && site.category() == Category::Function);
        self.site(
            function,
            jumper.map_or(code, |it| Code { offset: it.code.offset + 1, ..it.code }),
        )
    }

    pub fn group(&mut self, local: Vec<RankRange>, remote: Vec<RankRange>) -> u32 {
        *self.group_ids.entry([local, remote]).or_insert_with_key(|[local, remote]| {
            let addressed = if remote.is_empty() { local } else { remote };
            let peers = addressed
                .iter()
                .flat_map(|range| (0..range.count).map(|index| range.at(index)))
                .collect();
            let stored = schema::Group { local: local.clone(), remote: remote.clone() };
            self.groups.push(Group { stored, peers });
            self.groups.len() as u32 - 1
        })
    }

    /// Leaves a wildcard as it is.
    #[inline(never)]
    pub fn world_rank(&self, group: u32, rank: i32) -> i32 {
        match self.groups[group as usize].peers.get(rank as usize) {
            Some(world_rank) => *world_rank,
            None if rank == ANY => ANY,
            None => UNKNOWN,
        }
    }
}

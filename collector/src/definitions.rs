//! The modules, sites and groups that totals and events refer to by number.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use object::{Object, ReadCache};
use rexec_record::functions::{FUNCTIONS, FunctionId};
use rexec_record::stored::schema::{self, Code, Module, RankRange, Site};
use rexec_record::stored::timeline::{ANY, UNKNOWN};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Definitions {
    pub modules: Vec<Module>,
    pub sites: Vec<Site>,
    pub groups: Vec<Group>,
    module_ids: FxHashMap<(Vec<u8>, Vec<u8>), u32>,
    site_ids: FxHashMap<(FunctionId, Code), u32>,
    group_ids: FxHashMap<[Vec<RankRange>; 2], u32>,
}

pub struct Group {
    pub stored: schema::Group,
    /// The world ranks of those whom a member can address.
    peers: Vec<i32>,
}

impl Definitions {
    pub fn module(&mut self, path: &[u8]) -> u32 {
        let key = (path.to_vec(), build_id(path).unwrap_or_default());
        *self.module_ids.entry(key).or_insert_with_key(|(path, build_id)| {
            self.modules.push(Module { path: path.clone(), build_id: build_id.clone() });
            self.modules.len() as u32 - 1
        })
    }

    /// `None` if there is no such function.
    pub fn site(&mut self, function: FunctionId, code: Code) -> Option<u32> {
        let &(name, category) = FUNCTIONS.get(usize::from(function.0))?;
        Some(*self.site_ids.entry((function, code)).or_insert_with(|| {
            self.sites.push(Site { function: name.into(), category: category.into(), code });
            self.sites.len() as u32 - 1
        }))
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
    #[inline(always)]
    pub fn world_rank(&self, group: u32, rank: i32) -> i32 {
        match self.groups[group as usize].peers.get(rank as usize) {
            Some(world_rank) => *world_rank,
            None if rank == ANY => ANY,
            None => UNKNOWN,
        }
    }
}

fn build_id(path: &[u8]) -> Option<Vec<u8>> {
    let file = ReadCache::new(std::fs::File::open(OsStr::from_bytes(path)).ok()?);
    Some(object::File::parse(&file).ok()?.build_id().ok()??.to_vec())
}

//! The file of global definitions, and the anchor.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, Read};
use std::path::Path;

use indexmap::IndexSet;
use rexec_analysis::recording::Channel;
use rustc_hash::FxBuildHasher;

use super::communicators::Communicators;
use super::part::{Context, Location, Metric, Part, Region};
use super::schema::definition::*;
use super::schema::*;
use super::wire::{Appender, ChunkedFile, END, Fields, MIN_CHUNK, START};

/// The file that readers are given.
pub const ANCHOR_FILE: &str = "traces.otf2";
pub const DEFINITIONS_FILE: &str = "traces.def";
const CREATOR: &str = "rexec ";

/// What all processes have used. An index is a global id.
#[derive(Default)]
pub struct Tables {
    pub regions: IndexSet<Region>,
    pub contexts: IndexSet<Context>,
    pub metrics: IndexSet<Metric>,
}

pub struct Archive<'a> {
    pub name: &'a str,
    /// Each is a location group.
    pub parts: &'a [Part],
    pub tables: &'a Tables,
    /// Absent without MPI.
    pub communicators: Option<&'a Communicators>,
    pub chunk_size: usize,
}

/// Each with its id, and the index of its part. As in Score-P, a main thread's id is that index,
/// which ViTE relies on for its arrows.
pub fn locations(parts: &[Part]) -> impl Iterator<Item = (u64, usize, &Location)> {
    parts.iter().enumerate().flat_map(|(index, part)| {
        (0..).zip(&part.locations).map(move |(number, it)| (number << 32 | index as u64, index, it))
    })
}

struct Writer {
    file: ChunkedFile,
    strings: IndexSet<String>,
    count: u64,
}

impl Writer {
    fn add(&mut self, id: u8, fill: impl FnOnce(&mut Fields) -> &mut Fields) {
        self.count += 1;
        self.file.definition(id, fill);
    }

    /// Defines it if it is new.
    fn string(&mut self, text: &str) -> u32 {
        let (id, is_new) = self.strings.insert_full(text.into());
        if is_new {
            self.add(STRING, |it| it.u32(id as u32).text(text));
        }
        id as u32
    }

    fn system(&mut self, name: &str, parts: &[Part]) {
        let hosts = IndexSet::<&str>::from_iter(parts.iter().map(|part| part.host.as_str()));
        let nodes = hosts.iter().map(|host| (*host, "node", 0));
        for ((name, class, parent), id) in
            [(name, "machine", UNDEFINED)].into_iter().chain(nodes).zip(0..)
        {
            let [name, class] = [name, class].map(|it| self.string(it));
            self.add(SYSTEM_TREE_NODE, |it| it.u32(id).u32(name).u32(class).u32(parent));
        }
        for (part, id) in parts.iter().zip(0..) {
            let name = self.string(&match part.number {
                0 => format!("rank {}", part.rank),
                number => format!("rank {}.{number}", part.rank),
            });
            let node = hosts.get_index_of(&*part.host).map_or(0, |index| index as u32 + 1);
            self.add(LOCATION_GROUP, |it| {
                it.u32(id).u32(name).bytes(&[LOCATION_GROUP_PROCESS]).u32(node)
            });
        }
        for (id, group, location) in locations(parts) {
            let name = self.string(&location.name);
            let kind = if location.is_stream { LOCATION_GPU } else { LOCATION_CPU_THREAD };
            self.add(LOCATION, |it| {
                it.u64(id).u32(name).bytes(&[kind]).u64(location.events).u32(group as u32)
            });
        }
    }

    fn code(&mut self, tables: &Tables, sample_period_ns: u64) {
        let empty = self.string("");
        for (region, id) in tables.regions.iter().zip(0..) {
            let name = self.string(&region.name);
            // Scalasca knows MPI's functions by this, and not by their paradigm.
            let file = if region.paradigm == paradigm::MPI { "MPI" } else { &region.file };
            let file = if file.is_empty() { UNDEFINED } else { self.string(file) };
            self.add(REGION, |it| {
                it.u32(id).u32(name).u32(empty).bytes(&[0]).u32(file).u32(region.line).u32(0);
                it.u32(name).bytes(&[region.role, region.paradigm]).u32(0)
            });
        }
        for (&Context { region, parent }, id) in tables.contexts.iter().zip(0..) {
            let parent = parent.unwrap_or(UNDEFINED);
            self.add(CALLING_CONTEXT, |it| it.u32(id).u32(region).u32(UNDEFINED).u32(parent));
        }
        if !tables.contexts.is_empty() {
            let (name, mode) = (self.string("sampler"), [INTERRUPT_BY_TIME, BASE_DECIMAL]);
            self.add(INTERRUPT_GENERATOR, |it| {
                it.u32(0).u32(name).bytes(&mode).u64(-9i64 as u64).u64(sample_period_ns)
            });
        }
    }

    fn metrics(&mut self, metrics: &IndexSet<Metric>) {
        for (Metric { name, unit, mode, value_type }, id) in metrics.iter().zip(0..) {
            let [name, unit] = [name, unit].map(|it| self.string(it));
            let kind = [metric::TYPE_OTHER, *mode, *value_type, BASE_DECIMAL];
            self.add(METRIC_MEMBER, |it| {
                it.u32(id).u32(name).u32(name).bytes(&kind).u64(0).u32(unit)
            });
        }
        for id in 0..metrics.len() as u32 {
            let kind = [metric::ASYNCHRONOUS, metric::RECORDER_CPU];
            self.add(METRIC_CLASS, |it| it.u32(id).bytes(&[1]).u32(id).bytes(&kind));
        }
    }

    fn group(&mut self, id: u32, [old_type, new_type]: [u8; 2], members: &[u64]) {
        let name = self.string("");
        self.add(GROUP, |it| {
            it.u32(id).u32(name).bytes(&[old_type]).u32(members.len() as u32);
            let listed = members.iter().fold(it, |it, member| it.u64(*member));
            listed.bytes(&[new_type, paradigm::MPI]).u32(0)
        });
    }

    /// Group 0 lists each rank's main thread, and the others' members are places in that list.
    fn communicators(&mut self, communicators: &Communicators) {
        let world = &communicators.groups[0];
        self.group(0, GROUP_COMM_LOCATIONS, &Vec::from_iter(0..world.ranks.len() as u64));
        for (group, id) in communicators.groups.iter().zip(1..) {
            let places = group.ranks.iter().filter_map(|rank| world.place_of(*rank));
            self.group(id, GROUP_COMM_GROUP, &Vec::from_iter(places.map(u64::from)));
        }
        for (&(name, group), id) in communicators.all.iter().zip(0..) {
            let name = self.string(&match name {
                Channel::WORLD => "MPI_COMM_WORLD".into(),
                Channel::SELF => "MPI_COMM_SELF".into(),
                hash => format!("communicator {hash:016x}"),
            });
            self.add(COMM, |it| it.u32(id).u32(name).u32(group + 1).u32(UNDEFINED));
        }
    }
}

impl Archive<'_> {
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let file = ChunkedFile::new(folder.join(DEFINITIONS_FILE), self.chunk_size);
        let mut writer = Writer { file, strings: IndexSet::new(), count: 0 };
        let spans = || self.parts.iter().flat_map(|part| &part.locations).map(|it| &it.span);
        let first = spans().map(|span| span.start).min().unwrap_or(0);
        let last = spans().map(|span| span.end).max().unwrap_or(0);
        writer.add(CLOCK_PROPERTIES, |it| {
            it.u64(1_000_000_000).u64(first).u64((last - first).saturating_add(1))
        });
        if self.communicators.is_some() {
            let name = writer.string("MPI");
            writer.add(PARADIGM, |it| {
                it.bytes(&[paradigm::MPI]).u32(name).bytes(&[paradigm::CLASS_PROCESS])
            });
        }
        writer.system(self.name, self.parts);
        writer
            .code(self.tables, self.parts.iter().map(|it| it.sample_period_ns).max().unwrap_or(0));
        writer.metrics(&self.tables.metrics);
        self.communicators.inspect(|it| writer.communicators(it));
        writer.file.finish()?;

        // The formats of the anchor and the trace, then OTF2's version, and plain, uncompressed files.
        let (mut anchor, versions, substrate) = (Fields::default(), [3, 2, 2, 3, 0], [1, 1]);
        anchor.bytes(&START).text("OTF2").bytes(&versions);
        anchor.plain(MIN_CHUNK as u64).plain(self.chunk_size as u64).bytes(&substrate);
        anchor.plain(spans().count() as u64).plain(writer.count);
        anchor.text("").text(&format!("{CREATOR}{}", env!("CARGO_PKG_VERSION"))).text(self.name);
        anchor.bytes(&1u32.to_le_bytes()).text("OTF2::MPI_COMMUNICATION_COMPLETE").text("true");
        // Its id, and no snapshots or thumbnails.
        anchor.plain(FxBuildHasher.hash_one((self.name, first, last))).plain(0).bytes(&END);
        let mut file = Appender::new(folder.join(ANCHOR_FILE));
        file.append(&anchor.0);
        file.finish()
    }
}

/// Score-P's and TAU's archives have the same names.
pub fn is_own_anchor(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = || File::open(path)?.take(100).read_to_end(&mut start);
    path.is_file().then(read).is_some_and(|it: io::Result<_>| it.is_ok())
        && String::from_utf8_lossy(&start).contains(&format!("\0{CREATOR}"))
}

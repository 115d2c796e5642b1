//! Making one archive of the shards' parts.

use std::fs::{self, File};
use std::hash::Hash;
use std::io::{self, BufReader};
use std::mem::take;
use std::path::Path;

use indexmap::IndexSet;
use rexec_analysis::{Progress, parallel};

use super::communicators::Communicators;
use super::definitions::{Archive, Tables, locations};
use super::mending::Mender;
use super::part::{self, Context, Part, Region};
use super::schema::{definition, mapping, paradigm, role};
use super::wire::{ChunkedFile, MAX_CHUNK, MIN_CHUNK};

/// Of the folder with two files for each location.
pub const LOCATIONS_FOLDER: &str = "traces";

/// For each kind of definition: the global id for each of a process's own.
type Mappings = Vec<(u8, Vec<u32>)>;

fn intern<T: Eq + Hash>(table: &mut IndexSet<T>, item: T) -> u32 {
    table.insert_full(item).0 as u32
}

/// Moves the part's definitions into `tables`, as all ranks have much the same.
fn unify(part: &mut Part, tables: &mut Tables) -> Mappings {
    let regions = take(&mut part.regions).into_iter().map(|it| intern(&mut tables.regions, it));
    let metrics = take(&mut part.metrics).into_iter().map(|it| intern(&mut tables.metrics, it));
    let (regions, metrics, mut contexts) = (Vec::from_iter(regions), metrics.collect(), Vec::new());
    for Context { region, parent } in take(&mut part.contexts) {
        let (region, parent) = (regions[region as usize], parent.map(|it| contexts[it as usize]));
        contexts.push(intern(&mut tables.contexts, Context { region, parent }));
    }
    vec![
        (mapping::REGION, regions),
        (mapping::METRIC, metrics),
        (mapping::CALLING_CONTEXT, contexts),
    ]
}

/// The ranks' main processes come first, so that in a whole job a location group's id is its rank.
fn read_parts(
    folder: &Path,
    shards: u32,
    tables: &mut Tables,
) -> io::Result<(Vec<Part>, Vec<Mappings>)> {
    let mut all = Vec::new();
    for shard in 0..shards {
        let file = BufReader::new(File::open(part::list_file(folder, shard))?);
        for part in serde_json::Deserializer::from_reader(file).into_iter() {
            let mut part: Part = part?;
            let mappings = unify(&mut part, tables);
            all.push((part, mappings));
        }
    }
    all.sort_by_key(|(part, _)| (part.number > 0, part.rank, part.number));
    Ok(all.into_iter().unzip())
}

/// A list of ids is one record, and no record may cross a chunk.
fn chunk_size(longest_list: usize) -> io::Result<usize> {
    let size = (5 * longest_list + 100).next_power_of_two().max(MIN_CHUNK);
    let too_many =
        || io::Error::other(format!("OTF2 cannot list {longest_list} ranks or contexts"));
    Some(size).filter(|size| *size <= MAX_CHUNK).ok_or_else(too_many)
}

fn write_mappings(path: &Path, mappings: &Mappings, chunk_size: usize) -> io::Result<()> {
    let mut file = ChunkedFile::new(path.into(), chunk_size);
    for (kind, ids) in mappings.iter().filter(|(_, ids)| !ids.is_empty()) {
        file.definition(definition::MAPPING_TABLE, |it| {
            it.bytes(&[*kind]).u64(ids.len() as u64).bytes(&[mapping::DENSE]);
            ids.iter().fold(it, |it, id| it.u32(*id))
        });
    }
    file.finish().map(drop)
}

/// Returns how many sends, receives and collectives are left out.
pub fn join(name: &str, folder: &Path, shards: u32, progress: Progress) -> io::Result<usize> {
    let (source, target) = (folder.join(part::FOLDER), folder.join(LOCATIONS_FOLDER));
    let mut tables = Tables::default();
    let (mut parts, mut mappings) = read_parts(&source, shards, &mut tables)?;
    let (communicators, uses_mpi) = (Communicators::of(&parts), parts.iter().any(|it| it.uses_mpi));
    for (mappings, ids) in mappings.iter_mut().zip(&communicators.ids) {
        mappings.push((mapping::COMM, ids.clone()));
    }
    // Scalasca looks for these even in a run that never came to them.
    for name in ["MPI_Init", "MPI_Finalize"].into_iter().filter(|_| uses_mpi) {
        let (name, role, paradigm) = (name.into(), role::FUNCTION, paradigm::MPI);
        tables.regions.insert(Region { name, role, paradigm, ..Region::default() });
    }
    let lengths = mappings.iter().flatten().map(|(_, ids)| ids.len());
    let chunk_size = chunk_size(lengths.fold(parts.len(), usize::max))?;

    fs::create_dir(&target)?;
    let mender = Mender::new(&source, &parts, &communicators, progress)?;
    let places = Vec::from_iter(locations(&parts));
    let deliver = |index: usize, progress: Progress| {
        let (id, part, location) = places[index];
        write_mappings(&target.join(format!("{id}.def")), &mappings[part], chunk_size)?;
        mender.deliver(part, location, &target.join(format!("{id}.evt")), progress)
    };
    let mut results = Vec::new();
    parallel::try_each("joining the archive", places.len(), progress, deliver, |result| {
        result.map(|it| results.push(it))
    })?;
    let locations = parts.iter_mut().flat_map(|part| &mut part.locations);
    locations.zip(&results).for_each(|(location, (events, _))| location.events = *events);

    let communicators = uses_mpi.then_some(&communicators);
    Archive { name, parts: &parts, tables: &tables, communicators, chunk_size }.write(folder)?;
    fs::remove_dir_all(source)?;
    Ok(parts.iter().map(|it| it.left_out).chain(results.iter().map(|it| it.1)).sum())
}

//! Symbolizing: names, files and lines for addresses.
//!
//! Each build is read once for the whole job, and the names are kept with it.

pub mod debug_file;
mod debuginfod;
mod module;
mod tail_calls;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rexec_record::build_id;
use rexec_record::stored::block::Kind;
use rexec_record::stored::schema::{BuildSymbols, Line, Module, Symbol, Symbols};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::module::demangle;
use super::names::{Mention, Names};
use super::{Category, Code, Job, RankRecording, SYMBOLS_FILE, checkpoint};
use crate::Progress;

/// By build id, and then by offset.
type Known = BTreeMap<Vec<u8>, BTreeMap<u64, Arc<Symbol>>>;

/// Where to look for the files that have the names.
#[derive(Clone, Copy, Default)]
pub struct Search<'a> {
    /// Where separate debug files are, besides the system's own folder.
    pub debug_folders: &'a [PathBuf],
    /// Modules that may no longer be at their paths.
    pub open_files: &'a [File],
    /// How long debug files may take to come from debuginfod's servers, if the user has named any.
    pub download_time: Duration,
}

/// What the search came to.
#[derive(Default)]
pub struct Outcome {
    /// The new content of the run's symbols file, if it has grown.
    pub to_store: Option<Vec<u8>>,
    /// Modules that have been changed or removed since they ran.
    pub unreadable: BTreeSet<PathBuf>,
}

/// Names threads' routines and the like from symbol tables alone, which is quick enough for every
/// rank to do.
pub fn name_routines(job: &mut Job) {
    let routines = |recording: &RankRecording| {
        let sites = recording.sites.iter();
        let is_wanted = |it: Category| it.is_named_by_code() || it.is_openmp();
        sites.filter(|site| is_wanted(site.category)).map(|site| site.instruction).collect()
    };
    let mut known = Known::new();
    for (module, offsets) in wanted(job, &known, routines) {
        if let Some(path) = path_to(module, &[]) {
            add(&mut known, module, module::from_symbol_tables(&path, None, &offsets));
        }
    }
    attach_all(job, &known);
}

/// Names all code, from what `run` has stored and, for the rest, from the modules themselves.
pub fn name_all(job: &mut Job, run: &Path, search: Search, progress: Progress) -> Outcome {
    let (mut known, mut outcome) = (load(run), Outcome::default());
    let open: Vec<_> = search.open_files.iter().map(|file| (build_id::of(file), file)).collect();
    let mut has_grown = false;
    if debuginfod::is_wanted() {
        fetch_debug_files(job, &mut known, &open, search, progress);
    }
    if wanted(job, &known, all_code).iter().any(|(module, _)| path_to(module, &open).is_none()) {
        for (build_id, symbols) in job.recordings.iter().flat_map(|it| load(&it.folder)) {
            known.entry(build_id).or_default().extend(symbols);
            has_grown = true;
        }
    }
    for (module, offsets) in wanted(job, &known, all_code) {
        let ran_at = ran_at(module);
        match path_to(module, &open) {
            Some(path) => {
                add(&mut known, module, module::resolve(&path, ran_at, &offsets, search, progress));
                has_grown = true;
            }
            None => outcome.unreadable.extend(ran_at.is_absolute().then(|| ran_at.into())),
        }
    }
    attach_all(job, &known);
    outcome.to_store = has_grown.then(|| pack(known)).flatten();
    outcome
}

/// The content of a symbols file for a rank's own folder, with the names in those of its `open_files`
/// that have been deleted. No other rank can read them.
pub fn name_deleted(job: &Job, search: Search, progress: Progress) -> Option<Vec<u8>> {
    let deleted =
        search.open_files.iter().filter(|it| it.metadata().is_ok_and(|it| it.nlink() == 0));
    let open = Some(Vec::from_iter(deleted.map(|file| (build_id::of(file), file))));
    let (open, mut known) = (open.filter(|it| !it.is_empty())?, Known::new());
    for (module, offsets) in wanted(job, &known, all_code) {
        if let Some(path) = path_to(module, &open).filter(|_| path_to(module, &[]).is_none()) {
            add(
                &mut known,
                module,
                module::resolve(&path, ran_at(module), &offsets, search, progress),
            );
        }
    }
    if known.is_empty() { None } else { pack(known) }
}

fn ran_at(module: &Module) -> &Path {
    Path::new(OsStr::from_bytes(&module.path))
}

/// For the builds that have no lines yet. Those that get a debug file are named anew.
fn fetch_debug_files(
    job: &Job,
    known: &mut Known,
    open: &[(Option<Vec<u8>>, &File)],
    search: Search,
    progress: Progress,
) {
    let mut modules = wanted(job, &Known::new(), all_code);
    modules.retain(|(module, _)| {
        let symbols = known.get(&module.build_id).into_iter().flat_map(BTreeMap::values);
        symbols.flat_map(|it| &it.lines).all(|line| line.file.is_empty())
    });
    let with_path = |(module, _)| Some((module, path_to(module, open)?));
    let readable = Vec::from_iter(modules.into_iter().filter_map(with_path));
    let lacking = readable.iter().filter(|(module, path)| {
        debug_file::has_build_id(path)
            && debug_file::find(path, ran_at(module), search.debug_folders).is_none()
    });
    let build_ids = Vec::from_iter(lacking.map(|(module, _)| &*module.build_id));
    debuginfod::fetch(&build_ids, search.download_time, progress);
    for (module, _) in readable.iter().filter(|(it, _)| debuginfod::cached(&it.build_id).is_some())
    {
        known.remove(&module.build_id);
    }
}

fn all_code(recording: &RankRecording) -> Vec<Code> {
    let sites =
        recording.sites.iter().flat_map(|it| it.callers.iter().copied().chain([it.instruction]));
    sites.chain(recording.frames.iter().map(|frame| frame.code)).collect()
}

/// One module of each build, with the sorted offsets that are not known yet.
fn wanted<'a>(
    job: &'a Job,
    known: &Known,
    code_in: impl Fn(&RankRecording) -> Vec<Code>,
) -> Vec<(&'a Module, Vec<u64>)> {
    let mut wanted = BTreeMap::<&[u8], (&Module, BTreeSet<u64>)>::new();
    for recording in &job.recordings {
        for code in code_in(recording) {
            let Some(module) = recording.module(code).filter(|module| !module.is_rexec()) else {
                continue;
            };
            if !known.get(&module.build_id).is_some_and(|known| known.contains_key(&code.offset)) {
                let key = if module.build_id.is_empty() { &module.path } else { &module.build_id };
                wanted.entry(key).or_insert((module, BTreeSet::new())).1.insert(code.offset);
            }
        }
    }
    wanted.into_values().map(|(module, offsets)| (module, Vec::from_iter(offsets))).collect()
}

/// A path to the very build that ran.
fn path_to(module: &Module, open: &[(Option<Vec<u8>>, &File)]) -> Option<PathBuf> {
    let path = ran_at(module);
    let wanted = Some(&module.build_id);
    if path.is_file() && File::open(path).is_ok_and(|file| build_id::of(&file).as_ref() == wanted) {
        return Some(path.into());
    }
    let (_, file) = open.iter().find(|(id, _)| id.as_ref() == wanted)?;
    Some(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
}

fn add(known: &mut Known, module: &Module, symbols: Vec<Symbol>) {
    let symbols = symbols.into_iter().map(|symbol| (symbol.offset, Arc::new(symbol)));
    known.entry(module.build_id.clone()).or_default().extend(symbols);
}

fn attach_all(job: &mut Job, known: &Known) {
    let mut mentions = FxHashSet::default();
    for symbols in known.values() {
        let mut homes = FxHashMap::<u64, &str>::default();
        for symbol in symbols.values() {
            let file = symbol.lines.first().map_or("", |line| &line.file);
            let home = homes.entry(symbol.function_offset).or_default();
            *home = if home.is_empty() { file } else { home };
        }
        for Symbol { function_offset, lines, declared, .. } in symbols.values().map(|it| &**it) {
            mentions.extend(lines.iter().enumerate().map(|(depth, line)| {
                let home = if depth == 0 { homes[function_offset] } else { &line.file };
                Mention {
                    symbol: &line.function,
                    file: &line.file,
                    home,
                    declared,
                    is_script: false,
                }
            }));
        }
    }
    let scripts = job.recordings.iter().flat_map(|it| &it.checkpoint.stacks.scripts);
    mentions.extend(scripts.map(|Line { function: symbol, file, .. }| Mention {
        symbol,
        file,
        home: file,
        declared: "",
        is_script: true,
    }));
    let generated = job.recordings.iter().flat_map(|it| it.generated.values());
    mentions.extend(generated.map(|Line { function: symbol, file, .. }| Mention {
        symbol,
        file,
        home: file,
        declared: "",
        is_script: !symbol.contains('('),
    }));
    let names = Arc::new(Names::of(&mentions));
    for recording in &mut job.recordings {
        recording.names = names.clone();
        attach(recording, known);
    }
}

fn attach(recording: &mut RankRecording, known: &Known) {
    let sites = recording.sites.iter();
    let mains: Vec<_> =
        sites.filter(|site| site.category == Category::Main).map(|site| site.code).collect();
    let symbol_of = |code: Code| {
        let symbol = known.get(&recording.module(code)?.build_id)?.get(&code.offset)?;
        // Even a stripped program has told where its `main` is.
        if symbol.lines.is_empty()
            && mains.contains(&Code { offset: symbol.function_offset, ..code })
        {
            let lines = vec![Line { function: "main".into(), ..Line::default() }];
            return Some((code, Arc::new(Symbol { lines, ..Symbol::clone(symbol) })));
        }
        Some((code, symbol.clone()))
    };
    let mut symbols: FxHashMap<_, _> =
        all_code(recording).into_iter().filter_map(symbol_of).collect();
    let callees =
        symbols.iter().filter_map(|(code, it)| Some(Code { offset: it.callee_offset?, ..*code }));
    symbols.extend(Vec::from_iter(callees.filter_map(symbol_of)));
    recording.symbols = symbols;
    recording.tail_callers = tail_calls::find(recording);
}

fn load(run: &Path) -> Known {
    let stored: Symbols =
        checkpoint::load(&run.join(SYMBOLS_FILE), Kind::Symbols).unwrap_or_default();
    let mut known = Known::new();
    for BuildSymbols { build_id, symbols } in stored.builds {
        add(&mut known, &Module { build_id, ..Module::default() }, symbols);
    }
    known
}

fn pack(known: Known) -> Option<Vec<u8>> {
    let build = |(build_id, symbols): (_, BTreeMap<_, _>)| BuildSymbols {
        build_id,
        symbols: symbols.into_values().map(Arc::unwrap_or_clone).collect(),
    };
    let symbols = Symbols { builds: known.into_iter().map(build).collect() };
    checkpoint::pack(&symbols, Kind::Symbols).ok()
}

//! Finding the file that holds a module's debug information, where gdb would look.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Cursor;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection, ReadCache};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";
const MAX_EMBEDDED_BYTES: usize = 256 << 20;

#[derive(Default)]
struct Links {
    has_debug_info: bool,
    build_id: Option<Vec<u8>>,
    debug_link: Option<PathBuf>,
    /// The file that `dwz` moved shared entries to.
    supplement: Option<PathBuf>,
}

fn links_in(path: &Path) -> Option<Links> {
    let content = ReadCache::new(File::open(path.is_file().then_some(path)?).ok()?);
    let file = object::File::parse(&content).ok()?;
    let as_path = |name: &[u8]| PathBuf::from(OsStr::from_bytes(name));
    Some(Links {
        has_debug_info: file.has_debug_symbols(),
        build_id: file.build_id().ok().flatten().map(Into::into),
        debug_link: file.gnu_debuglink().ok().flatten().map(|(name, _)| as_path(name)),
        supplement: file.gnu_debugaltlink().ok().flatten().map(|(name, _)| as_path(name)),
    })
}

/// The files that hold a module's debug information.
pub struct DebugFile {
    /// The module itself, or its separate debug file.
    pub path: PathBuf,
    /// The file that `dwz` has moved shared entries to.
    pub supplement: Option<PathBuf>,
}

/// Searches `folders` and the usual places. `module` is a readable path to the file that ran as
/// `ran_at`.
pub fn find(module: &Path, ran_at: &Path, folders: &[PathBuf]) -> Option<DebugFile> {
    let own = links_in(module)?;
    let roots = || folders.iter().map(PathBuf::as_path).chain([Path::new(SYSTEM_FOLDER)]);
    let mut candidates = vec![module.to_owned()];
    if let Some((first, rest)) = own.build_id.as_ref().and_then(|id| id.split_first()) {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        candidates
            .extend(roots().map(|root| root.join(format!(".build-id/{first:02x}/{rest}.debug"))));
    }
    if let Some((name, beside)) = own.debug_link.as_ref().zip(ran_at.parent()) {
        let mirrored = beside.strip_prefix("/").unwrap_or(beside);
        candidates.extend([beside.join(name), beside.join(".debug").join(name)]);
        candidates
            .extend(roots().flat_map(|root| [root.join(name), root.join(mirrored).join(name)]));
    }
    candidates.extend(own.build_id.as_deref().and_then(super::debuginfod::cached));
    candidates.into_iter().find_map(|path| {
        let links =
            links_in(&path).filter(|it| it.has_debug_info && it.build_id == own.build_id)?;
        let supplement = links.supplement.map(|name| path.with_file_name("").join(name));
        Some(DebugFile { supplement: supplement.filter(|path| path.is_file()), path })
    })
}

pub(super) fn has_build_id(module: &Path) -> bool {
    links_in(module).is_some_and(|links| links.build_id.is_some())
}

/// The ELF file in `.gnu_debugdata`, which has the symbols that stripping has taken from `file`.
pub fn embedded<'a>(file: &impl Object<'a>) -> Option<Vec<u8>> {
    let mut packed = file.section_by_name(".gnu_debugdata")?.data().ok()?;
    // Only the pages that are written take memory.
    let mut unpacked = Cursor::new(
        vec![0; packed.len().saturating_mul(256).min(MAX_EMBEDDED_BYTES)].into_boxed_slice(),
    );
    lzma_rs::xz_decompress(&mut packed, &mut unpacked).ok()?;
    Some(unpacked.get_ref()[..unpacked.position() as usize].to_vec())
}

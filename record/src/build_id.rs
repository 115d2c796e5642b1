//! Telling one build of a module from another.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use object::{Object, ReadCache};

/// As [`crate::stored::schema::Module::build_id`] holds it.
pub fn of(file: &File) -> Option<Vec<u8>> {
    let content = ReadCache::new(file);
    if let Some(id) = object::File::parse(&content).ok()?.build_id().ok()? {
        return Some(id.into());
    }
    let metadata = file.metadata().ok()?;
    let stamp = [metadata.size() as i64, metadata.mtime(), metadata.mtime_nsec()];
    Some(stamp.into_iter().flat_map(i64::to_le_bytes).collect())
}

//! Telling a process how to instrument a module.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rexec_record::live::handshake::Client;
use rexec_record::live::patch::Patch;
use rexec_record::stored::schema::Instrumented;

use crate::procfs;

pub trait Patcher: Send + Sync {
    /// `file` is absent if it has been replaced, or cannot be read.
    fn patches(&self, path: &Path, file: Option<File>, is_executable: bool) -> Arc<[Patch]>;
    fn outcome(&self) -> Instrumented;
}

/// On a thread of its own, since a large library takes seconds.
pub fn answer(client: Client, code: u64, patcher: Option<Arc<dyn Patcher>>) -> Option<()> {
    let work = move || {
        let mut regions = procfs::code_regions(client.pid).into_iter();
        let region = regions.find(|it| it.addresses.contains(&code) && it.path.starts_with(b"/"));
        let patches = patcher.zip(region).map(|(patcher, region)| {
            let path = Path::new(OsStr::from_bytes(region.first_path()));
            patcher.patches(path, region.open(), region.executable().is_some())
        });
        client.send_patches(&patches.unwrap_or_default())
    };
    std::thread::Builder::new().name("rexec-patcher".into()).spawn(work).ok().map(drop)
}

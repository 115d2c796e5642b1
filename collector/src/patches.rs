//! Telling a process how to instrument a module, or an MPI that is linked into its executable.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rexec_record::live::handshake::Client;
use rexec_record::live::linked_mpi::LinkedMpi;
use rexec_record::live::patch::Patch;
use rexec_record::stored::schema::Instrumented;

use crate::procfs::{self, Region};

pub trait Patcher: Send + Sync {
    /// `file` is absent if it has been replaced, or cannot be read.
    fn patches(&self, path: &Path, file: Option<File>, is_executable: bool) -> Arc<[Patch]>;
    fn outcome(&self) -> Instrumented;
}

/// Reads an executable.
pub type FindMpi = fn(File) -> LinkedMpi;

/// On a thread of its own, since a large module takes seconds.
fn answer<R>(
    client: Client,
    code: u64,
    send: impl FnOnce(Client, Option<Region>) -> R + Send + 'static,
) -> Option<()> {
    let work = move || {
        let mut regions = procfs::code_regions(client.pid).into_iter();
        let region = regions.find(|it| it.addresses.contains(&code) && it.path.starts_with(b"/"));
        send(client, region);
    };
    std::thread::Builder::new().name("rexec-patcher".into()).spawn(work).ok().map(drop)
}

pub fn send_patches(
    client: Client,
    code: u64,
    is_executable: bool,
    patcher: Option<Arc<dyn Patcher>>,
) -> Option<()> {
    answer(client, code, move |client, region| {
        let patches = patcher.zip(region).map(|(patcher, region)| {
            let path = Path::new(OsStr::from_bytes(region.first_path()));
            patcher.patches(path, region.open(), is_executable)
        });
        client.send_list(&patches.unwrap_or_default())
    })
}

/// The process gets no lists if its executable cannot be opened.
pub fn send_linked_mpi(client: Client, code: u64, find: FindMpi) -> Option<()> {
    answer(client, code, move |client, region| {
        let LinkedMpi { symbols, stretches, patches } = find(region?.open()?);
        client.send_list(&symbols).ok()?;
        client.send_list(&stretches).ok()?;
        client.send_list(&patches).ok()
    })
}

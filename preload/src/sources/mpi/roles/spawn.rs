//! Roles for `MPI_Comm_spawn`, which put rexec in front of the new ranks' programs.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use rexec_record::clock::monotonic_ns;
use rexec_record::live::{SPAWN_VARIABLE, SPAWNED_FLAG};
use rustix::fs::{Access, access};

use super::communicator::meet_other_world;
use crate::recorder::thread;
use crate::sources::mpi::call::{Call, Epilogue};
use crate::sources::mpi::word::Word;
use crate::sys::read_variable;

/// The paths of rexec and of the run.
static PATHS: OnceLock<Option<[CString; 2]>> = OnceLock::new();

fn paths() -> Option<&'static [CString; 2]> {
    let read = || {
        let mut lines =
            read_variable(SPAWN_VARIABLE)?.splitn(2, |it| *it == b'\n').map(CString::new);
        Some([lines.next()?.ok()?, lines.next()?.ok()?])
    };
    PATHS.get_or_init(read).as_ref()
}

/// A spawn that fails must go on failing in the same way, and one that has rexec needs no second.
unsafe fn can_wrap(command: Word) -> bool {
    let name =
        Vec::from_iter((0..).map(|index| command.read::<u8>(index)).take_while(|it| *it != 0));
    let path = Path::new(OsStr::from_bytes(&name));
    let folders = std::env::var_os("PATH").filter(|_| !name.contains(&b'/')).unwrap_or_default();
    let mut places =
        std::env::split_paths(&folders).map(|folder| folder.join(path)).chain([path.into()]);
    !path.ends_with("rexec")
        && !path.ends_with("tau_exec")
        && places.any(|it| it.is_file() && access(it, Access::EXEC_OK).is_ok())
}

/// What is passed in place of the program's arguments.
struct Wrapped {
    _token: CString,
    commands: Vec<u64>,
    argvs: Vec<u64>,
    _arguments: Vec<Vec<u64>>,
}

/// `programs` are each one's command, arguments and number of ranks. `None` if they stay as they
/// are.
unsafe fn wrap(
    call: &Call,
    programs: impl Iterator<Item = (Word, Word, u32)> + Clone,
    root: Word,
    comm: u64,
) -> Option<Wrapped> {
    let ([rexec, run], abi) = (paths()?, call.abi);
    let is_root = comm != abi.comm_null && call.ask(|abi| abi.rank(comm)) == root.int();
    if !is_root || !programs.clone().all(|(command, ..)| can_wrap(command)) {
        return None;
    }
    let token = monotonic_ns().rotate_left(24) ^ u64::from(std::process::id());
    let count = programs.clone().map(|(.., count)| count).fold(0, u32::saturating_add);
    call.note(record!(Spawning { comm, token, count }));
    call.publish();
    // The collector must have made room for them before they start.
    if !thread::existing()?.drain() {
        return None;
    }
    let token = CString::new(token.to_string()).ok()?;
    let arguments = Vec::from_iter(programs.map(|(command, argv, _)| {
        let own = [SPAWNED_FLAG, run, &token].map(|it| it.as_ptr() as u64);
        let theirs = (0..).map(|index| argv.read::<u64>(index)).take_while(|it| *it != 0);
        Vec::from_iter(own.into_iter().chain([command.0]).chain(theirs).chain([0]))
    }));
    let (commands, argvs) =
        arguments.iter().map(|it| (rexec.as_ptr() as u64, it.as_ptr() as u64)).unzip();
    Some(Wrapped { _token: token, commands, argvs, _arguments: arguments })
}

unsafe fn connect(wrapped: Option<Wrapped>, comm: u64, created: Word) -> impl Epilogue + use<> {
    move |call: &Call| {
        drop(wrapped);
        meet_other_world(call, Some(comm), created);
    }
}

pub unsafe fn spawn(
    call: &Call,
    command: &mut Word,
    argv: &mut Word,
    count: Word,
    root: Word,
    comm: Word,
    created: Word,
) -> impl Epilogue + use<> {
    let comm = call.abi.handle(comm);
    let wrapped = wrap(call, [(*command, *argv, count.length() as u32)].into_iter(), root, comm);
    if let Some(wrapped) = &wrapped {
        (*command, *argv) = (Word(wrapped.commands[0]), Word(wrapped.argvs[0]));
    }
    connect(wrapped, comm, created)
}

pub unsafe fn spawn_multiple(
    call: &Call,
    programs: Word,
    commands: &mut Word,
    argvs: &mut Word,
    counts: Word,
    root: Word,
    comm: Word,
    created: Word,
) -> impl Epilogue + use<> {
    let (comm, given) = (call.abi.handle(comm), [*commands, *argvs]);
    let program =
        |index| (Word(given[0].read(index)), Word(given[1].read(index)), counts.read(index));
    let wrapped = wrap(call, (0..programs.length()).map(program), root, comm);
    if let Some(wrapped) = &wrapped {
        [*commands, *argvs] =
            [&wrapped.commands, &wrapped.argvs].map(|it| Word(it.as_ptr() as u64));
    }
    connect(wrapped, comm, created)
}

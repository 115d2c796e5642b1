//! The thread that gives processes their shared memory, and notices the launched one's death.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use rexec_record::clock::Clock;
use rexec_record::live::handshake::{AttachReply, Client, Memory, Request};
use rexec_record::live::{Chunk, Mapping, Phase, RecorderConfig};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::config::{Config, RankIn};
use crate::exit_status;
use crate::handle::Handle;
use crate::patches::{self, FindMpi, Patcher};
use crate::process::Newcomer;
use crate::procfs::{self, Environment, Identity, Region};

/// Untouched slots cost only address space.
const FIRST_SLOTS: u32 = 2;
const LATER_SLOTS: u32 = 16;
/// Twice what the deepest stack takes.
const SIGNAL_WORDS: u32 = 16 << 10;
const MIN_WORDS: u32 = 32;

pub struct Arrival {
    pub identity: Identity,
    /// Absent when a known process only needed more slots.
    pub newcomer: Option<Newcomer>,
    pub chunk: Chunk,
    pub mapping: Mapping,
}

pub struct Listener {
    control_file: OwnedFd,
    clock: Clock,
    recorder: RecorderConfig,
    launched_pid: u32,
    main_words: [u32; 2],
    rank_in: RankIn,
    patcher: Option<Arc<dyn Patcher>>,
    find_mpi: FindMpi,
    arrivals: Sender<Arrival>,
}

impl Listener {
    pub fn start(
        config: &Config,
        clock: Clock,
        listener: OwnedFd,
        control_file: OwnedFd,
        handle: Handle,
    ) -> io::Result<Receiver<Arrival>> {
        let (arrivals, receiver) = crossbeam_channel::unbounded();
        let &Config { recorder, launched_pid, rank_in, find_mpi, .. } = config;
        let main_words = config.ring_bytes.map(|bytes| (bytes / 8).max(MIN_WORDS));
        let patcher = config.patcher.clone();
        let answerer = Self {
            control_file,
            clock,
            recorder,
            launched_pid,
            main_words,
            rank_in,
            patcher,
            find_mpi,
            arrivals,
        };
        std::thread::Builder::new()
            .name("rexec-listener".into())
            .spawn(move || answerer.serve(&listener, &handle))?;
        Ok(receiver)
    }

    /// Goes on answering until the collector exits: others take a refused connection for its death.
    fn serve(&self, listener: &OwnedFd, handle: &Handle) {
        // Without a pidfd, as before Linux 5.3, the next tick finds the death.
        let mut launched = exit_status::pidfd(self.launched_pid);
        let identity = Identity::of(self.launched_pid);
        let mut clients = Vec::<Client>::new();
        loop {
            let files = clients.iter().map(|it| &it.connection).chain([listener]).chain(&launched);
            let mut watched: Vec<_> = files.map(|file| PollFd::new(file, PollFlags::IN)).collect();
            let _ = poll(&mut watched, None);
            let mut ready =
                Vec::from_iter(watched.iter().map(|it| !it.revents().is_empty())).into_iter();
            for client in clients.extract_if(.., |_| ready.next() == Some(true)) {
                self.answer(client);
            }
            let (has_connected, died) = (ready.next() == Some(true), ready.next() == Some(true));
            if died {
                if let Some((process, status)) =
                    identity.and_then(|it| Some((it, exit_status::of(it, launched.as_ref())?)))
                {
                    handle.set_launched_status(process, status);
                }
                handle.control().enter(Phase::Exiting);
                handle.control().ring_doorbell();
                launched = None;
            }
            match has_connected.then(|| Client::accept(listener)) {
                Some(Ok(client)) => clients.push(client),
                // The client stays queued, so trying again at once would spin.
                Some(Err(Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => {
                    std::thread::sleep(Duration::from_millis(100))
                }
                _ => {}
            }
        }
    }

    /// On failure the client goes on without rings, and counts what it cannot record.
    fn answer(&self, client: Client) -> Option<()> {
        let attaching = match client.read_request().ok()? {
            Request::Attach => true,
            Request::MoreSlots => false,
            Request::Patches { code, is_executable } => {
                return patches::send_patches(client, code, is_executable, self.patcher.clone());
            }
            Request::LinkedMpi { code } => {
                return patches::send_linked_mpi(client, code, self.find_mpi);
            }
        };
        let pid = client.pid;
        let identity = Identity::of(pid)?;
        let (chunk, mapping, file) = if attaching {
            Self::make_chunk(FIRST_SLOTS, self.main_words[0])?
        } else {
            Self::make_chunk(LATER_SLOTS, self.main_words[1])?
        };
        let regions = if attaching { procfs::code_regions(pid) } else { Vec::new() };
        let newcomer = attaching.then(|| Environment::of(pid)).map(|environment| Newcomer {
            time: self.clock.now(),
            rank: (self.rank_in)(&environment),
            metadata: procfs::process_metadata(pid)
                .into_iter()
                .chain(environment.metadata())
                .collect(),
            libraries: regions
                .iter()
                .filter(|it| it.may_vanish())
                .filter_map(Region::open)
                .collect(),
            regions,
            usage: procfs::usage(pid),
            pidfd: exit_status::pidfd(pid),
        });
        self.arrivals.send(Arrival { identity, newcomer, chunk, mapping }).ok()?;
        let reply = AttachReply {
            chunk,
            clock: self.clock,
            recorder: self.recorder,
            launched: pid == self.launched_pid,
        };
        client
            .send_reply(reply, Memory { control: self.control_file.as_fd(), chunk: file.as_fd() })
            .ok()
    }

    /// `ulimit -f` and `ulimit -v` apply, so it settles for fewer slots and then for smaller ones.
    fn make_chunk(mut slots: u32, main_words: u32) -> Option<(Chunk, Mapping, OwnedFd)> {
        let mut most_words = main_words.max(SIGNAL_WORDS);
        while most_words >= MIN_WORDS {
            let [main_words, signal_words] =
                [main_words, SIGNAL_WORDS].map(|words| words.min(most_words));
            let chunk = Chunk { slots, main_words, signal_words };
            match Mapping::create(chunk.bytes()) {
                Ok((mapping, file)) => return Some((chunk, mapping, file)),
                Err(_) if slots > 1 => slots /= 2,
                Err(_) => most_words /= 2,
            }
        }
        None
    }
}

//! How a process gets shared memory from its collector.
//!
//! The collector listens on an abstract Unix socket, named in the environment. A connection
//! carries one [`Request`] and one [`AttachReply`], with the descriptors of the control block and of a chunk
//! attached. Or it carries lists, such as one of patches: each is a count, and then its items.
//! Each end checks that the other runs as the same user.
//!
//! The client's side makes raw system calls and allocates nothing: it leaves `errno` alone, is no
//! cancellation point, and works in a signal handler.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use bytemuck::Pod;
use rustix::io::{self, Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout, socket_peercred};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use super::kinds;
use super::{Chunk, RecorderConfig};
use crate::clock::Clock;
use crate::sources::FUNCTIONS;

/// The variable that holds the socket's name.
pub const ADDRESS_VARIABLE: &std::ffi::CStr = c"REXEC_COLLECTOR";

/// How long either end waits for the other to make progress.
pub const TIMEOUT: Duration = Duration::from_secs(10);
/// What has happened is in a checkpoint this much later, in all but the largest jobs.
pub const CHECKPOINT_DELAY: Duration = Duration::from_millis(1400);

/// Keeps apart a `rexec` and a `librexec.so` from different builds. Raise the first number with
/// any change to [`super`].
const PROTOCOL: u32 = 10 << 24 | (kinds::ALL.end as u32) << 16 | FUNCTIONS.len() as u32;

/// What a process asks of its collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// From a process that has just been forked or exec'd.
    Attach,
    /// Another chunk, for more threads.
    MoreSlots,
    /// The list of a module's patches.
    Patches {
        /// An address in it.
        code: u64,
        /// Under an emulator, or as an argument of the loader, only the process knows this.
        is_executable: bool,
    },
    /// The lists of a [`LinkedMpi`](super::linked_mpi::LinkedMpi), for the executable.
    LinkedMpi {
        /// An address in it.
        code: u64,
    },
}

const ITEMS_PER_MESSAGE: usize = 16;
/// The collector may have a gigabyte of symbols and code to read.
const PATCH_TIMEOUT: Duration = Duration::from_secs(120);

/// The answer to [`Request::Attach`] and [`Request::MoreSlots`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttachReply {
    /// The shape of the new memory.
    pub chunk: Chunk,
    /// What records are to be stamped with.
    pub clock: Clock,
    /// What is to be recorded.
    pub recorder: RecorderConfig,
    /// The process is the one that rexec launched: its exit ends the recording.
    pub launched: bool,
}

/// The descriptors that come with an [`AttachReply`].
pub struct Memory<Fd> {
    /// Of the [`ControlBlock`](super::ControlBlock).
    pub control: Fd,
    /// Of the new [`Chunk`].
    pub chunk: Fd,
}

fn socket(flags: SocketFlags) -> io::Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC | flags, None)
}

/// Returns the other end's pid, having checked its user.
fn check_peer(connection: &OwnedFd) -> io::Result<u32> {
    let peer = socket_peercred(connection)?;
    if peer.uid != rustix::process::geteuid() {
        return Err(Errno::ACCESS);
    }
    set_socket_timeout(connection, Timeout::Recv, Some(TIMEOUT))?;
    Ok(peer.pid.as_raw_pid() as u32)
}

/// False only when it is certain that nothing listens at `address`.
pub fn may_be_listening(address: &[u8]) -> bool {
    let probe = || {
        net::connect(socket(SocketFlags::NONBLOCK)?, &SocketAddrUnix::new_abstract_name(address)?)
    };
    probe() != Err(Errno::CONNREFUSED)
}

fn send_request(address: &[u8], request: Request) -> io::Result<OwnedFd> {
    let (connection, address) =
        (socket(SocketFlags::empty())?, SocketAddrUnix::new_abstract_name(address)?);
    set_socket_timeout(&connection, Timeout::Send, Some(TIMEOUT))?;
    retry_on_intr(|| net::connect(&connection, &address))?;
    check_peer(&connection)?;
    let (kind, code) = match request {
        Request::Attach => (0, 0),
        Request::MoreSlots => (1, 0),
        Request::Patches { code, is_executable } => (2 + u64::from(is_executable), code),
        Request::LinkedMpi { code } => (4, code),
    };
    send(&connection, bytemuck::bytes_of(&[PROTOCOL.into(), kind, code]))?;
    Ok(connection)
}

fn send(connection: &OwnedFd, message: &[u8]) -> io::Result<()> {
    retry_on_intr(|| net::send(connection, message, SendFlags::NOSIGNAL)).map(drop)
}

fn receive(connection: &OwnedFd, message: &mut [u8]) -> io::Result<()> {
    let (bytes, _) = retry_on_intr(|| net::recv(connection, &mut *message, RecvFlags::empty()))?;
    if bytes == message.len() { Ok(()) } else { Err(Errno::PROTO) }
}

/// The lists that are on their way to a process.
pub struct Lists(OwnedFd);

impl Lists {
    /// `request` is one that is answered by lists.
    pub fn ask(address: &[u8], request: Request) -> io::Result<Self> {
        let connection = send_request(address, request)?;
        set_socket_timeout(&connection, Timeout::Recv, Some(PATCH_TIMEOUT))?;
        Ok(Self(connection))
    }

    /// The next one. `room` is asked for a place for so many items, unless there are none.
    pub fn receive<'a, T: Pod>(
        &self,
        room: impl FnOnce(usize) -> io::Result<&'a mut [T]>,
    ) -> io::Result<&'a mut [T]> {
        let mut count = 0;
        receive(&self.0, bytemuck::bytes_of_mut(&mut count))?;
        let items = if count == 0 { &mut [] } else { room(count)? };
        for message in items.chunks_mut(ITEMS_PER_MESSAGE) {
            receive(&self.0, bytemuck::cast_slice_mut(message))?;
        }
        Ok(items)
    }
}

/// Asks the collector at `address` for shared memory.
pub fn ask(address: &[u8], request: Request) -> io::Result<(AttachReply, Memory<OwnedFd>)> {
    let connection = send_request(address, request)?;
    let mut words = [[0; 4]; 11];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| {
        let reply = &mut [IoSliceMut::new(words.as_flattened_mut())];
        net::recvmsg(&connection, reply, &mut attached, RecvFlags::CMSG_CLOEXEC)
    })?;
    let Some(RecvAncillaryMessage::ScmRights(mut files)) = attached.drain().next() else {
        return Err(Errno::PROTO);
    };
    let (control, chunk) = files.next().zip(files.next()).ok_or(Errno::MFILE)?;
    let [slots, main_words, signal_words, counter, launched, recorder @ ..] =
        words.map(u32::from_ne_bytes);
    let reply = AttachReply {
        chunk: Chunk { slots, main_words, signal_words },
        clock: if counter != 0 { Clock::Counter } else { Clock::Monotonic },
        recorder: RecorderConfig::unpack(recorder),
        launched: launched != 0,
    };
    Ok((reply, Memory { control, chunk }))
}

/// Makes the collector's socket.
pub fn listen(address: &[u8]) -> io::Result<OwnedFd> {
    let listener = socket(SocketFlags::empty())?;
    net::bind(&listener, &SocketAddrUnix::new_abstract_name(address)?)?;
    net::listen(&listener, 4096)?;
    Ok(listener)
}

/// The collector's end of a connection.
pub struct Client {
    /// Readable once the request has come, or the process has gone.
    pub connection: OwnedFd,
    /// As the kernel tells it.
    pub pid: u32,
}

impl Client {
    /// Does not wait for the request, as the process may be stopped before it sends one.
    pub fn accept(listener: impl AsFd) -> io::Result<Self> {
        let connection = net::accept_with(listener, SocketFlags::CLOEXEC)?;
        Ok(Self { pid: check_peer(&connection)?, connection })
    }

    /// Fails for [`may_be_listening`], which hangs up without one, and for another build's.
    pub fn read_request(&self) -> io::Result<Request> {
        let mut words = [0u64; 3];
        receive(&self.connection, bytemuck::bytes_of_mut(&mut words))?;
        match words {
            [protocol, ..] if protocol != PROTOCOL.into() => Err(Errno::PROTO),
            [_, 0, _] => Ok(Request::Attach),
            [_, 1, _] => Ok(Request::MoreSlots),
            [_, kind @ (2 | 3), code] => Ok(Request::Patches { code, is_executable: kind == 3 }),
            [_, 4, code] => Ok(Request::LinkedMpi { code }),
            _ => Err(Errno::PROTO),
        }
    }

    /// Sends one of the [`Lists`].
    pub fn send_list<T: Pod>(&self, items: &[T]) -> io::Result<()> {
        send(&self.connection, bytemuck::bytes_of(&items.len()))?;
        let mut messages = items.chunks(ITEMS_PER_MESSAGE);
        messages.try_for_each(|message| send(&self.connection, bytemuck::cast_slice(message)))
    }

    /// Answers a request for memory.
    pub fn send_reply(self, reply: AttachReply, memory: Memory<BorrowedFd>) -> io::Result<()> {
        let Chunk { slots, main_words, signal_words } = reply.chunk;
        let counter = (reply.clock == Clock::Counter).into();
        let shape = [slots, main_words, signal_words, counter, reply.launched.into()];
        let words: Vec<_> =
            shape.into_iter().chain(reply.recorder.pack()).map(u32::to_ne_bytes).collect();
        let files = [memory.control, memory.chunk];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&files));
        let reply = [IoSlice::new(words.as_flattened())];
        retry_on_intr(|| net::sendmsg(&self.connection, &reply, &mut attached, SendFlags::NOSIGNAL))
            .map(drop)
    }
}

//! How a process gets shared memory from its collector.
//!
//! The collector listens on an abstract Unix socket, named in the environment. A connection
//! carries one [`Request`] and one [`AttachReply`], with the descriptors of the control block and of a chunk
//! attached. Or it carries a count of [`Patch`]es, and then those. Each end checks that the other
//! runs as the same user.
//!
//! The client's side makes raw system calls and allocates nothing: it leaves `errno` alone, is no
//! cancellation point, and works in a signal handler.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::io::{self, Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout, socket_peercred};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use super::kinds;
use super::patch::Patch;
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
const PROTOCOL: u32 = 9 << 24 | (kinds::ALL.end as u32) << 16 | FUNCTIONS.len() as u32;

/// What a process asks of its collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// From a process that has just been forked or exec'd.
    Attach,
    /// Another chunk, for more threads.
    MoreSlots,
    /// For the module that has code at this address.
    Patches(u64),
}

const PATCHES_PER_MESSAGE: usize = 16;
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
    let request = match request {
        Request::Attach => 0,
        Request::MoreSlots => 1,
        Request::Patches(code) => code,
    };
    send(&connection, bytemuck::bytes_of(&[PROTOCOL.into(), request]))?;
    Ok(connection)
}

fn send(connection: &OwnedFd, message: &[u8]) -> io::Result<()> {
    retry_on_intr(|| net::send(connection, message, SendFlags::NOSIGNAL)).map(drop)
}

fn receive(connection: &OwnedFd, message: &mut [u8]) -> io::Result<()> {
    let (bytes, _) = retry_on_intr(|| net::recv(connection, &mut *message, RecvFlags::empty()))?;
    if bytes == message.len() { Ok(()) } else { Err(Errno::PROTO) }
}

/// `room` is asked for a place for so many, unless there are none.
pub fn ask_for_patches<'a>(
    address: &[u8],
    code: u64,
    room: impl FnOnce(usize) -> io::Result<&'a mut [Patch]>,
) -> io::Result<&'a mut [Patch]> {
    let (connection, mut count) = (send_request(address, Request::Patches(code))?, 0);
    set_socket_timeout(&connection, Timeout::Recv, Some(PATCH_TIMEOUT))?;
    receive(&connection, bytemuck::bytes_of_mut(&mut count))?;
    let patches = if count == 0 { &mut [] } else { room(count)? };
    for message in patches.chunks_mut(PATCHES_PER_MESSAGE) {
        receive(&connection, bytemuck::cast_slice_mut(message))?;
    }
    Ok(patches)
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
        let mut words = [0u64; 2];
        receive(&self.connection, bytemuck::bytes_of_mut(&mut words))?;
        match words {
            [protocol, _] if protocol != PROTOCOL.into() => Err(Errno::PROTO),
            [_, 0] => Ok(Request::Attach),
            [_, 1] => Ok(Request::MoreSlots),
            [_, code] => Ok(Request::Patches(code)),
        }
    }

    /// Answers [`Request::Patches`].
    pub fn send_patches(self, patches: &[Patch]) -> io::Result<()> {
        send(&self.connection, bytemuck::bytes_of(&patches.len()))?;
        let mut messages = patches.chunks(PATCHES_PER_MESSAGE);
        messages.try_for_each(|message| send(&self.connection, bytemuck::cast_slice(message)))
    }

    /// Answers any other request.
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

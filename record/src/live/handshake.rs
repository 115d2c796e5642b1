//! How a process gets shared memory from its collector.
//!
//! The collector listens on an abstract Unix socket, named in the environment. A connection
//! carries one [`Request`] and one [`AttachReply`], with the descriptors of the hub and of a chunk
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// From a process that has just been forked or exec'd.
    Attach,
    MoreLanes,
    /// For the module that has code at this address.
    Patches(u64),
}

const PATCHES_PER_MESSAGE: usize = 16;
/// The collector may have a gigabyte of symbols and code to read.
const PATCH_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttachReply {
    pub chunk: Chunk,
    pub clock: Clock,
    pub plan: RecorderConfig,
    /// The process is the one that rexec launched: its exit ends the recording.
    pub launched: bool,
}

pub struct Memory<Fd> {
    pub control: Fd,
    pub chunk: Fd,
}

fn socket(flags: SocketFlags) -> io::Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC | flags, None)
}

/// Returns the other end's pid, having checked its user.
fn meet(connection: &OwnedFd) -> io::Result<u32> {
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
    meet(&connection)?;
    let request = match request {
        Request::Attach => 0,
        Request::MoreLanes => 1,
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
    (bytes == message.len()).then_some(()).ok_or(Errno::PROTO)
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
    let [lanes, main_words, signal_words, counter, launched, plan @ ..] =
        words.map(u32::from_ne_bytes);
    let grant = AttachReply {
        chunk: Chunk { lanes, main_words, signal_words },
        clock: if counter != 0 { Clock::Counter } else { Clock::Monotonic },
        plan: RecorderConfig::unpack(plan),
        launched: launched != 0,
    };
    Ok((grant, Memory { control, chunk }))
}

pub fn listen(address: &[u8]) -> io::Result<OwnedFd> {
    let listener = socket(SocketFlags::empty())?;
    net::bind(&listener, &SocketAddrUnix::new_abstract_name(address)?)?;
    net::listen(&listener, 4096)?;
    Ok(listener)
}

/// A process that is waiting for its answer.
pub struct Client {
    connection: OwnedFd,
    pub pid: u32,
    pub request: Request,
}

impl Client {
    pub fn accept(listener: impl AsFd) -> io::Result<Self> {
        let connection = net::accept_with(listener, SocketFlags::CLOEXEC)?;
        let pid = meet(&connection)?;
        let mut words = [0u64; 2];
        // `may_be_listening` hangs up without a word.
        receive(&connection, bytemuck::bytes_of_mut(&mut words))?;
        let request = match words {
            [protocol, _] if protocol != PROTOCOL.into() => return Err(Errno::PROTO),
            [_, 0] => Request::Attach,
            [_, 1] => Request::MoreLanes,
            [_, code] => Request::Patches(code),
        };
        Ok(Self { connection, pid, request })
    }

    pub fn hand_over(self, patches: &[Patch]) -> io::Result<()> {
        send(&self.connection, bytemuck::bytes_of(&patches.len()))?;
        let mut messages = patches.chunks(PATCHES_PER_MESSAGE);
        messages.try_for_each(|message| send(&self.connection, bytemuck::cast_slice(message)))
    }

    pub fn grant(self, grant: AttachReply, memory: Memory<BorrowedFd>) -> io::Result<()> {
        let Chunk { lanes, main_words, signal_words } = grant.chunk;
        let counter = (grant.clock == Clock::Counter).into();
        let shape = [lanes, main_words, signal_words, counter, grant.launched.into()];
        let words: Vec<_> =
            shape.into_iter().chain(grant.plan.pack()).map(u32::to_ne_bytes).collect();
        let files = [memory.control, memory.chunk];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&files));
        let reply = [IoSlice::new(words.as_flattened())];
        retry_on_intr(|| net::sendmsg(&self.connection, &reply, &mut attached, SendFlags::NOSIGNAL))
            .map(drop)
    }
}

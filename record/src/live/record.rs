//! The records in a ring.
//!
//! A record is a header word, `time << 8 | kind`, and then one word per field, in the order
//! declared below. Kinds count from 1, so zeroed memory is no record.
//!
//! A call is `Enter`, the records that describe its arguments, those that describe its results,
//! and `Exit`. The first two groups are published before the real function runs, so a call that
//! never returns is seen with its arguments.
//!
//! Handles are the MPI library's own, and ranks are relative to their communicator. The
//! collector reads all rings of a process in time order and resolves both.

use super::ring::Consumer;
use crate::functions::FunctionId;
use crate::stored::schema::{Origin, Outcome};

/// The bits of a tick that a header keeps: enough for 200 days at 4 GHz.
pub const TIME_MASK: u64 = u64::MAX >> 8;

/// A message's peer and tag. Either may be [`crate::stored::timeline::ANY`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub peer: i32,
    pub tag: i32,
}

/// A field. Any word must decode, since rings are not trusted.
trait Word {
    fn pack(self) -> u64;
    fn unpack(word: u64) -> Self;
}

macro_rules! words {
    ($($type:ty: |$value:ident| $pack:expr, |$word:ident| $unpack:expr;)*) => {$(
        impl Word for $type {
            #[inline(always)]
            fn pack(self) -> u64 {
                let $value = self;
                $pack
            }
            #[inline(always)]
            fn unpack($word: u64) -> Self {
                $unpack
            }
        }
    )*};
}

words! {
    u64: |value| value, |word| word;
    u32: |value| value.into(), |word| word as u32;
    i32: |value| value as u64, |word| word as i32;
    bool: |value| value.into(), |word| word != 0;
    Option<u64>: |value| value.unwrap_or(u64::MAX), |word| (word != u64::MAX).then_some(word);
    FunctionId: |value| value.0.into(), |word| FunctionId(word as u16);
    Outcome: |value| value as u64, |word| Outcome::try_from(word as i32).unwrap_or_default();
    Origin: |value| value as u64, |word| Origin::try_from(word as i32).unwrap_or_default();
    Envelope: |value| u64::from(value.peer as u32) << 32 | u64::from(value.tag as u32),
        |word| Envelope { peer: (word >> 32) as i32, tag: word as i32 };
}

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Record {
            $($(#[$doc])* $name { $($field: $type),* },)*
        }

        #[repr(u8)]
        enum Kind {
            _Nothing,
            $($name,)*
        }

        impl Record {
            /// Passes this record's words to `sink`.
            #[inline(always)]
            pub fn encode<R>(self, time: u64, sink: impl FnOnce(&[u64]) -> R) -> R {
                match self {
                    $(Self::$name { $($field),* } => {
                        sink(&[time << 8 | Kind::$name as u64, $($field.pack()),*])
                    })*
                }
            }

            /// Takes the next record, or returns `None` if the ring holds something else.
            #[inline(always)]
            #[allow(non_upper_case_globals, unused_assignments, unused_mut, unused_variables)]
            pub fn decode(ring: &mut Consumer) -> Option<Self> {
                $(const $name: u8 = Kind::$name as u8;)*
                match ring.peek(0) as u8 {
                    $($name => {
                        let mut length = 1;
                        $(let $field = Word::unpack(ring.peek(length)); length += 1;)*
                        if length > ring.available() {
                            return None;
                        }
                        ring.advance(length);
                        Some(Self::$name { $($field),* })
                    })*
                    _ => None,
                }
            }
        }
    };
}

impl Record {
    /// The low bits of the next record's time.
    #[inline(always)]
    pub fn peek_time(ring: &Consumer) -> u64 {
        ring.peek(0) >> 8
    }
}

records! {
    /// A new thread has the lane, and the one before is gone. `created` is a whole tick.
    ThreadStart { tid: u32, origin: Origin, created: u64 }
    /// The thread is ending. Its destructors may still make calls.
    ThreadEnd {}
    ProcessExit { status: i32 }
    /// A library may have been unloaded, so addresses may mean something new.
    Unloaded {}

    /// `code` is the return address, or the routine itself for `main` and a thread's routine.
    /// `frame` is a stack address, lower for inner calls. It pairs `Enter` with `Exit`, and
    /// shows which open calls a `longjmp` has abandoned.
    Enter { function: FunctionId, code: u64, frame: u64 }
    Exit { outcome: Outcome, frame: u64 }
    /// The lock, condition, barrier or semaphore that the call waits for.
    Object { address: u64 }

    // The operations that an MPI call starts.
    Send { comm: u64, to: Envelope, bytes: u64 }
    Receive { comm: u64, from: Envelope }
    /// `root` is negative if there is none. For `size`, see [`crate::stored::schema::Traffic`].
    Collective { comm: u64, root: i32, sent: u64, received: u64, size: Option<u64> }
    /// The call looks for a message without taking it; `bytes` is known once it has found one.
    Probe { comm: u64, from: Envelope, bytes: Option<u64> }
    /// The call's own receive got a message.
    Arrived { from: Envelope, bytes: u64 }

    // Operations that outlive their call.
    /// The call's operation goes on under this handle.
    Request { request: u64 }
    PersistentSend { request: u64, comm: u64, to: Envelope, bytes: u64 }
    PersistentReceive { request: u64, comm: u64, from: Envelope }
    Start { request: u64 }
    /// The call blocks on this request, and perhaps on others.
    Await { request: u64 }
    /// `from` and `bytes` mean something only for a receive, and `cancelled` only after `Cancel`.
    Completed { request: u64, from: Envelope, bytes: u64, cancelled: bool }
    /// The call takes over a matched message's receive.
    Resume { request: u64 }
    Cancel { request: u64 }
    FreeRequest { request: u64 }

    // Communicators.
    World { world: u64, comm_self: u64, rank: u32, size: u32 }
    /// The next `count` members of the coming `Communicator`, as world ranks.
    Members { first: i32, stride: i32, count: u32, remote: bool }
    /// `parent` is absent when the members did not all start from one communicator.
    Communicator { comm: u64, parent: Option<u64>, tag: i32 }
    Duplicate { comm: u64, parent: u64 }
    FreeCommunicator { comm: u64 }
}

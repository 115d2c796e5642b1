//! The types of the records' fields, each of which is one word.

use crate::sources::{FunctionId, Platform, UNTIMED_FUNCTIONS};
use crate::stored::schema::{
    Blocker, Cause, Degradation, Movement, NcclOperation, Origin, Outcome, Work,
};

/// In place of a root's rank: `MPI_ROOT`, the caller itself on an inter-communicator.
pub const ROOT_HERE: i32 = -3;
/// Processes of other worlds are numbered from here, in the order of their `Connected` records.
pub const FIRST_FOREIGN_RANK: i32 = 1 << 28;
/// How many `Await` records a call has at most: enough to say what a stuck call waits for, without
/// taxing a loop over a long array.
pub const MAX_AWAITED: usize = 32;
/// A key of a line of Python has this bit. It then serves wherever an address of code does.
pub const SCRIPT_BIT: u64 = 1 << 63;

/// A field. Any word must decode, since rings are not trusted.
pub(super) trait Word {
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
    ($($enum:ty),*) => {
        words! { $($enum: |value| value as u64, |word| Self::try_from(word as i32).unwrap_or_default();)* }
    };
}

words!(Outcome, Origin, Movement, Degradation, Platform, Work, Cause, Blocker, NcclOperation);
words! {
    u64: |value| value, |word| word;
    u32: |value| value.into(), |word| word as u32;
    i32: |value| value as u64, |word| word as i32;
    i64: |value| value as u64, |word| word as i64;
    bool: |value| value.into(), |word| word != 0;
    Option<u64>: |value| value.unwrap_or(u64::MAX), |word| (word != u64::MAX).then_some(word);
    FunctionId: |value| value.0.into(), |word| Self(word as u16);
    UntimedCall: |value| value.0, |word| Self(word);
    NameKey: |value| value.0, |word| Self(word);
    OmpTeam: |value| value.0, |word| Self(word);
    Direction: |value| value as u64, |word| if word == Self::In as u64 { Self::In } else { Self::Out };
    Envelope:
        |value| u64::from(value.peer as u32) << 32 | u64::from(value.tag as u32),
        |word| Self { peer: (word >> 32) as i32, tag: word as i32 };
    NcclForm:
        |value| value.operation.pack() << 48
            | u64::from(value.datatype) << 40
            | u64::from(value.reduction) << 32
            | value.peer.pack(),
        |word| Self {
            operation: Word::unpack(word >> 48),
            datatype: (word >> 40) as u8,
            reduction: (word >> 32) as u8,
            peer: word as u32,
        };
    StreamId:
        |value| value.platform.pack() << 48 | u64::from(value.device) << 32 | value.number.pack(),
        |word| Self { platform: Word::unpack(word >> 48), device: (word >> 32) as u16, number: word as u32 };
}

/// Which way data goes, seen from the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// It is received or read.
    In,
    /// It is sent or written.
    Out,
}

/// A message's peer and tag. Either may be [`crate::stored::timeline::ANY`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// A rank in the message's communicator.
    pub peer: i32,
    /// MPI's tag.
    pub tag: i32,
}

/// A stream or a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId {
    /// Whose stream it is.
    pub platform: Platform,
    /// The platform's number for the device.
    pub device: u16,
    /// The platform's number for the stream.
    pub number: u32,
}

/// The arguments of an operation of NCCL's, apart from its count. Those that it lacks are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NcclForm {
    /// What it does.
    pub operation: NcclOperation,
    /// An `ncclDataType_t`.
    pub datatype: u8,
    /// An `ncclRedOp_t`, with one number for all that the program has defined.
    pub reduction: u8,
    /// Its root or its peer.
    pub peer: u32,
}

/// Stands for a name, in all processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameKey(pub u64);

impl NameKey {
    /// Never 0, so that it can serve as a handle.
    pub fn of(name: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(name).max(1))
    }
}

/// A parallel region in progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OmpTeam(pub u64);

impl OmpTeam {
    /// `master` tells it from other teams that are running the same code.
    pub fn new(code: u64, master: u64) -> Self {
        Self(Self(code).code() | (master & 0x7fff) << 48)
    }

    /// The return address of the call that started the region.
    pub fn code(self) -> u64 {
        self.0 & u64::MAX >> 16
    }
}

/// A call that was counted but not timed. It is a whole record in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UntimedCall(pub u64);

impl UntimedCall {
    /// Its low byte, where any other record has its kind.
    pub const KIND: u8 = u8::MAX;

    /// See [`Self::index`] and [`Self::code`].
    #[inline(always)]
    pub fn new(index: u8, code: u64) -> Self {
        Self(code << 16 | u64::from(index) << 8 | u64::from(Self::KIND))
    }

    /// `None` if `header` starts any other record.
    #[inline(always)]
    pub fn of(header: u64) -> Option<Self> {
        (header as u8 == Self::KIND).then_some(Self(header))
    }

    /// The function's place among the [`UNTIMED_FUNCTIONS`].
    #[inline(always)]
    pub fn index(self) -> u8 {
        (self.0 >> 8) as u8
    }

    /// The function that was called.
    #[inline(always)]
    pub fn function(self) -> FunctionId {
        FunctionId(UNTIMED_FUNCTIONS[0].0 + u16::from(self.index()))
    }

    /// The call's return address.
    #[inline(always)]
    pub fn code(self) -> u64 {
        self.0 >> 16
    }
}

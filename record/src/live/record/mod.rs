//! The records in a ring.
//!
//! A record is a header word, `time << 8 | kind`, and then one word per field, in the order
//! declared below. Kinds count from 1, so zeroed memory is no record.
//!
//! A call is `Enter`, the records that describe its arguments, those that describe its results,
//! and `Exit`. The first two groups are published before the real function runs, so a call that
//! never returns is seen with its arguments.

mod mpi;

pub use self::gpu::{NameKey, StreamId};
pub use self::mpi::*;
pub use self::own::{SCRIPT_BIT, Team};
use super::ring::Consumer;
use crate::functions::FunctionId;
use crate::stored::schema::{Cause, Movement, Origin, Outcome, Platform, Shortfall, Work};

/// The bits of a tick that a header keeps: enough for 200 days at 4 GHz.
pub const TIME_MASK: u64 = u64::MAX >> 8;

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
    i64: |value| value as u64, |word| word as i64;
    bool: |value| value.into(), |word| word != 0;
    Option<u64>: |value| value.unwrap_or(u64::MAX), |word| (word != u64::MAX).then_some(word);
    FunctionId: |value| value.0.into(), |word| FunctionId(word as u16);
    Outcome: |value| value as u64, |word| Outcome::try_from(word as i32).unwrap_or_default();
    Origin: |value| value as u64, |word| Origin::try_from(word as i32).unwrap_or_default();
    Movement: |value| value as u64, |word| Movement::try_from(word as i32).unwrap_or_default();
    Shortfall: |value| value as u64, |word| Shortfall::try_from(word as i32).unwrap_or_default();
}

// They use the macro above.
mod gpu;
mod own;

/// An encoded record.
pub struct Words {
    words: [u64; 8],
    length: usize,
}

impl Words {
    #[inline(always)]
    fn new<const N: usize>(record: [u64; N]) -> Self {
        let mut words = [0; _];
        words[..N].copy_from_slice(&record);
        Self { words, length: N }
    }
}

impl std::ops::Deref for Words {
    type Target = [u64];

    #[inline(always)]
    fn deref(&self) -> &[u64] {
        &self.words[..self.length]
    }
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
            #[inline(always)]
            pub fn encode(self, time: u64) -> Words {
                match self {
                    $(Self::$name { $($field),* } => {
                        Words::new([time << 8 | Kind::$name as u64, $($field.pack()),*])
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
    /// The bits of a header that are not its time.
    pub const KIND_MASK: u64 = 0xff;
    /// For the stubs that are written in assembly, and for the collector's short cuts.
    pub const ENTER_KIND: u8 = Kind::Enter as u8;
    pub const EXIT_KIND: u8 = Kind::Exit as u8;
    pub const FREE_KIND: u8 = Kind::Free as u8;

    /// The low bits of the time in a header.
    #[inline(always)]
    pub fn time_in(header: u64) -> u64 {
        header >> 8
    }

    /// The `Text` records of a name.
    pub fn spell(text: &[u8], is_aside: bool) -> impl Iterator<Item = Self> {
        text.chunks(48).map(move |piece| {
            let mut words = [[0; 8]; 6];
            words.as_flattened_mut()[..piece.len()].copy_from_slice(piece);
            let [a, b, c, d, e, f] = words.map(u64::from_le_bytes);
            Self::Text { is_aside, a, b, c, d, e, f }
        })
    }

    #[inline(always)]
    pub fn is_enter(header: u64) -> bool {
        header as u8 == Kind::Enter as u8
    }

    /// It is an `Allocate` or a `Free`.
    #[inline(always)]
    pub fn is_heaps(header: u64) -> bool {
        [Kind::Allocate as u8, Kind::Free as u8].contains(&(header as u8))
    }
}

own::and_own_records!(records {
    /// A new thread has the lane, and the one before is gone. `created` is a whole tick.
    ThreadStart { tid: u32, origin: Origin, created: u64 }
    /// The thread is ending. Its destructors may still make calls.
    ThreadEnd {}
    ProcessExit { status: i32 }
    /// The thread is about to exec.
    Exec {}
    ExecFailed {}
    /// The signal came at the `depth` outermost frames of the stack for samples, and is the end.
    Crash { signal: u32, depth: u32 }
    /// As `Crash`, for a SIGABRT that goes to a handler. If that returns, `abort` ends the process
    /// by a way that no hook sees.
    Aborting { depth: u32 }
    /// A library may have been unloaded, so addresses may mean something new.
    Unloaded {}

    /// `code` is the return address, or the routine itself for one of the program's.
    /// `frame` is a stack address, lower for inner calls. It pairs `Enter` with `Exit`, and
    /// shows which open calls a `longjmp` has abandoned.
    Enter { function: FunctionId, code: u64, frame: u64 }
    Exit { outcome: Outcome, frame: u64 }
    /// The lock, condition, barrier or semaphore that the call waits for.
    Object { address: u64 }
    /// The thread that has the mutex as the wait begins.
    Holder { tid: u32 }
    /// The thread that has it now, in a long wait. 0 for none.
    Owner { tid: u32 }
    /// The thread could not be measured as planned.
    FellShort { shortfall: Shortfall }
    /// The thread has just waited this long for the collector.
    Stalled { ticks: u64 }

    // Stacks. A thread has one for samples and one for the heap, each sent as a change to the last.
    /// Keeps the `keep` outermost frames, and adds those of the four that are not 0, going inwards.
    Frames { for_heap: bool, keep: u32, a: u64, b: u64, c: u64, d: u64 }
    /// The thread was at the `depth` outermost frames for `periods`, which took `ns`.
    Sample { depth: u32, periods: u64, ns: u64 }
    /// A metric's running total.
    Reading { metric: u32, value: u64 }

    // The heap.
    /// The block stands for `weight` bytes: its own, or its share of all, if it is a sample.
    Allocate { address: u64, size: u64, weight: u64, depth: u32 }
    /// Stamped before the block is given back, and so before any new use of its address.
    Free { address: u64 }
    /// The thread's last `Free` was for a `realloc` that failed.
    Restore {}
    /// By how many usable bytes the heap has grown since the lane last told.
    HeapChange { bytes: i64 }
    /// The thread's final counts, before its lane goes to another.
    HeapCounts {
        allocations: u64, bytes: u64, squares: u64, squares_high: u64,
        largest: u64, smallest: u64, frees: u64
    }

    // Files.
    /// The next bytes of a name, padded with zeroes. A sample's is aside from any that it interrupts.
    Text { is_aside: bool, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64 }
    /// The text so far names this descriptor, which is -1 for a file that could not be opened.
    Named { descriptor: i32 }
    Duplicated { descriptor: i32, from: i32 }
    /// What the call works on.
    File { descriptor: i32 }
    /// The call has returned.
    Moved { movement: Movement, bytes: u64 }
});

//! A job as straight-line code, in which each value is known before it is needed.
//!
//! A *register* holds an instant. The first are the tracks' clocks. The others keep releases until
//! their waits have ended, and are then used again.

use std::io;

use prost::Enumeration;
use prost::bytes::Buf;
use prost::encoding::{decode_varint, encode_varint};

use super::pools::PoolId;
use super::spill::{Extent, Spill};
use crate::{Progress, parallel};

pub type Register = u32;

const CHUNK_BYTES: usize = 256 << 10;
/// So many threads decode as fast as one replays.
const DECODERS: usize = 2;

/// Those from `Follow` on take `from` plus `ns`, as that pool's cost, for a wait that ends in `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration)]
pub enum Operation {
    /// `ns` pass in `to`, and `extra` more where the load is balanced.
    Pass = 0,
    /// `ns` pass in a wait whose partner is unknown.
    PassUnfollowed = 1,
    /// `ns` pass that some rank has not recorded.
    PassGap = 2,
    /// `to` becomes `from`.
    Store = 3,
    /// `to` becomes the later of the two.
    Merge = 4,
    /// The same, but where the load is balanced, the mean of `extra` instants with this one.
    MergeOrAverage = 5,
    /// `from` includes the start of the wait. The network is crossed `extra` times.
    Follow = 6,
    /// The wait ends no earlier. The network is crossed `extra` times.
    Need = 7,
    /// The same, for a message's data. For this and the rest, `extra` is a
    /// [`Size`](super::protocol::Size).
    NeedData = 8,
    /// These hold only for messages that are large enough.
    NeedPost = 9,
    NeedReceiver = 10,
    NeedSender = 11,
}

#[derive(Clone, Copy, Default)]
pub struct Instruction {
    pub operation: Operation,
    pub to: Register,
    pub from: Register,
    pub pool: PoolId,
    pub ns: i64,
    pub extra: i64,
}

const HAS_FROM: u8 = 0x80;
const HAS_COST: u8 = 0x40;
const HAS_EXTRA: u8 = 0x20;

#[inline]
fn put(value: i64, out: &mut Vec<u8>) {
    encode_varint((value << 1 ^ value >> 63) as u64, out);
}

#[inline]
fn take(bytes: &mut &[u8]) -> Option<i64> {
    decode_varint(bytes).ok().map(|it| (it >> 1) as i64 ^ -((it & 1) as i64))
}

#[derive(Default)]
pub struct Program {
    spill: Spill,
    chunks: Vec<Extent>,
    unwritten: Vec<u8>,
    /// Pools are stored as differences, since one rank's are close together.
    latest_pool: PoolId,
}

impl Program {
    #[inline]
    pub fn push(&mut self, Instruction { operation, to, from, pool, ns, extra }: Instruction) {
        let has_cost = !(Operation::Store..Operation::Follow).contains(&operation);
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        let flags =
            flag(from != 0, HAS_FROM) | flag(has_cost, HAS_COST) | flag(extra != 0, HAS_EXTRA);
        let out = &mut self.unwritten;
        out.push(operation as u8 | flags);
        encode_varint(to.into(), out);
        if from != 0 {
            encode_varint(from.into(), out);
        }
        if has_cost {
            put(i64::from(pool) - i64::from(std::mem::replace(&mut self.latest_pool, pool)), out);
            put(ns, out);
        }
        if extra != 0 {
            put(extra, out);
        }
    }

    #[inline]
    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.unwritten.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.chunks.push(self.spill.append(&self.unwritten)?);
        self.unwritten.clear();
        self.latest_pool = 0;
        Ok(())
    }

    /// Gives `take` one chunk after the other, while other threads decode the next.
    pub fn read_ahead(
        &self,
        is_backwards: bool,
        progress: Progress,
        mut take: impl FnMut(&[Instruction]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (count, threads) = (self.chunks.len(), parallel::cores().min(DECODERS));
        let read =
            |index, _: Progress| self.read(if is_backwards { count - 1 - index } else { index });
        parallel::try_each_on(threads, ("replaying", count), progress, read, |it| take(&it?))
    }

    fn read(&self, chunk: usize) -> io::Result<Vec<Instruction>> {
        let mut buffer = Vec::new();
        self.spill.read(self.chunks[chunk], &mut buffer)?;
        let (bytes, mut pool) = (&mut &buffer[..], 0);
        let next = || {
            let head = bytes.try_get_u8().ok()?;
            let operation = Operation::try_from(i32::from(head % HAS_EXTRA)).ok()?;
            let to = decode_varint(bytes).ok()? as Register;
            let from =
                if head & HAS_FROM != 0 { decode_varint(bytes).ok()? as Register } else { 0 };
            let (change, ns) =
                if head & HAS_COST != 0 { (take(bytes)?, take(bytes)?) } else { (0, 0) };
            let extra = if head & HAS_EXTRA != 0 { take(bytes)? } else { 0 };
            pool += change;
            Some(Instruction { operation, to, from, pool: pool as PoolId, ns, extra })
        };
        Ok(std::iter::from_fn(next).collect())
    }
}

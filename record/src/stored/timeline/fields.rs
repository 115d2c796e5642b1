//! How an event's fields are spelt.
//!
//! Numbers are protobuf varints, zigzag-coded if they are signed. A channel is its communicator,
//! its peer and its tag:
//!
//! | Part | Version 3 | Version 2 |
//! |---|---|---|
//! | Communicator | One byte below 0x80, or else 0x80 and 8 bytes, little-endian | A varint |
//! | Tag | Its difference from the block's previous tag, or from 0 | The tag |
//!
//! A tag that grows with each step then repeats, and so compresses.

use std::io;

use prost::encoding::decode_varint;

use crate::stored::block::damaged;
use crate::stored::schema::{Blocker, Channel, Gauge, Outcome, ShortText, Work};

/// Any `u8` and the word after it index this, so writing needs no checks. No event is half as long.
pub(super) type EventBuffer = [u8; 256 + 8];

const LONG_NAME: u8 = 0x80;

pub(super) struct Writer<'a> {
    pub room: &'a mut EventBuffer,
    pub length: u8,
    pub last_tag: &'a mut i32,
}

impl Writer<'_> {
    #[inline(always)]
    fn bytes<const N: usize>(&mut self, bytes: [u8; N]) {
        self.room[usize::from(self.length)..][..N].copy_from_slice(&bytes);
        self.length = self.length.wrapping_add(N as u8);
    }

    #[inline(always)]
    pub fn varint(&mut self, mut value: u64) {
        if value < 0x80 {
            return self.bytes([value as u8]);
        }
        while value >= 0x80 {
            self.bytes([value as u8 | 0x80]);
            value >>= 7;
        }
        self.bytes([value as u8]);
    }
}

pub(super) struct Reader<'a> {
    pub bytes: &'a [u8],
    pub sizes: &'a [u8],
    pub last_tag: i32,
}

impl Reader<'_> {
    #[inline(always)]
    pub fn size<const VERSION: u16>(&mut self) -> io::Result<u64> {
        if VERSION > 2 { take_varint(&mut self.sizes) } else { take_varint(&mut self.bytes) }
    }
}

/// Past the end it gives 0, so that a later release can add fields to a kind.
#[inline(always)]
pub(super) fn take_varint(bytes: &mut &[u8]) -> io::Result<u64> {
    let (value, rest) = match **bytes {
        [low @ ..0x80, ref rest @ ..] => (low.into(), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => take_long_varint(bytes)?,
    };
    *bytes = rest;
    Ok(value)
}

/// It takes a copy, so that the caller's can stay in registers.
#[inline(never)]
fn take_long_varint(mut bytes: &[u8]) -> io::Result<(u64, &[u8])> {
    Ok((if bytes.is_empty() { 0 } else { decode_varint(&mut bytes)? }, bytes))
}

#[inline(always)]
pub(super) fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[inline(always)]
pub(super) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

pub(super) trait Field: Sized {
    fn put(self, fields: &mut Writer);
    fn get<const VERSION: u16>(fields: &mut Reader) -> io::Result<Self>;
}

macro_rules! integer_fields {
    ($($type:ty: $widen:expr, $narrow:expr;)*) => {$(
        impl Field for $type {
            #[inline(always)]
            fn put(self, fields: &mut Writer) {
                fields.varint($widen(self));
            }
            #[inline(always)]
            fn get<const VERSION: u16>(fields: &mut Reader) -> io::Result<Self> {
                Ok($narrow(take_varint(&mut fields.bytes)?))
            }
        }
    )*};
}

integer_fields! {
    u64: u64::from, u64::from;
    u32: u64::from, |value| value as u32;
    i32: |value| zigzag(i64::from(value)), |value| unzigzag(value) as i32;
    Outcome: |value| value as u64, |value| Outcome::try_from(value as i32).unwrap_or_default();
    Blocker: |value| value as u64, |value| Blocker::try_from(value as i32).unwrap_or_default();
    Work: |value| value as u64, |value| Work::try_from(value as i32).unwrap_or_default();
    Gauge: |value| value as u64, |value| Gauge::try_from(value as i32).unwrap_or_default();
}

impl Field for Channel {
    #[inline(always)]
    fn put(self, fields: &mut Writer) {
        if self.communicator < LONG_NAME.into() {
            fields.bytes([self.communicator as u8]);
        } else {
            fields.bytes([LONG_NAME]);
            fields.bytes(self.communicator.to_le_bytes());
        }
        self.peer.put(fields);
        self.tag.wrapping_sub(std::mem::replace(fields.last_tag, self.tag)).put(fields);
    }

    #[inline(always)]
    fn get<const VERSION: u16>(fields: &mut Reader) -> io::Result<Self> {
        let communicator = match fields.bytes {
            [LONG_NAME, rest @ ..] if VERSION > 2 => {
                let (name, rest) =
                    rest.split_first_chunk().ok_or_else(|| damaged("an event is cut off"))?;
                fields.bytes = rest;
                u64::from_le_bytes(*name)
            }
            _ => u64::get::<VERSION>(fields)?,
        };
        let (peer, mut tag) = (i32::get::<VERSION>(fields)?, i32::get::<VERSION>(fields)?);
        if VERSION > 2 {
            tag = tag.wrapping_add(fields.last_tag);
            fields.last_tag = tag;
        }
        Ok(Self { communicator, peer, tag })
    }
}

impl Field for ShortText {
    fn put(self, fields: &mut Writer) {
        self.0.into_iter().for_each(|word| word.put(fields));
    }

    fn get<const VERSION: u16>(fields: &mut Reader) -> io::Result<Self> {
        let mut word = || u64::get::<VERSION>(fields);
        Ok(Self([word()?, word()?, word()?]))
    }
}

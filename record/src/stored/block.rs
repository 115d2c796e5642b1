//! The checksummed, compressed block that every file of a recording is made of.
//!
//! | Offset | Bytes | Field (little-endian) |
//! |---|---|---|
//! | 0  | 4 | Magic, `RXEC` |
//! | 4  | 2 | Format version |
//! | 6  | 2 | [`Kind`] |
//! | 8  | 8 | Serial number |
//! | 16 | 8 | Earliest tick of its events |
//! | 24 | 8 | Latest tick. With the length, these index a timeline by time without decompressing |
//! | 32 | 4 | Length of the payload |
//! | 36 | 4 | CRC-32 of the 36 bytes above and of the payload |
//! | 40 |   | Payload: one or more zstd frames |

use std::cell::RefCell;
use std::io::{self, ErrorKind, Read, Seek};

use prost::Message;
use prost::bytes::{Buf, BufMut};
use zstd::bulk::Compressor;
use zstd::zstd_safe::{CParameter, DCtx, ParamSwitch, ResetDirective};

/// The format version that this build writes.
pub const VERSION: u16 = 3;
const OLDEST_VERSION: u16 = 2;
const MAGIC: [u8; 4] = *b"RXEC";
const HEADER_BYTES: usize = 40;
const CHECKED_BYTES: usize = 36;
/// A reader refuses a block that unpacks to more than both of these.
const USUAL_CONTENT_BYTES: u64 = 8 << 20;
const BEST_COMPRESSION: u64 = 256;

/// What a block holds: events, or else the [`schema`](super::schema) message of that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Kind {
    /// Everything but the timeline.
    Checkpoint = 1,
    /// What can change no more.
    Retired = 2,
    /// What a reader needs to start here.
    SegmentHeader = 3,
    /// See [`timeline`](super::timeline).
    Events = 4,
    /// Names for code.
    Symbols = 5,
    /// What holds for the whole job.
    Index = 6,
    /// How long the outputs took.
    WrapUp = 7,
}

/// What can be known of a block without unpacking it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What it holds.
    pub kind: Kind,
    /// Its place among its rank's checkpoints, or among its timeline blocks.
    pub serial: u64,
    /// Of its earliest event.
    pub first_tick: u64,
    /// Of its latest event.
    pub last_tick: u64,
}

impl Header {
    /// For a block that has no events.
    pub fn untimed(kind: Kind, serial: u64) -> Self {
        Self { kind, serial, first_tick: 0, last_tick: 0 }
    }
}

/// Compresses blocks.
pub struct Packer {
    repetitive: Compressor<'static>,
    noisy: Compressor<'static>,
}

impl Packer {
    /// Fails only without memory.
    pub fn new() -> io::Result<Self> {
        // Noise over a small alphabet gains from Huffman coding; seeking matches only costs time.
        let mut noisy = Compressor::new(-10_000)?;
        noisy.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
        Ok(Self { repetitive: Compressor::new(1)?, noisy })
    }

    /// Each part is compressed on its own, and a reader sees them joined.
    pub fn pack(
        &mut self,
        header: Header,
        repetitive: &[&[u8]],
        noisy: &[u8],
    ) -> io::Result<Vec<u8>> {
        let frames = repetitive.iter().map(|part| self.repetitive.compress(part));
        let mut frames = frames.collect::<io::Result<Vec<_>>>()?;
        if !noisy.is_empty() {
            frames.push(self.noisy.compress(noisy)?);
        }
        let length: usize = frames.iter().map(Vec::len).sum();
        let mut block = Vec::with_capacity(HEADER_BYTES + length);
        block.put_slice(&MAGIC);
        block.put_u16_le(VERSION);
        block.put_u16_le(header.kind as u16);
        block.put_u64_le(header.serial);
        block.put_u64_le(header.first_tick);
        block.put_u64_le(header.last_tick);
        block.put_u32_le(length as u32);
        block.put_u32_le(0);
        frames.iter().for_each(|frame| block.put_slice(frame));
        let checksum = checksum(&block[..CHECKED_BYTES], &block[HEADER_BYTES..]);
        block[CHECKED_BYTES..HEADER_BYTES].copy_from_slice(&checksum.to_le_bytes());
        Ok(block)
    }

    /// A block that holds one protobuf message.
    pub fn pack_message(&mut self, header: Header, message: &impl Message) -> io::Result<Vec<u8>> {
        self.pack(header, &[&message.encode_to_vec()], &[])
    }
}

fn checksum(header: &[u8], payload: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(header);
    hasher.update(payload);
    hasher.finalize()
}

pub(super) fn damaged(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what)
}

/// One that has been read, and whose checksum is right.
pub struct Block {
    /// As it was written.
    pub header: Header,
    pub(super) version: u16,
    payload: Vec<u8>,
}

/// A header as it was read. Nothing in it has been checked against the checksum.
struct RawHeader {
    bytes: Vec<u8>,
    header: Header,
    version: u16,
    length: u32,
    checksum: u32,
}

impl RawHeader {
    fn read(input: &mut impl Read) -> io::Result<Option<Self>> {
        let mut bytes = Vec::with_capacity(HEADER_BYTES);
        match input.take(HEADER_BYTES as u64).read_to_end(&mut bytes)? {
            0 => return Ok(None),
            HEADER_BYTES => {}
            _ => return Err(damaged("it is cut off")),
        }
        let mut fields =
            bytes.strip_prefix(&MAGIC).ok_or_else(|| damaged("it is not in rexec's format"))?;
        let (version, kind) = (fields.get_u16_le(), fields.get_u16_le());
        if !(OLDEST_VERSION..=VERSION).contains(&version) {
            let message = format!(
                "it has format version {version}, and this rexec reads {OLDEST_VERSION} to {VERSION}"
            );
            return Err(io::Error::new(ErrorKind::Unsupported, message));
        }
        let (serial, first_tick, last_tick) =
            (fields.get_u64_le(), fields.get_u64_le(), fields.get_u64_le());
        let (length, checksum) = (fields.get_u32_le(), fields.get_u32_le());
        let kind =
            Kind::try_from(i32::from(kind)).map_err(|_| damaged("a block is of no known kind"))?;
        let header = Header { kind, serial, first_tick, last_tick };
        Ok(Some(Self { bytes, header, version, length, checksum }))
    }
}

thread_local! {
    /// A new one for each block would spend its time in page faults.
    static UNPACKER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

impl Block {
    /// Returns `None` at the end of the input. A newer format's error is `Unsupported`.
    pub fn read(input: &mut impl Read) -> io::Result<Option<Self>> {
        let Some(raw) = RawHeader::read(input)? else { return Ok(None) };
        let mut payload = Vec::new();
        if input.take(raw.length.into()).read_to_end(&mut payload)? < raw.length as usize {
            return Err(damaged("it is cut off"));
        }
        if checksum(&raw.bytes[..CHECKED_BYTES], &payload) != raw.checksum {
            return Err(damaged("a checksum is wrong"));
        }
        Ok(Some(Self { header: raw.header, version: raw.version, payload }))
    }

    /// Moves past a block without reading its payload, so damage may go unnoticed.
    pub fn skip(input: &mut (impl Read + Seek)) -> io::Result<Option<Header>> {
        let Some(raw) = RawHeader::read(input)? else { return Ok(None) };
        input.seek_relative(raw.length.into())?;
        Ok(Some(raw.header))
    }

    /// Unpacks it. It has to be of that `kind`.
    pub fn content(&self, kind: Kind) -> io::Result<Vec<u8>> {
        if self.header.kind != kind {
            return Err(damaged("a block is out of place"));
        }
        let mut content = Vec::new();
        let most = USUAL_CONTENT_BYTES.max(BEST_COMPRESSION * self.payload.len() as u64);
        let length = UNPACKER.with_borrow_mut(|unpacker| {
            // A damaged block leaves it in the middle of a frame.
            let _ = unpacker.reset(ResetDirective::SessionOnly);
            let decoder = zstd::Decoder::with_context(self.payload.as_slice(), unpacker);
            decoder.take(most + 1).read_to_end(&mut content)
        })?;
        if length as u64 > most {
            return Err(damaged("a block is too large"));
        }
        Ok(content)
    }

    /// Unpacks and decodes it.
    pub fn message<M: Message + Default>(&self, kind: Kind) -> io::Result<M> {
        Ok(M::decode(self.content(kind)?.as_slice())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: Header = Header { kind: Kind::Events, serial: 7, first_tick: 10, last_tick: 20 };

    fn sample() -> Vec<u8> {
        Packer::new().unwrap().pack(HEADER, &[b"two "], b"parts").unwrap()
    }

    #[test]
    fn parts_come_back_joined() {
        let block = Block::read(&mut sample().as_slice()).unwrap().unwrap();
        assert_eq!(block.header, HEADER);
        assert_eq!(block.content(Kind::Events).unwrap(), b"two parts");
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_noticed() {
        let whole = sample();
        for length in 1..whole.len() {
            assert!(Block::read(&mut &whole[..length]).is_err(), "cut at {length}");
        }
        for bit in 0..whole.len() * 8 {
            let mut flipped = whole.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(Block::read(&mut flipped.as_slice()).is_err(), "bit {bit}");
        }
    }

    #[test]
    fn a_small_block_cannot_unpack_to_a_huge_one() {
        let bytes = Packer::new().unwrap().pack(HEADER, &[&vec![0; 32 << 20]], &[]).unwrap();
        let block = Block::read(&mut bytes.as_slice()).unwrap().unwrap();
        assert!(block.content(Kind::Events).is_err());
    }

    #[test]
    fn a_newer_version_is_named() {
        let mut newer = sample();
        newer[4] = VERSION as u8 + 1;
        let error = Block::read(&mut newer.as_slice()).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
    }
}

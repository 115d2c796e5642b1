//! Framing and compressing packets.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::schema::{TracePacket, TrackDescriptor};
use super::wire::Wire;

/// Perfetto wants each compressed packet under 512 KB.
const BATCH_BYTES: usize = 384 << 10;
/// Level 1 saves about a sixth of an export's time, but makes the file up to 40% larger.
const LEVEL: u32 = 2;
/// The field of `Trace` that holds its packets.
const PACKET: u32 = 1;
/// The sequence of the packets that describe tracks, and of counters.
pub const DESCRIPTIONS: u32 = 1;

pub struct Output<'a> {
    file: &'a mut dyn Write,
    batch: Wire,
    /// The first error. Nothing is written after it.
    result: io::Result<()>,
}

impl<'a> Output<'a> {
    pub fn new(file: &'a mut dyn Write) -> Self {
        Self { file, batch: Wire::default(), result: Ok(()) }
    }

    pub fn push(&mut self, packet: &TracePacket) {
        self.batch.message(PACKET, packet);
        self.flush_if_full();
    }

    pub fn describe(&mut self, track: TrackDescriptor) {
        let track_descriptor = Some(Box::new(track));
        self.push(&TracePacket { track_descriptor, ..TracePacket::on(DESCRIPTIONS) });
    }

    /// `fill` writes a packet's fields.
    #[inline(always)]
    pub fn push_fields(&mut self, fill: impl FnOnce(&mut Wire)) {
        self.batch.nested(PACKET, fill);
        self.flush_if_full();
    }

    #[inline(always)]
    fn flush_if_full(&mut self) {
        if self.batch.0.len() >= BATCH_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.result.is_ok() && !self.batch.0.is_empty() {
            self.result = self.write_batch();
        }
        self.batch.0.clear();
    }

    fn write_batch(&mut self) -> io::Result<()> {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(LEVEL));
        encoder.write_all(&self.batch.0)?;
        let packet = TracePacket { compressed_packets: encoder.finish()?, ..Default::default() };
        self.batch.0.clear();
        self.batch.message(PACKET, &packet);
        self.file.write_all(&self.batch.0)
    }

    /// Adds what another has written.
    pub fn append(&mut self, other: &mut impl Read) -> io::Result<()> {
        self.flush();
        std::mem::replace(&mut self.result, Ok(()))?;
        io::copy(other, self.file).map(drop)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush();
        self.result
    }
}

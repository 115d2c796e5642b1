//! Framing and compressing packets.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::schema::TracePacket;

/// Perfetto wants each compressed packet under 512 KB.
const BATCH_BYTES: usize = 384 << 10;
/// The field of `Trace` that holds its packets.
const PACKET: u32 = 1;

pub struct Output<'a> {
    file: &'a mut dyn Write,
    batch: Vec<u8>,
    /// The first error. Nothing is written after it.
    result: io::Result<()>,
}

impl<'a> Output<'a> {
    pub fn new(file: &'a mut dyn Write) -> Self {
        Self { file, batch: Vec::new(), result: Ok(()) }
    }

    #[inline]
    pub fn push(&mut self, packet: &TracePacket) {
        prost::encoding::message::encode(PACKET, packet, &mut self.batch);
        if self.batch.len() >= BATCH_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.result.is_ok() && !self.batch.is_empty() {
            self.result = self.write_batch();
        }
        self.batch.clear();
    }

    fn write_batch(&mut self) -> io::Result<()> {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(2));
        encoder.write_all(&self.batch)?;
        let packet = TracePacket { compressed_packets: encoder.finish()?, ..Default::default() };
        self.batch.clear();
        prost::encoding::message::encode(PACKET, &packet, &mut self.batch);
        self.file.write_all(&self.batch)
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

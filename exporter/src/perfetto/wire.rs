//! Protobuf fields that are written as they come, for the packets of which there are millions.
//!
//! A derived message is first built, and then measured once for each level that it is nested in.

use prost::Message;
use prost::encoding::{WireType, encode_varint};

#[derive(Default)]
pub struct Wire(pub Vec<u8>);

/// A varint below 2^14, as its bytes and their count. Which of the two lengths a step of time has
/// is noise, so there is no branch on it.
#[inline(always)]
fn short_varint(value: u64) -> (u64, usize) {
    let is_long = u64::from(value >= 0x80);
    ((value + (value & !0x7f)) | is_long << 7, 1 + is_long as usize)
}

/// Field numbers are below 2^11.
#[inline(always)]
fn key(field: u32, kind: WireType) -> (u64, usize) {
    short_varint(u64::from(field) << 3 | kind as u64)
}

/// The bytes of `first`, and then those of `second`. Together they are at most 8.
#[inline(always)]
fn join(first: (u64, usize), second: (u64, usize)) -> (u64, usize) {
    (first.0 | second.0 << (8 * first.1), first.1 + second.1)
}

impl Wire {
    /// A copy of fixed length needs no call.
    #[inline(always)]
    fn put(&mut self, (bytes, count): (u64, usize)) {
        let length = self.0.len() + count;
        self.0.extend_from_slice(&bytes.to_le_bytes());
        self.0.truncate(length);
    }

    #[inline(always)]
    pub fn number(&mut self, field: u32, value: u64) {
        if value < 1 << 14 {
            self.put(join(key(field, WireType::Varint), short_varint(value)));
        } else {
            self.put(key(field, WireType::Varint));
            self.long_varint(value);
        }
    }

    /// Two numbers, each with its field. They usually fit in one word.
    #[inline(always)]
    pub fn numbers(&mut self, (a, first): (u32, u64), (b, second): (u32, u64)) {
        if (first | second) < 1 << 14 {
            let start = join(key(a, WireType::Varint), short_varint(first));
            return self.put(join(start, join(key(b, WireType::Varint), short_varint(second))));
        }
        self.number(a, first);
        self.number(b, second);
    }

    /// A message of two numbers, each with its field. It usually fits in one word.
    #[inline(always)]
    pub fn pair(&mut self, field: u32, (a, first): (u32, u64), (b, second): (u32, u64)) {
        if field < 16 && a < 16 && first < 0x80 && second < 1 << 14 {
            let start = join(key(a, WireType::Varint), (first, 1));
            let content = join(start, join(key(b, WireType::Varint), short_varint(second)));
            self.put(join(
                join(key(field, WireType::LengthDelimited), (content.1 as u64, 1)),
                content,
            ));
        } else {
            self.nested(field, |wire| wire.numbers((a, first), (b, second)));
        }
    }

    #[inline(never)]
    fn long_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    #[inline(always)]
    pub fn fixed(&mut self, field: u32, value: u64) {
        self.put(key(field, WireType::SixtyFourBit));
        self.put((value, 8));
    }

    pub fn text(&mut self, field: u32, text: &str) {
        self.nested(field, |wire| wire.0.extend_from_slice(text.as_bytes()));
    }

    pub fn message(&mut self, field: u32, message: &impl Message) {
        prost::encoding::message::encode(field, message, &mut self.0);
    }

    /// Leaves one byte for the length, which is nearly always enough.
    #[inline(always)]
    pub fn nested(&mut self, field: u32, fill: impl FnOnce(&mut Self)) {
        let (key, key_count) = key(field, WireType::LengthDelimited);
        self.put((key, key_count + 1));
        let start = self.0.len();
        fill(self);
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            _ => self.widen_length(start),
        }
    }

    #[cold]
    fn widen_length(&mut self, start: usize) {
        let mut length = Vec::new();
        encode_varint((self.0.len() - start) as u64, &mut length);
        self.0.splice(start - 1..start, length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Message)]
    struct Node {
        #[prost(uint64, required, tag = 1)]
        near: u64,
        #[prost(string, required, tag = 6)]
        text: String,
        #[prost(fixed64, required, tag = 47)]
        fixed: u64,
        #[prost(uint64, required, tag = 58)]
        far: u64,
    }

    #[test]
    fn a_pair_is_a_nested_message_at_every_length() {
        let numbers = [0, 0x7f, 0x80, 0x3fff, 0x4000, u64::MAX];
        for (first, second) in numbers.into_iter().flat_map(|a| numbers.map(|b| (a, b))) {
            for (field, a, b) in [(4, 1, 4), (4, 1, 17), (4, 17, 1), (47, 58, 17)] {
                let (mut pair, mut nested) = (Wire::default(), Wire::default());
                pair.pair(field, (a, first), (b, second));
                nested.nested(field, |wire| {
                    wire.number(a, first);
                    wire.number(b, second);
                });
                assert_eq!(pair.0, nested.0);
            }
        }
    }

    #[test]
    fn the_bytes_are_prosts_at_every_length() {
        let numbers = (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).chain([u64::MAX]);
        let lengths = (100..140).chain([0, 16_383, 16_384]).cycle();
        let (mut direct, mut derived) = (Wire::default(), Wire::default());
        for (number, length) in numbers.zip(lengths) {
            let text = "x".repeat(length);
            direct.nested(11, |node| {
                node.number(1, number);
                node.text(6, &text);
                node.fixed(47, number);
                node.number(58, number);
            });
            derived.message(11, &Node { near: number, text, fixed: number, far: number });
        }
        assert!(direct.0 == derived.0);
    }
}

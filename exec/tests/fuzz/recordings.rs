//! The sample recordings, with damage inside blocks whose checksums are right.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use prost::encoding::{decode_varint, encode_varint};
use rexec_record::stored::block::{Block, Kind, Packer};
use walkdir::WalkDir;

use crate::{awkward_number, each_seed, export_all};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/recordings");

/// Changes a few fields of a protobuf message at any depth. `None` if it is no message.
fn mutate_message(mut rest: &[u8], dice: &mut Rng, rarity: u32) -> Option<Vec<u8>> {
    let mut message = Vec::new();
    while !rest.is_empty() {
        let (key, mut field) = (decode_varint(&mut rest).ok()?, Vec::new());
        encode_varint(key, &mut field);
        match key & 7 {
            0 => {
                let number = decode_varint(&mut rest).ok()?;
                let is_hit = dice.u32(..rarity) == 0;
                encode_varint(if is_hit { awkward_number(dice) } else { number }, &mut field);
            }
            1 => field.extend(rest.split_off(..8)?),
            2 => {
                let length = decode_varint(&mut rest).ok()? as usize;
                let inner = rest.split_off(..length)?;
                let inner = mutate_message(inner, dice, rarity).unwrap_or(inner.into());
                encode_varint(inner.len() as u64, &mut field);
                field.extend(inner);
            }
            _ => return None,
        }
        message.extend(field.repeat(if dice.u32(..4 * rarity) == 0 { dice.usize(..3) } else { 1 }));
    }
    Some(message)
}

fn mutate_bytes(mut bytes: Vec<u8>, dice: &mut Rng) -> Vec<u8> {
    for _ in 0..dice.u8(..4) {
        let (place, mut number) = (dice.usize(..bytes.len()), Vec::new());
        encode_varint(awkward_number(dice), &mut number);
        bytes.splice(place..=place, if dice.bool() { number } else { vec![dice.u8(..)] });
    }
    bytes
}

fn mutate_file(mut blocks: &[u8], dice: &mut Rng) -> Vec<u8> {
    let (mut packer, mut file) = (Packer::new().unwrap(), Vec::new());
    while let Some(block) = Block::read(&mut blocks).unwrap() {
        let (mut header, rarity) = (block.header, 1 << dice.u32(4..12));
        let content = block.content(header.kind).unwrap();
        let content = match header.kind {
            Kind::Events => mutate_bytes(content, dice),
            _ => mutate_message(&content, dice, rarity).unwrap(),
        };
        for field in [&mut header.serial, &mut header.first_tick, &mut header.last_tick] {
            *field = if dice.u8(..30) == 0 { awkward_number(dice) } else { *field };
        }
        file.extend(packer.pack(header, &[&content], &[]).unwrap());
    }
    file
}

#[test]
fn damaged_recordings_do_no_harm() {
    let opened = each_seed(200, |dice, run| {
        let name =
            dice.choice(["v2/ring", "v3/ring", "v3/resources", "v3/crash", "v3/gpu"]).unwrap();
        let sample = Path::new(SAMPLES).join(name);
        for entry in WalkDir::new(&sample).sort_by_file_name().into_iter().map(Result::unwrap) {
            let copy = run.join(entry.path().strip_prefix(&sample).unwrap());
            match entry.file_type().is_dir() {
                true => fs::create_dir_all(copy),
                false => fs::write(copy, mutate_file(&fs::read(entry.path()).unwrap(), dice)),
            }
            .unwrap();
        }
        export_all(run)
    });
    assert!(opened > 0.5, "too few get past the first checks: {opened}");
}

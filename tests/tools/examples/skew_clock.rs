//! Rewrites one rank's recording as if it came from another host, whose clock is off.
//!
//!     skew_clock rexec.data/latest/rank.1 HOST OFFSET_NS PPM

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Result, bail};
use rexec_record::stored::CHECKPOINT_FILES;
use rexec_record::stored::block::{Block, Kind, Packer};
use rexec_record::stored::schema::{Checkpoint, ClockInfo};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, host, offset_ns, ppm] = arguments.as_slice() else {
        bail!("usage: skew_clock RANK_FOLDER HOST OFFSET_NS PPM");
    };
    let (offset_ns, ppm): (i64, f64) = (offset_ns.parse()?, ppm.parse()?);
    for path in CHECKPOINT_FILES.map(|name| Path::new(folder).join(name)) {
        // A short run writes only one of the two.
        let Ok(Some(block)) = File::open(&path).and_then(|mut file| Block::read(&mut file)) else {
            continue;
        };
        let mut checkpoint: Checkpoint = block.message(Kind::Checkpoint)?;
        let ClockInfo { domain, first, last } = &mut checkpoint.clock;
        let gained_ns = ((last.monotonic_ns - first.monotonic_ns) as f64 * ppm / 1e6) as i64;
        first.wall_ns = first.wall_ns.saturating_add_signed(offset_ns);
        last.wall_ns = last.wall_ns.saturating_add_signed(offset_ns + gained_ns);
        last.monotonic_ns = last.monotonic_ns.saturating_add_signed(gained_ns);
        (*domain, checkpoint.launch.host) = (host.clone(), host.clone());
        fs::write(path, Packer::new()?.pack_message(block.header, &checkpoint)?)?;
    }
    Ok(())
}

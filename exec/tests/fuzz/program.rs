//! A real collector, with this process as its program.

use std::path::Path;

use rexec_collector::{Collector, Config, TimelineCaps};
use rexec_record::live::handshake::{self, Request};
use rexec_record::live::ring::Producer;
use rexec_record::live::{ControlBlock, Phase, RecorderConfig, Trigger, map_in_program};
use rexec_record::sources::Source;
use rexec_record::stored::schema::Launch;

/// `play` gets the main rings and the clock. The collector reads only once it has returned.
pub fn record(
    run: &Path,
    every_allocation: bool,
    play: impl FnOnce(&[Producer], &dyn Fn() -> u64),
) {
    let (pid, folder) = (std::process::id(), run.join("rank.0"));
    std::fs::create_dir_all(&folder).unwrap();
    let recorder = RecorderConfig {
        sources: Source::ALL.into_iter().collect(),
        trigger: Trigger::CpuTimer,
        period: 1000,
        every_allocation,
        python_frames: true,
        metrics: Default::default(),
    };
    let config = Config {
        spawns: None,
        folder,
        launched_pid: pid,
        recorder,
        ring_bytes: [1 << 18; 2],
        timeline_caps: Some(TimelineCaps { rank: 1 << 20, job: u64::MAX }),
        rank_in: |_| None,
        patcher: None,
        find_mpi: rexec_patcher::linked_mpi,
        schedule: Default::default(),
        spool: None,
    };
    let address = format!("rexec-fuzz-{pid}-{}", fastrand::u64(..));
    let listener = handshake::listen(address.as_bytes()).unwrap();
    let collector = Collector::start(config, listener).unwrap();

    let (reply, memory) = handshake::ask(address.as_bytes(), Request::Attach).unwrap();
    let chunk = map_in_program(memory.chunk, reply.chunk.bytes()).unwrap();
    let rings: Vec<_> = reply.chunk.rings(chunk).map(|slot| Producer::new(slot.main)).collect();
    play(&rings, &|| reply.clock.now());
    ControlBlock::at(map_in_program(memory.control, size_of::<ControlBlock>()).unwrap())
        .enter(Phase::Exiting);

    let launch = Launch { pid, traced: true, every_allocation, ..Default::default() };
    collector.run(&launch).0.unwrap();
}

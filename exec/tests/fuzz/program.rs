//! A real collector, with this process as its program.

use std::path::Path;

use rexec_collector::{Collector, Config, TimelineCaps};
use rexec_record::live::handshake::{self, Request};
use rexec_record::live::ring::Producer;
use rexec_record::live::{ControlBlock, Mapping, Phase, RecorderConfig, Trigger};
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
    let plan = RecorderConfig {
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
        plan,
        ring_bytes: [1 << 18; 2],
        timeline_caps: Some(TimelineCaps { rank: 1 << 20, job: u64::MAX }),
        rank_in: |_| None,
        patcher: None,
        window: None,
        spool: None,
    };
    let address = format!("rexec-fuzz-{pid}-{}", fastrand::u64(..));
    let listener = handshake::listen(address.as_bytes()).unwrap();
    let collector = Collector::start(config, listener).unwrap();

    let (grant, memory) = handshake::ask(address.as_bytes(), Request::Attach).unwrap();
    let chunk = Mapping::open(memory.chunk, grant.chunk.bytes()).unwrap();
    let rings: Vec<_> = grant.chunk.lanes(&chunk).map(|lane| Producer::new(lane.main)).collect();
    play(&rings, &|| grant.clock.now());
    Mapping::open(memory.control, size_of::<ControlBlock>())
        .unwrap()
        .control()
        .enter(Phase::Exiting);

    let launch = Launch { pid, traced: true, every_allocation, ..Default::default() };
    collector.run(&launch).0.unwrap();
}

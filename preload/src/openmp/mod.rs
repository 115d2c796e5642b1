//! OpenMP's regions, waits and tasks: through OMPT where the runtime has it, and otherwise by
//! standing in front of libgomp.

mod gomp;
mod ompt;
mod runtimes;

use std::cell::Cell;

use rexec_record::live::{OmpTeam, Record};
use rexec_record::sources::{FunctionId, Source};

pub use self::gomp::GATES;
pub use self::runtimes::{asker, bound_to, note_runtime};
use crate::lane::Lane;
use crate::nesting::Nesting;
use crate::{process, thread};

/// A lane's part.
#[derive(Default)]
pub struct Work {
    /// How many regions the thread is the master of.
    depth: Cell<u64>,
    /// For each open wait or task, whether it is a wait, and whether it began in a pause.
    waits: Nesting,
    hidden: Nesting,
    /// The program's code, for a runtime that takes a gate for its caller.
    gates_caller: Cell<u64>,
}

impl Work {
    pub fn is_waiting(&self) -> bool {
        self.waits.top()
    }

    pub fn reset(&self) {
        self.depth.take();
        self.waits.clear();
        self.hidden.clear();
    }
}

fn write(lane: &Lane, record: Record) {
    lane.write(lane.stamp(), &raw const record as u64, record);
}

fn recording_lane() -> Option<&'static Lane> {
    thread::lane().filter(|_| process::records(Source::OpenMp))
}

fn begin_region(code: u64) -> Option<OmpTeam> {
    let lane = recording_lane()?;
    let (master, depth) = (std::ptr::from_ref(lane).addr() / size_of::<Lane>(), &lane.openmp.depth);
    let team =
        OmpTeam::new(code, (master as u64).wrapping_add(1021 * depth.replace(depth.get() + 1)));
    write(lane, Record::ParallelBegin { team, is_master: true });
    Some(team)
}

fn join(team: OmpTeam) {
    thread::lane().inspect(|lane| write(lane, Record::ParallelBegin { team, is_master: false }));
}

fn end_region(team: OmpTeam) {
    if let Some(lane) = thread::existing_lane() {
        lane.openmp.depth.update(|depth| depth.saturating_sub(1));
        write(lane, Record::ParallelEnd { team });
    }
}

fn open(is_wait: bool, record: Record) {
    if let Some(lane) = thread::lane() {
        let is_shown = process::records(Source::OpenMp);
        lane.openmp.waits.push(is_wait);
        lane.openmp.hidden.push(!is_shown);
        is_shown.then(|| write(lane, record));
    }
}

fn close(record: Record) {
    if let Some(lane) = thread::existing_lane() {
        lane.openmp.waits.pop();
        (!lane.openmp.hidden.pop()).then(|| write(lane, record));
    }
}

/// `code` is 0 for that of the region.
fn begin_wait(function: FunctionId, code: u64) {
    open(true, Record::WaitBegin { function, code });
}

fn end_wait() {
    close(Record::WaitEnd {});
}

fn begin_task(code: u64, is_resumed: bool) {
    open(false, Record::TaskBegin { code, is_resumed });
}

fn end_task() {
    close(Record::TaskEnd {});
}

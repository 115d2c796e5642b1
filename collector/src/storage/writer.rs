//! The thread that writes the recording, so that draining never waits for the disk.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender};
use rexec_record::durable;
use rexec_record::stored::block::{Header, Kind, Packer};
use rexec_record::stored::schema::{Checkpoint, Retired, StackTotal};
use rexec_record::stored::{CHECKPOINT_FILES, RETIRED_FILE};

use super::segments::Segments;
use crate::handle::Handle;

/// How far the disk may fall behind before timeline blocks are dropped.
const MAX_QUEUED_BYTES: usize = 16 << 20;
/// Ended threads stay in the checkpoint until there are this many.
const RETIRE_AT: usize = 256;
/// Likewise for frames and totals, so that the cost of a checkpoint does not grow with the run.
const RETIRE_STACKS_AT: usize = 4096;
const MIN_RESERVE: usize = 16 << 10;

enum Job {
    Block { bytes: Vec<u8>, opens_segment: bool },
    LongCalls(Vec<u8>),
    Cap(u64),
    Checkpoint(Box<Checkpoint>, Box<Retired>),
}

#[derive(Default)]
struct Status {
    queued_bytes: AtomicUsize,
    queued_checkpoints: AtomicUsize,
    segment_failed: AtomicBool,
    segment_limit: AtomicU64,
    may_have_gaps: AtomicBool,
}

#[derive(Clone)]
pub struct Queue {
    jobs: Sender<Job>,
    status: Arc<Status>,
}

impl Queue {
    /// False if the disk is too far behind to take the block.
    pub fn offer(&self, bytes: Vec<u8>, opens_segment: bool) -> bool {
        if self.status.queued_bytes.load(Relaxed) > MAX_QUEUED_BYTES {
            return false;
        }
        self.status.queued_bytes.fetch_add(bytes.len(), Relaxed);
        self.jobs.send(Job::Block { bytes, opens_segment }).is_ok()
    }

    pub fn replace_long_calls(&self, block: Vec<u8>) {
        let _ = self.jobs.send(Job::LongCalls(block));
    }

    pub fn set_cap(&self, bytes: u64) {
        let _ = self.jobs.send(Job::Cap(bytes));
    }

    pub fn note_gap(&self) {
        self.status.may_have_gaps.store(true, Relaxed);
    }

    pub fn may_have_gaps(&self) -> bool {
        self.status.may_have_gaps.load(Relaxed)
    }

    pub fn segment_failed(&self) -> bool {
        self.status.segment_failed.load(Relaxed)
    }

    /// The size at which the next segment is due.
    pub fn segment_limit(&self) -> u64 {
        self.status.segment_limit.load(Relaxed)
    }
}

pub struct Writer {
    queue: Queue,
    thread: JoinHandle<io::Result<()>>,
}

impl Writer {
    pub fn start(
        folder: PathBuf,
        spool: Option<PathBuf>,
        timeline_cap: Option<u64>,
        handle: Handle,
    ) -> io::Result<Self> {
        let (jobs, receiver) = crossbeam_channel::unbounded();
        let status = Arc::<Status>::default();
        let queue = Queue { jobs, status: status.clone() };
        let segments = Segments::new(spool.unwrap_or(folder.clone()), timeline_cap.unwrap_or(0));
        status.segment_limit.store(segments.limit(), Relaxed);
        let checkpoints = Checkpoints {
            folder,
            packer: Packer::new()?,
            serial: 0,
            ended: Retired::default(),
            retired_bytes: 0,
        };
        let work = move || write_all(&receiver, &status, &handle, segments, checkpoints);
        Ok(Self {
            queue,
            thread: std::thread::Builder::new().name("rexec-writer".into()).spawn(work)?,
        })
    }

    pub fn queue(&self) -> Queue {
        self.queue.clone()
    }

    pub fn is_behind(&self) -> bool {
        self.queue.status.queued_checkpoints.load(Relaxed) > 0
    }

    pub fn checkpoint(&self, checkpoint: Checkpoint, ended: Retired) {
        self.queue.status.queued_checkpoints.fetch_add(1, Relaxed);
        let _ = self.queue.jobs.send(Job::Checkpoint(Box::new(checkpoint), Box::new(ended)));
    }

    /// Waits for all that is queued, once every other [`Queue`] is gone. Returns the first error.
    pub fn finish(self) -> io::Result<()> {
        drop(self.queue);
        self.thread.join().unwrap_or_else(|_| Err(io::Error::other("the writer failed")))
    }
}

fn write_all(
    jobs: &Receiver<Job>,
    status: &Status,
    handle: &Handle,
    mut segments: Segments,
    mut checkpoints: Checkpoints,
) -> io::Result<()> {
    let mut first_error = io::Result::Ok(());
    for job in jobs {
        let result = match job {
            Job::Block { bytes, opens_segment } => {
                let result = segments.append(&bytes, opens_segment);
                status.segment_failed.store(!segments.is_open(), Relaxed);
                status.segment_limit.store(segments.limit(), Relaxed);
                status.may_have_gaps.fetch_or(result.is_err() || segments.is_near_cap(), Relaxed);
                status.queued_bytes.fetch_sub(bytes.len(), Relaxed);
                result
            }
            Job::LongCalls(block) => segments.replace_long_calls(&checkpoints.folder, &block),
            Job::Cap(bytes) => {
                segments.lower_cap(bytes);
                status.segment_limit.store(segments.limit(), Relaxed);
                Ok(())
            }
            Job::Checkpoint(mut checkpoint, ended) => {
                first_error = first_error.and(match checkpoint.last {
                    true => segments.end_in(&checkpoints.folder, &|| handle.note_progress()),
                    false => segments.flush(),
                });
                status.segment_failed.store(!segments.is_open(), Relaxed);
                if let Err(error) = &first_error {
                    checkpoint.disk_error = error.to_string();
                }
                let result = checkpoints.write(*checkpoint, *ended);
                status.queued_checkpoints.fetch_sub(1, Relaxed);
                result
            }
        };
        first_error = first_error.and(result);
        handle.note_progress();
    }
    first_error
}

struct Checkpoints {
    folder: PathBuf,
    packer: Packer,
    serial: u64,
    /// Ended, and not yet in the `retired` file.
    ended: Retired,
    retired_bytes: u64,
}

impl Checkpoints {
    fn open(&self, name: &str) -> io::Result<File> {
        File::options().write(true).create(true).truncate(false).open(self.folder.join(name))
    }

    fn write(&mut self, mut checkpoint: Checkpoint, ended: Retired) -> io::Result<()> {
        self.ended.processes.extend(ended.processes);
        self.ended.threads.extend(ended.threads);
        self.ended.withdrawn.extend(ended.withdrawn);
        let stacks = &mut self.ended.stacks;
        stacks.append(ended.stacks);
        [&mut stacks.samples, &mut stacks.allocations].into_iter().for_each(compact);
        stacks
            .callers
            .sort_unstable_by_key(|it| (it.context.thread, it.context.path, it.context.frame));
        stacks
            .callers
            .dedup_by(|later, it| (later.context == it.context).then(|| it.add(later)).is_some());
        let entries = stacks.frames.len()
            + stacks.callers.len()
            + stacks.generated.len()
            + stacks.samples.len()
            + stacks.allocations.len()
            + stacks.scripts.len()
            + self.ended.withdrawn.len();
        let is_due = self.ended.threads.len() >= RETIRE_AT || entries >= RETIRE_STACKS_AT;
        let retired = if is_due { self.retire() } else { Ok(()) };
        checkpoint.processes.extend_from_slice(&self.ended.processes);
        checkpoint.threads.extend_from_slice(&self.ended.threads);
        checkpoint.withdrawn.clone_from(&self.ended.withdrawn);
        checkpoint.stacks = self.ended.stacks.clone();
        checkpoint.retired_bytes = self.retired_bytes;

        let block = self
            .packer
            .pack_message(Header::untimed(Kind::Checkpoint, self.serial), &checkpoint)?;
        let [this, other] =
            [self.serial, self.serial + 1].map(|serial| CHECKPOINT_FILES[serial as usize % 2]);
        let file = self.open(this)?;
        file.write_all_at(&block, 0)?;
        if checkpoint.last {
            file.set_len(block.len() as u64)?;
            durable::commit(file)?;
            let _ = fs::remove_file(self.folder.join(other));
        } else {
            // Failing to reserve loses nothing yet.
            let _ =
                reserve(&file, block.len()).and_then(|()| reserve(&self.open(other)?, block.len()));
            durable::close(file)?;
        }
        // After a failure, the next one must not overwrite the last that is whole.
        self.serial += 1;
        retired
    }

    fn retire(&mut self) -> io::Result<()> {
        let block =
            self.packer.pack_message(Header::untimed(Kind::Retired, self.serial), &self.ended)?;
        let file = self.open(RETIRED_FILE)?;
        file.write_all_at(&block, self.retired_bytes)?;
        durable::commit(file)?;
        self.retired_bytes += block.len() as u64;
        self.ended = Retired::default();
        Ok(())
    }
}

/// Pads the file so that a checkpoint twice this size would fit on a disk that has filled up.
fn reserve(file: &File, needed: usize) -> io::Result<()> {
    let (length, wanted) =
        (file.metadata()?.len(), (2 * needed).next_power_of_two().max(MIN_RESERVE));
    file.write_all_at(&vec![0; wanted.saturating_sub(length as usize)], length)
}

/// Adds up the totals that have the same context.
fn compact(totals: &mut Vec<StackTotal>) {
    totals.sort_by_key(|StackTotal { context, .. }| (context.thread, context.path, context.frame));
    totals.dedup_by(|later, kept| {
        let is_same = later.context == kept.context;
        if is_same {
            kept.share.add(later.share);
        }
        is_same
    });
}

//! Opening a run by its checkpoints alone, and keeping only what a status needs of them.

use std::path::{Path, PathBuf};

use rexec_record::stored::schema::{Frame, Heap, Stacks};

use crate::{Job, RankRecording};

/// On a network file system, reading is mostly waiting.
const READERS: usize = 8;

/// `folders` are the ranks', in order. Hosts' clocks are only roughly aligned.
pub fn read(run: &Path, folders: &[(u32, PathBuf)]) -> Job {
    let open = |(rank, folder): &(u32, PathBuf)| {
        let part = RankRecording::open(folder).map(|part| part.map(lighten));
        part.map_err(|error| format!("rank {rank} is left out: {error:#}"))
    };
    let open_all = |share: &[_]| share.iter().map(open).collect::<Vec<_>>();
    let results: Vec<_> = std::thread::scope(|scope| {
        let shares = folders.chunks(folders.len().div_ceil(READERS).max(1));
        let start = |share| {
            (share, std::thread::Builder::new().spawn_scoped(scope, move || open_all(share)))
        };
        let readers: Vec<_> = shares.map(start).collect();
        // A login node may refuse more threads.
        (readers.into_iter())
            .flat_map(|(share, reader)| {
                reader.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| open_all(share))
            })
            .collect()
    });
    let (mut parts, mut problems) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(part) => parts.extend(part),
            Err(problem) => problems.push(problem),
        }
    }
    Job { problems, ..Job::of(run, parts) }
}

/// Of the stacks, only each thread's last stays, so that few places need names.
fn lighten(mut part: RankRecording) -> RankRecording {
    let mut frames = Vec::new();
    let mut processes = std::mem::take(&mut part.processes);
    for process in &mut processes {
        process.stored.heap = Heap::default();
        let mut kept =
            Vec::from_iter(process.stored.crash.as_mut().map(|it| &mut it.context.frame));
        for thread in &mut process.threads {
            thread
                .paths
                .iter_mut()
                .for_each(|path| (path.traffic, path.usage) = Default::default());
            let sample = thread.activity.last_sample.as_mut();
            kept.extend(sample.map(|sample| &mut sample.frame));
        }
        for frame in kept {
            let mut caller = None;
            for code in part.stack(*frame).collect::<Vec<_>>().into_iter().rev() {
                frames.push(Frame { caller, code });
                caller = Some(frames.len() as u32 - 1);
            }
            *frame = caller.unwrap_or(u32::MAX);
        }
    }
    part.checkpoint.stacks = Stacks { frames, ..Stacks::default() };
    RankRecording { processes, ..part }
}

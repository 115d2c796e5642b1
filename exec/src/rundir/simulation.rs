//! Seeded schedules of jobs, commands, kills and suspensions in one folder.
//!
//! `SIMULATION_SEEDS=5..6` runs others.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fastrand::Rng;

use super::fake::{self, Fake, world};
use super::*;

const DATA: &str = "/rexec.data";
const SEEDS: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Healthy,
    /// Some ranks are killed, each at an operation of its own.
    Kills,
    /// All of it stands still for a while.
    Suspension,
}

#[derive(Default)]
struct RankLog {
    folder: Option<PathBuf>,
    /// From its joining to its program's end.
    began: Duration,
    ended: Option<Duration>,
    has_left: bool,
    /// When it was told that the job had the output folder, or that it had not.
    owns: Option<(bool, Duration)>,
}

#[derive(Default)]
struct Log {
    /// By job and rank.
    ranks: Vec<Vec<RankLog>>,
    /// Each merge's run, and the ranks that had ended when it began.
    merges: Vec<(PathBuf, BTreeSet<(usize, usize)>)>,
    removed: Vec<PathBuf>,
}

thread_local!(static LOG: RefCell<Log> = RefCell::default());

fn log<R>(work: impl FnOnce(&mut Log) -> R) -> R {
    LOG.with_borrow_mut(work)
}

fn now() -> Duration {
    world(|world| world.now)
}

fn up_to(dice: &mut Rng, milliseconds: u64) -> Duration {
    Duration::from_millis(dice.u64(..=milliseconds))
}

fn keep_pulse(seat: &Seat<Fake>) {
    let (seat, process) = (seat.clone(), seat.run.host);
    process.spawn(BEAT, move || {
        loop {
            seat.beat(BEAT);
            process.sleep(BEAT);
        }
    });
}

fn leave(seat: &Seat<Fake>) {
    seat.leave(&|| {}, || {
        log(|log| {
            let jobs = log.ranks.iter().enumerate();
            let all = jobs.flat_map(|(job, ranks)| {
                ranks.iter().enumerate().map(move |(rank, it)| ((job, rank), it))
            });
            let ended = all.filter(|(_, it)| it.ended.is_some()).map(|(name, _)| name).collect();
            log.merges.push((seat.run.folder.clone(), ended));
        });
        seat.run.host.sleep(Duration::from_millis(300));
        true
    });
}

fn be_a_rank(process: Fake, id: &str, (job, rank): (usize, usize), length: Duration) {
    let joined =
        Seat::join(&process, Path::new(DATA), Some(id), "run", rank as u32, &process.address());
    let (seat, is_first) = joined.expect("every rank starts");
    assert_eq!(process.with(|it| it.sleeps), 0, "nothing delays a launch");
    let (run, began) = (seat.run.clone(), now());
    log(|log| {
        log.ranks[job][rank] =
            RankLog { folder: Some(run.folder.clone()), began, ..RankLog::default() }
    });
    keep_pulse(&seat);
    let settle = move || {
        let owns = OutputFolder("/".into()).settle(&run, &run.folder, Some(rank as u32), &|| {});
        log(|log| _ = log.ranks[job][rank].owns.get_or_insert((owns, now())));
    };
    if is_first {
        process.spawn(Duration::ZERO, settle.clone());
    }
    process.sleep(length);
    assert!(
        world(|world| world.has(&seat.run.rank_folder(rank as u32))),
        "a live run is not touched"
    );
    process.with(|it| it.sign = Sign::Ending);
    log(|log| log.ranks[job][rank].ended = Some(now()));
    seat.begin_ending();
    settle();
    leave(&seat);
    log(|log| log.ranks[job][rank].has_left = true);
    process.with(|it| it.sign = Sign::Dead);
}

fn runs(process: Fake) -> Vec<Run<Fake>> {
    let names = process.names(Path::new(DATA), usize::MAX).into_iter();
    let names = names.filter(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.map(|name| Run { folder: Path::new(DATA).join(name), host: process }).collect()
}

/// As `rexec report` does or, if `is_certain`, `rexec finish`.
fn complete(process: Fake, run: &Run<Fake>, is_certain: bool) {
    let mut watch = run.watch_some();
    if let Life::Over | Life::Silent = watch.await_life(&|| {})
        && let Ok(seat) = Seat::take_over(run, &watch, is_certain, &process.address())
    {
        keep_pulse(&seat);
        leave(&seat);
    }
}

/// As `rexec clean --all` does.
fn clean(process: Fake) {
    let runs = runs(process);
    let marks = Vec::from_iter(runs.iter().map(Run::mark_count));
    for ((run, certainty), marks) in runs.iter().zip(Run::examine_all(&runs)).zip(marks) {
        if certainty == Certainty::Dead {
            log(|log| log.removed.push(run.folder.clone()));
            let _ = run.remove(marks);
        }
    }
    let removed =
        log(|log| Vec::from_iter(log.removed.iter().filter_map(|it| Some(it.file_name()?.into()))));
    forget_jobs(&process, Path::new(DATA), &removed, process.file_time(Path::new(DATA)).unwrap());
}

fn command(host: usize, delay: Duration, work: impl FnOnce(Fake) + Send + 'static) -> Fake {
    let process = Fake::start(host);
    process.with(|it| it.sign = Sign::Ending);
    process.spawn(delay, move || {
        work(process);
        process.with(|it| it.sign = Sign::Dead);
    });
    process
}

fn launch(dice: &mut Rng, hosts: usize, id: &'static str, size: usize, fate: Fate) {
    let job = log(|log| {
        (log.ranks.push(Vec::from_iter((0..size).map(|_| RankLog::default()))), log.ranks.len() - 1)
            .1
    });
    let (delay, spread) = (up_to(dice, 2000), dice.choice([5, 5, 200, 3000]).unwrap());
    let (length, unevenness) = (up_to(dice, 2500), dice.choice([5, 5, 2000]).unwrap());
    let mut processes = Vec::new();
    for rank in 0..size {
        let (process, length) =
            (Fake::start(dice.usize(..hosts)), length + up_to(dice, unevenness));
        if fate == Fate::Kills && dice.bool() {
            process.with(|it| it.operations_left = dice.u32(..110));
        }
        process.spawn(delay + up_to(dice, spread), move || {
            be_a_rank(process, id, (job, rank), length)
        });
        processes.push(process);
    }
    if fate == Fate::Suspension {
        command(0, delay + up_to(dice, 2500), move |_| {
            let until = now() + Duration::from_secs(8);
            processes.iter().for_each(|process| process.with(|it| it.stopped_until = until));
        });
    }
}

/// Returns the job's folder, unless `clean` has removed a run.
fn check_job(log: &Log, job: usize, fate: Fate, has_reader: bool) -> Option<PathBuf> {
    let ranks = &log.ranks[job];
    let folders = BTreeSet::from_iter(ranks.iter().filter_map(|rank| rank.folder.clone()));
    let folder = folders.first().filter(|_| log.removed.is_empty())?;
    assert_eq!(folders.len(), 1, "a job has one recording");
    let merges = Vec::from_iter(log.merges.iter().filter(|(merged, _)| merged == folder));
    if ranks.iter().all(|rank| rank.has_left) {
        let last = &merges.last().expect("a job that ends is merged").1;
        assert!(
            (0..ranks.len()).all(|rank| last.contains(&(job, rank))),
            "the last merge has all ranks"
        );
        let is_together = ranks.iter().all(|a| ranks.iter().all(|b| Some(a.began) < b.ended));
        assert!(
            merges.len() == 1 || !is_together || fate != Fate::Healthy || has_reader,
            "it is merged once"
        );
    }
    Some(folder.clone())
}

/// Of two healthy jobs, the later does not take the output folder from under the earlier.
fn check_owner(earlier: &[RankLog], later: &[RankLog]) {
    let margin = Duration::from_millis(500);
    let owned = earlier
        .iter()
        .filter_map(|rank| rank.owns.filter(|(owns, _)| *owns))
        .map(|(_, time)| time)
        .min();
    let start = later.iter().map(|rank| rank.began).min().unwrap_or_default();
    for (owns, time) in later.iter().filter_map(|rank| rank.owns) {
        let is_running =
            |rank: &RankLog| rank.began + margin < start && rank.ended > Some(time + margin);
        assert!(
            !(owns
                && owned.is_some_and(|it| it + margin < start)
                && earlier.iter().any(is_running))
        );
    }
}

fn simulate(seed: u64) {
    let dice = &mut Rng::with_seed(!seed);
    let hosts = dice.usize(1..4);
    fake::begin(seed, hosts);
    LOG.take();
    command(0, Duration::ZERO, |process| process.create_dir(Path::new(DATA)).unwrap());
    fake::run();

    let any_fate = |dice: &mut Rng| {
        dice.choice([Fate::Healthy, Fate::Healthy, Fate::Kills, Fate::Kills, Fate::Suspension])
            .unwrap()
    };
    let mut fates = Vec::from_iter((0..dice.usize(1..3)).map(|_| any_fate(dice)));
    let size = if dice.u8(..200) == 0 { 20 } else { dice.usize(1..5) };
    fates.iter().zip(["a", "b"]).for_each(|(fate, id)| launch(dice, hosts, id, size, *fate));
    let has_reader = dice.u8(..3) == 0;
    if has_reader {
        let reader = command(dice.usize(..hosts), up_to(dice, 6000), |process| {
            runs(process)
                .iter()
                .filter(|run| !run.is_complete())
                .for_each(|run| complete(process, run, false));
        });
        reader.with(|it| it.operations_left = dice.u32(..600));
    }
    if dice.u8(..3) == 0 {
        command(dice.usize(..hosts), up_to(dice, 6000), clean);
    }
    fake::run();
    // The launcher's id comes again.
    if fates[0] == Fate::Healthy && dice.u8(..3) == 0 {
        launch(dice, hosts, "a", size, Fate::Healthy);
        fates.push(Fate::Healthy);
        fake::run();
    }

    log(|log| {
        let folders = fates
            .iter()
            .enumerate()
            .filter_map(|(job, fate)| check_job(log, job, *fate, has_reader));
        let folders = Vec::from_iter(folders);
        assert_eq!(BTreeSet::from_iter(&folders).len(), folders.len(), "jobs are not mixed");
        if let ([Fate::Healthy, Fate::Healthy], [a, b]) = (&fates[..], &log.ranks[..]) {
            check_owner(a, b);
            check_owner(b, a);
        }
    });
    let is_healthy = !has_reader
        && fates.iter().all(|fate| *fate != Fate::Kills)
        && log(|log| log.removed.is_empty());
    command(dice.usize(..hosts), Duration::ZERO, move |process| {
        for run in runs(process).iter().filter(|run| !run.is_complete()) {
            assert!(!is_healthy, "a job that ends needs no command");
            let start = now();
            complete(process, run, true);
            assert!(run.is_complete() && now() < start + 5 * BEAT, "`finish` works at once");
        }
    });
    fake::run();
}

#[test]
fn every_rank_starts_each_job_has_one_recording_and_no_live_run_is_touched() {
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(0..SEEDS, |range| {
        let (first, end) = range.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    });
    for seed in seeds {
        assert!(std::panic::catch_unwind(|| simulate(seed)).is_ok(), "seed {seed}");
    }
}

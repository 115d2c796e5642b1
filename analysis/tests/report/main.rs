//! The trace, the dependencies and the report's arithmetic, on recordings whose every time is chosen.

mod dependencies;
mod script;
mod trace;
mod whatif;

use rexec_analysis::Progress;
use rexec_analysis::dependencies::Limits;
use rexec_analysis::report::diff::Diff;
use rexec_analysis::report::{Cause, Hot, LIMITS, Report};

use self::script::{Rank, record};

fn report<const N: usize>(end: f64, script: impl FnOnce(&mut [Rank; N])) -> Report {
    let (job, _folder) = record(end, script);
    Report::of(&job, LIMITS, Progress::NONE)
}

fn milliseconds(seconds: f64) -> u32 {
    (seconds * 1e3).round() as u32
}

/// Each one's kind, cost, losers and culprits.
fn findings(report: &Report) -> Vec<(&str, u32, Vec<u32>, Vec<u32>)> {
    let all = report.findings.iter();
    all.map(|it| (it.kind, milliseconds(it.seconds), it.ranks.clone(), it.caused_by.clone()))
        .collect()
}

fn parts(hot: &[Hot]) -> Vec<(&str, u32)> {
    hot.iter().map(|hot| (hot.name.as_str(), milliseconds(hot.seconds))).collect()
}

#[test]
fn a_transfer_is_no_part_of_the_wait_for_it() {
    let report = report(1000.0, |[a, b]| {
        a.receive(1, [100.0, 900.0]);
        b.send(0, [400.0, 900.0]);
    });
    let transfer = ("mpi_transfer", 1000, vec![0, 1], vec![0, 1]);
    assert_eq!(findings(&report), [transfer, ("late_sender", 300, vec![0], vec![1])]);
    assert_eq!(milliseconds(report.findings[1].share), 150);
}

#[test]
fn a_send_waits_only_if_it_is_still_there_when_the_receiver_comes() {
    let report = report(1000.0, |[a, b]| {
        a.send(1, [0.0, 50.0]).send(1, [100.0, 710.0]);
        b.receive(0, [600.0, 601.0]).receive(0, [700.0, 710.0]);
    });
    assert_eq!(findings(&report), [("late_receiver", 600, vec![0], vec![1])]);
}

#[test]
fn a_collective_waits_for_the_last_to_come() {
    let report = report(1000.0, |[a, b, c]| {
        a.barrier([200.0, 820.0]);
        b.barrier([800.0, 820.0]);
        c.barrier([500.0, 820.0]);
    });
    assert_eq!(findings(&report), [("collective_wait", 900, vec![0, 2], vec![1])]);
    // They compute for 380, 980 and 680 ms.
    let efficiency = report.efficiency.as_ref().unwrap();
    assert_eq!(milliseconds(efficiency.communication), 980);
    assert_eq!(milliseconds(efficiency.load_balance), 694);
    assert_eq!(milliseconds(efficiency.parallel), 680);
    assert_eq!([report.time.compute, report.time.mpi].map(milliseconds), [2040, 960]);
    let spread = report.mpi[0].spread;
    assert_eq!([spread.min, spread.mean, spread.max].map(milliseconds), [20, 320, 620]);
    assert_eq!([spread.min_rank, spread.max_rank], [1, 0]);
}

#[test]
fn waits_with_one_cause_are_one_finding() {
    let report = report(1000.0, |[a, b]| {
        a.receive(1, [0.0, 101.0]).barrier([101.0, 500.0]).send(1, [500.0, 531.0]);
        b.send(0, [100.0, 101.0]).barrier([499.0, 500.0]).receive(0, [530.0, 531.0]);
    });
    assert_eq!(findings(&report), [("collective_wait", 528, vec![0], vec![1])]);
    let first = &report.findings[0];
    let costs = Vec::from_iter(first.waits.iter().map(|it| (it.kind, milliseconds(it.seconds))));
    assert_eq!(costs, [("collective_wait", 398), ("late_sender", 100), ("late_receiver", 30)]);
    assert_eq!((first.cause, milliseconds(first.gain_seconds)), (Cause::UnevenWork, 264));
}

/// Rank 1 is late for a barrier by half of the others' time, and its fixed loop takes `ticks`.
fn cause_of_a_straggler(ticks: u64) -> Cause {
    let report = report(1000.0, |[a, b]| {
        a.calibration(1000).barrier([600.0, 1000.0]);
        b.calibration(ticks).barrier([900.0, 1000.0]);
    });
    report.findings[0].cause
}

#[test]
fn a_slow_core_is_told_from_more_work() {
    assert_eq!([1000, 1450].map(cause_of_a_straggler), [Cause::UnevenWork, Cause::SlowHost]);
}

#[test]
fn late_ranks_that_fill_one_host_of_several_make_it_a_slow_host() {
    let cause = |late: [usize; 2]| {
        let report = report::<6>(1000.0, |ranks| {
            for (number, rank) in ranks.iter_mut().enumerate() {
                rank.host = format!("node{}", number / 2);
                for (start, last) in [0.0, 500.0].into_iter().zip(late) {
                    let work = if late.contains(&number) { 480.0 } else { 330.0 };
                    rank.barrier([start + work + f64::from(number == last), start + 490.0]);
                }
            }
        });
        report.findings[0].cause
    };
    assert_eq!([[2, 3], [1, 2]].map(cause), [Cause::SlowHost, Cause::UnevenWork]);
}

#[test]
fn blame_passes_through_a_rank_that_only_waited() {
    let report = report(1000.0, |[a, b, c]| {
        a.send(1, [800.0, 800.0]);
        b.receive(0, [0.0, 800.0]).send(2, [810.0, 810.0]);
        c.receive(1, [0.0, 810.0]);
    });
    assert_eq!(findings(&report), [("late_sender", 1610, vec![1, 2], vec![0])]);
    assert_eq!(report.findings[0].chain, [0, 1, 2]);
}

#[test]
fn a_rank_that_adds_its_own_delay_shares_the_blame() {
    let report = report(1000.0, |[a, b, c]| {
        a.send(1, [300.0, 300.0]);
        b.receive(0, [0.0, 300.0]).send(2, [900.0, 900.0]);
        c.receive(1, [0.0, 900.0]);
    });
    assert_eq!(findings(&report), [("late_sender", 1200, vec![1, 2], vec![0, 1])]);
}

#[test]
fn no_rank_is_blamed_for_a_stall_from_rexec() {
    let report = report(1000.0, |[a, b, c]| {
        a.stall([100.0, 600.0]).send(1, [600.0, 600.0]);
        b.receive(0, [100.0, 600.0]).send(2, [600.0, 600.0]);
        c.receive(1, [100.0, 600.1]);
    });
    assert_eq!(findings(&report), [("rexec_stall", 1000, vec![1, 2], vec![])]);
}

#[test]
fn a_stall_excuses_only_its_own_length() {
    let report = report(1000.0, |[a, b]| {
        a.stall([100.0, 300.0]).send(1, [700.0, 700.0]);
        b.receive(0, [0.0, 700.0]);
    });
    let expected = [("late_sender", 500, vec![1], vec![0]), ("rexec_stall", 200, vec![1], vec![])];
    assert_eq!(findings(&report), expected);
}

#[test]
fn a_stall_does_not_take_the_blame_for_the_waits_around_it() {
    let report = report(1000.0, |[a, b, c]| {
        a.send(1, [200.0, 200.0])
            .stall([200.0, 300.0])
            .send(1, [300.0, 300.0])
            .send(1, [500.0, 500.0]);
        b.receive(0, [0.0, 200.0]).receive(0, [200.0, 300.0]).receive(0, [300.0, 500.0]);
        b.send(2, [500.0, 500.0]);
        c.receive(1, [0.0, 500.1]);
    });
    let expected =
        [("late_sender", 800, vec![1, 2], vec![0]), ("rexec_stall", 200, vec![1, 2], vec![])];
    assert_eq!(findings(&report), expected);
}

#[test]
fn the_critical_path_changes_rank_at_each_wait() {
    let report = report(1000.0, |[a, b]| {
        a.barrier([300.0, 320.0]).barrier([400.0, 900.0]);
        b.barrier([100.0, 320.0]).barrier([900.0, 900.0]);
    });
    let path = report.critical_path.unwrap();
    assert_eq!(milliseconds(path.seconds), 1000);
    assert_eq!(parts(&path.ranks), [("rank 1", 700), ("rank 0", 300)]);
    assert_eq!(parts(&path.functions), [("[not sampled]", 980), ("MPI_Barrier", 20)]);
}

#[test]
fn too_many_waits_are_estimated_from_some() {
    let mut dice = fastrand::Rng::with_seed(1);
    let (job, _folder) = record(50_000.0, |[a, b]| {
        for start in (0..50_000).map(f64::from) {
            let arrival = start + 0.2 + 0.6 * dice.f64();
            a.barrier([start, arrival]);
            b.barrier([arrival, arrival]);
        }
    });
    let [exact, rough] = [usize::MAX, 5000].map(|max_wait_points| {
        Report::of(&job, Limits { max_wait_points, ..LIMITS }, Progress::NONE)
    });
    assert!(exact.notes.is_empty() && rough.notes[0].contains("from 1/16 of the run"));
    assert!((exact.findings[0].seconds / 25.0 - 1.0).abs() < 0.01);
    assert!((rough.findings[0].seconds / exact.findings[0].seconds - 1.0).abs() < 0.03);
    assert_eq!(rough.findings[0].caused_by, [1]);
}

#[test]
fn runs_of_different_sizes_compare_per_rank() {
    let barrier = |span| move |rank: &mut Rank| _ = rank.barrier(span);
    let before = record::<2>(1000.0, |ranks| ranks.iter_mut().for_each(barrier([0.0, 100.0])));
    let after = record::<8>(1250.0, |ranks| ranks.iter_mut().for_each(barrier([0.0, 400.0])));
    let diff = Diff::of(&before.0, &after.0);
    assert_eq!(diff.change_percent.round(), 25.0);
    assert_eq!(milliseconds(diff.calls[0].change_seconds), 300);
    assert_eq!(diff.calls[0].counts, Some([1.0, 1.0]));
    assert_eq!(milliseconds(-diff.time[1].change_seconds), 50);
}

//! Replays of recordings whose new length can be worked out by hand.

use rexec_analysis::locations::Locations;
use rexec_analysis::recording::Ranks;
use rexec_analysis::whatif::{Answers, Question, Simulator};
use rexec_analysis::{Job, Progress};

use crate::script::{Rank, record};
use crate::{milliseconds, report};

fn ask(job: &Job, question: &Question, max_calls: Option<u64>) -> Answers {
    let locations = Locations::of(job);
    let simulator = Simulator::new(&locations, max_calls, Progress::NONE).unwrap();
    simulator.answer(question, Progress::NONE).unwrap()
}

fn length(job: &Job, question: Question) -> u32 {
    milliseconds(ask(job, &question, None).scenarios[0].seconds.unwrap())
}

fn balance() -> Question {
    Question { balance: true, ..Question::default() }
}

fn ideal() -> Question {
    Question { ideal_network: true, ..Question::default() }
}

/// Each works for 100 and sends, which takes 50 to arrive.
fn ping_pong([a, b]: &mut [Rank; 2]) {
    a.send(1, [100.0, 101.0]).receive(1, [101.0, 300.0]);
    b.receive(0, [0.0, 150.0]).send(0, [250.0, 251.0]);
    // Its last 49 are work.
}

#[test]
fn each_message_on_the_path_costs_its_transfer_and_the_added_latency() {
    let (job, _folder) = record(300.0, ping_pong);
    assert_eq!(length(&job, ideal()), 249);
    assert_eq!(length(&job, Question { latency: 0.02, ..Question::default() }), 340);
    assert_eq!(length(&job, Question::default()), 300);
}

#[test]
fn communication_efficiency_is_serialisation_times_transfer() {
    let efficiency = report(300.0, ping_pong).efficiency.unwrap();
    let parts = [efficiency.serialisation, efficiency.transfer].map(|it| milliseconds(it.unwrap()));
    assert_eq!(parts, [149.0 / 249.0, 249.0 / 300.0].map(milliseconds));
}

/// In each step of 10, one rank works for 9 and the others for 3.
fn uneven<const N: usize>(steps: u32, heavy: fn(u32) -> usize) -> impl FnOnce(&mut [Rank; N]) {
    move |ranks| {
        for (step, start) in (0..steps).map(|step| (step, 10.0 * f64::from(step))) {
            for (number, rank) in ranks.iter_mut().enumerate() {
                rank.barrier([start + if number == heavy(step) { 9.0 } else { 3.0 }, start + 10.0]);
            }
        }
    }
}

#[test]
fn balance_is_step_by_step_and_a_mended_rank_takes_the_median() {
    let (job, _folder) = record(600.0, uneven::<3>(60, |step| step as usize % 3));
    assert_eq!(length(&job, balance()), 60 * (5 + 1));
    assert_eq!(length(&job, Question { ideal_network: true, ..balance() }), 60 * 5);
    let (job, _folder) = record(600.0, uneven::<3>(60, |_| 2));
    let mend =
        |rank| Question { ranks: Some(Ranks::new(vec![rank..=rank])), ..Question::default() };
    assert_eq!([2, 0].map(|rank| length(&job, mend(rank))), [60 * (3 + 1), 600]);
}

#[test]
fn a_finding_has_the_gain_of_a_replay() {
    let report = report(600.0, uneven::<3>(60, |_| 2));
    let sentences = &report.findings[0].explanation;
    let gains = Vec::from_iter(sentences.iter().filter(|it| it.contains(" gain: ")));
    match report.findings[0].predicted_gain {
        Some(gain) => assert_eq!((milliseconds(gain.seconds), gains.len()), (60 * 4, 1)),
        None => panic!("{sentences:?}"),
    }
}

#[test]
fn a_job_of_several_windows_is_replayed_whole_or_from_its_middle() {
    const STEPS: u32 = 50_000;
    let (job, _folder) = record(f64::from(10 * STEPS), uneven::<3>(STEPS, |_| 0));
    assert_eq!(length(&job, balance()), STEPS * 6);
    let answers = ask(&job, &balance(), Some(3000));
    let seconds = answers.scenarios[0].seconds.unwrap();
    assert!((seconds - 300.0).abs() < 1.0, "{seconds}");
    assert!(answers.notes[0].contains("extrapolated from 10.0 s"), "{:?}", answers.notes);
}

#[test]
fn a_wait_for_a_missing_rank_gives_no_number() {
    let (whole, folder) = record(600.0, uneven::<3>(60, |_| 2));
    std::fs::remove_dir_all(&whole.recordings[2].folder).unwrap();
    let answers = ask(&Job::open(folder.path(), Progress::NONE).unwrap(), &balance(), None);
    assert!(answers.notes[0].contains("lacks rank 2, so this covers 67%"), "{:?}", answers.notes);
    assert_eq!(answers.scenarios[0].seconds, None);
    assert!(answers.scenarios[0].reason.as_ref().unwrap().contains("MPI_Barrier"));
}

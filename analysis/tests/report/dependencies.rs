//! What a simulator gets is not thinned as the report's waits are.

use rexec_analysis::Progress;
use rexec_analysis::dependencies::{Item, Limits, WaitKind, Waits, scan};
use rexec_analysis::locations::Locations;
use rexec_analysis::report::LIMITS;
use rexec_analysis::trace::Excerpt;

use crate::script::record;

#[test]
fn only_the_limits_drop_a_short_wait() {
    let (job, _folder) = record(10.0, |[a, b]| {
        a.receive(1, [1.0, 1.003]);
        b.send(0, [1.002, 1.003]);
    });
    let locations = Locations::of(&job);
    let find = |limits| Waits::find(&locations, &Excerpt::default(), limits, Progress::NONE).all;
    assert!(find(LIMITS).is_empty());
    let [wait] = &find(Limits::NONE)[..] else { panic!("there is not exactly one wait") };
    assert_eq!((wait.kind, wait.location, wait.partner), (WaitKind::LateSender, 0, 1));
    assert_eq!((wait.cost() * 1e6).round(), 2.0);
}

#[test]
fn a_scan_has_both_ends_of_a_dependency_that_made_nobody_wait() {
    let (job, _folder) = record(10.0, |[a, b]| {
        a.receive(1, [5.0, 6.0]);
        b.send(0, [1.0, 2.0]);
    });
    let (locations, mut items) = (Locations::of(&job), Vec::new());
    for index in 0..2 {
        scan(&locations, index, &Excerpt::default(), Progress::NONE, |item| items.push(item));
    }
    let wait_point = items.iter().find_map(|item| match item {
        Item::WaitPoint(key, WaitKind::LateSender, call) => Some((*key, call.location, call.start)),
        _ => None,
    });
    let (wanted, location, start) = wait_point.unwrap();
    let releases = items.iter().filter_map(|item| match item {
        Item::Release(key, release) if *key == wanted => Some((release.location, release.time)),
        _ => None,
    });
    assert_eq!(((location, start), Vec::from_iter(releases)), ((0, 0.005), vec![(1, 0.001)]));
}

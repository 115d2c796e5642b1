//! A thread's samples as TAU's `[CONTEXT]`, `[UNWIND]` and `[SAMPLE]` rows.

use std::collections::BTreeSet;

use rexec_analysis::recording::stacks::Place;

use super::Profile;
use super::names::{located, location, source};
use super::timers::{Rows, Tree, add};
use crate::format::{Resolution, View};

/// pprof's line buffer is 64 KiB.
const MAX_STACK_BYTES: usize = 40_000;

fn unresolved(place: &Place, view: View) -> String {
    match place.symbol.rsplit_once('+').filter(|_| view.addresses) {
        Some((_, offset)) => format!("UNRESOLVED {} ADDR {offset}", source(place)),
        None => format!("UNRESOLVED {}", source(place)),
    }
}

fn sample_name(place: &Place, view: View) -> String {
    let whole = Place { line: 0, ..place.clone() };
    match view.resolution {
        _ if !place.has_symbol => format!("[SAMPLE] {}", unresolved(place, view)),
        Resolution::Line => format!("[SAMPLE] {}", located(place)),
        Resolution::Function => format!("[SAMPLE] {}", located(&whole)),
        Resolution::File => format!("[SAMPLE] {}", location(&whole)),
    }
}

fn unwind_name(caller: &Place, callee: &Place, view: View) -> String {
    let callee = match callee.has_symbol {
        true => format!("{}.{}", source(callee), callee.line),
        false => "[UNRESOLVED]".into(),
    };
    match caller.has_symbol {
        true => format!("[UNWIND] {callee} [@] {}", located(caller)),
        false => format!("[UNWIND] {callee} [@] {}", unresolved(caller, view)),
    }
}

/// The innermost calls that fit on a line, outermost first.
fn unwind_names(places: &[Place], view: View) -> Vec<String> {
    let mut bytes = 0;
    let fits = |name: &String| {
        bytes += name.len() + " => ".len();
        bytes < MAX_STACK_BYTES
    };
    let calls = places.windows(2).rev().take(view.unwind_depth);
    let mut names: Vec<_> =
        calls.map(|call| unwind_name(&call[0], &call[1], view)).take_while(fits).collect();
    names.reverse();
    names
}

pub fn add_rows(rows: &mut Rows, profile: &Profile, view: View, tree: &Tree) {
    let recording = profile.recording;
    for total in &profile.thread().samples {
        let count = total.share.count;
        let time = if profile.measures_time() { total.share.amount / 1000 } else { 0 };
        let places = match view.unwind_depth {
            0 => recording
                .stack(total.context.frame)
                .take(1)
                .flat_map(|code| recording.places(code))
                .collect(),
            _ => recording.stack_places(total.context.frame),
        };
        let Some(innermost) = places.last() else { continue };

        let timers = tree.chain_to(total.context.path, view);
        let context = format!("[CONTEXT] {}", timers[timers.len() - 1]);
        let mut path = format!("{} => {context}", timers.join(" => "));
        add(rows, context, "TAU_SAMPLE_CONTEXT", count, 0, time);
        add(rows, path.clone(), "TAU_SAMPLE_CONTEXT|TAU_CALLPATH", count, 0, time);

        let calls = unwind_names(&places, view);
        let group = if calls.is_empty() {
            "TAU_SAMPLE|TAU_CALLPATH"
        } else {
            "TAU_UNWIND|TAU_SAMPLE|TAU_CALLPATH"
        };
        for call in &calls {
            path = format!("{path} => {call}");
            add(rows, path.clone(), group, count, 0, time);
        }
        // A recursive call's time counts once.
        for call in BTreeSet::from_iter(calls) {
            add(rows, call, "TAU_UNWIND", count, 0, time);
        }
        let sample = sample_name(innermost, view);
        add(rows, format!("{path} => {sample}"), group, count, time, time);
        add(rows, sample, "TAU_SAMPLE", count, time, time);
    }
}

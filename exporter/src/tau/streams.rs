//! A device's stream as one more thread of its process, as in TAU.

use rexec_analysis::recording::{Stream, Work};

use super::Profile;
use super::events::Events;
use super::names::{Timer, plain};
use super::timers::{Rows, add};
use crate::format::View;

const GROUP: &str = "TAU_USER";

pub fn rows(profile: &Profile, stream: &Stream, view: View) -> Rows {
    let (mut rows, root) = (Rows::new(), Timer::root());
    // A device counts none of the host's metrics.
    let amount = |raw: u64| if profile.metric.is_none() { raw } else { 0 };
    let has_paths = (view.call_paths || view.samples) && view.path_depth.is_none_or(|it| it > 1);
    add(&mut rows, root.name.clone(), root.group, 1, 0, 0);
    let (mut all_calls, mut all_us) = (0u64, 0u64);
    for total in &stream.totals {
        let name = plain(&profile.recording.work_name(total.work(), total.name));
        let (calls, us) = (total.ns.count, amount(total.ns.sum / 1000));
        let path = has_paths.then(|| format!("{} => {name}", root.name));
        add(&mut rows, name, GROUP, calls, us, us);
        let group = format!("TAU_CALLPATH|{GROUP}");
        path.into_iter().for_each(|path| add(&mut rows, path, &group, calls, us, us));
        (all_calls, all_us) = (all_calls.saturating_add(calls), all_us.saturating_add(us));
    }
    let main = profile.thread();
    let life_us = amount(profile.in_units(main.until.saturating_sub(main.started)));
    let root = &mut rows[0];
    (root.subroutines, root.inclusive) = (all_calls, life_us.max(all_us));
    root.exclusive = root.inclusive - all_us;
    rows
}

pub fn add_events(events: &mut Events, stream: &Stream) {
    for total in &stream.totals {
        let name = match total.work() {
            Work::CopyToDevice => "Bytes copied from Host to Device",
            Work::CopyToHost => "Bytes copied from Device to Host",
            Work::CopyOnDevice => "Bytes copied from Device to Device",
            Work::OtherCopy => "Bytes copied (Other)",
            Work::MigrationToDevice => "Unified Memory Bytes copied from Host to Device",
            Work::MigrationToHost => "Unified Memory Bytes copied from Device to Host",
            Work::MigrationBetweenDevices => "Unified Memory Bytes copied from Device to Device",
            Work::Fill => "Bytes set",
            Work::Kernel | Work::Range => continue,
        };
        events.add(name, None, &total.bytes);
    }
}

//! Work that many would do at the same time, and that one can do for all.

use std::cell::Cell;
use std::path::Path;
use std::time::Duration;

use super::{BEAT, Folders, Host};

/// Does `work` unless it `is_done`. Others that ask for this `task` wait for as long as the work
/// calls its argument now and then, so it must do no harm if it is done twice.
pub fn once(
    host: &impl Host,
    task: &Path,
    is_done: impl Fn() -> bool,
    progress: &dyn Fn(),
    work: impl FnOnce(&dyn Fn()),
) {
    if is_done() {
        return;
    }
    let (mut seen, mut nap, changed) = (None, Duration::from_millis(1), Cell::new(host.now()));
    while !host.make_folder(task).unwrap_or(true) {
        if std::mem::replace(&mut seen, host.read(task).ok()) != seen {
            changed.set(host.now());
        } else if host.now() > changed.get() + 3 * BEAT {
            break;
        }
        host.sleep(nap);
        nap = (2 * nap).min(BEAT / 5);
        progress();
        if is_done() {
            return;
        }
    }
    if !is_done() {
        work(&|| {
            if host.now() > changed.get() + BEAT / 2 {
                let _ = host.touch(task);
                changed.set(host.now());
            }
            progress();
        });
    }
    let _ = host.remove_dir(task);
}

//! Opening and shutting the time in which processes record.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{Builder, sleep};
use std::time::Duration;

use rexec_record::stored::schema::Window;

use crate::handle::Handle;

pub fn keep(Window { delay_ns, duration_ns }: Window, handle: Handle) -> io::Result<()> {
    let set_shut = move |is_outside_window: bool| {
        handle.control().is_outside_window.store(is_outside_window.into(), Relaxed)
    };
    set_shut(delay_ns > 0);
    let keep_time = move || {
        sleep(Duration::from_nanos(delay_ns));
        set_shut(false);
        if let Some(ns) = duration_ns {
            sleep(Duration::from_nanos(ns));
            set_shut(true);
        }
    };
    Builder::new().name("rexec-window".into()).spawn(keep_time).map(drop)
}

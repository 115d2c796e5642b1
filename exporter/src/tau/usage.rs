//! A thread's I/O and memory as TAU's user events.

use rexec_analysis::recording::{FileUsage, HeapUsage, Movement, Sizes};

use super::Profile;
use super::events::Events;
use super::names::{Timer, plain};
use crate::format::View;

const KB: f64 = 1.0 / 1024.0;

impl Events {
    pub fn add_usage(&mut self, profile: &Profile, view: View) {
        let (recording, thread) = (profile.recording, profile.thread());
        let timer_of = |path| Timer::of_path(recording, thread, path, view);
        let by_path = (0..).zip(&thread.paths).map(|(index, path)| (Some(index), &path.usage));
        for (path, usage) in [(None, &thread.usage)].into_iter().chain(by_path) {
            let Some(usage) = usage else { continue };
            let timer = timer_of(path).name;
            usage.files.iter().for_each(|file| self.add_file(profile, Some(&timer), file));
            if let Some(heap) = usage.heap.as_ref().filter(|_| view.heap) {
                self.add_heap(Some(&timer), heap);
            }
        }
        for leak in thread.leaks.iter().filter(|_| view.heap) {
            let name = format!("MEMORY LEAK! Heap Allocate : {}", timer_of(leak.context.path).name);
            self.add(&name, None, &leak.sizes);
        }
        if view.heap && !recording.launch.every_allocation {
            self.add("Heap Allocate", None, &thread.allocated);
        }
        if view.footprint && profile.thread == 0 {
            let (process, mut peak) = (profile.process, Sizes::default());
            peak.add(process.peak_resident_bytes, (process.peak_resident_bytes > 0).into());
            self.add_scaled("Memory Footprint (VmRSS) (KB)", None, &process.resident_bytes, KB);
            self.add_scaled("Peak Memory Usage Resident Set Size (VmHWM) (KB)", None, &peak, KB);
        }
    }

    fn add_file(&mut self, profile: &Profile, timer: Option<&str>, usage: &FileUsage) {
        let file = format!(" <file={}>", plain(&profile.recording.file_name(usage.file)));
        let timebase = profile.recording.own_timebase();
        let rate_ns = timebase.duration_ns(FileUsage::RATE_TICKS << 10) as f64 / 1024.0;
        let us_per_tick = rate_ns / 1000.0 / FileUsage::RATE_TICKS as f64;
        self.add_scaled(&format!("Time in I/O (us){file}"), None, &usage.ticks, us_per_tick);
        let (bytes, rate) = match usage.movement() {
            Movement::Neither => return,
            Movement::Read => ("Bytes Read", "Read Bandwidth (MB/s)"),
            Movement::Written => ("Bytes Written", "Write Bandwidth (MB/s)"),
        };
        for file in ["", &file] {
            self.add_scaled(&format!("{rate}{file}"), timer, &usage.rates, 1e3 / rate_ns.max(1.0));
            self.add(&format!("{bytes}{file}"), timer, &usage.bytes);
        }
    }

    fn add_heap(&mut self, timer: Option<&str>, heap: &HeapUsage) {
        self.add_scaled("Heap Memory Used (KB) at Entry", timer, &heap.at_entry, KB);
        self.add("Heap Allocate", timer, &heap.allocated);
        self.add_scaled("Heap Memory Used (KB)", None, &heap.level, KB);
        self.add("Heap Free", timer, &heap.freed);
        self.add_scaled("Heap Memory Used (KB) at Exit", timer, &heap.at_exit, KB);
        self.add_scaled("Increase in Heap Memory (KB)", timer, &heap.increase, KB);
        self.add_scaled("Decrease in Heap Memory (KB)", timer, &heap.decrease, KB);
    }
}

//! A thread's I/O and memory as TAU's user events.

use indexmap::IndexMap;
use rexec_analysis::stacks::of_thread;
use rexec_record::stored::schema::{FileUsage, HeapUsage, Movement, Sizes};

use super::names::{Timer, plain};
use super::{Profile, View};

const KB: f64 = 1.0 / 1024.0;

/// By name: the sizes, and what turns one into the event's unit.
pub struct Events(pub IndexMap<String, (Sizes, f64)>);

impl Events {
    pub fn add(&mut self, name: String, sizes: &Sizes, unit: f64) {
        if sizes.count > 0 {
            self.0.entry(name).or_insert((Sizes::default(), unit)).0.merge(sizes);
        }
    }

    /// TAU's context is two timers, joined by an arrow that Hatchet cannot read.
    fn add_in(&mut self, timer: &Timer, name: &str, sizes: &Sizes, unit: f64) {
        self.add(name.into(), sizes, unit);
        self.add(format!("{name} : {}", timer.name), sizes, unit);
    }

    pub fn add_usage(&mut self, profile: &Profile, view: View) {
        let (part, thread) = (profile.part, profile.thread());
        let timer_of = |path| Timer::of_path(part, thread, path, view);
        let by_path = (0..).zip(&thread.paths).map(|(index, path)| (Some(index), &path.usage));
        for (path, usage) in [(None, &thread.usage)].into_iter().chain(by_path) {
            let Some(usage) = usage else { continue };
            let timer = timer_of(path);
            usage.files.iter().for_each(|file| self.add_file(profile, &timer, file));
            usage.heap.filter(|_| view.heap).inspect(|heap| self.add_heap(&timer, heap));
        }
        let process = &profile.process.stored;
        if view.heap {
            for leak in of_thread(&process.heap.leaks, thread.id, |leak| leak.context.thread) {
                let name =
                    format!("MEMORY LEAK! Heap Allocate : {}", timer_of(leak.context.path).name);
                self.add(name, &leak.sizes, 1.0);
            }
            if !part.checkpoint.launch.every_allocation {
                self.add("Heap Allocate".into(), &thread.allocated, 1.0);
            }
        }
        if view.footprint && profile.thread == 0 {
            let mut peak = Sizes::default();
            peak.add(process.peak_resident_bytes, (process.peak_resident_bytes > 0).into());
            self.add("Memory Footprint (VmRSS) (KB)".into(), &process.resident_bytes, KB);
            self.add("Peak Memory Usage Resident Set Size (VmHWM) (KB)".into(), &peak, KB);
        }
    }

    fn add_file(&mut self, profile: &Profile, timer: &Timer, usage: &FileUsage) {
        let file = format!(" <file={}>", plain(&profile.part.file_name(usage.file)));
        let rate_ns =
            profile.part.own_timebase().duration_ns(FileUsage::RATE_TICKS << 10) as f64 / 1024.0;
        let us_per_tick = rate_ns / 1000.0 / FileUsage::RATE_TICKS as f64;
        self.add(format!("Time in I/O (us){file}"), &usage.ticks, us_per_tick);
        let (bytes, bandwidth) = match usage.movement() {
            Movement::Neither => return,
            Movement::Read => ("Bytes Read", "Read Bandwidth (MB/s)"),
            Movement::Written => ("Bytes Written", "Write Bandwidth (MB/s)"),
        };
        for file in ["", &file] {
            self.add_in(
                timer,
                &format!("{bandwidth}{file}"),
                &usage.rates,
                1000.0 / rate_ns.max(1.0),
            );
            self.add_in(timer, &format!("{bytes}{file}"), &usage.bytes, 1.0);
        }
    }

    fn add_heap(&mut self, timer: &Timer, heap: &HeapUsage) {
        self.add_in(timer, "Heap Memory Used (KB) at Entry", &heap.at_entry, KB);
        self.add_in(timer, "Heap Allocate", &heap.allocated, 1.0);
        self.add("Heap Memory Used (KB)".into(), &heap.level, KB);
        self.add_in(timer, "Heap Free", &heap.freed, 1.0);
        self.add_in(timer, "Heap Memory Used (KB) at Exit", &heap.at_exit, KB);
        self.add_in(timer, "Increase in Heap Memory (KB)", &heap.increase, KB);
        self.add_in(timer, "Decrease in Heap Memory (KB)", &heap.decrease, KB);
    }
}

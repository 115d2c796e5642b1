//! A thread's user events: TAU's name for statistics of sizes and other values.

use indexmap::IndexMap;
use rexec_analysis::recording::Sizes;

/// By name: the values, and what one of them is in the unit that the name gives.
#[derive(Default)]
pub struct Events(pub IndexMap<String, (Sizes, f64)>);

impl Events {
    /// With a `timer`, it also adds to the event of that context. TAU's context is two timers,
    /// joined by an arrow that Hatchet cannot read, so this names only the inner one.
    pub fn add_scaled(&mut self, name: &str, timer: Option<&str>, sizes: &Sizes, unit: f64) {
        let names = [Some(name.into()), timer.map(|timer| format!("{name} : {timer}"))];
        for name in names.into_iter().flatten().filter(|_| sizes.count > 0) {
            self.0.entry(name).or_insert((Sizes::default(), unit)).0.merge(sizes);
        }
    }

    pub fn add(&mut self, name: &str, timer: Option<&str>, sizes: &Sizes) {
        self.add_scaled(name, timer, sizes, 1.0);
    }
}

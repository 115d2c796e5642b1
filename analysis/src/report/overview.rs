//! The lines on time off the CPU and on placement, for the text and the page.

use super::Report;
use crate::humanize::{counted, percent};

const MAX_SETS: usize = 4;
/// A factor that is nearer to 1 is not worth a line.
const MAX_FACTOR: f64 = 0.97;

impl Report {
    /// What its time outside calls went to, and where it ran. Each line has a label.
    pub fn wall_time_lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        if let Some(it) = &self.efficiency {
            let factors = [("OpenMP threads", it.threads), ("running", it.running)].into_iter();
            let factors = factors.filter(|(_, factor)| *factor < MAX_FACTOR);
            let factors =
                String::from_iter(factors.map(|(name, it)| format!(" × {name} {}", percent(it))));
            if !factors.is_empty() {
                let [overall, parallel] = [it.overall, it.parallel].map(percent);
                lines.push((
                    "Overall",
                    format!("efficiency {overall} = parallel {parallel}{factors}"),
                ));
            }
        }
        let (parts, all) = (self.compute_parts, self.time.compute);
        if parts.unknown < 0.99 * all {
            let shown = parts.parts().into_iter().filter(|(_, seconds)| *seconds >= 0.005 * all);
            let shown = shown.map(|(name, seconds)| format!("{name} {}", percent(seconds / all)));
            lines.push(("Compute", Vec::from_iter(shown).join(", ")));
        }
        if let [first, others @ ..] = &self.placement[..] {
            let others = (!others.is_empty())
                .then(|| format!("; and {}", counted(others.len() as u64, "other host")));
            lines.push(("Placement", first.summary(MAX_SETS) + &others.unwrap_or_default()));
        }
        lines
    }
}

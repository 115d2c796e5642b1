//! Memory that the kernel has to map in again and again.

use super::sentences::{subject, within};
use super::{Candidate, Evidence, Kind};
use crate::locations::Location;
use crate::report::amounts::Amounts;
use crate::report::culprit_code::CulpritCode;
use crate::report::{Cause, paging};

const PAGE_FAULTS: Kind = Kind {
    key: "page_faults",
    title: "Storm of page faults",
    cause: Cause::PageFaults,
    who: |it| format!("{} fresh pages again and again{}.", subject(&it.ranks, "use"), within(it)),
    advice: "Keep large temporaries for reuse, or have glibc keep them: \
        MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000.",
    ..Kind::BASE
};

/// Every page has to be mapped in once. A storm maps in so many times the resident set.
const MIN_REFAULTS: f64 = 3.0;
/// No fault takes longer, not even that of a huge page. So other time in the kernel is not taken
/// for faults.
const MAX_FAULT_SECONDS: f64 = 500e-6;

/// Faults that take longer on average map in huge pages.
const MIN_HUGE_SECONDS: f64 = 20e-6;

/// The process's faults, if they are a storm. They have taken the thread so many `seconds`.
fn faults(location: &Location, seconds: f64) -> Option<f64> {
    let counts = location.process.kernel_counts?;
    let (faults, resident) =
        (counts.page_faults as f64, location.process.peak_resident_bytes as f64);
    let mut mapped = faults * f64::from(counts.page_size);
    if seconds >= MIN_HUGE_SECONDS * faults {
        mapped = mapped.max(paging::large_bytes(location).min(512.0 * mapped));
    }
    (resident > 0.0 && mapped >= MIN_REFAULTS * resident).then_some(faults)
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let locations = evidence.locations;
    let (mut found, mut code) = (Candidate::new(PAGE_FAULTS, None), CulpritCode::default());
    let mut counts = Amounts::default();
    for location in locations.programs() {
        let stacks = paging::stacks(location);
        let Some(faults) = faults(location, stacks.total()) else { continue };
        if location.is_counted {
            found.losers.add(location.rank(), stacks.total().min(faults * MAX_FAULT_SECONDS));
        }
        if location.thread.number == 0 {
            counts.add(location.rank(), faults);
        }
        code.0.extend(CulpritCode::of(location.recording, &stacks).0.0);
    }
    let Some((rank, count)) = counts.largest().filter(|_| evidence.is_a_habit(&found.losers))
    else {
        return Vec::new();
    };
    found.details.push(format!("Rank {rank} has had {count:.0} page faults."));
    (found.culprits, found.frames) = (found.losers.clone(), code.frames());
    vec![found]
}

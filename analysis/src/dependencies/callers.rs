//! Giving each call its callers, though only some have had their stacks taken.

use rustc_hash::FxHashMap;

use crate::locations::{LocationId, SiteId};

/// The latest stack at each site of each thread, by the call's length.
#[derive(Default)]
pub struct RecentCallers(FxHashMap<(LocationId, SiteId, Option<i32>), SiteId>);

impl RecentCallers {
    /// The site, with its callers, of a call that took `seconds`. `taken` is its own narrowest site,
    /// and whether it was picked at random. A call without one is taken to be like the last such
    /// pick that was about as long.
    pub fn full_site(
        &mut self,
        (location, site): (LocationId, SiteId),
        seconds: f64,
        taken: Option<(SiteId, bool)>,
    ) -> SiteId {
        let length = seconds.max(1e-9).log2() as i32;
        let key = |length| (location, site, length);
        let Some((full_site, is_random)) = taken else {
            let lengths = [Some(length), Some(length + 1), Some(length - 1), None];
            return lengths
                .into_iter()
                .find_map(|it| self.0.get(&key(it)).copied())
                .unwrap_or(site);
        };
        for length in [Some(length), None] {
            let latest = self.0.entry(key(length)).or_insert(full_site);
            *latest = if is_random { full_site } else { *latest };
        }
        full_site
    }
}

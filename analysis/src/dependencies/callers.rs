//! Giving each call its callers, though only some have had their stacks taken.

use rustc_hash::FxHashMap;

use super::Call;
use crate::locations::{LocationId, SiteId};

/// The latest stack at each site of each thread, by the call's length.
#[derive(Default)]
pub struct RecentCallers(FxHashMap<(LocationId, SiteId, Option<i32>), SiteId>);

impl RecentCallers {
    /// `taken` is the call's own narrowest site, and whether it was picked at random. A call without
    /// one is taken to be like the last such pick that was about as long.
    pub fn fill_in(&mut self, call: Call, taken: Option<(SiteId, bool)>) -> Call {
        let length = (call.end - call.start).max(1e-9).log2() as i32;
        let key = |length| (call.location, call.site, length);
        let Some((full_site, is_random)) = taken else {
            let lengths = [Some(length), Some(length + 1), Some(length - 1), None];
            let like = lengths.into_iter().find_map(|it| self.0.get(&key(it)));
            return Call { full_site: like.copied().unwrap_or(call.site), ..call };
        };
        for length in [Some(length), None] {
            let latest = self.0.entry(key(length)).or_insert(full_site);
            *latest = if is_random { full_site } else { *latest };
        }
        Call { full_site, has_stack: true, ..call }
    }
}

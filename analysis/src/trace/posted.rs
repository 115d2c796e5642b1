//! The receives that are posted and not yet complete, in a list for each pattern.

use rexec_record::channels::{Key, key};
use rexec_record::table::Table;

use crate::recording::{ANY, Channel};

const NONE: u64 = u64::MAX;

#[derive(Clone, Copy, Default)]
struct Link {
    pattern: Channel,
    /// The requests before and after it with the same pattern, or [`NONE`].
    earlier: u64,
    later: u64,
}

#[derive(Clone, Default)]
pub struct Posted {
    by_request: Table<u64, Link>,
    /// The first and the last request.
    by_pattern: Table<Key, (u64, u64)>,
    wildcards: usize,
}

#[inline(always)]
fn is_wild(pattern: Channel) -> bool {
    pattern.peer == ANY || pattern.tag == ANY
}

impl Posted {
    /// Requests come in order.
    #[inline]
    pub fn add(&mut self, request: u64, pattern: Channel) {
        let (is_known, link) = self.by_request.entry(request);
        if is_known {
            return;
        }
        let (has_others, ends) = self.by_pattern.entry(key(pattern));
        let (first, earlier) = if has_others { *ends } else { (request, NONE) };
        (*ends, *link) = ((first, request), Link { pattern, earlier, later: NONE });
        self.wildcards += usize::from(is_wild(pattern));
        if has_others {
            self.relink(earlier, |link| link.later = request);
        }
    }

    fn relink(&mut self, request: u64, change: impl FnOnce(&mut Link)) {
        self.by_request.get_mut(request).map(change);
    }

    /// Returns its pattern.
    #[inline]
    pub fn remove(&mut self, request: u64) -> Option<Channel> {
        let Link { pattern, earlier, later } = self.by_request.remove(request)?;
        self.wildcards -= usize::from(is_wild(pattern));
        if (earlier, later) == (NONE, NONE) {
            self.by_pattern.remove(key(pattern));
            return Some(pattern);
        }
        self.relink(earlier, |link| link.later = later);
        self.relink(later, |link| link.earlier = earlier);
        let (first, last) = self.by_pattern.get_mut(key(pattern))?;
        *first = if earlier == NONE { later } else { *first };
        *last = if later == NONE { earlier } else { *last };
        Some(pattern)
    }

    #[inline]
    pub fn first_with(&self, pattern: Channel) -> Option<u64> {
        self.by_pattern.get(key(pattern)).map(|(first, _)| *first)
    }

    /// The pattern of a receive before `request` that a message on `channel` could match.
    #[inline]
    pub fn earlier_match(&self, request: u64, channel: Channel) -> Option<Channel> {
        let Channel { peer, tag, .. } = channel;
        let patterns = [(peer, tag), (ANY, tag), (peer, ANY), (ANY, ANY)];
        let patterns = patterns.into_iter().take(if self.wildcards > 0 { 4 } else { 1 });
        patterns
            .map(|(peer, tag)| Channel { peer, tag, ..channel })
            .find(|pattern| self.first_with(*pattern).is_some_and(|first| first < request))
    }
}

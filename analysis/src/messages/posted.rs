//! The receives that are posted and not yet complete, in a list for each pattern.

use rexec_record::channels::{Key, key};
use rexec_record::stored::schema::Channel;
use rexec_record::stored::timeline::ANY;
use rexec_record::table::Table;

const NONE: u64 = u64::MAX;

#[derive(Clone, Copy, Default)]
struct Link {
    pattern: Channel,
    /// The operations before and after it with the same pattern, or [`NONE`].
    earlier: u64,
    later: u64,
}

#[derive(Clone, Default)]
pub struct Posted {
    by_operation: Table<u64, Link>,
    /// The first and the last operation.
    by_pattern: Table<Key, (u64, u64)>,
    wildcards: usize,
}

#[inline(always)]
fn is_wild(pattern: Channel) -> bool {
    pattern.peer == ANY || pattern.tag == ANY
}

impl Posted {
    /// Operations come in order.
    #[inline]
    pub fn add(&mut self, operation: u64, pattern: Channel) {
        let (is_known, link) = self.by_operation.entry(operation);
        if is_known {
            return;
        }
        let (has_others, ends) = self.by_pattern.entry(key(pattern));
        let (first, earlier) = if has_others { *ends } else { (operation, NONE) };
        (*ends, *link) = ((first, operation), Link { pattern, earlier, later: NONE });
        self.wildcards += usize::from(is_wild(pattern));
        if has_others {
            self.relink(earlier, |link| link.later = operation);
        }
    }

    fn relink(&mut self, operation: u64, change: impl FnOnce(&mut Link)) {
        self.by_operation.get_mut(operation).map(change);
    }

    /// Returns its pattern.
    #[inline]
    pub fn remove(&mut self, operation: u64) -> Option<Channel> {
        let Link { pattern, earlier, later } = self.by_operation.remove(operation)?;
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

    /// The pattern of a receive before `operation` that a message on `channel` could match.
    #[inline]
    pub fn rival_of(&self, operation: u64, channel: Channel) -> Option<Channel> {
        let Channel { peer, tag, .. } = channel;
        let patterns = [(peer, tag), (ANY, tag), (peer, ANY), (ANY, ANY)];
        let patterns = patterns.into_iter().take(if self.wildcards > 0 { 4 } else { 1 });
        patterns
            .map(|(peer, tag)| Channel { peer, tag, ..channel })
            .find(|pattern| self.first_with(*pattern).is_some_and(|first| first < operation))
    }
}

//! The operations behind request handles.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rexec_record::stored::schema::Transfer;
use rustc_hash::FxHashMap;

use super::Operation;

/// Each is a completion that a thread has yet to report, so only missed ones could add up to this.
const MOST_DISPLACED: usize = 4096;
/// A CPU may stamp a wait this long before it has loaded the handle from another thread.
const EARLY_TICKS: u64 = 1000;

#[derive(Clone, Copy)]
pub struct Request {
    pub operation: Operation,
    /// When the program got the handle, or started it.
    pub since: u64,
    pub cancelling: bool,
}

#[derive(Default)]
pub struct Requests {
    active: FxHashMap<u64, Request>,
    /// MPI frees a handle inside a wait. Another thread can be given it, and say so, before the
    /// waiter has reported the completion.
    displaced: VecDeque<(u64, Request)>,
}

impl Requests {
    #[inline(always)]
    pub fn activate(&mut self, handle: u64, operation: Operation, since: u64) {
        // Sends that are complete at once all share one handle, and need no keeping.
        if let Some(earlier) =
            self.active.insert(handle, Request { operation, since, cancelling: false })
            && !matches!(earlier.operation.transfer, Transfer::Send | Transfer::Collective)
        {
            if self.displaced.len() == MOST_DISPLACED {
                self.displaced.pop_front();
            }
            self.displaced.push_back((handle, earlier));
        }
    }

    /// Removes the request that `handle` stood for at `time`.
    #[inline(always)]
    pub fn take(&mut self, handle: u64, time: u64) -> Option<Request> {
        if let Entry::Occupied(entry) = self.active.entry(handle)
            && entry.get().since <= time
        {
            return Some(entry.remove());
        }
        let was_it = |(other, request): &(u64, Request)| *other == handle && request.since <= time;
        if let Some(index) = self.displaced.iter().rposition(was_it) {
            return self.displaced.remove(index).map(|(_, request)| request);
        }
        self.active.get(&handle).filter(|request| request.since - time <= EARLY_TICKS)?;
        self.active.remove(&handle)
    }

    /// Removes `handle` if it stands for exactly `operation`, and did so at `time`.
    #[inline(always)]
    pub fn take_if(&mut self, handle: u64, time: u64, operation: Operation) -> bool {
        match self.active.entry(handle) {
            Entry::Occupied(entry)
                if entry.get().since <= time && entry.get().operation == operation =>
            {
                entry.remove();
                true
            }
            _ => false,
        }
    }

    pub fn cancel(&mut self, handle: u64) {
        self.active.entry(handle).and_modify(|request| request.cancelling = true);
    }

    pub fn get(&self, handle: u64) -> Option<Operation> {
        self.active.get(&handle).map(|request| request.operation)
    }

    pub fn is_any_cancelling(&self) -> bool {
        self.active.values().any(|request| request.cancelling)
    }

    pub fn len(&self) -> usize {
        self.active.len() + self.displaced.len()
    }

    pub fn operations(&self) -> impl Iterator<Item = Operation> {
        let displaced = self.displaced.iter().map(|(_, request)| request);
        self.active.values().chain(displaced).map(|request| request.operation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_gets_the_request_of_its_time_even_if_stamped_a_little_early() {
        let (transfer, group, channel, bytes) = (Transfer::Receive, 0, Default::default(), None);
        let mut requests = Requests::default();
        for (number, since) in [(1, 5000), (2, 9000)] {
            requests.activate(7, Operation { transfer, group, channel, bytes, number }, since);
        }
        let taken = [8990, 2000, 8990].map(|time| Some(requests.take(7, time)?.operation.number));
        assert_eq!(taken, [Some(1), None, Some(2)]);
    }
}

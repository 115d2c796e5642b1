//! The operations behind request handles.

use std::collections::VecDeque;

use rexec_record::stored::schema::Transfer;
use rexec_record::table::{Place, Table};

use super::Operation;

/// Each is a completion that a thread has yet to report, so only missed ones could add up to this.
const MAX_DISPLACED: usize = 4096;
/// A CPU may stamp a wait this long before it has loaded the handle from another thread.
const EARLY_TICKS: u64 = 1000;

#[derive(Clone, Copy, Default)]
pub struct Request {
    pub operation: Operation,
    /// When the program got the handle, or started it.
    pub since: u64,
    pub cancelling: bool,
}

#[derive(Default)]
pub struct Requests {
    active: Table<u64, Request>,
    /// MPI frees a handle inside a wait. Another thread can be given it, and say so, before the
    /// waiter has reported the completion.
    displaced: VecDeque<(u64, Request)>,
    /// Sends that have lost their place to another with the same handle, less the completions that
    /// have found no request. Those of null requests make it fall short.
    pub unlisted: i64,
}

/// No handle has its top bit set.
#[inline(always)]
pub fn key(handle: u64) -> u64 {
    handle & u64::MAX >> 1
}

#[cold]
#[inline(never)]
fn displace(displaced: &mut VecDeque<(u64, Request)>, handle: u64, request: &Request) {
    if displaced.len() == MAX_DISPLACED {
        displaced.pop_front();
    }
    displaced.push_back((handle, *request));
}

impl Requests {
    #[inline(always)]
    pub fn activate(&mut self, handle: u64, operation: Operation, since: u64) {
        let (is_taken, request) = self.active.entry(key(handle));
        // Sends that are complete at once all share one handle, and need no keeping.
        if is_taken {
            match request.operation.transfer {
                Transfer::Send | Transfer::Collective => self.unlisted += 1,
                _ => displace(&mut self.displaced, handle, request),
            }
        }
        *request = Request { operation, since, cancelling: false };
    }

    /// The request that `handle` was given out for last.
    #[inline(always)]
    pub fn find(&self, handle: u64) -> Option<(Place, &Request)> {
        self.active.find(key(handle))
    }

    #[inline(always)]
    pub fn remove_at(&mut self, place: Place) {
        self.active.remove_at(place);
    }

    #[inline(always)]
    pub fn has_displaced(&self) -> bool {
        !self.displaced.is_empty()
    }

    /// Removes the request that `handle` stood for at `time`.
    pub fn take(&mut self, handle: u64, time: u64) -> Option<Request> {
        let was_it = |(other, request): &(u64, Request)| *other == handle && request.since <= time;
        let since = self.find(handle).map(|(_, request)| request.since);
        if since.is_none_or(|since| since > time)
            && let Some(index) = self.displaced.iter().rposition(was_it)
        {
            return self.displaced.remove(index).map(|(_, request)| request);
        }
        if since.is_none_or(|since| since > time + EARLY_TICKS) {
            self.unlisted -= 1;
            return None;
        }
        self.active.remove(key(handle))
    }

    pub fn cancel(&mut self, handle: u64) {
        self.active.get_mut(key(handle)).into_iter().for_each(|request| request.cancelling = true);
    }

    pub fn get(&self, handle: u64) -> Option<Operation> {
        self.active.get(key(handle)).map(|request| request.operation)
    }

    pub fn is_any_cancelling(&self) -> bool {
        self.active.iter().any(|(_, request)| request.cancelling)
    }

    pub fn len(&self) -> usize {
        self.active.len() + self.displaced.len()
    }

    pub fn operations(&self) -> impl Iterator<Item = Operation> {
        let displaced = self.displaced.iter().map(|(_, request)| request);
        self.active
            .iter()
            .map(|(_, request)| request)
            .chain(displaced)
            .map(|request| request.operation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_gets_the_request_of_its_time_even_if_stamped_a_little_early() {
        let receive = Operation { transfer: Transfer::Receive, ..Operation::default() };
        let mut requests = Requests::default();
        for (number, since) in [(1, 5000), (2, 9000)] {
            requests.activate(7, Operation { number, ..receive }, since);
        }
        let taken = [8990, 2000, 8990].map(|time| Some(requests.take(7, time)?.operation.number));
        assert_eq!(taken, [Some(1), None, Some(2)]);
    }

    #[test]
    fn a_request_is_paired_once_and_keeps_its_cancellation() {
        let mut requests = Requests::default();
        (1..=3).for_each(|number| {
            requests.activate(number, Operation { number, ..Operation::default() }, 10)
        });
        requests.cancel(2);
        let taken = [2, 2, 3, 9]
            .map(|handle| requests.take(handle, 20).map(|it| (it.operation.number, it.cancelling)));
        assert_eq!(taken, [Some((2, true)), None, Some((3, false)), None]);
        assert_eq!(requests.len(), 1);
    }

    #[test]
    fn handles_that_are_reused_and_never_completed_take_bounded_memory() {
        let mut requests = Requests::default();
        for (handle, transfer) in [(1, Transfer::Send), (2, Transfer::Receive)] {
            for time in 0..2 * MAX_DISPLACED as u64 {
                requests.activate(handle, Operation { transfer, ..Operation::default() }, time);
            }
        }
        assert_eq!(requests.len(), 2 + MAX_DISPLACED);
    }
}

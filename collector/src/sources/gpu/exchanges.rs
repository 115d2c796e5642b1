//! NCCL's and RCCL's operations, until they are seen to end.
//!
//! A call only queues its operation, and rexec puts nothing of its own into a stream. But a stream
//! runs in order, so an operation has ended once the next launch in its stream has, whichever
//! thread made that. As a rule it is the operation's own kernel. A wait for the stream ends it too.

use std::collections::VecDeque;

use rexec_record::live::NcclForm;
use rexec_record::stored::schema::{Evidence, Exchange, Gpu, NCCL_TYPES};
use rexec_record::stored::schema::{NcclOperation, NcclSignature};

use super::communicators::Communicators;

/// A stream holds fewer, so an older one has ended.
const MAX_PENDING: usize = 2048;
const MAX_QUEUES: usize = 256;
const MAX_STORED: usize = 16;
/// The handles up to this one name a default stream, of which each device has its own.
const LAST_DEFAULT_STREAM: u64 = 2;

/// A stream's handle, and its device if that is known.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub stream: u64,
    pub device: Option<u32>,
}

impl Place {
    fn may_be_on(self, device: Option<u32>) -> bool {
        self.device.zip(device).is_none_or(|(own, other)| own == other)
    }

    fn may_be(self, other: Self) -> bool {
        self.stream == other.stream
            && (self.stream > LAST_DEFAULT_STREAM || self.may_be_on(other.device))
    }
}

/// What a call has asked for.
#[derive(Clone, Copy)]
pub struct Operation {
    /// Absent during a pause.
    pub site: Option<u32>,
    /// The communicator's handle.
    pub team: u64,
    pub count: u64,
    pub form: NcclForm,
}

impl Operation {
    pub fn bytes(&self) -> u64 {
        let size = NCCL_TYPES.get(usize::from(self.form.datatype)).map_or(1, |(_, size)| *size);
        self.count.saturating_mul(size)
    }
}

struct Pending {
    /// Absent if it began during a pause.
    stored: Option<Exchange>,
    since: u64,
    team: u64,
    /// The tick of the launch whose end implies its own, and whether that launch is NCCL's.
    launch: Option<(u64, bool)>,
}

#[derive(Default)]
pub struct Exchanges {
    pub communicators: Communicators,
    /// For each stream that has any, oldest first.
    queues: VecDeque<(Place, VecDeque<Pending>)>,
}

impl Exchanges {
    pub fn end_communicator(&mut self, handle: u64) {
        self.communicators.end(handle);
        self.queues.iter_mut().for_each(|(_, queue)| queue.retain(|it| it.team != handle));
    }

    pub fn begin(&mut self, operation: &Operation, stream: u64, since: u64) {
        let &Operation { site, team, count, form } = operation;
        let Some(communicator) = self.communicators.get(team) else { return };
        let (ordinal, peer) = match form.operation {
            NcclOperation::PointToPoint => (0, Some(form.peer)),
            collective => {
                let (datatype, reduction) = (form.datatype.into(), form.reduction.into());
                let (operation, root) = (collective.into(), form.peer);
                let signature = NcclSignature { operation, count, datatype, reduction, root };
                (communicator.count(site, signature), None)
            }
        };
        let (id, bytes) = (communicator.stored.id, operation.bytes());
        let stored =
            site.map(|site| Exchange { site, since, bytes, team: id, ordinal, peer, evidence: 0 });
        let place = Place { stream, device: communicator.stored.device };
        let queue = self.queue(place);
        queue.push_back(Pending { stored, since, team, launch: None });
        if queue.len() > MAX_PENDING {
            queue.pop_front();
        }
    }

    /// Undoes the last [`Self::begin`] with these arguments.
    pub fn retract(&mut self, team: u64, stream: u64, form: NcclForm) {
        let Some(communicator) = self.communicators.get(team) else { return };
        if form.operation != NcclOperation::PointToPoint {
            communicator.uncount();
        }
        let device = communicator.stored.device;
        let queue = self.queue(Place { stream, device });
        queue.iter().rposition(|it| it.team == team).map(|index| queue.remove(index));
    }

    fn queue(&mut self, place: Place) -> &mut VecDeque<Pending> {
        let index = self.queues.iter().position(|(own, _)| *own == place).unwrap_or_else(|| {
            if self.queues.len() == MAX_QUEUES {
                self.queues.pop_front();
            }
            self.queues.push_back((place, VecDeque::new()));
            self.queues.len() - 1
        });
        &mut self.queues[index].1
    }

    /// `nccl_call` is the start of the call of NCCL's that makes the launch, if one does. A large
    /// group takes several kernels, of which the last counts.
    pub fn launch(&mut self, place: Place, tick: u64, nccl_call: Option<u64>) {
        let is_free = |it: &&mut Pending| {
            it.launch.is_none_or(|(earlier, _)| nccl_call.is_some_and(|start| earlier >= start))
        };
        for (_, queue) in self.queues.iter_mut().filter(|(own, _)| own.may_be(place)) {
            let free = queue.iter_mut().rev().take_while(is_free);
            free.for_each(|it| it.launch = Some((tick, nccl_call.is_some())));
        }
    }

    pub fn finish_launch(&mut self, place: Place, tick: u64) {
        self.forget(|own, it| own.may_be(place) && it.launch.is_some_and(|(at, _)| at <= tick));
    }

    /// What was begun by `since` has ended: in `stream`, or else on all of `device`.
    pub fn finish(&mut self, stream: Option<u64>, device: Option<u32>, since: u64) {
        let is_covered = |own: Place| match stream {
            Some(stream) => own.may_be(Place { stream, device }),
            None => own.may_be_on(device),
        };
        self.forget(|own, it| is_covered(own) && it.since <= since);
    }

    fn forget(&mut self, has_ended: impl Fn(Place, &Pending) -> bool) {
        self.queues.retain_mut(|(place, queue)| {
            while queue.front().is_some_and(|oldest| has_ended(*place, oldest)) {
                queue.pop_front();
            }
            !queue.is_empty()
        });
    }

    /// `other_work` is the tick of the oldest launch that is not NCCL's and has no times yet.
    pub fn describe(&self, gpu: &mut Gpu, other_work: Option<u64>) {
        gpu.communicators = self.communicators.snapshot();
        let store = |pending: &Pending| {
            let evidence = match pending.launch {
                None => Evidence::Unwatched,
                Some((at, true)) if other_work.is_none_or(|other| other > at) => {
                    Evidence::KernelRuns
                }
                Some(_) => Evidence::BehindWork,
            };
            Some(Exchange { evidence: evidence.into(), ..pending.stored? })
        };
        let mut all = Vec::from_iter(self.queues.iter().flat_map(|it| &it.1).filter_map(store));
        all.sort_by_key(|it| it.since);
        if all.len() > MAX_STORED {
            all.drain(MAX_STORED / 2..all.len() - MAX_STORED / 2);
        }
        gpu.unfinished = all;
    }
}

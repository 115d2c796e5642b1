//! Messages so small and so many that their overhead is the cost.

use std::collections::BTreeMap;

use super::sentences::{place, subject};
use super::{Candidate, Evidence, Kind};
use crate::dependencies::{Wait, WaitKind};
use crate::locations::SiteId;
use crate::recording::Transfer;
use crate::report::Cause;
use crate::report::amounts::{Amounts, share};
use crate::spans::length;

const TINY_MESSAGES: Kind = Kind {
    key: "tiny_messages",
    title: "Flood of tiny messages",
    cause: Cause::Communication,
    who: |it| format!("{} tiny messages{}.", subject(&it.caused_by, "send"), place(it)),
    advice: "Pack them into fewer, larger messages.",
    ..Kind::BASE
};

const MIN_MESSAGES: f64 = 10_000.0;
const MAX_MEAN_BYTES: f64 = 256.0;
const MAX_MEAN_SECONDS: f64 = 20e-6;
/// A shorter wait is one message's turn in the flood. A longer one has a cause of its own.
const LONG_WAIT: f64 = 100e-6;

#[derive(Default)]
struct Flow {
    messages: f64,
    bytes: f64,
    /// Both by rank.
    sent: Amounts<u32>,
    seconds: Amounts<u32>,
}

/// The sites whose messages are a flood.
pub struct Floods(BTreeMap<SiteId, Flow>);

fn is_for_a_message(wait: &Wait) -> bool {
    matches!(wait.kind, WaitKind::LateSender | WaitKind::LateReceiver)
}

impl Floods {
    pub(super) fn of(&Evidence { locations, waits, .. }: &Evidence) -> Self {
        let mut flows = BTreeMap::<SiteId, Flow>::new();
        for (rank, call) in locations.counted_calls().filter(|(_, call)| call.role.is_mpi()) {
            let flow = flows.entry(call.site).or_default();
            flow.seconds.add(rank, call.seconds);
            for traffic in &call.path.traffic {
                let count = traffic.bytes.count as f64;
                match traffic.transfer() {
                    Transfer::Send | Transfer::Put | Transfer::Get => flow.sent.add(rank, count),
                    Transfer::Receive => {}
                    _ => continue,
                }
                flow.messages += count;
                flow.bytes += traffic.bytes.sum as f64;
            }
        }
        flows.retain(|_, it| {
            it.messages >= MIN_MESSAGES && it.bytes <= MAX_MEAN_BYTES * it.messages
        });
        for wait in
            waits.all.iter().filter(|it| is_for_a_message(it) && length(&it.span) >= LONG_WAIT)
        {
            if let Some(flow) = flows.get_mut(&wait.site) {
                flow.seconds.add(locations[wait.location].rank(), -wait.cost());
            }
        }
        flows.retain(|_, it| it.seconds.total() <= MAX_MEAN_SECONDS * it.messages);
        Self(flows)
    }

    pub fn has(&self, site: SiteId) -> bool {
        self.0.contains_key(&site)
    }

    /// Whether the wait's cost is part of the flood's.
    pub fn explains(&self, wait: &Wait) -> bool {
        is_for_a_message(wait) && length(&wait.span) < LONG_WAIT && self.0.contains_key(&wait.site)
    }
}

/// At most one for the job, since a flood's sends and receives are at different sites.
pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let Floods(flows) = Floods::of(evidence);
    let sent: Amounts<_> = flows.iter().map(|(site, flow)| (*site, flow.sent.total())).collect();
    let Some((&site, count)) = sent.largest() else { return Vec::new() };
    let mut found = Candidate::new(TINY_MESSAGES, Some(site));
    let (bytes, all) = (flows[&site].bytes / flows[&site].messages, sent.total());
    let others = match share(count, all) {
        ..0.995 => format!(", and other lines send {:.0} more", all - count),
        _ => String::new(),
    };
    found.details.push(format!("They are {count:.0}, of {bytes:.0} bytes on average{others}."));
    for flow in flows.into_values() {
        found.losers.extend(flow.seconds.0.into_iter().filter(|(_, seconds)| *seconds > 0.0));
        found.culprits.extend(flow.sent.0);
    }
    vec![found]
}

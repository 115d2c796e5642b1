//! Messages so small and so many that their overhead is the cost.

use std::collections::{BTreeMap, BTreeSet};

use rexec_record::stored::schema::Transfer;

use super::Draft;
use crate::report::Kind;
use crate::report::cast::{Cast, length, share};
use crate::report::sites::SiteId;
use crate::report::tally::Tally;
use crate::report::waits::{Reason, Wait, Waits};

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
    sent: Tally<u32>,
    seconds: Tally<u32>,
}

pub struct Floods {
    sites: BTreeSet<SiteId>,
    /// One for the job, since a flood's sends and receives are at different sites.
    pub draft: Option<Draft>,
}

fn is_for_a_message(wait: &Wait) -> bool {
    matches!(wait.reason, Reason::LateSender | Reason::LateReceiver)
}

fn flows(cast: &Cast, waits: &Waits) -> BTreeMap<SiteId, Flow> {
    let mut flows = BTreeMap::<SiteId, Flow>::new();
    for actor in cast.counted() {
        for call in actor.calls.iter().filter(|call| call.role.is_mpi()) {
            let flow = flows.entry(call.site).or_default();
            flow.seconds.add(actor.rank(), call.seconds);
            for traffic in &call.path.traffic {
                let count = traffic.bytes.count as f64;
                match traffic.transfer() {
                    Transfer::Send | Transfer::Put | Transfer::Get => {
                        flow.sent.add(actor.rank(), count)
                    }
                    Transfer::Receive => {}
                    _ => continue,
                }
                flow.messages += count;
                flow.bytes += traffic.bytes.sum as f64;
            }
        }
    }
    for wait in waits.all.iter().filter(|it| is_for_a_message(it) && length(&it.span) >= LONG_WAIT)
    {
        if let Some(flow) = flows.get_mut(&wait.site) {
            flow.seconds.add(cast[wait.actor].rank(), -wait.cost());
        }
    }
    flows
}

impl Floods {
    pub fn find(cast: &Cast, waits: &Waits) -> Self {
        let mut flows = flows(cast, waits);
        flows.retain(|_, flow| {
            flow.messages >= MIN_MESSAGES
                && flow.bytes <= MAX_MEAN_BYTES * flow.messages
                && flow.seconds.total() <= MAX_MEAN_SECONDS * flow.messages
        });
        let sent: Tally<_> = flows.iter().map(|(site, flow)| (*site, flow.sent.total())).collect();
        let Some((&site, count)) = sent.largest() else {
            return Self { sites: BTreeSet::new(), draft: None };
        };
        let mut draft = Draft::new(Kind::TinyMessages, Some(site));
        let (bytes, all) = (flows[&site].bytes / flows[&site].messages, sent.total());
        let others = match share(count, all) {
            ..0.995 => format!(", and other lines send {:.0} more", all - count),
            _ => String::new(),
        };
        draft.detail =
            Some(format!("They are {count:.0}, of {bytes:.0} bytes on average{others}."));
        let sites = flows.keys().copied().collect();
        for flow in flows.into_values() {
            draft.losers.extend(flow.seconds.0.into_iter().filter(|(_, seconds)| *seconds > 0.0));
            draft.culprits.extend(flow.sent.0);
        }
        Self { sites, draft: Some(draft) }
    }

    /// Its cost is then the flood's.
    pub fn explains(&self, wait: &Wait) -> bool {
        is_for_a_message(wait) && length(&wait.span) < LONG_WAIT && self.sites.contains(&wait.site)
    }
}

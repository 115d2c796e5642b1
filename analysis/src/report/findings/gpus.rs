//! Ranks that take turns at one GPU, while others that they can see stay unused.

use std::collections::{BTreeMap, BTreeSet};

use super::{Candidate, Evidence, Kind, sentences};
use crate::humanize::counted;
use crate::locations::Role;
use crate::recording::Card;
use crate::recording::devices::bus_id;
use crate::report::Cause;
use crate::report::amounts::Amounts;

const SHARED_GPU: Kind = Kind {
    key: "shared_gpu",
    title: "Crowding on a GPU",
    cause: Cause::SharedGpu,
    who: |it| format!("The work of {} queues for a GPU.", sentences::ranks(&it.ranks)),
    advice: "Give each rank its own: choose the device by the rank's number on its host, \
        or launch with srun --gpus-per-task=1.",
    ..Kind::BASE
};

/// Less of the busiest GPU's time is only a runtime's start, or a stray tensor.
const MIN_USE: f64 = 0.01;

/// The bus, and the UUID that tells MIG instances apart.
type CardKey<'a> = (u64, &'a [u8]);

fn key(card: &Card) -> CardKey<'_> {
    (card.bus, &card.uuid)
}

#[derive(Default)]
struct Host<'a> {
    visible: BTreeSet<CardKey<'a>>,
    /// The seconds for which each rank has kept it busy.
    used: BTreeMap<CardKey<'a>, Amounts<u32>>,
    /// Some work ran on a GPU that is not known, and so may be any.
    is_in_doubt: bool,
}

pub(super) fn find(&Evidence { locations, .. }: &Evidence) -> Vec<Candidate> {
    let mut hosts = BTreeMap::<_, Host>::new();
    for (recording, process) in locations.job.processes() {
        for device in &process.gpu.devices {
            let host = hosts.entry((&recording.launch.host, device.platform)).or_default();
            let cards = process.gpu.cards.iter().filter(|it| it.platform == device.platform);
            host.visible.extend(cards.filter(|it| it.is_visible).map(key));
            let busy = recording.timebase.seconds(device.busy_ticks);
            match process.card_of(device) {
                Some(card) => host.used.entry(key(card)).or_default().add(process.rank, busy),
                None => host.is_in_doubt = true,
            }
        }
    }
    let waits: Amounts<u32> =
        locations.counted().map(|it| (it.rank(), it.seconds_in(Role::Gpu))).collect();
    let (mut found, mut worst) = (Candidate::new(SHARED_GPU, None), (0.0, String::new()));
    for ((name, _), host) in hosts.iter().filter(|(_, host)| !host.is_in_doubt) {
        let least = MIN_USE * host.used.values().map(Amounts::total).fold(0.0, f64::max);
        let is_idle = |it: &&CardKey| host.used.get(*it).is_none_or(|ranks| ranks.total() < least);
        let idle = host.visible.iter().filter(is_idle).count();
        let sharers = host.used.iter().map(|(card, ranks)| (card, ranks, ranks.leaders(MIN_USE)));
        let shared = Vec::from_iter(
            sharers.filter(|(_, all, ranks)| ranks.len() > 1 && all.total() >= least),
        );
        for ((bus, _), all, ranks) in &shared {
            // Spread evenly over the idle ones, the same work would take this much less time.
            let spread = (1.0 + idle as f64 / shared.len() as f64).min(ranks.len() as f64);
            let loss = |rank: &u32| waits.get(rank).min(all.total()) * (1.0 - 1.0 / spread);
            ranks.iter().for_each(|rank| found.losers.add(*rank, loss(rank)));
            let lost = ranks.iter().map(loss).sum();
            if lost > worst.0 {
                let (who, unused) =
                    (counted(ranks.len() as u64, "rank"), counted(idle as u64, "other GPU"));
                worst = (
                    lost,
                    format!(
                        "On {name}, {who} share the GPU at {}, and leave {unused} idle.",
                        bus_id(*bus)
                    ),
                );
            }
        }
    }
    found.culprits = found.losers.clone();
    found.details.push(worst.1);
    vec![found]
}

//! NCCL's and RCCL's collectives that have not been seen to end.

use std::collections::BTreeMap;

use bytesize::ByteSize;

use super::groups::subject;
use super::model::{Exchange, Finding, Kind};
use super::snapshot::{MIN_STUCK_NS, RankState, Snapshot};
use crate::humanize::{counted, duration, printable};
use crate::recording::{self, ExitKind};

impl RankState<'_> {
    fn ns_since(&self, tick: u64) -> u64 {
        let ended = Some(self.process.ended).filter(|ended| *ended > 0);
        let now = ended.unwrap_or(self.recording.clock.last.tick);
        self.recording.timebase.duration_ns(now.saturating_sub(tick))
    }

    fn unfinished(&self) -> impl Iterator<Item = &recording::Exchange> {
        // A program need not wait for its last work in any way that rexec sees.
        let has_succeeded =
            self.process.exit_kind == ExitKind::Exited && self.process.exit_status == 0;
        let all = self.process.gpu.unfinished.iter();
        all.filter(move |it| !has_succeeded && (it.site as usize) < self.recording.sites.len())
    }

    fn describe(&self, exchange: &recording::Exchange) -> Exchange {
        Exchange {
            call: printable(&self.recording.site(exchange.site).function),
            site: printable(&self.recording.call_site(exchange.site).to_string()),
            bytes: exchange.bytes,
            seconds: self.ns_since(exchange.since) as f64 / 1e9,
            ordinal: Some(exchange.ordinal).filter(|ordinal| *ordinal > 0),
            peer: exchange.peer,
        }
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.unfinished().map(|exchange| self.describe(exchange)).collect()
    }

    /// A job at work always has some exchanges under way.
    fn has_stalled(&self) -> bool {
        self.has_ended() || self.ns_since(self.process.gpu.last_progress) >= MIN_STUCK_NS
    }
}

pub fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    // For each communicator, how many collectives each rank has started.
    let mut communicators = BTreeMap::<u64, Vec<(u64, u32)>>::new();
    for (rank, member) in &snapshot.members {
        for it in &member.process.gpu.communicators {
            communicators.entry(it.id).or_default().push((it.collectives, *rank));
        }
    }
    communicators.values_mut().for_each(|members| members.sort_unstable());
    let absent_from = |id: u64, ordinal: u64| {
        let members = communicators.get(&id).map_or(&[][..], Vec::as_slice);
        &members[..members.partition_point(|(started, _)| *started < ordinal)]
    };

    let mut alike = BTreeMap::<_, (Exchange, Vec<u32>)>::new();
    for (rank, member) in snapshot.members.iter().filter(|(_, member)| member.has_stalled()) {
        let lacks_a_rank = |it: &&recording::Exchange| !absent_from(it.team, it.ordinal).is_empty();
        let chosen = member.unfinished().find(lacks_a_rank).or(member.unfinished().next());
        let Some(stored) = chosen else { continue };
        let exchange = member.describe(stored);
        let Exchange { call, site, bytes, peer, .. } = exchange.clone();
        let key = (stored.team, stored.ordinal, call, site, bytes, peer);
        alike.entry(key).or_insert((exchange, Vec::new())).1.push(*rank);
    }
    let finding = |((id, ordinal, ..), (exchange, ranks)): ((_, _, _, _, _, _), (_, Vec<_>))| {
        let Exchange { call, site, bytes, seconds, peer, .. } = exchange;
        let which = match peer {
            Some(peer) => format!("with peer {peer}"),
            None => format!("collective {ordinal} of its communicator"),
        };
        let (who, size, age) = (subject(&ranks, "has", "have"), ByteSize(bytes), duration(seconds));
        let message =
            format!("{who} an unfinished {call} of {size} at {site}: {which}, begun {age} ago");
        let absent = absent_from(id, ordinal);
        let line = |alike: &[(u64, u32)]| {
            let ranks: Vec<_> = alike.iter().map(|(_, rank)| *rank).collect();
            let count = counted(alike[0].0, "collective");
            format!("{} started only {count} there", subject(&ranks, "has", "have"))
        };
        let details = absent.chunk_by(|a, b| a.0 == b.0).take(super::MAX_OF_A_KIND).map(line);
        let mut caused_by: Vec<_> = absent.iter().map(|(_, rank)| *rank).collect();
        caused_by.sort_unstable();
        let finding = Finding::new(Kind::UnfinishedCollective, ranks, message);
        Finding { caused_by, details: details.collect(), ..finding }
    };
    let mut findings: Vec<_> = alike.into_iter().map(finding).collect();
    findings.sort_by_key(|finding| finding.caused_by.is_empty());
    findings
}

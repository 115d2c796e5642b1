//! NCCL's and RCCL's collectives that have not been seen to end.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use rexec_record::stored::schema::{self, ExitKind};

use super::groups::{agree, named};
use super::model::{Exchange, Finding, Kind};
use super::scene::{Member, PATIENCE_NS, Scene};
use crate::words::{counted, duration, printable};

impl Member<'_> {
    fn ns_since(&self, tick: u64) -> u64 {
        let ended = Some(self.process.stored.ended).filter(|ended| *ended > 0);
        let now = ended.unwrap_or(self.part.checkpoint.clock.last.tick);
        self.part.timebase.duration_ns(now.saturating_sub(tick))
    }

    fn unfinished(&self) -> impl Iterator<Item = &schema::Exchange> {
        // A program need not wait for its last work in any way that rexec sees.
        let stored = &self.process.stored;
        let has_succeeded = stored.ending() == ExitKind::Exited && stored.exit_status == 0;
        let gpu = self.process.gpu().filter(|_| !has_succeeded);
        let all = gpu.into_iter().flat_map(|gpu| &gpu.unfinished);
        all.filter(|exchange| (exchange.site as usize) < self.part.checkpoint.sites.len())
    }

    fn describe(&self, exchange: &schema::Exchange) -> Exchange {
        Exchange {
            call: printable(&self.part.checkpoint.sites[exchange.site as usize].function),
            site: printable(&self.part.call_site(exchange.site).to_string()),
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
        let last_progress = self.process.gpu().map_or(0, |gpu| gpu.last_progress);
        self.has_ended() || self.ns_since(last_progress) >= PATIENCE_NS
    }
}

pub fn findings(scene: &Scene) -> Vec<Finding> {
    // For each team, how many collectives each rank has started.
    let mut communicators = BTreeMap::<u64, Vec<(u64, u32)>>::new();
    for (rank, member) in &scene.members {
        for team in member.process.gpu().iter().flat_map(|gpu| &gpu.communicators) {
            communicators.entry(team.id).or_default().push((team.collectives, *rank));
        }
    }
    communicators.values_mut().for_each(|members| members.sort_unstable());
    let absent_from = |team: u64, ordinal: u64| {
        let members = communicators.get(&team).map_or(&[][..], Vec::as_slice);
        &members[..members.partition_point(|(started, _)| *started < ordinal)]
    };

    let mut alike = BTreeMap::<_, (Exchange, Vec<u32>)>::new();
    for (rank, member) in scene.members.iter().filter(|(_, member)| member.has_stalled()) {
        let lacks_a_rank = |it: &&schema::Exchange| !absent_from(it.team, it.ordinal).is_empty();
        let telling = member.unfinished().find(lacks_a_rank).or(member.unfinished().next());
        let Some(stored) = telling else { continue };
        let exchange = member.describe(stored);
        let Exchange { call, site, bytes, peer, .. } = exchange.clone();
        let key = (stored.team, stored.ordinal, call, site, bytes, peer);
        alike.entry(key).or_insert((exchange, Vec::new())).1.push(*rank);
    }
    let finding = |((team, ordinal, ..), (exchange, ranks)): ((_, _, _, _, _, _), (_, Vec<_>))| {
        let Exchange { call, site, bytes, seconds, peer, .. } = exchange;
        let which = match peer {
            Some(peer) => format!("with peer {peer}"),
            None => format!("collective {ordinal} of its communicator"),
        };
        let message = format!(
            "{} {} an unfinished {call} of {} at {site}: {which}, begun {} ago",
            named(&ranks),
            agree(&ranks, "has", "have"),
            ByteSize(bytes),
            duration(seconds)
        );
        let absent = absent_from(team, ordinal);
        let line = |alike: &[(u64, u32)]| {
            let ranks: Vec<_> = alike.iter().map(|(_, rank)| *rank).collect();
            let (verb, count) = (agree(&ranks, "has", "have"), counted(alike[0].0, "collective"));
            format!("{} {verb} started only {count} there", named(&ranks))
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

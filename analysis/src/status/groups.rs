//! Ranks that do the same, as one line.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{OperationKind, Position};
use crate::humanize::{duration, name_ranks};

/// So few ranks with different peers or tags get a line each.
const FEW: usize = 4;

/// Ranks that are in the same call.
pub struct Group<L> {
    /// What else they have in common.
    pub label: L,
    /// In order.
    pub ranks: Vec<u32>,
    /// Such as `MPI_Recv from rank 3, tag 7`. Empty outside calls.
    pub call: String,
    /// Such as `solve (grid.c:40)`, or empty.
    pub site: String,
    /// Such as `3.20 s to 4.00 s`.
    pub time: String,
}

/// Such as `ranks 0-3, 17`, with their number where that is not plain to see.
pub fn named(ranks: &[u32]) -> String {
    let names = name_ranks(ranks.iter().copied()).unwrap_or_default();
    match names.strip_suffix(" and more") {
        Some(names) => format!("{names}, … ({} in all)", ranks.len()),
        None => names,
    }
}

/// The ranks, and the form of a verb that suits them, such as `rank 1 waits`.
pub fn subject(ranks: &[u32], one: &str, several: &str) -> String {
    format!("{} {}", named(ranks), if ranks.len() == 1 { one } else { several })
}

/// Groups rows of a rank, a label and a state, in the order of labels and then of ranks.
/// `size` is the job's.
pub fn group<'a, L: Ord + Clone>(
    rows: impl IntoIterator<Item = (u32, L, &'a Position)>,
    size: u32,
) -> Vec<Group<L>> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (rank, label, position) in rows {
        let Position { call, site, operation, any_source, any_tag, holder, .. } = position;
        let key = (label, call, site, operation, any_source, any_tag, holder);
        alike.entry(key).or_default().push((rank, position));
    }
    let mut groups = Vec::new();
    for ((label, ..), mut rows) in alike {
        rows.sort_by_key(|(rank, _)| *rank);
        let envelope = |position: &Position| (position.peer, position.tag);
        let differ = rows.iter().any(|(_, position)| envelope(position) != envelope(rows[0].1));
        let length = if differ && rows.len() <= FEW { 1 } else { rows.len() };
        groups.extend(rows.chunks(length).map(|rows| summarise(label.clone(), rows, size)));
    }
    groups.sort_by(|a, b| (&a.label, &a.ranks).cmp(&(&b.label, &b.ranks)));
    groups
}

fn summarise<L>(label: L, rows: &[(u32, &Position)], size: u32) -> Group<L> {
    let seconds = || rows.iter().map(|(_, position)| position.seconds);
    let (least, most) = (seconds().fold(f64::MAX, f64::min), seconds().fold(0.0, f64::max));
    let time = match least >= 0.9 * most {
        true => duration(most),
        false => format!("{} to {}", duration(least), duration(most)),
    };
    let mut ranks: Vec<_> = rows.iter().map(|(rank, _)| *rank).collect();
    ranks.dedup();
    let site = rows[0].1.site.clone().unwrap_or_default();
    Group { label, ranks, call: call(rows, size), site, time }
}

fn call(rows: &[(u32, &Position)], size: u32) -> String {
    let first = rows[0].1;
    let tags: BTreeSet<_> = rows.iter().filter_map(|(_, position)| position.tag).collect();
    let tag = match (tags.first(), tags.last()) {
        (Some(low), Some(high)) if low < high => format!("tags {low} to {high}"),
        (Some(tag), _) => format!("tag {tag}"),
        _ => "any tag".into(),
    };
    let rest = match (first.operation, first.holder) {
        (Some(OperationKind::Send), _) => format!(" to {}, {tag}", peers(rows, size)),
        (Some(OperationKind::Receive), _) => format!(" from {}, {tag}", peers(rows, size)),
        (Some(_), _) if first.peer.is_some() => format!(" rooted at {}", peers(rows, size)),
        (_, Some(holder)) => format!(" on a mutex that thread {holder} holds"),
        _ => String::new(),
    };
    first.call.clone().unwrap_or_default() + &rest
}

fn peers(rows: &[(u32, &Position)], size: u32) -> String {
    let pairs = || rows.iter().filter_map(|(rank, position)| Some((*rank, position.peer?)));
    let peers = Vec::from_iter(pairs().map(|(_, peer)| peer).collect::<BTreeSet<_>>());
    let size = i64::from(size.max(1));
    // The nearer way round, so that a ring's ends are like its middle.
    let offset = |(rank, peer): (u32, u32)| {
        (i64::from(peer) - i64::from(rank) + size / 2).rem_euclid(size) - size / 2
    };
    let offsets = Vec::from_iter(pairs().map(offset).collect::<BTreeSet<_>>());
    match (&peers[..], &offsets[..]) {
        _ if rows[0].1.any_source => "any rank".into(),
        ([], _) => "an unknown rank".into(),
        ([_, _, ..], [offset]) => format!("own rank{offset:+}"),
        _ => named(&peers),
    }
}

//! Members that disagree on a collective. NCCL does not check, and may hang or corrupt data.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::communicators::{Communicators, Member, ranks};
use crate::humanize::printable;
use crate::recording::{NCCL_REDUCTIONS, NCCL_TYPES, NcclOperation, NcclSeries, NcclSignature};
use crate::status::MAX_OF_A_KIND;
use crate::status::model::{Finding, Kind};

/// The first ordinal that two series with different signatures have in common.
fn first_difference(mut all: Vec<&NcclSeries>) -> Option<u64> {
    all.sort_unstable_by_key(|series| series.first);
    let mut furthest = *all.first()?;
    for series in all {
        if series.first <= furthest.last && series.signature != furthest.signature {
            return Some(series.first);
        }
        furthest = if series.last > furthest.last { series } else { furthest };
    }
    None
}

/// Such as `ncclReduce of 10 float32 (sum, root 0)`.
fn describe(signature: &NcclSignature) -> String {
    use NcclOperation::*;
    let &NcclSignature { count, datatype, reduction, root, .. } = signature;
    let operation = signature.operation();
    let datatype =
        NCCL_TYPES.get(datatype as usize).map_or(format!("of type {datatype}"), |it| it.0.into());
    let reduction = NCCL_REDUCTIONS.get(reduction as usize).map(|name| name.to_string());
    let reduction = reduction.filter(|_| matches!(operation, AllReduce | Reduce | ReduceScatter));
    let root =
        matches!(operation, Broadcast | Reduce | Gather | Scatter).then(|| format!("root {root}"));
    let others = Vec::from_iter(reduction.into_iter().chain(root)).join(", ");
    let others = if others.is_empty() { others } else { format!(" ({others})") };
    format!("nccl{operation:?} of {count} {datatype}{others}")
}

/// The other arguments of different operations cannot be compared.
fn differences(a: &NcclSignature, b: &NcclSignature) -> String {
    let arguments = [
        ("count", a.count != b.count),
        ("type", a.datatype != b.datatype),
        ("reduction", a.reduction != b.reduction),
        ("root", a.root != b.root),
    ];
    match a.operation == b.operation {
        true => Vec::from_iter(arguments.iter().filter(|it| it.1).map(|it| it.0)).join(" and "),
        false => "operation".into(),
    }
}

pub fn first(members: &[Member], communicators: &Communicators) -> Option<Finding> {
    let ordinal = first_difference(members.iter().flat_map(|it| &it.stored.recent).collect())?;
    let mut sides = BTreeMap::<_, (Option<String>, Vec<Member>)>::new();
    for member in members {
        let holds = |it: &&NcclSeries| (it.first..=it.last).contains(&ordinal);
        let Some(series) = member.stored.recent.iter().find(holds) else { continue };
        let site = series.site.filter(|site| (*site as usize) < member.recording.sites.len());
        let place = || site.map(|site| printable(&member.recording.call_site(site).to_string()));
        sides.entry(series.signature).or_insert_with(|| (place(), Vec::new())).1.push(*member);
    }
    let mut sides = Vec::from_iter(sides);
    sides.sort_by_key(|(_, (_, members))| (Reverse(members.len()), members[0].rank));
    let [(usual, _), (odd, _), ..] = &sides[..] else { return None };
    let what = differences(usual, odd);
    let message =
        format!("the members of a communicator differ in the {what} of its collective {ordinal}");
    let line = |(signature, (place, members)): &(_, (Option<String>, Vec<_>))| {
        let place = place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
        format!("{} started {}{place}", communicators.subject(members), describe(signature))
    };
    let ranks_from =
        |first| ranks(&Vec::from_iter(sides.iter().skip(first).flat_map(|it| it.1.1.clone())));
    let details = sides.iter().take(MAX_OF_A_KIND).map(line).collect();
    let finding = Finding::new(Kind::MismatchedCollective, ranks_from(0), message);
    Some(Finding { caused_by: ranks_from(1), details, ..finding })
}

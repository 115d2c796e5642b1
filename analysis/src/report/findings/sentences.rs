//! Phrases that several kinds of finding share.

use crate::humanize::{name_ranks, percent};
use crate::locations::with_callers;
use crate::report::Finding;

pub fn ranks(ranks: &[u32]) -> String {
    name_ranks(ranks.iter().copied()).unwrap_or_else(|| "some ranks".into())
}

/// Such as "Rank 1 waits".
pub fn subject(who: &[u32], verb: &str) -> String {
    format!("R{} {verb}{}", &ranks(who)[1..], if who.len() == 1 { "s" } else { "" })
}

/// Such as " in MPI_Recv at solve (grid.c:40)", or nothing.
pub fn place(finding: &Finding) -> String {
    let known = finding.call.as_ref().zip(finding.site.as_ref());
    let said = |(call, site): (_, &String)| {
        format!(" in {call} at {}", with_callers(site, &finding.called_from))
    };
    known.map(said).unwrap_or_default()
}

pub fn ranks_wait(finding: &Finding) -> String {
    let (losers, culprits) = (&finding.ranks, &finding.caused_by);
    let is_mutual = losers == culprits && losers.len() > 1;
    let cause =
        if is_mutual { "for each other".into() } else { format!("because of {}", ranks(culprits)) };
    format!("{}{} {cause}.", subject(losers, "wait"), place(finding))
}

pub fn threads_wait(finding: &Finding) -> String {
    format!("Threads of {} wait for each other{}.", ranks(&finding.ranks), place(finding))
}

/// What ran meanwhile, after the words `lead`. `None` if nothing stands out.
pub fn meanwhile(finding: &Finding, lead: Option<&str>) -> Option<String> {
    let named = finding
        .meanwhile
        .iter()
        .take(3)
        .filter(|hot| hot.share >= 0.1 && !hot.name.starts_with('['));
    let named: Vec<_> = named.map(|hot| format!("{} ({})", hot.name, percent(hot.share))).collect();
    let list = named.join(", ");
    (!named.is_empty()).then(|| match (lead, &finding.caused_by[..]) {
        (Some(lead), _) => format!("{lead} {list}."),
        (None, [rank]) => format!("The extra time of rank {rank} goes to {list}."),
        (None, _) => format!("The late ranks' extra time goes to {list}."),
    })
}

/// The same as [`inside`], for where its cause lies.
pub fn within(finding: &Finding) -> String {
    inside(&finding.frames)
}

/// Such as " in kernel (grid.c:20), called from solve (grid.c:40)", or nothing.
pub fn inside(frames: &[String]) -> String {
    match frames {
        [] => String::new(),
        [inner, outer, ..] if !outer.starts_with("main") => {
            format!(" in {inner}, called from {outer}")
        }
        [inner, ..] => format!(" in {inner}"),
    }
}

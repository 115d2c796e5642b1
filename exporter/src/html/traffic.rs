//! Who sends how much to whom, from the exact totals.

use std::cmp::Reverse;

use maud::{Markup, html};
use rexec_analysis::recording::{Sizes, Transfer};
use rexec_analysis::{Job, Process};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::widgets::{absent, chart};

const MAX_CELLS_ACROSS: u64 = 128;
const PAIRS_LISTED: usize = 10;

/// A sender, a receiver, bytes and messages.
type Flow = [u64; 4];

#[derive(Serialize)]
struct Chart {
    rank_count: u64,
    ranks_per_cell: u64,
    /// Each goes by its first ranks. Empty cells are left out.
    cells: Vec<Flow>,
    /// By bytes and by messages. These are single ranks, which a cell of many would hide.
    heaviest: [Vec<Flow>; 2],
}

/// What a process moves, by the rank that the data leave and the one that they reach.
fn flows(process: &Process) -> impl Iterator<Item = Flow> {
    let mut totals = FxHashMap::<_, Sizes>::default();
    for traffic in process.paths().flat_map(|path| &path.traffic).filter(|it| it.bytes.count > 0) {
        let (own, Ok(peer)) = (process.rank.into(), traffic.peer.try_into()) else { continue };
        let pair = match traffic.transfer() {
            Transfer::Send | Transfer::Neighbour | Transfer::Put => (own, peer),
            Transfer::Get => (peer, own),
            _ => continue,
        };
        totals.entry(pair).or_default().merge(&traffic.bytes);
    }
    totals.into_iter().map(|((from, to), sizes)| [from, to, sizes.sum, sizes.count])
}

fn heaviest(flows: &mut [Flow], weight: impl Fn(&Flow) -> u64) -> Vec<Flow> {
    let order = |flow: &Flow| (Reverse(weight(flow)), *flow);
    let listed = flows.len().min(PAIRS_LISTED);
    flows.select_nth_unstable_by_key(listed - 1, order);
    flows[..listed].sort_by_key(order);
    flows[..listed].to_vec()
}

/// Adds up the flows of each pair.
fn merge(flows: &mut Vec<Flow>) {
    flows.sort_unstable();
    flows.dedup_by(|[from, to, bytes, messages], kept| {
        let is_same_pair = [*from, *to] == kept[..2];
        if is_same_pair {
            kept[2] = kept[2].saturating_add(*bytes);
            kept[3] = kept[3].saturating_add(*messages);
        }
        is_same_pair
    });
}

pub fn heat_map(job: &Job) -> Markup {
    let mut cells: Vec<_> = job.processes().flat_map(|(_, process)| flows(process)).collect();
    let Some(highest) = cells.iter().map(|&[from, to, ..]| from.max(to)).max() else {
        return absent("No messages from one rank to another were recorded, collectives apart.");
    };
    let rank_count = (highest + 1).max(job.size().into());
    let ranks_per_cell = rank_count.div_ceil(MAX_CELLS_ACROSS);
    merge(&mut cells);
    let heaviest = [2, 3].map(|measure| heaviest(&mut cells, |flow| flow[measure]));
    for rank in cells.iter_mut().flat_map(|cell| &mut cell[..2]) {
        *rank -= *rank % ranks_per_cell;
    }
    merge(&mut cells);
    html! {
        p.hint {
            "Messages, one-sided transfers and neighbourhood collectives, but no other collectives."
            @if ranks_per_cell > 1 { " A cell adds up " (ranks_per_cell) " ranks each way." }
        }
        (chart("traffic", &Chart { rank_count, ranks_per_cell, cells, heaviest }))
    }
}

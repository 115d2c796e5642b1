//! A thread's call tree as TAU's timer rows.

use indexmap::IndexMap;
use rexec_analysis::Part;
use rexec_record::stored::schema::Thread;

use super::View;
use super::names::Timer;

#[derive(Default)]
pub struct Row {
    pub calls: u64,
    pub subroutines: u64,
    pub exclusive: u64,
    pub inclusive: u64,
    pub group: String,
}

/// The calls under one chain of timers, whatever their sites.
struct Node {
    parent: Option<usize>,
    timer: Timer,
    calls: u64,
    microseconds: u64,
}

/// Parents first. Times are rounded down here, so that children never add up to more than a parent.
fn tree(part: &Part, thread: &Thread, view: View) -> Vec<Node> {
    let mut totals = IndexMap::from([(
        (None, Timer::root()),
        (1u64, thread.until.saturating_sub(thread.started)),
    )]);
    let mut node_of_path = Vec::with_capacity(thread.paths.len());
    for path in &thread.paths {
        let parent = path.parent.map_or(0, |parent| node_of_path[parent as usize]);
        let entry = totals.entry((Some(parent), Timer::of(part, path.site, view)));
        node_of_path.push(entry.index());
        let (calls, ticks) = entry.or_default();
        (*calls, *ticks) = (calls.saturating_add(path.calls), ticks.saturating_add(path.ticks));
    }
    let node = |((parent, timer), (calls, ticks))| Node {
        parent,
        timer,
        calls,
        microseconds: part.own_timebase().duration_ns(ticks) / 1000,
    };
    totals.into_iter().map(node).collect()
}

pub fn rows(part: &Part, thread: &Thread, view: View) -> IndexMap<String, Row> {
    let nodes = tree(part, thread, view);
    let lineage = |index| std::iter::successors(Some(index), |index: &usize| nodes[*index].parent);
    let mut below = vec![(0, 0); nodes.len()];
    for node in &nodes {
        if let Some((calls, microseconds)) = node.parent.map(|parent| &mut below[parent]) {
            *calls += node.calls;
            *microseconds += node.microseconds;
        }
    }

    let mut rows = IndexMap::<String, Row>::new();
    let mut rows_of_node = Vec::<Vec<usize>>::new();
    for (index, node) in nodes.iter().enumerate() {
        let Timer { name, group } = &node.timer;
        let mut names = vec![(name.clone(), group.to_string())];
        let depth = if view.call_paths { view.path_depth.unwrap_or(usize::MAX) } else { 1 };
        let mut path: Vec<_> =
            lineage(index).take(depth).map(|index| nodes[index].timer.name.as_str()).collect();
        if path.len() > 1 {
            path.reverse();
            names.push((path.join(" => "), format!("TAU_CALLPATH|{group}")));
        }
        let add = |(name, group)| {
            let entry = rows.entry(name);
            let place = entry.index();
            let row = entry.or_insert(Row { group, ..Row::default() });
            row.calls += node.calls;
            row.subroutines += below[index].0;
            row.exclusive += node.microseconds.saturating_sub(below[index].1);
            // A timer inside itself is already part of its outermost call's time.
            if !lineage(index).skip(1).any(|ancestor| rows_of_node[ancestor].contains(&place)) {
                row.inclusive += node.microseconds;
            }
            place
        };
        let places = names.into_iter().map(add).collect();
        rows_of_node.push(places);
    }
    rows
}

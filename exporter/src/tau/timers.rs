//! A thread's call tree as TAU's timer rows.

use indexmap::IndexMap;
use rexec_analysis::recording::Usage;

use super::Profile;
use super::names::{self, Timer};
use crate::format::View;

#[derive(Default)]
pub struct Row {
    pub calls: u64,
    pub subroutines: u64,
    pub exclusive: u64,
    pub inclusive: u64,
    pub group: String,
}

pub type Rows = IndexMap<String, Row>;

pub fn add(rows: &mut Rows, name: String, group: &str, calls: u64, exclusive: u64, inclusive: u64) {
    let row = rows.entry(name).or_insert_with(|| Row { group: group.into(), ..Row::default() });
    row.calls = row.calls.saturating_add(calls);
    row.exclusive = row.exclusive.saturating_add(exclusive);
    row.inclusive = row.inclusive.saturating_add(inclusive);
}

/// The calls under one chain of timers, whatever their sites.
struct Node {
    parent: Option<usize>,
    timer: Timer,
    calls: u64,
    inclusive: u64,
}

pub struct Tree {
    /// Parents first.
    nodes: Vec<Node>,
    node_of_path: Vec<usize>,
}

/// The thread's total in the profile's metric, and each path's, before any change of unit.
fn raw_totals(profile: &Profile) -> (u64, Vec<u64>) {
    let thread = profile.thread();
    let Some(metric) = profile.metric else {
        let ticks = thread.paths.iter().map(|path| path.ticks).collect();
        return (thread.until.saturating_sub(thread.started), ticks);
    };
    let own = |usage: &Option<Box<Usage>>| {
        usage.as_ref().and_then(|usage| usage.counts.get(metric).copied()).unwrap_or(0)
    };
    let mut whole = own(&thread.usage);
    let mut totals: Vec<_> = thread.paths.iter().map(|path| own(&path.usage)).collect();
    for (index, path) in thread.paths.iter().enumerate().rev() {
        let total = totals[index];
        let outer = path.parent.map_or(&mut whole, |parent| &mut totals[parent as usize]);
        *outer = outer.saturating_add(total);
    }
    (whole, totals)
}

fn is_excluded(profile: &Profile, site: u32) -> bool {
    let site = profile.recording.site(site);
    site.category.is_call() && profile.recording.launch.excluded_calls.contains(&site.function)
}

impl Tree {
    /// Times are rounded down here, so that children never add up to more than a parent.
    fn new(profile: &Profile, view: View, whole: u64, by_path: &[u64]) -> Self {
        let mut totals = IndexMap::from([((None, Timer::root()), (1u64, whole))]);
        let mut node_of_path = Vec::with_capacity(by_path.len());
        for (path, amount) in profile.thread().paths.iter().zip(by_path) {
            let parent = path.parent.map_or(0, |parent| node_of_path[parent as usize]);
            // As in TAU, its time stays with its caller.
            if is_excluded(profile, path.site) {
                node_of_path.push(parent);
                continue;
            }
            let entry = totals.entry((Some(parent), Timer::of(profile.recording, path.site, view)));
            node_of_path.push(entry.index());
            let (calls, total) = entry.or_default();
            (*calls, *total) = (calls.saturating_add(path.calls), total.saturating_add(*amount));
        }
        let node = |((parent, timer), (calls, total))| Node {
            parent,
            timer,
            calls,
            inclusive: profile.in_units(total),
        };
        Self { nodes: totals.into_iter().map(node).collect(), node_of_path }
    }

    fn lineage(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |node| self.nodes[*node].parent)
    }

    /// The last `depth` timers down to `node`.
    fn chain(&self, node: usize, depth: usize) -> Vec<&str> {
        let name = |node: usize| self.nodes[node].timer.name.as_str();
        let mut names: Vec<_> = self.lineage(node).take(depth).map(name).collect();
        names.reverse();
        names
    }

    /// Never empty.
    pub fn chain_to(&self, path: Option<u32>, view: View) -> Vec<&str> {
        let node = path.and_then(|path| self.node_of_path.get(path as usize)).unwrap_or(&0);
        self.chain(*node, view.path_depth.unwrap_or(usize::MAX).max(1))
    }
}

/// The rows without those of samples, and the tree that those hang from.
pub fn rows(profile: &Profile, view: View) -> (Rows, Tree) {
    let (whole, by_path) = raw_totals(profile);
    let tree = Tree::new(profile, view, whole, &by_path);
    let mut below = vec![(0u64, 0u64); tree.nodes.len()];
    for node in &tree.nodes {
        if let Some((calls, inclusive)) = node.parent.map(|parent| &mut below[parent]) {
            *calls = calls.saturating_add(node.calls);
            *inclusive = inclusive.saturating_add(node.inclusive);
        }
    }

    let mut rows = Rows::new();
    let mut rows_of_node = Vec::<Vec<usize>>::new();
    for (index, node) in tree.nodes.iter().enumerate() {
        let Timer { name, group } = &node.timer;
        let mut names = vec![(name.clone(), group.to_string())];
        // Samples hang from paths, which must then have rows of their own.
        let has_paths = view.call_paths || view.samples;
        let path =
            tree.chain(index, if has_paths { view.path_depth.unwrap_or(usize::MAX) } else { 1 });
        if path.len() > 1 {
            names.push((path.join(" => "), format!("TAU_CALLPATH|{group}")));
        }
        let add = |(name, group)| {
            let entry = rows.entry(name);
            let place = entry.index();
            let row = entry.or_insert(Row { group, ..Row::default() });
            row.calls += node.calls;
            row.subroutines += below[index].0;
            row.exclusive += node.inclusive.saturating_sub(below[index].1);
            // A timer inside itself is already part of its outermost call's time.
            if !tree.lineage(index).skip(1).any(|outer| rows_of_node[outer].contains(&place)) {
                row.inclusive += node.inclusive;
            }
            place
        };
        let places = names.into_iter().map(add).collect();
        rows_of_node.push(places);
    }
    if view.call_sites {
        add_call_sites(&mut rows, profile, view, &by_path);
    }
    (rows, tree)
}

fn add_call_sites(rows: &mut Rows, profile: &Profile, view: View, by_path: &[u64]) {
    let (recording, paths) = (profile.recording, &profile.thread().paths);
    let mut exclusive = by_path.to_vec();
    for (path, total) in paths.iter().zip(by_path) {
        if let Some(outer) = path.parent.map(|parent| &mut exclusive[parent as usize]) {
            *outer = outer.saturating_sub(*total);
        }
    }
    for (index, path) in paths.iter().enumerate() {
        let is_call = recording.site(path.site).category.is_call();
        if !is_call || is_excluded(profile, path.site) {
            continue;
        }
        let (Timer { name, group }, place) =
            (Timer::of(recording, path.site, view), recording.call_site(path.site));
        let (function, location) = (names::unbraced(&place.symbol), names::location(&place));
        let [own, total] = [exclusive[index], by_path[index]].map(|raw| profile.in_units(raw));
        let name = format!("[CALLSITE] {name} [@] [{function}] {location}");
        add(rows, name, &format!("TAU_CALLSITE|{group}"), path.calls, own, total);
    }
}

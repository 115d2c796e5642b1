//! From a question to what it changes in each pool.

use anyhow::{Result, bail, ensure};
use wildmatch::WildMatch;

use super::Simulator;
use super::model::{Faster, Kind, Question};
use super::pools::Activity;
use super::savings::Savings;
use crate::humanize::{duration, name_ranks};

const MAX_SUGGESTIONS: usize = 5;

/// A question, in terms of pools.
pub struct Change {
    pub kind: Kind,
    pub name: Option<String>,
    pub description: String,
    pub savings: Savings,
    /// The share of `savings` that is asked for.
    pub scale: f64,
    /// Other scales are wanted too.
    pub has_curve: bool,
    /// By node: the share that `savings` take from that stack. Empty if they take none.
    pub by_stack: Vec<f32>,
    /// By pool: its waits do not happen. Empty if all do.
    pub is_unblocked: Vec<bool>,
    pub is_balanced: bool,
    pub latency: f64,
}

/// Such as `30%` or `2.5%`.
fn percentage(share: f64) -> String {
    format!("{}%", (share * 1e4).round() / 100.0)
}

/// A function goes by its whole name, without what tells overloads apart, or without its scopes.
fn matches(pattern: &WildMatch, name: &str) -> bool {
    let plain = name.split(['(', '<']).next().unwrap_or(name);
    let plain = plain.rsplit_once(" [").map_or(plain, |(name, _)| name);
    let unscoped = plain.match_indices("::").map(|(at, scope)| &plain[at + scope.len()..]);
    [name, plain].into_iter().chain(unscoped).any(|name| pattern.matches(name))
}

impl Simulator<'_> {
    pub(super) fn unchanged(&self, kind: Kind, description: &str) -> Change {
        Change {
            kind,
            name: None,
            description: description.into(),
            savings: Savings::none(&self.graph),
            scale: 1.0,
            has_curve: false,
            by_stack: Vec::new(),
            is_unblocked: Vec::new(),
            is_balanced: false,
            latency: 0.0,
        }
    }

    /// The time in these stacks, by node, shrinks by `share`.
    pub(super) fn faster(&self, name: &str, stacks: &[bool], share: f64) -> Change {
        let by_stack = Vec::from_iter(stacks.iter().map(|it| f32::from(u8::from(*it))));
        let mut savings = Savings::of_stacks(&self.graph, &by_stack, false);
        if savings.total_ns(&self.graph) == 0.0 {
            savings = Savings::of_stacks(&self.graph, &by_stack, true);
        }
        let change = self.unchanged(Kind::Faster, &format!("{name} {} faster", percentage(share)));
        Change {
            name: Some(name.into()),
            savings,
            scale: share,
            has_curve: true,
            by_stack,
            ..change
        }
    }

    pub(super) fn stacks_matching(&self, pattern: &str) -> Vec<bool> {
        let wild = WildMatch::new(pattern);
        self.graph.tree.stacks_with(|name| name == pattern || matches(&wild, name))
    }

    fn nearest_names(&self, pattern: &str) -> Vec<&str> {
        let wanted = pattern.replace(['*', '?'], "").to_lowercase();
        let likeness = |name: &str| {
            let name = name.to_lowercase();
            f64::from(u8::from(name.contains(&wanted))) + strsim::jaro_winkler(&wanted, &name)
        };
        let is_real = |name: &&str| !name.starts_with('[') && !name.contains("+0x");
        let names = self.graph.tree.names().filter(is_real);
        let mut names = Vec::from_iter(names.map(|name| (likeness(name), name)));
        names.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        names.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name).collect()
    }

    fn faster_by_pattern(&self, Faster { pattern, share }: &Faster) -> Result<Change> {
        let stacks = self.stacks_matching(pattern);
        if !stacks.contains(&true) && self.refusal.is_none() {
            let nearest = self.nearest_names(pattern).join(", ");
            match self.too_few_samples() {
                _ if nearest.is_empty() => bail!(
                    "'{pattern}' matches nothing: the recording has no samples, regions or calls"
                ),
                Some(reason) => bail!(
                    "'{pattern}' matches nothing that was recorded, and {reason}; the nearest names are {nearest}"
                ),
                None => bail!(
                    "'{pattern}' matches nothing that was recorded; the nearest names are {nearest}"
                ),
            }
        }
        Ok(self.faster(pattern, &stacks, *share))
    }

    fn all_faster(&self, all: &[Faster]) -> Result<Option<Change>> {
        let mut changes =
            all.iter().map(|it| self.faster_by_pattern(it)).collect::<Result<Vec<_>>>()?;
        if changes.len() < 2 {
            return Ok(changes.pop());
        }
        let description = Vec::from_iter(changes.iter().map(|it| &*it.description)).join(", ");
        let mut joint = self.unchanged(Kind::Faster, &description);
        let largest =
            |node| changes.iter().map(|it| it.by_stack[node] * it.scale as f32).fold(0.0, f32::max);
        joint.by_stack = (0..changes[0].by_stack.len()).map(largest).collect();
        joint.savings = Savings::of_stacks(&self.graph, &joint.by_stack, false);
        // Those that name calls.
        for change in &changes {
            for (joint, own) in joint.savings.shares.iter_mut().zip(&change.savings.shares) {
                *joint = if *joint == 0.0 { own * change.scale as f32 } else { *joint };
            }
        }
        Ok(Some(joint))
    }

    pub(super) fn balance(&self) -> Change {
        Change { is_balanced: true, ..self.unchanged(Kind::Balance, "the load balanced") }
    }

    pub(super) fn ideal_network(&self) -> Change {
        let mut change = self.unchanged(Kind::IdealNetwork, "an ideal network");
        for (share, pool) in change.savings.shares.iter_mut().zip(&self.graph.pools) {
            *share = u8::from(matches!(pool.class.activity, Activity::Mpi)).into();
        }
        change
    }

    pub(super) fn change(&self, question: &Question) -> Result<Change> {
        let (graph, all_ranks) = (&self.graph, self.locations.job.ranks());
        let mut parts = Vec::from_iter(self.all_faster(&question.faster)?);
        let mut balances = question.balance;
        if let Some(ranks) = &question.ranks {
            let Some(named) =
                name_ranks(all_ranks.iter().copied().filter(|it| ranks.contains(*it)))
            else {
                bail!("{} has none of those ranks", self.locations.job.name);
            };
            if let Some(faster) = parts.first_mut() {
                faster
                    .savings
                    .keep(graph, |pool| ranks.contains(self.locations[pool.location].rank()));
                faster.description += &format!(" on {named}");
            } else {
                let has_others = all_ranks.iter().any(|rank| !ranks.contains(*rank));
                ensure!(has_others, "--ranks leaves no other rank to compare with");
                let mended = self.unchanged(Kind::Mend, &format!("{named} as fast as the others"));
                parts.push(Change {
                    savings: Savings::of_mending(graph, self.locations, ranks),
                    ..mended
                });
                balances = false;
            }
        }
        parts.extend(balances.then(|| self.balance()));
        parts.extend(question.ideal_network.then(|| self.ideal_network()));
        if question.latency != 0.0 || parts.is_empty() {
            let more = format!("{} more latency", duration(question.latency));
            parts
                .push(Change { latency: question.latency, ..self.unchanged(Kind::Latency, &more) });
        }
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let description = Vec::from_iter(parts.iter().map(|it| &*it.description)).join(", ");
        let mut joint = self.unchanged(Kind::Combined, &description);
        for mut part in parts {
            let Savings { shares, errors, .. } = &mut part.savings;
            let values = shares.iter_mut().chain(errors).chain(&mut part.by_stack);
            values.for_each(|it| *it *= part.scale as f32);
            joint.savings.add(&part.savings);
            joint.by_stack.append(&mut part.by_stack);
        }
        if balances && all_ranks.len() > 1 {
            joint.savings.spread(graph);
        }
        Ok(Change { is_balanced: balances, latency: question.latency, ..joint })
    }
}

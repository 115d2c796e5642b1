//! Replaying changes, and turning the outcomes into answers.

use std::collections::BTreeMap;
use std::io;

use super::Simulator;
use super::change::Change;
use super::doubts::{MAX_DOUBT, queued_seconds};
use super::model::{Part, Point, Scenario};
use super::names::ROOT;
use super::pools::{Activity, Pool};
use super::replay::{LANES, Lane, Outcome, replay};
use crate::humanize::percent;
use crate::{Progress, parallel};

/// A curve has a point for each tenth.
const CURVE_POINTS: usize = 10;
/// How many standard errors an interval reaches to each side.
const ERRORS: f32 = 2.0;
/// An interval also allows so much of the run's length for noise between runs, and so much of the
/// change for what the model leaves out.
const NOISE: f64 = 0.005;
const MODEL_ERROR: f64 = 0.03;
/// A gain of less than this share of the run's length is none.
const MIN_GAIN: f64 = 0.002;
/// A curve is flat where it has less of its first slope.
const FLAT: f64 = 0.15;
const MAX_PARTS: usize = 5;

/// The share beyond which a convex curve from `length` is nearly flat.
fn knee(curve: &[Point], length: f64) -> Option<f64> {
    if length - curve.last()?.seconds < MIN_GAIN * length {
        return Some(0.0);
    }
    let falls = Vec::from_iter(curve.windows(2).map(|it| it[0].seconds - it[1].seconds));
    let flat = falls.iter().position(|fall| *fall < FLAT * falls[0])?;
    // The segment before has the knee, and is partly as steep as the one before that.
    let steep_part = match falls[..=flat] {
        [.., steep, mixed, flat] => ((mixed - flat) / (steep - flat)).clamp(0.0, 1.0),
        _ => 1.0,
    };
    Some(curve[flat].faster - (1.0 - steep_part) / CURVE_POINTS as f64)
}

impl Simulator<'_> {
    /// The likeliest, the shortest and the longest, and then those of its curve.
    fn lanes<'a>(&self, change: &'a Change) -> Vec<Lane<'a>> {
        let lane = |scale: f64, errors: f32, limits: usize| Lane {
            factor: Box::new(move |pool| match change.is_unblocked.get(pool) {
                Some(true) => -1.0,
                _ => {
                    let share = change.savings.shares[pool] + errors * change.savings.errors[pool];
                    1.0 - scale as f32 * share.clamp(0.0, 1.0)
                }
            }),
            is_balanced: change.is_balanced,
            latency_ns: change.latency * 1e9,
            limits: self.graph.limits[limits],
            wants_path: false,
        };
        let likeliest = Lane { wants_path: true, ..lane(change.scale, 0.0, 1) };
        let mut lanes =
            vec![likeliest, lane(change.scale, ERRORS, 2), lane(change.scale, -ERRORS, 0)];
        let tenths = (1..=CURVE_POINTS).filter(|_| change.has_curve);
        lanes.extend(tenths.map(|tenth| lane(tenth as f64 / CURVE_POINTS as f64, 0.0, 1)));
        lanes
    }

    /// In the order of `changes`.
    pub(super) fn predict(
        &self,
        changes: &[Change],
        progress: Progress,
    ) -> io::Result<Vec<Scenario>> {
        let reasons = Vec::from_iter(changes.iter().map(|it| self.reason_against(it)));
        let (mut lanes, mut counts, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
        for (change, reason) in changes.iter().zip(&reasons) {
            let own = if reason.is_none() { self.lanes(change) } else { Vec::new() };
            counts.push(own.len());
            lanes.extend(own);
        }
        let (passes, graph) = (Vec::from_iter(lanes.chunks(LANES)), &self.graph);
        let run = |pass: usize, progress: Progress| replay(graph, passes[pass], progress);
        parallel::try_each("replaying", passes.len(), progress, run, |it| {
            it.map(|it| outcomes.extend(it))
        })?;
        let mut rest = &outcomes[..];
        let answer = |((change, reason), count)| {
            let own = rest.split_off(..count).unwrap_or_default();
            self.scenario(change, reason, own)
        };
        Ok(changes.iter().zip(reasons).zip(counts).map(answer).collect())
    }

    /// What a pool's time on the path goes to, in shares.
    fn names_in(&self, pool: &Pool, change: &Change) -> Vec<(&str, f64)> {
        let (tree, context) = (&self.graph.tree, pool.class.context);
        if pool.class.activity != Activity::Compute {
            return vec![(tree.name(context), 1.0)];
        }
        let (periods, on_cpu) =
            (pool.periods(), if pool.samples.is_empty() { 0.0 } else { pool.on_cpu() });
        let left = |node| {
            1.0 - change.scale * f64::from(*change.by_stack.get(node as usize).unwrap_or(&0.0))
        };
        let sampled = pool.samples.iter().map(|&(node, count)| {
            (tree.function(node), on_cpu * count as f64 / periods * left(node).min(left(context)))
        });
        let rest = match context {
            ROOT if pool.period_ns > 0.0 && pool.on_cpu() < 1.0 => "[off the CPU]",
            ROOT => "[not sampled]",
            _ => tree.name(context),
        };
        let blocked = pool.blocked.iter().map(|&(node, ns)| {
            (tree.function(node), pool.share(ns as f64) * left(node).min(left(context)))
        });
        let unknown = (1.0 - on_cpu - pool.share(pool.blocked_ns())).max(0.0);
        let mut names =
            Vec::from_iter(sampled.chain(blocked).chain([(rest, unknown * left(context))]));
        let sum: f64 = names.iter().map(|(_, weight)| weight).sum();
        names.iter_mut().for_each(|(_, weight)| *weight /= sum.max(f64::MIN_POSITIVE));
        names
    }

    /// `path` has pools with their nanoseconds.
    fn parts(&self, path: impl Iterator<Item = (u32, f64)>, change: &Change) -> Vec<Part> {
        let (mut by_name, mut all) = (BTreeMap::<&str, BTreeMap<u32, f64>>::new(), 0.0);
        for (pool, ns) in path.filter(|(_, ns)| *ns > 0.0) {
            let pool = &self.graph.pools[pool as usize];
            let rank = self.locations[pool.location].rank();
            for (name, share) in self.names_in(pool, change) {
                *by_name.entry(name).or_default().entry(rank).or_default() += share * ns;
            }
            all += ns;
        }
        let part = |(name, ranks): (&str, BTreeMap<u32, f64>)| {
            let (ns, most) =
                (ranks.values().sum::<f64>(), ranks.iter().max_by(|a, b| a.1.total_cmp(b.1)));
            Part {
                name: name.into(),
                seconds: ns / 1e9,
                share: ns / all,
                rank: most.map(|it| *it.0).filter(|_| self.locations.job.size() > 1),
            }
        };
        let mut parts =
            Vec::from_iter(by_name.into_iter().map(part).filter(|it| it.share >= 0.005));
        parts.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        parts.truncate(MAX_PARTS);
        parts
    }

    /// The part of a pool's time that may be a wait which nothing shows, as at a pipe.
    fn hidden_wait(&self, pool: &Pool) -> f64 {
        let location = &self.locations[pool.location];
        let has_company =
            location.process.threads.len() > 1 || location.recording.processes.len() > 1;
        match pool.class.activity {
            Activity::Compute
                if has_company && pool.class.context == ROOT && pool.period_ns > 0.0 =>
            {
                (1.0 - pool.on_cpu() - pool.share(pool.blocked_ns() + pool.unfollowed_ns as f64))
                    .max(0.0)
            }
            Activity::Synchronize => 1.0,
            _ => 0.0,
        }
    }

    /// The part that surely is a wait for another thread or process, and not one for a core.
    fn evident_wait(&self, pool: &Pool) -> f64 {
        let queued = || pool.share(1e9 * queued_seconds(&self.locations[pool.location]));
        let is_evident =
            |it: &f64| pool.class.activity == Activity::Compute && *it > 0.5 && it - queued() > 0.5;
        Some(self.hidden_wait(pool)).filter(is_evident).unwrap_or(0.0)
    }

    fn scenario(&self, change: &Change, reason: Option<String>, outcomes: &[Outcome]) -> Scenario {
        let unanswered = |reason| Scenario {
            kind: change.kind,
            name: change.name.clone(),
            change: change.description.clone(),
            seconds: None,
            low: None,
            high: None,
            gain: None,
            limited_by: None,
            path: Vec::new(),
            curve: Vec::new(),
            stops_at: None,
            reason,
        };
        let [likeliest, shortest, longest, curve @ ..] = outcomes else {
            return unanswered(reason);
        };
        let (length, path) =
            (self.length_ns(), || likeliest.path.iter().map(|(key, ns)| (*key, *ns)));
        // Balance is an upper bound on a gain, and so never a loss.
        let gain_of = |it: &Outcome| {
            if change.latency > 0.0 { length - it.ns } else { (length - it.ns).max(0.0) }
        };
        let gain = gain_of(likeliest);

        // A wait that keeps its length may truly shrink by what is saved elsewhere and not gained.
        let saved = change.scale * change.savings.total_ns(&self.graph);
        let is_open_ended =
            change.is_balanced || change.latency > 0.0 || !change.is_unblocked.is_empty();
        let unused = if is_open_ended { length } else { (saved - gain).max(0.0) };
        let unfollowed = || {
            path().map(|((id, is_unfollowed), ns)| {
                let pool = &self.graph.pools[id as usize];
                (
                    id,
                    if is_unfollowed {
                        ns
                    } else {
                        ns * (pool.share(pool.unfollowed_ns as f64) + self.evident_wait(pool))
                    },
                )
            })
        };
        let kept: f64 = unfollowed().map(|(_, ns)| ns).sum();
        if kept.min(unused) > MAX_DOUBT * self.read_ns {
            let call = self.parts(unfollowed(), change).into_iter().next().map(|it| it.name);
            return unanswered(Some(format!(
                "{} of the run would be waits whose partners are unknown, most of all in {}",
                percent(kept / self.read_ns),
                call.unwrap_or_default()
            )));
        }
        let hidden = path().map(|((id, _), ns)| {
            let pool = &self.graph.pools[id as usize];
            ns * (self.hidden_wait(pool) - self.evident_wait(pool))
        });
        let doubt = (kept + hidden.sum::<f64>()).min(unused);

        let gains = [gain, gain_of(shortest), gain_of(longest)];
        let (most, least) = (
            gains.into_iter().fold(gain, f64::max) + doubt,
            gains.into_iter().fold(gain, f64::min),
        );
        // Gaps may have changed as the rest did, and missing ranks may not change at all.
        let covered = self.share_read();
        let (most, least) = (most.max(most / covered), least.min(least / covered));
        let least = if self.share_of_ranks() < 1.0 { least.min(0.0) } else { least };
        let margin = NOISE * self.read_ns + MODEL_ERROR * gain.abs();
        let least = if change.latency > 0.0 { least - margin } else { (least - margin).max(0.0) };
        let seconds = |gain: f64| (length - gain * self.extrapolation).max(0.0) / 1e9;

        let point = |(tenth, it)| Point {
            faster: tenth as f64 / CURVE_POINTS as f64,
            seconds: seconds(gain_of(it)),
        };
        let start = change.has_curve.then_some(Point { faster: 0.0, seconds: length / 1e9 });
        let curve = Vec::from_iter(start.into_iter().chain((1..).zip(curve).map(point)));
        let path = self.parts(path().map(|((pool, _), ns)| (pool, ns)), change);
        Scenario {
            seconds: Some(seconds(gain)),
            low: Some(seconds(most + margin)),
            high: Some(seconds(least)),
            gain: Some(1.0 - seconds(gain) * 1e9 / length),
            limited_by: path.first().map(|part| part.name.clone()),
            stops_at: knee(&curve, length / 1e9),
            path,
            curve,
            ..unanswered(None)
        }
    }
}

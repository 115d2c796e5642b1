//! The program's code with its callers: inclusive time, libraries, the call tree and source lines.
//!
//! All of it comes from [`Stacks`], which has the samples outside calls and the exact time of calls.

mod lines;
mod outline;
mod source_file;
mod stacks;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

pub use self::lines::{LineTime, Listing, SourceLine};
use self::outline::Outline;
use self::stacks::Frame;
pub use self::stacks::Stacks;
pub(super) use self::stacks::users_line;
use super::Hot;
use super::amounts::{Amounts, share};
use crate::recording::names::Owner;

/// Unless the user asks for more, a tree has at most so many rows, each with this share of its time.
const MAX_TREE_ROWS: usize = 60;
const MIN_TREE_SHARE: f64 = 0.005;
/// A function only leads to a callee if this share of the time of each is in the other.
const PASSED_ON: f64 = 0.9;
/// The user's functions tell enough if so many have this share of all time.
const MIN_OWN: usize = 3;
const MIN_LARGE: f64 = 0.05;

/// The keys of a report that come from whole stacks.
#[derive(Default, Serialize)]
pub struct Code {
    /// The functions and calls with all that they call, largest first.
    pub inclusive: Vec<FunctionTime>,
    /// Sampled time outside calls, by the executable or library that it is in. Largest first.
    pub libraries: Vec<Hot>,
    /// With `--tree`: each row's callees follow it, largest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<Vec<TreeRow>>,
    /// With `--callers`: the function, and after each row its callers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callers: Option<Vec<TreeRow>>,
    /// With `--source`: the hot lines of the hottest files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Vec<Listing>>,
}

/// One function, on all threads.
#[derive(Serialize)]
pub struct FunctionTime {
    /// As people know it.
    pub name: String,
    /// With its callees. A recursion counts once.
    pub seconds: f64,
    /// Of all sampled time and all calls.
    pub share: f64,
    /// Without its callees.
    pub self_seconds: f64,
    /// It belongs in a short list: it is no runtime's, and does more than lead to one other function.
    #[serde(skip)]
    pub is_telling: bool,
}

/// One node of a tree.
#[derive(Serialize)]
pub struct TreeRow {
    /// A function, or among callers `function (file:line)`.
    pub name: String,
    /// From 0.
    pub depth: usize,
    /// With the rows below it.
    pub seconds: f64,
    /// Of all sampled time and all calls.
    pub share: f64,
    /// Of the stacks that end here.
    pub self_seconds: f64,
}

impl Stacks<'_> {
    /// The parts that every report has, with at most `most` rows each.
    pub(super) fn summary(&self, most: usize) -> Code {
        let (mut times, mut libraries) = (BTreeMap::<&str, [f64; 2]>::new(), Amounts::default());
        let (mut to_callees, mut seen) =
            (FxHashMap::<[&str; 2], f64>::default(), FxHashSet::default());
        for (node, seconds) in self.of_all_ranks() {
            let innermost = self.innermost(node);
            times.entry(innermost.function()).or_default()[1] += seconds;
            libraries.extend(innermost.place().map(|it| (stacks::library(it).to_owned(), seconds)));
            seen.clear();
            let mut callee = None::<&Frame>;
            for frame in self.stack(node).map(|id| &self.frames[id]) {
                if seen.insert(frame.function()) {
                    times.entry(frame.function()).or_default()[0] += seconds;
                    if let Some(callee) = callee.filter(|it| it.owner() >= frame.owner()) {
                        *to_callees.entry([frame, callee].map(Frame::function)).or_default() +=
                            seconds;
                    }
                }
                callee = Some(frame);
            }
        }
        to_callees
            .retain(|pair, seconds| pair.iter().all(|it| *seconds >= PASSED_ON * times[it][0]));
        let passing = FxHashSet::from_iter(to_callees.keys().map(|[caller, _]| *caller));
        let total = self.total();
        let owned_by = |least: Owner| {
            let functions =
                self.frames.iter().filter(|it| it.owner() >= least).map(Frame::function);
            FxHashSet::from_iter(functions.filter(|it| !passing.contains(it) && *it != "main"))
        };
        // Where nearly all happens inside a library, its functions say more than `main` does.
        let is_large =
            |name: &&&str| times.get(**name).is_some_and(|it| it[0] >= MIN_LARGE * total);
        let has_enough = |names: &FxHashSet<&str>| names.iter().filter(is_large).count() >= MIN_OWN;
        let telling = Some(owned_by(Owner::User))
            .filter(has_enough)
            .unwrap_or_else(|| owned_by(Owner::Library));
        let row = |(&name, &[seconds, self_seconds]): (&&str, &[f64; 2])| FunctionTime {
            name: name.into(),
            seconds,
            share: share(seconds, total),
            self_seconds,
            is_telling: telling.contains(name),
        };
        let mut inclusive = Vec::from_iter(times.iter().map(row).filter(|it| it.share >= 0.001));
        inclusive.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        inclusive.truncate(most);
        Code { inclusive, libraries: libraries.hottest(most), ..Code::default() }
    }

    /// The call tree's `top` heaviest nodes.
    pub fn tree(&self, top: Option<usize>) -> Vec<TreeRow> {
        let mut outline = Outline::new();
        for (node, seconds) in self.of_all_ranks() {
            let names = Vec::from_iter(self.stack(node).map(|id| self.frames[id].function()));
            outline.add(names.into_iter().rev(), seconds);
        }
        self.rows(&outline, top, self.total())
    }

    /// `None` if no function or call that has any time goes by `name`.
    pub fn callers(&self, name: &str, top: Option<usize>) -> Option<Vec<TreeRow>> {
        let functions = Some(self.functions_named(name)).filter(|it| !it.is_empty())?;
        let places = Vec::from_iter(
            self.frames.iter().map(|it| it.place().map(ToString::to_string).unwrap_or_default()),
        );
        let (mut outline, mut own_total) = (Outline::new(), 0.0);
        for (node, seconds) in self.of_all_ranks() {
            let is_other = |id: &usize| !functions.contains(self.frames[*id].function());
            let mut stack = self.stack(node).skip_while(is_other);
            if let Some(function) = stack.next().map(|id| self.frames[id].function()) {
                outline.add([function].into_iter().chain(stack.map(|id| &places[id][..])), seconds);
                own_total += seconds;
            }
        }
        Some(self.rows(&outline, top, own_total))
    }

    fn rows(&self, outline: &Outline, top: Option<usize>, own_total: f64) -> Vec<TreeRow> {
        let min_seconds = if top.is_some() { 0.0 } else { MIN_TREE_SHARE * own_total };
        outline.rows(top.unwrap_or(MAX_TREE_ROWS), min_seconds, self.total())
    }
}

//! All ranks' stacks as one tree for each weight, cut down to its heaviest frames.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use indexmap::IndexSet;
use maud::{Markup, html};
use rexec_analysis::humanize::file_name;
use rexec_analysis::recording::names::Owner;
use rexec_analysis::recording::stacks::{Place, Weight};
use rexec_analysis::report::Report;
use rexec_analysis::{Job, RankRecording};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::widgets::{absent, chart, shortened};

const MAX_FRAMES: usize = 2500;
/// The drawing library recurses.
const MAX_DEPTH: usize = 200;
const ROOT: usize = 0;
const MAX_VIEWS: usize = 4;

/// What one view weighs its stacks by.
struct Measure {
    label: String,
    weight: Weight,
    /// `None` for all.
    rank: Option<u32>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Function<'a> {
    name: Cow<'a, str>,
    module: Cow<'a, str>,
}

impl<'a> Function<'a> {
    /// A script has no module. The user's own goes by its file, so that it gets a colour.
    fn of(place: Place<'a>) -> Self {
        let module = match place.module.is_empty().then(|| place.owner()) {
            Some(Owner::User) => place.file.into(),
            Some(Owner::Library) => "Python packages".into(),
            _ => place.module,
        };
        Self { name: place.short, module }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    /// An earlier node; the root's is itself.
    caller: usize,
    function: usize,
}

/// Every stack of the job, with equal ones merged.
struct Tree<'a> {
    measures: &'a [Measure],
    functions: IndexSet<Function<'a>, FxBuildHasher>,
    nodes: IndexSet<Node, FxBuildHasher>,
    /// For each node and view, with its callees'.
    totals: Vec<[u64; MAX_VIEWS]>,
}

#[derive(Serialize)]
struct View<'a> {
    label: &'a str,
    /// Totals are nanoseconds, or else bytes.
    is_time: bool,
    /// Each name, with its module's.
    functions: Vec<(Cow<'a, str>, &'a str)>,
    /// The caller, which comes earlier, the function and the total. The first is the root.
    frames: Vec<(usize, usize, u64)>,
}

impl<'a> Tree<'a> {
    fn of(job: &'a Job, measures: &'a [Measure]) -> Self {
        let mut tree = Self {
            measures,
            functions: [Function { name: "all".into(), module: "".into() }].into_iter().collect(),
            nodes: [Node { caller: ROOT, function: 0 }].into_iter().collect(),
            totals: vec![Default::default()],
        };
        job.recordings.iter().for_each(|recording| tree.add(recording));
        for (place, node) in tree.nodes.iter().enumerate().skip(1).rev() {
            let callee = tree.totals[place];
            for (total, more) in tree.totals[node.caller].iter_mut().zip(callee) {
                *total = total.saturating_add(more);
            }
        }
        tree
    }

    fn add(&mut self, recording: &'a RankRecording) {
        let nodes = self.merge_frames(recording);
        self.totals.resize(self.nodes.len(), Default::default());
        for process in &recording.processes {
            for (view, measure) in self.measures.iter().enumerate() {
                if measure.rank.is_some_and(|rank| rank != process.rank) {
                    continue;
                }
                for (frame, share) in process.weigh(measure.weight) {
                    if let Some(&node) = nodes.get(frame as usize) {
                        let total = &mut self.totals[node][view];
                        *total = total.saturating_add(share.amount);
                    }
                }
            }
        }
    }

    /// Returns the node of each of the recording's frames.
    fn merge_frames(&mut self, recording: &'a RankRecording) -> Vec<usize> {
        let (mut functions_at, mut nodes) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for (index, frame) in (0..).zip(&recording.frames) {
            let mut node = frame.caller.map_or(ROOT, |caller| nodes[caller as usize]);
            for code in recording.code_of(index).rev() {
                let functions = functions_at.entry(code).or_insert_with(|| {
                    let functions = recording.places(code).into_iter().map(Function::of);
                    functions.map(|function| self.functions.insert_full(function).0).collect()
                });
                let call = |caller, &function| self.nodes.insert_full(Node { caller, function }).0;
                node = functions.iter().fold(node, call);
            }
            nodes.push(node);
        }
        nodes
    }

    /// In the order of the nodes. No callee outweighs its caller, so they form a tree.
    fn heaviest(&self, view: usize) -> Vec<usize> {
        let mut depths = vec![0];
        self.nodes.iter().skip(1).for_each(|node| depths.push(depths[node.caller] + 1));
        let is_drawable = |node: &usize| self.totals[*node][view] > 0 && depths[*node] <= MAX_DEPTH;
        let mut nodes: Vec<_> = (0..self.totals.len()).filter(is_drawable).collect();
        nodes.sort_by_key(|node| Reverse(self.totals[*node][view]));
        nodes.truncate(MAX_FRAMES);
        nodes.sort();
        nodes
    }

    fn view(&self, view: usize) -> View<'_> {
        let kept: IndexSet<_> = self.heaviest(view).into_iter().collect();
        let (mut functions, mut frames) = (IndexSet::new(), Vec::new());
        let mut function =
            |name, module| functions.insert_full((shortened(name), file_name(module))).0;
        // Without these, what is cut off would look like its caller's own.
        let mut cut_off = BTreeMap::<usize, u64>::new();
        for ((place, node), totals) in self.nodes.iter().enumerate().zip(&self.totals) {
            let Some(caller) = kept.get_index_of(&node.caller) else { continue };
            if kept.contains(&place) {
                let Function { name, module } = &self.functions[node.function];
                frames.push((caller, function(name, module), totals[view]));
            } else if totals[view] > 0 {
                let total = cut_off.entry(caller).or_default();
                *total = total.saturating_add(totals[view]);
            }
        }
        for (caller, total) in cut_off {
            frames.push((caller, function("[other callees]", ""), total));
        }
        let Measure { label, weight, .. } = &self.measures[view];
        let is_time = *weight == Weight::Samples;
        View { label, is_time, functions: functions.into_iter().collect(), frames }
    }
}

fn measures(job: &Job, report: &Report) -> Vec<Measure> {
    let of_all = |label: &str, weight| Measure { label: label.into(), weight, rank: None };
    // Among thousands of ranks, the one that holds up the rest would be too thin to see.
    let busiest =
        report.time_by_rank.iter().max_by(|a, b| a.split.compute.total_cmp(&b.split.compute));
    let of_busiest = busiest.filter(|_| report.time_by_rank.len() > 1).map(|it| Measure {
        label: format!("CPU time of rank {}, the busiest", it.rank),
        weight: Weight::Samples,
        rank: Some(it.rank),
    });
    let of_heap =
        [of_all("Heap at its peak", Weight::Peak), of_all("All allocations", Weight::Allocated)];
    // The heap's stacks have no times, so they cannot be cut to a window.
    let of_heap = of_heap.into_iter().filter(|_| job.window_ns() == job.span_ns);
    [of_all("CPU time", Weight::Samples)].into_iter().chain(of_busiest).chain(of_heap).collect()
}

pub fn section(job: &Job, report: &Report) -> Markup {
    let measures = measures(job, report);
    let tree = Tree::of(job, &measures);
    let mut views: Vec<_> = (0..measures.len()).map(|view| tree.view(view)).collect();
    let has_samples = !views[0].frames.is_empty();
    views.retain(|view| !view.frames.is_empty());
    html! {
        @if !has_samples {
            (absent("There are no CPU samples: the run used too little CPU time, or sampling was off."))
        }
        @if !views.is_empty() {
            p.hint { "Each function stands above those that it calls. Click one to zoom in." }
            (chart("flames", &views))
        }
    }
}

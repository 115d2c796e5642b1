//! The ranges that a program names, which are on a thread's stack like calls.

use rexec_record::live::NameKey;
use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::{Category, Imbalance, Outcome};

use super::{CallStack, KEYED, Kind, Scope};
use crate::shared::Shared;

/// Ranges that are never ended must not fill the stack.
const MAX_OPEN: usize = 1000;

/// A thread's part.
#[derive(Default)]
pub struct Ranges {
    /// On the stack.
    pub open: usize,
    /// Those that are open but not on it, each with how deep it was then.
    hidden: Vec<(u64, usize)>,
    /// Further ones, which are only counted.
    forgotten: u64,
    /// With the number of the name. The process takes them.
    pub imbalances: Vec<(Imbalance, u32)>,
}

/// A range that has been interrupted.
pub struct Cut {
    kind: Kind,
    key: u64,
    site: u32,
}

impl CallStack {
    /// A range's `key` is its domain, and a region's its name.
    pub fn open_range(
        &mut self,
        kind: Kind,
        key: u64,
        name: NameKey,
        is_hidden: bool,
        shared: &mut Shared,
    ) {
        let name = shared.definitions.names.number(name);
        let (parent, site) = (self.innermost_path(), || Some(shared.definitions.range_site(name)));
        if !is_hidden {
            if self.ranges.open < MAX_OPEN
                && let Some(node) = self.tree.node(parent, FunctionId::range, name.into(), site)
                && self.push(node, kind, key | KEYED, shared)
            {
                return;
            }
            match kind {
                Kind::Region => self.ranges.imbalances.push((Imbalance::TooDeep, name)),
                _ => self.lose(1, shared),
            }
        }
        match self.ranges.hidden.len() {
            ..MAX_OPEN => self.ranges.hidden.push((key, self.frames.len())),
            _ => self.ranges.forgotten += 1,
        }
    }

    /// Tells what was wrong with that, if anything.
    pub fn close_range(&mut self, kind: Kind, key: u64, scope: &mut Scope) -> Option<Imbalance> {
        let place = (self.ranges.open > 0).then(|| self.find(kind, key)).flatten();
        let Ranges { hidden, forgotten, .. } = &mut self.ranges;
        let is_innermost = |&(it, depth): &(u64, usize)| it == key && place < Some(depth);
        if *forgotten > 0 {
            *forgotten -= 1;
            return None;
        } else if let Some(index) = hidden.iter().rposition(is_innermost) {
            hidden.remove(index);
            return None;
        }
        let Some(place) = place else { return Some(Imbalance::NeverBegun) };
        let inner = &self.frames[place + 1..];
        let overlaps = inner.iter().any(|it| it.kind == Kind::Region);
        if kind == Kind::Region && inner.iter().all(|it| it.kind.is_range()) {
            self.end_at(place, Outcome::Returned, scope);
        } else {
            self.frames[place].kind = Kind::Popped;
        }
        self.end_popped(scope.shared);
        overlaps.then_some(Imbalance::Overlapping)
    }

    #[inline(always)]
    pub fn end_popped(&mut self, shared: &mut Shared) {
        while self.ranges.open > 0 && self.frames.last().is_some_and(|top| top.kind == Kind::Popped)
        {
            self.exit_slowly(Outcome::Returned, shared);
        }
    }

    /// Ends all that is open inside `place`. A function may open a range for its caller, so the
    /// ranges in one are returned, to go on after it.
    #[cold]
    pub fn cut_back_to(&mut self, place: usize, scope: &mut Scope) -> Vec<Cut> {
        use Category::{Function, OpenMpWork, Python, Range};
        let frame = Some(&self.frames[place]).filter(|frame| !frame.is_paused());
        let category =
            frame.map(|it| scope.shared.definitions.sites[it.node.site as usize].category());
        let mut cuts = Vec::new();
        while let Some(top) = self.frames.last().filter(|_| self.frames.len() > place + 1) {
            let (kind, key, site) = (top.kind, top.address, top.node.site);
            let outcome = match kind {
                Kind::Range | Kind::Region
                    if matches!(category, Some(Function | Python | OpenMpWork | Range)) =>
                {
                    cuts.push(Cut { kind, key, site });
                    Outcome::Returned
                }
                Kind::Region => {
                    self.note_never_ended(site, scope.shared);
                    Outcome::Unwound
                }
                Kind::Popped | Kind::Wait | Kind::Idle => Outcome::Returned,
                _ => Outcome::Unwound,
            };
            self.close(outcome, scope);
        }
        cuts
    }

    pub fn resume(&mut self, cuts: Vec<Cut>, shared: &mut Shared) {
        self.end_popped(shared);
        for Cut { kind, key, site } in cuts.into_iter().rev() {
            self.enter_again(kind, key, site, shared);
        }
    }

    /// Ends what is at `place` on the stack.
    pub fn end_at(&mut self, place: usize, outcome: Outcome, scope: &mut Scope) {
        let has_inner = place + 1 < self.frames.len();
        let cuts = if has_inner { self.cut_back_to(place, scope) } else { Vec::new() };
        self.close(outcome, scope);
        self.resume(cuts, scope.shared);
    }

    /// For a thread that is ending, or exiting the process.
    pub fn note_open_regions(&mut self, shared: &Shared) {
        let regions = self.frames.iter().filter(|it| it.kind == Kind::Region);
        let sites: Vec<_> = regions.map(|it| it.node.site).collect();
        sites.into_iter().for_each(|site| self.note_never_ended(site, shared));
    }

    fn note_never_ended(&mut self, site: u32, shared: &Shared) {
        self.ranges.imbalances.push((Imbalance::NeverEnded, shared.definitions.range_name(site)));
    }
}

//! One thread's exact totals, by call path, call site and peer.

use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::{Category, Path, Sizes, Traffic, Transfer};
use rexec_record::table::Table;
use rustc_hash::FxHashMap;

/// The parent of outermost calls.
pub const ROOT: u32 = u32::MAX;
/// Past this depth, or this many paths, a function inside itself shares the outer one's path.
const FOLDING_DEPTH: usize = 64;
const FOLDING_PATHS: usize = 1 << 15;
/// Past this many, a call on a new path is filed under the thread's outermost.
const MAX_PATHS: usize = 1 << 17;

/// How a function's calls are recorded.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Treatment {
    #[default]
    Plain,
    /// The program's own function, which concerns no other thread.
    Own,
    /// Not all are timed.
    Local,
    /// Not all are timed, and those that find nothing are folded.
    Poll,
    /// It is in no total, and its node has its caller's path.
    Paused,
}

impl Treatment {
    fn of(function: FunctionId) -> Self {
        match function.category() {
            Some(Category::Function | Category::Python) => Self::Own,
            _ if function.polls() => Self::Poll,
            _ if function.untimed_index().is_some() => Self::Local,
            _ => Self::Plain,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Node {
    pub path: u32,
    pub site: u32,
    pub treatment: Treatment,
    /// Its path is not below its caller's.
    pub is_moved: bool,
    /// Its calls need nothing but counting, timing and their two events.
    pub is_simple: bool,
}

/// A path's untimed calls: see `untimed.rs`.
#[derive(Clone, Copy, Default)]
pub struct Estimate {
    /// Those that have their time, and their place on the timeline, still to get.
    pub(super) pending: u64,
    /// The number and the ticks of those that lack only their place.
    pub(super) unplaced: (u64, u64),
    /// In ticks, without the reading of the clock.
    pub(super) typical: Option<f32>,
    /// How much of the path's time is estimated.
    pub(super) ticks: u64,
    pub(super) is_listed: bool,
}

#[derive(Clone, Default)]
pub struct Totals {
    /// Without its traffic.
    pub stored: Path,
    pub last_entry: u64,
    pub untimed: Estimate,
    /// It is a call into a library, and is inside no other.
    pub is_outermost_call: bool,
}

#[derive(Default)]
pub struct CallTree {
    pub paths: Vec<Totals>,
    /// The paths whose function is a poll.
    pub polling: Vec<u32>,
    /// By raw address, and parent and function in one word: the one look-up that a call needs.
    by_address: Table<(u64, u64), Node>,
    by_site: FxHashMap<(u32, u32), u32>,
    /// By path, transfer and peer, in one word.
    traffic: Table<u64, Sizes>,
}

#[inline(always)]
fn key(parent: u32, function: FunctionId, address: u64) -> (u64, u64) {
    (address, u64::from(parent) << 16 | u64::from(function.0))
}

fn lineage(paths: &[Totals], path: u32) -> impl Iterator<Item = u32> {
    let parent = |path: &u32| paths[*path as usize].stored.parent;
    std::iter::successors((path != ROOT).then_some(path), parent)
}

/// Adds a call's time. A moved one's goes along its own path, and is taken from its caller's, so
/// that every path keeps its exact exclusive time. A total may be below 0 until all open calls
/// have been added.
pub fn add_time(paths: &mut [Totals], node: Node, caller: u32, ticks: u64) {
    let own_parent = paths[node.path as usize].stored.parent;
    let (mut from, mut to) =
        (if node.is_moved { Some(caller) } else { own_parent }, Some(node.path));
    while from != to {
        // Parents come first, so the later of the two is not one that they share.
        let (later, ticks) =
            if from > to { (&mut from, ticks.wrapping_neg()) } else { (&mut to, ticks) };
        let path = &mut paths[later.unwrap_or_default() as usize].stored;
        (path.ticks, *later) = (path.ticks.wrapping_add(ticks), path.parent);
    }
}

impl CallTree {
    /// `site` is asked only the first time.
    #[inline(always)]
    pub fn node(
        &mut self,
        parent: u32,
        function: FunctionId,
        address: u64,
        site: impl FnOnce() -> Option<u32>,
    ) -> Option<Node> {
        match self.known(parent, function, address) {
            Some(node) => Some(*node),
            None => self.add(parent, function, address, site),
        }
    }

    #[inline(always)]
    pub fn known(&self, parent: u32, function: FunctionId, address: u64) -> Option<&Node> {
        self.by_address.get(key(parent, function, address))
    }

    #[cold]
    #[inline(never)]
    fn add(
        &mut self,
        parent: u32,
        function: FunctionId,
        address: u64,
        site: impl FnOnce() -> Option<u32>,
    ) -> Option<Node> {
        let node = match function {
            FunctionId::PAUSED => {
                Node { path: parent, treatment: Treatment::Paused, ..Node::default() }
            }
            _ => self.place(parent, site()?, function),
        };
        self.by_address.insert(key(parent, function, address), node);
        Some(node)
    }

    fn place(&mut self, parent: u32, site: u32, function: FunctionId) -> Node {
        let (known, outer) =
            (self.by_site.get(&(parent, site)).copied(), || lineage(&self.paths, parent));
        let folds = self.paths.len() >= FOLDING_PATHS || outer().nth(FOLDING_DEPTH).is_some();
        let is_itself = |path: &u32| self.paths[*path as usize].stored.site == site;
        let itself = outer().take_while(|_| folds).find(is_itself);
        let outermost = outer().last().filter(|_| self.paths.len() >= MAX_PATHS);
        let path = known
            .or(itself)
            .unwrap_or_else(|| self.add_path(outermost.unwrap_or(parent), site, function));
        let is_moved = self.paths[path as usize].stored.parent.unwrap_or(ROOT) != parent;
        let treatment = Treatment::of(function);
        let is_simple = matches!(treatment, Treatment::Plain | Treatment::Own) && !is_moved;
        Node { path, site, treatment, is_moved, is_simple }
    }

    fn add_path(&mut self, parent: u32, site: u32, function: FunctionId) -> u32 {
        *self.by_site.entry((parent, site)).or_insert_with(|| {
            self.polling.extend(function.polls().then_some(self.paths.len() as u32));
            let is_outermost_call = function.category().is_some_and(Category::is_call)
                && !lineage(&self.paths, parent)
                    .any(|it| self.paths[it as usize].is_outermost_call);
            let stored =
                Path { parent: (parent != ROOT).then_some(parent), site, ..Path::default() };
            self.paths.push(Totals { stored, is_outermost_call, ..Totals::default() });
            self.paths.len() as u32 - 1
        })
    }

    pub fn forget_addresses(&mut self) {
        self.by_address = Table::default();
    }

    #[inline(always)]
    pub fn count_message(&mut self, path: u32, transfer: Transfer, peer: i32, bytes: u64) {
        let key = u64::from(path) << 36 | (transfer as u64) << 32 | u64::from(peer as u32);
        match self.traffic.get_mut(key) {
            Some(sizes) => sizes.add_another(bytes),
            None => self.add_traffic(key, bytes),
        }
    }

    #[cold]
    #[inline(never)]
    fn add_traffic(&mut self, key: u64, bytes: u64) {
        let mut sizes = Sizes::default();
        sizes.add(bytes, 1);
        self.traffic.insert(key, sizes);
    }

    /// `totals` are a copy of this tree's.
    pub fn stored(&self, totals: Vec<Totals>) -> Vec<Path> {
        let mut paths = Vec::from_iter(totals.into_iter().map(|totals| totals.stored));
        let mut traffic = Vec::from_iter(self.traffic.iter());
        traffic.sort_unstable_by_key(|(key, _)| (key >> 32, *key as i32));
        for (key, &bytes) in traffic {
            let (transfer, peer) = ((key >> 32) as i32 & 0xf, key as i32);
            paths[(key >> 36) as usize].traffic.push(Traffic { transfer, peer, bytes });
        }
        paths
    }
}

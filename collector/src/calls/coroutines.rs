//! The calls of a coroutine end when it is left, and go on when it is resumed.

use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::{Category, Outcome};
use rustc_hash::FxHashMap;

use super::{CallStack, Frame, KEYED, Scope};

/// Those that are never resumed would add up.
const MAX_SUSPENDED: usize = 1 << 20;

/// The open calls of a process's suspended ones. Any thread may resume one.
#[derive(Default)]
pub struct Coroutines(FxHashMap<u64, Vec<Frame>>);

impl Coroutines {
    pub fn keep(&mut self, token: u64, frames: Vec<Frame>) {
        if self.0.len() < MAX_SUSPENDED && !frames.is_empty() {
            self.0.insert(token, frames);
        }
    }

    pub fn take(&mut self, token: u64) -> Vec<Frame> {
        self.0.remove(&token).unwrap_or_default()
    }
}

impl CallStack {
    /// Ends the program's own innermost functions and ranges, and returns them. What is outside
    /// those, as the thread's routine or a library's call, is taken to run the coroutines.
    pub fn suspend(&mut self, scope: &mut Scope) -> Vec<Frame> {
        let sites = &scope.shared.definitions.sites;
        let is_own = |it: &&Frame| {
            !it.is_paused()
                && matches!(
                    sites[it.node.site as usize].category(),
                    Category::Function | Category::Range
                )
        };
        let own = self.frames.iter().rev().take_while(is_own).count();
        let frames = self.frames[self.frames.len() - own..].to_vec();
        frames.iter().for_each(|_| self.close(Outcome::Returned, scope));
        frames
    }

    /// With `frames` in place of those of the coroutine that has run until now.
    pub fn resume_coroutine(&mut self, frames: &[Frame], scope: &mut Scope) {
        self.suspend(scope);
        for frame in frames {
            let (site, parent) = (frame.node.site, self.innermost_path());
            let node =
                self.tree
                    .node(parent, FunctionId::function, KEYED | u64::from(site), || Some(site));
            if node.is_some_and(|node| self.push(node, frame.kind, frame.address, scope.shared)) {
                self.uncount();
                self.top_mut().into_iter().for_each(|top| top.extra = frame.extra);
            }
        }
    }
}

//! The tree of all stacks seen, and the totals that are yet to be written.

use rexec_record::stored::schema::{
    self, BlockedTotal, Blocker, CallerTotal, Code, Context, Frame, StackTotal, Tally,
};
use rustc_hash::FxHashMap;

use super::Definitions;

/// About 150 MB. Past it, new stacks keep only their innermost frame.
const MAX_FRAMES: usize = 1 << 21;

#[derive(Default)]
pub struct Stacks {
    ids: FxHashMap<Frame, u32>,
    new_frames: Vec<Frame>,
    pub samples: FxHashMap<Context, Tally>,
    pub in_kernel: FxHashMap<Context, Tally>,
    pub blocked: FxHashMap<(Context, Blocker), Tally>,
    pub allocations: Vec<StackTotal>,
    pub callers: FxHashMap<Context, CallerTotal>,
}

impl Stacks {
    pub fn frame(&mut self, caller: Option<u32>, code: Code) -> u32 {
        let frame = Frame { caller, code };
        if let Some(id) = self.ids.get(&frame) {
            return *id;
        }
        let is_crowded_out = self.ids.len() >= MAX_FRAMES && caller.is_some();
        let caller = if is_crowded_out { Some(self.unknown()) } else { caller };
        let (frame, next) = (Frame { caller, code }, self.ids.len() as u32);
        *self.ids.entry(frame).or_insert_with(|| {
            self.new_frames.push(frame);
            next
        })
    }

    pub fn unknown(&mut self) -> u32 {
        self.frame(None, Code::UNKNOWN_CALLERS)
    }

    /// What is new since the last call.
    pub fn take(&mut self, definitions: &mut Definitions) -> schema::Stacks {
        let total = |(context, share)| StackTotal { context, share };
        let blocked =
            |((context, blocker), share)| BlockedTotal { context, blocker: blocker as i32, share };
        schema::Stacks {
            frames: std::mem::take(&mut self.new_frames),
            samples: self.samples.drain().map(total).collect(),
            allocations: std::mem::take(&mut self.allocations),
            scripts: std::mem::take(&mut definitions.scripts.fresh),
            callers: self.callers.drain().map(|(_, total)| total).collect(),
            generated: std::mem::take(&mut definitions.generated.fresh),
            in_kernel: self.in_kernel.drain().map(total).collect(),
            blocked: self.blocked.drain().map(blocked).collect(),
        }
    }
}

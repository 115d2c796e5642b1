//! The user's code that a cost goes to, from the stacks that have it.

use super::amounts::Amounts;
use crate::RankRecording;
use crate::locations::{CallTotal, Location};

/// The user's frames of a stack, innermost first, each as its function and as `solve (grid.c:40)`.
pub type Frames = Vec<(String, String)>;

pub fn frames_of(recording: &RankRecording, frame: u32) -> Frames {
    recording.user_frames(frame).iter().map(|it| (it.short.to_string(), it.to_string())).collect()
}

/// The same for each stack from which a call is made, with its share of the call's time.
pub fn frames_of_call(location: &Location, call: &CallTotal) -> Vec<(Frames, f64)> {
    let own = location.thread.callers.iter().filter(|it| it.context.path == Some(call.path_index));
    let stacks = Amounts::from_iter(own.map(|it| (it.context.frame, it.ticks.max(1) as f64)));
    if stacks.0.is_empty() {
        let place = location.recording.call_site(call.path.site);
        return vec![(vec![(place.short.to_string(), place.to_string())], 1.0)];
    }
    let all = stacks.total();
    stacks
        .0
        .into_iter()
        .map(|(frame, ticks)| (frames_of(location.recording, frame), ticks / all))
        .collect()
}

/// Divides `seconds` among the stacks from which `call` is made.
pub fn add_call(code: &mut Amounts<Frames>, location: &Location, call: &CallTotal, seconds: f64) {
    for (frames, share) in frames_of_call(location, call) {
        code.add(frames, share * seconds);
    }
}

/// Amounts by stack, of any ranks.
#[derive(Clone, Default)]
pub struct CulpritCode(pub Amounts<Frames>);

impl CulpritCode {
    /// `stacks` are by their innermost frames.
    pub fn of(recording: &RankRecording, stacks: &Amounts<u32>) -> Self {
        Self(
            stacks
                .0
                .iter()
                .map(|(frame, amount)| (frames_of(recording, *frame), *amount))
                .collect(),
        )
    }

    /// By the innermost of the user's functions.
    pub fn functions(&self) -> Amounts<String> {
        self.0
            .0
            .iter()
            .filter_map(|(frames, amount)| Some((frames.first()?.0.clone(), *amount)))
            .collect()
    }

    /// The heaviest stack of the heaviest function, innermost first.
    pub fn frames(&self) -> Vec<String> {
        let functions = self.functions();
        let function = functions.largest().map(|(function, _)| function);
        let stacks =
            self.0.0.iter().filter(|(frames, _)| frames.first().map(|it| &it.0) == function);
        let heaviest = stacks.max_by(|a, b| a.1.total_cmp(b.1)).map(|(frames, _)| frames);
        heaviest.into_iter().flatten().map(|(_, place)| place.clone()).collect()
    }
}

//! A place among those who work on a run, and choosing the one that merges it.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use rexec_record::live::handshake::CHECKPOINT_DELAY;

use super::folder::is_missing;
use super::order::Order;
use super::watch::{BEAT, Mark, QUICK_RANKS};
use super::{
    Folders, Host, JOB, Life, MERGED, ORDER, RUNNING, Run, SILENT, Sign, System, UNMERGED, Watch,
};

const MAX_PERIOD: Duration = Duration::from_secs(20);
/// From a mark's removal until the launcher knows that its program has ended.
const EXIT_TIME: Duration = Duration::from_millis(100);
/// A rank that leaves looks at so many others, and at all only if none of those lives.
const FEW: usize = 16;
/// Where a large job's ranks all leave at once, most of a listing is gone before it is read.
const MAX_LISTINGS: usize = 8;

/// Longer than a command waits: a wrong guess makes the job's last lines call a rank lost.
fn silence(period: Duration) -> Duration {
    2 * period + 3 * BEAT
}

struct State {
    mark: Mark,
    is_marked: bool,
    beaten: Duration,
}

#[derive(Clone)]
pub struct Seat<H = System> {
    pub run: Run<H>,
    /// `None` for a command.
    rank: Option<u32>,
    name: String,
    /// It is shared with the thread that beats.
    state: Arc<Mutex<State>>,
}

impl<H: Host> Seat<H> {
    pub(super) fn new(run: Run<H>, rank: Option<u32>, address: &str) -> Self {
        let mark = Mark {
            period: BEAT,
            is_ending: rank.is_none(),
            obeyed: 0,
            contact: run.host.contact(address),
        };
        let state = State { mark, is_marked: false, beaten: run.host.now() };
        let name = rank.map_or_else(|| address.into(), |rank| rank.to_string());
        Self { run, rank, name, state: Arc::new(Mutex::new(state)) }
    }

    /// For a command that is to complete a run, which `watch` has found silent or over. With
    /// `is_certain`, the user has said that the job has ended.
    pub fn take_over(
        run: &Run<H>,
        watch: &Watch<H>,
        is_certain: bool,
        address: &str,
    ) -> io::Result<Self> {
        let (seat, host) = (Self::new(run.clone(), None, address), &run.host);
        host.make_folder(&run.folder.join(RUNNING))?;
        seat.put_mark()?;
        watch.give_up();
        let silent = run.folder.join(SILENT);
        for name in if is_certain { host.names(&silent, usize::MAX) } else { Vec::new() } {
            host.take_file(&silent.join(name));
        }
        Ok(seat)
    }

    /// It sleeps, and does not block, so that the simulation can run the holder meanwhile.
    fn state(&self) -> MutexGuard<'_, State> {
        loop {
            match self.state.try_lock() {
                Ok(state) => return state,
                Err(TryLockError::Poisoned(state)) => return state.into_inner(),
                Err(TryLockError::WouldBlock) => self.run.host.sleep(Duration::from_millis(1)),
            }
        }
    }

    fn mark_in(&self, folder: &str) -> PathBuf {
        self.run.folder.join(folder).join(&self.name)
    }

    fn write_mark(&self, state: &State) -> io::Result<()> {
        self.run.host.put(&self.mark_in(RUNNING), state.mark.encode().as_bytes())
    }

    pub(super) fn put_mark(&self) -> io::Result<()> {
        let mut state = self.state();
        state.is_marked = true;
        self.write_mark(&state)
    }

    fn drop_mark(&self) {
        let (mut state, host) = (self.state(), &self.run.host);
        state.is_marked = false;
        host.take_file(&self.mark_in(RUNNING));
        if self.run.has(SILENT) {
            host.take_file(&self.mark_in(SILENT));
        }
    }

    /// To be called every [`BEAT`]. A large job's ranks may beat as seldom as `period`.
    pub fn beat(&self, period: Duration) {
        let (mut state, host) = (self.state(), &self.run.host);
        let is_quick = state.mark.is_ending || self.rank < Some(QUICK_RANKS);
        let period = if is_quick { BEAT } else { period.clamp(BEAT, MAX_PERIOD) };
        let has_changed = std::mem::replace(&mut state.mark.period, period) != period;
        if state.is_marked && (has_changed || host.now() + BEAT / 2 >= state.beaten + period) {
            state.beaten = host.now();
            // It is missing if the rank has been given up on.
            if has_changed || host.touch(&self.mark_in(RUNNING)).is_err_and(|it| is_missing(&it)) {
                let _ = self.write_mark(&state);
            }
        }
    }

    pub fn acknowledge(&self, order: Order) {
        let mut state = self.state();
        if state.is_marked && !state.mark.is_ending {
            state.mark.obeyed = order.id;
            let _ = self.write_mark(&state);
        }
    }

    /// The program has ended.
    pub fn begin_ending(&self) {
        let mut state = self.state();
        (state.mark.is_ending, state.mark.period) = (true, BEAT);
        let _ = self.write_mark(&state);
    }

    fn others(&self, most: usize) -> Vec<OsString> {
        let mut names = self.run.host.names(&self.run.folder.join(RUNNING), most);
        names.retain(|name| **name != *self.name);
        names
    }

    /// For a rank that has failed. Once it is gone, its launcher may kill the others outright, so
    /// it stays until their checkpoints have all that they did.
    pub fn linger(&self, progress: &dyn Fn()) {
        let (mut watch, start) = (Watch::new(&self.run, silence), self.run.host.now());
        self.others(FEW).iter().for_each(|name| _ = watch.add(name));
        while watch.may_have_a_program() && self.run.host.now() < start + CHECKPOINT_DELAY {
            watch.nap();
            watch.poll();
            progress();
        }
    }

    /// For a rank that has failed after `first`, whose status is to reach the launcher before its own.
    pub fn stay_behind(&self, first: u32, progress: &dyn Fn()) {
        let (mut watch, start) = (Watch::new(&self.run, silence), self.run.host.now());
        if watch.add(first.to_string().as_ref()).is_none() {
            return;
        }
        let is_there = |watch: &Watch<H>| {
            [Sign::Unknown, Sign::Running, Sign::Ending].into_iter().any(|it| watch.has(it))
        };
        while is_there(&watch) && self.run.host.now() < start + 2 * CHECKPOINT_DELAY {
            watch.nap();
            watch.poll();
            progress();
        }
        self.run.host.sleep(EXIT_TIME);
    }

    /// `None` if another is at work, or has left since this one did. That one then does the same.
    fn watch_the_rest(&self, progress: &dyn Fn()) -> Option<Watch<H>> {
        let mut watch = Watch::new(&self.run, silence);
        for most in [FEW; MAX_LISTINGS].into_iter().chain([usize::MAX]) {
            let mut names = self.others(most);
            let is_all = names.len() < most;
            // These answer soonest.
            names.splice(..0, (0..2).filter(|_| !is_all).map(|rank: u32| rank.to_string().into()));
            for name in names {
                if let Some(Sign::Running | Sign::Ending) = watch.add(&name) {
                    return None;
                }
                progress();
            }
            if let Life::Running | Life::Ending = watch.await_life(progress) {
                return None;
            } else if is_all {
                break;
            }
        }
        Some(watch)
    }

    /// Ends this one's work. If it is the last that lives, it calls `merge`, and again for any rank
    /// that has come and gone meanwhile. `merge` tells whether it has written the outputs.
    pub fn leave(&self, progress: &dyn Fn(), mut merge: impl FnMut() -> bool) {
        let host = &self.run.host;
        let [unmerged, merged] = [UNMERGED, MERGED].map(|name| self.run.folder.join(name));
        // On a full disk there may be no flag to take. A merge too many does no harm.
        let contact = self.state().mark.contact.clone();
        let mut owes_a_merge = host.put(&unmerged, contact.as_bytes()).is_err();
        loop {
            self.drop_mark();
            if !owes_a_merge && !host.has(&unmerged) {
                return;
            }
            let Some(watch) = self.watch_the_rest(progress) else { return };
            // The mark comes first, so that the run never seems to be complete.
            let _ = self.put_mark();
            if host.take_file(&unmerged) | std::mem::take(&mut owes_a_merge) {
                host.take_file(&merged);
                watch.give_up();
                if merge() {
                    let _ = host.put(&merged, &[]);
                }
            }
        }
    }

    /// For a program that could not be started. It leaves nothing, if no other rank has come.
    pub fn abandon(&self) {
        let (host, folder) = (&self.run.host, &self.run.folder);
        self.drop_mark();
        let _ = self.rank.map(|rank| host.remove_dir(&self.run.rank_folder(rank)));
        let is_own = |name: &OsString| [JOB, RUNNING, ORDER].iter().any(|it| name == *it);
        if host.names(folder, 4).iter().all(is_own) && self.others(1).is_empty() {
            let _ = self.run.remove(0);
        }
    }
}

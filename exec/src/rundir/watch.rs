//! Finding out whether a run is alive, by reading alone.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use super::folder::is_missing;
use super::host::{Content, Sign};
use super::order::Order;
use super::{Folders, Host, RUNNING, Run, SILENT};

/// The shortest time between heartbeats.
pub const BEAT: Duration = Duration::from_secs(1);
/// So many of the lowest ranks beat that often in a job of any size.
pub const QUICK_RANKS: u32 = 64;
/// A command gives up on a heartbeat that is so late.
const GRACE: Duration = Duration::from_secs(2);
const FIRST_POLL_INTERVAL: Duration = Duration::from_millis(2);
const POLLS_PER_HEARTBEAT: u32 = 10;

/// What a mark says.
#[derive(Clone, PartialEq)]
pub struct Mark {
    pub period: Duration,
    pub is_ending: bool,
    /// The id of the last order that its rank has obeyed.
    pub obeyed: u64,
    pub contact: String,
}

impl Mark {
    pub fn encode(&self) -> String {
        let phase = if self.is_ending { "ending" } else { "running" };
        format!("{} {phase} {} {}", self.period.as_secs(), self.obeyed, self.contact)
    }

    /// One that is being written is empty.
    fn decode(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let mut words = text.splitn(4, ' ');
        let seconds = words.next().and_then(|it| it.parse().ok()).unwrap_or(1u8);
        let (period, is_ending) = (BEAT * u32::from(seconds), words.next() != Some("running"));
        let obeyed = words.next().and_then(|it| it.parse().ok()).unwrap_or(0);
        Self { period, is_ending, obeyed, contact: words.next().unwrap_or_default().into() }
    }
}

/// What is known of a whole run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Life {
    Running,
    Ending,
    Silent,
    Over,
}

struct Seen {
    content: Content,
    mark: Mark,
    sign: Sign,
    /// For how long it has been seen to stand still.
    quiet: Duration,
}

pub struct Watch<H = super::System> {
    run: Run<H>,
    /// For a mark with this period.
    silence: fn(Duration) -> Duration,
    seen: BTreeMap<OsString, Seen>,
    unwatched: Vec<OsString>,
    polled: Duration,
    nap: Duration,
}

impl<H: Host> Run<H> {
    /// Of the lowest ranks that may be alive, up to `most`.
    pub fn watch(&self, most: usize) -> Watch<H> {
        let mut watch = Watch::new(self, |period| period + GRACE);
        watch.extend(most);
        watch
    }

    /// Enough to tell whether the run as a whole is alive.
    pub fn watch_some(&self) -> Watch<H> {
        self.watch(QUICK_RANKS as usize)
    }
}

impl<H: Host> Watch<H> {
    pub(super) fn new(run: &Run<H>, silence: fn(Duration) -> Duration) -> Self {
        let (seen, unwatched) = Default::default();
        Self {
            run: run.clone(),
            silence,
            seen,
            unwatched,
            polled: run.host.now(),
            nap: FIRST_POLL_INTERVAL,
        }
    }

    fn path(&self, name: &OsStr) -> PathBuf {
        self.run.folder.join(RUNNING).join(name)
    }

    fn probe(&self, mark: &Mark) -> Option<Sign> {
        let sign = self.run.host.probe(&mark.contact)?;
        Some(if sign == Sign::Running && mark.is_ending { Sign::Ending } else { sign })
    }

    /// `None` if the mark is not there.
    pub(super) fn add(&mut self, name: &OsStr) -> Option<Sign> {
        if let Some(seen) = self.seen.get(name) {
            return Some(seen.sign);
        }
        let content = match self.run.host.content(&self.path(name)) {
            Err(error) if is_missing(&error) => return None,
            Err(_) => Content { bytes: Vec::new(), modified: std::time::UNIX_EPOCH },
            Ok(content) => content,
        };
        let mark = Mark::decode(&content.bytes);
        let sign = self.probe(&mark).unwrap_or(Sign::Unknown);
        self.seen.insert(name.into(), Seen { content, mark, sign, quiet: Duration::ZERO });
        self.polled = self.run.host.now();
        Some(sign)
    }

    /// Adds those that have come, up to `most` in all that may be alive.
    pub fn extend(&mut self, most: usize) {
        let mut names = self.run.host.names(&self.run.folder.join(RUNNING), usize::MAX);
        // Commands come first, as one may be merging.
        names.sort_by_cached_key(|name| name.to_str().and_then(|it| it.parse::<u32>().ok()));
        self.seen.retain(|_, seen| seen.sign != Sign::Left);
        self.unwatched.clear();
        let mut left = most;
        for name in names {
            match left {
                0 => self.unwatched.push(name),
                _ => left -= usize::from(self.add(&name).is_some_and(|sign| sign != Sign::Dead)),
            }
        }
    }

    pub fn nap(&mut self) {
        let period = self.seen.values().map(|seen| seen.mark.period).min().unwrap_or(BEAT);
        self.run.host.sleep(self.nap);
        self.nap = (2 * self.nap).min(period.max(BEAT) / POLLS_PER_HEARTBEAT).min(BEAT);
    }

    pub fn poll(&mut self) {
        // Time in which the file system hung, or this process stood still, says nothing of others.
        let now = self.run.host.now();
        let passed = now.saturating_sub(std::mem::replace(&mut self.polled, now)).min(BEAT);
        let mut all = std::mem::take(&mut self.seen);
        for (name, seen) in &mut all {
            if !matches!(seen.sign, Sign::Dead | Sign::Left) {
                self.update(name, seen, passed);
            }
        }
        self.seen = all;
    }

    fn update(&self, name: &OsStr, seen: &mut Seen, passed: Duration) {
        seen.quiet += passed;
        match self.run.host.content(&self.path(name)) {
            Err(error) if is_missing(&error) => return seen.sign = Sign::Left,
            Ok(content) if content != seen.content => {
                seen.mark = Mark::decode(&content.bytes);
                seen.sign = if seen.mark.is_ending { Sign::Ending } else { Sign::Running };
                (seen.content, seen.quiet) = (content, Duration::ZERO);
            }
            _ if seen.quiet >= (self.silence)(seen.mark.period) => seen.sign = Sign::Silent,
            _ => {}
        }
        seen.sign = self.probe(&seen.mark).unwrap_or(seen.sign);
    }

    pub fn has(&self, sign: Sign) -> bool {
        self.seen.values().any(|seen| seen.sign == sign)
    }

    pub(super) fn has_empty_mark(&self) -> bool {
        self.seen.values().any(|seen| seen.content.bytes.is_empty())
    }

    /// Whether any mark says, however long ago, that its program runs.
    pub(super) fn may_have_a_program(&self) -> bool {
        let is_gone = |sign| matches!(sign, Sign::Dead | Sign::Left | Sign::Ending);
        self.seen.values().any(|seen| !seen.mark.is_ending && !is_gone(seen.sign))
    }

    /// How many ranks have obeyed `order`, and how many may still do so.
    pub fn obedience(&self, order: Order) -> (usize, usize) {
        let obeyed = self.seen.values().filter(|seen| seen.mark.obeyed == order.id).count();
        let is_behind = |seen: &&Seen| {
            seen.mark.obeyed != order.id && matches!(seen.sign, Sign::Running | Sign::Unknown)
        };
        // A mark is empty while it is written.
        let is_torn = |seen: &&Seen| seen.content.bytes.is_empty() && seen.sign == Sign::Ending;
        (obeyed, self.seen.values().filter(|seen| is_behind(seen) || is_torn(seen)).count())
    }

    /// Also for how long its mark has stood still. `None` if it is not watched, or beats too seldom.
    pub fn of_rank(&self, rank: u32) -> Option<(Sign, Duration)> {
        let seen = self.seen.get(OsStr::new(&rank.to_string()))?;
        (seen.mark.period <= BEAT).then_some((seen.sign, seen.quiet))
    }

    /// `None` if it is too early to tell.
    pub fn life(&self) -> Option<Life> {
        match () {
            _ if self.has(Sign::Running) => Some(Life::Running),
            _ if self.has(Sign::Ending) || self.has(Sign::Left) => Some(Life::Ending),
            _ if self.has(Sign::Unknown) => None,
            _ if self.has(Sign::Silent) => Some(Life::Silent),
            _ => Some(Life::Over),
        }
    }

    pub fn await_life(&mut self, progress: &dyn Fn()) -> Life {
        loop {
            if let Some(life) = self.life() {
                return life;
            }
            self.nap();
            self.poll();
            progress();
        }
    }

    /// Takes away the marks of those that are dead or silent. A rank that lives puts its own back.
    pub(super) fn give_up(&self) {
        let (host, silent) = (&self.run.host, self.run.folder.join(SILENT));
        let signs = self.seen.iter().map(|(name, seen)| (name, seen.sign));
        let rest = if self.life() == Some(Life::Silent) { Sign::Silent } else { Sign::Unknown };
        let all = signs.chain(self.unwatched.iter().map(|name| (name, rest)));
        let mut has_folder = false;
        for (name, sign) in all {
            if sign == Sign::Silent {
                has_folder = has_folder || host.make_folder(&silent).is_ok();
                // On a full disk there may be no place for it.
                if host.rename(&self.path(name), &silent.join(name)).is_ok() {
                    continue;
                }
            }
            if matches!(sign, Sign::Silent | Sign::Dead) {
                host.take_file(&self.path(name));
            }
        }
    }
}

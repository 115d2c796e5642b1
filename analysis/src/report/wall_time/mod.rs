//! What each thread did with its time outside calls.
//!
//! Samples give the time on a CPU, and hooks the blocked time. The rest goes to queueing and to the
//! hypervisor as far as the kernel's counts allow, and then to blocking that no hook saw.

mod difference;
mod state;

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use serde::Serialize;

pub use self::difference::{Difference, Profile};
pub use self::state::State;
use super::amounts::{Amounts, share};
use super::samples;
use crate::locations::{Location, LocationId, Locations};
use crate::recording::{BlockedTotal, Blocker, Cpus};

/// A thread only assists, as a logger does, if it has less of the CPU time of its rank's busiest.
const MIN_OF_BUSIEST: f64 = 0.05;
/// Less CPU time than this may be any thread's start.
const MIN_BUSIEST: f64 = 0.1;
/// Less than this share of a thread's time is within what sampling and the collector account for.
const MIN_SIGNIFICANT: f64 = 0.04;

/// A thread that hardly runs queues for much of that, to no effect. So its time on a core counts as
/// at least this share of its life.
const MIN_AWAKE: f64 = 0.2;

/// The parts of [`Split::compute`](crate::locations::Split), in seconds.
#[derive(Clone, Copy, Default, Serialize)]
pub struct WallTime {
    /// Running the program's and its libraries' code.
    pub user: f64,
    /// Running in the kernel.
    pub system: f64,
    /// Running, but only to wait for another thread.
    pub spinning: f64,
    /// Ready to run, while its CPU ran something else.
    pub queued: f64,
    /// On a CPU that the hypervisor had taken.
    pub stolen: f64,
    /// Sleeping, or waiting for a child process.
    pub asleep: f64,
    /// Blocked on a file, or on paging.
    pub disk: f64,
    /// Blocked on a pipe, a socket, a futex, or in a call that has no hook.
    pub blocked: f64,
    /// The recording does not tell, as without samples.
    pub unknown: f64,
}

impl WallTime {
    /// Each field, with its name for people.
    pub fn parts(&self) -> [(&'static str, f64); 9] {
        [
            ("user", self.user),
            ("system", self.system),
            ("spinning", self.spinning),
            ("waiting for a core", self.queued),
            ("stolen", self.stolen),
            ("asleep", self.asleep),
            ("on disk", self.disk),
            ("blocked", self.blocked),
            ("unknown", self.unknown),
        ]
    }

    fn blocked_on(&mut self, blocker: Blocker) -> &mut f64 {
        match State::blocked_on(blocker) {
            State::Sleep | State::Child => &mut self.asleep,
            State::Io => &mut self.disk,
            _ => &mut self.blocked,
        }
    }
}

impl std::ops::AddAssign for WallTime {
    fn add_assign(&mut self, other: Self) {
        self.user += other.user;
        self.system += other.system;
        self.spinning += other.spinning;
        self.queued += other.queued;
        self.stolen += other.stolen;
        self.asleep += other.asleep;
        self.disk += other.disk;
        self.blocked += other.blocked;
        self.unknown += other.unknown;
    }
}

/// One thread's.
#[derive(Clone, Copy, Default)]
pub struct Account {
    pub own: WallTime,
    /// Its CPU time outside calls, without spinning. All of that time, if it was not sampled.
    pub work: f64,
    /// These two are inside calls too.
    pub running: f64,
    pub queued: f64,
    /// How much of that was behind its own collector, at most.
    pub behind_rexec: f64,
    recorded: f64,
    /// It does next to none of its rank's work, so its sleeps and waits cost nothing.
    pub is_helper: bool,
    /// How much of its recorded blocked time fits, with a hook and without.
    fits: [f64; 2],
}

fn has_hook(blocker: Blocker) -> bool {
    !matches!(blocker, Blocker::Unknown | Blocker::Paging)
}

fn seconds(total: &BlockedTotal) -> f64 {
    total.share.amount as f64 / 1e9
}

/// The hypervisor's time on the thread's CPUs, for each second that they ran.
fn stolen_rate(location: &Location) -> Option<f64> {
    let cpus = location.recording.cpus().filter(|it| it.stolen.iter().any(|it| *it > 0))?;
    let allowed = &location.thread.scheduling.as_ref()?.cpus;
    let sum = |percentages: &[u8]| {
        let own = Cpus::parse_list(allowed).map_while(|cpu| percentages.get(usize::from(cpu)));
        own.filter(|it| **it != Cpus::OFFLINE).map(|it| f64::from(*it)).sum::<f64>()
    };
    Some(sum(&cpus.stolen) / sum(&cpus.busy).max(1.0))
}

impl Account {
    fn of(location: &Location, is_sampled: bool) -> Self {
        let (mut own, mut spins) = (WallTime::default(), FxHashMap::default());
        let mut spins = |frame| {
            *spins.entry(frame).or_insert_with(|| State::spinning(location.recording, frame))
        };
        for sample in location.own_samples() {
            let is_work = spins(sample.context.frame).is_none();
            *if is_work { &mut own.user } else { &mut own.spinning } += samples::seconds(sample);
        }
        let in_kernel = location.thread.in_kernel.iter().filter(|it| location.is_own(it.context));
        let system = in_kernel.filter(|it| spins(it.context.frame).is_none()).map(samples::seconds);
        own.system = system.fold(0.0, |sum, it| sum + it).min(own.user);
        own.user -= own.system;

        let mut left = location.split.compute;
        let mut take = |wanted: f64| {
            let taken = wanted.min(left).max(0.0);
            left -= taken;
            taken
        };
        let sampled = own.user + own.system + own.spinning;
        let fit = share(take(sampled), sampled);
        [own.user, own.system, own.spinning] =
            [own.user, own.system, own.spinning].map(|it| fit * it);
        let [running, queued] = location.thread.scheduling.as_ref().map_or([sampled, 0.0], |it| {
            let age = location.seconds(it.read_at.saturating_sub(location.thread.started));
            [it.running_ns, it.queued_ns]
                .map(|ns| share(ns as f64 / 1e9, age) * location.recorded())
        });
        let blocked = |hooked: bool| {
            location.own_blocked().filter(|it| has_hook(it.blocker()) == hooked).map(seconds).sum()
        };
        let [hooked, unhooked]: [f64; 2] = [true, false].map(blocked);
        let hooked = share(take(hooked), hooked);
        // Without samples, nothing says whether it queued in calls or outside.
        let own_share = share(location.split.compute, location.split.total());
        own.queued = take(if is_sampled { queued } else { queued * own_share });
        own.stolen = take(sampled * stolen_rate(location).unwrap_or(0.0));
        let fits = [hooked, share(take(unhooked), unhooked)];
        own.unknown = left;
        let work = if is_sampled { own.user + own.system } else { own.unknown };
        let overhead = location.recording.overhead().filter(|it| it.shared_cpus == 1);
        let behind_rexec = overhead.map_or(0.0, |it| it.collector_ns as f64 / 1e9).min(queued);
        let mut account = Self {
            own,
            work,
            running,
            queued,
            behind_rexec,
            recorded: location.recorded(),
            is_helper: false,
            fits,
        };
        for total in location.own_blocked() {
            let seconds = account.fitted(total.blocker(), seconds(total));
            *account.own.blocked_on(total.blocker()) += seconds;
        }
        account
    }

    /// How much counts of so many `seconds` that were recorded as blocked.
    pub fn fitted(&self, blocker: Blocker, seconds: f64) -> f64 {
        seconds * self.fits[usize::from(!has_hook(blocker))]
    }

    /// Outside calls.
    pub fn without_a_core(&self) -> f64 {
        self.own.queued + self.own.stolen
    }

    /// The share in which it had no core, of the time in which it wanted one. Its collector is
    /// not counted, as that has a finding of its own.
    pub fn starved_share(&self) -> f64 {
        let without = self.queued - self.behind_rexec + self.own.stolen;
        share(without, (without + self.running).max(MIN_AWAKE * self.recorded))
    }

    /// Whether that is enough to make it late.
    pub fn is_starved(&self) -> bool {
        self.starved_share() >= MIN_SIGNIFICANT
    }

    /// What its time most likely is where no call, sample or hook accounts for it.
    pub fn likely_state(&self) -> State {
        let unknown = self.own.unknown;
        match self.without_a_core() {
            _ if self.work == unknown => State::Work,
            without if without >= unknown && self.is_starved() => State::NoCore,
            _ if unknown > 3.0 * MIN_SIGNIFICANT * self.work => State::Unknown,
            _ => State::Work,
        }
    }
}

/// Every thread's. It can be indexed by [`LocationId`].
pub struct Accounts {
    all: Vec<Account>,
    /// For [`Profile::whole`], which many findings ask for the same few threads.
    profiles: Vec<OnceLock<Box<Profile>>>,
    pub is_sampled: bool,
    /// Recordings of version 2 have no blocked time.
    pub has_blocked: bool,
}

impl Accounts {
    pub fn of(locations: &Locations) -> Self {
        let has_any =
            |it: &Location| !(it.thread.samples.is_empty() && it.thread.blocked.is_empty());
        let is_sampled = locations.all.iter().any(has_any);
        let mut all = Vec::from_iter(locations.all.iter().map(|it| Account::of(it, is_sampled)));
        let mut busiest = Amounts::default();
        for (location, account) in locations.all.iter().zip(&all).filter(|(it, _)| it.is_program) {
            busiest.0.insert(location.rank(), busiest.get(&location.rank()).max(account.work));
        }
        for (location, account) in locations.all.iter().zip(&mut all) {
            let most = busiest.get(&location.rank());
            account.is_helper = most >= MIN_BUSIEST
                && account.work < MIN_OF_BUSIEST * most
                && location.split.mpi == 0.0;
        }
        let has_blocked = locations.all.iter().any(|it| !it.thread.blocked.is_empty());
        let profiles = vec![OnceLock::new(); all.len()];
        Self { all, profiles, is_sampled, has_blocked }
    }

    /// Of the counted threads.
    pub fn total(&self, locations: &Locations) -> WallTime {
        let mut total = WallTime::default();
        let counted = locations.all.iter().zip(&self.all).filter(|(it, _)| it.is_counted);
        counted.for_each(|(_, account)| total += account.own);
        total
    }

    /// Those that run the program, each with its id.
    pub fn programs<'a>(
        &'a self,
        locations: &'a Locations<'a>,
    ) -> impl Iterator<Item = (LocationId, &'a Location<'a>, &'a Account)> + Clone {
        let all = (0..).zip(&locations.all).zip(&self.all);
        all.map(|((id, location), account)| (id, location, account)).filter(|it| it.1.is_program)
    }
}

impl std::ops::Index<LocationId> for Accounts {
    type Output = Account;

    fn index(&self, id: LocationId) -> &Account {
        &self.all[id as usize]
    }
}

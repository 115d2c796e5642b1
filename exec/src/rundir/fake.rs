//! A cluster in one thread: a file server, hosts that cache as NFS's clients do, and processes that
//! can be stopped or killed at any operation.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use generator::{Generator, Gn};

use super::host::Content;
use super::{Host, Sign};

const STACK_WORDS: usize = 16 << 10;
const HOUR: u64 = 3600;

#[derive(Default)]
struct Node {
    /// `None` for a file.
    entries: Option<BTreeMap<String, Node>>,
    bytes: Vec<u8>,
    modified: Duration,
}

struct Machine {
    /// How far its clocks are ahead.
    skew: Duration,
    /// By folder, the names that it has found missing. Only a listing makes it ask again.
    missing: BTreeMap<String, BTreeSet<String>>,
}

pub struct Process {
    host: usize,
    pub sign: Sign,
    /// It is killed as it comes to its next operation with none left.
    pub operations_left: u32,
    pub stopped_until: Duration,
    pub sleeps: u32,
}

struct Task {
    process: usize,
    wakes: Duration,
    body: Option<Generator<'static, (), ()>>,
}

#[derive(Default)]
pub struct World {
    pub dice: Rng,
    pub now: Duration,
    pub processes: Vec<Process>,
    root: Node,
    machines: Vec<Machine>,
    /// As on Lustre, and not as on NFS.
    hosts_stamp_files: bool,
    tasks: Vec<Task>,
    current: usize,
}

thread_local!(static WORLD: RefCell<World> = RefCell::default());

pub fn world<R>(work: impl FnOnce(&mut World) -> R) -> R {
    WORLD.with_borrow_mut(work)
}

/// Starts afresh, with so many hosts and an empty root folder.
pub fn begin(seed: u64, hosts: usize) {
    let mut dice = Rng::with_seed(seed);
    let machine =
        |_| Machine { skew: Duration::from_secs(dice.u64(..9 * HOUR)), missing: BTreeMap::new() };
    let (machines, hosts_stamp_files) = (Vec::from_iter((0..hosts).map(machine)), dice.bool());
    let root = Node { entries: Some(BTreeMap::new()), ..Node::default() };
    WORLD.set(World { dice, root, machines, hosts_stamp_files, ..World::default() });
}

/// Until all tasks have ended.
pub fn run() {
    loop {
        let next = world(|world| {
            let time = |task: &Task| task.wakes.max(world.processes[task.process].stopped_until);
            let tasks = world.tasks.iter().enumerate().filter(|(_, task)| task.body.is_some());
            let (wakes, index) = tasks.map(|(index, task)| (time(task), index)).min()?;
            (world.now, world.current) = (world.now.max(wakes), index);
            assert!(wakes.as_secs() < HOUR, "a task never ends");
            let process = &mut world.processes[world.tasks[index].process];
            match process.operations_left.checked_sub(1) {
                Some(left) => process.operations_left = left,
                None => process.sign = Sign::Dead,
            }
            Some((index, world.tasks[index].body.take()?, process.sign == Sign::Dead))
        });
        let Some((index, mut body, is_dead)) = next else { return };
        if !is_dead {
            body.resume();
            if !body.is_done() {
                world(|world| world.tasks[index].body = Some(body));
            }
        }
    }
}

/// A process's view.
#[derive(Clone, Copy)]
pub struct Fake(pub usize);

fn text(path: &Path) -> &str {
    path.to_str().expect("the tests' paths are text")
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').expect("paths are absolute")
}

impl World {
    /// As the server has it.
    pub fn has(&mut self, path: &Path) -> bool {
        let names = text(path).split('/').filter(|name| !name.is_empty());
        { names }.try_fold(&self.root, |node, name| node.entries.as_ref()?.get(name)).is_some()
    }

    fn find(&mut self, host: usize, path: &str) -> io::Result<&mut Node> {
        let (mut node, mut end, missing) = (&mut self.root, 0, &mut self.machines[host].missing);
        for name in path.split('/').skip(1).filter(|name| !name.is_empty()) {
            let (folder, entries) =
                (&path[..end], node.entries.as_mut().ok_or(ErrorKind::NotADirectory)?);
            let was_missing = missing.get(folder).is_some_and(|names| names.contains(name));
            let Some(inner) = entries.get_mut(name).filter(|_| !was_missing) else {
                missing.entry(folder.into()).or_default().insert(name.into());
                return Err(ErrorKind::NotFound.into());
            };
            (node, end) = (inner, end + 1 + name.len());
        }
        Ok(node)
    }

    /// For an operation that the server decides, whatever the host knows of the name.
    fn place<'a>(
        &mut self,
        host: usize,
        path: &'a Path,
    ) -> io::Result<(&mut BTreeMap<String, Node>, &'a str)> {
        let (folder, name) = split(text(path));
        self.machines[host].missing.get_mut(folder).map(|names| names.remove(name));
        Ok((self.find(host, folder)?.entries.as_mut().ok_or(ErrorKind::NotADirectory)?, name))
    }

    fn stamp(&self, host: usize) -> Duration {
        self.now + self.machines[if self.hosts_stamp_files { host } else { 0 }].skew
    }
}

impl Fake {
    pub fn start(host: usize) -> Self {
        let process = Process {
            host,
            sign: Sign::Running,
            operations_left: u32::MAX,
            stopped_until: Duration::ZERO,
            sleeps: 0,
        };
        world(|world| (world.processes.push(process), Self(world.processes.len() - 1)).1)
    }

    /// Starts a thread of it.
    pub fn spawn(self, delay: Duration, body: impl FnOnce() + Send + 'static) {
        let body = Some(Gn::<()>::new_opt(STACK_WORDS, body));
        world(|world| world.tasks.push(Task { process: self.0, wakes: world.now + delay, body }));
    }

    pub fn with<R>(self, work: impl FnOnce(&mut Process) -> R) -> R {
        world(|world| work(&mut world.processes[self.0]))
    }

    pub fn address(self) -> String {
        format!("p{}", self.0)
    }

    #[expect(deprecated, reason = "a scope cannot be passed through the protocol's code")]
    fn pause(self, time: Duration) {
        world(|world| world.tasks[world.current].wakes = world.now + time);
        generator::yield_with(());
    }

    /// Others may come first.
    fn operation<R>(self, work: impl FnOnce(&mut World, usize) -> R) -> R {
        let microseconds =
            world(
                |world| if world.dice.u8(..50) == 0 { 60_000 } else { world.dice.u64(100..3000) },
            );
        self.pause(Duration::from_micros(microseconds));
        world(|world| work(world, world.processes[self.0].host))
    }

    fn remove(self, path: &Path, is_folder: bool) -> io::Result<()> {
        self.operation(|world, host| match &world.find(host, text(path))?.entries {
            Some(_) if !is_folder => Err(ErrorKind::IsADirectory.into()),
            Some(entries) if !entries.is_empty() => Err(ErrorKind::DirectoryNotEmpty.into()),
            None if is_folder => Err(ErrorKind::NotADirectory.into()),
            _ => world.place(host, path).map(|(entries, name)| _ = entries.remove(name)),
        })
    }

    fn fill(self, path: &Path, bytes: &[u8], may_create: bool) -> io::Result<()> {
        self.operation(|world, host| {
            let (modified, (entries, name)) = (world.stamp(host), world.place(host, path)?);
            if may_create || entries.contains_key(name) {
                entries.insert(name.into(), Node { entries: None, bytes: bytes.into(), modified });
            }
            Ok(())
        })
    }
}

impl Host for Fake {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.operation(|world, host| {
            let (modified, (entries, name)) = (world.stamp(host), world.place(host, path)?);
            if entries.contains_key(name) {
                return Err(ErrorKind::AlreadyExists.into());
            }
            entries.insert(
                name.into(),
                Node { entries: Some(BTreeMap::new()), bytes: Vec::new(), modified },
            );
            Ok(())
        })
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.remove(path, true)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.remove(path, false)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.operation(|world, host| {
            world.find(host, text(from))?;
            let (entries, name) = world.place(host, to)?;
            if entries.get(name).and_then(|it| it.entries.as_ref()).is_some_and(|it| !it.is_empty())
            {
                return Err(ErrorKind::DirectoryNotEmpty.into());
            }
            let node = world.place(host, from).map(|(entries, name)| entries.remove(name))?;
            world
                .place(host, to)
                .map(|(entries, name)| entries.extend(node.map(|it| (name.into(), it))))
        })
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.fill(path, &[], true)?;
        if bytes.is_empty() { Ok(()) } else { self.fill(path, bytes, false) }
    }

    fn read(&self, path: &Path) -> io::Result<Content> {
        self.operation(|world, host| {
            let node = world.find(host, text(path))?;
            Ok(Content {
                bytes: node.bytes.clone(),
                modified: SystemTime::UNIX_EPOCH + node.modified,
            })
        })
    }

    fn touch(&self, path: &Path) -> io::Result<()> {
        self.operation(|world, host| {
            let stamp = world.stamp(host);
            world.find(host, text(path)).map(|node| node.modified = stamp)
        })
    }

    fn list(&self, folder: &Path, most: usize) -> io::Result<Vec<OsString>> {
        self.operation(|world, host| {
            let entries =
                world.find(host, text(folder))?.entries.as_ref().ok_or(ErrorKind::NotADirectory)?;
            let mut names = Vec::from_iter(entries.keys().map(|name| OsStr::new(name).into()));
            world.machines[host].missing.remove(text(folder).trim_end_matches('/'));
            world.dice.shuffle(&mut names);
            names.truncate(most);
            Ok(names)
        })
    }

    fn now(&self) -> Duration {
        world(|world| world.now + world.machines[world.processes[self.0].host].skew)
    }

    fn sleep(&self, time: Duration) {
        self.with(|process| process.sleeps += 1);
        self.pause(time);
    }

    fn random(&self) -> u64 {
        world(|world| world.dice.u64(..))
    }

    fn contact(&self, address: &str) -> String {
        address.into()
    }

    fn probe(&self, contact: &str) -> Option<Sign> {
        let other: usize = contact.strip_prefix('p')?.parse().ok()?;
        world(|world| {
            let [own, other] = [self.0, other].map(|it| &world.processes[it]);
            (own.host == other.host).then_some(other.sign)
        })
    }
}

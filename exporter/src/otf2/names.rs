//! One process's regions, calling contexts and metrics, numbered as its events first use them.

use indexmap::IndexSet;
use rexec_analysis::RankRecording;
use rexec_analysis::recording::{Action, Category, Collective, Gauge, Platform, Site, Work};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::part::{Context, Metric, Part, Region};
use super::schema::{metric, paradigm, role};

/// What a region is made from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Label {
    Site(u32),
    /// With its name, or 0.
    Work(Platform, Work, u32),
    /// Around all of a thread, as Cube needs one root.
    Program,
    Gap,
    Pause,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Quantity {
    Gauge(Gauge),
    /// One of the program's, by its name.
    Counter(u32),
}

impl Quantity {
    pub fn value_type(self) -> u8 {
        match self {
            Self::Gauge(_) => metric::UINT64,
            Self::Counter(_) => metric::DOUBLE,
        }
    }
}

fn paradigm_of(category: Category) -> u8 {
    use Category::*;
    match category {
        Main | Routine | Function => paradigm::COMPILER,
        Range | Python => paradigm::USER,
        Mpi => paradigm::MPI,
        Pthread => paradigm::PTHREAD,
        OpenMpWork | OpenMpWait => paradigm::OPENMP,
        Cuda | Nccl => paradigm::CUDA,
        Hip => paradigm::HIP,
        OpenCl => paradigm::OPENCL,
        Io | Read | Write | Fabric => paradigm::NONE,
    }
}

/// OpenMP's own roles are not used: Scalasca would look for their teams' events.
fn role_of(site: &Site) -> u8 {
    use Collective::*;
    match site.action {
        Action::File => role::FILE_IO,
        _ if matches!(site.category, Category::Range | Category::OpenMpWork) => role::CODE,
        _ if site.category != Category::Mpi => match site.is_call() {
            true => role::WRAPPER,
            false => role::FUNCTION,
        },
        Action::Send | Action::Receive | Action::SendReceive | Action::Probe => role::POINT2POINT,
        Action::OneSided | Action::Epoch => role::RMA,
        Action::Collective(operation) => match operation {
            Barrier => role::BARRIER,
            Bcast | Scatter | Scatterv => role::COLL_ONE2ALL,
            Reduce | Gather | Gatherv => role::COLL_ALL2ONE,
            Allreduce | ReduceScatter | ReduceScatterBlock | Allgather | Allgatherv | Alltoall
            | Alltoallv | Alltoallw => role::COLL_ALL2ALL,
            Scan | Exscan | Neighbour | Split | CreateHandle => role::COLL_OTHER,
        },
        _ => role::FUNCTION,
    }
}

pub struct Names<'a> {
    recording: &'a RankRecording,
    program: &'a str,
    regions: IndexSet<Region>,
    of_labels: FxHashMap<Label, u32>,
    contexts: IndexSet<Context, FxBuildHasher>,
    /// By the open context, and the stack's frame.
    of_samples: FxHashMap<(u32, u32), u32>,
    quantities: IndexSet<Quantity, FxBuildHasher>,
}

impl<'a> Names<'a> {
    pub fn new(recording: &'a RankRecording, program: &'a str) -> Self {
        let (regions, of_labels, contexts, of_samples, quantities) = Default::default();
        Self { recording, program, regions, of_labels, contexts, of_samples, quantities }
    }

    #[inline(always)]
    pub fn region(&mut self, label: Label) -> u32 {
        match self.of_labels.get(&label) {
            Some(region) => *region,
            None => self.add_region(label),
        }
    }

    #[cold]
    fn add_region(&mut self, label: Label) -> u32 {
        let (recording, mut place) = (self.recording, None);
        let (name, role, paradigm) = match label {
            Label::Program => (self.program.into(), role::ARTIFICIAL, paradigm::USER),
            Label::Pause => ("[paused]".into(), role::ARTIFICIAL, paradigm::MEASUREMENT_SYSTEM),
            Label::Gap => ("[timeline gap]".into(), role::ARTIFICIAL, paradigm::MEASUREMENT_SYSTEM),
            Label::Work(platform, work, name) => {
                let role = if work.is_named() { role::FUNCTION } else { role::DATA_TRANSFER };
                (recording.work_name(work, name).into(), role, paradigm_of(platform.info().calls))
            }
            Label::Site(number) => {
                let site = recording.site(number);
                if site.category.is_named_by_code() {
                    place = recording.places(site.code).into_iter().next();
                }
                (recording.site_name(number), role_of(site), paradigm_of(site.category))
            }
        };
        let (file, line) = place.map(|it| (it.file.into(), it.line)).unwrap_or_default();
        let region = self.regions.insert_full(Region { name, role, paradigm, file, line }).0 as u32;
        self.of_labels.insert(label, region);
        region
    }

    pub fn context(&mut self, parent: Option<u32>, region: u32) -> u32 {
        self.contexts.insert_full(Context { region, parent }).0 as u32
    }

    /// `context`, and then its parents.
    fn chain(&self, context: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(context), |it| self.contexts[*it as usize].parent)
    }

    /// The context `open`, with the frames of a stack that lie inside it.
    pub fn sampled_context(&mut self, open: u32, frame: u32) -> u32 {
        if let Some(context) = self.of_samples.get(&(open, frame)) {
            return *context;
        }
        let mut places = self.recording.named_frames(frame);
        let inside = self.chain(open).find_map(|context| {
            let name = &self.regions[self.contexts[context as usize].region as usize].name;
            // The region of a Python function also has its place in its name.
            let is_all = |rest: &str| rest.is_empty() || rest.starts_with(" (");
            places.iter().position(|it| name.strip_prefix(&*it.function).is_some_and(is_all))
        });
        places.truncate(inside.unwrap_or(usize::MAX));
        let context = places.into_iter().rev().fold(open, |parent, place| {
            let (name, file) = (place.short.into(), place.file.into());
            let region =
                Region { name, role: role::FUNCTION, paradigm: paradigm::SAMPLING, file, line: 0 };
            let region = self.regions.insert_full(region).0 as u32;
            self.context(Some(parent), region)
        });
        self.of_samples.insert((open, frame), context);
        context
    }

    /// One more than the number of frames that `now` has and `before` has not.
    pub fn unwind_distance(&self, mut before: Option<u32>, now: u32) -> u32 {
        let (mut now, mut distance) = (Some(now), 1);
        // A parent has a lower number than its children.
        while now != before {
            distance += u32::from(now > before);
            let later = if now > before { &mut now } else { &mut before };
            *later = later.and_then(|it| self.contexts[it as usize].parent);
        }
        distance
    }

    pub fn metric(&mut self, quantity: Quantity) -> u32 {
        self.quantities.insert_full(quantity).0 as u32
    }

    fn describe(&self, quantity: Quantity) -> Metric {
        use metric::{ABSOLUTE_POINT as LEVEL, ACCUMULATED_START as TOTAL};
        let (name, unit, mode) = match quantity {
            Quantity::Counter(name) => (self.recording.name(name), "", LEVEL),
            Quantity::Gauge(Gauge::Heap) => ("Heap in use", "B", LEVEL),
            Quantity::Gauge(Gauge::ResidentBytes) => ("RSS", "B", LEVEL),
            Quantity::Gauge(Gauge::DeviceBytes) => ("Device memory", "B", LEVEL),
            Quantity::Gauge(Gauge::CpuNs) => ("CPU time", "ns", TOTAL),
            Quantity::Gauge(Gauge::ContextSwitches) => ("Context switches", "#", TOTAL),
            Quantity::Gauge(Gauge::PageFaults) => ("Page faults", "#", TOTAL),
        };
        Metric { name: name.into(), unit: unit.into(), mode, value_type: quantity.value_type() }
    }

    pub fn store(self, part: &mut Part) {
        part.metrics = self.quantities.iter().map(|it| self.describe(*it)).collect();
        part.regions = Vec::from_iter(self.regions);
        part.contexts = Vec::from_iter(self.contexts);
    }
}

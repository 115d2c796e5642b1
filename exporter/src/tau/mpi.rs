//! TAU's names for MPI calls, and a thread's message sizes, file traffic and objects as its user events.

use indexmap::IndexMap;
use rexec_analysis::{Process, RankRecording};
use rexec_record::stored::schema::{
    ClassEvent, ClassTotal, MpiLibrary, Path, Sizes, Thread, Traffic, Transfer,
};

use super::View;
use super::names::{Timer, plain};

/// The MPI-1 functions, which TAU names with two trailing spaces.
const PADDED: &str = "Init Init_thread Finalize Abort Get_processor_name Get_count \
    Send Bsend Ssend Rsend Isend Ibsend Issend Irsend Recv Irecv Sendrecv Sendrecv_replace \
    Send_init Bsend_init Ssend_init Rsend_init Recv_init Start Startall Probe Iprobe \
    Wait Waitany Waitall Waitsome Test Testany Testall Testsome Cancel Request_free \
    Buffer_attach Buffer_detach Barrier Bcast Reduce Allreduce Scan Reduce_scatter \
    Gather Gatherv Scatter Scatterv Allgather Allgatherv Alltoall Alltoallv \
    Comm_rank Comm_size Comm_dup Comm_create Comm_split Comm_free \
    Cart_create Cart_sub Graph_create Intercomm_create Intercomm_merge";

pub fn timer_name(function: &str) -> String {
    let is_padded = PADDED.split(' ').any(|name| function.strip_prefix("MPI_") == Some(name));
    format!("{function}(){}", if is_padded { "  " } else { "" })
}

/// Each collective, and the names of its blocking and non-blocking forms' events.
const COLLECTIVES: &[(&str, &str, &str)] = &[
    ("bcast", "broadcast", "ibroadcast"),
    ("reduce", "reduce", "ireduce"),
    ("allreduce", "all-reduce", "iall-reduce"),
    ("scan", "scan", "iscan"),
    ("exscan", "exscan", "iexscan"),
    ("reduce_scatter", "reduce-scatter", "ireduce-scatter"),
    ("reduce_scatter_block", "reduce-scatter-block", "ireduce-scatter-block"),
    ("gather", "gather", "igather"),
    ("gatherv", "gatherv", "igatherv"),
    ("scatter", "scatter", "iscatter"),
    ("scatterv", "scatterv", "iscatterv"),
    ("allgather", "all-gather", "iall-gather"),
    ("allgatherv", "all-gather", "iall-gatherv"),
    ("alltoall", "all-to-all", "iall-to-all"),
    ("alltoallv", "all-to-all", "iall-to-allv"),
    ("alltoallw", "all-to-all", "iall-to-allw"),
    ("neighbor_allgather", "neighbor-all-gather", "ineighbor-all-gather"),
    ("neighbor_allgatherv", "neighbor-all-gatherv", "ineighbor-all-gatherv"),
    ("neighbor_alltoall", "neighbor-all-to-all", "ineighbor-all-to-all"),
    ("neighbor_alltoallv", "neighbor-all-to-allv", "ineighbor-all-to-allv"),
    ("neighbor_alltoallw", "neighbor-all-to-allw", "ineighbor-all-to-allw"),
];

fn collective_name(function: &str) -> Option<&'static str> {
    let function = function.strip_prefix("MPI_")?.trim_end_matches("_c").to_lowercase();
    if function.starts_with("start") {
        return Some("persistent collectives");
    }
    COLLECTIVES.iter().find_map(|&(name, blocking, non_blocking)| {
        match function.strip_suffix(name)? {
            "" => Some(blocking),
            "i" => Some(non_blocking),
            _ => None,
        }
    })
}

/// By name: the values, and what one of them is in the unit that the name gives.
#[derive(Default)]
struct Events(IndexMap<String, (Sizes, f64)>);

impl Events {
    fn add_scaled(&mut self, name: String, timer: Option<&str>, sizes: &Sizes, unit: f64) {
        // TAU names two timers, joined by an arrow that Hatchet cannot read.
        let in_context = timer.map(|timer| format!("{name} : {timer}"));
        for name in [name].into_iter().chain(in_context) {
            self.0.entry(name).or_insert((Sizes::default(), unit)).0.merge(sizes);
        }
    }

    fn add(&mut self, name: impl Into<String>, timer: Option<&str>, sizes: &Sizes) {
        self.add_scaled(name.into(), timer, sizes, 1.0);
    }

    fn add_traffic(&mut self, part: &RankRecording, library: &MpiLibrary, path: &Path, view: View) {
        let function = &part.checkpoint.sites[path.site as usize].function;
        let timer = Timer::of(part, path.site, view).name;
        let timer = Some(timer.as_str());
        // A byte a microsecond is a megabyte a second.
        let rate_unit = 1e3 / part.own_timebase().duration_ns(Transfer::RATE_TICKS).max(1) as f64;
        for traffic @ Traffic { peer, bytes, .. } in &path.traffic {
            let has_matrix = view.message_matrix && *peer >= 0;
            let provider = || {
                library.providers.get(*peer as usize).map_or("unknown".into(), |name| plain(name))
            };
            match traffic.transfer() {
                Transfer::Collective => {
                    if let Some(name) = collective_name(function) {
                        self.add(format!("Message size for {name}"), None, bytes);
                    }
                }
                Transfer::DeviceExchange => {
                    self.add(format!("Message size for {function}"), None, bytes)
                }
                Transfer::FileRead => self.add("MPI-IO Bytes Read", timer, bytes),
                Transfer::FileWrite => self.add("MPI-IO Bytes Written", timer, bytes),
                Transfer::FileReadRate => {
                    self.add_scaled("MPI-IO Read Bandwidth (MB/s)".into(), timer, bytes, rate_unit)
                }
                Transfer::FileWriteRate => {
                    self.add_scaled("MPI-IO Write Bandwidth (MB/s)".into(), timer, bytes, rate_unit)
                }
                Transfer::FabricOut => {
                    self.add(format!("Fabric Bytes Sent <provider={}>", provider()), timer, bytes)
                }
                Transfer::FabricIn => {
                    self.add(format!("Fabric Bytes Posted <provider={}>", provider()), timer, bytes)
                }
                _ if !view.track_messages && !view.message_matrix => {}
                Transfer::Send | Transfer::Neighbour | Transfer::Put => {
                    self.add("Message size sent to all nodes", None, bytes);
                    if has_matrix {
                        // ParaProf adds up all rows with this name and no `=>`, so they get no context.
                        self.add(format!("Message size sent to node {peer}"), None, bytes);
                    }
                }
                Transfer::Receive => {
                    self.add("Message size received from all nodes", None, bytes);
                    if function.starts_with("MPI_Wait") || function.starts_with("MPI_Test") {
                        self.add("Message size received in wait", timer, bytes);
                    }
                }
                // The target knows nothing of these bytes, so the matrix has them by receiver.
                Transfer::Get => {
                    self.add("Message size received from all nodes", None, bytes);
                    if has_matrix {
                        self.add(format!("Message size received from node {peer}"), None, bytes);
                    }
                }
            }
        }
    }

    fn add_class(&mut self, part: &RankRecording, total: &ClassTotal, view: View) {
        let Some(class) = total.classes.first() else { return };
        let is_listed = (view.memory_classes.split([',', ':']).map(str::trim))
            .any(|listed| listed.eq_ignore_ascii_case("all") || listed.eq_ignore_ascii_case(class));
        let verb = match total.event() {
            ClassEvent::Built => "alloc",
            _ if !is_listed => return,
            ClassEvent::Tracked => "alloc",
            ClassEvent::Freed => "free",
        };
        let site = total.site.filter(|site| (*site as usize) < part.checkpoint.sites.len());
        let timer = site.map_or_else(Timer::root, |site| Timer::of(part, site, view)).name;
        let timer = view.memory_context.then_some(timer.as_str());
        self.add(format!("{verb} {}", plain(class)), timer, &total.bytes);
        if total.classes.len() > 1 {
            self.add(format!("{verb} {}", plain(&total.classes.join(" <= "))), timer, &total.bytes);
        }
    }
}

/// By name: the sizes, and what turns one into the event's unit.
pub fn events(
    part: &RankRecording,
    process: &Process,
    thread: &Thread,
    view: View,
) -> IndexMap<String, (Sizes, f64)> {
    let (mut events, library) = (Events::default(), &process.stored.mpi_library);
    for path in thread.paths.iter().filter(|path| !path.traffic.is_empty()) {
        events.add_traffic(part, library, path, view);
    }
    for total in library.classes.iter().filter(|total| total.thread == thread.id) {
        events.add_class(part, total, view);
    }
    events.0
}

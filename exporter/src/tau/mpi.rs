//! TAU's names for MPI calls, and a thread's message sizes as its user events.

use indexmap::IndexMap;
use rexec_analysis::Part;
use rexec_record::stored::schema::{Sizes, Thread, Transfer};

use super::View;
use super::names::Timer;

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
];

fn collective_name(function: &str) -> Option<&'static str> {
    let function = function.strip_prefix("MPI_")?.to_lowercase();
    COLLECTIVES.iter().find_map(|&(name, blocking, non_blocking)| {
        match function.strip_suffix(name)? {
            "" => Some(blocking),
            "i" => Some(non_blocking),
            _ => None,
        }
    })
}

pub fn events(part: &Part, thread: &Thread, view: View) -> IndexMap<String, Sizes> {
    let mut rows = IndexMap::<String, Sizes>::new();
    for path in thread.paths.iter().filter(|path| !path.traffic.is_empty()) {
        let function = &part.checkpoint.sites[path.site as usize].function;
        // TAU names two timers, joined by an arrow that Hatchet cannot read.
        let timer = Timer::of(part, path.site, view).name;
        let with_context = |name: String| [format!("{name} : {timer}"), name].into_iter().rev();
        for traffic in &path.traffic {
            let mut names = Vec::new();
            match traffic.transfer() {
                Transfer::Collective => names.extend(
                    collective_name(function).map(|name| format!("Message size for {name}")),
                ),
                _ if !view.track_messages && !view.message_matrix => {}
                Transfer::Send => {
                    names.push("Message size sent to all nodes".into());
                    if view.message_matrix && traffic.peer >= 0 {
                        names.extend(with_context(format!(
                            "Message size sent to node {}",
                            traffic.peer
                        )));
                    }
                }
                Transfer::Receive => {
                    names.push("Message size received from all nodes".into());
                    if function.starts_with("MPI_Wait") || function.starts_with("MPI_Test") {
                        names.extend(with_context("Message size received in wait".into()));
                    }
                }
            }
            names.into_iter().for_each(|name| rows.entry(name).or_default().merge(&traffic.bytes));
        }
    }
    rows
}

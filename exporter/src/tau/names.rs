//! TAU's names for timers.

use rexec_analysis::RankRecording;
use rexec_analysis::recording::stacks::Place;
use rexec_analysis::recording::{Action, Category, Code, Site, SliceKind, Source, Thread};

use crate::format::View;

/// pprof's line buffer is 64 KiB, and a path row holds several names.
const MAX_NAME: usize = 4096;
/// TAU has these neither in `TAU_READ` nor in `TAU_WRITE`.
const ONLY_IO: [&str; 3] = ["fwrite", "fprintf", "fscanf"];

/// The MPI-1 functions, which TAU names with two trailing spaces.
const PADDED: &str = "Init Init_thread Finalize Abort Get_processor_name Get_count \
    Send Bsend Ssend Rsend Isend Ibsend Issend Irsend Recv Irecv Sendrecv Sendrecv_replace \
    Send_init Bsend_init Ssend_init Rsend_init Recv_init Start Startall Probe Iprobe \
    Wait Waitany Waitall Waitsome Test Testany Testall Testsome Cancel Request_free \
    Buffer_attach Buffer_detach Barrier Bcast Reduce Allreduce Scan Reduce_scatter \
    Gather Gatherv Scatter Scatterv Allgather Allgatherv Alltoall Alltoallv \
    Comm_rank Comm_size Comm_dup Comm_create Comm_split Comm_free \
    Cart_create Cart_sub Graph_create Intercomm_create Intercomm_merge";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Timer {
    pub name: String,
    pub group: &'static str,
}

impl Timer {
    pub fn root() -> Self {
        Self { name: ".TAU application".into(), group: "TAU_UTILITY" }
    }

    pub fn of(recording: &RankRecording, site: u32, view: View) -> Self {
        let Site { function, category, action, code, .. } = recording.site(site);
        let is_padded = || PADDED.split(' ').any(|it| function.strip_prefix("MPI_") == Some(it));
        let name = match category {
            Category::Main => "taupreload_main".into(),
            Category::Routine => routine(recording, *code, view),
            Category::Mpi if is_padded() => format!("{function}()  "),
            Category::Mpi | Category::Fabric => format!("{function}()"),
            _ if category.source() == Some(Source::Io) => format!("{function}()  "),
            _ if category.is_openmp() && *action != Action::Idle => {
                format!("{function} {}", located(&recording.call_site(site)))
            }
            _ => match category.info().kind {
                SliceKind::Call | SliceKind::GpuCall => function.clone(),
                SliceKind::Stretch => plain(function),
                SliceKind::Function => located(&recording.places(*code)[0]),
            },
        };
        let is_only_io = category.source() == Some(Source::Io) && ONLY_IO.contains(&&**function);
        let group = if is_only_io { &Category::Io } else { category }.info().tau_group;
        Self { name, group }
    }

    /// The root's, where there is no path.
    pub fn of_path(
        recording: &RankRecording,
        thread: &Thread,
        path: Option<u32>,
        view: View,
    ) -> Self {
        let path = path.and_then(|path| thread.paths.get(path as usize));
        path.map_or_else(Self::root, |path| Self::of(recording, path.site, view))
    }
}

fn routine(recording: &RankRecording, code: Code, view: View) -> String {
    let mut place = recording.places(code).swap_remove(0);
    if !place.has_symbol {
        place.symbol = format!("addr=<{:#x}>", code.offset).into();
    }
    if view.call_paths || view.samples {
        format!("[PTHREAD] {}", located(&place))
    } else {
        let (function, file) = (plain(&place.symbol), plain(source_of(&place)));
        format!("[PTHREAD] {function} [{{{file}}} {{{}, 0}}]", place.line)
    }
}

/// The module stands in for a source file that is not known.
fn source_of<'a>(place: &'a Place) -> &'a str {
    [place.file, &place.module].into_iter().find(|it| !it.is_empty()).unwrap_or("unknown")
}

/// Hatchet takes a path's last name apart at braces and spaces.
pub fn unbraced(text: &str) -> String {
    plain(text).replace('{', "(").replace('}', ")")
}

pub fn source(place: &Place) -> String {
    unbraced(source_of(place)).replace(' ', "_")
}

pub fn location(place: &Place) -> String {
    format!("[{{{}}} {{{}}}]", source(place), place.line)
}

pub fn located(place: &Place) -> String {
    format!("{} {}", unbraced(&place.symbol), location(place))
}

/// The format has no escapes, so what would end a name or make it a path is replaced.
pub fn plain(text: &str) -> String {
    let text: String = text.chars().take(MAX_NAME).collect();
    text.replace('"', "'").replace(char::is_control, " ").replace("=>", "= >")
}

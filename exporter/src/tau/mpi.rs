//! A thread's message sizes, MPI file traffic and objects as TAU's user events.

use rexec_analysis::RankRecording;
use rexec_analysis::recording::{
    Action, ClassEvent, ClassTotal, Collective, Mode, MpiLibrary, Path, Site, Traffic, Transfer,
};

use super::Profile;
use super::events::Events;
use super::names::{Timer, plain};
use crate::format::View;

/// How TAU's events spell the words of a collective's name.
const SPELLINGS: [(&str, &str); 5] = [
    ("_", "-"),
    ("bcast", "broadcast"),
    ("allreduce", "all-reduce"),
    ("allgather", "all-gather"),
    ("alltoall", "all-to-all"),
];

/// The name in the event `Message size for NAME`, if the call has that event.
fn collective_name(site: &Site) -> Option<String> {
    use Collective::*;
    match (site.action, site.mode) {
        (Action::Start, _) => Some("persistent collectives".into()),
        (Action::Collective(Barrier | Split | CreateHandle), _) | (_, Mode::Prepares) => None,
        (Action::Collective(Allgatherv), Mode::Blocks) => Some("all-gather".into()),
        (Action::Collective(Alltoallv | Alltoallw), Mode::Blocks) => Some("all-to-all".into()),
        (Action::Collective(_), _) => {
            let name = site.base_name().trim_start_matches("MPI_").to_lowercase();
            Some(SPELLINGS.iter().fold(name, |name, (word, spelling)| name.replace(word, spelling)))
        }
        _ => None,
    }
}

impl Events {
    pub fn add_mpi(&mut self, profile: &Profile, view: View) {
        let (thread, library) = (profile.thread(), &profile.process.mpi_library);
        for path in thread.paths.iter().filter(|path| !path.traffic.is_empty()) {
            self.add_traffic(profile.recording, library, path, view);
        }
        for total in library.classes.iter().filter(|total| total.thread == thread.id) {
            self.add_class(profile.recording, total, view);
        }
    }

    fn add_traffic(
        &mut self,
        recording: &RankRecording,
        library: &MpiLibrary,
        path: &Path,
        view: View,
    ) {
        let (site, timer) = (recording.site(path.site), Timer::of(recording, path.site, view).name);
        let timer = Some(timer.as_str());
        // A byte a microsecond is a megabyte a second.
        let rate_unit =
            1e3 / recording.own_timebase().duration_ns(Transfer::RATE_TICKS).max(1) as f64;
        for traffic @ Traffic { peer, bytes, .. } in &path.traffic {
            let has_matrix = view.message_matrix && *peer >= 0;
            let provider = || {
                library.providers.get(*peer as usize).map_or("unknown".into(), |name| plain(name))
            };
            match traffic.transfer() {
                Transfer::Collective => {
                    if let Some(name) = collective_name(site) {
                        self.add(&format!("Message size for {name}"), None, bytes);
                    }
                }
                Transfer::DeviceExchange => {
                    self.add(&format!("Message size for {}", site.function), None, bytes)
                }
                Transfer::FileRead => self.add("MPI-IO Bytes Read", timer, bytes),
                Transfer::FileWrite => self.add("MPI-IO Bytes Written", timer, bytes),
                Transfer::FileReadRate => {
                    self.add_scaled("MPI-IO Read Bandwidth (MB/s)", timer, bytes, rate_unit)
                }
                Transfer::FileWriteRate => {
                    self.add_scaled("MPI-IO Write Bandwidth (MB/s)", timer, bytes, rate_unit)
                }
                Transfer::FabricOut => {
                    self.add(&format!("Fabric Bytes Sent <provider={}>", provider()), timer, bytes)
                }
                Transfer::FabricIn => self.add(
                    &format!("Fabric Bytes Posted <provider={}>", provider()),
                    timer,
                    bytes,
                ),
                _ if !view.track_messages && !view.message_matrix => {}
                Transfer::Send | Transfer::Neighbour | Transfer::Put => {
                    self.add("Message size sent to all nodes", None, bytes);
                    if has_matrix {
                        // ParaProf adds up all rows with this name and no `=>`, so they get no context.
                        self.add(&format!("Message size sent to node {peer}"), None, bytes);
                    }
                }
                Transfer::Receive => {
                    self.add("Message size received from all nodes", None, bytes);
                    if site.completes_requests() {
                        self.add("Message size received in wait", timer, bytes);
                    }
                }
                // The target knows nothing of these bytes, so the matrix has them by receiver.
                Transfer::Get => {
                    self.add("Message size received from all nodes", None, bytes);
                    if has_matrix {
                        self.add(&format!("Message size received from node {peer}"), None, bytes);
                    }
                }
            }
        }
    }

    fn add_class(&mut self, recording: &RankRecording, total: &ClassTotal, view: View) {
        let Some(class) = total.classes.first() else { return };
        let is_listed = (view.memory_classes.split([',', ':']).map(str::trim))
            .any(|listed| listed.eq_ignore_ascii_case("all") || listed.eq_ignore_ascii_case(class));
        let verb = match total.event() {
            ClassEvent::Built => "alloc",
            _ if !is_listed => return,
            ClassEvent::Tracked => "alloc",
            ClassEvent::Freed => "free",
        };
        let site = total.site.filter(|site| (*site as usize) < recording.sites.len());
        let timer = site.map_or_else(Timer::root, |site| Timer::of(recording, site, view)).name;
        let timer = view.memory_context.then_some(timer.as_str());
        self.add(&format!("{verb} {}", plain(class)), timer, &total.bytes);
        if total.classes.len() > 1 {
            self.add(
                &format!("{verb} {}", plain(&total.classes.join(" <= "))),
                timer,
                &total.bytes,
            );
        }
    }
}

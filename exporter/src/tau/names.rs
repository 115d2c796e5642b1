//! TAU's names for timers.

use rexec_analysis::RankRecording;
use rexec_analysis::stacks::Place;
use rexec_record::stored::schema::{Category, Code, Site, Thread};

use super::View;

/// pprof's line buffer is 64 KiB, and a path row holds several names.
const MAX_NAME: usize = 4096;
/// TAU has these neither in `TAU_READ` nor in `TAU_WRITE`.
const ONLY_IO: [&str; 3] = ["fwrite", "fprintf", "fscanf"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Timer {
    pub name: String,
    pub group: &'static str,
}

impl Timer {
    pub fn root() -> Self {
        Self { name: ".TAU application".into(), group: "TAU_UTILITY" }
    }

    pub fn of(part: &RankRecording, site: u32, view: View) -> Self {
        let (number, site) = (site, &part.checkpoint.sites[site as usize]);
        let Site { function, code, .. } = site;
        let (name, group) = match site.category() {
            Category::Main => ("taupreload_main".into(), "TAU_DEFAULT"),
            Category::Routine => (routine(part, *code, view), "TAU_DEFAULT"),
            Category::Pthread => (function.clone(), "TAU_DEFAULT"),
            Category::Io => (format!("{function}()  "), "TAU_IO"),
            Category::Read | Category::Write if ONLY_IO.contains(&function.as_str()) => {
                (format!("{function}()  "), "TAU_IO")
            }
            Category::Read => (format!("{function}()  "), "TAU_READ|TAU_IO"),
            Category::Write => (format!("{function}()  "), "TAU_WRITE|TAU_IO"),
            Category::Mpi => (super::mpi::timer_name(function), "MPI"),
            Category::Fabric => (format!("{function}()"), "FABRIC"),
            Category::Cuda => (function.clone(), "CUDA"),
            Category::Hip => (function.clone(), "HIP"),
            Category::OpenCl => (function.clone(), "OPENCL"),
            Category::Nccl => (function.clone(), "NCCL"),
            Category::Range => (plain(function), "TAU_USER"),
            Category::Function => (located(&part.places(*code)[0]), "TAU_DEFAULT"),
            Category::Python => (located(&part.places(*code)[0]), "TAU_PYTHON"),
            Category::OpenMpWait if site.is_idling() => (function.clone(), "OPENMP"),
            Category::OpenMpWork | Category::OpenMpWait => {
                (format!("{function} {}", located(&part.call_site(number))), "OPENMP")
            }
        };
        Self { name, group }
    }

    /// The root's, where there is no path.
    pub fn of_path(part: &RankRecording, thread: &Thread, path: Option<u32>, view: View) -> Self {
        let path = path.and_then(|path| thread.paths.get(path as usize));
        path.map_or_else(Self::root, |path| Self::of(part, path.site, view))
    }
}

fn routine(part: &RankRecording, code: Code, view: View) -> String {
    let mut place = part.places(code).swap_remove(0);
    if !place.has_symbol {
        place.function = format!("addr=<{:#x}>", code.offset).into();
    }
    if view.call_paths || view.samples {
        format!("[PTHREAD] {}", located(&place))
    } else {
        let (function, file) = (plain(&place.function), plain(source_of(&place)));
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
    format!("{} {}", unbraced(&place.function), location(place))
}

/// The format has no escapes, so what would end a name or make it a path is replaced.
pub fn plain(text: &str) -> String {
    let text: String = text.chars().take(MAX_NAME).collect();
    text.replace('"', "'").replace(char::is_control, " ").replace("=>", "= >")
}

//! TAU's names for timers.

use rexec_analysis::Part;
use rexec_record::stored::schema::{Category, Code, Site};

use super::View;

/// pprof's line buffer is 64 KiB, and a path row holds several names.
const LONGEST_NAME: usize = 4096;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Timer {
    pub name: String,
    pub group: &'static str,
}

impl Timer {
    pub fn root() -> Self {
        Self { name: ".TAU application".into(), group: "TAU_UTILITY" }
    }

    pub fn of(part: &Part, site: u32, view: View) -> Self {
        let site = &part.checkpoint.sites[site as usize];
        let Site { function, code, .. } = site;
        let (name, group) = match site.category() {
            Category::Main => ("taupreload_main".into(), "TAU_DEFAULT"),
            Category::Routine => (routine(part, *code, view), "TAU_DEFAULT"),
            Category::Pthread => (function.clone(), "TAU_DEFAULT"),
            Category::Mpi => (super::mpi::timer_name(function), "MPI"),
            Category::Fabric => (format!("{function}()"), "FABRIC"),
        };
        Self { name, group }
    }
}

fn routine(part: &Part, code: Code, view: View) -> String {
    let module = || part.module_path(code).unwrap_or_else(|| "unknown".into());
    let (function, file, line) = match part.symbols.get(&code) {
        Some(symbol) if symbol.file.is_empty() => (symbol.function.clone(), module(), 0),
        Some(symbol) => (symbol.function.clone(), symbol.file.clone(), symbol.line),
        None => (format!("addr=<{:#x}>", code.offset), module(), 0),
    };
    let (function, file) = (plain(&function), plain(&file));
    if view.call_paths {
        // Hatchet takes a path's last name apart at braces and spaces, and wants a lone line number.
        let unbraced = |text: String| text.replace('{', "(").replace('}', ")");
        format!(
            "[PTHREAD] {} [{{{}}} {{{line}}}]",
            unbraced(function),
            unbraced(file).replace(' ', "_")
        )
    } else {
        format!("[PTHREAD] {function} [{{{file}}} {{{line}, 0}}]")
    }
}

/// The format has no escapes, so what would end a name or make it a path is replaced.
pub fn plain(text: &str) -> String {
    let text: String = text.chars().take(LONGEST_NAME).collect();
    text.replace('"', "'").replace(char::is_control, " ").replace("=>", "= >")
}

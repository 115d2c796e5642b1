//! Choosing the functions to instrument, and working out how to patch each.
//!
//! It only reads files. The collector runs it, so that the program's process needs no decoder.

mod aarch64;
mod image;
mod linked_mpi;
mod modules;
mod names;
mod planner;
mod reasons;
mod select_file;
mod selection;
mod thunk;
mod x86_64;

use std::collections::BTreeSet;
use std::path::PathBuf;

use addr2line::Loader;
use anyhow::Result;
use rexec_analysis::recording::symbols::debug_file;
use rexec_record::live::patch::{Patch, Purpose};

use self::image::Image;
pub use self::linked_mpi::linked_mpi;
pub use self::modules::{Needed, has_section, libraries_of, modules_of};
use self::planner::Planner;
pub use self::reasons::{Reason, Verdict};
pub use self::selection::{Module, Selection};

/// C++ calls it where an exception is caught.
const CATCH: &str = "__cxa_begin_catch";

#[derive(Default)]
pub struct Outcome {
    /// In the order of their addresses.
    pub patches: Vec<Patch>,
    pub functions: Vec<(String, Verdict)>,
    /// The places of the selection's patterns that have matched.
    pub matched: BTreeSet<usize>,
    /// A pattern is about the module, which has only the symbols that it exports.
    pub is_stripped: bool,
}

pub fn examine(
    selection: &Selection,
    module: &Module,
    debug_folders: &[PathBuf],
) -> Result<Outcome> {
    let scope = selection.scope(module);
    let debug = debug_file::find(module.source, module.path, debug_folders);
    let debug = debug.filter(|_| !scope.is_empty());
    let file = image::open(module.source)?;
    let image = Image::parse(&file, debug.as_ref().map(|it| it.path.as_path()))?;
    let lines = debug.filter(|_| selection.names_files());
    let lines = lines.and_then(|it| Loader::new_with_sup(it.path, it.supplement).ok());

    let mut outcome =
        Outcome { is_stripped: image.is_stripped && scope.is_aimed, ..Outcome::default() };
    let mut chosen = Vec::new();
    for function in &image.functions {
        let source = || Some(lines.as_ref()?.find_location(function.address).ok()??.file?.into());
        if function.names.iter().any(|name| name == CATCH) {
            chosen.push((function, None));
        } else if let Some(name) = scope.choose(&function.names, source, &mut outcome.matched) {
            chosen.push((function, Some(name)));
        }
    }
    let refusal = reasons::for_module(module.path, &image);
    let needs_code = refusal.is_none() && !chosen.is_empty();
    let code = needs_code.then(|| image.code()).transpose()?;
    let planner = code.map(|code| Planner::new(code, &|_| true));
    for (function, name) in chosen {
        let plan = match &planner {
            Some(planner) => planner.time(function),
            None => Err(refusal.unwrap_or(Reason::Runtime)),
        };
        let verdict = plan.map_or_else(Verdict::Skipped, |(patch, verdict)| {
            let purpose = if name.is_none() { Purpose::Catch as u8 } else { patch.purpose };
            outcome.patches.push(Patch { purpose, ..patch });
            verdict
        });
        outcome.functions.extend(name.map(|name| (name, verdict)));
    }
    Ok(outcome)
}

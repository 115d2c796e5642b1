//! Stacks as people read them, and the time or memory of each.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rexec_record::stored::schema::Line;

use super::names::{Owner, owner};
use super::{Category, Code, Origin, Process, RankRecording, StackTotal, Tally, Thread};
use crate::humanize::file_name;

/// One frame, of a function or of one that is inlined in it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place<'a> {
    /// The whole name. Without a symbol, the module's file name and the function's offset in it.
    pub function: Cow<'a, str>,
    /// The name for tables and sentences: without C++'s types, and unlike any other in the job.
    pub short: Cow<'a, str>,
    /// As `function`, but Fortran's names are as the linker has them, as in TAU's profiles.
    pub symbol: Cow<'a, str>,
    /// Whether `function` is a real name.
    pub has_symbol: bool,
    /// Empty, with line 0, where there is no debug information.
    pub file: &'a str,
    /// From 1.
    pub line: u32,
    /// The path of the executable or library, or empty.
    pub module: Cow<'a, str>,
}

/// What a stack can be weighed by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Weight {
    /// Its CPU samples.
    #[default]
    Samples,
    /// All bytes that it allocated.
    Allocated,
    /// The bytes that it held when its process's heap was largest.
    Peak,
    /// The bytes that it still held at the end.
    Leaked,
}

/// Compilers make a function of each region, and most name it after the one that it came from.
pub(crate) fn around_openmp_region(function: &str) -> Option<&str> {
    let (name, _) = function.split_once("._omp_fn.").or(function.split_once(".omp_outlined"))?;
    Some(if name.is_empty() { "[OpenMP region]" } else { name.trim_end_matches(" [clone ") })
}

impl<'a> Place<'a> {
    fn new(name: Cow<'a, str>, has_symbol: bool, module: Cow<'a, str>) -> Self {
        let (short, symbol) = (name.clone(), name.clone());
        Self { function: name, short, symbol, has_symbol, file: "", line: 0, module }
    }

    /// Whose code it is.
    pub fn owner(&self) -> Owner {
        owner::of(&self.short, self.file, &self.module)
    }

    fn rename(&mut self, change: impl Fn(&str) -> Option<String>) {
        for name in [&mut self.function, &mut self.short, &mut self.symbol] {
            if let Some(changed) = change(name) {
                *name = changed.into();
            }
        }
    }
}

impl std::fmt::Display for Place<'_> {
    /// Such as `solve (grid.c:40)`.
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (name, file) = (&*self.short, file_name(self.file));
        // The file need not be said twice.
        let plain = name.strip_suffix(']').and_then(|it| it.strip_suffix(file)?.strip_suffix(" ["));
        match file {
            "" => formatter.write_str(name),
            _ => write!(formatter, "{} ({file}:{})", plain.unwrap_or(name), self.line),
        }
    }
}

impl RankRecording {
    /// The function that `code` is in, and then each that is inlined there. Never empty.
    pub fn places(&self, code: Code) -> Vec<Place<'_>> {
        let (module, symbol) = (self.module(code), self.symbols.get(&code));
        let path = String::from_utf8_lossy(module.map_or(&[], |module| &module.path));
        let marker = |name: &'static str| vec![Place::new(name.into(), true, path.clone())];
        if let Some(script) = code.script() {
            let line = self.checkpoint.stacks.scripts.get(script);
            return line
                .map_or_else(|| marker("[Python]"), |it| vec![self.place(it, path.clone())]);
        }
        if let Some(line) = code.generated().and_then(|number| self.generated.get(&number)) {
            return vec![self.place(line, path)];
        }
        let special = match code {
            Code::UNKNOWN_CALLERS => "[unknown callers]",
            Code::FRAMES_LEFT_OUT => "[frames left out]",
            _ if module.is_none() => "[generated code]",
            _ if module.is_some_and(|module| module.is_rexec()) => "[rexec]",
            _ if path == "[vdso]" => "[vdso]",
            _ => "",
        };
        match symbol.map_or(&[][..], |symbol| &symbol.lines) {
            _ if !special.is_empty() => marker(special),
            [] => {
                let start = symbol.map_or(code.offset, |symbol| symbol.function_offset);
                vec![Place::new(format!("{}+{start:#x}", file_name(&path)).into(), false, path)]
            }
            lines => lines.iter().map(|line| self.place(line, path.clone())).collect(),
        }
    }

    fn place<'a>(&'a self, line: &'a Line, module: Cow<'a, str>) -> Place<'a> {
        let mut place = Place::new(line.function.as_str().into(), true, module);
        if let Some(name) = self.names.get(&line.function, &line.file) {
            place.short = name.short.as_str().into();
            place.function = name.demangled.as_ref().unwrap_or(&line.function).into();
        }
        Place { file: &line.file, line: line.number, ..place }
    }

    /// Where a site's call is written.
    pub fn call_site(&self, site: u32) -> Place<'_> {
        if let Some(place) = self.launching_line(site) {
            return place;
        }
        let code = self.site(site).instruction;
        let mut places = self.places(code);
        let mut place = places.swap_remove(places.len() - 1);
        // Without a line, only the offset tells two calls in a function apart.
        if !place.has_symbol {
            let name = format!("{}+{:#x}", file_name(&place.module), code.offset);
            place = Place::new(name.into(), false, place.module);
        } else if place.file.is_empty() && code.module.is_some() {
            let start = self.symbols.get(&code).map_or(code.offset, |it| it.function_offset);
            place.rename(|name| Some(format!("{name}+{:#x}", code.offset.saturating_sub(start))));
        } else {
            place.rename(|name| around_openmp_region(name).map(Into::into));
        }
        place
    }

    /// The name of a site's slices and timers.
    pub fn site_name(&self, number: u32) -> String {
        let site = self.site(number);
        let place = || self.places(site.code).swap_remove(0);
        match site.category {
            Category::Python => place().to_string(),
            category if category.is_named_by_code() => place().function.into(),
            Category::OpenMpWork => format!("{} at {}", site.function, self.call_site(number)),
            _ => site.function.clone(),
        }
    }

    /// A thread goes by its start routine.
    pub fn thread_name(&self, thread: &Thread) -> String {
        let is_routine = |site: &u32| self.site(*site).category == Category::Routine;
        match thread.paths.iter().map(|path| path.site).find(is_routine) {
            Some(site) => self.site_name(site),
            None if thread.origin == Origin::Main => "main".into(),
            None => "thread".into(),
        }
    }

    /// A stack, outermost first, with inlined frames.
    pub fn stack_places(&self, frame: u32) -> Vec<Place<'_>> {
        let mut places: Vec<_> =
            self.stack(frame).flat_map(|code| self.places(code).into_iter().rev()).collect();
        places.reverse();
        places
    }
}

impl Process {
    /// What each of its stacks weighs, by the innermost frame.
    pub fn weigh(&self, weight: Weight) -> BTreeMap<u32, Tally> {
        let mut weights = BTreeMap::<u32, Tally>::new();
        let mut add = |frame, share: Tally| {
            if share.count > 0 {
                weights.entry(frame).or_default().add(share);
            }
        };
        let (threads, holders) = (self.threads.iter(), self.heap.holders.iter());
        let add_total = |it: &StackTotal| add(it.context.frame, it.share);
        match weight {
            Weight::Samples => threads.flat_map(|it| &it.samples).for_each(add_total),
            Weight::Allocated => threads.flat_map(|it| &it.allocations).for_each(add_total),
            Weight::Peak => holders.for_each(|it| add(it.frame, it.at_peak)),
            Weight::Leaked => holders.for_each(|it| add(it.frame, it.now)),
        }
        weights
    }
}

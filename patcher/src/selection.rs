//! Which functions the user has asked for.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use rexec_analysis::humanize::file_name;
use rexec_analysis::recording::symbols::demangle;
use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use crate::names::{normal, outside_brackets, spellings};
use crate::reasons;

/// An executable or a library.
pub struct Module<'a> {
    /// A way to read the file.
    pub source: &'a Path,
    pub path: &'a Path,
    pub is_executable: bool,
}

/// Each of them is tried on every function.
const MAX_WILDCARDS: usize = 1000;

struct Pattern {
    typed: String,
    function: String,
    /// Absent if `function` has no wildcard.
    glob: Option<WildMatch>,
    module: Option<WildMatch>,
    excludes: bool,
}

#[derive(Default)]
pub struct Selection {
    patterns: Vec<Pattern>,
    /// Of source files, each with whether it has a folder, and whether it excludes.
    files: Vec<(WildMatch, bool, bool)>,
    wildcard_count: usize,
}

/// The patterns that are about one module, by their places.
pub(crate) struct Scope<'a> {
    selection: &'a Selection,
    exact: FxHashMap<&'a str, Vec<usize>>,
    wild: Vec<usize>,
    includes: bool,
    /// It is the executable, or a pattern names it.
    pub is_aimed: bool,
}

/// A library goes by names with more or less of its version.
fn stem(module: &str) -> &str {
    module.split(".so").next().unwrap_or(module)
}

impl Selection {
    /// Such as `solve*, !solve_small, *@libblas`.
    pub fn add_patterns(&mut self, text: &str) -> Result<()> {
        for piece in text.split(['\n', ';']) {
            let commas = outside_brackets(piece).filter(|(_, letter)| *letter == ',');
            let mut start = 0;
            for end in commas.map(|(place, _)| place).chain([piece.len()]) {
                let typed = piece[std::mem::replace(&mut start, end + 1)..end].trim();
                let pattern = typed.strip_prefix('!').unwrap_or(typed);
                let (function, module) = pattern.split_once('@').unzip();
                if !typed.is_empty() {
                    self.add(typed, function.unwrap_or(pattern), module, typed.starts_with('!'))?;
                }
            }
        }
        Ok(())
    }

    fn count_wildcard(&mut self) -> Result<()> {
        self.wildcard_count += 1;
        ensure!(
            self.wildcard_count <= MAX_WILDCARDS,
            "it has over {MAX_WILDCARDS} patterns with wildcards"
        );
        Ok(())
    }

    pub(crate) fn add(
        &mut self,
        typed: &str,
        function: &str,
        module: Option<&str>,
        excludes: bool,
    ) -> Result<()> {
        let function = normal(function);
        let function = match function.as_str() {
            "" if module.is_some() => "*".into(),
            // People write these brackets whatever the parameters are.
            name if !name.ends_with("operator()") => name.trim_end_matches("()").into(),
            _ => function,
        };
        ensure!(!function.is_empty(), "'{typed}' names no function");
        let glob = function.contains(['*', '?']).then(|| WildMatch::new(&function));
        glob.iter().try_for_each(|_| self.count_wildcard())?;
        let module = module.map(|module| WildMatch::new(stem(&normal(file_name(module)))));
        self.patterns.push(Pattern { typed: typed.into(), function, glob, module, excludes });
        Ok(())
    }

    pub(crate) fn add_file(&mut self, pattern: &str, excludes: bool) -> Result<()> {
        self.files.push((WildMatch::new(&normal(pattern)), pattern.contains('/'), excludes));
        self.count_wildcard()
    }

    /// Where it only leaves functions out, it takes the executable's others.
    pub fn complete(mut self) -> Result<Self> {
        if self.patterns.iter().all(|pattern| pattern.excludes) {
            self.add("*", "*", None, false)?;
        }
        Ok(self)
    }

    pub fn excludes(&self, function: &str) -> bool {
        let name = normal(function);
        let matches =
            |it: &Pattern| it.glob.as_ref().map_or(it.function == name, |it| it.matches(&name));
        self.patterns.iter().any(|pattern| pattern.excludes && matches(pattern))
    }

    pub fn includes_files(&self) -> bool {
        self.files.iter().any(|(.., excludes)| !excludes)
    }

    pub fn names_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// As they were typed. One that excludes may match nothing.
    pub fn unmatched(&self, matched: &BTreeSet<usize>) -> impl Iterator<Item = &str> {
        let patterns = self.patterns.iter().enumerate();
        patterns
            .filter(|(place, it)| !it.excludes && !matched.contains(place))
            .map(|(_, it)| &*it.typed)
    }

    pub(crate) fn scope(&self, module: &Module) -> Scope<'_> {
        let name = normal(&module.path.file_name().unwrap_or_default().to_string_lossy());
        let names = [stem(&name), stem(&name).strip_prefix("lib").unwrap_or(stem(&name))];
        let (exact, wild, includes) = Default::default();
        let mut scope = Scope { selection: self, exact, wild, includes, is_aimed: false };
        for (place, pattern) in self.patterns.iter().enumerate() {
            let applies = match &pattern.module {
                _ if names[0] == "librexec" => false,
                Some(glob) => names.iter().any(|name| glob.matches(name)),
                None if pattern.function == "*" => module.is_executable,
                // glibc has such names as `step` and `advance`.
                None => !reasons::is_runtime(module.path),
            };
            match &pattern.glob {
                _ if !applies => continue,
                Some(_) => scope.wild.push(place),
                None => scope.exact.entry(&pattern.function).or_default().push(place),
            }
            scope.includes |= !pattern.excludes;
            scope.is_aimed |=
                !pattern.excludes && (module.is_executable || pattern.module.is_some());
        }
        scope
    }

    fn allows_file(&self, path: &str) -> bool {
        let path = normal(path);
        let matches = |glob: &WildMatch, has_folder| {
            glob.matches(if has_folder { &path } else { file_name(&path) })
        };
        let those = |excludes| self.files.iter().filter(move |it| it.2 == excludes);
        let any =
            |excludes| those(excludes).any(|(glob, has_folder, _)| matches(glob, *has_folder));
        !any(true) && (any(false) || those(false).next().is_none())
    }
}

impl Scope<'_> {
    pub fn is_empty(&self) -> bool {
        !self.includes
    }

    fn matches(&self, symbol: &str, demangled: &str) -> Vec<usize> {
        let (names, signature) = (spellings(demangled), normal(demangled));
        let parameters = &signature[signature.rfind('(').unwrap_or(signature.len())..];
        let signatures: Vec<_> = names.iter().map(|name| format!("{name}{parameters}")).collect();
        let symbol = normal(symbol);
        let exact = names.iter().chain(&signatures).chain([&signature, &symbol]);
        let exact = exact.filter_map(|name| self.exact.get(name.as_str())).flatten();
        // `*grid*` is not to match every function that takes a `Grid`.
        let wild = self.wild.iter().filter(|place| {
            let Pattern { function, glob, .. } = &self.selection.patterns[**place];
            let mut names =
                names.iter().chain(signatures.iter().filter(|_| function.contains('(')));
            glob.as_ref().is_some_and(|glob| names.any(|name| glob.matches(name)))
        });
        exact.chain(wild).copied().collect()
    }

    /// The name by which a function is chosen, if it is. `source` finds its file.
    pub fn choose(
        &self,
        symbols: &[String],
        source: impl FnOnce() -> Option<String>,
        matched: &mut BTreeSet<usize>,
    ) -> Option<String> {
        let (mut name, mut places) = (None, Vec::new());
        // Nothing calls the cold part of a function.
        for symbol in symbols.iter().filter(|it| self.includes && !it.contains(".cold")) {
            let (demangled, before) = (demangle(symbol), places.len());
            places.extend(self.matches(symbol, &demangled));
            name = name.or((places.len() > before).then_some(demangled));
        }
        let (name, selection) = (name?, self.selection);
        (!selection.names_files() || selection.allows_file(&source().unwrap_or_default()))
            .then_some(())?;
        matched.extend(&places);
        places.iter().all(|place| !selection.patterns[*place].excludes).then_some(name)
    }
}

//! Functions' names as people read them: short, and different for any two functions of a job.

mod cpp;
mod fortran;
pub(super) mod generated;
pub(super) mod owner;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use self::cpp::Detail;
pub use self::owner::Owner;
use crate::humanize::file_name;

/// Parameters or template arguments may make a name this long, to tell it from another.
const MAX_DETAILED: usize = 80;

/// Demangles a C++ or Rust name. It leaves a C name such as `f`, which is also a mangled type.
pub fn unmangled(name: &str) -> Cow<'_, str> {
    let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
    if is_mangled { addr2line::demangle_auto(name.into(), None) } else { name.into() }
}

/// A C++ name without its result's type, its parameters and its template arguments.
pub fn shortened(name: &str) -> String {
    // Such as `<anonymous>`. Only a Rust path starts so and has types to lose.
    let is_bracketed = name.starts_with('<') && !name.contains("::");
    if name.contains(['(', '<']) && !is_bracketed {
        cpp::shorten(name, Detail::NONE)
    } else {
        name.into()
    }
}

/// Each of the names [`shortened`], but with enough left that those which differ still do.
pub fn distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> FxHashMap<&'a str, String> {
    tell_apart(names.into_iter().map(|name| (name, shortened(name))))
}

/// Takes each name with its shortest form.
fn tell_apart<'a>(names: impl Iterator<Item = (&'a str, String)>) -> FxHashMap<&'a str, String> {
    let mut groups = BTreeMap::<String, BTreeSet<&str>>::new();
    names.for_each(|(name, short)| _ = groups.entry(short).or_default().insert(name));
    let mut all = FxHashMap::default();
    for (short, mut group) in groups {
        // Debug information gives a static function's inlined copies no parameters.
        if group.len() == 2 && group.iter().any(|it| it.contains('(')) && group.contains(&*short) {
            all.extend(group.into_iter().map(|name| (name, short.clone())));
            continue;
        }
        let mut counts = FxHashMap::<&str, usize>::default();
        for name in &group {
            FxHashSet::from_iter(words(name))
                .iter()
                .for_each(|it| *counts.entry(it).or_default() += 1);
        }
        let with =
            |name, parameters, templates| cpp::shorten(name, Detail { parameters, templates });
        let forms: [&dyn Fn(&'a str) -> String; 5] = [
            &|_| short.clone(),
            &|name| with(name, true, false),
            &|name| with(name, false, true),
            &|name| with(name, true, true),
            &|name| format!("{short}<…{}…>", words(name).min_by_key(|it| counts[it]).unwrap_or("")),
        ];
        let mut taken = FxHashSet::default();
        for (index, form) in forms.into_iter().enumerate() {
            let mut by_form = BTreeMap::<String, Vec<&str>>::new();
            group.iter().for_each(|name| by_form.entry(form(name)).or_default().push(name));
            for (form, names) in by_form {
                let fits = index == 0 || form.len() <= MAX_DETAILED.max(short.len() + 24);
                if names.len() == 1 && fits && taken.insert(form.clone()) {
                    group.remove(names[0]);
                    all.insert(names[0], form);
                }
            }
        }
        all.extend((1..).zip(group).map(|(number, name)| (name, format!("{short} #{number}"))));
    }
    all
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty())
}

/// A function, as one line of a stack mentions it.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Mention<'a> {
    pub symbol: &'a str,
    pub file: &'a str,
    /// The one file that stands for the function, whose lines may be in several.
    pub home: &'a str,
    /// Its name in the debug information, or empty.
    pub declared: &'a str,
    /// It is a script's, and needs no shortening.
    pub is_script: bool,
}

pub(super) struct Name {
    /// Present if its symbol is Fortran's.
    pub demangled: Option<String>,
    pub short: String,
}

/// The names of a whole job, by symbol and then by file.
#[derive(Default)]
pub(super) struct Names(FxHashMap<String, FxHashMap<String, Name>>);

impl Names {
    pub fn of(mentions: &FxHashSet<Mention>) -> Self {
        let demangled = |it: &Mention| {
            fortran::demangle(it.symbol, it.home, it.declared).filter(|_| !it.is_script)
        };
        let (mut shortest, mut homes) = (BTreeMap::new(), FxHashMap::<_, BTreeSet<_>>::default());
        for it in mentions {
            let short = || if it.is_script { it.symbol.into() } else { shortened(it.symbol) };
            match demangled(it) {
                Some(name) => _ = shortest.insert(it.symbol, name),
                None => _ = shortest.entry(it.symbol).or_insert_with(short),
            }
            homes.entry(it.symbol).or_default().extend(Some(it.home).filter(|it| !it.is_empty()));
        }
        let (shorts, mut all) = (tell_apart(shortest.into_iter()), Self::default());
        for it in mentions {
            let short = match file_label(it, &homes[it.symbol]) {
                Some(label) => format!("{} [{label}]", shorts[it.symbol]),
                None => shorts[it.symbol].clone(),
            };
            let name = Name { demangled: demangled(it), short };
            all.0.entry(it.symbol.into()).or_default().insert(it.file.into(), name);
        }
        all
    }

    pub fn get(&self, symbol: &str, file: &str) -> Option<&Name> {
        self.0.get(symbol)?.get(file)
    }
}

/// What tells a function from those of the same name in the other `homes`. The user's only one of
/// that name needs nothing.
fn file_label<'a>(it: &Mention<'a>, homes: &BTreeSet<&str>) -> Option<&'a str> {
    let (home, name) = (it.home, file_name(it.home));
    // Compilers reach one header by many paths.
    let is_other = |other: &&&str| **other != home && (it.is_script || file_name(other) != name);
    let others = || homes.iter().filter(is_other);
    let is_users = |file: &str| owner::of_file(file) == Owner::User;
    if home.is_empty() || others().all(|other| is_users(home) && !is_users(other)) {
        return None;
    }
    let mut tails = home.rmatch_indices('/').map(|(place, _)| &home[place..]);
    Some(tails.find(|tail| !others().any(|it| it.ends_with(tail))).map_or(home, |tail| &tail[1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_what_tells_them_apart() {
        let long = |kind| format!("void run<{}{kind}>()", "Padding, ".repeat(20));
        let (serial, threads) = (long("Serial"), long("Threads"));
        let cases = [
            ("int alone<A<b>>(A<b>)", "alone"),
            ("add(std::vector<int> const&)", "add(std::vector const&)"),
            ("add(double)", "add(double)"),
            ("void sweep<2>(int)", "sweep<2>"),
            ("void sweep<3>(int)", "sweep<3>"),
            (&serial, "run<…Serial…>"),
            (&threads, "run<…Threads…>"),
        ];
        let names = distinct(cases.map(|(name, _)| name));
        cases.iter().for_each(|(name, expected)| assert_eq!(names[name], *expected));
    }

    #[test]
    fn functions_of_one_name_go_by_their_files() {
        let files = ["/src/a.c", "/src/b.c"];
        let mention =
            |file| Mention { symbol: "init", file, home: file, declared: "", is_script: false };
        let names = Names::of(&files.into_iter().map(mention).collect());
        assert_eq!(
            files.map(|it| &names.get("init", it).unwrap().short),
            ["init [a.c]", "init [b.c]"]
        );
    }
}

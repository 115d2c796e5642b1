//! Choosing what to record, from `-T`, `--disable` and `--only`.

use anyhow::Result;
use rexec_record::sources::{Source, Sources};

use crate::settings::spelling::{hint, nearest};
use crate::settings::{Level, Settings};
use crate::terminal::misuse;

/// Tags that choose a build of TAU. Sites invent their own, so any other is accepted too.
const TAU_TAGS: &str = "serial profile trace disable papi pdt ompt gomp kokkos opari cupti nccl \
    level_zero shmem callpath scorep apex mpit mpich openmpi \
    gnu gcc icc icpc icx icpx intel oneapi clang llvm cray pgi nvhpc nvcc amd aocc";

fn source_names() -> impl Iterator<Item = &'static str> {
    Source::ALL.into_iter().map(Source::name)
}

fn named(names: &[String], origin: &str) -> Result<Sources> {
    let find = |name: &String| {
        Source::ALL.into_iter().find(|source| source.name() == name).ok_or_else(|| {
            let known = source_names().collect::<Vec<_>>().join(", ");
            let hint = hint(name, source_names());
            misuse(format!("{origin} names '{name}', which is no source; there are {known}{hint}"))
        })
    };
    names.iter().map(find).collect()
}

/// The strongest origin that asks for `source`.
fn asking_for(source: Source, settings: &Settings) -> Option<Level> {
    let flags: &[&str] = match source {
        Source::Io if settings.io == Some(true) => &["io"],
        Source::Memory if settings.memory == Some(true) => &["memory"],
        Source::Sampling if settings.ebs == Some(true) => &["ebs"],
        Source::Python => &["python-depth", "python-modules"],
        Source::Functions => &["instrument", "select"],
        _ => &[],
    };
    let tags = source
        .info()
        .tau_tags
        .iter()
        .copied()
        .chain([source.name()])
        .map(|tag| settings.tag_level(tag));
    flags.iter().map(|flag| settings.level(flag)).chain(tags).max().flatten()
}

pub fn choose(settings: &Settings) -> Result<Sources> {
    let only = settings.only.as_deref().map(|names| named(names, &settings.origin("only")));
    let only = only.transpose()?;
    let disabled = settings.disable.as_deref().unwrap_or_default();
    let disabled = named(disabled, &settings.origin("disable"))?;
    let is_on = |source: &Source| {
        let is_named = only.is_some_and(|only| only.contains(*source));
        let is_serial = *source == Source::Mpi
            && settings.has_tag("serial")
            && !(is_named && settings.level("only") > settings.level("tags"));
        let asked = asking_for(*source, settings);
        let is_overruled = |flag| asked <= settings.level(flag);
        // Functions are never chosen for nothing.
        let is_kept = |only: Sources| {
            only.contains(*source)
                || !is_overruled("only")
                || (*source == Source::Functions && asked.is_some())
        };
        let is_wanted = only.map_or(source.info().is_default || asked.is_some(), is_kept);
        is_wanted && !is_serial && !(disabled.contains(*source) && is_overruled("disable"))
    };
    Ok(Source::ALL.into_iter().filter(is_on).collect())
}

pub fn typo_warnings(settings: &Settings) -> impl Iterator<Item = String> {
    settings.tags.iter().flatten().filter_map(|tag| {
        let meant =
            nearest(tag, source_names().chain(TAU_TAGS.split(' '))).filter(|meant| meant != tag)?;
        Some(format!("unknown tag '{tag}' is ignored; did you mean '{meant}'?"))
    })
}

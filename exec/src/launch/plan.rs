//! Turning the settings into what this machine can record.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use anyhow::{Result, ensure};
use rexec_analysis::recording::tau::is_time;
use rexec_collector::procfs;
use rexec_record::counters::{Counter, Kind, is_true_name};
use rexec_record::live::{MAX_METRICS, RecorderConfig, Trigger};
use rexec_record::sources::Source;
use rexec_record::stored::schema::Metric;
use rustix::process::DumpableBehavior;

use crate::launch::detach;
use crate::launch::instrument::Instrumenter;
use crate::launch::sources;
use crate::settings::Settings;
use crate::settings::spelling;
use crate::terminal::misuse;

/// The usual kernel's tick, and so the most that a CPU-time timer gives.
const USUAL_RATE: u32 = 250;
const USUAL_PERIOD_NS: u32 = 1_000_000_000 / USUAL_RATE;

pub struct Choice {
    pub plan: RecorderConfig,
    pub metrics: Vec<Metric>,
    pub instrumenter: Option<Arc<Instrumenter>>,
    /// What was asked for and cannot be had.
    pub warnings: Vec<String>,
}

pub fn choose(settings: &Settings) -> Result<Choice> {
    let (sources, mut warnings) = (sources::choose(settings)?, Vec::new());
    let (trigger, period) = match sources.contains(Source::Sampling) {
        true => sampling(settings, &mut warnings)?,
        false => (Trigger::CpuTimer, USUAL_PERIOD_NS),
    };
    let counters = counters(settings, &mut warnings)?;
    let absent = settings.cupti_path.as_ref().filter(|path| !path.exists());
    warnings.extend(
        absent.map(|path| format!("--cupti-path names {}, which is not there", path.display())),
    );
    let plan = RecorderConfig {
        sources,
        trigger,
        period,
        every_allocation: settings.memory == Some(true) && sources.contains(Source::Memory),
        python_frames: settings.native_stacks != Some(true),
        metrics: std::array::from_fn(|index| counters.get(index).map(|(counter, _)| *counter)),
    };
    let metric =
        |(counter, name): (Counter, &str)| Metric { name: name.into(), is_time: counter.is_time() };
    let instrumenter =
        Instrumenter::new(settings)?.filter(|_| sources.contains(Source::Functions)).map(Arc::new);
    Ok(Choice { plan, metrics: counters.into_iter().map(metric).collect(), instrumenter, warnings })
}

pub fn is_true_here(name: &str) -> bool {
    is_true_name(name, "") || is_true_name(name, &procfs::cpu_vendor())
}

pub fn why_not(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::PermissionDenied => {
            "perf events are denied (see kernel.perf_event_paranoid)".into()
        }
        ErrorKind::NotFound | ErrorKind::Unsupported | ErrorKind::InvalidInput => {
            "this machine lacks it".into()
        }
        _ => error.to_string(),
    }
}

/// A seccomp filter may kill a process that asks for an event, so under one a child asks first.
fn perf_is_harmless() -> bool {
    let try_it = || {
        _ = (
            rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable),
            Counter::CPU_CLOCK.open(0),
        )
    };
    !procfs::has_seccomp_filter() || detach::survives(try_it)
}

fn sampling(settings: &Settings, warnings: &mut Vec<String>) -> Result<(Trigger, u32)> {
    let (flag, name) = match settings.level("ebs-source") > settings.level("sample-clock") {
        true => ("ebs-source", settings.ebs_source.as_ref()),
        false => ("sample-clock", settings.sample_clock.as_ref()),
    };
    let asked = match name.map(|name| name.to_lowercase()).as_deref() {
        None | Some("itimer") => None,
        Some(name) if is_time(name) => None,
        Some("cpu" | "cpu_time") => None,
        Some("wall") => Some(Trigger::WallTimer),
        Some("perf") => Some(Trigger::Perf(Counter::CPU_CLOCK)),
        Some(other) => {
            let counter = Counter::named(other)
                .filter(|(_, name)| is_true_here(name))
                .map(|(counter, _)| Trigger::Perf(counter));
            if counter.is_none() && !other.starts_with("papi_") {
                let known = Counter::names().map(|(_, name)| name).chain(["cpu", "wall", "perf"]);
                let (origin, hint) = (settings.origin(flag), spelling::hint(other, known));
                return Err(misuse(format!(
                    "{origin} must be cpu, wall, perf or a counter, not '{other}'{hint}"
                )));
            }
            warnings.extend(counter.is_none().then(|| {
                format!("sampling by CPU time: rexec knows no counter {}", other.to_uppercase())
            }));
            counter
        }
    };
    let is_by_events =
        matches!(asked, Some(Trigger::Perf(counter)) if !counter.is_time()) || !warnings.is_empty();
    let rate_counts = settings.level("sample-rate") >= settings.level("ebs-period");
    let rate = settings.sample_rate.filter(|_| rate_counts);
    let period_ns = match (rate, settings.ebs_period.filter(|_| !is_by_events)) {
        (Some(rate), _) => 1_000_000_000 / rate,
        (None, Some(microseconds @ 100..=1_000_000)) => microseconds * 1000,
        (None, Some(other)) => {
            let (origin, nearest) = (settings.origin("ebs-period"), other.clamp(100, 1_000_000));
            let mistake = format!("{origin} must be from 100 to 1000000 microseconds, not {other}");
            ensure!(settings.is_from_tau("ebs-period"), misuse(mistake));
            warnings.push(format!("{mistake}; it is taken as {nearest}"));
            nearest * 1000
        }
        (None, None) => USUAL_PERIOD_NS,
    };
    let trigger = asked
        .unwrap_or_else(|| if perf_is_harmless() { Trigger::CpuTime } else { Trigger::CpuTimer });
    let Trigger::Perf(counter) = trigger else { return Ok((trigger, period_ns)) };
    let period = match counter.kind() {
        _ if counter.is_time() => period_ns,
        Kind::Software(_) => settings.ebs_period.unwrap_or(1000),
        // A shorter one would leave the program no time between samples.
        _ => settings.ebs_period.unwrap_or(10_000_000).max(10_000),
    };
    // The longest period there is, lest this process be the one that overflows.
    match counter.open(u32::MAX.into()) {
        Ok(_) => Ok((trigger, period)),
        Err(error) => {
            let name = name.map_or("perf", String::as_str);
            warnings.push(format!(
                "sampling by a CPU-time timer, as {name} cannot be used: {}",
                why_not(&error)
            ));
            Ok((Trigger::CpuTimer, period_ns))
        }
    }
}

pub fn try_counting((counter, name): (Counter, &str)) -> Result<(), String> {
    match counter.kind() {
 _ if !is_true_here(name) => Err("this CPU's generic cache events are of another level; cache-references and cache-misses count those".into()),
        Kind::CpuTime | Kind::ContextSwitches => Ok(()),
        _ => counter.open(0).map(drop).map_err(|error| why_not(&error)),
    }
}

fn counters(
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<Vec<(Counter, &'static str)>> {
    let mut counters = Vec::new();
    for name in settings.metrics.iter().flatten() {
        if is_time(name) {
            continue;
        }
        let found = Counter::named(name)
            .ok_or_else(|| {
                let hint = spelling::hint(name, Counter::names().map(|(_, name)| name));
                format!("rexec knows no such counter ({}){hint}", settings.origin("metrics"))
            })
            .and_then(|found| try_counting(found).map(|()| found));
        match found {
            Ok(found) if counters.contains(&found) => {}
            Ok(found) => counters.push(found),
            Err(reason) => {
                let warning = format!("the metric {name} is left out: {reason}");
                warnings.extend((!warnings.contains(&warning)).then_some(warning));
            }
        }
    }
    if counters.len() > MAX_METRICS {
        return Err(misuse(format!("there can be at most {MAX_METRICS} metrics beside the time")));
    }
    Ok(counters)
}

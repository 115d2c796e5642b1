//! `tauprofile.xml`: all profiles in one file, as a run of XML documents. The first names the
//! timers and events, each further one is a thread's, and the last have statistics over all.

use std::collections::BTreeMap;
use std::fmt::{self, Write as _};
use std::io::{self, Write};

use rexec_analysis::{Job, Progress, parallel};

use super::derived::{Derived, Rows};
use super::metadata::{escape, xml};
use super::{Profile, profiles, profiles_of};
use crate::format::View;

pub(super) const MARK: &str = "<!-- Written by rexec. -->";

/// Each with its id. A timer also has its group.
#[derive(Default)]
struct Names {
    timers: BTreeMap<String, (usize, String)>,
    events: BTreeMap<String, usize>,
}

fn threads(job: &Job, place: usize) -> impl Iterator<Item = Profile<'_>> {
    profiles_of(job, &job.recordings[place]).filter(|profile| profile.metric.is_none())
}

fn names(job: &Job, view: View, progress: Progress) -> Names {
    let mut names = Names::default();
    let rows = |place, _: Progress| {
        Vec::from_iter(threads(job, place).map(|it| (it.timers(view), it.events(view))))
    };
    parallel::each("naming timers", job.recordings.len(), progress, rows, |threads| {
        for (timers, events) in threads {
            names.timers.extend(timers.into_iter().map(|(name, row)| (name, (0, row.group))));
            names.events.extend(events.into_iter().map(|(name, _)| (name, 0)));
        }
    });
    names.timers.values_mut().enumerate().for_each(|(id, it)| it.0 = id);
    names.events.values_mut().enumerate().for_each(|(id, it)| *it = id);
    names
}

/// The thread's, in each metric.
fn in_all_metrics(time: Profile<'_>) -> impl Iterator<Item = Profile<'_>> {
    let counted = (0..time.recording.launch.metrics.len())
        .map(move |it| Profile { metric: Some(it), ..time });
    [time].into_iter().chain(counted)
}

fn metrics(time: Profile) -> String {
    let metric = |(id, it): (usize, Profile)| {
        let name = it.metric_name();
        format!("<metric id=\"{id}\"><name>{name}</name><units>unknown</units></metric>\n")
    };
    in_all_metrics(time).enumerate().map(metric).collect()
}

fn metric_ids(time: Profile) -> String {
    (0..in_all_metrics(time).count()).map(|id| format!("{id} ")).collect()
}

fn document(
    time: Profile,
    view: View,
    names: &Names,
    out: &mut String,
) -> Result<Rows, fmt::Error> {
    let (rank, process, thread) = (time.process.rank, time.process.number, time.thread);
    let id = format!("{rank}.{process}.{thread}.{}", time.process.pid);
    let place = format!("node=\"{rank}\" context=\"{process}\" thread=\"{thread}\"");
    writeln!(out, "<profile_xml>\n<thread id=\"{id}\" {place}>\n{}\n</thread>", xml(&time, view))?;
    writeln!(out, "<definitions thread=\"{id}\">\n{}</definitions>", metrics(time))?;
    let by_metric: Vec<_> = in_all_metrics(time).map(|it| it.timers(view)).collect();
    let end_us = time.recording.own_timebase().wall_ns(time.thread().until) / 1000;
    writeln!(out, "<profile thread=\"{id}\">\n<timestamp>{end_us}</timestamp>")?;
    writeln!(out, "<interval_data metrics=\"{}\">", metric_ids(time))?;
    let mut written = Rows::default();
    for (name, row) in &by_metric[0] {
        let amounts = by_metric
            .iter()
            .flat_map(|rows| rows.get(name).map_or([0, 0], |it| [it.exclusive, it.inclusive]));
        let numbers = [row.calls, row.subroutines].into_iter().chain(amounts);
        let id = names.timers[name].0;
        write!(out, "{id} ")?;
        numbers.clone().try_for_each(|number| write!(out, "{number} "))?;
        writeln!(out)?;
        written.timers.push((id, numbers.map(|number| number as f64).collect()));
    }
    writeln!(out, "</interval_data>\n<atomic_data>")?;
    for (name, summary) in time.events(view) {
        let id = names.events[&name];
        writeln!(out, "{id} {summary}")?;
        written.events.push((id, [&[summary.count as f64][..], &summary.numbers].concat()));
    }
    writeln!(out, "</atomic_data>\n</profile>\n</profile_xml>")?;
    Ok(written)
}

/// Writes the file.
pub fn write(job: &Job, view: View, out: &mut dyn Write, progress: Progress) -> io::Result<()> {
    let (names, first) = (names(job, view, progress), profiles(job).next());
    let metrics = first.map(metrics).unwrap_or_default();
    write!(out, "<profile_xml>\n{MARK}\n<definitions thread=\"*\">\n{metrics}")?;
    for (name, (id, group)) in &names.timers {
        let name = escape(name.trim_end().chars());
        writeln!(out, "<event id=\"{id}\"><name>{name}</name><group>{group}</group></event>")?;
    }
    for (name, id) in &names.events {
        writeln!(out, "<userevent id=\"{id}\"><name>{}</name></userevent>", escape(name.chars()))?;
    }
    writeln!(out, "</definitions>\n</profile_xml>")?;
    let documents = |place, _: Progress| {
        let mut text = String::new();
        let rows = threads(job, place).flat_map(|it| document(it, view, &names, &mut text));
        (Vec::from_iter(rows), text)
    };
    let mut derived = Derived::default();
    let take = |(rows, text): (Vec<Rows>, String)| {
        rows.into_iter().for_each(|thread| derived.add(thread));
        out.write_all(text.as_bytes())
    };
    parallel::try_each("writing profiles", job.recordings.len(), progress, documents, take)?;
    derived.write(&first.map(metric_ids).unwrap_or_default(), out)
}

//! TAU's `profile.N.C.T` files: one for each thread, with times in microseconds.

pub mod gaps;
mod metadata;
mod mpi;
mod names;
mod timers;

use std::io::{self, Read, Write};

use rexec_analysis::{Job, Part, Process};

/// Which rows to write, as TAU's variables choose them.
#[derive(Clone, Copy, Default)]
pub struct View {
    pub call_paths: bool,
    /// How many timers a path keeps; all of them if `None`.
    pub path_depth: Option<usize>,
    pub track_messages: bool,
    pub message_matrix: bool,
    /// The classes whose tracked objects get rows, as in `TAU_MEM_CLASSES`.
    pub memory_classes: &'static str,
    pub memory_context: bool,
}

pub struct Profile<'a> {
    job: &'a Job,
    part: &'a Part,
    process: &'a Process,
    thread: usize,
}

pub fn profiles(job: &Job) -> impl Iterator<Item = Profile<'_>> {
    job.processes().flat_map(move |(part, process)| {
        (0..process.threads.len()).map(move |thread| Profile { job, part, process, thread })
    })
}

pub fn is_profile_name(name: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    name.strip_prefix("profile.").is_some_and(|rest| rest.split('.').map(is_number).eq([true; 3]))
}

/// Whether rexec wrote this profile, and so can write it again from a recording.
pub fn is_from_rexec(profile: impl Read) -> io::Result<bool> {
    let mut start = Vec::new();
    profile.take(512).read_to_end(&mut start)?;
    Ok(String::from_utf8_lossy(&start).contains(&format!("<name>{}</name>", metadata::RUN_KEY)))
}

impl Profile<'_> {
    pub fn file_name(&self) -> String {
        format!("profile.{}.{}.{}", self.process.rank, self.process.number, self.thread)
    }

    pub fn write(&self, view: View, out: &mut dyn Write) -> io::Result<()> {
        let thread = &self.process.threads[self.thread];
        let timers = timers::rows(self.part, thread, view);
        writeln!(out, "{} templated_functions_MULTI_TIME", timers.len())?;
        writeln!(out, "# Name Calls Subrs Excl Incl ProfileCalls # {}", metadata::xml(self, view))?;
        for (name, timers::Row { calls, subroutines, exclusive, inclusive, group }) in timers {
            writeln!(
                out,
                "\"{name}\" {calls} {subroutines} {exclusive} {inclusive} 0 GROUP=\"{group}\" "
            )?;
        }
        writeln!(out, "0 aggregates")?;

        let events = mpi::events(self.part, self.process, thread, view);
        if !events.is_empty() {
            writeln!(
                out,
                "{} userevents\n# eventname numevents max min mean sumsqr",
                events.len()
            )?;
        }
        for (name, (count, [max, min, mean, sum_of_squares])) in events {
            writeln!(out, "\"{name}\" {count} {max} {min} {mean} {sum_of_squares}")?;
        }
        Ok(())
    }
}

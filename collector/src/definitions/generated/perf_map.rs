//! `/tmp/perf-PID.map`: on each line, a function's start and size in hexadecimal, and its name.

use std::time::Duration;

use super::{Function, MAX_FUNCTIONS, Tail};
use crate::procfs;

/// A file's time and a process's start are both rounded.
const SLACK: Duration = Duration::from_millis(50);

/// `started` is the process's start, in nanoseconds since the boot.
pub fn open(pid: u32, started: u64) -> Option<Tail> {
    // In a container, it has its own /tmp and its own pid. Once it is gone, only ours are left.
    let inside = format!("/proc/{pid}/root/tmp/perf-{}.map", procfs::own_pid(pid));
    let tail =
        [inside, format!("/tmp/perf-{pid}.map")].iter().find_map(|it| Tail::open(it.as_bytes()))?;
    // Nobody removes these files, so an earlier process with the same pid may have left it.
    let now = rexec_record::clock::read_ns(rustix::time::ClockId::Boottime);
    (tail.age()? <= Duration::from_nanos(now.saturating_sub(started)) + SLACK).then_some(tail)
}

fn parse(line: &[u8]) -> Option<Function> {
    let mut fields = line.splitn(3, |byte| *byte == b' ');
    let mut number = || {
        let digits = str::from_utf8(fields.next()?).ok()?;
        u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
    };
    let (start, size) = (number()?, number()?);
    let name = Some(fields.next()?.trim_ascii()).filter(|name| !name.is_empty())?;
    Some(Function::new(start, size, name))
}

/// Adds the new functions, and returns their age.
pub fn read(tail: &mut Tail, functions: &mut Vec<Function>) -> Option<Duration> {
    let bytes = tail.read()?;
    let whole = bytes.iter().rposition(|byte| *byte == b'\n')? + 1;
    tail.offset += whole as u64;
    let lines = bytes[..whole].split(|byte| *byte == b'\n');
    functions.extend(lines.filter_map(parse).take(4 * MAX_FUNCTIONS));
    tail.age()
}

//! Telling of an exec. If the new program is not recorded, the old one would seem to be killed.
#![allow(unsafe_code)]

use rexec_record::live::Record;

use crate::hook::{Real, keeping_errno, next};
use crate::process::Process;
use crate::thread;

/// Returns the real function.
extern "C" fn announce(real: &Real) -> usize {
    if let Some(attached) = Process::existing().and_then(Process::attached)
        && let Some(lane) = thread::existing_lane()
    {
        lane.write_now(Record::Exec {});
        // Addresses must be read while they still mean something.
        keeping_errno(|| attached.link.drain());
    }
    real.resolve(next)
}

macro_rules! exec_hooks {
    ($($name:ident)*) => {$(
        const _: () = {
            static REAL: Real = Real::new(concat!(stringify!($name), "\0"));
            forwarding_stub!(stringify!($name), REAL, announce);
            look_up_early!(REAL.look_up_early(next));
        };
    )*};
}

exec_hooks!(execl execle execlp execv execve execveat execvp execvpe fexecve);

//! The hooks on calls that block, and that no other source hooks.
#![allow(unsafe_code)]

use rexec_record::stored::schema::Blocker;

use super::blocked;
use crate::interpose::next;

/// Every argument and result is passed on as a word, whatever its type.
macro_rules! blocking {
    ($($blocker:ident: [$($name:ident)+] $parameters:tt;)*) => {
        $($(blocking!(@one $blocker $name $parameters);)+)*
    };
    (@one $blocker:ident $name:ident ($($parameter:ident),*)) => {
        hook! {
            fn $name($($parameter: usize),*) -> usize,
            found by next, else usize::MAX,
            |_, real| blocked::watch(|| real($($parameter),*), || (REAL.known_address(), Blocker::$blocker))
        }
    };
}

blocking! {
    Sleep: [sleep usleep pause] (a);
    Sleep: [nanosleep clock_nanosleep thrd_sleep] (a, b, c, d);
    Stream: [connect poll __poll_chk epoll_wait] (a, b, c, d);
    Stream: [ppoll __ppoll_chk epoll_pwait] (a, b, c, d, e);
    Child: [system wait waitpid wait3 wait4 waitid] (a, b, c, d);
    Sync: [sync syncfs msync sync_file_range] (a, b, c, d);
    Metadata: [flock lockf lockf64] (a, b, c);
}

/// With no descriptors to watch, `select` is a portable way to sleep.
macro_rules! selects {
    ($($name:ident)*) => {$(
        hook! {
            fn $name(count: usize, a: usize, b: usize, c: usize, d: usize, e: usize) -> usize,
            found by next, else usize::MAX,
            |_, real| {
                let blocker = if count as i32 == 0 { Blocker::Sleep } else { Blocker::Stream };
                blocked::watch(|| real(count, a, b, c, d, e), || (REAL.known_address(), blocker))
            }
        }
    )*};
}

selects!(select pselect);

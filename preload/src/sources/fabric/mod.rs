//! libfabric's transfers.
//!
//! The library exports only `fi_fabric`. Everything else is called through tables of functions in
//! its objects, so each new fabric, domain and endpoint gets copies of those tables that lead here.
//!
//! # Safety
//! Each `unsafe fn` here must be given the arguments that the program has passed to libfabric.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod shadow;

use std::cell::Cell;
use std::ffi::{CStr, c_int};

use rexec_record::live::Direction::{self, In, Out};
use rexec_record::sources::{FunctionId, Source};
use rexec_record::stored::schema::{Outcome, ShortText};

use self::shadow::{Arguments, FID_OPS, Hook, Shadow};
use crate::recorder::{Span, process};
use crate::sources::mpi::library::find;
use crate::sources::mpi::word::Word;
use crate::sys::Caller;

// Which word of an object points to each table.
const OPS: usize = 3;
const MSG: usize = 5;
const RMA: usize = 6;
const TAGGED: usize = 7;

thread_local_block!(fn is_in_call() -> Cell<bool>, "rexec_in_fabric");

/// Layered providers call libfabric themselves. `work` is told whether its call is the program's.
fn outermost<R>(work: impl FnOnce(bool) -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            is_in_call().set(self.0);
        }
    }
    let before = Restore(is_in_call().replace(true));
    work(!before.0)
}

unsafe fn open_fabric(attributes: Word, fabric: Word, open: impl FnOnce() -> c_int) -> c_int {
    const PROV_NAME: usize = 2;
    outermost(|is_outermost| {
        let error = open();
        if error == 0 && is_outermost && process::records(Source::Fabric) {
            let name = attributes.read::<u64>(PROV_NAME) as *const std::ffi::c_char;
            // SAFETY: the library has just chosen the provider by this C string, if there is one.
            let name = unsafe { name.as_ref().map(|name| CStr::from_ptr(name).to_bytes()) };
            let provider = ShortText::new(name.unwrap_or(b"unknown"));
            // SAFETY: the call has just made this fabric.
            unsafe { Shadow::attach(fabric.read(0), provider, FABRIC) };
        }
        error
    })
}

hook! {
    fn fi_fabric(attributes: Word, fabric: Word, context: Word) -> c_int,
    found by find => late, else -libc::ENOSYS,
    |_, real| open_fabric(attributes, fabric, || real(attributes, fabric, context))
}

hook! {
    fn fi_fabric2(info: Word, fabric: Word, flags: Word, context: Word) -> c_int,
    found by find => late, else -libc::ENOSYS,
    |_, real| {
        const FABRIC_ATTR: usize = 13;
        open_fabric(Word(info.read(FABRIC_ATTR)), fabric, || real(info, fabric, flags, context))
    }
}

/// A [`Hook`] whose `$body` gets the caller, the object's [`Shadow`], the real function and the
/// arguments. It takes as many as any of these functions has, and the real one ignores the rest.
macro_rules! table_hook {
    ($name:ident at $table:ident[$slot:literal], |$caller:pat_param, $shadow:pat_param, $real:ident, $arguments:ident| $body:expr) => {{
        static UNUSED: u8 = 0;
        entry_stub!(concat!("rexec_", stringify!($name)), UNUSED, body);
        hook_fn!(fn body($caller, _, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64) -> i64 {
            let $arguments: Arguments = [a, b, c, d, e, f, g, h, i];
            // SAFETY: only an object with a shadow has this function in its tables.
            let shadow = unsafe { Shadow::of(a) };
            let function = shadow.original($table, $slot);
            // SAFETY: these are the program's arguments for that function.
            let $real = || unsafe { function(a, b, c, d, e, f, g, h, i) };
            let $shadow = shadow;
            $body
        });
        Hook { table: $table, slot: $slot, stub }
    }};
}

const CLOSE: Hook = table_hook!(fi_close at FID_OPS[1], |_, _, real, arguments| {
    // SAFETY: nothing else may use an object that is being closed.
    unsafe { Shadow::detach(arguments[0]) };
    outermost(|_| real())
});

// A provider may choose other tables once it knows how an endpoint is used.
macro_rules! adjusts {
    ($name:ident at $slot:literal) => {
        table_hook!($name at FID_OPS[$slot], |_, shadow, real, _arguments| {
            let result = outermost(|_| real());
            shadow.replace_tables();
            result
        })
    };
}

/// The function puts a new object where its argument number `$place` points.
macro_rules! creates {
    ($name:ident at $slot:literal, $kind:ident in $place:literal) => {
        table_hook!($name at OPS[$slot], |_, shadow, real, arguments| outermost(|is_outermost| {
            let result = real();
            if result as c_int == 0 && is_outermost {
                // SAFETY: the call has just made this object.
                unsafe { Shadow::attach(Word(arguments[$place]).read(0), shadow.provider, $kind) };
            }
            result
        }))
    };
}

static FABRIC: &[Hook] =
    &[CLOSE, creates!(fi_domain at 1, DOMAIN in 2), creates!(fi_domain2 at 6, DOMAIN in 2)];

static DOMAIN: &[Hook] = &[
    CLOSE,
    creates!(fi_endpoint at 3, ENDPOINT in 2),
    creates!(fi_scalable_ep at 4, ENDPOINT in 2),
    creates!(fi_srx_context at 8, ENDPOINT in 2),
    creates!(fi_endpoint2 at 11, ENDPOINT in 2),
];

macro_rules! endpoint {
    ($($table:ident: $($slot:literal $name:ident $direction:ident $size:ident),*;)*) => {
        static ENDPOINT: &[Hook] = &[
            CLOSE,
            adjusts!(fi_ep_bind at 2),
            adjusts!(fi_control at 3),
            creates!(fi_tx_context at 4, ENDPOINT in 3),
            creates!(fi_rx_context at 5, ENDPOINT in 3),
            $($(table_hook!($name at $table[$slot], |caller, shadow, real, arguments| {
                transfer(FunctionId::$name, caller, shadow, $direction, $size, &arguments, &real)
            }),)*)*
        ];
    };
}

endpoint! {
    MSG: 1 fi_recv In plain, 2 fi_recvv In vector, 3 fi_recvmsg In message,
        4 fi_send Out plain, 5 fi_sendv Out vector, 6 fi_sendmsg Out message,
        7 fi_inject Out plain, 8 fi_senddata Out plain, 9 fi_injectdata Out plain;
    TAGGED: 1 fi_trecv In plain, 2 fi_trecvv In vector, 3 fi_trecvmsg In tagged_receive,
        4 fi_tsend Out plain, 5 fi_tsendv Out vector, 6 fi_tsendmsg Out message,
        7 fi_tinject Out plain, 8 fi_tsenddata Out plain, 9 fi_tinjectdata Out plain;
    RMA: 1 fi_read In plain, 2 fi_readv In vector, 3 fi_readmsg In message,
        4 fi_write Out plain, 5 fi_writev Out vector, 6 fi_writemsg Out message,
        7 fi_inject_write Out plain, 8 fi_writedata Out plain, 9 fi_inject_writedata Out plain;
}

fn plain(arguments: &Arguments) -> u64 {
    arguments[2]
}

unsafe fn total_length(iovecs: u64, count: u64) -> u64 {
    let lengths = (0..count as usize).map(|index| Word(iovecs).read(2 * index + 1));
    lengths.fold(0, u64::saturating_add)
}

unsafe fn vector(arguments: &Arguments) -> u64 {
    total_length(arguments[1], arguments[3])
}

/// The three kinds of message all start with `msg_iov`, `desc` and `iov_count`.
unsafe fn message(arguments: &Arguments) -> u64 {
    let message = Word(arguments[1]);
    total_length(message.read(0), message.read(2))
}

/// Looking at a message or dropping it needs no buffer.
unsafe fn tagged_receive(arguments: &Arguments) -> u64 {
    const PEEK_OR_DISCARD: u64 = 1 << 19 | 1 << 58;
    if arguments[2] & PEEK_OR_DISCARD != 0 { 0 } else { message(arguments) }
}

unsafe fn transfer(
    function: FunctionId,
    caller: Caller,
    shadow: &Shadow,
    direction: Direction,
    size: unsafe fn(&Arguments) -> u64,
    arguments: &Arguments,
    real: &dyn Fn() -> i64,
) -> i64 {
    outermost(|is_outermost| {
        let span = if is_outermost { Span::enter(Source::Fabric, function, caller) } else { None };
        let Some(span) = span else { return real() };
        // Afterwards, a completion on another thread may already have freed the list of buffers.
        let (bytes, ShortText([provider_0, provider_1, provider_2])) =
            (size(arguments), shadow.provider);
        let result = real();
        span.end(match result {
            0 => Outcome::Returned,
            _ if result == -i64::from(libc::EAGAIN) => Outcome::Empty,
            _ => Outcome::Failed,
        });
        if result == 0 {
            span.note(record!(Fabric { provider_0, provider_1, provider_2, direction, bytes }));
        }
        span.exit();
        result
    })
}

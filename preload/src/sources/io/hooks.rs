//! The table of I/O functions. A 64-bit, fortified or unlocked twin counts as the plain function.
//!
//! Every argument and result is passed on as a word, whatever its type.
//!
//! # Safety
//! Each `unsafe fn` here must be given the stream, string or array that the real function reads or
//! has just filled in.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::ffi::{CStr, c_int};

use libc::FILE;
use rexec_record::sources::{FunctionId, Source};
use rexec_record::stored::schema::Movement::{Neither, Read, Written};

use super::{blocking, look_up, names, open, transfer};
use crate::interpose::{Real, next, next_of_version};
use crate::recorder::process::{self, DISABLED};
use crate::sys::keeping_errno;

type Word = usize;
const FAILURE: Word = Word::MAX;

unsafe extern "C" {
    static stdin: *mut FILE;
    static stdout: *mut FILE;
    fn fileno_unlocked(stream: *mut FILE) -> c_int;
}

fn input() -> Word {
    // SAFETY: glibc defines it.
    unsafe { stdin as Word }
}

fn output() -> Word {
    // SAFETY: glibc defines it.
    unsafe { stdout as Word }
}

/// -1 for a stream in memory, and for none.
unsafe fn descriptor_of(stream: Word) -> Word {
    // SAFETY: the program passed a stream.
    let descriptor = || unsafe { fileno_unlocked(stream as _) } as Word;
    if stream == 0 { FAILURE } else { keeping_errno(descriptor) }
}

fn long(result: Word) -> Option<u64> {
    u64::try_from(result as isize).ok()
}

fn int(result: Word) -> Option<u64> {
    u64::try_from(result as c_int).ok()
}

unsafe fn text<'a>(string: Word) -> &'a [u8] {
    // SAFETY: the real function has just read or written a string there.
    unsafe { CStr::from_ptr(string as _) }.to_bytes()
}

unsafe fn line(string: Word) -> Option<u64> {
    Some(if string == 0 { 0 } else { text(string).len() as u64 })
}

/// Only the stream's position tells what `fscanf` took. For a pipe it is unknown, and counts as 0.
unsafe fn scanned(stream: Word, scan: impl FnOnce() -> Word) -> Option<u64> {
    // SAFETY: the program passed a stream.
    let position_now = || keeping_errno(|| unsafe { libc::ftello(stream as _) });
    // A stream without a descriptor may have a callback of the program's for that.
    let position = || if descriptor_of(stream) as c_int >= 0 { position_now() } else { 0 };
    let before = position();
    scan();
    Some((position() - before).max(0) as u64)
}

/// A bad pointer makes the call fail, and must not make rexec crash.
unsafe fn path_after<'a>(path: Word, descriptor: c_int) -> Option<&'a [u8]> {
    let error = std::io::Error::last_os_error().raw_os_error();
    let was_read =
        matches!(error, Some(libc::ENOENT | libc::EACCES | libc::EEXIST | libc::ENOTDIR));
    (path != 0 && (descriptor >= 0 || was_read)).then(|| text(path))
}

/// glibc 2.33 has the `__xstat` forms only under their old versions.
fn find(name: &CStr) -> usize {
    let versions = [c"GLIBC_2.2.5", c"GLIBC_2.4", c"GLIBC_2.17"].into_iter();
    let is_old_form = name.to_bytes().windows(5).any(|it| it == b"xstat");
    let old = versions.filter(|_| is_old_form).map(|version| next_of_version(name, version));
    std::iter::once(next(name)).chain(old).find(|found| *found != 0).unwrap_or(0)
}

/// `$recorded` runs while the source may be on. It calls `$call` once, and the hook returns that.
/// With a `$function`, the time for which it blocks is recorded whether the source is on or not.
macro_rules! io_hook {
    ($name:ident($($parameter:ident),*) $([$function:ident, $descriptor:expr])? |$caller:pat_param, $call:ident| $recorded:expr) => {
        hook! {
            fn $name($($parameter: Word),*) -> Word,
            found by find, else FAILURE,
            |caller, real| {
                let real = move || real($($parameter),*);
                $(let real = move || {
                    blocking::watch(FunctionId::$function, &REAL, || $descriptor as c_int, real)
                };)?
                if !process::is_on(Source::Io) {
                    return real();
                }
                out_of_line(move || {
                    let ($caller, mut result) = (caller, FAILURE);
                    #[allow(unused_mut)]
                    let mut $call = || {
                        result = real();
                        result
                    };
                    $recorded;
                    result
                })
            }
        }
    };
}

/// Keeps a hook's frame small while the source is off.
#[inline(never)]
fn out_of_line(work: impl FnOnce() -> Word) -> Word {
    work()
}

macro_rules! transfers {
    ($($function:ident: [$($name:ident)+] $parameters:tt, $descriptor:expr, $movement:ident, |$call:ident| $bytes:expr;)*) => {$($(
        io_hook!($name $parameters [$function, $descriptor] |caller, $call| {
            transfer(FunctionId::$function, caller, $descriptor as c_int, $movement, &mut || $bytes)
        });
    )+)*};
}

transfers! {
    close: [close] (file), file, Neither, |call| int(call()).map(|_| 0);
    fsync: [fsync] (file), file, Neither, |call| int(call());
    fdatasync: [fdatasync] (file), file, Neither, |call| int(call());
    ftruncate: [ftruncate ftruncate64] (file, a), file, Neither, |call| int(call());
    lseek: [lseek lseek64] (file, a, b), file, Neither, |call| long(call()).map(|_| 0);

    read: [read __read_chk] (file, a, b, c), file, Read, |call| long(call());
    pread: [pread pread64 __pread_chk __pread64_chk] (file, a, b, c, d), file, Read, |call| long(call());
    readv: [readv] (file, a, b), file, Read, |call| long(call());
    preadv: [preadv preadv64 preadv2 preadv64v2] (file, a, b, c, d), file, Read, |call| long(call());
    recv: [recv __recv_chk] (file, a, b, c, d), file, Read, |call| long(call());
    recvfrom: [recvfrom] (file, a, b, c, d, e), file, Read, |call| long(call());
    recvfrom: [__recvfrom_chk] (file, a, b, c, d, e, f), file, Read, |call| long(call());
    recvmsg: [recvmsg] (file, a, b), file, Read, |call| long(call());

    write: [write] (file, a, b), file, Written, |call| long(call());
    pwrite: [pwrite pwrite64] (file, a, b, c), file, Written, |call| long(call());
    writev: [writev] (file, a, b), file, Written, |call| long(call());
    pwritev: [pwritev pwritev64 pwritev2 pwritev64v2] (file, a, b, c, d), file, Written, |call| long(call());
    send: [send] (file, a, b, c), file, Written, |call| long(call());
    sendto: [sendto] (file, a, b, c, d, e), file, Written, |call| long(call());
    sendmsg: [sendmsg] (file, a, b), file, Written, |call| long(call());
    sendfile: [sendfile sendfile64] (file, a, b, c), file, Written, |call| long(call());
    copy_file_range: [copy_file_range] (a, b, file, c, d, e), file, Written, |call| long(call());

    fclose: [fclose pclose] (stream), descriptor_of(stream), Neither, |call| int(call()).map(|_| 0);
    fflush: [fflush fflush_unlocked] (stream), descriptor_of(stream), Neither, |call| int(call());
    fseek: [fseek fseeko fseeko64] (stream, a, b), descriptor_of(stream), Neither, |call| int(call());
    rewind: [rewind] (stream), descriptor_of(stream), Neither, |call| Some(call()).map(|_| 0);

    fread: [fread fread_unlocked] (a, size, b, stream), descriptor_of(stream), Read, |call| long(call() * size);
    fread: [__fread_chk __fread_unlocked_chk] (a, b, size, c, stream), descriptor_of(stream), Read, |call| long(call() * size);
    fgets: [fgets fgets_unlocked] (a, b, stream), descriptor_of(stream), Read, |call| line(call());
    fgets: [__fgets_chk __fgets_unlocked_chk] (a, b, c, stream), descriptor_of(stream), Read, |call| line(call());
    fgetc: [fgetc getc _IO_getc] (stream), descriptor_of(stream), Read, |call| Some(int(call()).map_or(0, |_| 1));
    getchar: [getchar] (), descriptor_of(input()), Read, |call| Some(int(call()).map_or(0, |_| 1));
    getline: [getline] (a, b, stream), descriptor_of(stream), Read, |call| long(call()).or(Some(0));
    getdelim: [getdelim __getdelim] (a, b, c, stream), descriptor_of(stream), Read, |call| long(call()).or(Some(0));
    fscanf: [vfscanf __isoc99_vfscanf __isoc23_vfscanf] (stream, a, b), descriptor_of(stream), Read, |call| scanned(stream, &mut call);
    scanf: [vscanf __isoc99_vscanf __isoc23_vscanf] (a, b), descriptor_of(input()), Read, |call| scanned(input(), &mut call);

    fwrite: [fwrite fwrite_unlocked] (a, size, b, stream), descriptor_of(stream), Written, |call| long(call() * size);
    fputs: [fputs fputs_unlocked] (string, stream), descriptor_of(stream), Written, |call| int(call()).and_then(|_| line(string));
    puts: [puts] (string), descriptor_of(output()), Written, |call| int(call()).and_then(|_| Some(line(string)? + 1));
    fputc: [fputc putc _IO_putc] (a, stream), descriptor_of(stream), Written, |call| int(call()).map(|_| 1);
    putchar: [putchar] (a), descriptor_of(output()), Written, |call| int(call()).map(|_| 1);
    fprintf: [vfprintf __vfprintf_chk] (stream, a, b, c), descriptor_of(stream), Written, |call| int(call());
    printf: [vprintf __vprintf_chk] (a, b, c), descriptor_of(output()), Written, |call| int(call());
    dprintf: [vdprintf __vdprintf_chk] (file, a, b, c), file, Written, |call| int(call());
}

macro_rules! openers {
    ($($function:ident: [$($name:ident)+] $parameters:tt, $path:ident, $descriptor_in:expr;)*) => {$($(
        io_hook!($name $parameters [$function, -1] |caller, call| {
            open(FunctionId::$function, caller, &mut || {
                let descriptor = $descriptor_in(call()) as c_int;
                (descriptor, path_after($path, descriptor))
            })
        });
    )+)*};
}

openers! {
    open: [open open64 __open_2 __open64_2] (path, flags, mode), path, Word::from;
    openat: [openat openat64 __openat_2 __openat64_2] (folder, path, flags, mode), path, Word::from;
    creat: [creat creat64] (path, mode), path, Word::from;
    fopen: [fopen fopen64] (path, mode), path, |stream| descriptor_of(stream);
    freopen: [freopen freopen64] (path, mode, stream), path, |stream| descriptor_of(stream);
}

/// `$has_worked` judges the result.
macro_rules! look_ups {
    ($($function:ident: [$($name:ident)+] $parameters:tt, $path:ident, $has_worked:expr;)*) => {$($(
        io_hook!($name $parameters [$function, -1] |caller, call| {
            look_up(FunctionId::$function, caller, &mut || {
                let has_worked = $has_worked(call());
                (has_worked, path_after($path, if has_worked { 0 } else { -1 }))
            })
        });
    )+)*};
}

fn is_zero(result: Word) -> bool {
    result as c_int == 0
}

// Programs that were built for a glibc before 2.33 call the `__xstat` forms.
look_ups! {
    stat: [stat stat64] (path, a), path, is_zero;
    stat: [__xstat __xstat64] (a, path, b), path, is_zero;
    lstat: [lstat lstat64] (path, a), path, is_zero;
    lstat: [__lxstat __lxstat64] (a, path, b), path, is_zero;
    fstatat: [fstatat fstatat64] (a, path, b, c), path, is_zero;
    fstatat: [__fxstatat __fxstatat64] (a, b, path, c, d), path, is_zero;
    statx: [statx] (a, path, b, c, d), path, is_zero;
    access: [access] (path, a), path, is_zero;
    faccessat: [faccessat] (a, path, b, c), path, is_zero;
    opendir: [opendir] (path), path, |folder| folder != 0;
    mkdir: [mkdir] (path, a), path, is_zero;
    unlink: [unlink] (path), path, is_zero;
    rename: [rename] (path, a), path, is_zero;
}

// These only keep the names true.
io_hook! { dup(from) |_, call| names::duplicate(call() as c_int, from as c_int) }
io_hook! { dup2(from, to) |_, call| names::duplicate(call() as c_int, from as c_int) }
io_hook! { dup3(from, to, flags) |_, call| names::duplicate(call() as c_int, from as c_int) }
io_hook! { closefrom(first) |_, call| {
    names::forget(first as c_int..=c_int::MAX);
    call()
}}
io_hook! { close_range(first, last, flags) |_, call| {
    names::forget(first as c_int..=c_int::try_from(last as u32).unwrap_or(c_int::MAX));
    call()
}}
io_hook! { closedir(folder) |_, call| {
    let descriptor = if folder == 0 { -1 } else { libc::dirfd(folder as _) };
    names::forget(descriptor..=descriptor);
    call()
}}

/// A new descriptor's number may last have been closed where no hook saw it.
macro_rules! makers {
    ($([$($name:ident)+] $parameters:tt, |$result:ident| $descriptors:expr;)*) => {$($(
        io_hook!($name $parameters |_, call| {
            let $result = call();
            $descriptors.into_iter().for_each(|new| names::forget(new..=new))
        });
    )+)*};
}

unsafe fn pair(result: Word, ends: Word) -> [c_int; 2] {
    // SAFETY: the call has just filled the array in.
    if result as c_int == 0 { unsafe { *(ends as *const _) } } else { [-1; 2] }
}

makers! {
    [socket accept accept4 eventfd memfd_create shm_open] (a, b, c, d), |result| [result as c_int];
    [mkstemp mkstemp64 mkostemp mkostemp64 mkstemps mkostemps] (a, b, c), |result| [result as c_int];
    [tmpfile tmpfile64 popen] (a, b), |result| [descriptor_of(result) as c_int];
    [pipe pipe2] (ends, a), |result| pair(result, ends);
    [socketpair] (a, b, c, ends), |result| pair(result, ends);
}

/// Each is recorded by way of its `va_list` twin, which takes the same fixed arguments.
macro_rules! variadics {
    ($($function:ident: [$($name:ident $twin:ident),+] $parameters:tt, $descriptor:expr, $movement:ident, |$call:ident| $bytes:expr;)*) => {
        $($(variadics!(@one $function $name $twin $parameters, $descriptor, $movement, $call, $bytes);)+)*
    };
    (@one $function:ident $name:ident $twin:ident ($($fixed:ident),*), $descriptor:expr, $movement:ident, $call:ident, $bytes:expr) => {
        const _: () = {
            static REAL: Real = Real::new(concat!(stringify!($name), "\0"));
            static TWIN: Real = Real::new(concat!(stringify!($twin), "\0"));
            const FIXED: usize = [$(stringify!($fixed)),*].len();
            variadic_stub!(stringify!($name), FIXED, DISABLED, Source::Io as u32, REAL, body);
            look_up_early!(REAL.look_up_early(next));
            look_up_early!(TWIN.resolve(next));

            hook_fn!(#[allow(unused_variables)] fn body(caller, _, arguments: &[Word; 6], list: Word) -> Word {
                type Twin = unsafe extern "C-unwind" fn(Word, Word, Word, Word) -> Word;
                // SAFETY: the address is null or that of the twin, which takes up to four words.
                let Some(twin) = (unsafe { TWIN.function::<Twin>(next) }) else { return FAILURE };
                let (mut words, mut result) = (*arguments, FAILURE);
                words[FIXED] = list;
                let [$($fixed),*, ..] = words;
                let mut $call = || {
                    // SAFETY: these are the program's arguments.
                    result = unsafe { twin(words[0], words[1], words[2], words[3]) };
                    result
                };
                transfer(FunctionId::$function, caller, $descriptor as c_int, $movement, &mut || $bytes);
                result
            });
        };
    };
}

variadics! {
    printf: [printf vprintf] (format), descriptor_of(output()), Written, |call| int(call());
    printf: [__printf_chk __vprintf_chk] (level, format), descriptor_of(output()), Written, |call| int(call());
    fprintf: [fprintf vfprintf] (stream, format), descriptor_of(stream), Written, |call| int(call());
    fprintf: [__fprintf_chk __vfprintf_chk] (stream, level, format), descriptor_of(stream), Written, |call| int(call());
    dprintf: [dprintf vdprintf] (file, format), file, Written, |call| int(call());
    dprintf: [__dprintf_chk __vdprintf_chk] (file, level, format), file, Written, |call| int(call());
    scanf: [scanf vscanf, __isoc99_scanf __isoc99_vscanf, __isoc23_scanf __isoc23_vscanf] (format),
        descriptor_of(input()), Read, |call| scanned(input(), &mut call);
    fscanf: [fscanf vfscanf, __isoc99_fscanf __isoc99_vfscanf, __isoc23_fscanf __isoc23_vfscanf] (stream, format),
        descriptor_of(stream), Read, |call| scanned(stream, &mut call);
}

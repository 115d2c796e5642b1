//! Which call of the C library, or of a language's runtime, a stack is in. Samples thus show I/O
//! and allocation where no hook has timed them.

use crate::RankRecording;
use crate::humanize::file_name;
use crate::recording::stacks::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LibraryCall {
    Read,
    Write,
    /// Reading or writing through a buffer, with any formatting.
    BufferedRead,
    BufferedWrite,
    Sync,
    /// Opening, closing and looking up files.
    Metadata,
    /// The malloc family, `new` and `delete`.
    Allocator,
    /// Taking memory from the kernel, or giving it back.
    Mapping,
}

const NAMES: [(LibraryCall, &str); 8] = [
    (LibraryCall::Read, "read pread readv preadv preadv2 lseek"),
    (LibraryCall::Write, "write pwrite writev pwritev pwritev2 dprintf sendfile copy_file_range"),
    (LibraryCall::BufferedRead, "fread fgets fgetc getc getline getdelim fscanf vfscanf fseek"),
    (LibraryCall::BufferedWrite, "fwrite fputs fputc putc puts printf fprintf vfprintf fflush"),
    (LibraryCall::Sync, "fsync fdatasync sync syncfs msync sync_file_range"),
    (
        LibraryCall::Metadata,
        "open openat creat close fopen freopen fclose stat lstat fstat fstatat statx xstat lxstat \
         fxstat fxstatat access faccessat opendir readdir closedir getdents mkdir rmdir unlink \
         unlinkat remove rename renameat readlink realpath ftruncate glob",
    ),
    (
        LibraryCall::Allocator,
        "malloc calloc realloc free cfree memalign aligned_alloc posix_memalign valloc",
    ),
    (LibraryCall::Mapping, "mmap munmap mremap madvise brk sbrk"),
];

/// The starts of the names in the runtimes of Fortran and C++.
const RUNTIME_NAMES: [(LibraryCall, &str); 6] = [
    (LibraryCall::Allocator, "operator new,operator delete,for_alloc,for_dealloc"),
    (
        LibraryCall::Metadata,
        "_gfortran_st_open,_gfortran_st_close,_gfortran_st_inquire,for_open,for_close,for_inquire",
    ),
    (LibraryCall::BufferedWrite, "_gfortran_st_write,_gfortran_st_flush,_gfortran_flush,for_write"),
    (LibraryCall::BufferedWrite, "std::ostream::,std::ostream& ,std::basic_ostream<"),
    (LibraryCall::BufferedRead, "_gfortran_st_read,for_read"),
    (LibraryCall::BufferedRead, "std::istream::,std::istream& ,std::basic_istream<"),
];

const SYSTEM_LIBRARIES: &str = "libc. libc- libpthread libstdc++ libc++ libgfortran libifcore libjemalloc libtcmalloc libmimalloc";

/// Such as `fstatat`, for glibc's `__GI___fstatat64`.
fn plain_name(function: &str) -> &str {
    let mut name = function.split('@').next().unwrap_or_default();
    for prefix in ["GI_", "libc_", "IO_", "new_", "isoc99_", "isoc23_"] {
        name = name.trim_start_matches('_');
        name = name.strip_prefix(prefix).unwrap_or(name);
    }
    let suffixes = ["_chk", "_nocancel", "_unlocked", "_2", "64"];
    suffixes
        .iter()
        .fold(name.trim_start_matches('_'), |name, it| name.strip_suffix(it).unwrap_or(name))
}

fn is_system(place: &Place) -> bool {
    let library = file_name(&place.module);
    place.function == "[rexec]" || SYSTEM_LIBRARIES.split(' ').any(|it| library.starts_with(it))
}

/// The frames that a stack has in such libraries at its inner end, innermost first.
fn system_frames(recording: &RankRecording, frame: u32) -> impl Iterator<Item = Place<'_>> {
    recording.stack(frame).map(|code| recording.places(code).swap_remove(0)).take_while(is_system)
}

impl LibraryCall {
    pub fn named(function: &str) -> Option<Self> {
        if let Some(rest) = function.strip_prefix("_gfortran_transfer_") {
            return Some(if rest.ends_with("_write") {
                Self::BufferedWrite
            } else {
                Self::BufferedRead
            });
        }
        let name = plain_name(function);
        let known = NAMES.iter().find(|(_, names)| names.split(' ').any(|it| it == name));
        let starts = |(_, names): &&(_, &str)| names.split(',').any(|it| function.starts_with(it));
        known.or(RUNTIME_NAMES.iter().find(starts)).map(|(call, _)| *call)
    }

    /// The outermost decides, except that a system call inside it says what it was for.
    pub fn of(recording: &RankRecording, frame: u32) -> Option<Self> {
        let frames = Vec::from_iter(system_frames(recording, frame));
        // It formats into a string, by the same code as `fprintf`.
        if frames.iter().any(|it| {
            ["sprintf", "snprintf", "sscanf"].iter().any(|name| it.function.contains(name))
        }) {
            // Fortran's runtime gets there by tail calls, which leave no named frame.
            let is_fortrans =
                frames.iter().any(|it| file_name(&it.module).starts_with("libgfortran"));
            return is_fortrans.then_some(Self::BufferedWrite);
        }
        let calls = Vec::from_iter(frames.iter().filter_map(|it| Self::named(&it.function)));
        match (*calls.first()?, *calls.last()?) {
            (Self::Mapping, Self::Allocator) => Some(Self::Mapping),
            (inner @ (Self::Read | Self::Write | Self::Sync), outer) if outer != Self::Metadata => {
                Some(inner)
            }
            (_, outer) => Some(outer),
        }
    }

    pub fn is_io(self) -> bool {
        !matches!(self, Self::Allocator | Self::Mapping)
    }
}

/// Whether it ends in rexec's own code, or in what that has called.
pub fn is_in_a_hook(recording: &RankRecording, frame: u32) -> bool {
    system_frames(recording, frame).any(|it| it.function == "[rexec]")
}

/// Whether a stack that was in the kernel got there by a call, and not by a page fault. The C
/// library's code that touches much memory has such names, or none.
pub fn is_system_call(recording: &RankRecording, frame: u32) -> bool {
    system_frames(recording, frame).next().is_some_and(|leaf| {
        let touches = ["mem", "str", "alloc", "free"].iter().any(|it| leaf.function.contains(it));
        leaf.has_symbol && !touches
    }) || recording
        .stack(frame)
        .next()
        .is_some_and(|it| recording.places(it)[0].function.starts_with('['))
}

#[cfg(test)]
mod tests {
    use super::LibraryCall::{self, *};

    #[test]
    fn glibcs_inner_names_count_as_the_calls() {
        for (name, call) in [
            ("__GI___libc_write", Some(Write)),
            ("__GI___fstatat64", Some(Metadata)),
            ("__open64_nocancel", Some(Metadata)),
            ("_IO_new_fclose", Some(Metadata)),
            ("___fprintf_chk", Some(BufferedWrite)),
            ("cfree@GLIBC_2.2.5", Some(Allocator)),
            ("operator new[](unsigned long)", Some(Allocator)),
            ("_gfortran_transfer_real_write", Some(BufferedWrite)),
            ("pthread_create", None),
        ] {
            assert_eq!(LibraryCall::named(name), call, "{name}");
        }
    }
}

//! The functions that rexec records. Their ids are private to a build: recordings hold names.

mod gpu;
mod mpi;

pub use self::mpi::UNTIMED_FUNCTIONS;
use crate::stored::schema::Category;

/// Something that users switch on and off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Mpi,
    Pthread,
    Sampling,
    Memory,
    Io,
    Fabric,
    Crash,
    Cuda,
    Rocm,
    OpenCl,
    OpenMp,
    Regions,
    Functions,
    Python,
}

impl Source {
    pub const ALL: [Self; 14] = [
        Self::Mpi,
        Self::Pthread,
        Self::Sampling,
        Self::Memory,
        Self::Io,
        Self::Fabric,
        Self::Crash,
        Self::Cuda,
        Self::Rocm,
        Self::OpenCl,
        Self::OpenMp,
        Self::Regions,
        Self::Functions,
        Self::Python,
    ];

    pub fn is_default(self) -> bool {
        !matches!(self, Self::Io | Self::Fabric | Self::Python)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Mpi => "mpi",
            Self::Pthread => "pthread",
            Self::Sampling => "sampling",
            Self::Memory => "memory",
            Self::Io => "io",
            Self::Fabric => "fabric",
            Self::Crash => "crash",
            Self::Cuda => "cuda",
            Self::Rocm => "rocm",
            Self::OpenCl => "opencl",
            Self::OpenMp => "openmp",
            Self::Regions => "regions",
            Self::Functions => "functions",
            Self::Python => "python",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sources(pub(crate) u32);

impl Sources {
    #[inline(always)]
    pub fn contains(self, source: Source) -> bool {
        self.0 & 1 << source as u32 != 0
    }
}

impl FromIterator<Source> for Sources {
    fn from_iter<I: IntoIterator<Item = Source>>(sources: I) -> Self {
        Self(sources.into_iter().fold(0, |bits, source| bits | 1 << source as u32))
    }
}

/// An index into [`FUNCTIONS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(pub u16);

impl FunctionId {
    /// In place of any function, for a call that is made during a pause. It is not counted or
    /// timed, but what it does to communicators, requests and messages must be known afterwards.
    pub const PAUSED: Self = Self(u16::MAX);

    pub fn category(self) -> Option<Category> {
        FUNCTIONS.get(usize::from(self.0)).map(|(_, category)| *category)
    }
}

macro_rules! functions {
    ($($category:ident: $($name:ident)*;)*) => {
        pub const FUNCTIONS: &[(&str, Category)] = &[$($((stringify!($name), Category::$category),)*)*];

        #[allow(non_camel_case_types)]
        enum Position {
            $($($name,)*)*
        }

        #[allow(non_upper_case_globals)]
        impl FunctionId {
            $($(pub const $name: Self = Self(Position::$name as u16);)*)*
        }
    };
}

macro_rules! functions_with_mpi {
    ($($section:ident { $($($name:ident)+ ($($parameter:tt)*) [$($role:tt)*] $($flag:ident)?;)* })*) => {
        gpu::and_gpu_functions! { functions {
            Main: main;
            Routine: thread;
            Range: range;
            Function: function;
            Python: python;
            OpenMpWork: omp_parallel omp_task;
            OpenMpWait: omp_barrier omp_implicit_barrier omp_taskwait omp_taskgroup omp_idle;
            Pthread:
                pthread_create pthread_join pthread_timedjoin_np pthread_clockjoin_np
                pthread_barrier_wait
                pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait
                sem_wait sem_timedwait sem_clockwait
                pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_clocklock
                pthread_rwlock_rdlock pthread_rwlock_timedrdlock pthread_rwlock_clockrdlock
                pthread_rwlock_wrlock pthread_rwlock_timedwrlock pthread_rwlock_clockwrlock;
            Io:
                open openat creat close lseek fsync fdatasync ftruncate
                fopen freopen fclose fflush fseek rewind;
            Read:
                read pread readv preadv recv recvfrom recvmsg
                fread fgets fgetc getchar getline getdelim fscanf scanf;
            Write:
                write pwrite writev pwritev send sendto sendmsg sendfile copy_file_range
                fwrite fputs puts fputc putchar fprintf printf dprintf;
            Mpi: $($($($name)+)*)*;
            Fabric:
                fi_recv fi_recvv fi_recvmsg fi_send fi_sendv fi_sendmsg
                fi_inject fi_senddata fi_injectdata
                fi_trecv fi_trecvv fi_trecvmsg fi_tsend fi_tsendv fi_tsendmsg
                fi_tinject fi_tsenddata fi_tinjectdata
                fi_read fi_readv fi_readmsg fi_write fi_writev fi_writemsg
                fi_inject_write fi_writedata fi_inject_writedata;
        } }
    };
}

crate::mpi_table!(functions_with_mpi);

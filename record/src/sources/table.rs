//! The table of sources.
//!
//! A row is a source, its GPU platform if it has one, and its categories. A category lists its
//! functions, each after its [`Action`] and [`Mode`]. The numbers of categories and platforms are
//! stored in recordings, and never change.

use prost::Enumeration;

use super::Action::*;
use super::Collective as Op;
use super::SliceKind::{self, Call, GpuCall, Stretch};
use super::{CategoryInfo, Function, FunctionId, Mode, PlatformInfo, SourceInfo};

macro_rules! sources {
    ($(
        #[$doc:meta] $source:ident $source_info:tt
        $(platform $platform:ident = $platform_number:literal $platform_info:tt)?
        $(category $category:ident = $number:literal $category_info:tt [
            $({ $action:expr, $mode:ident } $($function:ident)+)*
        ])*;
    )*) => {
        /// Something that users switch on and off.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Source { $(#[$doc] $source,)* }

        /// A kind of call, or of the program's own code.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
        pub enum Category {
            /// The program's `main`.
            Main = 0,
            /// A thread's start routine.
            Routine = 1,
            $($(#[doc = concat!("From [`Source::", stringify!($source), "`].")] $category = $number,)*)*
        }

        /// What runs work apart from the program's threads.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Enumeration)]
        pub enum Platform {
            $($(#[doc = concat!("From [`Source::", stringify!($source), "`].")] $platform = $platform_number,)?)*
        }

        impl Source {
            /// In the table's order.
            pub const ALL: [Self; [$(Self::$source),*].len()] = [$(Self::$source),*];

            /// Its row.
            pub const fn info(self) -> SourceInfo {
                match self { $(Self::$source => SourceInfo $source_info,)* }
            }
        }

        impl Category {
            /// In the table's order.
            pub const ALL: &[Self] = &[Self::Main, Self::Routine, $($(Self::$category,)*)*];

            /// Its row.
            #[inline]
            pub const fn info(self) -> CategoryInfo {
                let thread = CategoryInfo { name: "thread", tau_group: "TAU_DEFAULT", kind: Stretch };
                match self {
                    Self::Main => thread,
                    Self::Routine => CategoryInfo { kind: SliceKind::Function, ..thread },
                    $($(Self::$category => CategoryInfo $category_info,)*)*
                }
            }

            /// `None` for those that are always recorded.
            pub const fn source(self) -> Option<Source> {
                match self {
                    Self::Main | Self::Routine => None,
                    $($(Self::$category => Some(Source::$source),)*)*
                }
            }
        }

        impl Platform {
            /// In the order of their numbers, which start at 0.
            pub const ALL: &[Self] = &[$($(Self::$platform,)?)*];

            /// Its row.
            pub const fn info(self) -> PlatformInfo {
                match self { $($(Self::$platform => PlatformInfo $platform_info,)?)* }
            }
        }

        functions! {
            Main { Other, Local } main;
            Routine { Other, Local } thread;
            $($($($category { $action, $mode } $($function)+;)*)*)*
        }
    };
}

macro_rules! functions {
    ($($category:ident { $action:expr, $mode:ident } $($name:ident)+;)*) => {
        /// Every function that rexec records, by [`FunctionId`].
        pub static FUNCTIONS: &[Function] = &[$($(Function {
            name: stringify!($name),
            category: Category::$category,
            action: $action,
            mode: Mode::$mode,
        },)+)*];

        #[allow(non_camel_case_types)]
        enum Position { $($($name,)+)* }

        #[allow(non_upper_case_globals, missing_docs)]
        impl FunctionId { $($(pub const $name: Self = Self(Position::$name as u16);)+)* }
    };
}

macro_rules! table { (
    local { $($local_meaning:tt $($local:ident)+ ($($local_parameter:ident),*) [];)* }
    polls { $($poll_meaning:tt $poll:ident $poll_parameters:tt $poll_roles:tt $flag:ident;)* }
    $($section:ident { $($({ $($meaning:tt)* } $($timed:ident)+)+ ($($parameter:ident),*) $roles:tt;)* })*
) => {
/// The functions that may be counted without being timed. Their ids are consecutive.
pub const UNTIMED_FUNCTIONS: &[FunctionId] = &[$($(FunctionId::$local,)+)* $(FunctionId::$poll,)*];

sources! {
    /// MPI calls and their messages. `scripts/generate_mpi_table.py` lists the functions.
    Mpi { name: "mpi", is_default: true, tau_tags: &[] }
    category Mpi = 3 { name: "mpi", tau_group: "MPI", kind: Call } [
        $($local_meaning $($local)+)* $($poll_meaning $poll)* $($($({ $($meaning)* } $($timed)+)+)*)*
    ];

    /// Threads, and their waits for each other.
    Pthread { name: "pthread", is_default: true, tau_tags: &[] }
    category Pthread = 2 { name: "pthread", tau_group: "TAU_DEFAULT", kind: Call } [
        { Other, Starts } pthread_create
        { Join, Blocks } pthread_join
        { Join, Timed } pthread_timedjoin_np pthread_clockjoin_np
        { Barrier, Blocks } pthread_barrier_wait
        { Condition, Blocks } pthread_cond_wait
        { Condition, Timed } pthread_cond_timedwait pthread_cond_clockwait
        { Semaphore, Blocks } sem_wait
        { Semaphore, Timed } sem_timedwait sem_clockwait
        { Mutex, Blocks } pthread_mutex_lock
        { Mutex, Timed } pthread_mutex_timedlock pthread_mutex_clocklock
        { ReadWriteLock, Blocks } pthread_rwlock_rdlock pthread_rwlock_wrlock
        { ReadWriteLock, Timed } pthread_rwlock_timedrdlock pthread_rwlock_clockrdlock
            pthread_rwlock_timedwrlock pthread_rwlock_clockwrlock
    ];

    /// Samples of each thread's stack.
    Sampling { name: "sampling", is_default: true, tau_tags: &[] };

    /// The heap.
    Memory { name: "memory", is_default: true, tau_tags: &[] };

    /// POSIX and stdio calls. The category `Io` has those that move no data.
    Io { name: "io", is_default: false, tau_tags: &[] }
    category Io = 4 { name: "io", tau_group: "TAU_IO", kind: Call } [
        { File, Blocks } open openat creat close lseek fsync fdatasync ftruncate
            fopen freopen fclose fflush fseek rewind
            stat lstat fstatat statx access faccessat opendir mkdir unlink rename
    ]
    category Read = 5 { name: "io", tau_group: "TAU_READ|TAU_IO", kind: Call } [
        { File, Blocks } read pread readv preadv recv recvfrom recvmsg
            fread fgets fgetc getchar getline getdelim fscanf scanf
    ]
    category Write = 6 { name: "io", tau_group: "TAU_WRITE|TAU_IO", kind: Call } [
        { File, Blocks } write pwrite writev pwritev send sendto sendmsg sendfile copy_file_range
            fwrite fputs puts fputc putchar fprintf printf dprintf
    ];

    /// libfabric's transfers, any of which may ask to be tried again.
    Fabric { name: "fabric", is_default: false, tau_tags: &[] }
    category Fabric = 20 { name: "fabric", tau_group: "FABRIC", kind: Call } [
        { Other, Polls } fi_recv fi_recvv fi_recvmsg fi_send fi_sendv fi_sendmsg
            fi_inject fi_senddata fi_injectdata
            fi_trecv fi_trecvv fi_trecvmsg fi_tsend fi_tsendv fi_tsendmsg
            fi_tinject fi_tsenddata fi_tinjectdata
            fi_read fi_readv fi_readmsg fi_write fi_writev fi_writemsg
            fi_inject_write fi_writedata fi_inject_writedata
    ];

    /// The stack at a fatal signal.
    Crash { name: "crash", is_default: true, tau_tags: &[] };

    /// CUDA, by CUPTI's names without their suffixes, and NCCL. RCCL has NCCL's names.
    Cuda { name: "cuda", is_default: true, tau_tags: &["cupti", "nccl"] }
    platform Cuda = 0 { name: "CUDA", stream: "stream", calls: Category::Cuda, tracer: "CUPTI" }
    category Cuda = 21 { name: "cuda", tau_group: "CUDA", kind: GpuCall } [
        { Launch, Starts } cudaLaunch cudaLaunchKernel cudaLaunchKernelExC cudaGraphLaunch
            cudaLaunchCooperativeKernel cudaLaunchCooperativeKernelMultiDevice
            cuLaunchKernel cuLaunchKernelEx cuLaunchCooperativeKernel cuGraphLaunch
        { Synchronize, Blocks } cudaDeviceSynchronize cudaThreadSynchronize cudaStreamSynchronize
            cudaEventSynchronize cudaExecutionCtxSynchronize
            cuCtxSynchronize cuStreamSynchronize cuEventSynchronize
        { Other, Starts } cudaMemcpyAsync cudaMemcpy2DAsync cudaMemcpy3DAsync cudaMemcpyPeerAsync
            cudaMemcpy3DPeerAsync cudaMemcpyToSymbolAsync cudaMemcpyFromSymbolAsync
            cudaMemcpy2DToArrayAsync cudaMemcpy2DFromArrayAsync cudaMemcpyBatchAsync
            cudaMemcpy3DBatchAsync cudaMemsetAsync cudaMemset2DAsync cudaMemset3DAsync
            cudaMallocAsync cudaMallocFromPoolAsync cudaFreeAsync
            cuMemcpyAsync cuMemcpyHtoDAsync cuMemcpyDtoHAsync cuMemcpyDtoDAsync cuMemcpy2DAsync
            cuMemcpy3DAsync cuMemcpyPeerAsync cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async
            cuMemAllocAsync cuMemFreeAsync cuMemAllocFromPoolAsync
            cudaMemPrefetchAsync cudaMemPrefetchBatchAsync cudaMemDiscardAndPrefetchBatchAsync
            cuMemPrefetchAsync cuMemPrefetchBatchAsync cuMemDiscardAndPrefetchBatchAsync
            cudaMemcpyWithAttributesAsync cudaMemcpy3DWithAttributesAsync cudaMemcpyToArrayAsync
            cudaMemcpyFromArrayAsync cuMemcpyBatchAsync cuMemcpy3DBatchAsync cuMemcpy3DPeerAsync
            cuMemcpyWithAttributesAsync cuMemcpy3DWithAttributesAsync cuMemcpyAtoHAsync
            cuMemcpyHtoAAsync cuMemsetD2D8Async cuMemsetD2D16Async cuMemsetD2D32Async
            cudaGraphUpload cuGraphUpload
        { Other, Blocks } cudaGraphInstantiate cudaGraphInstantiateWithFlags
            cudaGraphInstantiateWithParams cudaMemcpy cudaMemcpy2D cudaMemcpy3D cudaMemcpyPeer
            cudaMemcpy3DPeer cudaMemcpyToSymbol cudaMemcpyFromSymbol cudaMemcpy2DToArray
            cudaMemcpy2DFromArray cudaMemset cudaMemset2D cudaMemset3D
            cudaMalloc cudaMallocManaged cudaMallocPitch cudaMalloc3D cudaMallocArray
            cudaMalloc3DArray cudaMallocHost cudaHostAlloc cudaHostRegister
            cudaFree cudaFreeArray cudaFreeHost
            cuMemcpy cuMemcpyHtoD cuMemcpyDtoH cuMemcpyDtoD cuMemcpy2D cuMemcpy3D cuMemcpyPeer
            cuMemsetD8 cuMemsetD16 cuMemsetD32
            cuMemAlloc cuMemAllocManaged cuMemAllocHost cuMemHostAlloc cuMemFree cuMemFreeHost
            cuMemAllocPitch cuMemCreate cuMemRelease cuMemMap cuMemUnmap cuMemSetAccess
            cuMemHostRegister cuMemHostUnregister cudaHostUnregister cuArrayCreate cuArray3DCreate
            cuArrayDestroy cudaMallocMipmappedArray cudaFreeMipmappedArray
            cudaMemcpyToArray cudaMemcpyFromArray cudaMemcpyArrayToArray cudaMemcpy2DArrayToArray
            cuMemcpy2DUnaligned cuMemcpy3DPeer cuMemcpyAtoA cuMemcpyAtoD cuMemcpyAtoH cuMemcpyDtoA
            cuMemcpyHtoA cuMemsetD2D8 cuMemsetD2D16 cuMemsetD2D32
            cuGraphInstantiate cuGraphInstantiateWithFlags cuGraphInstantiateWithParams
    ]
    category Nccl = 24 { name: "nccl", tau_group: "NCCL", kind: GpuCall } [
        { Other, Starts } ncclAllReduce ncclBroadcast ncclBcast ncclReduce ncclReduceScatter
            ncclAllGather ncclAlltoAll ncclAllToAll ncclGather ncclScatter ncclSend ncclRecv
            ncclAllReduceConfig ncclBroadcastConfig ncclReduceConfig ncclReduceScatterConfig
            ncclAllGatherConfig ncclAlltoAllConfig ncclGatherConfig ncclScatterConfig
            ncclPutSignal ncclSignal ncclWaitSignal ncclGroupEnd
        { Other, Local } ncclGroupStart
        { Other, Blocks } ncclCommInitRank ncclCommInitRankConfig ncclCommInitRankScalable
            ncclCommInitAll ncclCommSplit ncclCommShrink ncclCommGrow ncclCommFinalize
            ncclCommRevoke ncclCommDestroy ncclCommAbort ncclCommWindowRegister
    ];

    /// AMD's HIP.
    Rocm { name: "rocm", is_default: true, tau_tags: &[] }
    platform Hip = 1 { name: "HIP", stream: "queue", calls: Category::Hip, tracer: "ROCTracer" }
    category Hip = 22 { name: "hip", tau_group: "HIP", kind: GpuCall } [
        { Launch, Starts } hipLaunchKernel hipLaunchKernelExC hipLaunchCooperativeKernel
            hipExtLaunchKernel hipLaunchByPtr hipModuleLaunchKernel hipGraphLaunch
            hipModuleLaunchCooperativeKernel hipExtModuleLaunchKernel hipDrvLaunchKernelEx
        { Synchronize, Blocks } hipDeviceSynchronize hipStreamSynchronize hipEventSynchronize
        { Other, Starts } hipMemcpyAsync hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync
            hipMemcpy2DAsync hipMemcpy3DAsync hipMemcpyPeerAsync hipMemcpyToSymbolAsync
            hipMemcpyFromSymbolAsync hipMemsetAsync hipMemsetD8Async hipMemsetD32Async
            hipMallocAsync hipMallocFromPoolAsync hipFreeAsync hipMemPrefetchAsync
        { Other, Blocks } hipMemcpy hipMemcpyWithStream hipMemcpyHtoD hipMemcpyDtoH hipMemcpyDtoD
            hipMemcpy2D hipMemcpy3D hipMemcpyPeer hipMemcpyToSymbol hipMemcpyFromSymbol
            hipMemset hipMemsetD8 hipMemsetD32
            hipMalloc hipMallocManaged hipHostMalloc hipFree hipHostFree
            hipMallocPitch hipMemAllocPitch hipExtMallocWithFlags
    ];

    /// OpenCL.
    OpenCl { name: "opencl", is_default: true, tau_tags: &[] }
    platform OpenCl = 2 { name: "OpenCL", stream: "queue", calls: Category::OpenCl, tracer: "OpenCL" }
    category OpenCl = 23 { name: "opencl", tau_group: "OPENCL", kind: GpuCall } [
        { Launch, Starts } clEnqueueNDRangeKernel clEnqueueTask
        { Synchronize, Blocks } clFinish clWaitForEvents
        { Other, Starts } clEnqueueCopyBuffer clEnqueueFillBuffer clEnqueueCopyBufferRect
            clEnqueueCopyImage clEnqueueFillImage clEnqueueCopyImageToBuffer
            clEnqueueCopyBufferToImage clEnqueueUnmapMemObject clEnqueueSVMMemFill clEnqueueSVMUnmap
        { Other, Blocks } clEnqueueReadBuffer clEnqueueWriteBuffer clEnqueueReadBufferRect
            clEnqueueWriteBufferRect clEnqueueReadImage clEnqueueWriteImage clEnqueueMapBuffer
            clEnqueueMapImage clEnqueueSVMMemcpy clEnqueueSVMMap
            clBuildProgram clCompileProgram clLinkProgram clCreateBuffer
    ];

    /// OpenMP's regions, tasks and waits.
    OpenMp { name: "openmp", is_default: true, tau_tags: &["ompt", "gomp"] }
    category OpenMpWork = 28 { name: "openmp", tau_group: "OPENMP", kind: Stretch } [
        { Parallel, Local } omp_parallel
        { Other, Local } omp_task
    ]
    category OpenMpWait = 29 { name: "openmp", tau_group: "OPENMP", kind: Call } [
        { Barrier, Blocks } omp_barrier omp_implicit_barrier
        { TaskWait, Blocks } omp_taskwait omp_taskgroup
        { Mutex, Blocks } omp_critical omp_lock
        { Idle, Blocks } omp_idle
    ];

    /// What the program names, as with NVTX. Ranges that overlap go on a platform of their own.
    Regions { name: "regions", is_default: true, tau_tags: &["kokkos"] }
    platform Ranges = 3 { name: "Ranges", stream: "range", calls: Category::Range, tracer: "rexec" }
    category Range = 25 { name: "range", tau_group: "TAU_USER", kind: Stretch } [
        { Other, Local } range
    ];

    /// The program's instrumented functions.
    Functions { name: "functions", is_default: true, tau_tags: &[] }
    category Function = 26 { name: "function", tau_group: "TAU_DEFAULT", kind: SliceKind::Function } [
        { Other, Local } function
    ];

    /// Every call of a Python function.
    Python { name: "python", is_default: false, tau_tags: &[] }
    category Python = 27 { name: "python", tau_group: "TAU_PYTHON", kind: SliceKind::Function } [
        { Other, Local } python
    ];
} } }

crate::mpi_table!(table);

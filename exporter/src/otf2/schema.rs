//! The numbers of OTF2 2.3 that rexec writes, under the library's own names.

/// Stands for no definition, and for no root.
pub const UNDEFINED: u32 = u32::MAX;

pub mod event {
    pub const ENTER: u8 = 12;
    pub const LEAVE: u8 = 13;
    pub const MPI_SEND: u8 = 14;
    pub const MPI_ISEND: u8 = 15;
    pub const MPI_ISEND_COMPLETE: u8 = 16;
    pub const MPI_IRECV_REQUEST: u8 = 17;
    pub const MPI_RECV: u8 = 18;
    pub const MPI_IRECV: u8 = 19;
    pub const MPI_REQUEST_CANCELLED: u8 = 21;
    pub const MPI_COLLECTIVE_BEGIN: u8 = 22;
    pub const MPI_COLLECTIVE_END: u8 = 23;
    pub const METRIC: u8 = 31;
    pub const CALLING_CONTEXT_ENTER: u8 = 66;
    pub const CALLING_CONTEXT_LEAVE: u8 = 67;
    pub const CALLING_CONTEXT_SAMPLE: u8 = 68;

    /// The others are a single number.
    #[inline(always)]
    pub fn has_length(id: u8) -> bool {
        !matches!(
            id,
            ENTER | LEAVE | MPI_ISEND_COMPLETE | MPI_IRECV_REQUEST | MPI_REQUEST_CANCELLED
        )
    }
}

pub mod definition {
    pub const CLOCK_PROPERTIES: u8 = 5;
    pub const PARADIGM: u8 = 6;
    pub const STRING: u8 = 10;
    pub const SYSTEM_TREE_NODE: u8 = 12;
    pub const LOCATION_GROUP: u8 = 13;
    pub const LOCATION: u8 = 14;
    pub const REGION: u8 = 15;
    pub const GROUP: u8 = 18;
    pub const METRIC_MEMBER: u8 = 19;
    pub const METRIC_CLASS: u8 = 20;
    pub const COMM: u8 = 22;
    pub const CALLING_CONTEXT: u8 = 34;
    pub const INTERRUPT_GENERATOR: u8 = 36;
    /// In a location's own file.
    pub const MAPPING_TABLE: u8 = 5;
}

pub mod mapping {
    pub const REGION: u8 = 3;
    pub const METRIC: u8 = 5;
    pub const COMM: u8 = 6;
    pub const CALLING_CONTEXT: u8 = 10;
    pub const DENSE: u8 = 0;
}

pub mod paradigm {
    pub const USER: u8 = 1;
    pub const COMPILER: u8 = 2;
    pub const OPENMP: u8 = 3;
    pub const MPI: u8 = 4;
    pub const CUDA: u8 = 5;
    pub const MEASUREMENT_SYSTEM: u8 = 6;
    pub const PTHREAD: u8 = 7;
    pub const OPENCL: u8 = 19;
    pub const SAMPLING: u8 = 21;
    pub const NONE: u8 = 22;
    pub const HIP: u8 = 23;
    pub const CLASS_PROCESS: u8 = 0;
}

pub mod role {
    pub const FUNCTION: u8 = 1;
    pub const WRAPPER: u8 = 2;
    pub const CODE: u8 = 4;
    pub const BARRIER: u8 = 15;
    pub const COLL_ONE2ALL: u8 = 23;
    pub const COLL_ALL2ONE: u8 = 24;
    pub const COLL_ALL2ALL: u8 = 25;
    pub const COLL_OTHER: u8 = 26;
    pub const FILE_IO: u8 = 27;
    pub const POINT2POINT: u8 = 28;
    pub const RMA: u8 = 29;
    pub const DATA_TRANSFER: u8 = 30;
    pub const ARTIFICIAL: u8 = 31;
}

pub mod metric {
    pub const TYPE_OTHER: u8 = 0;
    pub const ACCUMULATED_START: u8 = 0;
    pub const ABSOLUTE_POINT: u8 = 17;
    pub const UINT64: u8 = 4;
    pub const DOUBLE: u8 = 10;
    pub const ASYNCHRONOUS: u8 = 2;
    pub const RECORDER_CPU: u8 = 2;
}

pub const BASE_DECIMAL: u8 = 1;
pub const INTERRUPT_BY_TIME: u8 = 0;
pub const LOCATION_GROUP_PROCESS: u8 = 1;
pub const LOCATION_CPU_THREAD: u8 = 1;
pub const LOCATION_GPU: u8 = 2;
/// A group's type as OTF2 1.1 had it, and as it is now.
pub const GROUP_COMM_LOCATIONS: [u8; 2] = [6, 4];
pub const GROUP_COMM_GROUP: [u8; 2] = [4, 5];

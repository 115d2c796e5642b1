//! The sizes of the predefined types, so that the library need be asked for each only once.

use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

macro_rules! open_mpi_symbols {
    ($($name:ident)*) => { [$(crate::interpose::c_name(concat!("ompi_mpi_", stringify!($name), "\0"))),*] };
}

/// Open MPI's handles are these symbols' addresses. Any other type is asked about each time.
pub const OPEN_MPI_TYPES: [&CStr; 20] = open_mpi_symbols! {
    double dblprec byte int integer float real real8 char long long_long_int unsigned
    unsigned_long int32_t int64_t uint64_t integer8 dblcplex c_double_complex packed
};
const PLACE_BITS: u32 = 8;

/// An entry is a handle, shifted up by a byte, and its size. A null handle gets the size 0.
pub struct TypeSizes([AtomicU64; 1 << PLACE_BITS]);

impl TypeSizes {
    pub fn new() -> Self {
        Self([const { AtomicU64::new(0) }; _])
    }

    fn entry(&self, handle: u64) -> &AtomicU64 {
        &self.0[((handle as u32).wrapping_mul(0x9e37_79b9) >> (u32::BITS - PLACE_BITS)) as usize]
    }

    #[inline(always)]
    pub fn get(&self, handle: u64) -> Option<u64> {
        let entry = self.entry(handle).load(Relaxed);
        (entry >> 8 == handle).then_some(entry & 0xff)
    }

    /// The type must never be freed.
    pub fn remember(&self, handle: u64, size: u64) {
        if size <= 0xff {
            self.entry(handle).store(handle << 8 | size, Relaxed);
        }
    }
}

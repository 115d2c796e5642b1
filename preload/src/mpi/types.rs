//! The sizes of the predefined types that most messages have, so that the library need not be asked.

use std::ffi::CStr;

/// Open MPI's symbol, MPICH's handle, and the size.
const COMMON: [(&CStr, u64, u64); 9] = [
    (c"ompi_mpi_double", 0x4c00_080b, 8),
    (c"ompi_mpi_byte", 0x4c00_010d, 1),
    (c"ompi_mpi_int", 0x4c00_0405, 4),
    (c"ompi_mpi_float", 0x4c00_040a, 4),
    (c"ompi_mpi_char", 0x4c00_0101, 1),
    (c"ompi_mpi_long", 0x4c00_0807, 8),
    (c"ompi_mpi_long_long_int", 0x4c00_0809, 8),
    (c"ompi_mpi_unsigned", 0x4c00_0406, 4),
    (c"ompi_mpi_unsigned_long", 0x4c00_0808, 8),
];
const PLACE_BITS: u32 = 7;

/// Handles and sizes. Of two that want one place, the commoner gets it.
pub struct CommonTypes([(u64, u64); 1 << PLACE_BITS]);

#[inline(always)]
fn place_of(handle: u64) -> usize {
    ((handle as u32).wrapping_mul(0x9e37_79b9) >> (u32::BITS - PLACE_BITS)) as usize
}

impl CommonTypes {
    /// A null handle gets the size 0.
    pub const NONE: Self = Self([(0, 0); _]);

    fn of(types: impl DoubleEndedIterator<Item = (u64, u64)>) -> Self {
        let mut table = Self::NONE;
        types.rev().for_each(|(handle, size)| table.0[place_of(handle)] = (handle, size));
        table
    }

    pub fn of_open_mpi(address_of: impl Fn(&'static CStr) -> Option<u64>) -> Self {
        Self::of(COMMON.into_iter().filter_map(|(name, _, size)| Some((address_of(name)?, size))))
    }

    pub fn of_mpich() -> Self {
        Self::of(COMMON.into_iter().map(|(_, handle, size)| (handle, size)))
    }

    #[inline(always)]
    pub fn size_of(&self, handle: u64) -> Option<u64> {
        let (known, size) = self.0[place_of(handle)];
        (known == handle).then_some(size)
    }
}

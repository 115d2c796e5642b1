//! An MPI argument, whatever its type in the library's ABI.
#![allow(unsafe_code)]

/// One argument register. The top half of an `int` or of a 4-byte handle may be junk.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Word(pub u64);

/// In place of the `flag` that the blocking twin of a poll does not have.
pub const ALWAYS: Word = Word(0);

impl Word {
    pub fn to<T>(place: *mut T) -> Self {
        Self(place as u64)
    }

    pub fn int(self) -> i32 {
        self.0 as i32
    }

    /// A count. A negative one is for the library to refuse.
    #[inline(always)]
    pub fn length(self) -> usize {
        self.int().max(0) as usize
    }

    pub fn add(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }

    /// An element of the array that this points to. A null array, too, is the library's to refuse.
    ///
    /// # Safety
    /// It is null, or points to more than `index` values of `T`.
    #[inline(always)]
    pub unsafe fn read<T: Copy + Default>(self, index: usize) -> T {
        if self.0 == 0 {
            return T::default();
        }
        // SAFETY: as the caller promises.
        unsafe { (self.0 as *const T).add(index).read_unaligned() }
    }

    /// # Safety
    /// It is [`ALWAYS`], or points to an `int`.
    #[inline(always)]
    pub unsafe fn flag_is_set(self) -> bool {
        // SAFETY: as the caller promises.
        self == ALWAYS || unsafe { self.read::<i32>(0) } != 0
    }
}

/// A number of elements, or an array of such, in the width that the function's form gives it.
#[derive(Clone, Copy)]
pub enum Count {
    Int(Word),
    Large(Word),
}

impl Count {
    #[inline(always)]
    pub fn get(self) -> u64 {
        match self {
            Self::Int(count) => count.length() as u64,
            Self::Large(count) => (count.0 as i64).max(0) as u64,
        }
    }

    /// # Safety
    /// It is null, or an array of more than `index` counts.
    pub unsafe fn at(self, index: usize) -> u64 {
        match self {
            // SAFETY: as the caller promises.
            Self::Int(counts) => unsafe { counts.read::<i32>(index) }.max(0) as u64,
            // SAFETY: as the caller promises.
            Self::Large(counts) => unsafe { counts.read::<i64>(index) }.max(0) as u64,
        }
    }
}

//! An MPI argument, whatever its type in the library's ABI.

/// One argument register. The top half of an `int` or of a 4-byte handle may be junk.
///
/// Roles follow a word as a pointer only where the standard says that the library will follow it
/// too, for as many elements. That is what makes the methods below sound.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Word(pub u64);

/// In place of the `flag` that the blocking twin of a poll does not have.
pub const ALWAYS: Word = Word(0);

impl Word {
    pub fn to<T>(place: *mut T) -> Self {
        Self(place as u64)
    }

    #[inline(always)]
    pub fn int(self) -> i32 {
        self.0 as i32
    }

    /// A count. A negative one is for the library to refuse.
    #[inline(always)]
    pub fn length(self) -> usize {
        self.int().max(0) as usize
    }

    #[inline(always)]
    pub fn add(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }

    /// An element of the array that this points to. A null array, too, is the library's to refuse.
    #[inline(always)]
    pub fn read<T: Copy + Default>(self, index: usize) -> T {
        if self.0 == 0 {
            return T::default();
        }
        // SAFETY: see the type's contract.
        unsafe { (self.0 as *const T).add(index).read_unaligned() }
    }

    #[inline(always)]
    pub fn flag_is_set(self) -> bool {
        self == ALWAYS || self.read::<i32>(0) != 0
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

    pub fn at(self, index: usize) -> u64 {
        match self {
            Self::Int(counts) => counts.read::<i32>(index).max(0) as u64,
            Self::Large(counts) => counts.read::<i64>(index).max(0) as u64,
        }
    }
}

//! The MPI functions that rexec wraps.

mod table;

use super::FunctionId;
use crate::stored::schema::Category;

macro_rules! untimed_functions {
    (
        local { $($($local:ident)+ ($($local_parameter:tt)*) [];)* }
        polls { $($poll:ident $poll_parameters:tt $roles:tt $flag:ident;)* }
        $($others:tt)*
    ) => {
        /// Those that may be counted without being timed. Their ids are in a row.
        pub const UNTIMED_FUNCTIONS: &[FunctionId] =
            &[$($(FunctionId::$local,)+)* $(FunctionId::$poll,)*];
        const POLLS: &[FunctionId] = &[$(FunctionId::$poll),*];
    };
}

crate::mpi_table!(untimed_functions);

impl FunctionId {
    /// Programs call these in loops until one finds something.
    pub fn polls(self) -> bool {
        // Any libfabric transfer may ask to be tried again.
        self.category() == Some(Category::Fabric) || POLLS.contains(&self)
    }

    /// Its place among the [`UNTIMED_FUNCTIONS`].
    pub const fn untimed_index(self) -> Option<u8> {
        const { assert!(UNTIMED_FUNCTIONS.len() <= u8::MAX as usize) };
        let index = self.0.wrapping_sub(UNTIMED_FUNCTIONS[0].0);
        if (index as usize) < UNTIMED_FUNCTIONS.len() { Some(index as u8) } else { None }
    }
}

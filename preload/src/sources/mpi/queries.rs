//! The library's functions that rexec calls for itself. All are local: none communicates.
//!
//! # Safety
//! A query must be given the arguments that the standard gives its function: valid handles, and
//! places that are large enough.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::ffi::{CStr, c_int};

use super::library;
use super::word::Word;
use crate::interpose::c_name;
use crate::sys::function_at;

type Function = unsafe extern "C-unwind" fn(Word, ...) -> c_int;

#[derive(Clone, Copy)]
pub struct Query(Function);

impl Query {
    pub fn find(name: &CStr) -> Option<Self> {
        // SAFETY: the address is null or that of a function of integers and pointers, which
        // travel the same way whether or not it is declared variadic.
        unsafe { function_at::<Function>(library::find_query(name)) }.map(Self)
    }

    #[inline(always)]
    pub unsafe fn call<const N: usize>(self, arguments: [Word; N]) -> bool {
        let at = |index| arguments.get(index).copied().unwrap_or(Word(0));
        // SAFETY: callers pass the arguments that the standard gives the function, and it
        // ignores any beyond those.
        let code = unsafe {
            match N {
                ..=3 => (self.0)(at(0), at(1), at(2)),
                _ => (self.0)(at(0), at(1), at(2), at(3), at(4), at(5), at(6)),
            }
        };
        code == 0
    }

    /// Calls it with a place for its answer after `arguments`, of which there are at most two.
    #[inline(always)]
    pub unsafe fn ask<T: Default>(self, arguments: impl AsRef<[Word]>) -> T {
        let mut answer = T::default();
        let place = Word::to(&raw mut answer);
        self.call::<3>(std::array::from_fn(|index| {
            arguments.as_ref().get(index).copied().unwrap_or(place)
        }));
        answer
    }
}

macro_rules! queries {
    ($($field:ident)*) => {
        pub struct Queries {
            $(pub $field: Query,)*
            /// The others are all in MPI 3.
            pub Group_from_session_pset: Option<Query>,
        }

        impl Queries {
            pub fn find() -> Option<Self> {
                Some(Self {
                    $($field: Query::find(c_name(concat!("PMPI_", stringify!($field), "\0")))?,)*
                    Group_from_session_pset: Query::find(c"PMPI_Group_from_session_pset"),
                })
            }
        }
    };
}

queries! {
    Cart_shift Cartdim_get Comm_group Comm_rank Comm_remote_group Comm_remote_size Comm_size
    Comm_test_inter Dist_graph_neighbors Dist_graph_neighbors_count Error_class Finalized
    Get_elements_x Graph_neighbors Graph_neighbors_count Group_free Group_rank Group_size
    Group_translate_ranks Initialized Test_cancelled Topo_test Type_size_x
}

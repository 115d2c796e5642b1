//! The Fortran routines that do not call the C function of their name.
//!
//! Attributes and error handlers need to know their language, and what MPI 3 has removed goes to
//! its successor. None has more than six arguments, and all those are addresses.
#![allow(unsafe_code)]

use std::ffi::c_int;

use rexec_record::sources::FunctionId;

use super::word::Word;
use super::{Export, intercept, library};

type Routine = unsafe extern "C-unwind" fn(Word, Word, Word, Word, Word, Word) -> c_int;

hook_fn!(fn routine(caller, target, a: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> c_int {
    // SAFETY: only the stubs below lead here. Their routines ignore further arguments.
    unsafe {
        let export = target.get::<Export>();
        let Some(real) = export.real.function::<Routine>(library::find) else { return 0 };
        intercept::pass_on(caller, export, &|is_callback| match is_callback {
            true => call_hook!(routine(caller, target, a, b, c, d, e, f)),
            false => real(a, b, c, d, e, f),
        })
    }
});

macro_rules! routines {
    ($($function:ident: $($symbol:ident)+;)*) => {$($(
        const _: () = {
            static EXPORT: Export = Export::new(concat!(stringify!($symbol), "\0"), FunctionId::$function);
            entry_stub!(stringify!($symbol), EXPORT, routine);
        };
    )+)*};
}

routines! {
    MPI_Comm_create_keyval: mpi_comm_create_keyval_ mpi_comm_create_keyval_f08_;
    MPI_Comm_set_attr: mpi_comm_set_attr_ mpi_comm_set_attr_f08_;
    MPI_Comm_get_attr: mpi_comm_get_attr_ mpi_comm_get_attr_f08_;
    MPI_Type_create_keyval: mpi_type_create_keyval_ mpi_type_create_keyval_f08_;
    MPI_Type_set_attr: mpi_type_set_attr_ mpi_type_set_attr_f08_;
    MPI_Type_get_attr: mpi_type_get_attr_ mpi_type_get_attr_f08_;
    MPI_Win_create_keyval: mpi_win_create_keyval_ mpi_win_create_keyval_f08_;
    MPI_Win_set_attr: mpi_win_set_attr_ mpi_win_set_attr_f08_;
    MPI_Win_get_attr: mpi_win_get_attr_ mpi_win_get_attr_f08_;
    MPI_Comm_create_errhandler: mpi_comm_create_errhandler_ mpi_comm_create_errhandler_f08_;
    MPI_File_create_errhandler: mpi_file_create_errhandler_ mpi_file_create_errhandler_f08_;
    MPI_Win_create_errhandler: mpi_win_create_errhandler_ mpi_win_create_errhandler_f08_;
    MPI_Session_create_errhandler: mpi_session_create_errhandler_ mpi_session_create_errhandler_f08_;
    MPI_Type_match_size: mpi_type_match_size_ mpi_type_match_size_f08_;
    MPI_Keyval_create: mpi_keyval_create_;
    MPI_Attr_put: mpi_attr_put_;
    MPI_Attr_get: mpi_attr_get_;
    MPI_Address: mpi_address_;
    MPI_Errhandler_create: mpi_errhandler_create_;
    MPI_Errhandler_get: mpi_errhandler_get_;
    MPI_Errhandler_set: mpi_errhandler_set_;
    MPI_Type_extent: mpi_type_extent_;
    MPI_Type_hindexed: mpi_type_hindexed_;
    MPI_Type_hvector: mpi_type_hvector_;
    MPI_Type_lb: mpi_type_lb_;
    MPI_Type_struct: mpi_type_struct_;
    MPI_Type_ub: mpi_type_ub_;
}

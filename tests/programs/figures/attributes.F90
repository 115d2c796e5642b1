subroutine complain(comm, code)
  use mpi
  integer :: comm, code, length, error
  character(MPI_MAX_ERROR_STRING) :: text
  call MPI_Error_string(code, text, length, error)
end

program attributes
  use mpi
  external complain
  integer :: error, key, old, handler
  integer(MPI_ADDRESS_KIND) :: value = 1
  logical :: found
  call MPI_Init(error)
  call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, key, value, error)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, value, error)
  call MPI_Comm_get_attr(MPI_COMM_WORLD, key, value, found, error)
  if (.not. found .or. value /= 1) stop 1
  call MPI_Attr_get(MPI_COMM_WORLD, MPI_TAG_UB, old, found, error)
  call MPI_Comm_create_errhandler(complain, handler, error)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, error)
  call MPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_OTHER, error)
  call MPI_Finalize(error)
end

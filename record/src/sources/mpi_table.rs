//! Written by `scripts/generate_mpi_table.py`. Change that, not this.
//!
//! A row is `{ action, mode } NAMES ... (C parameters) [roles];`, and its functions share one
//! wrapper. A role says what some parameters mean, and is a function in the preload's MPI source.
//!
//! The `local` calls and the `polls` need not each be timed. A poll has found something if the
//! parameter after its roles is set.

/// Passes the table to another macro.
#[macro_export]
macro_rules! mpi_table { ($consumer:ident) => { $consumer! {
local {
    {Other, Local} MPI_Address MPI_Attr_delete MPI_Cartdim_get MPI_Comm_delete_attr
    MPI_Comm_get_errhandler MPI_Comm_group MPI_Comm_rank MPI_Comm_remote_group MPI_Comm_remote_size
    MPI_Comm_set_errhandler MPI_Comm_set_name MPI_Comm_size MPI_Comm_test_inter MPI_Error_class
    MPI_Get_processor_name MPI_Group_rank MPI_Group_size MPI_Info_delete MPI_Info_dup
    MPI_Info_get_nkeys MPI_Op_commutative MPI_Test_cancelled MPI_Topo_test
    MPI_Type_create_f90_integer MPI_Type_delete_attr MPI_Type_dup MPI_Type_extent MPI_Type_lb
    MPI_Type_set_name MPI_Type_size MPI_Type_size_c MPI_Type_size_x MPI_Type_ub MPI_Win_delete_attr
    MPI_Win_get_errhandler MPI_Win_get_group MPI_Win_set_errhandler MPI_Win_set_name (p0, p1) [];
    {Other, Local} MPI_Attr_get MPI_Cart_coords MPI_Comm_create_keyval MPI_Comm_get_attr
    MPI_Dist_graph_neighbors_count MPI_Graph_neighbors MPI_Group_excl MPI_Group_incl
    MPI_Group_range_excl MPI_Group_range_incl MPI_Info_get_valuelen MPI_Keyval_create
    MPI_Pack_external_size MPI_Pack_external_size_c MPI_Pack_size MPI_Pack_size_c
    MPI_Type_create_keyval MPI_Type_create_resized MPI_Type_create_resized_c MPI_Type_get_attr
    MPI_Win_create_keyval MPI_Win_get_attr (p0, p1, p2, p3) [];
    {Other, Local} MPI_Attr_put MPI_Cart_rank MPI_Comm_compare MPI_Comm_get_name MPI_Comm_set_attr
    MPI_Dims_create MPI_Error_string MPI_Get_count MPI_Get_count_c MPI_Get_elements
    MPI_Get_elements_c MPI_Get_elements_x MPI_Graph_neighbors_count MPI_Graphdims_get
    MPI_Group_compare MPI_Group_difference MPI_Group_from_session_pset MPI_Group_intersection
    MPI_Group_union MPI_Info_create_env MPI_Info_get_nthkey MPI_Info_set MPI_Op_create
    MPI_Op_create_c MPI_Type_contiguous MPI_Type_contiguous_c MPI_Type_create_f90_complex
    MPI_Type_create_f90_real MPI_Type_get_extent MPI_Type_get_extent_c MPI_Type_get_extent_x
    MPI_Type_get_name MPI_Type_get_true_extent MPI_Type_get_true_extent_c MPI_Type_get_true_extent_x
    MPI_Type_get_value_index MPI_Type_match_size MPI_Type_set_attr MPI_Win_get_name MPI_Win_set_attr (p0, p1, p2) [];
    {Other, Local} MPI_Cart_get MPI_Cart_map MPI_Cart_shift MPI_Graph_get MPI_Graph_map
    MPI_Group_translate_ranks MPI_Info_get MPI_Info_get_string MPI_Reduce_local MPI_Reduce_local_c
    MPI_Type_create_hindexed MPI_Type_create_hindexed_c MPI_Type_create_hindexed_block
    MPI_Type_create_hindexed_block_c MPI_Type_create_hvector MPI_Type_create_hvector_c
    MPI_Type_create_indexed_block MPI_Type_create_indexed_block_c MPI_Type_create_struct
    MPI_Type_create_struct_c MPI_Type_get_envelope MPI_Type_hindexed MPI_Type_hvector
    MPI_Type_indexed MPI_Type_indexed_c MPI_Type_struct MPI_Type_vector MPI_Type_vector_c
    MPI_Win_shared_query MPI_Win_shared_query_c (p0, p1, p2, p3, p4) [];
    {Other, Local} MPI_Comm_free_keyval MPI_Errhandler_free MPI_Group_free MPI_Info_create
    MPI_Info_free MPI_Is_thread_main MPI_Keyval_free MPI_Op_free MPI_Type_commit MPI_Type_free
    MPI_Type_free_keyval MPI_Win_free_keyval MPI_Win_sync (p0) [];
    {Other, Local} MPI_Dist_graph_neighbors MPI_Pack MPI_Pack_c MPI_Pack_external
    MPI_Pack_external_c MPI_Type_create_subarray MPI_Type_create_subarray_c MPI_Type_get_contents
    MPI_Unpack MPI_Unpack_c MPI_Unpack_external MPI_Unpack_external_c (p0, p1, p2, p3, p4, p5, p6) [];
    {Other, Local} MPI_Type_create_darray MPI_Type_create_darray_c (p0, p1, p2, p3, p4, p5, p6, p7, p8, p9) [];
    {Other, Local} MPI_Type_get_contents_c (p0, p1, p2, p3, p4, p5, p6, p7, p8) [];
    {Other, Local} MPI_Type_get_envelope_c (p0, p1, p2, p3, p4, p5) [];
}
polls {
    {Probe, Polls} MPI_Improbe (p0, p1, comm, flag, message, status) [matched(flag, comm, message, &mut status)] flag;
    {Probe, Polls} MPI_Iprobe (p0, p1, comm, flag, status) [found(flag, comm, &mut status)] flag;
    {Other, Polls} MPI_Parrived (p0, p1, flag) [poll(flag)] flag;
    {Other, Polls} MPI_Request_get_status (p0, flag, p2) [poll(flag)] flag;
    {Other, Polls} MPI_Request_get_status_all (p0, p1, flag, p3) [poll(flag)] flag;
    {Other, Polls} MPI_Request_get_status_any (p0, p1, p2, flag, p4) [poll(flag)] flag;
    {Other, Polls} MPI_Request_get_status_some (p0, p1, outcount, p3, p4) [poll(outcount)] outcount;
    {CompleteAll, Polls} MPI_Test (request, flag, status) [complete_one(request, flag, &mut status)] flag;
    {CompleteAll, Polls} MPI_Testall (count, requests, flag, statuses) [complete_all(count, requests, flag, &mut statuses)] flag;
    {CompleteAny, Polls} MPI_Testany (count, requests, index, flag, status) [complete_any(count, requests, index, flag, &mut status)] flag;
    {CompleteAny, Polls} MPI_Testsome (incount, requests, outcount, indices, statuses) [complete_some(incount, requests, outcount, indices, &mut statuses)] outcount;
    {Epoch, Polls} MPI_Win_test (p0, flag) [poll(flag)] flag;
}
control {
    {Other, Local} MPI_Pcontrol (p0, p1, p2, p3, p4, p5) [];
}
timed {
    {Abort, Blocks} MPI_Abort (p0, errorcode) [abort(errorcode)];
    {OneSided, Starts} MPI_Accumulate (p0, origin_count, origin_datatype, target_rank, p4, p5, p6, p7, win) [access(Some((Int(origin_count), origin_datatype)), None, target_rank, win)];
    {OneSided, Starts} MPI_Accumulate_c (p0, origin_count, origin_datatype, target_rank, p4, p5, p6, p7, win) [access(Some((Large(origin_count), origin_datatype)), None, target_rank, win)];
    {Other, Blocks} MPI_Add_error_class MPI_Buffer_iflush MPI_Close_port MPI_Comm_flush_buffer
    MPI_Free_mem MPI_Get_hw_resource_info MPI_Remove_error_class MPI_Remove_error_code
    MPI_Remove_error_string MPI_Session_flush_buffer {Other, Local} MPI_Grequest_complete {Epoch,
    Blocks} MPI_Win_complete MPI_Win_flush_all MPI_Win_flush_local_all MPI_Win_unlock_all
    MPI_Win_wait (p0) [];
    {Other, Blocks} MPI_Add_error_code MPI_Add_error_string MPI_Buffer_attach MPI_Buffer_attach_c
    MPI_Buffer_detach MPI_Buffer_detach_c MPI_Comm_call_errhandler MPI_Comm_create_errhandler
    MPI_Comm_get_info MPI_Comm_iflush_buffer MPI_Comm_set_info MPI_Errhandler_create
    MPI_Errhandler_get MPI_Errhandler_set MPI_Open_port MPI_Session_call_errhandler
    MPI_Session_create_errhandler MPI_Session_get_errhandler MPI_Session_get_info
    MPI_Session_iflush_buffer MPI_Session_set_errhandler MPI_Win_call_errhandler
    MPI_Win_create_errhandler MPI_Win_detach MPI_Win_get_info MPI_Win_set_info {File, Blocks}
    MPI_File_call_errhandler MPI_File_create_errhandler MPI_File_delete MPI_File_get_amode
    MPI_File_get_atomicity MPI_File_get_errhandler MPI_File_get_group MPI_File_get_info
    MPI_File_get_position MPI_File_get_position_shared MPI_File_get_size MPI_File_set_errhandler
    {Send, Starts} MPI_Pready {Epoch, Blocks} MPI_Win_lock_all (p0, p1) [];
    {Collective(Op::Allgather), Blocks} MPI_Allgather (sendbuf, sendcount, sendtype, p3, recvcount, recvtype, comm) [collective(AllGather(sendbuf, Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype)), comm)];
    {Collective(Op::Allgather), Blocks} MPI_Allgather_c (sendbuf, sendcount, sendtype, p3, recvcount, recvtype, comm) [collective(AllGather(sendbuf, Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype)), comm)];
    {Collective(Op::Allgather), Prepares} MPI_Allgather_init (sendbuf, sendcount, sendtype, p3, recvcount, recvtype, comm, p7, request) [persistent_collective(AllGather(sendbuf, Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype)), comm, request)];
    {Collective(Op::Allgather), Prepares} MPI_Allgather_init_c (sendbuf, sendcount, sendtype, p3, recvcount, recvtype, comm, p7, request) [persistent_collective(AllGather(sendbuf, Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype)), comm, request)];
    {Collective(Op::Allgatherv), Blocks} MPI_Allgatherv (sendbuf, sendcount, sendtype, p3, recvcounts, p5, recvtype, comm) [collective(AllGather(sendbuf, Even(Int(sendcount), sendtype), Counted(Int(recvcounts), recvtype)), comm)];
    {Collective(Op::Allgatherv), Blocks} MPI_Allgatherv_c (sendbuf, sendcount, sendtype, p3, recvcounts, p5, recvtype, comm) [collective(AllGather(sendbuf, Even(Large(sendcount), sendtype), Counted(Large(recvcounts), recvtype)), comm)];
    {Collective(Op::Allgatherv), Prepares} MPI_Allgatherv_init (sendbuf, sendcount, sendtype, p3, recvcounts, p5, recvtype, comm, p8, request) [persistent_collective(AllGather(sendbuf, Even(Int(sendcount), sendtype), Counted(Int(recvcounts), recvtype)), comm, request)];
    {Collective(Op::Allgatherv), Prepares} MPI_Allgatherv_init_c (sendbuf, sendcount, sendtype, p3, recvcounts, p5, recvtype, comm, p8, request) [persistent_collective(AllGather(sendbuf, Even(Large(sendcount), sendtype), Counted(Large(recvcounts), recvtype)), comm, request)];
    {Other, Blocks} MPI_Alloc_mem MPI_Comm_attach_buffer MPI_Comm_attach_buffer_c
    MPI_Comm_detach_buffer MPI_Comm_detach_buffer_c MPI_Lookup_name MPI_Publish_name
    MPI_Session_attach_buffer MPI_Session_attach_buffer_c MPI_Session_detach_buffer
    MPI_Session_detach_buffer_c MPI_Session_get_num_psets MPI_Session_get_pset_info
    MPI_Unpublish_name MPI_Win_attach {File, Blocks} MPI_File_get_byte_offset
    MPI_File_get_type_extent MPI_File_get_type_extent_c MPI_File_seek {Send, Starts} MPI_Pready_list
    MPI_Pready_range {Epoch, Blocks} MPI_Win_post MPI_Win_start (p0, p1, p2) [];
    {Collective(Op::Allreduce), Blocks} MPI_Allreduce {Collective(Op::Scan), Blocks} MPI_Scan (p0, p1, count, datatype, p4, comm) [collective(AllReduce(Even(Int(count), datatype)), comm)];
    {Collective(Op::Allreduce), Blocks} MPI_Allreduce_c {Collective(Op::Scan), Blocks} MPI_Scan_c (p0, p1, count, datatype, p4, comm) [collective(AllReduce(Even(Large(count), datatype)), comm)];
    {Collective(Op::Allreduce), Prepares} MPI_Allreduce_init {Collective(Op::Scan), Prepares}
    MPI_Scan_init (p0, p1, count, datatype, p4, comm, p6, request) [persistent_collective(AllReduce(Even(Int(count), datatype)), comm, request)];
    {Collective(Op::Allreduce), Prepares} MPI_Allreduce_init_c {Collective(Op::Scan), Prepares}
    MPI_Scan_init_c (p0, p1, count, datatype, p4, comm, p6, request) [persistent_collective(AllReduce(Even(Large(count), datatype)), comm, request)];
    {Collective(Op::Alltoall), Blocks} MPI_Alltoall (sendbuf, sendcount, sendtype, p3, recvcount, recvtype, comm) [collective(AllToAll(sendbuf, Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype)), comm)];
    {Collective(Op::Alltoall), Blocks} MPI_Alltoall_c (sendbuf, sendcount, sendtype, p3, recvcount, recvtype, comm) [collective(AllToAll(sendbuf, Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype)), comm)];
    {Collective(Op::Alltoall), Prepares} MPI_Alltoall_init (sendbuf, sendcount, sendtype, p3, recvcount, recvtype, comm, p7, request) [persistent_collective(AllToAll(sendbuf, Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype)), comm, request)];
    {Collective(Op::Alltoall), Prepares} MPI_Alltoall_init_c (sendbuf, sendcount, sendtype, p3, recvcount, recvtype, comm, p7, request) [persistent_collective(AllToAll(sendbuf, Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype)), comm, request)];
    {Collective(Op::Alltoallv), Blocks} MPI_Alltoallv (sendbuf, sendcounts, p2, sendtype, p4, recvcounts, p6, recvtype, comm) [collective(AllToAll(sendbuf, Counted(Int(sendcounts), sendtype), Counted(Int(recvcounts), recvtype)), comm)];
    {Collective(Op::Alltoallv), Blocks} MPI_Alltoallv_c (sendbuf, sendcounts, p2, sendtype, p4, recvcounts, p6, recvtype, comm) [collective(AllToAll(sendbuf, Counted(Large(sendcounts), sendtype), Counted(Large(recvcounts), recvtype)), comm)];
    {Collective(Op::Alltoallv), Prepares} MPI_Alltoallv_init (sendbuf, sendcounts, p2, sendtype, p4, recvcounts, p6, recvtype, comm, p9, request) [persistent_collective(AllToAll(sendbuf, Counted(Int(sendcounts), sendtype), Counted(Int(recvcounts), recvtype)), comm, request)];
    {Collective(Op::Alltoallv), Prepares} MPI_Alltoallv_init_c (sendbuf, sendcounts, p2, sendtype, p4, recvcounts, p6, recvtype, comm, p9, request) [persistent_collective(AllToAll(sendbuf, Counted(Large(sendcounts), sendtype), Counted(Large(recvcounts), recvtype)), comm, request)];
    {Collective(Op::Alltoallw), Blocks} MPI_Alltoallw (sendbuf, sendcounts, p2, sendtypes, p4, recvcounts, p6, recvtypes, comm) [collective(AllToAll(sendbuf, Typed(Int(sendcounts), sendtypes), Typed(Int(recvcounts), recvtypes)), comm)];
    {Collective(Op::Alltoallw), Blocks} MPI_Alltoallw_c (sendbuf, sendcounts, p2, sendtypes, p4, recvcounts, p6, recvtypes, comm) [collective(AllToAll(sendbuf, Typed(Large(sendcounts), sendtypes), Typed(Large(recvcounts), recvtypes)), comm)];
    {Collective(Op::Alltoallw), Prepares} MPI_Alltoallw_init (sendbuf, sendcounts, p2, sendtypes, p4, recvcounts, p6, recvtypes, comm, p9, request) [persistent_collective(AllToAll(sendbuf, Typed(Int(sendcounts), sendtypes), Typed(Int(recvcounts), recvtypes)), comm, request)];
    {Collective(Op::Alltoallw), Prepares} MPI_Alltoallw_init_c (sendbuf, sendcounts, p2, sendtypes, p4, recvcounts, p6, recvtypes, comm, p9, request) [persistent_collective(AllToAll(sendbuf, Typed(Large(sendcounts), sendtypes), Typed(Large(recvcounts), recvtypes)), comm, request)];
    {Collective(Op::Barrier), Blocks} MPI_Barrier (comm) [collective(Meeting, comm)];
    {Collective(Op::Barrier), Prepares} MPI_Barrier_init (comm, p1, request) [persistent_collective(Meeting, comm, request)];
    {Collective(Op::Bcast), Blocks} MPI_Bcast (p0, count, datatype, root, comm) [collective(Broadcast(Even(Int(count), datatype), root), comm)];
    {Collective(Op::Bcast), Blocks} MPI_Bcast_c (p0, count, datatype, root, comm) [collective(Broadcast(Even(Large(count), datatype), root), comm)];
    {Collective(Op::Bcast), Prepares} MPI_Bcast_init (p0, count, datatype, root, comm, p5, request) [persistent_collective(Broadcast(Even(Int(count), datatype), root), comm, request)];
    {Collective(Op::Bcast), Prepares} MPI_Bcast_init_c (p0, count, datatype, root, comm, p5, request) [persistent_collective(Broadcast(Even(Large(count), datatype), root), comm, request)];
    {Send, Starts} MPI_Bsend {Send, Blocks} MPI_Rsend MPI_Send MPI_Ssend (p0, count, datatype, dest, tag, comm) [send(Int(count), datatype, dest, tag, comm)];
    {Send, Starts} MPI_Bsend_c {Send, Blocks} MPI_Rsend_c MPI_Send_c MPI_Ssend_c (p0, count, datatype, dest, tag, comm) [send(Large(count), datatype, dest, tag, comm)];
    {Send, Prepares} MPI_Bsend_init MPI_Rsend_init MPI_Send_init MPI_Ssend_init (p0, count, datatype, dest, tag, comm, request) [persistent_send(Int(count), datatype, dest, tag, comm, request)];
    {Send, Prepares} MPI_Bsend_init_c MPI_Rsend_init_c MPI_Send_init_c MPI_Ssend_init_c (p0, count, datatype, dest, tag, comm, request) [persistent_send(Large(count), datatype, dest, tag, comm, request)];
    {Other, Blocks} MPI_Buffer_flush {Finalize, Blocks} MPI_Finalize () [];
    {Other, Local} MPI_Cancel (request) [cancel(request)];
    {Collective(Op::CreateHandle), Blocks} MPI_Cart_create (comm_old, p1, p2, p3, p4, comm_cart) [collective(Meeting, comm_old), derive(comm_old, Word(0), comm_cart)];
    {Collective(Op::CreateHandle), Blocks} MPI_Cart_sub MPI_Comm_create (comm, p1, newcomm) [collective(Meeting, comm), derive(comm, Word(0), newcomm)];
    {Collective(Op::CreateHandle), Blocks} MPI_Comm_accept MPI_Comm_connect (p0, p1, p2, comm, newcomm) [collective(Meeting, comm), connect(Word(0), newcomm)];
    {Other, Blocks} MPI_Comm_create_from_group (p0, stringtag, p2, p3, newcomm) [from_groups(stringtag, newcomm)];
    {Other, Blocks} MPI_Comm_create_group (comm, p1, tag, newcomm) [derive(comm, tag, newcomm)];
    {Other, Blocks} MPI_Comm_disconnect MPI_Comm_free (comm) [free_communicator(comm)];
    {Collective(Op::CreateHandle), Blocks} MPI_Comm_dup (comm, newcomm) [collective(Meeting, comm), duplicate(comm, newcomm)];
    {Collective(Op::CreateHandle), Blocks} MPI_Comm_dup_with_info (comm, p1, newcomm) [collective(Meeting, comm), duplicate(comm, newcomm)];
    {Other, Blocks} MPI_Comm_get_parent (parent) [meet_parents(parent)];
    {Collective(Op::CreateHandle), Starts} MPI_Comm_idup (comm, newcomm, request) [collective(Meeting, comm), pending(request), duplicate(comm, newcomm)];
    {Collective(Op::CreateHandle), Starts} MPI_Comm_idup_with_info (comm, p1, newcomm, request) [collective(Meeting, comm), pending(request), duplicate(comm, newcomm)];
    {Other, Blocks} MPI_Comm_join (p0, intercomm) [connect(Word(0), intercomm)];
    {Collective(Op::CreateHandle), Blocks} MPI_Comm_spawn (command, argv, maxprocs, p3, root, comm, intercomm, p7) [collective(Meeting, comm), spawn(&mut command, &mut argv, maxprocs, root, comm, intercomm)];
    {Collective(Op::CreateHandle), Blocks} MPI_Comm_spawn_multiple (count, commands, argv, maxprocs, p4, root, comm, intercomm, p8) [collective(Meeting, comm), spawn_multiple(count, &mut commands, &mut argv, maxprocs, root, comm, intercomm)];
    {Collective(Op::Split), Blocks} MPI_Comm_split (comm, p1, p2, newcomm) [collective(Meeting, comm), derive(comm, Word(0), newcomm)];
    {Collective(Op::CreateHandle), Blocks} MPI_Comm_split_type (comm, p1, p2, p3, newcomm) [collective(Meeting, comm), derive(comm, Word(0), newcomm)];
    {OneSided, Starts} MPI_Compare_and_swap (p0, p1, p2, datatype, target_rank, p5, win) [access(Some((Int(Word(1)), datatype)), Some((Int(Word(1)), datatype)), target_rank, win)];
    {Collective(Op::CreateHandle), Blocks} MPI_Dist_graph_create (comm_old, p1, p2, p3, p4, p5, p6, p7, comm_dist_graph) [collective(Meeting, comm_old), derive(comm_old, Word(0), comm_dist_graph)];
    {Collective(Op::CreateHandle), Blocks} MPI_Dist_graph_create_adjacent (comm_old, p1, p2, p3, p4, p5, p6, p7, p8, comm_dist_graph) [collective(Meeting, comm_old), derive(comm_old, Word(0), comm_dist_graph)];
    {Collective(Op::Exscan), Blocks} MPI_Exscan (p0, p1, count, datatype, p4, comm) [collective(ExclusiveScan(Even(Int(count), datatype)), comm)];
    {Collective(Op::Exscan), Blocks} MPI_Exscan_c (p0, p1, count, datatype, p4, comm) [collective(ExclusiveScan(Even(Large(count), datatype)), comm)];
    {Collective(Op::Exscan), Prepares} MPI_Exscan_init (p0, p1, count, datatype, p4, comm, p6, request) [persistent_collective(ExclusiveScan(Even(Int(count), datatype)), comm, request)];
    {Collective(Op::Exscan), Prepares} MPI_Exscan_init_c (p0, p1, count, datatype, p4, comm, p6, request) [persistent_collective(ExclusiveScan(Even(Large(count), datatype)), comm, request)];
    {OneSided, Starts} MPI_Fetch_and_op (p0, p1, datatype, target_rank, p4, op, win) [update((Int(Word(1)), datatype), (Int(Word(1)), datatype), op, target_rank, win)];
    {File, Blocks} MPI_File_close (fh) [close_file(fh)];
    {File, Blocks} MPI_File_get_view {File, Starts} MPI_File_read_at_all_begin
    MPI_File_read_at_all_begin_c MPI_File_write_at_all_begin MPI_File_write_at_all_begin_c {Other,
    Local} MPI_Grequest_start {Other, Blocks} MPI_Register_datarep MPI_Register_datarep_c
    MPI_Session_get_nth_pset (p0, p1, p2, p3, p4) [];
    {File, Starts} MPI_File_iread MPI_File_iread_c MPI_File_iread_all MPI_File_iread_all_c
    MPI_File_iread_shared MPI_File_iread_shared_c (p0, p1, p2, p3, request) [file_request(In, request)];
    {File, Starts} MPI_File_iread_at MPI_File_iread_at_c MPI_File_iread_at_all
    MPI_File_iread_at_all_c (p0, p1, p2, p3, p4, request) [file_request(In, request)];
    {File, Starts} MPI_File_iwrite MPI_File_iwrite_c MPI_File_iwrite_all MPI_File_iwrite_all_c
    MPI_File_iwrite_shared MPI_File_iwrite_shared_c (p0, p1, p2, p3, request) [file_request(Out, request)];
    {File, Starts} MPI_File_iwrite_at MPI_File_iwrite_at_c MPI_File_iwrite_at_all
    MPI_File_iwrite_at_all_c (p0, p1, p2, p3, p4, request) [file_request(Out, request)];
    {File, Blocks} MPI_File_open (comm, p1, p2, p3, fh) [collective(Meeting, comm), open_file(comm, fh)];
    {File, Blocks} MPI_File_preallocate MPI_File_set_atomicity MPI_File_set_info MPI_File_set_size (fh, p1) [meet_at_file(fh)];
    {File, Blocks} MPI_File_read MPI_File_read_c MPI_File_read_shared MPI_File_read_shared_c (p0, p1, p2, p3, status) [file_data(In, &mut status)];
    {File, Blocks} MPI_File_read_all MPI_File_read_all_c MPI_File_read_ordered
    MPI_File_read_ordered_c (fh, p1, p2, p3, status) [meet_at_file(fh), file_data(In, &mut status)];
    {File, Starts} MPI_File_read_all_begin MPI_File_read_all_begin_c MPI_File_read_ordered_begin
    MPI_File_read_ordered_begin_c MPI_File_write_all_begin MPI_File_write_all_begin_c
    MPI_File_write_ordered_begin MPI_File_write_ordered_begin_c (p0, p1, p2, p3) [];
    {File, Blocks} MPI_File_read_all_end MPI_File_read_at_all_end MPI_File_read_ordered_end (p0, p1, status) [split_file_data(In, &mut status)];
    {File, Blocks} MPI_File_read_at MPI_File_read_at_c (p0, p1, p2, p3, p4, status) [file_data(In, &mut status)];
    {File, Blocks} MPI_File_read_at_all MPI_File_read_at_all_c (fh, p1, p2, p3, p4, status) [meet_at_file(fh), file_data(In, &mut status)];
    {File, Blocks} MPI_File_seek_shared (fh, p1, p2) [meet_at_file(fh)];
    {File, Blocks} MPI_File_set_view (fh, p1, p2, p3, p4, p5) [meet_at_file(fh)];
    {File, Blocks} MPI_File_sync (fh) [meet_at_file(fh)];
    {File, Blocks} MPI_File_write MPI_File_write_c MPI_File_write_shared MPI_File_write_shared_c (p0, p1, p2, p3, status) [file_data(Out, &mut status)];
    {File, Blocks} MPI_File_write_all MPI_File_write_all_c MPI_File_write_ordered
    MPI_File_write_ordered_c (fh, p1, p2, p3, status) [meet_at_file(fh), file_data(Out, &mut status)];
    {File, Blocks} MPI_File_write_all_end MPI_File_write_at_all_end MPI_File_write_ordered_end (p0, p1, status) [split_file_data(Out, &mut status)];
    {File, Blocks} MPI_File_write_at MPI_File_write_at_c (p0, p1, p2, p3, p4, status) [file_data(Out, &mut status)];
    {File, Blocks} MPI_File_write_at_all MPI_File_write_at_all_c (fh, p1, p2, p3, p4, status) [meet_at_file(fh), file_data(Out, &mut status)];
    {Collective(Op::Gather), Blocks} MPI_Gather (p0, sendcount, sendtype, p3, recvcount, recvtype, root, comm) [collective(Gather(Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype), root), comm)];
    {Collective(Op::Gather), Blocks} MPI_Gather_c (p0, sendcount, sendtype, p3, recvcount, recvtype, root, comm) [collective(Gather(Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype), root), comm)];
    {Collective(Op::Gather), Prepares} MPI_Gather_init (p0, sendcount, sendtype, p3, recvcount, recvtype, root, comm, p8, request) [persistent_collective(Gather(Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype), root), comm, request)];
    {Collective(Op::Gather), Prepares} MPI_Gather_init_c (p0, sendcount, sendtype, p3, recvcount, recvtype, root, comm, p8, request) [persistent_collective(Gather(Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype), root), comm, request)];
    {Collective(Op::Gatherv), Blocks} MPI_Gatherv (p0, sendcount, sendtype, p3, recvcounts, p5, recvtype, root, comm) [collective(Gather(Even(Int(sendcount), sendtype), Counted(Int(recvcounts), recvtype), root), comm)];
    {Collective(Op::Gatherv), Blocks} MPI_Gatherv_c (p0, sendcount, sendtype, p3, recvcounts, p5, recvtype, root, comm) [collective(Gather(Even(Large(sendcount), sendtype), Counted(Large(recvcounts), recvtype), root), comm)];
    {Collective(Op::Gatherv), Prepares} MPI_Gatherv_init (p0, sendcount, sendtype, p3, recvcounts, p5, recvtype, root, comm, p9, request) [persistent_collective(Gather(Even(Int(sendcount), sendtype), Counted(Int(recvcounts), recvtype), root), comm, request)];
    {Collective(Op::Gatherv), Prepares} MPI_Gatherv_init_c (p0, sendcount, sendtype, p3, recvcounts, p5, recvtype, root, comm, p9, request) [persistent_collective(Gather(Even(Large(sendcount), sendtype), Counted(Large(recvcounts), recvtype), root), comm, request)];
    {OneSided, Starts} MPI_Get (p0, p1, p2, target_rank, p4, target_count, target_datatype, win) [access(None, Some((Int(target_count), target_datatype)), target_rank, win)];
    {OneSided, Starts} MPI_Get_c (p0, p1, p2, target_rank, p4, target_count, target_datatype, win) [access(None, Some((Large(target_count), target_datatype)), target_rank, win)];
    {OneSided, Starts} MPI_Get_accumulate (p0, origin_count, origin_datatype, p3, p4, p5, target_rank, p7, target_count, target_datatype, op, win) [update((Int(origin_count), origin_datatype), (Int(target_count), target_datatype), op, target_rank, win)];
    {OneSided, Starts} MPI_Get_accumulate_c (p0, origin_count, origin_datatype, p3, p4, p5, target_rank, p7, target_count, target_datatype, op, win) [update((Large(origin_count), origin_datatype), (Large(target_count), target_datatype), op, target_rank, win)];
    {Collective(Op::CreateHandle), Blocks} MPI_Graph_create (comm_old, p1, p2, p3, p4, comm_graph) [collective(Meeting, comm_old), derive(comm_old, Word(0), comm_graph)];
    {Collective(Op::Allgather), Starts} MPI_Iallgather (sendbuf, sendcount, sendtype, p3, recvcount, recvtype, comm, request) [collective(AllGather(sendbuf, Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype)), comm), pending(request)];
    {Collective(Op::Allgather), Starts} MPI_Iallgather_c (sendbuf, sendcount, sendtype, p3, recvcount, recvtype, comm, request) [collective(AllGather(sendbuf, Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype)), comm), pending(request)];
    {Collective(Op::Allgatherv), Starts} MPI_Iallgatherv (sendbuf, sendcount, sendtype, p3, recvcounts, p5, recvtype, comm, request) [collective(AllGather(sendbuf, Even(Int(sendcount), sendtype), Counted(Int(recvcounts), recvtype)), comm), pending(request)];
    {Collective(Op::Allgatherv), Starts} MPI_Iallgatherv_c (sendbuf, sendcount, sendtype, p3, recvcounts, p5, recvtype, comm, request) [collective(AllGather(sendbuf, Even(Large(sendcount), sendtype), Counted(Large(recvcounts), recvtype)), comm), pending(request)];
    {Collective(Op::Allreduce), Starts} MPI_Iallreduce {Collective(Op::Scan), Starts} MPI_Iscan (p0, p1, count, datatype, p4, comm, request) [collective(AllReduce(Even(Int(count), datatype)), comm), pending(request)];
    {Collective(Op::Allreduce), Starts} MPI_Iallreduce_c {Collective(Op::Scan), Starts} MPI_Iscan_c (p0, p1, count, datatype, p4, comm, request) [collective(AllReduce(Even(Large(count), datatype)), comm), pending(request)];
    {Collective(Op::Alltoall), Starts} MPI_Ialltoall (sendbuf, sendcount, sendtype, p3, recvcount, recvtype, comm, request) [collective(AllToAll(sendbuf, Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype)), comm), pending(request)];
    {Collective(Op::Alltoall), Starts} MPI_Ialltoall_c (sendbuf, sendcount, sendtype, p3, recvcount, recvtype, comm, request) [collective(AllToAll(sendbuf, Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype)), comm), pending(request)];
    {Collective(Op::Alltoallv), Starts} MPI_Ialltoallv (sendbuf, sendcounts, p2, sendtype, p4, recvcounts, p6, recvtype, comm, request) [collective(AllToAll(sendbuf, Counted(Int(sendcounts), sendtype), Counted(Int(recvcounts), recvtype)), comm), pending(request)];
    {Collective(Op::Alltoallv), Starts} MPI_Ialltoallv_c (sendbuf, sendcounts, p2, sendtype, p4, recvcounts, p6, recvtype, comm, request) [collective(AllToAll(sendbuf, Counted(Large(sendcounts), sendtype), Counted(Large(recvcounts), recvtype)), comm), pending(request)];
    {Collective(Op::Alltoallw), Starts} MPI_Ialltoallw (sendbuf, sendcounts, p2, sendtypes, p4, recvcounts, p6, recvtypes, comm, request) [collective(AllToAll(sendbuf, Typed(Int(sendcounts), sendtypes), Typed(Int(recvcounts), recvtypes)), comm), pending(request)];
    {Collective(Op::Alltoallw), Starts} MPI_Ialltoallw_c (sendbuf, sendcounts, p2, sendtypes, p4, recvcounts, p6, recvtypes, comm, request) [collective(AllToAll(sendbuf, Typed(Large(sendcounts), sendtypes), Typed(Large(recvcounts), recvtypes)), comm), pending(request)];
    {Collective(Op::Barrier), Starts} MPI_Ibarrier (comm, request) [collective(Meeting, comm), pending(request)];
    {Collective(Op::Bcast), Starts} MPI_Ibcast (p0, count, datatype, root, comm, request) [collective(Broadcast(Even(Int(count), datatype), root), comm), pending(request)];
    {Collective(Op::Bcast), Starts} MPI_Ibcast_c (p0, count, datatype, root, comm, request) [collective(Broadcast(Even(Large(count), datatype), root), comm), pending(request)];
    {Send, Starts} MPI_Ibsend MPI_Irsend MPI_Isend MPI_Issend (p0, count, datatype, dest, tag, comm, request) [send(Int(count), datatype, dest, tag, comm), pending(request)];
    {Send, Starts} MPI_Ibsend_c MPI_Irsend_c MPI_Isend_c MPI_Issend_c (p0, count, datatype, dest, tag, comm, request) [send(Large(count), datatype, dest, tag, comm), pending(request)];
    {Collective(Op::Exscan), Starts} MPI_Iexscan (p0, p1, count, datatype, p4, comm, request) [collective(ExclusiveScan(Even(Int(count), datatype)), comm), pending(request)];
    {Collective(Op::Exscan), Starts} MPI_Iexscan_c (p0, p1, count, datatype, p4, comm, request) [collective(ExclusiveScan(Even(Large(count), datatype)), comm), pending(request)];
    {Collective(Op::Gather), Starts} MPI_Igather (p0, sendcount, sendtype, p3, recvcount, recvtype, root, comm, request) [collective(Gather(Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype), root), comm), pending(request)];
    {Collective(Op::Gather), Starts} MPI_Igather_c (p0, sendcount, sendtype, p3, recvcount, recvtype, root, comm, request) [collective(Gather(Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype), root), comm), pending(request)];
    {Collective(Op::Gatherv), Starts} MPI_Igatherv (p0, sendcount, sendtype, p3, recvcounts, p5, recvtype, root, comm, request) [collective(Gather(Even(Int(sendcount), sendtype), Counted(Int(recvcounts), recvtype), root), comm), pending(request)];
    {Collective(Op::Gatherv), Starts} MPI_Igatherv_c (p0, sendcount, sendtype, p3, recvcounts, p5, recvtype, root, comm, request) [collective(Gather(Even(Large(sendcount), sendtype), Counted(Large(recvcounts), recvtype), root), comm), pending(request)];
    {Receive, Starts} MPI_Imrecv MPI_Imrecv_c (p0, p1, p2, message, request) [resume(message), pending(request)];
    {Collective(Op::Neighbour), Starts} MPI_Ineighbor_allgather MPI_Ineighbor_alltoall (p0, sendcount, sendtype, p3, recvcount, recvtype, comm, request) [collective(Neighbours(Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype)), comm), pending(request)];
    {Collective(Op::Neighbour), Starts} MPI_Ineighbor_allgather_c MPI_Ineighbor_alltoall_c (p0, sendcount, sendtype, p3, recvcount, recvtype, comm, request) [collective(Neighbours(Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype)), comm), pending(request)];
    {Collective(Op::Neighbour), Starts} MPI_Ineighbor_allgatherv (p0, sendcount, sendtype, p3, recvcounts, p5, recvtype, comm, request) [collective(Neighbours(Even(Int(sendcount), sendtype), Counted(Int(recvcounts), recvtype)), comm), pending(request)];
    {Collective(Op::Neighbour), Starts} MPI_Ineighbor_allgatherv_c (p0, sendcount, sendtype, p3, recvcounts, p5, recvtype, comm, request) [collective(Neighbours(Even(Large(sendcount), sendtype), Counted(Large(recvcounts), recvtype)), comm), pending(request)];
    {Collective(Op::Neighbour), Starts} MPI_Ineighbor_alltoallv (p0, sendcounts, p2, sendtype, p4, recvcounts, p6, recvtype, comm, request) [collective(Neighbours(Counted(Int(sendcounts), sendtype), Counted(Int(recvcounts), recvtype)), comm), pending(request)];
    {Collective(Op::Neighbour), Starts} MPI_Ineighbor_alltoallv_c (p0, sendcounts, p2, sendtype, p4, recvcounts, p6, recvtype, comm, request) [collective(Neighbours(Counted(Large(sendcounts), sendtype), Counted(Large(recvcounts), recvtype)), comm), pending(request)];
    {Collective(Op::Neighbour), Starts} MPI_Ineighbor_alltoallw (p0, sendcounts, p2, sendtypes, p4, recvcounts, p6, recvtypes, comm, request) [collective(Neighbours(Typed(Int(sendcounts), sendtypes), Typed(Int(recvcounts), recvtypes)), comm), pending(request)];
    {Collective(Op::Neighbour), Starts} MPI_Ineighbor_alltoallw_c (p0, sendcounts, p2, sendtypes, p4, recvcounts, p6, recvtypes, comm, request) [collective(Neighbours(Typed(Large(sendcounts), sendtypes), Typed(Large(recvcounts), recvtypes)), comm), pending(request)];
    {Init, Blocks} MPI_Init (p0, p1) [world()];
    {Init, Blocks} MPI_Init_thread (p0, p1, p2, provided) [world(), thread_level(provided)];
    {Other, Blocks} MPI_Intercomm_create (p0, p1, p2, p3, tag, newintercomm) [connect(tag, newintercomm)];
    {Other, Blocks} MPI_Intercomm_create_from_groups (p0, p1, p2, p3, stringtag, p5, p6, newintercomm) [from_groups(stringtag, newintercomm)];
    {Collective(Op::CreateHandle), Blocks} MPI_Intercomm_merge (intercomm, p1, newintracomm) [collective(Meeting, intercomm), derive(intercomm, Word(0), newintracomm)];
    {Receive, Starts} MPI_Irecv MPI_Irecv_c (p0, p1, p2, source, tag, comm, request) [post(source, tag, comm), pending(request)];
    {Collective(Op::Reduce), Starts} MPI_Ireduce (p0, p1, count, datatype, p4, root, comm, request) [collective(Reduce(Even(Int(count), datatype), root), comm), pending(request)];
    {Collective(Op::Reduce), Starts} MPI_Ireduce_c (p0, p1, count, datatype, p4, root, comm, request) [collective(Reduce(Even(Large(count), datatype), root), comm), pending(request)];
    {Collective(Op::ReduceScatter), Starts} MPI_Ireduce_scatter (p0, p1, recvcounts, datatype, p4, comm, request) [collective(ReduceScatter(Counted(Int(recvcounts), datatype)), comm), pending(request)];
    {Collective(Op::ReduceScatter), Starts} MPI_Ireduce_scatter_c (p0, p1, recvcounts, datatype, p4, comm, request) [collective(ReduceScatter(Counted(Large(recvcounts), datatype)), comm), pending(request)];
    {Collective(Op::ReduceScatterBlock), Starts} MPI_Ireduce_scatter_block (p0, p1, recvcount, datatype, p4, comm, request) [collective(ReduceScatter(Even(Int(recvcount), datatype)), comm), pending(request)];
    {Collective(Op::ReduceScatterBlock), Starts} MPI_Ireduce_scatter_block_c (p0, p1, recvcount, datatype, p4, comm, request) [collective(ReduceScatter(Even(Large(recvcount), datatype)), comm), pending(request)];
    {Collective(Op::Scatter), Starts} MPI_Iscatter (p0, sendcount, sendtype, p3, recvcount, recvtype, root, comm, request) [collective(Scatter(Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype), root), comm), pending(request)];
    {Collective(Op::Scatter), Starts} MPI_Iscatter_c (p0, sendcount, sendtype, p3, recvcount, recvtype, root, comm, request) [collective(Scatter(Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype), root), comm), pending(request)];
    {Collective(Op::Scatterv), Starts} MPI_Iscatterv (p0, sendcounts, p2, sendtype, p4, recvcount, recvtype, root, comm, request) [collective(Scatter(Counted(Int(sendcounts), sendtype), Even(Int(recvcount), recvtype), root), comm), pending(request)];
    {Collective(Op::Scatterv), Starts} MPI_Iscatterv_c (p0, sendcounts, p2, sendtype, p4, recvcount, recvtype, root, comm, request) [collective(Scatter(Counted(Large(sendcounts), sendtype), Even(Large(recvcount), recvtype), root), comm), pending(request)];
    {SendReceive, Starts} MPI_Isendrecv (p0, sendcount, sendtype, dest, sendtag, p5, recvcount, recvtype, source, recvtag, comm, request) [send(Int(sendcount), sendtype, dest, sendtag, comm), post(source, recvtag, comm), room(Int(recvcount), recvtype, source, recvtag), pending(request)];
    {SendReceive, Starts} MPI_Isendrecv_c (p0, sendcount, sendtype, dest, sendtag, p5, recvcount, recvtype, source, recvtag, comm, request) [send(Large(sendcount), sendtype, dest, sendtag, comm), post(source, recvtag, comm), room(Large(recvcount), recvtype, source, recvtag), pending(request)];
    {SendReceive, Starts} MPI_Isendrecv_replace (p0, count, datatype, dest, sendtag, source, recvtag, comm, request) [send(Int(count), datatype, dest, sendtag, comm), post(source, recvtag, comm), room(Int(count), datatype, source, recvtag), pending(request)];
    {SendReceive, Starts} MPI_Isendrecv_replace_c (p0, count, datatype, dest, sendtag, source, recvtag, comm, request) [send(Large(count), datatype, dest, sendtag, comm), post(source, recvtag, comm), room(Large(count), datatype, source, recvtag), pending(request)];
    {Probe, Blocks} MPI_Mprobe (source, tag, comm, message, status) [seek(source, tag, comm), matched(ALWAYS, comm, message, &mut status)];
    {Receive, Blocks} MPI_Mrecv MPI_Mrecv_c (p0, p1, p2, message, status) [resume(message), arrival(&mut status)];
    {Collective(Op::Neighbour), Blocks} MPI_Neighbor_allgather MPI_Neighbor_alltoall (p0, sendcount, sendtype, p3, recvcount, recvtype, comm) [collective(Neighbours(Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype)), comm)];
    {Collective(Op::Neighbour), Blocks} MPI_Neighbor_allgather_c MPI_Neighbor_alltoall_c (p0, sendcount, sendtype, p3, recvcount, recvtype, comm) [collective(Neighbours(Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype)), comm)];
    {Collective(Op::Neighbour), Prepares} MPI_Neighbor_allgather_init MPI_Neighbor_alltoall_init (p0, sendcount, sendtype, p3, recvcount, recvtype, comm, p7, request) [persistent_collective(Neighbours(Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype)), comm, request)];
    {Collective(Op::Neighbour), Prepares} MPI_Neighbor_allgather_init_c MPI_Neighbor_alltoall_init_c (p0, sendcount, sendtype, p3, recvcount, recvtype, comm, p7, request) [persistent_collective(Neighbours(Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype)), comm, request)];
    {Collective(Op::Neighbour), Blocks} MPI_Neighbor_allgatherv (p0, sendcount, sendtype, p3, recvcounts, p5, recvtype, comm) [collective(Neighbours(Even(Int(sendcount), sendtype), Counted(Int(recvcounts), recvtype)), comm)];
    {Collective(Op::Neighbour), Blocks} MPI_Neighbor_allgatherv_c (p0, sendcount, sendtype, p3, recvcounts, p5, recvtype, comm) [collective(Neighbours(Even(Large(sendcount), sendtype), Counted(Large(recvcounts), recvtype)), comm)];
    {Collective(Op::Neighbour), Prepares} MPI_Neighbor_allgatherv_init (p0, sendcount, sendtype, p3, recvcounts, p5, recvtype, comm, p8, request) [persistent_collective(Neighbours(Even(Int(sendcount), sendtype), Counted(Int(recvcounts), recvtype)), comm, request)];
    {Collective(Op::Neighbour), Prepares} MPI_Neighbor_allgatherv_init_c (p0, sendcount, sendtype, p3, recvcounts, p5, recvtype, comm, p8, request) [persistent_collective(Neighbours(Even(Large(sendcount), sendtype), Counted(Large(recvcounts), recvtype)), comm, request)];
    {Collective(Op::Neighbour), Blocks} MPI_Neighbor_alltoallv (p0, sendcounts, p2, sendtype, p4, recvcounts, p6, recvtype, comm) [collective(Neighbours(Counted(Int(sendcounts), sendtype), Counted(Int(recvcounts), recvtype)), comm)];
    {Collective(Op::Neighbour), Blocks} MPI_Neighbor_alltoallv_c (p0, sendcounts, p2, sendtype, p4, recvcounts, p6, recvtype, comm) [collective(Neighbours(Counted(Large(sendcounts), sendtype), Counted(Large(recvcounts), recvtype)), comm)];
    {Collective(Op::Neighbour), Prepares} MPI_Neighbor_alltoallv_init (p0, sendcounts, p2, sendtype, p4, recvcounts, p6, recvtype, comm, p9, request) [persistent_collective(Neighbours(Counted(Int(sendcounts), sendtype), Counted(Int(recvcounts), recvtype)), comm, request)];
    {Collective(Op::Neighbour), Prepares} MPI_Neighbor_alltoallv_init_c (p0, sendcounts, p2, sendtype, p4, recvcounts, p6, recvtype, comm, p9, request) [persistent_collective(Neighbours(Counted(Large(sendcounts), sendtype), Counted(Large(recvcounts), recvtype)), comm, request)];
    {Collective(Op::Neighbour), Blocks} MPI_Neighbor_alltoallw (p0, sendcounts, p2, sendtypes, p4, recvcounts, p6, recvtypes, comm) [collective(Neighbours(Typed(Int(sendcounts), sendtypes), Typed(Int(recvcounts), recvtypes)), comm)];
    {Collective(Op::Neighbour), Blocks} MPI_Neighbor_alltoallw_c (p0, sendcounts, p2, sendtypes, p4, recvcounts, p6, recvtypes, comm) [collective(Neighbours(Typed(Large(sendcounts), sendtypes), Typed(Large(recvcounts), recvtypes)), comm)];
    {Collective(Op::Neighbour), Prepares} MPI_Neighbor_alltoallw_init (p0, sendcounts, p2, sendtypes, p4, recvcounts, p6, recvtypes, comm, p9, request) [persistent_collective(Neighbours(Typed(Int(sendcounts), sendtypes), Typed(Int(recvcounts), recvtypes)), comm, request)];
    {Collective(Op::Neighbour), Prepares} MPI_Neighbor_alltoallw_init_c (p0, sendcounts, p2, sendtypes, p4, recvcounts, p6, recvtypes, comm, p9, request) [persistent_collective(Neighbours(Typed(Large(sendcounts), sendtypes), Typed(Large(recvcounts), recvtypes)), comm, request)];
    {Receive, Prepares} MPI_Precv_init (p0, partitions, count, datatype, source, tag, comm, p7, request) [partitioned(In, partitions, Large(count), datatype, source, tag, comm, request)];
    {Probe, Blocks} MPI_Probe (source, tag, comm, status) [seek(source, tag, comm), found(ALWAYS, comm, &mut status)];
    {Send, Prepares} MPI_Psend_init (p0, partitions, count, datatype, dest, tag, comm, p7, request) [partitioned(Out, partitions, Large(count), datatype, dest, tag, comm, request)];
    {OneSided, Starts} MPI_Put (p0, origin_count, origin_datatype, target_rank, p4, p5, p6, win) [access(Some((Int(origin_count), origin_datatype)), None, target_rank, win)];
    {OneSided, Starts} MPI_Put_c (p0, origin_count, origin_datatype, target_rank, p4, p5, p6, win) [access(Some((Large(origin_count), origin_datatype)), None, target_rank, win)];
    {Other, Local} MPI_Query_thread (provided) [thread_level(provided)];
    {OneSided, Starts} MPI_Raccumulate (p0, origin_count, origin_datatype, target_rank, p4, p5, p6, p7, win, p9) [access(Some((Int(origin_count), origin_datatype)), None, target_rank, win)];
    {OneSided, Starts} MPI_Raccumulate_c (p0, origin_count, origin_datatype, target_rank, p4, p5, p6, p7, win, p9) [access(Some((Large(origin_count), origin_datatype)), None, target_rank, win)];
    {Receive, Blocks} MPI_Recv MPI_Recv_c (p0, p1, p2, source, tag, comm, status) [post(source, tag, comm), arrival(&mut status)];
    {Receive, Prepares} MPI_Recv_init MPI_Recv_init_c (p0, p1, p2, source, tag, comm, request) [persistent_receive(source, tag, comm, request)];
    {Collective(Op::Reduce), Blocks} MPI_Reduce (p0, p1, count, datatype, p4, root, comm) [collective(Reduce(Even(Int(count), datatype), root), comm)];
    {Collective(Op::Reduce), Blocks} MPI_Reduce_c (p0, p1, count, datatype, p4, root, comm) [collective(Reduce(Even(Large(count), datatype), root), comm)];
    {Collective(Op::Reduce), Prepares} MPI_Reduce_init (p0, p1, count, datatype, p4, root, comm, p7, request) [persistent_collective(Reduce(Even(Int(count), datatype), root), comm, request)];
    {Collective(Op::Reduce), Prepares} MPI_Reduce_init_c (p0, p1, count, datatype, p4, root, comm, p7, request) [persistent_collective(Reduce(Even(Large(count), datatype), root), comm, request)];
    {Collective(Op::ReduceScatter), Blocks} MPI_Reduce_scatter (p0, p1, recvcounts, datatype, p4, comm) [collective(ReduceScatter(Counted(Int(recvcounts), datatype)), comm)];
    {Collective(Op::ReduceScatter), Blocks} MPI_Reduce_scatter_c (p0, p1, recvcounts, datatype, p4, comm) [collective(ReduceScatter(Counted(Large(recvcounts), datatype)), comm)];
    {Collective(Op::ReduceScatterBlock), Blocks} MPI_Reduce_scatter_block (p0, p1, recvcount, datatype, p4, comm) [collective(ReduceScatter(Even(Int(recvcount), datatype)), comm)];
    {Collective(Op::ReduceScatterBlock), Blocks} MPI_Reduce_scatter_block_c (p0, p1, recvcount, datatype, p4, comm) [collective(ReduceScatter(Even(Large(recvcount), datatype)), comm)];
    {Collective(Op::ReduceScatterBlock), Prepares} MPI_Reduce_scatter_block_init (p0, p1, recvcount, datatype, p4, comm, p6, request) [persistent_collective(ReduceScatter(Even(Int(recvcount), datatype)), comm, request)];
    {Collective(Op::ReduceScatterBlock), Prepares} MPI_Reduce_scatter_block_init_c (p0, p1, recvcount, datatype, p4, comm, p6, request) [persistent_collective(ReduceScatter(Even(Large(recvcount), datatype)), comm, request)];
    {Collective(Op::ReduceScatter), Prepares} MPI_Reduce_scatter_init (p0, p1, recvcounts, datatype, p4, comm, p6, request) [persistent_collective(ReduceScatter(Counted(Int(recvcounts), datatype)), comm, request)];
    {Collective(Op::ReduceScatter), Prepares} MPI_Reduce_scatter_init_c (p0, p1, recvcounts, datatype, p4, comm, p6, request) [persistent_collective(ReduceScatter(Counted(Large(recvcounts), datatype)), comm, request)];
    {Other, Local} MPI_Request_free (request) [free_request(request)];
    {OneSided, Starts} MPI_Rget (p0, p1, p2, target_rank, p4, target_count, target_datatype, win, p8) [access(None, Some((Int(target_count), target_datatype)), target_rank, win)];
    {OneSided, Starts} MPI_Rget_c (p0, p1, p2, target_rank, p4, target_count, target_datatype, win, p8) [access(None, Some((Large(target_count), target_datatype)), target_rank, win)];
    {OneSided, Starts} MPI_Rget_accumulate (p0, origin_count, origin_datatype, p3, p4, p5, target_rank, p7, target_count, target_datatype, op, win, p12) [update((Int(origin_count), origin_datatype), (Int(target_count), target_datatype), op, target_rank, win)];
    {OneSided, Starts} MPI_Rget_accumulate_c (p0, origin_count, origin_datatype, p3, p4, p5, target_rank, p7, target_count, target_datatype, op, win, p12) [update((Large(origin_count), origin_datatype), (Large(target_count), target_datatype), op, target_rank, win)];
    {OneSided, Starts} MPI_Rput (p0, origin_count, origin_datatype, target_rank, p4, p5, p6, win, p8) [access(Some((Int(origin_count), origin_datatype)), None, target_rank, win)];
    {OneSided, Starts} MPI_Rput_c (p0, origin_count, origin_datatype, target_rank, p4, p5, p6, win, p8) [access(Some((Large(origin_count), origin_datatype)), None, target_rank, win)];
    {Collective(Op::Scatter), Blocks} MPI_Scatter (p0, sendcount, sendtype, p3, recvcount, recvtype, root, comm) [collective(Scatter(Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype), root), comm)];
    {Collective(Op::Scatter), Blocks} MPI_Scatter_c (p0, sendcount, sendtype, p3, recvcount, recvtype, root, comm) [collective(Scatter(Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype), root), comm)];
    {Collective(Op::Scatter), Prepares} MPI_Scatter_init (p0, sendcount, sendtype, p3, recvcount, recvtype, root, comm, p8, request) [persistent_collective(Scatter(Even(Int(sendcount), sendtype), Even(Int(recvcount), recvtype), root), comm, request)];
    {Collective(Op::Scatter), Prepares} MPI_Scatter_init_c (p0, sendcount, sendtype, p3, recvcount, recvtype, root, comm, p8, request) [persistent_collective(Scatter(Even(Large(sendcount), sendtype), Even(Large(recvcount), recvtype), root), comm, request)];
    {Collective(Op::Scatterv), Blocks} MPI_Scatterv (p0, sendcounts, p2, sendtype, p4, recvcount, recvtype, root, comm) [collective(Scatter(Counted(Int(sendcounts), sendtype), Even(Int(recvcount), recvtype), root), comm)];
    {Collective(Op::Scatterv), Blocks} MPI_Scatterv_c (p0, sendcounts, p2, sendtype, p4, recvcount, recvtype, root, comm) [collective(Scatter(Counted(Large(sendcounts), sendtype), Even(Large(recvcount), recvtype), root), comm)];
    {Collective(Op::Scatterv), Prepares} MPI_Scatterv_init (p0, sendcounts, p2, sendtype, p4, recvcount, recvtype, root, comm, p9, request) [persistent_collective(Scatter(Counted(Int(sendcounts), sendtype), Even(Int(recvcount), recvtype), root), comm, request)];
    {Collective(Op::Scatterv), Prepares} MPI_Scatterv_init_c (p0, sendcounts, p2, sendtype, p4, recvcount, recvtype, root, comm, p9, request) [persistent_collective(Scatter(Counted(Large(sendcounts), sendtype), Even(Large(recvcount), recvtype), root), comm, request)];
    {SendReceive, Blocks} MPI_Sendrecv (p0, sendcount, sendtype, dest, sendtag, p5, p6, p7, source, recvtag, comm, status) [send(Int(sendcount), sendtype, dest, sendtag, comm), post(source, recvtag, comm), arrival(&mut status)];
    {SendReceive, Blocks} MPI_Sendrecv_c (p0, sendcount, sendtype, dest, sendtag, p5, p6, p7, source, recvtag, comm, status) [send(Large(sendcount), sendtype, dest, sendtag, comm), post(source, recvtag, comm), arrival(&mut status)];
    {SendReceive, Blocks} MPI_Sendrecv_replace (p0, count, datatype, dest, sendtag, source, recvtag, comm, status) [send(Int(count), datatype, dest, sendtag, comm), post(source, recvtag, comm), arrival(&mut status)];
    {SendReceive, Blocks} MPI_Sendrecv_replace_c (p0, count, datatype, dest, sendtag, source, recvtag, comm, status) [send(Large(count), datatype, dest, sendtag, comm), post(source, recvtag, comm), arrival(&mut status)];
    {Other, Blocks} MPI_Session_finalize (session) [close_session(session)];
    {Init, Blocks} MPI_Session_init (p0, p1, session) [open_session(session)];
    {Start, Starts} MPI_Start (request) [start(Word(1), request)];
    {Start, Starts} MPI_Startall (count, requests) [start(count, requests)];
    {CompleteAll, Blocks} MPI_Wait (request, status) [block_on(Word(1), request), complete_one(request, ALWAYS, &mut status)];
    {CompleteAll, Blocks} MPI_Waitall (count, requests, statuses) [block_on(count, requests), complete_all(count, requests, ALWAYS, &mut statuses)];
    {CompleteAny, Blocks} MPI_Waitany (count, requests, index, status) [block_on(count, requests), complete_any(count, requests, index, ALWAYS, &mut status)];
    {CompleteAny, Blocks} MPI_Waitsome (incount, requests, outcount, indices, statuses) [block_on(incount, requests), complete_some(incount, requests, outcount, indices, &mut statuses)];
    {Collective(Op::CreateHandle), Blocks} MPI_Win_allocate MPI_Win_allocate_c
    MPI_Win_allocate_shared MPI_Win_allocate_shared_c (p0, p1, p2, comm, p4, win) [collective(Meeting, comm), create_window(comm, win)];
    {Collective(Op::CreateHandle), Blocks} MPI_Win_create MPI_Win_create_c (p0, p1, p2, p3, comm, win) [collective(Meeting, comm), create_window(comm, win)];
    {Collective(Op::CreateHandle), Blocks} MPI_Win_create_dynamic (p0, comm, win) [collective(Meeting, comm), create_window(comm, win)];
    {Epoch, Blocks} MPI_Win_fence (p0, win) [fence(win)];
    {Epoch, Blocks} MPI_Win_flush MPI_Win_flush_local MPI_Win_unlock (rank, win) [access(None, None, rank, win)];
    {Other, Blocks} MPI_Win_free (win) [free_window(win)];
    {Epoch, Blocks} MPI_Win_lock (p0, rank, p2, win) [access(None, None, rank, win)];
}
} } }

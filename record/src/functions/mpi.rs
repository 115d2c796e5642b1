//! The MPI functions that rexec wraps: `NAME(C parameters) [roles];`
//!
//! A role says what some parameters mean, and is a function in the preload's `mpi` module.
//! Every MPI 3 library has all of these functions. Exporting one that a library lacks would
//! mislead programs that test for it by symbol.

/// Passes the table's rows to another macro.
#[macro_export]
macro_rules! mpi_table { ($consumer:ident) => { $consumer! {
    // Start-up and shut-down.
    MPI_Init(argc, argv) [world()];
    MPI_Init_thread(argc, argv, required, provided) [world()];
    MPI_Finalize() [];
    MPI_Abort(comm, errorcode) [];
    MPI_Get_processor_name(name, resultlen) [];
    MPI_Query_thread(provided) [];
    MPI_Is_thread_main(flag) [];

    // Point to point.
    MPI_Send(buf, count, datatype, dest, tag, comm) [send(count, datatype, dest, tag, comm)];
    MPI_Bsend(buf, count, datatype, dest, tag, comm) [send(count, datatype, dest, tag, comm)];
    MPI_Ssend(buf, count, datatype, dest, tag, comm) [send(count, datatype, dest, tag, comm)];
    MPI_Rsend(buf, count, datatype, dest, tag, comm) [send(count, datatype, dest, tag, comm)];
    MPI_Isend(buf, count, datatype, dest, tag, comm, request)
        [send(count, datatype, dest, tag, comm), pending(request)];
    MPI_Ibsend(buf, count, datatype, dest, tag, comm, request)
        [send(count, datatype, dest, tag, comm), pending(request)];
    MPI_Issend(buf, count, datatype, dest, tag, comm, request)
        [send(count, datatype, dest, tag, comm), pending(request)];
    MPI_Irsend(buf, count, datatype, dest, tag, comm, request)
        [send(count, datatype, dest, tag, comm), pending(request)];
    MPI_Recv(buf, count, datatype, source, tag, comm, status) [post(source, tag, comm), arrival(&mut status)];
    MPI_Irecv(buf, count, datatype, source, tag, comm, request) [post(source, tag, comm), pending(request)];
    MPI_Sendrecv(sendbuf, sendcount, sendtype, dest, sendtag, recvbuf, recvcount, recvtype, source, recvtag, comm, status)
        [send(sendcount, sendtype, dest, sendtag, comm), post(source, recvtag, comm), arrival(&mut status)];
    MPI_Sendrecv_replace(buf, count, datatype, dest, sendtag, source, recvtag, comm, status)
        [send(count, datatype, dest, sendtag, comm), post(source, recvtag, comm), arrival(&mut status)];
    MPI_Probe(source, tag, comm, status) [seek(source, tag, comm), found(ALWAYS, comm, &mut status)];
    MPI_Iprobe(source, tag, comm, flag, status) [found(flag, comm, &mut status)];
    MPI_Mprobe(source, tag, comm, message, status)
        [seek(source, tag, comm), matched(ALWAYS, comm, message, &mut status)];
    MPI_Improbe(source, tag, comm, flag, message, status) [matched(flag, comm, message, &mut status)];
    MPI_Mrecv(buf, count, datatype, message, status) [resume(message), arrival(&mut status)];
    MPI_Imrecv(buf, count, datatype, message, request) [resume(message), pending(request)];
    MPI_Send_init(buf, count, datatype, dest, tag, comm, request)
        [persistent_send(count, datatype, dest, tag, comm, request)];
    MPI_Bsend_init(buf, count, datatype, dest, tag, comm, request)
        [persistent_send(count, datatype, dest, tag, comm, request)];
    MPI_Ssend_init(buf, count, datatype, dest, tag, comm, request)
        [persistent_send(count, datatype, dest, tag, comm, request)];
    MPI_Rsend_init(buf, count, datatype, dest, tag, comm, request)
        [persistent_send(count, datatype, dest, tag, comm, request)];
    MPI_Recv_init(buf, count, datatype, source, tag, comm, request)
        [persistent_receive(source, tag, comm, request)];
    MPI_Start(request) [start(Word(1), request)];
    MPI_Startall(count, requests) [start(count, requests)];
    MPI_Get_count(status, datatype, count) [];
    MPI_Buffer_attach(buffer, size) [];
    MPI_Buffer_detach(buffer_addr, size) [];

    // Completion.
    MPI_Wait(request, status) [block_on(Word(1), request), complete_one(request, ALWAYS, &mut status)];
    MPI_Test(request, flag, status) [complete_one(request, flag, &mut status)];
    MPI_Waitany(count, requests, index, status)
        [block_on(count, requests), complete_any(count, requests, index, ALWAYS, &mut status)];
    MPI_Testany(count, requests, index, flag, status) [complete_any(count, requests, index, flag, &mut status)];
    MPI_Waitall(count, requests, statuses)
        [block_on(count, requests), complete_all(count, requests, ALWAYS, &mut statuses)];
    MPI_Testall(count, requests, flag, statuses) [complete_all(count, requests, flag, &mut statuses)];
    MPI_Waitsome(incount, requests, outcount, indices, statuses)
        [block_on(incount, requests), complete_some(incount, requests, outcount, indices, &mut statuses)];
    MPI_Testsome(incount, requests, outcount, indices, statuses)
        [complete_some(incount, requests, outcount, indices, &mut statuses)];
    MPI_Cancel(request) [cancel(request)];
    MPI_Request_free(request) [free_request(request)];

    // Collectives.
    MPI_Barrier(comm) [barrier(comm)];
    MPI_Ibarrier(comm, request) [barrier(comm), pending(request)];
    MPI_Bcast(buffer, count, datatype, root, comm) [broadcast(Even(count, datatype), root, comm)];
    MPI_Ibcast(buffer, count, datatype, root, comm, request)
        [broadcast(Even(count, datatype), root, comm), pending(request)];
    MPI_Reduce(sendbuf, recvbuf, count, datatype, op, root, comm) [reduce(Even(count, datatype), root, comm)];
    MPI_Ireduce(sendbuf, recvbuf, count, datatype, op, root, comm, request)
        [reduce(Even(count, datatype), root, comm), pending(request)];
    MPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm) [all_reduce(Even(count, datatype), comm)];
    MPI_Iallreduce(sendbuf, recvbuf, count, datatype, op, comm, request)
        [all_reduce(Even(count, datatype), comm), pending(request)];
    MPI_Scan(sendbuf, recvbuf, count, datatype, op, comm) [all_reduce(Even(count, datatype), comm)];
    MPI_Iscan(sendbuf, recvbuf, count, datatype, op, comm, request)
        [all_reduce(Even(count, datatype), comm), pending(request)];
    MPI_Exscan(sendbuf, recvbuf, count, datatype, op, comm) [exclusive_scan(Even(count, datatype), comm)];
    MPI_Iexscan(sendbuf, recvbuf, count, datatype, op, comm, request)
        [exclusive_scan(Even(count, datatype), comm), pending(request)];
    MPI_Reduce_scatter(sendbuf, recvbuf, recvcounts, datatype, op, comm)
        [reduce_scatter(Counted(recvcounts, datatype), comm)];
    MPI_Ireduce_scatter(sendbuf, recvbuf, recvcounts, datatype, op, comm, request)
        [reduce_scatter(Counted(recvcounts, datatype), comm), pending(request)];
    MPI_Reduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm)
        [reduce_scatter(Even(recvcount, datatype), comm)];
    MPI_Ireduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm, request)
        [reduce_scatter(Even(recvcount, datatype), comm), pending(request)];
    MPI_Gather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm)
        [gather(Even(sendcount, sendtype), Even(recvcount, recvtype), root, comm)];
    MPI_Igather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm, request)
        [gather(Even(sendcount, sendtype), Even(recvcount, recvtype), root, comm), pending(request)];
    MPI_Gatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, root, comm)
        [gather(Even(sendcount, sendtype), Counted(recvcounts, recvtype), root, comm)];
    MPI_Igatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, root, comm, request)
        [gather(Even(sendcount, sendtype), Counted(recvcounts, recvtype), root, comm), pending(request)];
    MPI_Scatter(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm)
        [scatter(Even(sendcount, sendtype), Even(recvcount, recvtype), root, comm)];
    MPI_Iscatter(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm, request)
        [scatter(Even(sendcount, sendtype), Even(recvcount, recvtype), root, comm), pending(request)];
    MPI_Scatterv(sendbuf, sendcounts, displs, sendtype, recvbuf, recvcount, recvtype, root, comm)
        [scatter(Counted(sendcounts, sendtype), Even(recvcount, recvtype), root, comm)];
    MPI_Iscatterv(sendbuf, sendcounts, displs, sendtype, recvbuf, recvcount, recvtype, root, comm, request)
        [scatter(Counted(sendcounts, sendtype), Even(recvcount, recvtype), root, comm), pending(request)];
    MPI_Allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm)
        [all_gather(sendbuf, Even(sendcount, sendtype), Even(recvcount, recvtype), comm)];
    MPI_Iallgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm, request)
        [all_gather(sendbuf, Even(sendcount, sendtype), Even(recvcount, recvtype), comm), pending(request)];
    MPI_Allgatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, comm)
        [all_gather(sendbuf, Even(sendcount, sendtype), Counted(recvcounts, recvtype), comm)];
    MPI_Iallgatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, comm, request)
        [all_gather(sendbuf, Even(sendcount, sendtype), Counted(recvcounts, recvtype), comm), pending(request)];
    MPI_Alltoall(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm)
        [all_to_all(sendbuf, Even(sendcount, sendtype), Even(recvcount, recvtype), comm)];
    MPI_Ialltoall(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm, request)
        [all_to_all(sendbuf, Even(sendcount, sendtype), Even(recvcount, recvtype), comm), pending(request)];
    MPI_Alltoallv(sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts, rdispls, recvtype, comm)
        [all_to_all(sendbuf, Counted(sendcounts, sendtype), Counted(recvcounts, recvtype), comm)];
    MPI_Ialltoallv(sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts, rdispls, recvtype, comm, request)
        [all_to_all(sendbuf, Counted(sendcounts, sendtype), Counted(recvcounts, recvtype), comm), pending(request)];
    MPI_Alltoallw(sendbuf, sendcounts, sdispls, sendtypes, recvbuf, recvcounts, rdispls, recvtypes, comm)
        [all_to_all(sendbuf, Typed(sendcounts, sendtypes), Typed(recvcounts, recvtypes), comm)];
    MPI_Ialltoallw(sendbuf, sendcounts, sdispls, sendtypes, recvbuf, recvcounts, rdispls, recvtypes, comm, request)
        [all_to_all(sendbuf, Typed(sendcounts, sendtypes), Typed(recvcounts, recvtypes), comm), pending(request)];

    // Communicators.
    MPI_Comm_rank(comm, rank) [];
    MPI_Comm_size(comm, size) [];
    MPI_Comm_dup(comm, newcomm) [duplicate(comm, newcomm)];
    MPI_Comm_dup_with_info(comm, info, newcomm) [duplicate(comm, newcomm)];
    MPI_Comm_idup(comm, newcomm, request) [duplicate(comm, newcomm)];
    MPI_Comm_create(comm, group, newcomm) [derive(comm, Word(0), newcomm)];
    MPI_Comm_split(comm, color, key, newcomm) [derive(comm, Word(0), newcomm)];
    MPI_Comm_split_type(comm, split_type, key, info, newcomm) [derive(comm, Word(0), newcomm)];
    MPI_Cart_create(comm_old, ndims, dims, periods, reorder, comm_cart) [derive(comm_old, Word(0), comm_cart)];
    MPI_Cart_sub(comm, remain_dims, newcomm) [derive(comm, Word(0), newcomm)];
    MPI_Graph_create(comm_old, nnodes, index, edges, reorder, comm_graph) [derive(comm_old, Word(0), comm_graph)];
    MPI_Dist_graph_create(comm_old, n, sources, degrees, destinations, weights, info, reorder, comm_dist_graph)
        [derive(comm_old, Word(0), comm_dist_graph)];
    MPI_Dist_graph_create_adjacent(comm_old, indegree, sources, sourceweights, outdegree, destinations, destweights, info, reorder, comm_dist_graph)
        [derive(comm_old, Word(0), comm_dist_graph)];
    MPI_Intercomm_merge(intercomm, high, newintracomm) [derive(intercomm, Word(0), newintracomm)];
    MPI_Comm_create_group(comm, group, tag, newcomm) [derive(comm, tag, newcomm)];
    MPI_Intercomm_create(local_comm, local_leader, peer_comm, remote_leader, tag, newintercomm)
        [connect(tag, newintercomm)];
    MPI_Comm_free(comm) [free_communicator(comm)];
    MPI_Comm_disconnect(comm) [free_communicator(comm)];

    // MPI-IO is built on MPI calls, which would pass for the program's own were these not wrapped.
    MPI_File_close(fh) [];
    MPI_File_delete(filename, info) [];
    MPI_File_get_group(fh, group) [];
    MPI_File_get_position_shared(fh, offset) [];
    MPI_File_get_size(fh, size) [];
    MPI_File_get_view(fh, disp, etype, filetype, datarep) [];
    MPI_File_iread(fh, buf, count, datatype, request) [];
    MPI_File_iread_all(fh, buf, count, datatype, request) [];
    MPI_File_iread_at(fh, offset, buf, count, datatype, request) [];
    MPI_File_iread_at_all(fh, offset, buf, count, datatype, request) [];
    MPI_File_iread_shared(fh, buf, count, datatype, request) [];
    MPI_File_iwrite(fh, buf, count, datatype, request) [];
    MPI_File_iwrite_all(fh, buf, count, datatype, request) [];
    MPI_File_iwrite_at(fh, offset, buf, count, datatype, request) [];
    MPI_File_iwrite_at_all(fh, offset, buf, count, datatype, request) [];
    MPI_File_iwrite_shared(fh, buf, count, datatype, request) [];
    MPI_File_open(comm, filename, amode, info, fh) [];
    MPI_File_preallocate(fh, size) [];
    MPI_File_read(fh, buf, count, datatype, status) [];
    MPI_File_read_all(fh, buf, count, datatype, status) [];
    MPI_File_read_all_begin(fh, buf, count, datatype) [];
    MPI_File_read_all_end(fh, buf, status) [];
    MPI_File_read_at(fh, offset, buf, count, datatype, status) [];
    MPI_File_read_at_all(fh, offset, buf, count, datatype, status) [];
    MPI_File_read_at_all_begin(fh, offset, buf, count, datatype) [];
    MPI_File_read_at_all_end(fh, buf, status) [];
    MPI_File_read_ordered(fh, buf, count, datatype, status) [];
    MPI_File_read_ordered_begin(fh, buf, count, datatype) [];
    MPI_File_read_ordered_end(fh, buf, status) [];
    MPI_File_read_shared(fh, buf, count, datatype, status) [];
    MPI_File_seek(fh, offset, whence) [];
    MPI_File_seek_shared(fh, offset, whence) [];
    MPI_File_set_atomicity(fh, flag) [];
    MPI_File_set_info(fh, info) [];
    MPI_File_set_size(fh, size) [];
    MPI_File_set_view(fh, disp, etype, filetype, datarep, info) [];
    MPI_File_sync(fh) [];
    MPI_File_write(fh, buf, count, datatype, status) [];
    MPI_File_write_all(fh, buf, count, datatype, status) [];
    MPI_File_write_all_begin(fh, buf, count, datatype) [];
    MPI_File_write_all_end(fh, buf, status) [];
    MPI_File_write_at(fh, offset, buf, count, datatype, status) [];
    MPI_File_write_at_all(fh, offset, buf, count, datatype, status) [];
    MPI_File_write_at_all_begin(fh, offset, buf, count, datatype) [];
    MPI_File_write_at_all_end(fh, buf, status) [];
    MPI_File_write_ordered(fh, buf, count, datatype, status) [];
    MPI_File_write_ordered_begin(fh, buf, count, datatype) [];
    MPI_File_write_ordered_end(fh, buf, status) [];
    MPI_File_write_shared(fh, buf, count, datatype, status) [];
} } }

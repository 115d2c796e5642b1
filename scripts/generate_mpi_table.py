#!/usr/bin/env python3
"""Prints record/src/sources/mpi_table.rs, from the MPI standard's own list of procedures.

The list is apis.json in PyPI's pympistandard. This script adds what it does not say: which
functions to leave alone, what each one does, and the roles that give parameters their meaning.
"""

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import distribution
from string import Template

HEADER = """\
//! Written by `scripts/generate_mpi_table.py`. Change that, not this.
//!
//! A row is `{ action, mode } NAMES ... (C parameters) [roles];`, and its functions share one
//! wrapper. A role says what some parameters mean, and is a function in the preload's MPI source.
//!
//! The `local` calls and the `polls` need not each be timed. A poll has found something if the
//! parameter after its roles is set.

/// Passes the table to another macro.
#[macro_export]
macro_rules! mpi_table { ($consumer:ident) => { $consumer! {"""

# Conversions and accessors cost less than recording them would. Programs look for the version and
# state queries by symbol, to learn whether MPI is loaded at all. MPI_T is for other tools.
LEFT_ALONE = re.compile(
    r"MPI_(T_.*|Abi_.*|Status_.*|Get_(library_)?version|Get_address|Initialized|Finalized)"
)
# These neither communicate nor wait for another rank.
LOCAL = re.compile(
    r"MPI_((Attr|Cart|Graph|Group|Info|Keyval|Op|Type)_.*|(Cartdim|Graphdims)_get|Dims_create|Address"
    r"|Dist_graph_neighbors(_count)?|Topo_test|(Pack|Unpack).*|Reduce_local|Test_cancelled"
    r"|Get_(count|elements.*|processor_name)|Is_thread_main|Err(or_class|or_string|handler_free)"
    r"|Comm_(compare|(remote_)?(group|size)|rank|test_inter)|Win_(get_group|shared_query|sync)"
    r"|(Comm|Win)_((get|set|delete)_(attr|errhandler|name)|(create|free)_keyval))"
)
POLLS = re.compile(r"MPI_(Test(any|all|some)?|Im?probe|Parrived|Win_test|Request_get_status.*)")
# MPI 3 has removed these, but libraries keep them. Each has its number of parameters.
REMOVED = {
    "MPI_Address": 2,
    "MPI_Errhandler_create": 2,
    "MPI_Errhandler_get": 2,
    "MPI_Errhandler_set": 2,
    "MPI_Type_extent": 2,
    "MPI_Type_hindexed": 5,
    "MPI_Type_hvector": 5,
    "MPI_Type_lb": 2,
    "MPI_Type_struct": 5,
    "MPI_Type_ub": 2,
}
RUST_KEYWORDS = {"type", "fn", "ref", "in", "match"}

# In a role, $name is a count or an array of counts, whose width depends on the function's form.
ONE = "Even($count, datatype)"
SENT, RECEIVED = "Even($sendcount, sendtype)", "Even($recvcount, recvtype)"
SENT_V, RECEIVED_V = "Counted($sendcounts, sendtype)", "Counted($recvcounts, recvtype)"
SENT_W, RECEIVED_W = "Typed($sendcounts, sendtypes)", "Typed($recvcounts, recvtypes)"

# Each has a blocking, a non-blocking and a persistent form.
COLLECTIVES = {
    "Barrier": "Meeting",
    "Bcast": f"Broadcast({ONE}, root)",
    "Reduce": f"Reduce({ONE}, root)",
    "Allreduce": f"AllReduce({ONE})",
    "Scan": f"AllReduce({ONE})",
    "Exscan": f"ExclusiveScan({ONE})",
    "Reduce_scatter": "ReduceScatter(Counted($recvcounts, datatype))",
    "Reduce_scatter_block": "ReduceScatter(Even($recvcount, datatype))",
    "Gather": f"Gather({SENT}, {RECEIVED}, root)",
    "Gatherv": f"Gather({SENT}, {RECEIVED_V}, root)",
    "Scatter": f"Scatter({SENT}, {RECEIVED}, root)",
    "Scatterv": f"Scatter({SENT_V}, {RECEIVED}, root)",
    "Allgather": f"AllGather(sendbuf, {SENT}, {RECEIVED})",
    "Allgatherv": f"AllGather(sendbuf, {SENT}, {RECEIVED_V})",
    "Alltoall": f"AllToAll(sendbuf, {SENT}, {RECEIVED})",
    "Alltoallv": f"AllToAll(sendbuf, {SENT_V}, {RECEIVED_V})",
    "Alltoallw": f"AllToAll(sendbuf, {SENT_W}, {RECEIVED_W})",
    "Neighbor_allgather": f"Neighbours({SENT}, {RECEIVED})",
    "Neighbor_allgatherv": f"Neighbours({SENT}, {RECEIVED_V})",
    "Neighbor_alltoall": f"Neighbours({SENT}, {RECEIVED})",
    "Neighbor_alltoallv": f"Neighbours({SENT_V}, {RECEIVED_V})",
    "Neighbor_alltoallw": f"Neighbours({SENT_W}, {RECEIVED_W})",
}

MESSAGE = "$count, datatype, dest, tag, comm"
POST, ARRIVAL, PENDING = "post(source, tag, comm)", "arrival(&mut status)", "pending(request)"
EXCHANGE = "send($sendcount, sendtype, dest, sendtag, comm), post(source, recvtag, comm)"
REPLACE = "send($count, datatype, dest, sendtag, comm), post(source, recvtag, comm)"
PARTITIONS = "partitions, Large(count), datatype"
ORIGIN, TARGET = "($origin_count, origin_datatype)", "($target_count, target_datatype)"
ELEMENT = "(Int(Word(1)), datatype)"
MEET = "collective(Meeting, comm)"


def derive(parent: str, child: str) -> str:
    return f"collective(Meeting, {parent}), derive({parent}, Word(0), {child})"


def file_roles(verb: str, direction: str) -> dict[str, str]:
    moved, meet = f"file_data({direction}, &mut status)", "meet_at_file(fh)"
    started = f"file_request({direction}, request)"
    return {
        f"File_{verb}(_at|_shared)?": moved,
        f"File_{verb}(_all|_at_all|_ordered)": f"{meet}, {moved}",
        f"File_{verb}(_all|_at_all|_ordered)_end": f"split_file_data({direction}, &mut status)",
        f"File_i{verb}(_at|_shared|_all|_at_all)?": started,
    }


# By a pattern for the function's name, without MPI_ and _c.
ROLES = {
    "Abort": "abort(errorcode)",
    "Init": "world()",
    "Init_thread": "world(), thread_level(provided)",
    "Query_thread": "thread_level(provided)",
    "Session_init": "open_session(session)",
    "Session_finalize": "close_session(session)",
    # Point to point.
    "(S|[BSR]s)end": f"send({MESSAGE})",
    "I[bsr]?send": f"send({MESSAGE}), {PENDING}",
    "Recv": f"{POST}, {ARRIVAL}",
    "Irecv": f"{POST}, {PENDING}",
    "Sendrecv": f"{EXCHANGE}, {ARRIVAL}",
    "Isendrecv": f"{EXCHANGE}, room($recvcount, recvtype, source, recvtag), {PENDING}",
    "Sendrecv_replace": f"{REPLACE}, {ARRIVAL}",
    "Isendrecv_replace": f"{REPLACE}, room($count, datatype, source, recvtag), {PENDING}",
    "Probe": "seek(source, tag, comm), found(ALWAYS, comm, &mut status)",
    "Iprobe": "found(flag, comm, &mut status)",
    "Mprobe": "seek(source, tag, comm), matched(ALWAYS, comm, message, &mut status)",
    "Improbe": "matched(flag, comm, message, &mut status)",
    "Mrecv": f"resume(message), {ARRIVAL}",
    "Imrecv": f"resume(message), {PENDING}",
    "(S|[BSR]s)end_init": f"persistent_send({MESSAGE}, request)",
    "Recv_init": "persistent_receive(source, tag, comm, request)",
    "Psend_init": f"partitioned(Out, {PARTITIONS}, dest, tag, comm, request)",
    "Precv_init": f"partitioned(In, {PARTITIONS}, source, tag, comm, request)",
    "Start": "start(Word(1), request)",
    "Startall": "start(count, requests)",
    # Completion.
    "Wait": "block_on(Word(1), request), complete_one(request, ALWAYS, &mut status)",
    "Test": "complete_one(request, flag, &mut status)",
    "Waitany": "block_on(count, requests), "
    "complete_any(count, requests, index, ALWAYS, &mut status)",
    "Testany": "complete_any(count, requests, index, flag, &mut status)",
    "Waitall": "block_on(count, requests), complete_all(count, requests, ALWAYS, &mut statuses)",
    "Testall": "complete_all(count, requests, flag, &mut statuses)",
    "Waitsome": "block_on(incount, requests), "
    "complete_some(incount, requests, outcount, indices, &mut statuses)",
    "Testsome": "complete_some(incount, requests, outcount, indices, &mut statuses)",
    "Parrived|Win_test|Request_get_status(_any|_all)?": "poll(flag)",
    "Request_get_status_some": "poll(outcount)",
    "Cancel": "cancel(request)",
    "Request_free": "free_request(request)",
    # Communicators.
    "Comm_dup(_with_info)?": f"{MEET}, duplicate(comm, newcomm)",
    "Comm_idup(_with_info)?": f"{MEET}, {PENDING}, duplicate(comm, newcomm)",
    "Comm_create|Comm_split(_type)?|Cart_sub": derive("comm", "newcomm"),
    "Cart_create": derive("comm_old", "comm_cart"),
    "Graph_create": derive("comm_old", "comm_graph"),
    "Dist_graph_create(_adjacent)?": derive("comm_old", "comm_dist_graph"),
    "Intercomm_merge": derive("intercomm", "newintracomm"),
    "Comm_create_group": "derive(comm, tag, newcomm)",
    "Intercomm_create": "connect(tag, newintercomm)",
    "Comm_create_from_group": "from_groups(stringtag, newcomm)",
    "Intercomm_create_from_groups": "from_groups(stringtag, newintercomm)",
    "Comm_accept|Comm_connect": f"{MEET}, connect(Word(0), newcomm)",
    "Comm_spawn": f"{MEET}, spawn(&mut command, &mut argv, maxprocs, root, comm, intercomm)",
    "Comm_spawn_multiple": f"{MEET}, "
    "spawn_multiple(count, &mut commands, &mut argv, maxprocs, root, comm, intercomm)",
    "Comm_join": "connect(Word(0), intercomm)",
    "Comm_get_parent": "meet_parents(parent)",
    "Comm_free|Comm_disconnect": "free_communicator(comm)",
    # One-sided.
    "Win_create(_dynamic)?|Win_allocate(_shared)?": f"{MEET}, create_window(comm, win)",
    "Win_fence": "fence(win)",
    "Win_free": "free_window(win)",
    "Win_(lock|unlock|flush|flush_local)": "access(None, None, rank, win)",
    "Put|Rput|Accumulate|Raccumulate": f"access(Some({ORIGIN}), None, target_rank, win)",
    "Get|Rget": f"access(None, Some({TARGET}), target_rank, win)",
    "(G|Rg)et_accumulate": f"update({ORIGIN}, {TARGET}, op, target_rank, win)",
    "Fetch_and_op": f"update({ELEMENT}, {ELEMENT}, op, target_rank, win)",
    "Compare_and_swap": f"access(Some({ELEMENT}), Some({ELEMENT}), target_rank, win)",
    # Files.
    "File_open": f"{MEET}, open_file(comm, fh)",
    "File_close": "close_file(fh)",
    "File_(sync|preallocate|seek_shared|set_(view|size|info|atomicity))": "meet_at_file(fh)",
    **file_roles("read", "In"),
    **file_roles("write", "Out"),
}
# Each function's `Action` and `Mode`, by the same kind of pattern. The first that matches counts.
MEANINGS = {
    "Init(_thread)?|Session_init": "Init, Blocks",
    "Finalize": "Finalize, Blocks",
    "Abort": "Abort, Blocks",
    "(S|[SR]s)end": "Send, Blocks",
    "Bsend|I[bsr]?send|Pready.*": "Send, Starts",
    "(S|[BSRP]s)end_init": "Send, Prepares",
    "(R|Mr)ecv": "Receive, Blocks",
    "Im?recv": "Receive, Starts",
    "(R|Pr)ecv_init": "Receive, Prepares",
    "Sendrecv.*": "SendReceive, Blocks",
    "Isendrecv.*": "SendReceive, Starts",
    "(P|Mp)robe": "Probe, Blocks",
    "Im?probe": "Probe, Polls",
    "Start(all)?": "Start, Starts",
    "Wait(all)?": "CompleteAll, Blocks",
    "Wait(any|some)": "CompleteAny, Blocks",
    "Test(all)?": "CompleteAll, Polls",
    "Test(any|some)": "CompleteAny, Polls",
    "Parrived|Request_get_status.*": "Other, Polls",
    "Comm_split": "Collective(Op::Split), Blocks",
    "Comm_idup.*": "Collective(Op::CreateHandle), Starts",
    "Comm_(dup.*|create|split_type|accept|connect|spawn.*)|(Cart|Graph)_create|Cart_sub"
    "|Dist_graph_create.*|Intercomm_merge|Win_(create(_dynamic)?|allocate.*)": (
        "Collective(Op::CreateHandle), Blocks"
    ),
    "(P|Rp)ut|(G|Rg)et(_accumulate)?|(A|Ra)ccumulate|Fetch_and_op|Compare_and_swap": (
        "OneSided, Starts"
    ),
    "Win_test": "Epoch, Polls",
    "Win_(fence|(un)?lock.*|flush.*|post|start|complete|wait)": "Epoch, Blocks",
    "File_(i(read|write).*|.*_begin)": "File, Starts",
    "File_.*": "File, Blocks",
    "Cancel|Request_free|Grequest_.*|Query_thread|Pcontrol": "Other, Local",
}
for blocking, pattern in COLLECTIVES.items():
    operation = "Neighbour" if "Neighbor" in blocking else blocking.title().replace("_", "")
    MEANINGS[blocking] = f"Collective(Op::{operation}), Blocks"
    MEANINGS[f"I{blocking.lower()}"] = f"Collective(Op::{operation}), Starts"
    MEANINGS[f"{blocking}_init"] = f"Collective(Op::{operation}), Prepares"
    ROLES[blocking] = f"collective({pattern}, comm)"
    ROLES[f"I{blocking.lower()}"] = f"collective({pattern}, comm), {PENDING}"
    ROLES[f"{blocking}_init"] = f"persistent_collective({pattern}, comm, request)"


@dataclass(frozen=True)
class Parameter:
    name: str
    # Wider in the large-count form.
    grows: bool
    large_only: bool


def rust_name(name: str) -> str:
    name = name.removeprefix("array_of_").lower()
    return f"{name}_" if name in RUST_KEYWORDS else name


def functions() -> Iterator[tuple[str, list[Parameter]]]:
    path = distribution("pympistandard").locate_file("pympistandard/data/apis.json")
    for function in json.loads(path.read_text()).values():
        name, attributes = function["name"], function["attributes"]
        is_callable = attributes["c_expressible"] and not attributes["callback"]
        # Only conversions, clocks and address arithmetic return anything but an error code.
        can_fail = function["return_kind"] == "ERROR_CODE" or name == "MPI_Pcontrol"
        if attributes["predefined_function"] or LEFT_ALONE.fullmatch(name):
            continue
        parameters: list[Parameter] = []
        for parameter in function["parameters"]:
            if parameter["kind"] == "VARARGS":
                # As many as travel in registers, for the next tool.
                parameters += [Parameter(f"extra_{n}", False, False) for n in range(5)]
            elif "c_parameter" not in parameter["suppress"]:
                grows = parameter["kind"].startswith("POLY")
                parameters.append(
                    Parameter(rust_name(parameter["name"]), grows, parameter["large_only"])
                )
        if is_callable and can_fail:
            yield name, parameters
    for name, count in REMOVED.items():
        yield name, [Parameter(f"p{place}", False, False) for place in range(count)]


def wrapper(name: str, parameters: list[Parameter], roles: str, large: bool) -> str:
    """A row without its names. Parameters that no role reads go by their places."""
    width = "Large" if large else "Int"
    counts = {each.name: f"{width}({each.name})" for each in parameters if each.grows}
    roles = Template(roles).substitute(counts)
    names = [each.name for each in parameters if large or not each.large_only]
    read = set(re.findall(r"\w+", roles))
    shown = ", ".join(it if it in read else f"p{place}" for place, it in enumerate(names))
    flag = [f" {it}" for it in names if it in ("flag", "outcount") and POLLS.fullmatch(name)]
    return f"({shown}) [{roles}]{''.join(flag)};"


def section(name: str, roles: str) -> str:
    if POLLS.fullmatch(name):
        return "polls"
    if name == "MPI_Pcontrol":
        return "control"
    return "local" if LOCAL.fullmatch(name) and not roles else "timed"


def meaning(name: str, roles: str) -> str:
    otherwise = "Other, Local" if section(name, roles) == "local" else "Other, Blocks"
    matches = (it for pattern, it in MEANINGS.items() if re.fullmatch(f"MPI_({pattern})", name))
    return next(matches, otherwise)


def table() -> Iterator[str]:
    unused = set(ROLES)
    sections: dict[str, dict[str, dict[str, list[str]]]] = {
        name: {} for name in ["local", "polls", "control", "timed"]
    }
    for name, parameters in sorted(functions(), key=lambda function: function[0]):
        patterns = [pattern for pattern in ROLES if re.fullmatch(f"MPI_({pattern})", name)]
        if len(patterns) > 1:
            raise SystemExit(f"{name} has several roles: {patterns}")
        unused.difference_update(patterns)
        roles = ROLES[patterns[0]] if patterns else ""
        for large in [False, True][: 1 + any(parameter.grows for parameter in parameters)]:
            row = wrapper(name, parameters, roles, large)
            by_meaning = sections[section(name, roles)].setdefault(row, {})
            by_meaning.setdefault(meaning(name, roles), []).append(name + "_c" * large)
    if unused:
        raise SystemExit(f"no function matches {sorted(unused)}")
    yield HEADER
    for title, rows in sections.items():
        yield f"{title} {{"
        for row, by_meaning in rows.items():
            groups = (f"{{{it}}} {' '.join(names)}" for it, names in by_meaning.items())
            *full, last = textwrap.wrap(" ".join(groups), 96)
            yield from (f"    {line}" for line in [*full, f"{last} {row}"])
        yield "}"
    yield "} } }"


if __name__ == "__main__":
    print("\n".join(table()))

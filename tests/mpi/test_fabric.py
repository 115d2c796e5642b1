"""libfabric's transfers, alone and under MPI."""

import socket
from pathlib import Path

import pytest
from harness import REXEC
from harness.build import build
from harness.folder import Folder, wait_until
from harness.mpis import MPICH_5
from harness.ring import RING
from harness.trace import argument
from harness.truth import assert_all_matched

# Messages between ranks then go through libfabric, and not through shared memory.
NO_SHORT_CUT = {"MPIR_CVAR_NOLOCAL": "1"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


@pytest.mark.parametrize(
    ("endpoint", "mode", "provider", "send"),
    [("msg", "msg", "tcp", "fi_send"), ("rdm", "tagged", "tcp;ofi_rxm", "fi_tsend")],
)
def test_pingpong(here, endpoint, mode, provider, send):
    port, env = free_port(), {"FI_TCP_IFACE": "lo"}
    options = ["-p", provider, "-e", endpoint, "-m", mode, "-c", "-I", 20, "-S", 70_000]
    command = ["-T", "fabric", "fi_pingpong", *options]
    server = here.start(REXEC, "-o", "server", *command, "-B", port, env=env)
    try:
        wait_until(lambda: is_listening(port) or server.poll() is not None)
        here.rexec("-o", "client", *command, "-P", port, "127.0.0.1", env=env)
        here.finish(server)
    finally:
        server.kill()

    for side in Folder(here / "server"), Folder(here / "client"):
        sent = side.profile().events[f"Fabric Bytes Sent <provider={provider}> : {send}()"]
        assert (sent.count, sent.min, sent.max) == (20, 70_000, 70_000)
        [sends] = side.query(
            f"""select {argument("provider")} as provider, {argument("bytes")}, count(*) from slice
                where name = '{send}' and provider is not null group by 1, 2"""
        )
        assert sends == [(provider, 70_000, 20)]


def test_transfers_nest_under_their_mpi_calls(here):
    here.mpirun(
        MPICH_5, 2, "-T", "fabric", "--comm-matrix", build(RING, mpi=MPICH_5), env=NO_SHORT_CUT
    )
    assert assert_all_matched(here) == 20
    under_sends, outside = here.query(
        """select count(distinct mpi.id) from slice fabric
           join slice mpi on fabric.parent_id = mpi.id
           where mpi.name = 'MPI_Send' and extract_arg(fabric.arg_set_id, 'debug.bytes') = 4
             and extract_arg(fabric.arg_set_id, 'debug.provider') like 'tcp%'""",
        """select count(*) from slice fabric
           join slice outer_call on fabric.parent_id = outer_call.id
           where fabric.category = 'fabric' and outer_call.category != 'mpi'""",
    )
    assert (under_sends, outside) == ([(20,)], [(0,)])


def test_it_is_off_by_default(here):
    here.mpirun(MPICH_5, 2, build(RING, mpi=MPICH_5), env=NO_SHORT_CUT)
    assert here.profile().calls("MPI_Send") and not here.profile().calls("fi_")

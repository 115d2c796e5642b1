"""The README's command, from end to end."""

from harness import ROOT
from harness.build import build
from harness.findings import report
from harness.mpis import OPEN_MPI
from harness.ring import CALLS, RING
from harness.trace import argument


def test_four_ranks_leave_exact_profiles_and_one_trace(here, mpi):
    # Listed by the shell that ran mpirun, which does not wait for stray processes.
    script = '"$@" 2>stderr && ls profile.*.0.0 rexec.pftrace'
    command = [*mpi.launch(4), ROOT / "target/release/rexec", "-T", "mpi,pthread"]
    result = here.run("sh", "-c", script, "sh", *command, build(RING, mpi=mpi), env=mpi.environment)
    output, *files = result.stdout.splitlines()
    assert output.startswith("40 hops round 4 ranks")
    assert files == [*(f"profile.{rank}.0.0" for rank in range(4)), "rexec.pftrace"]
    # Only the rank that has the counter works.
    lines = (here / "stderr").read_text().splitlines()
    assert len(lines) == 5 and "top finding: " in lines[3]
    # Where four ranks spin on fewer cores, that may account for all of the waiting.
    causes = {it["cause"] for it in report(here)["findings"]}
    assert causes & {"serial_code", "crowded_cores", "foreign_load"}
    for rank in range(4):
        assert here.profile(rank).calls("MPI_") == CALLS

    counts, unclosed, timers, sends, arrows = here.query(
        "select process, name, count(*) from calls where category = 'mpi' group by 1, 2",
        "select name from slice where dur < 0",
        "select count(*) from calls where category != 'message' and thread = 'main'",
        f"""select distinct process, {argument("peer")}, {argument("tag")}, {argument("bytes")}
            from calls where name = 'MPI_Send' order by 1""",
        "select sender, receiver, count(*), min(sent < arrived) from arrows group by 1, 2",
    )
    assert set(counts) == {(f"rank {r}", name, n) for r in range(4) for name, n in CALLS.items()}
    assert unclosed == []
    in_profiles = sum(sum(profile.calls().values()) - 1 for profile in here.profiles("*.0"))
    assert timers == [(in_profiles,)]
    assert sends == [(f"rank {rank}", (rank + 1) % 4, 201, 4) for rank in range(4)]
    assert arrows == [(f"rank {rank}", f"rank {(rank + 1) % 4}", 10, 1) for rank in range(4)]


def test_profiles_have_taus_names_groups_and_metadata(here):
    here.mpirun(OPEN_MPI, 2, build(RING, mpi=OPEN_MPI), env={"TAU_COMM_MATRIX": "1"})
    profile = here.profile(1)
    root, main = profile.timers[".TAU application"], profile.timers["taupreload_main"]
    assert next(iter(profile.timers)) == ".TAU application"
    assert (root.group, main.group) == ("TAU_UTILITY", "TAU_DEFAULT")
    assert profile.timers["MPI_Send()  "].group == "MPI"
    assert main.subroutines == sum(CALLS.values())
    assert sum(timer.exclusive for timer in profile.timers.values()) == root.inclusive
    assert profile.events["Message size for reduce"] == (1, 8, 8, 8, 64)
    assert profile.events["Message size sent to node 0"] == (10, 4, 4, 4, 160)
    assert profile.events["Message size received from all nodes"] == (10, 4, 4, 4, 160)
    assert next(iter(profile.metadata.items())) == ("Metric Name", "TIME")
    assert profile.metadata["Executable"].endswith("/ring_c")
    assert profile.metadata["CWD"] == str(here.path)
    span = int(profile.metadata["Ending Timestamp"]) - int(profile.metadata["Starting Timestamp"])
    assert abs(span - root.inclusive) <= 1


def test_export_writes_the_same_outputs_again(here):
    here.mpirun(OPEN_MPI, 2, build(RING, mpi=OPEN_MPI))
    here.rexec("export", "--format", "tau", "-o", "again")
    here.rexec("export", here.runs()[0].name, "--format", "Perfetto", "-o", "again/")
    for name in [*here.names("profile.*"), "rexec.pftrace"]:
        assert (here / "again" / name).read_bytes() == (here / name).read_bytes()

    here.rexec("export", "--format", "tau", "--callpath")
    path = ".TAU application => taupreload_main => MPI_Recv()  "
    assert here.profile().timers[path].calls == 10

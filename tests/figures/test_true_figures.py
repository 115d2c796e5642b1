"""The heap, failed runs, unrecorded time, coroutines, TAU's readers and secrets."""

import json
import sys

import pytest
from harness import ROOT
from harness.build import API, build
from harness.mpis import OPEN_MPI
from harness.same import warnings
from hatchet import GraphFrame


def report(here, *words):
    return json.loads(here.rexec("report", "--json", *words).stdout)


def leaked_by(here, function):
    return sum(
        size for stack, size in here.stacks("--weight", "leaked").items() if function in stack
    )


def test_any_number_of_live_blocks(here):
    here.rexec(build("figures/many_blocks.c"))
    assert [leaked_by(here, it) >> 16 for it in ["early", "late"]] == [300_000, 60_000]


@pytest.mark.parametrize("way", ["wrapped", "lazy", "namespace"])
def test_a_heap_that_is_hard_to_see(here, way):
    plugin = build("figures/plugin.c", "-shared", "-fPIC")
    command = [build("figures/opener.c"), way, plugin]
    if way == "wrapped":
        wrapper = build("figures/own_malloc.c", "-shared", "-fPIC")
        command = [build("figures/plugin.c", "-Drun=main", "-w", "-Wl,--no-as-needed", wrapper)]
    assert not warnings(here.rexec(*command, status=None))
    assert leaked_by(here, "main") == pytest.approx(100e6, rel=0.01)
    assert report(here)["memory"]["heap"]["max"] == pytest.approx(101e6, rel=0.02)


@pytest.mark.parametrize(
    ("way", "how"), [("exit", "exited with status 3"), ("abort", "called MPI_Abort")]
)
def test_a_failed_run_is_known_everywhere(here, way, how):
    program = build("figures/callbacks.c", "-w", mpi=OPEN_MPI)
    here.mpirun(OPEN_MPI, 2, "--run-name", "good", program, "finalize")
    assert how in here.mpirun(OPEN_MPI, 1, "--run-name", "bad", program, way, status=None).stderr
    found = report(here, "bad")
    assert (
        found["failure"] == f"rank 0 {how}"
        and how in found["verdict"]
        and report(here, "good")["failure"] is None
    )
    assert [line.split()[5:7] for line in here.rexec("ls").stdout.splitlines()[1:3]] == [
        ["complete", "good"],
        ["failed", "bad"],
    ]
    for runs in [("good", "bad"), ("bad", "good")]:
        assert (
            "cannot be compared" in here.rexec("diff", *runs, "--fail-above", 1000, status=3).stdout
        )


def test_a_fault_that_was_left_by_longjmp_is_no_crash(here):
    here.rexec(build("figures/jumps_out.c"), status=3)
    assert report(here)["failure"] == "rank 0 exited with status 3"


def test_a_pause_is_not_compute(here):
    here.rexec(build("figures/pausing.c", f"-I{API}"), 1, "pause")
    found = report(here)
    assert found["time"]["compute"] == pytest.approx(found["seconds"] - 0.5, abs=0.05)
    assert found["critical_path"]["seconds"] == pytest.approx(found["time"]["compute"], rel=0.01)
    assert "recording was paused for" in found["notes"][0]


@pytest.mark.alone
def test_runs_with_different_threads_are_compared_per_thread(here):
    for count in [1, 2]:
        here.rexec("--run-name", f"on-{count}", build("figures/pausing.c", f"-I{API}"), count)
    found = json.loads(here.rexec("diff", "on-1", "on-2", "--json").stdout)
    [work] = [row for row in found["functions"] if row["name"] == "work"]
    assert found["per"] == "thread" and [
        found[it]["thread_count"] for it in ["before", "after"]
    ] == [1, 2]
    assert work["after_seconds"] == pytest.approx(work["before_seconds"] / 2, rel=0.25)


@pytest.mark.parametrize("kind", ["patched", "hooked", "python"])
def test_each_coroutine_has_its_own_time(here, kind):
    source, chosen = "figures/coroutines.c", ["--instrument", "heavy,light,give_way"]
    command = {
        "patched": lambda: [*chosen, build(source)],
        "hooked": lambda: [*chosen, build(source, "-finstrument-functions")],
        "python": lambda: [
            "--python-modules",
            "__main__",
            sys.executable,
            ROOT / "tests/programs/figures/greenlets.py",
        ],
    }[kind]()
    spent = [float(it) for it in here.rexec(*command).stdout.split()]
    timers = {name.split()[0]: it for name, it in here.profile().timers.items()}
    assert [timers[name].calls for name in ["heavy", "light", "give_way"]] == [1, 1, 40]
    assert [timers[name].exclusive / 1e6 for name in ["heavy", "light"]] == pytest.approx(
        spent, abs=0.02
    )


def test_paraprofs_matrix_has_each_message_once(here):
    here.mpirun(
        OPEN_MPI, 2, "--comm-matrix", "--callpath", build(ROOT / "examples/ring_c.c", mpi=OPEN_MPI)
    )
    rows = here.profile().events.items()
    assert (
        sum(
            it.count
            for name, it in rows
            if name.startswith("Message size sent to node") and "=>" not in name
        )
        == 10
    )


def test_hatchet_draws_a_call_that_only_rank_1_makes(here, mpi):
    here.mpirun(mpi, 2, "--callpath", build("figures/callbacks.c", "-w", mpi=mpi), "rank_1")
    assert here.names("profile.*") == ["profile.0.0.0", "profile.1.0.0"]
    assert "MPI_Bcast" in GraphFrame.from_tau(str(here.path)).tree()


def test_hatchet_draws_lammps_in_every_mode(here):
    lammps = ["lmp", "-log", "none", "-in", "/usr/share/lammps/examples/melt/in.melt"]
    here.mpirun(OPEN_MPI, 2, "-io", "-memory", *lammps)
    for mode in [
        [],
        ["--callpath"],
        ["--comm-matrix"],
        ["--callsite"],
        ["-memory"],
        ["-ebs"],
        ["--ebs-unwind", "--callpath"],
    ]:
        here.rexec("export", "--format", "tau", *mode)
        assert ".TAU application" in GraphFrame.from_tau(str(here.path)).tree(), mode


def test_tiny_children_get_no_profiles(here):
    here.rexec("sh", "-c", f"uname; {build('ticks.c')} 2; date; exit 0")
    assert [it.calls().get("sem_wait") for it in here.profiles()] == [None, 2]
    assert here.names("profile.*") == ["profile.0.0.0", "profile.0.1.0"]


def write_taus(here, thread, facts, timers):
    """`timers` have their exclusive and inclusive seconds."""
    pairs = "".join(
        f"<attribute><name>{k}</name><value>{v}</value></attribute>" for k, v in facts.items()
    )
    rows = [
        f'"{name}" 1 0 {own * 1e6} {whole * 1e6} 0 GROUP="TAU_USER" '
        for name, (own, whole) in timers.items()
    ]
    head = [
        f"{len(rows)} templated_functions_MULTI_TIME",
        f"# Name Calls Subrs Excl Incl ProfileCalls # <metadata>{pairs}</metadata>",
    ]
    (here / f"profile.0.0.{thread}").write_text("\n".join([*head, *rows, "0 aggregates\n"]))


@pytest.mark.parametrize("facts", [{}, {"Ending Timestamp": 1600000010000000}])
def test_a_thread_of_taus_without_a_starting_time(here, facts):
    write_taus(here, 0, {"Starting Timestamp": 1600000000000000}, {".TAU application": (10, 10)})
    write_taus(here, 1, facts, {".TAU application": (9, 9)})
    assert report(here, ".")["seconds"] == pytest.approx(10)


@pytest.mark.parametrize(
    "barrier",
    [
        "parallelfor (barrier enter/exit) [OpenMP location: file:k.c <10, 20>]",
        "OpenMP_Sync_Region_Barrier_Implicit main [{k.c} {10, 0}]",
    ],
)
def test_taus_openmp_barriers_are_waits(here, barrier):
    for thread, wait in enumerate([0, 8, 8, 8]):
        timers = {".TAU application": (0, 10), "loop": (10 - wait, 10), barrier: (wait, wait)}
        write_taus(here, thread, {"Starting Timestamp": 1600000000000000}, timers)
    found = report(here, ".")
    assert (found["time"]["compute"], found["efficiency"]["load_balance"]) == pytest.approx(
        (16, 0.4)
    )


def test_secrets_are_in_no_output(here):
    secrets = ["--password", "hunter 2", "postgres://ann:hunter3@db/x?token=hunter4"]
    here.rexec(
        "--metadata", "api_key=hunter5:mesh=fine", "sh", "-c", "API_TOKEN=hunter6 true", *secrets
    )
    here.rexec("report", "--html", "report.html")
    assert (
        here.profile()
        .metadata["Command Line"]
        .endswith("--password *** postgres://ann:***@db/x?token=***")
    )
    texts = [path.read_bytes() for path in [here / "report.html", here / "profile.0.0.0"]]
    for path in here.path.glob("rexec.data/latest/rank.0/checkpoint.*"):
        unpack = f"tail -c +41 {path} | zstd -dc | tr -cd '[:print:]'"
        texts.append(here.run("sh", "-c", unpack).stdout.encode())
    assert b"mesh" in texts[-1] and not any(b"hunter" in text for text in texts)

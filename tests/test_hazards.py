"""What a correct program may do, and that it does the same under rexec."""

import os
import re
import shutil
from collections import Counter

import pytest
from harness import REXEC, ROOT
from harness.build import build
from harness.mpis import OPEN_MPI
from harness.same import EVERY_SOURCE, assert_same, warnings
from harness.trace import argument

SOURCES = ROOT / "tests/programs/hazards"
CASE = re.compile(r"(?m)^CASE\((\w+)(?:, (\S+))?\)")
CASES = [
    pytest.param(kind, name, int(status or 0), id=f"{kind}-{name}")
    for kind in ["signals", "threads", "surroundings", "loader", "sandbox", "exits"]
    for name, status in CASE.findall((SOURCES / f"{kind}.c").read_text())
]
ALLOCATORS = {
    "jemalloc": ("libjemalloc.so.2", ["-l:libjemalloc_pic.a"]),
    "tcmalloc": ("libtcmalloc_minimal.so.4", ["-l:libtcmalloc_minimal.a", "-lstdc++"]),
}


def cases(kind, *flags):
    # Lazy binding would need kilobytes of a small stack by itself.
    return build(f"hazards/{kind}.c", *flags, "-w", "-lm", "-Wl,-z,now")


def copy_libraries(here):
    library = build(
        "hazards/library.c", "-shared", "-fPIC", "-Wl,--enable-new-dtags,-rpath,$ORIGIN"
    )
    (here / "lib").mkdir()
    for number in range(100):
        shutil.copy(library, here / f"lib/{number}.so")


@pytest.mark.parametrize(("kind", "name", "status"), CASES)
def test_a_program_does_the_same(here, kind, name, status):
    if kind == "loader":
        copy_libraries(here)
    for options in [[], [*EVERY_SOURCE, "--sample-rate", 2000]]:
        assert_same(here, cases(kind), name, status=status, options=options)


def test_a_sandbox_ends_the_recording_with_one_warning(here):
    result = here.rexec(cases("sandbox"), "all_but_a_few_calls_fail", status=5)
    [warning] = warnings(result)
    assert "set up a sandbox" in warning
    assert int(here.profile().metadata["rexec Heap Allocations"]) < 10

    assert not warnings(here.rexec(cases("sandbox"), "support_is_only_probed"))
    assert here.profile().calls()["sem_wait"] == 7


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("threads", "a_coroutine_has_a_stack_of_two_kilobytes"),
        ("signals", "every_disposition_is_reset_by_the_system_call"),
        ("signals", "an_idle_signal_stack_has_room_for_one_signal"),
    ],
)
def test_sampling_goes_on(here, kind, name):
    here.rexec("--sample-rate", 2000, cases(kind), name)
    assert any("work" in stack for stack in here.stacks())


@pytest.mark.parametrize("clock", ["perf", "cpu"])
def test_a_large_process_forks_while_it_is_sampled(here, clock):
    options = ["--sample-rate", 1000, "--sample-clock", clock]
    assert here.rexec(*options, cases("measured"), "a_large_process_forks").stdout == "done\n"


def setuid_command(here):
    if os.getuid() != 0:
        return ["su", "--version"]
    shutil.copy("/usr/bin/id", here / "id")
    shutil.chown(here / "id", "nobody")
    (here / "id").chmod(0o4755)
    return ["./id", "--user", "--name"]


@pytest.mark.parametrize("kind", ["static", "setuid"])
def test_a_program_that_takes_no_preload_runs_with_one_line(here, kind):
    command = [build("ticks.c", "-static"), 1] if kind == "static" else setuid_command(here)
    [line] = assert_same(here, *command, options=[]).stderr.splitlines()
    assert "nothing was recorded" in line and kind in line


def test_a_script_runs_with_a_bare_library_path(here):
    (here / "empty").mkdir()
    env = {"LD_LIBRARY_PATH": str(here / "empty")}
    assert_same(here, "sh", "-c", "ls -a empty | sort; echo x | cat; uname", env=env)
    needs = here.run("readelf", "--dynamic", REXEC.with_name("librexec.so")).stdout
    everywhere = {"libc.so.6", "libgcc_s.so.1", "ld-linux-x86-64.so.2"}
    everywhere |= {"libdl.so.2", "libpthread.so.0", "librt.so.1"}
    assert set(re.findall(r"NEEDED.*\[(.*)\]", needs)) <= everywhere


def test_a_program_is_started_through_the_loader(here):
    assert_same(here, "/lib64/ld-linux-x86-64.so.2", cases("measured"), "two_threads_work")
    assert here.profile().calls()["sem_wait"] == 3


@pytest.mark.parametrize("way", ["linked", "static", "preloaded"])
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_chosen_allocator_serves(here, allocator, way):
    shared, static = ALLOCATORS[allocator]
    flags = {"linked": ["-Wl,--no-as-needed", f"-l:{shared}"], "static": static}.get(way, [])
    env = {"LD_PRELOAD": shared} if way == "preloaded" else {}
    for options in [[], EVERY_SOURCE]:
        program = cases("measured", *flags)
        assert_same(here, program, "another_allocator_serves", options=options, env=env)
        assert here.profile().calls()["pthread_create"] == 1


def test_an_mpi_error_handler_throws(here, mpi):
    result = here.mpirun(mpi, 1, build("hazards/throwing_handler.cpp", mpi=mpi))
    assert result.stdout == "caught\n"
    calls = f"""select name, depth, {argument("outcome")} from slice
                where name in ('MPI_Send', 'MPI_Barrier') order by ts"""
    assert here.query(calls) == [[("MPI_Send", 1, "unwound"), ("MPI_Barrier", 1, None)]]


@pytest.mark.large
def test_there_is_no_limit_on_threads(here):
    in_turn, at_once = 50_000, 2000
    # On a disk, so many files take a minute.
    script = """mount -t tmpfs none . && cd "$PWD" && "$@" &&
        find . -name 'profile.*' -exec grep -Eh '^"(sem_wait|pthread_join)' {} + |
        cut -d' ' -f1,2"""
    job = [REXEC, "--no-trace", cases("measured"), "threads_come_and_go", in_turn, at_once]
    result = here.run("unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *job)
    threads = in_turn + at_once
    rows = {"done": 1, '"sem_wait" 1': threads, f'"pthread_join" {threads}': 1}
    assert not warnings(result) and Counter(result.stdout.splitlines()) == rows


def sample_two_ranks(here, *before, **how):
    job = [REXEC, "-ebs", "--sample-rate", 1000, cases("measured"), "two_threads_work"]
    result = here.run(*OPEN_MPI.launch(2), *before, *job, **how)
    for rank in range(2):
        assert any(name.startswith("[SAMPLE]") for name in here.profile(rank).timers)
    return warnings(result)


def test_perf_events_need_no_locked_memory_of_the_programs(here):
    # The limit does not bind one who has this capability.
    drop = ["setpriv", "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock"] * (os.getuid() == 0)
    assert sample_two_ranks(here, *drop, "prlimit", "--memlock=0") == []


@pytest.mark.parametrize("obstacle", ["perf_events_are_denied", "perf_events_get_no_page"])
def test_without_perf_events_a_timer_samples_with_one_notice(here, obstacle):
    [notice] = sample_two_ranks(here, cases("sandbox"), obstacle)
    assert "by a CPU-time timer" in notice


def test_a_programs_files_and_folder_are_left_alone(here):
    (here / "elsewhere").mkdir()
    options = [*EVERY_SOURCE, "--sample-rate", 2000]
    case = "every_descriptor_is_reused_in_another_folder"
    assert not warnings(here.rexec(*options, cases("measured"), case))
    files = {path.name: path.read_text() for path in (here / "elsewhere").iterdir()}
    assert files == {str(number): "own" for number in range(3, 40)}
    assert [profile.calls()["sem_wait"] for profile in here.profiles()] == [1] * 9

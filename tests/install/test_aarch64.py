"""The aarch64 build, under emulation. scripts/install-aarch64.sh installs the tools."""

import re
import subprocess
from signal import SIGABRT

import pytest
from harness import ROOT
from harness.build import build, line_of
from harness.same import warnings
from harness.unwinding import check_unwinding

TARGET = ROOT / "target/aarch64"
REXEC = TARGET / "aarch64-unknown-linux-gnu/release/rexec"
QEMU = "qemu-aarch64-static"
# The CPU signs return addresses, by a method that is quick to emulate.
MACHINE = {"QEMU_LD_PREFIX": "/usr/aarch64-linux-gnu", "QEMU_CPU": "max,pauth-impdef=on"}
SIGNED = "-mbranch-protection=standard"

pytestmark = pytest.mark.builds


@pytest.fixture(scope="module", autouse=True)
def built():
    subprocess.run([ROOT / "scripts/build-aarch64.sh"], check=True)


def cross(source, *flags):
    compiler = "aarch64-linux-gnu-" + ("g++" if source.endswith(".cpp") else "gcc")
    return build(source, *flags, compiler=compiler)


def record(here, *command, options=(), env=None, **how):
    """An emulated exec leaves the emulator, so the program is given its own."""
    return here.run(QEMU, REXEC, *options, QEMU, *command, env=MACHINE | (env or {}), **how)


def with_counter(here):
    """A machine whose kernel keeps time by the Arm counter. The emulator looks here first."""
    clocks = here / "root/sys/devices/system/clocksource/clocksource0"
    clocks.mkdir(parents=True)
    (clocks / "current_clocksource").write_text("arch_sys_counter\n")
    (here / "root/lib").symlink_to(f"{MACHINE['QEMU_LD_PREFIX']}/lib")
    return {"QEMU_LD_PREFIX": str(here / "root")}


@pytest.mark.parametrize("machine", ["plain", "counter", "large pages"])
def test_every_thread_gets_its_own_exact_counts(here, machine):
    env = {"counter": with_counter(here), "large pages": {"QEMU_PAGESIZE": "65536"}}.get(machine)
    result = record(here, cross("many_threads.c"), 8, 3, env=env)
    assert warnings(result) == [] and len(here.names("profile.*")) == 25
    assert here.profile().metadata["OS Machine"] == "aarch64"
    assert here.profile().calls("pthread_") == {"pthread_create": 24, "pthread_join": 24}
    for index in range(24):
        calls = here.profile(thread=index + 1).calls()
        assert (calls["sem_wait"], calls["pthread_barrier_wait"]) == (index % 7 + 1, 1)
    [routine] = here.profile(thread=1).calls("[PTHREAD]")
    assert routine.startswith("[PTHREAD] worker [{")


def test_exit_cancellation_exceptions_and_longjmp_pass_through(here):
    check_unwinding(here, record(here, cross("unwinding.cpp", SIGNED)))


@pytest.mark.parametrize("flags", [[], [SIGNED]], ids=["plain", "signed"])
def test_sampled_stacks_are_whole(here, flags):
    library = cross("aarch64/frames.c", "-shared", "-fPIC", "-Wl,-z,lazy", *flags)
    record(here, cross("aarch64/in_a_thread.c", library))
    # The x86-64 build reads the recording. Only this source's frames have names that are sure.
    names = set(re.findall(r"\w+", (ROOT / "tests/programs/aarch64/frames.c").read_text()))
    stacks = [stack for stack in here.stacks() if stack[-1].endswith("leaf")]
    found = {" ".join(it for it in stack if it in names - {"raise"}) for stack in stacks}
    # The lazily bound function is `leaf` itself, which is too short to be sure of a sample.
    assert found - {"worker binds leaf"} == {
        "worker burn leaf",
        "worker calls_bare bare_leaf",
        "worker calls_framed framed_leaf",
        "worker calls_through passes_on burn leaf",
        "worker large burn leaf",
        "worker huge burn leaf",
        "worker varying burn leaf",
        "worker scalable burn leaf",
        "worker signalled handler burn leaf",
        "worker binds resolver burn leaf",
    }
    assert {(stack.index("worker"), stack[0][:7]) for stack in stacks} == {(2, "libc.so")}


def test_allocations_have_their_sites(here):
    record(here, cross("allocations.cpp", SIGNED), options=["-memory"])
    leaked = here.stacks("--weight", "leaked")
    assert sum(size for stack, size in leaked.items() if "leaks" in stack) == 13_345
    assert here.profile(thread=1).events["Heap Free"][:3] == (300, 10_000, 10_000)


def test_a_crash_has_its_stack(here):
    record(here, cross("hazards/uncaught.cpp", SIGNED), status=-SIGABRT)
    metadata = here.profile().metadata
    assert metadata["rexec Ending"] == "crashed with SIGABRT"
    assert re.search(r"abort .* main \(uncaught.cpp:1\) .* _start$", metadata["rexec Crash Stack"])


def test_io_is_exact(here):
    result = record(here, cross("files.c"), options=["-io"])
    assert result.stdout == "1 2.5 three 4 5 6 7 8.5\n42 word\n"
    assert here.profile().total("Bytes Written <file=data.tmp>") == 8130
    assert here.profile().total("Bytes Read <file=a 'text' = > #1.tmp>") == 33


def test_arguments_pass_through_each_kind_of_stub(here):
    library = cross("aarch64/arguments.c", "-DLIBRARY", "-shared", "-fPIC")
    program = cross("aarch64/arguments.c", "-finstrument-functions", library)
    result = record(here, program, library, options=["-io", "--instrument", "lands"])
    twelve = "1 2 3 4 5 6 7 8 9 10 11 12"
    lines = [twelve, twelve, twelve, "4 1 2 3", twelve[:-3], "given 1 2 3 4 5 6"]
    assert result.stdout.splitlines() == lines
    assert warnings(result)[0] == "--instrument and --select work only on x86-64, and are ignored"
    calls = here.profile().calls()
    expected = {"MPI_Sendrecv": 1, "hipExtLaunchKernel": 2, "ncclCommInitRank": 1, "printf": 5}
    assert {name: calls[name] for name in expected} == expected
    parents = "select b.name, a.name from slice a join slice b on a.id = b.parent_id"
    [pairs] = here.query(f"{parents} where b.name in ('jumps', 'tick') order by b.ts")
    assert pairs == [("jumps", "lands"), ("tick", "lands")]


def test_openmp_regions_are_named_by_their_lines(here):
    program = cross("own/openmp.c", "-fopenmp")
    result = record(here, program, "constructs", env={"OMP_WAIT_POLICY": "passive"})
    assert result.stdout == "499547\n"
    [work] = here.query("select name, count(*) from slice where name like 'omp_% at %' group by 1")
    counts = {(name.split()[0], name.split()[-1]): count for name, count in work}
    for kind, mark in [("omp_parallel", "loop"), ("omp_task", "reducing")]:
        assert counts[kind, f"(openmp.c:{line_of('own/openmp.c', mark)})"] == 4

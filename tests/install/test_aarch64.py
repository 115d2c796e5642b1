"""The aarch64 build, under emulation. scripts/install-aarch64.sh installs the tools."""

import json
import re
import shutil
import subprocess
from signal import SIGABRT

import pytest
from harness import ROOT
from harness.build import build, line_of
from harness.functions import CALLS, PATTERNS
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
    result = record(here, program, library, options=["-io", "--instrument", "lands,jumps,tick"])
    twelve = "1 2 3 4 5 6 7 8 9 10 11 12"
    lines = [twelve, twelve, twelve, "4 1 2 3", twelve[:-3], "given 1 2 3 4 5 6"]
    assert result.stdout.splitlines() == lines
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


def timers(here):
    return {
        it["name"]: it["calls"]
        for it in json.loads(here.rexec("report", "--json").stdout)["timers"]
    }


def assert_same(here, program, options, env=None):
    bare = here.run(QEMU, program, env=MACHINE)
    result = record(here, program, options=["-q", *options], env=env)
    assert (result.stdout, result.stderr) == (bare.stdout, "")


# Only with the counter do the stubs write records themselves.
@pytest.mark.parametrize(
    "flags, has_counter",
    [
        ([], True),
        (["-fexceptions", "-D_FORTIFY_SOURCE=2", SIGNED], True),
        (["-no-pie", "-fno-pic", "-march=armv8.3-a", SIGNED], False),
        (["-fpatchable-function-entry=2"], True),
    ],
    ids=["plain", "hardened", "fixed", "padded"],
)
def test_instrumented_functions_have_exact_counts(here, flags, has_counter):
    env = with_counter(here) if has_counter else None
    assert_same(here, cross("own/calls.c", *flags), ["--instrument", PATTERNS], env)
    assert timers(here) == CALLS | {"leaf": 400_001, "sleeper": 1}


@pytest.mark.parametrize("flags", [[], [SIGNED, "-static-libstdc++", "-static-libgcc"]])
def test_exceptions_pass_instrumented_functions(here, flags):
    options = ["--instrument", "deep::*, catcher, ~Guard"]
    assert_same(here, cross("own/throws.cpp", *flags), options, with_counter(here))
    assert sorted(timers(here).values()) == [600, 600, 600, 600, 1200]


def test_an_exception_passes_a_runtime_whose_functions_are_all_patched(here):
    expected = here.run(QEMU, cross("own/throws.cpp"), env=MACHINE).stdout
    result = record(here, cross("own/throws.cpp"), options=["--instrument", "*,*@libstdc++"])
    assert result.stdout == expected
    calls = here.profile().own_calls()
    assert (calls["__cxa_throw"], calls["catcher(int)"]) == (200, 600)


@pytest.mark.parametrize("cpu", ["max", "cortex-a57"])
def test_first_instructions_are_moved_and_registers_kept(here, cpu):
    has_sve = cpu == "max"
    env = {} if has_sve else with_counter(here) | {"QEMU_CPU": cpu}
    program, options = cross("aarch64/first_instructions.c"), ["--instrument", "moved_*,skipped_*"]
    [warning] = warnings(record(here, program, *["sve"] * has_sve, options=options, env=env))
    assert "skipped_loop (a jump lands" in warning and "skipped_return (it is not" in warning
    names = [
        "page",
        "address",
        "literal",
        "float",
        "zero_test",
        "bit_test",
        "scratch",
        "jump",
        "return",
    ]
    assert timers(here) == {f"moved_{name}": 1000 for name in names + ["scalable"] * has_sve}


def test_samples_see_through_the_patches(here):
    options = [
        "--instrument",
        "inner,outer",
        "--no-trace",
        "--sample-clock=wall",
        "--sample-rate=2000",
    ]
    record(here, cross("own/busy.c", SIGNED), options=options, env=with_counter(here))
    stacks = here.stacks()
    inside = [stack for stack in stacks if "inner" in stack]
    assert {stack[stack.index("main") :][:3] for stack in inside} == {("main", "outer", "inner")}
    lost = [count for stack, count in stacks.items() if "main" not in stack and len(stack) < 3]
    assert sum(lost) < sum(stacks.values()) / 20


def test_a_library_is_patched_each_time_that_it_is_loaded(here):
    library = cross("own/plugin.c", "-DLIBRARY", "-shared", "-fPIC", SIGNED)
    result = record(here, cross("own/plugin.c"), library, options=["--instrument", "plugged"])
    assert (warnings(result), here.profile().own_calls()) == ([], {"plugged": 33})


def test_an_mpi_in_the_executable_is_recorded(here):
    assert record(here, cross("aarch64/linked_mpi.c", SIGNED)).stdout == "1 8 12 0\n"
    assert here.profile().calls("MPI_") == {"MPI_Init": 1, "MPI_Barrier": 3, "MPI_Sendrecv": 1}


@pytest.mark.parametrize("way", ["copy", "object"])
def test_an_embedded_program_starts_rexec_or_runs_without(here, way):
    """An emulated exec leaves the emulator, so a script stands in for rexec."""
    shutil.copy(REXEC, here / "rexec")
    what = cross("embedded/surroundings.c") if way == "copy" else "--object"
    here.run(QEMU, "rexec", "embed", "--io", what, "-o", way, env=MACHINE)
    if way == "object":
        source = ROOT / "tests/programs/embedded/surroundings.c"
        here.run("aarch64-linux-gnu-gcc", source, "object", "-o", "copy")
    (here / "rexec").write_text('#!/bin/sh\necho "$KEPT" "$@"\n')
    command, env = [QEMU, "./copy", "a", "b"], MACHINE | {"KEPT": "yes"}
    started = here.run(*command, env=env).stdout
    assert started.endswith(f"yes --embedded='io=on' {here / 'copy'} ./copy ./copy a b\n")
    assert here.run(*command, env=env | {"REXEC_COLLECTOR": ""}, status=7).stderr == ""
    (here / "rexec").unlink()
    alone = here.run(*command, env=env, status=7)
    assert alone.stdout.endswith("[./copy][a][b]") and len(warnings(alone)) == 1

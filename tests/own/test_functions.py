"""--instrument, on programs that were built without a thought of it."""

import json
import re

import pytest
from harness import ROOT
from harness.build import build, line_of
from harness.functions import CALLS, PATTERNS
from harness.mpis import OPEN_MPI
from harness.same import assert_same, warnings
from harness.trace import argument

LLVM_RUNTIME = ["-nostdlib++", "-l:libc++abi.so.1", "-l:libunwind.so.1"]


def report(here):
    return json.loads(here.rexec("report", "--json").stdout)


@pytest.mark.parametrize(
    "flags, options",
    [
        ([], []),
        (["-fexceptions", "-D_FORTIFY_SOURCE=2", "-fcf-protection"], ["--ring-size", "4K"]),
        (["-no-pie", "-fno-pic"], ["--metrics", "CPU_TIME", "--no-trace"]),
        (["-fpatchable-function-entry=5"], []),
    ],
    ids=["plain", "hardened", "fixed", "padded"],
)
def test_counts_are_exact_however_a_function_is_called_and_left(here, flags, options):
    program = build("own/calls.c", *flags)
    result = assert_same(here, program, options=["-q", "--instrument", PATTERNS, *options])
    assert result.stderr == ""
    timers = {timer["name"]: timer for timer in report(here)["timers"]}
    everywhere = CALLS | {"leaf": 400_001, "sleeper": 1}
    assert {name: timer["calls"] for name, timer in timers.items()} == everywhere
    # The sleep comes after the `longjmp`.
    assert timers["lander"]["own_seconds"] >= 0.06


def test_profiles_and_the_trace_have_the_functions(here):
    here.rexec("--instrument", PATTERNS, "--callpath", "--trace-slices=all", build("own/calls.c"))
    profile = here.profile()
    assert profile.own_calls() == CALLS
    source = ROOT / "tests/programs/own/calls.c"
    assert f"leaf [{{{source}}} {{{line_of('own/calls.c', 'leaf')}}}]" in profile.timers
    assert here.profile(thread=1).own_calls() == {"leaf": 300_000}
    counts, left = here.query(
        "select name, count(*) from slice where name in ('lander', 'leaf') group by 1",
        f"select count(*) from slice where name = 'jumper' and {argument('outcome')} = 'unwound'",
    )
    assert (counts, left) == ([("lander", 3), ("leaf", 400_001)], [(15,)])


@pytest.mark.parametrize(
    "compiler, flags",
    [("g++", []), ("g++", ["-static-libstdc++", "-static-libgcc"]), ("clang++", LLVM_RUNTIME)],
    ids=["gcc", "static", "llvm"],
)
def test_exceptions(here, compiler, flags):
    program = build("own/throws.cpp", *flags, compiler=compiler)
    assert_same(here, program, options=["-q", "--instrument", "deep::*, catcher, ~Guard"])
    timers = {timer["name"]: timer for timer in report(here)["timers"]}
    assert {name: timer["calls"] for name, timer in timers.items()} == {
        "catcher(int)": 600,
        "int deep::middle<int>(int)": 600,
        "deep::jumps(int)": 600,
        "deep::thrower(int)": 600,
        "Guard::~Guard()": 1200,
    }
    assert timers["catcher(int)"]["own_seconds"] >= 0.2


def test_an_exception_passes_a_runtime_whose_functions_are_all_patched(here):
    assert_same(here, build("own/throws.cpp"), options=["-q", "--instrument", "*,*@libstdc++"])
    assert here.profile().own_calls()["__cxa_throw"] == 200


def test_fortran(here):
    program = build("own/relax.f90", "-fno-inline")
    assert_same(
        here, program, options=["-q", "--instrument", "GRID::Relax", "--instrument=residual"]
    )
    assert here.profile().own_calls() == {"__grid_MOD_relax": 500, "residual_": 50}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_compilers_hooks_are_used_unasked_and_can_be_narrowed(here, compiler):
    program = build("own/throws.cpp", "-finstrument-functions", compiler=compiler)
    assert_same(here, program)
    calls = here.profile().own_calls()
    assert (calls["main"], calls["deep::thrower(int)"], calls["Guard::~Guard()"]) == (1, 600, 1200)
    assert_same(here, program, options=["-q", "--instrument", "thrower,catcher"])
    assert here.profile().own_calls() == {"deep::thrower(int)": 600, "catcher(int)": 600}
    assert "hooked   catcher(int)" in here.rexec("--dry-run", "--instrument", "*", program).stdout


def test_samples_and_a_crash_see_through_the_patches(here):
    options = ["--instrument", "inner,outer", "--no-trace", "--sample-clock=wall"]
    here.rexec(*options, "--sample-rate=5000", build("own/busy.c"), "crash", status=-11)
    stacks = here.stacks()
    assert sum(stacks.values()) > 1000
    assert not [stack for stack in stacks if "[generated code]" in stack]
    inside = [stack for stack in stacks if {"inner", "outer"} & set(stack)]
    assert {stack[stack.index("main") :][:3] for stack in inside if "inner" in stack} == {
        ("main", "outer", "inner")
    }
    # A library's `_init`, where the patching begins, has no unwind table.
    assert stacks.get(("[unknown callers]", "[rexec]"), 0) < 10
    crash = here.profile().metadata["rexec Crash Stack"]
    assert re.match(rf"inner \(busy.c:{line_of('own/busy.c', 'fault')}\) < outer .* < main ", crash)


def test_the_entry_point_and_runtimes_that_walk_stacks_are_left_alone(here):
    assert_same(here, build("own/entry.c", "-nostartfiles"), options=["--instrument", "*"])
    assert here.profile().own_calls() == {"f": 1}
    script = "try { null.x } catch {} let a = []; for (let i = 0; i < 2e5; i++) a.push({i})"
    result = assert_same(
        here, "node", "-e", script, options=["--instrument", "v8::internal::Runtime_*"]
    )
    assert "walks the stack itself" in result.stderr


def test_a_library_is_patched_each_time_that_it_is_loaded(here):
    library = build("own/plugin.c", "-DLIBRARY", "-shared", "-fPIC")
    result = here.rexec("--instrument", "plugged", build("own/plugin.c"), library)
    assert (warnings(result), here.profile().own_calls()) == ([], {"plugged": 33})


def test_a_function_that_is_unsafe_to_patch_is_listed_with_the_reason(here):
    program, options = build("own/calls.c"), ["--instrument", "reader,leaf,qsort@libc"]
    listing = here.rexec("--dry-run", *options, program)
    assert (listing.stderr, here.names("*")) == ("", [])
    assert [line.strip() for line in listing.stdout.splitlines() if not line.endswith(":")] == [
        "patched  leaf",
        "skipped  reader: it reads its return address",
        "skipped  qsort: it is part of the C library, the loader or the unwinder",
        "1 function to instrument, and 2 to skip",
    ]
    [warning] = warnings(assert_same(here, program, options=options))
    assert "skipped 2 of 3" in warning and "reader (it reads its return address)" in warning
    padded = build("own/calls.c", "-fpatchable-function-entry=5")
    assert "padded   leaf" in here.rexec("--dry-run", *options, padded).stdout


@pytest.mark.parametrize(
    "flags, pattern, cause",
    [([], "lief", "misspelled"), (["-s"], "leaf", "calls is stripped"), (["-s"], "*", "stripped")],
)
def test_a_pattern_that_matches_nothing_gives_one_warning(here, flags, pattern, cause):
    result = here.mpirun(OPEN_MPI, 2, "--instrument", pattern, build("own/calls.c", *flags))
    [warning] = warnings(result)
    assert warning.startswith(f"no function matches '{pattern}'") and cause in warning
    assert result.stdout.count("cleaned up") == 2


SELECTION = """# Only the small ones.
BEGIN_INCLUDE_LIST
int deep::#(int)
"int catcher(int) C"
END_INCLUDE_LIST

BEGIN_EXCLUDE_LIST
int deep::jumps(int)
END_EXCLUDE_LIST
BEGIN_FILE_INCLUDE_LIST
*.cpp
END_FILE_INCLUDE_LIST
"""


@pytest.mark.parametrize("text", [SELECTION, "\ufeff" + SELECTION.lower().replace("\n", " \r\n\t")])
def test_a_select_file(here, text):
    (here / "select.tau").write_text(text, newline="")
    here.rexec(build("own/throws.cpp"), env={"TAU_SELECT_FILE": "select.tau"})
    names = {"catcher(int)", "deep::thrower(int)", "int deep::middle<int>(int)"}
    assert here.profile().own_calls() == dict.fromkeys(names, 600)


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--select", "none.tau"], "none.tau: No such file"),
        (["--select", "/dev/zero"], "over 16 MiB"),
        (["--select", "/dev/null"], "it is empty"),
        (["--select", "open.tau"], "END_INCLUDE_LIST is missing"),
        (["--instrument", " , "], "must be a function's name"),
    ],
)
def test_a_bad_selection_is_refused_before_anything_runs(here, options, cause):
    (here / "open.tau").write_text("BEGIN_INCLUDE_LIST\nmain\n")
    result = here.rexec(*options, "echo", "ran", status=2)
    assert cause in result.stderr and result.stdout == ""


def test_lammps_with_every_function_patched(here):
    command = ["lmp", "-log", "none", "-in", ROOT / "tests/programs/mpi/melt.lammps"]
    bare = here.run(*OPEN_MPI.launch(2), *command, env=OPEN_MPI.environment)
    traced = here.mpirun(OPEN_MPI, 2, "--no-trace", "--instrument", "*@liblammps", *command)
    states = [re.findall(r"^state .*", run.stdout, re.MULTILINE) for run in (bare, traced)]
    assert len(states[0]) == 5 and states[0] == states[1]
    [warning] = warnings(traced)
    skipped, chosen = map(int, re.match(r"skipped (\d+) of (\d+)", warning).groups())
    assert chosen > 10_000 and skipped < chosen / 20
    calls = here.profile(1).own_calls()
    assert calls["LAMMPS_NS::FixNVE::final_integrate()"] == 100
    assert calls["LAMMPS_NS::PairLJCut::compute(int, int)"] == 101

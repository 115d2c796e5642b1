"""Samples, their stacks and their names."""

import re
import shutil
import subprocess
from collections import Counter

import hatchet
import pytest
from harness import REXEC
from harness.build import build, line_of
from harness.folder import wait_until
from harness.mpis import OPEN_MPI
from harness.trace import argument

BACK_ENDS = pytest.mark.parametrize(
    "options", [[], ["--sample-rate", "2000"]], ids=["timer", "perf"]
)
MELT = "/usr/share/lammps/examples/melt/in.melt"


def by_leaf(stacks):
    leaves = Counter()
    for stack, weight in stacks.items():
        leaves[stack[-1]] += weight
    return leaves


def plugins():
    names = ["first_plugin", "other_plugin"]
    return [build("plugin.c", "-shared", "-fPIC", f"-DNAME={name}") for name in names]


@BACK_ENDS
def test_a_known_split_is_found_with_its_lines(here, options):
    result = here.rexec("-ebs", *options, build("hotspots.c"), 2)
    assert "warning" not in result.stderr
    rows = {name: row for name, row in here.profile().timers.items() if name.startswith("[SAMPLE]")}
    total = sum(row.exclusive for row in rows.values())
    assert total == pytest.approx(2e6, rel=0.15)
    assert sum(row.calls for row in rows.values()) == total // (500 if options else 4000)
    for function, share in [("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)]:
        line = line_of("hotspots.c", function)
        pattern = rf"\[SAMPLE\] {function} \[\{{/.*hotspots.c\}} \{{{line}\}}\]"
        [row] = [row for name, row in rows.items() if re.fullmatch(pattern, name)]
        assert row.exclusive / total == pytest.approx(share, abs=0.03)

    stacks = here.stacks()
    assert any(stack[0] == "_start" and stack[-2:] == ("main", "thirty") for stack in stacks)
    [leaves] = here.query(
        """select frame.name, line_number, count(*) from perf_sample
           join stack_profile_callsite site on site.id = callsite_id
           join stack_profile_frame frame on frame.id = site.frame_id
           left join stack_profile_symbol using (symbol_set_id) group by 1, 2 order by 3 desc"""
    )
    assert sum(count for *_, count in leaves) == sum(stacks.values())
    assert leaves[0][:2] == ("sixty", line_of("hotspots.c", "sixty"))


@pytest.mark.parametrize("flags", [[], ["-no-pie"], ["-O0"]], ids=str)
def test_hard_stacks_are_whole(here, flags):
    here.rexec(build("stacks.cpp", *flags))
    stacks = here.stacks()
    texts = [";".join(stack) for stack in stacks]
    expected = [
        r"main;solver::Grid<double>::relax\(int\);burn",
        r"main;deep;ping(;pong;ping){500};burn",
        r"main;very_deep(;p.ng){1000,};\[frames left out\](;p.ng){2000,};burn",
        r"main;large_frame;burn",
        r"main;realigned;burn",
        r"main;on_own_stack;signalled;.*;handler;burn",
        r"main;on_other_stack;signalled;.*;handler;burn",
        r"main;reads_clock;[^;]*clock_gettime;\[vdso\]",
    ]
    for pattern in expected:
        assert any(re.fullmatch(f"_start;.*;{pattern}", text) for text in texts), pattern
    assert any(text.endswith(";worker;burn") and "[unknown" not in text for text in texts)
    assert any(text.endswith(";coroutine;burn") for text in texts)
    assert not [text for text in texts if "[unknown" in text and "coroutine" not in text]


def test_fortran_has_its_lines(here):
    here.rexec(build("heat.f90"))
    [(leaf, _)] = by_leaf(here.stacks("--ebs-resolution", "Line")).most_common(1)
    assert leaf == f"grid::smooth (heat.f90:{line_of('heat.f90', 'hot')})"
    assert all(stack[0] == "_start" for stack in here.stacks() if "smooth" in stack[-1])


def test_unloaded_libraries_at_one_address_keep_their_own_names(here):
    here.rexec(build("loader.cpp"), 1, 0.3, *plugins())
    leaves = by_leaf({stack: n for stack, n in here.stacks().items() if stack[-2:-1] == ("run",)})
    assert leaves["first_plugin"] == pytest.approx(75, abs=15)
    assert leaves["other_plugin"] == pytest.approx(75, abs=15)


def test_the_top_rate_deadlocks_neither_the_loader_nor_exceptions(here):
    here.rexec("--sample-rate", 10000, "-memory", build("loader.cpp"), 1000, 0, *plugins())
    assert any("dlopen" in stack for stack in here.stacks())


@BACK_ENDS
def test_sampling_disturbs_nothing_and_nothing_stops_it(here, options):
    program = build("undisturbed.c")
    assert here.rexec(*options, program).stdout == here.run(program).stdout
    leaves = by_leaf(here.stacks())
    phases = ["with_own_profiling_timer", "with_every_signal_blocked", "after_cancellations"]
    assert all(leaves[phase] >= 10 for phase in [*phases, "on_a_small_stack", "in_a_child"]), leaves


def test_only_the_wall_clock_sees_a_sleeping_thread(here):
    asleep = {}
    for clock in ["cpu", " Wall"]:
        here.rexec("--sample-clock", clock, build("faults.c"))
        asleep[clock] = sum(weight for stack, weight in here.stacks().items() if "sleeps" in stack)
    assert asleep["cpu"] < 10 and asleep[" Wall"] >= 190


def test_a_counter_can_drive_the_samples(here):
    here.rexec("-ebs_source=page-faults", "-ebs_period=100", build("faults.c"))
    assert by_leaf(here.stacks())["touches"] == pytest.approx(50, abs=1)


def test_samples_and_calls_know_their_mpi_call_and_line(here):
    program = build("two_receives.c", mpi=OPEN_MPI)
    here.mpirun(OPEN_MPI, 2, "-ebs_unwind", program, env={"TAU_CALLSITE": "1"})
    first, second = (line_of("two_receives.c", mark) for mark in ["first", "second"])
    timers = here.profile(1).timers
    assert timers["[CONTEXT] MPI_Recv()  "].inclusive > 100_000
    assert any(re.fullmatch(rf"\[UNWIND\] .* \[@\] main \[.* \{{{first}\}}\]", it) for it in timers)
    sites = {
        int(found[1]): row.calls
        for name, row in timers.items()
        if (found := re.fullmatch(r"\[CALLSITE\] MPI_Recv.* \[@\] \[main\] .* \{(\d+)\}\]", name))
    }
    assert sites == {first: 1, second: 3}
    query = f"select {argument('site')}, count(*) from slice where name = 'MPI_Recv' group by 1"
    expected = [(f"main (two_receives.c:{line})", count) for line, count in sites.items()]
    assert here.query(query) == [expected]
    frame = hatchet.GraphFrame.from_tau(str(here.path)).dataframe
    assert frame["name"].str.contains("SAMPLE").any()


def test_a_lock_wait_has_its_site(here):
    here.rexec(build("waits.c"))
    [[(site,)]] = here.query(f"select {argument('site')} from slice where name glob '*mutex_lock'")
    assert re.fullmatch(r"\w+ \(waits.c:\d+\)", site)


def test_names_outlive_a_rebuild_even_during_the_run(here):
    shutil.copy(build("hotspots.c"), here / "program")
    job = here.start(REXEC, "./program", 1.5)
    wait_until(
        lambda: here.names("rexec.data/latest/rank.0/checkpoint.*") or job.poll() is not None
    )
    (here / "program").unlink()
    shutil.copy(build("ticks.c"), here / "program")
    assert "warning" not in here.finish(job).stderr
    assert by_leaf(here.stacks()).most_common(1)[0][0] == "sixty"

    for kept in here.runs()[0].rglob("symbols"):
        kept.unlink()
    result = here.rexec("export", "--format", "folded")
    assert "code in program has no names" in result.stderr
    assert "sixty" not in (here / "rexec.folded").read_text()


def test_a_stripped_program_is_named_from_its_debug_file(here):
    shutil.copy(build("hotspots.c"), here / "program")
    build_id = re.search(r"Build ID: (\w+)", here.run("readelf", "-n", "program").stdout)[1]
    debug = here / f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    here.run("objcopy", "--only-keep-debug", "--compress-debug-sections", "program", debug)
    here.run("strip", "program")

    here.rexec("./program", 0.3)
    [(hottest, _)] = Counter(here.stacks()).most_common(1)
    assert hottest[-2] == "main" and re.fullmatch(r"program\+0x\w+", hottest[-1])
    here.rexec("--debug-dirs", "nowhere:debug", "./program", 0.3)
    [(leaf, _)] = by_leaf(here.stacks("--ebs-resolution", "line")).most_common(1)
    assert leaf == f"sixty (hotspots.c:{line_of('hotspots.c', 'sixty')})"


def test_lammps_stacks_are_whole_and_its_hot_functions_are_perfs(here):
    with open(MELT) as melt:
        (here / "in.melt").write_text(re.sub(r"(?m)^run\s.*", "run 2500", melt.read()))
    # Both sample the same run.
    perf = ["perf", "record", "-q", "-e", "cpu-clock:u", "-F", "4000", "-o", "perf.data"]
    command = [*perf, REXEC, "--sample-rate", 3100, "lmp", "-in", "in.melt", "-log", "none"]
    here.run(*command, env={"OMP_NUM_THREADS": "1"})
    stacks = here.stacks()
    # At this rate, some periods pass without a sample of their own.
    assert stacks.pop(("[unknown callers]",), 0) < 0.05 * sum(stacks.values())
    whole = sum(weight for stack, weight in stacks.items() if stack[0] != "[unknown callers]")
    assert whole >= 0.99 * sum(stacks.values())
    assert sum(weight for stack, weight in stacks.items() if "main" in stack) > 0.9 * whole

    report = ["perf", "report", "--stdio", "--comms", "lmp", "--sort", "symbol"]
    text = subprocess.check_output(report, cwd=here.path, text=True, stderr=subprocess.DEVNULL)
    theirs = {name: float(share) for share, name in re.findall(r"([\d.]+)% +\[\.\] (\S+)", text)}
    # After the first two, the shares are too close for their order to be sure.
    ours = {name.split("(")[0]: n for name, n in by_leaf(stacks).most_common(30)}
    scale = sum(theirs.values()) / sum(stacks.values())
    for name, share in list(theirs.items())[:5]:
        assert ours[name] * scale == pytest.approx(share, abs=1.5, rel=0.04)
    assert list(ours)[:2] == list(theirs)[:2]

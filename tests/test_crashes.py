"""A crash is recorded with its stack, and then takes its usual course."""

import re
import resource
from pathlib import Path
from signal import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTERM, SIGTRAP

import pytest
from harness.build import build, line_of
from harness.processes import KERNEL_TELLS_SIGNALS
from harness.same import assert_same
from harness.trace import argument

SOURCE = "hazards/crashes.c"


def run(here, case, status, options=(), **how):
    return assert_same(here, build(SOURCE), case, status=status, options=options, **how)


def place(mark):
    return f"{mark} (crashes.c:{line_of(SOURCE, mark)})"


def crash_stack(profile):
    return profile.metadata["rexec Crash Stack"].split(" < ")


def functions(stack):
    return [frame.split(" ")[0] for frame in stack]


def crashed(here):
    """The profiles that have a crash's stack."""
    return [profile for profile in here.profiles() if "rexec Crash Stack" in profile.metadata]


def test_a_crash_is_in_the_summary_the_profile_and_the_trace(here):
    result = run(here, "by_a_bad_store", -SIGSEGV)
    stack = crash_stack(here.profile())
    assert stack[0] == place("store") and functions(stack)[-1] == "_start"
    assert functions(stack)[:4] == ["store", "crash", "by_a_bad_store", "main"]
    assert f"rexec: rank 0: crashed with SIGSEGV in {' < '.join(stack[:4])}\n" in result.stderr
    assert here.profile().calls()["sem_wait"] == 2
    instants = f"select {argument('how')}, {argument('stack')} from slice where name = 'crash'"
    assert here.query(instants) == [[("crashed with SIGSEGV", "\n".join(stack))]]


@pytest.mark.parametrize(
    ("case", "signal"),
    [
        ("past_the_end_of_a_file", SIGBUS),
        ("by_a_division", SIGFPE),
        ("by_an_illegal_instruction", SIGILL),
        ("at_a_breakpoint", SIGTRAP),
        ("by_abort", SIGABRT),
        ("by_a_sent_signal", SIGSYS),
        ("by_a_null_call", SIGSEGV),
        ("inside_free", SIGABRT),
    ],
)
def test_each_crash_has_its_signal_and_line(here, case, signal):
    result = run(here, case, -signal)
    assert here.profile().metadata["rexec Ending"] == f"crashed with {signal.name}"
    assert f"{place(case)} < main " in here.profile().metadata["rexec Crash Stack"]
    assert re.search(rf"{signal.name} in ([^<]+ < )?{re.escape(place(case))}", result.stderr)


def test_an_uncaught_exception_has_the_line_that_threw(here):
    result = here.rexec(build("hazards/uncaught.cpp"), status=-SIGABRT)
    assert "crashed with SIGABRT in __cxa_throw < main (uncaught.cpp:1)" in result.stderr


@pytest.mark.parametrize("case", ["in_a_thread", "in_four_threads_at_once"])
def test_the_stack_belongs_to_one_thread_that_crashed(here, case):
    run(here, case, -SIGSEGV)
    [profile] = crashed(here)
    assert profile.metadata["tid"] != profile.metadata["pid"]
    assert crash_stack(profile)[0] == place("store")


@pytest.mark.parametrize("kind", ["", "_in_a_thread", "_despite_a_handler"])
def test_a_stack_overflow_has_its_stack(here, kind):
    run(here, f"by_an_overflow{kind}", -SIGSEGV)
    [profile] = crashed(here)
    stack = functions(crash_stack(profile))
    assert stack[:100] == ["recurse"] * 100 and "[unknown" not in stack


@pytest.mark.parametrize(
    ("case", "status"),
    [
        ("raises_it_again", -SIGSEGV),
        ("on_its_own_stack_raises_it_again", -SIGSEGV),
        ("runs_once", -SIGSEGV),
        ("puts_the_earlier_one_back", -SIGSEGV),
        ("exits", 3),
        ("aborts", -SIGABRT),
    ],
)
def test_the_programs_handler_runs_and_the_first_fault_is_kept(here, case, status):
    assert run(here, f"a_handler_{case}", status).stdout
    assert here.profile().metadata["rexec Ending"] == "crashed with SIGSEGV"
    assert crash_stack(here.profile())[0] == place("store")


@pytest.mark.parametrize("case", ["resumes", "jumps_out", "jumps_out_above_the_exit"])
def test_a_fault_that_the_program_survives_is_no_crash(here, case):
    assert run(here, f"a_handler_{case}", 0).stdout == "caught 11\ndone\n"
    assert here.profile().metadata["rexec Ending"] == "exited with status 0"


def test_an_abort_whose_handler_returns_is_a_crash_only_if_it_is_the_end(here):
    run(here, "a_handler_returns_to_abort", -SIGABRT)
    line = line_of(SOURCE, "returns_to_abort")
    assert f"a_handler_returns_to_abort (crashes.c:{line})" in crash_stack(here.profile())
    run(here, "a_handler_survives_sigabrt", -SIGTERM)
    assert not crashed(here) or not KERNEL_TELLS_SIGNALS


def test_the_core_dump_has_the_faults_own_registers(here):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    assert re.fullmatch(r"core[^/]*", pattern), "this test needs kernel.core_pattern=core"

    def allow_cores():
        resource.setrlimit(resource.RLIMIT_CORE, [resource.getrlimit(resource.RLIMIT_CORE)[1]] * 2)

    program = build(SOURCE)
    here.rexec(program, "with_a_marked_register", status=-SIGSEGV, preexec_fn=allow_cores)
    [core] = here.names("core*")
    questions = ["p/x $r12", "p $_siginfo._sifields._sigfault.si_addr", "p $_siginfo.si_code", "bt"]
    gdb = ["gdb", "-nx", "-batch", *(f"-ex={question}" for question in questions), program, core]
    answers = here.run(*gdb, env={"DEBUGINFOD_URLS": ""}).stdout
    assert re.findall(r"(?m)^\$\d = (.*)", answers) == ["0x1234abcd", "(void *) 0x18", "1"]
    assert re.search(r"(?m)^#0 .*with_a_marked_register \(\).*\n#1 .* main ", answers)
    assert crashed(here)


def test_a_disabled_source_catches_no_signal(here):
    run(here, "by_a_bad_store", -SIGSEGV, ["--disable", "crash"])
    assert not crashed(here) and here.profile().calls()["sem_wait"] == 2
    caught = here.rexec("--disable", "crash", "sed", "-n", "s/SigCgt://p", "/proc/self/status")
    assert int(caught.stdout, 16) % 2**31 == 0


def test_a_forked_childs_crash_is_its_own(here):
    result = run(here, "in_a_forked_child", 0)
    assert f"rank 0: crashes crashed with SIGSEGV in {place('store')}" in result.stderr
    parent, child = here.profiles()
    assert parent.metadata["rexec Ending"] == "exited with status 0"
    assert (parent.calls()["sem_wait"], child.calls()["sem_wait"]) == (7, 2)
    assert crash_stack(child)[0] == place("store")


def test_a_vfork_childs_crash_is_not_its_parents(here):
    assert run(here, "in_a_vfork_child", 0).stdout == "signal 11\ndone\n"
    [parent] = here.profiles()
    assert parent.metadata["rexec Ending"] == "exited with status 0"
    assert parent.calls()["sem_wait"] == 7

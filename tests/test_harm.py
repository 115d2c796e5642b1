"""Programs that a preloaded profiler could break."""

import os
import signal
import subprocess
import time

import pytest
from harness import REXEC
from harness.build import build
from harness.processes import collector


@pytest.mark.parametrize("arguments", [[], ["_exit"]], ids=["exit", "_exit"])
def test_nothing_runs_on_while_the_exit_waits(here, arguments):
    job = here.start(REXEC, build("last_moments.c"), *arguments, stdin=subprocess.PIPE)
    assert job.stdout.readline() == "ready\n"
    pid = collector(here)
    os.kill(pid, signal.SIGSTOP)
    print(file=job.stdin, flush=True)
    time.sleep(1)
    os.kill(pid, signal.SIGCONT)
    assert "warning" not in here.finish(job).stderr


@pytest.mark.parametrize(
    "flags", [["-fsanitize=address"], ["-fsanitize=leak"], ["-l:libjemalloc_pic.a", "-lm"]], ids=str
)
def test_a_program_with_its_own_allocator_runs(here, flags):
    here.rexec("-memory", build("oddities.c", *flags), "nothing")
    assert "taupreload_main" in here.profile().timers


def test_glibcs_heap_checks_still_catch_an_overrun(here):
    env = {"LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_CHECK_": "3"}
    here.rexec(build("oddities.c"), "nothing", env=env)
    here.rexec(build("oddities.c"), "overrun", env=env, status=-signal.SIGABRT)


def test_a_deep_stack_at_the_top_rate_leaves_the_program_time(here):
    here.rexec("--sample-rate", 10000, "--sample-clock", "wall", build("oddities.c"), "deep")
    assert any(stack[-1] == "descend" and "main" in stack for stack in here.stacks())


def test_a_c11_thread_is_sampled(here):
    here.rexec(build("oddities.c"), "c11")
    assert sum(weight for stack, weight in here.stacks().items() if "c11_thread" in stack) > 10


def test_a_descriptor_that_was_closed_unseen_loses_its_name(here):
    here.rexec("-io", build("oddities.c"), "reuse")
    [name] = here.names("made-*")
    assert here.profile().total(f"Bytes Written <file={here / name}>") == 5


def test_a_run_right_after_a_crash_gets_the_folder(here):
    script = 'for i in 1 2 3; do "$0" sh -c \'kill -KILL $$\'; done; "$0" --run-name last true'
    assert "another run" not in here.run("sh", "-c", script, REXEC).stderr
    assert here.profile().metadata["rexec Run"] == "last"

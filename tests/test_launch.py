"""The command line, and what the program inherits."""

import os
import signal

import pytest
from harness import REXEC
from harness.build import build


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--colour", "touch", "ran"], 2, "unknown option '--colour'"),
        (["-xyz", "touch", "ran"], 2, "unknown option '-xyz'"),
        (["--ring-size", "lots", "touch", "ran"], 2, "--ring-size must be a size"),
        (["--only", "mpl", "touch", "ran"], 2, "'mpl', which is no source"),
        (["--run-name", "../up", "touch", "ran"], 2, "--run-name must be a plain file name"),
        ([], 2, "no program to run"),
        (["./missing"], 127, "cannot run './missing': not found"),
        (["missing-everywhere"], 127, "not found"),
        (["./plain"], 126, "cannot run './plain': not executable"),
        (["/"], 126, "it is a folder"),
        (["-o", "plain/out", "touch", "ran"], 1, "cannot write to plain/out"),
        (["-o", "/proc/out", "touch", "ran"], 1, "cannot write to /proc/out"),
        (["export", "--format", "tau"], 1, "there is no recording at rexec.data/latest"),
        (["export", "--format", "otf"], 2, "invalid value 'otf'"),
    ],
)
def test_bad_input_gets_one_line_before_anything_runs(here, arguments, status, cause):
    (here / "plain").write_text("")
    result = here.rexec(*arguments, status=status)
    [line] = result.stderr.splitlines()
    assert line.startswith("rexec: ") and cause in line
    assert result.stdout == ""
    assert here.names("*") == ["plain"]


def test_a_typo_in_a_tag_gets_a_warning_and_taus_own_tags_none(here):
    result = here.rexec("-q", "-T", "MPI, pthraed,pdt,papi,our-site", "true")
    assert (
        result.stderr
        == "rexec: warning: unknown tag 'pthraed' is ignored; did you mean 'pthread'?\n"
    )


def test_the_program_keeps_its_pid_arguments_streams_and_status(here):
    script = 'echo $$ "$@"; cat; exit 42'
    with open(__file__) as text:
        process = here.start(REXEC, "-q", "sh", "-c", script, "sh", "-o", "a b", stdin=text)
        result = here.finish(process, status=42)
        text.seek(0)
        assert result.stdout == f"{process.pid} -o a b\n{text.read()}"
    assert result.stderr == ""


def test_the_program_keeps_its_descriptors_signals_and_children(here):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])

    for command in [
        ["ls", "/proc/self/fd"],
        ["grep", "-E", "^(SigPnd|ShdPnd|SigBlk|SigIgn|Threads)", "/proc/self/status"],
        ["cat", "/proc/thread-self/children"],
    ]:
        bare = here.run(*command, preexec_fn=prepare, status=None)
        profiled = here.rexec("--", *command, preexec_fn=prepare, status=bare.returncode)
        assert profiled.stdout == bare.stdout


def test_the_users_own_preload_stays(here):
    result = here.rexec("grep", "-c", "libm.so", "/proc/self/maps", env={"LD_PRELOAD": "libm.so.6"})
    assert int(result.stdout) > 0


def test_awkward_arguments_stay_text_in_the_profile(here):
    words = ['<a b="c">&amp; #1', "two\nlines", os.fsdecode(b"\xff")]
    here.rexec("true", *words)
    assert here.profile().metadata["Command Line"] == 'true <a b="c">&amp; #1 two\nlines \ufffd'


def test_outputs_go_where_they_are_sent_whatever_the_program_does(here):
    program = ["sh", "-c", f"cd / && exec {build('ticks.c')} 1"]
    here.rexec(*program, env={"PROFILEDIR": "p/q", "TRACEDIR": "t"})
    here.rexec("-o", "all", "--run-name", "first", *program, env={"PROFILEDIR": "unused"})
    here.rexec("-o", "totals", *program, env={"TAU_TRACE": "Off"})
    assert here.names("*") == ["all", "p", "rexec.data", "t", "totals"]
    assert here.names("p/q/profile.*") + here.names("t/*.pftrace") == [
        "profile.0.0.0",
        "rexec.pftrace",
    ]
    assert here.names("all/[!.]*") == ["profile.0.0.0", "rexec.data", "rexec.pftrace"]
    assert os.readlink(here / "all/rexec.data/latest") == "first"
    assert here.names("totals/[!.]*") == ["profile.0.0.0", "rexec.data"]

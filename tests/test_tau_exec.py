"""rexec under the name tau_exec."""

import shutil

import pytest
from harness import REXEC
from harness.build import build
from harness.mpis import OPEN_MPI
from harness.ring import CALLS, RING


@pytest.fixture
def tau_exec(here):
    (here / "tau_exec").symlink_to(REXEC)
    return lambda *words, **options: here.run("./tau_exec", *words, **options)


def test_a_job_script_runs_unchanged(here, tau_exec):
    shutil.copy(build(RING, mpi=OPEN_MPI), here / "ring_c")
    command = [*OPEN_MPI.launch(4), "./tau_exec", "-T", "mpi,pdt,pthread", "./ring_c"]
    site = {"TAU_MAKEFILE": "Makefile.tau-mpi", "TAU_THROTTLE": "1", "TAU_BIN": "/opt/tau/bin"}
    assert "warning" not in here.run(*command, env=OPEN_MPI.environment | site).stderr
    assert [here.profile(rank).calls("MPI_") for rank in range(4)] == [CALLS] * 4
    assert not here.names("*.pftrace")


def test_variables_choose_the_outputs(here, tau_exec):
    env = {"TAU_TRACE": "Yes", "TAU_TRACE_FORMAT": "Perfetto", "TAU_PROFILE": "0", "TRACEDIR": "t"}
    assert "warning" not in tau_exec("true", env=env).stderr
    assert here.names("**/*.pftrace") == ["rexec.pftrace"] and not here.names("profile.*")

    env = {"TAU_METADATA": "<mesh=a<b:start=12:30:on=Kokkos::View<int>>", "TAU_VERBOSE": "1"}
    env |= {"TAU_TRACK_HEAP": "0", "TAU_TRACK_MEMORY_LEAKS": "1"}
    result = tau_exec("ls", "t", env=env)
    assert result.stdout == "rexec.pftrace\n" and "rexec: sources: mpi, pthread" in result.stderr
    facts = {"mesh": "a<b", "start": "12:30", "on": "Kokkos::View<int>"}
    assert here.profile().metadata.items() >= facts.items()
    assert "Heap Allocate" in here.profile().events


def test_the_file_beats_the_environment_and_may_be_beside_the_program(here, tau_exec):
    (here / "bin").mkdir()
    shutil.copy(build("ticks.c"), here / "bin")
    text = "# Paths\n tau_callpath = On # please\n\nexport PROFILEDIR='p q'\nTAU_CALSITE=1\n"
    (here / "bin/tau.conf").write_text(text, encoding="utf-8-sig", newline="\r\n")
    result = tau_exec("-q", "bin/ticks", 1, env={"TAU_CALLPATH": "0"})
    assert "=> sem_wait" in (here / "p q/profile.0.0.0").read_text()
    assert result.stderr == (
        "rexec: warning: bin/tau.conf:5: TAU_CALSITE is ignored: rexec does not know it; "
        "did you mean 'TAU_CALLSITE'?\n"
    )
    (here / "other").write_text("\nTAU_EBS_RESOLUTION=fuction")
    error = tau_exec("bin/ticks", 1, env={"TAU_CONF": "other"}, status=1).stderr
    assert "other:2: TAU_EBS_RESOLUTION must be" in error and "mean 'function'?" in error


def test_every_usual_flag_is_taken(tau_exec):
    flags = "-tau:papi -ebs -ebs_period=20000 -ebs_source=itimer -ebs_resolution file -ebs_unwind"
    flags += " -io -memory -v -vv -d -verbose -ompt -cupti -rocm -opencl -XrunTAUsh-mpi -s"
    result = tau_exec(*flags.split(), "touch", "ran")
    assert result.stderr == ""
    assert {"command: touch ran", "trace: none"} <= set(result.stdout.splitlines())
    for setting in ["io = on", "memory = on", "ebs-period = 20000", "ebs-resolution = file"]:
        assert f"\n{setting}, from" in result.stdout
    assert "--callpath" in tau_exec("-help").stdout
    assert "did you mean '-memory'?" in tau_exec("-memroy", "true", status=1).stderr
    tau_exec("./absent", status=127)


def test_other_libraries_are_preloaded_and_disable_records_nothing(here, tau_exec):
    script = ["sh", "-c", "echo $LD_PRELOAD"]
    assert tau_exec("-T", "disable", *script).stdout == "\n" and here.names("*") == ["tau_exec"]
    both = tau_exec("-loadlib=libm.so.6", "-loadlib=librt.so.1", *script).stdout
    assert both.endswith("/librexec.so:libm.so.6:librt.so.1\n")
    assert tau_exec("-T", "disable", "-loadlib=libm.so.6", *script).stdout == "libm.so.6\n"


def test_a_job_starts_in_a_folder_that_it_cannot_write_to(here, tau_exec):
    (here / "code").mkdir()
    script = "mount --bind -o ro code code && cd code && exec ../tau_exec true"
    env = {"PROFILEDIR": "../out\r", "TRACEDIR": "/proc/none", "TAU_EBS_SOURCE": "LINUX_TIMERS"}
    result = here.run("unshare", "--map-root-user", "--mount", "sh", "-c", script, env=env)
    assert "warning" not in result.stderr
    assert here.names("out/[!.]*") == ["profile.0.0.0", "rexec.data"]


@pytest.mark.parametrize(
    ("asked", "line"),
    [
        ("TAU_TRACE_FORMAT=tau", "TAU_TRACE_FORMAT=tau is not supported: the trace is Perfetto"),
        ("TAU_MEMDBG_PROTECT_BELOW=1", "TAU_MEMDBG_PROTECT_BELOW=1 is not supported"),
        ("TAU_CALLPATH=ture", "TAU_CALLPATH=ture counts as off; did you mean 'true'?"),
        ("TAU_PROFILE_FORMAT=snapshot", "TAU_PROFILE_FORMAT=snapshot is not supported"),
        ("TAU_EBS_PERIOD=5000000", "TAU_EBS_PERIOD must be from 100 to 1000000 microseconds"),
        ("-l0", "-l0 is not supported: rexec has no source for Level Zero"),
        ("-sass=kernel", "-sass=kernel is not supported"),
        ("-memory_debug", "-memory_debug is not supported: it is taken as -memory"),
    ],
)
def test_what_rexec_lacks_gets_one_line_before_the_program_starts(here, tau_exec, asked, line):
    flags, env = ([asked], {}) if asked.startswith("-") else ([], dict([asked.split("=")]))
    result = tau_exec("-q", *flags, "sh", "-c", "echo started >&2", env=env)
    warning, started = result.stderr.splitlines()
    assert warning.startswith(f"rexec: warning: {line}") and started == "started"
    assert here.profiles()


def test_a_select_file_excludes_calls(here, tau_exec):
    (here / "select").write_text("BEGIN_EXCLUDE_LIST\nMPI_Comm_#\nEND_EXCLUDE_LIST\n", "utf-16")
    env = OPEN_MPI.environment | {"TAU_SELECT_FILE": "select"}
    here.run(*OPEN_MPI.launch(2), "./tau_exec", build(RING, mpi=OPEN_MPI), env=env)
    timers = here.profile().timers.values()
    assert not here.profile().own_calls()
    assert here.profile().calls("MPI_") == {k: n for k, n in CALLS.items() if "Comm" not in k}
    assert sum(timer.exclusive for timer in timers) == next(iter(timers)).inclusive
    (here / "select").write_text("\n")
    assert tau_exec("-q", "true", env=env).stderr == ""


def test_unresolved_samples_keep_their_addresses_on_request(here, tau_exec):
    def unresolved():
        return {name for name in here.profile().timers if name.startswith("[SAMPLE] UNRESOLVED")}

    program, env = build("hotspots.c", "-s"), {"TAU_EBS_KEEP_UNRESOLVED_ADDR": "1"}
    tau_exec("-ebs", program, 0.3, env=env)
    assert len({name for name in unresolved() if f"{program} ADDR 0x" in name}) > 1
    here.rexec("export", "--format", "tau", "-ebs")
    assert f"[SAMPLE] UNRESOLVED {program}" in unresolved()

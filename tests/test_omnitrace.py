"""omnitrace's variables and text files."""

import re

import pytest
from harness import REXEC
from harness.build import build
from harness.mpis import OPEN_MPI
from harness.profiles import Profile
from harness.ring import CALLS, RING
from harness.same import warnings

FILE = """
  # Written by hand, on Windows.
$Enable = ON
$rate=50.0

omnitrace_trace          =  $ENABLE   # as ever
OMNITRACE_PROFILE\t=\tt
export OMNITRACE_USE_SAMPLING="Yes"
OMNITRACE_SAMPLING_FREQ $RATE
  Rocprofsys_Output_Path = my runs/%tag%
OMNITRACE_OUTPUT_PREFIX  = n%s-
OMNITRACE_TIME_OUTPUT    = OFF
OMNITRACE_TRACE_DURATION = 0
OMNITRACE_ROCM_EVENTS    =
use_ompt = 0
OMNITRACE_TRACE_DELAY    = $env:WAIT
$env:OMNITRACE_USE_ROCTRACER = false
"""


def settings(here, *options, **env):
    """What a launch would use, and its warnings."""
    result = here.rexec("--dry-run", *options, "true", env={"HOME": str(here.path)} | env)
    return dict(re.findall(r"(?m)^(\S+) = (.*?), from ", result.stdout)), warnings(result)


def test_a_job_script_carries_over(here):
    (here / "job.cfg").write_text(FILE, encoding="utf-8-sig", newline="\r\n")
    env = {"OMNITRACE_CONFIG_FILE": "job.cfg", "OMNITRACE_TRACE": "off", "OMNITRACE_ROOT": "/opt/o"}
    (here / "omnitrace-run").symlink_to(REXEC)
    command = [*OPEN_MPI.launch(2), "./omnitrace-run", "--", build(RING, mpi=OPEN_MPI)]
    assert not warnings(here.run(*command, env=OPEN_MPI.environment | env))
    profile = Profile(here / "my runs/ring_c/n2/profile.1.0.0")
    assert profile.calls("MPI_") == CALLS and not here.names("**/*.pftrace")
    assert "read 2 ranks" in here.rexec("report", env=env).stderr


def test_a_file_as_people_type_it(here):
    (here / ".omnitrace.cfg").write_text(FILE, encoding="utf-8-sig", newline="\r\n")
    expected = {
        "output": "my runs/%tag%/n%size%",
        "disable": "openmp,rocm",
        "delay": "1.5",
        "sample-rate": "50",
        "no-trace": "off",
        "no-profile": "off",
        "ebs": "on",
        "dry-run": "on",
    }
    assert settings(here, WAIT="1.5") == (expected, [])
    assert settings(here, ROCPROFSYS_SUPPRESS_CONFIG="1") == ({"dry-run": "on"}, [])


def test_the_order_of_strength(here):
    def rate(*options, **env):
        return settings(here, *options, **env)[0]["sample-rate"]

    (here / ".rocprof-sys.cfg").write_text("ROCPROFSYS_SAMPLING_FREQ = 1")
    assert rate() == "1"
    for name in "23":
        (here / name).write_text(f"SAMPLING_FREQ = {name}")
    env = {"ROCPROFSYS_CONFIG_FILE": "~/2: 3"}
    assert rate(**env) == "3"
    (here / "rexec.toml").write_text("sample-rate = 4")
    assert rate(**env) == "4"
    for number, name in enumerate(
        ["OMNITRACE_SAMPLING_FREQ", "ROCPROFSYS_SAMPLING_FREQ", "REXEC_SAMPLE_RATE"], 5
    ):
        env[name] = str(number)
        assert rate(**env) == str(number)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("ENABLED=N", {"tags": "disable"}),
        ("USE_PERFETTO=0 USE_TIMEMORY=False", {"no-trace": "on", "no-profile": "on"}),
        ("USE_SAMPLING=off USE_MPIP=no", {"disable": "sampling,mpi"}),
        ("MODE=Sampling VERBOSE=-1 FLAT_PROFILE=f", {"ebs": "on", "quiet": "on", "callpath": "on"}),
        (
            "SAMPLING_REALTIME=ON SAMPLING_REALTIME_FREQ=1e2 SAMPLING_FREQ=7",
            {"sample-clock": "wall", "sample-rate": "100"},
        ),
        (
            "PAPI_EVENTS=perf::PAGE-FAULTS TRACE_DURATION=.5",
            {"metrics": "perf::PAGE-FAULTS", "duration": "0.5"},
        ),
        (
            "OUTPUT_PATH=%j/%size%r-%p_%nid% TIME_OUTPUT=1",
            {"output": "%job%/%size%r-%pid%_%rank%/%launch_time%"},
        ),
    ],
)
def test_what_each_variable_means(here, given, meant):
    env = dict(f"ROCPROFSYS_{word}".split("=") for word in given.split())
    assert settings(here, **env) == (meant | {"dry-run": "on"}, [])


def test_the_rest_get_one_line_and_no_mistake_stops_the_program(here):
    (here / "a.json").write_text('{"omnitrace": {}}')
    (here / "b.cfg").write_text("\nOMNITRACE_TRACE = $UNSET\nOMNITRACE_USE_SAMPLNG = ON\n")
    env = {
        "CONFIG_FILE": "a.json;b.cfg;absent",
        "PROFILE": "maybe",
        "SAMPLING_FREQ": "1e5",
        "OUTPUT_PATH": "%argv_hash%",
        "USE_ROCM_SMI": "ON",
        "ROCM_EVENTS": "GPUBusy",
        "USE_CAUSAL": "OFF",
    }
    result = here.rexec("-q", "echo", "ran", env={f"OMNITRACE_{k}": v for k, v in env.items()})
    assert result.stdout == "ran\n" and here.profiles()
    assert warnings(result) == [
        "a.json is ignored: rexec reads omnitrace's text files, and not its JSON or XML",
        "b.cfg:2: OMNITRACE_TRACE is ignored: no earlier line sets $UNSET",
        "cannot read absent: No such file or directory (os error 2)",
        "OMNITRACE_PROFILE is ignored: it must be on or off, not 'maybe'",
        "OMNITRACE_SAMPLING_FREQ=100000 is taken as 10000",
        "OMNITRACE_OUTPUT_PATH is ignored: it must be free of the unknown key %argv_hash%, "
        "not '%argv_hash%'",
        "b.cfg:3: OMNITRACE_USE_SAMPLNG is ignored; did you mean 'OMNITRACE_USE_SAMPLING'?",
        "these settings of omnitrace's are not supported: "
        "OMNITRACE_ROCM_EVENTS, OMNITRACE_USE_ROCM_SMI",
    ]

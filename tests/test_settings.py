"""rexec.toml, the keys in paths, and `rexec avail`."""

import re
import shutil
import subprocess

import pytest
from harness import REXEC, ROOT
from harness.build import build
from harness.mpis import MPICH, OPEN_MPI
from harness.ring import RING

TOML = """# For every run here.
callpath = true
output = "out"
ring-size = "64k"
tags = ["io"]
"""
AS_TYPED = """
  CallPath = TRUE  \t
Output='out'

RING_SIZE = 64K # plenty
tags = [IO,]
"""


def plans(here, *options, **env):
    """The lines of a dry run."""
    return here.rexec("--dry-run", *options, "true", env=env).stdout.splitlines()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(TOML, "utf-8"), *((AS_TYPED.replace("\n", "\r\n"), it) for it in ["utf-8-sig", "utf-16"])],
)
def test_the_file_is_read_however_it_was_typed(here, text, encoding):
    (here / "rexec.toml").write_bytes(text.encode(encoding))
    assert here.rexec("-q", "cat", "rexec.toml", stdout=subprocess.DEVNULL).stderr == ""
    profile = (here / "out/profile.0.0.0").read_text()
    assert "taupreload_main => open" in profile
    assert "cat rexec.toml" in here.rexec("report").stdout


def test_each_origin_beats_the_next(here):
    def depth(*options, **env):
        return [line for line in plans(here, *options, **env) if line.startswith("callpath-depth")]

    (here / "home").mkdir()
    (here / "home/rexec.toml").write_text("callpath-depth = 0")
    assert depth(XDG_CONFIG_HOME="home") == [
        "callpath-depth = 0, from home/rexec.toml:1: callpath-depth"
    ]
    (here / "rexec.toml").write_text("\ncallpath-depth = 1")
    assert depth() == ["callpath-depth = 1, from rexec.toml:2: callpath-depth"]
    assert depth("--config", "home/rexec.toml")[0].startswith("callpath-depth = 0")
    env = {"TAU_CALLPATH_DEPTH": "2"}
    assert depth(**env) == ["callpath-depth = 2, from TAU_CALLPATH_DEPTH"]
    (here / "tau.conf").write_text("TAU_CALLPATH_DEPTH=3")
    assert depth(**env) == ["callpath-depth = 3, from tau.conf:1: TAU_CALLPATH_DEPTH"]
    env |= {"REXEC_CALLPATH_DEPTH": "4"}
    assert depth(**env) == ["callpath-depth = 4, from REXEC_CALLPATH_DEPTH"]
    assert depth("--callpath-depth=5", **env) == ["callpath-depth = 5, from --callpath-depth"]

    (here / "rexec.toml").write_text("output = 'all'")
    assert {"profiles: p", "trace: all"} <= set(plans(here, PROFILEDIR="p"))
    assert here.names("*") == ["home", "rexec.toml", "tau.conf"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("calpath = true", "2: unknown key 'calpath'; did you mean 'callpath'?"),
        ("callpath = 'ture'", "2: callpath must be on or off, not 'ture'; did you mean 'true'?"),
        (
            "profile-format = 'Mergd'",
            "2: profile-format must be .*, not 'Mergd'; did you mean 'merged'?",
        ),
        (
            "disable = ['mpi', 'smapling']",
            "2: disable names 'smapling', which is no source.*did you mean 'sampling'?",
        ),
        ("sample-clock = 'wal'", "2: sample-clock must be .*did you mean 'wall'?"),
        ("output = 'a/%rnak%'", "2: output must be .*did you mean '%rank%'?"),
        ("sample-rate = [1, 2]", "2: sample-rate takes one value"),
        ("IO = false", "2: IO is set twice; see rexec.toml:1"),
        ("[output]", "2: 'output' is a section"),
        ('output = "unclosed', "2: .*string"),
        ("callpath", "2: .*="),
        ("output = '$SCRATCH/out'", "2: output starts with .*%env{NAME}%"),
    ],
)
def test_a_mistake_names_the_file_the_line_and_the_nearest_choice(here, line, message):
    (here / "rexec.toml").write_text(f"io = true\n{line}\n")
    [error] = here.rexec("touch", "ran", status=2).stderr.splitlines()
    assert re.match(f"rexec: rexec.toml:{message}", error)
    assert here.names("*") == ["rexec.toml"]


def test_a_file_that_is_absent_or_endless_is_refused_and_a_mistyped_variable_named(here):
    assert "cannot read none.toml" in here.rexec("--config=none.toml", "true", status=2).stderr
    assert "over 1 MiB" in here.rexec("--config=/dev/zero", "true", status=2).stderr
    assert here.rexec("-q", "true", env={"REXEC_CALPATH": "1", "REXEC_ROOT": "/"}).stderr == (
        "rexec: warning: REXEC_CALPATH is ignored; did you mean 'REXEC_CALLPATH'?\n"
    )


def test_the_default_file_has_every_setting_and_changes_nothing(here):
    usual, text = plans(here), here.rexec("avail", "--toml").stdout
    flags = set(re.findall(r"^ +(?:-., )?--([\w-]+)", here.rexec("--help").stdout, re.M))
    assert set(re.findall(r"^# ([\w-]+) = ", text, re.M)) == flags - {"help", "version", "config"}
    (here / "rexec.toml").write_text(re.sub(r"^# ", "", text, flags=re.M))
    assert plans(here)[:5] == usual[:5]
    # A line that is merely there must not undo what another turns on.
    here.rexec("--ebs-unwind", build("hotspots.c"), 0.1)
    assert any(name.startswith("[SAMPLE]") for name in here.profile().timers)


def test_keys_in_paths_are_filled_in(here):
    env = {"TOP": str(here / "top"), "CASE": "/big/mesh", "SLURM_JOB_ID": "77"}
    path = "%env{TOP}%/$env{CASE}/%TAG%-%job%-%rank%of%size%-100%/%pid%"
    process = here.start(REXEC, "-o", path, "--run-name", "%env{CASE}%", "/bin/true", env=env)
    here.finish(process)
    folder = f"top/big_mesh/true-77-0of1-100%/{process.pid}"
    assert here.names(f"{folder}/[!.]*") == ["profile.0.0.0", "rexec.data", "rexec.pftrace"]
    assert here.names(f"{folder}/rexec.data/[!.]*") == ["big_mesh", "latest"]


def test_subcommands_find_the_last_run_behind_the_keys(here):
    (here / "rexec.toml").write_text("output = '~/runs/%tag%'")
    env = {"HOME": str(here.path)}
    for program in ["true", "echo"]:
        here.rexec(program, env=env)
    assert "runs/echo/rexec.data" in here.rexec("report", env=env).stderr
    assert "-echo (latest)" in here.rexec("ls", "-o", "runs/%tag%").stdout
    here.rexec("export", "--format", "parquet", env=env)
    assert (here / "runs/echo/rexec.parquet").is_dir()
    assert "NONE is not set" in here.rexec("-o", "%env{NONE}%/out", "true").stderr


def test_subcommands_find_the_run_of_their_own_job_or_else_of_any(here):
    for job, program in [("7", "true"), ("8", "echo")]:
        here.rexec("-o", "runs/%job%", program, env={"SLURM_JOB_ID": job})
    for job, program in [("7", "true"), ("9", "echo"), ("", "echo")]:
        listing = here.rexec("ls", "-o", "runs/%job%", env={"SLURM_JOB_ID": job}).stdout
        assert f"-{program} (latest)" in listing


def test_a_bad_value_stops_only_the_commands_that_use_it(here):
    here.rexec("true")
    env = {"REXEC_SAMPLE_RATE": "fast"}
    here.rexec("true", env=env, status=2)
    here.rexec("report", env=env)
    assert "REXEC_SAMPLE_RATE must be" in here.rexec("avail", env=env).stderr


def test_tags_add_to_those_of_weaker_origins(here):
    (here / "rexec.toml").write_text("tags = 'io, serial'\nonly = 'pthread'")
    assert "sources: mpi" in plans(here, "--only", "mpi")
    assert "sources: pthread, openmp" in plans(here, "-ompt")
    (here / "rexec.toml").write_text("tags = 'io'")
    assert any(re.match("sources: .*io", line) for line in plans(here, "-T", "mpi"))


def test_a_flag_beats_another_setting_that_says_the_opposite(here):
    (here / "rexec.toml").write_text("no-profile = true\ndisable = 'io'\nonly = 'mpi'")
    assert {"sources: mpi", "profiles: none"} <= set(plans(here))
    lines = plans(here, "--profile-format=merged", "-io", "-ebs")
    assert {"sources: mpi, sampling, io", "profiles: ."} <= set(lines)


def test_ranks_agree_on_the_launch_time_and_keep_one_trace(here):
    # Rank 1's clock shows another hour.
    program = ["-o", "%launch_time%/%rank%", build(RING, mpi=OPEN_MPI)]
    script = 'TZ=UTC+$OMPI_COMM_WORLD_RANK exec "$@"'
    command = [*OPEN_MPI.launch(2), "sh", "-c", script, "sh", REXEC, *program]
    assert "warning" not in here.run(*command, env=OPEN_MPI.environment).stderr
    [time] = here.names("[!.]*")
    assert re.fullmatch(r"\d{4}-\d\d-\d\d_\d\d\.\d\d", time)
    assert here.names(f"{time}/[!.]*") == ["0", "1", "rexec.data", "rexec.pftrace"]
    for rank in range(2):
        assert {name.split(".")[1] for name in here.names(f"{time}/{rank}/[!.]*")} == {str(rank)}
    (here / time / "1/profile.1.0.0").unlink()
    here.rexec("finish", time)
    assert '"MPI_Send()  " 10 ' in (here / time / "1/profile.1.0.0").read_text()


def test_avail_tells_what_works_here_and_what_is_set(here):
    (here / "gpu").mkdir()
    (here / "gpu/libcupti.so.12").touch()
    env = {"TAU_CALLPATH": "1", "REXEC_DISABLE": "mpi", "REXEC_CUPTI_PATH": "gpu"}
    text = here.rexec("avail", env=env).stdout
    for row in [
        r"library +/\S*/librexec.so",
        r"clock +the ",
        r"perf +(works|no: )",
        r"MPI +/\S*libmpi.so",
        r"CUPTI +gpu/./libcupti.so.12",
        r"OpenCL +/\S*libOpenCL.so.1",
        r"CPU_TIME, P_VIRTUAL_TIME +works",
        r"mpi +off",
        r"--trace-limit SIZE +Keep .* \(256M\) \[REXEC_TRACE_LIMIT]",
        r" +now on, from TAU_CALLPATH",
    ]:
        assert re.search(f"^  {row}", text, re.M), row
    cycles = re.search(r"^  cycles, .*?  +(.*)", text, re.M)[1]
    warning = here.rexec("-q", "--metrics", "cycles", "true").stderr
    assert (cycles == "works") == (warning == "") and cycles.removeprefix(
        "no: "
    ) in warning + "works"


def test_avail_names_a_programs_libraries_and_those_that_are_missing(here):
    assert re.search(r"MPI +libmpich.so.12: /", here.rexec("avail", build(RING, mpi=MPICH)).stdout)
    assert "no MPI or GPU library" in here.rexec("avail", "true").stdout
    assert "for a script" in here.rexec("avail", shutil.which("ldd")).stdout
    here.run("gcc", "-shared", "-xc", "/dev/null", "-Wl,-soname,libcudart.so.99", "-o", "gone.so")
    here.run("gcc", ROOT / "tests/programs/solver.c", "-Wl,--no-as-needed", "gone.so")
    text = here.rexec("avail", "./a.out").stdout
    assert re.search(r"CUDA +libcudart.so.99: missing", text) and "CUDA driver" in text

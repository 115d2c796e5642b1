"""Programs that record themselves."""

import os
import shutil

import pytest
from harness import REXEC, ROOT
from harness.build import build
from harness.ring import CALLS, RING
from harness.same import outcome, warnings
from harness.truth import assert_all_matched

SOURCE = "embedded/surroundings.c"
STATUS = 7
EMPTIED = ["env", "-i"]


def surroundings(*flags):
    library = build(SOURCE, "-DLIBRARY", "-shared", "-fPIC")
    return build(SOURCE, "-Wl,--no-as-needed", library, *flags)


def embed(here, *options, program=None, **how):
    return here.rexec("embed", *options, program or surroundings(), "-o", "copy", **how)


def test_a_copy_has_the_counts_of_a_launch_under_rexec(here, mpi):
    ring = build(RING, mpi=mpi)
    before = ring.read_bytes()
    embed(here, "--comm-matrix", program=ring)
    assert ring.read_bytes() == before
    # Only the launcher's own variables reach the ranks, and its helpers need a `PATH`.
    variables = [f"{name}={value}" for name, value in mpi.environment.items()]
    here.run(*EMPTIED, "PATH=/usr/bin", *variables, *mpi.launch(2), "./copy")
    embedded = [here.profile(rank).calls("MPI_") for rank in range(2)]
    assert assert_all_matched(here) == 20 and len(here.runs()) == 1
    here.mpirun(mpi, 2, ring)
    assert embedded == [here.profile(rank).calls("MPI_") for rank in range(2)] == [CALLS] * 2


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-no-pie", "-fno-pic"],
        ["-Wl,--spare-dynamic-tags=0,--build-id=none"],
        ["-fuse-ld=gold"],
    ],
    ids=["usual", "fixed", "tight", "gold"],
)
def test_the_program_does_not_notice(here, flags):
    program = surroundings(*flags)
    embed(here, "--instrument", "step", program=program)
    assert here.run("readelf", "--all", "copy").stderr == ""
    (here / "bin").mkdir()
    link = here / "bin/linked"
    command = [*EMPTIED, "KEPT=yes", "bash", "-c", 'exec -a -own bin/linked "" "a b" --help']
    link.symlink_to(program)
    bare = here.run(*command, status=STATUS)
    link.unlink()
    link.symlink_to(here / "copy")
    assert outcome(here.run(*command, status=STATUS)) == outcome(bare)
    assert bare.stdout == "first\nlibrary\nlinked 3 yes\n[-own][][a b][--help]"
    assert here.profile().own_calls() == {"step": 5}


def test_a_stripped_copy_that_is_a_scripts_interpreter(here):
    embed(here)
    assert here.run("strip", "copy").stderr == ""
    (here / "script").write_text(f"#!{here / 'copy'} -x\n")
    (here / "script").chmod(0o755)
    result = here.run(*EMPTIED, "./script", "a", status=STATUS)
    assert result.stdout.endswith(f"[{here / 'copy'}][-x][./script][a]")
    assert len(here.runs()) == 1


def test_variables_beat_its_settings_and_those_beat_rexec_toml(here):
    (here / "it's chosen").write_text("BEGIN_INCLUDE_LIST\nstep\nEND_INCLUDE_LIST\n")
    options = ["--select", "it's chosen", "--output-dir", "out", "--metadata", "who=$copy"]
    embed(here, *options, env={"REXEC_RUN_NAME": "not-kept"})
    (here / "job").mkdir()
    (here / "job/rexec.toml").write_text('metadata = "who=toml"\noutput = "elsewhere"\n')
    for variables, who in [([], "$copy"), (["TAU_METADATA=who=tau"], "tau")]:
        here.run("env", "-C", "job", *variables, "../copy", status=STATUS)
        profile = type(here)(here / "job/out").profile()
        assert (profile.metadata["who"], profile.own_calls()) == (who, {"step": 5})
    assert not here.names("job/out/rexec.data/not-kept*")


def test_it_is_recorded_once_under_rexec_and_not_at_all_on_request(here):
    embed(here)
    result = here.run("./copy", env={"REXEC_TAGS": "disable"}, status=STATUS)
    assert (result.stderr, here.runs()) == ("", [])
    here.rexec("./copy", status=STATUS)
    assert len(here.runs()) == 1 and here.names("profile.*") == ["profile.0.0.0"]


@pytest.mark.parametrize("trouble", ["gone", "bad setting", "loader", "setgid"])
def test_it_runs_unrecorded_with_one_line(here, trouble):
    (here / "prefix").mkdir()
    shutil.copy(REXEC, here / "prefix")
    (here / "prefix/librexec.so").symlink_to(REXEC.with_name("librexec.so"))
    here.run("prefix/rexec", "embed", surroundings(), "-o", "copy")
    command = ["./copy"]
    if trouble == "gone":
        shutil.rmtree(here / "prefix")
    elif trouble == "bad setting":
        (here / "rexec.toml").write_text("no such thing\n")
    elif trouble == "loader":
        command.insert(0, "/lib64/ld-linux-x86-64.so.2")
    else:
        os.chown(here / "copy", -1, 12345)
        (here / "copy").chmod(0o2755)
    result = here.run(*command, env={"LD_LIBRARY_PATH": "/none", "TMPDIR": "/tmp"}, status=STATUS)
    assert result.stdout.startswith("first\nlibrary\n") and result.stdout.endswith("[./copy]")
    [line] = result.stderr.splitlines()
    assert "the program runs, but is not recorded" in line and not here.runs()


def test_what_cannot_be_embedded_is_refused_with_the_reason(here):
    program = shutil.copy(surroundings(), here / "program")
    content = program.read_bytes()
    (here / "script").write_text("#!/bin/sh\n")
    (here / "text").write_text("words\n")
    (here / "cut").write_bytes(content[: len(content) // 2])
    (here / "foreign").write_bytes(content[:18] + b"\x15\0" + content[20:])
    shutil.copy(program, here / "setuid").chmod(0o4755)
    os.link(program, here / "same")
    here.rexec("embed", "program", "-o", "embedded")
    for arguments, reason in [
        (["script", "-o", "copy"], "it is a script"),
        (["text", "-o", "copy"], "it is no executable"),
        (["cut", "-o", "copy"], "cut short"),
        (["foreign", "-o", "copy"], "another kind of CPU"),
        (["setuid", "-o", "copy"], "it is setuid"),
        ([build("ticks.c", "-static"), "-o", "copy"], "it is fully static"),
        ([build("ticks.c", "-static-pie"), "-o", "copy"], "it is fully static"),
        ([build(SOURCE, "-DLIBRARY", "-shared", "-fPIC"), "-o", "copy"], "it is a library"),
        (["embedded", "-o", "copy"], "it records itself already"),
        (["program", "-o", "./program"], "-o names the program itself"),
        (["program", "-o", "same"], "-o names the program itself"),
        (["program", "-o", "."], "-o must name a file"),
        (["program"], "--output <COPY>"),
        (["--only", "mip", "program", "-o", "copy"], "'mip', which is no source"),
    ]:
        [line] = here.rexec("embed", *arguments, status=2).stderr.splitlines()
        assert reason in line
    assert not (here / "copy").exists() and program.read_bytes() == content


def test_a_copy_that_may_lose_its_libraries_gets_a_warning(here):
    [warning] = warnings(embed(here, program=surroundings("-Wl,-rpath,$ORIGIN/lib")))
    assert "finds libraries by $ORIGIN" in warning


def test_cmake_links_it_in(here):
    shutil.copytree(ROOT / "api", here / "a prefix")
    (here / "a prefix/bin").mkdir()
    (here / "a prefix/bin/rexec").symlink_to(REXEC)
    project = ROOT / "tests/programs/embedded/project"
    here.run("cmake", "-S", project, "-B", "build", f"-DCMAKE_PREFIX_PATH={here / 'a prefix'}")
    assert here.run("cmake", "--build", "build").stderr == ""
    assert here.run(*EMPTIED, "build/relax").stderr == ""
    assert here.profile().own_calls() == {"__grid_MOD_relax": 500, "residual_": 50}

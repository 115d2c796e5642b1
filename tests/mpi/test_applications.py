"""Real programs give their usual results, and every message of theirs is matched."""

import re
from pathlib import Path

from harness import ROOT, archives
from harness.build import build
from harness.mpis import OPEN_MPI
from harness.truth import assert_all_matched


def test_lammps(here, rexec):
    command = ["lmp", "-log", "none", "-in", ROOT / "tests/programs/mpi/melt.lammps"]
    bare = here.run(*OPEN_MPI.launch(4), *command, env=OPEN_MPI.environment)
    traced = here.mpirun(OPEN_MPI, 4, "-q", "--comm-matrix", *command)
    states = [re.findall(r"^state .*", run.stdout, re.MULTILINE) for run in (bare, traced)]
    assert len(states[0]) == 5 and states[0] == states[1]
    assert traced.stderr == bare.stderr
    assert assert_all_matched(here) > 3000
    archives.assert_same_events(archives.Archive(archives.export(here)), rexec.load(here.path))


def test_hpcc(here):
    settings = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    (here / "hpccinf.txt").write_text(re.sub(r"(?m)^\d+(?= +Ns$)", "200", settings))
    result = here.mpirun(OPEN_MPI, 4, "-q", "--comm-matrix", "hpcc")
    assert "rexec" not in result.stderr
    report = (here / "hpccoutf.txt").read_text()
    assert "\nSuccess=1\n" in report and "FAILED" not in report
    assert assert_all_matched(here) > 10_000
    archives.export(here)


def test_threaded_fftw(here):
    libraries = ["-lfftw3_mpi", "-lfftw3_threads", "-lfftw3", "-lm"]
    program = build("mpi/transform.c", *libraries, mpi=OPEN_MPI)
    assert here.mpirun(OPEN_MPI, 3, "--comm-matrix", program).stdout == "verified\n"
    assert assert_all_matched(here) >= 12
    for rank in range(3):
        assert here.profile(rank, thread=1).calls("sem_wait")

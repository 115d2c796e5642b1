"""Several runs in one folder: none loses data, and none is mixed with another."""

import tarfile

from harness import REXEC
from harness.build import build
from harness.folder import Folder
from harness.mpis import DEBIAN, OPEN_MPI

WAITS = "select process, count(*) from calls where name = 'sem_wait' group by 1 order by 1"


def ticks_in(folder):
    return [profile.calls()["sem_wait"] for profile in folder.profiles()]


def ticks_recorded(here, run):
    here.rexec("export", run, "--format", "tau", "-o", "exported")
    return ticks_in(Folder(here / "exported"))


def test_twenty_jobs_at_once(here):
    jobs = []
    for count in range(1, 21):
        mpi = DEBIAN[count % 2]
        command = [*mpi.launch(2), REXEC, build("ticks.c"), count, "go"]
        # Open MPI's launchers race each other to make a shared temporary folder.
        (here / f"tmp{count}").mkdir()
        jobs.append(
            here.start(*command, env=mpi.environment | {"TMPDIR": f"{here.path}/tmp{count}"})
        )
    for job in jobs:
        assert [job.stdout.readline() for _ in range(2)] == ["ticked\n"] * 2
    (here / "go").touch()
    messages = [here.finish(job).stderr for job in jobs]

    assert sum("another run has the output folder" in message for message in messages) == 19
    folders = [here, *(Folder(run) for run in here.runs() if (run / "rexec.pftrace").exists())]
    expected = [[count, count] for count in range(1, 21)]
    assert sorted(map(ticks_in, folders)) == expected
    assert sorted(ticks_recorded(here, run) for run in here.runs()) == expected
    assert [count for _, count in here.query(WAITS)[0]] == ticks_in(here)


def test_two_runs_in_a_row_from_one_shell(here):
    ticks = build("ticks.c")
    script = f"for n in 1 2; do {REXEC} {ticks} $n >/dev/null; grep sem_wait profile.0.0.0; done"
    rows = here.run("sh", "-c", script).stdout.splitlines()
    assert [row.split()[1] for row in rows] == ["1", "2"]
    assert [ticks_recorded(here, run) for run in here.runs()] == [[1], [2]]


def test_a_rerun_with_fewer_ranks_leaves_none_of_the_earlier_profiles(here, mpi):
    here.mpirun(mpi, 4, build("ticks.c"), 1)
    here.mpirun(mpi, 2, build("ticks.c"), 2)
    assert ticks_in(here) == [2, 2]
    assert here.query(WAITS) == [[("rank 0", 2), ("rank 1", 2)]]
    assert ticks_recorded(here, here.runs()[0]) == [1] * 4


def test_ranks_that_start_seconds_apart_make_one_run(here, mpi):
    late = 'sleep $((2 * ${PMI_RANK:-$OMPI_COMM_WORLD_RANK})); exec "$@"'
    here.run(
        *mpi.launch(3), "sh", "-c", late, "sh", REXEC, build("ticks.c"), 5, env=mpi.environment
    )
    assert len(here.runs()) == 1
    assert ticks_in(here) == [5] * 3
    assert here.query(WAITS) == [[(f"rank {rank}", 5) for rank in range(3)]]


def test_a_launcher_id_that_comes_again_starts_a_new_run(here):
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}
    for count in (1, 2):
        for rank in "01":
            here.rexec(build("ticks.c"), count, env=step | {"SLURM_PROCID": rank})
    assert [ticks_recorded(here, run) for run in here.runs()] == [[1, 1], [2, 2]]


def test_a_run_name_that_is_taken_does_not_destroy_the_recording(here):
    for count in (1, 2):
        here.rexec("--run-name", "mine", build("ticks.c"), count)
    assert [ticks_recorded(here, name) for name in ("mine", "mine-2")] == [[1], [2]]


def test_profiles_from_tau_survive_in_an_archive(here):
    def from_tau(label):
        return (
            "1 templated_functions_MULTI_TIME\n"
            "# Name Calls Subrs Excl Incl ProfileCalls # <metadata></metadata>\n"
            f'"{label}" 1 0 5 5 0 GROUP="TAU_DEFAULT" \n0 aggregates\n'
        )

    names = ["profile.0.0.0", "profile.7.0.1"]
    for archive in ["tau-profiles.tar.gz", "tau-profiles-2.tar.gz"]:
        for name in names:
            (here / name).write_text(from_tau(archive + name))
        result = here.mpirun(OPEN_MPI, 2, build("ticks.c"), 3)
        assert result.stderr.count(archive) == 1
        assert ticks_in(here) == [3, 3]
        with tarfile.open(here / archive) as packed:
            for name in names:
                assert packed.extractfile(name).read().decode() == from_tau(archive + name)

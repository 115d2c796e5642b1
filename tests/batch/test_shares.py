"""One export by several tasks."""

import shutil

import pytest
from harness.build import build
from harness.mpis import MPICH, OPEN_MPI
from harness.same import warnings
from harness.tables import ask, contents
from harness.trace import argument, query


@pytest.mark.alone
def test_four_tasks_export_64_ranks_as_one_process_does(here):
    here.mpirun(OPEN_MPI, 64, "-q", build("mpi/shift.c", mpi=OPEN_MPI))
    # The tasks then have to make it.
    (here / "rexec.data/latest/index").unlink()
    for mpi, kind in [
        (OPEN_MPI, "parquet"),
        (MPICH, "tau"),
        (OPEN_MPI, "perfetto"),
        (MPICH, "folded"),
    ]:
        result = here.mpirun(mpi, 4, "export", "--format", kind, "-o", f"shared/{kind}/")
        assert not warnings(result) and (kind == "folded" or "from 4 shares" in result.stderr)
        here.rexec("export", "--format", kind, "-o", f"serial/{kind}/")
        if kind != "perfetto":
            assert contents(here / "shared" / kind) == contents(here / "serial" / kind)
    assert len(here.names("shared/tau/profile.*.0.0")) == 64 and not here.names("shared/*/.*")
    assert ask(
        here / "shared/parquet", "select count(distinct rank), count(distinct id) from messages"
    ) == [[(64, 640)]]

    statements = [
        f"select process, name, ts, dur, {argument('site')} from calls order by 1, 3, 2, 4",
        "select * from arrows order by sent",
        """select ts, frame.name, line_number from perf_sample
           join stack_profile_callsite site on callsite_id = site.id
           join stack_profile_frame frame on frame_id = frame.id
           left join stack_profile_symbol using (symbol_set_id) order by 1, 2""",
        "select count(*), sum(size) from heap_profile_allocation",
    ]
    shared, serial = (
        query(here / it / "perfetto/rexec.pftrace", *statements) for it in ["shared", "serial"]
    )
    assert shared == serial and len(shared[1]) == 640


def test_a_failed_share_is_run_again_alone(here, stored):
    def share(text, **how):
        return here.rexec("export", "ring", "--format", "parquet", "--share", text, **how)

    stored("ring")
    assert "can be run again with --share" in share("0/3").stderr
    share("0/3")
    assert "1/3 is not yet" in share("2/3", env={"REXEC_SAMPLE_RATE": "99"}).stderr
    assert not here.names("rexec.parquet/[a-z]*")
    assert "from 3 shares" in share(" 1 / 3").stderr
    here.rexec("export", "ring", "--format", "parquet", "-o", "serial")
    assert contents(here / "rexec.parquet") == contents(here / "serial")
    assert "such as 0/4" in share("3/3", status=2).stderr


def test_a_rank_that_has_gone_is_named(here, stored):
    run = stored("ring")
    here.rexec("report", run)
    shutil.rmtree(run / "rank.0")
    results = [
        here.rexec("export", run, "--format", "tau", "--share", f"{it}/2") for it in range(2)
    ]
    assert "there is nothing from rank 0" in warnings(results[1])[0]
    assert here.profile(0).metadata["rexec Missing Rank"] == "on"
    assert here.profile(1).calls("MPI_Send") == {"MPI_Send": 10}


def test_a_rank_that_is_lost_between_shares_or_comes_back(here, stored):
    def export(*options):
        return here.rexec("export", run, "--format", "tau", *options)

    run = stored("ring")
    export("--ranks", "1")
    assert (run / "index").exists()
    export("--share", "1/2")
    checkpoint = run / "rank.0/checkpoint.1"
    whole = checkpoint.read_bytes()
    checkpoint.write_bytes(whole[:100])
    assert "rank 0 is left out" in warnings(export("--share", "0/2"))[0]
    assert here.profile(0).metadata["rexec Missing Rank"] == "on"
    assert here.profile(1).calls("MPI_Send") == {"MPI_Send": 10}

    checkpoint.write_bytes(whole)
    assert not warnings(export("--ranks", "0"))
    assert here.profile(0).calls("MPI_Send") == {"MPI_Send": 10}


def test_putting_together_can_be_repeated(here, stored):
    def share(text, **how):
        return here.rexec("export", "ring", "--format", "tau", "-o", "out", "--share", text, **how)

    stored("ring")
    share("0/2")
    # Rank 0's profile has been taken when this one turns out to be in the way.
    [meeting] = (here / "out").glob(".rexec-shares-*")
    obstacle = meeting / "0/profile.1.0.0"
    obstacle.mkdir()
    share("1/2", status=1)
    assert not here.names("out/profile.*")
    obstacle.rmdir()
    assert "from 2 shares" in share("1/2").stderr
    here.rexec("export", "ring", "--format", "tau", "-o", "serial")
    assert contents(here / "out") == contents(here / "serial")


def test_a_job_that_is_submitted_again_takes_no_share_of_the_earlier_one(here, stored):
    def task(job, number):
        env = {"SLURM_STEP_ID": job, "SLURM_PROCID": number, "SLURM_STEP_NUM_TASKS": "2"}
        return here.rexec("export", "ring", "--format", "parquet", env=env).stderr

    stored("ring")
    task("1", "0")
    assert "from 2 shares" not in task("2", "1")
    assert "from 2 shares" in task("2", "0") and not here.names("rexec.parquet/.*")

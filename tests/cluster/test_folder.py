"""Hosts that share a folder, and agree on nothing else."""

import json
import os
import time

import pytest
from harness import ROOT
from harness.build import build
from harness.cluster import AS_A_TASK
from harness.folder import wait_until
from harness.mpis import OPEN_MPI

RING = ROOT / "examples/ring_c.c"
LUSTRE = pytest.mark.parametrize("stamps_own_files", [False, True], ids=["nfs", "lustre"])


def ticks(count, *until):
    return [build("ticks.c"), count, *until]


def ticks_in(server):
    return [profile.calls()["sem_wait"] for profile in server.profiles("*.0.0")]


def start_ticking(hosts, step, on, *prefix):
    """Returns tasks that run until the server has the file `go`."""
    until = hosts.server / "go"
    tasks = hosts.srun(step, on, *prefix, "rexec", *ticks(5, until))
    assert [task.stdout.readline() for task in tasks] == ["ticked\n"] * len(on)
    wait_until(lambda: len(hosts.server.names("rexec.data/latest/*/checkpoint.1")) == len(on))
    return tasks


def listing(server):
    return {path: path.lstat().st_ino for path in server.path.rglob("*")}


@pytest.mark.parametrize("leftover", [None, ".rexec-lock"])
def test_all_tasks_start_and_make_one_run(cluster, leftover):
    hosts = cluster(45, 45, -4000, latency_ms=5)
    if leftover:
        (hosts.server / leftover).mkdir()
    for step in [1, 2]:
        out, err = hosts.wait(hosts.srun(step, hosts.hosts * 4, "rexec", *ticks(step)))
        assert out == "ticked\n" * 12 and ticks_in(hosts.server) == [step] * 12
        assert len(hosts.server.runs()) == step and "output folder" not in err


@LUSTRE
def test_wrong_clocks_give_one_recording_that_is_merged_once(cluster, mpi, stamps_own_files):
    hosts = cluster(90, 0, 4000, stamps_own_files=stamps_own_files)
    start = time.monotonic()
    result = hosts.run(*hosts.mpirun(mpi, 6), "rexec", build(RING, mpi=mpi))
    took = time.monotonic() - start
    assert (
        result.stderr.count("recorded 6 ranks on 3 hosts") == 1 and "warning" not in result.stderr
    )
    assert len(hosts.server.runs()) == 1
    assert hosts.server.query("select count(*), min(sent < arrived) from arrows") == [[(60, 1)]]
    assert json.loads(hosts.rexec("report", "--json", host="h2").stdout)["seconds"] < took


def test_a_job_without_messages_has_its_true_length(cluster):
    hosts = cluster(0, 10, -3600)
    start = time.monotonic()
    hosts.wait(hosts.srun(0, hosts.hosts, "rexec", "sleep", 1))
    took = time.monotonic() - start
    assert 1 <= json.loads(hosts.rexec("report", "--json").stdout)["seconds"] < took


@LUSTRE
def test_status_names_a_deadlock(cluster, stamps_own_files):
    hosts = cluster(0, 10, -7200, stamps_own_files=stamps_own_files)
    job = hosts.start(*hosts.mpirun(OPEN_MPI, 3), "rexec", build("cluster/crossed.c", mpi=OPEN_MPI))
    assert job.stdout.readline() == "stuck\n"

    def status(host):
        return json.loads(hosts.rexec("status", "--json", host=host).stdout)

    wait_until(lambda: status("h2")["deadlock"] == [0, 1, 2])
    for host in hosts.hosts:
        found = status(host)
        assert found["state"] == "running" and found["age_seconds"] < 5
        assert [rank["state"] for rank in found["ranks"]] == ["deadlocked"] * 3


def test_status_knows_a_killed_job_from_a_host_whose_clock_is_behind(cluster):
    hosts = cluster(0, 0, -7200)
    tasks = start_ticking(hosts, 0, ["h1", "h2"], *AS_A_TASK)
    hosts.signal_step("KILL")
    hosts.wait(tasks, status=137)
    before = listing(hosts.server)
    assert json.loads(hosts.rexec("status", "--json", host="h3").stdout)["state"] == "stale"
    assert "unfinished" in hosts.rexec("ls", host="h3").stdout and listing(hosts.server) == before


def test_commands_leave_a_running_job_alone(cluster):
    hosts = cluster(9000, 0, 0)
    tasks = start_ticking(hosts, 0, ["h2", "h3"])
    before = listing(hosts.server)
    assert "running" in hosts.rexec("ls").stdout
    for command in [["status"], ["report"], ["clean", "--all"], ["clean", "--older-than", "0s"]]:
        hosts.rexec(*command)
    for command in [["finish"], ["clean", "latest"]]:
        assert "still being recorded" in hosts.rexec(*command, status=1).stderr
    assert listing(hosts.server) == before
    (hosts.server / "go").touch()
    assert "warning" not in hosts.wait(tasks)[1] and ticks_in(hosts.server) == [5, 5]


def test_a_job_that_is_cut_off_from_the_folder_is_kept_and_goes_on(cluster):
    hosts = cluster(0, 0)
    tasks = start_ticking(hosts, 0, ["h2", "h2"])
    script = "cd /; kill -STOP $NFS_CLIENT; echo; until [ -e $STEP/CONT ]; do sleep 0.1; done"
    outage = hosts.start("bash", "-c", script + "; kill -CONT $NFS_CLIENT", host="h2")
    assert outage.stdout.readline() == "\n"
    assert "may only be suspended" in hosts.rexec("clean", "--all").stderr
    hosts.rexec("report")
    assert "may only be suspended" in hosts.rexec("clean", "--all").stderr
    hosts.signal_step("CONT")
    hosts.wait([outage])
    (hosts.server / "go").touch()
    assert "warning" not in hosts.wait(tasks)[1] and ticks_in(hosts.server) == [5, 5]
    assert hosts.server.profile(1).metadata["rexec Ending"] == "exited with status 0"
    hosts.rexec("clean", "--all")
    assert not hosts.server.runs()


@pytest.mark.parametrize("next_hosts", [["h1", "h2"], ["h3"]])
def test_the_step_after_a_killed_one_has_the_folder(cluster, next_hosts):
    hosts = cluster(0, 0, 0)
    tasks = start_ticking(hosts, 0, ["h1", "h2"], *AS_A_TASK)
    hosts.signal_step("KILL")
    hosts.wait(tasks, status=137)
    _, err = hosts.wait(hosts.srun(1, next_hosts, "rexec", *ticks(7)))
    assert "output folder" not in err and ticks_in(hosts.server) == [7] * len(next_hosts)
    assert (
        "another run has the output folder"
        in hosts.rexec("finish", hosts.server.runs()[0].name).stderr
    )
    assert ticks_in(hosts.server) == [7] * len(next_hosts)


def test_a_job_on_other_hosts_keeps_the_folder(cluster):
    hosts = cluster(0, 9000)
    tasks = start_ticking(hosts, 0, ["h1", "h1"])
    assert "another run has the output folder" in hosts.rexec(*ticks(7), host="h2").stderr
    (hosts.server / "go").touch()
    assert "warning" not in hosts.wait(tasks)[1] and ticks_in(hosts.server) == [5, 5]


def test_without_hard_links(cluster):
    hosts = cluster(0, 0, no_links=True)
    (hosts.server / "profile.0.0.0").write_text("1 templated_functions\n# Name\n")
    hosts.wait(hosts.srun(0, hosts.hosts, "rexec", *ticks(3)))
    assert ticks_in(hosts.server) == [3, 3] and hosts.server.names("*.tar.gz")
    for kind in ["tau", "parquet"]:
        _, err = hosts.wait(hosts.srun(1, hosts.hosts, "rexec", "export", "--format", kind))
        assert err.count("from 2 shares") == 1
    assert (
        ticks_in(hosts.server) == [3, 3] and len(hosts.server.names("rexec.parquet/calls/*")) == 2
    )


@pytest.mark.parametrize("quota", [1, 2000, 35_000])
def test_a_full_quota_is_named_and_nothing_is_called_complete(cluster, quota):
    hosts = cluster(0, quota=quota)
    result = hosts.rexec("sh", "-c", "sleep 0.1; exit 3", status=3)
    assert "warning" in result.stderr and "quota exceeded" in result.stderr
    assert "trace:" not in result.stderr and "profiles:" not in result.stderr
    assert not hosts.server.names("profile.*") + hosts.server.names("*.pftrace")
    assert "complete" not in hosts.rexec("ls").stdout


def test_an_id_that_comes_again_after_hours_starts_a_new_run(cluster):
    hosts = cluster(0)
    step = {"SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2}
    hosts.rexec(*ticks(1), env=step | {"SLURM_PROCID": 0})
    for path in hosts.server.path.glob("rexec.data/.jobs/**/*"):
        os.utime(path, (time.time() - 7200,) * 2)
    for rank in [1, 0]:
        hosts.rexec(*ticks(2), env=step | {"SLURM_PROCID": rank})
    assert len(hosts.server.runs()) == 2 and ticks_in(hosts.server) == [2, 2]

"""Threads that lack a core, or have a bad one. Siblings, nodes and quotas are made up."""

import contextlib
import os

import pytest
from harness import REXEC
from harness.build import build
from harness.findings import blaming_the_code, report
from harness.mpis import OPEN_MPI

pytestmark = pytest.mark.alone
FIRST, SECOND = sorted(os.sched_getaffinity(0))[:2]
TWO_THREADS = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}


def transport():
    return build("causes/transport.F90", "-fno-inline", mpi=OPEN_MPI)


def teams():
    return build("causes/teams.cpp", "-fopenmp", "-lstdc++", compiler="g++")


@contextlib.contextmanager
def neighbour(here, cpu):
    process = here.start("taskset", "-c", cpu, "sh", "-c", "while :; do :; done")
    try:
        yield
    finally:
        process.kill()
        process.communicate()


def run_bound(here, cpus):
    """Rank n gets the n-th of `cpus`. Returns the seconds for which the ranks were stopped."""
    script = f'shift $PMIX_RANK; exec taskset -c $1 {REXEC} "$0" healthy'
    command = [*OPEN_MPI.launch(len(cpus)), "sh", "-c", script, transport(), *cpus]
    lines = here.run(*command, env=OPEN_MPI.environment).stdout.splitlines()
    return sum(float(line.split()[1]) for line in lines)


def run_with_files(here, script, cpus, threads="2"):
    job = f'{script}\nexec taskset -c {cpus} "$0" "$1" healthy'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-ec", job, REXEC, teams()]
    here.run(*command, env=TWO_THREADS | {"OMP_NUM_THREADS": threads})
    return report(here)


def test_a_noisy_neighbour(here):
    transport()
    with neighbour(here, SECOND):
        stopped = run_bound(here, [FIRST, SECOND])
    found = report(here)
    first = found["findings"][0]
    assert (first["cause"], first["caused_by"]) == ("foreign_load", [1])
    assert first["seconds"] == pytest.approx(stopped, rel=0.25) and not blaming_the_code(found)
    assert f"on CPU {SECOND}." in first["explanation"][1]
    sets = found["placement"][0]["sets"]
    assert [(it["cpus"], it["ranks"]) for it in sets] == [(str(FIRST), [0]), (str(SECOND), [1])]


def test_four_ranks_on_two_cores(here):
    run_bound(here, [f"{FIRST},{SECOND}"] * 4)
    found = report(here)
    first = found["findings"][0]
    assert (first["cause"], first["ranks"]) == ("crowded_cores", [0, 1, 2, 3])
    assert first["gain_seconds"] == pytest.approx(0.6, rel=0.3) and not blaming_the_code(found)
    assert "at most 2 ranks" in first["explanation"][-1]
    assert "mpirun --map-by core --bind-to core" in first["explanation"][-1]


def test_threads_on_one_core_name_their_maker(here):
    here.run("taskset", "-c", FIRST, REXEC, teams(), "healthy", env=TWO_THREADS)
    found = report(here)
    first = found["findings"][0]
    assert first["cause"] == "crowded_cores" and not blaming_the_code(found)
    assert first["seconds"] == pytest.approx(0.8, rel=0.25)
    assert "OpenMP has started 1 of them." in first["explanation"]
    assert "Set OMP_NUM_THREADS=1" in first["explanation"][-1]


def test_sibling_threads_beside_an_idle_core(here):
    cpus = [FIRST, SECOND, SECOND + 1, SECOND + 2]
    (here / "stat").write_text("".join(f"cpu{it} 0 0 0 0 0 0 0 0\n" for it in cpus))
    (here / "siblings").write_text(f"{FIRST},{SECOND}\n")
    mounts = [
        f"mount --bind siblings /sys/devices/system/cpu/cpu{it}/topology/thread_siblings_list"
        for it in cpus[:2]
    ]
    script = "\n".join([*mounts, "mount --bind stat /proc/stat"])
    first = run_with_files(here, script, f"{FIRST},{SECOND}")["findings"][0]
    assert (first["kind"], first["cause"]) == ("sibling_threads", "crowded_cores")
    assert f"nothing runs on CPUs {SECOND + 1}-{SECOND + 2}." in first["explanation"][1]


def test_memory_on_a_far_node(here):
    for node, cpus in enumerate([FIRST, SECOND]):
        (here / f"nodes/node{node}").mkdir(parents=True)
        (here / f"nodes/node{node}/cpulist").write_text(f"{cpus}\n")
    (here / "nodes/has_memory").write_text("0-1\n")
    (here / "maps").write_text("7f00 default anon=40000 N0=10000 N1=30000 kernelpagesize_kB=4\n")
    script = "mount --bind nodes /sys/devices/system/node; mount --bind maps /proc/$$/numa_maps"
    first = run_with_files(here, script, FIRST, threads="1")["findings"][0]
    assert first["cause"] == "far_memory" and "75%" in first["explanation"][1]


def test_a_cgroups_quota(here):
    script = """mount -t tmpfs none /sys/fs/cgroup
        echo 50000 100000 > /sys/fs/cgroup/cpu.max
        echo throttled_usec 0 > /sys/fs/cgroup/cpu.stat
        (sleep 0.7; echo throttled_usec 800000 > /sys/fs/cgroup/cpu.stat) &"""
    teams()
    # It stands in for the quota in holding the program back.
    with neighbour(here, FIRST):
        found = run_with_files(here, script, FIRST, threads="1")
    first = found["findings"][0]
    assert first["cause"] == "cpu_quota" and "0.5" in first["explanation"][1]
    assert "foreign_load" not in [it["cause"] for it in found["findings"]]

"""Several hosts on one machine, each with its own name, pids, network, clocks and NFS client."""

import json
import os
import shlex
import subprocess
from pathlib import Path

from harness import REXEC
from harness.build import build
from harness.folder import Folder, clean_environment, wait_until
from harness.mpis import MPICH_5, OPEN_MPI

PYTHON = ["/usr/bin/python3", "-S"]
HOST_DAEMON = Path(__file__).with_name("host_daemon.py")
AS_A_TASK = [*PYTHON, Path(__file__).with_name("step_daemon.py")]
OVER_TCP = {
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "eth0",
    "OMPI_MCA_oob_tcp_if_include": "eth0",
    "FI_TCP_IFACE": "eth0",
}
# Debian's MPICH hangs in MPI_Finalize over TCP, with or without rexec.
MPIS = [OPEN_MPI, MPICH_5]


class Cluster:
    """`ahead` has the seconds by which each host's clock is wrong. The options are those of
    nfs_client.cpp. Commands run in the shared folder, which `server` shows as it really is."""

    def __init__(self, here, ahead, stamps_own_files=False, **nfs):
        self.here, self.server, self.step = here, Folder(here / "server"), here / "step"
        self.hosts = [f"h{number + 1}" for number in range(len(ahead))]
        for name in ["server", "job", "step"]:
            (here / name).mkdir()
        self.ssh = here / "on"
        daemon = shlex.join(map(str, [*PYTHON, HOST_DAEMON]))
        self.ssh.write_text(f'#!/bin/sh\nexec {daemon} on {shlex.quote(str(here.path))} "$@"\n')
        self.ssh.chmod(0o755)
        client = build("cluster/nfs_client.cpp", "-I/usr/include/fuse3", "-lfuse3")
        common = clean_environment() | OPEN_MPI.environment | MPICH_5.environment | OVER_TCP

        common |= {
            "PATH": f"{REXEC.parent}:{os.environ['PATH']}",
            "LD_PRELOAD": str(build("cluster/wrong_clock.c", "-shared", "-fPIC")),
            "STEP": str(self.step),
            "TMPDIR": "/dev/shm",
        }
        for host, seconds in zip(self.hosts, ahead, strict=True):
            options = nfs | {"own_clock": seconds * stamps_own_files}
            settings = {
                "client": str(client),
                "nfs": {name.upper(): str(int(value)) for name, value in options.items()},
                "environment": common | {"CLOCK_AHEAD": str(seconds)},
            }
            (here / f"{host}.json").write_text(json.dumps(settings))
        apart = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--kill-child"]
        network = [*apart, "--mount-proc", *PYTHON, HOST_DAEMON, "network", here.path, len(ahead)]
        path = {"PATH": os.environ["PATH"] + ":/usr/sbin"}
        self.network = here.start(*network, env=path, stdin=subprocess.PIPE, stderr=None)
        assert self.network.stdout.readline() == "ready\n"

    def close(self):
        self.network.communicate()

    def start(self, *words, host="h1", env=None, **how):
        variables = [f"{name}={value}" for name, value in (env or {}).items()]
        return self.here.start(
            self.ssh, host, shlex.join(["env", *variables, *map(str, words)]), **how
        )

    def run(self, *words, status=0, **options):
        return self.here.finish(self.start(*words, **options), status)

    def rexec(self, *words, **options):
        return self.run("rexec", *words, **options)

    def mpirun(self, mpi, ranks):
        """The launcher's words. Ranks go to the hosts in turn."""
        hosts = ",".join(self.hosts)
        if mpi != OPEN_MPI:
            remote = ["-launcher", "rsh", "-launcher-exec", self.ssh, "-genvnone", "-hosts", hosts]
        else:
            remote = ["--mca", "plm_rsh_agent", self.ssh, "--mca", "plm_rsh_no_tree_spawn", "1"]
            remote += ["--map-by", "node", "-H", hosts]
        return [*mpi.launch(ranks), *remote]

    def srun(self, step, hosts, *words, env=None):
        """Starts a task on each of `hosts`, with Slurm's variables."""
        job = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": step, "SLURM_STEP_NUM_TASKS": len(hosts)}
        return [
            self.start(*words, host=host, env=job | {"SLURM_PROCID": rank} | (env or {}))
            for rank, host in enumerate(hosts)
        ]

    def wait(self, tasks, status=0):
        """Returns their stdout and their stderr, each joined."""
        results = [self.here.finish(task, status) for task in tasks]
        return "".join(it.stdout for it in results), "".join(it.stderr for it in results)

    def signal_step(self, name):
        (self.step / name).touch()

    def end_step(self, job, status=None):
        result = self.here.finish(job, status)
        wait_until(lambda: not any(self.step.glob("task-*")))
        return result

"""On a machine with other users: nothing leaks to them, and nothing is left behind."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import REXEC
from harness.build import build
from harness.cued import Cued
from harness.processes import wait_for_all

AS_NOBODY = ["sudo"] * (os.getuid() != 0) + ["setpriv", "--reuid=65534"]
ASK = """
import socket, sys
client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
client.connect("\\0" + sys.argv[1])
try:
    client.send(bytes.fromhex(sys.argv[2]))
    print(len(socket.recv_fds(client, 100, 2)[1]))
except ConnectionError:
    print(0)"""
POSE = """
import socket, sys
server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
server.bind("\\0" + sys.argv[1]); server.listen(); print(flush=True)
print(server.accept()[0].recv(100).hex())"""
# Runs with empty temporary folders, and then lists them. The build may be in one, so it is in /mnt.
IN_PRIVATE = """mount --bind "${1%/*}" /mnt && shift && unset TMPDIR
    for folder in /tmp /var/tmp /dev/shm; do mount -t tmpfs none $folder; done
    mkdir /tmp/job && cd /tmp/job && /mnt/rexec "$@" 2>&1 | cat > /dev/null
    test -s profile.0.0.0 && rm -r /tmp/job && find /tmp /var/tmp /dev/shm -mindepth 1"""


def request_heard_by(here, *user):
    """What a process says to one who listens where its collector should."""
    address = f"rexec-test-{os.getpid()}"
    server = here.start(*user, "/usr/bin/python3", "-c", POSE, address)
    server.stdout.readline()
    env = {"LD_PRELOAD": str(REXEC.with_name("librexec.so")), "REXEC_COLLECTOR": address}
    assert here.run(build("ticks.c"), 5, env=env).stdout == "ticked\n"
    return here.finish(server).stdout.strip()


def test_a_process_does_not_talk_to_another_users_collector(here):
    assert request_heard_by(here) and not request_heard_by(here, *AS_NOBODY)


def test_another_user_gets_no_memory_from_a_collector(here):
    request, program = request_heard_by(here), Cued(here)
    environment = Path(f"/proc/{program.job.pid}/environ").read_text().split("\0")
    address = dict(entry.partition("=")[::2] for entry in environment)["REXEC_COLLECTOR"]
    for user, files in [([], "2\n"), (AS_NOBODY, "0\n")]:
        assert here.run(*user, "/usr/bin/python3", "-c", ASK, address, request).stdout == files
    program.tick(5)
    assert program.end() == [] and here.profile().calls()["sem_wait"] == 5


def test_only_listed_variables_are_recorded(here):
    secrets = ["HF_TOKEN", "OMP_SECRET", "SLURM_JWT", "REXEC_PASSWORD", "TAU_KEY"]
    env = {name: "hush-hush" for name in secrets} | {"OMP_PLACES": "the-places"}
    here.rexec("-io", "-memory", build("ticks.c"), 1, env=env)
    assert here.profile().metadata["OMP_PLACES"] == "the-places"
    [checkpoint] = here.path.glob("rexec.data/latest/rank.0/checkpoint.*")
    payload = checkpoint.read_bytes()[40:]
    stored = subprocess.run(["zstd", "-d"], input=payload, capture_output=True, check=True).stdout
    assert b"the-places" in stored and b"hush" not in stored
    assert b"hush" not in (here / "profile.0.0.0").read_bytes()


@pytest.mark.parametrize("ending", ["true", "kill -KILL $$", "kill -SEGV $$"])
def test_nothing_is_left_behind(here, ending):
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", IN_PRIVATE, "sh"]
    assert here.run(*unshare, REXEC, "sh", "-c", ending).stdout == ""
    here.rexec("sh", "-c", ending, status=None)
    wait_for_all(here)
    visible = [".rexec-owner", "profile.0.0.0", "rexec.data", "rexec.pftrace"]
    assert here.names("*") == visible


def test_what_another_user_has_left_loads_no_code(here):
    (here / "rexec.toml").write_text("preload = 'libm.so.6'")
    for name in ["theirs", "a b"]:
        (here / name).mkdir()
    for name in ["rexec", "librexec.so"]:
        shutil.copy(REXEC.with_name(name), here / "a b")
    (here / "theirs").chmod(0o1777)
    here.run(*["sudo"] * (os.getuid() != 0), "chown", "12345", "rexec.toml", "theirs")
    assert "is another user's" in here.rexec("true", status=2).stderr

    env = {"XDG_CACHE_HOME": str(here / "theirs"), "TMPDIR": str(here.path)}
    preloaded = here.run("a b/rexec", "--config=rexec.toml", "printenv", "LD_PRELOAD", env=env)
    assert preloaded.stdout.startswith(f"{here.path}/rexec-library-")
    assert preloaded.stdout.endswith(":libm.so.6\n")

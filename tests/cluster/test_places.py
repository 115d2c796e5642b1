"""Where a run goes when the usual place will not do, and code that is hard to reach."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import REXEC
from harness.build import build
from harness.folder import Folder
from harness.same import warnings

READ_ONLY = 'mount --bind job job && mount -o remount,ro,bind job && cd job && exec "$@"'
WITH_MOUNTS = ["unshare", "--map-root-user", "--mount", "sh", "-c"]


def in_a_read_only_folder(here, *words, **options):
    (here / "job").mkdir(exist_ok=True)
    return here.run(*WITH_MOUNTS, READ_ONLY, "sh", REXEC, *words, **options)


def test_a_run_goes_to_the_fallback_and_commands_find_it(here):
    home = {"XDG_STATE_HOME": "", "HOME": str(here / "home")}
    here.rexec("-o", "job", "true")
    result = in_a_read_only_folder(here, build("ticks.c"), 3, env=home)
    [warning], [fallback] = warnings(result), (here / "home/.local/state/rexec").iterdir()
    assert "Read-only" in warning and str(fallback) in warning and result.stdout == "ticked\n"
    assert Folder(fallback).profile().calls()["sem_wait"] == 3
    assert "ticks 3" in in_a_read_only_folder(here, "report", env=home).stdout


def test_without_a_fallback_the_program_runs_unrecorded(here):
    result = in_a_read_only_folder(here, "sh", "-c", "echo $LD_PRELOAD; exit 3", status=3)
    [warning] = warnings(result)
    assert "is not recorded" in warning and result.stdout == "\n"


def test_a_folder_that_the_user_has_named_is_not_replaced(here):
    state = {"XDG_STATE_HOME": str(here / "state")}
    result = in_a_read_only_folder(here, "-o", "out", "echo", "ran", status=1, env=state)
    assert "cannot write to out" in result.stderr and not result.stdout


@pytest.mark.parametrize("umask", ["022", "002"])
def test_users_share_a_folder(umask):
    assert os.geteuid() == 0, "only root can be two users"
    with tempfile.TemporaryDirectory() as path:
        here = Folder(Path(path))
        os.chown(path, 0, 60000), os.chmod(path, 0o2775)
        for file in [REXEC, REXEC.with_name("librexec.so"), build("ticks.c")]:
            shutil.copy(file, path)

        def rexec(user, *words):
            who = ["setpriv", "--reuid", 60000 + user, "--regid", 60000, "--clear-groups"]
            return here.run(*who, "sh", "-c", f'umask {umask}; exec ./rexec "$@"', "sh", *words)

        for user in [1, 2, 1]:
            assert not warnings(rexec(user, "./ticks", user))
            assert here.profile().calls()["sem_wait"] == user
        rexec(2, "export", "--format", "tau")
        assert here.profile().calls()["sem_wait"] == (1 if umask == "002" else 2)


def test_symbols_are_found_on_an_overlay(here):
    for name in ["image", "empty", "root"]:
        (here / name).mkdir()
    shutil.copy(build("ticks.c", "-shared", "-fPIC"), here / "image/libticks.so")
    here.run("gcc", "-o", "image/app", "-Limage", "-lticks", "-Wl,-rpath,$ORIGIN")
    mount = 'mount -t overlay -o lowerdir=image:empty none root && exec "$@"'
    env = {"LD_PRELOAD": str(build("cluster/other_inodes.c", "-shared", "-fPIC"))}
    result = here.run(*WITH_MOUNTS, mount, "sh", REXEC, "--callsite", "root/app", 3, env=env)
    assert not warnings(result) and "check.h" in (here / "profile.0.0.0").read_text()

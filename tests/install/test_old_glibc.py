"""The tarball on a real glibc 2.17, which is RHEL 7's."""

import platform
import re
import shutil
import zipfile

import pytest
from harness import ROOT, package
from harness.build import build
from harness.folder import Folder

LIBRARIES = ROOT / "target/glibc/lib"
SYSROOT = ROOT / f"target/glibc/{platform.machine()}-conda-linux-gnu/sysroot"

pytestmark = pytest.mark.old_glibc


def test_nothing_asks_for_a_later_glibc(here, unpacked):
    module = zipfile.ZipFile(package("*.whl")).extract("rexec/_native.abi3.so", here.path)
    for file in [unpacked / "bin/rexec", unpacked / "lib/librexec.so", module]:
        needs = here.run("readelf", "--version-info", file).stdout
        assert 3 <= max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", needs))) <= 17
        assert max(map(int, re.findall(r"Name: GCC_(\d+)", needs))) <= 4


def test_the_wheel_is_named_for_it():
    assert re.fullmatch(
        r"rexec_profiler-.*-cp39-abi3-manylinux2014_\w+\.whl", package("*.whl").name
    )


def test_threads_exit_and_exceptions_work_on_it(here, unpacked):
    # The kernel takes a program's loader from the root, so this is the only glibc in there.
    root = here / "root"
    shutil.copytree(SYSROOT / "lib64", root / "lib64", symlinks=True)
    for name in ["libgcc_s.so.1", "libstdc++.so.6"]:
        shutil.copy(LIBRARIES / name, root / "lib64")
    shutil.copytree(unpacked, root / "rexec")
    old = [f"--sysroot={SYSROOT}", f"-B{SYSROOT}/usr/lib64", f"-L{LIBRARIES}"]
    old += [f"-L{SYSROOT}/lib64", f"-L{SYSROOT}/usr/lib64"]
    for source in ["unwinding.cpp", "hotspots.c"]:
        shutil.copy(build(source, *old), root)
    folders = ["dev", "proc", "sys"]
    script = "".join(f"mkdir -p {it} && mount --rbind /{it} {it} && " for it in folders)
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    inside += [f'cd root && {script} exec /usr/sbin/chroot . "$@"', "sh"]

    assert "version 2.17" in here.run(*inside, "/lib64/libc.so.6").stdout
    bare = here.run(*inside, "/unwinding").stdout
    result = here.run(*inside, "/rexec/bin/rexec", "-q", "/unwinding")
    assert len(bare.splitlines()) == 4 and (result.stdout, result.stderr) == (bare, "")
    there = Folder(root)
    assert [profile.calls()["sem_wait"] for profile in there.profiles()] == [2, 1, 1]
    assert there.profile().calls("pthread_").items() >= {"pthread_mutex_lock": 2}.items()

    here.run(*inside, "/rexec/bin/rexec", "/hotspots", 0.3)
    stacks = there.stacks()
    assert sum(count for stack, count in stacks.items() if "main" in stack[:-1]) > 20

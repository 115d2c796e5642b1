"""The tarball and the wheel."""

import shutil
import sys

import pytest
from harness import package
from harness.installed import assert_pip_installs, assert_runs_the_ring, hiding


def test_the_tarball_runs_when_moved_linked_to_and_read_only(here, unpacked):
    moved = shutil.copytree(unpacked, here / "first", symlinks=True).rename(here / "my tools")
    (here / "rexec").symlink_to("my tools/bin/rexec")
    assert_runs_the_ring(here, "./rexec", [f"--bind -o ro '{moved}' '{moved}'"])
    assert here.names("home/.cache/rexec-library-*/*/*") == ["librexec.so"]


def test_the_tarball_sets_up_a_shell_and_a_module(here, unpacked):
    (here / "modules").mkdir()
    (here / "modules/rexec").symlink_to(unpacked / "share/modulefiles/rexec")
    module = 'eval "$(modulecmd bash load rexec)"'
    ask = "command -v rexec; man -w rexec; pkg-config --modversion rexec; "
    ask += "rexec -q printenv LD_PRELOAD"
    version = here.run(unpacked / "bin/rexec", "--version").stdout.split()[1]
    files = ["bin/rexec", "share/man/man1/rexec.1", "lib/librexec.so"]
    rexec, page, library = (str(unpacked / file) for file in files)
    for shell, start in [
        ("bash", module),
        *((it, f". {unpacked}/setup-env.sh") for it in ["bash", "zsh"]),
    ]:
        result = here.run(*hiding(), shell, "-ec", f"{start}; {ask}", env={"MODULEPATH": "modules"})
        assert result.stdout.split() == [rexec, page, version, library]

    manual = here.run("man", "--warnings", page, env={"MANWIDTH": "200", "LC_ALL": "C"})
    assert manual.stderr == ""
    assert all(
        word in manual.stdout for word in ["--callpath-depth", "REXEC EXPORT", "--fail-above"]
    )
    complete = f"""source {unpacked}/share/bash-completion/completions/rexec
        COMP_WORDS=(rexec report --ht) COMP_CWORD=2; _rexec rexec --ht report; echo $COMPREPLY"""
    assert here.run("bash", "-c", complete).stdout == "--html\n"
    assert (unpacked / "share/cmake/rexec/rexecConfig.cmake").exists()


def test_the_wheel_installs(here):
    assert_pip_installs(here, package("*.whl"))


def test_the_wheel_installs_into_a_plain_folder(here):
    here.run(sys.executable, "-m", "pip", "install", "--target", "tools", package("*.whl"))
    here.run(sys.executable, "-m", "rexec", "-c", "pass", env={"PYTHONPATH": "tools"})
    assert here.profiles()


@pytest.fixture
def awkward(here, unpacked):
    """A rexec that has to copy its library, as one from `cargo install` does."""
    for file in ["bin/rexec", "lib/librexec.so"]:
        (here / "a:b" / file).parent.mkdir(parents=True)
        shutil.copy(unpacked / file, here / "a:b" / file)
    for folder in ["cache", "tmp"]:
        (here / folder).mkdir()

    def preloaded(*mounts, **options):
        command = [*hiding(*mounts), "a:b/bin/rexec", "-q", "printenv", "LD_PRELOAD"]
        env = {"XDG_CACHE_HOME": str(here / "cache"), "TMPDIR": str(here / "tmp")}
        result = here.run(*command, env=env, **options)
        return (result.stderr + result.stdout).strip().removeprefix(f"{here.path}/")

    return preloaded


def test_a_copy_of_the_library_is_kept_private_and_whole(here, awkward):
    copy = here / awkward(umask=0)
    assert copy.is_relative_to(here / "cache") and here.profiles()
    assert not any(path.stat().st_mode & 0o022 for path in [copy, *copy.parents[:2]])
    copy.write_bytes(b"cut short")
    assert here / awkward() == copy and copy.stat().st_size > 100_000

    copy.parents[1].chmod(0o777)
    assert awkward().startswith("tmp/")
    shutil.rmtree(copy.parents[1])
    copy.parents[1].symlink_to(here / "tmp")
    assert awkward().startswith("tmp/")
    copy.parents[1].unlink()
    (here / "cache").chmod(0o777)
    assert awkward().startswith("tmp/")


def test_a_copy_goes_where_code_may_run(awkward):
    noexec = [f"-t tmpfs -o noexec none {folder}" for folder in ["cache", "tmp", "/dev/shm"]]
    assert awkward(*noexec).startswith("rexec.data/rexec-library-")
    error = awkward(*noexec, "-t tmpfs -o noexec none rexec.data", status=1)
    assert error.count("is mounted noexec") == 4 and "XDG_CACHE_HOME" in error


def test_a_program_runs_where_there_is_no_room_for_the_copy(awkward):
    full = [f"-t tmpfs -o size=64k none {folder}" for folder in ["cache", "tmp", "/dev/shm"]]
    # The status is printenv's.
    warning = awkward(*full, "--mkdir -t tmpfs -o size=64k none rexec.data", status=1)
    assert "the program runs, but is not recorded" in warning

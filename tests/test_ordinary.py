"""Everyday programs, and CPython's own tests, behave the same with every source on."""

import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from harness import REXEC, ROOT
from harness.folder import Folder
from harness.same import EVERY_SOURCE, assert_same

PYTHON = "/usr/bin/python3"
WORDS = "".join(f"{number * 7919 % 10007} word{number % 97}\n" for number in range(50_000))
MAKEFILE = "all: a b\n\t@cat $^; rm $^\na b:\n\t@echo made $@ > $@\n"
NODE = """
const {Worker} = require('worker_threads'), {execSync} = require('child_process');
new Worker('let n = 0; for (let i = 0; i < 1e8; i++) n += i % 7; console.log(n)', {eval: true});
try { (function descend() { descend() })() } catch (error) { console.log(error.name) }
console.log(execSync('echo child').toString())"""
POOL = """
import hashlib, multiprocessing, threading
with multiprocessing.Pool(2) as pool: print(pool.map(abs, range(-5, 0)))
threading.Thread(target=lambda: print(hashlib.sha256(bytes(10**7)).hexdigest())).start()"""
GIT = """git init -q repo && cd repo && cp ../words . && git add . && git write-tree &&
git -c user.name=a -c user.email=a@example.org commit -qm first && git gc -q && git grep -c word9"""

# Each command, and its status if that is not 0. They run beside the files of `with_inputs`.
COMMANDS = {
    "awk": 'awk \'{ n[$2] += $1 } END { print n["word5"]; "echo child" | getline; print }\' words',
    "base64": "base64 words",
    "bash": """bash -c 'trap "echo trapped" USR1; kill -USR1 $$; cat <(echo $(echo a)) & wait'""",
    "bc": "sh -c 'echo \"scale=300; 4*a(1)\" | bc -l'",
    "cat": ("cat words missing", 1),
    "cp": "sh -c 'cp -a words copy && mv copy moved && cmp words moved && rm moved'",
    "cut": "cut -d ' ' -f 2 words",
    "dash": ("dash -c 'exec 3<words; read line <&3; echo $line; (exit 3)'", 3),
    "date": "date --utc --date @1000000000",
    "dd": "dd if=words bs=777 conv=ucase status=noxfer",
    "diff": ("diff Makefile ticks.c", 1),
    "find": "find /usr/include/linux -name 'a*.h' -exec wc -l {} +",
    "g++": "sh -c 'g++ -x c++ -S -O2 -o - ticks.c'",
    "gcc": "sh -c 'gcc -O2 ticks.c -o ticks && ./ticks 3 && cksum ticks'",
    "gdb": "gdb -nx -batch -ex 'print 6 * 7' -ex 'python print(1)'",
    "git": f"sh -c {shlex.quote(f'rm -rf repo; {GIT}')}",
    "go": "sh -c 'cat words words words words | fzf --filter 1w9'",
    "grep": "grep -E '^(12|34)+ word[0-9]$' words",
    "gzip": "sh -c 'gzip < words | gunzip | cksum'",
    "head": "bash -c 'yes | head -n 3; echo ${PIPESTATUS[@]}'",
    "java": "java Busy.java",
    "jq": "jq -Rn '[inputs | length] | add' words",
    "ls": "ls -l /usr/include/linux",
    "make": "make -j2",
    "node": f"node -e {shlex.quote(NODE)}",
    "objdump": "objdump -d /bin/true",
    "od": "od -x Makefile",
    "perl": "perl -e '$SIG{ALRM} = sub { print `echo rang`; exit }; alarm 1; 1 while 1'",
    "python": f"{PYTHON} -c {shlex.quote(POOL)}",
    "sed": "sed -E 's/([0-9]+) (.*)/\\2 \\1/' words",
    "sha256sum": "sha256sum words",
    "sort": "sort --parallel 2 -n words words words words",
    "sqlite3": """sqlite3 -separator ' ' :memory: 'create table t(n, w)' '.import words t'
        'select sum(n) from t'""",
    "tar": "sh -c 'tar czf - words Makefile | tar tvzf -'",
    "timeout": ("timeout 0.1 sleep 100", 124),
    "wc": "wc words",
    "xargs": "sh -c 'head -n 5 words | xargs -n 2 echo'",
    "xz": "sh -c 'xz -1 -T2 --block-size 100000 < words | xz -d | cksum'",
    "zstd": "sh -c 'zstd -T2 < words | zstd -d | cksum'",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_program_gives_the_same_output_and_status(here, name):
    command, status = (COMMANDS[name], 0) if isinstance(COMMANDS[name], str) else COMMANDS[name]
    (here / "words").write_text(WORDS)
    (here / "Makefile").write_text(MAKEFILE)
    for source in ["ticks.c", "check.h", "hazards/Busy.java"]:
        shutil.copy(ROOT / "tests/programs" / source, here.path)
    result = assert_same(here, *shlex.split(command), status=status)
    assert "rexec:" not in result.stderr and here.profiles()


def cpython_results(folder, module, *before):
    """Each test's name, and what became of it."""
    folder.mkdir()
    command = [*before, PYTHON, "-m", "test", "--junit-xml", folder / "results.xml", module]
    Folder(folder).run(*command, env={"TMPDIR": str(folder)}, status=None)
    tests = ElementTree.parse(folder / "results.xml").iter("testcase")
    verdicts = {"skipped", "failure", "error"}
    return {test.get("name"): [it.tag for it in test if it.tag in verdicts] for test in tests}


def test_cpythons_own_tests_have_the_same_results(here):
    modules = ["test_threading", "test_signal", "test_subprocess", "test_os"]
    # They mostly sleep.
    with ThreadPoolExecutor(2 * len(modules)) as pool:
        runs = [
            (
                pool.submit(cpython_results, here / f"bare-{module}", module),
                pool.submit(cpython_results, here / module, module, REXEC, *EVERY_SOURCE),
            )
            for module in modules
        ]
    for bare, recorded in runs:
        assert list(bare.result().values()).count([]) > 40
        assert recorded.result() == bare.result()

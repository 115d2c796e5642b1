"""The functions of JITs have names and callers."""

import re
from collections import Counter
from pathlib import Path

import pytest
from harness import ROOT
from harness.build import build


def shares(here, depth):
    """By the innermost frames."""
    stacks, totals = here.stacks(), Counter()
    for stack, weight in stacks.items():
        totals[stack[-depth:]] += weight / sum(stacks.values())
    return totals


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_two_functions_at_one_address_keep_their_names_once_the_file_is_gone(here, kind):
    here.rexec(build("stacks/jit.c"), kind)
    found = shares(here, 3)
    assert found["main", "run", "first"] == pytest.approx(2 / 3, abs=0.15)
    assert found["main", "run", "second"] == pytest.approx(1 / 3, abs=0.15)


def test_a_map_that_is_a_link_is_not_followed(here):
    here.rexec(build("stacks/jit.c"), here / "other", "link")
    assert "second" in (here / "other").read_text()
    assert shares(here, 1)["[generated code]",] > 0.9


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(here, flag):
    (here / "app.js").write_text(
        "function heavyWork(n) { let x = 1; while (n--) x = x * 0.9999999 + 1e-9; return x; }\n"
        "function outer() { let sum = 0; for (let i = 0; i < 300; i++) sum += heavyWork(1e6); }\n"
        "outer(); console.log(process.pid);\n"
    )
    result = here.rexec("node", flag, "--no-turbo-inlining", "app.js")
    Path(f"/tmp/perf-{result.stdout.strip()}.map").unlink(missing_ok=True)
    stacks = here.stacks()
    named = sum(weight for stack, weight in stacks.items() if stack[-1] == "heavyWork")
    assert named > 0.5 * sum(stacks.values())
    lines = re.findall(r'"(heavyWork \(.*)"', here.rexec("report", "--json").stdout)
    assert set(lines) == {"heavyWork (app.js:1)"}


def test_java_whose_map_comes_only_at_its_exit(here):
    here.run("javac", "-d", ".", ROOT / "tests/programs/stacks/Heavy.java")
    flags = ["+UnlockDiagnosticVMOptions", "+DumpPerfMapAtExit", "+PreserveFramePointer", "-Inline"]
    result = here.rexec("java", *(f"-XX:{flag}" for flag in flags), "Heavy")
    Path(f"/tmp/perf-{result.stdout.split()[0]}.map").unlink()
    assert shares(here, 1)["double Heavy.heavyWork(int)",] > 0.5

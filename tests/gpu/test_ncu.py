"""`rexec report --ncu`, on tables in the layouts of Nsight Compute 2026.1."""

import json
import os

import pytest
from harness.gpus import CUDA

SCALE = "void scale<float>(float *, int)"
START = '"ID","Process ID","Process Name","Host Name","Kernel Name","Context","Stream"'
DETAILS = f"""==PROF== Connected to process 7
the program's "own" output
{START},"Section Name","Metric Name","Metric Unit","Metric Value","Rule Name"
""" + "".join(
    f'"{launch}","7","job","host","{SCALE}","1","7","Section",{metric}\n'
    for launch, metric in [
        (0, '"Memory Throughput","%","80.00",'),
        (0, '"Memory Throughput","Gbyte/s","376.12",'),
        (0, '"Compute (SM) Throughput","%","20.00",'),
        (0, '"Elapsed Cycles","cycle","1,491,586",'),
        (0, '"Function Cache Configuration","","CachePreferNone",'),
        (0, '"","","","SOLBottleneck"'),
        (1, '"Memory Throughput","%","90.00",'),
        (1, '"Achieved Occupancy","%","50",'),
    ]
)
RAW = f"""{START},"sm__throughput.avg.pct_of_peak_sustained_elapsed","gpu__time_duration.sum"
"","","","","","","","%","ms"
"0","7","job","host","_Z5scaleIfEvPT_i","1","7","22.5","1.4"
"1","7","job","host","void scale<double>(double *, int)","1","7","1","1"
"""


@pytest.fixture
def joined(here):
    here.rexec(CUDA.job(), "work", env=CUDA.environment())

    def report(text, *options, name="metrics.csv", **how):
        (here / name).write_bytes(text.encode())
        return here.rexec("report", "-q", "--ncu", name, *options, **how)

    return report


def hottest(result):
    return json.loads(result.stdout)["gpu"]["kernels"][0]["ncu"]


def test_the_details_page(here, joined):
    ncu = hottest(joined(DETAILS, "--json"))
    assert [ncu[f"{it}_percent"] for it in ("compute", "memory", "occupancy")] == [20, 85, 50]
    assert {"name": "Elapsed Cycles", "unit": "cycle", "value": 1_491_586} in ncu["metrics"]
    assert "ncu: compute 20%, memory 85%, occupancy 50%" in joined(DETAILS).stdout
    joined(DETAILS, "--html", "page.html")
    assert "<td>85%</td>" in (here / "page.html").read_text()

    table = DETAILS[DETAILS.index(START) :]
    retyped = "\ufeff" + table.replace("Kernel Name", "kernel name").replace("\n", " \r\n\r\n")
    assert hottest(joined(retyped, "--json")) == ncu
    assert hottest(joined(DETAILS.replace(SCALE, "scale"), "--json")) == ncu


def test_a_report_is_read_by_the_users_ncu(here, joined):
    (here / "raw.csv").write_text(RAW)
    (here / "ncu").write_text('#!/bin/sh\necho "$@" >arguments; cat raw.csv\n')
    (here / "ncu").chmod(0o755)
    environment = {"PATH": f"{here.path}:{os.environ['PATH']}"}
    result = joined("NVR\0", "--json", name="k.ncu-rep", env=environment)
    assert hottest(result)["compute_percent"] == 22.5
    assert f"--import {here / 'k.ncu-rep'}" in (here / "arguments").read_text()
    assert "the run has no kernel void scale<double>" in json.loads(result.stdout)["notes"][0]


def test_what_cannot_be_used(joined):
    for text, options, cause in [
        ("", {}, "no column 'Kernel Name'"),
        (START, {}, "no kernel with metrics"),
        (DETAILS.replace("scale", "other"), {}, "the run has no kernel void other<float>"),
        (DETAILS.replace("80.00", "80,00"), {}, "decimal comma"),
        ("NVR\0", {"env": {"PATH": "/nowhere"}}, "needs ncu on the PATH"),
    ]:
        [line] = joined(text, status=1, **options).stderr.splitlines()
        assert line.startswith("rexec: cannot use metrics.csv: ") and cause in line


def test_the_layout_of_2020_and_a_value_that_is_no_number(joined):
    columns = START.replace('"Context"', '"Kernel Time","Context"')
    metrics = ['"Memory [%]","%","80.5"', '"SM [%]","%","20"', '"Duration","usecond","n/a"']
    rows = [
        f'"0","7","job","host","scale","2020-Jun-01 10:00:00","1","7","GPU Speed Of Light",{it}'
        for it in metrics
    ]
    text = "\n".join(
        [columns + ',"Section Name","Metric Name","Metric Unit","Metric Value"', *rows]
    )
    report = json.loads(joined(text, "--json").stdout)
    [ncu] = [kernel["ncu"] for kernel in report["gpu"]["kernels"] if kernel.get("ncu")]
    assert (ncu["memory_percent"], ncu["compute_percent"]) == (80.5, 20)
    assert "there is no number in Duration 'n/a'" in report["notes"][-1]

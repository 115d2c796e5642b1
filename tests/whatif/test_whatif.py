"""`rexec whatif` on programs with a knob: predicted from one run, and checked by a rerun.

These allow for a noisy machine. bench/whatif.py holds all such programs to 3%.
"""

import json
import os
import re
import shutil

import pytest
from harness import ROOT
from harness.build import API, build
from harness.folder import Folder
from harness.gpus import CUDA
from harness.mpis import OPEN_MPI

FLAGS = [f"-I{API}", "-fopenmp"]
TOLERANCE = 0.08


def run(here, way, scale, *options, ranks=0, flags=()):
    """Returns how long its steps took."""
    if ranks:
        program = build("whatif/ranks.c", *FLAGS, *flags, mpi=OPEN_MPI)
        return float(here.mpirun(OPEN_MPI, ranks, "-q", *options, program, way, scale).stdout)
    program = build("whatif/threads.c", *FLAGS, *flags)
    return float(here.rexec("-q", *options, program, way, scale).stdout)


def whatif(here, *question):
    return json.loads(here.rexec("whatif", "--json", *question).stdout)


def assert_predicts(here, rerun, question, after):
    """A stall of the machine spoils a run, so it has three tries."""
    errors = []
    while len(errors) < 3 and not any(abs(error) < TOLERANCE for error in errors):
        before = rerun(1)
        answers = whatif(here, *question.split())
        [scenario] = answers["scenarios"]
        if scenario["reason"] and "crowded" in scenario["reason"]:
            errors.append(1)
            continue
        assert scenario["low"] <= scenario["seconds"] <= scenario["high"]
        errors.append((before - answers["seconds"] + scenario["seconds"]) / rerun(after) - 1)
    assert abs(errors[-1]) < TOLERANCE, errors
    return scenario


@pytest.mark.alone
@pytest.mark.parametrize(
    ("way", "ranks", "question", "after", "limit"),
    [
        ("second_path", 0, "--faster tun*=50%", 0.5, "fixed"),
        ("lock", 0, "--faster tuned=50%", 0.5, "tuned"),
        ("condition", 0, "--faster tuned=75%", 0.25, "fixed"),
        ("openmp", 0, "--faster solve=30%", 0.7, "tuned"),
        ("uneven_threads", 0, "--balance", 0, "fixed"),
        ("uneven_openmp", 0, "--balance", 0, "fixed"),
        ("eager", 2, "--faster tuned=75%", 0.25, "fixed"),
        ("rendezvous", 2, "--faster tuned=75%", 0.25, "fixed"),
        ("overlap", 2, "--faster tuned=75%", 0.25, "fixed"),
        ("short_steps", 2, "--faster tuned=30%", 0.7, "tuned"),
    ],
)
def test_samples_alone_predict_a_rerun(here, way, ranks, question, after, limit):
    scenario = assert_predicts(here, lambda it: run(here, way, it, ranks=ranks), question, after)
    assert limit in [part["name"] for part in scenario["path"][:2]]


@pytest.mark.parametrize(("way", "name"), [("kernel", "heavy"), ("host", "tuned")])
def test_a_device_and_its_host_limit_each_other(here, way, name):
    runtime = ROOT / "tests/programs/gpu/cuda_runtime.c"
    program = build("whatif/device.c", f"-I{API}", "-DSLEEPS", *CUDA.headers, runtime)

    def rerun(scale):
        return float(here.rexec("-q", program, way, scale, env=CUDA.environment()).stdout)

    scenario = assert_predicts(here, rerun, f"--faster {name}=75%", 0.25)
    assert scenario["limited_by"] == {"heavy": "tuned", "tuned": "heavy"}[name]


@pytest.fixture(scope="module")
def two_paths(tmp_path_factory):
    """One thread's region takes 20 ms of each step, and the other's 14."""
    here = Folder(tmp_path_factory.mktemp("two_paths"))
    run(here, "second_path", 1, flags=["-DSLEEPS"])
    return here


def test_the_ranking_says_where_speed_stops_helping(two_paths):
    answers = whatif(two_paths)
    assert [it["name"] or it["kind"] for it in answers["scenarios"]] == [
        "tuned",
        "balance",
        "fixed",
    ]
    tuned, balance, fixed = answers["scenarios"]
    gains = [it["gain"] for it in (tuned, balance, fixed)]
    assert gains == pytest.approx([0.3, 0.15, 0], abs=0.08)
    assert (tuned["stops_at"], tuned["limited_by"]) == (pytest.approx(0.3, abs=0.15), "fixed")
    assert [point["faster"] for point in tuned["curve"]] == [it / 10 for it in range(11)]
    text = two_paths.rexec("whatif").stdout
    assert re.search(r"^ *\d+\.\d% +[\d.]+-[\d.]+% +tuned 50% faster +\d+% +fixed$", text, re.M)


def test_the_options_of_one_command_make_one_scenario(two_paths):
    both = ["--faster", "tuned=50%", "--faster", "fixed=50"]
    [scenario] = whatif(two_paths, *both)["scenarios"]
    assert scenario["gain"] == pytest.approx(0.5, abs=0.08)
    assert "With tuned 50% faster, fixed 50% faster, it" in two_paths.rexec("whatif", *both).stdout


def test_cozs_file_has_the_curves(two_paths):
    text = two_paths.rexec("whatif", "--format", "coz").stdout
    lines = [line.split("\t") for line in text.splitlines()]
    assert (lines[0][0], lines[-1][0]) == ("startup", "runtime")
    assert {line[0] for line in lines[2:-1:2]} == {"throughput-point"}
    experiments = [dict(field.split("=") for field in line[1:]) for line in lines[1:-1:2]]
    lengths = [int(it["duration"]) / 1e9 for it in experiments if it["selected"] == "tuned"]
    curve = whatif(two_paths)["scenarios"][0]["curve"]
    assert lengths == pytest.approx([point["seconds"] for point in curve])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--faster tunde=30%", 1, "the nearest names are tuned"),
        ("--faster tuned", 2, "such as 'solve*=30%'"),
        ("--faster =30%", 2, "such as 'solve*=30%'"),
        ("--faster tuned=130%", 2, "from 0% to 100%"),
        ("--faster tuned=-3%", 2, "from 0% to 100%"),
        ("--faster tuned=nan", 2, "from 0% to 100%"),
        ("--latency 5", 2, "with its unit"),
        ("--latency=-5us", 2, "added time"),
        ("--ranks 7", 1, "none of those ranks"),
        ("--ranks 0", 1, "no other rank"),
        ("--ranks 0 --ideal-network", 2, "--ranks goes with"),
        ("--balance --format coz", 2, "curves of functions"),
    ],
)
def test_bad_input_gets_one_line(two_paths, arguments, status, message):
    result = two_paths.rexec("whatif", "-q", *arguments.split(), status=status)
    [line] = result.stderr.splitlines()
    assert message in line and result.stdout == ""


def assert_cannot_tell(here, why):
    [scenario] = whatif(here, "--faster", "tuned=50%")["scenarios"]
    assert [scenario[key] for key in ["seconds", "low", "high", "limited_by"]] == [None] * 4
    assert why in scenario["reason"]
    text = " ".join(here.rexec("whatif", "--faster", "tuned=50%").stdout.split())
    assert "cannot tell" in text and why in text and "would take" not in text


def test_a_work_queue_gets_no_number(here):
    run(here, "queue", 1, ranks=3, flags=["-DSLEEPS"])
    assert_cannot_tell(here, "work queue")


def test_a_wait_with_no_known_partner_gets_no_number(here):
    run(here, "deadline", 1, flags=["-DSLEEPS"])
    assert_cannot_tell(here, "pthread_cond_timedwait")


def test_no_timeline_gets_no_number(here):
    run(here, "brief", 1, "--no-trace")
    assert_cannot_tell(here, "no timeline")


@pytest.mark.alone
def test_too_few_samples_get_no_number(here):
    run(here, "brief", 1)
    assert_cannot_tell(here, "too few samples")


def test_crowded_cores_get_no_number(here):
    program = build("whatif/threads.c", *FLAGS)
    cpu = min(os.sched_getaffinity(0))
    here.rexec("-q", "taskset", "-c", cpu, program, "off_path", 1)
    assert_cannot_tell(here, "crowded")


def test_a_gap_is_named_and_keeps_its_length(here):
    run(here, "second_path", 1, "--duration", "0.5", flags=["-DSLEEPS"])
    answers = whatif(here, "--faster", "tuned=25%")
    [note], [scenario] = answers["notes"], answers["scenarios"]
    assert f"rank 0 has 1 gap, so this covers {answers['coverage']:.0%}" in note
    assert 0 < answers["coverage"] < 0.7
    assert scenario["gain"] == pytest.approx(0.25 * answers["coverage"], abs=0.05)
    assert scenario["low"] < 0.82 * answers["seconds"]


def test_a_missing_rank_is_named(here):
    run(here, "pipeline", 1, ranks=2, flags=["-DSLEEPS"])
    shutil.rmtree(here.runs()[0] / "rank.1")
    assert "lacks rank 1, so this covers 50%" in whatif(here, "--ideal-network")["notes"][0]


@pytest.mark.alone
def test_the_report_states_what_a_finding_would_gain(here):
    run(here, "lock", 1, flags=["-DSLEEPS"])
    report = json.loads(here.rexec("report", "--json").stdout)
    [finding] = [it for it in report["findings"] if it["kind"] == "lock_contention"]
    # A step takes 13 ms without the lock, and 20 with it.
    assert finding["predicted_gain"]["seconds"] / report["seconds"] == pytest.approx(0.35, abs=0.1)
    assert finding["explanation"][-2].startswith("Predicted gain: ")

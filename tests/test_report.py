"""`rexec report` on programs with one planted problem each, and on LAMMPS."""

import json
import re
from dataclasses import dataclass

import pytest
from harness import ROOT
from harness.build import build, line_of
from harness.findings import blaming_the_code
from harness.mpis import MPICH, OPEN_MPI

# What planted.h makes a rank or a thread wait, over all steps.
LOST = 0.8


@dataclass
class Planted:
    name: str
    # 0 for a program without MPI.
    size: int
    kind: str
    call: str | None
    ranks: list
    caused_by: list
    # None where the program prints its parts.
    seconds: float | None


PLANTED = [
    Planted("late_sender", 3, "late_sender", "MPI_Recv", [0], [2], LOST),
    Planted("late_receiver", 3, "late_receiver", "MPI_Send", [1], [2], LOST),
    Planted("reduction", 4, "collective_wait", "MPI_Allreduce", [0, 1, 3], [2], 3 * LOST),
    Planted("late_root", 3, "collective_wait", "MPI_Bcast", [0, 2], [1], 2 * LOST),
    Planted("halo", 3, "late_sender", "MPI_Waitall", [0, 2], [1], 2 * LOST),
    Planted("pipeline", 4, "late_sender", "MPI_Recv", [1, 2, 3], [0], 3 * LOST),
    Planted("polling", 2, "late_sender", "MPI_Test", [1], [0], LOST),
    Planted("any_source", 4, "late_sender", "MPI_Recv", [0], [3], LOST),
    Planted("halves", 4, "collective_wait", "MPI_Barrier", [1], [3], LOST),
    Planted("overlap", 2, "collective_wait", "MPI_Wait", [1], [0], LOST),
    Planted("straggler", 3, "collective_wait", "MPI_Finalize", [0, 2], [1], 2 * LOST),
    Planted("flood", 2, "tiny_messages", "MPI_Send", [0, 1], [0], None),
    Planted("lock", 0, "lock_contention", "pthread_mutex_lock", [0], [0], 0.4 + 0.8),
    Planted("barrier", 0, "barrier_wait", "pthread_barrier_wait", [0], [0], 2 * LOST),
    Planted("crowd", 0, "crowded_cores", None, [0], [0], None),
]
# Those that do not sleep need the cores.
each_planted = pytest.mark.parametrize(
    "planted",
    [pytest.param(it, id=it.name, marks=[] if it.seconds else pytest.mark.alone) for it in PLANTED],
)


def run(here, name, size, *options, arguments=(), mpi=OPEN_MPI):
    if not size:
        return here.rexec(*options, build(f"planted/{name}.c"), *arguments)
    return here.mpirun(mpi, size, *options, build(f"planted/{name}.c", mpi=mpi), *arguments)


def report_of(here):
    return json.loads(here.rexec("report", "--json").stdout)


def place(name, mark="planted"):
    file, mark = ("ranks.h", "finalize") if name == "straggler" else (f"{name}.c", mark)
    return f"({file}:{line_of(f'planted/{file}', mark)})"


def printed_seconds(result):
    return sum(map(float, result.stdout.split()))


@each_planted
def test_a_planted_problem_is_the_first_finding(here, planted):
    result = run(here, planted.name, planted.size)
    first = report_of(here)["findings"][0]
    assert (first["kind"], first["call"]) == (planted.kind, planted.call)
    assert (first["ranks"], first["caused_by"]) == (planted.ranks, planted.caused_by)
    assert first["site"].endswith(place(planted.name))
    others = {"flood": "communication", "lock": "lock", "crowd": "crowded_cores"}
    assert first["cause"] == others.get(planted.name, "sleep")
    assert first["seconds"] == pytest.approx(planted.seconds or printed_seconds(result), rel=0.1)
    [line] = [line for line in result.stderr.splitlines() if "top finding" in line]
    assert first["title"] in line and first["explanation"][0] in line


@each_planted
def test_a_balanced_control_only_sleeps(here, planted):
    run(here, planted.name, planted.size, arguments=["balanced"])
    found = blaming_the_code(report_of(here))
    assert [it["kind"] for it in found] == ([] if planted.name == "crowd" else ["sleep"])


@pytest.mark.parametrize("name, size", [("polling", 2), ("overlap", 2)])
def test_mpich_gives_the_same_finding(here, name, size):
    run(here, name, size, mpi=MPICH)
    first = report_of(here)["findings"][0]
    assert (first["ranks"], first["caused_by"]) == ([1], [0])
    assert first["site"].endswith(place(name))
    assert first["seconds"] == pytest.approx(LOST, rel=0.1)


def test_a_chain_is_followed_to_the_rank_that_began_it(here):
    run(here, "pipeline", 4)
    report = report_of(here)
    first, path = report["findings"][0], report["critical_path"]
    assert first["chain"][0] == 0 and len(first["chain"]) > 2
    assert first["chain"] == list(range(len(first["chain"])))
    assert first["meanwhile"][0]["name"] == "[off the CPU]"
    assert path["ranks"][0]["name"] == "rank 0" and path["ranks"][0]["seconds"] >= 1
    assert path["seconds"] == pytest.approx(report["seconds"], rel=0.1)


@pytest.mark.alone
def test_a_finding_names_the_culprits_extra_work(here):
    result = run(here, "extra_work", 2)
    report = report_of(here)
    first = report["findings"][0]
    assert first["seconds"] == pytest.approx(printed_seconds(result), rel=0.1)
    assert "extra" in [hot["name"] for hot in first["meanwhile"] if hot["share"] > 0.3]
    hot = {hot["name"]: hot["seconds"] for hot in report["functions"]}
    assert [hot["common"], hot["extra"]] == pytest.approx([0.6, 0.6], rel=0.15)
    path = {hot["name"]: hot["seconds"] for hot in report["critical_path"]["functions"]}
    assert [path["common"], path["extra"]] == pytest.approx([0.3, 0.6], rel=0.2)


def test_the_screen_leads_with_the_verdict(here):
    result = run(here, "late_sender", 3)
    [run_folder] = here.runs()
    command = f"rexec report {run_folder.relative_to(here.path)}"
    assert result.stderr.splitlines()[-1].endswith(command)
    report, screen = report_of(here), here.rexec(*command.split()[1:]).stdout
    assert len(screen.splitlines()) <= 45 and max(map(len, screen.splitlines())) <= 100
    text = " ".join(screen.split())
    assert text.startswith(report["verdict"])
    assert f"Rank 0 waits in MPI_Recv at step {place('late_sender')} because of rank 2." in text
    assert f"The late call is MPI_Send at step {place('late_sender', 'late')}." in text
    for part in ("All time", "load balance", "Peak memory", "least (rank)", "Critical path"):
        assert part in text

    efficiency = report["efficiency"]
    assert efficiency["load_balance"] == pytest.approx((0.2 + 1 + 1) / 3, abs=0.04)
    assert efficiency["parallel"] == pytest.approx(
        efficiency["load_balance"] * efficiency["communication"]
    )


def test_totals_alone_still_name_the_slow_rank(here):
    run(here, "reduction", 4, "--no-trace")
    report = report_of(here)
    [finding] = blaming_the_code(report)
    assert (finding["kind"], finding["caused_by"]) == ("load_imbalance", [2])
    assert finding["site"].endswith(place("reduction"))
    assert finding["seconds"] == pytest.approx(3 * LOST, rel=0.1)
    assert (report["coverage"], report["critical_path"]) == (0, None)
    assert "no timeline" in report["notes"][0]


@pytest.mark.alone
def test_a_capped_timeline_says_what_the_findings_cover(here):
    program = build("exchange.c", mpi=OPEN_MPI)
    here.mpirun(OPEN_MPI, 2, "--trace-limit", "1M", "--trace-slices", "1k", program, 1, 1_200_000)
    report = report_of(here)
    assert 0 < report["coverage"] < 0.95
    assert f"cover the other {report['coverage']:.0%} of the run" in report["notes"][0]
    assert "The timeline has gaps" in here.rexec("report").stdout


@pytest.mark.alone
def test_lammps_agrees_with_its_own_timing_table(here):
    script = ROOT / "tests/programs/mpi/lopsided.lammps"
    log = here.mpirun(OPEN_MPI, 2, "lmp", "-log", "none", "-in", script).stdout
    rows = re.findall(r"^(\w+) *\| (\S+) +\| (\S+) +\| (\S+) +\|", log, re.MULTILINE)
    table = {name: [float(it) for it in times] for name, *times in rows}
    loop = float(re.search(r"Loop time of (\S+)", log)[1])
    report = report_of(here)

    # LAMMPS has no row for waiting: it is how much longer one rank is in Comm than the other.
    least_comm, _, most_comm = table["Comm"]
    findings = [it for it in report["findings"] if it["caused_by"] == [0] and it["ranks"] == [1]]
    assert findings[0] == report["findings"][0] and findings[0]["cause"] == "uneven_work"
    assert "Rank 0 has more work than the others in" in report["verdict"]
    assert "PairLJCut::compute" in findings[0]["where"][0]
    waited = sum(finding["seconds"] for finding in findings)
    assert waited == pytest.approx(most_comm - least_comm, rel=0.15)
    assert "PairLJCut::compute" in report["functions"][0]["name"]
    assert any("PairLJCut::compute" in hot["name"] for hot in findings[0]["meanwhile"][:2])
    balance = 1 - (most_comm - least_comm) / 2 / (loop - least_comm)
    assert report["efficiency"]["load_balance"] == pytest.approx(balance, abs=0.05)


def test_balanced_lammps_is_not_blamed_however_busy_the_machine_is(here):
    script = (ROOT / "tests/programs/mpi/melt.lammps").read_text().replace("0 6", "0 14")
    (here / "in.melt").write_text(script)
    here.mpirun(OPEN_MPI, 2, "lmp", "-log", "none", "-in", "in.melt")
    assert blaming_the_code(report_of(here)) == []

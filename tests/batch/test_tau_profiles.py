"""Reading TAU's profiles, and writing its merged file."""

import json
from xml.etree import ElementTree

import pytest
from harness import ROOT
from harness.build import build
from harness.mpis import OPEN_MPI
from harness.same import warnings


def flat(solve_us):
    """With the rows that TAU has and rexec does not write. The rank waits for the rest of 4 s."""
    wait = 4_000_000 - solve_us
    return f"""9 templated_functions_MULTI_TIME
# Name Calls Subrs Excl Incl ProfileCalls # <metadata><attribute><name>Command Line</name><value><![CDATA[./a <b>]]></value></attribute></metadata>
".TAU application" 1 1 0 5E+06 0 GROUP="TAU_UTILITY" 
"int main(int, char **) C [{{a.c}} {{3,1}}-{{9,1}}]" 1 3 0 5000000 0 GROUP="TAU_DEFAULT" 
"void solve("quoted") C [{{a.c}} {{1,1}}-{{2,1}}]" 20 0 {solve_us} {solve_us} 0 GROUP="TAU_USER" 
"MPI_Init()  " 1 0 1000000 1000000 0 GROUP="MPI" 
"MPI_Allreduce() C" 20 20 100 {wait} 0 GROUP="MPI" 
"MPI Collective Sync  " 20 0 {wait - 100} {wait - 100} 0 GROUP="MPI" 
"MPI_Allreduce() C => MPI Collective Sync  " 20 0 {wait - 100} {wait - 100} 0 GROUP="TAU_CALLPATH|MPI" 
"MPI_Comm_rank() [THROTTLED]" 100001 0 0 0 0 GROUP="TAU_DISABLE" 
"[SAMPLE] inner [{{a.c}} {{2}}]" 7 0 {solve_us} {solve_us} 0 GROUP="TAU_SAMPLE" 
0 aggregates
1 userevents
# eventname numevents max min mean sumsqr
"Message size for all-reduce" 20 8 8 8 1280
"""  # noqa: E501, W291


def write(folder, *times, dress=lambda text: text):
    folder.mkdir(parents=True)
    for rank, microseconds in enumerate(times):
        (folder / f"profile.{rank}.0.0").write_text(dress(flat(microseconds)), newline="")


def report(here, *arguments):
    return json.loads(here.rexec("report", "--json", *arguments).stdout)


@pytest.mark.parametrize(
    "folder, dress",
    [
        ("old", str),
        ("old", lambda text: text.replace("\n", "\r")),
        ("old/MULTI__TIME", lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n")),
    ],
)
def test_a_report_on_flat_profiles(here, folder, dress):
    write(here / folder, 1_000_000, 3_000_000, dress=dress)
    found = report(here, "old")
    assert (found["command"], found["rank_count"], found["seconds"]) == ("./a <b>", 2, 5)
    assert [found["time"][it] for it in ["compute", "mpi", "mpi_startup"]] == [4, 4, 2]
    [finding] = found["findings"]
    assert (finding["kind"], finding["seconds"], finding["caused_by"]) == ("load_imbalance", 2, [1])
    assert (finding["call"], finding["meanwhile"][0]["name"]) == ("MPI_Allreduce", "inner")
    timers = [(it["name"], it["calls"], it["own_seconds"], it["seconds"]) for it in found["timers"]]
    assert timers == [('void solve("quoted")', 40, 4, 4), ("int main(int, char **)", 2, 0, 10)]
    assert {it["call"]: it["calls"] for it in found["mpi"]}["MPI_Comm_rank"] == 200_002
    assert found["counters"][0]["sum"] == 320
    here.rexec("report", "old", "--html", "old.html")


def test_damaged_and_missing_profiles_are_named(here):
    write(here / "old", *[1_000_000] * 4)
    (here / "old/profile.1.0.0").unlink()
    (here / "old/profile.2.0.0").write_text(flat(1)[:400])
    result = here.rexec("report", "old", "--json")
    assert json.loads(result.stdout)["rank_count"] == 2
    assert "profile.2.0.0 is left out" in warnings(result)[0] and "ranks 1-2" in warnings(result)[1]
    write(here / "counted", 1, dress=lambda text: text.replace("_TIME", "_PAPI_TOT_CYC"))
    assert "measures PAPI_TOT_CYC" in here.rexec("report", "counted", status=1).stderr
    assert "no profiles of TAU's" in here.rexec("report", status=1).stderr


@pytest.mark.parametrize("options", [[], ["--callpath", "-ebs"], ["--profile-format", "merged"]])
def test_profiles_compare_with_their_recording(here, stored, options):
    here.rexec("export", stored("ring"), "--format", "tau", "-o", "old", *options)
    diff = json.loads(here.rexec("diff", "old", "ring", "--json", "--fail-above", "5").stdout)
    assert abs(diff["change_percent"]) < 0.1
    calls = {it["name"]: it for it in diff["calls"]}
    assert calls["MPI_Send"]["counts"] == [10, 10]
    assert all(abs(it["change_seconds"]) < 1e-4 for it in diff["time"])


def test_the_merged_file_takes_the_place_of_the_others(here):
    ring = build(ROOT / "examples/ring_c.c", mpi=OPEN_MPI)
    here.rexec("true")
    result = here.mpirun(
        OPEN_MPI, 3, "--metrics", "CPU_TIME", ring, env={"TAU_PROFILE_FORMAT": "Merged"}
    )
    assert "profiles: tauprofile.xml" in result.stderr and not warnings(result)
    assert here.names("*profile*") + here.names("MULTI*") == ["tauprofile.xml"]
    file = ElementTree.fromstring(f"<all>{(here / 'tauprofile.xml').read_text()}</all>")
    names = {it.get("id"): it.findtext("name") for it in file.iter("event")}
    rows = [
        line.split() for it in file.iter("interval_data") for line in it.text.strip().split("\n")
    ]
    assert [row[1] for row in rows if names[row[0]] == "MPI_Send()"] == ["10"] * 3
    assert {len(row) for row in rows} == {7}
    assert report(here, "tauprofile.xml")["rank_count"] == 3

    assert not warnings(here.rexec("--profile-format", "none", "true"))
    assert here.names("*profile*") == []


def test_the_profiles_of_a_crashed_run_pass_no_gate(here, stored):
    here.rexec("export", stored("crash"), "--format", "tau", "-o", "old")
    result = here.rexec("diff", "old", "old", "--fail-above", "5", status=3)
    assert "did not run to its end" in result.stderr
    assert "SIGSEGV" in here.rexec("report", "old").stdout

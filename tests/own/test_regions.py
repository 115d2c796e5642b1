"""The region API, other tools' annotations, and windows."""

import json
import shutil

import pytest
from harness import ROOT
from harness.build import API, build
from harness.same import assert_same, warnings

PROJECT = ROOT / "tests/programs/own/project"


def steps(here, words, *options):
    program = build("own/regions.c", "-I", API)
    return assert_same(here, program, *words.split(), options=["--callpath", *options])


def regions(here):
    """By path, without the timers that every program has."""
    timers = here.profile().timers.items()
    paths = {name: it.calls for name, it in timers if it.group == "TAU_CALLPATH|TAU_USER"}
    return {name.split("taupreload_main => ")[1]: calls for name, calls in paths.items()}


def assert_annotated(here, program):
    assert assert_same(here, program, options=["-q", "--callpath"]).stdout == "solved\n"
    assert regions(here) == {"solve": 1, "solve => step": 3}
    assert here.profile().events["residual"] == (3, 3, 1, 2, 14)
    assert here.profile().metadata["mesh"] == "coarse"


def test_a_cmake_project_finds_the_package(here):
    shutil.copytree(PROJECT, here / "project")
    shutil.copytree(ROOT / "api", here / "a prefix")
    here.run("cmake", "-S", "project", "-B", "build", f"-DCMAKE_PREFIX_PATH={here / 'a prefix'}")
    here.run("cmake", "--build", "build")
    for language in ["c", "cpp", "fortran"]:
        assert_annotated(here, f"build/in_{language}")


def test_pkg_config_and_the_oldest_c(here):
    env = {"PKG_CONFIG_PATH": str(ROOT / "api/share/pkgconfig")}
    flags = here.run("pkg-config", "--cflags", "--libs", "rexec", env=env).stdout.split()
    here.run("gcc", "-std=c89", "-pedantic", "-Wall", "-Werror", PROJECT / "main.c", *flags)
    assert_annotated(here, "./a.out")
    version = here.run("pkg-config", "--modversion", "rexec", env=env).stdout.strip()
    assert version == here.rexec("--version").stdout.split()[1]
    assert (
        f"VERSION {version})"
        in (ROOT / "api/share/cmake/rexec/rexecConfigVersion.cmake").read_text()
    )


def test_regions_counters_and_metadata_are_in_every_output(here):
    name = "<b>&\"'"
    assert not warnings(
        steps(here, f"+{name} +b tick 0.05 -b =2.5 =-1 =nan -{name} :{name} :pid null")
    )
    assert regions(here) == {"<b>&''": 1, "<b>&'' => b": 1, "[no name]": 1}
    metadata = here.profile().metadata
    assert (metadata[name], metadata["pid (program's)"]) == (name, "pid")
    parents, values = here.query(
        "select a.name from slice a join slice b on b.parent_id = a.id where b.name = 'sem_wait'",
        "select value * 10 = 25, value < 0 from counter join track on track_id = track.id"
        " where name = 'value' order by ts",
    )
    assert (parents, values) == ([("b",)], [(1, 0), (0, 1)])
    report = json.loads(here.rexec("report", "--json").stdout)
    assert report["metadata"] == {name: name, "pid": "pid"}
    assert report["counters"] == [
        {"name": "value", "count": 2, "min": -1, "mean": 0.75, "max": 2.5, "sum": 1.5}
    ]
    assert report["timers"][0]["name"] == "b" and report["timers"][0]["own_seconds"] >= 0.05
    assert "Timers" in here.rexec("report").stdout
    here.rexec("report", "--html", "page.html")
    assert "&lt;b&gt;&amp;&quot;" in (here / "page.html").read_text()


def test_diff_compares_regions(here):
    steps(here, "+a 0.01 -a", "--run-name", "one")
    steps(here, "+a 0.5 -a +a -a", "--run-name", "two")
    [change] = json.loads(here.rexec("diff", "one", "two", "--json").stdout)["timers"]
    assert (change["name"], change["counts"]) == ("a", [1, 2]) and change["after_seconds"] >= 0.5


@pytest.mark.parametrize(
    "words, cause",
    [
        ("+a +a +b -b", "'a' was never ended (the first of 2"),
        ("-a -b +c -c", "'a' was ended on a thread that had not begun it"),
        ("+a +b -a -b", "'a' was ended before one that began inside it"),
        ("+a " * 3000, "'a' began inside 1000"),
    ],
    ids=["open", "closed", "crossed", "endless"],
)
def test_unbalanced_regions_give_one_warning(here, words, cause):
    [warning] = warnings(steps(here, words + " tick"))
    assert warning.startswith("regions are unbalanced") and cause in warning
    assert here.query("select count(*) from slice where name = 'sem_wait'") == [[(1,)]]


def test_a_region_may_span_a_pause_or_outlast_an_instrumented_function(here):
    words = "+a pause -a +b tick resume +c tick -c -b"
    assert not warnings(steps(here, words))
    assert regions(here) == {"a": 1, "c": 1}
    assert here.profile().calls("sem_wait") == {"sem_wait": 1}
    assert not warnings(steps(here, "+a 0.1 -a", "--instrument", "step"))
    region = here.profile().timers["a"]
    assert region.calls == 1 and region.inclusive >= 100_000


def test_taus_and_omnitraces_annotations(here):
    library = build("own/other_tools.c", "-DLIBRARY", "-shared", "-fPIC")
    assert_same(here, build("own/other_tools.c", library), options=["-q", "--callpath"])
    assert regions(here) == {"tau": 1, "tau => fortran": 1, "tau => fortran => omnitrace": 3}


def test_kokkos(here):
    program = build("own/kokkos.cpp", "-I/usr/include/trilinos", "-ltrilinos_kokkoscore")
    result = here.rexec("-T", "kokkos", "--callpath", program)
    assert result.stdout.endswith("1.998e+06\n") and not warnings(result)
    assert regions(here).items() >= {"solve": 1, "solve => fill": 4, "solve => add": 1}.items()


@pytest.mark.alone
@pytest.mark.parametrize(
    "options, recorded",
    [
        (["--delay", "0.5"], ["b", "c"]),
        (["--duration", "500 MS"], ["a"]),
        (["--delay=500ms", "--duration=1s"], ["b"]),
    ],
)
def test_a_window(here, options, recorded):
    program = build("own/regions.c", "-I", API)
    words = ["+a", "tick", "-a", "1", "+b", "tick", "-b", "1", "+c", "tick", "-c"]
    assert not warnings(here.rexec(*options, "--callpath", "--instrument", "step", program, *words))
    names, calls = here.query(
        "select distinct name from slice where category = 'range' order by ts",
        "select count(*) from slice where name = 'sem_wait'",
    )
    assert (names, calls) == ([(name,) for name in recorded], [(len(recorded),)])
    report = json.loads(here.rexec("report", "--json").stdout)
    [note] = report["notes"]
    assert note.startswith("Only the time from")
    assert report["time"]["compute"] < report["seconds"] - 0.3


def test_a_window_that_never_opens_or_makes_no_sense(here):
    [warning] = warnings(steps(here, "tick", "--delay", "1h"))
    assert "before --delay was over" in warning and not here.profile().calls("sem_wait")
    for options in [["--delay=-1"], ["--duration", "0"], ["--delay", "soon"]]:
        assert options[0][:7] in here.rexec(*options, "true", status=2).stderr

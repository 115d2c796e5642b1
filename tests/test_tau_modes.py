"""Each of TAU's modes has TAU's names, groups, counts and bytes, and loads in Hatchet.

The expected rows follow TAU 2.35's, with the differences that docs/profiles.md lists.
"""

import statistics
from xml.etree import ElementTree

import pytest
from harness.build import build, line_of
from harness.folder import Folder
from harness.mpis import OPEN_MPI
from harness.profiles import Profile
from hatchet import GraphFrame

ROOT, MAIN = ".TAU application", "taupreload_main"
FRAME = {ROOT: (1, "TAU_UTILITY"), MAIN: (1, "TAU_DEFAULT")}
MPI_1 = """Init Comm_rank Irecv Isend Waitall Barrier Bcast Reduce Allreduce Scan Reduce_scatter
    Gather Scatter Allgather Alltoall Alltoallv Wait Comm_split Comm_free Finalize"""
CALLS = {f"MPI_{name}()  ": 1 for name in MPI_1.split()} | {"MPI_Send()  ": 5, "MPI_Recv()  ": 5}
CALLS |= {f"MPI_{name}()": 1 for name in ["Iallreduce", "File_open", "File_write_at", "File_close"]}
TIMERS = FRAME | {name: (calls, "MPI") for name, calls in CALLS.items()}
COLLECTIVES = (
    "broadcast reduce all-reduce scan reduce-scatter gather scatter all-gather iall-reduce"
)
SIZES = {f"Message size for {name}": [16] for name in COLLECTIVES.split()} | {
    # Sent plus received: for one peer in MPI_Alltoall, and for all in MPI_Alltoallv.
    "Message size for all-to-all": [32, 64],
    "MPI-IO Bytes Written": [40],
    "MPI-IO Bytes Written : MPI_File_write_at()": [40],
}


def timers(profile):
    """Without the waits and threads of the MPI library itself."""
    return {
        name: (timer.calls, timer.group)
        for name, timer in profile.timers.items()
        if "pthread_" not in name and "sem_" not in name
    }


def sizes(profile):
    return {name: event for name, event in profile.events.items() if "Bandwidth" not in name}


def events(values_by_name):
    return {
        name: (len(values), max(values), min(values), statistics.mean(values), squares(values))
        for name, values in values_by_name.items()
    }


def squares(values):
    return sum(value * value for value in values)


def tree(here):
    """Hatchet's nodes by their paths, each with its calls on all threads."""
    frame = GraphFrame.from_tau(str(here.path))
    calls = frame.dataframe.groupby(level="node")["Calls"].sum()
    return {tuple(it.frame["name"] for it in node.path()): calls[node] for node in calls.index}


def run_everyday(here, **variables):
    program = build("mpi/everyday.c", mpi=OPEN_MPI)
    here.mpirun(OPEN_MPI, 2, "-T", "mpi,pthread", program, env=variables)


@pytest.fixture(scope="module")
def everyday(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("everyday"))
    run_everyday(folder)
    return folder


@pytest.fixture
def export(everyday, here):
    """Modes that only choose rows need no run of their own."""
    return lambda **variables: here.rexec(
        "export", everyday.runs()[0], "--format", "tau", "-o", ".", env=variables
    )


def test_default_and_collectives(everyday):
    assert timers(everyday.profile(0)) == timers(everyday.profile(1)) == TIMERS
    assert everyday.profile().timers[MAIN].subroutines == sum(CALLS.values())
    assert sizes(everyday.profile(0)) == events(SIZES)
    off_root = {name: it for name, it in SIZES.items() if name != "Message size for gather"}
    assert sizes(everyday.profile(1)) == events(off_root)
    assert list(tree(everyday)) == [(ROOT,)]


def test_metadata(everyday):
    keys = """CPU Cores, CPU MHz, CPU Type, CPU Vendor, CPUs Allowed, CPUs Allowed List, CWD,
        Cache Size, Command Line, Ending Timestamp, Executable, Hostname, Local Time,
        MPI Processor Name, Memories Allowed, Memories Allowed List, Memory Size, Metric Name,
        Node Name, OS Machine, OS Name, OS Release, OS Version, Starting Timestamp, Timestamp,
        UTC Time, pid, tid"""
    metadata = everyday.profile(1).metadata
    assert {key.strip() for key in keys.split(",")} <= metadata.keys()
    for switch in ["CALLPATH", "COMM_MATRIX", "SAMPLING", "THROTTLE", "TRACK_MEMORY_LEAKS"]:
        assert metadata[f"TAU_{switch}"] == "off"


def test_call_paths(here, export):
    export(TAU_CALLPATH="1", TAU_CALLPATH_DEPTH="100")
    paths = {f"{ROOT} => {MAIN} => {name}": (n, "TAU_CALLPATH|MPI") for name, n in CALLS.items()}
    paths[f"{ROOT} => {MAIN}"] = (1, "TAU_CALLPATH|TAU_DEFAULT")
    assert timers(here.profile()) == TIMERS | paths
    nodes = tree(here)
    below_main = {path[2]: n for path, n in nodes.items() if len(path) == 3 and path[1] == MAIN}
    assert below_main == {name.strip(): 2 * calls for name, calls in CALLS.items()}
    assert nodes[ROOT, MAIN, "MPI_Finalize()", "pthread_join"] == 4


def test_communication_matrix(here, export):
    export(TAU_COMM_MATRIX="1")
    blocking, immediate = [24] * 5, [72]
    messages = {
        "Message size sent to all nodes": blocking + immediate,
        "Message size sent to node 1": blocking + immediate,
        "Message size received from all nodes": blocking + immediate,
        "Message size received in wait": immediate,
        "Message size received in wait : MPI_Waitall()  ": immediate,
    }
    assert sizes(here.profile()) == events(SIZES | messages)
    assert list(tree(here)) == [(ROOT,)]


def test_merged(here, export, everyday):
    export(TAU_PROFILE_FORMAT="merged")
    file = ElementTree.fromstring(f"<all>{(here / 'tauprofile.xml').read_text()}</all>")

    def rows(element, kind):
        names = {it.get("id"): it.findtext("name") for it in file.iter(kind)}
        lines = map(str.split, element.text.strip().splitlines())
        return {names[number]: tuple(map(float, rest)) for number, *rest in lines}

    profiles = everyday.profiles()
    by_thread = {
        "interval": [{name.strip(): it[:4] for name, it in p.timers.items()} for p in profiles],
        "atomic": [profile.events for profile in profiles],
    }
    absent = [0] * len(profiles)
    derived = {
        "total": sum,
        "mean_all": lambda values: sum(values) / len(profiles),
        "mean_no_null": statistics.mean,
        "stddev_all": lambda values: statistics.pstdev([*values, *absent[len(values) :]]),
        "stddev_no_null": statistics.pstdev,
        "min_no_null": min,
        "max_no_null": max,
    }
    assert [it.get("id") for it in file.iter("derivedentity")] == list(derived)
    assert file.find("*/*[@derivedentity='total']/derivedatomic_data") is None
    for data, kind in [("interval", "event"), ("atomic", "userevent")]:
        threads = by_thread[data]
        assert [rows(it, kind) for it in file.iter(f"{data}_data")] == threads
        for entity, statistic in list(derived.items())[data == "atomic" :]:
            found = rows(file.find(f"*/*[@derivedentity='{entity}']/derived{data}_data"), kind)
            assert found.keys() == set().union(*threads)
            for name, numbers in found.items():
                columns = zip(*(it[name] for it in threads if name in it), strict=True)
                assert list(numbers) == pytest.approx([statistic(it) for it in columns])


def test_two_metrics(here):
    run_everyday(here, TAU_METRICS="TIME,CPU_TIME", TAU_CALLPATH="1")
    for metric in ["TIME", "CPU_TIME"]:
        profile = Profile(here / f"MULTI__{metric}/profile.0.0.0")
        assert profile.metric == metric
        assert TIMERS.items() < timers(profile).items() and sizes(profile) == events(SIZES)
    assert tree(here)[ROOT, MAIN, "MPI_Send()"] == 10


def test_threads(here):
    here.rexec("-T", "serial,pthread", build("many_threads.c"), 2, 1)
    main, worker = (
        {n: (t.calls, t.group) for n, t in p.timers.items()} for p in here.profiles("*.[01]")
    )
    assert main == FRAME | dict.fromkeys(["pthread_create", "pthread_join"], (2, "TAU_DEFAULT"))
    root, routine, *waits = worker
    assert (root, waits) == (ROOT, ["sem_wait", "pthread_barrier_wait"])
    assert worker[routine] == worker["pthread_barrier_wait"] == (1, "TAU_DEFAULT")
    assert tree(here) == {(ROOT,): 3}

    here.rexec("export", "--format", "tau", "--callpath")
    assert tree(here) == {
        (ROOT,): 3,
        (ROOT, MAIN): 1,
        (ROOT, MAIN, "pthread_create"): 2,
        (ROOT, MAIN, "pthread_join"): 2,
        (ROOT, "[PTHREAD] worker"): 2,
        (ROOT, "[PTHREAD] worker", "sem_wait"): 3,
        (ROOT, "[PTHREAD] worker", "pthread_barrier_wait"): 2,
    }


def test_sampling(here):
    here.rexec("-ebs", build("hotspots.c"), 0.2, env={"TAU_EBS_UNWIND": "1"})
    rows, line = here.profile().timers, line_of("hotspots.c", "sixty")
    [sample] = [it for it in rows if it.startswith("[SAMPLE] sixty [{") and f"{{{line}}}" in it]
    source = sample.split("{")[1].removesuffix("} ")
    assert sample == f"[SAMPLE] sixty [{{{source}}} {{{line}}}]"
    [caller] = [it for it in rows if it.startswith(f"[UNWIND] {source}.{line} [@] main [{{")]
    [path] = [it for it in rows if it.endswith(f"{caller} => {sample}")]
    context = f"[CONTEXT] {MAIN}"
    groups = {
        context: "TAU_SAMPLE_CONTEXT",
        f"{ROOT} => {MAIN} => {context}": "TAU_SAMPLE_CONTEXT|TAU_CALLPATH",
        caller: "TAU_UNWIND",
        sample: "TAU_SAMPLE",
        path: "TAU_UNWIND|TAU_SAMPLE|TAU_CALLPATH",
    }
    assert {name: rows[name].group for name in groups} == groups
    assert rows[context].exclusive == rows[caller].exclusive == 0
    assert rows[sample].exclusive == rows[sample].inclusive
    leaves = [row.calls for row in rows.values() if row.group == "TAU_SAMPLE"]
    assert sum(leaves) == rows[context].calls
    ends = {(path[:3], path[-2:]) for path in tree(here)}
    assert ((ROOT, MAIN, context), ("[UNWIND] main", "[SAMPLE] sixty")) in ends


def test_io(here):
    here.rexec("-io", build("files.c", "-U_FORTIFY_SOURCE"))
    profile = here.profile()
    plain = ["open", "lseek", "close", "fopen", "fwrite", "fprintf", "fscanf", "fclose"]
    groups = dict.fromkeys(plain, "TAU_IO") | dict.fromkeys(["read", "fread"], "TAU_READ|TAU_IO")
    groups |= dict.fromkeys(["write", "writev"], "TAU_WRITE|TAU_IO")
    assert {name: profile.timers[f"{name}()  "].group for name in groups} == groups
    moved = {
        "Bytes Written : write()  ": [8000, 3],
        "Bytes Written : fwrite()  ": [8],
        "Bytes Written : fprintf()  ": [24],
        "Bytes Written <file=data.tmp>": [8000, 100, 30],
        "Bytes Read <file=data.tmp>": [4000, 30],
        "Bytes Read <file=data.tmp> : read()  ": [4000],
    }
    assert {name: profile.events[name] for name in moved} == events(moved)
    for name, values in moved.items():
        rate = name.replace("Bytes Written", "Write Bandwidth (MB/s)")
        assert profile.events[rate.replace("Bytes Read", "Read Bandwidth (MB/s)")].count == len(
            values
        )
    assert tree(here) == {(ROOT,): 1}


def test_memory(here):
    variables = {"TAU_TRACK_HEAP": "1", "TAU_TRACK_MEMORY_LEAKS": "1"}
    here.rexec(build("keeps_a_block.c"), env=variables)
    allocated, freed, kept = [1024, 2048, 4096], [1024, 4096], [2048]
    in_context = {
        "Heap Allocate": allocated,
        "Heap Free": freed,
        "Heap Memory Used (KB) at Entry": [0],
        "Heap Memory Used (KB) at Exit": [2],
        "Increase in Heap Memory (KB)": [2],
    }
    expected = in_context | {f"{name} : {MAIN}": values for name, values in in_context.items()}
    expected["Heap Memory Used (KB)"] = [1, 3, 7, 6, 2]
    expected[f"MEMORY LEAK! Heap Allocate : {MAIN}"] = kept
    assert timers(here.profile()) == FRAME and here.profile().events == events(expected)
    assert tree(here) == {(ROOT,): 1}


def test_class_allocation(here):
    here.rexec(build("reports_classes.c"), env={"TAU_MEM_CLASSES": "all", "TAU_MEM_CONTEXT": "1"})
    reported = {
        "alloc mesh": [48 + 256],
        "alloc buffer": [256],
        "alloc buffer <= mesh": [256],
        "alloc index": [32],
        "alloc index <= mesh": [32],
        "alloc cell": [24],
        "free cell": [24],
    }
    in_main = {f"{name} : {MAIN}": values for name, values in reported.items()}
    assert here.profile().events == events(reported | in_main)
    assert tree(here) == {(ROOT,): 1}

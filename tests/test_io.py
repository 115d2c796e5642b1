"""POSIX and stdio calls."""

import hatchet
import pytest
from harness.build import build
from harness.trace import argument

TEXT = "a 'text' = > #1.tmp"
CALLS = {"open": 3, "write": 2, "pwrite": 1, "writev": 1, "fsync": 1, "lseek": 1, "read": 2}
CALLS |= {"pread": 1, "close": 2, "fopen": 1, "fprintf": 1, "fwrite": 1, "fputc": 1, "rewind": 1}
CALLS |= {"fscanf": 1, "fgetc": 1, "fread": 1, "fclose": 1, "printf": 1}
TWINS = [["-U_FORTIFY_SOURCE"], ["-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"]]


@pytest.mark.parametrize("flags", TWINS, ids=["plain", "twins"])
def test_calls_bytes_and_time_are_exact_for_each_file(here, flags):
    program = build("files.c", *flags)
    assert here.rexec("-io", program).stdout == "1 2.5 three 4 5 6 7 8.5\n42 word\n"
    profile = here.profile()
    calls = profile.calls()
    assert {name: calls[name] for name in CALLS} == CALLS and calls["getdelim"] == 1
    assert profile.timers["write()  "].group == "TAU_WRITE|TAU_IO"
    per_file = {name for name in profile.events if name.startswith("Bytes") and name[-1] == ">"}
    assert {name: profile.total(name) for name in per_file} == {
        "Bytes Written <file=data.tmp>": 8130,
        "Bytes Read <file=data.tmp>": 4030,
        f"Bytes Written <file={TEXT}>": 33,
        f"Bytes Read <file={TEXT}>": 33,
        "Bytes Written <file=pipe>": 35,
    }
    assert profile.total("Bytes Written <file=data.tmp> : write()  ") == 8000
    time = profile.events["Time in I/O (us) <file=data.tmp>"]
    assert time.count == 10 and time.max >= profile.timers["fsync()  "].inclusive - 1
    rate = profile.events["Write Bandwidth (MB/s) : writev()  "].mean
    assert 30 / rate == pytest.approx(profile.timers["writev()  "].inclusive, abs=1.1, rel=0.02)

    columns = ", ".join(map(argument, ["file", "bytes", "outcome"]))
    [slices] = here.query(
        f"select name, {columns} from slice where name in ('open', 'read', 'fread')"
    )
    assert slices == [
        ("open", "data.tmp", None, None),
        ("read", "data.tmp", 4000, None),
        ("read", "unknown", None, "failed"),
        ("open", "missing", None, "failed"),
        ("open", "unknown", None, "failed"),
        ("fread", 'a "text" => #1.tmp', 1, None),
    ]
    here.rexec("export", "--format", "tau", "--callpath")
    assert len(hatchet.GraphFrame.from_tau(str(here.path)).dataframe) > len(CALLS)


def test_io_is_off_unless_asked_for(here):
    assert here.rexec(build("files.c", *TWINS[0])).stdout == "1 2.5 three 4 5 6 7 8.5\n42 word\n"
    assert set(here.profile().calls()) == {".TAU application", "taupreload_main"}


def test_a_shells_redirections_keep_their_names(here):
    here.rexec("-T", "io", "sh", "-c", "echo one >a; /bin/true >c; echo three >b; echo")
    written = {
        name for name in here.profile().events if name.startswith("Bytes W") and ":" not in name
    }
    assert written == {"Bytes Written", *(f"Bytes Written <file={n}>" for n in ["a", "b", "pipe"])}

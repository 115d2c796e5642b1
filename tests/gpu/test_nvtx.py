"""Ranges, through NVTX's real headers."""

from harness.build import build
from harness.gpus import CUDAS
from harness.same import assert_same, warnings

OUTER = 'outer "<&>" => x'


def program():
    return build("gpu/nvtx.c", *CUDAS[-1].headers)


def test_every_kind_of_range(here):
    assert warnings(assert_same(here, program())) == []
    nested, free = here.query(
        """select a.name, b.name, count(*) from calls a join calls b on b.id = a.parent_id
            where a.category = 'range' group by 1, 2 order by min(a.ts)""",
        """select slice.name, ts, ts + dur from slice join track on track_id = track.id
            where track.name = 'Ranges' order by ts""",
    )
    assert nested == [
        (OUTER, "main", 1),
        ("wide é", OUTER, 3),
        ("mark", OUTER, 1),
        ("registered", "main", 1),
        ("[no name]", "registered", 1),
        ("never popped", "main", 1),
    ]
    assert [name for name, *_ in free] == ["handed over", "overlapping", "never ended"]
    assert free[0][1] < free[1][1] < free[0][2] < free[1][2]
    timers = here.profile().timers
    assert timers["wide é"].calls == 3 and timers["wide é"].inclusive >= 3000
    assert timers["outer '<&>' = > x"].inclusive >= 5000


def test_a_name_for_each_step_stays_bounded(here):
    here.rexec(program(), 50_000)
    calls = here.profile().calls()
    assert (calls["step 4095"], calls["[other names]"]) == (1, 50_000 - 4096)


def test_ranges_of_the_payload_extension(here):
    assert warnings(assert_same(here, build("gpu/nvtx_payloads.c", *CUDAS[-1].headers))) == []
    nested, free = here.query(
        """select a.name, b.name from calls a join calls b on b.id = a.parent_id
            where a.category = 'range' order by a.ts""",
        """select slice.name, ts + dur < (select ts from slice where name = 'last')
            from slice join track on track_id = track.id where track.name = 'Ranges'""",
    )
    assert nested == [
        ("core", "main"),
        ("inside", "main"),
        ("pointed", "inside"),
        ("schema", "inside"),
        ("[no name]", "inside"),
        ("last", "main"),
    ]
    assert free == [("registered", 1)]

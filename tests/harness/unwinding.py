"""What unwinding.cpp prints and leaves in the trace, on any architecture."""

from harness.trace import argument


def check_unwinding(here, result):
    assert result.stdout.splitlines() == [
        "destructor ran after pthread_exit",
        "destructor ran after cancellation",
        "exception was caught",
        "destructor ran in main",
    ]
    left, later = here.query(
        f"select name, depth from slice where {argument('outcome')} = 'unwound' order by ts",
        "select distinct depth from slice where name = 'sem_wait'",
    )
    assert left == [
        ("exits(void*)", 0),
        ("is_cancelled(void*)", 0),
        ("pthread_cond_wait", 1),
        ("pthread_barrier_wait", 1),
        ("pthread_barrier_wait", 1),
    ]
    assert later == [(1,)]

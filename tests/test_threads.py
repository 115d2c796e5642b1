"""Threads, their waits, and the rings under pressure."""

import pytest
from harness.build import build
from harness.trace import argument
from harness.unwinding import check_unwinding


@pytest.mark.parametrize(("together", "rounds"), [(1000, 1), (3, 400)])
def test_every_thread_gets_its_own_exact_counts(here, together, rounds):
    here.rexec(build("many_threads.c"), together, rounds)
    count = together * rounds
    assert len(here.names("profile.*")) == count + 1
    assert here.profile().calls("pthread_") == {"pthread_create": count, "pthread_join": count}
    for index in range(count):
        calls = here.profile(thread=index + 1).calls()
        assert (calls["sem_wait"], calls["pthread_barrier_wait"]) == (index % 7 + 1, 1)
    names = "select thread, count(distinct utid) from calls group by 1 order by 1"
    assert here.query(names) == [[("main", 1), ("worker", count)]]
    [routine] = here.profile(thread=1).calls("[PTHREAD]")
    assert routine.startswith("[PTHREAD] worker [{") and routine.endswith("threads.c} {7, 0}]")


@pytest.mark.parametrize(("ring", "cycle", "calls"), [("256", 1009, 150_000), ("4K", 7, 100_000)])
def test_a_tiny_ring_loses_and_reorders_nothing(here, ring, cycle, calls):
    options = ["--ring-size", ring, "--trace-slices", "all"]
    result = here.rexec(*options, build("sequence.c"), 2, calls, cycle)
    assert "warning" not in result.stderr
    assert [here.profile(thread=thread).calls()["sem_wait"] for thread in (1, 2)] == [calls] * 2
    [in_order] = here.query(
        f"""select count(*), sum(object - first = position % {cycle} * 32) from (
              select track_id, object, first_value(object) over calls as first,
                row_number() over calls - 1 as position
              from (select track_id, ts, id, {argument("object")} as object
                    from slice where name = 'sem_wait')
              window calls as (partition by track_id order by ts, id))
            group by track_id"""
    )
    assert in_order == [(calls, calls)] * 2


def test_only_locks_that_wait_are_recorded(here):
    here.rexec(build("waits.c"))
    waits = [profile.calls("pthread_") | profile.calls("sem_") for profile in here.profiles()]
    main = {"pthread_create": 3, "pthread_join": 3, "pthread_cond_timedwait": 1}
    main |= {"sem_timedwait": 1, "sem_wait": 1}
    assert waits == [main, {"pthread_mutex_lock": 1}, {"pthread_rwlock_rdlock": 1}, {}]


def test_c11_waits_go_by_the_posix_names(here):
    here.rexec(build("c11_waits.c"))
    main = {"pthread_create": 2, "pthread_join": 2}
    main |= {"pthread_cond_wait": 1, "pthread_cond_timedwait": 1}
    waits = [profile.calls("pthread_") for profile in here.profiles()]
    assert waits == [main, {"pthread_mutex_timedlock": 1}, {"pthread_mutex_lock": 1}]


def test_exit_cancellation_exceptions_and_longjmp_pass_through(here):
    check_unwinding(here, here.rexec(build("unwinding.cpp")))


def test_a_disabled_source_records_nothing(here):
    here.rexec("--disable", " PThread ", build("many_threads.c"), 2, 1)
    assert all(
        profile.calls("sem_") == profile.calls("pthread_") == {} for profile in here.profiles()
    )

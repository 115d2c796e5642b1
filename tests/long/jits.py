"""Numba and Julia, which tell debuggers of their code. They are large to install."""

from harness import ROOT


def share(stacks, *names):
    """Of the samples, those whose stacks end in the last name, and have all the others."""
    wanted = (
        n for stack, n in stacks.items() if names[-1] in stack[-1] and {*names[:-1]} <= {*stack}
    )
    return sum(wanted) / sum(stacks.values())


def test_numba(here):
    code = """if True:
        import time, numba
        @numba.njit
        def decay(rounds):
            x = 1.0
            for _ in range(rounds): x = x * 0.9999999 + 1e-9
            return x
        def solve():
            decay(1)
            end = 2 * time.process_time()
            while time.process_time() < end: decay(10_000_000)
        solve()"""
    here.rexec("/usr/bin/python3", "-c", code)
    assert share(here.stacks(), "<module>", "solve", "decay") > 0.3


def test_julia(here):
    code = """
        @noinline function decay(rounds)
            x = 1.0
            for _ in 1:rounds; x = x * 0.9999999 + 1e-9; end
            x
        end
        @noinline solve() = sum(decay(10_000_000 + step) for step in 1:60)
        println(solve())"""
    julia = ROOT / "target/julia/bin/julia"
    here.rexec(julia, "-e", code, env={"ENABLE_GDBLISTENER": "1", "OPENBLAS_NUM_THREADS": "1"})
    assert share(here.stacks(), "solve", "decay") > 0.3

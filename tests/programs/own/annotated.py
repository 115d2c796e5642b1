import asyncio
import contextlib
import types

import rexec


@rexec.region
def step(number):
    """One step."""
    rexec.counter("residual", number / 2)
    return number


@rexec.region("generator")
def numbers():
    with contextlib.suppress(KeyError):
        yield (yield 1)
    yield 3


@rexec.region("coroutine")
async def nap(number):
    await asyncio.sleep(0.01)
    return number


class Odd:
    @rexec.region("odd")
    @staticmethod
    def static(number):
        return number

    @rexec.region("odd")
    @types.coroutine
    def old_style(self):
        yield

    @rexec.region("odd")
    async def stream(self):
        yield Odd().static(1)


async def naps():
    await Odd().old_style()
    assert [it async for it in Odd().stream()] == [1]
    return await asyncio.gather(nap(1), nap(2))


rexec.metadata("cells", 64)
with rexec.region("solve"):
    print([step(number) for number in range(4)], step.__doc__)
    with contextlib.suppress(ZeroDivisionError), rexec.region("fails"):
        print(1 / 0)
rexec.pause()
step(100)
rexec.resume()
generator = numbers()
print(next(generator), generator.send(2), generator.throw(KeyError()), list(generator))
print(asyncio.run(naps()))

#!/usr/bin/env python3
"""`kinds_asyncio.py RUNS` runs each program on its input, a line of `program.rs`, on asyncio.

It prints `ended` for each, or prints `hung` and exits.
"""

import asyncio
import random
import sys

STILL_MILLISECONDS = 3000
# The last program is one that has to hang.
RUNS_OF_THE_LAST = 1000


class Failed(Exception):
    """What a task throws."""


class Run:
    """One run of a program. Its clients are coroutines too, which may give way at any step."""

    def __init__(self, line: str) -> None:
        permits, _, tasks, request = line.split(";")
        self.permits = asyncio.Semaphore(int(permits))
        # Each is a task's pool, or last of all the number of clients, and then the steps.
        self.bodies = [body.split() for body in [*tasks.split(","), request]]
        self.tasks: list[asyncio.Task[bool]] = []
        self.steps = 0

    async def ends(self) -> bool:
        self.tasks += [asyncio.create_task(self.client()) for _ in range(int(self.bodies[-1][0]))]
        seen = still = 0
        while not all(task.done() for task in self.tasks):
            seen, still = self.steps, still + 1 if seen == self.steps else 0
            if still > STILL_MILLISECONDS:
                return False
            await asyncio.sleep(0.001)
        return True

    async def client(self) -> bool:
        for _ in range(random.randint(1, 3)):
            await self.task(len(self.bodies) - 1, asyncio.Event())
        return True

    async def task(self, body: int, latch: asyncio.Event) -> bool:
        """Returns whether the task succeeded."""
        children: list[asyncio.Task[bool]] = []
        held = 0
        try:
            for step in self.bodies[body][1:]:
                self.steps += 1
                if body == len(self.bodies) - 1:
                    await io()
                if step in ("Get", "Unmount"):
                    await join(children)
                elif step in ("Acquire", "AsyncAcquire"):
                    held += await self.permits.acquire()
                    await io()
                elif step == "Release":
                    held -= 1
                    self.permits.release()
                elif step == "MayFail":
                    if random.random() < 1 / 3:
                        raise Failed
                elif step == "CountDown":
                    latch.set()
                elif step == "AsyncAwait":
                    await latch.wait()
                    await io()
                else:
                    children.append(asyncio.create_task(self.task(int(step), latch)))
                    self.tasks.append(children[-1])
        except Failed:
            return False
        finally:
            for _ in range(held):
                self.permits.release()
        return True


async def io() -> None:
    """Perhaps a query, which gives way to other tasks."""
    if random.random() < 0.5:
        await asyncio.sleep(random.choice([0, 0.001]))


async def join(children: list[asyncio.Task[bool]]) -> None:
    awaited = children.copy()
    children.clear()
    for child in awaited:
        if not await child:
            if random.random() < 0.5:
                raise Failed
            return


async def main() -> None:
    lines = sys.stdin.readlines()
    for number, line in enumerate(lines, 1):
        for _ in range(int(sys.argv[1]) if number < len(lines) else RUNS_OF_THE_LAST):
            if not await Run(line).ends():
                print("hung")
                return
        print("ended")


if __name__ == "__main__":
    asyncio.run(main())

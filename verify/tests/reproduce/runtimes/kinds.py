#!/usr/bin/env python3
"""`kinds.py KIND RUNS` runs programs on concurrent.futures (KIND `python`) or on `asyncio`.

Each line of standard input is one program, as `program.rs` writes it. The script prints `ended` for each program
whose work ends in every run. At the first hang, it prints `hung` and exits.
"""

import asyncio
import os
import random
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, TimeoutError
from typing import Generic, TypeVar

# A run has hung if it takes no step for this long.
STILL_MILLISECONDS = 3000
# The last program is known to hang, so it is run until it does, up to this many times.
RUNS_OF_THE_LAST = 1000

Work = Coroutine[object, None, bool]
Handle = TypeVar("Handle", bound="Future[bool] | asyncio.Task[bool]")
Latch = TypeVar("Latch", bound=threading.Event | asyncio.Event)


class Run(ABC, Generic[Handle, Latch]):
    """One run of a program. This class interprets the steps, and a subclass supplies the runtime's operations."""

    permits: threading.Semaphore | asyncio.Semaphore

    def __init__(self, line: str) -> None:
        permits, pools, tasks, request = line.split(";")
        self.permit_count = int(permits)
        self.pool_sizes = [int(pool.split()[1]) for pool in pools.split(",")]
        # A task's body is its pool and then its steps. The last body is the number of clients and a request's steps.
        self.bodies = [body.split() for body in [*tasks.split(","), request]]
        self.request = len(self.bodies) - 1
        self.handles: list[Handle] = []
        self.steps = 0

    async def ends(self) -> bool:
        """Runs the program, and returns whether all its work ends."""
        self.handles += [self.start(None, self.client()) for _ in range(int(self.bodies[self.request][0]))]
        seen = still = 0
        # A task adds its subtasks to `handles` before it ends.
        while not all(handle.done() for handle in self.handles):
            seen, still = self.steps, still + 1 if seen == self.steps else 0
            if still > STILL_MILLISECONDS:
                return False
            await asyncio.sleep(0.001)
        # A fault in this script must not look like a run that ended.
        for handle in self.handles:
            handle.result()
        return True

    async def client(self) -> bool:
        for _ in range(random.randint(1, 3)):
            await self.task(self.request, self.new_latch())
        return True

    async def task(self, body: int, latch: Latch) -> bool:
        """Performs the steps of a task or a request, and returns whether it succeeded."""
        children: list[Handle] = []
        held = 0
        try:
            for at, step in enumerate(self.bodies[body][1:], 1):
                self.steps += 1
                await self.pause(body, at)
                if step in ("Get", "TimedGet", "Unmount"):
                    if not await self.join(children, step == "TimedGet" and random.random() < 0.5):
                        return False
                    children.clear()
                elif step in ("Acquire", "AsyncAcquire"):
                    await self.acquire()
                    held += 1
                elif step == "Release":
                    held -= 1
                    self.permits.release()
                elif step == "MayFail":
                    if random.random() < 1 / 3:
                        return False
                elif step == "CountDown":
                    latch.set()
                elif step in ("Await", "AsyncAwait"):
                    await self.wait(latch)
                else:
                    children.append(self.start(int(self.bodies[int(step)][0]), self.task(int(step), latch)))
                    self.handles.append(children[-1])
            return True
        finally:
            await self.pause(body, 0)
            for _ in range(held):
                self.permits.release()

    async def join(self, children: list[Handle], times_out: bool) -> bool:
        """Waits for subtasks. After a failure or a time-out, chooses at random whether the waiter continues."""
        for child in children:
            if not await self.succeeds(child, times_out):
                return random.random() < 0.5
        return True

    @abstractmethod
    def start(self, pool: int | None, work: Work) -> Handle:
        """Starts a task on a pool, or a client if `pool` is None."""

    @abstractmethod
    async def succeeds(self, child: Handle, times_out: bool) -> bool:
        """Waits for a subtask, and returns whether it ended in time and without failing."""

    @abstractmethod
    async def pause(self, body: int, at: int) -> None:
        """May delay the caller before step `at`, or before it ends if `at` is 0, to vary the schedule."""

    @abstractmethod
    async def acquire(self) -> None: ...

    @abstractmethod
    def new_latch(self) -> Latch: ...

    @abstractmethod
    async def wait(self, latch: Latch) -> None: ...


class SlowSemaphore(threading.Semaphore):
    """Delays a worker that is about to count itself as idle, and changes nothing else."""

    def release(self, n: int = 1) -> None:
        time.sleep(random.choice([0, 0.001]))
        super().release(n)


class OnThreads(Run[Future[bool], threading.Event]):
    """Runs tasks on ThreadPoolExecutors. Every operation blocks its thread, so no coroutine ever suspends."""

    permits: threading.Semaphore

    def __init__(self, line: str) -> None:
        super().__init__(line)
        self.permits = threading.Semaphore(self.permit_count)
        self.pools = [ThreadPoolExecutor(size) for size in self.pool_sizes]
        for pool in self.pools:
            pool._idle_semaphore = SlowSemaphore(0)
        # Threads always pause at these steps, so that they pile up there.
        self.slow_steps = set(random.sample(range(64), 16))

    async def ends(self) -> bool:
        has_ended = await super().ends()
        for pool in self.pools:
            pool.shutdown(wait=has_ended)
        return has_ended

    def start(self, pool: int | None, work: Work) -> Future[bool]:
        # A client gets an executor to itself, whose thread exits when the executor is collected.
        return (ThreadPoolExecutor(1) if pool is None else self.pools[pool]).submit(run_to_end, work)

    async def succeeds(self, child: Future[bool], times_out: bool) -> bool:
        try:
            return child.result(0 if times_out else None)
        except TimeoutError:
            return False

    async def pause(self, body: int, at: int) -> None:
        if 11 * body + at in self.slow_steps or random.random() < 1 / 8:
            time.sleep(random.random() / 1000)

    async def acquire(self) -> None:
        self.permits.acquire()

    def new_latch(self) -> threading.Event:
        return threading.Event()

    async def wait(self, latch: threading.Event) -> None:
        latch.wait()


def run_to_end(work: Work) -> bool:
    """Runs a coroutine that never suspends."""
    try:
        work.send(None)
    except StopIteration as end:
        return bool(end.value)
    raise AssertionError("a task on a thread has suspended")


class OnAsyncio(Run["asyncio.Task[bool]", asyncio.Event]):
    """Runs tasks and clients as asyncio tasks. A client may yield at any step, and a task only after a wait."""

    permits: asyncio.Semaphore

    def __init__(self, line: str) -> None:
        super().__init__(line)
        self.permits = asyncio.Semaphore(self.permit_count)

    def start(self, pool: int | None, work: Work) -> asyncio.Task[bool]:
        return asyncio.create_task(work)

    async def succeeds(self, child: asyncio.Task[bool], times_out: bool) -> bool:
        return await child

    async def pause(self, body: int, at: int) -> None:
        if body == self.request:
            await maybe_do_io()

    async def acquire(self) -> None:
        await self.permits.acquire()
        await maybe_do_io()

    def new_latch(self) -> asyncio.Event:
        return asyncio.Event()

    async def wait(self, latch: asyncio.Event) -> None:
        await latch.wait()
        await maybe_do_io()


async def maybe_do_io() -> None:
    """Sometimes yields to other tasks, as a database query would."""
    if random.random() < 0.5:
        await asyncio.sleep(random.choice([0, 0.001]))


async def main() -> None:
    kind, runs = sys.argv[1:]
    lines = sys.stdin.readlines()
    for number, line in enumerate(lines, 1):
        for _ in range(int(runs) if number < len(lines) else RUNS_OF_THE_LAST):
            if not await (OnAsyncio(line).ends() if kind == "asyncio" else OnThreads(line).ends()):
                print("hung", flush=True)
                # A normal exit would wait for the hung threads.
                os._exit(0)
        print("ended")


if __name__ == "__main__":
    asyncio.run(main())

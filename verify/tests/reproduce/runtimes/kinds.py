#!/usr/bin/env python3
"""`kinds.py RUNS` runs each program on its input, a line of `program.rs`, on concurrent.futures.

It prints `ended` for each, or prints `hung` and exits.
"""

import os
import random
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, TimeoutError

STILL_MILLISECONDS = 3000
# The last program is one that has to hang.
RUNS_OF_THE_LAST = 1000


class Failed(Exception):
    """What a task throws."""


class SlowSemaphore(threading.Semaphore):
    """Delays a worker that is about to count itself as idle, and changes nothing else."""

    def release(self, n: int = 1) -> None:
        time.sleep(random.choice([0, 0.001]))
        super().release(n)


class Run:
    def __init__(self, line: str, seed: int) -> None:
        permits, pools, tasks, request = line.split(";")
        self.permits = threading.Semaphore(int(permits))
        self.pools = [ThreadPoolExecutor(int(pool.split()[1])) for pool in pools.split(",")]
        for pool in self.pools:
            pool._idle_semaphore = SlowSemaphore(0)
        # Each is a task's pool, or last of all the number of clients, and then the steps.
        self.bodies = [body.split() for body in [*tasks.split(","), request]]
        # Threads pile up before these steps.
        self.lingers = set(random.Random(seed).sample(range(64), 16))
        self.futures: list[Future[None]] = []
        self.steps = 0

    def ends(self) -> bool:
        clients = [threading.Thread(target=self.client) for _ in range(int(self.bodies[-1][0]))]
        for client in clients:
            client.start()
        seen = still = 0
        # A task adds its children to `futures` before it ends.
        while any(c.is_alive() for c in clients) or not all(f.done() for f in self.futures):
            seen, still = self.steps, still + 1 if seen == self.steps else 0
            if still > STILL_MILLISECONDS:
                return False
            time.sleep(0.001)
        for pool in self.pools:
            pool.shutdown()
        return True

    def client(self) -> None:
        for _ in range(random.randint(1, 3)):
            try:
                self.task(len(self.bodies) - 1, threading.Event())
            except Failed:
                pass

    def task(self, body: int, latch: threading.Event) -> None:
        children: list[Future[None]] = []
        held = 0
        try:
            for at, step in enumerate(self.bodies[body][1:], 1):
                self.linger(11 * body + at)
                if step in ("Get", "TimedGet"):
                    join(children, 0 if step == "TimedGet" and random.random() < 0.5 else None)
                elif step == "Acquire":
                    held += self.permits.acquire()
                elif step == "Release":
                    held -= 1
                    self.permits.release()
                elif step == "MayFail":
                    if random.random() < 1 / 3:
                        raise Failed
                elif step == "CountDown":
                    latch.set()
                elif step == "Await":
                    latch.wait()
                else:
                    pool = self.pools[int(self.bodies[int(step)][0])]
                    children.append(pool.submit(self.task, int(step), latch))
                    self.futures.append(children[-1])
        finally:
            self.linger(11 * body)
            for _ in range(held):
                self.permits.release()

    def linger(self, place: int) -> None:
        self.steps += 1
        if place in self.lingers or random.random() < 1 / 8:
            time.sleep(random.random() / 1000)


def join(children: list[Future[None]], timeout: float | None) -> None:
    try:
        for child in children:
            child.result(timeout)
    except (Failed, TimeoutError) as error:
        if random.random() < 0.5:
            raise Failed from error
    children.clear()


def main() -> None:
    lines = sys.stdin.readlines()
    for number, line in enumerate(lines, 1):
        runs = int(sys.argv[1]) if number < len(lines) else RUNS_OF_THE_LAST
        if not all(Run(line, run).ends() for run in range(runs)):
            print("hung", flush=True)
            os._exit(0)
        print("ended")


if __name__ == "__main__":
    main()

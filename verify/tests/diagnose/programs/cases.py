"""Puts the process into the state that the argument names, prints "ready", and dumps its threads for each line of input."""

import asyncio
import faulthandler
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

BOTH = threading.Barrier(2)
ARRIVED = threading.Semaphore(0)


def meet() -> None:
    BOTH.wait()
    ARRIVED.release()


def slow_work() -> None:
    ARRIVED.release()
    time.sleep(3600)


def twice(pool: ThreadPoolExecutor, task: Callable[[], object]) -> int:
    for _ in range(2):
        pool.submit(task)
    return 2


def engine() -> Any:
    alchemy = import_module("sqlalchemy")
    return alchemy.create_engine("sqlite://", poolclass=alchemy.QueuePool, pool_size=2, max_overflow=0, pool_timeout=3600)


def nested() -> int:
    """A second pool is idle, which must not hide the first."""
    KEPT.submit(int).result()
    pool = ThreadPoolExecutor(2, "billing")

    def total() -> int:
        meet()
        return pool.submit(int).result()

    return twice(pool, total)


def blocked_loop() -> int:
    async def total() -> None:
        ARRIVED.release()
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), asyncio.get_running_loop()).result()

    threading.Thread(target=lambda: asyncio.run(total()), name="loop").start()
    return 1


def two_connections() -> int:
    database = engine()

    def total() -> None:
        with database.connect():
            meet()
            database.connect()

    for _ in range(2):
        threading.Thread(target=total).start()
    return 2


def idle() -> int:
    async def serve() -> None:
        ARRIVED.release()
        await asyncio.Event().wait()

    threading.Thread(target=lambda: asyncio.run(serve()), name="loop").start()
    list(KEPT.map(lambda _: meet(), range(2)))
    return 3


def one_free() -> int:
    KEPT.submit(lambda: KEPT.submit(slow_work).result())
    return 1


def slow_queries() -> int:
    database = engine()

    def query() -> None:
        with database.connect():
            slow_work()

    for _ in range(4):
        threading.Thread(target=query).start()
    return 2


KEPT = ThreadPoolExecutor(2, "mail")

if __name__ == "__main__":
    for _ in range(globals()[sys.argv[1]]()):
        ARRIVED.acquire()
    print("ready", flush=True)
    while sys.stdin.readline():
        faulthandler.dump_traceback(sys.stdout)
        print("end", flush=True)
    os._exit(0)

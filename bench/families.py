"""Scenarios of any size, each with a SPIN model that was written for it alone."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    scenario: str
    deadlocks: bool
    # The model's file in `spin/`, the options for SPIN, and the options for gcc.
    promela: str
    defines: list[str]
    flags: list[str]
    depth: int


def documents(workers: int, queue: int, images: int, wait: str) -> str:
    """Documents that submit images to their own caller-runs pool."""
    return f"""
pools.render = {{ core = {workers}, queue = {queue}, policy = "caller-runs" }}
tasks.image.pool = "render"
tasks.document.pool = "render"
tasks.document.steps = [{{ submit = "image", count = {images} }}, {{ wait = "{wait}" }}]
"""


def pipeline(workers: int, queue: int, clients: int, images: int, wait: str, bag: bool) -> Problem:
    """Each client submits one document."""
    scenario = f"""{documents(workers, queue, images, wait)}
clients.request.count = {clients}
clients.request.rounds = 1
clients.request.steps = [{{ submit = "document" }}, {{ wait = "get" }}]
"""
    deadlocks = wait == "get" and min(queue, clients) >= workers
    defines = [f"-D{name}={size}" for name, size in zip("WQNF", (workers, queue, clients, images))]
    defines += ["-DCALLBACK"] * (wait == "callback") + ["-DBAG"] * bag
    vector = 1024 if bag else 1024 + 2 * queue + 16 * min(workers + clients, 256)
    flags = [f"-DVECTORSZ={vector}"] + ["-DCOLLAPSE"] * deadlocks
    depth = 1000 + (4 if bag else 20) * clients * (images + 1)
    return Problem(scenario, deadlocks, "pool_counted.pml", defines, flags, depth)


def timeouts(n: int) -> Problem:
    """Requests never stop, and may time out and leave their documents behind."""
    scenario = f"""{documents(n, n - 1, 1, "get")}
clients.request.count = {2 * n}
clients.request.steps = [{{ submit = "document" }}, {{ wait = "get", timeout = true }}]
"""
    defines = [f"-DW={n}", f"-DQ={n - 1}", f"-DN={2 * n}"]
    return Problem(scenario, False, "timeouts.pml", defines, ["-DBFS"], 1_000_000)


def channel(n: int) -> Problem:
    """Each request has a producer and a consumer on one pool, with a channel between them."""
    scenario = f"""
pools.work = {{ kind = "fixed", core = {n} }}
signals.rows = {{ per = "request", capacity = 1 }}
tasks.producer = {{ pool = "work", steps = [{{ put = "rows", count = 2 }}] }}
tasks.consumer = {{ pool = "work", steps = [{{ take = "rows", count = 2 }}] }}
clients.request.count = {n - 1}
clients.request.rounds = 1
clients.request.steps = [{{ submit = "producer" }}, {{ submit = "consumer" }}, {{ wait = "get" }}]
"""
    return Problem(scenario, False, "channel.pml", [f"-DW={n}", f"-DN={n - 1}"], [], 1000 + 4 * n)


# Each family is a function of the size, and of whether SPIN's model ignores the queue's order.
# The models of the last two families always ignore it.
FAMILIES: dict[str, Callable[[int, bool], Problem]] = {
    "a": lambda n, bag: pipeline(n, n, n, 1, "get", bag),
    "b": lambda n, bag: pipeline(n, n - 1, 2 * n, 1, "get", bag),
    "c": lambda n, bag: pipeline(n, n, 2 * n, 2, "callback", bag),
    "d": lambda n, _: timeouts(n),
    "e": lambda n, _: channel(n),
}

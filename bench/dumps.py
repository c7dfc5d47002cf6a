"""Generates thread dumps of any size, by repeating the threads of a real dump under new numbers."""

import json
import re
from collections.abc import Iterator

from measure import ROOT

SAMPLE = ROOT / "verify/tests/services/h01-tomcat-callerruns/dumps/jdk17-jstack-l.txt"
FIRST_WORKER = '"http-nio'


def workers(count: int) -> Iterator[tuple[str, str]]:
    """Yields the name and the text of each thread, cycling through the sample's pool threads."""
    blocks = re.split(r'\n(?=")', SAMPLE.read_text())
    pooled = [block for block in blocks if re.match(r'"(render|.*-exec)-\d+"', block)]
    for number in range(count):
        block = pooled[number % len(pooled)]
        name = re.sub(r"\d+$", str(number + 1), block.split('"')[1])
        block = re.sub(r'^".*?" #\d+', f'"{name}" #{number + 100}', block)
        yield name, re.sub(r"(?<=[<=]0x)[0-9a-f]{6}", f"{number:06x}", block) + "\n"


def jstack(count: int) -> str:
    sample = SAMPLE.read_text()
    start, end = sample[: sample.index(FIRST_WORKER)], sample[sample.index('"VM Thread"') :]
    return start + "".join(block for _, block in workers(count)) + end


def to_file_json(count: int) -> str:
    threads = [
        {"tid": str(number), "name": name, "stack": re.findall(r"\tat (.*)", block)}
        for number, (name, block) in enumerate(workers(count))
    ]
    containers = [{"container": "<root>", "threads": threads}]
    return json.dumps({"threadDump": {"threadContainers": containers}}, indent=2)


def log(megabytes: int) -> str:
    """A log with a dump after every 10 MB."""
    line = '2026-01-02T03:04:05.678Z INFO [http-nio-8080-exec-7] "GET /invoices/4711" 200 in 12 ms\n'
    return (line * (10**7 // len(line)) + SAMPLE.read_text()) * (megabytes // 10)


def repeated(sample: str, thread: str, number: str, count: int) -> str:
    """A saved dump of another language, with its threads of one kind repeated under new numbers."""
    text = (ROOT / "verify/tests/diagnose/dumps" / sample).read_text()
    block = next(it for it in re.split(rf"(?m)^(?={number})", text) if thread in it).rstrip() + "\n\n"
    return text + "\n" + "".join(re.sub(r"\d+", str(100_000 + index), block, count=1) for index in range(count))


def gdb(count: int) -> str:
    return repeated("tokio_blocking.gdb.txt", "total_blocking", r"Thread \d", count)


def goroutines(count: int) -> str:
    return repeated("two_connections.pprof2.txt", "totalWith", r"goroutine \d", count)


def py_spy(count: int) -> str:
    return repeated("two_connections.py-spy.txt", "_do_get", r"Thread \d", count)


def json_lines(count: int) -> str:
    """A jstack dump with each line in a JSON log record."""
    return "".join(json.dumps({"level": "INFO", "message": line}) + "\n" for line in jstack(count).splitlines())

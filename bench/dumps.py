"""Thread dumps of any size: the threads of a real one, of a starved Tomcat, under new numbers."""

import json
import re
from collections.abc import Iterator

from measure import ROOT

SAMPLE = ROOT / "verify/tests/services/h01-tomcat-callerruns/dumps/jdk17-jstack-l.txt"
FIRST_WORKER = '"http-nio'


def workers(count: int) -> Iterator[tuple[str, str]]:
    """Names and blocks of text, of the sample's pool threads in turn."""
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

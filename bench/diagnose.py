#!/usr/bin/env python3
"""Measures `poolproof diagnose` beside tdscope, interleaved and repeated, and prints a Markdown table.

Both are timed as whole processes, in CPU time. The inputs are the threads of a real dump of a
starved Tomcat, repeated under new numbers. Needs `pip install tdscope`, and 1.2 GB in the temporary
folder.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAMPLE = ROOT / "verify/tests/services/h01-tomcat-callerruns/dumps/jdk17-jstack-l.txt"
FIRST_WORKER = '"http-nio'
SUSPECTED = 3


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


def write_log(path: Path) -> None:
    line = '2026-01-02T03:04:05.678Z INFO [http-nio-8080-exec-7] "GET /invoices/4711" 200 in 12 ms\n'
    chunk = line * (10**7 // len(line))
    with path.open("w") as log:
        for _ in range(100):
            log.write(chunk)
            log.write(SAMPLE.read_text())


def measure(command: list[str], code: int) -> float:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != code:
        raise SystemExit(f"{command} did not exit with {code}")
    return float(usage.ru_utime + usage.ru_stime)


def peak_mib(command: list[str]) -> float:
    """A child of this script would count the script's own memory, so GNU time starts it."""
    timed = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True)
    return int(timed.stderr.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--poolproof", default=str(ROOT / "target/release/poolproof"))
    parser.add_argument("--tdscope", default="tdscope")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| input | MB | poolproof, s | MiB | `tdscope locks`, s | ratio |\n|" + " --- |" * 6)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "dump.txt"
        for title, text, compared in [
            ("jstack, 49 threads", SAMPLE.read_text(), True),
            ("jstack, 10,000 threads", jstack(10_000), True),
            ("JSON, 10,000 threads", to_file_json(10_000), False),
            ("a log with 100 dumps", "", False),
        ]:
            if text:
                path.write_text(text)
            else:
                write_log(path)
            command = [options.poolproof, "diagnose", str(path)]
            ours, theirs = [], []
            for _ in range(options.repeats):
                ours.append(measure(command, SUSPECTED))
                theirs.append(measure([options.tdscope, "locks", str(path)], 0) if compared else 0)
            time, peer = statistics.median(ours), statistics.median(theirs)
            versus = f"{peer:.2f} | {peer / time:.0f}" if compared else " | "
            size = path.stat().st_size / 1e6
            print(f"| {title} | {size:.1f} | {time:.3f} | {peak_mib(command):.0f} | {versus} |")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times every command and library entry point as a whole process, and prints one Markdown table.

Each runs on a small input, a large one and ten times that, beside its peers or else a baseline.
`ci/bench` builds the programs. The inputs take up to 1.2 GB in the temporary folder.
"""

import argparse
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import dumps
from families import FAMILIES
from measure import ROOT, figure, measure, print_table
from services import Service

Command = list[str]
# For one size: our command, and those that it is compared with.
Commands = Callable[[int], tuple[Command, list[Command]]]

PROGRAMS = ROOT / "target/release"
POOLPROOF, CHECKERS, EXECUTOR = (str(PROGRAMS / it) for it in ("poolproof", "checkers", "executor"))
# A run that takes longer is not repeated.
LONG_SECONDS = 3
CRATE_MANIFEST = """
package = {{ name = "checked", version = "0.0.0", edition = "2024" }}
lib.path = "lib.rs"
dev-dependencies.poolproof-harness.path = {harness}
"""
CRATE_TEST = """
#[test]
fn test_{n}() {{
    use poolproof_harness::{{Check, Search}};
    Check::new(Search::Exhaustive).run(|| {{
        let count = std::sync::Mutex::new(0);
        std::thread::scope(|scope| {{
            scope.spawn(|| *count.lock().unwrap() += 1);
            *count.lock().unwrap() += 1;
        }});
    }});
}}
"""


@dataclass(frozen=True)
class Row:
    name: str
    sizes: tuple[int, int, int]
    unit: str
    beside: str
    commands: Commands
    # The exit codes of a run that did its job.
    codes: tuple[int, ...] = (0,)


class Inputs:
    """Makes each input in the folder where the commands run."""

    def __init__(self, folder: Path, seed: int, processes: ExitStack) -> None:
        self.folder, self.seed, self.processes = folder, seed, processes

    def file(self, text: str) -> str:
        (self.folder / "input").write_text(text)
        return "input"

    def pipeline(self, workers: int) -> str:
        return self.file(FAMILIES["a"](workers, False).scenario)

    def service(self, kinds: int) -> str:
        """Writes the first service whose mistake is a same-pool wait, so that sizes are comparable."""
        services = (Service(seed, kinds) for seed in itertools.count(self.seed))
        return self.file(next(it for it in services if it.mistake.startswith("same-pool")).toml())

    def starved_jvm(self, workers: int) -> str:
        command = ["java", str(ROOT / "bench/Starved.java"), str(workers)]
        jvm = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.processes.enter_context(jvm)
        assert jvm.stdout and jvm.stdout.readline() == b"hung\n"
        return str(jvm.pid)

    def crate(self, tests: int) -> str:
        """Writes and builds a crate whose tests each check two threads that share a mutex."""
        manifest = self.folder / "Cargo.toml"
        manifest.write_text(CRATE_MANIFEST.format(harness=json.dumps(str(ROOT / "verify/harness"))))
        (self.folder / "lib.rs").write_text("".join(CRATE_TEST.format(n=n) for n in range(tests)))
        for command in ([POOLPROOF, "test"], ["cargo", "test", "--tests"]):
            subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        return str(manifest)

    def tasks(self, count: int) -> Command:
        source = str(ROOT / "bench/record/ManyTasks.java")
        subprocess.run(["javac", "-d", ".", source], cwd=self.folder, check=True)
        return ["java", "-cp", ".", "ManyTasks", str(count)]


def rows(inputs: Inputs, tdscope: str) -> Iterator[Row]:
    def on(make: Callable[[int], str], ours: str, *others: str) -> Commands:
        """Commands in which `@` stands for the input."""

        def commands(size: int) -> tuple[Command, list[Command]]:
            known = {"@": make(size), "poolproof": POOLPROOF, "tdscope": tdscope}
            known |= {"checkers": CHECKERS, "executor": EXECUTOR}
            first, *rest = ([known.get(word, word) for word in it.split()] for it in (ours, *others))
            return first, rest

        return commands

    kinds, workers, either = (10, 100, 1000), (2, 200, 2000), (0, 1)
    start, check = "poolproof --version", "poolproof check @"
    yield Row("`check`", kinds, "kinds", "starting", on(inputs.service, check, start), either)
    advise = on(inputs.service, "poolproof advise @", check)
    yield Row("`advise`", kinds, "kinds", "`check`", advise)
    yield Row("`check`", workers, "workers", "starting", on(inputs.pipeline, check, start), either)
    for words in ("check --html page.html", "limit", "advise", "export java", "replay"):
        commands = on(inputs.pipeline, f"poolproof {words} @", check)
        yield Row(f"`{words.removesuffix(' page.html')}`", workers, "workers", "`check`", commands, either)

    threads, diagnose, suspected = (50, 10_000, 100_000), "poolproof diagnose @", (3,)
    for name, sizes, unit, text, beside, other in [
        ("jstack", threads, "threads", dumps.jstack, "tdscope", "tdscope locks @"),
        ("JSON", threads, "threads", dumps.to_file_json, "`grep`", "grep -c Worker @"),
        ("a log", (10, 100, 1000), "MB", dumps.log, "`grep`", "grep -c Worker @"),
        ("JSON log records", threads, "threads", dumps.json_lines, "`wc`", "wc -l @"),
        ("gdb", threads, "threads", dumps.gdb, "`wc`", "wc -l @"),
        ("goroutines", threads, "threads", dumps.goroutines, "`wc`", "wc -l @"),
        ("py-spy", threads, "threads", dumps.py_spy, "`wc`", "wc -l @"),
    ]:
        commands = on(lambda size: inputs.file(text(size)), diagnose, other)
        yield Row(f"`diagnose`, {name}", sizes, unit, beside, commands, suspected)
    attach = on(inputs.starved_jvm, "poolproof diagnose --pid @", "jcmd @ Thread.print -l")
    yield Row("`diagnose --pid`", (8, 200, 2000), "workers", "`jcmd`", attach, (1,))
    verdict = on(inputs.starved_jvm, "poolproof diagnose --timeout 0 --pid @", "jcmd @ Thread.print -l")
    yield Row("`diagnose --pid`, without fixes", (8, 200, 2000), "workers", "`jcmd`", verdict, (1,))

    def watched(words: str) -> Commands:
        def commands(count: int) -> tuple[Command, list[Command]]:
            program = inputs.tasks(count)
            return [POOLPROOF, *words.split(), "--", *program], [program]

        return commands

    for words in ("record", "provoke --all"):
        yield Row(f"`{words}`", (10**4, 10**6, 10**7), "tasks", "the program", watched(words))
    tests = on(inputs.crate, "poolproof test --manifest-path @", "cargo test --tests --manifest-path @")
    yield Row("`test`, once built", (1, 10, 100), "tests", "`cargo test`", tests)

    verify = "poolproof verify callbacks-cannot-deadlock --checker shuttle --schedules @"
    yield Row("`verify`, by shuttle", (1, 10, 100), "schedules", "starting", on(str, verify, start))
    for name, test, sizes, unit, beside in [
        ("harness, a pool", "pipeline", (0, 1, 2), "images", "bare loom"),
        ("harness, two locks", "locks", (6, 9, 11), "turns", "bare loom"),
        ("harness, PCT", "sampled", (10, 200, 2000), "schedules", "bare shuttle"),
        ("checked `Mutex`", "unchecked", (1000, 10**7, 10**8), "turns", "std's"),
    ]:
        yield Row(name, sizes, unit, beside, on(str, f"checkers {test} @", f"checkers {test} @ --bare"))
    pools = ("poolproof", "rayon", "tokio", "threadpool", "crossbeam-channel", "unbounded-channel")
    runs = (f"executor empty --workers 2 --submitters 1 --empty-tasks @ --only={it}" for it in pools)
    yield Row("executor", (1000, 10**6, 10**7), "tasks", "the best pool", on(str, *runs))


def peak_mib(command: Command, folder: Path) -> tuple[float, float]:
    """Returns peak memory and time. GNU time measures, as a direct child would include our memory."""
    run = measure(["time", "-f", "%M", "-o", "peak", *command], folder)
    return int((folder / "peak").read_text().split()[-1]) / 1024, run.seconds


def cell(row: Row, size: int, folder: Path, repeats: int) -> tuple[str, str]:
    """Returns poolproof's median time and peak memory, and the best peer's time divided by it."""
    ours, others = row.commands(size)
    peak, seconds = peak_mib(ours, folder)
    times, ratios = [], []
    for _ in range(1 if seconds > LONG_SECONDS else repeats):
        run = measure(ours, folder)
        if run.status not in row.codes:
            sys.exit(f"{ours} exited with {run.status}:\n{(folder / 'output').read_text()[-2000:]}")
        theirs = [measure(other, folder) for other in others]
        if failed := [it for it, other in zip(others, theirs) if other.status not in (0, 1)]:
            sys.exit(f"{failed} did not finish")
        times.append(run.seconds)
        ratios.append(min(other.seconds for other in theirs) / run.seconds)
        if max(other.seconds for other in theirs) > LONG_SECONDS:
            break
    return f"{figure(statistics.median(times) * 1000)}, {peak:.0f}", f"{statistics.median(ratios):.2g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="the rows whose names match this")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1000, help="of the generated services")
    parser.add_argument("--tdscope", default="tdscope", help="from `pip install tdscope`")
    options = parser.parse_args()
    table = []
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        folder = Path(scratch)
        for row in rows(Inputs(folder, options.seed, processes), options.tdscope):
            if not re.search(options.only, row.name):
                continue
            costs, ratios = zip(*(cell(row, size, folder, options.repeats) for size in row.sizes))
            processes.close()
            sizes = " / ".join(f"{size:,}" for size in row.sizes)
            table.append([row.name, f"{sizes} {row.unit}", *costs, row.beside, " / ".join(ratios)])
            print(*table[-1], sep=" | ", file=sys.stderr)
    headings = ["", "input", "small: ms, MiB", "large", "10 × large", "beside", "its time ÷ ours"]
    print_table(headings, table)


if __name__ == "__main__":
    main()

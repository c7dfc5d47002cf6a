#!/usr/bin/env python3
"""Measures `poolproof check` beside SPIN, interleaved and repeated, and prints Markdown tables.

poolproof is timed as a whole process, from the scenario file to the JSON with its trace. SPIN is
timed on its search alone, without generating and compiling the verifier. Each repeat takes about
five minutes, nearly all of it SPIN's.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from families import FAMILIES, Problem
from measure import PATIENCE_SECONDS, ROOT, Run, figure, measure, print_table, spread

MEMORY_MIB = 4096
TARGET_SECONDS = 60
# The time of a run this short is mostly noise, so the median of nine runs is used.
BRIEF_SECONDS = 0.5


@dataclass
class Case:
    """One row of the tables, with its runs so far. A run that did not decide is None."""

    family: str
    n: int
    quick_n: int
    search_only: bool = False
    # SPIN's model: "counted", or "bag", which also forgets the queue's order.
    model: str | None = None
    least_ratio: float | None = None
    most_seconds: float | None = None
    ours: list[Run | None] = field(default_factory=list)
    spin: list[Run | None] = field(default_factory=list)

    @property
    def problem(self) -> Problem:
        return FAMILIES[self.family](self.n, self.model == "bag")


def cases() -> list[Case]:
    """Each comparison is at the largest n that SPIN settles in a minute and 4 GiB."""
    return [
        Case("a", 4_000, 400),
        Case("a", 40_000, 4_000, model="counted", least_ratio=100),
        Case("a", 400_000, 40_000),
        Case("b", 35, 12, model="bag", least_ratio=10_000),
        Case("b", 1_000_000, 1_000_000, most_seconds=1),
        Case("b", 12, 7, search_only=True, model="counted", most_seconds=TARGET_SECONDS),
        Case("b", 22, 10, search_only=True),
        Case("c", 18, 7, model="bag", least_ratio=10_000),
        Case("c", 1_000_000, 1_000_000, most_seconds=1),
        Case("c", 10, 5, search_only=True, model="counted", most_seconds=TARGET_SECONDS),
        Case("c", 13, 7, search_only=True),
        Case("d", 40, 20, model="bag", least_ratio=10_000),
        Case("d", 1_000_000, 1_000_000, most_seconds=1),
        Case("e", 52, 25, model="bag", least_ratio=10_000),
        Case("e", 1_000_000, 1_000_000, most_seconds=1),
    ]


def run_poolproof(binary: Path, case: Case, folder: Path) -> Run | None:
    (folder / "scenario.toml").write_text(case.problem.scenario)
    command = [str(binary), "check", "scenario.toml", "--json", f"--timeout={PATIENCE_SECONDS}"]
    if case.search_only:
        command += ["--method=search", f"--memory={MEMORY_MIB * 3 // 4}"]
    run = measure(command, folder)
    if run.seconds < BRIEF_SECONDS:
        run = sorted((measure(command, folder) for _ in range(9)), key=lambda it: it.seconds)[4]
    if run.status == int(case.problem.deadlocks):
        return run
    if run.status == 3 or run.seconds >= PATIENCE_SECONDS:
        return None
    sys.exit(f"poolproof exited with {run.status} on family {case.family} at n = {case.n}")


def compile_spin(case: Case, folder: Path) -> None:
    """Builds SPIN's verifier with the flags that serve it best."""
    problem = case.problem
    flags = ["-DSAFETY", f"-DMEMLIM={MEMORY_MIB}", *problem.flags]
    shutil.copy(ROOT / "bench/spin" / problem.promela, folder / "model.pml")
    generate = ["spin", "-a", *problem.defines, "model.pml"]
    for command in (generate, ["gcc", "-O2", "-w", *flags, "-o", "pan", "pan.c"]):
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def run_spin(case: Case, folder: Path, quick: bool) -> Run | None:
    problem = case.problem
    hash_bits = 22 if quick else 24 if problem.deadlocks else 26
    run = measure(["./pan", "-n", f"-m{problem.depth}", f"-w{hash_bits}"], folder)
    output = (folder / "output").read_text()
    deadlocks = "pan:1: invalid end state" in output or "pan:1: assertion violated" in output
    limits = ("Search not completed", "too small", "out of memory", "-DMEMLIM bound")
    is_complete = run.status == 0 and not any(limit in output for limit in limits)
    is_safe = is_complete and "errors: 0\n" in output
    if not deadlocks and not is_safe:
        return None
    if deadlocks != problem.deadlocks:
        sys.exit(f"SPIN gave the other verdict on family {case.family} at n = {case.n}")
    return run


def decided(runs: Sequence[Run | None]) -> list[Run]:
    """Returns all the runs, or no run at all if any of them was cut short."""
    return [] if None in runs else [run for run in runs if run]


def costs(runs: Sequence[Run | None]) -> list[str]:
    if not (done := decided(runs)):
        return ["undecided" if runs else "", "", ""]
    cpu = statistics.median(run.cpu_seconds for run in done)
    peak = max(run.peak_mib for run in done)
    return [spread([run.seconds for run in done]), figure(cpu), figure(peak)]


def row(case: Case, judges: bool) -> list[str]:
    ours = decided(case.ours)
    ratios = [theirs.seconds / run.seconds for run, theirs in zip(ours, decided(case.spin))]
    target = ""
    if judges and case.least_ratio:
        met = bool(ratios) and statistics.median(ratios) >= case.least_ratio
        target = f"ratio {case.least_ratio:,}: {'met' if met else 'MISSED'}"
    elif judges and case.most_seconds:
        met = bool(ours) and statistics.median(run.seconds for run in ours) <= case.most_seconds
        target = f"{case.most_seconds} s: {'met' if met else 'MISSED'}"
    name = [f"({case.family})", f"{case.n:,}", "search" if case.search_only else "any"]
    ratio = spread(ratios) if ratios else ""
    return [*name, *costs(case.ours), case.model or "", *costs(case.spin), ratio, target]


def growth(case: Case) -> list[str]:
    """Returns a deadlock's cost per worker, which stays constant if the total cost is linear."""
    runs = decided(case.ours)
    microseconds = spread([run.seconds * 1e6 / case.n for run in runs])
    return [f"{case.n:,}", microseconds, figure(max(run.peak_mib for run in runs) * 1024 / case.n)]


def report(chosen: Sequence[Case], repeats: int, quick: bool) -> None:
    print(f"Runs of each: {repeats}. Medians, with the least and the greatest in brackets.\n")
    cost = ["CPU s", "MiB"]
    headings = ["family", "n", "method", "poolproof, s", *cost, "SPIN model", "SPIN, s", *cost]
    print_table([*headings, "ratio", "target"], [row(case, not quick) for case in chosen])
    if growths := [growth(case) for case in chosen if case.problem.deadlocks and decided(case.ours)]:
        print_table(["(a), n", "µs per worker", "KiB per worker"], growths)
    print("Linux counts this script's own memory as the least that a process it starts can have.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, once, judging no target")
    parser.add_argument("--repeats", type=int, help="runs of each side (default 3)")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/poolproof")
    args = parser.parse_args()
    repeats = (1 if args.quick else 3) if args.repeats is None else args.repeats
    if repeats < 1:
        parser.error("--repeats must be at least 1")
    for tool in ("spin", "gcc", str(args.binary)):
        if not shutil.which(tool):
            parser.error(f"cannot find {tool}")

    chosen = [case for case in cases() if case.family in args.families]
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in chosen]
        for case, folder in zip(chosen, folders):
            case.n = case.quick_n if args.quick else case.n
            if case.model:
                compile_spin(case, folder)
        for repeat in range(1, repeats + 1):
            for case, folder in zip(chosen, folders):
                print(f"run {repeat} of {repeats}: ({case.family}) at {case.n:,}", file=sys.stderr)
                case.ours.append(run_poolproof(args.binary.resolve(), case, folder))
                if case.model:
                    case.spin.append(run_spin(case, folder, args.quick))
    report(chosen, repeats, args.quick)


if __name__ == "__main__":
    main()

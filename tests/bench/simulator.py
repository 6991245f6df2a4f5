#!/usr/bin/python3
"""Runs our simulator and Armada's on the same files, and compares their speed and allocations.

Runtimes are fixed, rate limits are lifted, reservations are off, and both cycle every 10 s.
Armada's runs once, with --enableFastForward; our time is a median. Both write their time series.

The difference in a cycle is the gap between the two shares of the pool that a queue holds. "Mean"
is the sum of a queue's gaps over all cycles, as a part of the sum of its shares under Armada's, for
the queue where that is largest; the target applies to it. "Worst cycle" is the largest single gap,
in points of the pool.
"""

import argparse
import csv
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
CYCLE_SECONDS = 10
LEAST_RATIO = 30
MOST_DIFFERENCE = 0.02

Document = dict[str, object]
# For each queue, the times at which its share was reported.
Shares = dict[str, dict[int, float]]

CONFIG: Document = {
    "supportedResourceTypes": [
        {"name": "cpu", "resolution": "1m"},
        {"name": "memory", "resolution": "1"},
    ],
    "indexedResources": [
        {"name": "cpu", "resolution": "1"},
        {"name": "memory", "resolution": "1Mi"},
    ],
    "dominantResourceFairnessResourcesToConsider": ["cpu", "memory"],
    "maximumSchedulingRate": "+inf",
    "maximumSchedulingBurst": 2**63 - 1,
    "maximumPerQueueSchedulingRate": "+inf",
    "maximumPerQueueSchedulingBurst": 2**63 - 1,
    "protectedFractionOfFairShare": 1.0,
    "priorityClasses": {
        "firm": {"priority": 1000, "preemptible": False},
        "soft": {"priority": 1000, "preemptible": True},
        "spare": {"priority": 100, "preemptible": True},
    },
    "defaultPriorityClassName": "firm",
    "reservation": {"enabled": False},
}


@dataclass(frozen=True)
class Scenario:
    sites: int
    nodes_per_site: int
    queues: list[Document]


def span(seconds: int) -> Document:
    """The form of a duration that both simulators read."""
    return {"seconds": seconds}


def jobs(
    number: int, cpu: int, gib: int, seconds: int, kind: str = "firm", at: int = 0, **more: object
) -> Document:
    return {
        "number": number,
        "jobSet": "bench",
        "priorityClassName": kind,
        "requirements": {"resourceRequirements": {"requests": {"cpu": cpu, "memory": f"{gib}Gi"}}},
        "earliestSubmitTime": span(at),
        "runtimeDistribution": {"minimum": span(seconds)},
        **more,
    }


def queue(name: str, weight: float, *templates: Document) -> Document:
    return {"name": name, "weight": weight, "jobTemplates": templates}


def weights() -> Scenario:
    """Weighted queues of mixed shapes, with no preemption."""
    return Scenario(
        1,
        100,
        [
            queue("a", 1, jobs(6000, 1, 4, 310), jobs(1000, 4, 8, 470)),
            queue("b", 2, jobs(4000, 2, 16, 590), jobs(2000, 1, 2, 130)),
            queue("c", 3, jobs(3000, 4, 16, 430), jobs(500, 8, 64, 710)),
            queue("d", 1, jobs(3000, 1, 16, 370, at=600)),
        ],
    )


def late() -> Scenario:
    """Preemption to fair share, as queues arrive one after another."""
    return Scenario(
        1,
        100,
        [
            queue("a", 1, jobs(6000, 1, 4, 1810, "soft")),
            queue("b", 1, jobs(2000, 2, 8, 1270, "soft", at=300)),
            queue("c", 2, jobs(4000, 1, 4, 930, "soft", at=700)),
            queue("d", 1, jobs(400, 4, 16, 650, "soft", at=1500)),
        ],
    )


def mixed() -> Scenario:
    """The same, with large jobs that must clear whole nodes of small ones."""
    return Scenario(
        1,
        100,
        [
            queue("a", 1, jobs(5000, 1, 4, 1210, "soft")),
            queue("b", 1, jobs(100, 32, 128, 970, "soft", at=300)),
            queue("c", 2, jobs(1000, 3, 40, 730, "soft", at=700)),
            queue("d", 1, jobs(400, 8, 16, 550, "soft", at=1100)),
        ],
    )


def urgency() -> Scenario:
    """Bursts of urgent jobs displace a low class."""
    repeat = {"numTimes": 4, "period": span(900)}
    return Scenario(
        1,
        100,
        [
            queue("a", 1, jobs(4000, 1, 4, 1510, "spare")),
            queue("b", 1, jobs(4000, 1, 4, 1130, "spare")),
            queue("c", 1, jobs(1000, 2, 8, 330, at=200, repeat=repeat)),
        ],
    )


def gangs() -> Scenario:
    """Gangs that must each stay within a site, beside single jobs."""
    return Scenario(
        4,
        25,
        [
            queue("a", 1, jobs(3200, 4, 16, 610, gangCardinality=8)),
            queue("b", 1, jobs(1600, 8, 32, 450, gangCardinality=4)),
            queue("c", 1, jobs(4000, 4, 16, 290)),
        ],
    )


def dependencies() -> Scenario:
    """Pipelines whose stages wait for each other."""

    def pipeline(name: str, weight: float, seconds: int) -> Document:
        pause = {"earliestSubmitTimeFromDependencyCompletion": span(45)}
        return queue(
            name,
            weight,
            jobs(3000, 1, 4, seconds, id=f"{name}-map"),
            jobs(800, 2, 8, seconds + 70, id=f"{name}-sort", dependencies=[f"{name}-map"]),
            jobs(500, 4, 16, seconds + 130, dependencies=[f"{name}-sort"]) | pause,
        )

    return Scenario(1, 100, [pipeline("a", 1, 310), pipeline("b", 2, 470), pipeline("c", 1, 190)])


SCENARIOS: dict[str, Callable[[], Scenario]] = {
    make.__name__: make for make in (weights, late, mixed, urgency, gangs, dependencies)
}


def write_files(scenario: Scenario, folder: Path) -> list[str]:
    """Returns the flags that both simulators take."""
    resources = {"resources": {"cpu": 32, "memory": "256Gi"}}
    nodes = [{"number": scenario.nodes_per_site, "totalResources": resources}]
    sites = [
        {"name": f"site-{i}", "pool": "cpu", "nodeTemplates": nodes} for i in range(scenario.sites)
    ]
    documents: dict[str, Document] = {
        "clusters": {"clusters": sites},
        "workloads": {"randomSeed": 1, "queues": scenario.queues},
        "config": CONFIG,
    }
    flags = [f"--schedulerCyclePeriodSeconds={CYCLE_SECONDS}", "--enableFastForward"]
    for name, document in documents.items():
        path = folder / f"{name}.yaml"
        path.write_text(json.dumps(document, indent=1))
        flags.append(f"--{name}={path}")
    return flags


def timed(*command: str | Path) -> float:
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return time.perf_counter() - start


def their_shares(path: Path) -> Shares:
    shares: Shares = defaultdict(dict)
    # By name, so that the type checker needs no pyarrow.
    for row in importlib.import_module("pyarrow.parquet").read_table(path).to_pylist():
        shares[row["queue"]][row["ts"]] = row["actual_share"]
    return shares


def our_shares(path: Path) -> Shares:
    shares: Shares = defaultdict(dict)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            shares[row["queue"]][int(row["seconds"])] = float(row["actual_share"])
    return shares


def by_cycle(reported: dict[int, float], end: int) -> list[float]:
    """A share holds until the next is reported."""
    shares = [0.0]
    for second in range(0, end + 1, CYCLE_SECONDS):
        shares.append(reported.get(second, shares[-1]))
    return shares[1:]


def differences(ours: Shares, theirs: Shares) -> tuple[float, float]:
    """The mean and the worst cycle."""
    end = max(max(times) for times in [*ours.values(), *theirs.values()])
    mean = worst = 0.0
    for name in ours.keys() | theirs.keys():
        reference = by_cycle(theirs[name], end)
        gaps = [abs(a - b) for a, b in zip(by_cycle(ours[name], end), reference, strict=True)]
        mean = max(mean, sum(gaps) / sum(reference))
        worst = max(worst, *gaps)
    return mean, worst


def compare(name: str, upstream: Path, armadactl: Path, folder: Path) -> tuple[list[str], bool]:
    """A row of the table, and whether both targets were met."""
    folder.mkdir(parents=True, exist_ok=True)
    flags = write_files(SCENARIOS[name](), folder)
    output, series = folder / "upstream", folder / "ours.csv"
    theirs = timed(upstream, *flags, f"--outputDir={output}", "--overwriteOutputDir")
    ours = statistics.median(
        timed(armadactl, "simulate", *flags, "--csv", series) for _ in range(5)
    )
    mean, worst = differences(our_shares(series), their_shares(output / "queue_stats.parquet"))
    met = theirs / ours >= LEAST_RATIO and mean <= MOST_DIFFERENCE
    figures = [f"{ours:.3f} s", f"{theirs:.1f} s", f"{theirs / ours:.0f}x", f"{mean:.2%}"]
    return [name, *figures, f"{100 * worst:.2f}", "met" if met else "MISSED"], met


def print_table(rows: Sequence[list[str]]) -> None:
    """As Markdown, with the columns lined up."""
    table = [["Scenario", "Ours", "Armada's", "Ratio", "Mean", "Worst cycle", "Targets"], *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for cells in table:
        print("|", " | ".join(map(str.ljust, cells, widths)), "|")


def main() -> int:
    listing = "\n".join(f"  {name:14}{make.__doc__}" for name, make in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"scenarios:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("upstream", type=Path, help="Armada's simulator, built elsewhere")
    add("names", nargs="*", metavar="SCENARIO", help="which to run (default: all)")
    add("--bin-dir", type=Path, default=REPO / "build/bin", help="where armadactl is")
    add("--keep", type=Path, metavar="FOLDER", help="leave the inputs and outputs there")
    add("--check", action="store_true", help="exit with 1 if a target is missed")
    args = parser.parse_args()
    if unknown := set(args.names) - SCENARIOS.keys():
        parser.error(f"no scenario {min(unknown)}; choose from {', '.join(SCENARIOS)}")
    if not args.upstream.is_file():
        parser.error(f"no file {args.upstream}; give the program built from Armada's cmd/simulator")
    if not (args.bin_dir / "armadactl").exists():
        parser.error(f"no armadactl in {args.bin_dir}; run scripts/quickstart, or give --bin-dir")
    try:
        importlib.import_module("pyarrow.parquet")
    except ImportError:
        parser.error(
            "no pyarrow; run `scripts/install-deps bench`, and use the Python that it names"
        )

    results = []
    with tempfile.TemporaryDirectory(prefix="armada-bench-") as scratch:
        for name in args.names or SCENARIOS:
            print(f"Measuring {name}", file=sys.stderr)
            folder = (args.keep or Path(scratch)) / name
            results.append(
                compare(name, args.upstream.resolve(), args.bin_dir.resolve() / "armadactl", folder)
            )
    print_table([row for row, _ in results])
    print(f"\nTargets: a ratio of {LEAST_RATIO}x or more, and a mean within {MOST_DIFFERENCE:.0%}.")
    return 1 if args.check and not all(met for _, met in results) else 0


if __name__ == "__main__":
    sys.exit(main())

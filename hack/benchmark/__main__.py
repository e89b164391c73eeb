"""Times whole commands, each on a cluster of its own, and holds the medians against their targets."""

import argparse
import compileall
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import cvo
from hack.benchmark.addons import addons
from hack.benchmark.crowd import COMMANDS, crowd
from hack.benchmark.explain import explain
from hack.benchmark.gates import gates
from hack.benchmark.harness import harness
from hack.benchmark.install import install
from hack.benchmark.real import STEPS, real
from hack.benchmark.resident import resident
from hack.benchmark.samples import samples
from hack.benchmark.scale import scale
from hack.benchmark.storing import storing
from hack.benchmark.update import CRITICAL_PATH, update

PARTS = {
    part.__name__: part
    for part in (
        install,
        update,
        gates,
        real,
        storing,
        addons,
        scale,
        crowd,
        harness,
        samples,
        resident,
        explain,
    )
}
# A figure, what it is divided by, and the most that the result may be.
TARGETS = [
    ("install", "kubectl", 1.25),
    ("install", "helm", 1.25),
    ("help", "", 0.2),
    ("update", "critical path", 1.25),
    ("gate to request", "", 0.05),
    ("custom gate to request", "", 0.05),
    ("silent kinds, all", "silent kinds, workloads", 1.25),
    *((step, f"{step}, bare", 3) for step in STEPS),
    *(("storing", step, 0.1) for step in ("install", "update")),
    *((f"{step}, storing", step, 0.1) for step in STEPS),
    *(
        (f"{step} x10, each [{unit}]", f"{step} x1, each [{unit}]", 1.2)
        for step in ("install", "update")
        for unit in ("ms", "KiB")
    ),
    *((f"add-ons {step}", f"add-ons {step}, kubectl", 1) for step in ("install", "update")),
    *((f"add-ons {step}, memory [MiB]", "", 200) for step in ("install", "update")),
    *((f"{command}, in a crowd [MiB]", f"{command}, alone [MiB]", 1.2) for command in COMMANDS),
    ("test, local", "", 10),
    ("test, local", "test, kind", 1 / 3),
    ("cvo test --sample", "", 60),
    ("second shared test", "", 3),
    ("explain", "", 2),
    ("repair, slowest", "", 1),
    ("writes at rest [count]", "", 0),
    ("memory at rest [MiB]", "", 143),
    ("memory after [MiB]", "memory warmed up [MiB]", 1.02),
]


def main() -> int:
    parser = argparse.ArgumentParser(prog="hack/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--only", choices=PARTS, nargs="+")
    arguments = parser.parse_args()
    compileall.compile_dir(cvo.__path__[0], quiet=1)  # As installing a wheel would.
    figures: dict[str, list[float]] = defaultdict(list)
    for number in range(1, arguments.rounds + 1):
        for part in arguments.only or PARTS:
            with tempfile.TemporaryDirectory() as scratch:
                for what, seconds in PARTS[part](Path(scratch)):
                    print(f"round {number}: {what} {seconds:.3f}", file=sys.stderr)
                    figures[what].append(seconds)

    median = {what: statistics.median(seconds) for what, seconds in figures.items()}
    print(
        f"Medians of {arguments.rounds} (least to most), in seconds unless marked, on {os.cpu_count()} cores"
    )
    for what, seconds in figures.items():
        print(f"  {what:<32} {median[what]:8.3f}  ({min(seconds):.3f} to {max(seconds):.3f})")
    median |= {"critical path": CRITICAL_PATH, "": 1}
    ratios = [(a, b, median[a] / median[b], limit) for a, b, limit in TARGETS if {a, b} <= median.keys()]
    for what, base, ratio, limit in ratios:
        verdict = "met" if ratio <= limit else "MISSED"
        print(f"{what}{base and ' / '}{base}: {ratio:.3g} (target {limit:.3g}: {verdict})")
    return int(any(ratio > limit for *_, ratio, limit in ratios))


sys.exit(main())

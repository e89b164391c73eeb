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
from hack.benchmark.crowd import crowd
from hack.benchmark.explain import explain
from hack.benchmark.gates import gates
from hack.benchmark.harness import harness
from hack.benchmark.install import install
from hack.benchmark.real import real
from hack.benchmark.resident import resident
from hack.benchmark.samples import samples
from hack.benchmark.scale import scale
from hack.benchmark.storing import storing
from hack.benchmark.targets import TARGETS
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


def main() -> int:
    parser = argparse.ArgumentParser(prog="hack/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--only", choices=PARTS, nargs="+", action="extend")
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
        print(f"  {what:<36} {median[what]:8.3f}  ({min(seconds):.3f} to {max(seconds):.3f})")
    median |= {"critical path": CRITICAL_PATH, "": 1}
    results = {t: median[t.figure] / median[t.base] for t in TARGETS if {t.figure, t.base} <= median.keys()}
    for target, result in results.items():
        what = " / ".join(filter(None, (target.figure, target.base)))
        print(f"{what}: {result:.3g} (goal {target.goal:.3g}: {target.verdict(result)})")
    return int(any(target.fails(result) for target, result in results.items()))


sys.exit(main())

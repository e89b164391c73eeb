"""Times whole commands, each on a cluster of its own, and holds the medians against their targets."""

import argparse
import compileall
import os
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import cvo.sync
from cvo.cluster import kind
from cvo.cluster.binaries import find_programs
from cvo.errors import UsageError
from hack.benchmark import synthetic
from hack.benchmark.explain import explain
from hack.benchmark.resident import resident
from hack.benchmark.rig import CVO, Figures, cluster, timed

OPERATOR_SECONDS = 1
CRITICAL_PATH = len(set(synthetic.LEVELS)) * OPERATOR_SECONDS


def engine(scratch: Path) -> Figures:
    old, new = (synthetic.write(scratch / version, version) for version in ("1.0.0", "1.1.0"))
    apply = (*CVO, "apply", "--kubeconfig")
    with cluster(scratch, 0) as fresh:
        kubectl = (
            find_programs() / "kubectl",
            "--kubeconfig",
            fresh.kubeconfig,
            "--cache-dir",
            scratch / "cache",
        )
        timed(*kubectl, "create", "-f", Path(cvo.sync.__file__).with_name("crds"))
        yield "kubectl", timed(*kubectl, "apply", "--server-side", "-f", old)
    with cluster(scratch, 0) as fresh:
        yield "install", timed(*apply, fresh.kubeconfig, "--payload", old)
    with cluster(scratch, OPERATOR_SECONDS) as fresh:
        timed(*apply, fresh.kubeconfig, "--payload", old)
        yield "update", timed(*apply, fresh.kubeconfig, "--payload", new)


def harness(scratch: Path) -> Figures:
    test = shutil.copy(Path(__file__).with_name("one_operator.py"), scratch / "test_one.py")
    pytest = (sys.executable, "-m", "pytest", test, "--rootdir", scratch, "--cvo-cluster")
    yield "test, local", timed(*pytest, "local")
    try:
        kind.find_engine()
    except UsageError as error:
        print(f"The test on kind is not measured: {error}", file=sys.stderr)
        return
    timed("examples/operator/build")
    yield "test, kind", timed(*pytest, "kind")


PARTS = {"engine": engine, "harness": harness, "resident": resident, "explain": explain}
# A figure, what it is divided by, and the most that the result may be.
TARGETS = [
    ("install", "kubectl", 1.25),
    ("update", "critical path", 1.5),
    ("test, local", "", 10),
    ("test, local", "test, kind", 1 / 3),
    ("explain", "", 2),
    ("repair, slowest", "", 1),
    ("writes at rest [count]", "", 0),
    ("memory at rest [MiB]", "", 143),
    ("memory after [MiB]", "memory warmed up [MiB]", 1.02),
]


def main() -> int:
    parser = argparse.ArgumentParser(prog="hack/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--only", choices=PARTS)
    arguments = parser.parse_args()
    compileall.compile_dir(cvo.__path__[0], quiet=1)  # As installing a wheel would.
    samples: dict[str, list[float]] = defaultdict(list)
    for number in range(1, arguments.rounds + 1):
        for part in [arguments.only] if arguments.only else PARTS:
            with tempfile.TemporaryDirectory() as scratch:
                for what, seconds in PARTS[part](Path(scratch)):
                    print(f"round {number}: {what} {seconds:.3f}", file=sys.stderr)
                    samples[what].append(seconds)

    median = {what: statistics.median(seconds) for what, seconds in samples.items()}
    print(
        f"Medians of {arguments.rounds} (least to most), in seconds unless marked, on {os.cpu_count()} cores"
    )
    for what, seconds in samples.items():
        print(f"  {what:<26} {median[what]:8.3f}  ({min(seconds):.3f} to {max(seconds):.3f})")
    median |= {"critical path": CRITICAL_PATH, "": 1}
    ratios = [(a, b, median[a] / median[b], limit) for a, b, limit in TARGETS if {a, b} <= median.keys()]
    for what, base, ratio, limit in ratios:
        verdict = "met" if ratio <= limit else "MISSED"
        print(f"{what}{base and ' / '}{base}: {ratio:.2f} (target {limit:.3g}: {verdict})")
    return int(any(ratio > limit for *_, ratio, limit in ratios))


sys.exit(main())

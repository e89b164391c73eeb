"""Times whole commands, each on a cluster of its own, and holds the medians against their targets."""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cvo.sync
from cvo.cluster import kind, lifecycle
from cvo.cluster.binaries import find_programs
from cvo.cluster.folder import ClusterFolder, Settings
from cvo.errors import UsageError
from hack.benchmark import synthetic

OPERATOR_SECONDS = 1
CRITICAL_PATH = len(set(synthetic.LEVELS)) * OPERATOR_SECONDS
# The controllers are still starting when a cluster is first ready, and would take a core from either side.
SETTLE_SECONDS = 3


@contextmanager
def cluster(scratch: Path, operator_delay: float) -> Iterator[Path]:
    folder = ClusterFolder(scratch / "cluster")
    try:
        yield lifecycle.up_local(folder, find_programs(), Settings(True, operator_delay, owner=os.getpid()))
    finally:
        lifecycle.down(folder)


def timed(*command: object) -> float:
    time.sleep(SETTLE_SECONDS)
    began = time.monotonic()
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stderr[-2000:]}")
    return time.monotonic() - began


def engine(scratch: Path) -> Iterator[tuple[str, float]]:
    old, new = (synthetic.write(scratch / version, version) for version in ("1.0.0", "1.1.0"))
    apply = (sys.executable, "-m", "cvo", "apply", "--kubeconfig")
    with cluster(scratch, 0) as kubeconfig:
        kubectl = (find_programs() / "kubectl", "--kubeconfig", kubeconfig, "--cache-dir", scratch / "cache")
        timed(*kubectl, "create", "-f", Path(cvo.sync.__file__).with_name("crds"))
        yield "kubectl", timed(*kubectl, "apply", "--server-side", "-f", old)
    with cluster(scratch, 0) as kubeconfig:
        yield "install", timed(*apply, kubeconfig, "--payload", old)
    with cluster(scratch, OPERATOR_SECONDS) as kubeconfig:
        timed(*apply, kubeconfig, "--payload", old)
        yield "update", timed(*apply, kubeconfig, "--payload", new)


def harness(scratch: Path) -> Iterator[tuple[str, float]]:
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


PARTS = {"engine": engine, "harness": harness}
# A figure, what it is divided by, and the most that the result may be.
TARGETS = [
    ("install", "kubectl", 1.25),
    ("update", "critical path", 1.5),
    ("test, local", "seconds", 10),
    ("test, local", "test, kind", 1 / 3),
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
                    print(f"round {number}: {what} {seconds:.2f}s", file=sys.stderr)
                    samples[what].append(seconds)

    median = {what: statistics.median(seconds) for what, seconds in samples.items()}
    print(f"Medians of {arguments.rounds}, with the least and the most, on {os.cpu_count()} cores")
    for what, seconds in samples.items():
        print(f"  {what:<12} {median[what]:5.2f}s  ({min(seconds):.2f} to {max(seconds):.2f})")
    median |= {"critical path": CRITICAL_PATH, "seconds": 1}
    ratios = [(a, b, median[a] / median[b], limit) for a, b, limit in TARGETS if {a, b} <= median.keys()]
    for what, base, ratio, limit in ratios:
        print(f"{what} / {base}: {ratio:.2f} (target {limit:.3g}: {'met' if ratio <= limit else 'MISSED'})")
    return int(any(ratio > limit for *_, ratio, limit in ratios))


sys.exit(main())

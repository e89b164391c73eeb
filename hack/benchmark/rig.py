"""What every part of the benchmark stands on: a fresh cluster, and a stopwatch."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from cvo.testenv.binaries import PROGRAMS
from tests.support.clusters import Cluster, local_cluster

Figures = Iterator[tuple[str, float]]
"""A name that ends in a unit in brackets is no time."""

CVO = (sys.executable, "-m", "cvo")
RELEASES = Path(os.environ.get("CVO_REFERENCE_DATA") or Path(__file__).parents[3] / "shared") / "releases"
# The controllers are still starting when a cluster is first ready, and would take a core from either side.
SETTLE_SECONDS = 3


def cluster(
    scratch: Path, operator_delay: float = 0, *, audit: bool = False
) -> AbstractContextManager[Cluster]:
    return local_cluster(scratch, simulate_operators=True, operator_delay=operator_delay, audit=audit)


def applying(fresh: Cluster, payload: Path, *flags: str) -> tuple[object, ...]:
    return *CVO, "apply", "--kubeconfig", fresh.kubeconfig, "--payload", payload, *flags


def timed(*command: object, code: int = 0, settle: float = SETTLE_SECONDS) -> float:
    time.sleep(settle)
    began = time.monotonic()
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != code:
        sys.exit(f"{command} failed:\n{result.stderr[-2000:]}")
    return time.monotonic() - began


def processor_seconds(fresh: Cluster) -> float:
    """So far, of the control plane and of the process that runs it and the simulators."""

    def stat(pid: int) -> list[str]:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()

    programs = [stat(fresh.pid(name)) for name in PROGRAMS]
    ticks = sum(int(fields[11]) + int(fields[12]) for fields in (*programs, stat(int(programs[0][1]))))
    return ticks / os.sysconf("SC_CLK_TCK")


def has_real_releases(what: str) -> bool:
    if not RELEASES.is_dir():
        print(f"{what} is not measured: there are no real releases in {RELEASES}", file=sys.stderr)
    return RELEASES.is_dir()

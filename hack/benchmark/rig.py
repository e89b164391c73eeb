"""What every part of the benchmark stands on: a fresh cluster, and a stopwatch."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from cvo.testenv.binaries import PROGRAMS, find_programs
from tests.support.clusters import Cluster, local_cluster
from tests.support.runs import Process

Figures = Iterator[tuple[str, float]]
"""A name that ends in a unit in brackets is no time."""

CVO = (sys.executable, "-m", "cvo")
RELEASES = Path(os.environ.get("CVO_REFERENCE_DATA") or Path(__file__).parents[3] / "shared") / "releases"
# The controllers are still starting when a cluster is first ready, and would take a core from either side.
SETTLE_SECONDS = 3
# A child's peak starts from its parent's, so the parent must be small.
_WEIGH = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(str(usage.ru_maxrss))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def cluster(
    scratch: Path, operator_delay: float = 0, *, audit: bool = False
) -> AbstractContextManager[Cluster]:
    return local_cluster(scratch, simulate_operators=True, operator_delay=operator_delay, audit=audit)


def applying(fresh: Cluster, payload: Path, *flags: str) -> tuple[object, ...]:
    return *CVO, "apply", "--kubeconfig", fresh.kubeconfig, "--payload", payload, *flags


def kubectl(fresh: Cluster, scratch: Path) -> tuple[object, ...]:
    return find_programs() / "kubectl", "--kubeconfig", fresh.kubeconfig, "--cache-dir", scratch / "cache"


def timed(*command: object, code: int = 0, settle: float = SETTLE_SECONDS) -> float:
    time.sleep(settle)
    began = time.monotonic()
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != code:
        sys.exit(f"{command} failed:\n{result.stderr[-2000:]}")
    return time.monotonic() - began


def measured(*command: object, code: int = 0) -> tuple[float, int]:
    """Its time, and its peak memory in KiB."""
    with tempfile.NamedTemporaryFile() as peak:
        return timed(sys.executable, "-S", "-c", _WEIGH, peak.name, *command, code=code), int(peak.read())


def memory_of(run: Process, field: str) -> float:
    """In MiB."""
    status = Path(f"/proc/{run.process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) / 1024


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

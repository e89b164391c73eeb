"""`cvo start` holding OpenShift 4.22.0: how fast it repairs, what it writes at rest, and its memory."""

import json
import signal
import statistics
import time
from pathlib import Path

from hack.benchmark.rig import RELEASES, Figures, applying, cluster, has_real_releases, memory_of, timed
from tests.support.clusters import Cluster
from tests.support.manifests import payload_of
from tests.support.relay import Relay
from tests.support.runs import Process
from tests.support.waiting import eventually

REPAIRS, RECONNECTS, WARM_UP = 1000, 50, 5
RESYNC_SECONDS, REST_SECONDS = 15, 45
_KINDS = (
    "ConfigMap",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
    "ServiceAccount",
    "Service",
)


def resident(scratch: Path) -> Figures:
    if not has_real_releases("The resident operator"):
        return
    release = RELEASES / "4.22.0.tar.xz"
    with cluster(scratch, audit=True) as fresh, Relay(fresh, scratch) as relay:
        timed(*applying(fresh, RELEASES / "4.20.0.tar.xz", "--stand-ins"))
        flags = ("--stand-ins", "--force", "--listen=127.0.0.1:0", f"--resync={RESYNC_SECONDS}s")
        run = Process(relay.kubeconfig, release, *flags, command="start")
        try:
            run.at_rest()
            time.sleep(2 * RESYNC_SECONDS)  # The cluster's controllers are still adding their own fields.
            before = len(fresh.writes())
            time.sleep(REST_SECONDS)
            yield "writes at rest [count]", sum("/leases/" not in path for _, path in fresh.writes()[before:])
            yield "memory at rest [MiB]", memory_of(run, "VmRSS")
            yield "memory, peak [MiB]", memory_of(run, "VmHWM")

            victims = _victims(release)
            _churn(fresh, relay, victims, WARM_UP * REPAIRS // RECONNECTS, WARM_UP)
            time.sleep(RESYNC_SECONDS)
            yield "memory warmed up [MiB]", memory_of(run, "VmRSS")
            took = _churn(fresh, relay, victims, REPAIRS, RECONNECTS)
            time.sleep(RESYNC_SECONDS)
            yield "memory after [MiB]", memory_of(run, "VmRSS")
            yield "repair, median", statistics.median(took)
            yield "repair, slowest", max(took)
            run.process.send_signal(signal.SIGTERM)
            run.wait()
        finally:
            run.stop()


def _victims(release: Path) -> list[dict]:
    """So many that none is touched often enough to count as a fight."""
    payload = payload_of(release)
    manifests = {task.identity: payload.manifest(task) for task in payload.tasks if task.applies}
    bodies = (m.body() for key, m in manifests.items() if key.kind in _KINDS and not m.create_only)
    return [body for body in bodies if body["metadata"].get("annotations")]


def _churn(fresh: Cluster, relay: Relay, victims: list[dict], repairs: int, reconnects: int) -> list[float]:
    """Edits and deletions by turns. Each is timed until a read shows the object restored."""
    took = []
    for number in range(repairs):
        victims.append(victim := victims.pop(0))
        key, wanted = next(iter(victim["metadata"]["annotations"].items()))
        began = time.monotonic()
        if number % 2:
            fresh.delete(victim)
        else:
            fresh.patch(victim, {"metadata": {"annotations": {key: "edited"}}})
        restored = f"{json.dumps(key)}: {json.dumps(wanted)}"
        eventually(lambda: restored in json.dumps(fresh.get(victim)), pause=0.002)  # noqa: B023
        took.append(time.monotonic() - began)
        if (number + 1) % (repairs // reconnects) == 0:
            relay.part()
            relay.heal()
            time.sleep(2)  # For every watch to list again.
    return took

"""`--wait-for all`: how soon a custom resource's gate opens, and what kinds with nothing to report cost."""

import statistics
from datetime import datetime
from pathlib import Path

from hack.benchmark.rig import Figures, applying, cluster, timed
from tests.support.manifests import manifest, ready, reporting_crd

_LEVELS = range(10, 90, 10)
_IN_A_LEVEL = 10


def gates(scratch: Path) -> Figures:
    def widget(group: str, name: str, size: int = 0) -> dict[str, object]:
        body: dict[str, object] = manifest(f"{group}/v1", "Widget", name, "default", spec={"size": size})
        return body

    with cluster(scratch, audit=True) as fresh:
        group = "reporting.example.com"
        widgets = {f"{level}_db": widget(group, f"db-{level}") for level in _LEVELS}
        release = fresh.release("1.0.0", {"00_crd": reporting_crd(group)} | widgets)
        run = fresh.spawn(release, "--wait-for", "all", "--install-order", "levels")
        for level in _LEVELS:
            run.blocked(f"db-{level}")
            fresh.patch(widgets[f"{level}_db"], {"status": ready()}, "status")
        run.wait()
        writes = [e for e in fresh.audit() if e.get("objectRef", {}).get("apiGroup") == group]
        times = sorted(
            datetime.fromisoformat(entry["requestReceivedTimestamp"])
            for entry in writes
            if "dryRun" not in entry["requestURI"]
        )
        # Applies and reports take turns.
        delays = [
            (applied - report).total_seconds()
            for report, applied in zip(times[1:-1:2], times[2::2], strict=True)
        ]
        yield "custom gate to request", statistics.median(delays)
        yield "custom gate to request, slowest", max(delays)

        group = "silent.example.com"
        for size, mode in enumerate(("workloads", "workloads", "all"), 1):
            files = {
                f"{level}_db": [widget(group, f"db-{level}-{n}", size) for n in range(_IN_A_LEVEL)]
                for level in _LEVELS
            }
            release = fresh.release(f"1.0.{size}", {"00_crd": reporting_crd(group, ["url"])} | files)
            took = timed(*applying(fresh, release, "--wait-for", mode), settle=1)
            if size > 1:
                yield f"silent kinds, {mode}", took

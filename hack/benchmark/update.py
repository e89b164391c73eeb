"""The synthetic release's update: its whole time, and how soon a run level follows its last gate."""

import re
import statistics
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from cvo.objects import Json, versions_of
from hack.benchmark import synthetic
from hack.benchmark.rig import Figures, applying, cluster, timed

OPERATOR_SECONDS = 1
CRITICAL_PATH = len(set(synthetic.LEVELS)) * OPERATOR_SECONDS

_OLD, _NEW = "1.0.0", "1.1.0"
_LEVEL_OF = {synthetic.component_name(number): level for number, level in enumerate(synthetic.LEVELS)}


def update(scratch: Path) -> Figures:
    old = synthetic.write(scratch / "old", _OLD)
    with cluster(scratch, OPERATOR_SECONDS) as fresh:
        timed(*applying(fresh, old), settle=0)
        yield "update", timed(*applying(fresh, synthetic.write(scratch / "new", _NEW)))
    with cluster(scratch, OPERATOR_SECONDS, audit=True) as fresh:
        timed(*applying(fresh, old), settle=0)
        offset = fresh.folder.log("audit").stat().st_size
        timed(*applying(fresh, synthetic.write(scratch / "marked", _NEW, marked=True)))
        delays = list(_delays(fresh.audit(offset)))
    yield "gate to request", statistics.median(delays)
    yield "gate to request, slowest", max(delays)


def _delays(audit: list[Json]) -> Iterator[float]:
    """From a level's last report of the new version to the next level's first write, as each arrives."""
    reported: dict[str, datetime] = {}
    written: dict[int, datetime] = {}
    for entry in sorted(audit, key=lambda entry: entry["requestReceivedTimestamp"]):
        time, target = datetime.fromisoformat(entry["requestReceivedTimestamp"]), entry.get("objectRef", {})
        if target.get("name") not in _LEVEL_OF or entry["responseStatus"]["code"] >= 300:
            continue
        if target.get("subresource") and ("operator", _NEW) in versions_of(entry.get("requestObject")):
            reported.setdefault(target["name"], time)
        elif target["resource"] == "namespaces" and re.search(r"fieldManager=cvo\b", entry["requestURI"]):
            written.setdefault(_LEVEL_OF[target["name"]], time)
    for level, following in pairwise(sorted(set(synthetic.LEVELS))):
        opened = max(reported[name] for name, own in _LEVEL_OF.items() if own == level)
        yield (written[following] - opened).total_seconds()

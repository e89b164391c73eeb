"""The synthetic release's update: its whole time, and where that goes."""

import re
import statistics
import time
from collections import defaultdict
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from cvo.objects import Json, versions_of
from hack.benchmark import synthetic
from hack.benchmark.rig import Figures, applying, cluster, kubectl, timed

OPERATOR_SECONDS = 1
CRITICAL_PATH = len(set(synthetic.LEVELS)) * OPERATOR_SECONDS

_OLD, _NEW = "1.0.0", "1.1.0"
_LEVEL_OF = {synthetic.component_name(number): level for number, level in enumerate(synthetic.LEVELS)}


def update(scratch: Path) -> Figures:
    old = synthetic.write(scratch / "old", _OLD)
    with cluster(scratch, OPERATOR_SECONDS) as fresh:
        timed(*applying(fresh, old), settle=0)
        yield "update", (seconds := timed(*applying(fresh, synthetic.write(scratch / "new", _NEW))))
        yield "update, over the critical path", seconds - CRITICAL_PATH
        later = synthetic.write(scratch / "later", "1.2.0")
        sending = (*kubectl(fresh, scratch), "apply", "--server-side", "--force-conflicts", "-f", later)
        yield "update, kubectl", timed(*sending)
    with cluster(scratch, OPERATOR_SECONDS, audit=True) as fresh:
        timed(*applying(fresh, old), settle=0)
        offset = fresh.folder.log("audit").stat().st_size
        marked = synthetic.write(scratch / "marked", _NEW, marked=True)
        seconds = timed(*applying(fresh, marked))
        ended = time.time()
        levels = _levels(fresh.audit(offset))
    delays = [following.begun - level.reported for level, following in pairwise(levels)]
    yield "gate to request", statistics.median(delays)
    yield "gate to request, slowest", max(delays)
    yield "update: start-up and first pass", levels[0].begun - (ended - seconds)
    yield "update: writing the levels", sum(level.written - level.begun for level in levels)
    yield (
        "update: operators over their time",
        sum(each.reported - each.written for each in levels) - CRITICAL_PATH,
    )
    yield "update: between the levels", sum(delays)
    yield "update: last check and writes", ended - levels[-1].reported


class _Level(NamedTuple):
    """When each request arrived."""

    begun: float
    """Its first write."""
    written: float
    """Its last write, which starts the last operator's time."""
    reported: float
    """Its last operator's first report of the new version."""


def _levels(audit: list[Json]) -> list[_Level]:
    written: dict[int, list[float]] = defaultdict(list)
    reported: dict[str, float] = {}
    for entry in sorted(audit, key=lambda entry: entry["requestReceivedTimestamp"]):
        arrived = datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp()
        target = entry.get("objectRef", {})
        if target.get("name") not in _LEVEL_OF or entry["responseStatus"]["code"] >= 300:
            continue
        if target.get("subresource") and ("operator", _NEW) in versions_of(entry.get("requestObject")):
            reported.setdefault(target["name"], arrived)
        elif re.search(r"fieldManager=cvo(&|$)", entry["requestURI"]):
            written[_LEVEL_OF[target["name"]]].append(arrived)
    return [
        _Level(times[0], times[-1], max(reported[name] for name, own in _LEVEL_OF.items() if own == level))
        for level, times in sorted(written.items())
    ]

"""`cvo explain` on an update from OpenShift 4.20.0 to 4.22.0 that has stalled on a Degraded operator."""

import sys
from pathlib import Path

from hack.benchmark.rig import CVO, RELEASES, Figures, cluster, has_real_releases, timed
from tests.support.manifests import operator

_CULPRIT = "ingress"


def explain(scratch: Path) -> Figures:
    if not has_real_releases("cvo explain"):
        return
    with cluster(scratch) as fresh:
        live = ("--kubeconfig", fresh.kubeconfig)
        timed(*CVO, "apply", *live, "--payload", RELEASES / "4.20.0.tar.xz", "--stand-ins")
        run = fresh.spawn(RELEASES / "4.22.0.tar.xz", "--stand-ins")
        run.await_event("TaskFinished", _CULPRIT + "-operator")
        degraded = {"type": "Degraded", "status": "True", "lastTransitionTime": "2030-01-01T00:00:00Z"}
        while not [event for event in run.of("TaskBlocked", _CULPRIT) if "Degraded" in event["reason"]]:
            conditions = fresh.get(operator(_CULPRIT, ""))["status"]["conditions"]
            conditions = [degraded if found["type"] == "Degraded" else found for found in conditions]
            fresh.patch(operator(_CULPRIT, ""), {"status": {"conditions": conditions}}, "status")
        fresh.await_condition("Progressing", f"40 minutes on {_CULPRIT}")
        timed("sleep", "5")  # The other chains of its level run on.
        yield "explain", timed(*CVO, "explain", *live, code=1)
        if _CULPRIT not in (said := fresh.cvo("explain").stdout).partition("\n1. ")[2]:
            sys.exit(f"explain missed {_CULPRIT}:\n{said}")
        print(said, file=sys.stderr)

"""`cvo explain` on an update from OpenShift 4.20.0 to 4.22.0 that has stalled on a Degraded operator."""

import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path

from cvo.engine.callbacks import Callbacks
from cvo.plan.graph import Node
from hack.benchmark.rig import CVO, RELEASES, Figures, applying, cluster, has_real_releases, timed
from tests.support.clusters import Cluster
from tests.support.manifests import operator
from tests.support.runs import Rollout

_CULPRIT = "ingress"


class _Degrading(Callbacks):
    """The operator turns Degraded once its own run level is through."""

    def __init__(self, fresh: Cluster) -> None:
        self._cluster = fresh

    async def before_stage(self, stage: Sequence[Node]) -> None:
        if stage[0].tasks[0].level == "70":
            gate = operator(_CULPRIT, "")
            conditions = self._cluster.get(gate)["status"]["conditions"]
            conditions = [c | {"status": "True"} if c["type"] == "Degraded" else c for c in conditions]
            self._cluster.patch(gate, {"status": {"conditions": conditions}}, "status")
            await asyncio.sleep(1)


def explain(scratch: Path) -> Figures:
    if not has_real_releases("cvo explain"):
        return
    with cluster(scratch) as fresh:
        live = ("--kubeconfig", fresh.kubeconfig)
        timed(*applying(fresh, RELEASES / "4.20.0.tar.xz", "--stand-ins"))
        run = Rollout(
            fresh.kubeconfig, RELEASES / "4.22.0.tar.xz", placeholders=True, callbacks=_Degrading(fresh)
        )
        try:
            fresh.await_condition("Progressing", f"40 minutes on {_CULPRIT}")
            took = timed(*CVO, "explain", *live, code=1)
            said = fresh.cvo("explain").stdout
        finally:
            run.stop()
        if _CULPRIT not in said.partition("\n1. ")[2]:
            sys.exit(f"explain missed {_CULPRIT}:\n{said}")
        yield "explain", took

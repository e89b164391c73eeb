"""Storing a payload, by itself. In a rollout it runs beside the rest, so it adds no more than this."""

import asyncio
import time
from pathlib import Path

from cvo.engine import preflight
from cvo.engine.bus import EventBus
from cvo.engine.context import open_cluster
from cvo.engine.store_payload import store_payload
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.payload.options import LoadOptions
from cvo.state.names import DEFAULT_REF
from cvo.state.own_crds import ensure_namespace
from cvo.status.decide_rollout import RolloutOptions
from hack.benchmark import synthetic
from hack.benchmark.real import STEPS
from hack.benchmark.rig import RELEASES, SETTLE_SECONDS, Figures, cluster, has_real_releases


def storing(scratch: Path) -> Figures:
    payloads = {"storing": synthetic.write(scratch / "release", "1.0.0")}
    if has_real_releases("Storing real releases"):
        payloads |= {f"{step}, storing": RELEASES / file for step, file in STEPS.items()}
    with cluster(scratch) as fresh:
        time.sleep(SETTLE_SECONDS)
        for name, payload in payloads.items():
            yield name, asyncio.run(_store(fresh.kubeconfig, LoadOptions(payload)))


async def _store(kubeconfig: Path, options: LoadOptions) -> float:
    async with (
        connect(ConnectionOptions(kubeconfig)) as client,
        open_cluster(client, DEFAULT_REF, EventBus()) as context,
    ):
        await ensure_namespace(client)
        proposal = await preflight.propose(context, options, options.load())
        release = await preflight.check(context, proposal, RolloutOptions())
        began = time.monotonic()
        await store_payload(context, release)
        seconds = time.monotonic() - began
        assert (await context.store.payloads.index())[0].version == release.plan.version
        return seconds

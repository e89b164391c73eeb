"""The placeholders that one run needs."""

from cvo.apply import placeholder_crds
from cvo.engine.context import ClusterContext
from cvo.engine.preflight import CheckedRelease
from cvo.objects import Identity, Json


async def needed_placeholders(cluster: ClusterContext, release: CheckedRelease) -> list[Json]:
    """With `--until`, none is made for a later level, or in place of what that level defines."""
    stop = release.decision.stop
    plan, held = (stop.plan, stop.held) if stop else (release.plan, ())
    later = {task.identity for task in held if task.applies}
    needed = await placeholder_crds.needed(cluster.client, cluster.discovery, plan)
    return [body for body in needed if Identity.of(body) not in later]

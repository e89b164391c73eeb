"""Where a chart makes up a value on each render, puts in the one that the cluster already has."""

import asyncio
from dataclasses import replace

from cvo.apply.made_up import MadeUp, left_to_cluster, settle
from cvo.apply.managed_fields import was_applied
from cvo.apply.same_configuration import is_configuration
from cvo.engine.context import ClusterContext
from cvo.objects import CRD
from cvo.payload.manifests import Manifest, encode
from cvo.payload.release import LoadedRelease


async def keep_made_up(cluster: ClusterContext, release: LoadedRelease) -> LoadedRelease:
    """Returns `release` itself if there is nothing to change."""

    async def read(manifest: Manifest) -> MadeUp:
        namespace = manifest.file.namespace or release.namespace
        found = await cluster.discovery.locate(manifest.identity, manifest.api_version, namespace)
        live = found[1] if found else None
        return MadeUp(manifest, live, live is not None and was_applied(live, cluster.client.manager))

    charts = {m.file.component for m in release.manifests if m.made_up}
    found = await asyncio.gather(*(read(m) for m in release.manifests if _may_keep(m, charts)))
    settled: dict[int, Manifest] = {}
    warnings = dict.fromkeys(release.warnings)
    for component in dict.fromkeys(each.manifest.file.component for each in found):
        own = [each for each in found if each.manifest.file.component == component]
        bodies, doubts = settle(own)
        warnings |= dict.fromkeys(doubts)
        for (manifest, _, _), body, left in zip(own, bodies, left_to_cluster(own), strict=True):
            settled[id(manifest)] = replace(
                manifest,
                encoded=encode(body),
                ignored_fields=(*(field for field in manifest.ignored_fields if not field.fill), *left),
            )
    if all(settled[id(each.manifest)] == each.manifest for each in found):
        return release
    manifests = tuple(settled.get(id(manifest), manifest) for manifest in release.manifests)
    return replace(release, manifests=manifests, warnings=tuple(warnings))


def _may_keep(manifest: Manifest, charts: set[str]) -> bool:
    """`charts` are the components that make up a value. Their configuration says if a checksum may stay."""
    if manifest.file.component in charts and is_configuration(manifest):
        return not manifest.left_out
    # A CRD is large to read, and all that a chart makes up in one is a webhook's CA.
    is_plain_crd = manifest.identity.type == CRD and b'"caBundle"' not in manifest.encoded
    return not manifest.left_out and bool(manifest.made_up or (manifest.looks_up and not is_plain_crd))

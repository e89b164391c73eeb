"""Reads the signatures that a cluster holds, for `cvo apply` and the resident operator alike."""

from collections.abc import AsyncIterator

from cvo.kube.client import Client
from cvo.kube.errors import KubeError
from cvo.kube.resources import CONFIG_MAPS
from cvo.objects import Json
from cvo.signatures import configmaps
from cvo.signatures.verifier import SearchError


async def signature_config_maps(client: Client) -> AsyncIterator[Json]:
    """Raises SearchError."""
    selectors = {"labelSelector": configmaps.LABEL}
    try:
        listed = await client.list(CONFIG_MAPS, configmaps.NAMESPACE, selectors)
    except KubeError as error:
        raise SearchError(f"cannot list the ConfigMaps of {configmaps.NAMESPACE}: {error}") from None
    for config_map in listed:
        yield config_map

"""Verifies the release image that a command names, with the keyrings that the user gave."""

from collections.abc import AsyncIterator

from cvo.engine.cluster_signatures import signature_config_maps
from cvo.errors import RefusedError
from cvo.kube.client import Client
from cvo.kube.errors import needing_rights
from cvo.kube.resources import CLUSTER_VERSIONS
from cvo.kube.retry import retry_transient
from cvo.net.http import EgressConfig
from cvo.objects import Json
from cvo.signatures.errors import VerificationError
from cvo.signatures.trust import Trust
from cvo.signatures.verifier import SECONDS, SearchError, Verifier
from cvo.state.names import ReleaseRef


async def verify_image(
    client: Client, digest: str, trust: Trust, ref: ReleaseRef, timeout: float | None
) -> None:
    """Raises RefusedError. It writes nothing, and reaches stores by this machine's proxy, as a pull does."""
    unlisted: list[str] = []

    async def config_maps() -> AsyncIterator[Json]:
        """Unlike the operator, a user may lack the right to list them. The stores are still searched."""
        try:
            async for config_map in signature_config_maps(client):
                yield config_map
        except SearchError as error:
            unlisted.append(str(error))

    seconds = min(timeout or SECONDS, SECONDS)
    cluster_version = None
    if not trust.stores:
        with needing_rights():
            cluster_version = await retry_transient(
                lambda: client.get(CLUSTER_VERSIONS, ref.name), seconds=seconds
            )
    try:
        await Verifier(trust).verify(digest, config_maps(), cluster_version or {}, EgressConfig(), seconds)
    except VerificationError as error:
        why = "\n* ".join([str(error), *unlisted])
        raise RefusedError(
            f"the release image was refused, and no manifest was applied: {why}",
            "Each --keyring needs a signature of that digest. Name the store that has it with "
            "--signature-store, or apply the ConfigMap that `cvo release sign --configmap` prints.",
        ) from None

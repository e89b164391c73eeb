"""Verifies a requested release and pulls it, with the cluster's own stores and registry settings."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cvo.engine.cluster_signatures import signature_config_maps
from cvo.kube.client import Client
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.resources import CONFIG_MAPS
from cvo.objects import Json
from cvo.operator.egress import read_egress
from cvo.operator.registry_access import read_registry_access
from cvo.payload.selected_payload import Payload
from cvo.registry.errors import RegistryError
from cvo.registry.pulling import pull
from cvo.registry.references import Reference
from cvo.signatures import configmaps
from cvo.signatures.errors import VerificationError
from cvo.signatures.trust import read_trust
from cvo.signatures.verifier import Verifier
from cvo.status.next_status import named
from cvo.status.spec import Request

_KEEP_SECONDS = 5

_log = logging.getLogger(__name__)


class RetrievalError(Exception):
    """The text follows `failure=` in the ReleaseAccepted condition."""


@dataclass(frozen=True, slots=True)
class Retrieved:
    folder: Path
    verified: bool
    risk: str
    """For the history's `acceptedRisks`. Empty if it is verified."""


class Retriever:
    def __init__(self, client: Client, own: Payload, *, allow_unsigned: bool) -> None:
        """Raises UsageError if `own` has a keyring ConfigMap that is unusable."""
        trust = read_trust(own)
        self._client, self._allow_unsigned, self._verifier = client, allow_unsigned, Verifier(trust)
        self.warnings = trust.warnings if trust else ()

    async def retrieve(self, request: Request, cluster_version: Json) -> Retrieved:
        """The registry hears nothing of a release that is refused."""
        with _downloading():
            digest = Reference.parse(request.image).digest
            egress = await read_egress(self._client)
        config_maps = signature_config_maps(self._client)
        try:
            signatures = await self._verifier.verify(digest, config_maps, cluster_version, egress)
        except VerificationError as error:
            risk = self._excuse(request, error)
            return Retrieved(await self.fetch(request.image), False, risk)
        await self._keep(digest, signatures)
        return Retrieved(await self.fetch(request.image), True, "")

    async def fetch(self, image: str) -> Path:
        """Pulls without verifying, for the release at the head of history."""
        with _downloading():
            return (await pull(image, await read_registry_access(self._client))).folder

    def _excuse(self, request: Request, error: VerificationError) -> str:
        if not request.force and not self._allow_unsigned:
            raise RetrievalError(f"The update cannot be verified: {error}") from None
        why = "the update was forced" if request.force else "the operator was started with --allow-unsigned"
        target = named(request.version, request.image)
        return f"Target release {target} cannot be verified, but continuing anyway because {why}: {error}"

    async def _keep(self, digest: str, signatures: list[bytes]) -> None:
        """So that the release can be verified again when its store is gone. Failing to is no obstacle."""
        try:
            async with asyncio.timeout(_KEEP_SECONDS):
                live = await self._client.get(CONFIG_MAPS, configmaps.MANAGED, configmaps.NAMESPACE)
                wanted = configmaps.managed_with(live, digest, signatures)
                if not live:
                    await self._client.create(CONFIG_MAPS, wanted)
                elif wanted != live:
                    await self._client.replace(CONFIG_MAPS, wanted)
        except (KubeError, TimeoutError) as error:
            if not (isinstance(error, ApiError) and error.missing_namespace):
                _log.warning(
                    "cannot keep signatures in %s: %s", configmaps.MANAGED, str(error) or "no answer"
                )


@contextmanager
def _downloading() -> Iterator[None]:
    try:
        yield
    except (RegistryError, KubeError) as error:
        advice = f". {error.advice}" if isinstance(error, RegistryError) and error.advice else ""
        raise RetrievalError(f"Unable to download and prepare the update: {error}{advice}") from None

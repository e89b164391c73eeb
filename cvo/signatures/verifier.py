"""Searches the stores, in order, until every keyring has a valid signature of a digest."""

import asyncio
from collections.abc import AsyncIterable, Iterable, Mapping, Sequence

from cvo.digests import is_digest
from cvo.net.http import EgressConfig
from cvo.objects import Json, dig
from cvo.signatures import configmaps
from cvo.signatures.claims import check_claim
from cvo.signatures.errors import SignatureError, VerificationError
from cvo.signatures.stores import Found, read_store
from cvo.signatures.trust import ANNOTATION, Trust
from cvo.status.spec import is_url

SECONDS = 120.0


class SearchError(Exception):
    """Ends the search: the stores that come later are not tried."""


class Verifier:
    def __init__(self, trust: Trust | None) -> None:
        self._trust = trust
        self._accepted: dict[str, list[bytes]] = {}

    async def verify(
        self,
        digest: str,
        config_maps: AsyncIterable[Json],
        cluster_version: Json,
        egress: EgressConfig,
        seconds: float = SECONDS,
    ) -> list[bytes]:
        """The signatures that satisfy the keyrings. `config_maps` may raise SearchError."""
        if not self._trust:
            cause = f"the operator's own release has no ConfigMap annotated {ANNOTATION}"
            raise VerificationError("verification is not possible", [cause])
        if not is_digest(digest):
            raise VerificationError("release images that are not accessed via digest cannot be verified")
        search = _Search(digest, self._trust.keyrings)
        try:
            async with asyncio.timeout(seconds):
                # What is cached is the signatures, not the result, since they and their keys can expire.
                cached = (Found("the cached signature", data) for data in self._accepted.get(digest, ()))
                if not await search.check_all(cached) and not await search.in_config_maps(config_maps):
                    await search.in_stores(_spec_stores(cluster_version) or self._trust.stores, egress)
        except SearchError as error:
            search.problems.insert(0, str(error))
        except TimeoutError:
            search.problems.insert(0, f"the search for signatures did not end within {seconds:g} s")
        self._accepted.pop(digest, None)
        if search.unsatisfied:
            message = f"unable to verify {digest} against keyrings: {', '.join(search.unsatisfied)}"
            raise VerificationError(message, search.causes())
        self._accepted[digest] = search.accepted
        if len(self._accepted) > configmaps.MAX_DIGESTS:
            del self._accepted[next(iter(self._accepted))]
        return search.accepted


def _spec_stores(cluster_version: Json) -> list[str]:
    """Never files: whoever may edit the ClusterVersion does not get to read the operator's disk."""
    stores = dig(cluster_version, "spec", "signatureStores")
    if stores is None:
        return []
    if not stores or not isinstance(stores, list):
        raise SearchError("spec.signatureStores is an empty list; unset it to use the release's stores")
    urls = [dig(store, "url") for store in stores]
    for index, url in enumerate(urls):
        if not is_url(url):
            raise SearchError(f"spec.signatureStores[{index}].url is not an http:// or https:// URL")
    return list(dict.fromkeys(urls))


class _Search:
    def __init__(self, digest: str, keyrings: Mapping[str, bytes]) -> None:
        self._digest = digest
        self.unsatisfied = dict(keyrings)
        self.accepted: list[bytes] = []
        self.problems: list[str] = []
        self._rejections: dict[str, list[str]] = {name: [] for name in keyrings}

    def causes(self) -> list[str]:
        rejections = [why for name in self.unsatisfied for why in self._rejections[name]]
        return [*self.problems[:4], *rejections, *self.problems[4:]]

    async def check_all(self, signatures: Iterable[Found]) -> bool:
        """Returns whether every keyring is now satisfied."""
        for place, signature in signatures:
            for name, keyring in list(self.unsatisfied.items()):
                try:
                    await asyncio.to_thread(_check, signature, keyring, self._digest)
                except SignatureError as error:
                    self._rejections[name].append(f"{place}, for {name}: {error}")
                else:
                    if self.unsatisfied.pop(name, None) and signature not in self.accepted:
                        self.accepted.append(signature)
            if not self.unsatisfied:
                break
        return not self.unsatisfied

    async def in_config_maps(self, config_maps: AsyncIterable[Json]) -> bool:
        async for config_map in config_maps:
            if await self.check_all(configmaps.signatures_in(config_map, self._digest)):
                return True
        return False

    async def in_stores(self, urls: Sequence[str], egress: EgressConfig) -> None:
        if not urls:
            self.problems.append("no store was named, so only the cluster's ConfigMaps were searched")

        async def read(url: str) -> None:
            async for found in read_store(url, self._digest, egress):
                if isinstance(found, str):
                    if found not in self.problems:
                        self.problems.append(found)
                elif await self.check_all([found]):
                    for reader in readers:
                        reader.cancel()
                    return

        async with asyncio.TaskGroup() as group:
            readers = [group.create_task(read(url)) for url in urls]


def _check(signature: bytes, keyring: bytes, digest: str) -> None:
    # Imported here so that an operator that verifies no update never holds Sequoia in memory.
    from cvo.signatures.openpgp import signed_content

    check_claim(signed_content(signature, keyring), digest)

"""Reads and writes one release's stored payloads: Secrets with their parts, and a ConfigMap as the index."""

import asyncio
import base64
from collections.abc import Iterator, Sequence
from functools import partial

from cvo.digests import digest_of
from cvo.errors import UsageError
from cvo.kube.client import METADATA_LIST, Client
from cvo.kube.resources import CONFIG_MAPS, SECRETS
from cvo.kube.retry import retry_transient
from cvo.objects import Json, dig
from cvo.state.journal_format import UnreadableError
from cvo.state.names import ReleaseRef
from cvo.state.payloads import format, index
from cvo.state.payloads.format import StoredPayload
from cvo.state.payloads.index import IndexEntry

LABEL = "cvo/payloads"
PART_SIZE = 1_000_000
"""A Secret holds 1 MiB."""

_KEY = "part"
_SECONDS = 30
_retry = partial(retry_transient, seconds=_SECONDS)


class DamagedPayloadError(UsageError):
    """A stored payload is missing, or is not what was stored."""


class StoredPayloads:
    def __init__(self, client: Client, ref: ReleaseRef) -> None:
        self._client, self._ref = client, ref

    async def index(self) -> list[IndexEntry]:
        """Newest first. Raises DamagedPayloadError."""
        name, namespace = self._ref.payload_index, self._ref.namespace
        stored = await _retry(lambda: self._client.get(CONFIG_MAPS, name, namespace))
        try:
            return index.unpack(stored) if stored else []
        except UnreadableError as error:
            raise DamagedPayloadError(f"cannot read the ConfigMap {namespace}/{name}: {error}") from None

    async def read(self, entry: IndexEntry) -> StoredPayload:
        """Raises DamagedPayloadError."""
        namespace, names = self._ref.namespace, list(self._names(entry))
        secrets = await asyncio.gather(
            *(_retry(partial(self._client.get, SECRETS, n, namespace)) for n in names)
        )
        problem = f"the stored payload of {entry.version}"
        if missing := [name for name, secret in zip(names, secrets, strict=True) if not secret]:
            raise DamagedPayloadError(f"{problem} is missing: the Secret {namespace}/{missing[0]} is gone")
        packed = b"".join(base64.b64decode(dig(secret, "data", _KEY) or "") for secret in secrets)
        if digest_of(packed) != entry.digest:
            raise DamagedPayloadError(
                f"{problem} is damaged: what is in {namespace}/{', '.join(names)} does not have the "
                "digest that was recorded when the release was accepted"
            )
        try:
            return await asyncio.to_thread(format.unpack, packed)
        except ValueError as error:
            raise DamagedPayloadError(f"cannot read {problem}: {error}") from None

    async def has_parts(self, entry: IndexEntry) -> bool:
        return {each["metadata"]["name"] for each in await self._parts()}.issuperset(self._names(entry))

    async def write_parts(self, entry: IndexEntry, packed: bytes) -> None:
        for number, name in enumerate(self._names(entry)):
            part = base64.b64encode(packed[number * PART_SIZE : (number + 1) * PART_SIZE]).decode()
            secret = SECRETS.new(name, self._ref.namespace, labels={LABEL: self._ref.name})
            await _retry(partial(self._client.apply, SECRETS, secret | {"data": {_KEY: part}}))

    async def write_index(self, entries: Sequence[IndexEntry]) -> None:
        """Then deletes the parts that it no longer names."""
        listing = CONFIG_MAPS.new(
            self._ref.payload_index, self._ref.namespace, labels={LABEL: self._ref.name}
        )
        await _retry(partial(self._client.apply, CONFIG_MAPS, listing | index.pack(entries)))
        await self._delete_parts_but(entries)

    async def delete_all(self) -> None:
        name, namespace = self._ref.payload_index, self._ref.namespace
        if listing := await _retry(lambda: self._client.get_metadata(CONFIG_MAPS, name, namespace)):
            await _retry(partial(self._client.delete, CONFIG_MAPS, listing))
        await self._delete_parts_but(())

    async def _delete_parts_but(self, entries: Sequence[IndexEntry]) -> None:
        wanted = {name for entry in entries for name in self._names(entry)}
        for secret in await self._parts():
            if secret["metadata"]["name"] not in wanted:
                await _retry(partial(self._client.delete, SECRETS, secret))

    async def _parts(self) -> list[Json]:
        """Their metadata."""

        async def read() -> list[Json]:
            selector = {"labelSelector": f"{LABEL}={self._ref.name}"}
            pages = self._client.pages(SECRETS, self._ref.namespace, selector, METADATA_LIST)
            return [item async for page in pages for item in page["items"]]

        return await _retry(read)

    def _names(self, entry: IndexEntry) -> Iterator[str]:
        short = entry.digest.removeprefix("sha256:")[:16]
        return (f"cvo-payload-{self._ref.name}-{short}-{number}" for number in range(1, entry.parts + 1))

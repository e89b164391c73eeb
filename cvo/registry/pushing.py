"""Publishes a payload as a release image, with or without a base image."""

import asyncio
import io
import json
import tempfile
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from cvo.digests import digest_of
from cvo.objects import Json, dig, mappings
from cvo.payload.release import LoadedRelease
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import RegistryError, failing_to
from cvo.registry.manifests import MAX_DOCUMENT_SIZE, OCI, Descriptor, Image, ImageFormat, Index, read_object
from cvo.registry.packing import Layer, clearing_layer, pack
from cvo.registry.references import Reference
from cvo.registry.repository import Repository, connect
from cvo.registry.try_mirrors import open_image
from cvo.times import timestamp

VERSION_LABEL = "io.openshift.release"
BASE_LABEL = "io.openshift.release.base-image-digest"
# An image must name a platform, and this machine's would make the digest depend on the machine.
_EMPTY_CONFIG: Json = {"os": "linux", "architecture": "amd64"}


async def push(
    payload: Path, to: str, access: RegistryAccess, base: str | None = None, *, version: str | None = None
) -> str:
    """Returns the pullspec by digest. The tag moves last, so it never names half a release."""
    target, below = destination(to), Reference.parse(base) if base else None
    release, layer = await asyncio.to_thread(pack, payload, version)
    with failing_to(f"push {to}"):
        async with connect(target, access, "pull,push") as repository:
            builder = _Builder(repository, release, layer)
            if below:
                async with AsyncExitStack() as stack:
                    with failing_to(f"read the base {below}"):
                        source, named = await stack.enter_async_context(open_image(below, access))
                    manifest = await builder.on_base(source, named, below)
            else:
                manifest = await builder.image(OCI, _EMPTY_CONFIG, [], [layer], {})
            content = _encoded(manifest)
            await repository.put_manifest(target.locator, manifest["mediaType"], content)
    return str(target.at(digest_of(content)))


def destination(text: str) -> Reference:
    target = Reference.parse(text)
    if target.digest or not (target.registry and target.tag):
        raise RegistryError(f"cannot push to {text}: it must read HOST/REPOSITORY:TAG, with no digest")
    return target


@dataclass(frozen=True, slots=True)
class _Builder:
    """Uploads all that a manifest refers to, and returns the manifest."""

    target: Repository
    release: LoadedRelease
    payload: Layer

    async def on_base(self, source: Repository, named: Image | Index, base: Reference) -> Json:
        if isinstance(named, Image):
            return await self._on_image(source, named)
        entries: list[Json] = []
        for entry in named.images:
            with failing_to(f"read the base's {entry.platform} image"):
                image = await source.manifest(entry.digest, entry.size)
            if not isinstance(image, Image):
                raise RegistryError(f"the base {base} is an index of indexes", "Name one of them by digest.")
            content = _encoded(await self._on_image(source, image))
            await self.target.put_manifest(digest_of(content), image.format.manifest, content)
            platform = {"platform": entry.fields["platform"]} if "platform" in entry.fields else {}
            entries.append(_descriptor(image.format.manifest, content) | platform)
        return {"schemaVersion": 2, "mediaType": named.format.listing, "manifests": entries}

    async def image(
        self,
        kind: ImageFormat,
        config: Json,
        below: Sequence[Descriptor],
        added: Sequence[Layer],
        labels: Json,
    ) -> Json:
        config = _extended(config, self.release, added, labels)
        return {
            "schemaVersion": 2,
            "mediaType": kind.manifest,
            "config": await self._upload(kind.config, _encoded(config)),
            "layers": [layer.fields for layer in below]
            + [await self._upload(kind.layer, layer.content) for layer in added],
        }

    async def _on_image(self, source: Repository, base: Image) -> Json:
        buffer = io.BytesIO()
        await source.download(base.config, buffer, MAX_DOCUMENT_SIZE)
        config = read_object(buffer.getvalue(), "the base's config")
        diff_ids = dig(config, "rootfs", "diff_ids") or []
        if not isinstance(diff_ids, list) or len(diff_ids) != len(base.layers):
            raise RegistryError("the base's config does not list its layers")
        for layer in base.layers:
            await self._copy(source, layer)
        added = [clearing_layer(), self.payload]
        return await self.image(base.format, config, base.layers, added, {BASE_LABEL: base.digest})

    async def _copy(self, source: Repository, layer: Descriptor) -> None:
        if await self.target.has(layer) or await self.target.mount(layer, source):
            return
        with tempfile.TemporaryFile() as file:
            with failing_to("read the base"):
                await source.download(layer, file)
            await self.target.upload(layer, file)

    async def _upload(self, media_type: str, content: bytes) -> Json:
        blob = Descriptor.read(_descriptor(media_type, content))
        if not await self.target.has(blob):
            await self.target.upload(blob, io.BytesIO(content))
        return blob.fields


def _extended(config: Json, release: LoadedRelease, added: Sequence[Layer], labels: Json) -> Json:
    """The base's entry point, user and environment stay, so the release can run as its own operator."""
    created = timestamp(datetime.fromtimestamp(release.date, UTC), "auto")
    diff_ids = dig(config, "rootfs", "diff_ids") or []
    settings = _mapping(config.get("config"))
    # Tools pair history with layers by position.
    history = mappings(config, "history") or [{"created": created} for _ in diff_ids]
    steps = [{"created": created, "created_by": "cvo release push", "comment": a.comment} for a in added]
    labels = _mapping(settings.get("Labels")) | labels | {VERSION_LABEL: release.version}
    return config | {
        "created": created,
        "config": settings | {"Labels": labels},
        "rootfs": {"type": "layers", "diff_ids": [*diff_ids, *(layer.diff_id for layer in added)]},
        "history": history + steps,
    }


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _descriptor(media_type: str, content: bytes) -> Json:
    return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}


def _encoded(document: Json) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()

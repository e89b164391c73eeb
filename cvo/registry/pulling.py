"""Fetches the payload of a release image."""

import asyncio
import logging
import shutil
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from cvo.digests import digest_of
from cvo.payload.build import FOLDER
from cvo.payload.errors import LineError
from cvo.payload.metadata import own_architecture, read_metadata
from cvo.payload.sources import FOLDERS, METADATA
from cvo.registry import merge_layers
from cvo.registry.cache import Cache
from cvo.registry.choose_image import choose_images
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import RegistryError, failing_to
from cvo.registry.manifests import Image, Index
from cvo.registry.read_layer import Changes, LayerReader
from cvo.registry.references import Reference
from cvo.registry.repository import Repository, connect
from cvo.registry.try_mirrors import from_any_place, open_image

_log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Pulled:
    folder: Path
    """An image root. Read it soon, or `hold` it: later pulls may evict it."""
    digest: str
    """Of the manifest or index that the reference named."""


async def resolve(image: str, access: RegistryAccess, *, use_mirrors: bool = True) -> str:
    """The digest that the registry has under that name."""
    reference = Reference.parse(image)
    with failing_to(f"resolve {image}"):
        if use_mirrors:
            async with open_image(reference, access) as (_, named):
                return named.digest
        async with connect(reference, access) as repository:
            return (await repository.manifest(reference.locator)).digest


async def pull(image: str, access: RegistryAccess, cache: Path | None = None) -> Pulled:
    reference = Reference.parse(image)
    with failing_to(f"pull {image}"):
        store = Cache.open(cache)
        if reference.digest and (folder := store.find(reference.digest)):
            return Pulled(folder, reference.digest)

        async def read(repository: Repository) -> Pulled:
            return await pull_named(repository, await repository.manifest(reference.locator), store)

        return await from_any_place(reference, access, read)


async def pull_named(repository: Repository, named: Image | Index, store: Cache) -> Pulled:
    return Pulled(store.find(named.digest) or await _fetch(repository, named, store), named.digest)


async def _fetch(repository: Repository, named: Image | Index, store: Cache) -> Path:
    if isinstance(named, Image):
        return await _cache(repository, named, store, named.digest)
    chosen = await choose_images(repository, named, own_architecture())
    image, *others = chosen.by_platform.values()
    if not chosen.lacks_own:
        return await _cache(repository, image, store, named.digest, others)
    _log.warning(
        "warning: the registry lacks the linux/%s image of %s, so the release is read from its %s image",
        own_architecture(),
        named.digest,
        next(iter(chosen.by_platform)),
    )
    if not others and (entry := store.find(image.digest)):
        return entry
    # Not under the index's digest: another registry may have this machine's image, and it may differ.
    return await _cache(repository, image, store, image.digest, others)


async def _cache(
    repository: Repository, image: Image, store: Cache, digest: str, alike: Sequence[Image] = ()
) -> Path:
    """Keeps the payload under `digest`, if the images of `alike` hold the same one."""
    async with _unpacked(repository, image, store) as root:
        if alike and not await _in_thread(partial(_says_multi, root)):
            files = await _in_thread(partial(_file_digests, root))
            for other in alike:
                async with _unpacked(repository, other, store) as other_root:
                    if files != await _in_thread(partial(_file_digests, other_root)):
                        raise RegistryError(
                            f"it has no image for linux/{own_architecture()}, "
                            "and its other images hold different releases",
                            "Name the image for the cluster's architecture by its digest, "
                            "which `skopeo inspect --raw` shows.",
                        )
        return await _in_thread(partial(store.keep, digest, root))


@asynccontextmanager
async def _unpacked(repository: Repository, image: Image, store: Cache) -> AsyncIterator[Path]:
    """An image root in a scratch folder."""
    scratch = store.scratch()
    reader = LayerReader(scratch)
    try:
        layers: list[Changes] = []
        visible = set(FOLDERS)
        # From the top down, and only as far as lower layers can still show through.
        for layer in reversed(image.layers):
            with tempfile.TemporaryFile(dir=scratch) as blob:
                await repository.download(layer, blob)
                layers.insert(0, await _in_thread(partial(reader.read, blob), reader.stop))
            if not (visible := {folder for folder in visible if not layers[0].hides(folder)}):
                break

        def write() -> None:
            if not (files := merge_layers.stack(layers)):
                raise RegistryError("it is not a release: it has no file in /release-manifests or /manifests")
            merge_layers.write(files, scratch / "root", reader)

        await _in_thread(write, reader.stop)
        yield scratch / "root"
    finally:
        await _in_thread(partial(shutil.rmtree, scratch, ignore_errors=True))


def _says_multi(root: Path) -> bool:
    """Such a release is for every architecture, whichever image it is read from."""
    try:
        return read_metadata((root / FOLDER / METADATA).read_text("utf-8")).multi_architecture
    except (OSError, UnicodeDecodeError, LineError):
        return False


def _file_digests(root: Path) -> dict[Path, str]:
    files = filter(Path.is_file, root.rglob("*"))
    return {file.relative_to(root): digest_of(file.read_bytes()) for file in files}


async def _in_thread(work: Callable[[], T], stop: threading.Event | None = None) -> T:
    """When cancelled, waits for the thread to notice, so that nothing is written after the clean-up."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        if stop:
            stop.set()
        with suppress(Exception):
            await running
        raise

"""Fetches the payload of a release image."""

import asyncio
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from cvo.payload.metadata import own_architecture
from cvo.payload.sources import FOLDERS
from cvo.registry import merge_layers
from cvo.registry.cache import Cache
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import RegistryError, failing_to
from cvo.registry.manifests import Image, Index
from cvo.registry.read_layer import Changes, LayerReader
from cvo.registry.references import Reference
from cvo.registry.repository import Repository, connect

_MAX_NESTING = 4

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Pulled:
    folder: Path
    """An image root. Read it soon, or `hold` it: later pulls may evict it."""
    digest: str
    """Of the manifest or index that the reference named."""


async def resolve(image: str, access: RegistryAccess) -> str:
    """The digest that the registry has under that name."""
    reference = Reference.parse(image)
    with failing_to(f"resolve {image}"):
        async with connect(reference, access) as repository:
            return (await repository.manifest(reference.locator)).digest


async def pull(image: str, access: RegistryAccess, cache: Path | None = None) -> Pulled:
    reference = Reference.parse(image)
    with failing_to(f"pull {image}"):
        store = Cache.open(cache)
        if reference.digest and (folder := store.find(reference.digest)):
            return Pulled(folder, reference.digest)
        async with connect(reference, access) as repository:
            return await pull_named(repository, await repository.manifest(reference.locator), store)


async def pull_named(repository: Repository, named: Image | Index, store: Cache) -> Pulled:
    return Pulled(store.find(named.digest) or await _fetch(repository, named, store), named.digest)


async def _image_of(repository: Repository, manifest: Image | Index) -> Image:
    for _ in range(_MAX_NESTING):
        if isinstance(manifest, Image):
            return manifest
        chosen = manifest.choose(own_architecture())
        manifest = await repository.manifest(chosen.digest, chosen.size)
    raise RegistryError("its indexes are nested too deeply")


async def _fetch(repository: Repository, named: Image | Index, store: Cache) -> Path:
    image = await _image_of(repository, named)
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

        def finish() -> Path:
            if not (files := merge_layers.stack(layers)):
                raise RegistryError("it is not a release: it has no file in /release-manifests or /manifests")
            merge_layers.write(files, scratch / "root", reader)
            return store.keep(named.digest, scratch / "root")

        return await _in_thread(finish, reader.stop)
    finally:
        await _in_thread(partial(shutil.rmtree, scratch, ignore_errors=True), reader.stop)


async def _in_thread(work: Callable[[], T], stop: threading.Event) -> T:
    """When cancelled, waits for the thread to notice, so that nothing is written after the clean-up."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        stop.set()
        with suppress(Exception):
            await running
        raise

"""Fetches a Helm chart, by a name that may turn out to be a release image's."""

import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cvo.payload.metadata import without_v
from cvo.payload.sources import MAX_FILE_SIZE
from cvo.registry.cache import Cache
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import NoConnectionError, NotFoundError, RegistryError, failing_to
from cvo.registry.manifests import ChartManifest, Image, Index
from cvo.registry.pulling import Pulled, pull_named
from cvo.registry.references import Reference
from cvo.registry.repository import Repository
from cvo.registry.try_mirrors import from_any_place

_ARCHIVE = "chart.tgz"
_MIRROR_ADVICE = (
    "If a mirror has it, name the mirror in ~/.config/containers/registries.conf. "
    "This pull does not use a cluster's ImageDigestMirrorSets."
)


def parse(name: str) -> Reference:
    """A tag cannot hold the + of a version, so Helm writes _."""
    return Reference.parse(re.sub(r":[^:/@]*(?=(@\w+:\w+)?$)", lambda tag: tag[0].replace("+", "_"), name))


async def pull_chart_or_image(
    name: str, version: str | None, access: RegistryAccess, *, only_chart: bool = False
) -> Path | Pulled:
    """A chart's .tgz, or a release image. Where `name` has no tag or digest, `version` is a chart's tag."""
    reference = parse(name)
    with failing_to(f"pull {name}"):
        tags = _tags(version) if version and (only_chart or not reference.tag) else []
        if only_chart and not (tags or reference.tag or reference.digest):
            raise RegistryError("it has no version", 'Add version = "X.Y.Z" to the component.')
        if tags and reference.tag not in ("", *tags):
            raise RegistryError(f"its tag differs from the version {version}", "Give only one of them.")
        images = Cache.open(None)
        charts = replace(images, of_charts=True)
        if reference.digest and (entry := charts.find(reference.digest)):
            return entry / _ARCHIVE
        if reference.digest and not only_chart and (entry := images.find(reference.digest)):
            return Pulled(entry, reference.digest)

        async def read(repository: Repository) -> Path | Pulled:
            if reference.tag or reference.digest:
                named = await repository.any_manifest(reference.locator)
            else:
                named = await _without_tag(repository, tags, only_chart=only_chart)
            if isinstance(named, ChartManifest):
                return (charts.find(named.digest) or await _fetch(repository, named, charts)) / _ARCHIVE
            if only_chart:
                raise RegistryError("it is an image, not a Helm chart")
            return await pull_named(repository, named, images)

        try:
            return await from_any_place(reference, access, read)
        except NoConnectionError as error:
            raise RegistryError(str(error), _MIRROR_ADVICE) from None


def _tags(version: str) -> list[str]:
    """Some charts have a v before their version."""
    if not re.fullmatch(r"\w[\w.+-]{0,126}", version, re.ASCII):
        raise RegistryError(f'"{version}" is not one exact version', "Write it like 1.2.3.")
    tag = version.replace("+", "_")
    return list(dict.fromkeys((tag, without_v(tag), f"v{without_v(tag)}")))


async def _without_tag(
    repository: Repository, tags: list[str], *, only_chart: bool
) -> Image | Index | ChartManifest:
    """A release image with no tag is `latest`, whatever the version."""
    for tag in tags:
        with suppress(NotFoundError):
            if isinstance(found := await repository.any_manifest(tag), ChartManifest) or only_chart:
                return found
    if only_chart:
        raise RegistryError(f"it has no tag {tags[0]}", "Check the chart's name and version.")
    try:
        return await repository.any_manifest("latest")
    except NotFoundError:
        problem = f"it has no chart with the tag {tags[0]}, and" if tags else "it has"
        advice = "Check its name, and give a tag that it has. For a chart, --version does that too."
        raise RegistryError(f"{problem} no tag latest", advice) from None


async def _fetch(repository: Repository, chart: ChartManifest, store: Cache) -> Path:
    scratch = store.scratch()
    try:
        with (scratch / _ARCHIVE).open("w+b") as file:
            await repository.download(chart.archive, file, MAX_FILE_SIZE)
        return store.keep(chart.digest, scratch)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)

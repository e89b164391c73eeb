"""Reads a release's two descriptive files: release-metadata and image-references."""

import platform
import re
from dataclasses import dataclass
from typing import Any

import semver

from cvo.objects import dig, mappings
from cvo.payload.errors import LineError
from cvo.payload.yaml_documents import Document, decode
from cvo.text import comma_separated
from cvo.times import parse_timestamp

KIND = "cincinnati-metadata-v0"
CHANNELS = "io.openshift.upgrades.graph.release.channels"
ARCHITECTURE = "release.openshift.io/architecture"


@dataclass(frozen=True, slots=True)
class Metadata:
    version: str
    previous: tuple[str, ...] = ()
    url: str = ""
    channels: tuple[str, ...] = ()
    multi_architecture: bool = False
    warnings: tuple[str, ...] = ()
    any_previous: bool = False
    """An update to it may skip minor versions, or change the major one."""


def is_version(text: object) -> bool:
    return isinstance(text, str) and text == text.strip() and semver.Version.is_valid(text)


def without_v(version: str) -> str:
    return version.removeprefix("v")


def read_metadata(text: str) -> Metadata:
    document = _only_document(text)
    kind, version = document.value.get("kind"), document.value.get("version")
    previous = document.value.get("previous") or []
    if kind != KIND:
        problem = f'unrecognized Cincinnati metadata kind "{kind or ""}"; it must be "{KIND}"'
        raise LineError(document.line_of(["kind"]), problem)
    if version in (None, ""):
        raise LineError(document.line_of(["version"]), "missing required Cincinnati metadata version")
    if not is_version(version):
        problem = f'invalid Cincinnati metadata version "{version}": it must be a string like "1.2.3"'
        raise LineError(document.line_of(["version"]), problem)
    if not isinstance(previous, list) or not all(isinstance(item, str) for item in previous):
        raise LineError(document.line_of(["previous"]), "previous must be a list of versions")

    warnings: list[str] = []

    def detail(key: str, pattern: str) -> str:
        value: Any = dig(document.value, "metadata", key)
        if isinstance(value, str) and re.fullmatch(pattern, value):
            return value
        if value is not None:
            warnings.append(f"release-metadata: ignoring the value of metadata.{key}: {value!r}")
        return ""

    channels = comma_separated(detail(CHANNELS, ".*"))
    return Metadata(
        version,
        tuple(previous),
        url=detail("url", r"\w+://\S+|"),
        channels=tuple(sorted(set(channels))),
        multi_architecture=detail(ARCHITECTURE, "multi|") == "multi",
        warnings=tuple(warnings),
    )


def read_images(text: str, version: str | None) -> dict[str, str]:
    """Each image's short name and pullspec. `version` is release-metadata's, where there is one."""
    document = _only_document(text)
    if (document.value.get("apiVersion"), document.value.get("kind")) != (
        "image.openshift.io/v1",
        "ImageStream",
    ):
        raise LineError(document.line_of(["kind"]), "it must be an image.openshift.io/v1 ImageStream")
    name = dig(document.value, "metadata", "name") or ""
    if version is not None and name != version:
        problem = f"version from image-references ({name}) differs from release-metadata ({version})"
        raise LineError(document.line_of(["metadata", "name"]), problem)
    return {
        str(tag.get("name")): str(dig(tag, "from", "name") or "")
        for tag in mappings(document.value, "spec", "tags")
        if dig(tag, "from", "kind") == "DockerImage"
    }


def _only_document(text: str) -> Document:
    documents: list[Document] = []
    for document in decode(text):
        if isinstance(document, LineError):
            raise document
        documents.append(document)
    if len(documents) != 1 or not isinstance(documents[0].value, dict):
        raise LineError(1, "the file must hold exactly one object")
    return documents[0]


def read_date(text: str) -> float:
    """When image-references was made, in seconds since the epoch, or 0."""
    try:
        return parse_timestamp(
            str(dig(_only_document(text).value, "metadata", "creationTimestamp"))
        ).timestamp()
    except ValueError:
        return 0


def own_architecture() -> str:
    """As Go spells it."""
    machine = platform.machine().lower()
    return {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}.get(machine, machine)

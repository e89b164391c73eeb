"""The manifests of images, indexes and Helm charts, in OCI's format and in Docker's schema 2."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from cvo.digests import is_digest
from cvo.objects import Json, dig
from cvo.registry.errors import RegistryError

MAX_DOCUMENT_SIZE = 4 * 2**20
MAX_LAYERS = 256


class ImageFormat(NamedTuple):
    """Media types. Registries refuse an image that mixes two formats."""

    listing: str
    manifest: str
    config: str
    layer: str


OCI = ImageFormat(
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.oci.image.layer.v1.tar+gzip",
)
DOCKER = ImageFormat(
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.container.image.v1+json",
    "application/vnd.docker.image.rootfs.diff.tar.gzip",
)
_CHART_CONFIG = "application/vnd.cncf.helm.config.v1+json"
_CHART_LAYERS = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")
ACCEPTED = (OCI.manifest, OCI.listing, DOCKER.manifest, DOCKER.listing)
ANY_PLATFORM = "any"


@dataclass(frozen=True, slots=True)
class Descriptor:
    digest: str
    size: int
    fields: Json = field(compare=False)
    """The whole descriptor, as the registry sent it."""

    @classmethod
    def read(cls, value: object) -> "Descriptor":
        digest, size = dig(value, "digest"), dig(value, "size")
        if not isinstance(value, dict) or not is_digest(digest) or type(size) is not int or size < 0:
            raise RegistryError("the manifest has an entry with no valid digest or size")
        return cls(digest, size, value)

    @property
    def platform(self) -> str:
        """Empty for an index's entry that is not an image, such as an attestation."""
        system, architecture = (dig(self.fields, "platform", key) for key in ("os", "architecture"))
        if system == "unknown" or self.fields.get("artifactType"):
            return ""
        if (self.fields.get("mediaType") or OCI.manifest) not in ACCEPTED:
            return ""
        return f"{system}/{architecture}" if system and architecture else ANY_PLATFORM

    @property
    def variant(self) -> str:
        return str(dig(self.fields, "platform", "variant") or "")

    @property
    def is_index(self) -> bool:
        return self.fields.get("mediaType") in (OCI.listing, DOCKER.listing)


@dataclass(frozen=True, slots=True)
class Image:
    digest: str
    format: ImageFormat
    config: Descriptor
    layers: tuple[Descriptor, ...]


@dataclass(frozen=True, slots=True)
class Index:
    digest: str
    format: ImageFormat
    images: tuple[Descriptor, ...]


@dataclass(frozen=True, slots=True)
class ChartManifest:
    digest: str
    archive: Descriptor


def read_object(content: bytes, what: str) -> Json:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise RegistryError(f"{what} is not a JSON object")
    return value


def read_manifest(content: bytes, digest: str) -> Image | Index | ChartManifest:
    """Uses only the content: the digest does not cover the Content-Type."""
    document = read_object(content, "the manifest")
    if document.get("schemaVersion") != 2:
        raise RegistryError("the manifest is neither OCI's nor Docker's schema 2")
    key, other = ("manifests", "layers") if "manifests" in document else ("layers", "manifests")
    types = {kind.listing if key == "manifests" else kind.manifest: kind for kind in (OCI, DOCKER)}
    declared, entries = document.get("mediaType"), document.get(key)
    kind = types.get(str(declared)) if declared else OCI
    if not kind or other in document or not isinstance(entries, list):
        raise RegistryError("the manifest describes neither an image nor an index of images")
    if len(entries) > MAX_LAYERS:
        raise RegistryError(f"the manifest lists more than {MAX_LAYERS} {key}")
    descriptors = tuple(map(Descriptor.read, entries))
    if key == "manifests":
        if not (images := tuple(image for image in descriptors if image.platform)):
            raise RegistryError("the index lists no image")
        return Index(digest, kind, images)
    config = Descriptor.read(document.get("config"))
    if (held := config.fields.get("mediaType")) == _CHART_CONFIG:
        archives = [layer for layer in descriptors if layer.fields.get("mediaType") in _CHART_LAYERS]
        if len(archives) != 1:
            raise RegistryError(f"it is a Helm chart with {len(archives)} archives, and must have one")
        return ChartManifest(digest, archives[0])
    if held not in (OCI.config, DOCKER.config):
        raise RegistryError(f"it is not a container image: its config is of type {held}")
    return Image(digest, kind, config, descriptors)

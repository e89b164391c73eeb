"""A rendered release as gzipped JSON, and back. Pure."""

import gzip
import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import msgspec

from cvo.objects import FieldPath, Identity
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.components.parse import IGNORED, with_hooks_for
from cvo.payload.health_rules import HealthRule
from cvo.payload.hooks import Hook, Occasion
from cvo.payload.ignored_fields import IgnoredField
from cvo.payload.layout import File, Layout
from cvo.payload.manifests import Manifest
from cvo.payload.metadata import Metadata
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.payload.selected_payload import Payload
from cvo.state.journal_format import UnreadableError

FORMAT = 1


class _Versioned(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    format: int


class _Manifest(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    identity: Identity
    api_version: str
    annotations: Mapping[str, str]
    file: int
    line: int
    object: msgspec.Raw
    place: FieldPath = ()
    left_out: str = ""
    hook: Hook | None = None
    no_wait: bool = False
    require_health: bool = False
    rule: HealthRule | None = None
    ignored_fields: tuple[IgnoredField, ...] = ()
    made_up: tuple[FieldPath, ...] = ()
    looks_up: bool = False
    is_implied: bool = False


_SAME_FIELDS = [name for name in _Manifest.__struct_fields__ if name not in ("file", "object")]
"""Those that a Manifest has, too."""


class _Components(msgspec.Struct, rename="camel"):
    """In place of the source of a release of components, of which only the rendering is left."""

    digest: str
    namespaces: Mapping[str, str | None]
    fixed_namespace: str | None
    installing: tuple[str, ...]

    @property
    def has_charts(self) -> bool:
        return False

    def release(self, facts: ClusterFacts | None) -> LoadedRelease:
        raise TypeError("a stored release is never rendered again")


class _Document(_Versioned, frozen=True):
    metadata: Metadata
    image: str
    profile: str
    namespace: str
    exclude: str
    feature_set: str
    feature_gates: tuple[str, ...]
    wait_for_all: bool
    plain: bool
    unread: tuple[str, ...]
    components: _Components | None
    files: tuple[File, ...]
    manifests: tuple[_Manifest, ...]


@dataclass(frozen=True, slots=True)
class StoredPayload:
    release: LoadedRelease
    """As it was applied, with the manifests that were left out."""
    load_options: LoadOptions
    """What selected its contents."""
    wait_for_all: bool

    def for_occasion(self, occasion: Occasion) -> LoadedRelease:
        """With those hooks in place of the ones that it was applied with. Only components have hooks."""
        if not self.release.components:
            return self.release
        manifests: list[Manifest] = []
        for _, own in groupby(self.release.manifests, lambda each: each.file.component):
            once = {(each.source, each.place, each.identity): _as_no_hook(each) for each in own}
            manifests += with_hooks_for(occasion, once.values())
        return replace(self.release, manifests=tuple(manifests))


def _as_no_hook(manifest: Manifest) -> Manifest:
    return replace(manifest, hook=None, left_out=IGNORED if manifest.left_out == IGNORED else "")


def pack(payload: Payload, *, wait_for_all: bool) -> bytes:
    release, selection, source = payload.release, payload.selection, payload.release.components
    files = {file: number for number, file in enumerate(dict.fromkeys(m.file for m in release.manifests))}
    installing = tuple(sorted(release.installing))
    document = _Document(
        FORMAT,
        replace(release.metadata, warnings=()),
        release.image,
        selection.profile,
        selection.namespace,
        selection.exclude,
        selection.feature_set,
        tuple(sorted(selection.feature_gates)),
        wait_for_all,
        release.layout.plain,
        release.unread,
        _Components(source.digest, source.namespaces, source.fixed_namespace, installing) if source else None,
        tuple(files),
        (),
    )
    # The manifests go in one at a time: as one text they would take as much memory as the release itself.
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=3, mtime=0) as stream:
        stream.write(msgspec.json.encode(document).removesuffix(b"]}"))
        for number, each in enumerate(release.manifests):
            fields = {name: getattr(each, name) for name in _SAME_FIELDS}
            manifest = _Manifest(file=files[each.file], object=msgspec.Raw(each.encoded), **fields)
            stream.write((b"," if number else b"") + msgspec.json.encode(manifest))
        stream.write(b"]}")
    return packed.getvalue()


def unpack(packed: bytes) -> StoredPayload:
    """For bytes whose digest has been checked."""
    text = gzip.decompress(packed)
    if (version := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
        raise UnreadableError(f"it has format {version}, from a newer cvo; this one reads format {FORMAT}")
    stored = msgspec.json.decode(text, type=_Document)
    manifests = (
        Manifest(
            file=stored.files[each.file],
            encoded=bytes(each.object),
            **{name: getattr(each, name) for name in _SAME_FIELDS},
        )
        for each in stored.manifests
    )
    release = LoadedRelease(
        f"{stored.metadata.version}, as the cluster stores it",
        stored.metadata,
        stored.image,
        Layout(stored.files, stored.plain, "", "", (), ()),
        tuple(manifests),
        warnings=(),
        profile=stored.profile,
        date=0,
        texts={},
        unread=stored.unread,
        components=stored.components,
        installing=frozenset(stored.components.installing if stored.components else ()),
        namespace=stored.namespace,
        is_stored=True,
    )
    options = LoadOptions(
        Path(),
        image=stored.image,
        profile=stored.profile,
        exclude=stored.exclude,
        feature_set=stored.feature_set,
        feature_gates=frozenset(stored.feature_gates),
        namespace=stored.namespace,
    )
    return StoredPayload(release, options, stored.wait_for_all)

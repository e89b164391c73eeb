"""A release of components as its source describes it, before anything is rendered or parsed."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, Protocol

import msgspec

from cvo.objects import FieldPath, Identity
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.errors import Problem
from cvo.payload.health_rules import HealthRule

DEFAULT_LEVEL = 50

NonEmpty = Annotated[str, msgspec.Meta(min_length=1)]


class Match(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Chooses objects of a component."""

    kind: NonEmpty
    """In any case, and optionally with `.group`."""
    name: NonEmpty | None = None
    namespace: NonEmpty | None = None

    def matches(self, identity: Identity) -> bool:
        kind = identity.kind.lower()
        return (
            self.kind.lower() in (kind, f"{kind}.{identity.group}")
            and self.name in (None, identity.name)
            and self.namespace in (None, identity.namespace)
        )

    def __str__(self) -> str:
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))


class Ignore(Match, frozen=True):
    fields: Annotated[tuple[NonEmpty, ...], msgspec.Meta(min_length=1)] | None = None
    """With none, the whole object is left out."""


class ComponentSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    name: NonEmpty
    level: Annotated[int, msgspec.Meta(ge=0)] = DEFAULT_LEVEL
    namespace: NonEmpty | None = None
    substitute: bool = False
    ignore: tuple[Ignore, ...] = ()
    no_wait: tuple[Match, ...] = ()
    require_health: bool = False


class Text(NamedTuple):
    """A file of manifests."""

    path: str
    """As messages name it."""
    text: str
    first: bool = False
    """It is from a chart's `crds/`, which come even before its hooks."""


@dataclass(frozen=True, slots=True)
class Rendering:
    texts: tuple[Text, ...]
    again: tuple[Text, ...] | None = None
    """A second rendering, if it differs from the first."""
    blind: bool = False
    """The chart uses `lookup`, and could not see the cluster."""
    warnings: tuple[str, ...] = ()
    looks_up: bool = False
    """The chart uses `lookup`."""
    unread: tuple[tuple[str, str], ...] = ()
    """Each file that looks like a manifest and gives none, with a sentence about it."""
    kept: tuple[tuple[str, int, FieldPath], ...] = ()
    """The fields that a frozen chart would have looked up, each with its object's path and line."""


class Contents(Protocol):
    @property
    def digest(self) -> str:
        """Of all that it is rendered from."""

    @property
    def is_chart(self) -> bool: ...

    def render(self, name: str, facts: ClusterFacts, promised: frozenset[str]) -> Rendering:
        """`promised` are the APIs that earlier run levels will have added by its turn."""


@dataclass(frozen=True, slots=True)
class Files:
    """Contents that are the same on any cluster."""

    rendering: Rendering
    is_chart = False

    @property
    def digest(self) -> str:
        return digest_of_parts(part for text in self.rendering.texts for part in (text.path, text.text))

    def render(self, name: str, facts: ClusterFacts, promised: frozenset[str]) -> Rendering:
        return self.rendering


class Locator(Protocol):
    def __call__(self, field: FieldPath, text: str) -> Problem:
        """The problem, at the place where that setting of a component is written."""


@dataclass(frozen=True, slots=True)
class Component:
    settings: ComponentSettings
    contents: Contents
    locate: Locator


@dataclass(frozen=True, slots=True)
class Source:
    components: tuple[Component, ...]
    name: str = ""
    version: str | None = None
    previous: tuple[str, ...] | None = None
    """With None, any version may update to this one."""
    values: Mapping[str, str] = field(default_factory=dict)
    rules: tuple[HealthRule, ...] = ()
    warnings: tuple[str, ...] = ()
    namespace: str | None = None
    """For the components that name none, if freezing has fixed it."""


def located_at(path: str) -> Locator:
    """For a component that no file describes."""
    return lambda field, text: Problem(path, 0, text)


def digest_of_parts(parts: Iterable[str | bytes]) -> str:
    """Bare hex, unlike `cvo.digests.digest_of`. Each part is hashed alone, so their boundaries count."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            hashlib.sha256(part if isinstance(part, bytes) else part.encode(errors="replace")).digest()
        )
    return digest.hexdigest()

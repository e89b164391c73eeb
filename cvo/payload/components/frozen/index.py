"""The format of a frozen release's index."""

from typing import Annotated

import msgspec

from cvo.payload.components.model import ComponentSettings, NonEmpty
from cvo.payload.health_rules import HealthRule

FILE = "cvo-components.json"
"""It is no manifest, so a cvo that does not know it refuses the release."""
FORMAT = 1

Sha256 = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Line = Annotated[int, msgspec.Meta(ge=0)]


class _Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    pass


class KeptField(_Record, frozen=True):
    line: Line
    """Of its object."""
    field: Annotated[tuple[str | int, ...], msgspec.Meta(min_length=1)]


class StoredText(_Record, frozen=True):
    source: NonEmpty
    """Its path, as messages name it. It is never opened."""
    file: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9][-A-Za-z0-9_.]*\.frozen\Z")]
    """Beside the index."""
    sha256: Sha256
    first: bool = False
    kept: tuple[KeptField, ...] = ()


class StoredChart(_Record, frozen=True):
    digest: Sha256
    """Of the chart and its values."""
    kubernetes: Annotated[str, msgspec.Meta(pattern=r"\Av[0-9]+\.[0-9]+\.[0-9]+\Z")]
    install: tuple[StoredText, ...]
    update: tuple[StoredText, ...]
    absent_apis: tuple[str, ...] = ()
    """It asked for these, and was told that they are not served."""


class StoredComponent(_Record, frozen=True):
    settings: ComponentSettings
    source: NonEmpty
    """The file that describes it."""
    lines: dict[str, Line] = {}
    """Where that file has a setting, such as `ignore[0]`."""
    files: tuple[StoredText, ...] = ()
    chart: StoredChart | None = None
    warnings: tuple[str, ...] = ()
    unread: tuple[tuple[str, str], ...] = ()


class Index(_Record, frozen=True):
    format: int
    version: str
    components: Annotated[tuple[StoredComponent, ...], msgspec.Meta(min_length=1)]
    name: str = ""
    previous: tuple[str, ...] | None = None
    namespace: NonEmpty | None = None
    values: dict[str, str] = {}
    health: tuple[HealthRule, ...] = ()

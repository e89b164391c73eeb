"""Finds the fields of a chart that cannot be frozen: those that it makes up, or looks up."""

import base64
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cvo.objects import SECRET, FieldPath, Identity, dig
from cvo.payload import hooks
from cvo.payload.components.frozen.chart_copy import OWN_KEY, ChartCopy
from cvo.payload.components.frozen.steady_text import steady_text
from cvo.payload.components.model import Component, Rendering, Source
from cvo.payload.components.parse import Parsed, arrange, parse
from cvo.payload.components.programs import RenderError
from cvo.payload.field_paths import leaves
from cvo.payload.ignored_fields import Pattern, Where
from cvo.payload.manifests import Manifest

MADE_UP = "differs each time that the chart is rendered"
LOOKED_UP = "depends on what `lookup` finds in the cluster"

_DATA = ("data", "stringData")
_POD_ANNOTATIONS = ("spec", "template", "metadata", "annotations")
_MISSING = object()

_Key = tuple[str, Identity, int]


class Finding(NamedTuple):
    manifest: Manifest
    field: FieldPath
    """Empty if the object is there or not, as the cluster has it."""
    why: str

    @property
    def place(self) -> tuple[str, FieldPath]:
        """It stays the same when a value renames the object."""
        return self.manifest.file.path, self.field


@dataclass(frozen=True, slots=True)
class Examined:
    rendering: Rendering
    """The same each time, if there is no finding."""
    findings: Sequence[Finding] = ()
    kept: Sequence[Finding] = ()
    """The user has given these a value, and the chart prefers the one that a live Secret has."""
    first_lookup: str = ""
    is_valid: bool = True


@dataclass(frozen=True, slots=True)
class Examiner:
    source: Source
    component: Component

    def examine(self, copy: ChartCopy) -> Examined:
        """Raises RenderError."""
        rendering = copy.render()
        if rendering.warnings:
            raise RenderError(f"the chart needs `lookup` for an update: {rendering.warnings[0]}")
        if (later := copy.later()).files != copy.files:
            rendering = replace(rendering, again=later.render().texts)
        parsed = parse(self.source, self.component, rendering)
        if parsed.problems:
            return Examined(rendering, is_valid=False)
        applied = self._applied(copy, parsed)
        if found := [Finding(m, field, MADE_UP) for m in applied.values() for field in m.made_up]:
            return Examined(rendering, _causes(found))
        lookup = copy.first_lookup() if copy.looks_up else ""
        found, kept = self._lookups(copy, applied) if lookup else ([], [])
        again = {each.path: each.text for each in rendering.again or rendering.texts}
        texts = tuple(
            text._replace(text=steady_text(text.text, first.text, again.get(text.path, ""), own))
            for text, first in zip(parsed.texts, rendering.texts, strict=True)
            for own in [[m for m in parsed.manifests if m.file.path == text.path]]
        )
        places = tuple((each.manifest.file.path, each.manifest.line, each.field) for each in kept)
        return Examined(Rendering(texts, kept=places), _causes(found), kept, lookup)

    def _lookups(self, copy: ChartCopy, own: Mapping[_Key, Manifest]) -> tuple[list[Finding], list[Finding]]:
        """What is refused, and what is kept as the cluster has it."""
        keys = [str(path[-1]) for m in own.values() for path in leaves(m.body()) if path[0] in _DATA]
        try:
            found = self._rendered(copy.finding_all(keys))
        except RenderError as error:
            raise LookupRenderError(str(error)) from None
        if {key: m.encoded for key, m in found.items()} == {key: m.encoded for key, m in own.items()}:
            return [], []
        # Not `own`, since the edit also shows in a text that only looks like a template.
        unfound = self._rendered(copy.finding_nothing())
        changes = [
            Finding(own.get(key) or found.get(key) or unfound[key], field, LOOKED_UP)
            for key in unfound | found
            for field in _changed(unfound.get(key), found.get(key))
        ]
        changes = [each for each in changes if not _is_ignored(each)]
        secrets = [each for each in changes if _is_secret(each) and _value(each) is not _MISSING]
        given = self._given(copy, secrets)
        kept = [each for each in secrets if each.manifest.identity in given]
        kept += [each for each in changes if each not in secrets and _follows(each, kept)]
        return [each for each in changes if each not in kept], kept

    def _given(self, copy: ChartCopy, fields: Sequence[Finding]) -> set[Identity]:
        """The Secrets in which the user's values decide one of those fields."""
        defaults: dict[tuple[str, FieldPath], Any] = {}
        with suppress(RenderError):
            for manifest in self._rendered(copy.with_defaults()).values() if fields else ():
                defaults |= {(manifest.file.path, path): one for path, one in leaves(manifest.body()).items()}
        return {each.manifest.identity for each in fields if _value(each) != defaults.get(each.place, "")}

    def _rendered(self, copy: ChartCopy) -> dict[_Key, Manifest]:
        parsed = parse(self.source, self.component, copy.render())
        if parsed.problems:
            raise RenderError(str(parsed.problems[0]))
        return self._applied(copy, parsed)

    def _applied(self, copy: ChartCopy, parsed: Parsed) -> dict[_Key, Manifest]:
        arranged = arrange(self.source, self.component, parsed, installing=copy.name in copy.facts.installing)
        counts, found = Counter[tuple[str, Identity]](), {}
        applied = {m.source: m for m in arranged if not (m.left_out or hooks.why_skipped(m.annotations))}
        for manifest in applied.values():
            counts[place := (manifest.file.path, manifest.identity)] += 1
            found[*place, counts[place]] = manifest
        return found


class LookupRenderError(RenderError):
    """The chart renders only while `lookup` finds nothing, so it does use what is found."""


def _changed(unfound: Manifest | None, found: Manifest | None) -> Iterator[FieldPath]:
    before, after = (leaves(each.body()) if each else {} for each in (unfound, found))
    is_secret = unfound is not None and unfound.identity.type == SECRET
    if not (unfound and found):
        # Such a chart creates its Secret only once.
        yield from [path for path in before if is_secret and path[0] in _DATA] or [()]
        return
    changed = [path for path in before if before[path] != after.get(path, _MISSING)]
    yield from (path for path in changed if path not in unfound.made_up)
    added = [path for path in after if path not in before]
    if is_secret and any(path[-1] == OWN_KEY + unfound.identity.name for path in added):
        added = [path for path in added if path[0] not in _DATA]  # It copies the keys that it has already.
    if not changed:
        yield from (path[:-1] if added[1:] else path for path in added[:1])


def _causes(findings: Sequence[Finding]) -> list[Finding]:
    """Without the checksums and copies of a Secret that is among them."""
    secrets = list(filter(_is_secret, findings))
    return secrets + [each for each in findings if not _is_secret(each) and not _follows(each, secrets)]


def _follows(finding: Finding, secrets: Sequence[Finding]) -> bool:
    if not secrets or not isinstance(value := _value(finding), str):
        return False
    if finding.field[:4] == _POD_ANNOTATIONS and re.fullmatch(r"[0-9a-f]{32,}", value):
        return True
    return any(spelling in value for each in secrets for spelling in _spellings(_value(each)))


def _spellings(value: Any) -> list[str]:
    """A short one could be found by chance."""
    found = [value, base64.b64encode(value.encode()).decode()] if isinstance(value, str) else []
    with suppress(ValueError, TypeError):
        found.append(base64.b64decode(value, validate=True).decode())
    return [each for each in found if len(each) >= 8]


def _is_ignored(finding: Finding) -> bool:
    """Such a field stays as the cluster has it."""

    def covers(pattern: Pattern, value: Any) -> bool:
        for wanted, step in zip(pattern, finding.field, strict=False):
            is_there = isinstance(value, list) and isinstance(step, int) and step < len(value)
            value = value[step] if is_there else dig(value, str(step))
            if not (is_there and wanted.matches(value) if isinstance(wanted, Where) else wanted == step):
                return False
        return len(pattern) <= len(finding.field)

    return any(covers(each.path, finding.manifest.body()) for each in finding.manifest.ignored_fields)


def _is_secret(finding: Finding) -> bool:
    return finding.manifest.identity.type == SECRET and len(finding.field) == 2 and finding.field[0] in _DATA


def _value(finding: Finding) -> Any:
    return leaves(finding.manifest.body()).get(finding.field, _MISSING)

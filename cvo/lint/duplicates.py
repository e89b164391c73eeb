"""Rules on what is said twice: objects, a mapping's keys, and a list's entries."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import yaml

from cvo.lint.context import LintContext
from cvo.lint.findings import Code, FindingLevel, LintFinding
from cvo.objects import SERVICE, FieldPath, Json, containers, entries
from cvo.payload.field_paths import spelled
from cvo.payload.manifests import Manifest
from cvo.payload.task import Task
from cvo.payload.yaml_documents import Document, decode

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

# The lists that server-side apply merges by key, and the fields of that key.
_Keys = dict[str, tuple[str, ...]]
_POD_LISTS: _Keys = {
    **dict.fromkeys(("containers", "initContainers", "volumes", "imagePullSecrets"), ("name",)),
    "hostAliases": ("ip",),
    "topologySpreadConstraints": ("topologyKey", "whenUnsatisfiable"),
}
_CONTAINER_LISTS: _Keys = {
    "env": ("name",),
    "ports": ("containerPort", "protocol"),
    "volumeMounts": ("mountPath",),
}
_SERVICE_LISTS: _Keys = {"ports": ("port", "protocol")}
_DEFAULTS = {"protocol": "TCP"}


def objects(context: LintContext) -> Iterator[LintFinding]:
    for task in context.plan.applied:
        manifest, first = context.manifest(task), context.suppliers[task.identity]
        if first is task:
            continue
        if manifest.encoded == context.manifest(first).encoded:
            effect = "with the same content"
        else:
            effect = "with other content, so each overwrites the other on every rollout"
        yield context.finding(
            Code.DUPLICATE_OBJECT,
            manifest,
            (),
            f"is also in {first.source}, {effect}",
            "Keep one, or annotate them for different profiles or feature sets.",
            cause=f"{context.manifest(first).file.path} {manifest.file.path} {effect}",
        )


def objects_in_a_component(context: LintContext) -> Iterator[LintFinding]:
    """Vendors repeat objects, which is harmless while they agree. A hook is meant to come again."""
    for tasks in context.plan.applying.values():
        manifests = [m for t in tasks if t.stays and not (m := context.manifest(t)).is_implied]
        for first, other in pairwise(manifests):
            if other.encoded != first.encoded:
                yield context.finding(
                    Code.DUPLICATE_OBJECT,
                    other,
                    (),
                    f"is also in {first.source}, with other content, so each overwrites the other",
                    "Keep one. If the files are alternatives, give the component the path of one.",
                    cause=f"{first.file.path} {other.file.path}",
                )


def list_entries(context: LintContext) -> Iterator[LintFinding]:
    for task in context.plan.applied:
        if task.type == SERVICE:
            yield from _repeats(
                context, task, ("spec",), context.payload.body(task).get("spec"), _SERVICE_LISTS
            )
    for task, pod in context.pods.items():
        yield from _repeats(context, task, *pod, _POD_LISTS)
        for at, container in containers(*pod):
            yield from _repeats(context, task, at, container, _CONTAINER_LISTS)


def _repeats(
    context: LintContext, task: Task, at: FieldPath, holder: Json | None, lists: _Keys
) -> Iterator[LintFinding]:
    for name, keys in lists.items():
        seen: set[str] = set()
        for place, entry in entries(at, holder, name):
            key = "/".join(str(entry.get(part) or _DEFAULTS.get(part, "")) for part in keys)
            if key in seen and entry.get(keys[0]):
                # A create-only object is sent by a plain create, which lets a pod repeat these.
                tolerated = task.create_only and at != ("spec",) and name in ("env", "ports")
                advice = "Keep one entry."
                if context.manifest(task).file.chart:
                    advice = "Keep one entry. The chart's values may add one that it already has."
                yield context.finding(
                    Code.DUPLICATE_ENTRY,
                    task,
                    place,
                    f'repeats "{key}" in {spelled(place[:-1])}, which server-side apply refuses',
                    advice,
                    sure=not tolerated,
                )
            seen.add(key)


def mapping_keys(context: LintContext) -> Iterator[LintFinding]:
    by_file: dict[str, list[Manifest]] = {
        manifest.file.path: []
        for manifest in map(context.manifest, context.plan.applied)
        # A chart repeats a key to let a value override a default.
        if not manifest.is_implied and not manifest.file.chart
    }
    for manifest in sorted(context.payload.release.manifests, key=lambda each: each.line):
        by_file.get(manifest.file.path, []).append(manifest)
    applied = {task.source for task in context.plan.applied}
    for path, manifests in by_file.items():
        for key, first, line in _repeated_keys(context.texts[path]):
            manifest = manifests[max(bisect_right(manifests, line, key=lambda one: one.line) - 1, 0)]
            if manifest.source not in applied:
                continue
            owner = manifest.identity
            message = f'{owner} repeats the key "{key}", so the value on line {first} is lost'
            advice = "Keep one. If these are two objects or two list items, a `---` or a `-` is missing."
            yield LintFinding(
                Code.DUPLICATE_KEY, FindingLevel.WARNING, path, line, owner.ref, message, advice, path
            )


@dataclass(slots=True)
class _Mapping:
    lines: dict[str, int] = field(default_factory=dict)
    at_key: bool = False


def _repeated_keys(text: str) -> Iterator[tuple[str, int, int]]:
    """Each repeated key, the line that it overrides, and its own."""
    pieces = [(text, 1)]
    if text.lstrip().startswith("{"):  # A stream of JSON values is not YAML, but each value is.
        pieces = [(one.text, one.first_line) for one in decode(text) if isinstance(one, Document)]
    for piece, first_line in pieces:
        with suppress(yaml.YAMLError):  # Such as JSON's escapes for an emoji.
            yield from _scan(yaml.parse(piece, _Loader), first_line)


def _scan(events: Iterator[Any], first_line: int) -> Iterator[tuple[str, int, int]]:
    nest: list[_Mapping | None] = [None]
    for event in events:
        kind = type(event)
        if kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            nest.pop()
            continue
        if mapping := nest[-1]:
            mapping.at_key = not mapping.at_key
            if mapping.at_key and kind is yaml.ScalarEvent and event.value != "<<":
                line = first_line + event.start_mark.line
                if event.value in mapping.lines:
                    yield event.value, mapping.lines[event.value], line
                mapping.lines[event.value] = line
        if kind is yaml.MappingStartEvent:
            nest.append(_Mapping())
        elif kind is yaml.SequenceStartEvent:
            nest.append(None)

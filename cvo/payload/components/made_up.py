"""Finds what a chart makes up on each render, such as passwords, by comparing two renderings. Pure."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from cvo.objects import JOB, POD, SECRET, FieldPath
from cvo.payload.errors import Problem
from cvo.payload.field_paths import leaves
from cvo.payload.manifests import Manifest


def steady_names(
    first: Sequence[Manifest], second: Sequence[Manifest], digest: str
) -> dict[str, str] | Problem:
    """For each made-up name, one that is the same in every run. Otherwise a Job would run each time."""
    names: dict[str, str] = {}
    for number, (one, other) in enumerate(zip(first, second, strict=False)):
        if one.identity == other.identity:
            continue
        if one.identity._replace(name="") != other.identity._replace(name="") or (
            one.identity.type not in (JOB, POD) and "helm.sh/hook" not in one.annotations
        ):
            advice = "so cvo could not find it again. Set the value that fixes its name"
            return Problem(
                one.file.path, one.line, f"the chart names this {one.identity.kind} anew each time, {advice}"
            )
        stem = _stem(one.identity.name, other.identity.name)
        steady = f"{stem[:52].rstrip('-.') or one.identity.kind.lower()}-{digest[:5]}"
        if steady in names.values():
            steady += f"-{number}"
        names |= dict.fromkeys((one.identity.name, other.identity.name), steady)
    if len(first) != len(second):
        extra = max(first, second, key=len)[-1]
        return Problem(extra.file.path, extra.line, "the chart renders other objects each time")
    return names


def _stem(one: str, other: str) -> str:
    words = zip(one.split("-"), other.split("-"), strict=False)
    return "-".join(
        word for word, _ in takewhile(lambda pair: pair[0] == pair[1], words) if not word.isdigit()
    )


def with_made_up_fields(
    first: Sequence[Manifest], second: Sequence[Manifest], *, blind: bool
) -> list[Manifest]:
    """With `blind`, the chart wanted to read the cluster, so nothing in its Secrets can be trusted."""

    def fields(one: Manifest, other: Manifest) -> Iterator[FieldPath]:
        if blind and one.identity.type == SECRET:
            body = one.body()
            yield from (
                (section, key) for section in ("data", "stringData") for key in body.get(section) or ()
            )
        elif one.encoded != other.encoded:
            yield from _differences(one.body(), other.body(), ())

    return [replace(one, made_up=tuple(fields(one, other))) for one, other in zip(first, second, strict=True)]


def with_kept_fields(manifest: Manifest, kept: Sequence[tuple[str, int, FieldPath]]) -> Manifest:
    """Like made-up fields, they keep the value that the cluster has."""
    own = [field for path, line, field in kept if (path, line) == (manifest.file.path, manifest.line)]
    return replace(manifest, made_up=tuple(f for f in own if f in leaves(manifest.body())))


def _differences(one: Any, other: Any, at: FieldPath) -> Iterator[FieldPath]:
    if isinstance(one, dict) and isinstance(other, dict):
        for key, item in one.items():
            yield from _differences(item, other.get(key), (*at, key))
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, pair in enumerate(zip(one, other, strict=True)):
            yield from _differences(*pair, (*at, index))
    elif one != other:
        yield at

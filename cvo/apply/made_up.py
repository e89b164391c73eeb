"""Chooses between the values that a chart has just made up and those that the cluster has. Pure."""

import base64
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from cvo.apply.same_configuration import has_same_data, is_configuration
from cvo.objects import JOB, POD, SECRET, FieldPath, Json, dig
from cvo.payload.field_paths import spelled
from cvo.payload.ignored_fields import IgnoredField
from cvo.payload.manifests import Manifest

RENDERED_FROM = "cvo/rendered-from"
"""On an object with made-up values: a digest of its chart and that chart's values."""

_POD_ANNOTATIONS = ("spec", "template", "metadata", "annotations")
_CA_BUNDLE = "caBundle"
_CHECKSUM = re.compile(r"[0-9a-f]{32,}")
_FLAG = re.compile(r"-[-\w.]+=|[\w.]+=(?=[^=])")
_GENERATED = re.compile(r"\S{8,}|-----BEGIN .*", re.DOTALL)


class MadeUp(NamedTuple):
    manifest: Manifest
    live: Json | None
    is_ours: bool = False
    """cvo has applied the live object before."""


class _Field(NamedTuple):
    manifest: Manifest
    body: Json
    path: FieldPath
    rendered: Any
    live: Any
    """In the form that the manifest uses. None if the cluster has none."""
    chart_changed: bool

    @property
    def is_secret(self) -> bool:
        return self.manifest.identity.type == SECRET

    def __str__(self) -> str:
        return f"{spelled(self.path)} of {self.manifest.identity}"


def settle(objects: Sequence[MadeUp]) -> tuple[list[Json], list[str]]:
    """For the objects of one chart: the bodies to apply, and warnings.

    A value stays as the cluster has it, and every copy of one value stays the same as the others.
    """
    bodies = [each.manifest.body() for each in objects]
    fields: list[_Field] = []
    is_same = _is_as_installed(objects)
    has_secret = any(each.manifest.identity.type == SECRET for each in objects)
    for each, body in zip(objects, bodies, strict=True):
        if each.manifest.looks_up and not _chart_changed(each, is_as_installed=is_same and has_secret):
            _keep_first_render(each, body)
        fields += _fields(each, body, is_as_installed=is_same) if each.manifest.made_up else ()
    new = [field for field in fields if field.is_secret and field.live is None]
    kept = [field for field in fields if field.live is not None and not _must_change(field, new)]
    # Last, so that a Secret has the last word.
    known = {
        rendered: live
        for field in sorted(kept, key=lambda field: field.is_secret)
        for rendered, live in _spellings(field.rendered, field.live)
    }
    for field in fields:
        if any(field is each for each in kept):
            _set(field.body, field.path, field.live)
        elif isinstance(field.rendered, str):
            _set(field.body, field.path, _with_known(field.rendered, known))
    return bodies, list(_warnings(fields, kept, known))


def left_to_cluster(objects: Sequence[MadeUp]) -> list[tuple[IgnoredField, ...]]:
    """For each object, the values that no later apply may set back: a person may rotate one at any time."""
    is_same = _is_as_installed(objects)
    fields = [list(_fields(each, each.manifest.body(), is_as_installed=is_same)) for each in objects]
    new = [field for own in fields for field in own if field.is_secret and field.live is None]
    return [
        tuple(
            IgnoredField(path, fill=True)
            for path in (
                *(f.path for f in own if f.live is None or not _must_change(f, new)),
                *_looked_up(each),
            )
            if isinstance(path[-1], str)  # An index may be another item's in the live list.
        )
        for each, own in zip(objects, fields, strict=True)
    ]


def _looked_up(made_up: MadeUp) -> Iterator[FieldPath]:
    """The passwords that a chart has probably copied from its own Secret. Those soon go out of date."""
    manifest, live, _ = made_up
    body = manifest.body() if manifest.looks_up and manifest.identity.type == SECRET else {}
    for section in ("data", "stringData"):
        for key, value in (body.get(section) or {}).items():
            found, path = dig(live, "data", key) or "", (section, key)
            text = _decoded(found) or ""
            is_copy = value == (found if section == "data" else text) and _GENERATED.fullmatch(text)
            # A resident settles one rendering many times, perhaps after a rotation.
            if path not in manifest.made_up and (
                is_copy or IgnoredField(path, True) in manifest.ignored_fields
            ):
                yield path


def _is_as_installed(objects: Sequence[MadeUp]) -> bool:
    """Whether another tool installed the chart's configuration, and the chart would not change it."""
    return all(
        live and not is_ours and has_same_data(manifest, live)
        for manifest, live, is_ours in objects
        if is_configuration(manifest)
    )


def _chart_changed(made_up: MadeUp, *, is_as_installed: bool) -> bool:
    """An object that is being taken over has no mark, so the chart's configuration must tell."""
    manifest, live, _ = made_up
    if mark := dig(live, "metadata", "annotations", RENDERED_FROM):
        return bool(mark != manifest.file.chart)
    return bool(dig(live, *_POD_ANNOTATIONS)) and (made_up.is_ours or not is_as_installed)


def _keep_first_render(made_up: MadeUp, body: Json) -> None:
    """A chart that made up a password finds it the next time. Its checksums then differ, for no reason."""
    manifest, live, _ = made_up
    if not dig(live, "metadata", "annotations", RENDERED_FROM) and not dig(live, *_POD_ANNOTATIONS):
        return
    _mark(body, manifest)
    annotations = dig(body, *_POD_ANNOTATIONS)
    for key, rendered in annotations.items() if isinstance(annotations, dict) else ():
        path = (*_POD_ANNOTATIONS, key)
        pair = (rendered, dig(live, *path))
        if path not in manifest.made_up and all(_CHECKSUM.fullmatch(str(each)) for each in pair):
            annotations[key] = pair[1]


def _mark(body: Json, manifest: Manifest) -> None:
    metadata = body["metadata"]
    metadata["annotations"] = (metadata.get("annotations") or {}) | {RENDERED_FROM: manifest.file.chart}


def _fields(made_up: MadeUp, body: Json, *, is_as_installed: bool) -> Iterator[_Field]:
    manifest, live, _ = made_up
    # A hook that runs is created anew. A value that only such a Job has is nobody's to keep.
    live = None if manifest.hook and manifest.identity.type in (JOB, POD) else live
    changed = _chart_changed(made_up._replace(live=live), is_as_installed=is_as_installed)
    _mark(body, manifest)
    for path in manifest.made_up:
        rendered, found = _counterparts(body, live, path)
        if manifest.identity.type == SECRET and path[0] == "stringData" and len(path) == 2:
            _, found = _counterparts(body | {"data": body["stringData"]}, live, ("data", path[1]))
            found = found and _decoded(found)
        yield _Field(manifest, body, path, rendered, found or None, changed)


def _must_change(field: _Field, new_in_secrets: Sequence[_Field]) -> bool:
    if field.is_secret:
        return False
    if field.path[:4] == _POD_ANNOTATIONS:  # Such as a checksum, which restarts pods on a new configuration.
        return field.chart_changed or bool(new_in_secrets)
    if field.path[-1] == _CA_BUNDLE:
        return any(_is_certificate(each.rendered) for each in new_in_secrets)
    return any(field.rendered == one for each in new_in_secrets for one, _ in _spellings(each.rendered, ""))


def _warnings(fields: Sequence[_Field], kept: Sequence[_Field], known: dict[str, str]) -> Iterator[str]:
    advice = "To change it, edit that object, or set the chart's value for it"
    if stale := [field for field in kept if field.chart_changed and field.path[-1] != _CA_BUNDLE]:
        yield (
            f"{stale[0].manifest.source}: the chart makes up or looks up {_listed(stale)}, "
            f"so what the cluster has is kept. {advice}"
        )
    if any(field.is_secret and _is_certificate(field.live) for field in kept):
        for field in fields:
            if field.path[-1] == _CA_BUNDLE and field.live is None and field.rendered not in known:
                yield (
                    f"{field.manifest.source}: {field} is made up anew, and does not match the certificate "
                    "that the cluster has. To renew both, delete its Secret and apply again"
                )


def _listed(fields: Sequence[_Field]) -> str:
    """Each object once."""
    by_object = groupby(fields, lambda field: field.manifest.identity)
    return "; ".join(f"{', '.join(spelled(each.path) for each in own)} of {obj}" for obj, own in by_object)


def _counterparts(body: Any, live: Any, path: FieldPath) -> tuple[Any, Any]:
    """The value at `path` in the manifest, and in the live object, where a list may have another order."""
    for step in path:
        holder, body = body, body[step]
        if isinstance(step, str):
            live = dig(live, step)
        elif isinstance(body, str):
            live = _argument(holder, step, _items(live))
        elif name := dig(body, "name"):
            live = next((item for item in _items(live) if dig(item, "name") == name), None)
        else:
            live = next(iter(_items(live)[step:]), None)
    return body, live


def _argument(wanted: list[Any], index: int, found: list[Any]) -> Any:
    """The live one of a list's strings: it has the same `--flag=`, or else it follows the same item."""
    if wanted[index] in found:
        return wanted[index]
    others = [
        (place, item) for place, item in enumerate(found) if isinstance(item, str) and item not in wanted
    ]
    if flag := _FLAG.match(wanted[index]):
        return next((item for _, item in others if item.startswith(flag[0])), None)
    before = wanted[index - 1 : index] if index else []
    behind = (item for place, item in others if found[max(place - 1, 0) : place] == before)
    in_place = (item for place, item in others if place == index and len(found) == len(wanted))
    return next(behind, None) or next(in_place, None)


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _set(body: Any, path: FieldPath, value: Any) -> None:
    for step in path[:-1]:
        body = body[step]
    body[path[-1]] = value


def _spellings(rendered: Any, live: Any) -> Iterator[tuple[str, str]]:
    """A Secret has in base64 what another object may have as text."""
    if isinstance(rendered, str) and isinstance(live, str) and rendered:
        yield rendered, live
        if (text := _decoded(rendered)) and (live_text := _decoded(live)) is not None:
            yield text, live_text
        yield _encoded(rendered), _encoded(live)


def _with_known(text: str, known: dict[str, str]) -> str:
    """A password may be part of a longer value, such as a URL."""
    if text in known:
        return known[text]
    plain = _decoded(text)
    result = plain or text
    for rendered, live in known.items():
        result = result.replace(rendered, live) if len(rendered) >= 8 else result
    return _encoded(result) if plain else result


def _is_certificate(value: Any) -> bool:
    return isinstance(value, str) and "BEGIN CERTIFICATE" in (_decoded(value) or value)


def _decoded(text: str) -> str | None:
    try:
        return base64.b64decode(text, validate=True).decode()
    except ValueError:
        return None


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()

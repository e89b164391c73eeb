"""Turns a file's documents into Manifests, checking all that can be checked with no cluster."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from cvo.objects import CLUSTER_OPERATOR, CRD, SECRET, FieldPath, Identity, Json, dig, mappings
from cvo.payload import hooks, sops, tool_files
from cvo.payload.errors import LineError, Problem
from cvo.payload.field_paths import spelled
from cvo.payload.health_rules import HealthRule
from cvo.payload.ignored_fields import IgnoredField
from cvo.payload.layout import File
from cvo.payload.yaml_documents import Document, decode

CREATE_ONLY = "release.openshift.io/create-only"
DELETE = "release.openshift.io/delete"
INJECT_PROXY = "config.openshift.io/inject-proxy"
INJECT_TLS = "config.openshift.io/inject-tls"
RECREATE = "cvo/recreate"

_API_VERSION = re.compile(r"([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[a-z][-a-z0-9]*")

_LIST_FIELDS = {"apiVersion", "kind", "metadata", "items"}

_Problems = Iterator[tuple[FieldPath, str]]


@dataclass(frozen=True, slots=True)
class Manifest:
    identity: Identity
    api_version: str
    annotations: Mapping[str, str]
    file: File
    line: int
    encoded: bytes
    """The object as compact JSON with sorted keys: immutable, and a tenth of the size of a dict."""
    place: FieldPath = ()
    """Where it is in its document, if that is a list of objects."""
    # The rest is only for a component's manifest.
    left_out: str = ""
    """Why it is not applied."""
    hook: hooks.Hook | None = None
    no_wait: bool = False
    require_health: bool = False
    rule: HealthRule | None = None
    ignored_fields: tuple[IgnoredField, ...] = ()
    made_up: tuple[FieldPath, ...] = ()
    """The fields to which its chart gives a new value on each render."""
    looks_up: bool = False
    """Its chart reads the cluster, and so may make up a value only the first time."""
    is_implied: bool = False
    """A component's namespace, which no file defines."""

    def body(self) -> Json:
        """A copy of the object, which the caller may change."""
        body: Json = orjson.loads(self.encoded)
        return body

    @property
    def source(self) -> str:
        return f"{self.file.path}:{self.line}"

    @property
    def create_only(self) -> bool:
        return self._is_true(CREATE_ONLY)

    @property
    def deletes(self) -> bool:
        return self._is_true(DELETE)

    @property
    def recreates(self) -> bool:
        return self._is_true(RECREATE)

    def _is_true(self, annotation: str) -> bool:
        # A ClusterOperator manifest is a gate, not an object to manage, so these do not apply to it.
        return self.annotations.get(annotation, "").lower() == "true" and (
            self.identity.type != CLUSTER_OPERATOR
        )


def encode(body: Json) -> bytes:
    """For `Manifest.encoded`. It is a copy, since orjson's result keeps a buffer of many times its length."""
    return bytes(memoryview(orjson.dumps(body, option=orjson.OPT_SORT_KEYS)))


def read_manifests(
    file: File, text: str, prepare: Callable[[Document], Any] | None = None
) -> Iterator[Manifest | Problem]:
    """For a component's file, `prepare` gives each document's value, or raises a group of LineErrors."""
    seen: dict[Identity, int] = {}
    for document in decode(text):
        if isinstance(document, LineError):
            yield Problem(file.path, document.line, str(document))
            continue
        if (field := sops.encrypted_field(document)) is not None:
            problem = f"the document is encrypted with SOPS, at {spelled(field)}; {sops.ADVICE}"
            yield Problem(file.path, document.line_of(field), problem)
            continue
        try:
            content = prepare(document) if prepare else document.value
        except ExceptionGroup as group:
            errors = (each for each in group.exceptions if isinstance(each, LineError))
            yield from (Problem(file.path, error.line, str(error)) for error in errors)
            continue
        for path, value in _objects(content, ()):
            for result in _manifest(file, document, path, value):
                # A chart may give one name to several hooks, and kubectl lets a vendor's file repeat itself.
                if isinstance(result, Problem) or prepare or hooks.why_skipped(result.annotations):
                    yield result
                elif result.identity in seen:
                    problem = f"duplicate resource: {result.identity} is also on line {seen[result.identity]}"
                    yield Problem(file.path, result.line, problem)
                else:
                    seen[result.identity] = result.line
                    yield result


def _objects(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """The document itself, or the items of a `List` or of a typed list such as `RoleList`."""
    kind, items = dig(value, "kind"), dig(value, "items")
    is_list = isinstance(kind, str) and kind.endswith("List")
    if is_list and not items and value.keys() <= _LIST_FIELDS and ("items" in value or kind == "List"):
        return
    if not (is_list and items and isinstance(items, list)):
        yield path, value
        return
    implied = {} if kind == "List" else {"apiVersion": value.get("apiVersion"), "kind": kind[:-4]}
    for index, item in enumerate(items):
        yield from _objects(implied | item if isinstance(item, dict) else item, (*path, "items", index))


def _manifest(file: File, document: Document, path: FieldPath, value: Any) -> Iterator[Manifest | Problem]:
    value = _with_a_name_if_skipped(value)
    if problems := list(_problems(value)):
        yield from (Problem(file.path, document.line_of(path + where), text) for where, text in problems)
        return
    line = document.line_of(path) if path else document.line
    try:
        encoded = encode(value)
    except orjson.JSONEncodeError as error:
        yield Problem(file.path, line, f"the object cannot be written as JSON: {error}")
        return
    yield Manifest(Identity.of(value), value["apiVersion"], _annotations(value), file, line, encoded, path)


def _annotations(value: Json) -> dict[str, str]:
    found = dig(value, "metadata", "annotations")
    return {key: str(text or "") for key, text in found.items()} if isinstance(found, dict) else {}


def _with_a_name_if_skipped(value: Any) -> Any:
    """A hook often has only a `generateName`. That does no harm in one that is never applied."""
    if (prefix := dig(value, "metadata", "generateName")) and hooks.why_skipped(_annotations(value)):
        return value | {"metadata": {"name": prefix} | value["metadata"]}
    return value


def _problems(value: Any) -> _Problems:
    if not isinstance(value, dict):
        yield (), f"expected an object with apiVersion, kind and metadata, but found {_type_of(value)}"
        return
    if value.get("kind") == "List":
        yield (), "a List must hold its objects as a list under `items`"
        return
    if tool_files.is_kustomization(value):
        yield (), tool_files.KUSTOMIZATION
        return
    if problems := list(_name_problems(value)):
        yield from problems
    for section in ("annotations", "labels"):
        yield from _string_map_problems(value, "metadata", section)
    for annotation, allowed in ((DELETE, ("true",)), (RECREATE, ("true", "false"))):
        text = dig(value, "metadata", "annotations", annotation)
        if isinstance(text, str) and text not in allowed:
            yield ("metadata", "annotations", annotation), f'{annotation} must be "true", not "{text}"'
    if not problems:
        yield from _kind_problems(value)


def _name_problems(value: Json) -> _Problems:
    for path in (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")):
        text, field = dig(value, *path), ".".join(path)
        if text in (None, ""):
            if path[-1] == "name" and dig(value, "metadata", "generateName"):
                yield path, f"{field} is missing; cvo cannot find an object again by its generateName"
            elif path[-1] != "namespace":
                yield path, f"{field} is missing"
        elif not isinstance(text, str):
            yield path, f"{field} must be a string, not {_type_of(text)}; quote it"
        elif field == "apiVersion":
            if not _API_VERSION.fullmatch(text):
                yield path, f'apiVersion "{text}" is not of the form GROUP/VERSION or v1'
        elif text in (".", "..") or "/" in text or "%" in text or not text.isprintable():
            yield path, f"{field} {text!r} may not be . or .., nor hold /, % or a control character"


def _string_map_problems(value: Json, *path: str) -> _Problems:
    entries = dig(value, *path)
    if entries is not None and not isinstance(entries, dict):
        yield path, f"{'.'.join(path)} must be a mapping, not {_type_of(entries)}"
        return
    for key, text in (entries or {}).items():
        if text is not None and not isinstance(text, str):
            yield (*path, key), f'{".".join(path)} "{key}" must be a string, not {_type_of(text)}; quote it'


def _kind_problems(value: Json) -> _Problems:
    """Checks the fields that cvo itself reads. The API server validates the rest."""
    kind = Identity.of(value).type
    if kind == SECRET:
        yield from _string_map_problems(value, "data")
        yield from _string_map_problems(value, "stringData")
    elif kind == CLUSTER_OPERATOR:
        for index, entry in enumerate(mappings(value, "status", "versions")):
            for key in ("name", "version"):
                if not isinstance(entry.get(key), str):
                    problem = f"status.versions[{index}].{key} must be a quoted string"
                    yield ("status", "versions", index, key), problem
    elif kind == CRD and dig(value, "metadata", "annotations", DELETE) is None:
        for path in (("spec", "group"), ("spec", "names", "kind"), ("spec", "names", "plural")):
            if not isinstance(dig(value, *path), str):
                yield path, f"{'.'.join(path)} is missing"


def _type_of(value: object) -> str:
    names = {bool: "a boolean", int: "a number", float: "a number", str: "text", list: "a list"}
    return "null" if value is None else names.get(type(value), "a mapping")

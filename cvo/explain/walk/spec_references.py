"""Finds the objects that a custom resource's spec refers to, by the conventions for such fields."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from cvo.health.words import words_of
from cvo.objects import (
    CLAIM,
    CONFIG_MAP,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    NODE,
    POD,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    STORAGE_CLASS,
    Identity,
    Json,
    Kind,
)

BUDGET = Kind("policy", "PodDisruptionBudget")
SERVICE_ACCOUNT = Kind("", "ServiceAccount")
KINDS_BY_WORD = {
    kind.name.lower(): kind
    for kind in (
        *(BUDGET, CLAIM, CONFIG_MAP, DAEMON_SET, DEPLOYMENT, JOB, NODE, POD, SECRET, SERVICE),
        *(SERVICE_ACCOUNT, STATEFUL_SET, STORAGE_CLASS),
        Kind("networking.k8s.io", "IngressClass"),
        Kind("node.k8s.io", "RuntimeClass"),
        Kind("scheduling.k8s.io", "PriorityClass"),
    )
} | {"claim": CLAIM, "pvc": CLAIM, "pdb": BUDGET}

_OF_A_REFERENCE = ("name", "namespace", "kind", "group", "apiGroup", "apiVersion", "sectionName", "port")
_NAME = re.compile(r"[a-z0-9][-.:a-z0-9]*")
_MAX_DEPTH = 12


class SpecReference(NamedTuple):
    target: Identity
    """It has the referrer's namespace unless it names one, even if its kind has none."""
    field: str
    is_input: bool
    """A plain `secretName` may name what the controller is to create."""


def spec_references(obj: Json) -> Iterator[SpecReference]:
    own = Identity.of(obj)

    def visit(value: Any, path: tuple[str, ...]) -> Iterator[SpecReference]:
        if isinstance(value, list):
            for item in value:
                yield from visit(item, path)
        elif found := _reference(path[-1], value, own):
            yield SpecReference(
                found, ".".join(path), isinstance(value, dict) or found.kind.endswith("Class")
            )
        elif isinstance(value, dict) and len(path) < _MAX_DEPTH:
            for key, inner in value.items():
                yield from visit(inner, (*path, key))

    return visit(obj.get("spec"), ("spec",))


def only_references(obj: Json) -> Json:
    """Of a spec that may hold anything, what a diagnosis uses: references, numbers and switches."""
    own = Identity.of(obj)

    def kept(value: Any, key: str, depth: int) -> Any:
        if isinstance(value, list):
            return list(filter(None, (kept(item, key, depth) for item in value)))
        if _reference(key, value, own):
            return {k: value[k] for k in _OF_A_REFERENCE if k in value} if isinstance(value, dict) else value
        if not isinstance(value, dict) or depth >= _MAX_DEPTH:
            return None
        return {k: inner for k, v in value.items() if (inner := kept(v, k, depth + 1))}

    spec = obj.get("spec")
    if not isinstance(spec, dict):
        return {}
    status = obj["status"] if isinstance(obj.get("status"), dict) else {}
    counted = {word for key in status for word in words_of(key)[-1:]}
    plain = {
        key: value
        for key, value in spec.items()
        if key == "nodeSelector" or isinstance(value, bool) or (isinstance(value, int) and key in counted)
    }
    return dict(kept(spec, "spec", 1) or {}) | plain


def _reference(key: str, value: Any, own: Identity) -> Identity | None:
    words = words_of(key)
    if isinstance(value, dict) and words[-1:] in (["ref"], ["refs"], ["reference"]):
        name, namespace = value.get("name"), value.get("namespace") or own.namespace
        kind = _named_kind(value, own) or _implied_kind(words[:-1], own, any_kind=True)
    elif words[-1:] == ["name"] or words[-1:] == ["class"]:
        name, namespace = value, own.namespace
        kind = _implied_kind(words[:-1] if words[-1] == "name" else words, own, any_kind="class" in words)
    else:
        return None
    if not (kind and isinstance(name, str) and isinstance(namespace, str)):
        return None
    return (
        Identity(*kind, namespace, name)
        if _NAME.fullmatch(name) and _NAME.fullmatch(namespace or "n")
        else None
    )


def _named_kind(reference: Json, own: Identity) -> Kind | None:
    if not isinstance(name := reference.get("kind"), str) or not name.isalnum():
        return None
    groups = [reference.get("group"), reference.get("apiGroup")]
    if isinstance(version := reference.get("apiVersion"), str):
        groups.append(version.rpartition("/")[0])
    if (group := next((each for each in groups if isinstance(each, str)), None)) is not None:
        return Kind(group, name)
    return KINDS_BY_WORD.get(name.lower()) or Kind(own.group, name)


def _implied_kind(words: list[str], own: Identity, *, any_kind: bool) -> Kind | None:
    """`passwordSecretKeyRef` is a Secret. With `any_kind`, `issuerRef` is an Issuer of the same group."""
    words = words[:-1] if words[-1:] == ["key"] else words
    endings = ("".join(words[start:]) for start in range(len(words)))
    if known := next(filter(None, map(KINDS_BY_WORD.get, endings)), None):
        return known
    return Kind(own.group, "".join(map(str.capitalize, words))) if any_kind and words else None

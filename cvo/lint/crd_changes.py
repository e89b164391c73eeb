"""The changes between two versions of a CRD that can break its objects or their clients. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cvo.lint.schema_limits import accepted_types, tighter_limits
from cvo.objects import FieldPath, Json, dig, entries, mappings
from cvo.status.stored_versions import removed_stored_versions, stored_versions

_PRESERVE = "x-kubernetes-preserve-unknown-fields"
_TEXT: Json = {"type": "string"}
# Every object has these, whether or not its schema says so.
_IMPLIED: Json = {
    "apiVersion": _TEXT,
    "kind": _TEXT,
    "metadata": {"type": "object", "properties": {"name": _TEXT, "generateName": _TEXT}},
}


@dataclass(frozen=True, slots=True)
class CrdChange:
    version: str
    """Empty for a change to the whole CRD."""
    path: str
    """Such as `spec.ports[*].name`. Empty for a change to a whole version."""
    what: str
    """Goes on from the path."""
    certain: bool = True
    """False where the schemas cannot show that anything breaks. Such a change only warns."""
    at: FieldPath = ()
    """The nearest place in the new CRD."""

    def __str__(self) -> str:
        if self.path:
            return f"{self.path} in {self.version} {self.what}"
        return f"version {self.version} {self.what}" if self.version else self.what


class _Place(NamedTuple):
    version: str
    at: FieldPath
    path: str = ""

    def below(self, step: str, *keys: str) -> "_Place":
        return _Place(self.version, (*self.at, *keys), f"{self.path}{step}".removeprefix("."))

    def change(self, what: str, *, certain: bool = True) -> CrdChange:
        return CrdChange(self.version, self.path, what, certain, self.at)

    @property
    def is_status(self) -> bool:
        return f"{self.path}.".startswith("status.")


def unsafe_changes(old_crd: Json, new_crd: Json) -> list[CrdChange]:
    """`old_crd` is a manifest or a live object. What is malformed counts as absent."""
    return [*_identity(old_crd, new_crd), *_versions(old_crd, new_crd), *_new_storage(old_crd, new_crd)]


def _identity(old_crd: Json, new_crd: Json) -> Iterator[CrdChange]:
    for field in (("spec", "scope"), ("spec", "names", "kind")):
        before, after = dig(old_crd, *field), dig(new_crd, *field)
        if before and after and before != after:
            yield CrdChange("", "", f"the {field[-1]} changed from {before} to {after}", at=field)


def _versions(old_crd: Json, new_crd: Json) -> Iterator[CrdChange]:
    listed = ("spec", "versions")
    removed, stored = removed_stored_versions(old_crd, new_crd), stored_versions(old_crd)
    for name in removed:
        yield CrdChange(name, "", "was removed, but objects may be stored at it", at=listed)
    later = {str(version.get("name")): (at, version) for at, version in entries((), new_crd, *listed)}
    for old in mappings(old_crd, *listed):
        name = str(old.get("name"))
        at, new = later.get(name, (listed, {}))
        if old.get("served") and not new.get("served") and name not in removed:
            announced = bool(old.get("deprecated"))
            what = "is no longer served, after it was deprecated" if announced else "is no longer served"
            yield CrdChange(name, "", what, certain=not announced, at=at)
        if (old.get("served") and new.get("served")) or name in stored:
            yield from _schemas(old, new, at)


def _new_storage(old_crd: Json, new_crd: Json) -> Iterator[CrdChange]:
    """With no webhook to convert it, an object loses the fields that the storage version lacks."""
    if dig(new_crd, "spec", "conversion", "strategy") == "Webhook":
        return
    for old in (each for each in mappings(old_crd, "spec", "versions") if each.get("storage")):
        for at, new in entries((), new_crd, "spec", "versions"):
            if new.get("storage") and new.get("name") != old.get("name"):
                what = f"is not in the new storage version {new.get('name')}, and no webhook converts it"
                lost = (each for each in _schemas(old, new, at) if each.what == "was removed")
                yield from (replace(each, what=what) for each in lost)


def _schemas(old_version: Json, new_version: Json, at: FieldPath) -> Iterator[CrdChange]:
    keys = ("schema", "openAPIV3Schema")
    old, new = dig(old_version, *keys), dig(new_version, *keys)
    if isinstance(old, dict) and isinstance(new, dict):
        yield from _compare(old, new, _Place(str(old_version.get("name")), (*at, *keys)))


def _compare(old: Json, new: Json, place: _Place) -> Iterator[CrdChange]:
    before, after = accepted_types(old), accepted_types(new)
    if not before <= after:
        yield place.change(f"changed its type from {_type_name(old)} to {_type_name(new)}")
        return
    # The operator writes the status itself, and may always have kept within the new limit.
    for what, certain in tighter_limits(old, new):
        yield place.change(what, certain=certain and not place.is_status)
    if "object" in before:
        yield from _fields(old, new, place)
    if isinstance(old.get("items"), dict) and isinstance(new.get("items"), dict):
        yield from _compare(_items(old), _items(new), place.below("[*]", "items"))


def _fields(old: Json, new: Json, place: _Place) -> Iterator[CrdChange]:
    is_resource = not place.path or new.get("x-kubernetes-embedded-resource")
    implied = _IMPLIED if is_resource else {}
    before, after = _properties(old), _properties(new)
    old_others, new_others = _other_fields(old), _other_fields(new)
    for name, schema in (before | implied).items():
        below = place.below(f".{name}", "properties", name)
        if name in implied:
            yield from _implied_field(before.get(name, {}), after.get(name, {}), schema, below)
        elif name in after:
            yield from _compare(schema, after[name], below)
        elif new_others is None:
            yield below._replace(at=place.at).change("was removed")
        else:
            yield from _compare(schema, new_others, place.below(f".{name}", "additionalProperties"))
    if old_others is not None and new_others is None:
        yield place.change("no longer keeps fields that its schema does not name")
    elif old_others is not None and new_others is not None and new.get("additionalProperties"):
        yield from _compare(old_others, new_others, place.below(".*", "additionalProperties"))
    for name in sorted(_required(new) - _required(old) - implied.keys()):
        if "default" not in after.get(name, {}):
            # A CEL rule or an allOf may have demanded it already.
            demanded = any(name in str(old.get(key, "")) for key in ("x-kubernetes-validations", "allOf"))
            below = place.below(f".{name}", "required")
            what = "is now required" if name in before else "is new and required, with no default"
            yield below.change(what, certain=not demanded and not below.is_status)


def _implied_field(old: Json, new: Json, implied: Json, place: _Place) -> Iterator[CrdChange]:
    """It is never pruned, so only its limits can matter."""
    for what, certain in tighter_limits(implied | old, implied | new):
        yield place.change(what, certain=certain)
    for name, schema in _properties(implied).items():
        before, after = (_properties(side).get(name, {}) for side in (old, new))
        yield from _implied_field(before, after, schema, place.below(f".{name}", "properties", name))


def _properties(schema: Json) -> dict[str, Json]:
    found = schema.get("properties")
    return {str(k): v for k, v in found.items() if isinstance(v, dict)} if isinstance(found, dict) else {}


def _required(schema: Json) -> set[str]:
    names = schema.get("required")
    return set(map(str, names)) if isinstance(names, list) else set()


def _other_fields(schema: Json) -> Json | None:
    """The schema of the fields that `properties` does not name. None if they are pruned."""
    others: Any = schema.get("additionalProperties")
    if others and isinstance(others, dict):
        return others
    return {_PRESERVE: True} if others in (True, {}) or schema.get(_PRESERVE) else None


def _items(schema: Json) -> Json:
    """A list that preserves unknown fields does so in its items."""
    items: Json = schema["items"]
    return items | {_PRESERVE: True} if schema.get(_PRESERVE) else items


def _type_name(schema: Json) -> str:
    return "int-or-string" if schema.get("x-kubernetes-int-or-string") else str(schema.get("type") or "any")

"""Which fields an object may have, by a CRD or by the server's OpenAPI document. Pure."""

from typing import Any

import msgspec
import orjson

from cvo.objects import Json, dig, mappings

_PRESERVES = "x-kubernetes-preserve-unknown-fields"
_EMBEDDED = "x-kubernetes-embedded-resource"
ANYTHING: Json = {_PRESERVES: True}
ANY_RESOURCE = ANYTHING | {_EMBEDDED: True}

_TEXT, _INTEGER = {"type": "string"}, {"type": "integer"}
_TEXTS = {"type": "object", "additionalProperties": _TEXT}
# A CRD does not describe these: the server has its own schema for them.
RESOURCE: Json = {
    "apiVersion": _TEXT,
    "kind": _TEXT,
    "metadata": {
        "type": "object",
        "properties": {
            **dict.fromkeys(("name", "generateName", "namespace", "uid", "resourceVersion"), _TEXT),
            **dict.fromkeys(("selfLink", "creationTimestamp", "deletionTimestamp"), _TEXT),
            **dict.fromkeys(("generation", "deletionGracePeriodSeconds"), _INTEGER),
            **dict.fromkeys(("labels", "annotations"), _TEXTS),
            **dict.fromkeys(("finalizers", "ownerReferences", "managedFields"), {"type": "array"} | ANYTHING),
        },
    },
}


def fields(schema: Any) -> tuple[Json, Any]:
    """The fields that it names, and the schema of any other: None if the server would drop it.

    The schema in a release's CRD has not met the server yet, and may be of any shape.
    """
    if not isinstance(schema, dict):
        return {}, ANYTHING
    named = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    others = schema.get("additionalProperties") or (ANYTHING if schema.get(_PRESERVES) else None)
    if others is True:  # Any key is kept, but the server empties a map in its value.
        others = {}
    return named | RESOURCE if schema.get(_EMBEDDED) else named, others


def of_items(schema: Any) -> Json:
    items = dig(schema, "items")
    items = items if isinstance(items, dict) else {}
    return items | ANYTHING if dig(schema, _PRESERVES) else items


def in_crd(crd: Json, version: str) -> Json | None:
    if dig(crd, "spec", "preserveUnknownFields"):
        return ANY_RESOURCE
    entry = next((each for each in mappings(crd, "spec", "versions") if each.get("name") == version), None)
    schema = dig(entry, "schema", "openAPIV3Schema")
    return schema | {_EMBEDDED: True} if isinstance(schema, dict) else None


class _Components(msgspec.Struct):
    schemas: dict[str, msgspec.Raw] = {}


class _Document(msgspec.Struct):
    components: _Components = msgspec.field(default_factory=_Components)


class _Kinds(msgspec.Struct):
    kinds: list[dict[str, str]] = msgspec.field(name="x-kubernetes-group-version-kind", default=[])


class OpenApi:
    """The document of one API version. It runs to megabytes, so only the parts in use are decoded."""

    def __init__(self, document: bytes, api_version: str) -> None:
        self._components = msgspec.json.decode(document, type=_Document).components.schemas
        self._api_version = api_version
        self._linked: dict[str, Json] = {}

    def schema(self, kind: str) -> Json | None:
        group, _, version = self._api_version.rpartition("/")
        wanted = {"group": group, "version": version, "kind": kind}
        for name, text in self._components.items():
            if name.endswith(kind) and wanted in msgspec.json.decode(text, type=_Kinds).kinds:
                return self._component(name)
        return None

    def _component(self, name: str) -> Json:
        if name not in self._linked:
            self._linked[name] = {}  # A schema may refer to itself.
            self._linked[name].update(self._link(orjson.loads(memoryview(self._components[name]))))
        return self._linked[name]

    def _link(self, schema: Json) -> Json:
        """With references resolved, and in the form that a CRD would give it."""
        if reference := schema.get("allOf", [schema])[0].get("$ref"):
            return self._component(reference.rpartition("/")[2])
        linked = {key: schema[key] for key in ("type", _PRESERVES) if key in schema}
        if "properties" in schema:
            linked["properties"] = {key: self._link(each) for key, each in schema["properties"].items()}
        for key in ("items", "additionalProperties"):
            if isinstance(schema.get(key), dict):
                linked[key] = self._link(schema[key])
        return linked if linked.keys() - {"type"} else linked | ANYTHING

"""Compares a custom resource's fields with its CRD's schema, and with the schema that the server is using.

A field is a path such as `spec.ports.name`, with no list indexes: every item of a list has one schema.
"""

import re
from collections.abc import Container, Iterable, Iterator
from typing import Any

from cvo.apply import schemas
from cvo.apply.unknown_fields import without_indexes
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import Resource
from cvo.objects import Json, dig, mappings

_UNKNOWN = re.compile(r'unknown field "([^"]+)"')


def fields_of(obj: Json) -> set[str]:
    return set(_fields(schemas.ANY_RESOURCE, obj, ""))


def fields_named(crd: Json, obj: Json) -> set[str]:
    """The fields of the object that the CRD has a place for."""
    return _named_by(crd, obj, obj["apiVersion"].rpartition("/")[2])


def fields_not_stored(crd: Json, obj: Json) -> set[str]:
    """With no conversion webhook, the server prunes an object by its storage version's schema too."""
    if dig(crd, "spec", "conversion", "strategy") == "Webhook":
        return set()
    stored = (each.get("name", "") for each in mappings(crd, "spec", "versions") if each.get("storage"))
    return fields_of(obj) - _named_by(crd, obj, next(stored, ""))


def among(paths: Iterable[str], fields: Container[str]) -> tuple[str, ...]:
    """Those of the server's paths that are among the fields."""
    return tuple(sorted({field for field in map(without_indexes, paths) if field in fields}))


def unknown_in(error: ApiError) -> tuple[str, ...]:
    """The paths for which strict validation refused an object."""
    return tuple(_UNKNOWN.findall(str(error))) if error.code == 400 else ()


async def unknown_to_server(client: Client, resource: Resource, body: Json) -> tuple[str, ...]:
    """The server checks a new object's fields before its name, so this works for one that exists too."""
    try:
        await client.create(resource, body, dry_run=True, strict=True)
    except ApiError as error:
        if error.transient or error.code == 401:
            raise
        return unknown_in(error)
    return ()


def _named_by(crd: Json, obj: Json, version: str) -> set[str]:
    schema = schemas.in_crd(crd, version)
    return set(_fields(schema, obj, "")) if schema else set()


def _fields(schema: Any, value: Any, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _fields(schemas.of_items(schema), item, path)
    elif isinstance(value, dict):
        named, others = schemas.fields(schema)
        for key, item in value.items():
            field = named.get(key, others)
            # The server has its own schema for these, so no change to a CRD can lose them.
            if field is not None and item is not None and field is not schemas.RESOURCE.get(key):
                yield path + key
                yield from _fields(field, item, f"{path}{key}.")

"""The ConfigMaps and Secrets that a pod needs."""

from collections.abc import Iterator
from typing import NamedTuple

from cvo.objects import (
    CONFIG_MAP,
    SECRET,
    FieldPath,
    Identity,
    Json,
    Kind,
    containers,
    dig,
    entries,
    mappings,
)


class PodReference(NamedTuple):
    kind: Kind
    name: str
    field: FieldPath
    optional: bool


def mounted(obj: Json) -> list[tuple[Identity, bool]]:
    """Each ConfigMap or Secret in a pod's volumes or environment, and whether it is optional."""
    found: dict[Identity, bool] = {}
    for reference in references((), dig(obj, "spec", "template", "spec") or obj.get("spec") or {}):
        identity = Identity(*reference.kind, obj["metadata"].get("namespace", ""), reference.name)
        found[identity] = found.get(identity, True) and reference.optional
    return list(found.items())


def references(at: FieldPath, spec: Json) -> Iterator[PodReference]:
    """The references in a pod spec, whose own field path is `at`."""
    # The kubelet sets up only the volumes that a container uses.
    used = [mount.get("name") for _, one in containers(at, spec) for mount in mappings(one, "volumeMounts")]
    for place, volume in entries(at, spec, "volumes"):
        if volume.get("name") in used:
            yield from _named(place, volume, "configMap", "secret", "secretName")
            for inner, source in entries(place, volume, "projected", "sources"):
                yield from _named(inner, source, "configMap", "secret")
    for place, container in containers(at, spec):
        for inner, source in entries(place, container, "envFrom"):
            yield from _named(inner, source, "configMapRef", "secretRef")
        for inner, variable in entries(place, container, "env"):
            yield from _named(
                (*inner, "valueFrom"), variable.get("valueFrom"), "configMapKeyRef", "secretKeyRef"
            )


def _named(
    at: FieldPath, holder: object, config_map: str, secret: str, secret_name: str = "name"
) -> Iterator[PodReference]:
    for kind, key, field in ((CONFIG_MAP, config_map, "name"), (SECRET, secret, secret_name)):
        if (name := dig(holder, key, field)) and isinstance(name, str):
            yield PodReference(kind, name, (*at, key, field), dig(holder, key, "optional") is True)

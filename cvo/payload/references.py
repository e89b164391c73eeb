"""The ConfigMaps and Secrets that a pod needs."""

from collections.abc import Iterator

from cvo.objects import CONFIG_MAP, SECRET, Identity, Json, Kind, dig, mappings


def mounted(obj: Json) -> list[tuple[Identity, bool]]:
    """Each that a pod or workload has as a volume or in its environment, and whether it is optional."""
    pod = dig(obj, "spec", "template", "spec") or obj.get("spec")
    found: dict[Identity, bool] = {}
    for kind, reference in _references(pod):
        if name := dig(reference, "name") or dig(reference, "secretName"):
            identity = Identity(*kind, obj["metadata"].get("namespace", ""), str(name))
            found[identity] = found.get(identity, True) and reference.get("optional") is True
    return list(found.items())


def _references(pod: Json | None) -> Iterator[tuple[Kind, Json]]:
    volumes = mappings(pod, "volumes")
    holders = [
        *volumes,
        *(source for volume in volumes for source in mappings(volume, "projected", "sources")),
    ]
    for container in (*mappings(pod, "initContainers"), *mappings(pod, "containers")):
        holders += [
            *mappings(container, "envFrom"),
            *(e.get("valueFrom") or {} for e in mappings(container, "env")),
        ]
    for holder in holders:
        for kind, stem in ((CONFIG_MAP, "configMap"), (SECRET, "secret")):
            yield from (
                (kind, holder[key]) for key in (stem, f"{stem}Ref", f"{stem}KeyRef") if dig(holder, key)
            )

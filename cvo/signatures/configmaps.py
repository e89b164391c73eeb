"""Reads and writes the ConfigMaps that store signatures."""

import base64
from collections.abc import Iterator, Sequence

from cvo.objects import Json, dig
from cvo.signatures.stores import Found

NAMESPACE = "openshift-config-managed"
LABEL = "release.openshift.io/verification-signatures"
MANAGED = "signatures-managed"
MAX_DIGESTS = 64

_ORDER = "cvo/oldest-first"
_MAX_ENCODED_BYTES = 512 * 1024


def key_prefix(digest: str) -> str:
    return digest.replace(":", "-")


def signatures_in(config_map: Json, digest: str) -> Iterator[Found]:
    for key, text in sorted((config_map.get("binaryData") or {}).items()):
        if key.startswith(key_prefix(digest)):
            place = f"ConfigMap {config_map['metadata']['name']}, key {key}"
            yield Found(place, base64.b64decode(text or ""))


def holding(name: str, digest: str, signatures: Sequence[bytes], first: int = 1) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": {LABEL: ""}},
        "binaryData": {
            f"{key_prefix(digest)}-{number}": base64.b64encode(signature).decode()
            for number, signature in enumerate(signatures, first)
        },
    }


def managed_with(live: Json | None, digest: str, signatures: Sequence[bytes]) -> Json:
    """`signatures-managed` with these added, and the oldest dropped if it is full."""
    fresh = holding(MANAGED, digest, signatures, first=0)
    live = live or fresh
    order = (dig(live, "metadata", "annotations", _ORDER) or "").split()
    groups: dict[str, dict[str, str]] = {}
    for key, text in (live.get("binaryData") or {}).items():
        groups.setdefault(key.rpartition("-")[0], {})[key] = text or ""
    groups.pop(key_prefix(digest), None)
    groups = dict(sorted(groups.items(), key=lambda item: order.index(item[0]) if item[0] in order else -1))
    groups[key_prefix(digest)] = fresh["binaryData"]
    size = sum(len(text) for group in groups.values() for text in group.values())
    while len(groups) > MAX_DIGESTS or (len(groups) > 1 and size > _MAX_ENCODED_BYTES):
        size -= sum(map(len, groups.pop(next(iter(groups))).values()))
    metadata = live["metadata"] | {
        "labels": (live["metadata"].get("labels") or {}) | {LABEL: ""},
        "annotations": (live["metadata"].get("annotations") or {}) | {_ORDER: " ".join(groups)},
    }
    entries = {key: text for group in groups.values() for key, text in group.items()}
    return live | {"metadata": metadata, "binaryData": entries}

"""Every object and log passes here on its way into a snapshot, and loses what is secret or bulky. Pure."""

import re
from typing import Any

from cvo.apply.errors import secret_values
from cvo.explain.snapshot import API_SERVICE, ENDPOINT_SLICE, EVENT, NODE, POD, WEBHOOKS
from cvo.objects import (
    CLUSTER_OPERATOR,
    CONFIG_MAP,
    CRD,
    JOB,
    SECRET,
    SERVICE,
    WORKLOADS,
    Identity,
    Json,
    Kind,
    dig,
    mappings,
)
from cvo.text import public_url

_READ_IN_DEPTH = {
    *(API_SERVICE, CLUSTER_OPERATOR, ENDPOINT_SLICE, EVENT, JOB, POD, SERVICE, *WEBHOOKS, *WORKLOADS),
    Kind("config.openshift.io", "ClusterVersion"),
}
_MASK = "***"
_SECRET_NAME = re.compile("passw|secret|token|credential|private|_key$|apikey", re.IGNORECASE)
_TOKEN = re.compile(r"eyJ[-\w]{8,}\.[-\w]{8,}\.[-\w]{8,}|(?<=[Bb]earer )[-\w.~+/=]{16,}|sha256~[-\w]{20,}")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Shorter values, such as `true` or a port, would shred whatever they are masked in.
_SHORTEST = 6
_PROSE = ("message", "detail", "note", "value", "args", "command")


class Redactor:
    """It masks the values of the Secrets that it has seen, wherever a program has repeated them."""

    def __init__(self) -> None:
        self._longest_first: list[str] = []

    def slim(self, obj: Json) -> Json:
        kind, metadata = Identity.of(obj).type, obj["metadata"]
        (metadata.get("annotations") or {}).pop(_LAST_APPLIED, None)
        for entry in mappings(metadata, "managedFields"):
            entry.pop("fieldsV1", None)
        if kind == SECRET:
            self._learn(obj)
            # OpenShift keeps a token in an annotation of a pull secret.
            metadata["annotations"] = {
                key: text if "inject" in key else _MASK
                for key, text in (metadata.get("annotations") or {}).items()
            }
        if isinstance(upstream := dig(obj, "spec", "upstream"), str):  # Its URL may hold a password.
            obj["spec"]["upstream"] = public_url(upstream)
        if kind in (SECRET, CONFIG_MAP):
            values = {**(obj.pop("binaryData", None) or {}), **(obj.get("data") or {})}
            obj["data"] = {key: len(value or "") for key, value in values.items()}
        elif kind == CRD:
            obj["spec"].pop("versions", None)
        elif kind == NODE:
            (obj.get("status") or {}).pop("images", None)
        elif kind not in _READ_IN_DEPTH:  # A Route has a key in its spec, and a MachineConfig a pull secret.
            metadata.pop("annotations", None)
            obj = {key: obj[key] for key in ("apiVersion", "kind", "metadata", "status") if key in obj}
        for hook in mappings(obj, "webhooks"):
            (dig(hook, "clientConfig") or {}).pop("caBundle", None)
        return obj

    def text(self, text: str) -> str:
        for value in self._longest_first:
            text = text.replace(value, _MASK)
        return _TOKEN.sub(_MASK, text)

    def scrub(self, value: Any, key: str = "") -> Any:
        """Only free text is masked: a Secret may well hold the name of a namespace."""
        if isinstance(value, dict):
            if isinstance(value.get("value"), str) and _SECRET_NAME.search(str(value.get("name"))):
                value = value | {"value": _MASK}
            return {name: self.scrub(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.scrub(item, key) for item in value]
        return self.text(value) if isinstance(value, str) and key in _PROSE else value

    def _learn(self, secret: Json) -> None:
        values = secret_values(secret)
        values |= {line for value in values for line in value.splitlines() if len(line) >= 16}
        found = {value for value in map(str.strip, values) if len(value) >= _SHORTEST}
        self._longest_first = sorted(found.union(self._longest_first), key=len, reverse=True)

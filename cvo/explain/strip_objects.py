"""Every object and log passes here on its way into a snapshot, and loses what is secret or bulky. Pure."""

from cvo.explain.snapshot import ENDPOINT_SLICE, EVENT, WEBHOOKS
from cvo.explain.walk.spec_references import BUDGET, only_references
from cvo.health.checks_by_kind import CHECKS
from cvo.objects import CONFIG_MAP, CRD, NODE, SECRET, SERVICE, VOLUME, Identity, Json, Kind, dig, mappings
from cvo.redact import MASK, Redactor
from cvo.text import public_url

_READ_IN_DEPTH = {
    *(BUDGET, ENDPOINT_SLICE, EVENT, SERVICE, *WEBHOOKS, *(CHECKS.keys() - {VOLUME})),
    Kind("config.openshift.io", "ClusterVersion"),
}
_HARMLESS = ("apiVersion", "kind", "metadata", "status", "provisioner", "volumeBindingMode")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_SHORTEST_SECRET = 6
"""A snapshot has logs, and is passed around, so of its pods' Secrets it masks even short values."""


def trim(obj: Json, redactor: Redactor) -> Json:
    """The redactor learns the values of a Secret before they are removed."""
    kind, metadata = Identity.of(obj).type, obj["metadata"]
    (metadata.get("annotations") or {}).pop(_LAST_APPLIED, None)
    for entry in mappings(metadata, "managedFields"):
        if dig(entry.pop("fieldsV1", None), "f:status"):  # The kind may have no status subresource.
            entry["fieldsV1"] = {"f:status": {".": {}}}
    if kind == SECRET:
        redactor.add_secret(Identity.of(obj), obj, _SHORTEST_SECRET)
        # OpenShift keeps a token in an annotation of a pull secret.
        metadata["annotations"] = {
            key: text if "inject" in key else MASK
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
        obj = {key: obj[key] for key in _HARMLESS if key in obj} | {"spec": only_references(obj)}
    for hook in mappings(obj, "webhooks"):
        (dig(hook, "clientConfig") or {}).pop("caBundle", None)
    return obj

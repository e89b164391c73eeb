"""Turns a manifest into the body that server-side apply needs. Pure."""

import base64
from collections.abc import Callable
from typing import Any

from cvo.apply.filled_values import BLANK_LINE
from cvo.kube.resources import Resource
from cvo.objects import CLUSTER_ROLE, CONFIG_MAP, CRD, POD_SPECS, SECRET, Json, Kind, dig, mappings
from cvo.payload.kinds import is_built_in

SET_BY_SERVER = (
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
)
_INJECTS_CA = (
    "service.beta.openshift.io/inject-cabundle",
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
)
# What kubectl and Kubernetes's controllers note on an object about its past.
_HISTORY = (
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kubectl.kubernetes.io/last-applied-configuration",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
)
_STRING_MAPS = ("annotations", "labels", "data", "stringData", "matchLabels", "nodeSelector")


def normalize(body: Json, resource: Resource, namespace: str) -> Json:
    """May change `body`."""
    kind = resource.type
    if is_built_in(kind) and kind != CRD:
        # Applying a null claims the field, and empties a map that others write to.
        body = _without_nulls(body)
    metadata = body["metadata"] = _without_nulls(body["metadata"])
    if metadata.get("uid"):
        _as_written(body)
    for key in (*SET_BY_SERVER, "namespace"):
        metadata.pop(key, None)
    if resource.namespaced:
        metadata["namespace"] = namespace
    if resource.has_status:
        body.pop("status", None)
    pod = dig(body, *POD_SPECS[kind]) if kind in POD_SPECS else {}
    if name := dig(pod, "serviceAccountName"):
        # The server copies the name to this old field, and back again once the name is dropped.
        pod["serviceAccount"] = name
    if any(dig(metadata, "annotations", key) not in (None, "false") for key in _INJECTS_CA):
        _leave_ca_bundles(body)
    if kind in _RULES:
        _RULES[kind](body)
    return body


def _without_nulls(value: Any, parent: str = "") -> Any:
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    if parent in _STRING_MAPS:
        return {key: "" if item is None else item for key, item in value.items()}
    if parent == "metadata":  # An empty map would be a claim on what others put there.
        value = {key: item for key, item in value.items() if item != {}}
    return {key: _without_nulls(item, key) for key, item in value.items() if item is not None}


def _as_written(exported: Json) -> None:
    """Removes what ties an exported manifest to the object that it was read from."""
    metadata = exported["metadata"]
    # The garbage collector deletes an object whose owner has another UID.
    metadata.pop("ownerReferences", None)
    if isinstance(annotations := metadata.get("annotations"), dict):
        metadata["annotations"] = {key: text for key, text in annotations.items() if key not in _HISTORY}
        if not metadata["annotations"]:
            del metadata["annotations"]
    # A volume whose claim has another UID is released, and may then be deleted.
    claim = dig(exported, "spec", "claimRef")
    if exported["kind"] == "PersistentVolume" and isinstance(claim, dict):
        exported["spec"]["claimRef"] = {k: v for k, v in claim.items() if k not in SET_BY_SERVER}
    # The server labels a Job and its pods with the Job's UID, and selects by that.
    selected = dig(exported, "spec", "selector", "matchLabels")
    if isinstance(selected, dict) and metadata["uid"] in selected.values():
        del exported["spec"]["selector"]
    for labels in (metadata.get("labels"), dig(exported, "spec", "template", "metadata", "labels")):
        if isinstance(labels, dict):
            for key in [key for key, text in labels.items() if text == metadata["uid"]]:
                del labels[key]


def _leave_ca_bundles(body: Json) -> None:
    """The manifest asks for an injector, so even a bundle that is not empty is a placeholder."""
    holders = [webhook.get("clientConfig") for webhook in mappings(body, "webhooks")]
    for holder in (*holders, dig(body, "spec", "conversion", "webhook", "clientConfig"), body.get("spec")):
        if isinstance(holder, dict):
            holder.pop("caBundle", None)


def _secret(body: Json) -> None:
    """The server moves stringData to data, where a key that a later release drops would stay."""
    for key, text in body.pop("stringData", {}).items():
        body.setdefault("data", {})[key] = base64.b64encode(text.encode()).decode()


def _config_map(body: Json) -> None:
    if body.get("data") == {}:
        del body["data"]


def _crd(body: Json) -> None:
    """The server does not establish a CRD whose bundle is a blank line."""
    config = dig(body, "spec", "conversion", "webhook", "clientConfig")
    if dig(config, "caBundle") == BLANK_LINE:
        config["caBundle"] = ""


def _cluster_role(body: Json) -> None:
    """The rules of an aggregated role belong to the controller that fills them."""
    if body.get("aggregationRule"):
        body.pop("rules", None)


def _security_context_constraints(body: Json) -> None:
    """The schema requires these, and releases rely on a Go client to send their zero values."""
    for key in (
        "HostDirVolumePlugin",
        "HostIPC",
        "HostNetwork",
        "HostPID",
        "HostPorts",
        "PrivilegedContainer",
    ):
        body.setdefault(f"allow{key}", False)
    body.setdefault("readOnlyRootFilesystem", False)
    for key in (
        "allowedCapabilities",
        "defaultAddCapabilities",
        "requiredDropCapabilities",
        "priority",
        "volumes",
    ):
        body.setdefault(key, None)


_RULES: dict[Kind, Callable[[Json], None]] = {
    SECRET: _secret,
    CONFIG_MAP: _config_map,
    CRD: _crd,
    CLUSTER_ROLE: _cluster_role,
    Kind("security.openshift.io", "SecurityContextConstraints"): _security_context_constraints,
}

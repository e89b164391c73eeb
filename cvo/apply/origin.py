"""Tells whether Helm or kubectl installed an object, so that a release may count it as its own. Pure.

In doubt it did not: the only cost is that the object is never pruned.
"""

import re
from typing import NamedTuple

from cvo.apply.deploy_tools import FILLERS, HELM, HELM_RELEASE, KUBECTL, TRACKED_BY, deploy_tool
from cvo.apply.made_up import RENDERED_FROM
from cvo.apply.managed_fields import (
    IGNORER,
    KEEPER,
    entries_of,
    has_typed_keys,
    held_by,
    is_remnant,
    was_applied,
)
from cvo.objects import GIVEN_NAMESPACES, Identity, Json, dig, mappings

_HELM_NAMESPACE = "meta.helm.sh/release-namespace"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_APPLY_SET = "applyset.kubernetes.io/part-of"
_NOTES = (HELM_RELEASE, _HELM_NAMESPACE, _LAST_APPLIED, "app.kubernetes.io/managed-by", RENDERED_FROM)

# As `Identity.ref` writes them.
_MADE_BY_KUBERNETES = re.compile(
    r"serviceaccount/.*/default | configmap/.*/(kube-root-ca|openshift-service-ca)\.crt"
    r"| (service|endpoints|endpointslice)/default/kubernetes | priorityclass/system-.* | (node|csinode)/.*"
    r"| configmap/kube-system/(extension-apiserver-authentication|kube-apiserver-.*)"
    rf"| namespace/({'|'.join(GIVEN_NAMESPACES)})",
    re.VERBOSE,
)
# Some installers run kubectl themselves, and leave no other sign.
_MADE_BY_INSTALLERS = re.compile(
    r"(\w+/kube-(system|public)/|clusterrole(binding)?/(system:)?)"
    r"(coredns|kube-dns|kube-proxy|kubeadm|kubelet-config|cluster-info|konnectivity|kindnet|aws-auth|aws-node)"
    r"([-:][^/]*)?"
)
_INSTALLER_MARKS = (
    "addon.kops.k8s.io/name",
    "addonmanager.kubernetes.io/mode",
    "apf.kubernetes.io/autoupdate-spec",
    "components.gke.io/component-name",
    "eks.amazonaws.com/component",
    "kube-aggregator.kubernetes.io/automanaged",
    "kubernetes.azure.com/managedby",
    "kubernetes.io/bootstrapping",
    "objectset.rio.cattle.io/hash",
)
_INSTALLERS = ("kubeadm", "eks")


class Origin(NamedTuple):
    tool: str
    helm_release: str = ""
    """`NAMESPACE/NAME`, if the object names one."""


def origin_of(live: Json, body: Json, manager: str) -> Origin | None:
    """`body` is the manifest that is about to be applied over `live`."""
    writers = [e for e in entries_of(live) if e.get("manager") and not e.get("subresource")]
    # As an update, kubectl's plain name is a hand edit, such as `rollout undo`.
    writers = [e for e in writers if (e["manager"], e.get("operation")) != ("kubectl", "Update")]
    tools = {deploy_tool(entry["manager"]) for entry in writers if not is_remnant(entry)} - {None}
    if was_applied(live, manager):
        tools.discard(KUBECTL)  # That is a person's later edit.
        tools |= _half_taken(live, body, manager)
    elif _is_only_a_name(live):
        tools = {KUBECTL}
    if not tools or tools - {HELM, KUBECTL} or _belongs_to_another(live, body, writers):
        return None
    name, namespace = (dig(live, "metadata", "annotations", key) for key in (HELM_RELEASE, _HELM_NAMESPACE))
    if HELM in tools:
        return Origin(HELM, f"{namespace}/{name}" if name and namespace else "")
    # kubectl applies over any object, so it may only have patched this one.
    if _MADE_BY_INSTALLERS.fullmatch(Identity.of(live).ref) or _was_there_before(live, writers, manager):
        return None
    return None if has_typed_keys(live, body) else Origin(KUBECTL)


def without_notes(before: Json, after: Json) -> tuple[Json, Json]:
    """Less the notes that a tool keeps on each object, where they come or go with a change of tools."""

    def plain(obj: Json, other: Json) -> Json:
        metadata = dict(obj["metadata"])
        for section in ("annotations", "labels"):
            shared = dig(other, "metadata", section) or {}
            entries = (metadata.get(section) or {}).items()
            metadata[section] = {key: text for key, text in entries if key in shared or key not in _NOTES}
        return obj | {"metadata": metadata}

    return plain(before, after), plain(after, before)


def _is_only_a_name(live: Json) -> bool:
    """Many a ServiceAccount has no field, and so no manager. Other tools would have labelled it."""
    has_fields = entries_of(live) or _marks(live) or live.keys() - {"apiVersion", "kind", "metadata"}
    return not has_fields and Identity.of(live).namespace != "kube-system"


def _half_taken(live: Json, body: Json, manager: str) -> set[str]:
    """An earlier run took the tool's fields, and then could not apply the manifest."""
    ours = held_by(live, manager)
    return {
        tool
        for key, tool in ((HELM_RELEASE, HELM), (_LAST_APPLIED, KUBECTL))
        if ("f:metadata", "f:annotations", f"f:{key}") in ours and key not in _marks(body)
    }


def _belongs_to_another(live: Json, body: Json, writers: list[Json]) -> bool:
    marks, owners = _marks(live), mappings(live, "metadata", "ownerReferences")
    return bool(
        _MADE_BY_KUBERNETES.fullmatch(Identity.of(live).ref)
        or marks.intersection(_INSTALLER_MARKS)
        or any(entry["manager"] in _INSTALLERS for entry in writers)
        or (marks - _marks(body)) & (TRACKED_BY.keys() - {HELM_RELEASE, _APPLY_SET})
        or any(owner.get("controller") for owner in owners)
    )


def _was_there_before(live: Json, writers: list[Json], manager: str) -> bool:
    """Someone else's entry is as old as the object, and kubectl's is not."""
    created = live["metadata"].get("creationTimestamp")
    first = {entry["manager"] for entry in writers if entry.get("time") == created}
    return bool(first - {manager, KEEPER, IGNORER, *FILLERS}) and not any(map(deploy_tool, first))


def _marks(obj: Json) -> set[str]:
    return {key for section in ("annotations", "labels") for key in dig(obj, "metadata", section) or ()}

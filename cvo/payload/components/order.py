"""Puts a component's manifests in order, so that they need no numbering. Pure."""

from collections.abc import Sequence
from enum import IntEnum, auto

from cvo.objects import CLUSTER_OPERATOR, CRD, JOB, NAMESPACE, WEBHOOK_CONFIGURATIONS, Kind
from cvo.payload import hooks, webhooks
from cvo.payload.kinds import Definition, is_built_in
from cvo.payload.manifests import Manifest

# What limits or admits a pod, then what it uses, and then what runs it. Kinds not listed come before pods.
_KINDS = (
    "PriorityClass NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy PodDisruptionBudget "
    "ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim "
    "CustomResourceDefinition ClusterRole ClusterRoleBinding Role RoleBinding Service * "
    "DaemonSet Pod ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet CronJob "
    "Ingress APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration "
    "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding "
    "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding "
    # A Job may put a certificate into a webhook's configuration.
    "Job"
)
_RANKS = {name: rank for rank, name in enumerate(_KINDS.split())}


class _Step(IntEnum):
    NAMESPACES = auto()
    DEFINITIONS = auto()
    PRE_HOOKS = auto()
    BUILT_IN = auto()
    CUSTOM = auto()
    """The component's webhook may need one of these, such as a Certificate."""
    ADMITTED = auto()
    """Custom resources that pass through the component's own webhooks."""
    OPERATORS = auto()
    POST_HOOKS = auto()


def in_order(manifests: Sequence[Manifest]) -> list[Manifest]:
    """What ties stays as it is written."""
    configurations = [m.body() for m in manifests if m.identity.type in WEBHOOK_CONFIGURATIONS]
    groups = {m.identity.group for m in manifests if not is_built_in(m.identity.type)}
    own: set[Kind] = {
        Definition.of(m.body()).kind
        for m in manifests
        if configurations and m.identity.type == CRD and not m.deletes
        if m.identity.name.partition(".")[2] in groups
    }

    def key(manifest: Manifest) -> tuple[_Step, int, int, str]:
        kind = manifest.identity.type
        rank = _RANKS.get(kind.name, _RANKS["*"]) if is_built_in(kind) else _RANKS[JOB.name] - 1
        if hook := manifest.hook:
            step = _Step.POST_HOOKS if hook.post else _Step.PRE_HOOKS
            return step, hooks.weight(manifest.annotations), rank, manifest.identity.name
        if kind == NAMESPACE:
            return _Step.NAMESPACES, 0, 0, ""
        if kind == CRD and (manifest.file.first or hooks.HOOK in manifest.annotations):
            return _Step.DEFINITIONS, 0, 0, ""
        if is_built_in(kind):
            return _Step.BUILT_IN, 0, rank, ""
        if kind == CLUSTER_OPERATOR:
            return _Step.OPERATORS, 0, 0, ""
        by_kind = kind.name if manifest.file.chart else ""  # As Helm does.
        is_admitted = any(webhooks.admitting(each, kind, own=kind in own) for each in configurations)
        return _Step.ADMITTED if is_admitted else _Step.CUSTOM, 0, 0, by_kind

    return sorted(manifests, key=key)

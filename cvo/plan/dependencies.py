"""What a manifest cannot do without: its namespace, its CRD, and the objects that its pods use."""

from collections.abc import Iterator
from typing import NamedTuple

from cvo.objects import (
    CLUSTER_OPERATOR,
    CONFIG_MAP,
    GIVEN_NAMESPACES,
    NAMESPACE,
    FieldPath,
    Identity,
    Json,
    Kind,
)
from cvo.payload.kinds import is_built_in, is_built_in_and_namespaced
from cvo.payload.pod_references import PodReference, references
from cvo.payload.task import Task
from cvo.plan.model import Plan

SERVICE_ACCOUNT = Kind("", "ServiceAccount")

CA_INJECTORS = {
    "config.openshift.io/inject-trusted-cabundle": "network",
    "service.beta.openshift.io/inject-cabundle": "service-ca",
    "service.alpha.openshift.io/inject-cabundle": "service-ca",
}
"""Each label or annotation that asks for a CA bundle, and the ClusterOperator that fills it in."""

# cvo sees to the CRDs of these before the first manifest.
GIVEN_KINDS = (CLUSTER_OPERATOR, Kind("config.openshift.io", "ClusterVersion"))
# Kubernetes creates these in every namespace.
_GIVEN_IN_A_NAMESPACE = ((SERVICE_ACCOUNT, "default"), (CONFIG_MAP, "kube-root-ca.crt"))


class Dependency(NamedTuple):
    task: Task
    field: FieldPath
    needed: Identity


def is_namespaced(plan: Plan, kind: Kind) -> bool | None:
    """None where only the cluster can say."""
    if kind in plan.crds and (definition := plan.crds[kind].defines):
        return definition.namespaced
    if is_built_in(kind) or kind in GIVEN_KINDS:
        return is_built_in_and_namespaced(kind)
    return None


def on_namespaces(plan: Plan) -> Iterator[Dependency]:
    for task in plan.applied:
        # A namespace on a kind that has none is ignored.
        if task.namespace not in ("", *GIVEN_NAMESPACES) and is_namespaced(plan, task.type) is not False:
            yield Dependency(task, ("metadata", "namespace"), Identity(*NAMESPACE, "", task.namespace))


def of_pod(task: Task, at: FieldPath, spec: Json) -> Iterator[Dependency]:
    """Each ServiceAccount, ConfigMap and Secret without which the pod cannot start, once."""
    seen = set(_GIVEN_IN_A_NAMESPACE)
    for kind, name, field, optional in (*_account(at, spec), *references(at, spec)):
        if not optional and (kind, name) not in seen:
            seen.add((kind, name))
            yield Dependency(task, field, Identity(*kind, task.namespace, name))


def _account(at: FieldPath, spec: Json) -> Iterator[PodReference]:
    key = "serviceAccountName" if spec.get("serviceAccountName") else "serviceAccount"
    if (name := spec.get(key)) and isinstance(name, str):
        yield PodReference(SERVICE_ACCOUNT, name, (*at, key), optional=False)

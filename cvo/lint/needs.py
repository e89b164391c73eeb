"""Lists the objects that each manifest cannot do without."""

from collections.abc import Iterator
from dataclasses import dataclass

from cvo.lint.context import LintContext
from cvo.objects import (
    CONFIG_MAP,
    NAMESPACE,
    FieldPath,
    Identity,
    Json,
    Kind,
)
from cvo.payload.kinds import is_built_in, is_built_in_and_namespaced
from cvo.payload.pod_references import PodReference, references
from cvo.payload.task import Task

SERVICE_ACCOUNT = Kind("", "ServiceAccount")

# Kubernetes makes these, or cvo does before the first manifest.
_GIVEN_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease", "openshift-cluster-version")
_GIVEN_IN_A_NAMESPACE = ((SERVICE_ACCOUNT, "default"), (CONFIG_MAP, "kube-root-ca.crt"))
GIVEN_KINDS = (Kind("config.openshift.io", "ClusterOperator"), Kind("config.openshift.io", "ClusterVersion"))


@dataclass(frozen=True, slots=True)
class Need:
    task: Task
    field: FieldPath
    needed: Identity


def namespaces(subject: LintContext) -> Iterator[Need]:
    for task in subject.applied:
        identity = task.identity
        if identity.namespace not in ("", *_GIVEN_NAMESPACES) and _is_namespaced(subject, identity.type):
            yield Need(task, ("metadata", "namespace"), Identity(*NAMESPACE, "", identity.namespace))


def _is_namespaced(subject: LintContext, kind: Kind) -> bool:
    """A namespace on a kind that has none is ignored."""
    if kind in subject.plan.crds and (definition := subject.plan.crds[kind].defines):
        return definition.namespaced
    return is_built_in_and_namespaced(kind) if is_built_in(kind) else kind not in GIVEN_KINDS


def of_pods(subject: LintContext) -> Iterator[Need]:
    """Each ServiceAccount, ConfigMap and Secret without which a pod cannot start, once a task."""
    for task, (at, spec) in subject.pods.items():
        seen = set(_GIVEN_IN_A_NAMESPACE)
        for kind, name, field, optional in (*_account(at, spec), *references(at, spec)):
            if not optional and (kind, name) not in seen:
                seen.add((kind, name))
                yield Need(task, field, Identity(*kind, task.namespace, name))


def _account(at: FieldPath, spec: Json) -> Iterator[PodReference]:
    key = "serviceAccountName" if spec.get("serviceAccountName") else "serviceAccount"
    if (name := spec.get(key)) and isinstance(name, str):
        yield PodReference(SERVICE_ACCOUNT, name, (*at, key), optional=False)

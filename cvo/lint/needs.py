"""Lists the objects that each manifest cannot do without."""

from collections.abc import Iterator
from dataclasses import dataclass

from cvo.lint.fields import FieldPath, containers, entries
from cvo.lint.subject import Subject
from cvo.objects import CONFIG_MAP, NAMESPACE, SECRET, Identity, Json, Kind, dig
from cvo.payload.contents import Task
from cvo.payload.kinds import is_built_in, is_built_in_and_namespaced

SERVICE_ACCOUNT = Kind("", "ServiceAccount")

# Kubernetes makes these, or cvo does before the first manifest.
_GIVEN_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease", "openshift-cluster-version")
_GIVEN_IN_A_NAMESPACE = ((SERVICE_ACCOUNT, "default"), (CONFIG_MAP, "kube-root-ca.crt"))
GIVEN_KINDS = (Kind("config.openshift.io", "ClusterOperator"), Kind("config.openshift.io", "ClusterVersion"))

_Reference = tuple[Kind, FieldPath, object]


@dataclass(frozen=True, slots=True)
class Need:
    task: Task
    field: FieldPath
    needed: Identity


def namespaces(subject: Subject) -> Iterator[Need]:
    for task in subject.applied:
        identity = task.manifest.identity
        if identity.namespace not in ("", *_GIVEN_NAMESPACES) and _is_namespaced(subject, identity.type):
            yield Need(task, ("metadata", "namespace"), Identity(*NAMESPACE, "", identity.namespace))


def _is_namespaced(subject: Subject, kind: Kind) -> bool:
    """A namespace on a kind that has none is ignored."""
    if defined := subject.payload.definitions.get(kind):
        return defined[1].namespaced
    return is_built_in_and_namespaced(kind) if is_built_in(kind) else kind not in GIVEN_KINDS


def of_pods(subject: Subject) -> Iterator[Need]:
    """Each ServiceAccount, ConfigMap and Secret without which a pod cannot start, once a task."""
    for task, (at, spec) in subject.pods.items():
        seen = set(_GIVEN_IN_A_NAMESPACE)
        for kind, field, name in _references(at, spec):
            if name and isinstance(name, str) and (kind, name) not in seen:
                seen.add((kind, name))
                yield Need(task, field, Identity(*kind, task.manifest.identity.namespace, name))


def _references(at: FieldPath, spec: Json) -> Iterator[_Reference]:
    key = "serviceAccountName" if spec.get("serviceAccountName") else "serviceAccount"
    yield SERVICE_ACCOUNT, (*at, key), spec.get(key)
    # The kubelet sets up only the volumes that a container uses.
    used = [
        mount.get("name")
        for _, container in containers(at, spec)
        for _, mount in entries((), container, "volumeMounts")
    ]
    for place, volume in entries(at, spec, "volumes"):
        if volume.get("name") in used:
            yield from _required(place, volume, "configMap", "secret", "secretName")
            for inner, source in entries(place, volume, "projected", "sources"):
                yield from _required(inner, source, "configMap", "secret")
    for place, container in containers(at, spec):
        for inner, source in entries(place, container, "envFrom"):
            yield from _required(inner, source, "configMapRef", "secretRef")
        for inner, variable in entries(place, container, "env"):
            yield from _required(
                (*inner, "valueFrom"), variable.get("valueFrom"), "configMapKeyRef", "secretKeyRef"
            )


def _required(
    at: FieldPath, holder: object, config_map: str, secret: str, secret_name: str = "name"
) -> Iterator[_Reference]:
    for kind, key, name in ((CONFIG_MAP, config_map, "name"), (SECRET, secret, secret_name)):
        if dig(holder, key, "optional") is not True:
            yield kind, (*at, key, name), dig(holder, key, name)

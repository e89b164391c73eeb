"""Kubernetes objects as plain dicts: their identity, and reading their nested fields."""

import re
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

Json = dict[str, Any]
FieldPath = tuple[str | int, ...]


class Kind(NamedTuple):
    group: str
    name: str


API_SERVICE = Kind("apiregistration.k8s.io", "APIService")
CLAIM = Kind("", "PersistentVolumeClaim")
CLUSTER_OPERATOR = Kind("config.openshift.io", "ClusterOperator")
CLUSTER_ROLE = Kind("rbac.authorization.k8s.io", "ClusterRole")
CONFIG_MAP = Kind("", "ConfigMap")
CRD = Kind("apiextensions.k8s.io", "CustomResourceDefinition")
DAEMON_SET = Kind("apps", "DaemonSet")
DEPLOYMENT = Kind("apps", "Deployment")
JOB = Kind("batch", "Job")
NAMESPACE = Kind("", "Namespace")
NODE = Kind("", "Node")
POD = Kind("", "Pod")
REPLICA_SET = Kind("apps", "ReplicaSet")
SECRET = Kind("", "Secret")
SERVICE = Kind("", "Service")
STATEFUL_SET = Kind("apps", "StatefulSet")
STORAGE_CLASS = Kind("storage.k8s.io", "StorageClass")
VOLUME = Kind("", "PersistentVolume")
WORKLOADS = frozenset({DEPLOYMENT, DAEMON_SET, STATEFUL_SET})
WEBHOOK_CONFIGURATIONS = frozenset(
    Kind("admissionregistration.k8s.io", f"{verb}WebhookConfiguration") for verb in ("Mutating", "Validating")
)
NAMESPACE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
GIVEN_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease", "openshift-cluster-version")
"""Kubernetes creates these, or cvo does before the first manifest."""
POD_SPECS: dict[Kind, tuple[str, ...]] = {
    **dict.fromkeys((*WORKLOADS, JOB), ("spec", "template", "spec")),
    Kind("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template", "spec"),
}


class Identity(NamedTuple):
    """What names an object, whatever API version it is read at."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Json) -> "Identity":
        metadata = obj["metadata"]
        group = obj["apiVersion"].rpartition("/")[0]
        return cls(group, obj["kind"], metadata.get("namespace") or "", metadata["name"])

    @property
    def type(self) -> Kind:
        return Kind(self.group, self.kind)

    @property
    def place(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def ref(self) -> str:
        """`deployment/NS/NAME`"""
        return f"{self.kind.lower()}/{self.place}"

    def command(self, verb: str) -> str:
        """The kubectl command that does that to the object."""
        kind = f"{self.kind.lower()}.{self.group}" if "." in self.group else self.kind.lower()
        place = ["-n", self.namespace] if self.namespace else []
        return shlex.join(["kubectl", *place, verb, kind, self.name])

    def __str__(self) -> str:
        return f'{self.kind.lower()} "{self.place}"'


def dig(value: Any, *path: str) -> Any:
    """The value at `path`, or None where a step is missing or is not a mapping."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def mappings(value: Any, *path: str) -> list[Json]:
    """The mappings in the list at `path`. Anything of another shape counts as absent."""
    items = dig(value, *path)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def entries(at: FieldPath, holder: Any, *keys: str) -> Iterator[tuple[FieldPath, Json]]:
    """The mappings in a list under `holder`, which is at `at`, each with its own path."""
    items = dig(holder, *keys)
    for index, item in enumerate(items if isinstance(items, list) else ()):
        if isinstance(item, dict):
            yield (*at, *keys, index), item


def containers(at: FieldPath, spec: Json) -> Iterator[tuple[FieldPath, Json]]:
    for key in ("initContainers", "containers"):
        yield from entries(at, spec, key)


def condition(obj: Json | None, name: str) -> Json:
    """The status condition of that type, or an empty dict."""
    return next((c for c in mappings(obj, "status", "conditions") if c.get("type") == name), {})


def holds(obj: Json | None, name: str) -> bool:
    return condition(obj, name).get("status") == "True"


def owner_uids(obj: Json) -> set[str]:
    return {str(owner.get("uid")) for owner in mappings(obj, "metadata", "ownerReferences")}


def is_terminating(obj: Json | None) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def explanation(found: Json) -> str:
    """`Reason: message` of a condition or a container state."""
    return ": ".join(str(found[key]) for key in ("reason", "message") if found.get(key))


def versions_of(operator: Json | None) -> list[tuple[str, str]]:
    """The name and version pairs of a ClusterOperator."""
    return [
        (entry.get("name", ""), entry.get("version", ""))
        for entry in mappings(operator, "status", "versions")
    ]

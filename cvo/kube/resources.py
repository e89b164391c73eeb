"""The API resources that cvo knows by heart, and the URL of any resource."""

from typing import NamedTuple
from urllib.parse import quote

from cvo.objects import Json, Kind


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool
    has_status: bool = True

    @property
    def type(self) -> Kind:
        return Kind(self.api_version.rpartition("/")[0], self.kind)

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        scope = ("namespaces", namespace) if self.namespaced and namespace else ()
        steps = (quote(step, safe=":") for step in (*scope, self.plural, name, subresource) if step)
        return "/".join((version_path(self.api_version), *steps))

    def key(self, name: str, namespace: str) -> tuple[str, str]:
        """An object's namespace, if this kind has one, and its name."""
        return namespace if self.namespaced else "", name

    def path_of(self, obj: Json, subresource: str = "") -> str:
        return self.path(obj["metadata"].get("namespace", ""), obj["metadata"]["name"], subresource)

    def new(self, name: str, namespace: str = "", **metadata: Json) -> Json:
        """An object of this kind, with only its metadata."""
        place = {"namespace": namespace} if namespace else {}
        return {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "metadata": {"name": name} | place | metadata,
        }


def version_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


API_SERVERS = Resource("config.openshift.io/v1", "APIServer", "apiservers", False)
CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", True)
CLUSTER_OPERATORS = Resource("config.openshift.io/v1", "ClusterOperator", "clusteroperators", False)
CLUSTER_VERSIONS = Resource("config.openshift.io/v1", "ClusterVersion", "clusterversions", False)
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", True, has_status=False)
CRDS = Resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
DAEMON_SETS = Resource("apps/v1", "DaemonSet", "daemonsets", True)
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", True)
EVENTS = Resource("v1", "Event", "events", True, has_status=False)
FEATURE_GATES = Resource("config.openshift.io/v1", "FeatureGate", "featuregates", False)
INFRASTRUCTURES = Resource("config.openshift.io/v1", "Infrastructure", "infrastructures", False)
JOBS = Resource("batch/v1", "Job", "jobs", True)
LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases", True, has_status=False)
NAMESPACES = Resource("v1", "Namespace", "namespaces", False)
NODES = Resource("v1", "Node", "nodes", False)
PODS = Resource("v1", "Pod", "pods", True)
PROXIES = Resource("config.openshift.io/v1", "Proxy", "proxies", False)
SECRETS = Resource("v1", "Secret", "secrets", True, has_status=False)
SERVICES = Resource("v1", "Service", "services", True)
SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts", True, has_status=False)
STATEFUL_SETS = Resource("apps/v1", "StatefulSet", "statefulsets", True)
STORAGE_CLASSES = Resource("storage.k8s.io/v1", "StorageClass", "storageclasses", False, has_status=False)
VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes", False)

WORKLOAD_RESOURCES = {resource.type: resource for resource in (DEPLOYMENTS, DAEMON_SETS, STATEFUL_SETS)}

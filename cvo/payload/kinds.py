"""What is known of kinds without a cluster: Kubernetes's own, and those that a CRD defines."""

from typing import NamedTuple

from cvo.objects import Json, Kind, mappings

# Each group that kube-apiserver serves itself, with its kinds that have no namespace.
_CLUSTER_SCOPED = {
    "": "ComponentStatus Namespace Node PersistentVolume",
    "admissionregistration.k8s.io": "*",
    "apiextensions.k8s.io": "*",
    "apiregistration.k8s.io": "*",
    "apps": "",
    "authentication.k8s.io": "*",
    "authorization.k8s.io": "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
    "autoscaling": "",
    "batch": "",
    "certificates.k8s.io": "CertificateSigningRequest ClusterTrustBundle",
    "coordination.k8s.io": "",
    "discovery.k8s.io": "",
    "events.k8s.io": "",
    "extensions": "PodSecurityPolicy",
    "flowcontrol.apiserver.k8s.io": "*",
    "internal.apiserver.k8s.io": "*",
    "networking.k8s.io": "IPAddress IngressClass ServiceCIDR",
    "node.k8s.io": "*",
    "policy": "PodSecurityPolicy",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding",
    "resource.k8s.io": "DeviceClass DeviceTaintRule ResourceSlice",
    "scheduling.k8s.io": "PriorityClass",
    "storage.k8s.io": "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    "storagemigration.k8s.io": "*",
}


def is_built_in(kind: Kind) -> bool:
    # A CRD's group must hold a dot.
    return kind.group in _CLUSTER_SCOPED or "." not in kind.group


def is_built_in_and_namespaced(kind: Kind) -> bool:
    exceptions = _CLUSTER_SCOPED.get(kind.group, "*")
    return exceptions != "*" and kind.name not in exceptions.split()


class Definition(NamedTuple):
    """What a CustomResourceDefinition defines."""

    kind: Kind
    plural: str
    namespaced: bool
    versions: tuple[str, ...]

    @classmethod
    def of(cls, crd: Json) -> "Definition":
        spec = crd["spec"]
        served = tuple(str(entry.get("name")) for entry in mappings(spec, "versions") if entry.get("served"))
        names = spec["names"]
        return cls(
            Kind(spec["group"], names["kind"]), names["plural"], spec.get("scope") != "Cluster", served
        )

"""What each version of Kubernetes serves by default, since Helm alone knows no kinds and forgets no beta."""

# Each line has an API, the minor versions that serve it, and its kinds. It is exact from 1.25 on.
_SERVED = """
v1 0- Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume
v1 0- PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount
admissionregistration.k8s.io/v1 16- MutatingWebhookConfiguration ValidatingWebhookConfiguration
admissionregistration.k8s.io/v1 30- ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding
admissionregistration.k8s.io/v1 36- MutatingAdmissionPolicy MutatingAdmissionPolicyBinding
apiextensions.k8s.io/v1 16- CustomResourceDefinition
apiregistration.k8s.io/v1 10- APIService
apps/v1 9- ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet
authentication.k8s.io/v1 6- TokenReview
authentication.k8s.io/v1 28- SelfSubjectReview
authorization.k8s.io/v1 6- LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview
authorization.k8s.io/v1 6- SubjectAccessReview
autoscaling/v1 2- HorizontalPodAutoscaler
autoscaling/v2 23- HorizontalPodAutoscaler
autoscaling/v2beta2 12-25 HorizontalPodAutoscaler
batch/v1 2- Job
batch/v1 21- CronJob
batch/v1beta1 8-24 CronJob
certificates.k8s.io/v1 19- CertificateSigningRequest
coordination.k8s.io/v1 14- Lease
discovery.k8s.io/v1 21- EndpointSlice
events.k8s.io/v1 19- Event
flowcontrol.apiserver.k8s.io/v1 29- FlowSchema PriorityLevelConfiguration
flowcontrol.apiserver.k8s.io/v1beta1 20-25 FlowSchema PriorityLevelConfiguration
flowcontrol.apiserver.k8s.io/v1beta2 23-28 FlowSchema PriorityLevelConfiguration
flowcontrol.apiserver.k8s.io/v1beta3 26-31 FlowSchema PriorityLevelConfiguration
networking.k8s.io/v1 7- NetworkPolicy
networking.k8s.io/v1 19- Ingress IngressClass
networking.k8s.io/v1 33- IPAddress ServiceCIDR
node.k8s.io/v1 20- RuntimeClass
policy/v1 21- PodDisruptionBudget
policy/v1beta1 10-24 PodDisruptionBudget PodSecurityPolicy
rbac.authorization.k8s.io/v1 8- ClusterRole ClusterRoleBinding Role RoleBinding
resource.k8s.io/v1 34- DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice
scheduling.k8s.io/v1 14- PriorityClass
storage.k8s.io/v1 18- CSIDriver CSINode StorageClass VolumeAttachment
storage.k8s.io/v1 24- CSIStorageCapacity
storage.k8s.io/v1 34- VolumeAttributesClass
storage.k8s.io/v1beta1 21-26 CSIStorageCapacity
"""


def served_by(minor: int) -> frozenset[str]:
    """Each `GROUP/VERSION` and `GROUP/VERSION/KIND` of Kubernetes 1.`minor`."""
    found: set[str] = set()
    for api, span, *kinds in map(str.split, _SERVED.strip().splitlines()):
        first, _, last = span.partition("-")
        if int(first) <= minor <= int(last or minor):
            found |= {api, *(f"{api}/{kind}" for kind in kinds)}
    return frozenset(found)

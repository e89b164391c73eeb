"""Tells the field managers that write whole manifests from those that edit an object. Pure."""

HELM, KUBECTL = "Helm", "kubectl"
# kubectl's other managers, such as kubectl-edit and kubectl-patch, are hand edits.
_TOOLS = {
    "kubectl": "kubectl",  # `apply --server-side`, and `rollout undo`
    "kubectl-client-side-apply": "kubectl",
    "kubectl-create": "kubectl",
    "kubectl-last-applied": "kubectl",
    "kubectl-replace": "kubectl",
    "helm": "Helm",
    "helm-controller": "Flux",
    "kustomize-controller": "Flux",
    "argocd-application-controller": "Argo CD",
    "argocd-controller": "Argo CD",
    "kapp": "kapp",
    "HashiCorp": "Terraform",  # The provider's typed resources, such as kubernetes_deployment
    "Terraform": "Terraform",
    "terraform-provider-helm": "Terraform",
    "pulumi-kubernetes": "Pulumi",
    "pulumi-resource-kubernetes": "Pulumi",
    "cluster-version-operator": "OpenShift's cluster-version-operator",
}
HANDED_TO = "cvo-handed-to-"
"""With a release's name: has the fields of an object's earlier release, until the new one has applied it."""
# These add a version or an ID to their name.
_PREFIXES = {"terraform-provider-helm_": "Terraform", "pulumi-kubernetes-": "Pulumi", HANDED_TO: "cvo"}
# Programs with which people edit an object. Browsers write as Mozilla, and Lens as node-fetch.
_EDITORS = ("kubectl", "oc", "k9s", "curl", "dashboard", "headlamp", "Mozilla", "node-fetch", "argocd-server")
KEEP_MARKERS = {
    "helm.sh/resource-policy": ("keep",),
    "kustomize.toolkit.fluxcd.io/prune": ("disabled",),
    "argocd.argoproj.io/sync-options": ("prune=false", "delete=false", "prune=confirm", "delete=confirm"),
    "kapp.k14s.io/delete-strategy": ("orphan",),
    "cli-utils.sigs.k8s.io/on-remove": ("keep",),
    "client.lifecycle.config.k8s.io/deletion": ("detach",),
}
"""The labels and annotations, with their values, that ask a deploy tool never to delete an object."""
HELM_RELEASE = "meta.helm.sh/release-name"
TRACKED_BY = {
    HELM_RELEASE: HELM,
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "helm.toolkit.fluxcd.io/name": "Flux",
    "kapp.k14s.io/app": "kapp",
    "config.k8s.io/owning-inventory": "kpt",
    "applyset.kubernetes.io/part-of": "a kubectl ApplySet",
}
"""The labels and annotations by which a tool that keeps a record of its objects finds them."""
FILLERS = ("clusterrole-aggregation-controller", "cert-manager-cainjector")
"""These use server-side apply to fill in an object that is someone else's."""


def deploy_tool(manager: str) -> str | None:
    """The plain name of the deploy tool that writes as `manager`. None for a hand edit or a controller."""
    return _TOOLS.get(manager) or next((v for k, v in _PREFIXES.items() if manager.startswith(k)), None)


def is_controller(manager: str) -> bool:
    """Any manager that is not known as a deploy tool or as a person's editor."""
    return not (deploy_tool(manager) or manager in _EDITORS or manager.startswith("kubectl-"))

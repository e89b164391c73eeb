"""Which objects a release of components takes over."""

import pytest

from cvo.apply.field_sets import field_set
from cvo.apply.origin import Origin, origin_of
from tests.support.manifests import config_map, manifest, secret

FIRST, LATER = "2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z"
MARKS = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "web"}
HELM, KUBECTL = Origin("Helm", "web/shop"), Origin("kubectl")
CLIENT = "kubectl-client-side-apply"


def by(manager, operation="Update", time=FIRST, path=("f:data", "f:a")):
    return {"manager": manager, "operation": operation, "time": time, "fieldsV1": field_set([path])}


def live(*entries, name="c", ns="web", kind="ConfigMap", owners=(), **metadata):
    obj = manifest("v1", kind, name, ns, **metadata)
    obj["metadata"] |= {"creationTimestamp": FIRST, "managedFields": [*entries], "ownerReferences": [*owners]}
    return obj


HALF_TAKEN = by("cvo", "Apply", path=("f:metadata", "f:annotations", "f:meta.helm.sh/release-name"))


@pytest.mark.parametrize(
    ("obj", "origin"),
    [
        (live(by("helm"), annotations=MARKS), HELM),
        (live(by("helm", "Apply", LATER), by("a-controller"), by(CLIENT), annotations=MARKS), HELM),
        (live(by("helm")), Origin("Helm")),
        (live(by("helm"), name="coredns", ns="kube-system", annotations=MARKS), HELM),
        (live(HALF_TAKEN, annotations=MARKS), HELM),
        (live(by(CLIENT), name="metrics-server", ns="kube-system"), KUBECTL),
        (live(by("kubectl", "Apply"), by("a-controller")), KUBECTL),
        (live(by("kubectl-create", time=LATER), by("cert-manager-cainjector", "Apply")), KUBECTL),
        (live(kind="ServiceAccount"), KUBECTL),
        (live(kind="ServiceAccount", ns="kube-system"), None),
        (live(by("kubectl-edit")), None),
        (live(by("kubectl")), None),
        (live(by("cvo", "Apply"), by(CLIENT)), None),
        (live(by("a-controller"), by(CLIENT, time=LATER)), None),
        (live(by(CLIENT), owners=[{"controller": True}]), None),
        (live(by("helm-controller"), annotations=MARKS), None),
        (live(by(CLIENT), by("argocd-controller")), None),
        (live(by(CLIENT), labels={"kustomize.toolkit.fluxcd.io/name": "apps"}), None),
        (live(by("helm"), kind="ServiceAccount", name="default", annotations=MARKS), None),
        (live(by(CLIENT), name="coredns", ns="kube-system"), None),
        (live(by("kubectl-create"), kind="ClusterRole", name="kindnet", ns=None), None),
        (live(by(CLIENT), by("kubeadm")), None),
        (live(by(CLIENT), labels={"addonmanager.kubernetes.io/mode": "EnsureExists"}), None),
        (live(by(CLIENT), labels={"kubernetes.io/bootstrapping": "rbac-defaults"}), None),
    ],
)
def test_only_what_helm_or_kubectl_installed_is_taken_over(obj, origin):
    assert origin_of(obj, config_map("c"), "cvo") == origin


@pytest.mark.parametrize(
    ("data", "origin"), [({"a": "eQ=="}, KUBECTL), ({"a": ""}, None), ({"b": "eQ=="}, None)]
)
def test_a_secret_whose_values_exist_nowhere_else_is_not_taken_over(data, origin):
    typed = live(by("kubectl-create"), kind="Secret", data={"a": "eA=="})
    assert origin_of(typed, secret("c", "web", data=data), "cvo") == origin

"""What a spec refers to, and what a message names."""

import pytest

from cvo.explain.walk.message_names import mentions
from cvo.explain.walk.spec_references import only_references, spec_references
from tests.support.manifests import manifest


@pytest.mark.parametrize(
    ("spec", "targets"),
    [
        (
            {"issuerRef": {"name": "ca", "kind": "ClusterIssuer"}},
            [("example.com", "ClusterIssuer", "shop", "ca")],
        ),
        ({"issuerRef": {"name": "ca"}}, [("example.com", "Issuer", "shop", "ca")]),
        ({"a": [{"tokenSecretKeyRef": {"name": "s", "key": "private"}}]}, [("", "Secret", "shop", "s")]),
        (
            {"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "d", "namespace": "n"}},
            [("apps", "Deployment", "n", "d")],
        ),
        (
            {"storage": {"storageClass": "fast", "size": "private"}},
            [("storage.k8s.io", "StorageClass", "shop", "fast")],
        ),
        ({"gatewayClassName": "edge"}, [("example.com", "GatewayClass", "shop", "edge")]),
        ({"userName": "private", "password": "private", "pin": 1234}, []),
        ({"secretRef": {"name": "../../private"}, "claimName": 3, "ref": {"name": "private"}}, []),
        ("private", []),
    ],
)
def test_references_are_found_and_nothing_else_of_a_spec_is_kept(spec, targets):
    obj = manifest("example.com/v1", "Thing", "one", "shop", spec=spec)
    kept = only_references(obj)
    for each in (obj, obj | {"spec": kept}):
        assert [reference.target for reference in spec_references(each)] == targets
    assert "private" not in str(kept)
    assert "1234" not in str(kept)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('secrets "login" not found', [("secret/shop/login", True)]),
        ('storageclass.storage.k8s.io "fast" not found', [("storageclass/shop/fast", True)]),
        ('DaemonSet "/net/agent" is not available', [("daemonset/net/agent", False)]),
        (
            "waiting for deployment/web and pod db-0",
            [("deployment/shop/web", False), ("pod/shop/db-0", False)],
        ),
        ("Issuing certificate as Secret does not exist", []),
    ],
)
def test_names_in_a_message(text, named):
    assert [(each.target.ref, each.says_absent) for each in mentions(text, "shop")] == named

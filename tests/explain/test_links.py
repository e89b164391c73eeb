"""What a spec refers to, and what a message names."""

import random

import pytest

from cvo.explain.detector_context import Analysis
from cvo.explain.run_detectors import diagnose
from cvo.explain.snapshot import Snapshot
from cvo.explain.strip_objects import trim
from cvo.explain.walk.message_names import mentions
from cvo.explain.walk.spec_references import only_references, spec_references
from cvo.objects import Identity
from cvo.redact import Redactor
from cvo.times import now
from tests.support.manifests import manifest, operator
from tests.support.shapes import anything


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


def test_related_objects_of_any_shape_get_a_plain_answer():
    lots, codes = random.Random(3), set()
    version = {
        "status": {"desired": {"version": "1.0.0"}, "history": [{"state": "Partial", "version": "1.0.0"}]}
    }
    degraded = {
        "conditions": [{"type": "Degraded", "status": "True"}],
        "relatedObjects": [{"resource": "things"}],
    }
    gate = operator("app", "") | {"status": degraded}
    for _ in range(1500):
        thing = manifest("example.com/v1", "Thing", "one", "shop", spec=anything(lots), status=anything(lots))
        objects, related = [gate, trim(thing, Redactor())], {"app": [Identity.of(thing)]}
        (finding,) = diagnose(Analysis(Snapshot(now(), "test", version, objects=objects, related=related)))
        codes.add(finding.code)
    assert codes == {"OperatorUnhealthy", "RelatedObjectUnhealthy"}

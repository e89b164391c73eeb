"""Which object a request in the audit log deletes."""

import pytest

from cvo.objects import Identity
from cvo.testing.general.requests import Request


@pytest.mark.parametrize(
    ("kind", "resource", "deletes"),
    [
        ("Service", "services", True),
        ("Service", "serviceaccounts", False),
        ("NetworkPolicy", "networkpolicies.networking.k8s.io", True),
        ("Role", "rolebindings.rbac.authorization.k8s.io", False),
    ],
)
def test_a_kind_is_not_taken_for_one_whose_name_begins_alike(kind, resource, deletes):
    request = Request(0, "deployment/a/b", "pod", "delete", resource, namespace="shop", name="web")
    assert request.deletes(Identity("", kind, "shop", "web")) == deletes

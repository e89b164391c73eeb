"""The decisions about ownership that need no cluster."""

import asyncio
import itertools

import pytest

from cvo.apply.conflicts import fewest
from cvo.apply.deploy_tools import deploy_tool, is_controller
from cvo.apply.field_sets import field_set, paths_in
from cvo.apply.filled_values import leave_filled
from cvo.apply.managed_fields import leftovers
from cvo.apply.request_body import normalize
from cvo.kube.resources import Resource
from tests.support.manifests import manifest, widget


def owned(spec, fields, **entry):
    live = widget("example.com", "a", spec)
    live["metadata"]["managedFields"] = [{"operation": "Update", "fieldsV1": fields} | entry]
    return live


@pytest.mark.parametrize(
    ("manager", "tool", "controller"),
    [
        ("helm", "Helm", False),
        ("kubectl-create", "kubectl", False),
        ("pulumi-kubernetes-1a2b3c4d", "Pulumi", False),
        ("HashiCorp", "Terraform", False),
        ("kubectl-edit", None, False),
        ("k9s", None, False),
        ("helm-operator", None, True),
        ("kube-controller-manager", None, True),
    ],
)
def test_a_manager_is_a_deploy_tool_a_person_or_a_controller(manager, tool, controller):
    assert (deploy_tool(manager), is_controller(manager)) == (tool, controller)


def test_a_field_set_survives_being_split_into_paths():
    fields = {"f:a": {".": {}, "f:b": {}}, "f:l": {'k:{"name":"x"}': {".": {}, "f:name": {}}}}
    assert field_set(paths_in(fields)) == fields


@pytest.mark.parametrize(
    ("entry", "fields", "found"),
    [
        ({"manager": "helm"}, {"f:spec": {"f:a": {}, "f:old": {"f:x": {}}}}, [("f:spec", "f:old")]),
        ({"manager": "helm-controller"}, {"f:metadata": {"f:finalizers": {'v:"x"': {}}}}, []),
        ({"manager": "argocd-application-controller"}, {"f:status": {"f:health": {}}}, []),
        ({"manager": "kubectl"}, {"f:spec": {"f:unschedulable": {}}}, []),
        ({"manager": "kubectl", "operation": "Apply"}, {"f:spec": {"f:later": {}}}, []),
        ({"manager": "helm", "subresource": "scale"}, {"f:spec": {"f:replicas": {}}}, []),
    ],
)
def test_only_what_a_tool_deployed_is_left_over(entry, fields, found):
    assert (
        leftovers(owned({}, fields, **entry), widget("example.com", "a", {"a": 1}), is_adopted=True) == found
    )


@pytest.mark.parametrize(
    ("manager", "wanted", "found", "sent"),
    [
        ("operator", None, "x", {}),
        ("operator", 0, 1, {"v": 0}),
        ("operator", False, True, {"v": False}),
        ("operator", [""], ["x"], {"v": [""]}),
        ("operator", [{}], [{"a": 1}], {"v": [{}]}),
        ("operator", [{"t": ""}, {"t": ""}], [{"t": "1"}, {"t": "2"}], {"v": [{"t": "1"}, {"t": "2"}]}),
        ("operator", [{"url": "new", "t": ""}], [{"url": "old", "t": "1"}], {"v": [{"url": "new", "t": ""}]}),
        ("helm", "", "x", {"v": ""}),
        (
            "kubectl-edit",
            [{"t": "", "caBundle": ""}],
            [{"t": "1", "caBundle": "2"}],
            {"v": [{"t": "", "caBundle": "2"}]},
        ),
    ],
)
def test_only_an_empty_value_is_a_placeholder(manager, wanted, found, sent):
    live = owned({"v": found}, {"f:spec": {"f:v": {}}}, manager=manager)
    assert leave_filled(live, widget("example.com", "a", {"v": wanted}), "cvo").body["spec"] == sent


def test_an_exported_volume_names_its_claim_without_the_uid():
    claim = {"kind": "PersistentVolumeClaim", "namespace": "a", "name": "data"}
    volume = manifest(
        "v1", "PersistentVolume", "v", spec={"claimRef": claim | {"uid": "1", "resourceVersion": "2"}}
    )
    volume["metadata"]["uid"] = "3"
    sent = normalize(volume, Resource("v1", "PersistentVolume", "persistentvolumes", False), "")
    assert sent["spec"]["claimRef"] == claim


def test_the_search_finds_exactly_the_fields_at_fault():
    async def search():
        for size in (1, 2, 3):
            for culprits in itertools.combinations("abcdefg", size):

                async def suffice(removed, culprits=culprits):
                    return set(culprits) <= set(removed)

                assert await fewest(list("abcdefg"), suffice) == list(culprits)

    asyncio.run(search())

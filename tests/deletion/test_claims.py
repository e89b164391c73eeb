"""What an object's own metadata says against its deletion."""

import pytest

from cvo.deletion.guard import Purpose, refusal_by_object
from tests.support.manifests import claim, config_map, workload

PRUNE, ANNOTATION, RECREATE = Purpose.PRUNE, Purpose.ANNOTATION, Purpose.RECREATE
ALL = {PRUNE, ANNOTATION, RECREATE}
HELM = {"meta.helm.sh/release-name": "shop"}


def written(manager, operation="Update", fields=None, subresource="", **metadata):
    entry = {"manager": manager, "operation": operation, "fieldsV1": fields or {"f:data": {"f:a": {}}}}
    live = config_map("c", **metadata)
    live["metadata"]["managedFields"] = [entry | {"subresource": subresource}]
    return live


def controlled():
    live = config_map("c")
    live["metadata"]["ownerReferences"] = [{"kind": "Widget", "name": "one", "controller": True}]
    return live


def stateful(policy):
    return workload("StatefulSet", "db", "x", spec={"persistentVolumeClaimRetentionPolicy": policy})


@pytest.mark.parametrize(
    ("live", "refused"),
    [
        (config_map("c"), set()),
        (config_map("c", annotations={"helm.sh/resource-policy": " Keep"}), ALL),
        (config_map("c", labels={"kustomize.toolkit.fluxcd.io/prune": "disabled"}), ALL),
        (
            config_map("c", annotations={"argocd.argoproj.io/sync-options": "Validate=false, Prune=false"}),
            ALL,
        ),
        (config_map("c", annotations={"argocd.argoproj.io/sync-options": "Validate=false"}), set()),
        (config_map("c", annotations=HELM), ALL),
        (
            written(
                "cvo",
                "Apply",
                {"f:metadata": {"f:annotations": {f"f:{k}": {} for k in HELM}}},
                annotations=HELM,
            ),
            set(),
        ),
        (written("helm"), ALL),
        (written("their-deployer", "Apply"), ALL),
        (written("their-labeller", "Apply", {"f:metadata": {"f:labels": {"f:a": {}}}}), set()),
        (written("their-operator", "Apply", subresource="status"), set()),
        (written("clusterrole-aggregation-controller", "Apply"), set()),
        (written("kubectl-client-side-apply"), {PRUNE}),
        (written("kubectl", "Apply"), {PRUNE}),
        (written("kubectl"), set()),
        (written("kubectl-edit"), set()),
        (controlled(), {PRUNE}),
        (claim("data", "x"), {PRUNE, RECREATE}),
        (stateful({"whenDeleted": "Delete"}), ALL),
        (stateful({"whenDeleted": "Retain", "whenScaled": "Delete"}), set()),
    ],
)
def test_which_deletes_are_refused(live, refused):
    assert {purpose for purpose in ALL if refusal_by_object(live, purpose, "cvo", known=True)} == refused


def test_an_object_that_is_new_to_cvo_may_be_adopted_by_recreating_it():
    live = written("helm", annotations=HELM)
    assert {purpose for purpose in ALL if refusal_by_object(live, purpose, "cvo", known=False)} == ALL - {
        RECREATE
    }

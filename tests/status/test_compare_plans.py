"""Whether one release may prune what another had, and what it warns of. No cluster."""

import dataclasses
import itertools

import msgspec
import pytest

from cvo.engine.prune_candidates import candidates, inherit
from cvo.payload.release import load_release
from cvo.payload.selected_payload import select
from cvo.state.inventory import InventoryEntry
from cvo.state.names import DEFAULT_REF
from cvo.status.decide_rollout import RolloutOptions, decide
from cvo.status.observed_state import ClusterState
from tests.support.manifests import config_map, crd, manifest, namespace, secret, write_release

APP, WEB = config_map("app"), config_map("web")
PROD = config_map("prod", annotations={"include.release.openshift.io/prod": "true"})


class Series:
    """Releases in turn, with the Plan and the inventory that each leaves."""

    def __init__(self, folder):
        self.folders = (folder / str(number) for number in itertools.count())
        self.plan, self.inventory = None, {}

    def run(self, *manifests, files=None, **flags):
        """Returns what is pruned."""
        folder = write_release(next(self.folders), "1.0.0", {"10_app": list(manifests)} | (files or {}))
        release = load_release(folder)
        state = ClusterState(plan=self.plan).with_namespace(release, "context")
        payload = select(release, dataclasses.replace(state.selection("1.0.0", "context"), **flags))
        decision = decide(state, payload, RolloutOptions())
        self.plan, self.warnings = decision.plan, "\n".join(decision.warnings)
        new = {
            key: InventoryEntry("v1", "", key.ref, "1", "", True, False, False) for key in self.plan.task_of
        }
        self.inventory = new | inherit(self.inventory, state.plan, self.plan)
        left = list(candidates(self.inventory, payload, DEFAULT_REF))
        self.kept = {one.identity.place: one.why_kept for one in left if one.why_kept}
        pruned = [one.identity for one in left if not one.why_kept]
        self.inventory = {key: entry for key, entry in self.inventory.items() if key not in pruned}
        return [key.place for key in pruned]


@pytest.fixture
def series(tmp_path):
    return Series(tmp_path)


@pytest.mark.parametrize(
    ("common", "related"),
    [
        (namespace("shop"), False),
        (crd("example.com"), False),
        (manifest("scheduling.k8s.io/v1", "PriorityClass", "high"), False),
        (manifest("storage.k8s.io/v1", "StorageClass", "fast"), False),
        (manifest("gateway.networking.k8s.io/v1", "GatewayClass", "edge"), False),
        (manifest("v1", "ServiceAccount", "default", "shop"), False),
        (manifest("v1", "ResourceQuota", "limits", "shop"), False),
        (manifest("networking.k8s.io/v1", "NetworkPolicy", "default-deny", "shop"), False),
        (secret("regcred", "shop"), False),
        (manifest("v1", "ServiceAccount", "shop", "shop"), True),
        (manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "shop"), True),
    ],
    ids=lambda value: value if isinstance(value, bool) else value["kind"],
)
def test_only_an_object_of_their_own_relates_two_releases(series, common, related):
    series.run(common, WEB)
    assert series.run(common, APP) == ["default/web"] * related
    assert ("shares no object" in series.warnings) != related
    assert series.run(common, APP) == []


def test_a_release_that_only_adds_to_a_namespace_is_related(series):
    series.run(namespace("shop"))
    series.run(namespace("shop"), APP)
    assert "shares no object" not in series.warnings


def test_an_unread_file_puts_pruning_off_until_it_is_gone(series):
    series.run(APP, WEB)
    assert series.run(APP, files={"a/b/c/web.yaml": WEB}) == []
    assert series.kept["default/web"].startswith(
        "nothing is pruned while a/b/c/web.yaml looks like a manifest"
    )
    assert series.run(APP) == ["default/web"]


@pytest.mark.parametrize("early_journal", [False, True])
def test_the_namespace_is_remembered_and_what_stays_in_the_old_one_is_never_pruned(series, early_journal):
    def run(*names, **flags):
        if early_journal and series.plan:
            series.plan = msgspec.structs.replace(series.plan, namespace="")
        return series.run(APP, *(config_map(name, None) for name in names), **flags)

    run("a", "b", "c", namespace="shop")
    assert (run("a", "b", "c"), series.kept, series.plan.namespace) == ([], {}, "shop")
    assert "namespace" not in series.warnings
    assert run("a", "b", namespace="new") == []
    assert 'the namespace changes from "shop" to "new"' in series.warnings
    assert run("a") == ["new/b"]
    assert sorted(series.kept) == ["shop/a", "shop/b", "shop/c"]
    run("a", "b", namespace="shop")
    assert (run("a"), sorted(series.kept)) == (["shop/b"], ["new/a", "shop/c"])


@pytest.mark.parametrize(
    ("annotations", "flags"),
    [
        ({}, {"profile": "prod"}),
        ({"exclude.release.openshift.io/me": "true"}, {"exclude": "me"}),
        ({"release.openshift.io/feature-set": "Default"}, {"feature_set": "OKD"}),
        ({"release.openshift.io/feature-gate": "-New"}, {"feature_gates": frozenset({"New"})}),
    ],
)
def test_what_a_selection_newly_leaves_out_is_named_and_never_pruned(series, annotations, flags):
    web, other = config_map("web", None, annotations=annotations), PROD if "profile" in flags else APP
    series.run(web, config_map(other["metadata"]["name"]))
    assert series.run(web, other, **flags) == []
    assert "leaves out 1 manifest that the last run applied: configmap/context/web" in series.warnings
    assert (series.run(web, other), "leaves out" in series.warnings) == ([], False)
    assert series.run(other) == []
    assert series.kept["context/web"].startswith("it was left out because")

"""What may be pruned, with no cluster."""

from pathlib import Path

import pytest

from cvo.engine.prune_candidates import candidates
from cvo.objects import CONFIG_MAP, Identity
from cvo.state.inventory import InventoryEntry
from cvo.state.names import DEFAULT_REF
from tests.support.manifests import config_map, payload_of, write_release


def prunable(tmp_path, identities, *manifests):
    payload = payload_of(write_release(tmp_path, "1.0.0", {"10_app": [config_map("app"), *manifests]}))
    entry = InventoryEntry(
        "v1", "earlier", "uid", "1", "", True, False, False, dropped_by=payload.release.image
    )
    return {
        left.identity.ref
        for left in candidates(dict.fromkeys(identities, entry), payload, DEFAULT_REF)
        if not left.why_kept
    }


def test_the_resident_operator_outlives_a_release_that_drops_it(tmp_path):
    own = [task.identity for task in payload_of(Path(__file__).parents[2] / "manifests").tasks]
    assert prunable(tmp_path, own) == {
        "clusterrole/cvo-metrics-reader",
        "service/openshift-cluster-version/cvo",
    }


@pytest.mark.parametrize(
    ("was", "named", "goes"), [("a", "a", False), ("a", None, False), ("", "a", False), ("a", "b", True)]
)
def test_a_manifest_that_may_be_the_same_object_keeps_it(tmp_path, was, named, goes):
    assert bool(prunable(tmp_path, [Identity(*CONFIG_MAP, was, "c")], config_map("c", named))) == goes

"""What `apply`, `diff` and `start` take for dropped, on a real control plane."""

import json

from tests.support.manifests import config_map, namespace


def fates(run):
    return {event["object"]["name"]: event["outcome"] for event in run.of("Pruned")}


def test_a_manifest_in_a_subfolder_puts_pruning_off_and_a_common_namespace_allows_none(cluster, ns):
    app, web, old = (config_map(name, ns) for name in ("app", "web", "old"))
    cluster.roll("1.0.0", {"10_app": [namespace(ns), app, web, old]})
    moved = {"10_app": [namespace(ns), app], "a/b/c/web.yaml": web}
    diff = cluster.cvo("diff", "--prune", "-o", "json", "--payload", cluster.release("1.0.1", moved))
    run = cluster.roll("1.0.1", moved, prune=True)
    assert fates(run) == {"web": "kept", "old": "kept"}
    reasons = [event["why"] for event in run.of("Pruned")]
    assert [left["why"] for left in json.loads(diff.stdout)["leftovers"]] == reasons
    assert "a/b/c/web.yaml" in reasons[0]

    assert fates(cluster.roll("1.0.2", {"10_app": [namespace(ns), app, web]}, prune=True)) == {
        "old": "deleted"
    }
    other = cluster.roll("1.0.3", {"10_other": [namespace(ns), config_map("other", ns)]}, prune=True)
    assert (fates(other), "shares no object" in other.warnings) == ({"web": "kept", "app": "kept"}, True)


def test_the_namespace_is_remembered_and_a_change_is_said(cluster, ns):
    files = {"10_app": [config_map("fixed", ns), config_map(ns, None)]}
    cluster.roll("1.0.0", files, namespace=ns)
    assert cluster.journal("plan")["namespace"] == ns
    again = cluster.release("1.0.0", files, previous=())
    assert cluster.cvo("diff", "--prune", "--payload", again).returncode == 0
    assert cluster.roll("1.0.1", files, prune=True).changes == {}
    assert cluster.reside("1.0.2", files, prune=True).at_rest().stop().changes == {}
    assert not cluster.get(config_map(ns, "default"))

    said = f'the namespace changes from "{ns}" to "default"'
    assert said in cluster.cvo("diff", "-n", "default", "--payload", cluster.release("1.0.3", files)).stderr
    moved = cluster.reside("1.0.3", files, namespace="default", prune=True).at_rest().stop()
    assert (said in moved.warnings, fates(moved)) == (True, {ns: "kept"})
    cluster.roll("1.0.4", {"10_app": config_map("fixed", ns)}, prune=True)
    assert [bool(cluster.get(config_map(ns, place))) for place in (ns, "default")] == [True, False]

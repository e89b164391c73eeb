"""`apply --prune`, on a real control plane."""

from cvo.payload.exclusion_rules import Unmanaged
from tests.support.api import journal_part
from tests.support.manifests import config_map, crd, manifest, namespace, operator, widget
from tests.support.waiting import eventually


def fates(run):
    return {event["object"]["name"]: event["outcome"] for event in run.of("Pruned")}


def inventory(cluster):
    return {entry["name"] for entry in cluster.journal("inventory")["objects"]}


def test_only_what_cvo_created_and_the_release_dropped_goes_even_on_a_later_run(cluster, ns, group):
    maps = {
        n: config_map(n, ns) for n in ("app", "first", "second", "found", "swapped", "excluded", "theirs")
    }
    role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", ns)
    kept = [namespace(f"{ns}-old"), crd(group, kind="Gadget"), role]
    cluster.apply(maps["found"])
    cluster.roll("1.0.0", {"10_app": [*maps.values(), *kept, crd(group), widget(group, ns)]})
    cluster.delete(maps["swapped"])
    cluster.apply(maps["swapped"])
    cluster.delete(crd(group))
    eventually(lambda: not cluster.get(crd(group)))
    excluded = config_map(
        "excluded", ns, annotations={"release.openshift.io/feature-set": "DevPreviewNoUpgrade"}
    )
    files = {"10_app": [maps["app"], excluded, role | {"metadata": {"name": ns, "namespace": ns}}]}

    broken = files | {"20_app": [maps["theirs"], operator("gate", "")]}
    unmanaged = (Unmanaged("configmap", ns, "theirs"),)
    assert not fates(cluster.start("1.0.1", broken, unmanaged=unmanaged, prune=True).wait("failed"))
    assert not fates(cluster.roll("1.0.2", files))
    run = cluster.roll("1.0.2", files, prune=True)

    stay = ("found", "swapped", "excluded", "theirs", f"{ns}-old", f"gadgets.{group}")
    gone = dict.fromkeys(("one", f"widgets.{group}"), "gone")
    deleted = [name for name, fate in fates(run).items() if fate == "deleted" and name != "gate"]
    assert deleted == ["second", "first"]
    assert fates(run).items() >= (dict.fromkeys(stay, "kept") | gone).items()
    assert [name for name, obj in maps.items() if not cluster.get(obj)] == ["first", "second"]
    assert all(map(cluster.get, kept))
    assert inventory(cluster) == {"app", ns, *stay}
    pruned = [entry["object"] for entry in cluster.journal("timeline")["entries"] if entry["type"] == "prune"]
    assert f"configmap/{ns}/first" in pruned


def test_nothing_of_an_unrelated_release_ever_goes(cluster, ns):
    a, b, c, d = (config_map(name, ns) for name in "abcd")
    cluster.roll("1.0.0", {"10_app": [a, b]})
    cluster.roll("1.0.1", {"10_app": a})
    for _ in range(2):
        assert fates(cluster.roll("1.0.2", {"10_app": [c, d]}, prune=True)) == {"a": "kept", "b": "kept"}
    assert fates(cluster.roll("1.0.3", {"10_app": c}, prune=True)) == {
        "a": "kept",
        "b": "kept",
        "d": "deleted",
    }


def test_a_refused_deletion_is_reported_and_an_unreadable_inventory_prunes_nothing(cluster, ns):
    app, guarded = config_map("app", ns), config_map("guarded", ns, labels={"guard": ns})
    cluster.roll("1.0.0", {"10_app": [app, config_map("free", ns), guarded]})
    cluster.deny(ns, "DELETE", "configmaps", {"guard": ns})
    eventually(lambda: not cluster.request("DELETE", cluster.path(guarded), check=False, dryRun="All").ok)

    result = cluster.cvo("apply", "--payload", cluster.release("1.0.1", {"10_app": app}), "--prune")
    assert (result.returncode, "it is guarded" in result.stderr) == (1, True)
    assert "1 pruned" in result.stdout
    assert f"Could not prune configmap/{ns}/guarded" in result.stdout
    assert (inventory(cluster), cluster.history()[0]) == ({"app", "guarded"}, ("1.0.1", "Completed"))

    cluster.patch(journal_part("inventory"), {"data": {"format": "2"}})
    run = cluster.roll("1.0.1", {"10_app": app}, prune=True)
    assert (fates(run), "nothing is pruned" in run.warnings) == ({}, True)

"""Manifests marked for deletion."""

from tests.support.manifests import DELETE, config_map, operator, widget


def test_an_install_neither_creates_nor_deletes(cluster, ns):
    present, absent = (config_map(name, ns, annotations=DELETE) for name in ("present", "absent"))
    cluster.apply(config_map("present", ns))
    assert cluster.roll("1.0.0", {"10_app": [present, absent]}).names("TaskSkipped") == ["present", "absent"]
    assert cluster.get(present)
    assert not cluster.get(absent)


def test_an_update_deletes_only_what_is_marked(cluster, ns):
    cluster.roll("1.0.0", {"10_app": [config_map(name, ns) for name in ("marked", "omitted")]})
    run = cluster.roll("1.0.1", {"10_app": config_map("marked", ns, annotations=DELETE)})
    assert run.changes == {"marked": "deleted"}
    assert not cluster.get(config_map("marked", ns))
    assert cluster.get(config_map("omitted", ns))


def test_a_kind_that_is_not_served_counts_as_absent(cluster, ns, group):
    cluster.roll("1.0.0", {"10_app": config_map("c", ns)})
    assert cluster.roll("1.0.1", {"10_app": widget(group, ns, annotations=DELETE)}).changes == {}


def test_an_object_is_deleted_once_a_release_even_across_a_restart(cluster, ns):
    marked = config_map("marked", ns, annotations=DELETE)
    files = {"10_app": marked, "20_gate": operator("gate", "1.0.1")}
    cluster.roll("1.0.0", {"10_app": config_map("marked", ns)})
    first = cluster.start("1.0.1", files)
    first.blocked("gate")
    first.stop()
    cluster.apply(config_map("marked", ns))
    cluster.report("gate", "1.0.1")
    assert "has reappeared" in cluster.roll("1.0.1", files).warnings
    assert cluster.get(marked)


def test_a_deletion_in_progress_does_not_block_but_makes_the_cluster_not_upgradeable(cluster, ns):
    files = {"10_app": config_map("slow", ns, annotations=DELETE)}
    cluster.roll("1.0.0", {"10_app": config_map("slow", ns)})
    cluster.patch(files["10_app"], {"metadata": {"finalizers": ["example.com/hold"]}})
    cluster.roll("1.0.1", files)
    upgradeable = cluster.condition("Upgradeable")
    assert upgradeable["reason"] == "ResourceDeletionInProgress"
    assert upgradeable["message"].endswith(f'resources=configmap "{ns}/slow"')

    cluster.patch(files["10_app"], {"metadata": {"finalizers": None}})
    cluster.roll("1.0.1", files)
    assert cluster.condition("Upgradeable") == {}

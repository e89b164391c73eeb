"""`apply --until`, and what is reported afterwards."""

import pytest

from cvo.errors import UsageError
from tests.support.api import CLUSTER_VERSION, LEASE
from tests.support.manifests import config_map, namespace, operator
from tests.support.readers import read


def files(version, ns):
    def data(name):
        return config_map(name, ns, data={"version": version})

    return {"05_a": [data("a"), operator("gate", version)], "10_b": data("b"), "20_c": data("c")}


def versions(cluster, ns):
    return [(cluster.get(config_map(name, ns)) or {}).get("data", {}).get("version") for name in "abc"]


def test_an_install_stops_once_the_level_s_gates_have_passed(cluster, ns):
    later = {"30_d": [operator("late", "1.0.0"), config_map("d", f"{ns}-late")]}
    run = cluster.start("1.0.0", files("1.0.0", ns) | later, until="5", placeholders=True)
    run.blocked("gate")
    cluster.report("gate", "1.0.0")
    assert (run.wait("paused").ending["until"], run.ending["unreached"]) == ("05", 4)
    assert (versions(cluster, ns), cluster.history()) == (["1.0.0", None, None], [("1.0.0", "Partial")])
    assert not cluster.get(operator("late", "")) and not cluster.get(namespace(f"{ns}-late"))


def test_an_update_goes_level_by_level_and_prunes_only_at_its_end(cluster, ns, tmp_path):
    cluster.report("gate", "1.0.0")
    cluster.roll("1.0.0", files("1.0.0", ns) | {"30_old": (old := config_map("old", ns))})
    cluster.report("gate", "1.1.0")
    new = files("1.1.0", ns)
    payload = cluster.release("1.1.0", new, previous=())
    applied = read(cluster, "apply", "--payload", payload, "--until", "10", "--prune")
    assert (applied.exit_code, versions(cluster, ns)) == (0, ["1.1.0", "1.1.0", "1.0.0"])
    assert "Paused after level 10" in applied.stdout and "Cluster version is" not in applied.stdout

    status, explained = read(cluster, "status"), read(cluster, "explain")
    assert (status.exit_code, explained.exit_code) == (1, 0)
    for said in (status, explained, read(cluster, "history"), read(cluster, "history", "--timeline")):
        assert "paused after level 10" in said.stdout and "by itself" not in said.stdout
    read(cluster, "report", "-o", tmp_path / "page")
    assert "After level 10" in (tmp_path / "page").read_text()
    assert read(cluster, "resume").exit_code == 3

    assert "reached level 10" in cluster.start("1.1.0", new, until="5").wait("paused").warnings
    assert "though an earlier run reached level 10" in cluster.condition("Progressing")["message"]
    cluster.start("1.1.0", new, until="20", prune=True).wait("paused")
    assert (cluster.history()[0], bool(cluster.get(old))) == (("1.1.0", "Partial"), True)
    cluster.roll("1.1.0", new, prune=True)
    assert cluster.history() == [("1.1.0", "Completed"), ("1.0.0", "Completed")]
    assert (cluster.get(old), cluster.condition("Paused")) == (None, {})

    for name in "bc":
        cluster.delete(config_map(name, ns))
    cluster.roll("1.1.0", new, until="10")
    assert (versions(cluster, ns), cluster.condition("Paused")) == (["1.1.0", "1.1.0", None], {})


def test_an_unknown_level_is_refused_before_any_write(cluster, ns):
    with pytest.raises(UsageError, match='no run level "7"'):
        cluster.roll("1.0.0", files("1.0.0", ns), until="7")
    assert (cluster.get(CLUSTER_VERSION), cluster.get(LEASE)) == (None, None)

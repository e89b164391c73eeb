"""`cvo/recreate` loses nothing."""

import pytest

from cvo.errors import CvoError, RefusedError
from tests.model.pausing_proxy import PausingProxy
from tests.model.story import Moment
from tests.support.api import HOME, LEASE
from tests.support.manifests import RECREATE, config_map, crd, secret, service, widget, workload
from tests.support.runs import Process
from tests.support.waiting import eventually


def backups(cluster):
    return cluster.list(secret("any", HOME), labelSelector="cvo/backup")


def kill_after_delete(cluster, tmp_path, name, payload):
    """The server has deleted the object, and cvo never hears of it."""
    with PausingProxy(cluster, tmp_path) as proxy:
        proxy.pause_at([Moment("deleted", name)])
        run = Process(proxy.kubeconfig, payload)
        try:
            eventually(lambda: proxy.paused or run.is_over())
            assert proxy.paused, run.stderr
        finally:
            run.stop()
        proxy.paused[0][1]()
    cluster.delete(LEASE)


def test_a_stateful_set_keeps_its_claims_if_the_advice_is_followed(cluster, ns):
    def files(service_name, when_deleted, annotations=None):
        template = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        spec = {
            "serviceName": service_name,
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": template}],
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted},
        }
        database = workload("StatefulSet", "db", ns, spec=spec, annotations=annotations)
        return {"10_app": config_map("first", ns, data={"service": service_name}), "20_db": database}

    def data():
        return cluster.request(
            "GET", f"/api/v1/namespaces/{ns}/persistentvolumeclaims/data-db-0", check=False
        ).json()

    settings = {"wait_workloads": False, "force": True}
    cluster.roll("1.0.0", files("a", "Delete"), **settings)
    uid = eventually(lambda: data()["metadata"].get("ownerReferences") and data()["metadata"]["uid"])
    changed = files("b", "Delete", RECREATE)
    assert (
        "volume claims would be deleted"
        in cluster.cvo("diff", "--payload", cluster.release("1.0.1", changed)).stdout
    )
    with pytest.raises(RefusedError, match="volume claims would be deleted"):
        cluster.roll("1.0.1", changed, **settings)
    assert cluster.get(config_map("first", ns))["data"] == {"service": "a"}
    advice = cluster.fail("1.0.1", files("b", "Delete"), **settings)["advice"]
    assert ("whenDeleted to Retain" in advice, "cvo/recreate" in advice) == (True, False)

    cluster.roll("1.0.2", files("a", "Retain"), **settings)
    eventually(lambda: not data()["metadata"].get("ownerReferences"))
    assert cluster.roll("1.0.3", files("b", "Retain", RECREATE), **settings).changes["db"] == "recreated"
    assert (data()["metadata"]["uid"], data()["metadata"].get("deletionTimestamp")) == (uid, None)
    assert not backups(cluster)


def test_an_object_whose_replacement_is_refused_is_put_back(cluster, ns):
    taken = cluster.create(service("other", ns, [{"port": 80}]))["spec"]["clusterIP"]
    web = service("web", ns, [{"port": 80}], annotations=RECREATE)
    stays = {"00_base": config_map("stays", ns)}
    cluster.roll("1.0.0", stays | {"10_app": web})
    before = cluster.patch(web, {"metadata": {"labels": {"by": "hand"}}}, manager="kubectl-label")
    blocker = cluster.fail("1.0.1", stays | {"10_app": web | {"spec": web["spec"] | {"clusterIP": taken}}})
    assert "already allocated" in blocker["message"]
    assert "The old one was put back" in blocker["message"]
    after = cluster.get(web)
    assert after["spec"] == before["spec"]
    for key in ("labels", "managedFields"):
        assert after["metadata"][key] == before["metadata"][key]
    assert not backups(cluster)
    cluster.roll("1.0.2", stays, prune=True)
    assert not cluster.get(web)


@pytest.mark.parametrize("immutable", [False, True])
def test_a_denial_is_never_grounds_to_delete(cluster, ns, immutable):
    def frozen(value):
        return config_map(
            "c", ns, annotations=RECREATE, labels={"guard": ns}, data={"a": value}, immutable=immutable
        )

    cluster.roll("1.0.0", {"10_app": frozen("old")})
    live = cluster.get(frozen(""))
    cluster.deny(ns, "UPDATE", "configmaps", {"guard": ns})
    eventually(lambda: not cluster.request("PUT", cluster.path(live), live, check=False, dryRun="All").ok)
    result = cluster.cvo("apply", "--payload", cluster.release("1.0.1", {"10_app": frozen("new")}))
    assert result.returncode == (3 if immutable else 1)
    assert "it is guarded" in result.stdout + result.stderr
    assert cluster.get(live) == live


def test_keys_that_others_set_are_not_lost(cluster, ns):
    def login(kind):
        return secret("login", ns, annotations=RECREATE, type=kind, stringData={"username": "someone"})

    cluster.roll("1.0.0", {"10_app": login("Opaque")})
    cluster.patch(login(""), {"stringData": {"password": "generated-once"}}, manager="their-operator")
    with pytest.raises(RefusedError, match="would lose the keys password"):
        cluster.roll("1.0.1", {"10_app": login("kubernetes.io/basic-auth")})


def test_what_a_killed_run_had_deleted_comes_back_under_any_release(cluster, ns, tmp_path):
    def fixed(value):
        return config_map("fixed", ns, annotations=RECREATE, data={"a": value}, immutable=True)

    cluster.roll("1.0.0", {"10_app": [config_map("app", ns), fixed("old")]})
    kill_after_delete(cluster, tmp_path, "fixed", cluster.release("1.0.1", {"10_app": fixed("new")}))
    assert not cluster.get(fixed(""))
    assert "put back" in cluster.roll("1.0.2", {"10_app": config_map("app", ns)}).warnings
    assert cluster.get(fixed(""))["data"] == {"a": "old"}
    assert not backups(cluster)


def test_a_stand_in_s_objects_survive_a_kill_and_a_schema_that_would_refuse_them(
    cluster, ns, group, tmp_path
):
    cluster.roll("1.0.0", {"10_app": widget(group, ns, {"size": 1})}, placeholders=True)
    theirs = widget(group, ns, {"size": "large"})
    theirs["metadata"] |= {"name": "theirs", "finalizers": ["example.com/hold"]}
    cluster.create(theirs)
    cluster.patch(theirs, {"status": {"ready": True}}, "status")
    real = crd(group, {"type": "object", "properties": {"size": {"type": "integer"}}}, versions=("v2",))
    real["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = True
    files = {"10_app": [real, widget(group, ns, {"size": 2}, "v2")]}
    kill_after_delete(cluster, tmp_path, f"widgets.{group}", cluster.release("1.0.1", files))
    cluster.roll("1.0.1", files)
    after = eventually(lambda: cluster.get(theirs | {"apiVersion": f"{group}/v2"}))
    assert (after["spec"], after["status"]) == ({"size": "large"}, {"ready": True})
    assert after["metadata"]["finalizers"] == ["example.com/hold"]
    assert "cvo/stand-in" not in cluster.get(real)["metadata"].get("labels", {})
    assert not backups(cluster)


def test_a_damaged_backup_is_named_and_left_as_it_is(cluster, ns):
    damaged = secret("version-backup-0", HOME, data={"backup.json.gz": "AAAA"})
    damaged["metadata"]["labels"] = {"cvo/backup": "version"}
    cluster.create(damaged)
    try:
        with pytest.raises(CvoError, match=f"{HOME}/version-backup-0 is damaged"):
            cluster.roll("1.0.0", {"10_app": config_map("app", ns)})
        assert cluster.get(damaged)
    finally:
        cluster.delete(damaged)
    cluster.roll("1.0.0", {"10_app": config_map("app", ns)})

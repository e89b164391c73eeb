"""A gate passes only on what cvo applied, as the server holds it now."""

import pytest

from cvo.engine.callbacks import Callbacks
from cvo.objects import holds
from tests.support import etcd_restore
from tests.support.chaos import ChaosProxy
from tests.support.manifests import CREATE_ONLY, RECREATE, config_map, deployment, job, operator, workload
from tests.support.runs import Rollout
from tests.support.waiting import eventually

OLD, NEW = "app.invalid/app:1", "app.invalid/app:2"


def image(obj):
    return obj["spec"]["template"]["spec"]["containers"][0]["image"]


def set_template(cluster, obj, manager="kubectl"):
    operation = {"op": "replace", "path": "/spec/template", "value": obj["spec"]["template"]}
    cluster.patch(obj, [operation], manager=manager, kind="json")


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet"])
def test_an_undo_does_not_open_the_gate(cluster, ns, kind):
    old = workload(kind, "web", ns, OLD)
    cluster.roll("1.0.0", {"10_app": old})
    run = cluster.start("1.0.1", {"10_app": workload(kind, "web", ns, NEW, simulate="crash")})
    run.blocked("web")
    for count in (1, 2):
        set_template(cluster, old)
        eventually(lambda count=count: len(run.of("TaskApplied", "web")) > count)
        assert image(cluster.get(old)) == NEW
    assert "changed by the field manager kubectl" in run.warnings
    set_template(cluster, old)
    assert (
        "keeps being changed by the field manager kubectl"
        in run.wait("failed").ending["blocked"][0]["message"]
    )
    assert cluster.history()[0] == ("1.0.1", "Partial")


def test_what_is_changed_after_its_turn_is_put_right_before_completion(cluster, ns):
    web, settings = deployment("web", ns, NEW), config_map("settings", ns, data={"a": "b"})
    cluster.roll("1.0.0", {"10_app": deployment("web", ns, OLD)})
    files = {"10_app": [settings, web], "20_last": operator("last", "1.0.1")}
    run = cluster.start("1.0.1", files)
    run.blocked("last")
    set_template(cluster, deployment("web", ns, OLD), "kubectl-edit")
    cluster.delete(settings)
    cluster.report("last", "1.0.1")
    run.wait()
    assert cluster.get(settings)["data"] == {"a": "b"}
    assert [pod["spec"]["containers"][0]["image"] for pod in cluster.pods(ns)] == [NEW]
    assert "changed by the field manager kubectl-edit" in run.warnings


def test_a_workload_that_will_not_roll_out_by_itself_is_pointed_out(cluster, ns):
    def files(version):
        by_hand = {"updateStrategy": {"type": "OnDelete"}}
        return {
            "10_app": [deployment("web", ns, version), workload("DaemonSet", "agent", ns, version, by_hand)]
        }

    assert not cluster.roll("1.0.0", files(OLD)).warnings
    cluster.patch(deployment("web", ns), {"spec": {"paused": True}}, manager="kubectl-rollout")
    assert "is paused" in cluster.cvo("diff", "--payload", cluster.release("1.0.1", files(NEW))).stderr
    warnings = cluster.roll("1.0.1", files(NEW)).warnings
    assert f"kubectl -n {ns} rollout resume deployment web" in warnings
    assert "OnDelete" in warnings


def test_a_create_only_workload_is_awaited_by_the_release_that_created_it(cluster, ns):
    web = deployment("web", ns, simulate="crash", annotations=CREATE_ONLY)
    for _ in range(2):
        run = cluster.start("1.0.0", {"10_app": web})
        run.blocked("web")
        run.stop()
    assert "not waiting for" in cluster.roll("1.0.1", {"10_app": web}, force=True).warnings


def test_after_a_restore_of_etcd_a_resident_updates_again_in_order(own_cluster):
    def files(version):
        migrate = job("migrate", image=f"app.invalid/job:{version}", annotations=RECREATE)
        return {"10_db": migrate, "20_app": config_map("app", data={"version": version})}

    cluster = own_cluster
    cluster.roll("1.0.0", files("1.0.0"))
    snapshot = etcd_restore.snapshot(cluster)
    resident = cluster.reside("1.0.1", files("1.0.1")).at_rest()
    etcd_restore.restore(cluster, snapshot)
    resident.at_rest(2)
    assert resident.modes == ["update", "update"]
    migrate = cluster.get(job("migrate"))
    assert (image(migrate), holds(migrate, "Complete")) == ("app.invalid/job:1.0.1", True)
    assert cluster.history() == [("1.0.1", "Completed"), ("1.0.0", "Completed")]
    cluster.delete(config_map("app"))
    assert eventually(lambda: cluster.get(config_map("app")))["data"] == {"version": "1.0.1"}


def test_a_silent_watch_does_not_let_the_next_level_begin(cluster, ns, tmp_path):
    cluster.roll("1.0.0", {"10_app": deployment("web", ns, OLD)})
    files = {"10_app": deployment("web", ns, NEW), "20_later": config_map("later", ns)}

    class UndoBetweenLevels(Callbacks):
        async def before_stage(self, stage):
            if stage[0].tasks[0].name == "later":
                proxy.silent = True
                set_template(cluster, deployment("web", ns, OLD))

    with ChaosProxy(cluster, tmp_path, seed=0, rate=0) as proxy:
        run = Rollout(proxy.kubeconfig, cluster.release("1.0.1", files), callbacks=UndoBetweenLevels())
        try:
            run.await_event("Warned", text="changed by the field manager kubectl")
            assert not run.of("TaskStarted", "later")
        finally:
            run.stop()

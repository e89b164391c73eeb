"""A rollout survives the death of cvo and of the API server."""

import os
import random
import signal
import time

import pytest

from cvo.kube.lease import ONE_RUN
from tests.support.api import LEASE
from tests.support.clusters import local_cluster
from tests.support.manifests import (
    DELETE,
    RECREATE,
    config_map,
    crd,
    deployment,
    job,
    namespace,
    operator,
    widget,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("rehearsal"), simulate_operators=True) as cluster:
        yield cluster


def shop(version, ns):
    group, image = f"{ns}.example.com", f"app.invalid/app:{version}"
    return {
        "10_base": [
            namespace(ns),
            crd(group),
            config_map("old", ns, annotations=DELETE if version != "1.0.0" else None),
        ],
        "20_db": [
            widget(group, ns, {"version": version}),
            deployment("db", ns, image),
            operator("db", version),
        ],
        "30_job": job("migrate", ns, image, annotations=RECREATE),
        "40_web": [
            deployment("web", ns, image),
            operator("web", version),
            config_map("last", ns, data={"v": version}),
        ],
    }


def test_after_a_kill_at_any_point_the_same_command_finishes(rehearsal):
    """Each run is killed a few events further on, from the very first request to the last."""
    cluster, steps = rehearsal, random.Random(0)
    for version in ("1.0.0", "1.1.0"):
        files = shop(version, "killed")
        release, limit, kills = cluster.release(version, files), 1, 0
        while True:
            run = cluster.spawn(release)
            eventually(lambda: len(run.events) >= limit or run.is_over(), pause=0.001)  # noqa: B023
            if run.stop().of("Ended"):
                break
            cluster.delete(LEASE)  # Waiting it out is tested once, below.
            limit, kills = limit + steps.randint(1, 9), kills + 1
        cluster.delete(LEASE)
        assert kills > 1
        assert run.ending["result"] == "completed"
        assert cluster.spawn(release).wait().changes == {}
        assert cluster.get(files["30_job"])["status"]["succeeded"] == 1
    assert cluster.history() == [("1.1.0", "Completed"), ("1.0.0", "Completed")]
    assert not cluster.get(config_map("old", "killed"))


def test_a_killed_writer_s_lease_is_waited_out(cluster):
    release = cluster.release("1.0.0", {"10_gate": operator("gate", "1.0.0")})
    first = cluster.spawn(release)
    first.blocked("gate")
    first.stop()
    assert cluster.get(LEASE)["spec"]["leaseDurationSeconds"] < 15
    cluster.report("gate", "1.0.0")
    assert "holds the Lease" in cluster.spawn(release).wait().of("Noted")[0]["message"]


def test_a_writer_rides_out_an_outage_longer_than_its_lease(own_cluster):
    cluster = own_cluster
    files = {"10_gate": [operator("gate", "1.0.0"), config_map("after")]}
    run = cluster.start("1.0.0", files)
    run.blocked("gate")
    holder = cluster.get(LEASE)["spec"]["holderIdentity"]
    supervisor = cluster.folder.supervisor()
    os.kill(supervisor, signal.SIGSTOP)  # Or it would start the server again at once.
    try:
        cluster.restart_api_server()
        run.blocked("gate", "connection refused")
        time.sleep(ONE_RUN.duration)  # The length of the outage is what is under test.
    finally:
        os.kill(supervisor, signal.SIGCONT)
    eventually(cluster.is_ready)
    assert cluster.get(LEASE)["spec"]["holderIdentity"] == holder
    cluster.report("gate", "1.0.0")
    assert run.wait().outcome("after") == "created"


def test_a_restart_amid_writes_is_ridden_out(rehearsal):
    cluster = rehearsal
    cluster.roll("1.0.0", shop("1.0.0", "restarted"), force=True)
    files = shop("1.0.1", "restarted") | {"15_many": [config_map(f"c{n}", "restarted") for n in range(200)]}
    run = cluster.start("1.0.1", files)
    run.await_event("TaskFinished", "c3")
    cluster.restart_api_server()
    run.await_event("TaskBlocked", text="UpdatePayloadFailed")
    run.wait()
    assert all(map(cluster.get, files["15_many"]))
    assert cluster.condition("Failing")["status"] == "False"

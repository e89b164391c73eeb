"""Updates under seeded faults and kills. The API server's audit log is the judge."""

import json
import os
import random
from itertools import pairwise

import pytest

from cvo.engine.callbacks import Callbacks
from cvo.state.names import RELEASE_ANNOTATION
from tests.support.api import LEASE
from tests.support.chaos import AGENT, ChaosProxy
from tests.support.clusters import local_cluster
from tests.support.forked import forked_cvo
from tests.support.manifests import (
    CREATE_ONLY,
    DELETE,
    RECREATE,
    config_map,
    crd,
    deployment,
    job,
    namespace,
    operator,
    secret,
    widget,
)
from tests.support.runs import Rollout
from tests.support.waiting import LIMIT, eventually

pytestmark = pytest.mark.cluster

OLD, NEW = "1.0.0", "1.1.0"
FIRST, _, LAST = os.environ.get("CVO_CHAOS_SEEDS", "0-2").partition("-")
MAY_BE_DELETED = {("configmaps", "doomed"), ("jobs", "migrate")}


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory):
    with local_cluster(
        tmp_path_factory.mktemp("chaos"), simulate_operators=True, operator_delay=0.2
    ) as cluster:
        yield cluster


def shop(version, ns):
    group, image, new = f"{ns}.example.com", f"app.invalid/app:{version}", version == NEW
    data = {"version": version} | ({} if new else {"retired": "yes"})
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in ("a", "b")[: 1 + new]}}
    return {
        "10_base": [
            namespace(ns),
            crd(group, schema),
            config_map("seed", ns, annotations=CREATE_ONLY, data=data),
            *(config_map(f"steady-{n}", ns, data={"n": str(n)}) for n in range(4)),
            config_map("doomed", ns, annotations=DELETE if new else None),
            *([] if new else [config_map("forgotten", ns)]),
        ],
        "20_db": [
            widget(group, ns, dict.fromkeys(schema["properties"], version)),
            deployment("db", ns, image),
            operator("db", version),
            config_map("after-db", ns, data=data),
        ],
        "20_cache": [secret("cache", ns, stringData=data), operator("cache", version)],
        "30_job": job("migrate", ns, image, annotations=RECREATE),
        "40_web": [config_map("web", ns, data=data), deployment("web", ns, image), operator("web", version)],
        "50_last": config_map("last", ns, data=data),
    }


def update_despite_everything(cluster, proxy, release, lots, log):
    """Returns how many runs it took. A run may also give up, if it says so and blames the server."""
    kills = [lots.randint(1, 90) for _ in range(lots.randint(1, 4))]
    for runs in range(1, 20):
        args = ["apply", "--kubeconfig", proxy.kubeconfig, "--payload", release, "--timeout", f"{LIMIT}s"]
        process = forked_cvo(args, log, log, short_watches=True)  # Or each silent watch would cost a minute.
        proxy.strike_at(kills.pop() if kills else 0, process.kill)
        process.start()
        process.join()
        text = log.read_text()
        assert "Traceback" not in text, text[-3000:]
        assert process.exitcode in (0, -9), text[-3000:]
        if process.exitcode == 0:
            return runs
        eventually(lambda: proxy.is_quiet, pause=0.005)
        cluster.delete(LEASE)  # Waiting it out has a test of its own.
    raise AssertionError(log.read_text()[-3000:])


def contents(cluster, ns):
    """The release's objects, less their namespace's name and what the server makes up."""
    found = {}
    for objects in shop(NEW, ns).values():
        for obj in objects if isinstance(objects, list) else [objects]:
            live = cluster.get(obj) or {}
            if obj["metadata"]["name"] != "seed":
                metadata = live.get("metadata", {})
                made_up = ("/revision", RELEASE_ANNOTATION)  # A release's ID depends on the namespace.
                notes = {k: v for k, v in metadata.get("annotations", {}).items() if not k.endswith(made_up)}
                text = json.dumps([live.get("data"), live.get("spec"), metadata.get("labels"), notes])
                text = text.replace(metadata.get("uid", "no uid"), "UID").replace(ns, "NS")
                found[obj["kind"], obj["metadata"]["name"].replace(ns, "NS")] = json.loads(text)
    return found


@pytest.fixture(scope="module")
def fresh(rehearsal):
    rehearsal.roll(NEW, shop(NEW, "fresh"))
    return contents(rehearsal, "fresh")


def judge(entries, ns):
    done = [e for e in entries if e["responseStatus"]["code"] < 300 and "dryRun" not in e["requestURI"]]
    ours = [entry for entry in done if entry.get("userAgent") == AGENT]

    def about(entries, resource, name, subresource=None):
        wanted = {"resource": resource, "name": name}
        return [
            e
            for e in entries
            if wanted.items() <= e["objectRef"].items() and e["objectRef"].get("subresource") == subresource
        ]

    def first(entries):
        return min(entry["requestReceivedTimestamp"] for entry in entries)

    def opened(name):
        reports = about(done, "clusteroperators", name, "status")
        return first(e for e in reports if NEW in str(e["responseObject"]["status"].get("versions")))

    def written(resource, name):
        return first(e for e in about(ours, resource, name) if e["objectRef"]["namespace"] == ns)

    job_runs = [e for e in about(done, "jobs", "migrate", "status") if e["objectRef"]["namespace"] == ns]
    assert opened("db") < written("configmaps", "after-db")
    assert max(opened("db"), opened("cache")) < written("jobs", "migrate")
    assert max(entry["requestReceivedTimestamp"] for entry in job_runs) < written("configmaps", "web")
    assert opened("web") < written("configmaps", "last")

    statuses = sorted(
        about(ours, "clusterversions", "version", "status"),
        key=lambda e: int(e["responseObject"]["metadata"]["resourceVersion"]),
    )
    histories = [entry["responseObject"]["status"]["history"] for entry in statuses]
    assert first(statuses) < min(first(about(ours, "configmaps", "doomed")), written("secrets", "cache"))
    completed = [
        entry
        for entry, history in zip(statuses, histories, strict=True)
        if history[0]["state"] == "Completed"
    ]
    assert written("configmaps", "last") < first(completed)
    for before, after in pairwise(histories):
        assert (after[1:], after[0]["startedTime"]) == (before[1:], before[0]["startedTime"])
        assert (before[0]["state"], after[0]["state"]) != ("Completed", "Partial")

    deleted = [
        (e["objectRef"]["resource"], e["objectRef"]["name"]) for e in ours if e["verb"].startswith("delete")
    ]
    assert sorted(deleted) == sorted(MAY_BE_DELETED)


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_an_update_under_faults_and_kills(rehearsal, fresh, seed, tmp_path):
    cluster, ns, lots = rehearsal, f"seed{seed}", random.Random(seed)
    cluster.forget_release()
    cluster.roll(OLD, shop(OLD, ns))
    cluster.patch(config_map("steady-1", ns), {"data": {"n": "edited"}})
    cluster.delete(config_map("steady-2", ns))
    offset, release = cluster.folder.log("audit").stat().st_size, cluster.release(NEW, shop(NEW, ns))
    with ChaosProxy(cluster, tmp_path, seed, rate=lots.choice((0.05, 0.1, 0.2))) as proxy:
        update_despite_everything(cluster, proxy, release, lots, tmp_path / "log")
    print(proxy.faults, (tmp_path / "log").read_text())
    assert sum(proxy.faults.values()) > proxy.faults[None]
    assert cluster.history() == [(NEW, "Completed"), (OLD, "Completed")]
    eventually(
        lambda: (
            '"state": "Completed", "verified": false, "version": "1.1.0"' in json.dumps(cluster.audit(offset))
        )
    )
    judge(cluster.audit(offset), ns)
    assert contents(cluster, ns) == fresh
    assert cluster.get(config_map("seed", ns))["data"]["version"] == OLD
    assert cluster.get(config_map("forgotten", ns))
    for obj in (crd(f"{ns}.example.com"), namespace(ns)):
        cluster.delete(obj)


def test_a_silent_watch_does_not_make_a_release_complete(rehearsal, fresh, tmp_path):
    files = {"10_a": operator("sickly", OLD), "20_b": config_map("after-sickly")}

    class Sickening(Callbacks):
        async def before_stage(self, stage):
            if stage[0].stage:
                proxy.silent = True
                rehearsal.report("sickly", OLD, Available=False)

    rehearsal.forget_release()
    with ChaosProxy(rehearsal, tmp_path, 0, rate=0) as proxy:
        release = rehearsal.release(OLD, files)
        run = Rollout(proxy.kubeconfig, release, install_by_levels=True, callbacks=Sickening())
        try:
            run.blocked("sickly", "As the test says")
        finally:
            run.stop()
    assert rehearsal.history() == [(OLD, "Partial")]

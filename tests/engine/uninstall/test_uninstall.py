"""`cvo uninstall`, against a real control plane."""

import asyncio
import json
import os
import pty
import signal
import subprocess

import pytest
from click.testing import CliRunner

from cvo.cli.app import app
from cvo.engine.bus import EventBus
from cvo.engine.uninstall.preview import UninstallOptions
from cvo.engine.uninstall.run import look
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.objects import Identity
from cvo.payload.exclusion_rules import UPSTREAM_OPERATOR
from cvo.state.names import DEFAULT_REF
from tests.support.api import CLUSTER_VERSION, HOME, LEASE, journal_part
from tests.support.components import hook, put_renderers_on_path, start, write_chart
from tests.support.manifests import (
    claim,
    config_map,
    crd,
    deployment,
    job,
    manifest,
    namespace,
    owned,
    secret,
    service,
    webhook_for_secrets,
    widget,
    workload,
)
from tests.support.runs import CVO
from tests.support.waiting import eventually

FINALIZER = {"finalizers": ["example.com/cleanup"]}


@pytest.fixture(autouse=True)
def other_user(cluster):
    """So that cvo's namespace and CRDs outlast each test, as the shared cluster needs."""
    user = cluster.apply(deployment("other-user", HOME, spec={"replicas": 0}))
    yield
    cluster.delete(user)


@pytest.fixture
def begin(cluster):
    """Starts an uninstall in the background."""
    started = []

    def begin(*flags, stdin=subprocess.DEVNULL):
        command = [*CVO, "uninstall", "--kubeconfig", cluster.kubeconfig, *flags]
        started.append(subprocess.Popen(command, stdin=stdin, stdout=-1, stderr=-1, text=True))
        return started[-1]

    yield begin
    for process in started:
        with process:
            process.kill()


def uninstall(cluster, *flags, code=0):
    """In this process, which saves the start of another."""
    args = ["uninstall", "--kubeconfig", str(cluster.kubeconfig), "-o", "json", "--timeout=2m", *flags]
    done = CliRunner().invoke(app, args)
    assert (done.exception.exit_code if done.exception else 0) == code, (done.exception, done.stderr)
    return json.loads(done.stdout)


def names(objects):
    return [each["name"] for each in objects]


def metadata(cluster, obj):
    return (cluster.get(obj) or {}).get("metadata", {})


def state(cluster):
    parts = (CLUSTER_VERSION, LEASE, *map(journal_part, ("plan", "inventory", "timeline")))
    return [metadata(cluster, each).get("resourceVersion") for each in parts]


def test_it_waits_for_finalizers_and_can_be_stopped_undone_killed_and_finished(cluster, ns, group, begin):
    held, controller, migration = widget(group, ns), deployment("operator", ns), job("migrate", ns)
    held["metadata"] |= FINALIZER
    base = [crd(group), config_map("settings", ns), controller]
    files = {"10_base": base, "20_app": held, "30_job": migration}
    cluster.roll("1.0.0", files)
    first_run, before = metadata(cluster, migration)["uid"], state(cluster)

    shown = uninstall(cluster, code=2)
    assert names(shown["delete"]) == ["migrate", "one", "operator", "settings", f"widgets.{group}"]
    assert "--yes" in shown["error"]["advice"]
    assert state(cluster) == before

    def until_held():
        process = begin("--yes")
        eventually(lambda: "deletionTimestamp" in metadata(cluster, held))
        return process

    process = until_held()
    while "Waiting for the deletion" not in (line := process.stderr.readline()):
        assert line
    process.send_signal(signal.SIGINT)
    assert "example.com/cleanup" in process.communicate()[1]
    assert process.returncode == 1
    assert "deletionTimestamp" not in cluster.get(controller)["metadata"]
    assert cluster.history() == [("1.0.0", "Partial"), ("1.0.0", "Completed")]
    deleted = [each["object"] for each in cluster.journal("timeline")["entries"] if each["type"] == "prune"]
    assert deleted == [f"job/{ns}/migrate"]

    cluster.patch(held, {"metadata": {"finalizers": None}})
    assert cluster.roll("1.0.0", files).mode == "update"
    assert metadata(cluster, migration)["uid"] != first_run
    assert "cvo/uninstalling" not in metadata(cluster, CLUSTER_VERSION).get("annotations", {})

    until_held().kill()
    cluster.patch(held, {"metadata": {"finalizers": None}})
    cluster.delete(LEASE)  # Rather than wait until it expires.
    assert uninstall(cluster, "--yes")["result"] == "completed"
    assert not any(map(cluster.get, (*base, migration)))
    assert not cluster.pods(ns)
    assert not any(state(cluster))


def test_a_chart_s_hooks_run_once_and_its_data_stays_for_the_next_install(cluster, ns, tmp_path, monkeypatch):
    put_renderers_on_path(monkeypatch)
    password = secret("password", ns, stringData={"key": "{{ randAlphaNum 24 }}"})
    database = workload("StatefulSet", "db", ns, spec={"volumeClaimTemplates": [claim("data", None)]})
    data, account = claim("data-db-0", ns), manifest("v1", "ServiceAccount", "cleaner", ns)
    account = hook(account, "pre-install,pre-delete", weight=-1)
    first, last = (
        hook(job("backup", ns), "pre-delete"),
        hook(job("sweep", ns, simulate="crash"), "post-delete"),
    )
    chart = write_chart(tmp_path / "chart", password, database, account, first, last)
    start(cluster, chart, ns).wait()
    made_up = cluster.get(password)["data"]

    failed = uninstall(cluster, "--yes", code=1)
    assert "post-delete hook" in failed["error"]["message"]
    assert names(failed["hooks"]) == ["cleaner", "backup", "sweep"]
    assert not cluster.get(database)
    backup = metadata(cluster, first)["uid"]
    assert names(uninstall(cluster, "--yes", code=1)["hooks"]) == ["sweep"]
    assert metadata(cluster, first)["uid"] == backup

    cluster.request("DELETE", f"/api/v1/namespaces/{HOME}/secrets?labelSelector=cvo/payloads")
    before = state(cluster)
    assert "--no-hooks" in uninstall(cluster, "--yes", code=2)["error"]["advice"]
    assert state(cluster) == before
    done = uninstall(cluster, "--yes", "--no-hooks")
    assert [each["name"] for each in done["keep"] if each["forData"]] == ["data-db-0", "password"]
    assert f"kubectl -n {ns} delete persistentvolumeclaim data-db-0" in done["cleanup"]
    assert not any(map(cluster.get, (account, first, last)))
    assert "cvo" not in [each["manager"] for each in metadata(cluster, password).get("managedFields", ())]

    start(cluster, write_chart(tmp_path / "again", password, database, account, first), ns).wait()
    assert cluster.get(password)["data"] == made_up
    uninstall(cluster, "--yes", "--delete-data")
    assert not any(map(cluster.get, (password, data, account, first)))


def test_one_of_two_releases_goes_and_what_they_share_goes_with_the_last(cluster, name, group):
    shared = [namespace(name), crd(group)]
    own = {each: widget(group, name) | {"metadata": {"name": each, "namespace": name}} for each in "ab"}
    for each, obj in own.items():
        cluster.spawn(cluster.release("1.0.0", {"10_shared": shared, "20_own": obj}), "--name", each).wait()
    version = manifest("config.openshift.io/v1", "ClusterVersion", "b")
    of_b = [own["b"], version, config_map("cvo-journal-b-inventory", HOME)]
    before = list(map(cluster.get, of_b))

    assert "a, b" in uninstall(cluster, "--yes", code=2)["error"]["advice"]
    done = uninstall(cluster, "--yes", "--delete-data", "--name", "a")
    assert names(done["delete"]) == ["a"]
    assert list(map(cluster.get, of_b)) == before
    assert cluster.get(shared[1])["spec"]["names"]["kind"] == "Widget"
    assert "cvo-release-a" not in json.dumps(list(map(cluster.get, shared)))

    uninstall(cluster, "--yes", "--name", "b")
    assert not any(map(cluster.get, (*shared, *of_b[1:])))


def test_a_crd_stays_for_an_object_whose_owner_is_in_a_namespace_of_someone_else_s(cluster, ns, group):
    """As a Certificate does, which its Ingress owns."""
    cluster.roll("1.0.0", {"10_crd": crd(group)})
    theirs = owned(widget(group, ns), cluster.create(config_map("owner", ns)))
    theirs["metadata"] |= FINALIZER
    cluster.create(theirs)

    assert names(uninstall(cluster, "--dry-run", "--delete-data")["delete"]) == ["one", f"widgets.{group}"]
    assert uninstall(cluster, "--dry-run")["delete"] == []
    assert f"widgets.{group}" in names(uninstall(cluster, "--yes")["keep"])
    assert "deletionTimestamp" not in cluster.get(theirs)["metadata"]
    cluster.patch(theirs, {"metadata": {"finalizers": None}})


def test_another_namespace_is_surveyed_only_if_it_could_go_with_the_release(cluster, ns, group):
    owner = manifest(f"{group}/v1", "Widget", "one", spec={})
    cluster.roll("1.0.0", {"10_crd": crd(group, scope="Cluster"), "20_app": owner})
    far = [deployment("theirs", ns, spec={"replicas": 0}), service("theirs", ns, [{"port": 80}])]
    for each in far:
        cluster.create(each)
    operands = cluster.create(owned(namespace(f"{ns}-operands"), cluster.get(owner)))
    kept = secret("key", f"{ns}-operands", annotations={"helm.sh/resource-policy": "keep"})
    cluster.create(kept)

    async def preview():
        async with connect(ConnectionOptions(kubeconfig=cluster.kubeconfig)) as client:
            return await look(client, DEFAULT_REF, UninstallOptions(delete_data=True), EventBus())

    found = asyncio.run(preview())
    assert not found.survey.objects.keys() & set(map(Identity.of, far))
    assert "helm.sh/resource-policy" in found.verdicts.staying[Identity.of(owner)].why
    cluster.delete(operands)


def test_no_writes_nothing_and_yes_covers_only_what_was_shown(cluster, ns, begin):
    owner = config_map("owner", ns)
    cluster.roll("1.0.0", {"10_app": owner})
    before = state(cluster)

    def answer(text, meanwhile=lambda: None):
        keyboard, terminal = pty.openpty()
        process = begin(stdin=terminal)
        while "would go" not in (line := process.stdout.readline()):
            assert line
        meanwhile()
        os.write(keyboard, text)
        error = process.communicate()[1]
        os.close(keyboard), os.close(terminal)
        return process.returncode, error

    assert answer(b"n\n")[0] == 1
    assert state(cluster) == before
    code, error = answer(b"y\n", lambda: cluster.create(owned(secret("new", ns), cluster.get(owner))))
    assert (code, f'secret "{ns}/new" would go too' in error) == (3, True)
    assert cluster.get(owner)


def test_it_is_refused_by_a_resident_by_openshift_and_by_a_damaged_journal(cluster, ns):
    settings = config_map("settings", ns)
    resident = cluster.reside("1.0.0", {"10_app": settings}).at_rest()
    assert "Stop it first" in uninstall(cluster, "--yes", code=3)["error"]["advice"]
    resident.stop()

    upstream = cluster.apply(deployment(UPSTREAM_OPERATOR.name, HOME, spec={"replicas": 0}))
    try:
        assert "OpenShift" in uninstall(cluster, "--yes", "--name", "any", code=3)["error"]["message"]
    finally:
        cluster.delete(upstream)
    cluster.patch(journal_part("inventory"), {"binaryData": {"json.gz": "AAAA"}})
    assert "cvo-journal-inventory" in uninstall(cluster, "--yes", code=2)["error"]["message"]
    assert cluster.get(settings)
    assert "annotations" not in metadata(cluster, CLUSTER_VERSION)


def test_a_dead_webhook_blocks_nothing_and_the_last_steps_can_be_taken_up_again(cluster, ns, begin):
    webhook, guarded = webhook_for_secrets(ns), secret("guarded", ns)
    cluster.roll("1.0.0", {"10_secret": guarded, "20_hook": webhook})
    cluster.patch(journal_part("plan"), {"metadata": FINALIZER})
    process = begin("--yes")
    eventually(lambda: "deletionTimestamp" in metadata(cluster, journal_part("plan")))
    process.terminate()
    assert process.wait() == 1
    assert not any(map(cluster.get, (webhook, guarded, journal_part("inventory"))))
    cluster.patch(journal_part("plan"), {"metadata": {"finalizers": None}})
    assert uninstall(cluster, "--yes")["delete"] == []
    assert not any(state(cluster))

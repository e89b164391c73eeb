"""The plain calls on objects, as an operator's author uses them."""

import json
import os
import signal

import pytest

from cvo.testing import Cluster, CvoError, Release, UsageError
from cvo.testing.api.cluster import harness_of
from cvo.testing.runtime.object_state import why_no_condition
from cvo.testing.runtime.watchdog import watch_server
from tests.support.manifests import (
    config_map,
    deployment,
    manifest,
    namespace,
    ready,
    reporting_crd,
    secret,
    webhook_for_secrets,
    widget,
)

GROUP = "objects.example.com"
WIDGETS = (f"{GROUP}/v1", "Widget")
SIZED = {"type": "object", "properties": {"size": {"type": "integer", "maximum": 9}}}


@pytest.fixture(scope="module")
def control_plane():
    with Cluster() as cluster:
        cluster.create(reporting_crd(GROUP, spec=SIZED))
        yield cluster


@pytest.fixture
def cluster(control_plane):
    return control_plane


@pytest.fixture
def ns(cluster, name):
    return cluster.create(namespace(name))["metadata"]["name"]


def test_files_are_created_in_an_order_that_works_and_returned_as_stored(cluster, name, tmp_path):
    group = f"{name}.example.com"
    objects = [widget(group, None), config_map("c", None, labels={"a": "b"}), reporting_crd(group)]
    for number, obj in enumerate(objects):
        (tmp_path / f"{number}.yaml").write_text(json.dumps(obj))
    stored = cluster.create(tmp_path, namespace(name), namespace=name)
    assert [obj["kind"] for obj in stored] == ["Widget", "ConfigMap", "CustomResourceDefinition", "Namespace"]
    assert stored[0] == cluster.get(f"{group}/v1", "Widget", "one", name)
    assert cluster.list("v1", "ConfigMap", labels={"a": "b"}) == [stored[1]]
    assert cluster.list("v1", "ConfigMap", "default", labels="a=b") == []


def test_what_the_server_refuses_is_named_without_a_timeout(cluster, ns):
    cluster.create(widget(GROUP, ns), config_map("c", ns))
    other = manifest(*WIDGETS, "other", ns)
    for call, message in [
        (lambda: cluster.create(other | {"spec": {"sise": 1}}), 'not created: .*unknown field "spec.sise"'),
        (lambda: cluster.create(other | {"spec": {"size": 10}}), "spec.size: .* less than or equal to 9"),
        (lambda: cluster.create(config_map("d", ns, dta={})), 'unknown field "dta"'),
        (lambda: cluster.create(widget(GROUP, ns)), "already exists"),
        (lambda: cluster.create(config_map("c", ns)), "already exists"),
        (lambda: cluster.create(widget(GROUP, "absent")), '"absent" not found'),
        (lambda: cluster.patch(*WIDGETS, "one", ns, spec={"sise": 1}), 'patched: unknown field "spec.sise"$'),
        (lambda: cluster.patch(*WIDGETS, "two", ns, spec={}), '"two" not found'),
        (lambda: cluster.delete(*WIDGETS, "two", ns), "does not exist"),
        (lambda: cluster.wait_for_object(*WIDGETS, "one"), "has a namespace"),
        (lambda: cluster.list(f"{GROUP}/v1", "Widgte"), 'Did you mean "Widget"'),
        (lambda: cluster.list(f"{GROUP}/v2", "Widget"), f'Did you mean "Widget" in "{GROUP}/v1"'),
        (lambda: cluster.wait_for_object("v1", "Deployment", "a", ns), '"Deployment" in "apps/v1"'),
        (lambda: cluster.list("a.example.com/v1", "Aardvark"), "If its CRD is still to come"),
    ]:
        with pytest.raises(UsageError, match=message):
            call()
    assert cluster.get(f"{GROUP}/v1", "Widgte", "one", ns) is None


def test_a_wait_ends_when_all_is_true_and_otherwise_says_what_it_saw(cluster, ns):
    one = (*WIDGETS, "one", ns)

    def fails(message, **wanted):
        with pytest.raises(AssertionError, match=message):
            cluster.wait_for_object(*one, timeout=0, **wanted)

    fails(f'after 0s, widget "{ns}/one" is not there; it does not exist')
    cluster.create(widget(GROUP, ns))
    fails(r"raised KeyError\('status'\)\. It has no status", until=lambda w: w["status"]["phase"])
    fails("its health is Unknown", healthy=True)
    cluster.patch(*one, status=ready(observedGeneration=1))
    assert cluster.wait_for_object(*one, condition="Ready", healthy=True, until=lambda w: cluster.get(*one))
    assert cluster.patch(*one, spec={"size": 2}, status={"phase": "Big"})["spec"] == {"size": 2}
    fails('not seen generation 2 yet, only 1. Its status is .*"phase": "Big"', condition="Ready")
    with pytest.raises(ZeroDivisionError):
        cluster.wait_for_object(*one, until=lambda w: 1 / 0)

    cluster.create(deployment("web", ns))
    live = cluster.wait_for_object("apps/v1", "Deployment", "web", ns, healthy=True)
    assert live["status"]["availableReplicas"] == 1


def test_a_warning_of_an_object_that_is_not_ready_names_no_flag_of_cvo_apply(cluster, ns):
    cluster.given(widget(GROUP, ns) | {"status": ready(False, "Full", "No room")})
    with pytest.warns(UserWarning, match="No room$"):
        cluster.install(Release.from_objects([widget(GROUP, ns)], "1.0.0"))


def test_a_deletion_waits_and_names_the_finalizers(cluster, ns):
    one = (*WIDGETS, "one", ns)
    cluster.create(widget(GROUP, ns), config_map("c", ns))
    with pytest.raises(AssertionError, match="nothing has deleted it"):
        cluster.wait_for_deletion(*one, timeout=0)
    cluster.patch(*one, metadata={"finalizers": ["example.com/never"]})
    with pytest.raises(AssertionError, match=r"not gone; these finalizers hold it: example\.com/never"):
        cluster.delete(*one, timeout=0.2)
    cluster.patch(*one, metadata={"finalizers": None})
    cluster.wait_for_deletion(*one)
    cluster.delete(*one, missing_ok=True)
    cluster.delete("v1", "ConfigMap", "c", ns)
    assert cluster.get("v1", "ConfigMap", "c", ns) is None


def test_a_webhook_that_fails_is_quoted_and_a_secret_is_not(cluster, ns):
    password = "correct-horse-battery-9"
    cluster.create(secret("key", ns, stringData={"password": password}), widget(GROUP, ns))
    cluster.patch(*WIDGETS, "one", ns, status=ready(False, message=f"cannot log in with {password}"))
    with pytest.raises(AssertionError, match="cannot log in with") as failure:
        cluster.wait_for_object(*WIDGETS, "one", ns, condition="Ready", timeout=0)
    assert password not in str(failure.value)

    cluster.create(webhook_for_secrets(ns))
    with pytest.raises(AssertionError, match=r'last error was: .*failed calling webhook "check'):
        for number in range(1000):  # The server takes a moment to load it.
            cluster.create(secret(f"key-{number}", ns), timeout=0.2)


def test_no_call_waits_for_ever_on_a_server_that_does_not_answer(cluster):
    pids = json.loads(harness_of(cluster).session.provider.folder.pids_file.read_text())
    os.kill(pids["kube-apiserver"], signal.SIGSTOP)
    try:
        with pytest.raises(AssertionError, match="is not Available=True; the API server did not answer"):
            cluster.wait_for("Available", timeout=0)
    finally:
        os.kill(pids["kube-apiserver"], signal.SIGCONT)


@pytest.mark.parametrize(
    ("status", "why"),
    [
        (ready(), ""),
        (ready(observedGeneration=2) | {"observedGeneration": 1}, ""),
        (ready(observedGeneration=1) | {"observedGeneration": 2}, "its controller has not seen generation 2"),
        (ready() | {"observedGeneration": 1}, "its controller has not seen generation 2"),
        (ready(False, "Full", "No room"), "it is Ready=False Full: No room"),
        (None, "it has no condition Ready"),
    ],
)
def test_a_condition_counts_only_for_the_present_generation(status, why):
    found = why_no_condition({"metadata": {"generation": 2}, "status": status}, "Ready", "True")
    assert found.partition(" yet")[0] == why


def test_the_watchdog_ends_a_wait_for_a_server_that_never_answers(cluster):
    harness = harness_of(cluster)
    pid = json.loads(harness.session.provider.folder.pids_file.read_text())["kube-apiserver"]
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(CvoError, match="has not been ready for 1s"):
            harness.loop.call(watch_server(harness.session.client, 1))
    finally:
        os.kill(pid, signal.SIGCONT)

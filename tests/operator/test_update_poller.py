"""The update service and Prometheus, as the status shows them."""

import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from cvo.operator import update_poller
from cvo.operator.settings import UpdateSettings
from cvo.testenv.control_plane import free_ports
from cvo.updates import service
from cvo.updates.promql import Prometheus
from tests.support.api import CLUSTER_VERSION
from tests.support.graphs import graph, promql, risk
from tests.support.manifests import config_map, namespace
from tests.support.runs import cvo
from tests.support.signing import web_store
from tests.support.tools import tool
from tests.support.waiting import eventually

IMAGES = {
    version: f"app.invalid/release:{version}" for version in ("1.0.0", "1.0.1", "1.0.2", "1.0.3", "1.0.4")
}
SOUND = graph(IMAGES, [("1.0.0", "1.0.1")])


def offered(cluster):
    return [release["version"] for release in cluster.status().get("availableUpdates") or ()]


def verdicts(cluster):
    entries = cluster.status().get("conditionalUpdates", ())
    return {entry["release"]["version"]: entry["conditions"][0]["reason"] for entry in entries}


def await_reason(cluster, reason):
    def check():
        return (found := cluster.condition("RetrievedUpdates")).get("reason") == reason and found

    return eventually(check, lambda: cluster.condition("RetrievedUpdates"))


def test_each_way_in_which_the_service_fails_has_its_reason_and_stalls_nothing(
    cluster, ns, tmp_path, monkeypatch
):
    monkeypatch.setattr(service, "SECONDS", 0.5)
    monkeypatch.setattr(service, "MAX_SIZE", 4096)
    answers = {"sound": SOUND, "503": 503, "junk": b"<html>", "huge": b" " * 5000, "hang": None}
    run = cluster.reside("1.0.0", {"10_app": config_map("c", ns)}, resync=0.3).at_rest()
    with web_store(tmp_path, answers) as store:

        def ask(**spec):
            cluster.patch(CLUSTER_VERSION, {"spec": spec})

        ask(channel="stable")
        await_reason(cluster, "NoUpstream")
        ask(channel=None, upstream=f"{store.url}/503")
        await_reason(cluster, "NoChannel")
        assert store.asked == []
        ask(channel="stable")
        message = "Unable to retrieve available updates: unexpected HTTP status: 503 Service Unavailable"
        assert await_reason(cluster, "ResponseFailed")["message"] == message
        asked = parse_qs(urlsplit(store.asked[0]).query)
        assert (asked["version"], asked["id"]) == (
            ["1.0.0"],
            [cluster.get(CLUSTER_VERSION)["spec"]["clusterID"]],
        )
        for name, reason in (
            ("junk", "ResponseInvalid"),
            ("huge", "ResponseFailed"),
            ("hang", "RemoteFailed"),
        ):
            ask(upstream=f"{store.url}/{name}")
            await_reason(cluster, reason)
        ask(upstream=store.url.replace("//", "//a%3Ab:c@"))
        cluster.await_condition("RetrievedUpdates", "is not allowed in login")
        cluster.delete(config_map("c", ns))
        run.await_event("Repaired", "c")

        ask(upstream=f"{store.url}/sound")
        assert (await_reason(cluster, None)["status"], offered(cluster)) == ("True", ["1.0.1"])
        answers["sound"] = 503
        await_reason(cluster, "ResponseFailed")
        assert offered(cluster) == ["1.0.1"]
        answers["sound"] = graph({"2.0.0": "elsewhere"})
        await_reason(cluster, "VersionNotFound")
        assert offered(cluster) == []

        ask(desiredUpdate={"architecture": "Multi", "version": "1.0.0"})
        eventually(lambda: "arch=multi" in store.asked[-1])


def test_a_release_that_is_multi_already_follows_edges_as_any_does(cluster, ns, tmp_path):
    multi = {"release.openshift.io/architecture": "multi"}
    with web_store(tmp_path, {"graph": SOUND}) as store:
        updates = UpdateSettings(f"{store.url}/graph")
        cluster.reside("1.0.0", {"10_app": config_map("c", ns)}, metadata=multi, updates=updates).at_rest()
        cluster.patch(CLUSTER_VERSION, {"spec": {"channel": "stable"}})
        assert (eventually(lambda: offered(cluster)), "arch=multi" in store.asked[0]) == (["1.0.1"], True)


def test_the_cluster_s_proxy_and_authority_are_used(own_cluster, tmp_path):
    """The proxy is asked for a host that does not exist, and the API server plays a service with TLS."""
    cluster = own_cluster
    cluster.serve_config("Proxy", "proxies")
    cluster.reside("1.0.0", {"10_app": config_map("c")}, resync=0.3).at_rest()
    cluster.patch(CLUSTER_VERSION, {"spec": {"channel": "stable", "upstream": f"{cluster.server}/version"}})
    assert "is not trusted" in await_reason(cluster, "RemoteFailed")["message"]
    cluster.apply(namespace("openshift-config-managed"))
    bundle = {"ca-bundle.crt": (cluster.folder.path / "ca.crt").read_text()}
    cluster.apply(config_map("trusted-ca-bundle", "openshift-config-managed", data=bundle))
    await_reason(cluster, "VersionNotFound")
    with web_store(tmp_path, {"graph": SOUND}) as proxy:
        cluster.configure("Proxy", status={"httpProxy": proxy.url})
        cluster.patch(CLUSTER_VERSION, {"spec": {"upstream": "http://updates.invalid/graph"}})
        assert eventually(lambda: offered(cluster)) == ["1.0.1"]
    assert proxy.asked[0].startswith("http://updates.invalid/graph?")


@pytest.fixture
def prometheus(tmp_path):
    (tmp_path / "empty.yml").write_text("{}")
    address = f"127.0.0.1:{free_ports(1)[0]}"
    flags = [
        f"--config.file={tmp_path}/empty.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    ]

    def is_ready():
        try:
            return requests.get(f"http://{address}/-/ready", proxies={"http": ""}, timeout=5).ok
        except requests.ConnectionError:
            return False

    with subprocess.Popen([tool("prometheus"), *flags], stderr=subprocess.DEVNULL) as process:
        try:
            eventually(is_ready)
            yield f"http://{address}"
        finally:
            process.kill()


def test_a_real_prometheus_decides_the_risks(cluster, ns, tmp_path, prometheus, monkeypatch):
    monkeypatch.setattr(update_poller, "_BETWEEN_QUERIES", 0)
    conditional = [
        ("1.0.0", "1.0.1", risk("Absent", promql("vector(0)"))),
        ("1.0.0", "1.0.2", risk("Present", promql("not ( valid"), promql("vector(1)"))),
        ("1.0.0", "1.0.3", risk("Empty", promql("no_such_metric"))),
        ("1.0.0", "1.0.4", risk("Seven", promql("vector(7)"))),
    ]
    with web_store(tmp_path, {"graph": graph(IMAGES, conditional=conditional)}) as store:
        updates = UpdateSettings(f"{store.url}/graph", prometheus=Prometheus(prometheus))
        cluster.reside("1.0.0", {"10_app": config_map("c", ns)}, updates=updates).at_rest()
        cluster.patch(CLUSTER_VERSION, {"spec": {"channel": "stable"}})
        wanted = {
            "1.0.1": "NotExposedToRisks",
            "1.0.2": "Present",
            "1.0.3": "EvaluationFailed",
            "1.0.4": "EvaluationFailed",
        }
        eventually(lambda: verdicts(cluster) == wanted, lambda: verdicts(cluster))
        assert offered(cluster) == ["1.0.1"]
        listing = cvo("upgrade", "--kubeconfig", cluster.kubeconfig).stdout
        for words in ("1.0.2 is not recommended (Present)", "length must be one, but is 0", "must be 0 or 1"):
            assert words in listing
        cluster.patch(CLUSTER_VERSION, {"spec": {"desiredUpdate": {"acceptRisks": [{"name": "Present"}]}}})
        eventually(lambda: offered(cluster) == ["1.0.2", "1.0.1"])
        assert (verdicts(cluster)["1.0.2"], len(store.asked)) == ("AllExposedRisksAccepted", 1)

"""Metrics and health, and who may read them."""

import re
import socket
import ssl
import subprocess

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from cvo import pki
from cvo.errors import UsageError
from cvo.operator.server.tls import ListenOptions
from tests.support.manifests import config_map, deployment, manifest, operator
from tests.support.tools import tool
from tests.support.waiting import eventually

LOOPBACK = ListenOptions("127.0.0.1", 0, None, False)


def url_of(run):
    return run.await_event("Noted", text="Serving")["message"].rpartition(" ")[2]


def get(url, **options):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=30, **options)


def scrape(run):
    families = text_string_to_metric_families(get(f"{url_of(run)}/metrics").text)
    return [sample for family in families for sample in family.samples]


def value(samples, metric, **labels):
    found = [s.value for s in samples if s.name == metric and labels.items() <= s.labels.items()]
    return found[0] if len(found) == 1 else None


def test_metrics_follow_an_update_and_pass_promtool(cluster, ns):
    def files(version):
        return {"10_app": [config_map("c", ns), deployment("web", ns), operator("gate", version)]}

    cluster.report("gate", "1.0.0")
    cluster.roll("1.0.0", files("1.0.0"))
    run = cluster.reside("1.0.1", files("1.0.1"), listen=LOOPBACK)
    run.blocked("gate")
    cluster.delete(config_map("c", ns))
    run.await_event("Repaired", "c")
    during = scrape(run)
    assert value(during, "cluster_version", type="updating", version="1.0.1", from_version="1.0.0") > 0
    assert value(during, "cluster_version_payload", type="pending", version="1.0.1") == 1
    assert value(during, "cvo_gate_waiting_seconds", waiting_on="gate", reason="ClusterOperatorUpdating") > 0
    assert value(during, "cvo_drift_repairs_total", kind="ConfigMap") == 1
    text = get(f"{url_of(run)}/metrics").text
    checked = subprocess.run(
        [tool("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stderr

    cluster.report("gate", "1.0.1")
    run.at_rest()
    cluster.report("gate", "1.0.1", Available=False, message='a "quoted"\nline')
    cluster.await_condition("Failing", "not available")
    after = eventually(lambda: value(found := scrape(run), "cluster_version", type="failure") and found)
    assert value(after, "cluster_version", type="completed", version="1.0.1", from_version="1.0.0") > 0
    assert value(after, "cluster_operator_up", name="gate", version="1.0.1", reason="Test") == 0
    assert value(after, "cluster_operator_conditions", name="version", condition="Failing") == 1
    assert value(after, "cluster_operator_condition_transitions", name="gate", condition="Available") == 1
    assert value(after, "cvo_gate_wait_seconds_count", kind="ClusterOperator") == 1
    assert value(after, "cluster_version_capability", name="Console") == 1

    standby = cluster.reside("1.0.1", files("1.0.1"), listen=LOOPBACK)
    standby.await_event("Noted", text="Standing by")
    assert {s.name: s.value for s in scrape(standby) if not s.name.startswith("process_")} == {
        "cvo_leader": 0
    }
    assert [get(f"{url_of(standby)}/{path}").status_code for path in ("healthz", "readyz")] == [200, 200]

    for kind, columns in (
        ("clusterversion", "NAME VERSION AVAILABLE PROGRESSING SINCE STATUS"),
        ("clusteroperators", "NAME VERSION AVAILABLE PROGRESSING DEGRADED SINCE"),
    ):
        command = [tool("oc"), "--kubeconfig", cluster.kubeconfig, "--cache-dir=", "get", kind]
        header, row = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[
            :2
        ]
        assert (header.split(), row.split()[1]) == (columns.split(), "1.0.1")


def test_with_tls_only_an_authorised_client_reads_metrics(cluster, ns, tmp_path):
    authority = pki.issue("serving-ca")
    authority.save(tmp_path, "ca")
    options = ListenOptions("127.0.0.1", 0, (tmp_path / "tls.crt", tmp_path / "tls.key"), True)
    url = url_of(cluster.reside("1.0.0", {"10_app": config_map("c", ns)}, listen=options).at_rest())

    def code(path="metrics", token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return get(f"{url}/{path}", verify=str(tmp_path / "ca.crt"), headers=headers, **options).status_code

    with pytest.raises(requests.exceptions.SSLError):
        code()
    pki.issue("cvo", authority).save(tmp_path, "tls")
    reader, stranger = cluster.token("reader", ns), cluster.token("stranger", ns)
    rbac = "rbac.authorization.k8s.io"
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": ns}
    subject = {"kind": "ServiceAccount", "name": "reader", "namespace": ns}
    cluster.apply(
        manifest(f"{rbac}/v1", "ClusterRole", ns, rules=[{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}])
    )
    cluster.apply(manifest(f"{rbac}/v1", "ClusterRoleBinding", ns, roleRef=role, subjects=[subject]))
    eventually(lambda: code(token=reader) == 200)
    assert [code(), code(token="forged"), code(token=stranger), code("healthz")] == [401, 401, 403, 200]
    assert code(cert=cluster.client_certificate) == 200
    pki.issue("admin", authority, "system:masters").save(tmp_path, "forged")
    with pytest.raises(requests.ConnectionError):
        code(cert=(str(tmp_path / "forged.crt"), str(tmp_path / "forged.key")))

    address = ("127.0.0.1", int(url.rpartition(":")[2]))
    (renewed := pki.issue("renewed", authority)).save(tmp_path, "tls")
    assert ssl.get_server_certificate(address).encode() == renewed.certificate_pem
    (tmp_path / "tls.key").write_text("half written")
    assert ssl.get_server_certificate(address).encode() == renewed.certificate_pem


def test_a_port_in_use_or_a_bad_certificate_is_an_error_before_anything_is_written(cluster, ns, tmp_path):
    (tmp_path / "junk").write_text("junk")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, words in (
            (ListenOptions(*taken.getsockname(), None, False), "Address already in use"),
            (ListenOptions("127.0.0.1", 0, (tmp_path / "junk",) * 2, False), "not a PEM certificate"),
            (ListenOptions("127.0.0.1", 0, (tmp_path / "absent",) * 2, False), "No such file"),
        ):
            with pytest.raises(UsageError, match=words):
                cluster.reside("1.0.0", {"10_app": config_map("c", ns)}, listen=options).wait()
    assert cluster.history() == []


@pytest.mark.parametrize("address", ["127.0.0.1:9099", "localhost:1", "[::1]:9099"])
def test_loopback_needs_no_tls(address):
    assert not ListenOptions.parse(address, None, None, False).uses_tls


@pytest.mark.parametrize(
    ("address", "words"),
    [
        *((address, "needs TLS") for address in ("0.0.0.0:9099", ":9099", "[::]:9099", "cvo.invalid:9099")),
        *((address, "HOST:PORT") for address in ("9099", "127.0.0.1", "127.0.0.1:70000", "http://a:1")),
    ],
)
def test_any_other_address_is_refused_without_it(address, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        ListenOptions.parse(address, None, None, False)

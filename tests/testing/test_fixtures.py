"""Serving certificates and given objects, on one control plane."""

import asyncio
import base64
import json
import ssl
import threading
from contextlib import asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509

from cvo import pki
from cvo.apply.placeholder_crds import crd_for
from cvo.errors import UsageError
from cvo.kube.client import Client, connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.objects import Identity, Kind, condition, dig, holds
from cvo.state import own_crds
from cvo.testing.runtime import given_refusals, real_controllers
from cvo.testing.runtime.cleanup import Cleanup
from cvo.testing.runtime.event_loop import LoopThread
from cvo.testing.runtime.given_objects import GivenObjects
from cvo.testing.runtime.openshift_fixtures import OpenShiftFixtures
from cvo.testing.runtime.real_controllers import really_runs
from cvo.testing.runtime.samples import create_sample, read_samples
from tests.support import components
from tests.support.clusters import local_cluster
from tests.support.manifests import (
    config_map,
    crd,
    deployment,
    manifest,
    namespace,
    secret,
    service,
    webhook_for_secrets,
    widget,
    write_files,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster
SIZED = {"type": "object", "properties": {"replicas": {"type": "integer"}}}
CERTIFICATES = crd_for(Kind("cert-manager.io", "Certificate"), {"v1"}, True)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("fixtures"), audit=False) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def loop(api):
    @asynccontextmanager
    async def opened():
        async with connect(ConnectionOptions(api.kubeconfig)) as plain, asyncio.TaskGroup() as group:
            client = Client(plain.transport, manager="cvo-test")
            await own_crds.ensure_crds(plain, print)
            fixtures = OpenShiftFixtures(client, group, Cleanup(client, ephemeral=True), 15)
            await fixtures.set_up()
            yield fixtures, client

    thread = LoopThread(opened)
    yield thread
    thread.close()


@pytest.fixture
def given(loop):
    return lambda *objects, defined=(): loop.call(loop.value[0].apply(objects, defined))


@pytest.fixture
def ns(api, name):
    api.apply(namespace(name))
    return name


def certificate(ns, *hosts, name="serving"):
    spec = {"secretName": "tls", "dnsNames": list(hosts), "issuerRef": {"name": "self"}}
    return manifest("cert-manager.io/v1", "Certificate", name, ns, spec=spec)


def asking(ns, annotations):
    """One object of each kind that can ask for a bundle."""
    hooks, converted = webhook_for_secrets(f"{ns}-none"), crd(f"{ns}.example.com")
    config = {"service": {"namespace": ns, "name": "hooks"}}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": config}
    converted["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    spec = {"group": f"{ns}.example.org", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    extension = manifest(
        "apiregistration.k8s.io/v1", "APIService", f"v1.{ns}.example.org", spec=spec | config
    )
    objects = [hooks, hooks | {"kind": "MutatingWebhookConfiguration"}, converted, extension]
    for obj in objects:
        obj["metadata"]["annotations"] = annotations
    return objects


def bundle(live):
    holder = dig(live, "spec", "conversion", "webhook") or live.get("webhooks", [{}])[0]
    return dig(holder, "clientConfig", "caBundle") or dig(live, "spec", "caBundle")


def parsed(text):
    return x509.load_pem_x509_certificate(base64.b64decode(text))


def issued_for(api, ns, host):
    def check():
        data = dig(api.get(secret("tls", ns)), "data")
        return data and f"'{host}'" in str(parsed(data["tls.crt"]).extensions) and data

    return eventually(check)


@pytest.mark.parametrize("as_one_file", [True, False])
def test_a_release_whose_deployment_precedes_its_certificate_installs_and_then_changes_nothing(
    api, loop, ns, tmp_path, as_one_file
):
    *hooks, converted, _ = asking(ns, {"cert-manager.io/inject-ca-from": f"{ns}/serving"})
    hooks[0]["webhooks"][0]["clientConfig"]["caBundle"] = "Cg=="
    volume = {"volumes": [{"name": "tls", "secret": {"secretName": "tls"}}]}
    objects = [
        converted,
        deployment("manager", ns, pod=volume, volumeMounts=[{"name": "tls", "mountPath": "/tls"}]),
        certificate(ns, f"hooks.{ns}.svc"),
        manifest("cert-manager.io/v1", "Issuer", "self", ns, spec={"selfSigned": {}}),
        *hooks,
    ]
    write_files(tmp_path, {f"{n}.yaml": components.documents(obj) for n, obj in enumerate(objects)})
    source = tmp_path
    if as_one_file:
        source = write_files(tmp_path, {"all.yaml": components.documents(*objects)}) / "all.yaml"
    api.forget_release()

    def roll(version):
        return components.start(api, source, ns, version=version, placeholders=True).wait()

    roll("1.0.0")
    data = issued_for(api, ns, f"hooks.{ns}.svc")
    parsed(data["tls.crt"]).verify_directly_issued_by(parsed(data["ca.crt"]))
    eventually(lambda: all(holds(api.get(obj), "Ready") for obj in objects[2:4]))
    eventually(lambda: {bundle(api.get(obj)) for obj in (converted, *hooks)} == {data["ca.crt"]})
    again = roll("1.0.1")
    assert (again.changes, again.warnings) == ({}, "")
    assert issued_for(api, ns, f"hooks.{ns}.svc") == data


def test_a_secret_follows_its_certificate_even_after_the_crd_is_made_again(api, given, ns):
    given(certificate(ns, "a.example"))
    first = issued_for(api, ns, "a.example")
    given(certificate(ns, "b.example"), certificate(ns, "c.example", name="rival"))
    assert issued_for(api, ns, "b.example")["tls.key"] != first["tls.key"]
    refused = eventually(lambda: condition(api.get(certificate(ns, name="rival")), "Ready"))
    assert refused["message"] == 'the Secret "tls" belongs to the Certificate "serving"'
    api.delete(certificate(ns, name="rival"))
    api.delete(secret("tls", ns))
    issued_for(api, ns, "b.example")

    api.delete(CERTIFICATES)
    eventually(lambda: not api.get(CERTIFICATES))
    given(certificate(ns, "d.example"))
    issued_for(api, ns, "d.example")
    given(certificate(ns, "ü.example"))
    eventually(lambda: "not valid" in condition(api.get(certificate(ns)), "Ready").get("message", ""))


@pytest.mark.parametrize("source", ["certificate", "secret", "service"])
def test_a_bundle_is_injected_and_comes_back_when_wiped(api, given, ns, source):
    own = base64.b64encode(pki.issue("own").certificate_pem).decode()
    allowed = {"cert-manager.io/allow-direct-injection": "true"}
    signed = {"service.beta.openshift.io/serving-cert-secret-name": "tls"}
    annotation, supplier = {
        "certificate": ({"cert-manager.io/inject-ca-from": f"{ns}/serving"}, certificate(ns, "a.example")),
        "secret": (
            {"cert-manager.io/inject-ca-from-secret": f"{ns}/tls"},
            secret("tls", ns, annotations=allowed, data={"ca.crt": own, "tls.crt": own}),
        ),
        "service": (
            {"service.beta.openshift.io/inject-cabundle": "true"},
            service("hooks", ns, [{"port": 443}], annotations=signed),
        ),
    }[source]
    objects = asking(ns, annotation)
    given(*objects, supplier)
    served = parsed(eventually(lambda: api.get(secret("tls", ns)))["data"]["tls.crt"])
    for obj in objects:
        injected = eventually(lambda obj=obj: bundle(api.get(obj)))
        served.verify_directly_issued_by(parsed(injected))
        path = {"CustomResourceDefinition": "spec/conversion/webhook/clientConfig", "APIService": "spec"}
        other = base64.b64encode(pki.issue("other").certificate_pem).decode()
        at = f"/{path.get(obj['kind'], 'webhooks/0/clientConfig')}/caBundle"
        assert bundle(api.patch(obj, [{"op": "replace", "path": at, "value": other}], kind="json")) == other
        eventually(lambda obj=obj, injected=injected: bundle(api.get(obj)) == injected)
        api.delete(obj)


def test_a_deployment_shows_a_real_controller_only_where_pods_are_real(api, loop, ns, monkeypatch):
    def runs():
        return loop.call(really_runs(loop.value[1], lease=ns, labels={"app": ns}))

    api.apply(deployment(ns, ns))
    assert not runs()
    with monkeypatch.context() as patch:
        patch.setattr(real_controllers, "NODE", "absent")
        assert runs()
    api.apply(manifest("coordination.k8s.io/v1", "Lease", ns, ns, spec={"holderIdentity": "it"}))
    assert runs()


def test_a_misspelt_field_is_refused_in_a_new_object_and_in_one_that_exists(api, given, ns, group):
    given(crd(group, SIZED))
    for _ in range(2):
        with pytest.raises(UsageError, match=r'unknown field spec.replica: did you mean "replicas"'):
            given(widget(group, ns, {"replica": 2}))
        with pytest.raises(UsageError, match=r'configmap ".*/c" was refused: unknown field dat\b'):
            given(config_map("c", ns, dat={"a": "b"}))
        with pytest.raises(UsageError, match="replicas"):
            given(widget(group, ns, {"replicas": "two"}))
        given(widget(group, ns, {"replicas": 1}), config_map("c", ns))
    with pytest.raises(UsageError, match=r"status.readyReplica"):
        given(deployment("d", ns) | {"status": {"readyReplica": 1}})


def test_a_misspelt_kind_gets_no_stand_in(api, given, ns, group):
    gadget = manifest(f"{group}/v1", "Widgit", "one", ns)
    with pytest.raises(UsageError, match='did you mean "Widget"'):
        given(gadget, defined=[Kind(group, "Widget")])
    with pytest.raises(UsageError, match='did you mean "Widget"'):
        given(gadget, crd(group))
    assert not api.get(crd(group, kind="Widgit"))
    with pytest.raises(UsageError, match='did you mean "ConfigMap"'):
        given(manifest("v1", "Configmap", "c", ns))
    with pytest.raises(UsageError, match='did you mean "Infrastructure"'):
        given(manifest("config.openshift.io/v1", "Infrastucture", "cluster"))


def test_what_a_stand_in_took_is_checked_against_the_release(loop, given, ns, group):
    fixtures = loop.value[0]
    given(widget(group, ns, {"replica": 2}))
    fixtures.check_stand_ins([Kind("other.example", "Gadget")])
    with pytest.raises(UsageError, match="its kinds are Gizmo"):
        fixtures.check_stand_ins([Kind(group, "Gizmo")])
    with pytest.raises(UsageError, match='did you mean "replicas"'):
        fixtures.check_stand_ins([Kind(group, "Widget")], [crd(group, SIZED)])


@pytest.mark.parametrize(
    ("group", "kind", "defined", "said"),
    [
        ("operator.openshift.io", "Etcd", "IngressController", None),
        ("machineconfiguration.openshift.io", "MachineOSConfig", "MachineConfig", None),
        ("config.openshift.io", "Netwrok", "Network", 'did you mean "Network"'),
        ("example.com", "Etcd", "Widget", "its kinds are Widget"),
    ],
)
def test_in_a_group_that_many_share_only_a_near_match_is_a_mistake(group, kind, defined, said):
    arguments = Identity(group, kind, "", "x"), [Kind(group, defined)]
    if said:
        with pytest.raises(UsageError, match=said):
            given_refusals.check_kind(*arguments)
    else:
        assert given_refusals.check_kind(*arguments) is None


@contextmanager
def webhook(api, ns, folder, answers):
    """Each answer is an HTTP status, a review's response, or None to hang up. The last is repeated."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = answers.pop(0) if answers[1:] else answers[0]
            if isinstance(answer, int):
                self.send_error(answer)
            elif answer:
                review["response"] = answer | {"uid": review["request"]["uid"]}
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(review).encode())

    authority, context = pki.issue("ca"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    pki.issue("hook", authority).save(folder, "hook")
    context.load_cert_chain(folder / "hook.crt", folder / "hook.key")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        hooks = webhook_for_secrets(ns)
        hooks["webhooks"][0]["clientConfig"] = {
            "url": f"https://127.0.0.1:{server.server_port}/",
            "caBundle": base64.b64encode(authority.certificate_pem).decode(),
        }
        api.apply(hooks)
        try:
            eventually(lambda: not api.try_apply(secret("probe", ns)).ok)
            yield
        finally:
            api.delete(hooks)
            server.shutdown()


@pytest.mark.parametrize("as_sample", [False, True], ids=["given", "sample"])
def test_a_failing_webhook_ends_in_an_error_and_a_starting_one_is_waited_for(
    api, loop, ns, tmp_path, as_sample
):
    client = loop.value[1]
    cleanup = Cleanup(client, ephemeral=True)

    def send(name, seconds):
        if as_sample:
            (sample,) = read_samples([secret(name, ns)])
            loop.call(create_sample(client, cleanup, sample, ns, seconds))
        else:
            loop.call(GivenObjects(client, cleanup, seconds).apply([secret(name, ns)], ()))

    def denial(code):
        return {"allowed": False, "status": {"code": code, "message": "it broke"}}

    answers = [500]
    with webhook(api, ns, tmp_path, answers):
        answers[:] = [denial(403), {"allowed": True}]
        with pytest.raises(UsageError, match="denied the request: it broke"):
            send("s", 30)
        answers[:] = [denial(500), None, 500, {"allowed": True}]
        send("s", 30)
        assert api.get(secret("s", ns))
        answers[:] = [None]
        with pytest.raises(UsageError, match=r'was refused: .*failed calling webhook "check.example.com"'):
            send("other", 1)


def test_a_namespace_that_was_made_for_a_sample_is_deleted_with_it(api, loop, name):
    client = loop.value[1]
    cleanup = Cleanup(client, ephemeral=False)
    (sample,) = read_samples([config_map("sample", name)])
    loop.call(create_sample(client, cleanup, sample, "default", 30))
    assert api.get(config_map("sample", name))
    loop.call(cleanup.delete_created())
    assert not api.get(namespace(name))

"""Reading kubeconfig files, with no cluster."""

import json
import os
import threading

import pytest

from cvo import pki
from cvo.errors import UsageError
from cvo.kube import connection_config
from cvo.kube.connection_config import ConnectionOptions, load_credentials, reload_credentials

SERVER = {"server": "https://api.cluster.invalid/"}


def config(name="a", cluster=SERVER, user=None, **context):
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name} | context}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    }


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def test_the_first_file_to_set_a_thing_wins(tmp_path, monkeypatch):
    first = config(user={"token": "first"}, namespace="one") | {"current-context": "", "clusters": None}
    second = config(cluster={"server": "https://second.invalid"}, user={"token": "second"}, namespace="two")
    files = [write(tmp_path / str(n), file) for n, file in enumerate((first, "", second, config("b")))]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", *files])))
    found = load_credentials(ConnectionOptions())
    assert (found.context, found.namespace, found.server) == ("a", "one", "https://second.invalid")
    assert found.headers == [("Authorization", "Bearer first")]
    other = load_credentials(ConnectionOptions(context="b"))
    assert (other.namespace, other.server, other.headers) == ("default", "https://api.cluster.invalid", [])


def test_paths_start_from_the_file_that_names_them(tmp_path, monkeypatch):
    clusters = config(cluster=SERVER | {"certificate-authority": "ca.crt"}) | {"users": []}
    user = {"tokenFile": "token", "client-certificate": "me.crt", "client-key": "me.key"}
    files = write(tmp_path / "a/config", clusters), write(tmp_path / "b/config", config(user=user))
    write(tmp_path / "b/token", "t\n")
    pki.issue("ca").save(tmp_path / "a", "ca")
    pki.issue("me").save(tmp_path / "b", "me")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    found = load_credentials(ConnectionOptions())
    assert found.headers == [("Authorization", "Bearer t")]
    assert len(found.tls.get_ca_certs()) == 1


def test_a_password_and_the_cluster_s_settings_are_used(tmp_path):
    cluster = SERVER | {"insecure-skip-tls-verify": True, "tls-server-name": "k", "proxy-url": "http://p"}
    file = write(tmp_path / "config", config(cluster=cluster, user={"username": "u", "password": "p"}))
    found = load_credentials(ConnectionOptions(file))
    assert found.headers == [("Authorization", "Basic dTpw")]
    assert (found.tls.check_hostname, found.server_name, found.proxy) == (False, "k", "http://p")


@pytest.mark.parametrize(
    ("later", "token"),
    [
        (config(user={"token": "new"}, namespace="other") | {"current-context": "b"}, "new"),
        (config(cluster={"server": "https://other.invalid"}, user={"token": "new"}), "old"),
        (config("b", user={"token": "new"}), "old"),
        ("half: [written", "old"),
        (None, "old"),
    ],
)
def test_a_changed_kubeconfig_gives_a_new_login_but_never_another_place(tmp_path, later, token):
    file = write(tmp_path / "config", config(user={"token": "old"}, namespace="one"))
    first = load_credentials(ConnectionOptions(file))
    write(file, later) if later else file.unlink()
    found = reload_credentials(first, threading.Event())
    assert (found.context, found.server, found.namespace) == ("a", first.server, "one")
    assert found.headers == [("Authorization", f"Bearer {token}")]


@pytest.mark.parametrize(("host", "server"), [("192.0.2.1", "192.0.2.1"), ("2001:db8::1", "[2001:db8::1]")])
def test_a_pod_uses_its_service_account(tmp_path, monkeypatch, host, server):
    write(tmp_path / "token", "t")
    write(tmp_path / "namespace", "here\n")
    pki.issue("ca").save(tmp_path, "ca")
    monkeypatch.setattr(connection_config, "_SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    found = load_credentials(ConnectionOptions())
    assert (found.server, found.namespace) == (f"https://{server}:6443", "here")
    assert found.headers == [("Authorization", "Bearer t")]
    assert found.expires < float("inf")
    write(tmp_path / "token", "next")
    assert reload_credentials(found, threading.Event()).headers == [("Authorization", "Bearer next")]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("users:\n- token: *hunter2\n", "config:2: the kubeconfig is not valid YAML"),
        ("- hunter2", "is not a kubeconfig"),
        ("# nothing", "there is no current context"),
        (config() | {"current-context": "b"}, 'there is no context "b"'),
        (config() | {"clusters": []}, 'names the cluster "a", which is not defined'),
        (config(cluster={}), "is not an http or https URL"),
        (config(cluster=SERVER | {"proxy-url": "ftp://p"}), "proxy-url is not an http"),
        (config(cluster=SERVER | {"certificate-authority-data": "aGk="}), "is not PEM certificates"),
        (config(cluster=SERVER | {"certificate-authority": "absent.crt"}), "absent.crt"),
        (config(user={"client-certificate-data": "hunter2"}), "client-certificate-data is not base64"),
        (config(user={"client-certificate-data": "aGk=", "client-key-data": "aGk="}), "are not a pair"),
        (config(cluster=SERVER | {"certificate-authority-data": "é"}), "authority-data is not base64"),
        (config(user={"token": ["hunter2"]}), "token must be a string"),
    ],
)
def test_a_bad_kubeconfig_says_what_is_wrong_and_quotes_no_secret(tmp_path, content, words):
    with pytest.raises(UsageError) as caught:
        load_credentials(ConnectionOptions(write(tmp_path / "config", content)))
    assert words in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "user",
    [
        {"token": "t"},
        {"tokenFile": "config"},
        {"username": "me", "password": "hush"},
        {"exec": {"command": "absent-plugin"}},
        {"auth-provider": {"name": "oidc"}},
    ],
)
def test_no_credential_is_sent_without_tls(tmp_path, user):
    file = write(tmp_path / "config", config(cluster={"server": "http://me:hush@127.0.0.1:1/k"}, user=user))
    found = load_credentials(ConnectionOptions(file))
    assert (found.server, found.headers) == ("http://127.0.0.1:1/k", [])

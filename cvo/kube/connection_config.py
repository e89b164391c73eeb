"""Loads the API server's address and credentials, from a kubeconfig or the pod's service account."""

import os
import ssl
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from yarl import URL

from cvo.errors import UsageError
from cvo.kube.kubeconfig import NO_CLUSTER_ADVICE, Context, NamedEntry, choose_context, has_content
from cvo.kube.kubeconfig_user import Login, basic_authorization, forget_logins, log_in
from cvo.net.http import PROXY_SCHEMES, environment_proxies, is_socks, parse_url, proxy_for, tls_context
from cvo.text import public_url

IN_CLUSTER = "in-cluster"

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True, slots=True)
class ConnectionOptions:
    """The --kubeconfig and --context flags."""

    kubeconfig: Path | None = None
    context: str | None = None


@dataclass(frozen=True, slots=True)
class Credentials:
    source: Context
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None = field(repr=False)
    expires: float
    """When to load them again, in seconds since the epoch."""
    headers: list[tuple[str, str]] = field(repr=False)

    @property
    def context(self) -> str:
        return self.source.name

    @property
    def namespace(self) -> str:
        return self.source.namespace


def load_credentials(options: ConnectionOptions, cancelled: threading.Event | None = None) -> Credentials:
    """Blocks for as long as an exec plugin takes, or until `cancelled` is set."""
    if options.kubeconfig and not os.path.exists(options.kubeconfig):  # noqa: PTH110
        raise UsageError(f"the kubeconfig {options.kubeconfig} does not exist", NO_CLUSTER_ADVICE)
    named = [options.kubeconfig] if options.kubeconfig else _default_paths()
    shown = os.pathsep.join(map(str, named))
    with _translate_errors(named):
        paths = [path for path in named if has_content(path)]
    if not paths and (not os.environ.get("KUBERNETES_SERVICE_HOST") or options != ConnectionOptions()):
        raise UsageError(f"no cluster is configured: there is no kubeconfig at {shown}", NO_CLUSTER_ADVICE)
    with _translate_errors(paths):
        context = choose_context(paths, options.context) if paths else _pod_context()
        return _credentials(context, cancelled or threading.Event())


def reload_credentials(old: Credentials, cancelled: threading.Event) -> Credentials:
    """Logs in again, to the same cluster. A new login in the kubeconfig is used, but it need not last."""
    context = old.source
    # By name, so that a `kubectl config use-context` meanwhile cannot redirect a rollout.
    with suppress(UsageError, OSError, ValueError):
        fresh = choose_context([path for path in context.files if has_content(path)], context.name)
        if all(fresh.cluster.text(key) == context.cluster.text(key) for key in ("server", "proxy-url")):
            context = replace(fresh, namespace=context.namespace, files=context.files)
    forget_logins()
    with _translate_errors(list(context.files)):
        return _credentials(context, cancelled)


def _default_paths() -> list[Path]:
    if listed := os.environ.get("KUBECONFIG"):
        return [Path(part) for part in listed.split(os.pathsep) if part]
    return [Path(os.path.expanduser("~/.kube/config"))]  # noqa: PTH111 (Path's raises for a user with no home.)


@contextmanager
def _translate_errors(paths: list[Path]) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        shown = os.pathsep.join(map(str, paths))
        source = f"the kubeconfig {shown}" if paths else "the pod's service account"
        raise UsageError(f"cannot use {source}: {error}") from None


def _pod_context() -> Context:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT") or 443
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    file = _SERVICE_ACCOUNT / "namespace"
    return Context(
        IN_CLUSTER,
        file.read_text().strip(),
        NamedEntry({"server": server, "certificate-authority": "ca.crt"}, file),
        NamedEntry({"tokenFile": "token"}, file),
    )


def _credentials(context: Context, cancelled: threading.Event) -> Credentials:
    # All else is checked first, so that nobody answers a prompt in vain.
    cluster, url = context.cluster, _server_url(context.cluster)
    server = public_url(str(url)).rstrip("/")
    proxy, tls, headers = _proxy(cluster, server), _tls(cluster), _impersonation(context.user)
    login = Login()
    if url.scheme == "https":  # Or anyone on the way could read a credential.
        login = log_in(context, cancelled)
        if url.user:
            login = replace(login, authorization=basic_authorization(url.user, url.password or ""))
    if login.certificate_and_key:
        _load_client_certificate(tls, login.certificate_and_key)
    headers = [(name, value) for name, value in [("Authorization", login.authorization), *headers] if value]
    for name, value in headers:
        if any(character < " " or character == "\x7f" for character in value):
            raise ValueError(f"the user's {name} has a line break or another control character")
    server_name = cluster.text("tls-server-name") or None
    return Credentials(context, server, tls, server_name, proxy, login.expires, headers)


def _server_url(cluster: NamedEntry) -> URL:
    text = cluster.text("server")
    # kubectl reads a bare HOST:PORT as http, whatever else the cluster has.
    url = parse_url(text if "/" in text.rstrip("/") else f"http://{text}")
    if url is None:
        raise ValueError(f'the server "{public_url(text)}" is not an http or https URL')
    return url


def _proxy(cluster: NamedEntry, server: str) -> str | None:
    own = cluster.text("proxy-url")
    proxy = own or proxy_for(server, environment_proxies())
    if proxy and not parse_url(proxy, PROXY_SCHEMES):
        name = "its proxy-url" if own else f"{URL(server).scheme.upper()}_PROXY"
        raise ValueError(f"{name} is not an http, https or socks5 URL")
    if is_socks(proxy) and cluster.text("tls-server-name"):
        raise ValueError("tls-server-name does not work through a SOCKS proxy; use an HTTP proxy or none")
    return proxy


def _tls(cluster: NamedEntry) -> ssl.SSLContext:
    authority = cluster.pem("certificate-authority")
    try:
        tls = tls_context(authority.decode(errors="replace"))
    except ssl.SSLError:
        raise ValueError("its certificate-authority is not PEM certificates") from None
    if cluster.fields.get("insecure-skip-tls-verify") is True:
        if authority:
            raise ValueError("it has both a certificate-authority and insecure-skip-tls-verify; remove one")
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls


def _load_client_certificate(tls: ssl.SSLContext, certificate_and_key: bytes) -> None:
    with tempfile.TemporaryDirectory() as private:  # Python reads a key only from a file.
        (file := Path(private, "pair")).write_bytes(certificate_and_key)
        try:
            tls.load_cert_chain(file, password="")  # With None, OpenSSL would prompt for one.
        except ssl.SSLError as error:
            if error.reason == "EE_KEY_TOO_SMALL":
                raise ValueError("its client-key is too weak: RSA needs 2048 bits") from None
            raise ValueError(
                "its client-certificate and client-key are not a pair in unencrypted PEM"
            ) from None


def _impersonation(user: NamedEntry) -> list[tuple[str, str]]:
    headers = [("Impersonate-Uid", uid)] if (uid := user.text("as-uid")) else []
    headers += [("Impersonate-Group", group) for group in user.texts("as-groups")]
    extra = NamedEntry(user.fields.get("as-user-extra") or {})
    for key in extra.fields:
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in extra.texts(key)]
    if headers and not user.text("as"):
        raise ValueError(f'the user "{user.name}" has as-uid, as-groups or as-user-extra without `as`')
    return [("Impersonate-User", user.text("as")), *headers]

"""Loads the API server's address and credentials, from a kubeconfig or the pod's service account."""

import os
import ssl
import tempfile
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

from cvo.errors import UsageError
from cvo.kube.kubeconfig import NO_CLUSTER_ADVICE, Context, NamedEntry, choose_context
from cvo.kube.kubeconfig_user import Login, log_in
from cvo.net.http import proxy_for, tls_context
from cvo.objects import Json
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
    context: str
    server: str
    namespace: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    expires: float
    """When to load them again, in seconds since the epoch."""
    headers: list[tuple[str, str]] = field(repr=False)


def load_credentials(options: ConnectionOptions) -> Credentials:
    """Blocks, for as long as an exec plugin takes."""
    if options.kubeconfig and not options.kubeconfig.exists():
        raise UsageError(f"the kubeconfig {options.kubeconfig} does not exist", NO_CLUSTER_ADVICE)
    named = str(options.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    paths = [path for part in named.split(os.pathsep) if part and (path := Path(part).expanduser()).exists()]
    paths = [path for path in paths if path.stat().st_size]
    if not paths and (not os.environ.get("KUBERNETES_SERVICE_HOST") or options != ConnectionOptions()):
        raise UsageError(f"no cluster is configured: there is no kubeconfig at {named}", NO_CLUSTER_ADVICE)
    try:
        return _credentials(choose_context(paths, options.context) if paths else _pod_context())
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        source = f"the kubeconfig {named}" if paths else "the pod's service account"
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


def _credentials(context: Context) -> Credentials:
    cluster = context.cluster
    server = cluster.text("server").rstrip("/")
    if urlsplit(server).scheme not in ("http", "https"):
        raise ValueError(f'the server "{server}" is not an http or https URL')
    proxy = cluster.text("proxy-url") or proxy_for(server, urllib.request.getproxies_environment())
    if proxy and not proxy.startswith(("http://", "https://")):
        raise ValueError("only http and https proxies are supported")
    if urlsplit(server).scheme == "https":
        login = log_in(context)
    else:  # Anyone on the way could read a credential, also a password in the URL.
        login, server = Login(), public_url(server)
    headers = [("Authorization", login.authorization), *_impersonation(context.user.fields)]
    return Credentials(
        context.name,
        server,
        context.namespace,
        _tls(cluster, login),
        cluster.text("tls-server-name") or None,
        proxy,
        login.expires,
        [(name, value) for name, value in headers if value],
    )


def _tls(cluster: NamedEntry, login: Login) -> ssl.SSLContext:
    if cluster.fields.get("insecure-skip-tls-verify") is True:
        tls = tls_context()
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    else:
        try:
            tls = tls_context(cluster.pem("certificate-authority").decode(errors="replace"))
        except ssl.SSLError:
            raise ValueError("its certificate-authority is not PEM certificates") from None
    if login.certificate_and_key:
        with tempfile.TemporaryDirectory() as private:  # Python reads a key only from a file.
            (file := Path(private, "pair")).write_bytes(login.certificate_and_key)
            try:
                tls.load_cert_chain(file)
            except ssl.SSLError:
                raise ValueError("its client-certificate and client-key are not a pair in PEM") from None
    return tls


def _impersonation(user: Json) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as", "")), ("Impersonate-Uid", user.get("as-uid", ""))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return headers

"""Finds the cluster and its credentials, through the official client's loaders."""

import logging
import os
import ssl
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from cvo.errors import UsageError
from cvo.objects import Json, mappings
from cvo.web import proxy_for

NO_CLUSTER_ADVICE = "Pass --kubeconfig, set KUBECONFIG, or start a throw-away cluster with `cvo cluster up`."

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_TOKEN_FILE_LIFE = 60.0


@dataclass(frozen=True, slots=True)
class Access:
    """Which cluster the user means."""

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


def load_credentials(access: Access) -> Credentials:
    """Blocks, for as long as an exec plugin takes."""
    if access.kubeconfig and not access.kubeconfig.exists():
        raise UsageError(f"the kubeconfig {access.kubeconfig} does not exist", NO_CLUSTER_ADVICE)
    named = str(access.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    paths = [path for part in named.split(os.pathsep) if part and (path := Path(part).expanduser()).exists()]
    paths = [path for path in paths if path.stat().st_size]
    if not paths and ("KUBERNETES_SERVICE_HOST" not in os.environ or access != Access()):
        raise UsageError(f"no cluster is configured: there is no kubeconfig at {named}", NO_CLUSTER_ADVICE)

    from kubernetes.config import ConfigException

    try:
        return _from_files(paths, access.context) if paths else _from_pod()
    except (ConfigException, OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        source = f"the kubeconfig {named}" if paths else "the pod's service account"
        raise UsageError(f"cannot use {source}: {error}") from None
    except yaml.YAMLError as error:
        # The parser's own text quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        where = f"{mark.name}:{mark.line + 1}" if mark else named
        raise UsageError(f"{where}: the kubeconfig is not valid YAML") from None


def _from_files(paths: list[Path], context: str | None) -> Credentials:
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    merger = KubeConfigMerger(os.pathsep.join(map(str, paths)))
    files = list(merger.config_files.values())
    # The library lets the last file choose the context; kubectl lets the first.
    context = context or next(filter(None, (file.get("current-context") for file in files)), None)
    known = sorted({entry["name"] for file in files for entry in mappings(file, "contexts")})
    if context is None or context not in known:
        problem = f'there is no context "{context}"' if context else "there is no current context"
        advice = f"Choose one with --context: {', '.join(known)}." if known else NO_CLUSTER_ADVICE
        raise UsageError(f"{problem} in {', '.join(map(str, paths))}", advice)

    # The library writes keys to files. They are gone as soon as they are loaded.
    with tempfile.TemporaryDirectory() as private, _logged_errors() as errors:
        loader = KubeConfigLoader(merger.config, context, config_base_path=None, temp_file_path=private)
        configuration = Configuration()
        configuration.proxy = None
        loader.load_and_set(configuration)
        if errors:
            raise UsageError(f'the credential plugin of the context "{context}" failed: {errors[0]}')
        chosen = loader.current_context["context"]
        users = (entry for file in files for entry in mappings(file, "users"))
        user = next((entry.get("user") or {} for entry in users if entry["name"] == chosen.get("user")), {})
        expires = time.time() + _TOKEN_FILE_LIFE if "tokenFile" in user else float("inf")
        if expiry := getattr(loader, "expiry", None):
            expires = max(expiry.timestamp() - 10, time.time() + 1)
        return _credentials(configuration, context, chosen.get("namespace") or "default", expires, user)


def _from_pod() -> Credentials:
    from kubernetes.client import Configuration
    from kubernetes.config import load_incluster_config

    configuration = Configuration()
    configuration.proxy = None
    load_incluster_config(configuration)
    namespace = _POD_NAMESPACE.read_text().strip()
    return _credentials(configuration, "in-cluster", namespace, time.time() + _TOKEN_FILE_LIFE, {})


def _credentials(configuration: Any, context: str, namespace: str, expires: float, user: Json) -> Credentials:
    # Not create_default_context: from Python 3.13 it refuses cluster certificates that kubectl accepts.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not configuration.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif configuration.ssl_ca_cert:
        tls.load_verify_locations(configuration.ssl_ca_cert)
    else:
        tls.load_default_certs()
    if configuration.cert_file:
        tls.load_cert_chain(configuration.cert_file, configuration.key_file)
    headers = [(entry["key"], entry["value"].strip()) for entry in configuration.auth_settings().values()]
    server = configuration.host
    if urlsplit(server).scheme not in ("http", "https"):
        raise ValueError(f'the server "{server}" is not an http or https URL')
    proxy = configuration.proxy or proxy_for(server, urllib.request.getproxies_environment())
    if proxy and not proxy.startswith(("http://", "https://")):
        raise ValueError("only http and https proxies are supported")
    name = configuration.tls_server_name
    return Credentials(context, server, namespace, tls, name, proxy, expires, headers + _impersonation(user))


def _impersonation(user: Json) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{urllib.parse.quote(key, safe='')}", value) for value in values]
    return [(name, value) for name, value in headers if value]


@contextmanager
def _logged_errors() -> Iterator[list[str]]:
    """The library logs an exec plugin's failure and goes on with no credentials."""
    errors: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            errors.append(record.getMessage())

    collector = Collector(logging.ERROR)
    logging.getLogger().addHandler(collector)
    try:
        yield errors
    finally:
        logging.getLogger().removeHandler(collector)

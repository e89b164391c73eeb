"""Points Helm at the cluster that cvo is connected to."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson

from cvo.kube.connection_config import Credentials
from cvo.kube.kubeconfig import NamedEntry
from cvo.kube.transport import Transport
from cvo.objects import Json

_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@contextmanager
def helm_flags(transport: Transport) -> Iterator[tuple[str, ...]]:
    """A kubeconfig that Helm cannot open, such as a pipe, is copied to a private folder meanwhile."""
    context, kubeconfig = transport.credentials.source, transport.options.kubeconfig
    by_name = f"--kube-context={context.name}"
    if not context.files:  # Helm finds the pod's service account itself.
        yield ()
    elif all(map(_is_shared, context.files)):
        yield (by_name, f"--kubeconfig={kubeconfig}") if kubeconfig else (by_name,)
    else:
        with tempfile.TemporaryDirectory() as private:
            (copy := Path(private, "kubeconfig")).write_bytes(
                orjson.dumps(_kubeconfig(transport.credentials))
            )
            yield by_name, f"--kubeconfig={copy}"


def _is_shared(path: Path) -> bool:
    """Whether the path means the same file to a child process."""
    return path.is_file() and path.parent not in (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def _kubeconfig(credentials: Credentials) -> Json:
    context = credentials.source
    return {
        "contexts": [{"name": context.name, "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": _with_full_paths(context.cluster)}],
        "users": [{"name": "it", "user": _user(credentials)}],
    }


def _user(credentials: Credentials) -> Json:
    """Helm gets no refresh token: it may be spent already, and the next one would be lost with the copy."""
    fields = _with_full_paths(credentials.source.user)
    scheme, _, token = dict(credentials.headers).get("Authorization", "").partition(" ")
    if fields.pop("auth-provider", None) and scheme == "Bearer":
        fields["token"] = token
    return fields


def _with_full_paths(entry: NamedEntry) -> Json:
    fields = entry.fields | {
        key: str(entry.resolve(entry.text(key))) for key in _PATH_KEYS if entry.text(key)
    }
    plugin = NamedEntry(entry.fields.get("exec") or {})
    if os.sep in plugin.text("command"):
        fields["exec"] = plugin.fields | {"command": str(entry.resolve(plugin.text("command")))}
    return fields

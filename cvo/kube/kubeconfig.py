"""Picks one context out of kubeconfig files, which merge as they do for kubectl."""

import base64
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cvo.errors import UsageError
from cvo.objects import Json, mappings
from cvo.payload.errors import LineError
from cvo.payload.yaml_documents import decode, to_text

NO_CLUSTER_ADVICE = "Point KUBECONFIG at a cluster's kubeconfig, or start a throw-away one: `cvo cluster up`."

# What came through each pipe, by its device and inode. It can be read only once.
_piped: dict[tuple[int, int], bytes] = {}


@dataclass(frozen=True, slots=True)
class NamedEntry:
    """A context, cluster or user."""

    fields: Json = field(default_factory=dict, repr=False)
    file: Path = Path()
    """The kubeconfig that defines it."""
    name: str = ""

    def resolve(self, path: str) -> Path:
        """A relative path starts from the kubeconfig's folder. As in Go, its `..` does not follow a link."""
        return Path(path if Path(path).is_absolute() else os.path.normpath(self.file.parent / path))

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        if value is not None and not isinstance(value, str):
            raise ValueError(f"{key} must be a string")
        return value or ""

    def texts(self, key: str) -> list[str]:
        values = self.fields.get(key) or []
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            raise ValueError(f"{key} must be a list of strings")
        return values

    def pem(self, key: str) -> bytes:
        """From `KEY-data`, or from the file that `KEY` names."""
        data, path = self.text(f"{key}-data"), self.text(key)
        if data and path:
            raise ValueError(f'"{self.name}" has both {key} and {key}-data; remove one')
        if data:
            try:
                return base64.b64decode(data)
            except ValueError:
                raise ValueError(f"{key}-data is not base64") from None
        return self.resolve(path).read_bytes() if path else b""


@dataclass(frozen=True, slots=True)
class Context:
    name: str
    namespace: str
    cluster: NamedEntry
    user: NamedEntry
    files: tuple[Path, ...] = ()
    """The kubeconfigs that were merged. A pod's service account has none."""


def choose_context(paths: Sequence[Path], name: str | None) -> Context:
    """The first file to set a value wins. Raises ValueError or OSError for a bad file."""
    files = [(read_file(path), path.absolute()) for path in paths]
    contexts, clusters, users = (_merged(files, kind) for kind in ("context", "cluster", "user"))
    name = name or next(filter(None, (NamedEntry(file).text("current-context") for file, _ in files)), None)
    if name is None or name not in contexts:
        problem = f'there is no context "{name}"' if name else "there is no current context"
        choice = f"Choose one with --context: {', '.join(sorted(contexts))}."
        raise UsageError(
            f"{problem} in {', '.join(map(str, paths))}", choice if contexts else NO_CLUSTER_ADVICE
        )
    cluster, user, namespace = map(contexts[name].text, ("cluster", "user", "namespace"))
    if cluster not in clusters:
        raise ValueError(f'the context "{name}" names the cluster "{cluster}", which is not defined')
    merged = tuple(path for _, path in files)
    return Context(name, namespace or "default", clusters[cluster], users.get(user, NamedEntry()), merged)


def _merged(files: Sequence[tuple[Json, Path]], kind: str) -> dict[str, NamedEntry]:
    merged: dict[str, NamedEntry] = {}
    for file, path in files:
        entries: dict[str, NamedEntry] = {}
        for item in mappings(file, f"{kind}s"):
            name, fields = str(item.get("name")), item.get(kind)
            if name in entries:
                raise UsageError(f'{path} defines the {kind} "{name}" twice', "Remove one of them.")
            entries[name] = NamedEntry(fields if isinstance(fields, dict) else {}, path, name)
        merged = entries | merged
    return merged


def has_content(path: Path) -> bool:
    return path.exists() and bool(_read_bytes(path))


def _read_bytes(path: Path) -> bytes:
    status = path.stat()
    if stat.S_ISREG(status.st_mode):
        return path.read_bytes()
    pipe = status.st_dev, status.st_ino
    if pipe not in _piped:
        _piped[pipe] = path.read_bytes()
    return _piped[pipe]


def read_file(path: Path) -> Json:
    try:
        document = next(decode(to_text(_read_bytes(path))), None)
    except LineError as error:
        document = error
    if isinstance(document, LineError):  # The parser's message may quote a token.
        raise UsageError(f"{path}:{document.line}: the kubeconfig is not valid YAML")
    if document and not isinstance(document.value, dict):
        raise UsageError(f"{path} is not a kubeconfig: it holds no mapping")
    return document.value if document else {}

"""Picks one context out of kubeconfig files, which merge as they do for kubectl."""

import base64
import binascii
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cvo.errors import UsageError
from cvo.objects import Json, mappings
from cvo.payload.errors import LineError
from cvo.payload.yaml_documents import decode, to_text

NO_CLUSTER_ADVICE = "Point KUBECONFIG at a cluster's kubeconfig, or start a throw-away one: `cvo cluster up`."


@dataclass(frozen=True, slots=True)
class NamedEntry:
    """A context, cluster or user."""

    fields: Json = field(default_factory=dict, repr=False)
    file: Path = Path()
    """The kubeconfig that defines it."""
    name: str = ""

    @property
    def folder(self) -> Path:
        """Relative paths start there."""
        return self.file.parent

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        if value is not None and not isinstance(value, str):
            raise ValueError(f"{key} must be a string")
        return value or ""

    def pem(self, key: str) -> bytes:
        """From `KEY-data`, or from the file that `KEY` names."""
        if data := self.text(f"{key}-data"):
            try:
                return base64.b64decode(data)
            except binascii.Error:
                raise ValueError(f"{key}-data is not base64") from None
        return (self.folder / self.text(key)).read_bytes() if self.text(key) else b""


@dataclass(frozen=True, slots=True)
class Context:
    name: str
    namespace: str
    cluster: NamedEntry
    user: NamedEntry


def choose_context(paths: Sequence[Path], name: str | None) -> Context:
    """The first file to set a value wins. Raises ValueError or OSError for a bad file."""
    files = [(read_file(path), path.absolute()) for path in paths]
    contexts, clusters, users = (
        {
            str(item.get("name")): NamedEntry(
                item[kind] if isinstance(item.get(kind), dict) else {}, path, str(item.get("name"))
            )
            for file, path in reversed(files)
            for item in mappings(file, f"{kind}s")
        }
        for kind in ("context", "cluster", "user")
    )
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
    return Context(name, namespace or "default", clusters[cluster], users.get(user, NamedEntry()))


def read_file(path: Path) -> Json:
    try:
        document = next(decode(to_text(path.read_bytes())), None)
    except LineError as error:
        document = error
    if isinstance(document, LineError):  # The parser's message may quote a token.
        raise UsageError(f"{path}:{document.line}: the kubeconfig is not valid YAML")
    if document and not isinstance(document.value, dict):
        raise UsageError(f"{path} is not a kubeconfig: it holds no mapping")
    return document.value if document else {}

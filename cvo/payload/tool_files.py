"""Recognises the files of other tools that often sit among manifests."""

import re
from typing import Any, NamedTuple

from cvo.objects import dig
from cvo.payload.yaml_documents import Document, decode

KUSTOMIZATION = (
    "this is a Kustomization, not a manifest. cvo renders one only as the kustomization.yaml of a folder "
    "that --payload or a component names; otherwise use the output of `kustomize build`"
)
KUSTOMIZATION_FILE = "Kustomization"
"""The one name that kustomize reads and that has no extension."""


class ToolFile(NamedTuple):
    text: str
    refused: bool = False
    """It says how to make the manifests, so the files beside it are not what is meant to be applied."""


def _rendered_by(what: str, command: str) -> ToolFile:
    advice = f"use the output of `{command}` as the payload"
    return ToolFile(f"this is {what}, not a manifest, and cvo does not render it; {advice}", refused=True)


_OTHER_TOOLS = (
    r"(docker-)?compose|fleet|mkdocs|package(-lock)?|renovate|skaffold|taskfile|artifacthub-(pkg|repo)"
)
# By the file's name, less its extension.
_NAMES = {
    r"kustomization": ToolFile(KUSTOMIZATION, refused=True),
    r"chart": ToolFile(
        "this is a Helm chart's Chart.yaml, not a manifest. cvo renders a chart only if --payload or a "
        "component's `chart` names its folder or .tgz; otherwise use the output of `helm template`",
        refused=True,
    ),
    r"helmfile": _rendered_by("a helmfile", "helmfile template"),
    r"(.*[-_.])?values([-_.].*)?": ToolFile("it holds a Helm chart's values"),
    r"\.sops": ToolFile("it is the configuration of SOPS"),
    rf"\..*|{_OTHER_TOOLS}": ToolFile("it is another tool's configuration"),
}
_NAME = re.compile(r"(?:0000_[0-9]+_[^_]+_)?(.*)\.\w+", re.DOTALL)  # `cvo release new` adds the prefix.


def recognise(name: str, text: str) -> ToolFile | None:
    """A file that holds a manifest, even a faulty one, is read as manifests whatever its name."""
    stem = _NAME.sub(r"\1", name.lower())
    found = next((file for pattern, file in _NAMES.items() if re.fullmatch(pattern, stem)), None)
    if found and all(isinstance(each, Document) and not _is_object(each.value) for each in decode(text)):
        return found
    return None


def holds_no_manifest(text: str) -> bool:
    return not any(isinstance(each, Document) and _is_object(each.value) for each in decode(text))


def is_kustomization(value: Any) -> bool:
    """Flux has a kind of this name too, which is a manifest."""
    return str(dig(value, "apiVersion")).startswith("kustomize.config.k8s.io/") or (
        dig(value, "kind") == "Kustomization" and not value.keys() & {"metadata", "spec"}
    )


def _is_object(value: Any) -> bool:
    """A Chart.yaml has an `apiVersion`, and values may have a `kind`."""
    has = {key for key in ("apiVersion", "kind", "metadata") if dig(value, key)}
    if is_kustomization(value) or str(dig(value, "apiVersion")).startswith("skaffold/"):
        return False
    return len(has) > 1 or bool(dig(value, "metadata", "name"))

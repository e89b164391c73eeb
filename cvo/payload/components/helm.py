"""Renders a chart with `helm template`."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cvo.objects import CRD, Kind
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.components.chart_files import ChartFiles, calls_in
from cvo.payload.components.model import Rendering, Text, digest_of_parts
from cvo.payload.components.programs import RENDERED, RenderError, run
from cvo.payload.kinds import Definition, is_built_in
from cvo.payload.layout import File
from cvo.payload.manifests import Manifest, read_manifests

_SOURCE = re.compile(r"^---\n# Source: [^/\n]*/(.*)\n", re.MULTILINE)
_IN_CRDS = re.compile(r"(charts/[^/]+/)*crds/")
_ONLY_SERVED = "--disable-openapi-validation"
"""Passed just when Helm would validate, which is when it ignores --api-versions."""
# These would send Helm to another cluster than ours, or change what it prints.
_NOT_PASSED_ON = ("HELM_KUBE", "HELM_NAMESPACE", "HELM_DEBUG")


@dataclass(frozen=True, slots=True)
class Chart:
    files: ChartFiles
    shown: str
    """Its path, as messages name it."""
    values: tuple[str, ...] = ()
    """The text of each file of values."""
    sets: tuple[str, ...] = ()
    is_chart = True

    @property
    def digest(self) -> str:
        return digest_of_parts((self.files.digest, *self.values, "--set", *self.sets))

    def may_call(self, function: str) -> bool:
        """A chart may evaluate a value as a template."""
        texts = (*self.values, *self.sets)
        return function in self.files.functions or any(function in calls_in(text) for text in texts)

    def render(self, name: str, facts: ClusterFacts, promised: frozenset[str]) -> Rendering:
        try:
            return _Renderer(self, name, facts, promised).render()
        except RenderError:
            if facts.helm_flags is not None or name in facts.installing or not self.may_call("lookup"):
                raise
            # Many charts refuse an update when they cannot look up their passwords.
            installing = ClusterFacts(frozenset({name}), facts.namespace, facts.kubernetes, facts.apis)
            found = _Renderer(self, name, installing, promised).render()
            warning = (
                f"{self.shown} is rendered as for an install, since its update needs `lookup`, and a cluster"
            )
            return replace(found, warnings=(warning,))


class _Renderer:
    def __init__(self, chart: Chart, name: str, facts: ClusterFacts, promised: frozenset[str]) -> None:
        if not (helm := shutil.which("helm")):
            raise RenderError(
                "a chart needs helm, which is not on PATH. Install it: https://helm.sh/docs/intro/install/"
            )
        self._helm, self._chart, self._name, self._facts = helm, chart, name, facts
        self._apis = facts.apis | promised
        self._server_flags = self._flags_for_server()

    def render(self) -> Rendering:
        chart, texts = self._chart, self._template()
        # Helm creates a chart's `crds/` before it renders the rest.
        if own := set(_apis_in(texts)) - self._apis:
            self._apis |= own
            self._server_flags = self._flags_for_server()
            texts = self._template()
        if chart.may_call("now"):
            time.sleep(1)
        again, looks_up = self._template(), chart.may_call("lookup")
        blind = looks_up and not self._server_flags
        return Rendering(texts, None if again == texts else again, blind, self._warnings(blind), looks_up)

    @property
    def _awaited_apis(self) -> frozenset[str]:
        """Those that the chart asks about, and that the release has yet to add."""
        return self._chart.files.asked & (self._apis - self._facts.apis)

    def _flags_for_server(self) -> list[str]:
        """Helm reads the cluster itself only where flags cannot tell it enough."""
        facts, chart = self._facts, self._chart
        # Without a cluster, Helm claims every built-in API version that there has ever been.
        wrong = [
            api
            for api in chart.files.asked - self._apis
            if api.count("/") == 1 and is_built_in(Kind(api.partition("/")[0], ""))
        ]
        if facts.helm_flags is None or not (wrong or chart.may_call("lookup")):
            return []
        flags = ["--dry-run=server", *facts.helm_flags]
        is_helm_3 = self._run("version", "--short").startswith("v3.")
        if is_helm_3 and not wrong:
            return flags
        # From here on Helm takes only the cluster's word for its APIs. An install has little to look up.
        if self._name in facts.installing and self._awaited_apis:
            return []
        if is_helm_3:
            flags.append("--validate")
        return [*flags, _ONLY_SERVED]

    def _warnings(self, blind: bool) -> tuple[str, ...]:
        is_unseen = _ONLY_SERVED in self._server_flags
        if self._facts.helm_flags is None or not self._awaited_apis or not (blind or is_unseen):
            return ()
        effect = "its `lookup` finds nothing" if blind else "it is told that there is none"
        return (
            f"{self._chart.shown} asks for {min(self._awaited_apis)}, which the release has yet to add. "
            f"In this run {effect}, so apply once more afterwards",
        )

    def _template(self) -> tuple[Text, ...]:
        chart, facts = self._chart, self._facts
        flags = [f"--namespace={facts.namespace}", "--include-crds", *self._server_flags]
        if self._name not in facts.installing:
            flags.append("--is-upgrade")
        if facts.kubernetes:
            flags.append(f"--kube-version={facts.kubernetes}")
        flags += [f"--api-versions={api}" for api in sorted(self._apis)]
        with tempfile.TemporaryDirectory() as private:
            for number, text in enumerate(chart.values):
                (file := Path(private, f"values-{number}.yaml")).write_text(text, encoding="utf-8")
                flags.append(f"--values={file}")
            flags += [f"--set={each}" for each in chart.sets]
            # What Helm prints, it first checks against the cluster, which may not serve each kind yet.
            if self._server_flags:
                flags.append(f"--output-dir={Path(private, 'out')}")
            try:
                output = self._run("template", *flags, "--", self._name, chart.files.location.absolute())
            except RenderError as error:
                raise RenderError(f"the chart does not render: {error}") from None
            if self._server_flags:
                written = (path for path in Path(private, "out").rglob("*") if path.is_file())
                output = "".join(path.read_text(encoding="utf-8") for path in written)
        return _by_template(chart.shown, output)

    def _run(self, *args: str | Path) -> str:
        env = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_PASSED_ON)}
        env |= {"HELM_NO_PLUGINS": "1", "HELM_PLUGINS": os.devnull}
        return run([self._helm, *args], env)


def _by_template(shown: str, output: str) -> tuple[Text, ...]:
    """Helm sorts the documents by kind, and names each one's template."""
    documents: dict[str, list[str]] = {}
    _, *parts = _SOURCE.split(output)
    for path, text in zip(parts[::2], parts[1::2], strict=True):
        documents.setdefault(path, []).append(text)
    files = []
    for path, texts in sorted(documents.items()):
        in_crds = bool(_IN_CRDS.match(path))  # Those are no templates, so their lines are the file's own.
        name = os.path.normpath(f"{shown}/{path}") + ("" if in_crds else RENDERED)
        files.append(Text(name, "---\n".join(texts), first=in_crds))
    return tuple(files)


def _apis_in(texts: Sequence[Text]) -> Iterator[str]:
    for path, text, first in texts:
        found = read_manifests(File(path, None, ""), text) if first else ()
        yield from apis_of([each for each in found if isinstance(each, Manifest)])


def apis_of(manifests: Sequence[Manifest]) -> Iterator[str]:
    """What these CRDs add to a chart's Capabilities."""
    for manifest in manifests:
        if manifest.identity.type == CRD and not manifest.deletes and not manifest.left_out:
            kind, _, _, versions = Definition.of(manifest.body())
            for version in versions:
                yield from (f"{kind.group}/{version}", f"{kind.group}/{version}/{kind.name}")

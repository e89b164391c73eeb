"""Renders a release of components for an install and for an update, and gives the files that store it."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import msgspec

from cvo.errors import UsageError
from cvo.objects import SECRET, FieldPath
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.components.assemble import Assembler
from cvo.payload.components.frozen import index
from cvo.payload.components.frozen.advice import Adviser
from cvo.payload.components.frozen.built_in_apis import served_by
from cvo.payload.components.frozen.chart_copy import ChartCopy
from cvo.payload.components.frozen.examine import Examiner, LookupRenderError
from cvo.payload.components.helm import Chart, apis_of
from cvo.payload.components.model import Component, Rendering, Source, Text
from cvo.payload.components.programs import RENDERED, RenderError
from cvo.payload.errors import PayloadError, Problem
from cvo.payload.exclusion_rules import Selection
from cvo.payload.field_paths import spelled
from cvo.payload.release import DEFAULT_PROFILE, LoadedRelease
from cvo.payload.selected_payload import select

DEFAULT_KUBERNETES = "1.34"

_ADVICE = (
    "A frozen chart must be the same each time, with no cluster. Set a lone chart's values with --set or "
    "--values, and a component's in a file that its `values` lists. The payload will hold them unencrypted. "
    "Where no value helps, `ignore` the object or the looked-up field in cvo.toml, or apply it unfrozen."
)


@dataclass(frozen=True, slots=True)
class Target:
    """The cluster that charts are rendered for."""

    kubernetes: str = DEFAULT_KUBERNETES
    apis: frozenset[str] = frozenset()
    """Besides those of Kubernetes itself."""
    namespace: str | None = None

    def facts(self) -> ClusterFacts:
        if not (match := re.fullmatch(r"v?1\.([1-9][0-9]{0,2})(\.(?:0|[1-9][0-9]{0,3}))?", self.kubernetes)):
            raise UsageError(f'--kubernetes "{self.kubernetes}" is not a version', "Write it like 1.34.")
        apis = set(served_by(int(match[1])))
        for api in self.apis:
            if not (parts := re.fullmatch(r"((?:[a-z0-9][-a-z0-9.]*/)?v[0-9]\w*)(/\w+)?", api, re.ASCII)):
                raise UsageError(f'--api-versions "{api}" must read GROUP/VERSION or GROUP/VERSION/KIND')
            apis |= {api, parts[1]}
        version = f"v1.{match[1]}{match[2] or '.0'}"
        return ClusterFacts(frozenset(), self.namespace or Selection().namespace, version, frozenset(apis))


@dataclass(frozen=True, slots=True)
class Frozen:
    files: dict[str, str]
    """By name: the index and the texts."""
    release: LoadedRelease
    """As for an install."""
    warnings: tuple[str, ...]
    namespace: str | None
    """For the components that name none, if that is now fixed."""


def freeze(source: Source, shown: str, target: Target) -> Frozen:
    """Raises PayloadError for what cannot be frozen, or would not load."""
    facts = target.facts()
    charts = {
        each.settings.name: _RecordedChart(each.contents, Examiner(source, each))
        for each in source.components
        if isinstance(each.contents, Chart)
    }
    components = (replace(c, contents=charts.get(c.settings.name, c.contents)) for c in source.components)
    assembler = Assembler(replace(source, components=tuple(components)), shown, None, DEFAULT_PROFILE)
    releases, warnings = [], list[str]()
    for installing in (frozenset(assembler.namespaces), frozenset[str]()):
        releases.append(release := assembler.release(replace(facts, installing=installing)))
        if problems := [problem for chart in charts.values() for problem in chart.problems]:
            raise PayloadError(shown, problems, _ADVICE)
        warnings += _checked(release)
    # An `ignore` may match only in an install, or only in an update.
    once = set(releases[0].warnings) ^ set(releases[1].warnings)
    warnings = [each for each in warnings if each not in once]
    warnings += [warning for chart in charts.values() for warning in chart.warnings]
    is_fixed = target.namespace or any(assembler.namespaces[name] is None for name in charts)
    writer = _Writer(facts, frozenset(apis_of(releases[0].manifests)))
    stored = index.Index(
        index.FORMAT,
        releases[0].version,
        tuple(writer.component(each, charts.get(each.settings.name)) for each in source.components),
        source.name,
        source.previous,
        facts.namespace if is_fixed else None,
        dict(sorted(source.values.items())),
        source.rules,
    )
    files = writer.files | {index.FILE: msgspec.json.format(msgspec.json.encode(stored)).decode() + "\n"}
    return Frozen(files, releases[0], tuple(dict.fromkeys(warnings)), stored.namespace)


def _checked(release: LoadedRelease) -> Sequence[str]:
    """Its warnings."""
    try:
        return select(release, Selection(namespace=release.namespace)).warnings
    except UsageError as error:
        if isinstance(error, PayloadError) or not release.manifests:
            raise
        return release.warnings  # It may be wholly for another profile.


@dataclass(slots=True)
class _RecordedChart:
    """Stands in for a chart, so that the Assembler gives it the APIs of earlier levels."""

    chart: Chart
    examiner: Examiner
    renderings: dict[bool, Rendering] = field(default_factory=dict)
    """By whether it is an install."""
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    is_chart = True

    @property
    def digest(self) -> str:
        return self.chart.digest

    def render(self, name: str, facts: ClusterFacts, promised: frozenset[str]) -> Rendering:
        copy, installing = ChartCopy.of(self.chart, name, facts, promised), name in facts.installing
        try:
            found = self.examiner.examine(copy)
        except LookupRenderError as error:
            why = Adviser(self.examiner, copy).on_error(error)
            self.problems.append(self.examiner.component.locate(("chart",), why))
            return Rendering(())
        except RenderError as error:
            if installing:
                raise
            blind = ", in which `lookup` finds nothing" if copy.looks_up else ""
            raise RenderError(f"for a frozen update{blind}, {error}") from None
        if found.findings:
            self.problems += Adviser(self.examiner, copy).on_findings(found.findings)
        self.warnings += [
            f"{manifest.source}: the chart looks up {spelled(path)} of {manifest.identity}. "
            "What the cluster has there is kept, and the frozen value is used only where it has none"
            for manifest, path, _ in found.kept
            if manifest.identity.type == SECRET
        ]
        if found.first_lookup and not found.kept:
            self.warnings.append(
                f'the chart of "{name}" looks up {found.first_lookup}. With these values, no field was found '
                "to depend on its lookups, so it is frozen as if they found nothing"
            )
        self.renderings[installing] = found.rendering
        return found.rendering


class _Writer:
    def __init__(self, facts: ClusterFacts, added_apis: frozenset[str]) -> None:
        self._facts, self._added_apis = facts, added_apis
        self.files: dict[str, str] = {}

    def component(self, component: Component, recorded: _RecordedChart | None) -> index.StoredComponent:
        settings = component.settings
        fields: list[FieldPath] = [("namespace",), ("chart",)]
        fields += [("ignore", number) for number in range(len(settings.ignore))]
        fields += [("no-wait", number) for number in range(len(settings.no_wait))]
        lines = {spelled(each): line for each in fields if (line := component.locate(each, "").line)}
        stored = index.StoredComponent(settings, component.locate((), "").path, lines)
        if recorded is None:
            rendering = component.contents.render(settings.name, self._facts, frozenset())
            files = self._texts(settings.name, rendering)
            return msgspec.structs.replace(
                stored, files=files, warnings=rendering.warnings, unread=rendering.unread
            )
        chart = index.StoredChart(
            recorded.digest,
            self._facts.kubernetes,
            self._texts(settings.name, recorded.renderings[True]),
            self._texts(settings.name, recorded.renderings[False]),
            tuple(sorted(recorded.chart.files.asked - self._facts.apis - self._added_apis)),
        )
        return msgspec.structs.replace(stored, chart=chart)

    def _texts(self, component: str, rendering: Rendering) -> tuple[index.StoredText, ...]:
        return tuple(
            index.StoredText(
                text.path,
                self._store(component, text),
                hashlib.sha256(text.text.encode()).hexdigest(),
                text.first,
                tuple(index.KeptField(line, at) for path, line, at in rendering.kept if path == text.path),
            )
            for text in rendering.texts
        )

    def _store(self, component: str, text: Text) -> str:
        """A text that an install and an update share is stored once."""
        name = next(each for each in _names(component, text) if self.files.get(each) in (None, text.text))
        self.files[name] = text.text
        return name


def _names(component: str, text: Text) -> Iterator[str]:
    """In lower case, since some file systems have only one."""
    words = re.findall(r"[a-z0-9][-a-z0-9.]*", f"{component}/{text.path.removesuffix(RENDERED)}".lower())
    stem = "_".join(words)[:150] or "text"
    yield f"{stem}.frozen"
    for number in count(2):
        yield f"{stem}.{number}.frozen"

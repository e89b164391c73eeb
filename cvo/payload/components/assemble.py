"""Renders a source's components for one cluster, and joins them into a release."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby

import msgspec

from cvo.objects import GIVEN_NAMESPACES, NAMESPACE, Identity
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.components.helm import apis_of
from cvo.payload.components.model import Component, Source, digest_of_parts
from cvo.payload.components.parse import Parsed, arrange, idle_settings, parse
from cvo.payload.components.programs import RenderError
from cvo.payload.errors import PayloadError
from cvo.payload.kinds import is_built_in, is_built_in_and_namespaced
from cvo.payload.layout import File, Layout
from cvo.payload.manifests import CREATE_ONLY, Manifest, encode
from cvo.payload.metadata import Metadata
from cvo.payload.release import CONTENT_IMAGE, DEFAULT_VERSION, LoadedRelease

_AT_ONCE = 4


class Assembler:
    """It remembers what it has rendered, so that a chart's made-up values stay the same within a run."""

    def __init__(self, source: Source, shown: str, image: str | None, profile: str) -> None:
        self.source, self._shown, self._profile = source, shown, profile
        self._components = sorted(source.components, key=lambda each: each.settings.level)
        self._parsed: dict[object, Parsed] = {}
        version = source.version or DEFAULT_VERSION
        self._metadata = Metadata(version, source.previous or (), any_previous=source.previous is None)
        described = (version, source.previous, sorted(source.values.items()), source.rules)
        parts = ((msgspec.json.encode(each.settings), each.contents.digest) for each in self._components)
        self.digest = digest_of_parts(
            (msgspec.json.encode(described), *(one for pair in parts for one in pair))
        )
        self._image = image or f"{CONTENT_IMAGE}@sha256:{self.digest}"

    @property
    def namespaces(self) -> dict[str, str | None]:
        return {each.settings.name: each.settings.namespace for each in self._components}

    @property
    def fixed_namespace(self) -> str | None:
        return self.source.namespace

    @property
    def has_charts(self) -> bool:
        return any(each.contents.is_chart for each in self._components)

    def release(self, facts: ClusterFacts | None) -> LoadedRelease:
        parsed = self._parse_all(facts)
        if problems := [problem for each in parsed for problem in each.problems]:
            raise PayloadError(self._shown, problems)
        installing = frozenset(facts.installing & self.namespaces.keys() if facts else ())
        manifests: list[Manifest] = []
        warnings = [*self.source.warnings, *(warning for each in parsed for warning in each.warnings)]
        for component, each in zip(self._components, parsed, strict=True):
            own = arrange(self.source, component, each, installing=component.settings.name in installing)
            manifests += own
            if facts:
                warnings += map(str, idle_settings(component, own))
        if facts:
            manifests = list(self._with_namespaces(manifests, facts.namespace))
            kinds = {each.identity.type for each in manifests if not each.hook and not each.left_out}
            warnings += filter(None, (rule.why_idle(kinds, "the release") for rule in self.source.rules))
        files = tuple(dict.fromkeys(manifest.file for manifest in manifests))
        return LoadedRelease(
            self._shown,
            self._metadata,
            self._image,
            Layout(files, False, "", "", (), ()),
            tuple(manifests),
            tuple(warnings),
            self._profile,
            date=0,
            texts={text.path: text.text for each in parsed for text in each.texts},
            unread=tuple(sentence for each in parsed for sentence in each.unread),
            components=self,
            installing=installing,
            namespace=facts.namespace if facts else "",
            name=self.source.name,
        )

    def _parse_all(self, facts: ClusterFacts | None) -> list[Parsed]:
        """Level by level, since a chart sees the APIs that earlier levels add."""
        parsed: list[Parsed] = []
        promised: frozenset[str] = frozenset()
        counted = 0
        for _, group in groupby(self._components, lambda each: each.settings.level):
            level = list(group)
            if facts and any(each.contents.is_chart for each in level):
                promised = promised.union(*(apis_of(each.manifests) for each in parsed[counted:]))
                counted = len(parsed)
            with ThreadPoolExecutor(_AT_ONCE) as pool:
                # Only a chart waits for another process. Parsing in threads would just take more memory.
                charts = {
                    each.settings.name: pool.submit(self._parse, each, facts, promised)
                    for each in level
                    if each.contents.is_chart
                }
                parsed += [
                    work.result()
                    if (work := charts.get(each.settings.name))
                    else self._parse(each, facts, promised)
                    for each in level
                ]
        return parsed

    def _parse(self, component: Component, facts: ClusterFacts | None, promised: frozenset[str]) -> Parsed:
        name, is_chart = component.settings.name, component.contents.is_chart
        if is_chart and facts is None:
            return Parsed()
        facts = facts or ClusterFacts(frozenset())
        facts = replace(facts, namespace=component.settings.namespace or facts.namespace)
        key = (name, name in facts.installing, facts.namespace) if is_chart else name
        if key not in self._parsed:
            try:
                rendering = component.contents.render(name, facts, promised)
            except RenderError as error:
                return Parsed(problems=[component.locate(("chart",), str(error))])
            self._parsed[key] = parse(self.source, component, rendering)
        return self._parsed[key]

    def _with_namespaces(self, manifests: Sequence[Manifest], default: str) -> Iterator[Manifest]:
        """Adds each component's namespace, unless its own or an earlier run level has it."""
        known = set(GIVEN_NAMESPACES)
        for level, group in groupby(self._components, lambda each: str(each.settings.level)):
            here = [manifest for manifest in manifests if manifest.file.level == level]
            known |= {m.identity.name for m in here if m.identity.type == NAMESPACE and not m.left_out}
            for component in group:
                own = [manifest for manifest in here if manifest.file.component == component.settings.name]
                name = component.settings.namespace or default
                if name not in known and (component.settings.namespace or _is_used(name, own)):
                    known.add(name)
                    yield _implied_namespace(name, component)
                yield from own


def _is_used(default: str, manifests: Sequence[Manifest]) -> bool:
    identities = (manifest.identity for manifest in manifests)
    return any(
        each.namespace in ("", default)
        and (is_built_in_and_namespaced(each.type) or not is_built_in(each.type))
        for each in identities
    )


def _implied_namespace(name: str, component: Component) -> Manifest:
    """It is create-only, since nothing says what else the namespace should have."""
    path, line, _ = component.locate(("namespace",), "")
    file = File(path, str(component.settings.level), component.settings.name)
    encoded = encode({"apiVersion": "v1", "kind": NAMESPACE.name, "metadata": {"name": name}})
    identity = Identity(*NAMESPACE, "", name)
    return Manifest(identity, "v1", {CREATE_ONLY: "true"}, file, line or 1, encoded, is_implied=True)

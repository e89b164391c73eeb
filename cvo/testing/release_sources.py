"""A release of components, such as a chart or a kustomization, with the changes that a test makes to it."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from cvo.payload import build
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.components.assemble import Assembler
from cvo.payload.components.detect import is_frozen, is_unfrozen, read_source
from cvo.payload.components.model import (
    Component,
    ComponentSettings,
    Contents,
    Files,
    Rendering,
    Source,
    Text,
    digest_of_parts,
    located_at,
)
from cvo.payload.exclusion_rules import Selection
from cvo.payload.options import LoadOptions
from cvo.payload.release import DEFAULT_PROFILE, LoadedRelease


def components_in(options: LoadOptions) -> Source | None:
    """None for a numbered layout, or a checkout's `manifests/`."""
    path, given = options.source, options.components
    flags = given.recursive or given.values or given.sets or given.release_name or given.is_chart
    if not flags and given.piped is None and not _is_components(path):
        return None
    found = read_source(path, None, given)
    return found if isinstance(found, Source) else None


def _is_components(path: Path) -> bool:
    return path.exists() and (is_frozen(path) or (not build.is_manifests_folder(path) and is_unfrozen(path)))


@dataclass(frozen=True, slots=True)
class _Changed:
    """Contents with other images, and with the release's version where they ask for it."""

    contents: Contents
    images: Mapping[str, str]
    version: str

    @property
    def digest(self) -> str:
        return digest_of_parts((self.contents.digest, self.version, *sorted(self.images.values())))

    @property
    def is_chart(self) -> bool:
        return self.contents.is_chart

    def render(self, name: str, facts: ClusterFacts, promised: frozenset[str]) -> Rendering:
        found = self.contents.render(name, facts, promised)
        return replace(
            found, texts=self._changed(found.texts), again=found.again and self._changed(found.again)
        )

    def _changed(self, texts: Iterable[Text]) -> tuple[Text, ...]:
        swapped = ((each, build.swap_images(each.text, self.images)) for each in texts)
        return tuple(
            each._replace(text=text.replace(build.PLACEHOLDER, self.version)) for each, text in swapped
        )


@dataclass(frozen=True, slots=True)
class ComponentRelease:
    source: Source
    shown: str

    def load(
        self, version: str, added: Iterable[build.BuiltFile], images: Mapping[str, str]
    ) -> LoadedRelease:
        """As `cvo apply` loads it: its charts are rendered once the cluster is known."""
        swaps = {original: image for original, image in images.items() if image != original}
        components = tuple(
            replace(each, contents=_Changed(each.contents, swaps, version))
            for each in (*self.source.components, *_components_of(added))
        )
        source = replace(self.source, components=components, version=version)
        return Assembler(source, self.shown, None, DEFAULT_PROFILE).release(None)


def rendered_offline(release: LoadedRelease, namespace: str | None) -> LoadedRelease:
    if not (components := release.components):
        return release
    place = components.fixed_namespace or namespace or Selection().namespace
    return components.release(ClusterFacts(frozenset(components.namespaces), place))


def _components_of(files: Iterable[build.BuiltFile]) -> list[Component]:
    """Each file's name has its run level and component."""
    texts: dict[tuple[str, int], list[Text]] = {}
    for file in files:
        place = re.match(r"0000_(\d+)_([^_]+)", posixpath.basename(file.path))
        key = (f"{place[2]}-{place[1]}", int(place[1])) if place else ("extra", 0)
        texts.setdefault(key, []).append(Text(file.origin, file.text))
    return [
        Component(ComponentSettings(*key), Files(Rendering(tuple(own))), located_at(own[0].path))
        for key, own in texts.items()
    ]

"""Reads a release with no `cvo.toml`: a file, a chart, a kustomization, or a folder with its subfolders."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from cvo.errors import UsageError
from cvo.payload.components import chart_files
from cvo.payload.components.config import why_bad_release_name
from cvo.payload.components.contents import ProblemsError, Root, is_chart, joined, text_of
from cvo.payload.components.from_config import chart_values, empty_files
from cvo.payload.components.helm import Chart
from cvo.payload.components.model import (
    DEFAULT_LEVEL,
    Component,
    ComponentSettings,
    Contents,
    Source,
    Text,
    located_at,
)
from cvo.payload.errors import LineError, Problem
from cvo.payload.layout import EXTENSIONS
from cvo.payload.metadata import is_version, read_metadata, without_v
from cvo.payload.sources import METADATA, Tree

NAME = "manifests"
"""Of the one component. A folder's own name would make a copy of it another release."""

_NUMBERED = re.compile(r"([0-9]{1,9})(?:[-_. ]+(.*))?", re.DOTALL)


def lone(contents: Contents, shown: str) -> Source:
    return Source((Component(ComponentSettings(NAME), contents, located_at(shown)),))


def lone_chart(root: Root, path: str, name: str | None, files: Sequence[Text], sets: Sequence[str]) -> Source:
    found = root.chart(path, path)
    texts = tuple(document.text for file in files for document in chart_values(file))
    if why := why_bad_release_name(name := name or found.name):
        raise UsageError(why, "Choose another with --release-name.")
    version = _with_three_numbers(without_v(found.version))
    if not is_version(version):
        raise ProblemsError(Problem(chart_files.FILE, 0, f'"{found.version}" is not a semantic version'))
    chart = Chart(found, ".", texts, tuple(sets))
    return Source(
        (Component(ComponentSettings(name), chart, located_at(chart_files.FILE)),),
        version=version,
        warnings=empty_files(files),
    )


def _with_three_numbers(version: str) -> str:
    """Helm takes 1 for 1.0.0, and 1.2 for 1.2.0."""
    short = re.match(r"\d+(?P<minor>\.\d+)?(?![\d.])", version)
    if not short:
        return version
    zeros = ".0" if short["minor"] else ".0.0"
    return short[0] + zeros + version[short.end() :]


def with_metadata(components: Sequence[Component], tree: Tree) -> Source:
    if METADATA not in tree:
        return Source(tuple(components))
    try:
        metadata = read_metadata(text_of(METADATA, tree, METADATA).text)
    except LineError as error:
        raise ProblemsError(Problem(METADATA, error.line, str(error))) from None
    return Source(tuple(components), version=metadata.version, previous=metadata.previous or None)


def recursive(root: Root, tree: Tree) -> list[Component]:
    """Numbered subfolders are components, and then numbered files are too. The rest comes last."""
    tops = {path.partition("/")[0]: "/" in path for path in sorted(tree)}
    numbered = {
        top: match
        for top, is_folder in tops.items()
        if is_folder or top.endswith(EXTENSIONS)
        if (match := _NUMBERED.fullmatch(top if is_folder else PurePosixPath(top).stem))
    }
    if not any(tops[top] for top in numbered):
        numbered = {}
    counts = Counter([NAME, *(match[2] for match in numbered.values())])
    components, problems = [], []
    for top, match in numbered.items():
        name = match[2] if match[2] and counts[match[2]] == 1 else top
        try:
            components.append(
                Component(ComponentSettings(name, int(match[1])), _read(root, top), located_at(top))
            )
        except ProblemsError as error:
            problems += [each._replace(path=each.path or top) for each in error.problems]
    rest = {path: read for path, read in tree.items() if path.partition("/")[0] not in numbered}
    level = max((each.settings.level + 1 for each in components), default=DEFAULT_LEVEL)
    try:
        files = root.files("", rest, may_be_empty=bool(numbered))
        components.append(Component(ComponentSettings(NAME, level), files, located_at(".")))
    except ProblemsError as error:
        problems += error.problems
    if problems:
        raise ProblemsError(*problems)
    return components


def _read(root: Root, path: str) -> Contents:
    if is_chart(root.tree(path) or {}):
        return Chart(root.chart(path, path), joined("", path))
    return root.manifests(path)

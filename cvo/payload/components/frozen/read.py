"""Reads a frozen release. It reads only the files of the tree that it is given, and runs nothing."""

import hashlib
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from cvo.objects import NAMESPACE_NAME, FieldPath
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.components.contents import ProblemsError, text_of
from cvo.payload.components.frozen.index import FILE, FORMAT, Index, StoredChart, StoredComponent, StoredText
from cvo.payload.components.model import Component, Contents, Files, Rendering, Source, Text
from cvo.payload.errors import LineError, Problem
from cvo.payload.field_paths import spelled
from cvo.payload.ignored_fields import parse_field
from cvo.payload.layout import EXTENSIONS
from cvo.payload.metadata import is_version, read_metadata
from cvo.payload.release import MAX_TEXT
from cvo.payload.sources import FOLDERS, METADATA, Tree

_AGAIN = "Freeze the release again with `cvo release new`"


@dataclass(frozen=True, slots=True)
class FrozenChart:
    stored: StoredChart
    install: Rendering
    update: Rendering
    is_chart = True

    @property
    def digest(self) -> str:
        return self.stored.digest

    def render(self, name: str, facts: ClusterFacts, promised: frozenset[str]) -> Rendering:
        rendering, warnings = self.install if name in facts.installing else self.update, []
        stated, found = _minor(self.stored.kubernetes), _minor(facts.kubernetes)
        if found and found != stated:
            warnings.append(
                f'the chart of "{name}" was frozen for Kubernetes {stated}, and the cluster has {found}. '
                f"To match it, freeze with --kubernetes {found}"
            )
        if served := ",".join(sorted(facts.apis.intersection(self.stored.absent_apis))):
            warnings.append(
                f'the chart of "{name}" was frozen without APIs that it asks for and the cluster serves. '
                f"To match it, freeze with --api-versions {served}"
            )
        return replace(rendering, warnings=(*rendering.warnings, *warnings))


def index_in(tree: Tree) -> str:
    """Its path, or nothing for a release that is not frozen."""
    return next(filter(tree.__contains__, (f"{FOLDERS[1]}/{FILE}", FILE)), "")


def read_frozen(tree: Tree) -> tuple[Source, list[str]]:
    """The release, and the paths of its index and texts. Raises ProblemsError."""
    path = index_in(tree)
    index, reader = _decode(path, text_of(path, tree, path).text), _Reader(tree, posixpath.dirname(path))
    if problems := [_damaged(path, why) for why in _index_problems(index)]:
        raise ProblemsError(*problems)
    components = tuple(reader.component(each) for each in index.components)
    if problems := [*reader.problems, *_problems_beside(tree, path, index.version)]:
        raise ProblemsError(*problems)
    source = Source(
        components,
        index.name,
        index.version,
        index.previous,
        index.values,
        index.health,
        namespace=index.namespace,
    )
    return source, [path, *reader.texts]


class _Header(msgspec.Struct):
    format: int


def _decode(path: str, text: str) -> Index:
    try:
        if (found := msgspec.json.decode(text, type=_Header).format) > FORMAT:
            why = f"it has format {found}, and this cvo reads only format {FORMAT}. Use a newer cvo"
            raise ProblemsError(Problem(path, 0, why))
        return msgspec.json.decode(text, type=Index)
    except (msgspec.DecodeError, RecursionError) as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line = text.encode().count(b"\n", 0, int(byte[1])) + 1 if byte else 0
        raise ProblemsError(_damaged(path, str(error))._replace(line=line)) from None


def _index_problems(index: Index) -> Iterator[str]:
    if index.format != FORMAT:
        yield f"there is no format {index.format}"
    if not is_version(index.version):
        yield f'"{index.version}" is not a semantic version'
    if len({each.settings.name for each in index.components}) < len(index.components):
        yield "two components have one name"
    for name in (index.namespace, *(each.settings.namespace for each in index.components)):
        if name and not NAMESPACE_NAME.fullmatch(name):
            yield f'"{name}" is not a valid name for a namespace'
    for each in index.components:
        if each.chart and (each.files or not (each.settings.namespace or index.namespace)):
            yield f'the chart of "{each.settings.name}" must have a namespace, and no files'
        for text in (text for ignore in each.settings.ignore for text in ignore.fields or ()):
            try:
                parse_field(text)
            except ValueError as error:
                yield f"the field `{text}` {error}"
    for rule in index.health:
        yield from (f"in the rule for {rule.kind}, {why}" for _, why in rule.problems())


def _problems_beside(tree: Tree, index: str, version: str) -> Iterator[Problem]:
    """What would be ignored, though whoever put it there expects otherwise."""
    for path in tree:
        if path != index and path.endswith(EXTENSIONS) and posixpath.dirname(path) in FOLDERS:
            yield Problem(
                path, 0, f"a frozen release takes no further manifest. Add it to the source. {_AGAIN}"
            )
    if (path := posixpath.join(posixpath.dirname(index), METADATA)) in tree:
        try:
            if (stated := read_metadata(text_of(path, tree, path).text).version) != version:
                yield _damaged(path, f"it says {stated}, and {FILE} says {version}")
        except LineError as error:
            yield Problem(path, error.line, str(error))


class _Reader:
    def __init__(self, tree: Tree, folder: str) -> None:
        self._tree, self._folder, self._size = tree, folder, 0
        self.texts: dict[str, str] = {}
        self.problems: list[Problem] = []

    def component(self, stored: StoredComponent) -> Component:
        def locate(field: FieldPath, text: str) -> Problem:
            return Problem(stored.source, stored.lines.get(spelled(field), 0), text)

        def rendering(texts: Sequence[StoredText]) -> Rendering:
            return Rendering(
                tuple(Text(each.source, self._text(each), each.first) for each in texts),
                warnings=stored.warnings,
                unread=stored.unread,
                kept=tuple((each.source, kept.line, kept.field) for each in texts for kept in each.kept),
            )

        contents: Contents = Files(rendering(stored.files))
        if chart := stored.chart:
            contents = FrozenChart(chart, rendering(chart.install), rendering(chart.update))
        return Component(stored.settings, contents, locate)

    def _text(self, stored: StoredText) -> str:
        path = posixpath.join(self._folder, stored.file)
        try:
            data = self._tree[path]()
            self._size += len(data)  # An index may name one file many times.
            if self._size > MAX_TEXT:
                raise ProblemsError(Problem(path, 0, f"the release holds more than {MAX_TEXT // 2**20} MiB"))
            if hashlib.sha256(data).hexdigest() == stored.sha256:
                return self.texts.setdefault(path, data.decode())
            why = f"it does not match its digest in {FILE}"
        except KeyError:
            why = f"{FILE} names it, and it is missing"
        except OSError as error:
            why = f"it cannot be read: {error.strerror or error}"
        except UnicodeDecodeError:
            why = "it is not UTF-8"
        self.problems.append(_damaged(path, why))
        return ""


def _damaged(path: str, why: str) -> Problem:
    return Problem(path, 0, f"the frozen release is damaged: {why}. {_AGAIN}")


def _minor(version: str) -> str:
    return match[0] if (match := re.search(r"[0-9]+\.[0-9]+", version)) else ""

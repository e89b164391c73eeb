"""Reads what a component's `path` or `chart` names: files, a kustomization or a chart."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cvo.errors import UsageError
from cvo.payload import tool_files
from cvo.payload.components import chart_files, kustomize
from cvo.payload.components.chart_files import ChartFiles
from cvo.payload.components.model import Files, Rendering, Text
from cvo.payload.components.programs import RENDERED, RenderError
from cvo.payload.errors import LineError, Problem
from cvo.payload.layout import EXTENSIONS
from cvo.payload.sources import Tree, read_file, read_tree
from cvo.payload.unread_files import find_unread, is_empty
from cvo.payload.yaml_documents import to_text

_NOT_RENDERED = (
    "a release archive or image is never rendered. Give cvo the folder, or freeze it with `cvo release new`"
)


class ProblemsError(Exception):
    """A problem with no path belongs to the setting that named the file."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__()
        self.problems = problems


@dataclass(frozen=True, slots=True)
class Root:
    """What a release's relative paths start from."""

    folder: Path
    archive: Tree | None = None
    """All the files of an archive or image. Nothing else is read then, and no program runs."""

    def file(self, path: str) -> Text:
        if self.archive is not None and (path := posixpath.normpath(path)) not in self.archive:
            raise _here(f"{path} is not a file of the archive")
        if self.archive is None and not os.path.lexists(self.folder / path):
            raise _here(f"{path} does not exist")
        return text_of(path, self.archive or {path: partial(read_file, self.folder / path)}, path)

    def tree(self, path: str) -> Tree | None:
        """None if it is not a folder."""
        if self.archive is None:
            return self._read_tree(path) if os.path.isdir(self.folder / path) else None  # noqa: PTH112
        prefix = "" if posixpath.normpath(path) == "." else f"{posixpath.normpath(path)}/"
        inside = {
            name.removeprefix(prefix): read for name, read in self.archive.items() if name.startswith(prefix)
        }
        return inside or None

    def manifests(self, path: str) -> Files:
        """A file, a folder with its subfolders, or a kustomization."""
        if posixpath.basename(path) in kustomize.FILES:
            self.file(path)
            path = posixpath.dirname(path) or "."
        if (tree := self.tree(path)) is None:
            text = self.file(path)
            return self.files("", {text.path: text.text.encode}, any_name=True)
        if is_chart(tree):
            raise _here(f"{path} is a chart, so name it with chart, not with path")
        if not (name := kustomization_in(tree)):
            return self.files(path, tree)
        shown = joined(path, name)
        if self.archive is not None:
            raise ProblemsError(Problem(shown, 0, _NOT_RENDERED))
        try:
            return Files(Rendering((Text(shown + RENDERED, kustomize.build(self.folder / path)),)))
        except RenderError as error:
            raise ProblemsError(Problem(shown, 0, str(error))) from None

    def files(self, folder: str, tree: Tree, *, any_name: bool = False, may_be_empty: bool = False) -> Files:
        """Those in hidden folders, such as .github, are not read."""
        texts, problems, warnings = dict[str, Text](), list[Problem](), list[str]()
        for path in sorted(tree, key=os.fsencode):
            *folders, name = path.split("/")
            is_manifest = name.endswith(EXTENSIONS) or name == tool_files.KUSTOMIZATION_FILE
            if not any_name and (not is_manifest or any(each.startswith(".") for each in folders)):
                continue
            try:
                texts[path] = text_of(joined(folder, path), tree, path)
            except ProblemsError as error:
                problems += error.problems
        unread = _unread(folder, tree, texts)
        for path, (shown, text, _) in list(texts.items()):
            if is_empty(text):
                unread.append((shown, f"{shown} is empty"))
            elif other := tool_files.recognise(posixpath.basename(path), text):
                del texts[path]
                if other.refused:
                    problems.append(Problem(shown, 0, other.text))
                warnings.append(f"{shown} is not a manifest, and is ignored: {other.text}")
        if problems:
            raise ProblemsError(*problems)
        if not may_be_empty and all(is_empty(each.text) for each in texts.values()):
            holder = next(iter(tree)) if any_name else folder or "it"
            raise _here("; ".join([f"{holder} holds no manifests", *warnings]))
        warnings += [why for _, why in unread]
        return Files(Rendering(tuple(texts.values()), warnings=tuple(warnings), unread=tuple(unread)))

    def chart(self, path: str, shown: str) -> ChartFiles:
        if self.archive is not None:
            raise _here(_NOT_RENDERED)
        if not os.path.lexists(self.folder / path):
            problem = f"{shown} does not exist"
            if path.count("/") == 1:  # It may be REPOSITORY/CHART.
                problem += ". For a chart of a repository, use `helm pull` first"
            raise _here(problem)
        if chart_files.FILE not in (tree := self._read_tree(path)):
            raise _here(f"{shown} is not a chart: it has no {chart_files.FILE}")
        text_of(about := joined(shown, chart_files.FILE), tree, chart_files.FILE)
        try:
            return ChartFiles.read(self.folder / path, tree)
        except LineError as error:
            raise ProblemsError(Problem(about, error.line, str(error))) from None

    def _read_tree(self, path: str) -> Tree:
        try:
            return read_tree(self.folder / path)
        except UsageError as error:
            raise _here(str(error).replace("the payload ", "")) from None


def text_of(shown: str, tree: Tree, path: str) -> Text:
    try:
        shown.encode()
        return Text(shown, to_text(tree[path]()))
    except UnicodeEncodeError:
        raise ProblemsError(Problem(ascii(shown), 0, "the file's name is not UTF-8")) from None
    except OSError as error:
        raise ProblemsError(Problem(shown, 0, f"cannot be read: {error.strerror or error}")) from None
    except LineError as error:
        raise ProblemsError(Problem(shown, error.line, str(error))) from None


def is_chart(tree: Tree) -> bool:
    return _tool_file(tree, [chart_files.FILE]) != ""


def kustomization_in(tree: Tree) -> str:
    return _tool_file(tree, kustomize.FILES)


def joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def _tool_file(tree: Tree, names: Sequence[str]) -> str:
    """A manifest may have such a name too, as Flux's Kustomization often has."""
    for name in filter(tree.__contains__, names):
        try:
            if tool_files.holds_no_manifest(text_of(name, tree, name).text):
                return name
        except ProblemsError:
            return name
    return ""


def _unread(folder: str, tree: Tree, texts: dict[str, Text]) -> list[tuple[str, str]]:
    shown: Tree = {}
    for path, read in tree.items():
        slash = "/" if path.endswith("/") else ""  # It marks a folder, and `joined` drops it.
        shown[joined(folder, path) + slash] = read
    return list(find_unread(shown, sorted(shown), {each.path: each.text for each in texts.values()}))


def _here(text: str) -> ProblemsError:
    return ProblemsError(Problem("", 0, text))

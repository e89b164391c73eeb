"""Reads a release that `cvo.toml` describes."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cvo.errors import UsageError
from cvo.objects import FieldPath
from cvo.payload.components import toml_lines, values
from cvo.payload.components.config import OCI, ComponentConfig, read_config
from cvo.payload.components.contents import ProblemsError, Root, joined
from cvo.payload.components.helm import Chart
from cvo.payload.components.model import Component, Contents, Files, Locator, Source, Text
from cvo.payload.errors import LineError, Problem
from cvo.payload.metadata import without_v
from cvo.payload.unread_files import is_empty
from cvo.payload.yaml_documents import Document

PullChart = Callable[[str, str | None], Path]
"""From a chart's `oci://` name and its version to its .tgz on disk. Raises UsageError."""


def read(root: Root, file: Text, value_files: Sequence[Text], sets: Sequence[str], pull: PullChart) -> Source:
    """Raises ProblemsError with every problem found."""
    if isinstance(config := read_config(file.text), list):
        raise ProblemsError(*(Problem(file.path, error.line, str(error)) for error in config))

    def locate(at: FieldPath, field: FieldPath, text: str) -> Problem:
        return Problem(file.path, toml_lines.line_of(file.text, (*at, *field)), text)

    with _in_file(file.path):
        flat = values.flatten(config.values, lambda path: locate(("values",), path, "").line)
        defaults = {key: value for key, value, _ in flat}
    overrides = dict(_overrides(value_files, sets))
    reader = _Reader(root, defaults | {key: value for key, (value, _) in overrides.items()}, pull)
    components, problems = [], []
    for index, each in enumerate(config.component):
        here: Locator = partial(locate, ("component", index))
        try:
            components.append(Component(each.settings, reader.contents(each, here), here))
        except ProblemsError as error:
            key = "chart" if each.chart else "path"
            problems += [one if one.path else here((key,), one.text) for one in error.problems]
    known = sorted(defaults.keys() | reader.used)
    listed = (
        f"The values are {', '.join(known)}" if known else "For a chart's values, list files in its values"
    )
    if problems := problems or [
        place._replace(text=f'{file.path} has no value "{key}", and no component uses it. {listed}')
        for key, (_, place) in overrides.items()
        if key not in known
    ]:
        raise ProblemsError(*problems)
    previous = None if config.previous is None else tuple(map(without_v, config.previous))
    version = config.version and without_v(config.version)
    warnings = empty_files([*value_files, *reader.value_files])
    return Source(
        tuple(components), config.name or "", version, previous, reader.values, config.health, warnings
    )


def empty_files(files: Sequence[Text]) -> tuple[str, ...]:
    """As a step that failed leaves its output. The defaults would take the place of the user's values."""
    advice = "If that is meant, put a comment in it"
    return tuple(
        f"{file.path} is empty, and sets no value. {advice}" for file in files if is_empty(file.text)
    )


def chart_values(file: Text) -> list[Document]:
    with _in_file(file.path):
        return values.mapping_documents(file.text)


class _Reader:
    def __init__(self, root: Root, given: values.Values, pull: PullChart) -> None:
        self._root, self.values, self._pull = root, given, pull
        self.used: set[str] = set()
        self.value_files: list[Text] = []

    def contents(self, config: ComponentConfig, locate: Locator) -> Contents:
        return self._chart(config, config.chart, locate) if config.chart else self._files(config)

    def _files(self, config: ComponentConfig) -> Files:
        files = self._root.manifests(config.path or "")
        if config.substitute:
            self.used.update(*(values.names_in(each.text) for each in files.rendering.texts))
        return files

    def _chart(self, config: ComponentConfig, path: str, locate: Locator) -> Chart:
        shown = path if path.startswith(OCI) else joined("", path)
        if path.startswith(OCI) and self._root.archive is None:
            try:
                path = str(self._pull(path, config.version))
            except UsageError as error:
                raise ProblemsError(locate(("chart",), f"{error}. {error.advice}".strip(". "))) from None
        files, texts = self._root.chart(path, shown), []
        for index, name in enumerate(config.values):
            try:
                file = self._root.file(name)
            except ProblemsError as error:
                (problem,) = error.problems
                raise ProblemsError(
                    problem if problem.path else locate(("values", index), problem.text)
                ) from None
            self.value_files.append(file)
            texts += [self._filled(file, each, config.substitute) for each in chart_values(file)]
        return Chart(files, files.name if shown.startswith(OCI) else shown, tuple(texts))

    def _filled(self, file: Text, document: Document, substitute: bool) -> str:
        """A chart's templates are left alone: many hold shell scripts."""
        if not substitute or "${" not in document.text:
            return document.text
        self.used |= values.names_in(document.text)
        if missing := list(values.missing_values(document, self.values)):
            raise ProblemsError(*(Problem(file.path, error.line, str(error)) for error in missing))
        return json.dumps(values.filled(document.value, self.values), ensure_ascii=False)


def _overrides(files: Sequence[Text], sets: Sequence[str]) -> Iterator[tuple[str, tuple[str, Problem]]]:
    """Each value, with the place where it is given."""
    for file in files:
        with _in_file(file.path):
            found = values.read_values(file.path, file.text)
        yield from ((key, (value, Problem(file.path, line, ""))) for key, (value, line) in found.items())
    for key, _, value in (each.partition("=") for each in sets):
        yield key, (value, Problem(f"--set {key}", 0, ""))


@contextmanager
def _in_file(path: str) -> Iterator[None]:
    try:
        yield
    except LineError as error:
        raise ProblemsError(Problem(path, error.line, str(error))) from None

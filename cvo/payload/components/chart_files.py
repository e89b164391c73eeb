"""Reads a chart's own files: its name and version, a digest, and what its templates ask for."""

import io
import lzma
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cvo.objects import dig
from cvo.payload.components.model import digest_of_parts
from cvo.payload.errors import LineError
from cvo.payload.sources import Tree, read_archive
from cvo.payload.yaml_documents import Document, decode, to_text

FILE = "Chart.yaml"

_COMMENT = re.compile(r"\{\{-?\s*/\*.*?\*/\s*-?\}\}", re.DOTALL)
_ACTION = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"|`[^`]*`')
_FUNCTION = re.compile(r"(?<![\w.$])[a-z]\w*")
_ASKED = re.compile(r'APIVersions\.Has\s+"([^"]+)"')
_NOT_EVALUATED = re.compile(r"(\.md|\.json|NOTES\.txt)$|(^|/)(crds|ci|tests|unittests)/")
_MAX_NESTING = 8


@dataclass(frozen=True, slots=True)
class ChartFiles:
    location: Path
    """A folder or a .tgz."""
    name: str
    version: str
    digest: str
    functions: Mapping[str, str]
    """Each template function that it may call, and the first `FILE:LINE` that does."""
    asked: frozenset[str]
    """The APIs that it asks Capabilities about, by their literal names."""

    @classmethod
    def read(cls, location: Path, tree: Tree) -> "ChartFiles":
        """Raises OSError, or LineError for its Chart.yaml."""
        about = next(decode(to_text(tree[FILE]())), None)
        if isinstance(about, LineError):
            raise about
        name, version = (
            dig(about.value if isinstance(about, Document) else {}, k) for k in ("name", "version")
        )
        if not name or not version:
            raise LineError(1, "a chart needs a name and a version")
        files = dict(sorted(unpacked(tree, 0)))
        functions: dict[str, str] = {}
        asked: set[str] = set()
        for path, data in files.items():
            # A template may evaluate a value, or any other file.
            if not _NOT_EVALUATED.search(path):
                text = _COMMENT.sub(lambda match: "\n" * match[0].count("\n"), data.decode(errors="replace"))
                functions = {name: f"{path}:{line}" for name, line in calls_in(text).items()} | functions
                asked.update(_ASKED.findall(text))
        digest = digest_of_parts(part for pair in files.items() for part in pair)
        return cls(location, str(name), str(version), digest, functions, frozenset(asked))


def calls_in(text: str) -> dict[str, int]:
    """Each function in a template's actions, and the first line that has it."""
    found: dict[str, int] = {}
    line, position = 1, 0
    for action in _ACTION.finditer(text):
        line, position = line + text.count("\n", position, action.start()), action.start()
        for name in _FUNCTION.findall(_STRING.sub("", action[1])):
            found.setdefault(name, line)
    return found


def unpacked(tree: Tree, depth: int) -> Iterator[tuple[str, bytes]]:
    """With the files of packaged subcharts in place of their archives."""
    for path, read in tree.items():
        if path.endswith("/") or any(part.startswith(".") for part in path.split("/")[:-1]):
            continue
        try:
            data = read()
            if path.endswith(".tgz") and path.split("/")[-2:-1] == ["charts"] and depth < _MAX_NESTING:
                inner = unpacked(read_archive(io.BytesIO(data)), depth + 1)
                yield from ((f"{path}/{name}", content) for name, content in inner)
            else:
                yield path, data
        except (OSError, EOFError, tarfile.TarError, lzma.LZMAError, zlib.error):
            continue  # Helm says so, if it needs the file.

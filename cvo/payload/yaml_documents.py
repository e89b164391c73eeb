"""Splits a file into documents and decodes each as Kubernetes does, keeping line numbers.

An error gives a place and never quotes the text there, which may be a Secret's value.
"""

import codecs
import json
import mmap
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import orjson
import yaml

from cvo.payload import yaml_scalars
from cvo.payload.errors import LineError

MAX_DEPTH = 200
MAX_DOCUMENTS = 50_000
MAX_VALUES = 1_000_000
"""In one YAML document. The API server takes 3 MiB, which holds fewer."""
MAX_ALIASED_SIZE = 8 * 2**20

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_SEPARATOR = re.compile(r"^---(.*)\n", re.MULTILINE)
_BLANKS = re.compile(r"\s*")
_TOO_MANY = f"there are more than {MAX_DOCUMENTS:,} documents"
_MERGE = object()
# Without libyaml, PyYAML quotes what it found.
_QUOTATION = re.compile(r"""(, but (found|got)|(?<=character)|(?<=handle)) ['"].*""")


@dataclass(frozen=True)
class Document:
    value: Any
    text: str
    first_line: int
    """The file's line at which `text` starts."""
    line: int
    """The file's line at which the content starts, after any comments."""

    def line_of(self, path: Sequence[str | int]) -> int:
        """The line of a field, or of the nearest enclosing field that exists. The first call is slow."""
        node, line = self._root, self.line
        for step in path:
            if isinstance(node, yaml.MappingNode):
                matches = [pair for pair in node.value if pair[0].value == step]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                matches = [(item, item) for item in node.value[step : step + 1]]
            else:
                break
            if not matches:
                break
            marker, node = matches[-1]
            line = self.first_line + marker.start_mark.line
        return line

    @cached_property
    def _root(self) -> Any:
        try:
            return yaml.compose(self.text, Loader=_Loader)
        except yaml.YAMLError:
            return None


def to_text(data: bytes) -> str:
    """The text of a file, whatever its byte-order mark and line endings, ending in a newline."""
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise LineError(line, "the file is neither UTF-8 nor UTF-16 with a byte-order mark") from None
    text = text.replace("\r\n", "\n")
    return text if text.endswith("\n") else text + "\n"


def decode(text: str) -> Iterator[Document | LineError]:
    """Each document of `text`, or the reason that it cannot be read. Empty ones are left out."""
    if text.count("\n---") > MAX_DOCUMENTS:
        yield LineError(1, _TOO_MANY)
        return
    json_error = None
    if text.lstrip().startswith("{"):
        try:
            documents = list(islice(_json_documents(text), MAX_DOCUMENTS + 1))
            yield from [LineError(1, _TOO_MANY)] if len(documents) > MAX_DOCUMENTS else documents
            return
        except LineError as error:
            json_error = error  # A flow mapping starts the same way, and is YAML.
    for chunk in _chunks(text):
        if isinstance(chunk, LineError):
            yield chunk
            continue
        try:
            document = _yaml_document(*chunk)
        except LineError as error:
            yield json_error if json_error and not _SEPARATOR.search(text) else error
        else:
            if document.value is not None:
                yield document


def _json_documents(text: str) -> Iterator[Document]:
    position, line = 0, 1
    while (start := _skip_blanks(text, position)) < len(text):
        line += text.count("\n", position, start)
        try:
            position = _end_of_json(text, start)
        except json.JSONDecodeError as error:
            raise LineError(error.lineno, f"invalid JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise LineError(line, "invalid JSON: a value is too deep or too long") from None
        source = text[start:position]
        try:
            value = orjson.loads(source)  # Unlike the scanner above, it refuses NaN and lone surrogates.
        except orjson.JSONDecodeError as error:
            raise LineError(line + error.lineno - 1, f"invalid JSON: {error.msg}") from None
        if value is not None:
            yield Document(value, source, line, line)
        line += source.count("\n")


def _end_of_json(text: str, start: int) -> int:
    _value, end = json.JSONDecoder().raw_decode(text, start)
    _check_memory(end - start, text.count(",", start, end))  # While the value still takes up its share.
    return end


def _check_memory(characters: int, values: int) -> None:
    """orjson reserves about this much address space for a document, and crashes if a limit forbids it."""
    try:
        mmap.mmap(-1, 16 * characters + 512 * values + 1, mmap.MAP_PRIVATE, prot=0).close()
    except OSError:
        raise MemoryError from None


def _skip_blanks(text: str, position: int) -> int:
    blanks = _BLANKS.match(text, position)
    return blanks.end() if blanks else position


def _chunks(text: str) -> Iterator[tuple[str, int] | LineError]:
    position, line = 0, 1
    for separator in _SEPARATOR.finditer(text):
        yield text[position : separator.start()], line
        line += text.count("\n", position, separator.start())
        rest = separator[1].strip()
        if rest and not rest.startswith("#"):
            yield LineError(line, "only a comment may follow the document separator ---")
        position, line = separator.end(), line + 1
    yield text[position:], line


def _yaml_document(text: str, first_line: int) -> Document:
    try:
        builder = _Builder(_Loader(text))
        try:
            value = builder.document()
            _check_memory(len(text) + builder.aliased, builder.values)
            return Document(value, text, first_line, first_line + builder.content_line)
        except ValueError as error:
            raise LineError(first_line + builder.event.start_mark.line, str(error)) from None
    except yaml.MarkedYAMLError as error:
        line = first_line + (error.problem_mark.line if error.problem_mark else 0)
        began = ""
        if error.context and error.context_mark:
            began = f" ({error.context} that starts on line {first_line + error.context_mark.line})"
        last_line = first_line + max(text.count("\n") - 1, 0)
        problem = _QUOTATION.sub("", str(error.problem))
        raise LineError(min(line, last_line), f"invalid YAML: {problem}{began}") from None
    except yaml.reader.ReaderError as error:
        line = first_line + text.encode().count(b"\n", 0, error.position)
        raise LineError(line, f"invalid YAML: {error.reason}") from None


@dataclass(slots=True)
class _Builder:
    """Builds plain values straight from the parser's events, which is faster than composing nodes."""

    parser: Any
    event: Any = None
    content_line: int = 0
    anchors: dict[str, tuple[Any, int]] = field(default_factory=dict)
    aliased: int = 0
    """How many characters the aliases so far stand for."""
    values: int = 0

    def document(self) -> Any:
        self._next()
        if isinstance(self._next(), yaml.StreamEndEvent):
            return None
        self.content_line = self._next().start_mark.line
        value = self._value(0)
        self._next()
        if not isinstance(self._next(), yaml.StreamEndEvent):
            raise ValueError("documents must be separated by a line that holds only ---")
        return value

    def _next(self) -> Any:
        self.event = self.parser.get_event()
        return self.event

    def _value(self, depth: int, is_key: bool = False) -> Any:
        event, aliased_before = self.event, self.aliased
        kind = type(event)
        self.values += 1
        if self.values > MAX_VALUES:
            raise ValueError(f"the document has more than {MAX_VALUES:,} values")
        value: Any
        if kind is yaml.ScalarEvent:
            if event.tag is not None:
                value = yaml_scalars.tagged(event.tag, event.value)
            elif event.style:
                value = event.value
            elif is_key and event.value == "<<":
                return _MERGE
            else:
                value = yaml_scalars.plain(event.value)
        elif kind is yaml.AliasEvent:
            return self._alias(event.anchor)
        elif depth >= MAX_DEPTH:
            raise ValueError(f"values are nested more than {MAX_DEPTH} deep")
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(depth + 1))
        if event.anchor:
            size = self.event.end_mark.index - event.start_mark.index + self.aliased - aliased_before
            self.anchors[event.anchor] = value, size
        return value

    def _alias(self, anchor: str) -> Any:
        if anchor not in self.anchors:
            raise ValueError("an alias refers to no finished anchor; quote a value that starts with *")
        value, size = self.anchors[anchor]
        self.aliased += size
        if self.aliased > MAX_ALIASED_SIZE:
            raise ValueError(f"aliases expand to more than {MAX_ALIASED_SIZE // 2**20} MiB")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        result: dict[str, Any] = {}
        while type(self._next()) is not yaml.MappingEndEvent:
            key = self._value(depth, is_key=True)
            if key is not _MERGE:
                key = yaml_scalars.key(key)
                self._next()
                result[key] = self._value(depth)
                continue
            self._next()
            merged = self._value(depth)
            # As in Go, a merge overrides the keys above it, and the first of several mappings wins.
            for source in reversed(merged) if isinstance(merged, list) else [merged]:
                if not isinstance(source, dict):
                    raise ValueError("<< merges a mapping or a list of mappings")
                result.update(source)
        return result

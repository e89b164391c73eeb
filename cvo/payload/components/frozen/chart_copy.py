"""Renders edited copies of a chart, to learn what the clock and the cluster would change in it."""

import json
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cvo.objects import Kind
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.components.chart_files import unpacked
from cvo.payload.components.helm import Chart
from cvo.payload.components.model import Rendering
from cvo.payload.components.programs import RenderError
from cvo.payload.kinds import is_built_in
from cvo.payload.sources import read_tree
from cvo.payload.yaml_documents import Document, decode

OWN_KEY = "cvo-key-of-"
"""With its name, a key in the data of each object that a lookup finds."""

_LITERAL = r'"(?:[^"\\\n]|\\.)*+"|`[^`]*+`|/\*.*?\*/'
_ACTION = re.compile(rf"\{{\{{(?:{_LITERAL}|(?!\}}\}}).)*+\}}\}}", re.DOTALL)
_TOKEN = re.compile(rf"{_LITERAL}|(?<![\w.$])(?:lookup|now)\b|[()|]|(?:\s-)?\}}\}}\Z", re.DOTALL)
_LOOKUP = re.compile(r"(?<![\w.$])lookup\s")
_WORD = re.compile(r"\w[-\w.]{0,252}", re.ASCII)
_MARK = "Y3ZvLWZvdW5k"  # A Secret's values are base64.
_DEFINE = "{{- define `cvo.lookup` -}}%s{{- end -}}\n"
# Its argument is the list of `lookup`'s: apiVersion, kind, namespace and name.
_FOUND = """
{{- $words := `%(words)s` -}}
{{- $name := index . 3 | default `any` -}}
{{- $data := set (fromJson $words) (print `%(own)s` $name) `%(mark)s` -}}
{{- $any := fromJson $words -}}
{{- $meta := dict `name` $name `namespace` (index . 2) `labels` $any `annotations` $any -}}
{{- $object := dict `apiVersion` (index . 0) `kind` (index . 1) `data` $data `spec` $any `status` $any -}}
{{- $object = merge (set $object `metadata` (merge $meta (omit $any `labels` `annotations`))) $any -}}
{{- toJson (ternary (dict `items` (list $object)) $object (empty (index . 3))) -}}
"""

Edit = Callable[[str], str]


@dataclass(frozen=True, slots=True)
class ChartCopy:
    chart: Chart
    files: Mapping[str, bytes]
    """With packaged subcharts as folders."""
    name: str
    facts: ClusterFacts
    promised: frozenset[str]
    is_edited: bool = False

    @classmethod
    def of(cls, chart: Chart, name: str, facts: ClusterFacts, promised: frozenset[str]) -> "ChartCopy":
        """With no cluster, Helm claims every built-in API that there has been. The copy asks for others."""
        found = unpacked(read_tree(chart.files.location), 0)
        files = {path.replace(".tgz/", "-tgz/"): data for path, data in found if ".." not in path.split("/")}
        copy = cls(chart, files, name, facts, promised)
        for api in chart.files.asked - facts.apis - promised:
            if api.count("/") == 1 and api[:3] != "v1/" and is_built_in(Kind(api.partition("/")[0], "")):
                pattern = re.compile(rf'(APIVersions\.Has\s+")({re.escape(api)}")')
                copy = copy._in_templates(partial(pattern.sub, r"\1unserved.\2"))
        return copy

    def render(self) -> Rendering:
        """Raises RenderError."""
        # Told of no function, it neither waits for the clock nor takes an install for an update.
        about = replace(self.chart.files, functions={})
        with tempfile.TemporaryDirectory() as folder:
            if self.is_edited:
                about = replace(about, location=Path(folder))
                for path, data in self.files.items():
                    (file := Path(folder, path)).parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(data)
            rendering = replace(self.chart, files=about).render(self.name, self.facts, self.promised)
        return replace(rendering, blind=False)

    @property
    def texts(self) -> dict[str, str]:
        return {path: _text(data) for path, data in self.files.items()}

    @property
    def looks_up(self) -> bool:
        """A chart may evaluate any value or file as a template."""
        texts = (*self.texts.values(), *self.chart.values, *self.chart.sets)
        return any("{{" in text and _LOOKUP.search(text) for text in texts)

    def with_set(self, assignment: str) -> "ChartCopy":
        return replace(self, chart=replace(self.chart, sets=(*self.chart.sets, assignment)))

    def with_defaults(self) -> "ChartCopy":
        return replace(self, chart=replace(self.chart, values=(), sets=()))

    def later(self) -> "ChartCopy":
        """Its clock differs in every part, from the year to the second."""
        return self._in_templates(partial(with_calls, now="(dateModify `9625h1m1s` now)"))

    def first_lookup(self) -> str:
        """The kind and name that it looks up first. Empty if these values lead to no lookup."""
        try:
            self._with_lookup("{{ fail (printf `cvo-lookup<%v %v>` (index . 1) (index . 3)) }}").render()
        except RenderError as error:
            return match[1].strip() if (match := re.search(r"cvo-lookup<(.*?)>", str(error))) else "objects"
        return ""

    def finding_nothing(self) -> "ChartCopy":
        return self._with_lookup("{{ `{}` }}")

    def finding_all(self, more_words: Iterable[str]) -> "ChartCopy":
        """Each lookup finds an object. Its maps have every key that the chart could name."""
        texts = [*self.chart.values, *self.chart.sets, *more_words]
        for path, text in self.texts.items():
            is_values = path.endswith("values.yaml")
            texts += [re.sub(r"#.*", "", text)] if is_values else _ACTION.findall(text)
        words = {part for word in _WORD.findall(" ".join(texts)) for part in (word, *word.split("."))}
        known = json.dumps(dict.fromkeys(sorted(words - {""}), _MARK))
        return self._with_lookup(_FOUND % {"words": known, "own": OWN_KEY, "mark": _MARK})

    def _with_lookup(self, body: str) -> "ChartCopy":
        def in_values(text: str) -> str:
            documents = list(decode(text)) if _LOOKUP.search(text) else []
            if len(documents) != 1 or not isinstance(documents[0], Document):
                return text
            return json.dumps(_in_strings(documents[0].value, edit), ensure_ascii=False)

        edit = partial(with_calls, lookup="include `cvo.lookup` | fromJson")
        files = {
            path: _edited(data, in_values if path.endswith("values.yaml") else edit)
            if b"lookup" in data and not path.endswith(".json")
            else data
            for path, data in self.files.items()
        }
        files["templates/_cvo-lookup.tpl"] = (_DEFINE % body).encode()
        values, sets = tuple(map(in_values, self.chart.values)), tuple(map(edit, self.chart.sets))
        return replace(self, chart=replace(self.chart, values=values, sets=sets), files=files, is_edited=True)

    def _in_templates(self, edit: Edit) -> "ChartCopy":
        files = {
            path: _edited(data, edit) if "templates/" in path else data for path, data in self.files.items()
        }
        return replace(self, files=files, is_edited=self.is_edited or files != self.files)


def with_calls(template: str, *, lookup: str = "", now: str = "now") -> str:
    """`now` replaces that function. `lookup` is a pipeline that gets that function's arguments as a list."""

    def in_action(action: re.Match[str]) -> str:
        is_open = [False]  # For each level of parentheses, whether a lookup's arguments are being read.

        def token(match: re.Match[str]) -> str:
            text = match[0]
            if text == "now":
                return now
            if text == "lookup" and lookup:
                is_open[-1] = True
                return "list"
            if text == "(":
                is_open.append(False)
            elif text in (")", "|") or text.endswith("}}"):
                ends, is_open[-1] = is_open[-1], False
                if text == ")" and is_open[1:]:
                    is_open.pop()
                return f" | {lookup} {text}" if ends else text
            return text

        return _TOKEN.sub(token, action[0])

    return _ACTION.sub(in_action, template)


def _in_strings(value: Any, edit: Edit) -> Any:
    if isinstance(value, dict):
        return {key: _in_strings(item, edit) for key, item in value.items()}
    if isinstance(value, list):
        return [_in_strings(item, edit) for item in value]
    return edit(value) if isinstance(value, str) else value


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _edited(data: bytes, edit: Edit) -> bytes:
    return edit(_text(data)).encode(errors="surrogateescape")

"""HTML in which every string is text: only `tag` makes markup."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from cvo.text import one_line

_VOID = frozenset({"input", "link", "meta"})
# A terminal ignores these, but a browser reorders text by them or hides them.
_INVISIBLE = re.compile("[\u200b\ufeff]")


@dataclass(frozen=True, slots=True)
class Markup:
    source: str


Content: TypeAlias = "Markup | str | Iterable[Content] | None"


def tag(selector: str, /, *content: Content, **attributes: str | int | bool | None) -> Markup:
    """`selector` is a name with any classes, as in `p.note`. In an attribute's name, `_` stands for `-`."""
    name, *classes = selector.split(".")
    opening = name
    for key, value in {"class": " ".join(filter(None, classes)) or None, **attributes}.items():
        if value is not None and value is not False:
            opening += f' {key.replace("_", "-")}="{"" if value is True else _escaped(str(value))}"'
    return Markup(f"<{opening}>" if name in _VOID else f"<{opening}>{_source(content)}</{name}>")


def _source(content: Content) -> str:
    if isinstance(content, Markup):
        return content.source
    if isinstance(content, str):
        return _escaped(content)
    return "".join(map(_source, content or ()))


def _escaped(text: str) -> str:
    visible = "\n".join(map(one_line, text.split("\n")))
    return html.escape(_INVISIBLE.sub(lambda match: f"\\u{ord(match[0]):04x}", visible))

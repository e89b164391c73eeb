"""Removes from a rendered file what differs each time and is never applied, as in a test hook. Pure."""

import json
from collections.abc import Sequence
from typing import Any

from cvo.objects import FieldPath
from cvo.payload.manifests import Manifest
from cvo.payload.yaml_documents import Document, decode


def steady_text(text: str, first: str, again: str, manifests: Sequence[Manifest]) -> str:
    """`text` is `first` with steady names, and has the `manifests`. Each document stays on its line."""
    if first == again:
        return text
    steady = {each.text for each in _documents(first)} & {each.text for each in _documents(again)}
    lines = ["---" if line.startswith("---") else "" for line in text.split("\n")]
    for document in _documents(text):
        own = document.text.removesuffix("\n").split("\n")
        start, end = document.first_line - 1, document.first_line - 1 + len(own)
        if document.text in steady:
            lines[start:end] = own
            continue
        lines[start:end] = [""] * len(own)
        for manifest in (each for each in manifests if start < each.line <= end):
            for field in manifest.made_up:
                _remove(document.value, (*manifest.place, *field))
        lines[document.line - 1] = json.dumps(document.value, sort_keys=True, ensure_ascii=False)
    return "\n".join(lines)


def _documents(text: str) -> list[Document]:
    return [each for each in decode(text) if isinstance(each, Document)]


def _remove(value: Any, field: FieldPath) -> None:
    for step in field[:-1]:
        value = value[step]
    if isinstance(value, dict):
        del value[field[-1]]
    else:
        value[field[-1]] = None

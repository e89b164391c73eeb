"""Finds the line on which a manifest's field is written."""

from bisect import bisect_right
from collections.abc import Mapping

from cvo.objects import FieldPath
from cvo.payload.manifests import Manifest
from cvo.payload.yaml_documents import Document, decode


class FieldLines:
    def __init__(self, texts: Mapping[str, str]) -> None:
        """`texts` are by path. A field of any other file gets its manifest's line."""
        self._texts = texts
        self._documents: dict[str, list[Document]] = {}

    def of(self, manifest: Manifest, field: FieldPath) -> int:
        if not field:
            return manifest.line
        path = manifest.file.path
        if path not in self._documents:
            decoded = decode(self._texts.get(path, ""))
            self._documents[path] = [one for one in decoded if isinstance(one, Document)]
        documents = self._documents[path]
        count = bisect_right(documents, manifest.line, key=lambda document: document.line)
        return documents[count - 1].line_of((*manifest.place, *field)) if count else manifest.line

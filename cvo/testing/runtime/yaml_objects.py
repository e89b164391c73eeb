"""Reads the objects that a test passes in, from dicts or from files."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cvo.errors import UsageError
from cvo.objects import Json
from cvo.payload import build
from cvo.payload.errors import PayloadError, Problem
from cvo.payload.layout import File
from cvo.payload.manifests import Manifest, read_manifests

Objects = Mapping[str, Any] | str | os.PathLike[str]
"""One object, or the path of a file or folder of them."""


def read_objects(sources: Iterable[Objects]) -> list[Json]:
    texts: list[tuple[str, str]] = []
    for index, source in enumerate(sources, 1):
        if isinstance(source, Mapping):
            texts.append((f"object {index}", json.dumps(source)))
        elif not isinstance(source, str | os.PathLike):
            raise UsageError(f"a given object must be a dict or a path, not a {type(source).__name__}")
        else:
            texts += [
                (file.origin, file.text) for file in build.read_files("given", [str(Path(source))]).files
            ]
    results = [result for origin, text in texts for result in read_manifests(File(origin, None, ""), text)]
    if problems := [result for result in results if isinstance(result, Problem)]:
        raise PayloadError("of given objects", problems)
    return [result.body() for result in results if isinstance(result, Manifest)]

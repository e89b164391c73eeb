"""Finds the files that look like manifests and give none. Nothing is pruned while there is one."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from cvo.payload.errors import LineError
from cvo.payload.layout import EXTENSIONS
from cvo.payload.sources import IMAGE_REFERENCES, METADATA, FileTooLargeError, Tree
from cvo.payload.yaml_documents import to_text

_MISSPELLED = (".yam", ".ymal", ".yalm", ".yamll", ".yaaml", ".jsn")
_BACKUP = re.compile(r"(.*?)(?:\.bak|\.orig|~)|\.(.*)\.sw[op]|#(.*)#", re.DOTALL)
_KEYS = [re.compile(rf"""\b{key}["']?\s*:""") for key in ("apiVersion", "kind")]
_STARTS_AS_AN_OBJECT = re.compile(r"(?:\s|#.*\n|---)*+(?:\{|(?:apiVersion|kind|metadata|data|spec|items):)")
_NOTHING = re.compile(r"(?:\s|---|\.\.\.|null|~)*+")


def is_empty(text: str) -> bool:
    """As a step that failed leaves its output. A comment shows that a file is empty on purpose."""
    return bool(_NOTHING.fullmatch(text))


def is_named_like_a_manifest(name: str) -> bool:
    suffixes = [f".{part}" for part in name.lower().strip().split(".")[1:]]
    return (
        name.startswith("0000_")
        or any(suffix in EXTENSIONS for suffix in suffixes)
        or any(suffix in _MISSPELLED for suffix in suffixes[-1:])
    )


def find_unread(tree: Tree, paths: Iterable[str], texts: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each such file among `paths`, and a sentence about it. `texts` are the files that are read."""
    folders, copies = {"", *map(posixpath.dirname, texts)}, set(texts.values())
    for path in paths:
        folder, name = posixpath.split(path)
        if not name:
            yield path, f"the folder {path} cannot be searched for manifests"
            continue
        named = is_named_like_a_manifest(name)
        if not (named or folder in folders) or path in texts or _is_known(folder, name, texts):
            continue
        try:
            text = to_text(tree[path]())
        except (FileTooLargeError, LineError):
            looks_like_one = named
        except OSError as error:
            yield path, f"{path} cannot be read: {error.strerror or error}"
            continue
        else:
            has_keys = all(key.search(text) for key in _KEYS) and text not in copies
            looks_like_one = has_keys and bool(named or _STARTS_AS_AN_OBJECT.match(text))
        if looks_like_one:
            yield path, f"{path} looks like a manifest, and is not read"


def _is_known(folder: str, name: str, read: Mapping[str, str]) -> bool:
    """It is the release's own description, a document, or an editor's copy of a file that is read."""
    backup = _BACKUP.fullmatch(name)
    original = backup and posixpath.join(folder, "".join(backup.groups("")))
    return name in (METADATA, IMAGE_REFERENCES) or name.endswith(".md") or original in read

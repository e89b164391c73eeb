"""Changes one user in the kubeconfig file that defines it, under the lock that kubectl takes."""

import copy
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import yaml

from cvo.errors import UsageError
from cvo.kube.kubeconfig import NamedEntry, read_file
from cvo.objects import Json, mappings

_LOCK_SECONDS = 10.0


class _Dumper(yaml.SafeDumper):
    pass


# PyYAML quotes a string that would read as another type. Go knows more of those: `y`, `1e3`, `0o644`.
_Dumper.add_implicit_resolver("!other", re.compile(r"[yYnN]$|[-+.0-9]"), None)


@contextmanager
def editing_user(user: NamedEntry) -> Iterator[Json]:
    """Gives the user's fields as the file has them now, once it is sure that the file can be written."""
    path = user.file
    if not path.is_file():
        raise UsageError(
            f"cannot store new tokens in {path}: it is not a regular file",
            "Save the kubeconfig to a file, and give that.",
        )
    try:
        with _locked(path), path.open("r+b") as file:
            config = read_file(path)
            named = [item for item in mappings(config, "users") if str(item.get("name")) == user.name]
            if not named:
                raise UsageError(f'the user "{user.name}" is no longer in {path}')
            before = copy.deepcopy(config)
            yield named[-1]["user"]
            if config != before:
                is_json = file.read().lstrip().startswith(b"{")
                _overwrite(file, json.dumps(config, indent=2) + "\n" if is_json else _yaml(config))
    except OSError as error:
        raise UsageError(
            f"cannot store new tokens in {path}: {error.strerror}",
            "The file and its folder must be writable.",
        ) from None


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock, deadline = path.with_name(f"{path.name}.lock"), time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            lock.touch(0o600, exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise UsageError(
                    f"cannot store new tokens in {path}: it is locked",
                    f"If no kubectl or cvo is running, delete {lock}.",
                ) from None
            time.sleep(0.05)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _yaml(config: Json) -> str:
    return yaml.dump(config, Dumper=_Dumper, sort_keys=False, width=2**30)


def _overwrite(file: BinaryIO, text: str) -> None:
    """In place, which keeps its owner, mode and links. It grows first, so a full disk spoils nothing."""
    content = text.encode()
    size = file.seek(0, os.SEEK_END)
    file.write(b"\n" * (len(content) - size))
    file.flush()
    file.seek(0)
    file.write(content.ljust(size, b"\n"))
    file.truncate(len(content))
    os.fsync(file.fileno())

"""Reads only a release's health rules, which needs no helm, kustomize or values."""

import os
from pathlib import Path

from cvo.payload.components import config
from cvo.payload.components.contents import ProblemsError, Root
from cvo.payload.components.detect import ComponentOptions, read_source
from cvo.payload.components.model import Source
from cvo.payload.errors import PayloadError, Problem
from cvo.payload.health_rules import HealthRule


def read_rules(path: Path, *, is_image: bool = False) -> tuple[HealthRule, ...]:
    file = path if path.suffix == ".toml" else path / config.FILE
    if is_image or not os.path.isfile(file):  # noqa: PTH113  The other raises for a name that is too long.
        found = read_source(path, None, ComponentOptions(is_image=is_image))
        return found.rules if isinstance(found, Source) else ()
    try:
        read = config.read_config(Root(file.parent).file(file.name).text)
    except ProblemsError as error:
        problems = (each._replace(path=each.path or file.name) for each in error.problems)
        raise PayloadError(str(path), problems) from None
    if isinstance(read, list):
        raise PayloadError(str(path), (Problem(file.name, error.line, str(error)) for error in read))
    return read.health

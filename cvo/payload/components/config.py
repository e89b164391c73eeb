"""The format of `cvo.toml`, and all that can be checked in it without reading another file."""

import difflib
import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from cvo.objects import NAMESPACE_NAME, FieldPath, Json
from cvo.payload.components import toml_lines
from cvo.payload.components.model import ComponentSettings, Ignore, Match, NonEmpty
from cvo.payload.errors import LineError
from cvo.payload.field_paths import spelled
from cvo.payload.health_rules import HealthRule
from cvo.payload.ignored_fields import parse_field
from cvo.payload.metadata import is_version, without_v

FILE = "cvo.toml"
OCI = "oci://"

_HELM_NAME = re.compile(r"(?=.{1,53}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_NAME = re.compile(r"[A-Za-z0-9][-\w.]*", re.ASCII)
_TYPES = {
    "str": "a quoted string",
    "int": "a whole number",
    "float": "a number with a fraction",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}

_Problems = Iterator[tuple[FieldPath, str]]


class ComponentConfig(ComponentSettings, frozen=True):
    path: NonEmpty | None = None
    chart: NonEmpty | None = None
    version: NonEmpty | None = None
    values: tuple[NonEmpty, ...] = ()

    @property
    def settings(self) -> ComponentSettings:
        return ComponentSettings(*(getattr(self, name) for name in ComponentSettings.__struct_fields__))


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    component: Annotated[tuple[ComponentConfig, ...], msgspec.Meta(min_length=1)]
    name: NonEmpty | None = None
    version: NonEmpty | None = None
    previous: tuple[str, ...] | None = None
    values: Json = {}
    health: tuple[HealthRule, ...] = ()


_TABLES: dict[str, type[msgspec.Struct]] = {
    "": Config,
    "component": ComponentConfig,
    "health": HealthRule,
    "ignore": Ignore,
    "no-wait": Match,
}


def read_config(text: str) -> Config | list[LineError]:
    try:
        table = toml_lines.parse(text)
        # A value such as 1.10 must reach the manifests as it is written.
        values = {key: value for key, value in toml_lines.parse(text, str).items() if key == "values"}
        config = msgspec.convert(table | values, Config)
        problems = list(_problems(config))
    except LineError as error:
        return [error]
    except msgspec.ValidationError as error:
        problems = [_in_plain_words(str(error))]
    return [LineError(toml_lines.line_of(text, path), why) for path, why in problems] or config


def _in_plain_words(error: str) -> tuple[FieldPath, str]:
    problem, _, place = error.partition(" - at `$")
    path: FieldPath = tuple(key or int(index) for key, index in re.findall(r"\.([-\w]+)|\[(\d+)\]", place))
    name = next((step for step in reversed(path) if isinstance(step, str)), "")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        known = _TABLES[name].__struct_encode_fields__
        near = difflib.get_close_matches(unknown[1], known, 1)
        hint = f'did you mean "{near[0]}"?' if near else f"the keys here are {', '.join(known)}"
        return (*path, unknown[1]), f'unknown key "{unknown[1]}"; {hint}'
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return path, f'{name} lacks the key "{missing[1]}"' if name else "there is no [[component]]"
    if types := re.fullmatch(r"Expected `(\w+)[^`]*`, got `(\w+)`", problem):
        wanted, found = (_TYPES.get(each, f"a {each}") for each in types.groups())
        if len(path) == 1 and name in ("component", "health"):
            return path, f"write [[{name}]], with two pairs of brackets"
        return (
            path,
            f"{spelled(path[-2:] if isinstance(path[-1], int) else (name,))} must be {wanted}, not {found}",
        )
    return path, f"{name} must not be {'negative' if '`int`' in problem else 'empty'}"


def _problems(config: Config) -> _Problems:
    versions: dict[FieldPath, Any] = {("previous", n): each for n, each in enumerate(config.previous or ())}
    for path, version in ({("version",): config.version} | versions).items():
        if version is not None and not is_version(without_v(version)):
            yield path, f'"{version}" is not a semantic version; write it like 1.2.3'
    if config.name and not NAMESPACE_NAME.fullmatch(config.name):
        yield ("name",), "name may hold only lower-case letters, digits and -"
    names = [component.name for component in config.component]
    for index, component in enumerate(config.component):
        if component.name in names[:index]:
            yield ("component", index, "name"), f'two components are named "{component.name}"'
        yield from ((("component", index, *path), why) for path, why in _component_problems(component))
    kinds = [rule.type for rule in config.health]
    for index, rule in enumerate(config.health):
        if rule.type in kinds[:index]:
            yield ("health", index, "kind"), f"there are two rules for {rule.kind}"
        yield from ((("health", index, key), why) for key, why in rule.problems())


def _component_problems(component: ComponentConfig) -> _Problems:
    chart = component.chart or ""
    if bool(chart) == bool(component.path):
        ending = ", not both" if chart else ""
        yield (), f'the component "{component.name}" needs either path or chart{ending}'
    if why := why_bad_release_name(component.name) if chart else "":
        yield ("name",), why
    elif not _NAME.fullmatch(component.name):
        yield ("name",), "name may hold only letters, digits and - _ ."
    if component.namespace and not NAMESPACE_NAME.fullmatch(component.namespace):
        yield ("namespace",), f'"{component.namespace}" is not a valid name for a namespace'
    if component.values and component.path:
        yield ("values",), "values are for a chart. For other files, use [values] and substitute = true"
    if component.version and not chart.startswith(OCI):
        yield ("version",), f"version is only for a chart at {OCI}"
    if "://" in chart and not chart.startswith(OCI):
        yield ("chart",), f"a chart is a folder, a .tgz or {OCI}...; fetch any other with `helm pull`"
    if "://" in (component.path or ""):
        yield ("path",), "path is a file or folder, not a URL; download it first"
    for index, ignore in enumerate(component.ignore):
        for number, text in enumerate(ignore.fields or ()):
            try:
                parse_field(text)
            except ValueError as error:
                yield ("ignore", index, "fields", number), f"the field `{text}` {error}"


def why_bad_release_name(name: str) -> str:
    rule = "at most 53 lower-case letters, digits, - and ."
    return (
        "" if _HELM_NAME.fullmatch(name) else f'"{name}" cannot be a Helm release\'s name, which has {rule}'
    )

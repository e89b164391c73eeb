"""Reads registries.conf and its drop-in files, from where podman and skopeo do."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from cvo.payload.components import toml_lines
from cvo.payload.errors import LineError
from cvo.payload.yaml_documents import to_text
from cvo.registry.errors import RegistryError
from cvo.registry.mirrors import Place, RegistryRule

SYSTEM_FOLDER = Path("/etc/containers")
AUTH_FILES = "containers-auth.json"
"""In `credential-helpers`, it stands for the files that a login writes."""
_ADVICE = "Correct that file, or name another in CONTAINERS_REGISTRIES_CONF."


@dataclass(frozen=True, slots=True)
class RegistriesConf:
    rules: tuple[RegistryRule, ...] = ()
    credential_helpers: tuple[str, ...] = (AUTH_FILES,)


class _Mirror(msgspec.Struct, rename="kebab"):
    location: str
    insecure: bool = False
    pull_from_mirror: Literal["", "all", "digest-only", "tag-only"] = ""


class _Registry(msgspec.Struct, rename="kebab"):
    prefix: str = ""
    location: str = ""
    insecure: bool = False
    blocked: bool = False
    mirror_by_digest_only: bool = False
    pull_from_mirror: str = ""
    mirror: list[_Mirror] = []


class _HostList(msgspec.Struct):
    registries: list[str] = []


class _Version1(msgspec.Struct):
    insecure: _HostList = msgspec.field(default_factory=_HostList)
    block: _HostList = msgspec.field(default_factory=_HostList)


class _File(msgspec.Struct, rename="kebab"):
    """Other keys are for short names, or for later versions of podman."""

    registry: list[_Registry] = []
    registries: _Version1 = msgspec.field(default_factory=_Version1)
    credential_helpers: list[str] | None = None


def read_registries_conf(home: Path, chosen: Path | None) -> RegistriesConf:
    """`chosen` takes the place of the main file. A later file's table replaces one with the same prefix."""
    rules: dict[str, RegistryRule] = {}
    helpers: list[str] = []
    for path in _files(home / ".config/containers", chosen):
        file = _read(path)
        rules |= _rules(file, path)
        if file.credential_helpers is not None:
            helpers = file.credential_helpers
    return RegistriesConf(tuple(rules.values()), tuple(helpers or [AUTH_FILES]))


def _files(own_folder: Path, chosen: Path | None) -> list[Path]:
    folders = [SYSTEM_FOLDER, own_folder]
    if not chosen and _is_file(own_folder / "registries.conf"):
        folders = [own_folder]
    files = [chosen] if chosen else list(filter(_is_file, [folders[0] / "registries.conf"]))
    for folder in folders:
        if os.access(folder / "registries.conf.d", os.R_OK):
            files += sorted(filter(_is_file, (folder / "registries.conf.d").glob("*.conf")))
    return files


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file fails in another user's home.)


def _read(path: Path) -> _File:
    try:
        return msgspec.convert(_lower_keys(toml_lines.parse(to_text(path.read_bytes()))), _File)
    except OSError as error:
        raise RegistryError(f"cannot read {path}: {error.strerror}", _ADVICE) from None
    except LineError as error:
        raise RegistryError(f"{path}:{error.line}: {error}", _ADVICE) from None
    except msgspec.ValidationError as error:
        raise RegistryError(f"{path}: {str(error).replace('`$.', '`')}", _ADVICE) from None


def _lower_keys(value: Any) -> Any:
    """Go matches keys in any case."""
    if isinstance(value, dict):
        return {key.lower(): _lower_keys(item) for key, item in value.items()}
    return [_lower_keys(item) for item in value] if isinstance(value, list) else value


def _rules(file: _File, path: Path) -> dict[str, RegistryRule]:
    insecure, blocked = file.registries.insecure.registries, file.registries.block.registries
    listed = [
        _Registry(location=host, insecure=host in insecure, blocked=host in blocked)
        for host in (*insecure, *blocked)
    ]
    rules: dict[str, RegistryRule] = {}
    for number, table in enumerate([*file.registry, *listed], 1):
        problem = _problem(table)
        rule = _rule(table, path)
        first = rules.setdefault(rule.prefix, rule)
        if (first.blocked, first.source.insecure) != (rule.blocked, rule.source.insecure):
            problem = f"an earlier one for {rule.prefix} differs in insecure or blocked"
        if problem:
            raise RegistryError(f"{path}: registry number {number}: {problem}", _ADVICE)
    return rules


def _problem(table: _Registry) -> str:
    names = [table.prefix, table.location, *(mirror.location for mirror in table.mirror)]
    is_wildcard = table.prefix.startswith("*.")
    if any("://" in name or "@" in name.partition("/")[0] for name in names):
        return "a prefix or location must read HOST[:PORT][/PATH], with no scheme or user"
    if not table.location and not is_wildcard:
        return "it needs a location, unless its prefix is like *.example.com"
    if is_wildcard and any(character in table.prefix.rstrip("/") for character in "/:@"):
        return "a prefix like *.example.com cannot have a port or a path"
    if not all(mirror.location.rstrip("/") for mirror in table.mirror):
        return "a mirror needs a location"
    if table.pull_from_mirror:
        return "pull-from-mirror belongs in a [[registry.mirror]]"
    if table.mirror_by_digest_only and any(mirror.pull_from_mirror for mirror in table.mirror):
        return "it cannot have both mirror-by-digest-only and a mirror with pull-from-mirror"
    return ""


def _rule(table: _Registry, path: Path) -> RegistryRule:
    mirrors = tuple(
        Place(
            mirror.location.rstrip("/"),
            mirror.insecure,
            by_digest=mirror.pull_from_mirror != "tag-only",
            by_tag=mirror.pull_from_mirror != "digest-only" and not table.mirror_by_digest_only,
        )
        for mirror in table.mirror
    )
    source = Place(table.location.rstrip("/"), table.insecure)
    prefix = table.prefix.rstrip("/") or source.location
    return RegistryRule(prefix, str(path), source, mirrors, table.blocked)

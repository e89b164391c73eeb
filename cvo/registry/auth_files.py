"""Reads the files that `podman login`, `docker login` and `helm registry login` write."""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cvo.objects import Json
from cvo.registry.errors import RegistryError
from cvo.registry.references import canonical


@dataclass(frozen=True, slots=True)
class AuthFile:
    origin: str
    auths: Json = field(default_factory=dict, repr=False)
    helpers: Mapping[str, str] = field(default_factory=dict)
    """The NAME of docker-credential-NAME, by registry."""
    store: str = ""
    """The helper for all other registries."""
    problem: str = ""
    """Why the file cannot be parsed. It matters only if the search for credentials gets this far."""

    @classmethod
    def parse(cls, text: str | bytes, origin: str, *, may_be_legacy: bool = False) -> "AuthFile":
        """A legacy .dockercfg has the entries of `auths` at its top."""
        try:
            config = json.loads(text) if text.strip() else {}
        except (ValueError, RecursionError) as error:
            place = f":{error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise RegistryError(f"{origin}{place} is not JSON", "Correct it, or remove it.") from None
        if isinstance(config, dict):
            fields = lower_keys(config)
            auths = fields.get("auths", config if may_be_legacy else None) or {}
            helpers = fields.get("credhelpers") or {}
            if isinstance(auths, dict) and isinstance(helpers, dict):
                return cls(
                    origin,
                    {key: lower_keys(entry) for key, entry in auths.items() if isinstance(entry, dict)},
                    {host: name for host, name in helpers.items() if isinstance(name, str)},
                    str(fields.get("credsstore") or ""),
                )
        raise RegistryError(f'{origin} is not a Docker config, such as {{"auths": {{...}}}}')


def key_scope(key: str) -> tuple[str, str]:
    """The host and the path that a key of `auths` or `credHelpers` stands for."""
    host, _, path = key.rpartition("://")[2].strip("/").partition("/")
    if "://" in key:
        path = re.sub(r"^v[12](/|$)", "", path)
    return canonical(host), path


def lower_keys(fields: Json) -> Json:
    """Go matches the fields of JSON in any case."""
    return {key.lower(): value for key, value in fields.items()}


def path_variable(name: str) -> Path | None:
    return Path(value) if (value := os.environ.get(name)) else None


def read_auth_files(home: Path) -> tuple[AuthFile, ...]:
    files = []
    for path in auth_file_paths(home):
        try:
            content = path.read_bytes()
        except OSError as error:
            if isinstance(error, FileNotFoundError) or path != path_variable("REGISTRY_AUTH_FILE"):
                continue
            raise RegistryError(f"cannot read REGISTRY_AUTH_FILE, {path}: {error.strerror}") from None
        try:
            files.append(AuthFile.parse(content, str(path), may_be_legacy=path.name == ".dockercfg"))
        except RegistryError as error:
            files.append(AuthFile(str(path), problem=str(error)))
    return tuple(files)


def auth_file_paths(home: Path) -> list[Path]:
    """In the order of containers/image, and then Helm's."""
    settings = path_variable("XDG_CONFIG_HOME")
    if sys.platform != "linux":
        podman = home / ".config/containers"
    elif runtime := path_variable("XDG_RUNTIME_DIR"):
        podman = runtime / "containers"
    else:
        podman = Path(f"/run/containers/{os.getuid()}")
    usual = home / ("Library/Preferences" if sys.platform == "darwin" else ".config")
    helm = path_variable("HELM_CONFIG_HOME") or (settings or usual) / "helm"
    paths = (
        path_variable("REGISTRY_AUTH_FILE"),
        podman / "auth.json",
        (settings or home / ".config") / "containers/auth.json",
        (path_variable("DOCKER_CONFIG") or home / ".docker") / "config.json",
        home / ".dockercfg",
        path_variable("HELM_REGISTRY_CONFIG") or helm / "registry/config.json",
    )
    return list(dict.fromkeys(path for path in paths if path))

"""Settings for registries: proxies, authorities, credentials, and which may use plain HTTP."""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from cvo.net.http import EgressConfig
from cvo.objects import Json
from cvo.registry.errors import RegistryError
from cvo.text import comma_separated


@dataclass(frozen=True, slots=True)
class RegistryAccess:
    egress: EgressConfig = field(default_factory=EgressConfig)
    auths: Json = field(default_factory=dict, repr=False)
    """The `auths` of a Docker config."""
    insecure: frozenset[str] = frozenset()
    """Each HOST or HOST:PORT to reach by plain HTTP."""
    helpers: Mapping[str, str] = field(default_factory=dict)
    """The NAME of docker-credential-NAME by registry, and under "" for all others."""

    @classmethod
    def from_environment(cls) -> "RegistryAccess":
        hosts = comma_separated(os.environ.get("CVO_INSECURE_REGISTRIES", "").lower())
        auths: Json = {}
        helpers: dict[str, str] = {}
        for path in _config_files():
            try:
                config = _parse(path.read_bytes(), str(path))
            except OSError as error:
                if isinstance(error, FileNotFoundError) or path != _variable("REGISTRY_AUTH_FILE"):
                    continue
                raise RegistryError(f"cannot read REGISTRY_AUTH_FILE, {path}: {error.strerror}") from None
            auths = _merged(auths, config.get("auths") or {})
            named = {"": config.get("credsStore"), **(config.get("credHelpers") or {})}
            helpers |= {host: name for host, name in named.items() if name and isinstance(name, str)}
        egress = EgressConfig(more_authorities=_authorities())
        return cls(egress, auths, frozenset(hosts), helpers)

    def with_docker_config(self, text: str | bytes) -> "RegistryAccess":
        """Its entries win. It may be a legacy .dockercfg, and cannot name a program to run."""
        config = _parse(text, "the pull secret")
        return replace(self, auths=_merged(self.auths, config.get("auths", config) or {}))

    def is_insecure(self, host: str, port: int | None) -> bool:
        host = f"[{host}]" if ":" in host else host
        return not self.insecure.isdisjoint((host, f"{host}:{port}"))


def _merged(old: Json, new: Json) -> Json:
    """Docker leaves an empty entry where a helper holds the secret. Of equal matches, the last is used."""
    filled = {key: entry for key, entry in new.items() if entry and isinstance(entry, dict)}
    return {key: entry for key, entry in old.items() if key not in filled} | filled


def _parse(text: str | bytes, where: str) -> Json:
    try:
        config = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError):
        raise RegistryError(f"{where} is not JSON") from None
    if not isinstance(config, dict) or not all(
        isinstance(config.get(key) or {}, dict) for key in ("auths", "credHelpers")
    ):
        raise RegistryError(f'{where} is not a Docker config, such as {{"auths": {{...}}}}')
    return config


def _variable(name: str) -> Path | None:
    return Path(value) if (value := os.environ.get(name)) else None


def _config_files() -> list[Path]:
    """Later files override earlier ones."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home fails for a user that has none.)
    runtime = _variable("XDG_RUNTIME_DIR")
    settings = _variable("XDG_CONFIG_HOME")
    usual = home / ("Library/Preferences" if sys.platform == "darwin" else ".config")
    helm = _variable("HELM_CONFIG_HOME") or (settings or usual) / "helm"
    files = (
        _variable("HELM_REGISTRY_CONFIG") or helm / "registry/config.json",
        (_variable("DOCKER_CONFIG") or home / ".docker") / "config.json",
        (settings or home / ".config") / "containers/auth.json",
        runtime / "containers/auth.json" if runtime else None,
        _variable("REGISTRY_AUTH_FILE"),
    )
    return [file for file in files if file]


def _authorities() -> str:
    if not (path := _variable("CVO_REGISTRY_CA")):
        return ""
    try:
        return path.read_text(errors="replace")
    except OSError as error:
        raise RegistryError(f"cannot read CVO_REGISTRY_CA, {path}: {error.strerror}") from None

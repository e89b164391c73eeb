"""Settings for registries: proxies, authorities, credentials, mirrors, and which may use plain HTTP."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from cvo.net.http import EgressConfig
from cvo.objects import Json
from cvo.registry.auth_files import AuthFile, key_scope, path_variable, read_auth_files
from cvo.registry.errors import RegistryError
from cvo.registry.registries_conf import SYSTEM_FOLDER, RegistriesConf, read_registries_conf
from cvo.text import comma_separated


@dataclass(frozen=True, slots=True)
class RegistryAccess:
    egress: EgressConfig = field(default_factory=EgressConfig)
    auths: Json = field(default_factory=dict, repr=False)
    """The entries of a cluster's pull secrets. They come before all other credentials."""
    insecure: frozenset[str] = frozenset()
    """Each HOST or HOST:PORT to reach by plain HTTP. Unlike a rule's `insecure`, it never tries TLS."""
    auth_files: tuple[AuthFile, ...] = ()
    conf: RegistriesConf = field(default_factory=RegistriesConf)
    certificate_folders: tuple[Path, ...] = ()
    """Each may have a subfolder for a HOST[:PORT]. The first such subfolder is used."""
    authorities_by_host: Mapping[str, str] = field(default_factory=dict)
    insecure_prefixes: tuple[str, ...] = ()
    """A cluster's. Each is like `insecure = true` in registries.conf, for mirrors too."""
    login_advice: str = "Log in with docker or podman or helm, or set REGISTRY_AUTH_FILE."

    @classmethod
    def from_environment(cls) -> "RegistryAccess":
        home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home fails for a user that has none.)
        settings_folders = (home / ".config/containers", SYSTEM_FOLDER, Path("/etc/docker"))
        return cls(
            EgressConfig(more_authorities=_authorities()),
            insecure=frozenset(comma_separated(os.environ.get("CVO_INSECURE_REGISTRIES", "").lower())),
            auth_files=read_auth_files(home),
            conf=read_registries_conf(home, path_variable("CONTAINERS_REGISTRIES_CONF")),
            certificate_folders=tuple(folder / "certs.d" for folder in settings_folders),
        )

    def with_docker_config(self, text: str | bytes) -> "RegistryAccess":
        """Its entries win. It may be a legacy .dockercfg, and cannot name a program to run."""
        entries = AuthFile.parse(text, "the pull secret", may_be_legacy=True).auths
        # Docker leaves an empty entry where a helper holds the secret.
        new = {key: entry for key, entry in entries.items() if entry}
        replaced = set(map(key_scope, new))
        kept = {key: entry for key, entry in self.auths.items() if key_scope(key) not in replaced}
        return replace(self, auths=kept | new)

    def uses_plain_http(self, host: str, port: int | None) -> bool:
        host = f"[{host}]" if ":" in host else host
        return not self.insecure.isdisjoint((host, f"{host}:{port}"))


def _authorities() -> str:
    if not (path := path_variable("CVO_REGISTRY_CA")):
        return ""
    try:
        return path.read_text(errors="replace")
    except OSError as error:
        raise RegistryError(f"cannot read CVO_REGISTRY_CA, {path}: {error.strerror}") from None

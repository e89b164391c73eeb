"""Finds the credentials for a repository, in the order of containers/image."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from cvo.objects import Json
from cvo.registry.auth_files import AuthFile, key_scope
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.credential_helpers import ask_helper
from cvo.registry.errors import RegistryError
from cvo.registry.references import HUB, Reference, canonical
from cvo.registry.registries_conf import AUTH_FILES

_HUB_LOGIN = "https://index.docker.io/v1/"


@dataclass(frozen=True, slots=True, repr=False)
class RegistryCredentials:
    user: str = ""
    password: str = ""
    refresh_token: str = ""

    @property
    def basic(self) -> str:
        pair = f"{self.user}:{self.password}".encode(errors="replace")
        return f"Basic {base64.b64encode(pair).decode()}"


@dataclass(frozen=True, slots=True)
class CredentialSearch:
    found: RegistryCredentials | None = None
    origin: str = ""
    problems: tuple[str, ...] = ()
    """They matter only if access is denied: a config from another machine must not stop a public pull."""


@dataclass(frozen=True, slots=True)
class _Helper:
    name: str
    named_in: str


class _KeyMatch(NamedTuple):
    """A key of `auths` that is for a repository. The greatest wins."""

    is_exact_host: bool
    path_length: int
    has_no_scheme: bool
    order: int
    key: str


async def find(access: RegistryAccess, reference: Reference) -> CredentialSearch:
    problems: list[str] = []
    for source in _sources(access, canonical(reference.registry)):
        if isinstance(source, AuthFile) and source.problem:
            problems.append(source.problem)
            continue
        try:
            if isinstance(source, _Helper):
                found = await _from_helper(source.name, canonical(reference.registry))
                origin = f"docker-credential-{source.name}"
            else:
                found, origin = configured(source.auths, reference), source.origin
        except RegistryError as error:
            where = source.named_in if isinstance(source, _Helper) else source.origin
            problems.append(f"{where}: {error}")
            continue
        if found:
            return CredentialSearch(found, origin, tuple(problems))
    return CredentialSearch(problems=tuple(problems))


def _sources(access: RegistryAccess, host: str) -> Iterator[AuthFile | _Helper]:
    yield AuthFile("the cluster's pull secrets", access.auths)
    for name in access.conf.credential_helpers:
        if name != AUTH_FILES:
            yield _Helper(name, "credential-helpers in registries.conf")
            continue
        for file in access.auth_files:
            helpers = {key_scope(key): helper for key, helper in file.helpers.items()}
            # A file's helper for the host hides its `auths`, which may hold an older login.
            helper = helpers.get((host, ""))
            yield _Helper(helper, f"credHelpers in {file.origin}") if helper else file
            if file.problem:
                break  # It may hold the right login, so a later file's must not stand in.
    # Last, because podman and skopeo never ask these.
    asked: set[str] = set()
    for file in access.auth_files:
        if file.store and file.store not in asked:
            asked.add(file.store)
            yield _Helper(file.store, f"credsStore in {file.origin}")


async def _from_helper(helper: str, host: str) -> RegistryCredentials | None:
    # Docker and podman store a login to Docker Hub under different names.
    for server in (_HUB_LOGIN, HUB) if host == HUB else (host,):
        if answer := await ask_helper(helper, server):
            user, secret = answer
            if user == "<token>":
                return RegistryCredentials(refresh_token=secret)
            return RegistryCredentials(user, secret)
    return None


def configured(auths: Json, reference: Reference) -> RegistryCredentials | None:
    """A key is a host, which may have `*` for a label, and perhaps a path. The most specific wins."""
    labels = canonical(reference.registry).split(".")
    spellings = (reference.repository, reference.path)
    matches: list[_KeyMatch] = []
    for order, (key, entry) in enumerate(auths.items()):
        host, path = key_scope(key)
        patterns, is_url = host.split("."), "://" in key
        covers = not path or any(f"{each}/".startswith(f"{path}/") for each in spellings)
        if (
            any(entry.get(name) for name in ("auth", "password", "identitytoken"))
            and len(patterns) == len(labels)
            and (patterns == labels or all(map(fnmatchcase, labels, patterns)))
            and (covers or is_url)  # containers/image takes any URL for its whole host.
        ):
            path_length = len(path) if covers else -1
            matches.append(_KeyMatch("*" not in host, path_length, not is_url, order, key))
    if not matches:
        return None
    key = max(matches).key
    return _read(auths[key], key)


def _read(entry: Json, key: str) -> RegistryCredentials:
    user, password = str(entry.get("username") or ""), str(entry.get("password") or "")
    if entry.get("auth"):
        try:
            user, password = base64.b64decode(f"{entry['auth']}==").decode().split(":", 1)
        except ValueError:
            raise RegistryError(f"the auth for {key} is not base64 of USER:PASSWORD") from None
    return RegistryCredentials(user, password.strip("\0"), str(entry.get("identitytoken") or ""))

"""Finds the credentials for a repository, in a Docker config or from its credential helper."""

import asyncio
import base64
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from subprocess import DEVNULL, PIPE

from cvo.objects import Json
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import RegistryError
from cvo.registry.references import Reference

HUB = "docker.io"
HUB_API = "registry-1.docker.io"
_HUB_LOGIN = "https://index.docker.io/v1/"
_HELPER_SECONDS = 30


@dataclass(frozen=True, slots=True, repr=False)
class RegistryCredentials:
    user: str = ""
    password: str = ""
    refresh_token: str = ""

    @property
    def basic(self) -> str:
        pair = f"{self.user}:{self.password}".encode(errors="replace")
        return f"Basic {base64.b64encode(pair).decode()}"


def canonical(host: str) -> str:
    return HUB if host.lower() in (HUB_API, "index.docker.io") else host.lower()


async def find(access: RegistryAccess, reference: Reference) -> RegistryCredentials | None:
    host = canonical(reference.registry)
    if found := configured(access.auths, reference):
        return found
    helpers = {HUB if key == _HUB_LOGIN else canonical(key): name for key, name in access.helpers.items()}
    helper = helpers.get(host) or helpers.get("")
    return await _run_helper(helper, _HUB_LOGIN if host == HUB else host) if helper else None


def configured(auths: Json, reference: Reference) -> RegistryCredentials | None:
    """A key is a host, which may have `*` for a label, and perhaps a path. The most specific wins."""
    labels = canonical(reference.registry).split(".")
    matches: list[tuple[bool, int, int, str]] = []
    for order, (key, entry) in enumerate(auths.items()):
        host, _, path = key.rpartition("://")[2].strip("/").partition("/")
        if "://" in key:
            path = re.sub(r"^v[12](/|$)", "", path)
        patterns = canonical(host).split(".")
        if (
            isinstance(entry, dict)
            and any(entry.get(name) for name in ("auth", "password", "identitytoken"))
            and len(patterns) == len(labels)
            and (patterns == labels or all(map(fnmatchcase, labels, patterns)))
            and (not path or f"{reference.repository}/".startswith(f"{path}/"))
        ):
            matches.append(("*" not in host, len(path), order, key))
    return _read(auths[key := max(matches)[-1]], key) if matches else None


def _read(entry: Json, key: str) -> RegistryCredentials:
    user, password = str(entry.get("username") or ""), str(entry.get("password") or "")
    if entry.get("auth"):
        try:
            user, password = base64.b64decode(f"{entry['auth']}==").decode().split(":", 1)
        except ValueError:
            raise RegistryError(f"the auth for {key} is not base64 of USER:PASSWORD") from None
    return RegistryCredentials(user, password, str(entry.get("identitytoken") or ""))


async def _run_helper(helper: str, server: str) -> RegistryCredentials | None:
    program = f"docker-credential-{helper}"
    if not re.fullmatch(r"[\w.-]+", helper):
        raise RegistryError(f'"{helper}" is not the name of a credential helper')
    try:
        process = await asyncio.create_subprocess_exec(
            program, "get", stdin=PIPE, stdout=PIPE, stderr=DEVNULL
        )
    except OSError:
        return None  # A config copied from another machine must not stop a public pull.
    try:
        async with asyncio.timeout(_HELPER_SECONDS):
            output, _ = await process.communicate(server.encode())
    except TimeoutError:
        raise RegistryError(f"{program} did not answer in time") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        return None  # That is how a helper says that it has none.
    try:
        answer = json.loads(output)
        user, secret = str(answer["Username"]), str(answer["Secret"])
    except (ValueError, KeyError, TypeError):
        raise RegistryError(f"{program} did not answer with a Username and a Secret") from None
    if not secret:
        return None
    return (
        RegistryCredentials(refresh_token=secret) if user == "<token>" else RegistryCredentials(user, secret)
    )

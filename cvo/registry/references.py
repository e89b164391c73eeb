"""Pullspecs, `HOST/REPOSITORY[:TAG][@DIGEST]`."""

import re
from dataclasses import dataclass, replace

from cvo.digests import is_digest
from cvo.registry.errors import RegistryError

HUB = "docker.io"
HUB_API = "registry-1.docker.io"

_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_HOST = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9a-fA-F:]+\])(?::(?P<port>[0-9]{{1,5}}))?")
_COMPONENT = re.compile(r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_LOGIN = re.compile(r"^(\w+://)?.*@(?!sha\d+:)", re.DOTALL)


def canonical(host: str) -> str:
    return HUB if host.lower() in (HUB_API, "index.docker.io") else host.lower()


@dataclass(frozen=True, slots=True)
class Reference:
    """A part that the text lacks is empty."""

    registry: str
    repository: str
    tag: str = ""
    digest: str = ""

    @classmethod
    def parse(cls, text: str) -> "Reference":
        def invalid(why: str) -> RegistryError:
            shown = _LOGIN.sub(r"\1...@", text)[:300]
            return RegistryError(f'"{shown}" is not an image reference: {why}')

        if "://" in text:
            raise invalid("it must read HOST/REPOSITORY[:TAG][@DIGEST], with no scheme")
        name, at, digest = text.partition("@")
        if at and not is_digest(digest):
            raise invalid("what follows @ must be a whole sha256 or sha512 digest, in lower case")
        registry, slash, path = name.partition("/")
        if not (slash and (re.search(r"[.:A-Z]", registry) or registry == "localhost")):
            registry, path = "", name
        repository, colon, tag = path.partition(":")
        if len(registry) + len(repository) > 254:
            raise invalid("its name is longer than 255 characters")
        if registry and not ((host := _HOST.fullmatch(registry)) and int(host["port"] or 0) < 2**16):
            raise invalid("its registry must read HOST or HOST:PORT")
        if not all(map(_COMPONENT.fullmatch, repository.split("/"))):
            raise invalid("its repository must be lower-case letters and digits, joined by . _ - or /")
        if colon and not _TAG.fullmatch(tag):
            raise invalid("its tag must be at most 128 letters, digits and . _ -")
        return cls(registry, repository, tag, digest)

    @property
    def name(self) -> str:
        return f"{self.registry}/{self.repository}" if self.registry else self.repository

    @property
    def path(self) -> str:
        """The repository as its registry knows it."""
        is_official = canonical(self.registry) == HUB and "/" not in self.repository
        return f"library/{self.repository}" if is_official else self.repository

    @property
    def full_name(self) -> str:
        """As registries.conf spells it."""
        return f"{HUB if canonical(self.registry) == HUB else self.registry}/{self.path}"

    @property
    def locator(self) -> str:
        """What to ask the registry for."""
        return self.digest or self.tag or "latest"

    def at(self, digest: str) -> "Reference":
        return replace(self, tag="", digest=digest)

    def __str__(self) -> str:
        return self.name + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")
